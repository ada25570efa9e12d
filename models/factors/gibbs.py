"""Gibbs sampling of the factor model. Every hyperparameter is sampled too, so nothing needs tuning.

With `y` a rating in standard units, each `x` a node's [rank + 1] bias and factors, and Gamma(shape, rate):

    y_uv     ~ Normal(x_u[0] + x_v[0] + x_u[1:] . x_v[1:], 1 / (tau lambda_u lambda_v))
    x_u      ~ Normal(f_u W, diag(1 / alpha))        f_u: [inputs], W: [inputs, rank + 1], alpha: [rank + 1]
    W[j, k]  ~ Normal(0, 1 / beta[group of j, k])
    lambda_u ~ Gamma(nu / 2, nu / 2)                 tau ~ Gamma(1, 1)
    alpha    ~ Gamma(1, _VECTOR_RATE)                beta ~ Gamma(1, _WEIGHT_RATE)

Items have their own `W`, `alpha`, `beta` and `nu`. The inputs `f_u` come in five groups: a constant, the log degree,
the rated nodes as in SVD++ (each `1 / sqrt(degree)`), features, and links. Every conditional is conjugate.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from scipy import sparse

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.data.graph import RatingGraph, Side
from tastegraph.models.data.levels import Levels
from tastegraph.models.data.side_information import Vocabulary
from tastegraph.models.factors.config import FactorsConfig
from tastegraph.models.factors.network import OWN_COLUMNS, Factors, FactorSide, degree_input
from tastegraph.models.factors.posterior import groups, posterior, products
from tastegraph.models.factors.scorer import FoldIn
from tastegraph.models.kernels.compiling import loose_kernel
from tastegraph.models.optimisation.budget import Budget

_BURN_IN = 0.2
_FEWEST_WARM_UP_SWEEPS = 5
"""A new chain's first samples are poor, so up to half of a short run is dropped."""
_VECTOR_RATE, _WEIGHT_RATE = 0.05, 0.02
"""The rates of the Gamma priors on the precisions of vectors and of the prior's weights."""
_COLD_PENALTY = 5.0

_Map = Callable[..., Iterator[Any]]


class Sampler:
    """One chain. A second `run`, on a graph with more ratings, carries on from where the first stopped."""

    def __init__(self, config: FactorsConfig, levels: Levels, graph: RatingGraph, rng: np.random.Generator) -> None:
        rated = np.count_nonzero(graph.users.degree) + np.count_nonzero(graph.items.degree)
        self._rank = config.rank or int(np.clip(graph.count / rated / 2, 8, 48))
        self._moments, self._rng, self._noise_precision = (levels.mean, levels.deviation), rng, 1.5
        self._users = _Chain(graph.users, graph.items.size, self._rank + 1, config.user_noise_prior, *rng.spawn(1))
        self._items = _Chain(graph.items, graph.users.size, self._rank + 1, config.item_noise_prior, *rng.spawn(1))
        self._swept = 0
        self.cut_short = False
        """Whether the clock ended the latest run before half of its sweeps."""

    def run(self, graph: RatingGraph, sweeps: int, budget: Budget) -> Factors:
        """The posterior mean, over the sweeps after the burn-in.

        A sweep draws the users, the items, both priors, and then from the errors `e` of all `n` ratings
        `tau ~ Gamma(1 + n / 2, 1 + sum lambda_u lambda_v e_uv^2 / 2)`.
        """
        chains = users, items = self._users, self._items
        users.attach(graph.users)
        items.attach(graph.items)
        started, seconds, done, sweep = time.monotonic(), max(0.9 * budget.left, 1e-9), 0.0, 0
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            each: _Map = pool.map if torch.get_num_threads() > 1 else map
            while done < 1:
                users.draw_nodes(items, self._noise_precision, self._moments, each)
                error = items.draw_nodes(users, self._noise_precision, self._moments, each)
                list(each(_Chain.draw_prior, chains))
                self._noise_precision = self._rng.gamma(1 + graph.count / 2, 1 / (1 + error / 2))
                sweep, self._swept = sweep + 1, self._swept + 1
                done = min(max(sweep / sweeps, (time.monotonic() - started) / seconds), 1.0)
                if done > (_BURN_IN if self._swept > _FEWEST_WARM_UP_SWEEPS else 0.5):
                    self._keep_sample()
                budget.report(done)
        self.cut_short = sweep < sweeps / 2

        sizes = [graph.users.size, graph.items.size]
        model = Factors(self._rank, list(self._moments), sizes, [chain.vocabulary for chain in chains])
        users.write(model.users, self._noise_precision)
        items.write(model.items, 1.0)
        for own, other, side in ((model.users, model.items, graph.users), (model.items, model.users, graph.items)):
            rated = np.flatnonzero(side.degree)
            folded = FoldIn(own, other, side, model.moments).compute(rated)
            own.offsets[rated] = own.vectors[rated] - torch.from_numpy(folded)
        return model

    def _keep_sample(self) -> None:
        """Samples differ by a rotation that predicts the same. Undo it, or their mean would cancel out.

        This is the orthogonal Procrustes problem: the rotation is `U V^T`, where `U S V^T` is the `cross_product`.
        """
        chains, rotation = (self._users, self._items), np.eye(self._rank + 1, dtype=np.float32)
        if self._users.kept:
            left, _, right = torch.linalg.svd(sum(chain.cross_product() for chain in chains)[1:, 1:])  # type: ignore[index]
            rotation[1:, 1:] = (left @ right).numpy()
        for chain in chains:
            chain.keep(torch.from_numpy(rotation))


