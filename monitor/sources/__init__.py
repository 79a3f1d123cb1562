"""Kafka, HTTP and files, each yielding the same batch of columns."""
