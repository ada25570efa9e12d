"""How alike two items' descriptions are. It needs no training, so it holds for items that nobody has rated."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tastegraph.models.arrays import Flags, Floats, Ints, padded
from tastegraph.models.data.graph import Side
from tastegraph.models.data.side_information import SideInformation
from tastegraph.models.kernels.blake2b import BLOCK_BYTES, blake2b
from tastegraph.models.kernels.compiling import kernel, loose_kernel

_WIDTH, _LARGEST = 128, 127
_ITEMS_AT_ONCE = 128
_NUMBER, _LINK = -1, -2
_SPELLINGS = b", \0True, \0False, \0None\0"
_WORDS = np.frombuffer(_SPELLINGS, np.uint8)
_COMMA, _TRUE, _FALSE, _NONE = map(_SPELLINGS.index, (b",", b"True", b"False", b"None"))
_OPEN, _CLOSE, _MINUS, _ZERO = b"()-0"

Text = NDArray[np.uint8]


class Content:
    """A vector for each described item: the sum of a hashed sign pattern for each thing said of it.

    A pattern is the 128 bits of the BLAKE2b digest of a tuple's `repr`: `(name, category)`, `(linked item,)`, or
    `(name, x > 0, round(log |x| / log 1.5))` for a number, so that numbers within about a half of each other are alike.
    Any other hash would change the lists of stored models.

    The sums are small whole numbers, so they are kept as bytes, beside what scales each to unit length.
    """

    def __init__(self, items: Side) -> None:
        self._items, information = items, items.information
        self._vectors, self._scales = np.zeros((0, _WIDTH), np.int8), np.zeros(0, np.float32)
        self._described = np.zeros(0, np.bool_)
        self._seen = len(items.described)
        # The highest first, so that the arrays grow once.
        known = sorted({*information.features, *np.flatnonzero(np.diff(information.links.indptr)).tolist()})[::-1]
        for start in range(0, len(known), _ITEMS_AT_ONCE):
            self._update(known[start : start + _ITEMS_AT_ONCE])

    def flags(self) -> Flags:
        """Whether each item is described. Those past its end are not."""
        self.catch_up()
        return self._described

    def similarity(self, items: Ints, examples: Ints, weights: Floats) -> Floats:
        """[items]: the cosine between each of `items`, which must be described, and a weighted sum of the examples."""
        self.catch_up()
        return _cosines(self._vectors, self._scales, items, examples, weights.astype(np.float32, copy=False))

    def catch_up(self, pause: Callable[[], None] = lambda: None) -> None:
        """Take in the descriptions that have changed. After a bulk edit, that is long work."""
        while self._seen < len(self._items.described):
            self._update(group := self._items.described[self._seen : self._seen + _ITEMS_AT_ONCE])
            self._seen += len(group)
            pause()

    def _update(self, items: list[int]) -> None:
        size = max(items) + 1
        self._vectors, self._scales = padded(self._vectors, size), padded(self._scales, size)
        self._described = padded(self._described, size)
        sums = _sums(*_flattened(self._items.information, items))
        sums = (sums * (_LARGEST / np.abs(sums).max(1, keepdims=True).clip(_LARGEST))).round()
        lengths = np.linalg.norm(sums, axis=1)
        self._vectors[items], self._described[items] = sums, lengths > 0
        self._scales[items] = (lengths > 0) / lengths.clip(1)


def _flattened(information: SideInformation, items: list[int]) -> tuple[Text, Ints, Floats, Ints]:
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
            numbers += [item, *linked]
            counts += [_LINK] * (1 + len(linked))
        ends.append(len(counts))
    text = np.frombuffer("\0".join([*map(repr, texts), ""]).encode(), np.uint8)
    return text, np.array(counts, np.int64), np.array(numbers, np.float64), np.array(ends, np.int64)


@kernel
def _sums(text: Text, counts: Ints, numbers: Floats, ends: Ints) -> Ints:
    """Each item's sum of sign patterns, [items, 128]. Its features are those up to its entry in `ends`.

    `text` holds each feature's name and then its `counts` categories, each ended by a NUL.
    """
    sums, at, number, first = np.zeros((len(ends), _WIDTH), np.int32), 0, 0, 0
    words, state = np.zeros(len(text) // 8 + BLOCK_BYTES, np.uint64), np.empty(8, np.uint64)
    token = words.view(np.uint8)
    token[0] = _OPEN
    for item, end in enumerate(ends):
        for count in counts[first:end]:
            start = 1
            if count != _LINK:
                start, at = _copy(token, 1, text, at)
                start, _ = _copy(token, start, _WORDS, _COMMA)
            for _ in range(abs(max(count, _NUMBER))):
                if count > 0:
                    length, at = _copy(token, start, text, at)
                else:
                    length, number = _spell(token, start, numbers[number], count == _LINK), number + 1
                token[length] = _CLOSE
                for place in range(length + 1, (length // BLOCK_BYTES + 1) * BLOCK_BYTES):
                    token[np.uint64(place)] = 0
                blake2b(state, words, length + 1)
                for part in range(_WIDTH // 32):
                    bits = np.int32(state[part // 2] >> np.uint64(32 * (part % 2)))
                    for bit in range(32):
                        sums[item, np.uint64(32 * part + bit)] += 2 * (bits >> bit & 1) - 1
        first = end
    return sums


@kernel
def _copy(token: Text, length: int, text: Text, at: int) -> tuple[int, int]:
    """Add the text from `at` to the next NUL. Returns the token's length, and where the text after that begins."""
    while text[at]:
        token[length], length, at = text[at], length + 1, at + 1
    return length, at + 1


@kernel
def _spell(token: Text, length: int, value: float, is_link: bool) -> int:
    """Add a linked item's index, or a number's sign and size. Returns the token's length."""
    whole = int(value) if is_link else 0
    if not is_link:
        length, _ = _copy(token, length, _WORDS, _TRUE if value > 0 else _FALSE)
        if not value:
            return _copy(token, length, _WORDS, _NONE)[0]
        whole = round(math.log(abs(value)) / math.log(1.5))
    token[length], power = _MINUS, 1
    length, whole = length + (whole < 0), abs(whole)
    while 10 * power <= whole:
        power *= 10
    while power:
        token[length], length, power = _ZERO + whole // power % 10, length + 1, power // 10
    token[length] = _WORDS[_COMMA]
    return length + is_link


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
