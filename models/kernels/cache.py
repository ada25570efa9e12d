"""Compiled kernels on disk, so that only the first start pays for compiling them.

A file is named by a hash of all that its machine code depends on, so it is either right or not found. numba's own
cache misses a changed callee in another file, lets two processes give two signatures one file name, and fails where
no folder is writable.
"""

import hashlib
import os
import pickle
import re
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import IO, Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize, sigutils

MOST_BYTES = 128 * 2**20
"""Beyond this, the files that have gone unused for longest are deleted."""

_SUFFIX = ".kernel"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_IMPORT = re.compile(rb"^[ \t]*(?:from[ \t]+\S+[ \t]+)?import[ \t]+(?:\([^)]*\)|.*)", re.MULTILINE)


def cached(dispatcher: Any, function: Callable[..., Any]) -> Any:
    """Give the dispatcher that `numba.njit` made of this function a cache, and change nothing else in numba."""
    source = Path(function.__code__.co_filename).resolve()
    # Source files do not tell what a closure has captured.
    if source.is_file() and not function.__closure__:
        dispatcher._cache = _Cache(f"{function.__module__}.{function.__qualname__}", _source_hashes(source))
    return dispatcher


class _Cache(caching.NullCache):  # type: ignore[misc]
    """One kernel's files. A failure to read or write them costs only a compilation."""

    def __init__(self, name: str, source_hashes: list[str]) -> None:
        self._name, self._source_hashes = name, source_hashes

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        name = self._file_name(signature, context.codegen())
        try:
            with _private_folder() as folder, _open(folder, name, "rb") as file:
                checksum, content = file.read(_CHECKSUM_BYTES), file.read()
                with suppress(OSError):
                    os.utime(file.fileno())
        except OSError:
            return None
        if checksum != hashlib.sha256(content).digest():
            return None
        return compiler.CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # Addresses that hold in this process only.
            return
        content, draft = serialize.dumps(compiled._reduce()), secrets.token_hex(16) + _SUFFIX
        with suppress(OSError), _private_folder() as folder:
            _make_room(folder, _CHECKSUM_BYTES + len(content))
            with _open(folder, draft, "xb") as file:
                file.write(hashlib.sha256(content).digest() + content)
            os.replace(draft, self._file_name(signature, compiled.codegen), src_dir_fd=folder, dst_dir_fd=folder)

    def _file_name(self, signature: Any, codegen: Any) -> str:
        arguments = [str(kind) for kind in sigutils.normalize_signature(signature)[0]]
        versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        settings = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))
        inputs = self._source_hashes, arguments, versions, settings, codegen.magic_tuple()
        return f"{self._name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:32]}{_SUFFIX}"


@cache
def _source_hashes(source: Path) -> list[str]:
    """Of this module, and of each in its package that it imports, directly or through others.

    A module counts as imported if its name is a word in an import statement, which errs only towards compiling.
    """
    package = source.parent
    while (package.parent / "__init__.py").is_file() and package != package.parent:
        package = package.parent
    modules, reached = _modules(package), [source]
    for module in reached:
        words = _read(module)[1]
        reached += [path for name, path in modules if name in words and path not in reached]
    return sorted(_read(module)[0] for module in reached)


@cache
def _modules(package: Path) -> list[tuple[str, Path]]:
    files = [path for path in package.rglob("*.py") if path.is_file()]
    return [(path.parent.name if path.stem == "__init__" else path.stem, path) for path in files]


@cache
def _read(module: Path) -> tuple[str, set[str]]:
    """The file's hash and the words of its imports. Read at import, since an upgrade may replace it while we run."""
    text = module.read_bytes()
    words = re.findall(r"\w+", b" ".join(_IMPORT.findall(text)).decode(errors="replace"))
    return hashlib.sha256(module.name.encode() + text).hexdigest(), set(words)


@contextmanager
def _private_folder() -> Iterator[int]:
    """The first folder that only this user can write to, since loading a file runs its code.

    It is held open, so that nobody can swap it for another after the check.
    """
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if not os.path.isabs(user_cache):  # Without a home, `~` stays as it is.
        user_cache = ""
    for parent in filter(None, (numba.config.CACHE_DIR, user_cache, os.environ.get("TMPDIR") or "/tmp")):
        path = Path(parent, f"tastegraph-kernels-{os.geteuid()}")
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except OSError:
            continue
        try:
            status = os.fstat(folder)
            if status.st_uid == os.geteuid() and not status.st_mode & 0o022 and os.access(path, os.W_OK):
                yield folder
                return
        finally:
            os.close(folder)
    raise PermissionError("no private folder for compiled kernels")


def _open(folder: int, name: str, mode: str) -> IO[bytes]:
    return open(name, mode, opener=partial(os.open, mode=0o600, dir_fd=folder))


def _make_room(folder: int, size: int) -> None:
    files = []
    for name in os.listdir(folder):
        if name.endswith(_SUFFIX):
            with suppress(FileNotFoundError):  # Another process is making room too.
                status = os.stat(name, dir_fd=folder)
                files.append((status.st_mtime, status.st_size, name))
    for _, more, name in sorted(files, reverse=True):
        size += more
        if size > MOST_BYTES:
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=folder)
