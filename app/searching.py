"""Finding users and items by part of an id or a title."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tastegraph.app.descriptions import Description
from tastegraph.app.live.view import View
from tastegraph.app.storage.database import in_groups
from tastegraph.models.arrays import top
from tastegraph.models.pauses import Pausing

_SHOWN = 12


@dataclass(frozen=True)
class Found:
    id: str
    title: str | None
    categories: list[str]
    ratings: int


def search(view: View, kind: Literal["user", "item"], text: str) -> Pausing[list[Found]]:
    """An exact id first, then the most rated of those that hold every word."""
    keys, side = (view.user_keys, view.graph.users) if kind == "user" else (view.item_keys, view.graph.items)
    described, words = view.items if kind == "item" else {}, text.casefold().split()
    matches: list[tuple[str, int]] = []
    for group in in_groups(zip(list(keys), list(keys.values()), strict=True), 2000):
        for word in words:
            group = [(id, key) for id, key in group if word in id.casefold() or word in _title(described.get(key))]
        matches += group
        yield
    ranks = side.degree[[key for _, key in matches]].astype(float)
    ranks[[at for at, (id, _) in enumerate(matches) if id == text]] = np.inf
    best = [(described.get(key) or Description(id), key) for id, key in map(matches.__getitem__, top(ranks, _SHOWN))]
    return [Found(node.id, node.title, node.categories or [], int(side.degree[key])) for node, key in best]


def _title(node: Description | None) -> str:
    return node.title.casefold() if node and node.title else ""
