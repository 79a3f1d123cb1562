"""One file a signal: counts, a baseline and a time in; verdicts out."""
