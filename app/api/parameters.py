"""A route's parameters, checked by one pydantic model.

FastAPI checks each parameter by itself, which for ten of them takes longer than all the rest of a cached request.
Beside its query models, this makes a cached prediction 1.2 times as fast, and a cached list 1.6 times.
"""

from collections import defaultdict
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, Generic, TypeVar
from urllib.parse import parse_qsl

from fastapi import Request
from pydantic import BaseModel

from tastegraph.app.domain.fields import validated
from tastegraph.app.errors import InvalidInput, quoted

M = TypeVar("M", bound=BaseModel)

_REMEMBERED_BYTES = 200
_MOST_COMPARED, _LONGEST_NAME = 10, 30


class Parameters(Generic[M]):
    def __init__(self, query: type[M], path: type[BaseModel] | None = None) -> None:
        self._query, self._path = query, path
        described = [*(_describe(path, "path") if path else ()), *_describe(query, "query")]
        self._names = list(query.model_fields)
        self._repeatable = {each["name"] for each in described if each["schema"].get("type") == "array"}
        # With the id in the path, the same few queries come again and again.
        self._remembered = lru_cache(256)(self._parse)
        self.schema = {"parameters": described}
        """For the route's `openapi_extra`."""

    def query(self, request: Request) -> M:
        """The result may be shared between requests, so it must not be changed."""
        query: bytes = request.scope["query_string"]
        return self._remembered(query) if self._path and len(query) < _REMEMBERED_BYTES else self._parse(query)

    def _parse(self, query: bytes) -> M:
        given: dict[str, Any] = defaultdict(list)
        strangers = 0
        for name, value in parse_qsl(query.decode(errors="replace"), keep_blank_values=True):
            if name in self._repeatable:
                given[name].append(value)
            elif name in self._names:
                given[name] = value
            elif (strangers := strangers + 1) <= _MOST_COMPARED and (meant := self._meant(name)):
                # Ignoring a misspelt filter would give a wrong answer. Other names, such as a proxy's, do no harm.
                raise InvalidInput(f"{quoted(name)}: there is no such parameter; did you mean {meant}?")
        return validated(self._query, dict(given))

    def _meant(self, name: str) -> str | None:
        return next(iter(get_close_matches(name[:_LONGEST_NAME].lower(), self._names, 1, 0.75)), None)

    def path_id(self, request: Request) -> str:
        assert self._path
        (id,) = vars(validated(self._path, request.path_params)).values()
        return str(id)


def _describe(model: type[BaseModel], place: str) -> list[dict[str, Any]]:
    schema = model.model_json_schema()
    return [
        {"name": name, "in": place, "required": name in schema.get("required", ()), "schema": field}
        | ({"description": field["description"]} if "description" in field else {})
        for name, field in schema["properties"].items()
    ]
