"""Decisions as counts: of one batch, and of many."""
