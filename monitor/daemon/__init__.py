"""Wiring, threads and shutdown."""
