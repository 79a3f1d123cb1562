"""The tables that counting writes. Changing one takes a migration."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData()

ROW_ID = BigInteger().with_variant(Integer, "sqlite")

head = Table(
    "head",
    metadata,
    # One row. Raising its revision is the lock that puts all writers' commits in one order.
    Column("revision", BigInteger, nullable=False),
    Column("ids_seen", BigInteger, nullable=False),
    # The revisions at which ids last left before their time, and replicas' settings last changed.
    Column("ids_rewritten", BigInteger, nullable=False),
    Column("replicas_changed", BigInteger, nullable=False),
    # The hash of a fixed id, by which a wrong secret is known.
    Column("secret_check", Text),
    Column("sealed", Boolean, nullable=False),
)

ledgers = Table(
    "ledgers",
    metadata,
    Column("ledger", Text, primary_key=True),
    Column("model", Text, nullable=False),
    Column("definition", Text, nullable=False),
    Column("opened", Double, nullable=False),
    # It has counts from release 0.1.0.
    Column("upgraded", Boolean, nullable=False),
)

definitions = Table(
    "definitions",
    metadata,
    # Every definition that has been in use, and the ledger that it counts in.
    Column("digest", Text, primary_key=True),
    Column("ledger", Text, nullable=False),
    Column("revision", BigInteger, nullable=False),
)

traits = Table(
    "traits",
    metadata,
    Column("ledger", Text, primary_key=True),
    Column("traits", Text, nullable=False),
)

models = Table(
    "models",
    metadata,
    # The settings that the daemon last ran with.
    Column("name", Text, primary_key=True),
    Column("ledger", Text, nullable=False),
    Column("settings", Text, nullable=False),
)

replicas = Table(
    "replicas",
    metadata,
    Column("host", Text, primary_key=True),
    Column("pid", Integer, primary_key=True),
    Column("url", Text, primary_key=True),
    # Higher for the one that read its settings later.
    Column("rank", BigInteger, nullable=False),
    Column("seen", Double, nullable=False),
    Column("topics", Text, nullable=False),
    Column("models", Text, nullable=False),
)

deletions = Table(
    "deletions",
    metadata,
    # Tells those who follow the news what they must read again, and which requests count again.
    Column("id", ROW_ID, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("ledger", Text, nullable=False),
    Column("facet", Text, nullable=False),
    Column("meaning", Text, nullable=False),
    Column("start", BigInteger, nullable=False),
    # Null, like a receipt's revision, in the rows from before format 0008.
    Column("end", BigInteger),
)

segments = Table(
    "segments",
    metadata,
    # Never updated: commits append, and roll-up replaces many by their sum.
    Column("id", ROW_ID, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("ledger", Text, nullable=False),
    Column("facet", Text, nullable=False),
    Column("meaning", Text, nullable=False),
    Column("step", Integer, nullable=False),
    Column("period", BigInteger, nullable=False),
    Column("first_bucket", BigInteger, nullable=False),
    Column("last_bucket", BigInteger, nullable=False),
    Column("cells", Integer, nullable=False),
    Column("counts", LargeBinary, nullable=False),
    # A sum holds counts of the revisions from this one to `revision`.
    Column("first_revision", BigInteger),
    # For a large segment of minutes, the same counts as one bucket of an hour, or else null.
    # Readers that need no minutes take it.
    Column("hourly", LargeBinary),
    Index("segments_by_time", "ledger", "facet", "meaning", "last_bucket", "first_bucket"),
    Index("segments_by_revision", "revision", "ledger", "facet", "first_bucket"),
    Index("segments_by_period", "step", "period", "ledger", "facet", "meaning"),
    sqlite_autoincrement=True,
)

spellings = Table(
    "spellings",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("label", Text, primary_key=True),
    Column("revision", BigInteger, nullable=False, index=True),
)

seen_ids = Table(
    "seen_ids",
    metadata,
    Column("through", BigInteger, primary_key=True, autoincrement=False),
    Column("size", Integer, nullable=False),
    Column("hashes", LargeBinary, nullable=False),
    # The minutes of the earliest and the latest record.
    Column("first", Integer, nullable=False),
    Column("last", Integer, nullable=False),
    Column("loaded", Boolean, nullable=False),
    # Answers for all but the hashes, which SQLite would otherwise have to step over.
    Index("seen_ids_by_source", "loaded", "through", "size", "first", "last"),
)

id_spans = Table(
    "id_spans",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("spans", Text, nullable=False),
)

positions = Table(
    "positions",
    metadata,
    Column("topic", Text, primary_key=True),
    Column("partition", Integer, primary_key=True),
    Column("topic_id", Text, nullable=False),
    Column("next_offset", BigInteger, nullable=False),
    Column("complete_through", Double, nullable=False),
)

gaps = Table(
    "gaps",
    metadata,
    Column("id", ROW_ID, primary_key=True),
    Column("time", Double, nullable=False),
    Column("topic", Text, nullable=False),
    Column("partition", Integer, nullable=False),
    Column("kind", Text, nullable=False),
    Column("expected_offset", BigInteger, nullable=False),
    Column("resumed_offset", BigInteger, nullable=False),
)

rejections = Table(
    "rejections",
    metadata,
    Column("id", ROW_ID, primary_key=True),
    Column("time", Double, nullable=False),
    Column("position", Text, nullable=False),
    Column("reason", Text, nullable=False),
)

loaded_files = Table(
    "loaded_files",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("ledger", Text, primary_key=True),
    Column("size", BigInteger, nullable=False),
    Column("records", BigInteger, nullable=False),
    Column("first", Double),
    Column("last", Double),
    Column("deleted", Text),
)

receipts = Table(
    "receipts",
    metadata,
    Column("key", Text, primary_key=True),
    Column("time", Double, nullable=False, index=True),
    Column("answer", LargeBinary, nullable=False),
    Column("revision", BigInteger),
)
