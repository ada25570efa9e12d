"""What routes share."""

from fastapi import Request, Response
from starlette.convertors import PathConvertor, register_url_convertor

from tastegraph.app.api.service import Service


class _RestOfPath(PathConvertor):
    """Starlette's own stops at a line feed, which would turn the bad id `a%0A` into the good id `a`."""

    regex = r"[\s\S]*"


register_url_convertor("id", _RestOfPath())


def service_of(request: Request) -> Service:
    """Called from the route itself: as a dependency it would be a measurable part of a cached request."""
    service: Service = request.scope["state"]["service"]
    return service


def json_response(body: bytes) -> Response:
    return Response(body, media_type="application/json")
