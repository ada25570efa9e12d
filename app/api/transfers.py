"""Importing and exporting files."""

import asyncio
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field, model_validator

from tastegraph.app.api.fields import service_of
from tastegraph.app.errors import Unavailable
from tastegraph.app.files.importing import Summary
from tastegraph.app.files.kinds import DateOrder, ExportFormat, FileKind, ImportOptions
from tastegraph.app.transfers import Transfers

router = APIRouter(prefix="/admin", tags=["admin"])

_MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/x-ndjson", "parquet": "application/vnd.apache.parquet"}
_FILE = {"schema": {"type": "string", "format": "binary"}}

Word = Annotated[str, Field(max_length=10_000, pattern=r"^[^\x00]*$")]


class ImportQuery(BaseModel):
    """A misspelt option is an error: ignoring `dryrun` would store the file."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _as_the_command_spells_them(cls, given: dict[str, object]) -> dict[str, object]:
        dashed = {name.replace("-", "_"): value for name, value in given.items() if "-" in name}
        return {name: value for name, value in given.items() if "-" not in name} | dashed

    kind: FileKind = "ratings"
    columns: Word | None = Field(None, description="The columns in order, such as user,item,-,rating.")
    encoding: Word | None = Field(None, description="If the text is not UTF-8.")
    date_order: DateOrder | None = Field(None, description="For dates like 03/04/2020.")
    sheet: Word | None = Field(None, description="For a workbook with several.")
    skip_bad_rows: bool = False
    dry_run: bool = False
    name: Word = Field("upload", description="The file's name. MovieLens's catalogues are known by theirs.")
    format: Word | None = Field(None, description="Not needed: the content tells the format.")


@router.post(
    "/import",
    openapi_extra={
        "requestBody": {
            "required": True,
            "content": {"application/octet-stream": _FILE | {"example": "user,item,rating\nada,film-3,5\n"}},
        }
    },
)
async def import_file(request: Request, query: Annotated[ImportQuery, Query()]) -> Summary:
    """Import the file that is the body, all or nothing, as `tastegraph import` does."""
    options = ImportOptions(**query.model_dump(exclude={"name", "format"}))
    with tempfile.NamedTemporaryFile(prefix="tastegraph-") as upload:
        async for chunk in request.stream():
            try:
                await asyncio.to_thread(upload.write, chunk)
                upload.flush()
            except OSError as error:
                raise Unavailable(f"The upload cannot be kept, so nothing was stored: {error.strerror}.") from None
        return await _transfers(request).import_file(Path(upload.name), options, query.name)


@router.get(
    "/export",
    response_class=StreamingResponse,
    responses={200: {"content": dict.fromkeys(_MEDIA_TYPES.values(), _FILE)}},
)
async def export_file(request: Request, kind: FileKind = "ratings", format: ExportFormat = "csv") -> StreamingResponse:
    """Everything of one kind, as of one moment, in a file that imports back as the same data."""
    # By way of a file, so that a failure has a status and a slow client holds no transaction open.
    with tempfile.TemporaryDirectory(prefix="tastegraph-") as folder:
        path = Path(folder, f"{kind}.{format}")
        await _transfers(request).export_file(path, kind, format)
        headers = {
            "Content-Disposition": f'attachment; filename="{path.name}"',
            "Content-Length": str(path.stat().st_size),
        }
        return StreamingResponse(_chunks(path.open("rb")), headers=headers, media_type=_MEDIA_TYPES[format])


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        yield from iter(partial(file.read, 2**20), b"")


def _transfers(request: Request) -> Transfers:
    service_of(request).watchdog.check()
    transfers: Transfers = request.scope["state"]["transfers"]
    return transfers
