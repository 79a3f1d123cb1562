"""Numbers as spreadsheets write them, 0,5 and 1.234,5 and 1,234.5, rewritten with a bare point."""

from collections.abc import Callable, Iterable, Mapping
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from monitor.errors import InputError

_SPACE = "[ '\u2019\xa0\u202f]"
_UNITS = "[%$€£ \xa0\u202f]*"
_LEAD = r"[1-9]\d{0,2}"


def _whole(number: str) -> str:
    return f"^{_UNITS}[-+\N{MINUS SIGN}]?(?:{number}){_UNITS}$"


def _written_with(mark: str, thousands: str) -> str:
    grouped = rf"{_LEAD}(?:{thousands}\d{{3}})+|{_LEAD}(?:{_SPACE}\d{{3}})+"
    return rf"(?:{grouped})(?:{mark}\d+)?|\d*{mark}\d+(?:[eE][-+]?\d+)?"


_FORMS = {
    "comma": _whole(_written_with(",", r"\.")),
    "point": _whole(_written_with(r"\.", ",")),
}
_DROPPED = {"comma": rf"\.|{_SPACE}", "point": f",|{_SPACE}"}
_SPACED = _whole(rf"{_LEAD}(?:{_SPACE}\d{{3}})+(?:\.\d+)?")


class DecimalMarks:
    """Reads one file's numbers. 1,234 takes the mark that its column, or else another, shows."""

    def __init__(
        self, stated: str | None, doubt_points: bool, rescan: Callable[[str], Iterable[pa.Array]]
    ) -> None:
        self._stated = stated
        self._doubt_points = doubt_points
        """Where semicolons separate, 1.234 is as likely to be a thousand as to be one."""
        self._rescan = rescan
        self._marks: dict[str, str] = {}

    def with_points(self, columns: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        values = {field: _values(column) for field, column in columns.items()}
        fits = {field: _fits(cells) for field, cells in values.items() if self._may_differ(cells)}
        for field, fit in fits.items():
            mark = _shown_by(fit)
            if mark:
                self._marks.setdefault(field, mark)
        result = dict(columns)
        for field, fit in fits.items():
            result[field] = self._rewritten(field, values[field], fit, values)
            if values[field] is not columns[field]:
                result[field] = pa.DictionaryArray.from_arrays(
                    columns[field].indices, result[field]
                )
        return result

    def _may_differ(self, column: pa.Array) -> bool:
        text = column.buffers()[2]
        characters = text.to_pybytes() if text else b""
        if characters.count(b":", 0, 200) > 4:  # times, which are slow to rule out one by one
            return False
        doubtful = self._doubt_points or "comma" in (self._stated, *self._marks.values())
        if b"," in characters or (b"." in characters and doubtful):
            return True
        if characters.isascii() and b" " not in characters and b"'" not in characters:
            return False
        return bool(pc.match_substring_regex(column, _SPACED).true_count)

    def _rewritten(
        self,
        field: str,
        column: pa.Array,
        fits: dict[str, pa.Array],
        others: Mapping[str, pa.Array],
    ) -> pa.Array:
        comma, point = fits["comma"], fits["point"]
        either = pc.and_(comma, point)
        unclear = column.filter(either)
        unclear = unclear.filter(pc.match_substring_regex(unclear, "[.,]"))
        if len(unclear) and self._mark(field, unclear, others) == "comma":
            point = pc.and_not(point, either)
        else:
            comma = pc.and_not(comma, either)
        for mark, rows in (("comma", comma), ("point", point)):
            if rows.true_count:
                rows = rows.fill_null(False)
                bare = pc.replace_substring_regex(column.filter(rows), _DROPPED[mark], "")
                column = pc.replace_with_mask(column, rows, pc.replace_substring(bare, ",", "."))
        return column

    def _mark(self, field: str, unclear: pa.Array, others: Mapping[str, pa.Array]) -> str:
        known = self._stated or self._marks.get(field)
        if known:
            return known
        in_column = (_shown_by(_fits(_values(part))) for part in self._rescan(field))
        shown = set(islice(filter(None, in_column), 1))
        shown = shown or {mark for mark in map(_shown_by, map(_fits, others.values())) if mark}
        if len(shown) != 1:
            raise InputError(
                f"the number '{unclear[0].as_py().strip()}' in {field!r} is ambiguous, since its"
                " mark may be for decimals or for thousands:"
                " set files.decimal (--decimal) to point or comma"
            )
        return self._marks.setdefault(field, shown.pop())


def _values(column: pa.Array) -> pa.Array:
    return column.dictionary if pa.types.is_dictionary(column.type) else column


def _fits(column: pa.Array) -> dict[str, pa.Array]:
    return {mark: pc.match_substring_regex(column, form) for mark, form in _FORMS.items()}


def _shown_by(fits: dict[str, pa.Array]) -> str | None:
    """The mark that more numbers need."""
    lead = fits["comma"].true_count - fits["point"].true_count
    return None if not lead else "comma" if lead > 0 else "point"
