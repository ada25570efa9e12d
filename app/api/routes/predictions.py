"""Predicted ratings."""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from tastegraph.app.api.fields import json_response, service_of
from tastegraph.app.api.parameters import Parameters
from tastegraph.app.domain.answers import Explanation, Prediction
from tastegraph.app.serving.requests import ExplainQuery, PairQuery, Pairs

router = APIRouter(tags=["predictions"])


class Predictions(BaseModel):
    predictions: list[Prediction]


_PAIR, _EXPLAIN = Parameters(PairQuery), Parameters(ExplainQuery)


@router.get("/predict", response_model=Prediction, openapi_extra=_PAIR.schema)
async def predict(request: Request) -> Response:
    """The rating that a user would give an item. Unknown ones get the best estimate there is."""
    asked = _PAIR.query(request)
    return json_response(await service_of(request).predict_json(asked.user, asked.item, asked.model))


@router.post("/predict")
async def predict_many(request: Request, body: Pairs) -> Predictions:
    """Predictions for many pairs, in the order given."""
    return Predictions(predictions=await service_of(request).predict(body))


@router.get("/explain", openapi_extra=_EXPLAIN.schema)
async def explain(request: Request) -> Explanation:
    """A prediction with each member's part, the ratings that moved it most, and the subgraph around the pair."""
    return await service_of(request).answer(_EXPLAIN.query(request))
