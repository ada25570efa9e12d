"""Predicted ratings and top-k lists."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from tastegraph.app.answers import Prediction, Recommendations
from tastegraph.app.api.fields import MAX_BATCH, Body, Id, UrlId, service_of
from tastegraph.models.config import ModelName, RankBy

router = APIRouter(tags=["recommendations"])

MAX_K = 1000


class Pair(Body):
    user: Id = Field(examples=["ada"])
    item: Id = Field(examples=["book-42"])


class Pairs(Body):
    pairs: list[Pair] = Field(max_length=MAX_BATCH)
    model: ModelName = "auto"


class Predictions(BaseModel):
    predictions: list[Prediction]


@router.get("/predict", response_model=Prediction)
async def predict(request: Request, user: UrlId, item: UrlId, model: ModelName = "auto") -> Response:
    """The rating that a user would give an item. Unknown ones get the best estimate there is."""
    return Response(await service_of(request).predict_json(user, item, model), media_type="application/json")


@router.post("/predict")
async def predict_many(request: Request, body: Pairs) -> Predictions:
    """Predictions for many pairs, in the order given."""
    pairs = [(pair.user, pair.item) for pair in body.pairs]
    return Predictions(predictions=await service_of(request).predict(pairs, body.model))


@router.get("/recommend/{user:id}", response_model=Recommendations)
async def recommend(
    request: Request,
    user: UrlId,
    k: Annotated[int, Query(ge=1, le=MAX_K)] = 10,
    model: ModelName = "auto",
    rank_by: RankBy = "relevance",
) -> Response:
    """The best `k` items that the user has not rated. An unknown user gets well-liked ones."""
    body = await service_of(request).recommend_json(user, k, model, rank_by)
    return Response(body, media_type="application/json")
