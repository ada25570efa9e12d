"""Serving the dashboard and the API's reference page. Both are public: they hold no data, and ask for a key."""

from importlib.resources import files
from pathlib import Path

from fastapi import FastAPI, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

_STATIC = Path(__file__).with_name("static")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {"Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer"}


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        """Browsers must ask again each time, or an upgrade would mix old scripts with new."""
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS | {"Content-Security-Policy": _POLICY})
        return response


def install(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    async def dashboard() -> Response:
        return FileResponse(_STATIC / "index.html", headers=_HEADERS | {"Content-Security-Policy": _POLICY})

    @app.get("/docs", include_in_schema=False)
    async def reference() -> Response:
        return get_swagger_ui_html(
            openapi_url="openapi.json",
            title="Tastegraph API",
            swagger_js_url="static/swagger/swagger-ui-bundle.js",
            swagger_css_url="static/swagger/swagger-ui.css",
            swagger_favicon_url="static/icon.svg",
        )

    app.mount("/static/swagger", _Files(directory=str(files("fastapi_offline") / "static")))
    app.mount("/static", _Files(directory=_STATIC))
