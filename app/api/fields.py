"""The field types and dependencies that routes share."""

from typing import Annotated

from fastapi import Request, Response
from pydantic import BaseModel, ConfigDict, PlainValidator, WithJsonSchema
from starlette.convertors import PathConvertor, register_url_convertor

from tastegraph.app.api.service import Service
from tastegraph.app.domain.descriptions import MAX_TEXT, parse_category
from tastegraph.app.domain.values import MAX_ID_LENGTH, checked_timestamp, parse_id, read_timestamp

MAX_BATCH = 10_000

_ID_TEXT = {"type": "string", "minLength": 1, "maxLength": MAX_ID_LENGTH, "pattern": r"^[^\x00-\x1f\x7f-\x9f]+$"}

Id = Annotated[str, PlainValidator(parse_id), WithJsonSchema({"anyOf": [_ID_TEXT, {"type": "integer"}]})]
UserId = Annotated[str, PlainValidator(parse_id), WithJsonSchema(_ID_TEXT | {"examples": ["user-1"]})]
ItemId = Annotated[str, PlainValidator(parse_id), WithJsonSchema(_ID_TEXT | {"examples": ["film-3"]})]
Category = Annotated[str, PlainValidator(parse_category), WithJsonSchema({"type": "string", "maxLength": MAX_TEXT})]
Timestamp = Annotated[
    int,
    PlainValidator(lambda value: checked_timestamp(read_timestamp(value), value)),
    WithJsonSchema({"type": ["string", "number"], "description": "ISO 8601, or epoch seconds or milliseconds."}),
]


class _RestOfPath(PathConvertor):
    """Starlette's own stops at a line feed, which would turn the bad id `a%0A` into the good id `a`."""

    regex = r"[\s\S]*"


register_url_convertor("id", _RestOfPath())


class Body(BaseModel):
    """A misspelt field is an error, since ignoring it would lose what it carried."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def service_of(request: Request) -> Service:
    """Called from the route itself: as a dependency it would be a measurable part of a cached request."""
    service: Service = request.scope["state"]["service"]
    return service


def json_response(body: bytes) -> Response:
    return Response(body, media_type="application/json")
