"""How the stored ratings are spread over values and days."""

import math
from dataclasses import dataclass

from sqlalchemy import case, func, select

from tastegraph.app.domain.values import SECOND, UNDATED
from tastegraph.app.storage import tables
from tastegraph.app.storage.database import Database
from tastegraph.app.storage.revisions import read_state

_DAY = 86_400 * SECOND


@dataclass(frozen=True)
class Activity:
    by_rating: list[tuple[float, int]]
    """Rounded to between 40 and 400 steps of the scale."""
    by_day: list[tuple[int, int]]
    """Days since 1970, in UTC. Undated ratings are left out."""


def read_activity(database: Database) -> Activity:
    row = tables.ratings.c
    # Both databases divide towards zero.
    day = (case((row.timestamp < 0, row.timestamp - _DAY + 1), else_=row.timestamp) // _DAY).label("day")
    with database.read() as connection:
        low, high = read_state(connection).scale
        steps = 10.0 ** -math.floor(math.log10((high - low) / 40))
        step = func.round(row.rating * steps).label("step")
        by_step = connection.execute(select(step, func.count()).group_by("step").order_by("step"))
        by_rating = [(value / steps, count) for value, count in by_step]
        by_day = connection.execute(
            select(day, func.count()).where(row.timestamp != UNDATED).group_by("day").order_by("day")
        )
        return Activity(by_rating, [(day, count) for day, count in by_day])
