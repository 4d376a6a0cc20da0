"""Keeps a robot with a blind side from reversing onto ground that it knows nothing of."""

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import GuardSettings, ObservationSettings
from ddpg_nav.perception.monitor import SensorMonitor
from ddpg_nav.perception.perception import Perception
from ddpg_nav.perception.seen_ground import SeenGround
from ddpg_nav.util.arrays import Array

_ONLY = np.zeros(1, int)  # The guard's robot, in a batch of one.


class ReverseCheck:
    """Keeps the ground that a monitor's scans have shown, and caps the speed backwards by it."""

    def __init__(self, robot: Robot, settings: GuardSettings, monitor: SensorMonitor) -> None:
        self._monitor = monitor
        self._perception = Perception(ObservationSettings(), robot)
        self._ground = SeenGround(robot, 1)
        self._stopping_s = (
            settings.lookahead_s + robot.stopping_s(np.array([-robot.max_reverse_mps, 0])) / 2
        )
        self._resets = monitor.odometry.resets

    def update(self) -> None:
        """Take in the newest scan. Call it in each tick in which the sensors are sound."""
        monitor = self._monitor
        if monitor.odometry.resets != self._resets:
            self._resets = monitor.odometry.resets
            self.forget()
        pose = monitor.pose[None]
        if self._ground.wants_scan(_ONLY, pose)[0]:
            self._ground.add(_ONLY, self._perception.range_images(monitor.readings().scan), pose)

    def forget(self) -> None:
        """Drop all that has been seen, as when the robot may have been carried."""
        self._ground.forget(_ONLY)

    def capped(self, command: Array) -> Array:
        """Return a command, in m/s and rad/s, that can stop before the known ground ends."""
        if command[0] >= 0:
            return command
        room_m = self._ground.room_behind_m(_ONLY, self._monitor.pose[None])[0]
        return np.array([max(command[0], -room_m / self._stopping_s), command[1]])
