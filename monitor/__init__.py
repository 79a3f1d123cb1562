"""fairmon: a fairness monitor for production models."""
