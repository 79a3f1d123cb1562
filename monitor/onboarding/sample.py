"""The first records of a file or the latest of a topic, with all their fields."""

import time
from collections import Counter as Multiset
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from monitor.config.kafka import Kafka
from monitor.config.load import validate
from monitor.config.reading import FileOptions
from monitor.errors import InputError, SourceUnavailableError
from monitor.sources.batch import Batch
from monitor.sources.files import column_names, read_files
from monitor.sources.formats import decoder_for, sample_records
from monitor.sources.kafka.client import Letter, connect
from monitor.sources.kafka.survey import survey
from monitor.sources.names import folded, paths_in

_MESSAGES, _SECONDS, _FIELDS = 5000, 15, 300


def topic_of(sample: str, kind: str = "json", schema_registry: str | None = None) -> Kafka | None:
    """From `kafka://host:port/topic`; None for anything else."""
    if not sample.startswith("kafka://"):
        return None
    address = urlsplit(sample)
    if not address.netloc or not address.path.strip("/"):
        raise InputError("write a topic as kafka://host:port/topic")
    values: dict[str, object] = {
        "bootstrap_servers": address.netloc.split(","),
        "topics": address.path.strip("/"),
    }
    values["format"] = {"type": kind, "schema_registry": schema_registry}
    return validate(Kafka, values)


def from_file(path: Path, options: FileOptions) -> Batch:
    names = column_names(path, options)
    times = Multiset(map(folded, names))
    single = [name for name in names if times[folded(name)] == 1][:_FIELDS]
    batch = next(read_files([path], single, options), None) if single else None
    if batch is None or not batch.size:
        raise InputError(f"{path} holds no records")
    twice = [name for name in dict.fromkeys(names) if times[folded(name)] > 1]
    columns = dict(batch.columns)
    for name in twice[:_FIELDS]:
        try:
            columns |= next(read_files([path], [*single, name], options)).columns
        except InputError:
            continue  # its columns disagree, so it cannot be used
    return Batch(
        batch.size, {name: columns[name] for name in names if name in columns}, rescan=batch.rescan
    )


def from_topic(kafka: Kafka, fields: Sequence[str] | None = None) -> Batch:
    """It joins no group and moves no offset."""
    try:
        letters = _latest(kafka)
        values, headers = [own.value for own in letters], [own.headers for own in letters]
        if fields is None:
            fields = paths_in(sample_records(kafka.format, values, headers))[:_FIELDS]
            if not fields:
                raise InputError(
                    f"the messages of '{kafka.topics[0]}' are not JSON objects; for Avro or"
                    " Protobuf, give --wire-format and --schema-registry"
                )
        batch = decoder_for(kafka.format, fields).decode(values, headers)
    except SourceUnavailableError as error:
        raise InputError(str(error)) from None
    return batch


def _latest(kafka: Kafka) -> list[Letter]:
    with closing(connect(kafka)) as client:
        logs = survey(client, kafka.topics[:1], time.time()).logs
        if not any(log.end > log.start for log in logs.values()):
            raise InputError(f"Kafka has no topic '{kafka.topics[0]}', or it is empty")
        each = _MESSAGES // len(logs) + 1
        offsets = {own: max(log.start, log.end - each) for own, log in logs.items()}
        letters: list[Letter] = []
        deadline = time.monotonic() + _SECONDS
        with closing(client.open(offsets)) as reader:
            while time.monotonic() < deadline and len(letters) < _MESSAGES:
                letters += map(client.parts.copy, reader.poll(0.2))
                if all(at >= logs[own].end for own, at in reader.positions().items()):
                    break
        return letters
