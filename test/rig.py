"""A stand-in robot on real topics, and the process under test that drives it.

Every limit on time goes by the stand-in's own clock, which waits when a busy machine holds it up.
A wait for something that has no promised time is long, and only keeps a failing test from hanging.
"""

import itertools
import os
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from threading import RLock

import psutil
from helpers import wait_until
from scenes import scene_of
from stand_in import StandIn

from ddpg_nav.config.robot import load_robot
from ddpg_nav.sim.stand_in_faults import parse_faults

ROOM = [(3, 0, 0, 0.1, 6), (-3, 0, 0, 0.1, 6), (0, 3, 0, 6, 0.1), (0, -3, 0, 6, 0.1)]
REAL = ("-m", "ddpg_nav", "eval", "--real")
_numbers = itertools.count()


class Rig:
    """A stand-in in a namespace of its own, and the command that drives it."""

    def __init__(
        self,
        stack,
        spawn,
        robot="burger",
        lidar="lds01",
        base="Twist",
        name="robot_base",
        boxes=(),
        faults=(),
        scene=None,
        people=None,
        **options,
    ):
        from geometry_msgs import msg
        from stand_in_node import StandInNode

        from ddpg_nav.ros.node import open_node

        self.namespace, self._spawn = f"/r{os.getpid()}_{next(_numbers)}", spawn
        self.node = stack.enter_context(open_node(name, local=True, namespace=self.namespace))
        scene, faults = scene or scene_of([*ROOM, *boxes]), parse_faults(faults)
        self.stand_in = StandIn(
            load_robot(robot), lidar, scene, (0, 0, 0), faults=faults, people=people
        )
        self.goals = self.node.create_publisher(msg.PoseStamped, "goal_pose", 1)
        self.robot = stack.enter_context(
            closing(StandInNode(self.node, self.stand_in, base and getattr(msg, base), **options))
        )

    def start(self, *command, log="log.txt", **options):
        """A TurtleBot 3's shell names its model, unless `env` is given."""
        self.log, self._read = Path(log), 0
        options.setdefault("env", os.environ | {"TURTLEBOT3_MODEL": self.stand_in.robot.name})
        with self.log.open("w") as file:
            self.process = self._spawn(*command, stdout=file, **options)
        return self

    def launch(self, *command, ros=(), **options):
        return self.start(*command, "--ros-args", "-r", f"__ns:={self.namespace}", *ros, **options)

    @property
    def said(self):
        """The log since `forget_log`, or all of it."""
        return self.log.read_text()[self._read :]

    def forget_log(self):
        """Keep what was said so far, as during discovery, from passing for an answer."""
        self._read = len(self.log.read_text())
        return self

    def says(self, text, timeout_s=90):
        with suppress(AssertionError):  # The log tells more than a timeout does.
            wait_until(lambda: text in self.said or self.process.poll() is not None, timeout_s)
        assert text in self.said, self.log.read_text()
        return self

    def status(self):
        """Wait for the process to end, and return its exit status."""
        return self.process.wait(120)

    def pause(self, seconds):
        until_s = self.stand_in.time_s + seconds
        wait_until(lambda: self.stand_in.time_s >= until_s)

    def pose(self, point, frame="odom", yaw=None):
        from geometry_msgs.msg import PoseStamped

        from ddpg_nav.ros.messages import to_pose

        point = self.stand_in.in_odometry(point) if frame == "odom" else point
        message = PoseStamped(
            pose=to_pose((*point, self.stand_in.odometry[2] if yaw is None else yaw))
        )
        message.header.frame_id = frame
        return message

    def send(self, *goal, **options):
        wait_until(self.goals.get_subscription_count)
        self.goals.publish(self.pose(*goal, **options))
        return self

    def driving(self, *arguments, command=REAL, **options):
        self.launch(*command, *arguments, **options).says("Ready.").send((2.6, 0))
        wait_until(lambda: self.stand_in.command[0] > 0.03)
        return self

    def guard(self):
        return psutil.Process(self.process.pid).children()[0]

    def assert_stops(self, cause, within_s):
        wait_until(lambda: self.robot.moving)
        began_s = self.stand_in.time_s
        cause()
        self.pause(within_s + 0.4)
        assert self.robot.stopped_s - began_s < within_s, self.log.read_text()

    @cached_property
    def _emergency_stop(self):
        from std_srvs.srv import SetBool

        client = self.node.create_client(SetBool, "emergency_stop")
        assert client.wait_for_service(60)
        return client

    def emergency_stop(self, latched):
        """The first call waits for discovery, so time only a later one."""
        client = self._emergency_stop
        wait_until(client.call_async(client.srv_type.Request(data=latched)).done)


def action_client(node, kind, name):
    """An ActionClient for a node that another thread spins.

    rclpy notes a request only after sending it, and drops a reply that comes in between.
    """
    from rclpy.action import ActionClient

    client, lock = ActionClient(node, kind, name), RLock()

    def locked(method):
        def call(*arguments, **options):
            with lock:
                return method(*arguments, **options)

        return call

    for method in ("send_goal_async", "_get_result_async", "_cancel_goal_async", "take_data"):
        setattr(client, method, locked(getattr(client, method)))
    return client


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
