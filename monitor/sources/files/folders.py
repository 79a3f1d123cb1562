"""The files below a folder, on disk or in an object store, with Hive's and Delta's partitions."""

import io
import json
import re
import shutil
import tempfile
from collections.abc import Mapping
from functools import lru_cache, partial
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from monitor.errors import InputError
from monitor.sources.files.file import File, folder_values_in, partition_path

_REQUEST_BYTES = 1 << 20
_LAST_PARTITIONS = re.compile(r"(/[^/]+=[^/]*)+$")
_HIDDEN = re.compile(r"/([.]|~[$]|_(?![^/]*=[^/]*/))")
"""Such as `.crc`, Excel's `~$lock` and `_SUCCESS`, but not the partition `_day=1`."""
_DELTA_LOG = "_delta_log"
_OTHER_TABLES = {"an Iceberg": r"/metadata/[^/]*\.metadata\.json$", "a Hudi": r"/\.hoodie/"}
_HARMLESS_FEATURES = {"deletionVectors", "columnMapping", "timestampNtz", "variantType"}
"""The first two only while they are not used."""
_READ_OTHERWISE = "read it through a database with --query, or export it as Parquet"


class _Listed(NamedTuple):
    info: fs.FileInfo
    folder_values: Mapping[str, str | None]


def files_in_folder(folder: Path, name: str) -> list[File]:
    top = folder.resolve().as_posix()
    return _files(fs.LocalFileSystem(), top, name=name.rstrip("/"), identity=top)


def files_in_store(url: str, name: str, origin: str) -> list[File]:
    """The URL may be of a folder or of one file. `name` and `origin` are its `Location`'s."""
    try:
        store, top = fs.FileSystem.from_uri(url.replace(" ", "%20"))
    except pa.ArrowException:  # its message would repeat the URL, with its secrets
        raise InputError("this URL, or an option after its ?, is not valid") from None
    name = name.rstrip("/")
    return _files(store, top.rstrip("/"), name=name, identity=name, origin=origin)


def _files(
    store: fs.FileSystem, top: str, name: str, identity: str, origin: str = ""
) -> list[File]:
    """`name` and `identity` are those of `top`. Each file's are these, and its path below it."""
    found = store.get_file_info(top)
    delta_root = _LAST_PARTITIONS.sub("", top)
    delta_log = [] if found.is_file else _below(store, f"{delta_root}/{_DELTA_LOG}")
    if delta_log:
        listed = _delta_files(store, top, delta_root, delta_log)
    else:
        listed = _plain_files(top, [found] if found.is_file else _below(store, top))
    if not listed:
        raise InputError("there are no files with records here")

    @lru_cache(maxsize=1)
    def fetch(path: str) -> bytes:
        with store.open_input_file(path) as file:
            return bytes(file.read())

    def open_file(info: fs.FileInfo) -> BinaryIO:
        """A file is opened several times, and in an object store each read is a request."""
        if info.size <= _REQUEST_BYTES:
            return io.BytesIO(fetch(info.path))
        return io.BufferedReader(store.open_input_file(info.path), _REQUEST_BYTES)

    files = []
    for info, values in listed:
        below_top, partition = info.path.removeprefix(top), None
        if delta_log:  # its folders may be named at random
            partition = _LAST_PARTITIONS.sub("", identity) + partition_path(values)
        elif values and not found.is_file:
            partition = (identity + below_top).rpartition("/")[0]
        file = File(
            name=name + below_top,
            identity=identity + below_top + origin,
            size=info.size,
            open_stored=partial(open_file, info),
            folder_values=values,
            partition=partition,
            origin=origin,
            modified=info.mtime_ns,
        )
        files.append(file)
    return files


def _below(store: fs.FileSystem, folder: str) -> list[fs.FileInfo]:
    listed = store.get_file_info(fs.FileSelector(folder, recursive=True, allow_not_found=True))
    return sorted((info for info in listed if info.is_file), key=lambda info: info.path)


