"""What each command and page says about its result."""
