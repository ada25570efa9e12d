"""Which column of a ratings table is which."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tastegraph.app.errors import InvalidInput, quoted

_USERS = "customer member reviewer rater account person profile visitor client reader viewer player"
_ITEMS = "movie film product book song track artist album anime game article video business recipe joke content"


def _with_id(nouns: str) -> set[str]:
    return {name for noun in nouns.split() for name in (f"{noun}id", f"id{noun}")}


_NAMES = {
    "user": [_with_id("user"), {"user", "uid"}, _with_id(_USERS), {*_USERS.split(), "username"}],
    "item": [
        _with_id("item"),
        {"item", "iid"},
        _with_id(_ITEMS),
        {"asin", "isbn", "sku"},
        set(_ITEMS.split()),
    ],
    "rating": [
        {"rating"},
        {"ratings", "userrating", "bookrating", "starrating", "ratingvalue"},
        {"score", "stars", "star", "overall", "grade", "vote", "rate"},
        {"value"},
    ],
    "timestamp": [
        {"timestamp"},
        {"ratedat", "ratedon", "ratingdate", "daterated", "ratingtimestamp", "reviewdate", "unixreviewtime"},
        {"reviewtime", "ratingtime", "ratedtime", "reviewedat", "eventtime", "eventtimestamp", "createddate"},
        {"datetime", "ts", "unixtime", "unixtimestamp", "epoch", "updatedat"},
        {"date", "time", "createdat", "created", "when"},
    ],
}
"""Each role's usual names, the more telling ones first."""

_NOUN_IDS = _with_id(_USERS), _with_id(_ITEMS)

REMEDY = "Name the columns in order with --columns, such as --columns user,item,-,rating,timestamp"


class Columns(NamedTuple):
    """Each role's position."""

    user: int
    item: int
    rating: int
    timestamp: int | None = None


def parse_option(text: str) -> Columns:
    roles = [role.strip().lower() for role in text.split(",")]
    for role in roles:
        if role != "-" and role not in _NAMES:
            raise InvalidInput(f"--columns takes user, item, rating, timestamp and -, not {quoted(role)}")
        if role != "-" and roles.count(role) > 1:
            raise InvalidInput(f"--columns names {role} twice")
    if missing := [role for role in ("user", "item", "rating") if role not in roles]:
        raise InvalidInput(f"--columns must also name {' and '.join(missing)}")
    return Columns(**{role: position for position, role in enumerate(roles) if role != "-"})


def simplified(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def named_roles(cells: Sequence[str]) -> dict[str, list[int]]:
    """For each role that the cells name, the positions with its most telling name."""
    names = [simplified(cell) for cell in cells]
    roles = {}
    for role, tiers in _NAMES.items():
        for tier in tiers:
            if positions := [position for position, name in enumerate(names) if name in tier]:
                roles[role] = _with_rivals(names, positions, tier, tiers)
                break
    return roles


def _with_rivals(names: list[str], positions: list[int], tier: set[str], tiers: list[set[str]]) -> list[int]:
    """In `song,artist_id` the later name is the more telling, and yet it only describes the song."""
    if tier not in _NOUN_IDS:
        return positions
    chosen, known = names[positions[0]], set[str]().union(*tiers)
    return [at for at, name in enumerate(names[: positions[0]]) if name in known and name not in chosen] + positions


def from_header(cells: Sequence[str]) -> Columns:
    roles = named_roles(cells)
    for role, positions in roles.items():
        if len(positions) > 1:
            rivals = " or ".join(quoted(cells[position]) for position in positions)
            raise InvalidInput(f"the {role} could be {rivals}. {REMEDY}")
    if missing := [role for role in ("user", "item", "rating") if role not in roles]:
        raise InvalidInput(f"the header {quoted(','.join(cells))} names no {' or '.join(missing)} column. {REMEDY}")
    return Columns(**{role: positions[0] for role, positions in roles.items()})


def from_values(rows: Sequence[Sequence[float | None]]) -> Columns:
    """The usual order, unless the first rows contradict it. Cells that are not numbers are None."""
    if len(rows[0]) > 4:
        raise InvalidInput(f"there are {len(rows[0])} columns and no header. {REMEDY}")
    users, items, ratings, times = (
        [value for row in rows if position < len(row) and (value := row[position]) is not None] for position in range(4)
    )
    problem = None
    if ratings and min(ratings) > 1e8:
        problem = "the third column holds timestamps or ids"
    elif ratings and all(value.is_integer() for value in ratings):
        if any(not value.is_integer() for value in users + items):
            problem = "an id column holds fractions and the third column does not"
        elif len(rows) > 1 and 5 in times and set(times) <= {0, 5, 25, 75}:
            problem = "the fourth column looks like the decimals of the third, cut off by a comma"
        elif max(ratings) > 10 and times and max(times) <= 10:
            problem = "the fourth column looks more like ratings than the third"
        elif max(ratings) > 100 and len(items) == len(rows) and max(items) <= 10:
            problem = "the second column looks more like ratings than the third"
        elif max(ratings) > 100 and len(users) == len(rows) > 1 and max(users) <= 5 and len(set(users)) > 1:
            problem = "the first column looks more like ratings than the third"
    if problem:
        raise InvalidInput(f"with no header the order is user, item, rating, timestamp, but {problem}. {REMEDY}")
    return Columns(0, 1, 2, 3)
