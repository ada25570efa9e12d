"""Generated ratings with real structure: genres, tastes, biases and long-tailed activity."""

from dataclasses import dataclass

import numpy as np

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.data.ratings import Ratings


@dataclass(frozen=True)
class Traits:
    """What kind of audience it is. The first five are deviations of the parts of an opinion."""

    user_bias: float = 0.35
    item_bias: float = 0.4
    genre_taste: float = 0.7
    other_taste: float = 0.2
    noise: float = 0.5
    num_genres: int = 8
    num_factors: int = 4
    selectivity: float = 1.5
    """How strongly users choose the genres that they like."""
    activity_spread: float = 0.8
    popularity_spread: float = 1.0
    popularity_from_quality: float = 0.4
    strictness_from_activity: float = 0.0
    user_scale_spread: float = 0.0
    """How much users differ in how far their ratings swing."""


@dataclass(frozen=True)
class World:
    opinions: Ratings
    """Continuous, around zero."""
    genres: Ints
    """Each item's main and second genre, [items, 2]. They may be the same."""
    tastes: Floats
    """How much each user likes each genre, [users, genres]."""

    @property
    def ratings(self) -> Ratings:
        """The opinions as 1 to 5 stars."""
        opinions = self.opinions
        return Ratings.of(opinions.users, opinions.items, (3.1 + opinions.values).round().clip(1, 5))


def generate(num_users: int, num_items: int, count: int, *, seed: int = 0, traits: Traits | None = None) -> World:
    """At most `count` ratings, each `user_bias + user_scale (item_bias + genre taste + factors + noise)`."""
    rng, traits = np.random.default_rng(seed), traits or Traits()
    tastes = rng.standard_normal((num_users, traits.num_genres))
    genres = np.stack([np.arange(num_items) % traits.num_genres, rng.integers(traits.num_genres, size=num_items)], 1)
    quality, activity = rng.standard_normal(num_items), rng.standard_normal(num_users)
    popularity = np.exp(rng.normal(traits.popularity_from_quality * quality, traits.popularity_spread))

    users = rng.choice(num_users, 2 * count, p=_shares(np.exp(traits.activity_spread * activity)))
    cumulative_odds = np.exp(traits.selectivity * tastes).cumsum(1)
    draws = rng.random(len(users)) * cumulative_odds[users, -1]
    chosen = sum(draws > cumulative_odds[users, genre] for genre in range(traits.num_genres))
    items = np.zeros(len(users), np.int64)
    for genre in range(min(traits.num_genres, num_items)):
        of_genre, rows = np.flatnonzero(genres[:, 0] == genre), chosen == genre
        items[rows] = rng.choice(of_genre, np.count_nonzero(rows), p=_shares(popularity[of_genre]))
    first = np.sort(np.unique(users * num_items + items, return_index=True)[1])[:count]
    users, items = users[first], items[first]

    genre_taste = 0.87 * tastes[users, genres[items, 0]] + 0.5 * tastes[users, genres[items, 1]]
    other_taste = np.zeros(len(users))
    for strength in np.sqrt(_shares(1 / np.arange(1, traits.num_factors + 1))):
        other_taste += strength * rng.standard_normal(num_users)[users] * rng.standard_normal(num_items)[items]
    reaction = traits.item_bias * quality[items] + traits.genre_taste * genre_taste + traits.other_taste * other_taste
    reaction += rng.normal(0, traits.noise, len(users))
    user_bias = traits.user_bias * rng.normal(-traits.strictness_from_activity * activity, 1)
    user_scale = np.exp(rng.normal(0, traits.user_scale_spread, num_users))
    return World(Ratings.of(users, items, user_bias[users] + user_scale[users] * reaction), genres, tastes)


def _shares(weights: Floats) -> Floats:
    shares: Floats = weights / weights.sum()
    return shares
