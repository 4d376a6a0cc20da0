"""A simulator in another process, driven through ROS topics one exact period at a time.

A step publishes `cmd_vel`, waits for its echo, asks for one period, and then waits for a `scan`,
an `odom` and a `ground_truth` stamped with that period's end. Nothing older is ever used.
"""

import time
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import LaserScan

from ddpg_nav.common import Array, RunError
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.ros import messages
from ddpg_nav.ros.recorder import Tap, untapped
from ddpg_nav.ros.transforms import SimulatedFrames
from ddpg_nav.sim.contact_kernel import clearance
from ddpg_nav.task.frames import wrap
from ddpg_nav.task.sensing import Senses
from ddpg_nav.worlds.scene import Scene

CONTACT_M = 0.001  # A physics engine holds touching bodies about this far apart.
_PLACING_ATTEMPTS = 25
_STAMP_SLACK_S = 1e-4


class Control(Protocol):
    """What topics cannot do to a simulator."""

    name: str

    def check(self) -> None:
        """Raise RunError if one of its processes has stopped."""

    def ready(self) -> bool:
        """Whether it takes requests yet."""

    def step(self) -> None:
        """Start simulating one period."""

    def teleport(self, scene: Scene, pose: Array, clock_s: float, seed: int) -> None:
        """Set the scene with its obstacles `clock_s` into their motion, and the robot in it."""

    def show_goal(self, goal: Array) -> None: ...


class LockstepSimulator:
    count = 1

    def __init__(
        self, node: Node, namespace: str, control: Control, settings: Settings, robot: Robot
    ) -> None:
        self._node, self._control, self._settings, self._robot = node, control, settings, robot
        self._period_s = settings.action.period_s
        self.tap: Tap = untapped
        self._namespace = namespace
        self._steps = 0
        self._stepped_at = 0.0
        self._newest: dict[str, Any] = {}
        self._echo: Twist | None = None
        self._true_poses: list[tuple[float, Array]] = []
        self._scene = Scene([], np.zeros((0, 4)))
        self._scene_lead_s = 0.0  # The obstacles' clock minus the simulator's.
        self._clearance_m = np.inf
        self._commands = node.create_publisher(Twist, f"{namespace}/cmd_vel", 10)
        self._subscriptions = [
            node.create_subscription(Twist, f"{namespace}/cmd_vel_echo", self._on_echo, 10),
            node.create_subscription(LaserScan, f"{namespace}/scan", self._keeper("scan"), 10),
            node.create_subscription(Odometry, f"{namespace}/odom", self._keeper("odom"), 10),
            node.create_subscription(Odometry, f"{namespace}/ground_truth", self._on_truth, 200),
        ]
        self._frames = SimulatedFrames(node, f"{namespace}/tf", robot.lidar)
        self._connect()
        if node.count_publishers(f"{namespace}/ground_truth") > 1:
            raise RunError(f"Another run is using {namespace}. Give this one another namespace.")

    def _keeper(self, topic: str) -> Callable[[Any], None]:
        return lambda message: self._newest.update({topic: message})

    def _on_echo(self, twist: Twist) -> None:
        self._echo = twist

    def _on_truth(self, message: Odometry) -> None:
        self._newest["ground_truth"] = message
        self._true_poses.append((messages.stamp_s(message), messages.from_pose(message.pose.pose)))

    @property
    def time_s(self) -> float:
        return self._steps * self._period_s

    def _missing(self) -> list[str]:
        return [
            topic
            for topic in ("scan", "odom", "ground_truth")
            if topic not in self._newest
            or abs(messages.stamp_s(self._newest[topic]) - self.time_s) > _STAMP_SLACK_S
        ]

    def _wait(self, done: Callable[[], bool], limit_s: float) -> bool:
        deadline = time.monotonic() + limit_s
        while not done():
            if time.monotonic() > deadline:
                return False
            self._control.check()
            self._node.executor.spin_once(0.05)
        return True

    def _silence(self, what: str) -> RunError:
        return RunError(
            f"{self._control.name} sent no {what} for {self._settings.ros.timeout_s:g} s "
            "(ros.timeout_s). See 'When Gazebo is silent' in docs/ros.md."
        )

    def _connect(self) -> None:
        """Messages are lost until discovery is over, so step until a whole set comes back."""
        deadline = time.monotonic() + self._settings.ros.timeout_s
        while not (self._control.ready() and self._wait(lambda: self._echo is not None, 0.1)):
            self._control.check()
            self._commands.publish(Twist())
            self._node.executor.spin_once(0.1)
            if time.monotonic() > deadline:
                raise self._silence("answer")
        while True:
            self._advance()
            if self._wait(lambda: not self._missing(), 1.5):
                return
            if time.monotonic() > deadline:
                raise self._silence(" or ".join(self._missing()))

    def _advance(self) -> None:
        self._true_poses = []
        self._steps += 1
        self._control.step()

    def _step(self, command: Array) -> None:
        timeout_s, twist = self._settings.ros.timeout_s, messages.to_twist(command)
        if speed := self._settings.ros.real_time_factor:
            time.sleep(max(self._stepped_at + self._period_s / speed - time.monotonic(), 0))
            self._stepped_at = time.monotonic()
        self._commands.publish(twist)
        self.tap(f"{self._namespace}/cmd_vel", twist)
        if not self._wait(lambda: self._echo == twist, timeout_s):
            raise self._silence("echo of cmd_vel")
        self._advance()
        if not self._wait(lambda: not self._missing(), timeout_s):
            raise self._silence(" or ".join(self._missing()))
        for topic in ("odom", "scan"):
            self.tap(f"{self._namespace}/{topic}", self._newest[topic])
        self._frames.update(self._newest["odom"])

    def _measure_clearance(self, poses: list[tuple[float, Array]]) -> None:
        robot, scene = self._robot, self._scene
        body = robot.corners, robot.radius_m, robot.enclosing_radius_m
        shapes = scene.segments, scene.circles, scene.movers
        least_m = min(
            clearance(pose, *body, *shapes, at_s + self._scene_lead_s) for at_s, pose in poses
        )
        self._clearance_m = least_m if least_m > CONTACT_M else 0.0

    def place(self, index: int, scene: Scene, pose: Array, clock_s: float, seed: int) -> None:
        # A teleport keeps the wheels turning, and may report success without happening.
        for _ in range(_PLACING_ATTEMPTS):
            self._control.teleport(scene, pose, clock_s - self._period_s, seed)
            self._step(np.zeros(2))
            error = self._true_poses[-1][1] - pose
            at_rest = np.abs(self.senses().velocity).max() < 0.01
            if at_rest and np.hypot(*error[:2]) < 0.005 and abs(wrap(error[2])) < 0.02:
                self._scene, self._scene_lead_s = scene, clock_s - self.time_s
                self._measure_clearance(self._true_poses[-1:])
                return
        raise RunError(f"{self._control.name} did not put the robot at {pose.round(2).tolist()}.")

    def show_goal(self, index: int, goal: Array) -> None:
        self._control.show_goal(goal)

    def drive(self, commands: Array) -> None:
        self._step(commands[0])
        self._measure_clearance(self._true_poses)

    def senses(self) -> Senses:
        odometry = self._newest["odom"]
        return Senses.of_one(
            messages.from_laser_scan(self._newest["scan"]),
            messages.from_pose(odometry.pose.pose),
            messages.from_twist(odometry.twist.twist),
        )

    def truth(self) -> tuple[Array, Array]:
        return self._true_poses[-1][1][None], np.array([self._clearance_m])
