"""From what the user names to tables: streams, folders, archives, and the format of a file."""

import gzip
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO

from tastegraph.app.domain.file_options import ImportOptions
from tastegraph.app.errors import InvalidInput, TooLarge
from tastegraph.app.files import movielens
from tastegraph.app.files.delimited import DelimitedFile
from tastegraph.app.files.records import JsonLinesFile, ParquetFile, Worksheet
from tastegraph.app.files.table import Table
from tastegraph.app.files.text import read_lines

_ANY_RATIO_BELOW, _MOST_RATIO, _MOST_UNPACKED = 256 * 2**20, 100, 64 * 2**30
_NOT_DATA = re.compile(r"(^|/)(__MACOSX/|\.|readme|licen[cs]e)|/$", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    """One file that is not packed, and how to read it."""

    name: str
    path: Path
    options: ImportOptions

    def table(self, min_width: int, separator: str | None = None) -> Table:
        start, encoding = _start_of(self.path), self.options.encoding
        if start == b"PAR1":
            return ParquetFile(self.path, partial(_check_unpacked, self.path))
        if start == b"PK\3\4":
            return Worksheet(self.path, self.options.sheet)
        if start == b"\xd0\xcf\x11\xe0":
            raise InvalidInput("it is an old .xls workbook, or one with a password; save it as .xlsx or CSV")
        first = "\n".join(line[:5000] for line in islice(filter(str.strip, read_lines(self.path, encoding)), 3))
        # JSON Lines has no header, so an export of nothing is empty.
        if not first and not self.name.endswith((".jsonl", ".ndjson")):
            raise InvalidInput(f"there are no {self.options.kind.replace('-', ' ')} in it")
        if re.match(r'\s*\[\s*\{\s*"', first):
            raise InvalidInput("it is one JSON array; write one object a line instead, as `jq -c '.[]'` does")
        if re.search(r'^\s*\{\s*"[^"]*"\s*:', first, re.MULTILINE):
            return JsonLinesFile(self.path, encoding)
        return DelimitedFile(self.path, encoding, min_width, separator)


@contextmanager
def sources(path: Path, options: ImportOptions, name: str | None = None) -> Iterator[list[Source]]:
    """The files to import: one, or those of a MovieLens folder or zip. `-` is standard input."""
    with tempfile.TemporaryDirectory(prefix="tastegraph-") as folder:
        scratch, name = Path(folder), name or path.name
        if path.is_dir():
            found = movielens.choose(sorted(str(each.relative_to(path)) for each in path.iterdir()), options.kind)
            yield _as_shipped({each: path / each for each in found}, options)
            return
        if str(path) != "-" and not path.exists():
            raise InvalidInput("there is no such file")
        if not path.is_file():
            # A stream can be read only once, and some columns take two passes.
            with sys.stdin.buffer if str(path) == "-" else path.open("rb") as stream:
                path = scratch / "stream"
                with path.open("wb") as copy:
                    shutil.copyfileobj(stream, copy)
        try:
            found_in_it = _unpacked(Source(name, path, options), scratch)
        except (gzip.BadGzipFile, zipfile.BadZipFile, EOFError, zlib.error, RuntimeError) as error:
            raise InvalidInput(f"it is not a whole gzip or zip file ({error})") from None
        yield found_in_it


def _unpacked(source: Source, scratch: Path) -> list[Source]:
    name, path = source.name, source.path
    if _start_of(path).startswith(b"\x1f\x8b"):
        with gzip.open(path) as packed:
            name, path = name.removesuffix(".gz"), _copy(packed, scratch / "gunzipped", path)
    if _start_of(path) == b"PK\3\4":
        with zipfile.ZipFile(path) as archive:
            _check_unpacked(source.path, sum(member.file_size for member in archive.infolist()))
            members = [each for each in archive.namelist() if not _NOT_DATA.search(each)]
            if not {"xl/workbook.xml", "content.xml"} & set(members):
                chosen = members if len(members) == 1 else movielens.choose(members, source.options.kind)
                files = {}
                for number, member in enumerate(chosen):
                    with archive.open(member) as content:
                        files[PurePosixPath(member).name] = _copy(content, scratch / str(number), source.path)
                if len(members) > 1:
                    return _as_shipped(files, source.options)
                ((name, path),) = files.items()
                if zipfile.is_zipfile(path):
                    with zipfile.ZipFile(path) as inner:
                        _check_unpacked(source.path, sum(member.file_size for member in inner.infolist()))
    return [Source(name, path, source.options)]


def _as_shipped(files: dict[str, Path], options: ImportOptions) -> list[Source]:
    if options.columns:
        raise InvalidInput("--columns is for one file, and a MovieLens folder has several")
    return [
        Source(name, path, options.model_copy(update={"kind": kind, "encoding": options.encoding or encoding}))
        for name, path, kind, encoding in movielens.describe(files, options.kind)
    ]


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def _copy(content: IO[bytes] | gzip.GzipFile, target: Path, packed: Path) -> Path:
    with target.open("wb") as file:
        while chunk := content.read(2**20):
            _check_unpacked(packed, file.tell() + len(chunk))
            file.write(chunk)
    return target


def _check_unpacked(packed: Path, size: int) -> None:
    limit = min(max(_ANY_RATIO_BELOW, _MOST_RATIO * packed.stat().st_size), _MOST_UNPACKED)
    if size > limit:
        raise TooLarge(f"it unpacks to over {limit >> 20:,} MiB, the limit for its size; import it unpacked, as CSV")
