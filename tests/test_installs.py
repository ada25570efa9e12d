"""What the Makefile, the package's metadata and the deployment files promise."""

import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
RANGES = {canonicalize_name(need.name): need.specifier for need in map(Requirement, PROJECT["dependencies"])}
GRACE_SECONDS = 120
"""What docs/deployment.md gives requests in flight."""

PRETENDER = """
import platform, sys
if sys.argv[1] == "-c":
    sys.version_info = {python}
    platform.system, platform.machine = lambda: {system!r}, lambda: {machine!r}
    platform.mac_ver, platform.libc_ver = lambda: ({release!r},), lambda: ("glibc" if {release!r} else "", {release!r})
    exec(sys.argv[2])
"""


def refusal(folder, *variables, python=(3, 11), system="Linux", release="2.36", machine="x86_64"):
    """What make says against creating the environment, with a Python that pretends to be on that platform."""
    shutil.copy(ROOT / "Makefile", folder)
    (folder / "python.py").write_text(PRETENDER.format(python=python, system=system, release=release, machine=machine))
    command = ["make", ".venv/bin/python", f"PYTHON='{sys.executable}' python.py", *variables]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return done.stderr if done.returncode else ""


@pytest.mark.parametrize("minor", range(10, 16))
def test_make_and_pip_take_the_pythons_that_torch_has_wheels_for(tmp_path, minor):
    supported, said = 11 <= minor <= 14, refusal(tmp_path, python=(3, minor))
    assert not said if supported else f"Python 3.11 to 3.14, not 3.{minor}" in said
    assert (f"3.{minor}.1" in SpecifierSet(PROJECT["requires-python"])) == supported


@pytest.mark.parametrize(
    ("system", "release", "machine", "found"),
    [
        ("Linux", "2.28", "aarch64", None),
        ("Darwin", "14.0", "arm64", None),
        ("Darwin", "15.1", "x86_64", "macOS 15.1 on x86_64"),
        ("Darwin", "13.7.1", "arm64", "macOS 13.7.1 on arm64"),
        ("Linux", "2.17", "x86_64", "glibc 2.17 on x86_64"),
        ("Linux", "", "x86_64", "Linux on x86_64"),
    ],
)
def test_make_names_a_platform_that_torch_has_no_wheel_for(tmp_path, system, release, machine, found):
    said = refusal(tmp_path, system=system, release=release, machine=machine)
    assert found in said if found else not said


def test_make_sends_windows_to_wsl(tmp_path):
    assert "WSL" in refusal(tmp_path, "OS=Windows_NT")


def test_the_pinned_versions_lie_in_the_supported_ranges():
    pins = re.findall(r"^(\S+)==(\S+)$", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    pinned = {canonicalize_name(name): version for name, version in pins}
    assert [name for name, allowed in RANGES.items() if pinned[name] not in allowed] == []


def test_versions_that_are_known_to_fail_are_not_allowed():
    assert "0.18.0" not in RANGES["typer"], "it crashes on an option whose type is a Literal"
    assert "3.2.0" not in RANGES["psycopg"], "its binary extra names a release that does not exist"


def services():
    return yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def pod(name):
    documents = yaml.safe_load_all((ROOT / "kubernetes.yml").read_text())
    [spec] = [found["spec"]["template"]["spec"] for found in documents if found["metadata"]["name"] == name]
    [container] = spec["containers"]
    return spec, container, {entry["name"]: entry for entry in container.get("env", [])}


def test_a_stopping_api_is_not_killed_before_its_requests_end():
    assert int(services()["api"].get("stop_grace_period", "10s").removesuffix("s")) > GRACE_SECONDS
    spec, container, _ = pod("tastegraph-api")
    pause = int(container["lifecycle"]["preStop"]["exec"]["command"][-1])
    assert spec["terminationGracePeriodSeconds"] > pause + GRACE_SECONDS


def test_compose_gives_the_chosen_device_to_the_trainer_alone():
    api, trainer = (services()[name]["environment"] for name in ("api", "trainer"))
    assert trainer["TASTEGRAPH_DEVICE"] == "${TASTEGRAPH_DEVICE:-}"
    assert api == trainer | {"TASTEGRAPH_DEVICE": "auto"}


def test_kubernetes_gives_the_chosen_device_to_the_trainer_alone():
    assert pod("tastegraph-api")[2]["TASTEGRAPH_DEVICE"]["value"] == "auto"
    assert "TASTEGRAPH_DEVICE" not in pod("tastegraph-trainer")[2]


@pytest.mark.parametrize("name", ["api", "trainer"])
def test_no_pod_starts_without_the_database(name):
    source = pod(f"tastegraph-{name}")[2]["TASTEGRAPH_DATABASE_URL"]["valueFrom"]
    assert source == {"secretKeyRef": {"name": "tastegraph", "key": "TASTEGRAPH_DATABASE_URL"}}


@pytest.mark.parametrize("name", ["api", "trainer"])
def test_containers_can_write_only_their_data_and_temporary_files(name):
    service, (spec, container, _) = services()[name], pod(f"tastegraph-{name}")
    assert service["read_only"]
    assert {volume.split(":")[-1] for volume in service["volumes"]} == {"/data", "/tmp"}
    assert container["securityContext"]["readOnlyRootFilesystem"]
    volumes = {volume["name"] for volume in spec["volumes"]}
    assert {mount["mountPath"] for mount in container["volumeMounts"] if mount["name"] in volumes} == {"/data", "/tmp"}
