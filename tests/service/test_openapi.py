"""Generated requests to every route, valid and not."""

import subprocess
import sys
from pathlib import Path

from tests.service.conftest import ADMIN

# The schema cannot say what only the data can: that a rating lies in the scale, or that a cursor is real.
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,"
    "response_schema_conformance,negative_data_rejection"
)


def test_schemathesis_finds_no_500_and_no_departure_from_the_schema(trained):
    _, api = trained.serve("--no-trainer")
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{api.base_url}/openapi.json"),
        *("--header", f"Authorization: {ADMIN['Authorization']}", "--checks", CHECKS, "--seed", "0"),
        *("--max-examples", "25", "--phases", "examples,fuzzing", "--generation-database", "none", "--no-color"),
        *("--suppress-health-check", "all"),
    ]
    done = subprocess.run(command, cwd=trained.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
