"""The failure that a user can fix."""


class InputError(ValueError):
    """Bad input or settings. The message names the cause and the fix; commands exit with 2."""
