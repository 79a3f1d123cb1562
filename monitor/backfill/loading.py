"""Loads one file or table after another. A run that is cut short can simply be repeated."""

from collections.abc import Sequence
from functools import partial

from monitor.backfill.files import load_file
from monitor.backfill.loader import Loader
from monitor.backfill.reading import Loaded
from monitor.backfill.recognition import Dataset, units_of
from monitor.backfill.tables import ChangedTableError, load_table, within
from monitor.config.joins import Kind
from monitor.config.settings import Settings
from monitor.counting.counter import Rows
from monitor.counting.inputs import OnProgress
from monitor.sources.files import File, Source, parts_of
from monitor.store.store import Store


def load(
    store: Store,
    settings: Settings,
    sources: Sequence[Source],
    joins: Sequence[tuple[Kind, Source]],
    now: float,
    progress: OnProgress,
) -> Loaded:
    """The joined records first, so that each decision is counted with all that it has."""
    parts, work = parts_of(sources), list[tuple[Kind, File | Dataset]]()
    for kind, source in joins:
        work += [(kind, file) for file in parts_of([source]) if isinstance(file, File)]
    work += [(Kind.DECISIONS, unit) for unit in units_of(parts)]
    loader = Loader(store, settings, parts, now)
    loaded = loader.loaded
    for done, (kind, unit) in enumerate(work):
        show = partial(within, progress, done, len(work))
        if isinstance(unit, Dataset):
            try:
                loaded.rows += load_table(loader, unit, show)
            except ChangedTableError as error:
                loaded.refusals.append(str(error))
        elif kind is Kind.DECISIONS:
            loaded.rows += load_file(loader, unit, kind, show)
        else:
            rows = load_file(loader, unit, kind, show)
            loaded.joined_rows[kind.value] = loaded.joined_rows.get(kind.value, Rows()) + rows
    return loaded
