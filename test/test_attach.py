"""`attach`, to real simulators that another process has started."""

import json
import os
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from simulators import GAZEBOS, opened, programs

from ddpg_nav.worlds.catalogue import load_world

pytestmark = pytest.mark.ros
NEAR = ["--set", "episode.max_goal_m=1.2"]


@contextmanager
def running(sim, robot, spawn, monkeypatch):
    """Starts `stage2` at the pace of real time, and gives a way to run a command against it."""
    from ddpg_nav.ros.gazebo import modern as gazebo_world

    monkeypatch.setattr(gazebo_world, "TOP_SPEED", 1)
    namespace = f"user{os.getpid()}"
    with opened(sim, robot, namespace=namespace, **{"ros.real_time_factor": 1}) as simulator:
        scene = load_world("stage2", robot).floor(None).scene
        simulator.place(0, scene, np.array([-1.0, 0, 0]), 0.0, 0)
        server = getattr(simulator.simulators[0].control, "server", None)
        partition = getattr(server, "partition", namespace)

        def attach(*arguments):
            process = spawn(
                *("-m", "ddpg_nav", *arguments, "--attach", "--set", f"namespace={namespace}/sim"),
                env=os.environ | {"GZ_PARTITION": partition},
            )
            return process.communicate(timeout=200)[0], process.returncode

        yield attach, simulator.simulators[0].handle


@pytest.mark.parametrize("sim", GAZEBOS)
def test_it_plays_episodes_in_the_world_that_is_running_and_no_other(
    burger, spawn, monkeypatch, sim
):
    with running(sim, burger, spawn, monkeypatch) as (attach, _):
        ours = ["--set", "ros.model=robot", "--episodes", 2, "--out", "e", *NEAR]
        output, status = attach("eval", "--world", "stage2", *ours)
        assert status == 0, output
        assert json.loads(Path("e/summary.json").read_text())["success_rate"] == 1

        # Modern Gazebo reports success for a model that does not exist.
        output, status = attach("eval", "--world", "stage2")
        assert status == 2, output
        assert "After moving the model 'burger'" in output
        assert "set ros.model" in output
        assert programs("world.sdf")


def test_it_names_what_is_missing_and_sends_nothing_to_a_robot(burger, spawn, monkeypatch):
    from geometry_msgs.msg import Twist
    from std_srvs.srv import Empty

    from ddpg_nav.ros.node import open_plain_node

    with running("builtin", burger, spawn, monkeypatch) as (attach, handle):
        handle.node.create_service(Empty, "reset_simulation", lambda _, reply: reply)
        output, status = attach("eval", "--world", "stage2")
        assert (status, "ros.timeout_s" in output) == (2, False), output
        assert "set_pose@ros_gz_interfaces/srv/SetEntityPose" in output
        assert "libgazebo_ros_state.so" in output

        heard = []
        with open_plain_node("turtlebot3_node", handle.namespace) as robot:
            robot.create_subscription(Twist, "cmd_vel", heard.append, 10)
            output, status = attach("eval", "--world", "stage2")
            for _ in range(5):
                robot.executor.spin_once(0.02)
        assert (status, heard) == (2, []), output
        assert "turtlebot3_node listens on" in output


@pytest.mark.parametrize("top_m", [0.034, 1.5])
def test_it_puts_the_robot_down_on_a_raised_floor(burger, top_m):
    from ddpg_nav.ros.simulation.attached import _Teleporter

    def box(name, x, z, size):
        shape = (
            f"<collision name='c'><geometry><box><size>{size}</size></box></geometry></collision>"
        )
        link = f"<static>true</static><pose>{x} 0 {z} 0 0 0</pose><link name='l'>{shape}</link>"
        return f"<model name='{name}'>{link}</model>"

    models = box("floor", 0, top_m - 0.05, "6 6 0.1") + box("wall", 2, top_m + 0.5, "0.1 4 1")
    Path("lab.sdf").write_text(f"<sdf version='1.6'><world name='w'>{models}</world></sdf>")
    scene, method = load_world("lab.sdf", burger).floor(None).scene, Mock()
    _Teleporter(method, "robot", Mock()).teleport(scene, np.array([1.0, -1.0, 0.0]), 0.0, 0)
    _, transform = method.move.call_args.args
    np.testing.assert_allclose(transform[:3, 3], [1, -1, top_m + 0.01], atol=1e-3)
