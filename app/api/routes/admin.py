"""Training jobs and model versions."""

from typing import Annotated

from fastapi import APIRouter, Path, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from tastegraph.app.api.fields import service_of
from tastegraph.app.domain.fields import Body
from tastegraph.app.storage import jobs
from tastegraph.app.training import checkpoints
from tastegraph.app.training.checkpoints import ModelVersion
from tastegraph.models.config import ModelName
from tastegraph.models.optimisation.budget import MAX_BUDGET

router = APIRouter(prefix="/admin", tags=["admin"])

Number = Annotated[int, Path(ge=0, le=2**31 - 1, examples=[1])]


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
    reason: str | None = Field(description="Why the new version was held back.")
    error: str | None
    left_out: list[str] = Field(description="A sentence for each part that came out too poor to serve.")


class JobWithCurves(Job):
    curves: jobs.Curves | None = Field(description="For each member: seconds of training, and held-out RMSE then.")


class Jobs(BaseModel):
    jobs: list[JobWithCurves]


class Models(BaseModel):
    models: list[ModelVersion]


@router.post("/retrain", status_code=202)
async def retrain(request: Request, body: Retrain | None = None) -> Job:
    """Queue a training job, or reuse one that is still queued. Its version goes live if it is no worse."""
    body = body or Retrain()
    return Job.model_validate(await service_of(request).write(jobs.enqueue, body.model, body.budget_seconds))


@router.get("/jobs")
async def list_jobs(request: Request) -> Jobs:
    """The latest jobs, the newest first."""
    return Jobs(jobs=list(map(JobWithCurves.model_validate, await service_of(request).stored(jobs.latest_jobs))))


@router.get("/jobs/{id}")
async def get_job(request: Request, id: Number) -> Job:
    return Job.model_validate(await service_of(request).stored(jobs.get_job, id))


@router.delete("/jobs/{id}", response_model=Job, responses={204: {"description": "There is no such job"}})
async def cancel_job(request: Request, id: Number) -> Job | Response:
    """Cancel a job that is queued or running. One that has ended stays as it is."""
    job = await service_of(request).write(jobs.cancel, id)
    return Job.model_validate(job) if job else Response(status_code=204)


@router.get("/models")
async def list_models(request: Request) -> Models:
    """Every version that is kept, the oldest first."""
    return Models(models=await service_of(request).stored(checkpoints.describe_versions))


@router.post("/models/{version}/activate")
async def activate_model(request: Request, version: Number) -> ModelVersion:
    """Switch every replica to a version, newer or older, whatever the gate made of it."""
    return await service_of(request).write(checkpoints.activate, version)
