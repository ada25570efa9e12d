"""One split's test ratings, and the measures that we and our peers are held to."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from benchmarks.datasets import Dataset, read
from tastegraph.models.data.scale import Scale
from tastegraph.models.evaluation.metrics import ndcg


class Exam:
    def __init__(self, data: Dataset) -> None:
        self.train, self.test = read(data.train), read(data.test)
        self.ratings = np.array([row.rating for row in self.test])
        self.scale = Scale(min(row.rating for row in self.train), max(row.rating for row in self.train))
        self.history = Counter(row.user for row in self.train)
        self.liked: dict[str, set[str]] = defaultdict(set)
        self._disliked = {row[:2] for row in self.test if row.rating < (self.scale.low + self.scale.high) / 2}
        for row in self.test:
            if row.rating >= self.scale.liked and self.history[row.user]:
                self.liked[row.user].add(row.item)

    def list_quality(self, lists: Mapping[str, Sequence[str]]) -> dict[str, float]:
        """NDCG@10, and how many items in all the top tens are rated below the middle of the scale in the test."""
        return {
            "ndcg": float(np.mean([ndcg(lists[user], liked) for user, liked in self.liked.items()])),
            "disliked": sum((user, item) in self._disliked for user in self.liked for item in lists[user]),
        }
