"""Settings that settle what a file leaves ambiguous."""

from typing import Literal

from pydantic import Field, field_validator

from monitor.config.base import Section


class FileOptions(Section):
    encoding: str = "utf-8"
    """The text encoding of CSV and JSON files, such as cp1252 or utf-16."""
    delimiter: str | None = Field(default=None, pattern=r"^([\t !#-~]|space)$")
    """What separates cells, or `space` for runs of spaces. Default: as the file shows."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark. Default: as the file's numbers show."""
    header_row: int | None = Field(default=None, ge=1, le=1000)
    """The row that names the columns, from 1. Default: found below any title."""
    columns: tuple[str, ...] = ()
    """The names of the columns, for files without a header. They replace a `header_row`."""
    sheet: str | None = None
    """The sheet of a workbook. Default: the only one that has the columns."""
    short_rows: Literal["reject", "pad"] = "reject"
    """`pad` is for programs that leave out the empty cells at the end of a row."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except (LookupError, ValueError):
            raise ValueError(f"'{name}' is no text encoding: write one like cp1252") from None
        return name

    @field_validator("columns", mode="before")
    @classmethod
    def _names_between_commas(cls, names: object) -> object:
        return names.split(",") if isinstance(names, str) else names

    @field_validator("delimiter", mode="before")
    @classmethod
    def _named_tab(cls, delimiter: object) -> object:
        return "\t" if delimiter in ("tab", r"\t") else delimiter
