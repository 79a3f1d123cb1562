"""Which of a model's records count, and what each says for each facet."""
