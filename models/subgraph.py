"""Enclosing subgraphs of (user, item) pairs, extracted a batch at a time from the live graph.

A pair's subgraph is exactly what it would be had the pair never been rated: the target edge is left out of
the sampling, the edges and the node inputs alike. Unsigned indices spare the inner loops numba's check for
negative ones.
"""

import threading
from dataclasses import dataclass

import numpy as np
import torch
from torch_geometric.data import Data

from tastegraph.models.arrays import Floats, Ints, kernel, mix, padded
from tastegraph.models.config import IGMCConfig
from tastegraph.models.graph import RatingGraph, Rows, lower_bound
from tastegraph.models.levels import Levels
from tastegraph.models.node_inputs import STATISTICS, compare, describe
from tastegraph.models.scatter import Edges
from tastegraph.models.subgraph_edges import AGGREGATES, Entries, cut, new_entries, place, with_room, write_entries

_SEARCH_COST = 16
"""A row this many times longer than the subgraph's item list is searched instead of scanned."""


@dataclass
class Subgraphs:
    """A batch as one disconnected graph.

    Row `node * (levels + 1) + level` of `edges` gathers that node's neighbours, weighted for the aggregation. The last
    row of each node is the node itself.
    """

    x: Floats
    edges: Edges
    targets: Ints
    """Each pair's user node, then its item node."""
    target_edges: Edges
    """The rows of `edges` that belong to `targets`."""

    def to_data(self) -> Data:
        relations = self.edges.height // len(self.x)
        heads, levels = np.divmod(self.edges.rows.astype(np.int64), relations)
        rated = levels < relations - 1
        arrays = self.x, np.stack([self.edges.columns[rated], heads[rated]]), levels[rated], self.targets
        names = "x", "edge_index", "edge_type", "targets"
        return Data(**dict(zip(names, map(torch.from_numpy, arrays), strict=True)))


