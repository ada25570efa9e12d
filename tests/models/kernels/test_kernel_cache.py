"""Compiled kernels are kept between processes. A tiny package stands in for the models, which take long to compile."""

import json
import os
import subprocess
import sys

import pytest

KERNEL = "from tastegraph.models.kernels.compiling import kernel\n"
SOURCES = {
    "__init__": "",
    "constants": "STEP = 1\n",
    "callee": KERNEL + "from .constants import STEP\n@kernel\ndef step(x):\n    return x + STEP\n",
    "caller": KERNEL + "from tiny import (\n    callee,\n)\n@kernel\ndef twice(x):\n    return 2 * callee.step(x)\n",
    "unrelated": "",
}
RUN = """
import json, os, numba
before = dict(os.environ), dict(vars(numba.config))
from tiny.caller import twice
{meanwhile}
answer = twice({argument})
assert before == (dict(os.environ), dict(vars(numba.config))), "the host program's settings changed"
print(json.dumps([answer, "loaded" if twice.stats.cache_hits else "compiled"]))
"""


class Install:
    def __init__(self, folder):
        self.folder, self.package = folder, folder / "tiny"
        self.home, self.temporary = folder / "home", folder / "tmp"
        for made in (self.package, self.home, self.temporary):
            made.mkdir()
        for name, text in SOURCES.items():
            (self.package / f"{name}.py").write_text(text)

    def edit(self, name, old, new):
        (self.package / f"{name}.py").write_text(SOURCES[name].replace(old, new))

    def run(self, argument=10, meanwhile="", **changes):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "XDG_"))}
        environment = inherited | {"HOME": str(self.home), "TMPDIR": str(self.temporary)} | changes
        command = [sys.executable, "-B", "-c", RUN.format(argument=argument, meanwhile=meanwhile)]
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return tuple(json.loads(done.stdout))

    def files(self):
        return sorted(self.folder.rglob("*.kernel"))


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path)


def test_a_kernel_is_compiled_again_only_when_a_file_that_it_uses_changes(install):
    assert install.run() == (22, "compiled")
    install.edit("unrelated", "", "changed = True")
    assert install.run() == (22, "loaded")
    install.edit("callee", "x + STEP", "x - STEP")
    assert install.run() == (18, "compiled")
    install.edit("constants", "1", "3")
    assert install.run() == (14, "compiled")


def test_a_process_that_outlives_an_upgrade_leaves_no_old_code_for_the_new_release(install):
    assert install.run(meanwhile="open('tiny/constants.py', 'w').write('STEP = 5')") == (22, "compiled")
    assert install.run() == (30, "compiled")


def test_it_starts_where_nothing_can_be_written(install):
    # Root writes through permissions, but nobody can make a folder where a file lies.
    (blocked := install.package / "__pycache__").touch()
    assert install.run(HOME=str(blocked), TMPDIR=str(blocked)) == (22, "compiled")
    assert not install.files()
    assert [install.run(HOME=str(blocked))[1] for _ in range(2)] == ["compiled", "loaded"]


@pytest.mark.parametrize("fault", ["writable by others", "owned by another", "a link", "damaged"])
def test_files_that_cannot_be_trusted_are_not_loaded(install, fault):
    install.run()
    folder = install.files()[0].parent
    if fault == "writable by others":
        folder.chmod(0o770)
    elif fault == "owned by another":
        # Only root can give a folder away, so the next process takes itself for another user.
        folder.rename(folder.with_name(folder.name.replace(str(os.geteuid()), str(os.geteuid() + 1))))
    elif fault == "a link":
        folder.symlink_to(folder.rename(install.folder / "elsewhere"))
    else:
        for file in install.files():
            file.write_bytes(file.read_bytes()[:-100])
    meanwhile = "os.geteuid = lambda: os.getuid() + 1" if fault == "owned by another" else ""
    assert install.run(meanwhile=meanwhile) == (22, "compiled")


def test_the_files_unused_for_longest_make_room(install):
    chosen = {"NUMBA_CACHE_DIR": str(install.folder / "chosen")}
    install.run(**chosen)
    used = install.files()
    assert {file.parent.parent.name for file in used} == {"chosen"}
    unused = [used[0].with_name(f"{age}.kernel") for age in (1, 2, 3)]
    for age, file in enumerate(unused):
        file.touch()
        os.truncate(file, 50 * 2**20)
        os.utime(file, (1000 - age, 1000 - age))
    for file in used:
        os.utime(file, (0, 0))
    assert install.run(meanwhile="twice(1)", argument=0.25, **chosen)[0] == 2.5
    assert [file.exists() for file in unused] == [True, True, False]
    assert install.run(**chosen) == (22, "loaded")
