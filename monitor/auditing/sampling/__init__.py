"""Counts decisions into samples. The two ways in are `from_rows` and `from_store`."""
