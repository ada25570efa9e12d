"""Real server and trainer processes."""

import json
import re
import shlex
import subprocess
from pathlib import Path

from benchmarks.servers import wait_for
from tastegraph.models.data.synthetic import generate
from tests.app.conftest import listed, ok, predict, rate, stored


def test_a_first_model_trains_by_itself_and_a_restart_changes_no_answer(site):
    site.run("import", site.ratings_file(generate(40, 20, 300).ratings))
    server, api = site.serve(auto_retrain="true")
    wait_for(lambda: ok(api.get("/readyz"))["version"] == 1)
    assert ok(api.get("/recommend/a%2Fb%2541"))["user"] == "a/b%41"

    rate(api, "ada", "i1", 5)
    before = stored(api, user="ada"), listed(api, "ada"), round(predict(api, "ada", "i2")["rating"], 4)
    server.kill()
    _, api = site.serve(cache_ttl="0")
    assert (stored(api, user="ada"), listed(api, "ada"), round(predict(api, "ada", "i2")["rating"], 4)) == before


def test_the_demo_works_as_printed_on_two_workers_and_apart_from_the_users_data(local):
    local.run("import", local.file("user-1,mine,7\nuser-1,also mine,9\n"))
    _, api = local.serve("--demo", "--workers", 2)
    printed = (local.folder / "log").read_text()
    commands = re.findall(r"curl .*", printed)
    assert len(commands) == 4
    for command in commands:
        subprocess.run(f"{command} --fail", shell=True, check=True, capture_output=True)
    token = re.search(r"token=(\S+)", printed)[1]
    assert ok(api.get("/admin/overview", headers={"Authorization": f"Bearer {token}"}))["items"] > 100
    assert "admin-secret" not in printed
    answer = ok(api.get("/recommend/me?k=5"))
    assert (answer["personalized"], answer["version"]) == (True, 1)
    assert all("generated" in entry["title"] for entry in answer["items"])
    assert sum("Horror" in entry["categories"] for entry in answer["items"]) >= 3
    assert len(stored(local.client(), user="user-1")) == 2
    assert stored(api, item="mine") == []


def test_the_readmes_examples_lead_from_a_file_to_a_personal_list(local):
    readme = (Path(__file__).parents[3] / "README.md").read_text()
    lines = re.findall(r"^(?:\.venv/bin/tastegraph|curl) .*", readme, re.MULTILINE)
    local.file("user,item,rating\n196,1,5\n196,2,1\n7,1,4\n7,242,5\n")
    printed = []
    for program, *arguments in (shlex.split(line, comments=True) for line in lines):
        if arguments == ["serve"]:
            address = local.serve()[1].base_url.netloc.decode()
        elif program == "curl":
            given = [each.replace("localhost:8000", address) for each in arguments]
            printed.append(json.loads(subprocess.check_output(["curl", "--fail", "--silent", *given])))
        else:
            local.run(*arguments)
    assert (printed[0]["personalized"], printed[0]["items"][0]["item"]) == (True, "242")
    assert printed[1]["item_known"]
    assert printed[2]["changed"] == 1
