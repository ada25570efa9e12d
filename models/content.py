"""How alike two items' descriptions are. It needs no training, so it holds for items that nobody has rated."""

import hashlib
import math
from functools import lru_cache

import numpy as np

from tastegraph.models.arrays import Flags, Floats, Ints, loose_kernel, padded
from tastegraph.models.graph import Side
from tastegraph.models.side_information import SideInformation, categories_of

_WIDTH = 128


class Content:
    """A unit vector for each described item: the sum of a hashed sign pattern for each thing said of it."""

    def __init__(self, items: Side) -> None:
        self._items, information = items, items.information
        self._vectors = np.zeros((0, _WIDTH), np.float32)
        self._described = np.zeros(0, np.bool_)
        self._seen = len(items.described)
        self._update([*information.features, *np.flatnonzero(np.diff(information.links.indptr)).tolist()])

    def described(self) -> Ints:
        return np.flatnonzero(self.flags())

    def flags(self) -> Flags:
        """Whether each item is described. Those past its end are not."""
        self._catch_up()
        return self._described

    def likeness(self, items: Ints, examples: Ints, weights: Floats) -> Floats:
        """The cosine between each of `items`, which must be described, and a weighted sum of the examples."""
        self._catch_up()
        inside = examples < len(self._vectors)
        profile = np.einsum("e,ed->d", weights[inside].astype(np.float32), self._vectors[examples[inside]])
        return _products(self._vectors, items, profile / np.float32(np.linalg.norm(profile) + 1e-12))

    def _catch_up(self) -> None:
        if self._seen < len(self._items.described):
            self._update(self._items.described[self._seen :])
            self._seen = len(self._items.described)

    def _update(self, items: list[int]) -> None:
        size = max(items, default=-1) + 1
        self._vectors, self._described = padded(self._vectors, size), padded(self._described, size)
        for item in items:
            total = sum(map(_pattern, _tokens(self._items.information, item)), np.zeros(_WIDTH, np.float32))
            self._vectors[item], self._described[item] = total / (math.sqrt(total @ total) or 1), total.any()


def _tokens(information: SideInformation, item: int) -> list[tuple[object, ...]]:
    features, linked = information.features.get(item, {}), information.linked(item).tolist()
    # Numbers are alike when they are within about a half of each other.
    numbers = [
        (name, value > 0, round(math.log(abs(value), 1.5)) if value else None)
        for name, value in features.items()
        if isinstance(value, int | float)
    ]
    return [*categories_of(features), *numbers, *((other,) for other in ([item, *linked] if linked else []))]


@lru_cache(2**14)
def _pattern(token: tuple[object, ...]) -> Floats:
    digest = hashlib.blake2b(repr(token).encode(), digest_size=_WIDTH // 8).digest()
    return np.unpackbits(np.frombuffer(digest, np.uint8)).astype(np.float32) * 2 - 1


@loose_kernel
def _products(vectors: Floats, rows: Ints, profile: Floats) -> Floats:
    products = np.empty(len(rows), np.float32)
    for index, row in enumerate(rows):
        total = np.float32(0)
        for k in range(_WIDTH):
            total += vectors[row, k] * profile[k]
        products[index] = total
    return products
