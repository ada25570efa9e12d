"""Predicted ratings."""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from tastegraph.app.answers import Explanation, Prediction
from tastegraph.app.api.fields import MAX_BATCH, Body, Id, UrlId, service_of
from tastegraph.models.config import ModelName

router = APIRouter(tags=["predictions"])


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


@router.get("/explain")
async def explain(request: Request, user: UrlId, item: UrlId, model: ModelName = "auto") -> Explanation:
    """A prediction with each member's part, the ratings that moved it most, and the subgraph around the pair."""
    return await service_of(request).explain(user, item, model)
