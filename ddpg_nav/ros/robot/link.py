"""The policy's side of the way to the base. It watches the guard as the guard watches it."""

import math
import os
import subprocess
import sys
import time
from functools import partial

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import Twist
from rclpy.node import Node

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.perception.monitor import SensorMonitor
from ddpg_nav.ros import messages
from ddpg_nav.ros.clock import clock_of
from ddpg_nav.ros.cmd_vel import CmdVel
from ddpg_nav.ros.graph import NEWEST_ONLY, spin_until
from ddpg_nav.ros.robot.guard_node import REQUEST_TOPIC, STATE_TOPIC, from_status, value_in
from ddpg_nav.ros.robot.guard_settings import WIRED_TOPICS, check_guard
from ddpg_nav.ros.robot.sensors import Sensors
from ddpg_nav.ros.robot.spinner import Spinner
from ddpg_nav.ros.robot.turtlebot4 import listen_for_bumps
from ddpg_nav.safety.guard import REQUEST_TIMEOUT_S, TICK_S, State, Verdict
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import RunError
from ddpg_nav.util.log import logger
from ddpg_nav.util.processes import python_module

# A guard that we start gets our remappings of these, and of `WIRED_TOPICS`.
_GUARDS_TOPICS = ("tf", "tf_static", "/clock", "/diagnostics", REQUEST_TOPIC, STATE_TOPIC)
_GUARD_ENDS_S = 2.0  # A guard that has not ended by then is killed.
_STILL = np.zeros(2)


class GuardWatch:
    """Hears the guard's heartbeat. It is made early, to notice a guard that already runs."""

    def __init__(self, node: Node) -> None:
        self._clock, self.heard_s = clock_of(node), -math.inf
        self.status: DiagnosticStatus | None = None
        node.create_subscription(DiagnosticStatus, STATE_TOPIC, self._on_state, NEWEST_ONLY)

    def _on_state(self, status: DiagnosticStatus) -> None:
        self.status, self.heard_s = status, self._clock.now_s()

    @property
    def silent_s(self) -> float:
        """The time since the last heartbeat."""
        return self._clock.now_s() - self.heard_s


