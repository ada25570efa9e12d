"""Finding users and items by part of an id or a title."""

from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np

from tastegraph.app.domain.descriptions import Description
from tastegraph.app.live.pacing import pause
from tastegraph.app.live.view import View

_SHOWN, _AT_ONCE = 12, 1000


@dataclass(frozen=True)
class Found:
    id: str
    title: str | None
    categories: list[str]
    ratings: int


def search(view: View, kind: Literal["user", "item"], text: str) -> list[Found]:
    """An exact id first, then the most rated of those that hold every word. It stops as soon as it has enough."""
    catalogue, side = view.catalogue, view.graph.users if kind == "user" else view.graph.items
    keys, ids = (view.user_keys, catalogue.user_ids) if kind == "user" else (view.item_keys, catalogue.item_ids)
    described, words = view.items if kind == "item" else {}, text.casefold().split()
    order = np.sort(-side.degree << 32 | np.arange(side.size)) & (2**32 - 1)
    found = {keys[text]: text} if text in keys else {}
    for start in range(0, len(order), _AT_ONCE):
        group = [(key, ids[key]) for key in order[start : start + _AT_ONCE].tolist() if key in ids]
        for word in words:
            group = [(key, id) for key, id in group if word in id.casefold() or word in _title(described.get(key))]
        found.update(group)
        if len(found) >= _SHOWN:
            break
        pause()
    best = [(described.get(key) or Description(id), key) for key, id in islice(found.items(), _SHOWN)]
    return [Found(node.id, node.title, node.categories or [], int(side.degree[key])) for node, key in best]


def _title(node: Description | None) -> str:
    return node.title.casefold() if node and node.title else ""
