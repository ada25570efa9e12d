"""The rating scale that the database keeps: setting it, and inferring it from a first import."""

from collections.abc import Sequence
from itertools import pairwise

from sqlalchemy import Connection, func, select

from tastegraph.app.errors import InvalidInput
from tastegraph.app.storage import tables
from tastegraph.app.storage.database import Database
from tastegraph.app.storage.revisions import read_state, revise
from tastegraph.models.scale import Scale

_USUAL_SCALES = {(0, 5), (0.5, 5), (1, 5), (0, 10), (0.5, 10), (1, 10), (0, 100), (1, 100)}


def set_scale(database: Database, scale: Scale) -> None:
    with database.read() as connection:
        state = read_state(connection)
    if (state.scale_low, state.scale_high) == scale:
        return
    with database.write() as connection, revise(connection) as revision:
        stored = stored_range(connection)
        if stored and not all(map(scale.holds, stored)):
            raise InvalidInput(
                f"TASTEGRAPH_SCALE is {scale}, but stored ratings run from {stored.low:g} to {stored.high:g}. "
                "Set a range that holds them all."
            )
        revision.state.scale_low, revision.state.scale_high = scale


def stored_range(connection: Connection) -> Scale | None:
    rating = tables.ratings.c.rating
    low, high = connection.execute(select(func.min(rating), func.max(rating))).one()
    return None if low is None else Scale(low, high)


def outside(rating: float, scale: Scale) -> str:
    return f"{rating:.12g} is outside the scale {scale}; correct it, or widen the scale with TASTEGRAPH_SCALE"


def find_stray(counts: Sequence[tuple[float, int]]) -> float | None:
    """A value at either end that looks like a typing slip or a code for "missing", given ascending counts.

    It is rare, and lies far beyond the rest or just outside a usual scale.
    """
    total = sum(count for _, count in counts)
    rare = max(total // 100, 1) if total >= 20 else 0
    for ordered in (counts, counts[::-1]):
        # The far end is trimmed too, so that a stray there cannot hide one here.
        far_end, beyond = _trimmed_end(ordered[::-1], rare), 0
        for (value, count), (following, _) in pairwise(ordered):
            beyond += count
            if beyond > total / 4:
                break
            gap, width = abs(following - value), abs(far_end - following)
            with_it, without = (Scale(*sorted((far_end, end))) for end in (value, following))
            if beyond <= rare and gap >= 0.5 and without in _USUAL_SCALES and with_it not in _USUAL_SCALES:
                return ordered[0][0]
            if width and gap >= (0.5 if beyond <= rare else 5) * width:
                return value
    return None


def _trimmed_end(ordered: Sequence[tuple[float, int]], rows: int) -> float:
    for value, count in ordered:
        rows -= count
        if rows < 0:
            return value
    return ordered[-1][0]
