"""Using the dates of ratings: what is being rated lately is likelier to be rated next.

That is true of films in cinemas and false of a back catalogue, so it is tried on the latest ratings, and used only
where it clearly helps.
"""

from dataclasses import replace

import numpy as np

from tastegraph.models.arrays import Flags, Floats, Ints
from tastegraph.models.data.graph import RatingGraph
from tastegraph.models.data.holdout import Holdout
from tastegraph.models.data.ratings import Ratings

_RECENT = 0.1
_SMOOTHING = 2.0


def _is_recent(times: Ints) -> Flags:
    recent: Flags = times > np.quantile(times, 1 - _RECENT, method="lower")
    return recent


def trends(ratings: Ratings, times: Ints, num_items: int) -> Floats:
    """[items]: `(recent ratings + s) / (expected + s)`, where `s` is the smoothing.

    An item is expected to have the same share of recent ratings as all items together.
    """
    recent = _is_recent(times)
    expected = np.bincount(ratings.items, minlength=num_items) * recent.mean()
    ratios: Floats = (np.bincount(ratings.items[recent], minlength=num_items) + _SMOOTHING) / (expected + _SMOOTHING)
    return ratios.astype(np.float32)


def latest_held_out(holdout: Holdout, ratings: Ratings, times: Ints) -> tuple[Holdout, Floats]:
    """The latest ratings held out in place of random ones, and the trends before them."""
    early = ~_is_recent(times)
    train, latest = ratings[early], ratings[np.random.default_rng(0).permutation(np.flatnonzero(~early))]
    future = replace(holdout, train=train, validation=latest, graph=RatingGraph(train, holdout.nodes))
    return future, trends(train, times[early], holdout.nodes.num_items)
