"""Both models written the plain way: scipy slicing, `Batch` and stock torch-geometric layers.

These are the baselines of the speed benchmark and the oracles of the tests. Each takes its weights from the
fast network, and shares no computation with it.
"""

import copy

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.data import Batch, Data
from torch_geometric.nn import MessagePassing, RGCNConv
from torch_geometric.utils import degree

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.data.graph import Nodes
from tastegraph.models.data.levels import Levels
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.gcmc.encoder import Encoder
from tastegraph.models.gcmc.network import GCMC
from tastegraph.models.igmc.config import IGMCConfig
from tastegraph.models.igmc.network import SubgraphNetwork


class StockExtractor:
    def __init__(self, ratings: Ratings, nodes: Nodes, levels: Levels, config: IGMCConfig) -> None:
        # Entries are row numbers from 1, so that a rating of zero is still an entry.
        entries = np.arange(1, len(ratings) + 1), (ratings.users, ratings.items)
        self._by_user = sparse.csr_array(entries, (nodes.num_users, nodes.num_items))
        self._by_item = self._by_user.T.tocsr()
        self._z = (ratings.values - levels.mean) / levels.deviation
        self._level = levels.of(ratings.values)
        self._degrees = np.diff(self._by_user.indptr), np.diff(self._by_item.indptr)
        self._totals = (
            np.bincount(ratings.users, self._z, nodes.num_users),
            np.bincount(ratings.items, self._z, nodes.num_items),
        )
        self._config, self._rng = config, np.random.default_rng(0)

    def batch(self, users: Ints, items: Ints) -> Batch:
        return Batch.from_data_list([self.subgraph(user, item) for user, item in zip(users, items, strict=True)])

    def subgraph(self, user: int, item: int) -> Data:
        user_hops, item_hops = [np.array([user])], [np.array([item])]
        for _ in range(self._config.hops):
            new_users = self._beyond(self._by_item, item_hops[-1], user_hops)
            item_hops.append(self._beyond(self._by_user, user_hops[-1], item_hops))
            user_hops.append(new_users)
        users, items = np.concatenate(user_hops), np.concatenate(item_hops)
        block = self._by_user[users][:, items].tocoo()
        is_target = (block.row == 0) & (block.col == 0)
        heads, tails, rows = block.row[~is_target], block.col[~is_target] + len(users), block.data[~is_target] - 1

        labels = np.concatenate(
            [
                np.full(len(nodes), 2 * hop + side)
                for side, hops in enumerate((user_hops, item_hops))
                for hop, nodes in enumerate(hops)
            ]
        )
        x = np.eye(2 * self._config.hops + 2)[labels]
        if self._config.node_statistics:
            hidden = self._z[block.data[is_target] - 1]
            x = np.hstack([x, self._statistics(users, items, heads, tails, self._z[rows], hidden)])
        return Data(
            x=torch.from_numpy(x).float(),
            edge_index=torch.from_numpy(np.stack([np.r_[heads, tails], np.r_[tails, heads]])).long(),
            edge_type=torch.from_numpy(np.tile(self._level[rows], 2)),
        )

    def _beyond(self, matrix: sparse.csr_array, fringe: Ints, seen: list[Ints]) -> Ints:
        reached = np.concatenate([matrix.indices[matrix.indptr[n] : matrix.indptr[n + 1]] for n in fringe] or seen)
        found, cap = np.setdiff1d(reached, np.concatenate(seen)), self._config.max_nodes_per_hop
        return found if len(found) <= cap else self._rng.choice(found, cap, replace=False)

    def _statistics(self, users: Ints, items: Ints, heads: Ints, tails: Ints, z: Floats, hidden: Floats) -> Floats:
        counts = np.r_[self._degrees[0][users], self._degrees[1][items]]
        totals = np.r_[self._totals[0][users], self._totals[1][items]]
        counts[[0, len(users)]] -= len(hidden)
        totals[[0, len(users)]] -= hidden.sum()
        bias = totals / (counts + 3)
        residuals, rated = np.zeros((2, len(users), len(items)))
        residuals[heads, tails - len(users)] = z - bias[heads] - bias[tails]
        rated[heads, tails - len(users)] = 1
        compared = np.vstack([_compare(residuals, rated), _compare(residuals.T, rated.T)])
        return np.column_stack([bias, (np.log1p(counts) - 3) / 2, compared])


