"""Columns of any type as values, numbers, times and ids. It knows no model."""
