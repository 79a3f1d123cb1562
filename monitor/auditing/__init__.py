"""The investigation of a period, from a file or the store."""
