"""Agreement between raters as a document."""
