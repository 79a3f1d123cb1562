"""What signals are made of: gauges with baselines, checks against bands, and alerts."""
