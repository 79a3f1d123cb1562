"""The readers by themselves, against the csv module and against what was written."""

import bz2
import csv
import gzip
import io
import json
import os
import random
import sqlite3
import threading
import zipfile
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor.config.reading import FileOptions
from monitor.errors import InputError
from monitor.sources.files import (
    Location,
    column_names,
    delimited,
    file,
    queries,
    read_files,
    workbook,
)
from monitor.sources.files.delimited import RecordCutter
from monitor.sources.files.layout import find_layout
from tests.formats.writers import capture_line

TABLE = b"a,b\n1,x\n2,y\n"
COLUMNS = {"a": ["1", "2"], "b": ["x", "y"]}


def read(source, fields=("a", "b"), **options):
    """The columns as lists, and the reasons by record."""
    columns, unreadable, size = {field: [] for field in fields}, {}, 0
    for batch in read_files([source], fields, FileOptions(**options)):
        for field in fields:
            columns[field] += batch.columns[field].to_pylist()
        unreadable |= {size + row: reason for row, reason in batch.unreadable.items()}
        size += batch.size
    return columns, unreadable


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(file, "_BLOCK", 500)
    monkeypatch.setattr(delimited, "_TAIL", 50)


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_any_cells_come_back_as_the_csv_module_wrote_them(write, small_blocks, delimiter, quoting):
    chance = random.Random(0)
    cells = [
        "x" + "".join(chance.choices('xyé ,;|\t"\n', k=chance.randrange(9))) for _ in range(600)
    ]
    csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting).writerows(
        [("a", "b"), *zip(cells[:300], cells[300:], strict=True)]
    )
    assert read(write("t.csv", text.getvalue().encode())) == (
        {"a": cells[:300], "b": cells[300:]},
        {},
    )


def test_the_quick_test_of_quotes_agrees_with_a_plain_one():
    def plainly(text):
        inside = False
        for at, character in enumerate(text):
            if character == '"':
                neighbour = text[at + 1] if inside else text[at - 1]
                if neighbour not in ',\n"':
                    return False
                inside = not inside
        return not inside

    chance, cutter, verdicts = random.Random(0), RecordCutter(",", 2), []
    for _ in range(400):
        cells = chance.choices(["x", "", '"x,\n"', '"x""y"', 'x"'], [9, 3, 9, 9, 0.5], k=40)
        text = ",".join(cells) + "\n"
        verdicts.append(plainly(text))
        assert cutter._well_quoted(text.encode()) == verdicts[-1]
    assert 100 < sum(verdicts) < 300


@pytest.mark.parametrize(
    ("line", "reason"),
    [('3,"z', "stray_quote"), ("3", "short_row"), ("3,z,z", "long_row"), ("3,z,", "long_row")],
)
def test_a_bad_row_is_rejected_alone_in_any_block(write, small_blocks, line, reason):
    rows = [f"{number},x" for number in range(400)]
    rows[250] = line
    columns, unreadable = read(write("t.csv", "\n".join(["a,b", *rows])))
    assert unreadable == {250: reason}
    assert columns["a"] == [None if number == 250 else str(number) for number in range(400)]


@pytest.mark.parametrize(
    ("head", "delimiter", "names"),
    [
        ("Report, 2026\n\na;b;c\n1,5;x;y\n2,5;x;z\n", ";", ["a", "b", "c"]),
        ("sep=|\na|b\n1,2|x,y\n", "|", ["a", "b"]),
        ("# made: today\na\tb\n1\tx\n", "\t", ["a", "b"]),
        (",a,b\n0,1,x\n1,2,y\n", ",", ["", "a", "b"]),
        ("a,b,,\n1,x,,\n", ",", ["a", "b"]),
        (",People,People\nid,a,b\n1,2,x\n", ",", ["id", "a", "b"]),
        ("a\nx\ny\n", ",", ["a"]),
    ],
)
def test_the_separator_and_the_header_are_found_without_any_field(head, delimiter, names):
    layout = find_layout(head, FileOptions(), ())
    assert (layout.delimiter, layout.names) == (delimiter, names)