class _Scratch(threading.local):
    """Each thread's map from graph nodes to subgraph positions. It is all zero between pairs."""

    marks: Ints = np.zeros(0, np.int64)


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
) -> Subgraphs:
    """A hop's nodes are capped by a hash of the pair and `seed`. With `drop`, edge dropout applies."""
    first_item = graph.users.size + 1
    marks = _scratch.marks = padded(_scratch.marks, first_item + graph.items.size + 1)
    x, targets, edges, target_edges = _extract(
        graph.users.rows,
        graph.items.rows,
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
    return Subgraphs(x, Edges(*edges, len(x) * relations), targets, Edges(*target_edges, len(targets) * relations))


@kernel
def _draw(index: int, population: int, cap: int, salt: int) -> int:
    """Draw `index` of `cap` distinct ascending positions: one from each equal slice of the population."""
    if population <= cap:
        return index
    low = index * population // cap
    return low + ((mix(salt, index) * ((index + 1) * population // cap - low)) >> 31)


@kernel
def _expand(rows: Rows, fringe: Ints, skip: int, marks: Ints, found: Ints, cap: int, salt: int) -> int:
    """Write up to `cap` unmarked neighbours of the fringe to `found`, and return how many.

    `skip` is the position of the target edge in the pool, or -1.
    """
    candidates = np.empty(len(fringe) * cap, np.int32)
    count = 0
    for node in fringe:
        start = rows.start[node]
        hidden = start <= skip < start + rows.degree[node]
        degree = rows.degree[node] - hidden
        for index in range(min(degree, cap)):
            at = start + _draw(index, degree, cap, salt + node)
            neighbour = rows.neighbours[at + (hidden and at >= skip)]
            if not marks[neighbour]:
                marks[neighbour] = 1
                candidates[count] = neighbour
                count += 1
    for index in range(count):
        marks[candidates[index]] = 0
    for index in range(min(count, cap)):
        found[index] = candidates[_draw(index, count, cap, salt)]
        marks[found[index]] = 1
    return min(count, cap)


@kernel
def _position(rows: Rows, node: int, neighbour: int) -> int:
    end = rows.start[node] + rows.degree[node]
    at = lower_bound(rows.neighbours, rows.start[node], end, neighbour)
    return at if at < end and rows.neighbours[at] == neighbour else -1


@kernel
def _match(rows: Rows, user: int, skip: int, items: Ints, marks: Ints, hits: Ints) -> int:
    """Write the pool positions of the user's ratings of marked items to `hits`, and return how many."""
    count = 0
    if rows.degree[user] > _SEARCH_COST * len(items):
        for item in items:
            hits[count] = at = _position(rows, user, item)
            count += at >= 0 and at != skip
    else:
        neighbours, start = rows.neighbours, rows.start[user]
        for at in range(start, start + rows.degree[user]):
            hits[np.uint64(count)] = at
            count += (marks[np.uint32(neighbours[np.uint64(at)])] != 0) & (at != skip)
    return count


@kernel
def _extract(
    by_user: Rows,
    by_item: Rows,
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
) -> tuple[Floats, Ints, Entries, Entries]:
    pairs, relations, side = len(users), len(bounds) + 2, 1 + hops * cap
    x = np.empty((pairs * 2 * side, 2 * hops + 2 + STATISTICS * statistics), np.float32)
    entries, target_entries = new_entries(pairs * side * min(side, 64)), new_entries(pairs * 4 * side)
    targets = np.empty(2 * pairs, np.int64)
    near_users, near_items = np.empty(side, np.int64), np.empty(side, np.int64)
    hits = np.empty(side + 1, np.int64)
    most = min(side, len(user_marks)) * min(side, len(item_marks))
    edge_users, edge_items = np.empty(most, np.uint32), np.empty(most, np.uint32)
    edge_ratings = np.empty(most, np.float32)
    first = filled = target_filled = 0
    for pair in range(pairs):
        user, item = users[pair], items[pair]
        salt = mix(mix(seed, user), item)
        user_skip, item_skip = _position(by_user, user, item), _position(by_item, item, user)

        near_users[0], near_items[0] = user, item
        user_marks[user] = item_marks[item] = 1
        user_ends, item_ends = np.zeros(hops + 2, np.int64), np.zeros(hops + 2, np.int64)
        user_ends[1] = item_ends[1] = 1
        for hop in range(1, hops + 1):
            u, i = user_ends[hop], item_ends[hop]
            fringe = near_items[item_ends[hop - 1] : i]
            user_ends[hop + 1] = u + _expand(by_item, fringe, item_skip, user_marks, near_users[u:], cap, salt)
            fringe = near_users[user_ends[hop - 1] : u]
            item_ends[hop + 1] = i + _expand(by_user, fringe, user_skip, item_marks, near_items[i:], cap, salt)
        first_item, size = user_ends[-1], user_ends[-1] + item_ends[-1]
        targets[2 * pair], targets[2 * pair + 1] = first, first + first_item

        inputs = x[first : first + size]
        inputs[:] = 0
        for hop in range(hops + 1):
            for node in range(user_ends[hop], user_ends[hop + 1]):
                inputs[node, 2 * hop], user_marks[near_users[node]] = 1, 0
                if statistics:
                    describe(inputs[node], by_user, near_users[node], user_skip, mean, deviation)
            for index in range(item_ends[hop], item_ends[hop + 1]):
                node = item_marks[near_items[index]] = first_item + index
                inputs[node, 2 * hop + 1] = 1
                if statistics:
                    describe(inputs[node], by_item, near_items[index], item_skip, mean, deviation)

        count, kept_items = 0, near_items[: item_ends[-1]]
        for node in range(first_item):
            for hit in range(_match(by_user, near_users[node], user_skip, kept_items, item_marks, hits)):
                at, edge = np.uint64(hits[hit]), np.uint64(count)
                edge_users[edge], edge_items[edge] = node, item_marks[np.uint32(by_user.neighbours[at])]
                edge_ratings[edge] = by_user.values[at]
                count += 1
        for other in kept_items:
            item_marks[other] = 0
        edges = edge_users[:count], edge_items[:count], edge_ratings[:count]
        if statistics:
            compare(inputs, first_item, *edges, mean, deviation)

        entries = with_room(entries, filled, filled + 2 * count + size)
        ends = write_entries(entries, filled, size, *edges, bounds, aggregate, drop_below, salt)
        target_entries = with_room(target_entries, target_filled, target_filled + 2 * size)
        target_filled = place(entries, filled, ends, first, first_item, relations, target_entries, target_filled, pair)
        first, filled = first + size, ends

    return x[:first], targets, cut(entries, filled), cut(target_entries, target_filled)
