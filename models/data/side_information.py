"""What is known of users or items apart from ratings, and its encoding as a sparse input for GC-MC."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy import sparse

from tastegraph.models.arrays import Ints
from tastegraph.models.kernels.sparse import SparseRows

Features = Mapping[str, float | str | list[str]]
"""A number, a category or a list of categories under each name. A missing value has no entry."""

_FEWEST_HOLDERS = 3
"""A rarer category says nothing that generalises, and could single out a person in a checkpoint."""
_MOST_CATEGORIES = 20_000


@dataclass
class SideInformation:
    features: dict[int, Features] = field(default_factory=dict)
    links: sparse.csr_array = field(default_factory=lambda: sparse.csr_array((0, 0)))
    """Symmetric, and no larger than the nodes that were known when it was loaded."""

    @classmethod
    def of(cls, features: dict[int, Features], sources: Ints, targets: Ints) -> Self:
        size = int(max(sources.max(initial=-1), targets.max(initial=-1))) + 1
        links = sparse.csr_array((np.ones(len(sources), np.float32), (sources, targets)), (size, size))
        return cls(features, (links + links.T).sign())

    def linked(self, node: int) -> Ints:
        if not 0 <= node < self.links.shape[0]:
            return np.zeros(0, np.int32)
        nodes: Ints = self.links.indices[self.links.indptr[node] : self.links.indptr[node + 1]]
        return nodes

    def unlink(self, node: int) -> list[int]:
        """Remove a node's links. Returns the nodes that lost one, itself included."""
        if not (others := self.linked(node).tolist()):
            return []
        self.links.data[self.links.indices == node] = 0
        self.links.data[self.links.indptr[node] : self.links.indptr[node + 1]] = 0
        self.links.eliminate_zeros()
        return [node, *others]

    def describes(self, node: int) -> bool:
        return bool(self.features.get(node)) or bool(len(self.linked(node)))


@dataclass(frozen=True)
class Vocabulary:
    """The input columns that training saw: numbers, then categories, then one for each node that has links."""

    numbers: dict[str, list[float]] = field(default_factory=dict)
    """Each name's mean and deviation."""
    categories: list[list[str]] = field(default_factory=list)
    link_width: int = 0

    @classmethod
    def fit(cls, information: SideInformation) -> Self:
        values: dict[str, list[float]] = defaultdict(list)
        holders: Counter[tuple[str, str]] = Counter()
        for _, features in sorted(information.features.items()):
            holders.update(categories_of(features))
            for name, value in features.items():
                if isinstance(value, int | float):
                    values[name].append(value)
        numbers = {name: [float(np.mean(seen)), float(np.std(seen))] for name, seen in sorted(values.items())}
        # Equally common ones go by name, and not by who was imported first.
        commonest = sorted(holders, key=lambda pair: (-holders[pair], pair))[:_MOST_CATEGORIES]
        common = [list(pair) for pair in commonest if holders[pair] >= _FEWEST_HOLDERS]
        return cls({name: pair for name, pair in numbers.items() if pair[1]}, common, information.links.shape[0])

    @property
    def width(self) -> int:
        return len(self._columns) + self.link_width

    def encode(self, information: SideInformation, nodes: Ints) -> sparse.csr_array:
        """Numbers are standardised and clipped, so a missing one counts as the mean. Links are averaged."""
        offsets, columns, weights = [0], list[int](), list[float]()
        for node in nodes.tolist():
            features = information.features.get(node, {})
            entries = {self._columns[pair]: 1.0 for pair in categories_of(features) if pair in self._columns}
            for name, value in features.items():
                if name in self.numbers and isinstance(value, int | float):
                    mean, deviation = self.numbers[name]
                    entries[self._columns[name]] = min(max((value - mean) / deviation, -3), 3)
            columns += entries
            weights += (weight / math.sqrt(len(entries)) for weight in entries.values())
            linked = [other for other in information.linked(node).tolist() if other < self.link_width]
            columns += (len(self._columns) + other for other in linked)
            weights += (1 / len(linked) for _ in linked)
            offsets.append(len(columns))
        parts = np.array(weights, np.float32), np.array(columns, np.int32), np.array(offsets, np.int32)
        return sparse.csr_array(parts, (len(nodes), self.width))

    @cached_property
    def _columns(self) -> dict[object, int]:
        return {key: column for column, key in enumerate([*self.numbers, *map(tuple, self.categories)])}


def as_rows(matrix: sparse.csr_array, device: torch.device) -> SparseRows:
    offsets, columns = (index.astype(np.int32, copy=False) for index in (matrix.indptr, matrix.indices))
    return SparseRows(offsets, columns, matrix.shape[1], device, matrix.data)


def categories_of(features: Features) -> list[tuple[str, str]]:
    return [
        (name, category)
        for name, value in sorted(features.items())
        if isinstance(value, str | list)
        for category in dict.fromkeys([value] if isinstance(value, str) else value)
    ]
