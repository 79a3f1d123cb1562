"""One file a signal."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from monitor.signals.judging.signal import Signal


@cache
def all_signals() -> tuple[Signal, ...]:
    """A signal comes after those that it yields to."""
    modules = (import_module(f"{__name__}.{own.name}") for own in iter_modules(__path__))
    return tuple(sorted((own.SIGNAL for own in modules), key=lambda own: bool(own.yields_to)))