class RosLink:
    """The `Link` over ROS topics. It starts a guard unless one is running."""

    def __init__(
        self, node: Node, sensors: Sensors, watch: GuardWatch, settings: Settings, robot: Robot
    ) -> None:
        self.monitor = SensorMonitor(robot, settings.guard)
        sensors.feed(self.monitor)
        self.bumps = 0
        self._clock, self._spun_s = sensors.clock, time.monotonic()
        self._spinner = Spinner(node)
        self._checked_settings: str | None = None  # The guard's.
        self._last_stop: str | None = None
        self._new_stop = ""  # The reason of a stop that the guard has made since the last tick.
        self._node, self._watch, self._settings, self._robot = node, watch, settings, robot
        self._guarded = settings.drive.guard != "none" and not settings.dry_run
        self._guard: subprocess.Popen[bytes] | None = None
        self._requests = node.create_publisher(Twist, REQUEST_TOPIC, NEWEST_ONLY)
        record = sensors.on_message
        on_heard = (lambda heard, _: record(self._base.topic, heard)) if settings.record else None
        self._base: CmdVel = CmdVel(node, settings, on_heard)
        self._base.frame = sensors.base_frame
        self._base.clock_lead_s = sensors.odometry_lead_s
        self._problem: str | None = None
        self._moved_s = self._shown_s = -math.inf
        if settings.record:
            topic = "/diagnostics"
            node.create_subscription(DiagnosticArray, topic, partial(record, topic), 20)
        if robot.name == "turtlebot4":
            listen_for_bumps(node, self._on_bump)
        if self._guarded and settings.drive.guard == "auto" and watch.silent_s > 1:
            self._start_guard()

    def _start_guard(self) -> None:
        node = self._node
        rules = [
            f"__ns:={node.get_namespace()}",
            f"emergency_stop:={node.resolve_service_name('emergency_stop')}",
        ]
        topics = WIRED_TOPICS + _GUARDS_TOPICS
        rules += [f"{topic}:={node.resolve_topic_name(topic)}" for topic in topics]
        command = python_module(
            "ddpg_nav.ros.robot.guard_node",
            *(self._settings.model_dump_json(), self._robot.model_dump_json(), "--ros-args"),
            *(word for rule in rules for word in ("-r", rule)),
            *("-p", f"use_sim_time:={str(self._clock.is_simulated).lower()}"),
        )
        # In a session of its own, so that what kills this process's group leaves it to send zero.
        self._guard = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=sys.__stderr__,
            start_new_session=True,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )

    def _on_bump(self) -> None:
        self.bumps += 1

    def now_s(self) -> float:
        """Return the time in seconds, which with `use_sim_time` is the simulator's."""
        if self._clock.is_simulated and time.monotonic() - self._spun_s > REQUEST_TIMEOUT_S:
            self._spin(self._clock.now_s() + TICK_S)  # That clock moves only while the node spins.
        return self._clock.now_s()

    def send(self, command: Array, until_s: float) -> None:
        """Ask the guard for m/s and rad/s, then spin until `until_s`. A dry run only logs it.

        On a simulated clock that is slow or paused, it returns early.
        """
        now_s = self._clock.now_s()
        if command.any():
            self._moved_s = now_s
        lately_moving = now_s - self._moved_s < 1
        if self._settings.dry_run:
            if lately_moving and now_s - self._shown_s >= 0.5:
                logger.info(f"Dry run: would send {command[0]:.2f} m/s, {command[1]:+.2f} rad/s")
                self._shown_s = now_s
        elif self._guarded:
            self._requests.publish(messages.to_twist(command))
        elif lately_moving:
            is_sound = np.isfinite(command).all() and not self._clock.trouble()
            self._base.publish(command if is_sound else _STILL)
        if until_s <= now_s:
            return
        if not self._settings.dry_run:
            self._problem = self._base.problem()
        self._spin(until_s)
        if self._guarded:
            self._hear_guard()
            self._stop_if_guard_failed(lately_moving)

    def _spin(self, until_s: float) -> None:
        clock = self._clock
        if clock.is_simulated:
            latest_s = time.monotonic() + TICK_S
            while clock.now_s() < until_s and time.monotonic() < latest_s:
                self._spinner.spin_once(latest_s - time.monotonic())
        else:
            while (left_s := until_s - time.monotonic()) > 0:
                self._spinner.spin_once(left_s)
        self._spun_s = time.monotonic()

    def _hear_guard(self) -> None:
        """Refuse a guard that lacks our settings, and note a stop that may be over already."""
        if (status := self._watch.status) is None:
            return
        if (told := value_in(status, "settings")) != self._checked_settings:
            check_guard(told, self._node, self._settings, self._robot)
            self._checked_settings = told
        stop = value_in(status, "last_stop")
        self._new_stop = stop.partition(" ")[2] if self._last_stop not in (None, stop) else ""
        self._last_stop = stop

    def _stop_if_guard_failed(self, lately_moving: bool) -> None:
        guard, watch = self._guard, self._watch
        died = guard is not None and guard.poll() is not None
        if (died or watch.silent_s > REQUEST_TIMEOUT_S) and lately_moving:
            self._base.publish(_STILL)
        if died:
            raise RunError("The guard has stopped, so the robot was stopped too.")

    def verdict(self) -> Verdict:
        """Return what the guard last did, or that it is not heard."""
        if self._guarded:
            if self._watch.status is None:
                return Verdict(State.HELD, "no guard has been heard yet")
            if self._watch.silent_s > REQUEST_TIMEOUT_S:
                return Verdict(State.WAITING, "the guard is silent")
            verdict = from_status(self._watch.status)
            is_over = self._new_stop and verdict.state != State.EMERGENCY
            return Verdict(State.TAKEN_OVER, self._new_stop) if is_over else verdict
        if self._problem:
            return Verdict(
                State.WAITING if self._base.ever_connected else State.HELD, self._problem
            )
        return Verdict(State.CLEAR)

    def close(self) -> None:
        """Leave zero as the last command on the wire, whatever state the guard is in."""
        if self._settings.dry_run:
            return
        self._requests.publish(Twist())
        self._base.publish(_STILL)
        try:
            if self._guard:
                self._end_guard(self._guard)
        finally:
            self._base.stop_for_good()

    def _end_guard(self, guard: subprocess.Popen[bytes]) -> None:
        assert guard.stdin is not None
        guard.stdin.close()
        try:  # It listens meanwhile, or a recording would end in a gap.
            spin_until(self._node, lambda: guard.poll() is not None, _GUARD_ENDS_S)
        finally:
            guard.kill()
            guard.wait()
