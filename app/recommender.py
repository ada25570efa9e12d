"""The one synchronous door to an installation. Routes, commands, evaluation and Python programs all come through it.

Whatever needs torch is imported on first use, so that importing or exporting a file starts at once.
"""

import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from tastegraph.app.domain import arguments
from tastegraph.app.domain.answers import Explanation, Prediction, Recommendations, Similar
from tastegraph.app.domain.arguments import Frame, Id, Table
from tastegraph.app.domain.fields import NewRating, OneItem, OneUser, Pair, checked
from tastegraph.app.domain.file_options import ExportOptions, ImportOptions
from tastegraph.app.domain.kinds import ExportFormat, FileKind
from tastegraph.app.domain.values import now
from tastegraph.app.errors import InvalidInput, TastegraphError
from tastegraph.app.files import exporting
from tastegraph.app.files.frames import as_file, is_frame
from tastegraph.app.files.importing import Summary, import_file
from tastegraph.app.files.table import Report
from tastegraph.app.settings import Settings
from tastegraph.app.storage import deletion
from tastegraph.app.storage.catalogue import ITEMS, USERS
from tastegraph.app.storage.database import Database
from tastegraph.app.storage.ratings import write_ratings
from tastegraph.app.storage.revisions import read_state
from tastegraph.app.storage.schema import open_database, store_scale_setting
from tastegraph.models.config import ModelName
from tastegraph.models.data.scale import Scale

if TYPE_CHECKING:
    import pyarrow
    from torch_geometric.data import Data, HeteroData

    from tastegraph.app.live.view import View
    from tastegraph.app.serving.requests import Request
    from tastegraph.app.training.checkpoints import ModelVersion
    from tastegraph.models.igmc.network import IGMC

T = TypeVar("T")


def _unreported(done: float) -> None:
    pass


