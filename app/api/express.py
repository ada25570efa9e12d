"""A short way to the busiest routes, and the only way for a large body.

Routing and dependency solving are half the cost of a cached answer or of a write. A route that takes only the request,
or a body as well, needs neither, so it is called from here. It stays an ordinary route for the schema, and a small body
that is not plainly valid goes the long way, so that FastAPI words the refusal. FastAPI would read a large body in one
go, so it never sees one.
"""

import inspect
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import TypeAdapter
from pydantic_core import from_json, to_json
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from tastegraph.app.api import bodies, problems
from tastegraph.app.api.admission import replaying
from tastegraph.app.api.fields import json_response
from tastegraph.app.api.guard import route_path
from tastegraph.app.live.pacing import paced

_JSON = re.compile(r"\s*application/([^;]*\+)?json\s*(;|$)", re.IGNORECASE)


class _Way(NamedTuple):
    route: APIRoute
    body: TypeAdapter[Any] | None
    path: dict[str, TypeAdapter[Any]]


class Express:
    def __init__(self, app: ASGIApp, routes: Iterable[BaseRoute]) -> None:
        self._app = app
        self._ways: dict[tuple[str, str], list[_Way]] = defaultdict(list)
        for route in routes:
            if isinstance(route, APIRoute):
                takes = inspect.get_annotations(route.endpoint)
                if "body" in takes or (route.methods == {"GET"} and takes.keys() == {"request", "return"}):
                    path = {name: TypeAdapter(takes[name]) for name in takes.keys() - {"request", "body", "return"}}
                    assert path.keys() <= route.param_convertors.keys(), "beside a body, read a query with Parameters"
                    way = _Way(route, TypeAdapter(takes["body"]) if "body" in takes else None, path)
                    for method in route.methods or ():
                        self._ways[method, route.path.split("/")[1]].append(way)
        bodies.compile_scanner()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = route_path(scope) if scope["type"] == "http" else ""
        for way in self._ways.get((scope.get("method", ""), path[1:].partition("/")[0]), ()):
            if (match := way.route.path_regex.fullmatch(path)) and (not way.body or _is_json(scope)):
                break
        else:
            return await self._app(scope, receive, send)
        scope["route"], scope["path_params"], request = way.route, match.groupdict(), Request(scope, receive)
        try:
            given = {}
            if way.body:
                for name, schema in way.path.items():
                    given[name] = bodies.checked(schema, match[name], "path", name)
                text = await request.body()
                if len(text) > bodies.LARGE_BYTES:
                    given["body"] = await paced(partial(bodies.read_large, text, way.body))
                else:
                    try:
                        given["body"] = way.body.validate_python(from_json(text))
                    except ValueError:
                        return await self._app(scope, replaying(text, False, receive), send)
            response = await way.route.endpoint(request, **given)
            if not isinstance(response, Response):
                response = json_response(to_json(response))
                response.status_code = way.route.status_code or 200
        except problems.EXPECTED as error:
            response = await problems.render(request, error)
        await response(scope, receive, send)


def _is_json(scope: Scope) -> bool:
    """By FastAPI's rule. It refuses any other body without parsing it."""
    for name, value in scope["headers"]:
        if name == b"content-type":
            return value == b"application/json" or bool(_JSON.match(value.decode("latin-1")))
    return False
