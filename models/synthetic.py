"""Generated ratings with real structure: genres, tastes, biases and long-tailed activity."""

from dataclasses import dataclass

import numpy as np

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.ratings import Ratings


@dataclass(frozen=True)
class World:
    ratings: Ratings
    genres: Ints
    """Each item's main and second genre, [items, 2]. They may be the same."""
    tastes: Floats
    """How much each user likes each genre, [users, genres]."""


def generate(num_users: int, num_items: int, count: int, *, num_genres: int = 8, seed: int = 0) -> World:
    """At most `count` ratings of 1 to 5 stars. Users mostly choose, and rate highly, the genres that they like."""
    rng = np.random.default_rng(seed)
    tastes = rng.standard_normal((num_users, num_genres))
    genres = np.stack([np.arange(num_items) % num_genres, rng.integers(num_genres, size=num_items)], 1)
    quality = rng.normal(0, 0.4, num_items)
    fame = np.exp(rng.normal(quality, 1.0))
    activity = np.exp(rng.normal(0, 0.8, num_users))

    users = rng.choice(num_users, 2 * count, p=activity / activity.sum())
    appetite = np.exp(1.5 * tastes).cumsum(1)
    draws = rng.random(len(users)) * appetite[users, -1]
    chosen = sum(draws > appetite[users, genre] for genre in range(num_genres))
    items = np.zeros(len(users), np.int64)
    for genre in range(min(num_genres, num_items)):
        shelf, rows = np.flatnonzero(genres[:, 0] == genre), chosen == genre
        items[rows] = rng.choice(shelf, np.count_nonzero(rows), p=fame[shelf] / fame[shelf].sum())
    first = np.sort(np.unique(users * num_items + items, return_index=True)[1])[:count]
    users, items = users[first], items[first]

    liking = 0.6 * tastes[users, genres[items, 0]] + 0.35 * tastes[users, genres[items, 1]]
    stars = 3.1 + rng.normal(0, 0.35, num_users)[users] + quality[items] + liking + rng.normal(0, 0.5, len(users))
    return World(Ratings.of(users, items, stars.round().clip(1, 5)), genres, tastes)