class Recommender:
    """Answers, options and errors are those of the HTTP API and the commands.

    Every answer reflects every write that was committed before the call, by any process. Threads may share one.
    """

    def __init__(self, settings: Settings | None = None, /, **changes: object) -> None:
        """The installation that the `TASTEGRAPH_*` settings name. Keywords, such as `home`, take their place."""
        self.settings = Settings.load(**dict(settings or {}) | changes)
        self._resources, self._lock, self._closed = ExitStack(), threading.RLock(), False

    @classmethod
    def temporary(cls, **settings: object) -> Self:
        """An empty installation, which is deleted when it is closed. It takes only the device from the environment."""
        with ExitStack() as stack:
            home = stack.enter_context(tempfile.TemporaryDirectory(prefix="tastegraph-"))
            recommender = cls(**{"scale": None} | settings | {"home": home, "database_url": None})
            recommender._resources.enter_context(stack.pop_all())
        return recommender

    @classmethod
    def over(cls, settings: Settings, views: Callable[[], "View"]) -> Self:
        """One that answers from the caller's copy of the data: a server's, or an evaluation's training part."""
        recommender = cls(settings)
        recommender._views = views
        return recommender

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for name in ("_views", "_database", "_opened"):
                vars(self).pop(name, None)
            self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add(
        self,
        table: Table,
        kind: FileKind = "ratings",
        *,
        name: str | None = None,
        progress: Report = _unreported,
        **options: Unpack[arguments.Importing],
    ) -> Summary:
        """Import a data frame, an Arrow table or a file, all or nothing. `name` stands for the file's own."""
        reading = checked(ImportOptions, kind=kind, **options)
        with as_file(table) as path:
            # The import stores the scale setting itself, unless it is a dry run.
            return import_file(
                self._opened, path, reading, progress, name=name or ("table" if is_frame(table) else None)
            )

    def export(
        self,
        path: str | os.PathLike[str],
        kind: FileKind = "ratings",
        format: ExportFormat | None = None,
        *,
        progress: Report = _unreported,
    ) -> int:
        """Write everything of one kind to a file, or to standard output for `-`. Returns the number of rows."""
        checked(ExportOptions, kind=kind, format=format or "csv")
        if str(path) == "-":
            return exporting.export(self._database, sys.stdout.buffer, kind, format or "csv", progress)
        return exporting.export_file(self._database, Path(path), kind, format, progress)

    @property
    def scale(self) -> Scale:
        with self._database.read() as connection:
            return read_state(connection).scale

    def rate(self, user: Id, item: Id, rating: float, timestamp: datetime | str | float | None = None) -> bool:
        """Store one rating. Returns whether that changed anything."""
        row = checked(NewRating, user=user, item=item, rating=rating, timestamp=timestamp)
        (changed,) = write_ratings(self._database, [[row.arriving_at(now())]])
        if isinstance(changed, InvalidInput):
            raise changed
        return bool(changed)

    def delete_rating(self, user: Id, item: Id) -> None:
        pair = checked(Pair, user=user, item=item)
        deletion.delete_rating(self._database, pair.user, pair.item, now())

    def delete_user(self, user: Id) -> None:
        deletion.delete_node(self._database, USERS, checked(OneUser, user=user).user, now())

    def delete_item(self, item: Id) -> None:
        deletion.delete_node(self._database, ITEMS, checked(OneItem, item=item).item, now())

    def train(
        self, *, progress: Report = _unreported, started: float | None = None, **options: Unpack[arguments.Training]
    ) -> "ModelVersion":
        """Train on the stored ratings, and activate the result. The budget counts from `started`, a monotonic time."""
        started = started or time.monotonic()
        from tastegraph.app.training.on_request import TrainingOptions, train_and_activate

        asked = checked(TrainingOptions, **options)
        return train_and_activate(self._database, asked.plan_for(asked.model, self.settings, started, progress))

    def evaluate(
        self, *, progress: Report = _unreported, started: float | None = None, **options: Unpack[arguments.Evaluating]
    ) -> dict[str, Any]:
        """Measure models beside baselines, on given tables or on a split of the stored ratings. Stores nothing."""
        started = started or time.monotonic()
        from tastegraph.app.evaluation import run

        with ExitStack() as stack:
            tables: dict[str, Any] = {name: table for name, table in options.items() if name in run.TABLES}
            files = {name: stack.enter_context(as_file(table)) for name, table in tables.items() if table is not None}
            asked = checked(run.EvaluationOptions, **{**options, **files})
            return run.evaluate(asked, self.settings, lambda: self._opened, self._answerer, started, progress)

    def predict(self, user: Id, item: Id, model: ModelName = "auto") -> Prediction:
        from tastegraph.app.serving.requests import PairQuery, PredictRequest

        asked = checked(PairQuery, user=user, item=item, model=model)
        return self.answer(PredictRequest([(asked.user, asked.item)], asked.model))[0]

    def predict_many(self, pairs: Iterable[tuple[Id, Id]] | Frame, model: ModelName = "auto") -> "pyarrow.Table":
        """A row for each pair, in order, with the fields of `predict`. A frame needs a user and an item column."""
        from tastegraph.app.serving.requests import Pairs
        from tastegraph.app.serving.tables import ManyPredictions

        return self.answer(ManyPredictions(pairs, checked(Pairs, pairs=[], model=model).model))

    def recommend(self, user: Id | None = None, k: int = 10, **options: Unpack[arguments.Listing]) -> Recommendations:
        from tastegraph.app.serving.requests import ListBody

        return self.answer(checked(ListBody, user=user, k=k, **options))

    def recommend_all(self, k: int = 10, **options: Unpack[arguments.Ordering]) -> "pyarrow.Table":
        """Every user's list, as rows of `user`, `rank` from 1, `item`, `score` and `rating`."""
        from tastegraph.app.serving.requests import Ordering
        from tastegraph.app.serving.tables import EveryonesLists

        return self.answer(EveryonesLists(checked(Ordering, k=k, **options)))

    def similar(self, item: Id, k: int = 10, **filters: Unpack[arguments.Filters]) -> Similar:
        from tastegraph.app.serving.requests import Choice

        return self.answer(checked(Choice, k=k, **filters).similar_to(checked(OneItem, item=item).item))

    def explain(self, user: Id, item: Id, model: ModelName = "auto", *, influence: bool = False) -> Explanation:
        from tastegraph.app.serving.requests import ExplainQuery

        return self.answer(checked(ExplainQuery, user=user, item=item, model=model, influence=influence))

    def subgraph(self, user: Id, item: Id) -> "Data":
        """The pair's enclosing subgraph, just as `igmc()` sees it."""
        from tastegraph.app.serving.geometric import SubgraphRequest

        return self.answer(SubgraphRequest(**dict(checked(Pair, user=user, item=item))))

    def igmc(self) -> "IGMC":
        """A copy of the active version's IGMC or, if that has none, of the starter."""
        from tastegraph.app.serving.geometric import IGMCRequest

        return self.answer(IGMCRequest())

    def graph(self) -> "HeteroData":
        """Every user and item, with their ratings and links."""
        from tastegraph.app.serving.geometric import read_graph

        return read_graph(self._database)

    def answer(self, request: "Request[T]") -> T:
        """Every read ends up here. Routes, which have checked their requests already, begin here."""
        with self._lock:
            return request.answer(self._views())

    def _answerer(self, view: "View") -> Callable[["Request[Any]"], Any]:
        return self.over(self.settings, lambda: view).answer

    @cached_property
    def _opened(self) -> Database:
        if self._closed:
            raise TastegraphError("This Recommender is closed.")
        database = open_database(self.settings, store_scale=False)
        self._resources.callback(database.close)
        return database

    @cached_property
    def _database(self) -> Database:
        store_scale_setting(self._opened)
        return self._opened

    @cached_property
    def _views(self) -> Callable[[], "View"]:
        from tastegraph.app.live.follower import Follower
        from tastegraph.app.training.run import device_of

        return Follower(self._database, device_of(self.settings)).fresh
