"""Counts, positions, baselines and incidents. The only SQL."""
