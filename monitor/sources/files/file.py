"""A file as bytes or text that can be read more than once."""

import io
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, Any, BinaryIO, cast
from urllib.parse import unquote

import pyarrow as pa

from monitor.errors import InputError

ReadText = Callable[[], Iterator[tuple[bytes, float]]]
"""Reads a text from its start, in blocks of UTF-8, each with the share that has been read."""

_BLOCK = 4 << 20
"""The characters in a block."""
_PIECES = 32
"""A block is decoded in pieces that fit the processor's cache, which is four times as quick."""
_LONGEST_LINE_END = 1 << 16
"""A block goes on to the end of its line, but by no more than so many characters."""
_COMPRESSIONS = {
    "gzip": (b"\x1f\x8b",),
    "zstd": (b"\x28\xb5\x2f\xfd",),
    "bz2": tuple(b"BZh%d1AY" % level for level in range(1, 10)),
}


@dataclass(frozen=True, eq=False)
class File:
    """A file on disk or in an object store, or a pipe that is kept in a nameless temporary file."""

    name: str
    """For messages. It holds no secret."""
    identity: str
    """Equal however the file was named."""
    size: int
    open_stored: Callable[[], BinaryIO]
    """Opens the bytes as they are stored, compressed or not."""
    folder_values: Mapping[str, str | None] = field(default_factory=dict)
    """Every row's value in the columns that the file itself lacks, as Hive's folders give them."""
    partition: str | None = None
    """The folder, where it was named as part of a table, whose files may be rewritten."""
    origin: str = ""
    """What tells it from a partition of the same name elsewhere: see `Location.origin`."""
    modified: int | None = None

    def __str__(self) -> str:
        return self.name

    @cached_property
    def compression(self) -> str | None:
        with self.open_stored() as file:
            start = file.read(8)
        return next(
            (kind for kind, signs in _COMPRESSIONS.items() if start.startswith(signs)), None
        )

    def open_content(self) -> BinaryIO:
        """Opens the decompressed bytes."""
        return self._decompressed(self.open_stored())

    def open_seekable(self) -> BinaryIO:
        """Opens the decompressed bytes for a format that is read from its end."""
        if not self.compression:
            return self.open_stored()
        with self.open_content() as file:
            return cast(BinaryIO, _temporary_copy(file))

    def text_blocks(self, encoding: str) -> Iterator[tuple[bytes, float]]:
        """As `ReadText` gives them. Every line ends in `\\n`, and no byte-order mark is left."""
        with (
            self.open_stored() as stored,
            io.TextIOWrapper(self._decompressed(stored), encoding) as file,
        ):
            try:
                while block := b"".join(_block_in_pieces(file)):
                    yield block, stored.tell() / self.size
            except UnicodeError:
                raise InputError(
                    f"this is not {encoding.upper()} text: save it as UTF-8, or set files.encoding"
                    " (--encoding) to its encoding, such as cp1252 or utf-16"
                ) from None

    def _decompressed(self, stored: BinaryIO) -> BinaryIO:
        if not self.compression:
            return stored
        return io.BufferedReader(pa.CompressedInputStream(stored, self.compression))


def first_block(read_text: ReadText) -> str:
    block, _ = next(read_text(), (b"", 0))
    return block.decode()


def _block_in_pieces(file: IO[str]) -> Iterator[bytes]:
    for _ in range(_PIECES):
        if not (piece := file.read(_BLOCK // _PIECES)):
            return
        yield piece.replace("\ufeff", "").encode()
    yield file.readline(_LONGEST_LINE_END).replace("\ufeff", "").encode()


def folder_values_in(path: str) -> dict[str, str | None]:
    """What folders such as `day=2026-03-01` say of every row below them."""
    pairs = re.findall(r"([^/=]+)=([^/]*)(?=/)", path)
    return {
        unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, value in pairs
    }


def partition_path(folder_values: Mapping[str, str | None]) -> str:
    """The values as Hive's folders, such as `/day=2026-03-01`."""
    return "".join(f"/{name}={value}" for name, value in folder_values.items() if value is not None)


def local_file(path: Path) -> File:
    """`-` is standard input. That, or any other pipe, is read to its end at once."""
    if str(path) == "-":
        return _piped("standard input", sys.stdin.buffer)
    if not path.is_file():
        with path.open("rb") as pipe:
            return _piped(str(path), pipe)
    status = path.stat()
    return File(
        name=str(path),
        identity=path.resolve().as_posix(),
        size=status.st_size,
        open_stored=lambda: path.open("rb"),
        folder_values=folder_values_in(path.absolute().as_posix()),
        modified=status.st_mtime_ns,
    )


@contextmanager
def blamed_on(name: object) -> Iterator[None]:
    """Puts a source's name before whatever goes wrong with it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except (OSError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or f"it cannot be read, or is cut short ({error})"
        raise InputError(f"{name}: {cause}") from None


def _piped(name: str, pipe: IO[bytes]) -> File:
    copy = _temporary_copy(pipe)
    size = copy.seek(0, io.SEEK_END)
    return File(name, name, size, open_stored=lambda: io.BufferedReader(_Cursor(copy)))


def _temporary_copy(source: IO[bytes]) -> IO[bytes]:
    """It has no name, so the records do not stay on disk even if the process is killed."""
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
