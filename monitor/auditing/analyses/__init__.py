"""One file for each part of the audit: a `Sample` in, its results out."""
