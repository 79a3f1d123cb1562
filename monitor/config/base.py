"""What all sections of the settings, and the arguments of the Python API, share."""

from collections import Counter
from collections.abc import Iterable

from pydantic import BaseModel, ConfigDict

from monitor.errors import InputError


class Section(BaseModel):
    """Frozen settings in which an unknown key is an error."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
    )


def listed(value: object) -> list[object]:
    """Lets a list of one be written without its brackets."""
    items = value if isinstance(value, list | tuple) else [value]
    return [str(item).lower() if isinstance(item, bool) else item for item in items]


def first_repeated(names: Iterable[str]) -> str | None:
    return next((name for name, times in Counter(names).items() if times > 1), None)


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
