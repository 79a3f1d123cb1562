"""Which history baselines and references are learned from, and when."""
