"""An audit as JSON, a document, a model card and a table of weights."""
