"""The kernels' cache, on a small package of its own, with a new process for each run."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT

FILES = {
    "__init__.py": "",
    "unrelated.py": "VALUE = 1\n",
    "helpers.py": """
from typing import NamedTuple
import numpy as np
from ddpg_nav.util import jit

CONSTANT = 1
ATTRIBUTE = 2
TABLE = np.full(2000, 3)
UNUSED = 4

class Pair(NamedTuple):
    first: int
    second: int

@jit.kernel(inline="always")
def compiled():
    return 5

def plain(default=6):
    return default

def slow():
    return 0

@jit.replaces(slow)
def fast():
    return 7

jit.allow_in_kernels(plain)
""",
    "kernels.py": """
from ddpg_nav.util import jit
from tiny import helpers, unrelated
from tiny.helpers import CONSTANT, TABLE, compiled, plain, slow

@jit.kernel()
def constant(pair): return CONSTANT

@jit.kernel()
def attribute(pair): return helpers.ATTRIBUTE

@jit.kernel()
def table(pair): return TABLE[1000]

@jit.kernel()
def calls_compiled(pair): return compiled()

@jit.kernel()
def calls_plain(pair): return plain()

@jit.kernel()
def calls_replaced(pair): return slow()

@jit.kernel()
def field(pair): return pair.first

ALL = constant, attribute, table, calls_compiled, calls_plain, calls_replaced, field
""",
    "__main__.py": """
from tiny.helpers import Pair
from tiny.kernels import ALL

values = [int(kernel(Pair(8, 9))) for kernel in ALL]
print([values, sum(len(kernel.stats.cache_misses) for kernel in ALL)])
""",
}
VALUES = [1, 2, 3, 5, 6, 7, 8]


@pytest.fixture(autouse=True)
def _package(_in_a_scratch_folder, monkeypatch):
    Path("tiny").mkdir()
    for name, text in FILES.items():
        Path("tiny", name).write_text(text)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("user_cache").absolute()))
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.delenv("NUMBA_DISABLE_JIT", raising=False)


def start():
    # Python's own cache misses an edit that keeps a file's size, within the same second.
    code = "import sys; sys.dont_write_bytecode = True; import tiny.__main__"
    return subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE)


def run(process=None):
    """Return the kernels' values, and how many of them had to be compiled."""
    process = process or start()
    output, _ = process.communicate()
    assert process.returncode == 0
    return tuple(json.loads(output))


def edit(name, changes):
    path = Path("tiny", name)
    for old, new in changes.items():
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))


def cached(folder="tiny"):
    return sorted(Path(folder).rglob("*.nbc"))


def test_an_edit_to_what_a_kernel_takes_from_another_file_runs_and_replaces_the_old_code():
    assert run() == (VALUES, 7)
    files = cached()
    changes = {f"{text}{n}": f"{text}{n}0" for text, n in [
        ("CONSTANT = ", 1), ("ATTRIBUTE = ", 2), ("return ", 5), ("default=", 6), ("return ", 7),
    ]}  # fmt: skip
    changes["np.full(2000, 3)"] = "np.where(np.arange(2000) == 1000, 30, 3)"
    changes["first: int\n    second: int"] = "second: int\n    first: int"
    edit("helpers.py", changes)
    assert run() == ([10, 20, 30, 50, 60, 70, 9], 7)
    assert cached() == files


def test_only_what_has_changed_or_is_damaged_is_compiled_again():
    run()
    edit("unrelated.py", {"1": "2"})
    edit("helpers.py", {"UNUSED = 4": "# A comment.\nUNUSED = 40"})
    edit("kernels.py", {"@jit.kernel()\ndef table": "@jit.kernel(fastmath=True)\ndef table"})
    (damaged,) = Path("tiny").rglob("*.field.*.nbc")
    damaged.write_bytes(damaged.read_bytes()[:1000])
    leftover = Path("tiny/__pycache__/renamed.nbc")
    leftover.touch()
    os.utime(leftover, (0, 0))
    assert run() == (VALUES, 2)
    assert not leftover.exists()


def test_a_helper_may_move_to_another_module():
    Path("tiny/old.py").write_text(
        "import numpy as np\nfrom ddpg_nav.util import jit\n"
        "@jit.kernel()\ndef moved(): return np.full(3, 5).max()\n"
    )
    edit("kernels.py", {"return compiled()": "return moved()"})
    edit("kernels.py", {"from tiny import": "from tiny.old import moved\nfrom tiny import"})
    assert run() == (VALUES, 7)
    Path("tiny/old.py").rename("tiny/new.py")
    edit("kernels.py", {"tiny.old": "tiny.new"})
    assert run()[0] == VALUES


def test_an_upgraded_read_only_install_caches_in_the_users_folder_or_not_at_all():
    Path("tiny/__pycache__").touch()  # Unlike permissions, a file in the way stops root too.
    assert run() == (VALUES, 7)
    edit("helpers.py", {"return 5": "return 50"})
    upgraded = [1, 2, 3, 50, 6, 7, 8]
    assert run() == (upgraded, 1)
    Path("user_cache").rename("moved")
    Path("user_cache").touch()
    assert run() == (upgraded, 7)


@pytest.mark.slow
def test_processes_may_compile_at_once():
    for process in [start(), start(), start()]:
        assert run(process)[0] == VALUES
    assert run() == (VALUES, 0)
    assert len(cached()) == 7
