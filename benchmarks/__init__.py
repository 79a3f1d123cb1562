"""Measurements of fairmon. `python -m benchmarks` runs those of speed; see docs/performance.md."""
