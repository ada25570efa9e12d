"""One process's copy of the data at one revision, and how it is read from the database and advanced."""

import logging
from collections import OrderedDict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
from sqlalchemy import Connection

from tastegraph.app.domain.descriptions import Description
from tastegraph.app.errors import InvalidInput, NotFound
from tastegraph.app.live.catalogue import Catalogue
from tastegraph.app.live.pacing import pause
from tastegraph.app.storage import versions
from tastegraph.app.storage.catalogue import ITEMS, USERS, read_described
from tastegraph.app.storage.revisions import Change, State, changes_since, read_state
from tastegraph.app.storage.snapshot import Snapshot, require_whole
from tastegraph.app.training import checkpoints
from tastegraph.models.arrays import padded
from tastegraph.models.data.graph import RatingGraph
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.data.scale import Scale
from tastegraph.models.ensemble.predictor import UNKNOWN, Predictor
from tastegraph.models.lists.content import Content
from tastegraph.models.lists.pipeline import Lists
from tastegraph.models.model import Model

_log = logging.getLogger(__name__)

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
    active: Active
    users: dict[int, Description | None] = field(default_factory=dict)
    """None for a deleted one."""
    items: dict[int, Description | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        rows = np.array([row for change in self.changes for row in change.ratings], float).reshape(-1, 3)
        self.ratings = Ratings.of(*rows.T)
        """In order, with NaN for a deleted one."""


class View:
    def __init__(self, snapshot: Snapshot, active: Active) -> None:
        self.state = state = snapshot.state
        self.active, self.catalogue = active, Catalogue(snapshot.users, snapshot.items, state.item_keys)
        self.user_keys, self.item_keys = self.catalogue.user_keys, self.catalogue.item_keys
        self.items = self.catalogue.items
        self.graph = RatingGraph(snapshot.ratings, snapshot.nodes)
        self.content = Content(self.graph.items)
        self.lists = self._lists_of(active.model, state.scale)
        self._tokens = OrderedDict({state.revision: state.token})
        self._all_changed_at = state.revision
        self._user_changed_at = np.zeros(state.user_keys, np.int64)
        self._item_changed_at = np.zeros(state.item_keys, np.int64)

    @property
    def stamp(self) -> Stamp:
        return Stamp(self.state.revision, self.state.token)

    def still_holds(self, user: int, item: int, revision: int, token: int) -> bool:
        """Whether an answer from a revision lies in this view's own past and reflects these nodes' ratings."""
        return (
            revision >= self._all_changed_at
            and self._tokens.get(revision) == token
            and (user == UNKNOWN or revision >= self._user_changed_at[user])
            and (item == UNKNOWN or revision >= self._item_changed_at[item])
        )

    @classmethod
    def read(cls, connection: Connection, device: torch.device, loaded: Active) -> "View":
        # The model first, so that the copies that loading it makes are gone before the ratings come.
        require_whole(connection)
        active = _read_active(connection, read_state(connection), device, loaded)
        return cls(Snapshot.read(connection), active)

    def read_update(self, connection: Connection, device: torch.device) -> "Update | View":
        """What has changed since, or a whole new view. This only reads, so it may run in a thread."""
        changes = changes_since(connection, self.state)
        if changes is None:
            return View.read(connection, device, self.active)
        old, new = self.state, read_state(connection)
        users = {*range(old.user_keys, new.user_keys), *(key for change in changes for key in change.users)}
        items = {*range(old.item_keys, new.item_keys), *(key for change in changes for key in change.items)}
        activated = new.active_version != old.active_version
        return Update(
            new,
            changes,
            _read_active(connection, new, device, self.active) if activated else self.active,
            dict.fromkeys(users) | read_described(connection, USERS, users),
            dict.fromkeys(items) | read_described(connection, ITEMS, items),
        )

    def apply(self, update: Update) -> None:
        state = update.state
        self.graph.grow(state.user_keys, state.item_keys)
        self._user_changed_at = padded(self._user_changed_at, state.user_keys)
        self._item_changed_at = padded(self._item_changed_at, state.item_keys)
        self.catalogue.update(update.users, update.items)
        if len(ratings := update.ratings):
            self.graph.put(ratings)
            self._user_changed_at[ratings.users] = self._item_changed_at[ratings.items] = state.revision
        for described, side, changed_at in (
            (update.users, self.graph.users, self._user_changed_at),
            (update.items, self.graph.items, self._item_changed_at),
        ):
            for key, node in described.items():
                changed_at[key] = state.revision
                if node:
                    side.describe(key, node.model_features())
                else:
                    self.graph.erase(side, key)
                    self._all_changed_at = state.revision
        for change in update.changes:
            if change.items:
                # Any cached list may show the item.
                self._all_changed_at = state.revision
            self._tokens[change.revision] = change.token
        while len(self._tokens) > _REMEMBERED_REVISIONS:
            self._tokens.popitem(last=False)
        if update.active is not self.active or state.scale != self.state.scale:
            self.lists = self._lists_of(update.active.model, state.scale)
            self.active, self._all_changed_at = update.active, state.revision
        self.state = state

    def _lists_of(self, model: Model, scale: Scale) -> Lists:
        return Lists(Predictor(model.ensemble, self.graph, scale, pause=pause), model.lists, self.content)


def _read_active(connection: Connection, state: State, device: torch.device, loaded: Active) -> Active:
    version = state.active_version
    if version is None:
        return Active()
    try:
        digest = versions.read_version(connection, version).sha256
        if (version, digest) == loaded[:2]:
            return loaded
        return Active(version, digest, checkpoints.load(connection, version, device).model)
    except (InvalidInput, NotFound) as error:
        # Only for what is lasting. Any other failure leaves the view as it was, so the next read tries again.
        _log.error("Cannot load model version %s, so the one before it answers: %s", version, error)
        # A model that a restore has removed is of other keys.
        if loaded[:2] in [(each.version, each.sha256) for each in versions.list_versions(connection)]:
            return loaded
        return _read_active(
            connection, replace(state, active_version=state.previous_version, previous_version=None), device, loaded
        )
