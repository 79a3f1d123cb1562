"""Loads history from files, so that each decision counts once."""
