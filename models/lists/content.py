"""How alike two items' descriptions are. It needs no training, so it holds for items that nobody has rated."""

import math

import numpy as np
from numpy.typing import NDArray

from tastegraph.models.arrays import Flags, Floats, Ints, padded
from tastegraph.models.data.graph import Side
from tastegraph.models.data.side_information import SideInformation
from tastegraph.models.kernels.compiling import kernel, loose_kernel
from tastegraph.models.kernels.hashing import mix

_WIDTH, _LARGEST = 128, 127
_ITEMS_AT_ONCE = 256
_NUMBER = -1
_FNV_OFFSET, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)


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

    def similarity(self, items: Ints, examples: Ints, weights: Floats) -> Floats:
        """[items]: the cosine between each of `items`, which must be described, and a weighted sum of the examples."""
        self._catch_up()
        return _cosines(self._vectors, self._scales, items, examples, weights.astype(np.float32, copy=False))

    def _catch_up(self) -> None:
        if self._seen < len(self._items.described):
            self._update(self._items.described[self._seen :])
            self._seen = len(self._items.described)

    def _update(self, items: list[int]) -> None:
        size = max(items, default=-1) + 1
        self._vectors, self._scales = padded(self._vectors, size), padded(self._scales, size)
        self._described = padded(self._described, size)
        for start in range(0, len(items), _ITEMS_AT_ONCE):
            group = items[start : start + _ITEMS_AT_ONCE]
            sums = _sums(*_flattened(self._items.information, group))
            sums = (sums * (_LARGEST / np.abs(sums).max(1, keepdims=True).clip(_LARGEST))).round()
            lengths = np.linalg.norm(sums, axis=1)
            self._vectors[group], self._described[group] = sums, lengths > 0
            self._scales[group] = (lengths > 0) / lengths.clip(1)


def _flattened(information: SideInformation, items: list[int]) -> tuple[NDArray[np.uint8], Ints, Floats, Ints]:
    """What is said of some items, as `_sums` takes it. One edit may say millions of things, so Python only copies."""
    texts: list[str] = []
    counts: list[int] = []
    numbers: list[float] = []
    ends = []
    for item in items:
        for name, value in information.features.get(item, {}).items():
            texts.append(name)
            if isinstance(value, list):
                texts += value
                counts.append(len(value))
            elif isinstance(value, str):
                texts.append(value)
                counts.append(1)
            else:
                numbers.append(value)
                counts.append(_NUMBER)
        if linked := information.linked(item).tolist():
            texts += ["<linked>", *map(str, [item, *linked])]
            counts.append(1 + len(linked))
        ends.append(len(counts))
    text = np.frombuffer("\0".join([*texts, ""]).encode(), np.uint8)
    return text, np.array(counts, np.int64), np.array(numbers, np.float64), np.array(ends, np.int64)


@kernel
def _sums(text: NDArray[np.uint8], counts: Ints, numbers: Floats, ends: Ints) -> Ints:
    """Each item's sum of sign patterns. Its features are those up to its entry in `ends`.

    `text` holds each feature's name and then its `counts` categories, each ended by a NUL, which no text may hold.
    """
    sums, at, number, first = np.zeros((len(ends), _WIDTH), np.int32), 0, 0, 0
    for item, end in enumerate(ends):
        total = sums[item]
        for count in counts[first:end]:
            name, at = _hash(text, at, _FNV_OFFSET)
            for _ in range(count):
                category, at = _hash(text, at, name)
                _add_pattern(total, category)
            if count == _NUMBER:
                value, number = numbers[number], number + 1
                # Numbers are alike when they are within about a half of each other.
                size = 4 * round(math.log(abs(value)) / math.log(1.5)) + 1 + (value > 0) if value else 0
                _add_pattern(total, name + np.uint64(size))
        first = end
    return sums


@kernel
def _hash(text: NDArray[np.uint8], at: int, state: np.uint64) -> tuple[np.uint64, int]:
    """FNV-1a of the text from `at` through the next NUL, and where the text after it begins."""
    while text[at]:
        state, at = (state ^ np.uint64(text[at])) * _FNV_PRIME, at + 1
    return state * _FNV_PRIME, at + 1


@kernel
def _add_pattern(total: Ints, token: np.uint64) -> None:
    for part in range(_WIDTH // 16):
        bits = np.int32(mix(np.int64(token), part))  # type: ignore[arg-type]
        for bit in range(16):
            total[16 * part + bit] += 2 * (bits >> bit & 1) - 1


@loose_kernel
def _cosines(vectors: Ints, scales: Floats, rows: Ints, examples: Ints, weights: Floats) -> Floats:
    profile, products = np.zeros(_WIDTH, np.float32), np.empty(len(rows), np.float32)
    for index, example in enumerate(examples):
        if example < len(vectors):
            share = weights[index] * scales[example]
            for k in range(_WIDTH):
                profile[k] += share * np.float32(vectors[example, k])
    squares = np.float32(0)
    for k in range(_WIDTH):
        squares += profile[k] * profile[k]
    length = np.float32(np.sqrt(squares) + 1e-12)
    for k in range(_WIDTH):
        profile[k] /= length
    for index, row in enumerate(rows):
        total = np.float32(0)
        for k in range(_WIDTH):
            total += np.float32(vectors[row, k]) * profile[k]
        products[index] = total * scales[row]
    return products
