"""Enclosing subgraphs of (user, item) pairs, extracted a batch at a time from the live graph.

A pair's subgraph is exactly what it would be had the pair never been rated: the target edge is left out of
the sampling, the edges and the node inputs alike.
"""

import threading
from dataclasses import dataclass

import numpy as np
import torch
from torch_geometric.data import Data

from tastegraph.models.arrays import Floats, Ints, padded
from tastegraph.models.data.edits import Edits, find
from tastegraph.models.data.graph import RatingGraph, Rows
from tastegraph.models.data.history import STORED, Overlay
from tastegraph.models.data.levels import Levels
from tastegraph.models.igmc.config import IGMCConfig
from tastegraph.models.igmc.convolution import Adjacency
from tastegraph.models.igmc.neighbourhood import expand, match
from tastegraph.models.igmc.node_inputs import STATISTICS, compare, describe
from tastegraph.models.igmc.subgraph_edges import AGGREGATES, find_levels, touching_targets, weigh
from tastegraph.models.kernels.compiling import kernel
from tastegraph.models.kernels.hashing import mix
from tastegraph.models.kernels.scatter import Edges


@dataclass
class Subgraphs:
    """A batch as one disconnected graph."""

    x: Floats
    adjacency: Adjacency
    targets: Ints
    """Each pair's user node, then its item node."""
    target_edges: Edges
    """The rows of the directed adjacency that belong to `targets`."""

    def to_data(self) -> Data:
        edges, relations = self.adjacency.directed, self.adjacency.relations
        heads, levels = np.divmod(edges.rows.astype(np.int64), relations)
        rated = (levels < relations - 1) & (edges.weights > 0)
        arrays = self.x, np.stack([edges.columns[rated], heads[rated]]), levels[rated], self.targets
        names = "x", "edge_index", "edge_type", "targets"
        return Data(**dict(zip(names, map(torch.from_numpy, arrays), strict=True)))


class _Scratch(threading.local):
    """Each thread's map from graph nodes to subgraph positions. It is all zero between pairs."""

    marks: Ints = np.zeros(0, np.uint16)


_scratch = _Scratch()


def extract(
    graph: RatingGraph,
    users: Ints,
    items: Ints,
    levels: Levels,
    config: IGMCConfig,
    *,
    seed: int = 0,
    drop: bool = False,
    overlay: Overlay = STORED,
) -> Subgraphs:
    """A hop's nodes are capped by a hash of the pair and `seed`. With `drop`, edge dropout applies."""
    first_item = graph.users.size + 1
    marks = _scratch.marks = padded(_scratch.marks, first_item + graph.items.size + 1)
    x, targets, adjacency, target_edges = _extract(
        graph.users.rows,
        graph.items.rows,
        overlay.of(graph.users),
        overlay.of(graph.items),
        marks[:first_item],
        marks[first_item:],
        users,
        items,
        levels.bounds,
        levels.mean,
        levels.deviation,
        config.hops,
        config.max_nodes_per_hop,
        config.node_statistics,
        AGGREGATES.index(config.aggregate),
        int(config.edge_dropout * drop * 2**31),
        seed,
    )
    relations = len(levels) + 1
    return Subgraphs(x, Adjacency(*adjacency, relations), targets, Edges(*target_edges, len(targets) * relations))


@kernel
def _with_room(links: Ints, weights: Floats, filled: int, length: int) -> tuple[Ints, Floats]:
    if length <= links.shape[1]:
        return links, weights
    more_links, more_weights = np.empty((3, 2 * length), np.uint16), np.empty((2, 2 * length), np.float32)
    more_links[:, :filled], more_weights[:, :filled] = links[:, :filled], weights[:, :filled]
    return more_links, more_weights


