"""Loads one file or table after another. A run that is cut short can simply be repeated."""

from collections.abc import Sequence

from monitor.backfill.files import load_file
from monitor.backfill.loader import BackfillResult, Loader, RefusedSourceError, progress_of_part
from monitor.backfill.recognition import Dataset, grouped_by_dataset
from monitor.backfill.tables import load_table
from monitor.config.joins import Kind
from monitor.config.settings import Settings
from monitor.counting.counter import Rows
from monitor.counting.inputs import OnProgress
from monitor.sources.files.locations import AnyLocation, parts_of
from monitor.sources.files.opening import File
from monitor.store.store import Store


def load_sources(
    store: Store,
    settings: Settings,
    sources: Sequence[AnyLocation],
    joins: Sequence[tuple[Kind, AnyLocation]],
    now: float,
    progress: OnProgress,
) -> BackfillResult:
    """Joined records are loaded first, so that each decision is counted with all that it has."""
    parts = parts_of(sources)
    work: list[tuple[Kind, File | Dataset]] = []
    for kind, source in joins:
        work += [(kind, file) for file in parts_of([source]) if isinstance(file, File)]
    work += [(Kind.DECISIONS, unit) for unit in grouped_by_dataset(parts)]

    loader = Loader(store, settings, parts, now)
    result = loader.result
    for done, (kind, unit) in enumerate(work):
        show = progress_of_part(progress, done, len(work))
        try:
            if isinstance(unit, Dataset):
                rows = load_table(loader, unit, show)
            else:
                rows = load_file(loader, unit, kind, show)
        except RefusedSourceError as error:
            result.refusals.append(str(error))
            continue
        if kind is Kind.DECISIONS:
            result.rows += rows
        else:
            result.joined_rows[kind.value] = result.joined_rows.get(kind.value, Rows()) + rows
    return result
