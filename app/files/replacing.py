"""Writing a file whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from tastegraph.app.errors import InvalidInput


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the path only once it is whole."""
    if not path.parent.is_dir() or path.is_dir():
        raise InvalidInput(f"{path}: name a file in a folder that exists.")
    if path.exists() and not path.is_file():
        # A pipe or a device, such as /dev/stdout, must not be replaced.
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".tastegraph-") as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            draft.chmod(path.stat().st_mode)
        os.replace(draft, path)
