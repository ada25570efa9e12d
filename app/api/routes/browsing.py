"""What the dashboard shows beyond the other routes."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field

from tastegraph.app.api.fields import service_of
from tastegraph.app.domain.answers import Because
from tastegraph.app.domain.fields import UserId
from tastegraph.app.domain.values import MAX_ID_LENGTH
from tastegraph.app.live.pacing import paced
from tastegraph.app.serving import searching
from tastegraph.app.storage.activity import Activity
from tastegraph.app.storage.ratings import list_ratings
from tastegraph.models.ensemble.predictor import UNKNOWN

router = APIRouter(prefix="/admin", tags=["dashboard"])

_HISTORY_SHOWN = 15


class Overview(BaseModel):
    """Live error and cache figures are this server's, since it started."""

    ratings: int
    users: int
    items: int
    hidden: int
    scale: tuple[float, float]
    live_rmse: float | None
    live_ratings: int
    cache_hits: int
    cache_lookups: int


class Search(BaseModel):
    found: list[searching.Found]


class History(BaseModel):
    count: int
    ratings: list[Because] = Field(description="The latest ones.")


@router.get("/overview")
async def overview(request: Request) -> Overview:
    """Counts, live error and cache hits."""
    service = service_of(request)
    view, usage = await service.mirror.fresh(), await service.metrics.usage()
    return Overview(
        ratings=view.graph.count,
        users=len(view.user_keys),
        items=len(view.item_keys),
        hidden=view.catalogue.hidden,
        scale=view.state.scale,
        **usage._asdict(),
    )


@router.get("/activity")
async def activity(request: Request) -> Activity:
    """Ratings by value and by day. Where counting takes long, the answer may be a few minutes old."""
    return await service_of(request).activity()


@router.get("/search")
async def search(
    request: Request,
    kind: Literal["user", "item"] = "item",
    text: Annotated[str, Query(max_length=MAX_ID_LENGTH, examples=["pale doll"])] = "",
) -> Search:
    """Users or items whose id or title holds every word, the most rated first."""
    view = await service_of(request).mirror.fresh()
    return Search(found=await paced(lambda: searching.search(view, kind, text)))


@router.get("/history")
async def history(request: Request, user: UserId) -> History:
    """A user's latest ratings, with titles."""
    service = service_of(request)
    rows, _ = await service.stored(list_ratings, user, None, _HISTORY_SHOWN, None)
    view = await service.mirror.fresh()
    known = [(view.items[view.item_keys[row.item]], row.rating) for row in rows if row.item in view.item_keys]
    return History(
        count=int(view.graph.users.rows.degree[view.user_keys.get(user, UNKNOWN)]),
        ratings=[Because(item=item.id, title=item.title, rating=rating) for item, rating in known],
    )
