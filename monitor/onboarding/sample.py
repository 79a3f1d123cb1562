"""The first records of a file or the latest of a topic, with all their fields."""

from collections import Counter as Multiset
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from monitor.config.kafka import Kafka
from monitor.config.load import validate
from monitor.config.reading import FileOptions
from monitor.errors import InputError, SourceUnavailableError
from monitor.sources.batch import Batch
from monitor.sources.files import column_names, read_files
from monitor.sources.formats import decoder_for, sample_records
from monitor.sources.kafka import sample
from monitor.sources.names import folded, paths_in

_MESSAGES, _FIELDS = 5000, 300


def topic_of(named: str, kind: str = "json", schema_registry: str | None = None) -> Kafka | None:
    """From `kafka://host:port/topic`; None for anything else."""
    if not named.startswith("kafka://"):
        return None
    address = urlsplit(named)
    if not address.netloc or not address.path.strip("/"):
        raise InputError("write a topic as kafka://host:port/topic")
    values: dict[str, object] = {
        "bootstrap_servers": address.netloc.split(","),
        "topics": address.path.strip("/"),
    }
    values["format"] = {"type": kind, "schema_registry": schema_registry}
    return validate(Kafka, values)


def as_configured(topic: Kafka, configured: Kafka) -> Kafka:
    """With the settings' format. Their credentials go only to their own brokers."""
    same_brokers = topic.bootstrap_servers == configured.bootstrap_servers
    keys = ("options", "client", "format") if same_brokers else ("format",)
    return topic.model_copy(update={key: getattr(configured, key) for key in keys})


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
        letters = sample(kafka, _MESSAGES)
        values, headers = [own.value for own in letters], [own.headers for own in letters]
        if fields is None:
            fields = paths_in(sample_records(kafka.format, values, headers))[:_FIELDS]
            if not fields:
                raise InputError(
                    f"'{kafka.topics[0]}' is empty, or its messages are not JSON objects;"
                    " for Avro or Protobuf, give --wire-format and --schema-registry"
                )
        batch = decoder_for(kafka.format, fields).decode(values, headers)
    except SourceUnavailableError as error:
        raise InputError(str(error)) from None
    return batch
