"""Checks the scans that a user's own program passes to a policy, and merges them into one."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ddpg_nav.config.robot import Lidar, Robot
from ddpg_nav.perception.clouds import Cloud, CloudToScan, excused
from ddpg_nav.perception.merge import merge, merged_lidar
from ddpg_nav.perception.scan import Scan, returns
from ddpg_nav.perception.scan_match import Bounds, Match, ScanPoints, is_better, match
from ddpg_nav.perception.scan_rules import impossible_in, trouble_with
from ddpg_nav.perception.self_filter import SelfFilter, as_mounted
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.frames import pose_in
from ddpg_nav.util.log import logger

_OLDEST_S = 2.0  # A larger `age_s` was meant in milliseconds, or is a stamp.
_STALE_S = 1.0  # A lidar whose stamp stays the same for longer has stopped.
_SAME_MOUNT_M = 0.05
_TELLING_M = 0.08  # After a move of this length, the scans may show which way each lidar faces.
_FARTHEST_MOVE = (0.8, 0.8)  # After more metres or radians, two scans have too little in common.
_MOVE_SHARES = (0.2, 1.3)  # Scans are a little late, so they show this much of the odometry's move.
_MOVE_SLACK = np.array([0.02, 0.02, 0.05])  # In metres along x and y, and in radians.
_WRONG_ORDER = (
    "The scans are in the wrong order: {}. Give them in the order of the profile's lidars."
)

Given = Scan | Cloud | Sequence[Scan | Cloud]


class GivenScans:
    """Raises an error for impossible scans, and holds back those of a dead lidar."""

    def __init__(self, robot: Robot, period_s: float) -> None:
        """`period_s` is the time between two calls of `merged`."""
        self._robot, self._period_s = robot, period_s
        self._self_filters = [SelfFilter(each, from_footprint=False) for each in robot.per_lidar()]
        clouds = [index for index, lidar in enumerate(robot.lidars) if lidar.is_cloud]
        self._to_scans = {index: CloudToScan(robot, index) for index in clouds}
        self._merged_lidar = merged_lidar(robot.lidars)
        self._is_in_order = len(robot.lidars) == 1
        self.reset()

    def reset(self) -> None:
        """Forget the past scans, since the robot may be somewhere else at its next goal."""
        self._sound: dict[int, Scan] = {}  # By lidar: the last scan that could be driven on.
        self._stale_s: dict[int, float] = {}
        self._trouble: str | None = None
        self._earlier: tuple[Array, list[ScanPoints]] | None = None

    def merged(self, given: Given, pose: ArrayLike) -> Scan | None:
        """Return one scan of all that the lidars see, or None if the robot must stand still.

        `given` has a scan for each lidar, or one that is merged already and has a mount. `pose` is
        the x, y and yaw from odometry. The robot's own parts are taken out.
        """
        robot, lidars = self._robot, self._robot.lidars
        items: list[Any] = list(given) if isinstance(given, Iterable) else [given]
        scans = self._scans_of(items) if self._to_scans else [_checked(item) for item in items]
        # A lone scan with no mount is more likely one lidar's, which would leave a side unseen.
        if len(scans) != len(lidars) and (len(scans) != 1 or scans[0].mount is None):
            raise UserError(
                f"A {robot.name} has {len(lidars)} lidar(s), and command got "
                f"{len(scans)} scan(s). Give one for each lidar, or a merged one with its mount."
            )
        if self._is_dead(scans, lidars if len(scans) > 1 else [self._merged_lidar]):
            return None
        if len(scans) == 1:
            for self_filter in self._self_filters:
                scans[0] = self_filter(scans[0])
            return scans[0]
        _check_headers(scans, lidars)
        if not self._is_in_order and all(scan.mount is None for scan in scans):
            self._check_motion(scans, np.array(pose, float))
        pairs = zip(self._self_filters, scans, strict=True)
        return merge([self_filter(scan) for self_filter, scan in pairs], lidars)

    def _scans_of(self, items: list[Any]) -> list[Scan]:
        """Return a scan for each scan and each cloud, which must be of their sensors' kinds."""
        lidars = self._robot.lidars
        if len(items) == 1 and getattr(items[0], "off_plane", None) is not None:
            return items  # It has been made of clouds already, as a navigator's readings are.
        if [isinstance(item, Cloud) for item in items] != [lidar.is_cloud for lidar in lidars]:
            kinds = ", ".join("Cloud" if lidar.is_cloud else "Scan" for lidar in lidars)
            raise UserError(f"For a {self._robot.name}, give these in this order: {kinds}.")
        scans = []
        for index, item in enumerate(items):
            to_scan = self._to_scans.get(index)
            scans.append(to_scan(_checked_cloud(item)) if to_scan else _checked(item))
        if not any(scan.trouble for scan in scans):
            return scans
        nearby = np.vstack(list(map(returns, scans, lidars)))
        return [excused(scan, lidar, nearby) for scan, lidar in zip(scans, lidars, strict=True)]

    def _is_dead(self, scans: list[Scan], lidars: list[Lidar]) -> bool:
        found = None
        for index, (scan, lidar) in enumerate(zip(scans, lidars, strict=True)):
            last = self._sound.get(index)
            repeats = last and scan.stamp and scan.stamp == last.stamp
            self._stale_s[index] = self._stale_s[index] + self._period_s if repeats else 0.0
            # With nothing to compare it to, a scan that says so is taken for an open field.
            is_open = last is None and np.mean(np.append(scan.ranges, 0) >= scan.range_max) > 0.5
            trouble = trouble_with(scan, scan if is_open else last, lidar)
            if self._stale_s[index] > _STALE_S:
                trouble = "the lidar keeps sending the same scan"
            if trouble:
                found = self._robot.about_lidar(index, trouble) if len(scans) > 1 else trouble
            else:
                self._sound[index] = scan
        if found and found != self._trouble:
            logger.warning(f"The robot stands still: {found}.")
        self._trouble = found
        return bool(found)

    def _check_motion(self, scans: list[Scan], pose: Array) -> None:
        """Tell lidars of one model apart, by the way that the walls move in each one's scans."""
        lidars = self._robot.lidars
        points = [ScanPoints(as_mounted(*pair)) for pair in zip(scans, lidars, strict=True)]
        pose_then, earlier = self._earlier = self._earlier or (pose, points)
        move = pose_in(pose_then, pose)
        if math.hypot(*move[:2]) > _FARTHEST_MOVE[0] or abs(move[2]) > _FARTHEST_MOVE[1]:
            self._earlier = pose, points
        elif math.hypot(*move[:2]) > _TELLING_M:
            confirmed = []
            for index, pair in enumerate(zip(earlier, points, strict=True)):
                others = [_fit(*pair, move, lidar) for lidar in lidars]
                own = others.pop(index)
                if any(is_better(other, own) for other in others):
                    cause = f"scan {index + 1} moves as another lidar's would"
                    raise UserError(_WRONG_ORDER.format(cause))
                confirmed.append(all(is_better(own, other) for other in others))
            self._is_in_order = all(confirmed)


