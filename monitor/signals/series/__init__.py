"""Counts over time, and their sums over windows."""
