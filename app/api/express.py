"""A short way to the busiest routes.

Routing and dependency solving are half the cost of a cached answer. A GET route that takes only the request and returns
its own response needs neither, so it is called from here. It stays an ordinary route for the schema and the rest.
"""

import inspect
from collections.abc import Iterable

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from tastegraph.app.api import problems
from tastegraph.app.api.guard import route_path


class Express:
    def __init__(self, app: ASGIApp, routes: Iterable[BaseRoute]) -> None:
        self._app = app
        self._routes = {
            route.path.split("/")[1]: route
            for route in routes
            if isinstance(route, APIRoute)
            and route.methods == {"GET"}
            and inspect.get_annotations(route.endpoint) == {"request": Request, "return": Response}
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = route_path(scope) if scope.get("method") == "GET" else ""
        route = self._routes.get(path[1:].partition("/")[0])
        if not (route and (match := route.path_regex.fullmatch(path))):
            return await self._app(scope, receive, send)
        scope["route"], scope["path_params"], request = route, match.groupdict(), Request(scope)
        try:
            response = await route.endpoint(request)
        except problems.EXPECTED as error:
            response = await problems.render(request, error)
        await response(scope, receive, send)
