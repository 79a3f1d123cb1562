"""Each function here weighs a possible cause of an alert, and says what the counts show of it."""
