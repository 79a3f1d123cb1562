"""Judges a model's counts. Start at `Watcher.advance`; docs/architecture.md has the way."""
