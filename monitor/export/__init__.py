"""Results as metrics, pages, JSON, tables or a model card."""
