"""Simulated lending decisions, and the real daemon watching them."""
