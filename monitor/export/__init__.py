"""Results on their way out: metrics for Prometheus, and reports for people and programs."""
