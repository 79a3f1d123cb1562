"""Settings that settle what a file leaves ambiguous."""

from monitor.config.base import Section


class FileOptions(Section):
    encoding: str = "utf-8"
    """The text encoding of CSV and JSON Lines files."""
