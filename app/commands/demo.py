"""The demo: a generated film catalogue in a database of its own."""

from itertools import product

import numpy as np
from pydantic import SecretStr

from tastegraph.app.domain.descriptions import Edit
from tastegraph.app.domain.values import SECOND, now
from tastegraph.app.settings import Settings
from tastegraph.app.storage import catalogue
from tastegraph.app.storage.database import Database
from tastegraph.app.storage.staged_ratings import StagedRatings
from tastegraph.app.storage.staging import staging
from tastegraph.models.data.scale import Scale
from tastegraph.models.data.synthetic import Traits, generate

TRAINING_SECONDS = 120
"""A limit, which leaves room for a first run to compile its kernels. Training ends once it has nothing to gain."""
OVERRIDES = {"gcmc": {"epochs": 1000}, "igmc": {"epochs": 2}}
"""Longer training gains little on these ratings, and a newcomer is waiting."""

_USERS, _RATINGS = 800, 30_000
_YEAR = 365 * 86_400 * SECOND
_GENRES = {
    "Science fiction": (
        "Orbital Quantum Martian Last Binary Frozen Distant",
        "Signal Colony Engine Horizon Android Voyage Moon",
    ),
    "Romance": (
        "Summer Secret Paris Tender Second Midnight Autumn",
        "Letters Wedding Promise Waltz Kiss Affair Serenade",
    ),
    "Horror": ("Hollow Crawling Pale Buried Screaming Cursed Rotten", "Cellar Doll Asylum Woods Ritual Lodger Crypt"),
    "Comedy": (
        "Accidental Awkward Runaway Borrowed Worst Clumsy Fake",
        "Uncle Holiday Roommate Llama Reunion Butler Intern",
    ),
    "Crime": (
        "Crooked Silent Dirty Velvet Double Cold Harbour",
        "Alibi Heist Witness Ledger Precinct Ransom Informant",
    ),
    "Fantasy": (
        "Ember Enchanted Silver Elder Winged Shattered Thorn",
        "Crown Dragon Grimoire Kingdom Oracle Sword Sorcerer",
    ),
    "Western": (
        "Dusty Lonesome Red Lawless Prairie Iron Desert",
        "Trail Sheriff Canyon Outlaw Saddle Frontier Stagecoach",
    ),
    "Documentary": (
        "Vanishing Hidden Living Wild Changing Deep Ancient",
        "Reef Glacier Hive Rainforest Cities Rivers Savannah",
    ),
}


def demo_settings(settings: Settings) -> Settings:
    """The same keys and device, and none of the user's own database, cache or scale."""
    url = f"sqlite:///{settings.make_home() / 'demo.db'}"
    return settings.model_copy(update={"database_url": SecretStr(url), "redis_url": None, "scale": Scale(1, 5)})


def fill(database: Database) -> None:
    genres, rng = list(_GENRES), np.random.default_rng(0)
    shelves = [
        rng.permutation([f"The {a} {b}" for a, b in product(*map(str.split, words))]) for words in _GENRES.values()
    ]
    titles = np.stack(shelves, 1).ravel().tolist()
    world = generate(_USERS, len(titles), _RATINGS, traits=Traits(num_genres=len(genres)))
    films = (
        Edit(
            f"film-{index + 1}",
            {"title": f"{title} (generated)", "categories": [genres[g] for g in dict.fromkeys(pair)]},
        )
        for index, (title, pair) in enumerate(zip(titles, world.genres.tolist(), strict=True))
    )
    catalogue.edit(database, catalogue.ITEMS, films, now())
    ratings = world.ratings
    times = now() - np.sort(rng.integers(_YEAR // SECOND, size=len(ratings)))[::-1] * SECOND
    columns = (column.tolist() for column in (ratings.users, ratings.items, ratings.values, times))
    rows = (
        (line, f"user-{user + 1}", f"film-{item + 1}", rating, time)
        for line, (user, item, rating, time) in enumerate(zip(*columns, strict=True))
    )
    with staging(database) as stage:
        stage.parts.append(StagedRatings(stage, rows))


def invitation(settings: Settings, url: str) -> str:
    curl = 'curl -H "Authorization: Bearer $TASTEGRAPH_API_KEY"' if settings.api_key else "curl"
    return f"""
The demo's films, users and ratings are generated, and live apart from your data in {settings.home / "demo.db"}.
Once the server says that it is running, try:

  {curl} '{url}/recommend/user-1?k=5'
  {curl} '{url}/predict?user=user-1&item=film-1'
  {curl} {url}/ratings -H 'Content-Type: application/json' -d '{{"user": "me", "item": "film-3", "rating": 5}}'
  {curl} '{url}/recommend/me?k=5'

Every route is described at {url}/docs
"""
