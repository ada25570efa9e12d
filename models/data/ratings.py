"""Ratings as parallel arrays."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tastegraph.models.arrays import Flags, Floats, Ints


@dataclass(frozen=True)
class Ratings:
    """At most one value for each (user, item) pair of indices."""

    users: Ints
    items: Ints
    values: Floats

    @classmethod
    def of(cls, users: object, items: object, values: object) -> Self:
        """Convert to the one set of dtypes that the kernels are compiled for."""
        return cls(
            np.ascontiguousarray(users, np.int64),
            np.ascontiguousarray(items, np.int64),
            np.ascontiguousarray(values, np.float32),
        )

    def order(self) -> Ints:
        """The rows by user, then item."""
        return np.argsort(self.users << 32 | self.items, kind="stable")

    def sorted(self) -> Self:
        return self[self.order()]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Flags | Ints | slice) -> Self:
        return type(self)(self.users[rows], self.items[rows], self.values[rows])
