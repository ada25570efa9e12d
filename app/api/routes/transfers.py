"""Importing and exporting files."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field, model_validator
from pydantic_core import to_json
from starlette.types import Receive, Scope, Send

from tastegraph.app.api.fields import service_of
from tastegraph.app.api.parameters import Parameters
from tastegraph.app.api.transfers import Progress, Transfers
from tastegraph.app.domain.file_options import ExportOptions, ImportOptions, Word
from tastegraph.app.errors import TastegraphError, Unavailable
from tastegraph.app.files.importing import Summary
from tastegraph.app.files.preview import Preview

router = APIRouter(prefix="/admin", tags=["admin"])

_LINES = "application/x-ndjson"
_MEDIA_TYPES = {"csv": "text/csv", "jsonl": _LINES, "parquet": "application/vnd.apache.parquet"}
_FILE = {"schema": {"type": "string", "format": "binary"}}
_EXAMPLE = {"example": "user,item,rating\nada,film-3,5\nbob,film-3,1\n"}
_UPLOAD = {"requestBody": {"required": True, "content": {"application/octet-stream": _FILE | _EXAMPLE}}}


class ImportQuery(ImportOptions):
    @model_validator(mode="before")
    @classmethod
    def _as_the_command_spells_them(cls, given: dict[str, object]) -> dict[str, object]:
        dashed = {name.replace("-", "_"): value for name, value in given.items() if "-" in name}
        return {name: value for name, value in given.items() if "-" not in name} | dashed

    name: Word | None = Field(None, description="The file's name. MovieLens's catalogues are known by theirs.")
    format: Word | None = Field(None, description="Not needed: the content tells the format.")

    @property
    def file_name(self) -> str:
        return self.name or ".".join(filter(None, ("upload", self.format)))


class ImportWithProgress(ImportQuery):
    progress: bool = Field(
        False, description="Answer 200 with JSON Lines: `{progress}` as it goes, then `{summary}` or `{error}`."
    )


_EXPORT = Parameters(ExportOptions)


@router.post("/import", response_model=Summary, responses={200: {"content": {_LINES: _FILE}}}, openapi_extra=_UPLOAD)
async def import_file(request: Request, query: Annotated[ImportWithProgress, Query()]) -> Summary | Response:
    """Import the file that is the body, all or nothing, as `tastegraph import` does."""
    transfers, progress = _transfers(request), Progress()
    with ExitStack() as stack:
        upload = await _received(request, stack.enter_context(_folder()))
        work = partial(transfers.import_file, upload, query, query.file_name, progress)
        return _Following(work, progress, stack.pop_all()) if query.progress else await work()


@router.post("/import/preview", tags=["dashboard"], openapi_extra=_UPLOAD)
async def preview_file(request: Request, query: Annotated[ImportQuery, Query()]) -> Preview:
    """The first rows of the file that is the body, and what an import would take each column for."""
    with _folder() as folder:
        return await _transfers(request).preview(await _received(request, folder), query, query.file_name)


@router.get(
    "/export",
    response_class=StreamingResponse,
    responses={200: {"content": dict.fromkeys(_MEDIA_TYPES.values(), _FILE)}},
    openapi_extra=_EXPORT.schema,
)
async def export_file(request: Request) -> StreamingResponse:
    """Everything of one kind, as of one moment, in a file that imports back as the same data."""
    asked = _EXPORT.query(request)
    # By way of a file, so that a failure has a status and a slow client holds no transaction open.
    with _folder() as folder:
        path = folder / f"{asked.kind}.{asked.format}"
        await _transfers(request).export_file(path, asked.kind, asked.format)
        headers = {
            "Content-Disposition": f'attachment; filename="{path.name}"',
            "Content-Length": str(path.stat().st_size),
        }
        return StreamingResponse(_chunks(path.open("rb")), headers=headers, media_type=_MEDIA_TYPES[asked.format])


@contextmanager
def _folder() -> Iterator[Path]:
    with _needing_room():
        folder = tempfile.TemporaryDirectory(prefix="tastegraph-", ignore_cleanup_errors=True)
    with folder:
        yield Path(folder.name)


@contextmanager
def _needing_room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        detail = f"The temporary folder (TMPDIR) cannot take the file, so nothing was stored or sent: {error.strerror}."
        raise Unavailable(detail) from None


async def _received(request: Request, folder: Path) -> Path:
    with _needing_room(), (path := folder / "upload").open("wb") as upload:
        async for chunk in request.stream():
            await asyncio.to_thread(upload.write, chunk)
    return path


class _Following(Response):
    """Runs an import and tells its progress. However the response ends, the import ends with it."""

    def __init__(self, work: Callable[[], Coroutine[Any, Any, Summary]], progress: Progress, files: ExitStack) -> None:
        super().__init__()
        self._work, self._progress, self._files = work, progress, files

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        work = asyncio.create_task(self._work())
        work.add_done_callback(lambda _: self._files.close())
        try:
            await StreamingResponse(_follow(work, self._progress), media_type=_LINES)(scope, receive, send)
        finally:
            work.cancel()


async def _follow(work: asyncio.Task[Summary], progress: Progress) -> AsyncIterator[bytes]:
    while not work.done():
        yield to_json({"progress": progress.done}) + b"\n"
        await asyncio.wait([work], timeout=0.3)
    try:
        yield to_json({"summary": work.result()}) + b"\n"
    except TastegraphError as error:
        yield to_json({"error": str(error)}) + b"\n"
    except Exception:
        yield to_json({"error": "The service failed. Its log has the cause."}) + b"\n"
        raise


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        yield from iter(partial(file.read, 2**20), b"")


def _transfers(request: Request) -> Transfers:
    service_of(request).watchdog.check()
    transfers: Transfers = request.scope["state"]["transfers"]
    return transfers
