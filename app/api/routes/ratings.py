"""Writing and listing ratings."""

from typing import Annotated

from fastapi import APIRouter, Request
from fastapi import Body as InBody
from pydantic import BaseModel, Discriminator, Field, Tag

from tastegraph.app.api.fields import service_of
from tastegraph.app.api.parameters import Parameters
from tastegraph.app.domain.fields import MAX_BATCH, ItemId, NewRating, UserId
from tastegraph.app.domain.values import format_timestamp, now
from tastegraph.app.errors import InvalidInput, naming
from tastegraph.app.serving import cursors
from tastegraph.app.storage import deletion
from tastegraph.app.storage import ratings as stored

router = APIRouter(tags=["ratings"])


OneOrMany = Annotated[
    Annotated[NewRating, Tag("<one>")] | Annotated[list[NewRating], Field(max_length=MAX_BATCH), Tag("<many>")],
    Discriminator(lambda body: "<many>" if isinstance(body, list) else "<one>"),
]


class Accepted(BaseModel):
    accepted: int
    changed: int = Field(description="How many stored ratings were added or replaced.")


class StoredRating(BaseModel):
    user: str
    item: str
    rating: float
    timestamp: str | None = Field(description="ISO 8601 in UTC; null if imported without one.")


class RatingsPage(BaseModel):
    ratings: list[StoredRating]
    next_cursor: str | None


class RatingsQuery(BaseModel):
    user: UserId | None = None
    item: ItemId | None = None
    limit: int = Field(100, ge=1, le=MAX_BATCH)
    cursor: str | None = None


_LISTING = Parameters(RatingsQuery)


@router.post("/ratings")
async def rate(request: Request, body: Annotated[OneOrMany, InBody()]) -> Accepted:
    """Store one rating or an array of them, all or nothing. New users and items are created."""
    arrival, given = now(), body if isinstance(body, list) else [body]
    rows = [row.arriving_at(arrival) for row in given]
    return Accepted(accepted=len(rows), changed=await service_of(request).rate(rows))


@router.get("/ratings", openapi_extra=_LISTING.schema)
async def list_ratings(request: Request) -> RatingsPage:
    """A user's ratings, an item's, or one pair's, newest first."""
    asked = _LISTING.query(request)
    if asked.user is None and asked.item is None:
        raise InvalidInput("user, item: give at least one of them")
    with naming("cursor"):
        after = cursors.read_position(asked.cursor) if asked.cursor else None
    rows, end = await service_of(request).stored(stored.list_ratings, asked.user, asked.item, asked.limit, after)
    return RatingsPage(
        ratings=[
            StoredRating(user=row.user, item=row.item, rating=row.rating, timestamp=format_timestamp(row.timestamp))
            for row in rows
        ],
        next_cursor=cursors.after_position(end) if end else None,
    )


@router.delete("/ratings", status_code=204)
async def delete_rating(request: Request, user: UserId, item: ItemId) -> None:
    """Delete one rating. The user and the item stay, and only a later rating brings it back."""
    await service_of(request).write(deletion.delete_rating, user, item, now())
