"""Files of decisions, and of the records that are joined with them."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from monitor.config.reading import FileOptions
from monitor.config.records import Kind
from monitor.counting.counter import Counter
from monitor.errors import InputError
from monitor.sources.batch import Batch
from monitor.sources.files import AnyLocation, Location, read_files
from monitor.sources.formats import verbatim_fields

OnProgress = Callable[[int, int], None]


def parse_joins(specs: Iterable[str] | None) -> list[tuple[Kind, Location]]:
    """Reads the values of `--join`, such as `outcomes=loans.csv`."""
    kinds = [kind for kind in Kind if kind is not Kind.DECISIONS]
    joins = []
    for spec in specs or ():
        name, _, path = spec.partition("=")
        if name.lower() not in kinds or not path:
            raise InputError(f"--join: write KIND=FILE, with one of {', '.join(kinds)}")
        joins.append((Kind(name.lower()), Location(os.path.expanduser(path))))  # noqa: PTH111
    return joins


def read_inputs(
    counter: Counter,
    paths: Sequence[AnyLocation],
    joins: Sequence[tuple[Kind, AnyLocation]],
    options: FileOptions,
    progress: OnProgress | None = None,
    besides: Collection[str] = (),
    texts: Collection[str] = (),
) -> Iterator[Batch]:
    """Reads the joined files first, so that each decision is counted once, with all that it has.

    Decisions also get the columns `besides`, and any `texts` that they have. With `texts`,
    those and the ids stay as they are written, also where they look like numbers.
    """
    for kind in Kind:
        sources = [source for joined, source in joins if joined is kind]
        if sources:
            yield from read_kind(counter, kind, sources, options, texts=texts)
    if paths:
        yield from read_kind(counter, Kind.DECISIONS, paths, options, progress, besides, texts)


def read_kind(
    counter: Counter,
    kind: Kind,
    paths: Sequence[AnyLocation],
    options: FileOptions,
    progress: OnProgress | None = None,
    besides: Collection[str] = (),
    texts: Collection[str] = (),
) -> Iterator[Batch]:
    if kind not in counter.kinds:
        raise InputError(
            f"--join {kind}: no model takes them; add `joins: {{{kind}: {{}}}}` to one"
        )
    required = (counter.fields_of(kind) - counter.optional_fields_of(kind)).union(besides)
    verbatim, optional = verbatim_fields(counter.models), counter.optional_fields_of(kind)
    if texts:
        verbatim |= (set(texts) - counter.fields_of(kind)) | counter.id_names(kind)
        optional = optional | (set(texts if kind is Kind.DECISIONS else ()) - required)
    for batch in read_files(
        paths, required, options, optional=optional, verbatim=verbatim, progress=progress
    ):
        batch = replace(batch, kind=kind)
        counter.require_names(batch)
        yield batch
