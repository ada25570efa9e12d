"""Liveness, readiness and metrics."""

from contextlib import suppress

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel

from tastegraph.app.api.fields import service_of
from tastegraph.app.domain.answers import Version
from tastegraph.app.runtime.metrics import read_stored
from tastegraph.app.storage.database import FAILURES

router = APIRouter(tags=["probes"])


class Alive(BaseModel):
    status: str = "ok"


class Ready(Alive):
    version: Version


@router.get("/healthz")
async def healthz() -> Alive:
    """The process is running."""
    return Alive()


@router.get("/readyz")
async def readyz(request: Request) -> Ready:
    """The database answers, and this process has caught up with it. No trained model is needed."""
    return Ready(version=(await service_of(request).mirror.fresh()).active.version)


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """Prometheus metrics, over all of this server's workers. It answers while the database is away too."""
    service, stored = service_of(request), None
    with suppress(*FAILURES):
        stored = await service.stored(read_stored)
    return Response(await service.metrics.exposition(stored), media_type=CONTENT_TYPE_LATEST)
