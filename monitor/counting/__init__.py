"""Columns to additive counts. The only code that knows what a group, outcome or time is."""
