"""The guard's process, which is the only way from the policy to the base."""

import select
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from threading import Event
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import Twist
from rclpy.node import Node
from sensor_msgs.msg import Joy
from std_srvs.srv import SetBool

from ddpg_nav.config.robot import Robot, load_robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.ros import messages
from ddpg_nav.ros.cmd_vel import CmdVel, command_of
from ddpg_nav.ros.node import open_node
from ddpg_nav.ros.robot.sensors import NEWEST_ONLY, Sensors
from ddpg_nav.safety.guard import TICK_S, Guard, State, Verdict
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import StoppedError
from ddpg_nav.util.log import logger
from ddpg_nav.util.processes import signals_set

NODE_NAME = "ddpg_nav_guard"
REQUEST_TOPIC = "guard/cmd_vel"
STATE_TOPIC = "guard/state"
_LEVELS = dict.fromkeys((State.IDLE, State.CLEAR), DiagnosticStatus.OK)
_LEVELS |= dict.fromkeys(
    (State.WAITING, State.DISAGREEMENT, State.EMERGENCY), DiagnosticStatus.ERROR
)


def to_status(verdict: Verdict, robot: Robot) -> DiagnosticStatus:
    """Return a verdict as the message of `guard/state`."""
    return DiagnosticStatus(
        level=_LEVELS.get(verdict.state, DiagnosticStatus.WARN),
        name=NODE_NAME,
        hardware_id=robot.name,
        message=verdict.reason or verdict.state.value,
        values=[KeyValue(key="state", value=verdict.state.value)],
    )


def from_status(status: DiagnosticStatus) -> Verdict:
    """Return the verdict in a message of `guard/state`, without its command."""
    return Verdict(State(status.values[0].value), status.message)


class GuardNode:
    """Connects the guard's rules to the topics, and reports what it does."""

    def __init__(self, node: Node, sensors: Sensors, settings: Settings, robot: Robot) -> None:
        self._node, self._sensors, self._robot = node, sensors, robot
        self._guard = Guard(robot, settings)
        sensors.feed(self._guard.monitor)
        self._base = CmdVel(node, settings, self._on_cmd_vel)
        if settings.nav2:
            self._base.on_base_command = self._on_base_command
        self._request = np.zeros(2)
        self._due_s = self._reported_s = self._logged_s = 0.0
        self._reported = self._logged = (State.IDLE, "")
        self._started_s = time.monotonic()
        self._state = node.create_publisher(DiagnosticStatus, STATE_TOPIC, NEWEST_ONLY)
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        node.create_subscription(Twist, REQUEST_TOPIC, self._on_request, NEWEST_ONLY)
        node.create_subscription(Joy, "joy", self._on_joystick, NEWEST_ONLY)
        node.create_service(SetBool, "emergency_stop", self._on_emergency_stop)

    def _on_request(self, twist: Twist) -> None:
        request = messages.from_twist(twist)
        self._guard.on_request(request, time.monotonic())
        if not np.array_equal(request, self._request):
            self._request, self._due_s = request, 0.0

    def _on_joystick(self, joy: Joy) -> None:
        self._guard.on_joystick(list(joy.buttons), time.monotonic())

    def _on_cmd_vel(self, message: Any, ours: bool) -> None:
        if not ours:
            self._guard.on_other_command(command_of(message), time.monotonic())

    def _on_base_command(self, command: Array) -> None:
        self._guard.on_base_command(command, time.monotonic())

    def _on_emergency_stop(self, request: Any, response: Any) -> Any:
        self._guard.emergency, self._due_s = request.data, 0.0
        response.success, response.message = True, "latched" if request.data else "released"
        return response

    def _tick(self, now_s: float) -> None:
        base, verdict = self._base, self._guard.decide(now_s)
        base.frame = self._sensors.base_frame
        base.clock_lead_s = self._sensors.odometry_lead_s
        if (problem := base.problem()) and verdict.state != State.EMERGENCY:
            # A base that starts late is waited for; one that goes away is a gap.
            state = State.WAITING if base.ever_connected else State.HELD
            verdict = Verdict(state, problem, None if verdict.command is None else np.zeros(2))
        if verdict.command is not None:
            base.publish(verdict.command)
        status = to_status(verdict, self._robot)
        self._state.publish(status)
        if verdict[:2] != self._reported or now_s - self._reported_s >= 1:
            report = DiagnosticArray(status=[status])
            report.header.stamp = self._node.get_clock().now().to_msg()
            self._diagnostics.publish(report)
            self._reported, self._reported_s = verdict[:2], now_s
        self._log(verdict, now_s)

    def _log(self, verdict: Verdict, now_s: float) -> None:
        """Changes only, at most two a second, and not the waiting that every start has."""
        if verdict[:2] == self._logged or now_s - max(self._logged_s, self._started_s + 1) < 0.5:
            return
        if verdict.state not in (State.IDLE, State.CLEAR):
            logger.warning(f"{verdict.state.value}: {verdict.reason}")
        elif self._logged[0] not in (State.IDLE, State.CLEAR):
            logger.info("clear")
        self._logged, self._logged_s = verdict[:2], now_s

    def run(self, should_stop: Callable[[], bool]) -> None:
        """Guard until `should_stop`, and leave zero as the last command."""
        try:
            while not should_stop():
                now_s = time.monotonic()
                if now_s >= self._due_s:
                    self._due_s = now_s + TICK_S
                    self._tick(now_s)
                self._node.executor.spin_once(max(self._due_s - time.monotonic(), 0))
        finally:
            self._base.stop_for_good()


def run_alone(node: Node, settings: Settings) -> None:
    """Run the guard on the robot until a signal comes, for a policy that runs elsewhere."""
    stop, sensors = Event(), Sensors(node)
    robot = load_robot(settings.robot) if settings.robot else None
    with signals_set(stop), suppress(StoppedError):
        if robot is None:
            sensors.wait_for_robot(stop.is_set)
            robot = load_robot(sensors.robot_name())
        logger.info(
            f"Guarding a {robot.name}: {node.resolve_topic_name(REQUEST_TOPIC)} goes to the base."
        )
        GuardNode(node, sensors, settings, robot).run(stop.is_set)


def _run_for_parent(settings_json: str, robot_json: str, *ros_arguments: str) -> None:
    """Standard input is a pipe from the policy's process, and ends when that does."""
    settings, robot = (
        Settings.model_validate_json(settings_json),
        Robot.model_validate_json(robot_json),
    )
    stop = Event()
    with (
        signals_set(stop),
        open_node(NODE_NAME, local=False, arguments=list(ros_arguments)) as node,
    ):
        guard = GuardNode(node, Sensors(node), settings, robot)
        guard.run(lambda: stop.is_set() or bool(select.select([sys.stdin], [], [], 0)[0]))


if __name__ == "__main__":
    _run_for_parent(*sys.argv[1:])