class _Chain:
    """One side's current sample, and the sums of the samples kept."""

    def __init__(self, side: Side, sources: int, width: int, nu: float, rng: np.random.Generator) -> None:
        self._sources, self._nu, self._rng = sources, nu, rng
        self.vocabulary = Vocabulary.fit(side.information)
        self._features = self.vocabulary.encode(side.information, np.arange(side.size if self.vocabulary.width else 0))
        links = self.vocabulary.link_width
        self._groups = np.repeat(np.arange(5), [1, 1, sources, self.vocabulary.width - links, links])
        self._group_sums = sparse.csr_array(
            (np.ones(len(self._groups)), (self._groups, np.arange(len(self._groups)))), (5, len(self._groups))
        )
        self.draws = 0.1 * rng.standard_normal((side.size, width), np.float32)
        self.precision = np.ones(side.size, np.float32)
        self._weights = np.zeros((len(self._groups), width), np.float32)
        self._vector_precision = np.full(width, 10, np.float32)
        self._weight_precision = np.full((5, width), 30, np.float32)

    def attach(self, side: Side) -> None:
        self._side, self._rated = side, np.flatnonzero(side.degree)
        self._degree = side.degree[self._rated]
        own = np.stack([np.ones(len(self._rated)), degree_input(self._degree)], 1)
        offsets = np.append(0, self._degree.cumsum()).astype(np.int32)
        places = np.arange(offsets[-1]) + np.repeat(side.rows.start[self._rated] - offsets[:-1], self._degree)
        entries = (
            np.repeat(self._degree.astype(np.float32) ** -0.5, self._degree),
            side.rows.neighbours[places],
            offsets,
        )
        linked = sparse.csr_array(entries, (len(self._rated), self._sources))
        features = [self._features[self._rated]] if self.vocabulary.width else []
        inputs = sparse.hstack([sparse.csr_array(own), linked, *features], "csr", np.float32)
        self._by_input, self._priors = inputs.T.tocsr(), inputs @ self._weights
        self._sums: dict[str, torch.Tensor] = {}
        self.kept = 0

    def draw_nodes(self, other: "_Chain", noise_precision: float, moments: tuple[float, float], each: _Map) -> float:
        """Draw this side given the other, and return `sum lambda_u lambda_v e_uv^2`.

        Each `x_u` comes from its `posterior`, and then
        `lambda_u ~ Gamma((nu + degree) / 2, (nu + sum_v tau lambda_v e_uv^2) / 2)`.
        """
        rng, rated = self._rng, self._rated
        noise = rng.standard_normal(self._priors.shape, np.float32)
        theirs, prior = other.precision * np.float32(noise_precision), np.diag(self._vector_precision)

        def solve(rows: slice) -> tuple[Floats, Floats, Floats]:
            sums = products(self._side.rows, rated[rows], moments, other.draws, theirs)
            return posterior(sums, self.precision[rated[rows]], self._priors[rows], prior, noise[rows])

        parts = each(solve, groups(*self._priors.shape))
        self._means, draws, squares = map(np.concatenate, zip(*parts, strict=True))
        self.draws[rated] = draws
        self.precision[rated] = rng.gamma((self._nu + self._degree) / 2, 2 / (self._nu + squares))
        return float((squares * self.precision[rated]).sum() / noise_precision)

    def draw_prior(self) -> None:
        """Draw `W`, and then its two precisions. It reads nothing of the other side, so both can be drawn at once.

        alpha[k]   ~ Gamma(1 + nodes / 2, _VECTOR_RATE + sum_u (x_u - f_u W)[k]^2 / 2)
        beta[g, k] ~ Gamma(1 + inputs in g / 2, _WEIGHT_RATE + sum_(j in g) W[j, k]^2 / 2)
        """
        rng, draws = self._rng, self.draws[self._rated]
        residuals, noise = draws - self._priors, rng.standard_normal(self._weights.shape, np.float32)
        _sweep(
            self._by_input,
            self._weights,
            residuals,
            self._vector_precision,
            self._weight_precision[self._groups],
            noise,
        )
        self._priors = draws - residuals
        rate = _VECTOR_RATE + np.square(residuals).sum(0, np.float64) / 2
        self._vector_precision[:] = rng.gamma(1 + len(draws) / 2, 1 / rate)
        rate = _WEIGHT_RATE + self._group_sums @ np.square(self._weights) / 2
        self._weight_precision[:] = rng.gamma(1 + self._group_sums.sum(1)[:, None] / 2, 1 / rate)

    def cross_product(self) -> torch.Tensor:
        """[rank + 1, rank + 1]: this sample's vectors against the sum of those kept, weighted by degree."""
        return torch.from_numpy(self._means * self._degree[:, None].astype(np.float32)).T @ self._sums["vectors"]

    def keep(self, rotation: torch.Tensor) -> None:
        self.kept += 1
        for name, value in {
            "vectors": torch.from_numpy(self._means) @ rotation,
            "precision": torch.from_numpy(self.precision[self._rated]),
            "prior_weights": torch.from_numpy(self._weights) @ rotation,
            "prior_precision": rotation.T * torch.from_numpy(self._vector_precision) @ rotation,
        }.items():
            self._sums[name] = self._sums[name].add_(value) if name in self._sums else value

    def write(self, learnt: FactorSide, noise_precision: float) -> None:
        means = {name: total / self.kept for name, total in self._sums.items()}
        learnt.prior_weights, learnt.prior_precision = means["prior_weights"], means["prior_precision"]
        learnt.cold_weights = torch.from_numpy(self._cold_weights(means["vectors"].numpy()))
        learnt.vectors[:] = torch.from_numpy(np.average(means["vectors"].numpy(), 0, self._degree))
        learnt.precision[:] = noise_precision
        learnt.vectors[self._rated], learnt.precision[self._rated] = (
            means["vectors"],
            means["precision"] * noise_precision,
        )

    def _cold_weights(self, vectors: Floats) -> Floats:
        """Ridge regression without the ratings' links, which would take the credit that features must have here.

        A node with no ratings is taken to be like the least active ones.
        """
        columns = np.r_[:OWN_COLUMNS, OWN_COLUMNS + self._sources : len(self._groups)]
        inputs, weights = self._by_input[columns], np.zeros((len(columns), vectors.shape[1]), np.float32)
        residuals, ones = vectors.copy(), np.ones(vectors.shape[1], np.float32)
        for _ in range(50):
            _sweep(inputs, weights, residuals, ones, np.full_like(weights, _COLD_PENALTY), np.zeros_like(weights))
        weights[1] = weights[0] + weights[1] * degree_input(np.quantile(self._degree, [0.05]))
        return weights[1:]


