"""What commands share: their options, their inputs, their store and their output."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from enum import StrEnum
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from monitor.errors import InputError

if TYPE_CHECKING:
    from monitor.config.reading import FileOptions
    from monitor.sources.files import Location

SourcesArgument = Annotated[
    list[str] | None,
    typer.Argument(
        help="Files (CSV, JSON, Parquet, Excel), folders, Hive or Delta tables, s3:// and the"
        " like, a database's URL with --query, or - for standard input."
    ),
]
QueryOption = Annotated[
    str | None, typer.Option("--query", metavar="SQL", help="The rows to read from a database.")
]

if TYPE_CHECKING:
    from monitor.config.settings import Settings
    from monitor.store.store import Store

if TYPE_CHECKING:
    from monitor.config.settings import Settings


class OutputFormat(StrEnum):
    TABLE = "table"
    JSON = "json"


CONFIG = typer.Option("--config", "-c", help="The settings file.")

ConfigOption = Annotated[Path, CONFIG]
FormatOption = Annotated[OutputFormat, typer.Option("--format", help="How to print the result.")]
HtmlOption = Annotated[Path | None, typer.Option("--html", help="Write a report to this file.")]
ModelOption = Annotated[str | None, typer.Option("--model", help="Only the model of this name.")]
ModelsOption = Annotated[
    list[str] | None, typer.Option("--model", help="Only this model. Repeat it for several.")
]
FromOption = Annotated[
    str | None, typer.Option("--from", help="The period's start, as 2026-03-01.")
]
ToOption = Annotated[str | None, typer.Option("--to", help="Its end, which is left out.")]
JoinOption = Annotated[
    list[str] | None,
    typer.Option(
        "--join",
        metavar="KIND=FILE",
        help="A file of groups, reviews or outcomes to join by id, as in outcomes=loans.csv.",
    ),
]


def model_named_after(file: Path | str) -> str:
    """The default name, where no settings give one."""
    return Path(file).name.partition(".")[0].strip("-") or "model"


def locations(addresses: list[str] | None, query: str | None) -> "list[Location]":
    """The sources that a command's arguments name."""
    from monitor.sources.files import Location

    if query is not None and not addresses:
        raise InputError("--query needs a database's URL, such as postgresql://host/name")
    return [Location(address, query) for address in addresses or ()]


@dataclass(frozen=True, kw_only=True)
class FileFlags:
    encoding: Annotated[
        str | None, typer.Option(help="The text encoding, if not UTF-8, such as cp1252.")
    ] = None
    delimiter: Annotated[
        str | None,
        typer.Option(help="What separates cells, if not , ; | or a tab: such as `space`."),
    ] = None
    decimal: Annotated[
        Literal["point", "comma"] | None,
        typer.Option(help="The decimal mark, where numbers like 1,234 leave it open."),
    ] = None
    header_row: Annotated[
        int | None, typer.Option(help="The row that names the columns, if it is not found.")
    ] = None
    columns: Annotated[
        str | None, typer.Option(metavar="A,B,C", help="The names, for a file without a header.")
    ] = None
    sheet: Annotated[str | None, typer.Option(help="The sheet of a workbook.")] = None
    short_rows: Annotated[
        Literal["reject", "pad"] | None,
        typer.Option(help="pad: rows may leave out the empty cells at their end."),
    ] = None

    def options(self, base: "FileOptions | None" = None) -> "FileOptions":
        """The settings' `files`, given as `base`, overridden by the flags that were set."""
        from monitor.config.load import validate
        from monitor.config.reading import FileOptions

        given = {name: flag for name, flag in vars(self).items() if flag is not None}
        return validate(FileOptions, (base.model_dump() if base else {}) | given)


def with_file_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command these flags in place of its `file_flags`. Typer has no groups of options."""
    flags = signature(FileFlags).parameters

    @wraps(command)
    def flagged(**options: Any) -> None:
        given = FileFlags(**{name: options.pop(name) for name in flags})
        command(**options, file_flags=given)

    others = [each for name, each in signature(command).parameters.items() if name != "file_flags"]
    flagged.__signature__ = Signature([*others, *flags.values()])  # type: ignore[attr-defined]
    return flagged


@contextmanager
def opened(config: Path) -> Iterator[tuple["Settings", "Store"]]:
    """The store must exist."""
    from monitor.config.load import load_settings
    from monitor.store.store import Store

    settings = load_settings(config)
    with closing(Store(settings.store, create=False)) as store:
        yield settings, store


def print_result(form: str, as_json: object, template: str, **context: object) -> None:
    from monitor.export.document import Document
    from monitor.export.output import emit

    emit(form, None, lambda: as_json, lambda: Document(template, context))


def refuse_overwriting(
    outputs: Mapping[str, Path | None],
    inputs: Iterable[Path | None],
    settings: "Settings | None" = None,
) -> None:
    """Raises InputError if an output is a file that the command needs. Call it before any work.

    `outputs` are by their options' names.
    `inputs` includes the settings file and joined files, and may hold folders and None.
    `settings` adds the store. Links are followed, and no two outputs may be one file.
    """
    wanted = {option: path for option, path in outputs.items() if path and not _is_stream(path)}
    if not wanted:
        return
    inputs = [*inputs, *map(Path, settings.include if settings else ())]
    taken = [(path, "which this command reads") for path in _files_read(inputs)]
    if settings and settings.sqlite_path:
        store = settings.sqlite_path.resolve()
        # SQLite's journals, and whatever else is kept beside the store under its name.
        parts = [store, Path(f"{store}-wal"), Path(f"{store}-shm")]
        parts += [path for path in store.parent.glob("*") if path.name.startswith(store.name)]
        taken += [(path, "which is part of the store") for path in parts]
    for option, output in wanted.items():
        for path, role in taken:
            if _is_same_file(output, path):
                raise InputError(
                    f"{option} {output} would overwrite {path}, {role}; choose another name"
                )
        taken.append((output, f"which {option} writes"))


def _files_read(inputs: Iterable[Path | None]) -> Iterator[Path]:
    for path in filter(None, inputs):
        if str(path) == "-":
            yield Path("/dev/stdin")
        elif path.is_dir():
            yield from path.rglob("*")
        else:
            yield path


def _is_stream(path: Path) -> bool:
    """Whether writing to it destroys nothing, as with /dev/stdout or /dev/null."""
    return path.is_char_device() or path.is_fifo()


def _is_same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()
