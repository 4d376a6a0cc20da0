"""The launch files under the real `ros2 launch`, from a colcon build."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from helpers import ROOT, rows, wait_until
from rig import Rig, has_ended

from ddpg_nav.training.checkpoint import read_checkpoint

ROS2 = shutil.which("ros2")
pytestmark = pytest.mark.needs("ros2launch", "launch_ros")
LAUNCH = (ROS2, "launch", "ddpg_nav")


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """That of a shell that has sourced the build."""
    folder = tmp_path_factory.mktemp("workspace")
    junk = shutil.ignore_patterns(".*", "runs", "build", "install", "log", "*.egg-info")
    shutil.copytree(ROOT, folder / "src", ignore=junk)
    script = '"$0" -m colcon build >&2 && rm -r src && . install/setup.bash && env -0'
    listing = subprocess.check_output(["bash", "-c", script, sys.executable], cwd=folder, text=True)
    found = dict(line.split("=", 1) for line in listing.split("\0") if line)
    path = os.pathsep.join([str(Path(sys.executable).parent), found["PATH"]])
    return found | {"PATH": path, "ROS_LOG_DIR": str(folder / "log")}


@pytest.fixture
def launch(spawn, environment):
    options = {"env": environment, "start_new_session": True, "stdin": subprocess.DEVNULL}
    return lambda *arguments: spawn(*LAUNCH, *arguments, **options)


def finished(process):
    output = process.communicate(timeout=240)[0]
    assert "Traceback" not in output, output
    return process.returncode, output


@pytest.mark.parametrize("sim", ["builtin", pytest.param("gazebo", marks=pytest.mark.gazebo)])
def test_it_evaluates(launch, sim):
    arguments = f"sim:={sim}", "episodes:=1", "world:=[stage1,stage2]", "out:=my eval"
    status, output = finished(launch("eval.launch.py", *arguments))
    assert status == 0, output
    assert [
        score["episodes"] for score in json.loads(Path("my eval/summary.json").read_text())
    ] == [1, 1]


@pytest.mark.parametrize(
    ("argument", "folder"),
    [("out:=008", "008"), ("out:=[a]", "[a]"), ("set:=out=001", "001"), ("set:=out='y é'", "y é")],
)
def test_text_stays_as_typed(launch, argument, folder):
    quick = "sim:=builtin", "episodes:=1", "world:=stage1", "namespace:=y"
    status, output = finished(launch("eval.launch.py", *quick, argument))
    assert status == 0, output
    assert Path(folder, "summary.json").exists()
    assert "with its topics in /y/sim" in output


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        ("world:=nowhere", "No world 'nowhere'"),
        ("set:=out=Bob's", "Quote a value"),
        ("dryrun:=true", "Did you mean 'dry_run'"),
    ],
)
def test_a_failure_ends_with_its_cause(launch, mistake, said):
    status, output = finished(launch("train.launch.py", mistake))
    assert status == 1
    assert said in output.strip().splitlines()[-1]


@pytest.mark.parametrize("ending", ["ctrl-c", "kill"])
def test_training_saves_and_leaves_no_process_when_the_launch_ends(launch, ending):
    process = launch("train.launch.py", "sim:=builtin", "pretrain:=false", "world:=stage1")
    log = Path("runs/001/episodes.csv")
    wait_until(lambda: log.exists() and rows(log), 120)
    started = psutil.Process(process.pid).children(recursive=True)
    if ending == "kill":
        process.kill()
    else:
        os.killpg(process.pid, signal.SIGINT)
        status, output = finished(process)
        assert (status, "Stopped and saved" in output, "ERROR" in output) == (0, True, False), (
            output
        )
    wait_until(lambda: all(map(has_ended, started)), 20)
    assert Path("runs/001/summary.json").exists()
    assert read_checkpoint(Path("runs/001"))["clock_s"] > 0


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_robot_stops_when_only_the_launch_is_signalled(spawn, environment, ending):
    with ExitStack() as stack:
        rig = Rig(stack, spawn)
        arguments = "eval.launch.py", "real:=true", "max_speed:=0.1", f"namespace:={rig.namespace}"
        rig.start(*LAUNCH, *arguments, env=environment, stdin=subprocess.DEVNULL)
        rig.says("Ready.").send((2.6, 0))
        wait_until(lambda: rig.stand_in.command[0] > 0.03)
        started = psutil.Process(rig.process.pid).children(recursive=True)
        rig.assert_stops(lambda: rig.process.send_signal(ending), 0.5)
        wait_until(lambda: all(map(has_ended, started)), 10)
        assert not rig.robot.moving
        assert max(command[0] for _, command in rig.robot.heard) <= 0.1 + 1e-9
        assert Path("runs/real-001/summary.json").exists()
