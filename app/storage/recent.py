"""The usual way to catch up: one statement that returns the state and the few ratings that led to it.

A statement sees one snapshot, so it needs no transaction. It is bounded, so it may run on the event loop.
"""

import json
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from tastegraph.app.storage import tables
from tastegraph.app.storage.revisions import Change, State

_MOST_REVISIONS, _MOST_RATINGS = 100, 2000
_COMPARED = ("revision", "token", "ratings_changed")


def query(placeholder: str) -> str:
    """`placeholder` is how the driver writes a named parameter, with `{}` for the name.

    SQLite keeps the order of a cross join, so the state rules out a long log before any of it is read.
    """
    revision, token, changed = map(placeholder.format, _COMPARED)
    state = ", ".join(f"s.{each.name}" for each in fields(State))
    return f"""
        SELECT log.revision, log.token, CAST(log.ratings AS text), {state}
        FROM {tables.state.name} s CROSS JOIN {tables.changes.name} log
        WHERE log.revision > {revision} AND log.revision <= CAST({revision} AS bigint) + {_MOST_REVISIONS}
          AND s.ratings_changed - {_MOST_RATINGS} <= {changed}
          AND CAST(log.users AS text) = '[]' AND CAST(log.items AS text) = '[]' AND NOT log.reload
          AND EXISTS (SELECT 1 FROM {tables.changes.name} WHERE revision = {revision} AND token = {token})
        ORDER BY log.revision
    """


def parameters(state: State) -> dict[str, int]:
    return {name: getattr(state, name) for name in _COMPARED}


def understood(rows: Sequence[Sequence[Any]], old: State) -> tuple[State, list[Change]] | None:
    """None if the query left a revision out, or if there are new nodes or another model to read."""
    if not rows:
        return None
    new = State(*rows[0][3:])
    same = (new.user_keys, new.item_keys, new.active_version) == (old.user_keys, old.item_keys, old.active_version)
    if not same or len(rows) != new.revision - old.revision:
        return None
    return new, [Change(revision, token, json.loads(ratings), [], [], False) for revision, token, ratings, *_ in rows]
