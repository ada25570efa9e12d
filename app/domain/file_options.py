"""The choices that reading or writing a file takes."""

from typing import Annotated

from pydantic import Field

from tastegraph.app.domain.fields import Body
from tastegraph.app.domain.kinds import DateOrder, ExportFormat, FileKind

Word = Annotated[str, Field(max_length=10_000, pattern=r"^[^\x00]*$")]


class ImportOptions(Body):
    """A misspelt option is an error: ignoring `dryrun` would store the file."""

    kind: FileKind = "ratings"
    columns: Word | None = Field(None, description="The columns in order, such as user,item,-,rating.")
    encoding: Word | None = Field(None, description="If the text is not UTF-8.")
    date_order: DateOrder | None = Field(None, description="For dates like 03/04/2020.")
    sheet: Word | None = Field(None, description="For a workbook with several.")
    header: bool | None = Field(None, description="Whether the first row is one, where its cells do not tell.")
    scale: Word | None = Field(None, description="MIN:MAX, to declare the scale of the ratings.")
    restore_deleted: bool = Field(False, description="Bring back what has been deleted.")
    skip_bad_rows: bool = False
    dry_run: bool = False


class ExportOptions(Body):
    kind: FileKind = "ratings"
    format: ExportFormat = "csv"
