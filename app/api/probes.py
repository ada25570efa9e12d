"""Liveness and readiness."""

from fastapi import APIRouter, Request
from pydantic import BaseModel

from tastegraph.app.answers import Version
from tastegraph.app.api.fields import service_of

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
