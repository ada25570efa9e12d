"""Top-k lists and similar items."""

from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from tastegraph.app.api.fields import MAX_BATCH, Body, Category, Id, ItemId, UserId, json_response, service_of
from tastegraph.app.api.parameters import Parameters
from tastegraph.app.domain.answers import Recommendations, Similar
from tastegraph.app.live.catalogue import Filters
from tastegraph.app.serving import cursors
from tastegraph.app.serving.scoring import ListRequest
from tastegraph.models.config import ModelName, RankBy

router = APIRouter(tags=["lists"])

MAX_K = 1000
MAX_FILTER_CATEGORIES = 1000

Categories = Annotated[list[Category], Field(max_length=MAX_FILTER_CATEGORIES)]


def _readable(cursor: str) -> str:
    if cursor:
        cursors.read_items(cursor)
    return cursor


class Choice(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    k: int = Field(10, ge=1, le=MAX_K)
    category: Categories = Field([], description="Only items in any of these.")
    all_categories: Categories = Field([], description="Only items in all of these.")
    not_category: Categories = Field([], description="No item in any of these.")
    exclude: list[Id] = Field([], max_length=MAX_BATCH, description="None of these items.")
    min_rating: float | None = Field(None, description="Only items with at least this predicted rating.")

    def filters(self) -> Filters:
        return Filters(self.category, self.all_categories, self.not_category, self.exclude, self.min_rating)


class ListOptions(Choice):
    model: ModelName = "auto"
    rank_by: RankBy = "relevance"
    explain: bool = False
    cursor: Annotated[str, AfterValidator(_readable)] | None = Field(None, description="A page's `next_cursor`.")

    def request(self, user: str | None, candidates: list[str] | None = None) -> ListRequest:
        served = cursors.read_items(self.cursor) if self.cursor else ()
        filters = self.filters()._replace(candidates=candidates, served=served)
        return ListRequest(user, self.k, self.model, self.rank_by, self.explain, filters)


class UnsavedRating(Body):
    item: Id = Field(examples=["book-42"])
    rating: float = Field(strict=True, examples=[5])


class ListBody(Body, ListOptions):
    model_config = ConfigDict(json_schema_extra={"examples": [{"ratings": [{"item": "film-3", "rating": 5}], "k": 5}]})

    user: Id | None = None
    ratings: Annotated[list[UnsavedRating], Field(fail_fast=True)] | None = Field(
        None, max_length=MAX_BATCH, description="Overlay the stored ones."
    )
    candidates: list[Id] | None = Field(None, max_length=MAX_BATCH, description="Choose among these items only.")
    k: int = Field(10, ge=1, le=MAX_K, strict=True)
    min_rating: float | None = Field(None, strict=True)
    explain: bool = Field(False, strict=True)


class UserPath(BaseModel):
    user: UserId


class ItemPath(BaseModel):
    item: ItemId


_RECOMMEND, _SIMILAR = Parameters(ListOptions, UserPath), Parameters(Choice, ItemPath)


@router.get("/recommend/{user:id}", response_model=Recommendations, openapi_extra=_RECOMMEND.schema)
async def recommend(request: Request) -> Response:
    """The best `k` eligible items that the user has not rated. An unknown user gets well-liked ones."""
    asked = _RECOMMEND.query(request).request(_RECOMMEND.path_id(request))
    return json_response(await service_of(request).recommend_json(asked))


@router.post("/recommend")
async def recommend_for_history(request: Request, body: ListBody) -> Recommendations:
    """A list for ratings that are not stored, or out of your own candidates. Nothing is stored."""
    unsaved = [(row.item, row.rating) for row in body.ratings or []]
    return await service_of(request).recommend(body.request(body.user, body.candidates), unsaved)


@router.get("/similar/{item:id}", response_model=Similar, openapi_extra=_SIMILAR.schema)
async def similar(request: Request) -> Response:
    """The items most like this one, by who rates them and how they are described. None, if it is unknown."""
    choice = _SIMILAR.query(request)
    return json_response(await service_of(request).similar_json(_SIMILAR.path_id(request), choice.k, choice.filters()))
