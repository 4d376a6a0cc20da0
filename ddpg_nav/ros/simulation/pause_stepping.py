"""Steps a simulator that has no exact step: let it run until the next scan is due, then pause.

It stops a little late each time, so each step is measured. Poses are those of `odom`.
"""

import math
from collections.abc import Callable
from typing import Any, Protocol

from nav_msgs.msg import Odometry
from sensor_msgs.msg import LaserScan

from ddpg_nav.ros import messages
from ddpg_nav.ros.simulation.handle import SimulatorError, SimulatorHandle
from ddpg_nav.ros.simulation.real_time_factor import described
from ddpg_nav.ros.simulation.remote import StepDurationError, StepMessages
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.log import logger

_MAX_DURATION_ERROR = 0.5  # A step that is out by more than this share drops its episode.
_ASK_AGAIN_S = 3.0  # A request to resume may be lost, and is then sent again.


class PauseControl(Protocol):
    """Pauses a simulator, and lets it run."""

    def resume(self) -> None:
        """Let the simulator run."""

    def pause(self) -> None:
        """Ask for a pause without waiting for the reply, since a callback calls this."""

    def paused_at(self) -> float | None:
        """Wait for the pause, and return the simulated time in seconds if that is known."""


class PauseStepper:
    """The Stepper of Gazebo Classic and of an attached simulator.

    `send` publishes a command, and `on_length` is told each step's length in simulated seconds.
    """

    def __init__(
        self,
        handle: SimulatorHandle,
        pause_control: PauseControl,
        send: Callable[[Array], None],
        period_s: float,
        *,
        qos: Any,
        ready: Callable[[], object] = lambda: True,
        on_length: Callable[[float], None] = lambda length_s: None,
    ) -> None:
        self.time_s = 0.0
        self.scan_interval_s = math.nan
        self._lengths_s: list[float] = []  # Of the steps that were timed.
        handle.stack.callback(self._report)
        self._handle = handle
        self._pause_control = pause_control
        self._send = send
        self._period_s = period_s
        self._ready = ready
        self._on_length = on_length
        self._scan: LaserScan | None = None
        self._odometry: Odometry | None = None
        self._poses: list[tuple[float, Array]] = []
        self._scan_s = self._odometry_s = -math.inf
        self._due_s = math.inf  # A scan stamped after this ends the step.
        self._ending_s = 0.0  # The stamp of the scan that ended the last one.
        self._message_count = 0
        self._rewound = False  # Whether a stamp has gone backwards.
        self._timed = False  # Whether the length of this step counts.
        handle.subscribe(LaserScan, "scan", self._on_scan, qos)
        handle.subscribe(Odometry, "odom", self._on_odometry, qos)

    def _report(self) -> None:
        if self._lengths_s:
            logger.info(f"In {self._handle.name}, {described(self._lengths_s, self._period_s)}")

    def _on_scan(self, scan: LaserScan) -> None:
        stamp_s = messages.stamp_s(scan)
        if stamp_s > self._due_s:
            self._due_s = math.inf
            self._ending_s = stamp_s
            self._pause_control.pause()
        if 0 < stamp_s - self._scan_s < math.inf:  # The least, since a scan may be lost.
            self.scan_interval_s = min(stamp_s - self._scan_s, self.scan_interval_s)
        self._rewound |= stamp_s < self._scan_s
        self._scan, self._scan_s = scan, stamp_s
        self._message_count += 1

    def _on_odometry(self, odometry: Odometry) -> None:
        stamp_s = messages.stamp_s(odometry)
        self._rewound |= stamp_s < self._odometry_s
        self._odometry, self._odometry_s = odometry, stamp_s
        self._message_count += 1
        self._poses.append((stamp_s, messages.from_pose(odometry.pose.pose)))

    def _catch_up(self) -> None:
        """Take in every message that is already queued."""
        count = -1
        while count != self._message_count:
            count = self._message_count
            for _ in range(3):  # A timer or a reply may take a turn.
                self._handle.node.executor.spin_once(0)

    def _run_until(self, missing: Callable[[], list[str]]) -> None:
        self._handle.wait_for(
            lambda: [] if self._rewound else missing(), self._pause_control.resume, _ASK_AGAIN_S
        )
        if self._rewound:
            raise SimulatorError(
                f"The clock of {self._handle.name} went back from {self.time_s:.2f} s."
            )

    def _not_heard_yet(self) -> list[str]:
        heard = {"scan": not math.isnan(self.scan_interval_s), "odom": bool(self._poses)}
        return [topic for topic, is_heard in heard.items() if not is_heard]

    def connect(self) -> StepMessages:
        """Run until two scans have shown their interval, then pause at the next one."""
        if not self._handle.wait(self._ready, self._handle.timeout_s):
            raise self._handle.timeout_error("answer")
        self._pause_control.resume()
        self._run_until(self._not_heard_yet)
        self._due_s = self._scan_s
        return self.finish()

    def skip_timing(self) -> None:
        """Do not time the next step, since the simulator may run on through a slow teleport."""
        self._timed = False

    def start(self, command: Array) -> None:
        """Send a command in m/s and rad/s, and let the simulator run."""
        self._send(command)
        self._catch_up()
        # Half a scan early, so that the step ends with the scan nearest to the period's end.
        due_s = self._ending_s + self._period_s - min(self.scan_interval_s, self._period_s) / 2
        self._due_s = max(due_s, self._scan_s, self._odometry_s)
        del self._poses[:-1]
        self._pause_control.resume()

    def finish(self) -> StepMessages:
        """Wait for the pause, and return the last messages. A bad length is a StepDurationError."""
        self._run_until(lambda: ["scan"] if self._due_s < math.inf else [])
        paused_s = self._pause_control.paused_at()
        self._catch_up()
        # Scans that come without odometry must not pass for a robot that stands still.
        if not self._handle.wait(lambda: self._odometry_s > self.time_s, _ASK_AGAIN_S):
            raise SimulatorError(f"{self._handle.name} sent a scan, but no odom to go with it.")
        began_s = self.time_s
        self.time_s = self._ending_s if paused_s is None else paused_s
        timed = self._timed
        self._timed = True
        if timed:
            self._check_length(self.time_s - began_s)
        return StepMessages([self._scan], self._odometry, self._poses[1:] or self._poses.copy())

    def _check_length(self, length_s: float) -> None:
        self._lengths_s.append(length_s)
        self._on_length(length_s)
        if abs(length_s / self._period_s - 1) > _MAX_DURATION_ERROR:
            raise StepDurationError(
                f"A step of {self._handle.name} lasted {length_s:.2f} s, not "
                f"{self._period_s:g} s. The machine may be too busy."
            )
