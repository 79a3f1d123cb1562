"""The rows of a SQL query, streamed, and only in the columns that are used."""

import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import sqlalchemy as sa

from monitor.errors import InputError
from monitor.sources.batch import Batch
from monitor.sources.cells import to_column
from monitor.sources.files.locations import Location
from monitor.sources.files.rows import compact
from monitor.sources.frames import pick, roots_of
from monitor.sources.names import require

_ROWS = 50_000
_POSTGRESQL = re.compile(r"^postgres(ql)?(\+\w+)?://")
_BAD_URL = "this is no valid URL of a database: write one like postgresql://user@host/name"


def open_query(location: Location) -> "Query":
    # The line ends keep a closing comment from swallowing what follows.
    subquery = "(\n{}\n) q".format(re.sub(r";\s*(--.*\s*)?$", "", location.query or ""))
    kind = PostgresQuery if _POSTGRESQL.match(location.address) else Query
    return kind(location.address, subquery)


class Query:
    """On any database that SQLAlchemy has a driver for."""

    def __init__(self, url: str, subquery: str) -> None:
        self._url, self._subquery = url, subquery
        self.names = self._names()

    def batches(
        self, fields: Collection[str], optional: Collection[str]
    ) -> Iterator[tuple[Batch, float]]:
        require(fields, self.names)
        wanted = {*fields, *optional}
        used = [self.names[index] for index in roots_of(wanted, self.names) or [0]]
        for table, share in self._tables(used):
            columns = {field: compact(cells) for field, cells in pick(table, wanted, used).items()}
            yield Batch(table.num_rows, columns), share

    def _names(self) -> list[str]:
        with self._rows(None) as rows:
            return list(rows.keys())

    def _tables(self, names: Sequence[str]) -> Iterator[tuple[pa.Table, float]]:
        with self._rows(names) as rows:
            for chunk in rows.partitions(_ROWS):
                columns = [to_column(list(values)) for values in zip(*chunk, strict=True)]
                yield pa.table(columns, names), 0

    @contextmanager
    def _rows(self, names: Sequence[str] | None) -> Iterator[sa.Result[Any]]:
        """Without names, all columns and no rows. Nothing is ever committed."""
        try:
            url = sa.make_url(self._url)
            engine = sa.create_engine(url, poolclass=sa.NullPool)
        except (sa.exc.NoSuchModuleError, ImportError) as error:
            raise InputError(f"install this database's driver for SQLAlchemy ({error})") from None
        except (sa.exc.ArgumentError, ValueError, TypeError):  # its text may hold a password
            raise InputError(_BAD_URL) from None
        if url.get_backend_name() == "sqlite" and not Path(url.database or "").is_file():
            raise InputError("there is no such file")  # SQLite would create it
        chosen = ", ".join(map(engine.dialect.identifier_preparer.quote, names or ())) or "*"
        statement = f"SELECT {chosen} FROM {self._subquery}" + ("" if names else " WHERE 1 = 0")
        options = {"stream_results": True, "no_parameters": True}
        try:
            with engine.connect() as connection:
                yield connection.exec_driver_sql(statement, execution_options=options)
        except sa.exc.DBAPIError as error:
            raise _failure(error.orig) from None


class PostgresQuery(Query):
    """By COPY, which makes no Python object of a cell, in a transaction that cannot write."""

    def _names(self) -> list[str]:
        with self._cursor() as cursor:
            cursor.execute(f"SELECT * FROM {self._subquery} LIMIT 0")
            return [column.name for column in cursor.description]

    def _tables(self, names: Sequence[str]) -> Iterator[tuple[pa.Table, float]]:
        # As text, a boolean is `true`, where COPY by itself writes `t`.
        chosen = ", ".join('"{}"::text'.format(name.replace('"', '""')) for name in names)
        select = f"SELECT {chosen} FROM {self._subquery}"
        with self._cursor() as cursor:
            cursor.execute("SET LOCAL DateStyle = ISO")
            plan = cursor.execute(f"EXPLAIN (FORMAT JSON) {select}").fetchone()[0]
            expected, done = plan[0]["Plan"]["Plan Rows"], 0
            with cursor.copy(f"COPY ({select}) TO STDOUT (FORMAT csv)") as copy:
                for table in _from_csv(copy, names):
                    done += table.num_rows
                    yield table, done / max(expected, done)

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        try:
            import psycopg
        except ImportError:
            raise InputError("PostgreSQL needs fairmon's `postgres` extra") from None
        url = _POSTGRESQL.sub("postgresql://", self._url)
        try:
            options: dict[str, Any] = psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.Error:  # its text may hold a password
            raise InputError(_BAD_URL) from None
        options = {"connect_timeout": 30, **options, "client_encoding": "utf8"}
        try:
            with psycopg.connect(**options) as connection, connection.cursor() as cursor:
                connection.read_only = True
                yield cursor
        except psycopg.Error as error:
            raise _failure(error) from None


def _from_csv(lines: Iterable[memoryview], names: Sequence[str]) -> Iterator[pa.Table]:
    rows = iter(lines)
    while True:
        text = io.BytesIO()
        text.writelines(islice(rows, _ROWS))
        if not text.tell():
            return
        yield pyarrow.csv.read_csv(
            pa.BufferReader(text.getbuffer()),
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=text.tell() + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )


def _failure(error: BaseException | None) -> InputError:
    first_line = str(error).partition("\n")[0]
    return InputError(f"the query failed: {first_line}")
