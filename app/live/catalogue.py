"""One process's copy of the ids and descriptions, and of which items a list may hold."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from tastegraph.app.domain.descriptions import Description
from tastegraph.app.live.pacing import pause
from tastegraph.models.arrays import Ints
from tastegraph.models.lists.filters import ItemFilter


class Filters(NamedTuple):
    category: Sequence[str] = ()
    all_categories: Sequence[str] = ()
    not_category: Sequence[str] = ()
    exclude: Sequence[str] = ()
    min_rating: float | None = None
    candidates: Sequence[str] | None = None
    served: Sequence[int] = ()
    """The keys of the items on earlier pages."""


_INDEXED_AT_ONCE = 10_000
"""So many pairs of an item and a category take a few milliseconds to index."""


class _Categories:
    """Which items are in each category.

    Indexing a bulk edit takes seconds, so it is done a little at a time. Until then its items are searched one by one.
    """

    def __init__(self) -> None:
        self._members: dict[str, dict[int, None]] = defaultdict(dict)
        """Unlike a set, a dict of numbers is one that the garbage collector does not walk."""
        self._arrays: dict[str, Ints] = {}
        self._indexed: dict[int, Sequence[str]] = {}
        self._pending: dict[int, Sequence[str]] = {}

    def set(self, key: int, names: Sequence[str]) -> None:
        if names or key in self._indexed or key in self._pending:
            self._pending[key] = names

    def index(self) -> None:
        while self._pending:
            self.index_some()
            pause()

    def index_some(self) -> None:
        pairs = 0
        while self._pending and pairs < _INDEXED_AT_ONCE:
            key, new = self._pending.popitem()
            old, self._indexed[key] = self._indexed.get(key, ()), new
            if old != new:
                for name in old:
                    del self._members[name][key]
                    if not self._members[name]:
                        del self._members[name]
                for name in new:
                    self._members[name][key] = None
                for name in (*old, *new) if self._arrays else ():
                    self._arrays.pop(name, None)
            pairs += 1 + len(old) + len(new)

    def in_any(self, names: Iterable[str]) -> Ints:
        wanted = frozenset(names)
        indexed = np.concatenate([_keys(()), *map(self._array, wanted)])
        return self._with_pending(indexed, lambda held: not wanted.isdisjoint(held)) if wanted else indexed

    def in_all(self, names: Iterable[str]) -> Ints:
        wanted = frozenset(names)
        return self._with_pending(reduce(_in_both, map(self._array, wanted)), wanted.issubset)

    def _array(self, name: str) -> Ints:
        if name in self._members and name not in self._arrays:
            self._arrays[name] = _keys(self._members[name])
        return self._arrays[name] if name in self._arrays else _keys(())

    def _with_pending(self, indexed: Ints, matches: Callable[[Sequence[str]], bool]) -> Ints:
        if not self._pending:
            return indexed
        found = _keys(key for key, held in self._pending.items() if matches(held))
        return np.concatenate([indexed[~np.isin(indexed, _keys(self._pending), kind="table")], found])


class Catalogue:
    def __init__(self, users: Mapping[int, Description], items: Mapping[int, Description], num_items: int) -> None:
        self.user_keys: dict[str, int] = {}
        self.item_keys: dict[str, int] = {}
        self.user_ids: dict[int, str] = {}
        self.item_ids: dict[int, str] = {}
        self.items: dict[int, Description] = {}
        """A deleted item stays here, for the answers that were under way when it went."""
        self.categories = _Categories()
        self._unlisted, self._num_items = set[int](), 0
        self._unlisted_keys = _keys(())
        self.update(users, {key: items.get(key) for key in range(num_items)})
        self.categories.index()

    def update(self, users: Mapping[int, Description | None], items: Mapping[int, Description | None]) -> None:
        """None stands for one that was deleted."""
        _rename(self.user_keys, self.user_ids, users)
        _rename(self.item_keys, self.item_ids, items)
        for key, item in items.items():
            if item:
                self.items[key] = item
            self.categories.set(key, (item and item.categories) or ())
        if flipped := {key for key, item in items.items() if (not item or item.hidden) != (key in self._unlisted)}:
            self._unlisted ^= flipped
            self._unlisted_keys = _keys(self._unlisted)
        # All of any ordinary edit.
        self.categories.index_some()
        self._num_items = max(self._num_items, max(items, default=-1) + 1)

    @property
    def hidden(self) -> int:
        return len(self._unlisted) - (self._num_items - len(self.item_keys))

    def item_filter(self, filters: Filters) -> ItemFilter:
        required = [self.categories.in_all(filters.all_categories)] if filters.all_categories else []
        if filters.category:
            required.append(self.categories.in_any(filters.category))
        if filters.candidates is not None:
            required.append(self._keys_of(filters.candidates))
        blocked = self._unlisted_keys
        if filters.not_category or filters.exclude or filters.served:
            served = _keys(key for key in filters.served if key < self._num_items)
            blocked = np.concatenate(
                [blocked, self.categories.in_any(filters.not_category), self._keys_of(filters.exclude), served]
            )
        return ItemFilter(reduce(_in_both, required) if required else None, blocked)

    def _keys_of(self, ids: Iterable[str]) -> Ints:
        return _keys(self.item_keys[id] for id in ids if id in self.item_keys)


def _rename(keys: dict[str, int], ids: dict[int, str], nodes: Mapping[int, Description | None]) -> None:
    """A deleted node's id may by now belong to a newer key."""
    for key, node in nodes.items():
        if node:
            keys[node.id], ids[key] = key, node.id
        elif (id := ids.pop(key, None)) and keys.get(id) == key:
            del keys[id]


def _in_both(one: Ints, other: Ints) -> Ints:
    return one[np.isin(one, other, kind="table")]


def _keys(keys: Iterable[int]) -> Ints:
    return np.fromiter(keys, np.int64)
