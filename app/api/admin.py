"""Retraining."""

from typing import Annotated

from fastapi import APIRouter, Path, Request
from pydantic import BaseModel, ConfigDict, Field

from tastegraph.app.api.fields import Body, service_of
from tastegraph.app.storage import jobs
from tastegraph.models.config import MAX_BUDGET, ModelName

router = APIRouter(prefix="/admin", tags=["admin"])


class Retrain(Body):
    model: ModelName = "auto"
    budget_seconds: float | None = Field(None, gt=0, le=MAX_BUDGET, strict=True, examples=[300])


class Job(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: int
    status: jobs.Status
    progress: float = Field(ge=0, le=1)
    version: int | None
    activated: bool
    reason: str | None
    error: str | None


@router.post("/retrain", status_code=202)
def retrain(request: Request, body: Retrain | None = None) -> Job:
    """Queue a training job, or reuse one that is still queued. The new version goes live when it ends."""
    body = body or Retrain()
    return Job.model_validate(jobs.enqueue(service_of(request).database, body.model, body.budget_seconds))


@router.get("/jobs/{id}")
def get_job(request: Request, id: Annotated[int, Path(ge=0, lt=2**31)]) -> Job:
    return Job.model_validate(jobs.get_job(service_of(request).database, id))
