"""Fitting affinity by EASE: Steck, "Embarrassingly Shallow Autoencoders for Sparse Data", 2019.

With `X` the [users, items] matrix of who rated what, the [items, items] weights `B` minimise
`|X - X B|^2 + |L^(1/2) B|^2` with a zero diagonal, where `L` is a diagonal of penalties. In closed form:

    B = -P / diag(P) off the diagonal        P = (X^T X + L)^-1

A catalogue too large for that inverse is cut into groups of related items, and each group's rows come from an exact
EASE over the group and the items that are most often rated with it. A few SVD factors stand in for the many small
weights that are not kept, those between blocks above all.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from scipy import sparse

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.config import ListConfig
from tastegraph.models.data.graph import Nodes
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.kernels.top_k import top, top_with_hashed_ties
from tastegraph.models.lists.affinity import Affinity
from tastegraph.models.optimisation.budget import Budget
from tastegraph.models.optimisation.loop import single_threaded_workers

_ACTIVITY_DAMPING = 0.125
_RELATIVE_PENALTY = 1.5
"""Added in proportion to an item's count, as dropout would. It also keeps float32 positive definite."""
_SVD_RANK, _SVD_RANK_IN_BLOCKS = 16, 8
"""Each costs every list a pass over the catalogue, so a large one has fewer."""
_WEIGHT_EXPONENT, _NEGATIVE_SHARE = 0.15, 0.7
_GROUP_SHARE = 4
"""A group is at most this fraction of its block; the rest is context."""
_MOST_WEIGHTS = 10_000_000
_DENSE_ABOVE = 0.02
_USERS_AT_ONCE = 4096
_BLOCKS_AT_ONCE = 8
"""Each copies its items' ratings, so memory would otherwise grow with the number of cores."""


