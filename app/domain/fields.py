"""The fields of requests, checked by the same rules and refused in the same words over HTTP and in Python."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, ValidationError, WithJsonSchema
from pydantic_core import to_jsonable_python

from tastegraph.app.domain.descriptions import MAX_TEXT, parse_category
from tastegraph.app.domain.values import MAX_ID_LENGTH, Rating, checked_timestamp, parse_id, read_timestamp
from tastegraph.app.errors import InvalidInput, naming, quoted

M = TypeVar("M", bound=BaseModel)

MAX_BATCH = 10_000

_ERRORS_SHOWN = 5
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


class Body(BaseModel):
    """A misspelt field is an error, since ignoring it would lose what it carried."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class OneUser(BaseModel):
    user: UserId


class OneItem(BaseModel):
    item: ItemId


class Pair(Body):
    user: Id = Field(examples=["ada"])
    item: Id = Field(examples=["book-42"])


class NewRating(Pair):
    rating: float = Field(strict=True, examples=[4])
    timestamp: Timestamp | None = Field(None, examples=["2024-03-01T12:00:00Z"])

    def arriving_at(self, arrival: int) -> Rating:
        return Rating(self.user, self.item, self.rating, self.timestamp, arrival)


def checked(model: type[M], /, **arguments: object) -> M:
    for name, value in arguments.items():
        with naming(name):
            arguments[name] = as_json(value)
    return validated(model, arguments)


def as_json(value: object) -> Any:
    """A Python caller's value, as the JSON that it would be in a request."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    try:
        return to_jsonable_python(value, fallback=_as_builtin)
    except (TypeError, ValueError):
        raise InvalidInput(f"{quoted(value)} cannot be part of a request") from None


def validated(model: type[M], fields: Mapping[str, object]) -> M:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise InvalidInput(describe(each | {"loc": ("request", *each["loc"])} for each in error.errors())) from None


def describe(errors: Iterable[Mapping[str, Any]]) -> str:
    """pydantic's errors in a line. Each location begins with the part of the request."""
    return "; ".join(_describe(error) for error, _ in zip(errors, range(_ERRORS_SHOWN), strict=False))


def _describe(error: Mapping[str, Any]) -> str:
    place, *path = error["loc"]
    if error["type"] == "json_invalid":
        return f"body: malformed JSON at character {path[0]} ({error['ctx']['error']})"
    if isinstance(error.get("input"), bytes):
        return "body: send JSON, with the header Content-Type: application/json"
    steps = (
        f"[{step}]" if isinstance(step, int) else f".{step[:60]}" for step in path if not str(step).startswith("<")
    )
    return f"{''.join(steps).lstrip('.') or place}: {error['msg'].removeprefix('Value error, ')}"


def _as_builtin(value: Any) -> object:
    """For numpy's and Arrow's numbers and arrays, and the columns of data frames."""
    if getattr(value, "ndim", None) == 0 and value.dtype.kind in "fM":
        # By its spelling, or 4.1 would become 4.099999904632568, and a time a count of nanoseconds.
        return float(str(value)) if value.dtype.kind == "f" else str(value)
    if convert := getattr(value, "tolist", None) or getattr(value, "as_py", None):
        return convert()
    return dict(value) if isinstance(value, Mapping) else list(value)
