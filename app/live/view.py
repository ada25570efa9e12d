"""One process's copy of the data at one revision, and how it is read from the database and advanced."""

import logging
from collections import OrderedDict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from sqlalchemy import Connection

from tastegraph.app.errors import TastegraphError
from tastegraph.app.storage import catalogue, versions
from tastegraph.app.storage.revisions import Change, State, changes_since, read_state
from tastegraph.app.storage.snapshot import read_ratings
from tastegraph.models import checkpoint
from tastegraph.models.arrays import padded
from tastegraph.models.graph import RatingGraph
from tastegraph.models.model import Model
from tastegraph.models.recommender import UNKNOWN, Recommender

_log = logging.getLogger(__name__)

_MOST_REPLAYED = 50_000
"""With more ratings than this to catch up on, a new snapshot is read instead."""
_REMEMBERED_REVISIONS = 100_000


class Active(NamedTuple):
    version: int | None = None
    digest: str | None = None
    model: Model = Model()


class Stamp(NamedTuple):
    """The revision that an answer was computed at."""

    revision: int
    token: int


@dataclass
class Update:
    state: State
    changes: list[Change]
    users: dict[str, int]
    items: dict[int, catalogue.Item]
    active: Active


class View:
    def __init__(self, connection: Connection, device: torch.device, active: Active) -> None:
        self.state = state = read_state(connection)
        self.active = _read_active(connection, state, device, active)
        self.user_keys = catalogue.read_users(connection)
        self.items = catalogue.read_items(connection)
        self.item_keys = {item.id: key for key, item in self.items.items()}
        self.graph = RatingGraph(read_ratings(connection), state.user_keys, state.item_keys)
        self.recommender = Recommender(self.active.model, self.graph, state.scale)
        self._device = device
        self._tokens = OrderedDict({state.revision: state.token})
        self._all_changed_at = state.revision
        self._user_changed_at = np.zeros(state.user_keys, np.int64)
        self._item_changed_at = np.zeros(state.item_keys, np.int64)

    @property
    def stamp(self) -> Stamp:
        return Stamp(self.state.revision, self.state.token)

    def still_holds(self, user: int, item: int, stamp: Stamp) -> bool:
        """Whether an answer from `stamp` lies in this view's own past and reflects these nodes' ratings."""
        revision, token = stamp
        return (
            revision >= self._all_changed_at
            and self._tokens.get(revision) == token
            and (user == UNKNOWN or revision >= self._user_changed_at[user])
            and (item == UNKNOWN or revision >= self._item_changed_at[item])
        )

    def read_update(self, connection: Connection) -> "Update | View":
        """What has changed since, or a whole new view. This only reads, so it may run in a thread."""
        changes = changes_since(connection, self.state, _MOST_REPLAYED)
        if changes is None:
            return View(connection, self._device, self.active)
        old, new = self.state, read_state(connection)
        activated = new.active_version != old.active_version
        return Update(
            new,
            changes,
            catalogue.read_users(connection, old.user_keys) if new.user_keys > old.user_keys else {},
            catalogue.read_items(connection, old.item_keys) if new.item_keys > old.item_keys else {},
            _read_active(connection, new, self._device, self.active) if activated else self.active,
        )

    def apply(self, update: Update) -> None:
        state = update.state
        self.user_keys |= update.users
        self.items |= update.items
        self.item_keys |= {item.id: key for key, item in update.items.items()}
        self.graph.grow(state.user_keys, state.item_keys)
        self._user_changed_at = padded(self._user_changed_at, state.user_keys)
        self._item_changed_at = padded(self._item_changed_at, state.item_keys)
        for change in update.changes:
            for user, item, rating in change.ratings:
                self.graph.put(user, item, rating)
                self._user_changed_at[user] = self._item_changed_at[item] = change.revision
            self._tokens[change.revision] = change.token
        while len(self._tokens) > _REMEMBERED_REVISIONS:
            self._tokens.popitem(last=False)
        if update.active is not self.active or state.scale != self.state.scale:
            self.active = update.active
            self.recommender = Recommender(self.active.model, self.graph, state.scale)
            self._all_changed_at = state.revision
        self.state = state


def _read_active(connection: Connection, state: State, device: torch.device, loaded: Active) -> Active:
    version = state.active_version
    if version is None:
        return Active()
    try:
        digest = versions.read_digest(connection, version)
        if (version, digest) == loaded[:2]:
            return loaded
        return Active(version, digest, checkpoint.load(versions.read_checkpoint(connection, version), device))
    except (TastegraphError, checkpoint.CheckpointError) as error:
        _log.error("Cannot load model version %s, so the answers stay as they were: %s", version, error)
        return loaded
