"""What most commands begin and end with: the settings with their store, and a printed result."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from monitor.config.settings import Settings
    from monitor.store.store import Store


@contextmanager
def opened(config: Path) -> Iterator[tuple["Settings", "Store"]]:
    """The store must exist."""
    from monitor.config.load import load_settings
    from monitor.store.store import Store

    settings = load_settings(config)
    with closing(Store(settings.store, create=False)) as store:
        yield settings, store


def print_result(form: str, as_json: object, template: str, **context: object) -> None:
    from monitor.export.rendering.document import Document
    from monitor.export.rendering.output import emit

    emit(form, None, lambda: as_json, lambda: Document(template, context))
