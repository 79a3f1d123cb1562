"""Where records are kept: the files that a path or URL stands for, or a query."""

import io
import json
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias
from urllib.parse import unquote

import pyarrow as pa

from monitor.errors import InputError
from monitor.sources.files.opening import File, blamed_on, local_file, path_of

if TYPE_CHECKING:
    from pyarrow.fs import FileInfo, FileSystem

_Listing: TypeAlias = list[tuple["FileInfo", dict[str, str | None]]]

_URL = re.compile(r"([a-zA-Z][\w+.:-]+://)(?:[^@/?#]*@)?([^?;#]*)(.*)", re.DOTALL)
_OBJECT_STORES = ("s3://", "gs://", "gcs://", "abfs://", "abfss://", "hdfs://", "file://")
_REQUEST_BYTES = 1 << 20
_PARTITIONS = r"(/[^/]+=[^/]*)+$"
_DELTA_LOG = "_delta_log"
_OTHER_TABLES = {"an Iceberg": r"/metadata/[^/]*\.metadata\.json$", "a Hudi": r"/\.hoodie/"}


@dataclass(frozen=True)
class Location:
    """A path or URL as a user wrote it. Only `address` holds its secrets: print the object."""

    address: str = field(repr=False)
    query: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        url = _URL.match(self.address)
        if self.query is not None and not url:
            raise InputError("--query needs a database's URL, such as postgresql://host/name")
        if url and re.search(r"://.*:.*@", self.address) and "@" in url[2] + url[3]:
            raise InputError(
                f"the {url[1]} URL has a password with @, /, ? or # in it, or an @ after its"
                " host: write these as %40, %2F, %3F and %23"
            )

    def __str__(self) -> str:
        url = _URL.match(self.address)
        return url[1] + url[2] if url else self.address

    @property
    def name(self) -> str:
        """The last part, for titles."""
        return "standard input" if self.address == "-" else PurePosixPath(str(self)).name or "."

    @property
    def path(self) -> Path | None:
        """None for a URL."""
        return None if _URL.match(self.address) else Path(self.address)


Part: TypeAlias = File | Location
"""What is read in one go: a file, or a location that has a query."""
Source: TypeAlias = Path | str | Part


def parts_of(sources: Iterable[Source]) -> list[Part]:
    """Each file once. A folder stands for the files below it, but for hidden and empty ones."""
    parts: dict[object, Part] = {}
    for source in sources:
        given = source if isinstance(source, File | Location) else Location(str(source))
        if isinstance(given, File):
            parts.setdefault(given.identity, given)
        elif given.query is not None:
            parts[given] = given
        else:
            with blamed_on(given.name if given.address == "-" else given):
                for file in _files_at(given):
                    parts.setdefault(file.identity, file)
    return list(parts.values())


def _files_at(location: Location) -> Iterator[File]:
    if location.path and (location.address == "-" or not location.path.is_dir()):
        yield local_file(location.path, _folder_values(location.path.absolute().as_posix()))
        return
    store, top = _file_system(location)
    found = store.get_file_info(top)
    live = None if found.is_file else _delta_files(store, top)
    files = live if live is not None else _plain_files(store, found)
    if not files:
        raise InputError("there are no files with records here")

    @lru_cache(maxsize=1)
    def fetch(path: str) -> bytes:
        with store.open_input_stream(path) as stream:
            return bytes(stream.read())

    def open_file(info: "FileInfo") -> BinaryIO:
        """A file is opened several times, and in an object store each read is a request."""
        if info.size <= _REQUEST_BYTES:
            return io.BytesIO(fetch(info.path))
        return io.BufferedReader(store.open_input_file(info.path), _REQUEST_BYTES)

    for info, values in files:
        name = str(location).rstrip("/") + info.path.removeprefix(top)
        identity = info.path if location.path else name
        partition = identity.rpartition("/")[0] if values and not found.is_file else None
        if live is not None:  # a Delta table's folders may be named at random
            root = re.sub(_PARTITIONS, "", top if location.path else str(location).rstrip("/"))
            partition = root + path_of(values)
        yield File(
            name,
            identity,
            info.size,
            partial(open_file, info),
            values,
            partition=partition,
            modified=info.mtime_ns,
        )