def _compare(residuals: Floats, rated: Floats) -> Floats:
    """The inputs of the nodes along the rows. Row 0 is their target, and column 0 the opposite one."""
    own_offset, opposite_offset = (
        line.sum() / (seen.sum() + 3) for line, seen in ((residuals[0], rated[0]), (residuals[:, 0], rated[:, 0]))
    )
    target, toward = residuals[0] - own_offset * rated[0], residuals[:, 0] - opposite_offset * rated[:, 0]
    squares, overlap = residuals**2 @ rated[0], rated @ rated[0]
    agreement = residuals @ target / (np.sqrt(squares * (rated @ target**2)) + 5)
    inputs = np.column_stack([toward, 4 * agreement, 4 * agreement * toward, np.log1p(overlap) / 2])
    weight = 0.5 + np.abs(agreement) @ rated[:, 0]
    spread = np.log((squares[0] + 3) / (overlap[0] + 3))
    inputs[0] = 4 * own_offset, spread, 4 * agreement @ toward / weight, np.log(weight) / 2
    return inputs


class StockIGMC(nn.Module):
    def __init__(self, fast: SubgraphNetwork, num_levels: int) -> None:
        super().__init__()
        config = self._config = fast.config
        aggr = "mean" if config.aggregate == "mean" else "add"
        self.convs = nn.ModuleList(
            RGCNConv(conv.in_channels, config.hidden, num_levels, config.num_bases, aggr=aggr) for conv in fast.convs
        )
        self.convs.load_state_dict(fast.convs.state_dict())
        self.mlp = copy.deepcopy(fast.mlp)

    def forward(self, batch: Batch) -> Tensor:
        states = [batch.x]
        for conv in self.convs:
            out = conv(states[-1], batch.edge_index, batch.edge_type)
            if self._config.aggregate == "scaled_sum":
                own = states[-1] @ conv.root + conv.bias
                out = own + (out - own) / degree(batch.edge_index[1], len(out)).clamp(min=1).sqrt()[:, None]
            states.append(out.tanh())
        joined = torch.cat(states, 1)
        ratings: Tensor = self.mlp(torch.cat([joined[batch.x[:, 0] == 1], joined[batch.x[:, 1] == 1]], 1))
        return ratings.squeeze(1)


class _StockEncoder(MessagePassing):  # type: ignore[misc]
    def __init__(self, fast: Encoder) -> None:
        super().__init__(aggr="add")
        self.fast = copy.deepcopy(fast)

    def forward(self, edge_index: Tensor, levels: Tensor, size: int, features: Tensor | None) -> Tensor:
        config = self.fast.config
        weights = self.fast.messages.cumsum(1) if config.ordinal_sharing else self.fast.messages
        sources, heads = edge_index
        norm = 1 / degree(heads, size)[heads]
        if config.normalisation == "symmetric":
            norm = (norm / degree(sources, len(weights))[sources]).sqrt()
        if self.training:
            heard = (torch.rand(len(weights), device=weights.device) >= (config.node_dropout or 0))[sources]
            norm = norm * degree(heads, size)[heads] / degree(heads[heard], size)[heads]
            edge_index, levels, norm = edge_index[:, heard], levels[heard], norm[heard]
        parts = [
            self.propagate(edge_index[:, levels == r], x=(x, None), norm=norm[levels == r], size=(len(x), size))
            for r, x in enumerate(weights.unbind(1))
        ]
        hidden = (torch.cat(parts, 1) if config.accumulate == "stack" else torch.stack(parts).sum(0)).relu()
        if self.fast.side and features is not None:
            hidden = torch.cat([hidden, (features @ self.fast.side.weight + self.fast.side.bias).relu()], 1)
        embeddings: Tensor = self.fast.dense(functional.dropout(hidden, config.dropout or 0, self.training))
        return embeddings

    def message(self, x_j: Tensor, norm: Tensor) -> Tensor:
        return x_j * norm[:, None]


class StockGCMC(nn.Module):
    def __init__(
        self, fast: GCMC, ratings: Ratings, features: tuple[Tensor | None, Tensor | None] = (None, None)
    ) -> None:
        super().__init__()
        self.bases, self.comp = nn.Parameter(fast.bases.detach().clone()), nn.Parameter(fast.comp.detach().clone())
        self.user_encoder, self.item_encoder = _StockEncoder(fast.user_encoder), _StockEncoder(fast.item_encoder)
        self._edges = torch.from_numpy(np.stack([ratings.users, ratings.items])).to(fast.comp.device)
        self.levels = torch.from_numpy(fast.levels.of(ratings.values)).to(fast.comp.device)
        self._sizes, self._features = fast.sizes, features

    def forward(self) -> Tensor:
        """Logits, [ratings, levels]."""
        users = self.user_encoder(self._edges.flip(0), self.levels, self._sizes[0], self._features[0])
        items = self.item_encoder(self._edges, self.levels, self._sizes[1], self._features[1])
        rated = items.index_select(0, self._edges[1])
        products = [((users @ basis).index_select(0, self._edges[0]) * rated).sum(1) for basis in self.bases]
        return torch.stack(products, 1) @ self.comp.T
