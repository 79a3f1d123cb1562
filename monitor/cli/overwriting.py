"""No command overwrites its own input."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from monitor.errors import InputError

if TYPE_CHECKING:
    from monitor.config.settings import Settings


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
