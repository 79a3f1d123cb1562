"""Numbers as spreadsheets write them, 0,5 and 1.234,5 and 1,234.5, rewritten with a bare point."""

from collections.abc import Callable, Collection, Iterable, Mapping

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
_Columns = Mapping[str, pa.Array]
_Rescan = Callable[[Collection[str]], Iterable[_Columns]]


class DecimalMarks:
    """Reads one file's numbers. 1,234 takes the mark that its column, or else another, shows."""

    def __init__(self, stated: str | None, doubt_points: bool, rescan: _Rescan) -> None:
        self._stated = stated
        self._doubt_points = doubt_points
        """Where semicolons separate, 1.234 is as likely to be a thousand as to be one."""
        self._rescan = rescan
        self._marks: dict[str, str] = {}

    def with_points(self, columns: _Columns) -> dict[str, pa.Array]:
        """The same text columns, with their numbers rewritten. Other cells stay as they are."""
        values = {field: _values(column) for field, column in columns.items()}
        fits = {field: _fits(cells) for field, cells in values.items() if self._may_change(cells)}
        unclear = {}
        for field in fits:
            if not (self._learn(field, fits[field]) or self._stated):
                fitting = values[field].filter(pc.and_(*fits[field].values()))
                if numbers := fitting.filter(pc.match_substring_regex(fitting, "[.,]")):
                    unclear[field] = numbers[0].as_py().strip()
        if unclear:
            self._settle(unclear, values)
        result = dict(columns)
        for field in fits:
            mark = self._stated or self._marks.get(field, "point")
            rewritten = _rewritten(values[field], fits[field], mark)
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

    def _learn(self, field: str, fits: _Fits) -> bool:
        """Whether the field's mark is known by now. The first that its numbers show stays."""
        if mark := _shown_by(fits):
            self._marks.setdefault(field, mark)
        return field in self._marks

    def _settle(self, unclear: Mapping[str, str], values: _Columns) -> None:
        """Each field takes the mark that its whole column shows, or else that the others show."""
        for columns in self._rescan(unclear):
            known = [self._learn(field, _fits(_values(columns[field]))) for field in unclear]
            if all(known):
                return
        shown = set(filter(None, (_shown_by(_fits(column)) for column in values.values())))
        for field, number in unclear.items():
            if field not in self._marks and len(shown) != 1:
                raise InputError(
                    f"the number '{number}' in {field!r} is ambiguous, since its"
                    " mark may be for decimals or for thousands:"
                    " set files.decimal (--decimal) to point or comma"
                )
        self._marks = dict.fromkeys(unclear, min(shown)) | self._marks


def _rewritten(column: pa.Array, fits: _Fits, settled: str) -> pa.Array:
    """A number that fits both marks has the `settled` one."""
    for mark, fit in fits.items():
        rows = (fit if mark == settled else pc.and_not(fit, fits[settled])).fill_null(False)
        if rows.true_count:
            bare = pc.replace_substring_regex(column.filter(rows), _THOUSANDS[mark], "")
            column = pc.replace_with_mask(column, rows, pc.replace_substring(bare, ",", "."))
    return column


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