@kernel
def _extract(
    by_user: Rows,
    by_item: Rows,
    user_edits: Edits,
    item_edits: Edits,
    user_marks: Ints,
    item_marks: Ints,
    users: Ints,
    items: Ints,
    bounds: Floats,
    mean: float,
    deviation: float,
    hops: int,
    cap: int,
    statistics: bool,
    aggregate: int,
    drop_below: int,
    seed: int,
) -> tuple[Floats, Ints, tuple[Ints, Ints, Floats], tuple[Ints, Ints, Floats]]:
    pairs, relations, side = len(users), len(bounds) + 2, 1 + hops * cap
    x = np.empty((pairs * 2 * side, 2 * hops + 2 + STATISTICS * statistics), np.float32)
    most = min(side, len(user_marks)) * min(side, len(item_marks)) + 1
    room, ratings = most + pairs * side * min(side, 32), np.empty(most, np.float32)
    links: Ints = np.empty((3, room), np.uint16)
    weights: Floats = np.empty((2, room), np.float32)
    starts, targets = np.zeros((pairs + 1, 2), np.int64), np.empty(2 * pairs, np.int64)
    target_rows, target_columns = np.empty(len(x), np.uint32), np.empty(len(x), np.uint32)
    target_weights, target_count = np.empty(len(x), np.float32), 0
    near_users, near_items, found = np.empty(side, np.int64), np.empty(side, np.int64), np.empty(2 * side, np.uint64)
    for pair in range(pairs):
        user, item, first, filled = users[pair], items[pair], starts[pair, 0], starts[pair, 1]
        salt = mix(mix(seed, user), item)
        user_skip, hidden = find(by_user, user_edits, user, item)
        item_skip, _ = find(by_item, item_edits, item, user)

        near_users[0], near_items[0] = user, item
        user_marks[user] = item_marks[item] = 1
        user_ends, item_ends = np.zeros(hops + 2, np.int64), np.zeros(hops + 2, np.int64)
        user_ends[1] = item_ends[1] = 1
        for hop in range(1, hops + 1):
            u, i = user_ends[hop], item_ends[hop]
            # Only the first hop starts from the targets, and so could follow their edge.
            if hop > 1 or np.isnan(hidden):
                user_skip = item_skip = -1
            fringe, room_for = near_items[item_ends[hop - 1] : i], near_users[u:]
            user_ends[hop + 1] = u + expand(by_item, item_edits, fringe, item_skip, user_marks, room_for, cap, salt)
            fringe, room_for = near_users[user_ends[hop - 1] : u], near_items[i:]
            item_ends[hop + 1] = i + expand(by_user, user_edits, fringe, user_skip, item_marks, room_for, cap, salt)
        first_item, size = user_ends[-1], user_ends[-1] + item_ends[-1]
        targets[2 * pair], targets[2 * pair + 1] = first, first + first_item

        inputs = x[first : first + size]
        inputs[:] = 0
        for hop in range(hops + 1):
            for node in range(user_ends[hop], user_ends[hop + 1]):
                inputs[node, 2 * hop], user_marks[near_users[node]] = 1, 0
            for index in range(item_ends[hop], item_ends[hop + 1]):
                inputs[first_item + index, 2 * hop + 1], item_marks[near_items[index]] = 1, first_item + index

        kept_users, kept_items = near_users[:first_item], near_items[: item_ends[-1]]
        links, weights = _with_room(links, weights, filled, filled + first_item * len(kept_items) + 1)
        edge_users, edge_items = links[0][filled:], links[1][filled:]
        count = match(by_user, user_edits, kept_users, kept_items, item_marks, edge_users, edge_items, ratings)
        edge_users, edge_items, levels = edge_users[:count], edge_items[:count], links[2][filled : filled + count]
        touching = touching_targets(edge_users, edge_items, first_item, found)
        if statistics:
            describe(inputs, by_user, user_edits, kept_users, hidden, mean, deviation)
            describe(inputs[first_item:], by_item, item_edits, kept_items, hidden, mean, deviation)
            compare(inputs, first_item, edge_users, edge_items, ratings[:count], touching, mean, deviation)

        to_users, to_items = weights[0][filled : filled + count], weights[1][filled : filled + count]
        find_levels(levels, ratings[:count], bounds)
        weigh(to_users, to_items, edge_users, edge_items, levels, size, relations - 1, aggregate, drop_below, salt)
        for edge in touching:
            to_item = edge_users[edge] != 0
            target_rows[target_count] = (2 * pair + to_item) * relations + levels[edge]
            target_columns[target_count] = first + (edge_users[edge] if to_item else edge_items[edge])
            target_weights[target_count] = to_items[edge] if to_item else to_users[edge]
            target_count += 1
        for target in range(2 * pair, 2 * pair + 2):
            target_rows[target_count], target_columns[target_count] = (target + 1) * relations - 1, targets[target]
            target_weights[target_count], target_count = 1, target_count + 1
        starts[pair + 1, 0], starts[pair + 1, 1] = first + size, filled + count

    target_edges = target_rows[:target_count], target_columns[:target_count], target_weights[:target_count]
    return x[: starts[-1, 0]], targets, (starts, links, weights), target_edges
