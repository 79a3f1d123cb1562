"""A path as bytes or text that can be read more than once."""

import io
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any, BinaryIO, cast

import pyarrow as pa

from monitor.errors import InputError

STDIN = Path("-")
BLOCK = 4 << 20
"""The characters that are read at a time."""

Text = Callable[[], Iterator[tuple[str, float]]]
"""Starts reading a text again: see `Input.text`."""

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh91AY": "bz2"}


class Input:
    """A file, or a pipe that is kept in a nameless temporary file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._copy: IO[bytes] | None = None
        if path == STDIN:
            self._copy = _copy_of_stdin(sys.stdin)
        elif not path.is_file():
            self._copy = _copy_of_pipe(path, path.stat().st_ino)
        self.size = self._copy.seek(0, io.SEEK_END) if self._copy else path.stat().st_size
        with self.stored() as file:
            start = file.read(8)
        self.compression = next(
            (name for magic, name in _COMPRESSIONS.items() if start.startswith(magic)), None
        )

    def stored(self) -> BinaryIO:
        """The bytes as they are stored."""
        return io.BufferedReader(_Cursor(self._copy)) if self._copy else self.path.open("rb")

    def decompressed(self, stored: BinaryIO) -> BinaryIO:
        if not self.compression:
            return stored
        return io.BufferedReader(pa.CompressedInputStream(stored, self.compression))

    def seekable(self) -> BinaryIO:
        """The decompressed bytes, for formats that are read from the end."""
        if not self.compression:
            return self.stored()
        with self.decompressed(self.stored()) as file:
            return cast(BinaryIO, _copied(file))

    def text(self, encoding: str) -> Iterator[tuple[str, float]]:
        """Blocks of text with `\\n` for every line end, each with the share read so far."""
        with self.stored() as stored, io.TextIOWrapper(self.decompressed(stored), encoding) as file:
            try:
                block = file.read(BLOCK).removeprefix("\ufeff")
                while block:
                    yield block, stored.tell() / self.size
                    block = file.read(BLOCK)
            except UnicodeError:
                raise InputError(
                    f"this is not {encoding.upper()} text: save it as UTF-8, or set files.encoding"
                    " (--encoding) to its encoding, such as cp1252 or utf-16"
                ) from None


def expand(paths: Iterable[Path | str]) -> list[Path]:
    """Each file once. A folder stands for the files below it, but for hidden and empty ones."""
    files: dict[Path, Path] = {}
    for path in map(Path, paths):
        found = [path]
        if path != STDIN and path.is_dir():
            found = [file for file in sorted(path.rglob("*")) if _holds_records(file, path)]
            if not found:
                raise InputError(f"{path}: this folder holds no files")
        for file in found:
            files.setdefault(file if file == STDIN else file.resolve(), file)
    return list(files.values())


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    """Puts the file's name before whatever goes wrong with it."""
    name = "standard input" if path == STDIN else path
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or f"the file is damaged or cut short ({error})"
        raise InputError(f"{name}: {cause}") from None


def _holds_records(file: Path, folder: Path) -> bool:
    hidden = any(part.startswith((".", "_", "~$")) for part in file.relative_to(folder).parts)
    return not hidden and file.is_file() and file.stat().st_size > 0


@cache
def _copy_of_stdin(stdin: Any) -> IO[bytes]:
    return _copied(stdin.buffer)


@cache
def _copy_of_pipe(path: Path, inode: int) -> IO[bytes]:
    with path.open("rb") as pipe:
        return _copied(pipe)


def _copied(source: IO[bytes]) -> IO[bytes]:
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    shutil.copyfileobj(source, copy)
    copy.seek(0)
    return copy


class _Cursor(io.RawIOBase):
    """A position of its own in a file that others read too."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._file.seek(self._position)
        self._position = self._file.seek(offset, whence)
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._position)
        read = self._file.read(len(buffer))
        buffer[: len(read)] = read
        self._position += len(read)
        return len(read)
