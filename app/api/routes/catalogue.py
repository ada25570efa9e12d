"""Describing users and items."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Request
from fastapi import Body as InBody
from pydantic import BaseModel, Field, PlainValidator

from tastegraph.app.api.fields import service_of
from tastegraph.app.domain.descriptions import Description, Edit, parse_categories, parse_features, parse_text
from tastegraph.app.domain.fields import MAX_BATCH, Body, Id, ItemId, UserId
from tastegraph.app.domain.values import now
from tastegraph.app.errors import InvalidInput
from tastegraph.app.storage import catalogue, deletion
from tastegraph.app.storage.catalogue import ITEMS, USERS, Kind

router = APIRouter(tags=["users and items"])

Features = dict[str, bool | int | float | str | list[str] | None]


class UserFields(Body):
    features: Annotated[Any, PlainValidator(parse_features, json_schema_input_type=Features)] | None = Field(
        None, examples=[{"age": 31, "country": "NZ", "interests": ["hiking", "jazz"]}]
    )


class ItemFields(UserFields):
    title: Annotated[str, PlainValidator(parse_text, json_schema_input_type=str)] | None = None
    categories: Annotated[Any, PlainValidator(parse_categories, json_schema_input_type=list[str])] | None = None
    hidden: bool | None = Field(None, strict=True, description="A hidden item is in no list. Its ratings still count.")


class UserBody(UserFields):
    user: Id | None = Field(None, description="If given, the id in the path.")


class ItemBody(ItemFields):
    item: Id | None = Field(None, description="If given, the id in the path.")


class UserRow(UserFields):
    user: Id = Field(examples=["user-1"])


class ItemRow(ItemFields):
    item: Id = Field(examples=["film-3"])


class User(BaseModel):
    user: str
    features: Features


class Item(BaseModel):
    item: str
    title: str | None
    categories: list[str]
    features: Features
    hidden: bool


class AcceptedRows(BaseModel):
    accepted: int


@router.get("/users/{user:id}")
async def get_user(request: Request, user: UserId) -> User:
    return _user(await service_of(request).stored(catalogue.get, USERS, user))


@router.put("/users/{user:id}")
async def replace_user(request: Request, user: UserId, body: UserBody) -> User:
    """Create the user, or replace every field. Ratings stay."""
    return _user(await _edit_one(request, USERS, user, dict(body)))


@router.patch("/users/{user:id}")
async def change_user(request: Request, user: UserId, body: UserBody) -> User:
    """Create the user, or change the fields given."""
    return _user(await _edit_one(request, USERS, user, _given(body)))


@router.delete("/users/{user:id}", status_code=204)
async def delete_user(request: Request, user: UserId) -> None:
    """Delete the user's id, ratings, features and links."""
    await service_of(request).write(deletion.delete_node, USERS, user, now())


@router.post("/users")
async def change_users(request: Request, body: Annotated[list[UserRow], InBody(max_length=MAX_BATCH)]) -> AcceptedRows:
    """Create users or change the fields and features given, all or nothing."""
    return await _edit_many(request, USERS, body)


@router.get("/items/{item:id}")
async def get_item(request: Request, item: ItemId) -> Item:
    return _item(await service_of(request).stored(catalogue.get, ITEMS, item))


@router.put("/items/{item:id}")
async def replace_item(request: Request, item: ItemId, body: ItemBody) -> Item:
    """Create the item, or replace every field. Ratings stay."""
    return _item(await _edit_one(request, ITEMS, item, dict(body)))


@router.patch("/items/{item:id}")
async def change_item(request: Request, item: ItemId, body: ItemBody) -> Item:
    """Create the item, or change the fields given."""
    return _item(await _edit_one(request, ITEMS, item, _given(body)))


@router.delete("/items/{item:id}", status_code=204)
async def delete_item(request: Request, item: ItemId) -> None:
    """Delete the item with its ratings and links. To keep what its ratings teach, hide it instead."""
    await service_of(request).write(deletion.delete_node, ITEMS, item, now())


@router.post("/items")
async def change_items(request: Request, body: Annotated[list[ItemRow], InBody(max_length=MAX_BATCH)]) -> AcceptedRows:
    """Create items or change the fields and features given, all or nothing."""
    return await _edit_many(request, ITEMS, body)


def _given(body: Body) -> dict[str, Any]:
    return {name: getattr(body, name) for name in body.model_fields_set}


async def _edit_one(request: Request, kind: Kind, id: str, fields: dict[str, Any]) -> Description:
    if fields.pop(kind.name, None) not in (None, id):
        raise InvalidInput(f"{kind.name}: it differs from the id in the path; leave it out")
    edit = Edit(id, fields)
    edited = await service_of(request).write(catalogue.edit, kind, [edit], now())
    # With none, a later delete has overtaken the edit.
    return edited or edit.applied_to(Description(id))


async def _edit_many(request: Request, kind: Kind, rows: Sequence[Body]) -> AcceptedRows:
    edits = (Edit(fields.pop(kind.name), fields, merge_features=True) for fields in map(_given, rows))
    await service_of(request).write(catalogue.edit, kind, edits, now())
    return AcceptedRows(accepted=len(rows))


def _user(user: Description) -> User:
    return User(user=user.id, features=dict(user.features or {}))


def _item(item: Description) -> Item:
    return Item(
        item=item.id,
        title=item.title,
        categories=item.categories or [],
        features=dict(item.features or {}),
        hidden=item.hidden,
    )
