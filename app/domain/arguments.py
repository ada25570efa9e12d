"""The keywords of `Recommender`'s methods, for type checkers and editors. A test holds them to what is accepted."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Protocol, SupportsIndex, TypedDict

from tastegraph.app.domain.kinds import DateOrder
from tastegraph.models.config import ModelName, RankBy

Id = str | SupportsIndex
FilePath = str | os.PathLike[str]


class Frame(Protocol):
    """A pandas or polars frame, an Arrow table, or whatever else hands over Arrow data."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Table = Frame | FilePath


class Importing(TypedDict, total=False):
    columns: str | None
    encoding: str | None
    date_order: DateOrder | None
    sheet: str | None
    header: bool | None
    scale: str | None
    restore_deleted: bool
    skip_bad_rows: bool
    dry_run: bool


class _Fitting(TypedDict, total=False):
    budget: float | None
    config: FilePath | Mapping[str, Mapping[str, Any]] | None
    seed: int


class Training(_Fitting, total=False):
    model: ModelName


class Evaluating(_Fitting, total=False):
    model: ModelName | Literal["starter"]
    train: Table | None
    test: Table | None
    users: Table | None
    items: Table | None
    user_links: Table | None
    item_links: Table | None
    encoding: str | None
    split: Literal["random", "time"]
    test_share: float
    checkpoint: FilePath | None
    list_users: int


class Filters(TypedDict, total=False):
    category: Iterable[str]
    all_categories: Iterable[str]
    not_category: Iterable[str]
    exclude: Iterable[Id]
    min_rating: float | None


class Ordering(Filters, total=False):
    model: ModelName
    rank_by: RankBy


class Listing(Ordering, total=False):
    explain: bool
    cursor: str | None
    ratings: Iterable[Mapping[str, object]] | None
    candidates: Iterable[Id] | None
