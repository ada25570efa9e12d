"""The OpenAPI schema, as a fuzzer and a client generator read it."""

import subprocess
import sys
from pathlib import Path

from tests.app.conftest import ADMIN, ok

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


def test_every_route_that_takes_anything_has_an_example(local):
    schema = ok(local.client().get("/openapi.json"))

    def has_example(node):
        if isinstance(node, list):
            return any(map(has_example, node))
        if not isinstance(node, dict):
            return False
        if "$ref" in node:
            return has_example(schema["components"]["schemas"][node["$ref"].rpartition("/")[2]])
        return bool({"example", "examples", "default"} & node.keys()) or has_example(list(node.values()))

    for path, operations in schema["paths"].items():
        for operation in operations.values():
            for given in (
                *(each for each in operation.get("parameters", []) if each["required"]),
                operation.get("requestBody"),
            ):
                assert given is None or has_example(given), path


CLIENT = """
import sys
from made import AuthenticatedClient, models
from made.api.admin import retrain
from made.api.lists import recommend
from made.api.predictions import predict
from made.api.ratings import rate

client = AuthenticatedClient(sys.argv[1], "admin-secret")
assert rate.sync(client=client, body=models.NewRating(user="ada", item="book", rating=4)).changed == 1
assert rate.sync(client=client, body=[models.NewRating(user=196, item="film", rating=5)]).changed == 1
assert predict.sync(client=client, user="ada", item="film").user_known
assert recommend.sync("ada", client=client, k=1, not_category=["a"]).items[0].item == "film"
assert retrain.sync(client=client, body=models.Retrain(budget_seconds=5)).status == "queued"
"""


def test_a_generated_client_rates_predicts_recommends_and_retrains(local):
    _, api = local.serve("--no-trainer")
    generate = [Path(sys.executable).with_name("openapi-python-client"), "generate", "--meta", "none"]
    generate += ["--url", f"{api.base_url}/openapi.json", "--config", local.file("post_hooks: []", "made.yml")]
    for command in ([*generate, "--output-path", "made"], [sys.executable, "-c", CLIENT, str(api.base_url)]):
        done = subprocess.run(command, cwd=local.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
