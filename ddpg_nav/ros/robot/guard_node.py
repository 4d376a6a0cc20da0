"""The guard's process, which is the only way from the policy to the base."""

import json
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
from ddpg_nav.ros.graph import NEWEST_ONLY
from ddpg_nav.ros.node import open_node
from ddpg_nav.ros.robot.guard_settings import guard_settings
from ddpg_nav.ros.robot.nav2_tasks import DOCKING, RECOVERIES, Nav2Action
from ddpg_nav.ros.robot.sensors import Sensors
from ddpg_nav.ros.robot.smoother import SmootherWatch
from ddpg_nav.ros.robot.spinner import Spinner
from ddpg_nav.safety.guard import REQUEST_TIMEOUT_S, TICK_S, Guard, State, Verdict
from ddpg_nav.safety.nav2_chain import SmootherLimits
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import StoppedError
from ddpg_nav.util.log import logger
from ddpg_nav.util.processes import signals_set

NODE_NAME = "ddpg_nav_guard"
REQUEST_TOPIC = "guard/cmd_vel"
STATE_TOPIC = "guard/state"
_SAFETY_STOPS = (State.EMERGENCY, State.TAKEN_OVER)
_LEVELS = dict.fromkeys((State.IDLE, State.CLEAR), DiagnosticStatus.OK)
_LEVELS |= dict.fromkeys(
    (State.WAITING, State.DISAGREEMENT, State.EMERGENCY), DiagnosticStatus.ERROR
)


def to_status(verdict: Verdict, robot: Robot) -> DiagnosticStatus:
    """Return a verdict as the status for `/diagnostics`. `guard/state` has more values."""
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


def value_in(status: DiagnosticStatus, key: str) -> str:
    """Return the `settings` or the `last_stop` of a message of `guard/state`, or else nothing."""
    return next((str(each.value) for each in status.values if each.key == key), "")


