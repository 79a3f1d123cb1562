"""Arguments of the Python API, in the forms that people pass them."""

from collections.abc import Iterable

from monitor.errors import InputError


def texts(values: object) -> list[str]:
    """Takes None, one value, or any collection, such as an array or a frame's columns."""
    if values is None:
        return []
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [str(values)]
    return [str(value) for value in values]


def text(value: object) -> str | None:
    """A frame's columns may be labelled with numbers."""
    return None if value is None else str(value)


def check_seed(seed: int) -> None:
    if seed < 0:
        raise InputError(f"seed: {seed} is negative; give a whole number of zero or more")
