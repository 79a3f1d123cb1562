"""Where records are kept: the files that a path or URL stands for, or a query."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TypeAlias
from urllib.parse import unquote

from monitor.errors import InputError
from monitor.sources.files.file import File, blamed_on, local_file

_URL = re.compile(
    r"(?P<scheme>[a-zA-Z][\w+.:-]+://)(?:(?P<user>[^:@/?#]*)[^@/?#]*@)?"
    r"(?P<place>[^?;#]*)(?P<options>.*)",
    re.DOTALL,
)
_SECRET_OPTION = re.compile(
    r"(?i)[^=]*(pass|pwd|secret|token|key|cred)[^=]*=|(sig|s[a-z]|sk[a-z]+|s[a-z]t|spr)="
)
"""The last are the parts of Azure's shared access signature."""
_WITH_CONTAINER = ("abfs://", "abfss://")
"""What stands in the user's place is the container."""
_OBJECT_STORES = ("s3://", "gs://", "gcs://", "abfs://", "abfss://", "hdfs://", "file://")


@dataclass(frozen=True)
class Location:
    """A path or URL as a user wrote it. Only `address` holds its secrets: print the object."""

    address: str = field(repr=False)
    query: str | None = field(default=None, repr=False)
    source: str | None = None
    """The user's name for all queries that read the same records."""
    time_field: str | None = None
    """If a query's rows come in no order of this field, the database is asked to sort them."""

    def __post_init__(self) -> None:
        url = _URL.match(self.address)
        if self.query is not None and not url:
            raise InputError("--query needs a database's URL, such as postgresql://host/name")
        if url and re.search(r"://.*:.*@", self.address) and "@" in url["place"] + url["options"]:
            raise InputError(
                f"the {url['scheme']} URL has a password with @, /, ? or # in it, or an @ after its"
                " host: write these as %40, %2F, %3F and %23"
            )

    def __str__(self) -> str:
        url = _URL.match(self.address)
        if not url:
            return self.address
        container = f"{url['user']}@" if url["user"] and url["scheme"] in _WITH_CONTAINER else ""
        return url["scheme"] + container + url["place"]

    @property
    def origin(self) -> str:
        """All else in a URL that may choose the data: a database's user, and the options.

        Credentials change while the data stays, so they are left out. It is never shown.
        """
        url = _URL.match(self.address)
        if not url:
            return ""
        user = url["user"] if self.query is not None else None
        if url["scheme"].startswith("sqlite"):  # a relative path is another file in each folder
            user = str(Path(url["place"][1:]).resolve())
        options = re.split("[?&;#]", unquote(url["options"]))
        chosen = sorted(one for one in options if one and not _SECRET_OPTION.match(one))
        return "".join(f" {part}" for part in filter(None, [user, *chosen]))

    @property
    def name(self) -> str:
        """The last part, for titles."""
        if self.address == "-":
            return "standard input"
        return PurePosixPath(str(self)).name or "."

    @property
    def path(self) -> Path | None:
        """None for a URL."""
        return None if _URL.match(self.address) else Path(self.address)

    @cached_property
    def files(self) -> list[File]:
        """They are listed once, and a pipe is read once, however often the location is read."""
        path = self.path
        with blamed_on(self.name if self.address == "-" else self):
            if path and (self.address == "-" or not path.is_dir()):
                return [local_file(path)]
            from monitor.sources.files import folders  # slow to import, and a file needs none of it

            if path:
                return folders.files_in_folder(path, name=str(self))
            if self.address.startswith(_OBJECT_STORES):
                return folders.files_in_store(self.address, str(self), self.origin)
            raise InputError(
                f"a database needs --query SQL, and files are read from {', '.join(_OBJECT_STORES)}"
            )


FileOrQuery: TypeAlias = File | Location
"""What is read in one go: a file, or a location that has a query."""
AnyLocation: TypeAlias = Path | str | File | Location


def parts_of(sources: Iterable[AnyLocation]) -> list[FileOrQuery]:
    """Each file and query once. A folder stands for its files, but for hidden and empty ones."""
    parts: dict[object, FileOrQuery] = {}
    for source in sources:
        if isinstance(source, File):
            parts.setdefault(source.identity, source)
            continue
        location = source if isinstance(source, Location) else Location(str(source))
        if location.query is not None:
            parts[location] = location
            continue
        for file in location.files:
            parts.setdefault(file.identity, file)
    return list(parts.values())
