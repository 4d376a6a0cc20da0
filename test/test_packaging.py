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

from ddpg_nav.config.files import keys_of
from ddpg_nav.config.settings import Settings
from ddpg_nav.ros.launch.arguments import ARGUMENTS, check_names, failure_line, node_parameters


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


def test_launch_arguments_become_parameters():
    given = {
        "mode": "eval",
        "seed": "",
        "params_file": "my file.yaml",
        "set": "agent.tau=1e-2 'out=a b'",
        "other": "x",
    }
    assert node_parameters(given) == {
        "mode": "eval",
        "config": "my file.yaml",
        "agent.tau": "1e-2",
        "out": "a b",
    }
    assert set(ARGUMENTS) - set(keys_of(Settings)) == {"params_file", "config", "set"}


def test_a_mistyped_launch_argument_is_refused_unless_another_file_includes_ours():
    ours = ["/bin/ros2", "launch", "ddpg_nav", "eval.launch.py", "real:=true", "launch-prefix:=gdb"]
    check_names(ours)
    with pytest.raises(ValueError, match="'dryrun'. Did you mean 'dry_run'"):
        check_names([*ours, "dryrun:=true"])
    with pytest.raises(ValueError, match='set:="guard.margin_m='):
        check_names([*ours, "guard.margin_m:=0.1"])
    check_names(["/bin/ros2", "launch", "my_robot", "eval.launch.py", "map:=lab.yaml"])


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
