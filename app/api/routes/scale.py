"""The rating scale."""

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from tastegraph.app.api.fields import service_of
from tastegraph.app.domain.fields import Body
from tastegraph.app.domain.values import checked_scale
from tastegraph.app.storage.scale import set_scale

router = APIRouter(prefix="/admin", tags=["admin"])


class NewScale(Body):
    low: float = Field(strict=True, examples=[0])
    high: float = Field(strict=True, examples=[10])


class StoredScale(BaseModel):
    low: float
    high: float
    declared: bool = Field(description="False if it is the default, or was inferred from imports.")


@router.get("/scale")
async def get_scale(request: Request) -> StoredScale:
    state = (await service_of(request).mirror.fresh()).state
    return StoredScale(**state.scale._asdict(), declared=state.scale_status == "declared")


@router.put("/scale")
async def declare_scale(request: Request, body: NewScale) -> StoredScale:
    """Declare the scale. It must hold every stored rating, and no file changes it."""
    await service_of(request).write(set_scale, checked_scale(body.low, body.high))
    return StoredScale(low=body.low, high=body.high, declared=True)
