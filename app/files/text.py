"""The lines of a text file."""

import io
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tastegraph.app.errors import InvalidInput
from tastegraph.app.files.table import MAX_LINE, Report


def read_lines(path: Path, encoding: str | None, report: Report | None = None) -> Iterator[str]:
    """`report` is told the share of the file that has been read."""
    size = path.stat().st_size
    try:
        with path.open("rb") as raw:
            text = io.TextIOWrapper(raw, encoding or "utf-8", newline="")
            for number, line in enumerate(iter(partial(text.readline, MAX_LINE), ""), 1):
                if len(line) == MAX_LINE:
                    raise InvalidInput(f"line {number} is over the limit of {MAX_LINE:,} characters")
                if report and not number % 10_000:
                    report(raw.tell() / size)
                yield line if number > 1 else line.removeprefix("\ufeff")
    except UnicodeError:
        raise InvalidInput(
            f"it is not {encoding or 'UTF-8'} text. If it is a text file, name its encoding, such as "
            "--encoding latin-1 or --encoding utf-16"
        ) from None
    except LookupError:
        raise InvalidInput(f"--encoding {encoding} is not a known text encoding") from None
