"""fairmon: a fairness monitor for production models."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from monitor.api import Audit, Counterfactual, audit, counterfactual
    from monitor.errors import InputError
    from monitor.rating.agreement import agreement

__all__ = ["Audit", "Counterfactual", "InputError", "agreement", "audit", "counterfactual"]

_HOMES = {
    "Audit": "api",
    "audit": "api",
    "Counterfactual": "api",
    "counterfactual": "api",
    "InputError": "errors",
    "agreement": "rating.agreement",
}


def __getattr__(name: str) -> object:
    """Imports on first use, so that the command line and the client start quickly."""
    if name not in _HOMES:
        raise AttributeError(f"module 'monitor' has no attribute '{name}'")
    return getattr(import_module(f"monitor.{_HOMES[name]}"), name)
