"""How alike two items' descriptions are. It needs no training, so it holds for items that nobody has rated."""

import hashlib
import math
from functools import lru_cache

import numpy as np

from tastegraph.models.arrays import Flags, Floats, Ints, loose_kernel, padded
from tastegraph.models.graph import Side
from tastegraph.models.side_information import SideInformation, categories_of

_WIDTH, _LARGEST = 128, 127


class Content:
    """A vector for each described item: the sum of a hashed sign pattern for each thing said of it.

    The sums are small whole numbers, so they are kept as bytes, beside what scales each to unit length.
    """

    def __init__(self, items: Side) -> None:
        self._items, information = items, items.information
        self._vectors, self._scales = np.zeros((0, _WIDTH), np.int8), np.zeros(0, np.float32)
        self._described = np.zeros(0, np.bool_)
        self._seen = len(items.described)
        self._update([*information.features, *np.flatnonzero(np.diff(information.links.indptr)).tolist()])

    def flags(self) -> Flags:
        """Whether each item is described. Those past its end are not."""
        self._catch_up()
        return self._described

    def likeness(self, items: Ints, examples: Ints, weights: Floats) -> Floats:
        """The cosine between each of `items`, which must be described, and a weighted sum of the examples."""
        self._catch_up()
        inside = examples < len(self._vectors)
        shares = weights[inside].astype(np.float32) * self._scales[examples[inside]]
        profile = np.einsum("e,ed->d", shares, self._vectors[examples[inside]])
        return _products(self._vectors, self._scales, items, profile / np.float32(np.linalg.norm(profile) + 1e-12))

    def _catch_up(self) -> None:
        if self._seen < len(self._items.described):
            self._update(self._items.described[self._seen :])
            self._seen = len(self._items.described)

    def _update(self, items: list[int]) -> None:
        size = max(items, default=-1) + 1
        self._vectors, self._scales = padded(self._vectors, size), padded(self._scales, size)
        self._described = padded(self._described, size)
        for item in items:
            self._vectors[item], scale = _vector(tuple(_tokens(self._items.information, item)))
            self._scales[item], self._described[item] = scale, scale > 0


@lru_cache(2**12)
def _vector(tokens: tuple[tuple[object, ...], ...]) -> tuple[Ints, float]:
    total = sum(map(_pattern, tokens), np.zeros(_WIDTH, np.float32))
    if (most := np.abs(total).max()) > _LARGEST:
        total = (total * (_LARGEST / most)).round()
    return total.astype(np.int8), 1 / math.sqrt(total @ total) if most else 0.0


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
def _products(vectors: Ints, scales: Floats, rows: Ints, profile: Floats) -> Floats:
    products = np.empty(len(rows), np.float32)
    for index, row in enumerate(rows):
        total = np.float32(0)
        for k in range(_WIDTH):
            total += np.float32(vectors[row, k]) * profile[k]
        products[index] = total * scales[row]
    return products
