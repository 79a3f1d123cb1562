"""The failures that are no fault of fairmon's. Commands print the message and exit with 2."""


class InputError(ValueError):
    """Bad input or settings. The message names the cause and the fix."""


class StoreUnavailableError(Exception):
    """The store is out of reach, busy or full. Trying again may work."""


class SourceUnavailableError(Exception):
    """A broker or schema registry is out of reach. Trying again may work."""
