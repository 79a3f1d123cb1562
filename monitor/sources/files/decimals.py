"""Numbers as spreadsheets write them, 0,5 and 1.234,5 and 1,234.5, rewritten with a bare point."""

from collections.abc import Callable, Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from monitor.errors import InputError

_SPACE = "[ '\u2019\xa0\u202f]"
_UNITS = r"[%\p{Sc}\pZ]*"
_SIGN = "[-+\N{MINUS SIGN}]?"
_FIRST_GROUP = r"[1-9]\d{0,2}"
_SPACED_DIGITS = rf"{_FIRST_GROUP}(?:{_SPACE}\d{{3}})+"


def _whole_cell(number: str) -> str:
    return f"^{_SIGN}{_UNITS}{_SIGN}(?:{number}){_UNITS}$"


def _written_with(mark: str, thousands: str) -> str:
    grouped = rf"{_FIRST_GROUP}(?:{thousands}\d{{3}})+|{_SPACED_DIGITS}"
    return _whole_cell(rf"(?:{grouped})(?:{mark}\d+)?|\d*{mark}\d+(?:[eE][-+]?\d+)?")


_FORMS = {
    "comma": _written_with(mark=",", thousands=r"\."),
    "point": _written_with(mark=r"\.", thousands=","),
}
_THOUSANDS = {"comma": rf"\.|{_SPACE}", "point": f",|{_SPACE}"}
_SPACED = _whole_cell(rf"{_SPACED_DIGITS}(?:\.\d+)?")

_Fits = dict[str, pa.Array]
"""By decimal mark, whether each value is a number with that mark. 1,234 fits both."""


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
        """The same text columns, with their numbers rewritten. Other cells stay as they are."""
        values = {field: _values(column) for field, column in columns.items()}
        fits = {field: _fits(cells) for field, cells in values.items() if self._may_change(cells)}
        for field in fits:
            mark = _shown_by(fits[field])
            if mark:
                self._marks.setdefault(field, mark)
        result = dict(columns)
        for field in fits:
            rewritten = self._rewritten(field, fits[field], values)
            if pa.types.is_dictionary(columns[field].type):
                rewritten = pa.DictionaryArray.from_arrays(columns[field].indices, rewritten)
            result[field] = rewritten
        return result

    def _may_change(self, column: pa.Array) -> bool:
        """A quick look at the column's bytes, which spares most columns the patterns."""
        text = column.buffers()[2]
        characters = text.to_pybytes() if text else b""
        if characters.count(b":", 0, 200) > 4:  # times, which are slow to rule out one by one
            return False
        doubts_points = self._doubt_points or "comma" in (self._stated, *self._marks.values())
        doubts_points |= "€".encode() in characters  # € 1.150 is seldom little more than one euro
        if b"," in characters or (b"." in characters and doubts_points):
            return True
        if characters.isascii() and b" " not in characters and b"'" not in characters:
            return False
        return bool(pc.match_substring_regex(column, _SPACED).true_count)

    def _rewritten(self, field: str, fits: _Fits, values: Mapping[str, pa.Array]) -> pa.Array:
        column = values[field]
        fits_both = pc.and_(fits["comma"], fits["point"])
        unclear = column.filter(fits_both)
        unclear = unclear.filter(pc.match_substring_regex(unclear, "[.,]"))
        settled = self._mark(field, unclear[0].as_py(), values) if len(unclear) else "point"
        for mark, fit in fits.items():
            rows = (fit if mark == settled else pc.and_not(fit, fits_both)).fill_null(False)
            if rows.true_count:
                bare = pc.replace_substring_regex(column.filter(rows), _THOUSANDS[mark], "")
                column = pc.replace_with_mask(column, rows, pc.replace_substring(bare, ",", "."))
        return column

    def _mark(self, field: str, unclear: str, values: Mapping[str, pa.Array]) -> str:
        """As stated, or as the whole column shows, or else as the other columns agree."""
        known = self._stated or self._marks.get(field)
        if known:
            return known
        for column in self._rescan(field):
            mark = _shown_by(_fits(_values(column)))
            if mark:
                return self._marks.setdefault(field, mark)
        shown = set(filter(None, (_shown_by(_fits(column)) for column in values.values())))
        if len(shown) != 1:
            raise InputError(
                f"the number '{unclear.strip()}' in {field!r} is ambiguous, since its"
                " mark may be for decimals or for thousands:"
                " set files.decimal (--decimal) to point or comma"
            )
        return self._marks.setdefault(field, shown.pop())


def _values(column: pa.Array) -> pa.Array:
    return column.dictionary if pa.types.is_dictionary(column.type) else column


def _fits(column: pa.Array) -> _Fits:
    return {mark: pc.match_substring_regex(column, form) for mark, form in _FORMS.items()}


def _shown_by(fits: _Fits) -> str | None:
    """The mark that more numbers need."""
    commas, points = fits["comma"].true_count, fits["point"].true_count
    if commas == points:
        return None
    return "comma" if commas > points else "point"
