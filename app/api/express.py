"""A short way to the busiest routes.

Routing and dependency solving are half the cost of a cached answer or of a write. A route that takes only the request,
or the request and a body, needs neither, so it is called from here. It stays an ordinary route for the schema, and a
body that is not plainly valid goes the long way, so FastAPI words every refusal.
"""

import inspect
from collections.abc import Iterable
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import TypeAdapter
from pydantic_core import from_json
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tastegraph.app.api import problems
from tastegraph.app.api.fields import json_response
from tastegraph.app.api.guard import route_path


class Express:
    def __init__(self, app: ASGIApp, routes: Iterable[BaseRoute]) -> None:
        self._app = app
        self._routes: dict[tuple[str, str], tuple[APIRoute, TypeAdapter[Any] | None]] = {}
        for route in routes:
            if isinstance(route, APIRoute):
                takes = inspect.get_annotations(route.endpoint)
                if takes.keys() <= {"request", "body", "return"}:
                    body = TypeAdapter(takes["body"]) if "body" in takes else None
                    self._routes |= {
                        (method, route.path.split("/")[1]): (route, body) for method in route.methods or ()
                    }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = route_path(scope) if scope["type"] == "http" else ""
        route, body = self._routes.get((scope.get("method", ""), path[1:].partition("/")[0]), (None, None))
        match = route and route.path_regex.fullmatch(path)
        if not (route and match) or (body and (b"content-type", b"application/json") not in scope["headers"]):
            return await self._app(scope, receive, send)
        scope["route"], scope["path_params"], request = route, match.groupdict(), Request(scope, receive)
        try:
            given = []
            if body:
                text = await request.body()
                try:
                    given = [body.validate_python(from_json(text))]
                except ValueError:
                    return await self._app(scope, _replaying(text), send)
            answer = await route.endpoint(request, *given)
            response = answer if isinstance(answer, Response) else json_response(answer.model_dump_json().encode())
        except problems.EXPECTED as error:
            response = await problems.render(request, error)
        await response(scope, receive, send)


def _replaying(body: bytes) -> Receive:
    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    return receive
