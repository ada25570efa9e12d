"""What commands show: progress bars, tables and failures."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table


@contextmanager
def progress_bar(title: str, *, shown: bool = True) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the share of the work that is done."""
    columns = TextColumn(title, markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=2, disable=not shown) as progress:
        task = progress.add_task(title, total=1)
        try:
            yield lambda done: progress.update(task, completed=done)
        except BaseException:
            progress.remove_task(task)
            raise
        progress.update(task, completed=1)


def print_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        table.add_row(
            *("-" if cell is None else f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in row)
        )
    Console(width=120, markup=False, highlight=False).print(table)


def explain(error: Exception) -> str | None:
    """One line for a failure that is not a bug, and None for one that is."""
    from tastegraph.app.errors import TastegraphError
    from tastegraph.app.storage.database import FAILURES, describe_failure

    if isinstance(error, FAILURES):
        return f"The database failed: {describe_failure(error)}. Check it, and TASTEGRAPH_DATABASE_URL."
    if isinstance(error, MemoryError):
        return "Out of memory."
    return str(error) if isinstance(error, TastegraphError | OSError) else None
