"""Records that wait for each other: requests, decisions, groups, reviews and outcomes."""
