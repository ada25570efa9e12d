"""Measures of predicted ratings and of lists."""

from collections.abc import Collection, Sequence

import numpy as np

from tastegraph.models.arrays import Flags, Floats


def rmse(predicted: Floats, actual: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(predicted - actual, dtype=np.float64))))


def ndcg(listed: Sequence[object], relevant: Collection[object], k: int = 10) -> float:
    """`sum 1 / log2(1 + rank)` over the relevant items among the first `k`, as a share of the most that it could be.

    Ranks begin at 1. `relevant` must not be empty.
    """
    discounts = 1 / np.log2(np.arange(2, k + 2))
    gain = sum(discounts[rank] for rank, item in enumerate(listed[:k]) if item in relevant)
    return float(gain / discounts[: len(relevant)].sum())


def mae(predicted: Floats, actual: Floats) -> float:
    return float(np.mean(np.abs(predicted - actual), dtype=np.float64))


def recall(listed: Sequence[object], relevant: Collection[object], k: int = 10) -> float:
    return sum(item in relevant for item in listed[:k]) / len(relevant)


def calibration_error(chances: Floats, outcomes: Flags) -> float:
    """Expected calibration error: `sum_bins |sum (chance - outcome)| / n`, over ten equal bins of chance."""
    return float(np.abs(np.bincount(np.minimum(chances * 10, 9).astype(int), chances - outcomes)).sum() / len(chances))


def is_significant(changes: Floats, errors: float) -> bool:
    """A one-sided paired test: whether `mean(changes) > errors std(changes) / sqrt(n)`."""
    return bool(changes.mean() > errors * changes.std() / len(changes) ** 0.5)
