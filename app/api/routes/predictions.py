"""Predicted ratings."""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from tastegraph.app.api.fields import MAX_BATCH, Body, Id, ItemId, UserId, json_response, service_of
from tastegraph.app.api.parameters import Parameters
from tastegraph.app.domain.answers import Explanation, Prediction
from tastegraph.models.config import ModelName

router = APIRouter(tags=["predictions"])


class Pair(Body):
    user: Id = Field(examples=["ada"])
    item: Id = Field(examples=["book-42"])


class Pairs(Body):
    pairs: list[Pair] = Field(max_length=MAX_BATCH, fail_fast=True)
    model: ModelName = "auto"


class Predictions(BaseModel):
    predictions: list[Prediction]


class PairQuery(BaseModel):
    user: UserId
    item: ItemId
    model: ModelName = "auto"


class ExplainQuery(PairQuery):
    influence: bool = Field(False, description="Measure the effect of every edge of the subgraph. It is slower.")


_PAIR, _EXPLAIN = Parameters(PairQuery), Parameters(ExplainQuery)


@router.get("/predict", response_model=Prediction, openapi_extra=_PAIR.schema)
async def predict(request: Request) -> Response:
    """The rating that a user would give an item. Unknown ones get the best estimate there is."""
    asked = _PAIR.query(request)
    return json_response(await service_of(request).predict_json(asked.user, asked.item, asked.model))


@router.post("/predict")
async def predict_many(request: Request, body: Pairs) -> Predictions:
    """Predictions for many pairs, in the order given."""
    pairs = [(pair.user, pair.item) for pair in body.pairs]
    return Predictions(predictions=await service_of(request).predict(pairs, body.model))


@router.get("/explain", openapi_extra=_EXPLAIN.schema)
async def explain(request: Request) -> Explanation:
    """A prediction with each member's part, the ratings that moved it most, and the subgraph around the pair."""
    asked = _EXPLAIN.query(request)
    return await service_of(request).explain(asked.user, asked.item, asked.model, influence=asked.influence)