def _checked(scan: Scan) -> Scan:
    """Return a copy of a scan with its ranges in one row, or raise an error if it is impossible."""
    try:
        ranges = np.array(scan.ranges, np.float32)
        scan = replace(scan, ranges=ranges.reshape(ranges.shape[-1]))
        impossible = impossible_in(scan) if ranges.size else None
        if not 0 <= scan.age_s <= _OLDEST_S:
            impossible = f"age_s is {scan.age_s:g}, and not from 0 to {_OLDEST_S:g} seconds"
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise UserError("Give a ddpg_nav.Scan of numbers, with one range for each beam.") from error
    if impossible:
        raise UserError(f"No robot can drive on these scans: {impossible}.")
    return scan


def _checked_cloud(cloud: Cloud) -> Cloud:
    """Return a cloud with its points as numbers, or raise an error if they are not in threes."""
    advice = "Give a ddpg_nav.Cloud of numbers, with an x, a y and a z in each row."
    try:
        points = np.asarray(cloud.points, np.float32)
    except (TypeError, ValueError) as error:
        raise UserError(advice) from error
    if points.shape[-1:] != (3,):
        raise UserError(advice)
    return replace(cloud, points=points)


def _check_headers(scans: list[Scan], lidars: list[Lidar]) -> None:
    """Raise an error if the scans' headers fit the lidars better in another order."""

    def agreements(order: Sequence[Lidar]) -> int:
        return sum(
            (np.size(scan.ranges) == lidar.beams)
            + math.isclose(scan.range_max, lidar.range_max_m, rel_tol=0.01)
            + bool(scan.mount and math.dist(scan.mount[:2], lidar.mount[:2]) < _SAME_MOUNT_M)
            for scan, lidar in zip(scans, order, strict=True)
        )

    if max(map(agreements, permutations(lidars))) > agreements(lidars):
        raise UserError(_WRONG_ORDER.format("their headers are those of other lidars"))


def _fit(earlier: ScanPoints, later: ScanPoints, move: Array, lidar: Lidar) -> Match:
    """Return how well two scans fit if they are this lidar's, on a robot that made this move."""
    place, turn = complex(lidar.x_m, lidar.y_m), np.exp(1j * move[2])
    shift = (complex(*move[:2]) + place * (turn - 1)) * np.exp(-1j * lidar.yaw_rad)
    least, most = np.sort(np.outer(_MOVE_SHARES, (shift.real, shift.imag, move[2])), axis=0)
    bounds = Bounds(least - _MOVE_SLACK, most + _MOVE_SLACK)
    return match(earlier, later, bounds, 0.0, walls_only=True)
