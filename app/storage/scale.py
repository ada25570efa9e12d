"""The rating scale that the database keeps: declared, or else inferred by imports until there are enough ratings."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise

from sqlalchemy import Connection, func, select

from tastegraph.app.errors import InvalidInput
from tastegraph.app.storage import tables
from tastegraph.app.storage.database import Database
from tastegraph.app.storage.revisions import DEFAULT_SCALE, State, read_state, revise
from tastegraph.models.data.scale import Scale

FIXED_FROM = 200
"""So many ratings fix the scale. Fewer are a trial, which says little about it."""

_USUAL_SCALES = {(0, 5), (0.5, 5), (1, 5), (0, 10), (0.5, 10), (1, 10), (0, 100), (1, 100)}
_rating = tables.ratings.c.rating


def set_scale(database: Database, scale: Scale) -> None:
    check_against_setting(database, scale)
    with database.read() as connection:
        if _is_declared_as(read_state(connection), scale):
            return
    with database.write() as connection, revise(connection) as revision:
        declare(connection, revision.state, scale)


def check_against_setting(database: Database, scale: Scale) -> None:
    if database.scale_setting not in (None, scale):
        raise InvalidInput(f"the scale cannot be {scale} while TASTEGRAPH_SCALE is {database.scale_setting}")


def declare(connection: Connection, state: State, scale: Scale) -> None:
    if _is_declared_as(state, scale):
        return
    low, high = connection.execute(select(func.min(_rating), func.max(_rating))).one()
    if low is not None and not (scale.holds(low) and scale.holds(high)):
        raise InvalidInput(
            f"the scale must hold the stored ratings, which run from {low:g} to {high:g}, unlike {scale}"
        )
    state.scale_low, state.scale_high, state.scale_status = *scale, "declared"


def _is_declared_as(state: State, scale: Scale) -> bool:
    return state.scale_status == "declared" and state.scale == scale


def stored_while_open(connection: Connection, state: State) -> Counter[float] | None:
    """How often each value is stored, or None if no file may change the scale."""
    if state.scale_status != "open":
        return None
    values = connection.scalars(select(_rating).limit(FIXED_FROM)).all()
    return Counter(values) if len(values) < FIXED_FROM else None


def infer(values: Mapping[float, int], ratings: int) -> Scale:
    """From the values of a file and of the database, which will then hold so many ratings."""
    found = Scale(min(*values, 1.0), max(values))
    if all(map(DEFAULT_SCALE.holds, found)) and (ratings < FIXED_FROM or found.low == found.high):
        return DEFAULT_SCALE
    if found.low == found.high:
        raise InvalidInput(f"every rating is {found.low:.12g}, which gives no scale. State it with --scale MIN:MAX.")
    return found


def outside(rating: float, scale: Scale) -> str:
    return (
        f"{rating:.12g} is outside the scale {scale}; correct it, or declare a wider scale with "
        "import --scale MIN:MAX, PUT /admin/scale or TASTEGRAPH_SCALE"
    )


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
