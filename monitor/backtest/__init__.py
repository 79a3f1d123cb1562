"""What the daemon would have said about a file, using only the past at each step."""