class EASE:
    def __init__(self, ratings: Ratings, nodes: Nodes, config: ListConfig) -> None:
        # Busy users count a little less for each item, or they would decide every weight.
        activity = np.bincount(ratings.users)
        entries = (activity[ratings.users] / activity[activity > 0].mean()) ** -_ACTIVITY_DAMPING
        shape = nodes.num_users, nodes.num_items
        self._by_user = sparse.csr_array((entries.astype(np.float32), (ratings.users, ratings.items)), shape)
        self._by_item = self._by_user.T.tocsr()
        self._degree = np.diff(self._by_item.indptr)
        self._rated = np.flatnonzero(self._degree)
        self._config = config
        self._exact = len(self._rated) <= config.exact_items
        # Nearly every block holds most of the popular items, and their counts are nearly all of the work.
        self._head = self._rated if self._exact else top(self._degree.astype(float), config.block_items)
        self._head_gram = self._gram_of(self._head)
        self._place_in_head = np.full(nodes.num_items, -1)
        self._place_in_head[self._head] = np.arange(len(self._head))
        self._groups = [self._rated] if self._exact else self._related_groups()
        self.reached = 0.0
        """The share of the ratings that belong to the items which the latest `fit` had time for."""

    def fit(self, penalty: float, budget: Budget) -> Affinity:
        """Popular groups come first. Items that the budget does not reach keep no row."""
        svd_factors, parts = self._svd_factors, []

        def solve(group: Ints) -> tuple[Floats, Ints, Ints] | None:
            return self._strongest(group, penalty) if group is self._groups[0] or budget.left > 0 else None

        with single_threaded_workers(_BLOCKS_AT_ONCE) as (pool, _):
            for part in filter(None, (map if self._exact else pool.map)(solve, self._groups)):
                parts.append(part)
                budget.report(len(parts) / len(self._groups))
        weights, sources, targets = map(np.concatenate, zip(*parts, strict=True))
        self.reached = float(self._degree[np.unique(sources)].sum() / self._degree.sum())
        matrix = sparse.csr_array((weights, (sources, targets)), (len(self._degree),) * 2)
        matrix.eliminate_zeros()
        matrix.sort_indices()
        return Affinity(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data, svd_factors)

    def for_ranking(self, affinity: Affinity, power: float) -> Affinity:
        """Undo what the penalty does to a ranking: it flattens the strongest weights, and overrates popular items.

        The weights towards each item are weakened by a `power` of its popularity.
        """
        sizes = np.abs(affinity.weights)
        weights = affinity.weights * sizes**_WEIGHT_EXPONENT
        weights *= sizes.sum() / (np.abs(weights).sum() or 1)
        weights[weights < 0] *= _NEGATIVE_SHARE
        usual = np.exp(np.average(np.log1p(self._degree), weights=self._degree))
        factors = (((self._degree + 1) / usual) ** -power).astype(np.float32)
        return replace(affinity, weights=weights * factors[affinity.targets])

    @cached_property
    def _svd_factors(self) -> Floats:
        """[2, rank, items]: the leading right singular vectors of the normalised `X`, by subspace iteration.

        They come divided by each item's `(degree + 1)^(1/4)`, and multiplied by it.
        """
        count = _SVD_RANK if self._exact else _SVD_RANK_IN_BLOCKS
        popularity = (self._degree + 1).astype(np.float32)[:, None] ** 0.25
        activity = np.maximum(self._by_user.power(2).sum(1), 1)[:, None]
        basis = np.random.default_rng(0).standard_normal((len(self._degree), 3 * count), np.float32)
        for _ in range(6):
            previous = np.linalg.qr(basis).Q
            basis = self._by_item @ (self._by_user @ (previous / popularity) / activity) / popularity
        leading = previous @ np.linalg.eigh(previous.T @ basis).eigenvectors[:, -count:]
        return np.ascontiguousarray([(leading / popularity).T, (leading * popularity).T], np.float32)

    def _strongest(self, group: Ints, penalty: float) -> tuple[Floats, Ints, Ints]:
        """The weights that a group's items keep, with their sources and targets."""
        block, gram = (group, self._head_gram.clone()) if self._exact else self._block_around(group)
        own = np.flatnonzero(np.isin(block, group))
        rows = _solve(gram, penalty)[slice(None) if self._exact else own]
        kept = min(self._config.neighbours, max(_MOST_WEIGHTS // len(self._rated), 16), len(block))
        columns = rows.abs().topk(kept, sorted=False).indices
        return rows.gather(1, columns).numpy().ravel(), np.repeat(block[own], kept), block[columns.numpy().ravel()]

    def _block_around(self, group: Ints) -> tuple[Ints, torch.Tensor]:
        """A group and its context, with the items of the head first, and their co-rating counts."""
        block = np.concatenate([group, self._context(group)])
        block = block[np.argsort(self._place_in_head[block] < 0, kind="stable")]
        places = torch.from_numpy(self._place_in_head[block])
        split, gram = int((places >= 0).sum()), torch.empty(len(block), len(block))
        gram[:split, :split] = self._head_gram.index_select(0, places[:split]).index_select(1, places[:split])
        gram[split:] = torch.from_numpy((self._by_item[block[split:]] @ self._by_item[block].T).toarray())
        gram[:split, split:] = gram[split:, :split].T
        return block, gram

    def _gram_of(self, block: Ints) -> torch.Tensor:
        """Co-rating counts. Users who rated much of the block go through dense products, which are faster."""
        columns = self._by_item[block].T.tocsr()
        heavy = np.diff(columns.indptr) > _DENSE_ABOVE * len(block)
        light, dense = columns[~heavy], columns[heavy]
        gram = torch.from_numpy((light.T @ light).toarray(order="C"))
        for start in range(0, dense.shape[0], _USERS_AT_ONCE):
            part = torch.from_numpy(dense[start : start + _USERS_AT_ONCE].toarray())
            gram.addmm_(part.T, part)
        return gram

    def _context(self, group: Ints) -> Ints:
        members = self._by_item[group]
        raters = sparse.csr_array(self._degree[None, group].astype(np.float32) ** -0.5) @ members
        co_ratings = (raters @ self._by_user).tocoo()
        outside = ~np.isin(co_ratings.col, group)
        items = co_ratings.col[outside]
        similarity = co_ratings.data[outside] / np.sqrt(self._degree[items])
        chosen: Ints = items[top_with_hashed_ties(similarity, self._config.block_items - len(group), int(group[0]))]
        return chosen

    def _related_groups(self) -> list[Ints]:
        """Embed items by smoothing random vectors over the graph, then halve the catalogue again and again."""
        by_item = self._by_item[self._rated]
        activity = np.maximum(np.diff(self._by_user.indptr), 1).astype(np.float32)[:, None]
        embeddings = np.random.default_rng(0).standard_normal((len(self._rated), 16), np.float32)
        for _ in range(3):
            embeddings = by_item @ (by_item.T @ embeddings / activity)
            embeddings /= self._degree[self._rated, None]
            embeddings -= embeddings.mean(0)
            embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True) + 1e-12
        groups = _halves(self._rated, embeddings, max(self._config.block_items // _GROUP_SHARE, 1))
        return sorted(groups, key=lambda group: -self._degree[group].sum())


def _halves(items: Ints, embeddings: Floats, size: int) -> list[Ints]:
    """Groups of at most `size` items, by splitting again and again along the first principal component."""
    if len(items) <= size:
        return [items]
    first_component = np.linalg.eigh(np.cov(embeddings.T)).eigenvectors[:, -1]
    # Cut between whole groups, so that all come out nearly full.
    groups = -(-len(items) // size)
    halves = np.split(np.argsort(embeddings @ first_component, kind="stable"), [len(items) * (groups // 2) // groups])
    return [group for half in halves for group in _halves(items[half], embeddings[half], size)]


def _solve(gram: torch.Tensor, penalty: float) -> torch.Tensor:
    """`B`, from `gram = X^T X` and `L = penalty I + _RELATIVE_PENALTY diag(gram)`. Overwrites `gram`."""
    gram.diagonal().mul_(1 + _RELATIVE_PENALTY).add_(penalty)
    precision = torch.cholesky_inverse(torch.linalg.cholesky(gram))
    return precision.div_(-precision.diagonal().clone()).fill_diagonal_(0)
