"""One process's copy of the ids and descriptions, and of which items a list may hold."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from tastegraph.app.descriptions import Description
from tastegraph.models.arrays import Ints
from tastegraph.models.lists import Eligible


class Filters(NamedTuple):
    category: Sequence[str] = ()
    all_categories: Sequence[str] = ()
    not_category: Sequence[str] = ()
    exclude: Sequence[str] = ()
    min_rating: float | None = None
    candidates: Sequence[str] | None = None
    served: Sequence[int] = ()
    """The keys of the items on earlier pages."""


class _Shelf:
    """A set of keys that is read as an array far more often than it changes."""

    def __init__(self) -> None:
        self.keys = set[int]()
        self._array: Ints | None = None

    def hold(self, key: int, held: bool) -> None:
        if held != (key in self.keys):
            self.keys.symmetric_difference_update([key])
            self._array = None

    @property
    def array(self) -> Ints:
        if self._array is None:
            self._array = _keys(self.keys)
        return self._array


class Catalogue:
    def __init__(self, users: Mapping[int, Description], items: Mapping[int, Description], num_items: int) -> None:
        self.user_keys: dict[str, int] = {}
        self.item_keys: dict[str, int] = {}
        self.user_ids: dict[int, str] = {}
        self.item_ids: dict[int, str] = {}
        self.items: dict[int, Description] = {}
        """A deleted item stays here, for the answers that were under way when it went."""
        self._categories: dict[str, _Shelf] = defaultdict(_Shelf)
        self._unlisted, self._num_items = _Shelf(), 0
        self.update(users, {key: items.get(key) for key in range(num_items)})

    def update(self, users: Mapping[int, Description | None], items: Mapping[int, Description | None]) -> None:
        """None stands for one that was deleted."""
        _rename(self.user_keys, self.user_ids, users)
        _rename(self.item_keys, self.item_ids, items)
        for key, item in items.items():
            if old := self.items.get(key):
                self._shelve(key, old, held=False)
            if item:
                self.items[key] = item
                self._shelve(key, item, held=True)
            self._unlisted.hold(key, not item or item.hidden)
        self._num_items = max(self._num_items, max(items, default=-1) + 1)

    @property
    def hidden(self) -> int:
        return len(self._unlisted.keys) - (self._num_items - len(self.item_keys))

    def eligible(self, filters: Filters) -> Eligible:
        required = [self._in_any([name]) for name in set(filters.all_categories)]
        if filters.category:
            required.append(self._in_any(filters.category))
        if filters.candidates is not None:
            required.append(self._keys_of(filters.candidates))
        barred = self._unlisted.array
        if filters.not_category or filters.exclude or filters.served:
            served = _keys(key for key in filters.served if key < self._num_items)
            barred = np.concatenate(
                [barred, self._in_any(filters.not_category), self._keys_of(filters.exclude), served]
            )
        among = reduce(lambda one, other: one[np.isin(one, other, kind="table")], required) if required else None
        return Eligible(among, barred, filters.min_rating)

    def _shelve(self, key: int, item: Description, *, held: bool) -> None:
        for name in item.categories or ():
            self._categories[name].hold(key, held)
            if not self._categories[name].keys:
                del self._categories[name]

    def _in_any(self, names: Iterable[str]) -> Ints:
        return np.concatenate([_keys(()), *(self._categories[name].array for name in self._categories.keys() & names)])

    def _keys_of(self, ids: Iterable[str]) -> Ints:
        return _keys(self.item_keys[id] for id in ids if id in self.item_keys)


def _rename(keys: dict[str, int], ids: dict[int, str], nodes: Mapping[int, Description | None]) -> None:
    """A deleted node's id may by now belong to a newer key."""
    for key, node in nodes.items():
        if node:
            keys[node.id], ids[key] = key, node.id
        elif (id := ids.pop(key, None)) and keys.get(id) == key:
            del keys[id]


def _keys(keys: Iterable[int]) -> Ints:
    return np.fromiter(keys, np.int64)
