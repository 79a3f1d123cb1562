"""From a sample of a user's records to settings, and how those settings read them."""