@pytest.mark.parametrize(
    ("cells", "options", "numbers"),
    [
        (["1.234,5", "1.234", "0,5"], {}, [1234.5, 1234, 0.5]),
        (["1,234.5", "1,234", "0.5"], {}, [1234.5, 1234, 0.5]),
        (["1 234,5", "1'234", "7"], {}, [1234.5, 1234, 7]),
        (["1,234"] * 200 + ["0,5"], {}, [1.234] * 200 + [0.5]),
        (["1,234"], {"decimal": "point"}, [1234]),
        (["1,234"], {"decimal": "comma"}, [1.234]),
    ],
)
def test_a_number_takes_the_decimal_mark_of_its_column(
    write, small_blocks, cells, options, numbers
):
    path = write("t.csv", "a;b\n" + "".join(f"{cell};x\n" for cell in cells))
    columns, _ = read(path, **options)
    assert list(map(float, columns["a"])) == numbers


def test_each_column_is_settled_by_its_own_later_numbers(write, small_blocks):
    rows = ["a;b", *["1,234;1,234"] * 100, "0,5;7", *["1,234;1,234"] * 100, "7;0.5"]
    columns, _ = read(write("t.csv", "\n".join(rows)))
    assert (columns["a"][0], columns["b"][0]) == ("1.234", "1234")


def test_a_number_that_nothing_settles_is_refused(write):
    with pytest.raises(InputError, match=r"'1,234' in 'a' is ambiguous.*--decimal"):
        read(write("t.csv", "a;b\n1,234;x\n"))


@pytest.mark.parametrize(
    "stored",
    [
        TABLE,
        gzip.compress(TABLE[:8]) + gzip.compress(TABLE[8:]),
        bz2.compress(TABLE, 1),
        bz2.compress(TABLE, 9),
        pa.compress(TABLE, "zstd", asbytes=True),
    ],
    ids=["plain", "gzip in two members", "bzip2 -1", "bzip2 -9", "zstd"],
)
def test_compression_is_known_by_content_alone_and_in_a_folder(tmp_path, stored):
    (tmp_path / "t.csv.gz").write_bytes(stored)
    assert read(tmp_path / "t.csv.gz") == read(tmp_path) == (COLUMNS, {})


def test_a_compressed_file_that_is_cut_short_is_refused(write):
    with pytest.raises(InputError, match="cut short"):
        read(write("t.gz", gzip.compress(TABLE)[:-12]))


def test_small_files_are_joined_in_order_where_their_columns_are_alike(tmp_path):
    for number, text in enumerate(["a,b\n1,x\n2\n", "b;a\ny;3\n4\n"]):
        (tmp_path / f"{number}.csv").write_text(text)
    for number in (2, 3):
        codes = pd.Categorical([f"{number}-{code}" for code in range(100)])
        pd.DataFrame({"a": 5, "b": codes}).to_parquet(tmp_path / f"{number}.parquet")
    assert [batch.size for batch in read_files([tmp_path], ["a", "b"])] == [4, 200]
    columns, unreadable = read(tmp_path)
    assert columns["a"] == ["1", None, "3", None, *[5] * 200]
    assert (columns["b"][-1], unreadable) == ("3-99", {1: "short_row", 3: "short_row"})


def test_captured_calls_and_plain_records_can_be_read_together(tmp_path):
    (tmp_path / "0.jsonl").write_bytes(capture_line("f", "1"))
    (tmp_path / "1.jsonl").write_text('{"request": ["m"]}')
    assert read(tmp_path, ["request.0"]) == ({"request.0": ["f", "m"]}, {})


def test_a_pipe_can_be_read_again(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=(TABLE,), daemon=True).start()
    location = Location(str(pipe))
    assert column_names(location) == ["a", "b"]
    assert read(location) == (COLUMNS, {})


RECORDS = [{"a": number, "b": 'x},\n"' * (number % 3)} for number in range(200)]
LINES = list(map(json.dumps, RECORDS))


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(LINES),
        "\ufeff" + "\n\ufeff".join(LINES),
        "```json\n" + "\r\n\r\n".join(LINES) + "\n```\n",
        ",\n".join(LINES),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    ],
    ids=["lines", "joined files", "fenced", "cut from an array", "array", "indented", "no array"],
)
def test_json_records_across_blocks(write, small_blocks, text):
    expected = {name: [record[name] for record in RECORDS] for name in "ab"}
    assert read(write("t.json", text.encode())) == (expected, {})


def test_invalid_json_in_an_array_is_named_by_its_line(write, small_blocks):
    lines = json.dumps(RECORDS, indent=2).splitlines()
    lines[502] = '"a": oops,'
    with pytest.raises(InputError, match="line 503 is not valid JSON"):
        read(write("t.json", "\n".join(lines)))


