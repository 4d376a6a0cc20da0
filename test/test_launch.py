"""The launch files under the real `ros2 launch`, from a colcon build."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from helpers import ROOT, rows, wait_until
from PIL import Image
from rig import Rig, has_ended
from simulators import GAZEBOS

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
    return found | {"PATH": path, "ROS_LOG_DIR": str(folder / "log"), "TURTLEBOT3_MODEL": "burger"}


@pytest.fixture
def launch(spawn, environment):
    options = {"env": environment, "start_new_session": True, "stdin": subprocess.DEVNULL}
    return lambda *arguments: spawn(*LAUNCH, *arguments, **options)


def finished(process):
    output = process.communicate(timeout=240)[0]
    assert "Traceback" not in output, output
    return process.returncode, output


@pytest.mark.parametrize("sim", ["builtin", *GAZEBOS])
def test_it_evaluates(launch, sim):
    arguments = f"sim:={sim}", "episodes:=1", "world:=[stage1,stage2]", "out:=my eval"
    status, output = finished(launch("eval.launch.py", *arguments, "use_sim_time:=true"))
    assert status == 0, output
    assert [
        score["episodes"] for score in json.loads(Path("my eval/summary.json").read_text())
    ] == [1, 1]


@pytest.mark.gazebo
def test_it_trains_in_the_built_in_simulator_and_then_in_gazebo(launch):
    small = "ros.pretrain_steps=3200 train.validations=1 train.validation_episodes=4"
    small += " episode.max_steps=20 ros.validations=1 ros.validation_episodes=1"
    process = launch(
        "train.launch.py", "sim:=gazebo", "world:=stage1", "steps:=40", f"set:={small}"
    )
    status, output = finished(process)
    assert status == 0, output
    phases = json.loads(Path("runs/001/summary.json").read_text())["phases"]
    assert [(phase["name"], phase["steps"]) for phase in phases] == [
        ("builtin", 3200),
        ("Gazebo", 40),
    ]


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
    wait_until(lambda: all(map(has_ended, started)))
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
        wait_until(lambda: all(map(has_ended, started)))
        assert not rig.robot.moving
        assert max(command[0] for _, command in rig.robot.heard) <= 0.1 + 1e-9
        assert Path("runs/real-001/summary.json").exists()


def test_it_drives_a_robot_and_the_bag_replays_exactly(spawn, environment, told):
    with ExitStack() as stack:
        rig = Rig(stack, spawn)
        arguments = "real:=true", "record:=true", "episodes:=1", f"namespace:={rig.namespace}"
        rig.start(*LAUNCH, "eval.launch.py", *arguments, env=environment, stdin=subprocess.DEVNULL)
        assert rig.says("Ready.").send((0.7, 0.2)).process.wait(60) == 0, rig.log.read_text()
    assert [row["outcome"] for row in rows("runs/real-001/episodes.csv")] == ["arrival"]
    (replay,) = told("runs/real-001", "--policy", "burger")["replays"]
    assert replay["steps"] >= 5
    assert replay["max_difference"] == pytest.approx([0, 0], abs=1e-5)


def include(package, file, **arguments):
    given = "".join(f'<arg name="{name}" value="{value}"/>' for name, value in arguments.items())
    return f'<include file="$(find-pkg-share {package})/launch/{file}">{given}</include>'


@pytest.fixture
def including(spawn, environment):
    """Launches a file of these entities beside a stand-in. Returns the Rig."""

    def end(process):
        # A node that is killed may leave DDS's shared memory locked against later ones.
        process.send_signal(signal.SIGINT)
        process.wait(60)

    def start(*entities, arguments=()):
        rig = Rig(stack, spawn)
        Path("my.launch.xml").write_text(f"<launch>{''.join(entities)}</launch>")
        command = ROS2, "launch", "my.launch.xml", f"namespace:={rig.namespace[1:]}", *arguments
        rig.start(*command, env=environment, stdin=subprocess.DEVNULL)
        stack.callback(end, rig.process)
        return rig

    with ExitStack() as stack:
        yield start


def parameter(rig, node, name):
    """The ParameterValue that a node in the stand-in's namespace has."""
    from rcl_interfaces.srv import GetParameters

    client, replies = rig.node.create_client(GetParameters, f"{node}/get_parameters"), []

    def answered():
        replies.append(client.call_async(GetParameters.Request(names=[name])))
        time.sleep(0.5)
        return [
            reply.result().values[0] for reply in replies if reply.done() and reply.result().values
        ]

    wait_until(answered, 60)
    return answered()[-1]


@pytest.mark.needs("nav2_bringup", "launch_xml")
@pytest.mark.parametrize("ours_first", [True, False])
def test_it_is_included_beside_nav2s_bring_up(including, ours_first):
    Image.new("L", (60, 60), 254).save("lab.pgm")
    Path("lab.yaml").write_text(
        "image: lab.pgm\nresolution: 0.1\norigin: [-3, -3, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196"
    )
    Path("ours.yaml").write_text("max_speed: 0.1")
    # Nav2 is given no params_file, so it must get its own default and not ours.
    nav2 = include("nav2_bringup", "bringup_launch.py", map="lab.yaml", use_namespace="true")
    ours = include("ddpg_nav", "nav2.launch.py", config="ours.yaml")
    rig = including(*((ours, nav2) if ours_first else (nav2, ours)))
    rig.says("Ready.", 120).says("Read map", 60).says("nav2_mppi_controller", 60)
    assert parameter(rig, "ddpg_nav", "max_speed").double_value == 0.1
    assert parameter(rig, "ddpg_nav", "nav2").bool_value


@pytest.mark.needs("launch_xml")
def test_a_simulators_arguments_stay_its_own_and_its_clock_is_passed_on(including):
    theirs = '<arg name="world" default="depot"/><arg name="sim" default="true"/>'
    later = '<arg name="rviz" default="theirs"/><log message="rviz is $(var rviz)"/>'
    ours = include("ddpg_nav", "eval.launch.py", real="true")
    rig = including(theirs, ours, later, arguments=["use_sim_time:=True"])
    rig.says("rviz is theirs").says("world:=depot is taken to be another program's")
    assert parameter(rig, "ddpg_nav", "use_sim_time").bool_value
    assert parameter(rig, "ddpg_nav", "real").bool_value
