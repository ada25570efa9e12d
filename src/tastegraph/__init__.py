"""Predicted ratings and top-k lists from GC-MC, IGMC and a factor model.

The names here load on first use, so that `tastegraph.models` runs without the service's libraries.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["InvalidInput", "Recommender", "TastegraphError"]

if TYPE_CHECKING:
    from tastegraph.app.errors import InvalidInput, TastegraphError
    from tastegraph.app.recommender import Recommender
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("tastegraph.app.recommender"), name)
