from typing import Annotated

import pytest
from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.testclient import TestClient

from tastegraph.app.api import express

GUARDED = {"dependencies": [Depends(lambda: None)]}


async def plain(request: Request, body: dict[str, int]) -> dict[str, int]:
    return body


async def with_a_dependency(request: Request, body: dict[str, int], user: Annotated[str, Depends(lambda: "")]) -> None:
    pass


async def with_a_query(request: Request, body: dict[str, int], limit: int) -> None:
    pass


async def without_an_answer(request: Request, body: dict[str, int]) -> None:
    pass


def app_with(endpoint, app=None, router=None, route=None):
    app, router = FastAPI(**app or {}), APIRouter(**router or {})
    router.post("/things", **route or {})(endpoint)
    express.include(app, [router])
    return app


@pytest.mark.parametrize(
    ("endpoint", "options", "cause"),
    [
        (plain, {"app": GUARDED}, "dependencies"),
        (plain, {"router": GUARDED}, "dependencies"),
        (plain, {"route": GUARDED}, "dependencies"),
        (with_a_dependency, {}, "dependencies"),
        (with_a_query, {}, "parameters"),
        (without_an_answer, {"route": {"status_code": 204}}, "204"),
    ],
)
def test_a_route_that_the_short_way_would_serve_wrongly_is_refused_at_start_up(endpoint, options, cause):
    with pytest.raises(TypeError, match=f"/things would ignore .*{cause}"):
        app_with(endpoint, **options)


def test_the_short_way_keeps_a_routes_status():
    response = TestClient(app_with(plain, route={"status_code": 201})).post("/things", json={"a": 1})
    assert (response.status_code, response.json()) == (201, {"a": 1})