def test_parquet_gives_repeating_text_as_dictionaries(tmp_path):
    written = {"a": [f"id{n}" for n in range(12_000)], "b": ["x", None, "y"] * 4000}
    pq.write_table(pa.table(written), path := tmp_path / "t.parquet", row_group_size=5000)
    assert read(path) == (written, {})
    batch = next(read_files([path], ["a", "b"]))
    assert [pa.types.is_dictionary(batch.columns[name].type) for name in "ab"] == [False, True]


@pytest.mark.parametrize("is_merged", [False, True])
def test_an_opendocument_sheet_below_empty_rows_and_beside_empty_columns(write, is_merged):
    def cell(text, attributes=""):
        start = f'<table:table-cell office:value-type="string" {attributes}>'
        return f"{start}<text:p>{text}</text:p></table:table-cell>"

    def row(*cells):
        margin = '<table:table-cell table:number-columns-repeated="2"/>'
        return f"<table:table-row>{margin}{''.join(cells)}</table:table-row>"

    first, second = cell("x"), cell("x")
    if is_merged:
        first, second = cell("x", 'table:number-rows-spanned="2"'), "<table:covered-table-cell/>"
    sheets = {
        "Notes": row(cell("A note", 'table:number-rows-spanned="9"')) if is_merged else "",
        "Log": '<table:table-row table:number-rows-repeated="3"><table:table-cell/>'
        "</table:table-row>"
        + row(cell("a"), cell("b"))
        + row(cell(1), first)
        + row(cell(2), second)
        + row(cell(3), cell("y")),
    }
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    tables = "".join(f'<table:table table:name="{n}">{s}</table:table>' for n, s in sheets.items())
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f"<office:spreadsheet {spaces}>{tables}</office:spreadsheet>")
    expected = {"a": ["1", "2", "3"], "b": ["x", "x", "y"]}
    assert read(write("t.ods", buffer.getvalue())) == (expected, {})


def test_the_sheet_that_has_the_fields_is_read_unless_two_have(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "_BLOCK_ROWS", 2)
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        pd.DataFrame().to_excel(book, sheet_name="Empty")
        pd.DataFrame({"a": [9], "c": [9]}).to_excel(book, sheet_name="Other", index=False)
        pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}).to_excel(book, sheet_name="Log", index=False)
    assert read(path) == (COLUMNS, {})
    assert read(path, ["a"], sheet="other") == ({"a": ["9"]}, {})
    with pytest.raises(InputError, match="'Other', 'Log' could each be meant"):
        read(path, ["a"])


@pytest.fixture
def selected(tmp_path, monkeypatch):
    """The order in which a query gives these times, when it is told that they are times."""
    monkeypatch.setattr(queries, "_ROWS", 100)

    def run(times):
        with closing(sqlite3.connect(tmp_path / "w.db")) as connection:
            pd.DataFrame({"TS": times}).to_sql("log", connection, if_exists="replace")
        source = Location(f"sqlite:///{tmp_path}/w.db", "SELECT * FROM log", time_field="ts")
        return read(source, ["ts"])[0]["ts"]

    return run


def test_a_query_is_sorted_only_if_its_rows_are_shuffled(selected):
    rng = np.random.default_rng(0)
    times = pd.date_range("2026-01-01", periods=250, freq="h")
    iso, day_first = list(times.astype(str)), list(times.strftime("%d/%m/%Y %H:%M"))
    assert selected(rng.permutation(iso)) == iso
    jittered = [iso[at] for at in np.argsort(np.arange(250) + rng.normal(0, 3, 250))]
    shuffled_but_short, unsortable = (
        list(rng.permutation(iso[:99])),
        list(rng.permutation(day_first)),
    )
    for kept in (jittered, iso[::-1], shuffled_but_short, unsortable, iso[:1] * 250):
        assert selected(kept) == kept


def test_postgresql_sorts_a_shuffled_query_by_its_times(postgres_url, monkeypatch):
    monkeypatch.setattr(queries, "_ROWS", 100)
    query = "SELECT 999999900 + i * 137 % 250 AS ts FROM generate_series(1, 250) i"
    columns, _ = read(Location(postgres_url, query, time_field="ts"), ["ts"])
    assert list(map(int, columns["ts"])) == list(range(999_999_900, 1_000_000_150))