def _plain_files(top: str, stored: list[fs.FileInfo]) -> list[_Listed]:
    files = []
    for info in stored:
        below_top = info.path.removeprefix(top)
        if f"/{_DELTA_LOG}/" in below_top:
            table = below_top.partition(_DELTA_LOG)[0].removeprefix("/")
            raise InputError(f"name its Delta table {table} itself")
        for kind, sign in _OTHER_TABLES.items():
            if re.search(sign, below_top):
                raise InputError(
                    f"this is {kind} table, whose folder also holds removed rows: {_READ_OTHERWISE}"
                )
        if info.size and not _HIDDEN.search(below_top):
            files.append(_Listed(info, folder_values_in(info.path)))
    return files


def _delta_files(
    store: fs.FileSystem, top: str, root: str, log: list[fs.FileInfo]
) -> list[_Listed]:
    """The live files below `top`, which is the table at `root` or one of its partitions."""
    columns, additions = _replay(store, f"{root}/{_DELTA_LOG}", log)
    stored = {info.path: info for info in _below(store, top)}
    files = []
    for addition in additions:
        path = f"{root}/{unquote(addition['path'])}"
        if "://" not in path and not path.startswith(f"{top}/"):
            continue
        if path not in stored:
            missing = PurePosixPath(path).name
            raise InputError(f"its {_DELTA_LOG} names {missing}, which is not here")
        # A file that is older than a column has no value in it.
        values: dict[str, str | None] = dict.fromkeys(columns)
        for column, value in (addition.get("partition") or {}).items():
            values[column] = None if value is None else str(value)
        files.append(_Listed(stored[path], values))
    return sorted(files, key=lambda file: file.info.path)


def _replay(
    store: fs.FileSystem, log_folder: str, log: list[fs.FileInfo]
) -> tuple[list[str], list[dict[str, Any]]]:
    """A Delta table's columns, and the `path` and `partition` of each live file."""
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise InputError(
            f"this is a Delta table (it has a {_DELTA_LOG}): install fairmon's `delta` extra"
        ) from None
    try:
        # From a copy, so that one client, with one set of credentials, reaches the store.
        with tempfile.TemporaryDirectory() as copy:
            _copy_log(store, log_folder, log, Path(copy, _DELTA_LOG))
            table = DeltaTable(copy)
            _require_plain(table)
            columns = [field.name for field in table.schema().fields]
            additions = pa.table(table.get_add_actions())
            wanted = [name for name in ("path", "partition") if name in additions.column_names]
            return columns, additions.select(wanted).to_pylist()
    except (DeltaError, ValueError, KeyError) as error:
        cause = re.split(r" but |\n", str(error))[0]
        raise InputError(
            f"this Delta table's files cannot be read by themselves ({cause}): {_READ_OTHERWISE}"
        ) from None


def _require_plain(table: Any) -> None:
    """Whether its live files hold just its rows, under its columns' names."""
    features = set(table.protocol().reader_features or ())
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        raise ValueError("it has column mapping")
    if unknown := features - _HARMLESS_FEATURES:
        raise ValueError(f"it has {', '.join(sorted(unknown))}")
    if "deletionVectors" in features:
        try:
            has_vectors = pa.table(table.deletion_vectors()).num_rows > 0
        except Exception:  # the copy of the log lacks the files that hold them
            has_vectors = True
        if has_vectors:
            raise ValueError("it has deletion vectors, which REORG TABLE ... APPLY (PURGE) removes")


def _copy_log(store: fs.FileSystem, log_folder: str, log: list[fs.FileInfo], to: Path) -> None:
    """Copies it from its last checkpoint on."""
    paths = {info.path.removeprefix(f"{log_folder}/"): info.path for info in log}
    checkpoint = 0
    if "_last_checkpoint" in paths:
        with store.open_input_stream(paths["_last_checkpoint"]) as file:
            checkpoint = json.load(file)["version"]
    for name, path in paths.items():
        if name >= f"{checkpoint:020}":
            (to / name).parent.mkdir(parents=True, exist_ok=True)
            with store.open_input_stream(path) as file, (to / name).open("wb") as saved:
                shutil.copyfileobj(file, saved)