def _sweep(by_input: sparse.csr_array, *state: Floats) -> None:
    _draw_weights(
        by_input.indptr.astype(np.int64), by_input.indices.astype(np.int32, copy=False), by_input.data, *state
    )


@loose_kernel
def _draw_weights(
    offsets: Ints,
    nodes: Ints,
    values: Floats,
    weights: Floats,
    residuals: Floats,
    vector_precision: Floats,
    weight_precision: Floats,
    noise: Floats,
) -> None:
    """Draw each row of `W` given all others, in place. With no noise this is a Gauss-Seidel step.

    With `f` the input's [nodes] values, and `r` column `k` of the residuals `x - f W` without this input's part:

        W[j, k] ~ Normal(alpha[k] (f . r) / p, 1 / p)        p = beta[j, k] + alpha[k] (f . f)
    """
    width = weights.shape[1]
    change = np.empty(width, np.float32)
    for column in range(len(weights)):
        change[:], square = 0, np.float32(0)
        for entry in range(offsets[column], offsets[column + 1]):
            value, node = values[entry], nodes[entry]
            square += value * value
            for k in range(width):
                change[k] += value * residuals[node, k]
        for k in range(width):
            precision = weight_precision[column, k] + vector_precision[k] * square
            mean = vector_precision[k] * (change[k] + square * weights[column, k]) / precision
            change[k] = mean + noise[column, k] / np.sqrt(precision) - weights[column, k]
            weights[column, k] += change[k]
        for entry in range(offsets[column], offsets[column + 1]):
            value, node = values[entry], nodes[entry]
            for k in range(width):
                residuals[node, k] -= value * change[k]
