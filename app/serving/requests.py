"""What can be asked: the options as callers give them, and the checked requests that a view answers."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple, Protocol, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from tastegraph.app.domain.answers import Explanation, Prediction, Recommendations, Similar
from tastegraph.app.domain.fields import MAX_BATCH, Body, Category, Id, ItemId, Pair, UserId
from tastegraph.app.errors import InvalidInput
from tastegraph.app.live.catalogue import Filters
from tastegraph.app.live.view import View
from tastegraph.app.serving import cursors, explaining, scoring
from tastegraph.app.serving.scoring import ListRequest
from tastegraph.app.storage.scale import outside
from tastegraph.models.config import ModelName, RankBy

T_co = TypeVar("T_co", covariant=True)

MAX_K = 1000
MAX_FILTER_CATEGORIES = 1000

Categories = Annotated[list[Category], Field(max_length=MAX_FILTER_CATEGORIES)]


class Request(Protocol[T_co]):
    def answer(self, view: View) -> T_co: ...


class PredictRequest(NamedTuple):
    pairs: Sequence[tuple[str, str]]
    model: ModelName

    def answer(self, view: View) -> list[Prediction]:
        return scoring.predict(view, *self)


class SimilarRequest(NamedTuple):
    item: str
    k: int
    filters: Filters

    def answer(self, view: View) -> Similar:
        return scoring.similar(view, *self)


class Pairs(Body):
    pairs: list[Pair] = Field(max_length=MAX_BATCH, fail_fast=True)
    model: ModelName = "auto"

    def answer(self, view: View) -> list[Prediction]:
        return scoring.predict(view, [(pair.user, pair.item) for pair in self.pairs], self.model)


class PairQuery(BaseModel):
    user: UserId
    item: ItemId
    model: ModelName = "auto"


class ExplainQuery(PairQuery):
    influence: bool = Field(False, description="Measure the effect of every edge of the subgraph. It is slower.")

    def answer(self, view: View) -> Explanation:
        return explaining.explain(view, self.user, self.item, self.model, self.influence)


class Choice(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, extra="forbid")

    k: int = Field(10, ge=1, le=MAX_K)
    category: Categories = Field([], description="Only items in any of these.")
    all_categories: Categories = Field([], description="Only items in all of these.")
    not_category: Categories = Field([], description="No item in any of these.")
    exclude: list[Id] = Field([], max_length=MAX_BATCH, description="None of these items.")
    min_rating: float | None = Field(None, description="Only items with at least this predicted rating.")

    def filters(self) -> Filters:
        return Filters(self.category, self.all_categories, self.not_category, self.exclude, self.min_rating)

    def similar_to(self, item: str) -> SimilarRequest:
        return SimilarRequest(item, self.k, self.filters())


def _readable(cursor: str) -> str:
    if cursor:
        cursors.read_items(cursor)
    return cursor


class Ordering(Choice):
    model: ModelName = "auto"
    rank_by: RankBy = "relevance"

    def request(self, user: str | None) -> ListRequest:
        return ListRequest(user, self.k, self.model, self.rank_by, filters=self.filters())


class ListOptions(Ordering):
    explain: bool = False
    cursor: Annotated[str, AfterValidator(_readable)] | None = Field(None, description="A page's `next_cursor`.")

    def request(self, user: str | None, candidates: list[str] | None = None) -> ListRequest:
        served = cursors.read_items(self.cursor) if self.cursor else ()
        filters = self.filters()._replace(candidates=candidates, served=served)
        return ListRequest(user, self.k, self.model, self.rank_by, self.explain, filters)


class UnsavedRating(Body):
    item: Id = Field(examples=["book-42"])
    rating: float = Field(strict=True, examples=[5])


class ListBody(ListOptions):
    model_config = ConfigDict(json_schema_extra={"examples": [{"ratings": [{"item": "film-3", "rating": 5}], "k": 5}]})

    user: Id | None = None
    ratings: Annotated[list[UnsavedRating], Field(fail_fast=True)] | None = Field(
        None, max_length=MAX_BATCH, description="Overlay the stored ones."
    )
    candidates: list[Id] | None = Field(None, max_length=MAX_BATCH, description="Choose among these items only.")
    k: int = Field(10, ge=1, le=MAX_K, strict=True)
    min_rating: float | None = Field(None, strict=True)
    explain: bool = Field(False, strict=True)

    def answer(self, view: View) -> Recommendations:
        for number, row in enumerate(unsaved := self.ratings or []):
            if not view.state.scale.holds(row.rating):
                raise InvalidInput(f"ratings[{number}].rating: {outside(row.rating, view.state.scale)}")
        asked = self.request(self.user, self.candidates)
        return asked._replace(ratings={row.item: row.rating for row in unsaved}).answer(view)