def _file_system(location: Location) -> tuple["FileSystem", str]:
    from pyarrow import fs  # slow to import, and a single file does not need it

    if location.path:
        return fs.LocalFileSystem(), location.path.resolve().as_posix()
    if not location.address.startswith(_OBJECT_STORES):
        raise InputError(
            f"a database needs --query SQL, and files are read from {', '.join(_OBJECT_STORES)}"
        )
    try:
        store, path = fs.FileSystem.from_uri(location.address.replace(" ", "%20"))
    except pa.ArrowException:  # its message would repeat the URL, with its secrets
        raise InputError("this URL, or an option after its ?, is not valid") from None
    return store, path.rstrip("/")


def _below(store: "FileSystem", folder: str) -> list["FileInfo"]:
    from pyarrow.fs import FileSelector

    listed = store.get_file_info(FileSelector(folder, recursive=True, allow_not_found=True))
    return sorted((info for info in listed if info.is_file), key=lambda info: info.path)


def _plain_files(store: "FileSystem", top: "FileInfo") -> _Listing:
    files = []
    for info in [top] if top.is_file else _below(store, top.path):
        inner = info.path.removeprefix(top.path)
        if f"/{_DELTA_LOG}/" in inner:
            raise InputError(f"name its Delta table {inner.partition(_DELTA_LOG)[0][1:]} itself")
        for kind, sign in _OTHER_TABLES.items():
            if re.search(sign, inner):
                raise InputError(
                    f"this is {kind} table, whose folder also holds removed rows: read it"
                    " through a database with --query, or export it as Parquet"
                )
        if info.size and not re.search(r"/([.]|~[$]|_(?![^/]*=[^/]*/))", inner):
            files.append((info, _folder_values(info.path)))
    return files


def _delta_files(store: "FileSystem", folder: str) -> _Listing | None:
    """The live files, if the folder is a Delta table or one of its partitions."""
    root = re.sub(_PARTITIONS, "", folder)
    log = _below(store, f"{root}/{_DELTA_LOG}")
    if not log:
        return None
    names, actions = _replay(store, f"{root}/{_DELTA_LOG}", log)
    stored = {info.path: info for info in _below(store, folder)}
    files = []
    for action in actions:
        path = unquote(action["path"])
        if "://" not in path and not f"{root}/{path}".startswith(f"{folder}/"):
            continue
        if f"{root}/{path}" not in stored:
            raise InputError(
                f"its {_DELTA_LOG} names {PurePosixPath(path).name}, which is not here"
            )
        partition = action.get("partition") or {}
        values = {name: None if value is None else str(value) for name, value in partition.items()}
        # A file that is older than a column has no value in it.
        files.append((stored[f"{root}/{path}"], dict.fromkeys(names) | values))
    return sorted(files, key=lambda file: file[0].path)


def _replay(
    store: "FileSystem", folder: str, log: list["FileInfo"]
) -> tuple[list[str], list[dict[str, Any]]]:
    """A Delta table's columns and live files.

    The log is read from a copy, so that one client, with one set of credentials, reaches the store.
    """
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise InputError(
            f"this is a Delta table (it has a {_DELTA_LOG}): install fairmon's `delta` extra"
        ) from None
    files = {info.path.removeprefix(f"{folder}/"): info.path for info in log}
    try:
        first = 0
        if "_last_checkpoint" in files:
            with store.open_input_stream(files["_last_checkpoint"]) as file:
                first = json.load(file)["version"]
        with tempfile.TemporaryDirectory() as copy:
            for name in (name for name in files if name >= f"{first:020}"):
                target = Path(copy, _DELTA_LOG, name)
                target.parent.mkdir(parents=True, exist_ok=True)
                with store.open_input_stream(files[name]) as file, target.open("wb") as saved:
                    shutil.copyfileobj(file, saved)
            table = DeltaTable(copy)
            names = table.to_pyarrow_dataset().schema.names  # refuses what it would misread
            actions = pa.table(table.get_add_actions())
            wanted = [name for name in ("path", "partition") if name in actions.column_names]
            return names, actions.select(wanted).to_pylist()
    except (DeltaError, ValueError, KeyError) as error:
        cause = re.split(r" but |\n", str(error))[0]
        raise InputError(
            f"this Delta table's files cannot be read by themselves ({cause}): read it through a"
            " database with --query, or export it as Parquet"
        ) from None


def _folder_values(path: str) -> dict[str, str | None]:
    """What folders such as `day=2026-03-01` say of every row below them."""
    pairs = re.findall(r"([^/=]+)=([^/]*)(?=/)", path)
    return {
        unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, value in pairs
    }
