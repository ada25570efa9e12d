"""Every error, as `application/problem+json` (RFC 9457)."""

import json
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from tastegraph.app.domain.fields import describe
from tastegraph.app.errors import TastegraphError
from tastegraph.app.storage.database import FAILURES, describe_failure, is_full

MEDIA_TYPE = "application/problem+json"
RETRY = {"Retry-After": "2"}
EXPECTED = (TastegraphError, RequestValidationError, HTTPException, ClientDisconnect, *FAILURES)


class Problem(BaseModel):
    title: str
    status: int
    detail: str


_CONTENT = {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}
RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "The request is at fault", "content": _CONTENT},
    503: {"description": "The database is unavailable, or the server is overloaded", "content": _CONTENT},
}


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    # json.dumps escapes the lone surrogates that a rejected field name may hold.
    body = json.dumps({"title": HTTPStatus(status).phrase, "status": status, "detail": detail})
    return Response(body, status, headers, MEDIA_TYPE)


def install(app: FastAPI) -> None:
    for kind in (*EXPECTED, Exception):
        app.add_exception_handler(kind, render)


async def render(request: Request, error: Exception) -> Response:
    if isinstance(error, TastegraphError):
        return problem(error.status, str(error), RETRY if error.status in (429, 503) else None)
    if isinstance(error, RequestValidationError):
        return problem(422, describe(error.errors()))
    if isinstance(error, HTTPException):
        if error.status_code == 400:
            return problem(422, "body: it cannot be read as JSON; send UTF-8, nested no deeper than the schema")
        return problem(
            error.status_code,
            f"{request.method} {request.scope['path'][:100]}: {error.detail}",
            error.headers,
        )
    if isinstance(error, FAILURES):
        request.scope["state"]["cause"] = describe_failure(error)
        state = "has a full disk, so nothing was stored" if is_full(error) else "is unavailable"
        return problem(503, f"The database {state}. Try again shortly.", RETRY)
    if isinstance(error, ClientDisconnect):
        return problem(400, "body: the connection closed before it ended")
    return problem(500, "The service failed. Its log has the cause.")
