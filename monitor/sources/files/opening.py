"""A file as bytes or text that can be read more than once."""

import io
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import IO, Any, BinaryIO, cast

import pyarrow as pa

from monitor.errors import InputError

BLOCK = 4 << 20
"""The characters that are read at a time."""

Text = Callable[[], Iterator[tuple[str, float]]]
"""Starts reading a text again: see `File.text`."""

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh91AY": "bz2"}


@dataclass(frozen=True, eq=False)
class File:
    """A file on disk or in an object store, or a pipe that is kept in a nameless temporary file."""

    name: str
    """For messages. It holds no secret."""
    identity: str
    """Equal however the file was named."""
    size: int
    stored: Callable[[], BinaryIO]
    """Opens the bytes as they are stored."""
    folder_values: Mapping[str, str | None]
    """Every row's value in the columns that the file itself lacks, as Hive's folders give them."""
    partition: str | None = None
    """The folder, where it was named as part of a table, whose files may be rewritten."""
    modified: int | None = None

    def __str__(self) -> str:
        return self.name

    @cached_property
    def compression(self) -> str | None:
        with self.stored() as file:
            start = file.read(8)
        return next((kind for sign, kind in _COMPRESSIONS.items() if start.startswith(sign)), None)

    def content(self) -> BinaryIO:
        """Opens the decompressed bytes."""
        return self._decompressed(self.stored())

    def _decompressed(self, stored: BinaryIO) -> BinaryIO:
        if not self.compression:
            return stored
        return io.BufferedReader(pa.CompressedInputStream(stored, self.compression))

    def seekable(self) -> BinaryIO:
        """The decompressed bytes, for formats that are read from the end."""
        if not self.compression:
            return self.stored()
        with self.content() as file:
            return cast(BinaryIO, _copied(file))

    def text(self, encoding: str) -> Iterator[tuple[str, float]]:
        """Blocks of text with `\\n` for every line end, each with the share read so far."""
        with (
            self.stored() as stored,
            io.TextIOWrapper(self._decompressed(stored), encoding) as file,
        ):
            try:
                block = _lines(file).removeprefix("\ufeff")
                while block:
                    yield block, stored.tell() / self.size
                    block = _lines(file)
            except UnicodeError:
                raise InputError(
                    f"this is not {encoding.upper()} text: save it as UTF-8, or set files.encoding"
                    " (--encoding) to its encoding, such as cp1252 or utf-16"
                ) from None


def path_of(folder_values: Mapping[str, str | None]) -> str:
    """Such as `/day=2026-03-01`."""
    return "".join(f"/{name}={value}" for name, value in folder_values.items() if value is not None)


def local_file(path: Path, folder_values: Mapping[str, str | None]) -> File:
    """`-` is standard input."""
    if str(path) == "-":
        name, copy = "standard input", _copy_of_stdin(sys.stdin)
    elif path.is_file():
        opener, status = cast(Callable[[], BinaryIO], partial(path.open, "rb")), path.stat()
        identity, size, modified = path.resolve().as_posix(), status.st_size, status.st_mtime_ns
        return File(str(path), identity, size, opener, folder_values, modified=modified)
    else:
        name, copy = str(path), _copy_of_pipe(path, path.stat().st_ino)
    return File(name, name, copy.seek(0, io.SEEK_END), lambda: io.BufferedReader(_Cursor(copy)), {})


@contextmanager
def blamed_on(name: object) -> Iterator[None]:
    """Puts a source's name before whatever goes wrong with it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or f"it cannot be read, or is cut short ({error})"
        raise InputError(f"{name}: {cause}") from None


def _lines(file: IO[str]) -> str:
    """A block that ends with its line, unless that is very long."""
    return file.read(BLOCK) + file.readline(1 << 16)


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
