"""Enclosing subgraphs of (user, item) pairs, extracted a batch at a time from the live graph.

A pair's subgraph is exactly what it would be had the pair never been rated: the target edge is left out of
the sampling, the edges and the node inputs alike. Unsigned indices spare the inner loops numba's check for
negative ones.
"""

import threading
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from tastegraph.models.arrays import Floats, Ints, kernel, mix, padded
from tastegraph.models.graph import RatingGraph, Rows, lower_bound
from tastegraph.models.levels import Levels
from tastegraph.models.node_inputs import STATISTICS, compare, describe
from tastegraph.models.sparse import SparseRows

_SEARCH_COST = 16
"""A row this many times longer than the subgraph's item list is searched instead of scanned."""


@dataclass
class Subgraphs:
    """A batch as one disconnected graph. Row `node * levels + level` lists that node's neighbours."""

    x: Tensor
    edges: SparseRows
    targets: Tensor
    """Each pair's user node, then its item node."""
    target_edges: SparseRows
    """The rows of `edges` that belong to `targets`."""

    def to_data(self) -> Data:
        levels = (len(self.edges.offsets) - 1) // len(self.x)
        rows = torch.repeat_interleave(self.edges.lengths.long())
        edge_index = torch.stack([self.edges.indices[1].long(), rows // levels])
        return Data(x=self.x, edge_index=edge_index, edge_type=rows % levels, targets=self.targets)


class _Scratch(threading.local):
    """Each thread's map from graph nodes to subgraph positions. It is all zero between pairs."""

    marks: Ints = np.zeros(0, np.int64)


_scratch = _Scratch()


def extract(
    graph: RatingGraph,
    users: Ints,
    items: Ints,
    levels: Levels,
    device: torch.device,
    *,
    hops: int,
    cap: int,
    statistics: bool,
    edge_dropout: float = 0.0,
    seed: int = 0,
) -> Subgraphs:
    """Keep at most `cap` users and `cap` items a hop, drawn by a hash of the pair and `seed`."""
    first_item = graph.users.size + 1
    marks = _scratch.marks = padded(_scratch.marks, first_item + graph.items.size + 1)
    x, offsets, columns, targets, target_offsets, target_columns = _extract(
        graph.users.rows,
        graph.items.rows,
        marks[:first_item],
        marks[first_item:],
        users,
        items,
        levels.bounds,
        levels.mean,
        levels.deviation,
        hops,
        cap,
        statistics,
        int(edge_dropout * 2**31),
        seed,
    )
    return Subgraphs(
        x=torch.from_numpy(x).to(device),
        edges=SparseRows(offsets, columns, len(x), device),
        targets=torch.from_numpy(targets).to(device),
        target_edges=SparseRows(target_offsets, target_columns, len(x), device),
    )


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
    drop_below: int,
    seed: int,
) -> tuple[Floats, Ints, Ints, Ints, Ints, Ints]:
    pairs, levels, side = len(users), len(bounds) + 1, 1 + hops * cap
    x = np.zeros((pairs * 2 * side, 2 * hops + 2 + STATISTICS * statistics), np.float32)
    offsets = np.zeros(pairs * 2 * side * levels + 2, np.int32)
    columns: Ints = np.empty(pairs * 2 * side * min(side, 32), np.int32)
    targets = np.empty(2 * pairs, np.int64)
    near_users, near_items = np.empty(side, np.int64), np.empty(side, np.int64)
    hits = np.empty(side + 1, np.int64)
    most = min(side, len(user_marks)) * min(side, len(item_marks))
    edge_users, edge_items = np.empty(most, np.uint32), np.empty(most, np.uint32)
    edge_ratings = np.empty(most, np.float32)
    first = 0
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

        columns = _with_room(columns, offsets[first * levels] + 2 * count)
        rows = offsets[first * levels : (first + size) * levels + 1]
        _sort_into(rows, columns, first, *edges, bounds, drop_below, salt)
        first += size

    target_offsets, target_columns = _rows_of(targets, levels, offsets, columns)
    offsets = offsets[: first * levels + 1]
    return x[:first], offsets, columns[: offsets[-1]], targets, target_offsets, target_columns


@kernel
def _with_room(columns: Ints, length: int) -> Ints:
    if length <= len(columns):
        return columns
    longer = np.empty(2 * length, np.int32)
    for entry in range(len(columns)):
        longer[entry] = columns[entry]
    return longer


@kernel
def _sort_into(
    offsets: Ints,
    columns: Ints,
    first: int,
    users: Ints,
    items: Ints,
    ratings: Floats,
    bounds: Floats,
    drop_below: int,
    salt: int,
) -> None:
    """Counting-sort one subgraph's edges into its CSR rows, in both directions, each dropped by its own draw."""
    levels = np.uint64(len(bounds) + 1)
    ends, edge_levels = offsets[1:], np.zeros(len(ratings), np.uint32)
    for bound in bounds:
        for edge in range(len(ratings)):
            edge_levels[edge] += ratings[edge] > bound
    for edge in range(len(ratings)):
        for head, tail in ((users[edge], items[edge]), (items[edge], users[edge])):
            if not drop_below or mix(salt + head, tail) >= drop_below:
                ends[head * levels + edge_levels[edge]] += 1
    filled = offsets[0]
    for row in range(len(ends)):
        ends[row], filled = filled, filled + ends[row]
    for edge in range(len(ratings)):
        for head, tail in ((users[edge], items[edge]), (items[edge], users[edge])):
            if not drop_below or mix(salt + head, tail) >= drop_below:
                row = head * levels + edge_levels[edge]
                columns[np.uint32(ends[row])] = first + tail
                ends[row] += 1


@kernel
def _rows_of(nodes: Ints, levels: int, offsets: Ints, columns: Ints) -> tuple[Ints, Ints]:
    kept_offsets = np.zeros(len(nodes) * levels + 1, np.int32)
    for row in range(len(nodes) * levels):
        source = nodes[row // levels] * levels + row % levels
        kept_offsets[row + 1] = kept_offsets[row] + offsets[source + 1] - offsets[source]
    kept = np.empty(kept_offsets[-1], np.int32)
    for index in range(len(nodes)):
        shift = offsets[nodes[index] * levels] - kept_offsets[index * levels]
        for entry in range(kept_offsets[index * levels], kept_offsets[(index + 1) * levels]):
            kept[entry] = columns[entry + shift]
    return kept_offsets, kept
