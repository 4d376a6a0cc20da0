"""The robots above a Gazebo world's ground floor, which share one ROS message each way.

rclpy takes longer over a robot's seven messages a step than Gazebo takes over its physics. So
only the robot on the ground has the usual topics. Its step moves these robots too.
"""

import array
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from std_msgs.msg import UInt8MultiArray

from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.scan import Scan
from ddpg_nav.ros import messages
from ddpg_nav.ros.gazebo.modern import FIRST_SCAN_S
from ddpg_nav.ros.simulation.handle import SimulatorHandle
from ddpg_nav.ros.simulation.lockstep import RESEND_S, STAMP_SLACK_S, Lockstep, Steppable
from ddpg_nav.ros.simulation.remote import StepMessages
from ddpg_nav.util.arrays import Array

COMMANDS = "upper/cmd_vel"  # Bytes of float64, with shape (robots, 2): m/s and rad/s.
TAKEN = "upper/cmd_vel_taken"
STEPS = "upper/steps"  # Bytes of `step_layout`, with a row for each robot.
_TRUE_POSES = 100  # As many as the longest period has physics steps.


def step_layout(beams: Sequence[int]) -> np.dtype:
    """Return the layout of all that one robot sends in a step, given each lidar's beams."""
    return np.dtype(
        [
            ("stamps_s", float, (2 + len(beams),)),  # Of the odometry, the truth, and each scan.
            ("odometry", float, (5,)),  # x, y, yaw, m/s and rad/s.
            ("truth", float, (_TRUE_POSES, 4)),  # The time, x, y and yaw, with the newest last.
            ("headers", float, (len(beams), 4)),  # Each scan's first angle, step, and two bounds.
            *((f"ranges_{index}", np.float32, (count,)) for index, count in enumerate(beams)),
        ]
    )


def to_bytes_message(values: Array) -> UInt8MultiArray:
    """Return an array's bytes as a message."""
    return UInt8MultiArray(data=array.array("B", values.tobytes()))


class GroundStepper(Lockstep):
    """The ground robot's Stepper, which also sends the upper robots' commands before each step."""

    def __init__(
        self, handle: SimulatorHandle, server: Steppable, period_s: float, robot: Robot, above: int
    ) -> None:
        super().__init__(handle, server, period_s, robot.scan_topics, FIRST_SCAN_S)
        self.upper_commands = np.zeros((above, 2))
        self._rows = np.zeros(above, step_layout([lidar.beams for lidar in robot.lidars]))
        self._may_step = False  # Not before the scans of time 0, or a wait for them.
        self._publisher = handle.publisher(UInt8MultiArray, COMMANDS)
        self._expect_receipts(TAKEN)
        handle.subscribe(UInt8MultiArray, STEPS, self._on_step, 10)

    def _on_step(self, message: UInt8MultiArray) -> None:
        self._rows = np.frombuffer(message.data, self._rows.dtype)
        self._may_step = True

    def _advance(self) -> None:
        self._handle.wait(lambda: self._may_step, FIRST_SCAN_S)
        self._may_step = True
        self._deliver(self._publisher, to_bytes_message(self.upper_commands), TAKEN)
        super()._advance()

    def finish_upper(self, index: int, retry: Callable[[], object] = lambda: None) -> StepMessages:
        """Wait for the step's end, and return one upper robot's part of it."""
        self._handle.wait_for(self._upper_missing, retry, RESEND_S)
        return self._messages(self._rows[index])

    def _upper_missing(self) -> list[str]:
        return [STEPS] if abs(self.time_s - self._rows["stamps_s"][0, 0]) > STAMP_SLACK_S else []

    def _messages(self, row: Any) -> StepMessages:
        time_s = self.time_s
        scans = [
            messages.to_laser_scan(Scan(row[f"ranges_{index}"], *header), time_s, index)
            for index, header in enumerate(row["headers"].tolist())
        ]
        pose, velocity = np.split(row["odometry"], [3])
        odometry = messages.to_odometry(pose, velocity, time_s, messages.ODOM_FRAME)
        truth = row["truth"]
        truth = truth[truth[:, 0] > time_s - self._period_s + STAMP_SLACK_S]
        return StepMessages(scans, odometry, [(float(each[0]), each[1:]) for each in truth])


class UpperStepper:
    """The Stepper of one upper robot. Start its step before the ground robot's."""

    def __init__(self, ground: GroundStepper, index: int) -> None:
        self._ground, self._index = ground, index

    @property
    def time_s(self) -> float:
        """The simulated time at the end of the last step."""
        return self._ground.time_s

    def connect(self) -> StepMessages:
        """Step until its messages come, since some are lost during discovery."""

        def step_again() -> None:
            self._ground.start(np.zeros(2))
            self._ground.finish()

        return self._ground.finish_upper(self._index, step_again)

    def start(self, command: Array) -> None:
        """Keep a command, in m/s and rad/s, for the world's next step."""
        self._ground.upper_commands[self._index] = command

    def finish(self) -> StepMessages:
        """Wait for the step to end, and return its messages."""
        return self._ground.finish_upper(self._index)
