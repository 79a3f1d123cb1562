"""The first records of a file or the latest of a topic, with all their fields."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa

from monitor.config.load import validate
from monitor.config.model import Model
from monitor.config.reading import FileOptions
from monitor.config.settings import Kafka
from monitor.counting.holidays import NoticedHolidays, notice_holidays
from monitor.counting.inputs import OnProgress
from monitor.counting.times import TimeReader
from monitor.counting.values import to_numbers
from monitor.errors import InputError, SourceUnavailableError
from monitor.onboarding.guesses import Guesses
from monitor.sources.batch import Batch, concatenate_columns
from monitor.sources.files import column_names, read_files
from monitor.sources.files.locations import FileOrQuery, Location, parts_of
from monitor.sources.formats import decoder_for
from monitor.sources.kafka import sample
from monitor.sources.tables import folded, paths_in

# The most that a sample takes.
_MESSAGES = 5000
_ROWS = 50_000
_FILES = 20
_FIELDS = 300


def topic_of(named: str, kind: str = "json", schema_registry: str | None = None) -> Kafka | None:
    """The settings for `kafka://host:port/topic`, or None if this names no topic."""
    if not named.startswith("kafka://"):
        return None
    address = urlsplit(named)
    if not address.netloc or "@" in named or not address.path.strip("/"):
        raise InputError("write a topic as kafka://host:port/topic; credentials go in the settings")
    values: dict[str, object] = {
        "bootstrap_servers": address.netloc.split(","),
        "topics": address.path.strip("/"),
        "format": {"type": kind, "schema_registry": schema_registry},
    }
    return validate(Kafka, values)


def as_configured(topic: Kafka, configured: Kafka) -> Kafka:
    """Gives the topic the settings' format. Their credentials go only to their own brokers."""
    same_brokers = topic.bootstrap_servers == configured.bootstrap_servers
    keys = ("options", "client", "format") if same_brokers else ("format",)
    return topic.model_copy(update={key: getattr(configured, key) for key in keys})


def from_files(source: Location, options: FileOptions) -> Batch:
    """The first records of a file or query, or of files from all over a folder."""
    parts = parts_of([source])
    spread = np.unique(np.linspace(0, len(parts) - 1, _FILES).round().astype(int))
    names = column_names(parts[0], options)
    samples = [_first_records(parts[index], names, options) for index in spread]
    samples = [batch for batch in samples if batch.size]
    if not samples:
        raise InputError(f"{source} holds no records")
    most = _ROWS // len(samples)
    columns = {
        name: concatenate_columns([batch.columns[name][:most] for batch in samples])
        for name in names
        if all(name in batch.columns for batch in samples)
    }

    def rescan(name: str) -> Iterator[pa.Array]:
        return (batch.columns[name] for batch in read_files(parts, [name], options))

    return Batch(sum(min(batch.size, most) for batch in samples), columns, rescan=rescan)


def holidays_in(
    source: Location, guesses: Guesses, options: FileOptions, progress: OnProgress
) -> NoticedHolidays | None:
    """Reads the times of the whole log, since a sample would hold few holidays."""
    if not guesses.time or guesses.time_problem:
        return None
    time_names = [field.name for field in guesses.time]
    count_names = [field.name for field in guesses.tallies or filter(None, [guesses.count])]
    reader = TimeReader()
    hours, volumes = [np.empty(0)], [np.empty(0)]
    for batch in read_files([source], time_names + count_names, options, progress=progress):
        rescan = batch.rescan and partial(batch.rescan, time_names[0])
        times = reader.read([batch.columns[name] for name in time_names], rescan)
        counts = [to_numbers(batch.columns[name]) for name in count_names]
        n = np.sum(counts, axis=0) if counts else np.ones(batch.size)
        known = np.isfinite(times + n)
        starts, which = np.unique(times[known] // 3600 * 3600, return_inverse=True)
        hours.append(starts)
        volumes.append(np.bincount(which, n[known]).astype(np.float64))
    return notice_holidays(np.concatenate(hours), np.concatenate(volumes))


def _first_records(part: FileOrQuery, names: list[str], options: FileOptions) -> Batch:
    """The first batch, with each column whose name is not in doubt."""
    uses = Counter(map(folded, names))
    single = [name for name in names if uses[folded(name)] == 1]
    repeated = [name for name in dict.fromkeys(names) if uses[folded(name)] > 1]
    batch = next(read_files([part], (), options, optional=single[:_FIELDS]), Batch(0, {}))
    columns = dict(batch.columns)
    for name in repeated[:_FIELDS] if batch.size else ():
        with suppress(InputError):  # its columns disagree, so it cannot be used
            columns |= next(read_files([part], (), options, optional=[name])).columns
    return Batch(batch.size, columns)


def from_topic(
    kafka: Kafka, fields: Sequence[str] | None = None, models: Sequence[Model] = ()
) -> Batch:
    """The latest records, with all their fields by default. It moves no offset of any group."""
    try:
        messages = sample(kafka, _MESSAGES)
        values = [message.value for message in messages]
        headers = [message.headers for message in messages]
        if fields is None:
            fields = paths_in(decoder_for(kafka.format, ()).records(values, headers))[:_FIELDS]
            if not fields:
                raise InputError(
                    f"'{kafka.topics[0]}' is empty, or its messages are not JSON objects;"
                    " for Avro or Protobuf, give --wire-format and --schema-registry"
                )
        return decoder_for(kafka.format, fields, models).decode(values, headers)
    except SourceUnavailableError as error:
        raise InputError(str(error)) from None
