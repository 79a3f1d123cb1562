"""Times as people and programs write them, against Python's own reading."""

from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest

from monitor.counting.times import TimeReader
from monitor.errors import InputError

FORMS = {
    "2026-01-05T15:04:09Z": "2026-01-05 15:04:09",
    "2026-01-05t15:04:09z": "2026-01-05 15:04:09",
    "2026-01-05T15:04:59.999999999Z": "2026-01-05 15:04:59.999999",
    "2026-01-05 15:04:09+01": "2026-01-05 14:04:09",
    "2026-01-05T15:04:09,5-0330": "2026-01-05 18:34:09.5",
    "2026-01-05 15:04:09 +0100 CET": "2026-01-05 14:04:09",
    "2026-01-05T15:04:09+01:00[Europe/Paris]": "2026-01-05 14:04:09",
    "2026-01-05 15:04:09 UTC": "2026-01-05 15:04:09",
    "2026-01-05 15:04 GMT+2": "2026-01-05 13:04",
    "2026-01-05T15": "2026-01-05 15:00",
    " 2026-01-05 ": "2026-01-05",
    "1998-01-05": "1998-01-05",
    "2026/1/5 3:04": "2026-01-05 03:04",
    "2026.01.05": "2026-01-05",
    "20260105": "2026-01-05",
    "20260105150409": "2026-01-05 15:04:09",
    "202601051504": "2026-01-05 15:04",
    "20260105T150409Z": "2026-01-05 15:04:09",
    "05.01.2026 15:04": "2026-01-05 15:04",
    "Mon, 05 Jan 2026 15:04:09 GMT": "2026-01-05 15:04:09",
    "January 5, 2026 12:04\u202fAM": "2026-01-05 00:04",
    "Sept. 5, 2026, 3:04:09 p.m.": "2026-09-05 15:04:09",
    "5 Jan 2026 3 PM": "2026-01-05 15:00",
    "2016-12-31 23:59:60": "2017-01-01",
    "2026010515": "2034-03-15 04:41:55",
    "05-JAN-26": "2026-01-05",
    "05JAN2026:15:04:09": "2026-01-05 15:04:09",
    "05/Jan/2026:15:04:09 +0000": "2026-01-05 15:04:09",
    "Nov-2015": "2015-11-01",
    "November 2015": "2015-11-01",
    "2015-11": "2015-11-01",
    "11/2015": "2015-11-01",
    "1767625449": "2026-01-05 15:04:09",
    "1767625449500": "2026-01-05 15:04:09.5",
}
NO_TIMES = [
    *(None, "", "now", "soon", "Nov-15", "2026-02-30", "2026-01-05T25:00:00Z", "12", "1052024"),
    *("2026-01-05 15:04 EST", "2026-01-05 13:04 PM x", "31 Foo 2026", "2026-01-05 930"),
    *("2026-01-123", "2026-0105", "29.02.2025", "5 Jan 2026 13:04 PM", "01.01.1899", "01.01.2300"),
]


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def read(values, arrived=None, **settings):
    return TimeReader(**settings).read([pa.array(values)], arrived=arrived).tolist()


@pytest.mark.parametrize("stream", [False, True])
def test_a_value_reads_the_same_alone_and_among_others(stream):
    values = [*FORMS, *NO_TIMES]
    expected = [*map(utc, FORMS.values()), *[np.nan] * len(NO_TIMES)]
    alone = [read(pa.array([value], pa.string()), stream=stream)[0] for value in values]
    np.testing.assert_array_equal(alone, expected)
    np.testing.assert_array_equal(read(values, stream=stream), expected)
    np.testing.assert_array_equal(read(values[::-1], stream=stream), expected[::-1])
    encoded = pa.array(values).dictionary_encode()
    np.testing.assert_array_equal(read(encoded, stream=stream), expected)


