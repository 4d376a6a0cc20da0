"""The package as pip and colcon install it, and the arguments of its launch files."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from helpers import ROOT
from packaging.requirements import Requirement

from ddpg_nav.ros.launch.arguments import failure_line


def run(*command, **environment):
    done = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        # Each fresh installation would spend a minute compiling.
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"} | environment,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture
def source(tmp_path):
    junk = shutil.ignore_patterns(".*", "runs", "build", "install", "log", "*.egg-info")
    return shutil.copytree(ROOT, tmp_path / "src" / "ddpg_nav", ignore=junk)


def colcon_build():
    run(sys.executable, "-m", "colcon", "build", "--base-paths", "src")
    shutil.rmtree("src")


def assert_runs_from(prefix, evaluation):
    assert json.loads(evaluation.stdout)["episodes"] == 2
    assert f"Loaded {Path(prefix).resolve()}" in evaluation.stderr
    assert "class Player" in Path("runs/eval-001/report.html").read_text()


EVAL = "eval --world stage4 --episodes 2 --json"


def test_every_import_is_declared():
    declarations = ("requirements.txt", "requirements-robot.txt", "package.xml", "setup.py")
    text = "".join((ROOT / name).read_text() for name in declarations).replace("-", "_")
    declared = set(re.findall(r"[\w.]+", text)) | sys.stdlib_module_names
    declared |= {"tf2_ros", "ros_gz_interfaces", "irobot_create_msgs"}  # See docs/install.md.
    imported = set()
    for source in ROOT.glob("ddpg_nav/**/*.py"):
        for node in ast.walk(ast.parse(source.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    assert {"numpy", "rclpy", "PIL"} < imported
    providers = packages_distributions()
    for module in imported - declared:
        assert declared & {name.lower().replace("-", "_") for name in providers.get(module, [])}, (
            module
        )


@pytest.mark.parametrize(
    ("name", "version"), [("packaging", "21.3"), ("coverage", "6.2"), ("coverage", "7.4.4")]
)
def test_pip_replaces_the_packages_of_ubuntu_that_break_colcon_and_numba(name, version):
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    (required,) = (Requirement(line) for line in lines if line.startswith(name))
    assert version not in required.specifier


def test_the_requirements_hold_on_any_processor_and_bound_what_is_not_public():
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    required = {r.name: r for r in (Requirement(line) for line in lines if line[:1].isalpha())}
    assert not any(requirement.marker for requirement in required.values())
    assert "2.4.1" not in required["torch"].specifier  # Its ONNX export takes no `dynamo`.
    assert "2.99" not in required["torch"].specifier
    assert "0.99" not in required["numba"].specifier


@pytest.mark.parametrize("page", ["README.md", "docs/install.md"])
def test_the_install_lines_keep_to_numpy_1_only_where_it_has_wheels(page):
    pins = re.findall(r"'(numpy<[^']*)'", (ROOT / page).read_text())
    assert pins
    for marker in (Requirement(pin).marker for pin in pins):
        held = [marker.evaluate({"python_version": v}) for v in ("3.10", "3.12", "3.14")]
        assert held == [True, True, False]


@pytest.mark.slow
def test_a_wheel_finds_its_worlds_and_policies_from_any_folder(source):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", source)
    (wheel,) = Path("dist").iterdir()
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", "there", wheel)
    shutil.rmtree(source)
    assert_runs_from("there", run("there/bin/ddpg-nav", *EVAL.split(), PYTHONPATH="there"))


@pytest.mark.slow
def test_a_colcon_build_finds_them_too(source):
    colcon_build()
    assert os.access("install/ddpg_nav/lib/ddpg_nav/node", os.X_OK)
    assert Path("install/ddpg_nav/share/ddpg_nav/launch/train.launch.py").is_file()
    assert_runs_from("install", run("bash", "-c", f". install/setup.bash && ddpg-nav {EVAL}"))


def test_a_failed_node_gives_the_launch_its_last_line():
    assert (
        failure_line("Training\nError: No world 'x'.\nnoise\n", 2)
        == "ddpg_nav failed: No world 'x'."
    )
    assert "killed by signal 9" in failure_line("", -9)
    assert failure_line("Stopped and saved.", 130) is None


def test_the_launch_files_import_only_the_standard_library_and_ros():
    code = "import ddpg_nav.ros.launch.arguments, sys; assert 'pydantic' not in sys.modules"
    run(sys.executable, "-S", "-c", code, PYTHONPATH=str(ROOT))
