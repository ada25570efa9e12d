"""The app factory."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from starlette.types import ASGIApp

from tastegraph.app.api import express, problems
from tastegraph.app.api.admission import Admission
from tastegraph.app.api.guard import PUBLIC_PATHS, Guard
from tastegraph.app.api.observer import Observer
from tastegraph.app.api.routes import admin, browsing, catalogue, lists, predictions, probes, ratings, scale, transfers
from tastegraph.app.api.service import open_service
from tastegraph.app.api.transfers import Transfers
from tastegraph.app.dashboard import pages
from tastegraph.app.runtime.metrics_hub import Hub
from tastegraph.app.settings import Settings


class _App(FastAPI):
    log_requests = False

    def build_middleware_stack(self) -> ASGIApp:
        """Outside the handler of last resort, so that a 500 is counted and has its id too."""
        return Observer(super().build_middleware_stack(), log_all=self.log_requests)

    def openapi(self) -> dict[str, Any]:
        """Describe the key that `Guard` checks, which FastAPI cannot see."""
        schema = super().openapi()
        _tuples_as_arrays(schema)
        schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for path in schema["paths"].keys() - PUBLIC_PATHS:
            for operation in schema["paths"][path].values():
                operation["security"] = [{"key": []}]
        return schema


def _tuples_as_arrays(node: object) -> None:
    """Many client generators cannot read `prefixItems`. Every tuple here holds numbers of the first one's kind."""
    if isinstance(node, dict) and "prefixItems" in node:
        node["items"] = node.pop("prefixItems")[0]
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        _tuples_as_arrays(child)


def create_app(settings: Settings, hub: Hub | None = None) -> FastAPI:
    """`hub` is for one of several workers."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, object]]:
        async with open_service(settings, hub) as service:
            yield {"service": service, "transfers": Transfers(settings)}

    app = _App(
        title="Tastegraph",
        summary="Predicted ratings and top-k lists that react to each new rating at once.",
        version=version("tastegraph"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        responses=problems.RESPONSES,
        generate_unique_id_function=lambda route: route.name,
    )
    features = predictions, lists, ratings, catalogue, admin, scale, transfers, browsing, probes
    express.include(app, [feature.router for feature in features])
    pages.install(app)
    problems.install(app)
    api_key = settings.api_key.get_secret_value() if settings.api_key else None
    app.log_requests = settings.log_requests
    app.add_middleware(Admission)
    app.add_middleware(Guard, api_key=api_key, admin_key=settings.resolve_admin_key())
    return app
