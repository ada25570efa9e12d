"""Top-k lists and similar items."""

from fastapi import APIRouter, Request, Response

from tastegraph.app.api.fields import json_response, service_of
from tastegraph.app.api.parameters import Parameters
from tastegraph.app.domain.answers import Recommendations, Similar
from tastegraph.app.domain.fields import OneItem, OneUser
from tastegraph.app.serving.requests import Choice, ListBody, ListOptions

router = APIRouter(tags=["lists"])

_RECOMMEND, _SIMILAR = Parameters(ListOptions, OneUser), Parameters(Choice, OneItem)


@router.get("/recommend/{user:id}", response_model=Recommendations, openapi_extra=_RECOMMEND.schema)
async def recommend(request: Request) -> Response:
    """The best `k` eligible items that the user has not rated. An unknown user gets well-liked ones."""
    asked = _RECOMMEND.query(request).request(_RECOMMEND.path_id(request))
    return json_response(await service_of(request).recommend_json(asked))


@router.post("/recommend")
async def recommend_for_history(request: Request, body: ListBody) -> Recommendations:
    """A list for ratings that are not stored, or out of your own candidates. Nothing is stored."""
    return await service_of(request).answer(body)


@router.get("/similar/{item:id}", response_model=Similar, openapi_extra=_SIMILAR.schema)
async def similar(request: Request) -> Response:
    """The items most like this one, by who rates them and how they are described. None, if it is unknown."""
    asked = _SIMILAR.query(request).similar_to(_SIMILAR.path_id(request))
    return json_response(await service_of(request).similar_json(asked))
