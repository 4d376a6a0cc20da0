"""Scans and odometry as they arrive, judged for freshness and sense.

Freshness goes by arrival, never by stamps: a robot's sensors may keep different clocks.
"""

import math

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import GuardSettings
from ddpg_nav.perception.clouds import excused
from ddpg_nav.perception.merge import merge
from ddpg_nav.perception.obstacles import NearbyObstacles
from ddpg_nav.perception.odometry import OdometryTrack, PoseSample
from ddpg_nav.perception.scan import Scan, SensorReadings, is_valid, seen_from
from ddpg_nav.perception.scan_rules import trouble_with
from ddpg_nav.perception.self_filter import SelfFilter
from ddpg_nav.util.arrays import Array

_REPEATS_WITHIN_S = 3.0  # A scan is a repeat if the same ranges came this recently,
_REPEAT_RETURNS = 10  # and it has this many returns, so that it is not merely empty.


class LidarState:
    """One lidar's newest sound scan, and what is wrong with those since."""

    def __init__(self, robot: Robot) -> None:
        """The robot has only this lidar."""
        self.scan: Scan | None = None
        self.pose = np.zeros(3)  # At which the scan was taken.
        self.taken_s = 0.0  # When that was, on the same clock as `arrival_s`.
        self.arrival_s = -math.inf
        self.nonsense: str | None = None
        self.self_filter = SelfFilter(robot)
        self._lidar = robot.lidar
        # By the hash of each recent scan's ranges: when it first came, and where it was taken.
        self._seen: dict[int, tuple[float, Array]] = {}

    def forget(self, pose: Array) -> None:
        """Distrust every scan so far, since the odometry has jumped to this pose."""
        self._seen.clear()
        # Otherwise the last scan would seem to be a whole jump away, with a wall through the body.
        self.pose, self.arrival_s = pose, -math.inf

    def judge(self, scan: Scan) -> None:
        """Set `nonsense` for a scan that has just come."""
        self.nonsense = trouble_with(scan, self.scan, self._lidar)
        if self.scan and scan.stamp and scan.stamp == self.scan.stamp:
            self.nonsense = "the lidar keeps sending the same scan"

    def keep(self, scan: Scan, taken: PoseSample, now_s: float) -> bool:
        """Keep a sound scan, and tell whether it repeats an earlier one.

        A repeat stays where it was first taken. Otherwise a frozen lidar would carry every
        obstacle along with the robot.
        """
        self.scan, self.arrival_s = scan, now_s
        self.pose, self.taken_s = taken.pose, taken.arrival_s
        self._seen = {
            key: seen for key, seen in self._seen.items() if now_s - seen[0] < _REPEATS_WITHIN_S
        }
        key = hash(np.asarray(scan.ranges, np.float32).tobytes())
        repeated = key in self._seen and int(is_valid(scan).sum()) >= _REPEAT_RETURNS
        if repeated:
            self.pose = self._seen[key][1]
        else:
            self._seen[key] = now_s, taken.pose
        return repeated

    def seen_from(self, pose: Array) -> Scan:
        """Return the scan, mounted so that it is right for a robot at `pose` (x, y, yaw)."""
        assert self.scan is not None
        return seen_from(pose, self.scan, self.pose, self._lidar)


class SensorMonitor:
    """Keeps a robot's newest sound scans and odometry, and says when they cannot be driven on."""

    def __init__(self, robot: Robot, settings: GuardSettings) -> None:
        self.robot, self._settings = robot, settings
        self.odometry = OdometryTrack(robot)
        self.obstacles = NearbyObstacles(robot)
        self.lidars = [LidarState(each) for each in robot.per_lidar()]

    def on_odometry(self, pose: Array, velocity: Array, stamp_s: float, now_s: float) -> None:
        """Take in a pose (x, y, yaw) and a velocity (m/s, rad/s) that arrived at `now_s`."""
        resets = self.odometry.resets
        self.odometry.add(pose, velocity, stamp_s, now_s)
        if self.odometry.resets != resets:
            self.obstacles.forget()
            for lidar in self.lidars:
                lidar.forget(self.pose)

    def on_scan(self, scan: Scan, now_s: float, index: int = 0) -> None:
        """Take in a scan of the lidar `index`. A lone one that makes no sense does no harm."""
        lidar = self.lidars[index]
        if scan.trouble and self.odometry.newest:
            scan = excused(scan, self.robot.lidars[index], self.obstacles.points(self.pose))
        lidar.judge(scan)
        if not lidar.nonsense and self.odometry.newest:
            self._accept(lidar.self_filter(scan), now_s, index)

    def _accept(self, scan: Scan, now_s: float, index: int) -> bool:
        """Keep a sound scan, and tell whether it repeats an earlier one."""
        lidar = self.lidars[index]
        repeated = lidar.keep(scan, self.odometry.sample_of_scan(scan.stamp, now_s), now_s)
        self.obstacles.add(scan, lidar.pose, index, now_s)
        if scan.off_plane is not None and all(each.scan for each in self.lidars):
            self.obstacles.add_off_plane(self.readings().scan, self.pose, now_s)
        return repeated

    def trouble(self, now_s: float) -> str | None:
        """Say why the robot must not move, if it must not."""
        newest, timeout_s = self.odometry.newest, self._settings.sensor_timeout_s
        if self.odometry.is_erratic:
            return "the odometry jumps about, or is not a sound number"
        if newest is None or now_s - newest.arrival_s > timeout_s:
            if self.odometry.repeating:
                return "the odometry keeps sending the same message"
            return "no sound odometry is arriving"
        for index, lidar in enumerate(self.lidars):
            if now_s - lidar.arrival_s > timeout_s:
                return self.robot.about_lidar(index, lidar.nonsense or "no scans are arriving")
        return None

    @property
    def pose(self) -> Array:
        """The newest pose from odometry: x and y in metres, and yaw in radians."""
        assert self.odometry.newest is not None
        return self.odometry.newest.pose

    def readings(self) -> SensorReadings:
        """Return the newest readings as a batch of one. The scans are merged, their age undone."""
        first, *others = self.lidars
        assert first.scan is not None
        assert self.odometry.newest is not None
        # They are merged where the first was taken, as a bag's are, so that a journal fits both.
        scans = [first.scan, *(lidar.seen_from(first.pose) for lidar in others)]
        merged = merge(scans, self.robot.lidars)
        age_s = max(self.odometry.newest.arrival_s - first.taken_s, 0.0)
        scan = seen_from(self.pose, merged, first.pose, self.robot.lidar, age_s)
        return SensorReadings.of_one(scan, self.pose, self.odometry.velocity)
