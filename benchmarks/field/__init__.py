"""fairmon's alerts on real logs, beside the rules in common use."""
