"""The rows of a SQL query, streamed, and only in the columns that are used."""

import io
import re
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import sqlalchemy as sa

from monitor.errors import InputError
from monitor.sources.batch import Batch, to_column
from monitor.sources.files.locations import Location
from monitor.sources.tables import columns_for, encode_repeats, locate, roots_of

_ROWS = 50_000
_POSTGRESQL = re.compile(r"^postgres(ql)?(\+\w+)?://")
_BAD_URL = "this is no valid URL of a database: write one like postgresql://user@host/name"
_HINTS = {
    "mssql": ". It runs as a subquery, where SQL Server takes neither ORDER BY nor WITH: leave"
    " ORDER BY out, and put a WITH into a view"
}

_Tables = Generator[tuple[pa.Table, float], None, None]
"""Rows, `_ROWS` at a time, each with the share of all that has been read."""


def open_query(location: Location) -> "QueryReader":
    is_postgresql = _POSTGRESQL.match(location.address)
    return PostgresReader(location) if is_postgresql else QueryReader(location)


class QueryReader:
    """Runs a query on any database that SQLAlchemy has a driver for."""

    def __init__(self, location: Location) -> None:
        self._url, self._time_field = location.address, location.time_field
        query = re.sub(r";\s*(--.*\s*)?$", "", location.query or "")
        # The line ends keep a closing comment from swallowing what follows.
        self._subquery = f"(\n{query}\n) q"
        self.names = self._names()

    def batches(self, fields: Collection[str]) -> Iterator[tuple[Batch, float]]:
        used = [self.names[index] for index in roots_of(fields, self.names) or [0]]
        for table, share in self._roughly_in_order(used):
            found = columns_for(fields, table, used)
            columns = {field: encode_repeats(cells) for field, cells in found.items()}
            yield Batch(table.num_rows, columns), share

    def _roughly_in_order(self, names: Sequence[str]) -> _Tables:
        """If a long result's first rows are in no order of time, it is asked for again, sorted.

        Other rows stay as they come: sorting costs the database, and their order may tell apart
        the two passes of the hour that repeats when clocks go back.
        """
        time = None
        if self._time_field:
            places = locate([self._time_field], names).get(self._time_field)
            time = names[places[0]] if places else None
        with closing(self._tables(names, order_by=None)) as tables:
            first = next(tables, None)
            if first is None:
                return
            table, _ = first
            if not (time and table.num_rows == _ROWS and _is_shuffled(table[time])):
                yield first
                yield from tables
                return
        yield from self._tables(names, order_by=time)

    def _names(self) -> list[str]:
        with self._rows(()) as rows:
            return list(rows.keys())

    def _tables(self, names: Sequence[str], order_by: str | None) -> _Tables:
        with self._rows(names, order_by) as rows:
            for chunk in rows.partitions(_ROWS):
                columns = [to_column(list(values)) for values in zip(*chunk, strict=True)]
                yield pa.table(columns, names), 0

    @contextmanager
    def _rows(self, names: Sequence[str], order_by: str | None = None) -> Iterator[sa.Result[Any]]:
        """Without names, it gives all columns and no rows. Nothing is ever committed."""
        try:
            url = sa.make_url(self._url)
            engine = sa.create_engine(url, poolclass=sa.NullPool)
        except (sa.exc.NoSuchModuleError, ImportError) as error:
            raise InputError(f"install this database's driver for SQLAlchemy ({error})") from None
        except (sa.exc.ArgumentError, ValueError, TypeError):  # its text may hold a password
            raise InputError(_BAD_URL) from None
        if url.get_backend_name() == "sqlite" and not Path(url.database or "").is_file():
            raise InputError("there is no such file")  # SQLite would create it
        quote = engine.dialect.identifier_preparer.quote
        if names:
            statement = f"SELECT {', '.join(map(quote, names))} FROM {self._subquery}"
        else:
            statement = f"SELECT * FROM {self._subquery} WHERE 1 = 0"
        if order_by:
            statement += f" ORDER BY {quote(order_by)}"
        options = {"stream_results": True, "no_parameters": True}
        try:
            with engine.connect() as connection:
                yield connection.exec_driver_sql(statement, execution_options=options)
        except sa.exc.DBAPIError as error:
            raise _failure(error.orig, _HINTS.get(url.get_backend_name(), "")) from None


class PostgresReader(QueryReader):
    """Reads by COPY, which makes no Python object of a cell, in a transaction that cannot write."""

    def _names(self) -> list[str]:
        with self._cursor() as cursor:
            cursor.execute(f"SELECT * FROM {self._subquery} LIMIT 0")
            return [column.name for column in cursor.description]

    def _tables(self, names: Sequence[str], order_by: str | None) -> _Tables:
        # As text, a boolean is `true`, where COPY by itself writes `t`.
        chosen = ", ".join(f"{_quoted(name)}::text" for name in names)
        select = f"SELECT {chosen} FROM {self._subquery}"
        if order_by:
            select += f" ORDER BY q.{_quoted(order_by)}"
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


def _is_shuffled(times: pa.ChunkedArray) -> bool:
    """False unless sorting would help: the times must be numbers, or begin with their year."""
    sortable = pc.match_substring_regex(times.cast(pa.string()), r"^\d{4}")
    if pc.sum(sortable, min_count=0).as_py() < len(times) / 2:
        return False
    rank_correlation = np.corrcoef(pc.rank(times).to_numpy(), np.arange(len(times)))[0, 1]
    return bool(abs(rank_correlation) < 0.5)


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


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


def _failure(error: BaseException | None, hint: str = "") -> InputError:
    first_line = str(error).partition("\n")[0]
    return InputError(f"the query failed: {first_line}{hint}")
