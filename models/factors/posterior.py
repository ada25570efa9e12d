"""A node's Gaussian posterior in the factor model, given the other side's vectors: a Bayesian linear regression.

Each rating of node `u` gives a row `a_v = [1, x_v[1:]]` and a target `t_v = y_uv - x_v[0]`, weighted by the other
node's precision `w_v`. With the node's own precision `lambda`, and a prior of mean `m` and precision `P_0`:

    P = P_0 + lambda sum_v w_v a_v a_v^T        mean = P^-1 (P_0 m + lambda sum_v w_v t_v a_v)

The width of all vectors is the rank plus one.
"""

import numpy as np

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.data.graph import Rows
from tastegraph.models.kernels.compiling import loose_kernel

_BLOCK = 96
"""Ratings multiplied at once: few enough that BLAS starts no threads of its own."""
_FLOATS_AT_ONCE = 2**16


def groups(count: int, width: int) -> list[slice]:
    """So many nodes, cut into groups whose `products` stay in the cache."""
    step = max(_FLOATS_AT_ONCE // (width + 1) ** 2, 1)
    return [slice(start, start + step) for start in range(0, count, step)]


@loose_kernel
def products(rows: Rows, nodes: Ints, moments: tuple[float, float], others: Floats, other_precision: Floats) -> Floats:
    """[nodes, width + 1, width + 1]: `sum_v w_v [a_v, t_v] [a_v, t_v]^T` over each node's ratings.

    The last column is the target, so one product gives the Gram matrix, the right side and the sum of squares.
    """
    width, last = others.shape[1], len(others) - 1
    block, sums = np.empty((_BLOCK, width + 1), np.float32), np.zeros((len(nodes), width + 1, width + 1))
    product, flat_sums = np.empty((width + 1, width + 1), np.float32), sums.reshape(len(nodes), (width + 1) ** 2)
    flat_product = product.reshape(-1)
    for index, node in enumerate(nodes):
        end = rows.start[node] + rows.degree[node]
        for start in range(rows.start[node], end, _BLOCK):
            part = block[: min(_BLOCK, end - start)]
            for edge in range(len(part)):
                other = min(rows.neighbours[start + edge], last)
                root = np.sqrt(other_precision[other])
                for k in range(width):
                    block[edge, k] = root * others[other, k]
                block[edge, 0] = root
                block[edge, width] = root * ((rows.values[start + edge] - moments[0]) / moments[1] - others[other, 0])
            np.dot(part.T, part, product)
            for k in range(len(flat_product)):
                flat_sums[index, k] += flat_product[k]
    return sums


@loose_kernel
def posterior(
    all_sums: Floats, own_precision: Floats, priors: Floats, prior_precision: Floats, noise: Floats
) -> tuple[Floats, Floats, Floats]:
    """From each node's `products`: its mean, a draw, and the draw's `sum_v w_v (t_v - a_v . draw)^2`.

    With the Cholesky factor `P = L L^T`, the draw is `mean + L^-T noise`. `priors`, `noise`, the means and the draws
    are [nodes, width].
    """
    count, width = priors.shape
    means, draws, squares = np.empty((count, width), np.float32), np.empty((count, width), np.float32), np.empty(count)
    factor, mean, draw = np.empty((width, width)), np.empty(width), np.empty(width)
    for index in range(count):
        sums = all_sums[index]
        for k in range(width):
            mean[k] = own_precision[index] * sums[width, k]
            for j in range(width):
                mean[k] += prior_precision[k, j] * priors[index, j]
            for j in range(k + 1):
                left = own_precision[index] * sums[k, j] + prior_precision[k, j]
                for earlier in range(j):
                    left -= factor[k, earlier] * factor[j, earlier]
                factor[k, j] = np.sqrt(max(left, 1e-6)) if j == k else left / factor[j, j]
            for j in range(k):
                mean[k] -= factor[k, j] * mean[j]
            mean[k] /= factor[k, k]
            draw[k] = mean[k] + noise[index, k]
        for k in range(width - 1, -1, -1):
            mean[k], draw[k] = mean[k] / factor[k, k], draw[k] / factor[k, k]
            for j in range(k):
                mean[j] -= factor[k, j] * mean[k]
                draw[j] -= factor[k, j] * draw[k]

        error = sums[width, width]
        for k in range(width):
            means[index, k], draws[index, k] = mean[k], draw[k]
            error -= 2 * draw[k] * sums[width, k]
            for j in range(width):
                error += draw[k] * sums[k, j] * draw[j]
        squares[index] = abs(error)
    return means, draws, squares