class GuardNode:
    """Connects the guard's rules to the topics, and reports what it does."""

    def __init__(self, node: Node, sensors: Sensors, settings: Settings, robot: Robot) -> None:
        self._node, self._sensors, self._robot, self._clock = node, sensors, robot, sensors.clock
        self._guard = Guard(robot, settings)
        sensors.feed(self._guard.monitor)
        self._base = CmdVel(node, settings, self._on_cmd_vel)
        self._smoother: SmootherWatch | None = None
        self._recoveries = [Nav2Action(node, name) for name in RECOVERIES if settings.nav2]
        self._dockings = [Nav2Action(node, name) for name in DOCKING if settings.nav2]
        if settings.nav2:
            self._base.on_base_command = self._on_base_command
            self._smoother = SmootherWatch(node, self._on_smoother_limits)
        self._request, self._other_s = np.zeros(2), -np.inf
        self._due_s = self._reported_s = self._logged_s = 0.0
        self._reported = self._logged = (State.IDLE, "")
        self._started_s = time.monotonic()
        told = json.dumps(guard_settings(node, settings, robot))
        self._settings = KeyValue(key="settings", value=told)
        self._last_stop = KeyValue(key="last_stop")  # For a policy that was deaf at the time.
        self._state = node.create_publisher(DiagnosticStatus, STATE_TOPIC, NEWEST_ONLY)
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        node.create_subscription(Twist, REQUEST_TOPIC, self._on_request, NEWEST_ONLY)
        node.create_subscription(Joy, "joy", self._on_joystick, NEWEST_ONLY)
        node.create_service(SetBool, "emergency_stop", self._on_emergency_stop)

    def _on_request(self, twist: Twist) -> None:
        request = messages.from_twist(twist)
        if self._smoother and self._smoother.limits:
            request = self._smoother.limits.within(request)
        self._guard.on_request(request, self._clock.now_s())
        if not np.array_equal(request, self._request):
            self._request, self._due_s = request, 0.0

    def _on_smoother_limits(self, limits: SmootherLimits) -> None:
        self._guard.brake_as(limits.braked(self._robot))

    def _on_joystick(self, joy: Joy) -> None:
        self._guard.on_joystick(list(joy.buttons), self._clock.now_s())

    def _on_cmd_vel(self, message: Any, ours: bool) -> None:
        if not ours:
            self._other_s = self._clock.now_s()
            self._guard.on_other_command(command_of(message), self._other_s)

    def _on_base_command(self, command: Array) -> None:
        """Tell a person from Nav2's docking and Humble's recoveries, which skip the smoother."""
        now_s = self._clock.now_s()
        # A docking task begins with a path to the dock, which the policy drives.
        actions = self._recoveries if self._request.any() else self._recoveries + self._dockings
        skips_smoother = now_s - self._other_s > REQUEST_TIMEOUT_S
        if command.any() and skips_smoother and any(action.has_task for action in actions):
            self._guard.on_other_command(command, now_s)
        self._guard.on_base_command(command, now_s)

    def _on_emergency_stop(self, request: Any, response: Any) -> Any:
        self._guard.emergency, self._due_s = request.data, 0.0
        response.success, response.message = True, "latched" if request.data else "released"
        return response

    def _tick(self, now_s: float) -> None:
        base, verdict = self._base, self._guard.decide(now_s)
        if not self._sensors.need_tf:
            self._sensors.frames.stop_listening()
        base.frame = self._sensors.base_frame
        base.clock_lead_s = self._sensors.odometry_lead_s
        # A base that starts late is waited for; one that goes away is a gap.
        problem, state = base.problem(), State.WAITING if base.ever_connected else State.HELD
        if not problem and verdict.state not in (State.WAITING, State.DISAGREEMENT):
            problem = self._clock.trouble() or (
                self._smoother.problem() if self._smoother else None
            )
            state = State.HELD
        # A wait for the sensors is told as it is, or the policy would take the guard for ready.
        if problem and verdict.state not in (*_SAFETY_STOPS, State.WAITING):
            verdict = Verdict(state, problem, None if verdict.command is None else np.zeros(2))
        if verdict.command is not None:
            base.publish(verdict.command)
        # Nav2's own motions do not pass through the guard, so they are ended at their source.
        if verdict.state in _SAFETY_STOPS or self._guard.switch_is_released(now_s):
            for action in self._recoveries + self._dockings:
                action.cancel()
        self._report(verdict)

    def _report(self, verdict: Verdict) -> None:
        status, now_s = to_status(verdict, self._robot), time.monotonic()
        if verdict.state in _SAFETY_STOPS and verdict[:2] != self._reported:
            self._last_stop.value = f"{now_s:.3f} {verdict.reason}"
        if verdict[:2] != self._reported or now_s - self._reported_s >= 1:
            report = DiagnosticArray(status=[status])
            report.header.stamp = self._node.get_clock().now().to_msg()
            self._diagnostics.publish(report)
            self._reported, self._reported_s = verdict[:2], now_s
        status.values = [*status.values, self._settings, self._last_stop]
        self._state.publish(status)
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
        ticked_s, is_simulated = time.monotonic(), self._clock.is_simulated
        spinner = Spinner(self._node)
        try:
            while not should_stop():
                now_s, has_stalled = self._clock.now_s(), self._clock.trouble()
                if now_s >= self._due_s or (has_stalled and time.monotonic() > ticked_s + TICK_S):
                    self._due_s, ticked_s = now_s + TICK_S, time.monotonic()
                    self._tick(now_s)
                left_s = max(self._due_s - self._clock.now_s(), 0)
                spinner.spin_once(TICK_S if left_s and is_simulated else left_s)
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
    settings = Settings.model_validate_json(settings_json)
    robot = Robot.model_validate_json(robot_json)
    stop = Event()
    with (
        signals_set(stop),
        open_node(NODE_NAME, local=False, arguments=list(ros_arguments)) as node,
    ):
        guard = GuardNode(node, Sensors(node), settings, robot)
        guard.run(lambda: stop.is_set() or bool(select.select([sys.stdin], [], [], 0)[0]))


if __name__ == "__main__":
    _run_for_parent(*sys.argv[1:])
