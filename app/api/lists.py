"""Top-k lists and similar items."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from tastegraph.app.answers import Recommendations, Similar
from tastegraph.app.api.fields import MAX_BATCH, Body, Id, UrlId, service_of
from tastegraph.app.scoring import ListRequest
from tastegraph.models.config import ModelName, RankBy

router = APIRouter(tags=["lists"])

MAX_K = 1000

K = Annotated[int, Query(ge=1, le=MAX_K)]


class UnsavedRating(Body):
    item: Id = Field(examples=["book-42"])
    rating: float = Field(strict=True, examples=[5])


class ListBody(Body):
    user: Id | None = Field(None, examples=["ada"])
    ratings: list[UnsavedRating] | None = Field(None, max_length=MAX_BATCH, description="Overlay the stored ones.")
    candidates: list[Id] | None = Field(None, max_length=MAX_BATCH, description="Choose among these items only.")
    k: int = Field(10, ge=1, le=MAX_K, strict=True)
    model: ModelName = "auto"
    rank_by: RankBy = "relevance"
    explain: bool = Field(False, strict=True)


@router.get("/recommend/{user:id}", response_model=Recommendations)
async def recommend(
    request: Request,
    user: UrlId,
    k: K = 10,
    model: ModelName = "auto",
    rank_by: RankBy = "relevance",
    explain: bool = False,
) -> Response:
    """The best `k` items that the user has not rated. An unknown user gets well-liked ones."""
    body = await service_of(request).recommend_json(ListRequest(user, k, model, rank_by, explain))
    return Response(body, media_type="application/json")


@router.post("/recommend")
async def recommend_for_history(request: Request, body: ListBody) -> Recommendations:
    """A list for ratings that are not stored, or out of your own candidates. Nothing is stored."""
    asked = ListRequest(body.user, body.k, body.model, body.rank_by, body.explain, candidates=body.candidates)
    return await service_of(request).recommend(asked, [(row.item, row.rating) for row in body.ratings or []])


@router.get("/similar/{item:id}")
async def similar(request: Request, item: UrlId, k: K = 10) -> Similar:
    """The items most like this one, by who rates them and how they are described. None, if it is unknown."""
    return await service_of(request).similar(item, k)