@pytest.mark.parametrize(
    "form",
    [
        "%d/%m/%Y %H:%M:%S",
        "%-m/%-d/%Y %-I:%M:%S %p",
        "%Y/%m/%d %H:%M:%S.%f",
        "%a, %d %b %Y %H:%M:%S %z",
        "%A, %B %-d, %Y %-I:%M:%S\u202f%p",
        "%Y%m%d%H%M%S",
    ],
)
def test_two_centuries_of_times_read_back_as_python_wrote_them(form):
    seconds = np.random.default_rng(0).integers(-2e9, 4e9, 1000).tolist()
    zones = [timezone(timedelta(minutes=30 * step)) for step in range(-20, 20)]
    written = [
        datetime.fromtimestamp(time, zones[time % 40] if "%z" in form else UTC).strftime(form)
        for time in seconds
    ]
    assert read(written) == seconds
    assert TimeReader().read([pa.array(written)[100:900]]).tolist() == seconds[100:900]


@pytest.mark.parametrize("form", ["%m/%d/%Y", "%d/%m/%Y", "%d-%m-%Y %H:%M", "%m/%d/%y"])
def test_on_a_stream_a_form_that_can_be_ambiguous_needs_a_format_on_every_day(form):
    days = [datetime(2026, 1, 1, tzinfo=UTC) + timedelta(day) for day in range(365)]
    written = [day.strftime(form) for day in days]
    assert np.isnan(read(written, stream=True)).all()
    assert read(written, stream=True, format=form) == [day.timestamp() for day in days]


def test_in_a_file_one_date_settles_the_order_of_the_others():
    assert read(["03/04/2025", "13/04/2025"])[0] == utc("2025-04-03")
    assert read(["03/04/2025", "04/13/2025"])[0] == utc("2025-03-04")
    later = TimeReader().read([pa.array(["03/04/2025"])], lambda: [pa.array(["04/13/2025"])])
    assert later[0] == utc("2025-03-04")
    with pytest.raises(InputError, match=r"'03/04/2025 10:00' is ambiguous.*'%d/%m/%Y %H:%M'"):
        read(["03/04/2025 10:00"])
    with pytest.raises(InputError, match="'13/04/2025' has the day first, but '04/13/2025'"):
        read(["13/04/2025", "04/13/2025"])


@pytest.mark.parametrize(
    ("format", "value", "expected"),
    [
        ("%m%d%Y", "1052024", "2024-01-05"),
        ("%m%d%Y", 1122024, "2024-01-12"),
        ("%m%d%Y", 11052024.0, "2024-11-05"),
        ("%d%m%y", "10224", "2024-02-01"),
        ("%Y-%m-%d %H%M", "2024-01-05 130", "2024-01-05 01:30"),
        ("%Y%m%d %H%M%S", "20240105 7", "2024-01-05 00:00:07"),
        ("%Y%m%d%H%M%S%z", "20240105101500+0100", "2024-01-05 09:15"),
        ("%Y%m%d%H%M%S%f", "20240105101500250", "2024-01-05 10:15:00.25"),
        ("%m%d%Y", "152024", None),
        ("%Y%m%d", "2024115", None),
    ],
)
def test_digits_that_lost_their_leading_zeros(format, value, expected):
    np.testing.assert_equal(read([value], format=format), [utc(expected) if expected else np.nan])


def test_no_hour_is_left_empty_when_clocks_go_back():
    true = utc("2025-10-25 23:00") + 60.0 * np.arange(240)
    zone = "Europe/Berlin"
    wall = [datetime.fromtimestamp(time, ZoneInfo(zone)).strftime("%F %T") for time in true]
    assert read(wall, true + 20, timezone=zone, stream=True) == true.tolist()
    assert read(wall[::-1], timezone=zone) == true[::-1].tolist()
    reader = TimeReader(zone)
    batches = [reader.read([pa.array(wall[row : row + 40])]) for row in range(0, 240, 40)]
    assert np.concatenate(batches).tolist() == true.tolist()


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.float64(), pa.null()])
@pytest.mark.parametrize("format", [None, "%d/%m/%Y", "%m%d%Y"])
def test_columns_without_values(kind, format):
    for size in (0, 2):
        assert np.isnan(read(pa.nulls(size, kind), format=format, timezone="Asia/Tokyo")).all()
