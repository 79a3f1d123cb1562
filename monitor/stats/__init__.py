"""Pure functions of counts. No clock, no I/O; the random generator is an argument."""
