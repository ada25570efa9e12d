"""The docs' Python, run as written from a wheel, as a user who has installed it would."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tastegraph.models.data.synthetic import generate

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for name in ("app", "migrations", "models", "src"):
        shutil.copytree(
            ROOT / name, source / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__", "*-info")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-index", "--no-build-isolation", "."]
    subprocess.run(build, cwd=source, check=True)
    with zipfile.ZipFile(next(source.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    return site


def test_the_wheel_has_every_file_of_the_source_and_its_types(installed):
    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*.*") if "__pycache__" not in path.parts}

    for name in ("app", "migrations", "models"):
        assert files(installed / "tastegraph" / name) == files(ROOT / name)
    assert (installed / "tastegraph/py.typed").exists()


@pytest.mark.parametrize(
    ("page", "printed"), [("README.md", r"\d\.\d+\n\[('\d+'(, )?){5}\]\n"), ("docs/python.md", "")]
)
def test_the_python_examples_run_from_the_wheel(installed, tmp_path, page, printed):
    ratings = generate(40, 30, 400).ratings
    rows = zip(ratings.users + 180, ratings.items + 230, ratings.values, strict=True)
    (tmp_path / "ratings.csv").write_text("user,item,rating\n" + "".join(f"{u},{i},{r}\n" for u, i, r in rows))
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    place = f"import sys; sys.path.insert(0, {str(installed)!r})"
    check = "import tastegraph.models as m; assert m.__file__.startswith(sys.path[0])"
    script = "\n".join([place, *blocks, check])
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.fullmatch(printed, done.stdout)
