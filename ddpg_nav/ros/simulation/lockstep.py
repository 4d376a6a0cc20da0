"""Steps a simulator one exact period at a time.

A step publishes `cmd_vel`, waits for `cmd_vel_taken`, asks for one period, and then waits for a
scan of each lidar, an `odom` and a `ground_truth` stamped with that period's end. Nothing older is
ever used.
"""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any, Protocol

from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Empty

from ddpg_nav.ros import messages
from ddpg_nav.ros.simulation.handle import FrozenError, SimulatorError, SimulatorHandle
from ddpg_nav.ros.simulation.remote import StepMessages
from ddpg_nav.util.arrays import Array

STAMP_SLACK_S = 1e-4  # For rounding: far less than one physics step.
RESEND_S = 2.0  # A command or a step request may be lost, and is then sent again.
_TAKEN = "cmd_vel_taken"
_DISCOVERY_POLL_S = 0.1
_TRIAL_STEP_S = 1.5  # The wait for each step's messages while connecting.


class Steppable(Protocol):
    """A simulator that can be asked for exactly one period."""

    def ready(self) -> bool:
        """Return whether the simulator takes requests yet."""

    def step(self) -> bool:
        """Start simulating one period. Return false if the request or its reply was lost."""


class Lockstep:
    """The Stepper of modern Gazebo and of the built-in simulator's node."""

    def __init__(
        self,
        handle: SimulatorHandle,
        control: Steppable,
        period_s: float,
        scan_topics: Sequence[str],
        first_scan_s: float = 0.0,
    ) -> None:
        """`first_scan_s` is the longest wait for the scans that come before any step."""
        self._first_scan_s = first_scan_s
        self.time_s = 0.0
        self._handle = handle
        self._control = control
        self._period_s = period_s
        self._scan_topics = scan_topics
        self._newest: dict[str, Any] = {}
        self._poses: list[tuple[float, Array]] = []
        self._receipts: set[str] = set()  # The topics on which it has confirmed the last command.
        self._answered = True  # Whether it replied to the last step request.
        self._commands = handle.publisher(Twist, "cmd_vel")
        self._clock = handle.publisher(Clock, "clock")  # Gazebo's own ticks even while paused.
        self._expect_receipts(_TAKEN)
        for topic in scan_topics:
            keep = partial(self._newest.__setitem__, topic)
            handle.subscribe(messages.SENSOR_TYPES[topic], topic, keep, 10)
        handle.subscribe(Odometry, "odom", partial(self._newest.__setitem__, "odom"), 10)
        handle.subscribe(Odometry, "ground_truth", self._on_truth, messages.TRUTH_QUEUE)

    def _expect_receipts(self, topic: str) -> None:
        self._handle.subscribe(Empty, topic, lambda _: self._receipts.add(topic), 10)

    def _deliver(self, publisher: Any, message: Any, receipt: str) -> None:
        """Publish a message until the simulator has confirmed it on the topic `receipt`."""
        publish = partial(publisher.publish, message)
        self._receipts.discard(receipt)
        publish()
        self._handle.wait_for(lambda: list({receipt} - self._receipts), publish, RESEND_S)

    def _on_truth(self, message: Odometry) -> None:
        self._newest["ground_truth"] = message
        self._poses.append((messages.stamp_s(message), messages.from_pose(message.pose.pose)))

    def _missing(self) -> list[str]:
        return [
            topic
            for topic in (*self._scan_topics, "odom", "ground_truth")
            if topic not in self._newest
            or abs(messages.stamp_s(self._newest[topic]) - self.time_s) > STAMP_SLACK_S
        ]

    def _step_messages(self) -> StepMessages:
        scans = [self._newest[topic] for topic in self._scan_topics]
        return StepMessages(scans, self._newest["odom"], self._poses.copy())

    def connect(self) -> StepMessages:
        """Step until a whole set of messages comes back, since some are lost during discovery."""
        handle = self._handle
        deadline = time.monotonic() + handle.timeout_s
        while not (self._control.ready() and _TAKEN in self._receipts):
            self._commands.publish(Twist())
            handle.spin_for(_DISCOVERY_POLL_S)
            if time.monotonic() > deadline:
                raise handle.timeout_error("answer")
        handle.wait(lambda: self._newest.keys() >= set(self._scan_topics), self._first_scan_s)
        lags_s: list[float] = []
        while True:
            self._advance()
            if handle.wait(lambda: not self._missing(), _TRIAL_STEP_S):
                return self._step_messages()
            if not self._answered and not self._poses:
                self.time_s -= self._period_s  # If it ran after all, the next stamps will tell.
            elif self._poses:
                # A slow server falls further behind or catches up. A steady lag is a lost step.
                lags_s.append(round(self.time_s - self._poses[-1][0], 4))
                if lags_s[-1] < 0 or lags_s[-3:] == [lags_s[-1]] * 3:
                    self.time_s = round(self._poses[-1][0] / self._period_s) * self._period_s
            if time.monotonic() > deadline:
                error = handle.timeout_error(*self._missing())
                raise FrozenError(error) if "ground_truth" in self._missing() else error

    def _advance(self) -> None:
        self._poses.clear()
        self.time_s = round(self.time_s + self._period_s, 9)
        self._answered = self._control.step()

    def start(self, command: Array) -> None:
        """Send a command in m/s and rad/s, and request a step once the simulator has it."""
        self._deliver(self._commands, messages.to_twist(command), _TAKEN)
        self._advance()

    def finish(self) -> StepMessages:
        """Wait for the messages that end the step, and return them."""
        self._handle.wait_for(self._still_to_come, self._repeat_lost_step, RESEND_S)
        self._clock.publish(Clock(clock=messages.to_time(self.time_s)))
        return self._step_messages()

    def _repeat_lost_step(self) -> None:
        # A lost reply does not mean a lost step. Only a clock that has not moved does.
        if not self._answered and not self._poses:
            self._answered = self._control.step()

    def _still_to_come(self) -> list[str]:
        """Return the missing topics, or raise SimulatorError if the clock has left the step."""
        if self._poses:
            stamp_s = self._poses[-1][0]
            began_s = self.time_s - self._period_s
            if not began_s - STAMP_SLACK_S < stamp_s < self.time_s + STAMP_SLACK_S:
                raise SimulatorError(
                    f"The clock of {self._handle.name} jumped from {began_s:.2f} s "
                    f"to {stamp_s:.2f} s."
                )
        return self._missing()
