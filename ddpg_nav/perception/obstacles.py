"""What lies near the robot: its last few scans, and what has gone into the lidar's blind zone."""

from collections import deque
from dataclasses import replace
from itertools import chain

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.footprint import DEEP_INSIDE_M, Footprint
from ddpg_nav.perception.off_plane import OffPlaneMemory
from ddpg_nav.perception.pooling import Pooling
from ddpg_nav.perception.scan import Scan, is_valid, off_plane_returns, returns
from ddpg_nav.perception.speckle import SpeckleFilter
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import from_local, to_local

CONTACT_MARGIN_M = 0.01
_SCANS_KEPT = 2  # So that one dropout does not hide a thin leg.
_BINS = 60
BLIND_EDGE_M = 0.06  # A return this near the blind zone may be inside it by the next scan.
_VIEW_EDGE_RAD = 0.15  # A scan's pose is uncertain, so a return this near the edge may be outside.
_CONTACT_S = 0.5  # A remembered return is a contact for this long after the body has met it.
_CLOSING_M = 0.005  # The body must have come this much nearer to it in that time.
_MOVED_M = 0.08  # A return this far from all those of the last scans is something that moves.
_LEAVING_M = 0.6  # Someone who steps back from the body is first seen within this.
_LEG_RAD = 0.15  # A leg that near fills this much of a scan. Less may be beams that dropped out.
_PERSON_M = 0.35  # One person's returns lie this near each other.
_LEAST_GAP_M = 0.02  # Even out of a tight spot, nothing new may come nearer than this.
_TIGHT_M = 0.035  # A return this near the body leaves it little room to turn.
_TIGHT_TURN_RADPS = 0.6  # This is the fastest turn there.
_TURN_RADPS_PER_M = 12.0  # Each further metre of clearance adds this.


def thinned(points: Array, cell_m: float) -> Array:
    """Keep the first of the points, of shape (n, 2), in each cell of a grid."""
    cells = np.floor(points / cell_m)
    return points[np.unique(cells[:, 0] + 1j * cells[:, 1], return_index=True)[1]]


class NearbyObstacles:
    """The returns near a robot, kept in the odometry frame so that they stay put as it moves.

    Real lidars report something too near as no return at all. So a return at the edge of the
    blind zone is remembered, with no time limit, until the lidar sees past it or the robot leaves.
    """

    def __init__(self, robot: Robot) -> None:
        self._lidars, self.footprint = robot.lidars, Footprint(robot)
        self._robot, self._pooling = robot, Pooling(robot)
        speeds = np.array([[robot.max_linear_mps, 0], [-robot.max_reverse_mps, 0]])
        # It keeps all that the robot could reach in two seconds and its braking.
        self._range_m = 0.3 + float(
            np.max(np.abs(speeds[:, 0]) * (2 + robot.stopping_s(speeds) / 2))
        )
        self.forget()

    def forget(self) -> None:
        """Drop every point, as after a jump of the odometry."""
        self._off_plane, self._off_plane_s = OffPlaneMemory(self._robot), 0.0
        # Each list has an item for each lidar. `_remembered` has one more, from off the plane.
        self._speckle = [SpeckleFilter(lidar) for lidar in self._lidars]
        self._recent: list[deque[Array]] = [deque(maxlen=_SCANS_KEPT) for _ in self._lidars]
        # The same, without the returns that the speckle filter put back.
        self._measured: list[deque[Array]] = [deque(maxlen=_SCANS_KEPT) for _ in self._lidars]
        self._remembered = [np.zeros((0, 2))] * (len(self._lidars) + 1)
        self._hidden = [np.zeros((0, 2)) for _ in self._lidars]
        self._poses: deque[tuple[float, Array]] = deque(maxlen=100)  # Of the last scans, by time.

    def add(self, scan: Scan, pose: Array, index: int = 0, now_s: float = 0.0) -> None:
        """Take in a scan of the lidar `index`, with the pose (x, y, yaw) at which it was taken."""
        lidar, recent = self._lidars[index], self._recent[index]
        raw, scan = scan, self._speckle[index](scan, np.zeros(1, int), pose[None])
        self._poses.append((now_s, pose))
        while self._poses[0][0] < now_s - _CONTACT_S:
            self._poses.popleft()
        mount = np.array(lidar.mount if scan.mount is None else scan.mount)

        bearings = scan.angle_min + scan.angle_increment * np.flatnonzero(is_valid(scan))
        bins = _BINS if abs(scan.angle_increment) < 0.05 else _BINS // 3
        # A bin of bearings with no return at all may hide something in the blind zone.
        empty = np.bincount(_bin(bearings, bins), minlength=bins) == 0
        # Beside an empty bin too, since the pose of a scan is only known roughly.
        near_empty = (
            np.convolve(np.tile(empty, 3), np.ones(bins // 10 + 1), "same")[bins : 2 * bins] > 0
        )

        known = np.vstack([self._remembered[index], *list(recent)[-1:]])
        known = known[self.footprint.gaps(to_local(pose, known)) > -DEEP_INSIDE_M]
        local = to_local(pose, known)
        rays = to_local(mount, local) @ (1, 1j)
        known_bins = _bin(np.angle(rays), bins)
        edge_m = max(lidar.widest_blind_m, scan.range_min) + BLIND_EDGE_M
        at_edge = np.abs(rays) < edge_m
        # What is in plain view needs no memory, which would outlast a person who leaves.
        sides = np.exp(1j * (mount[2] + _VIEW_EDGE_RAD * np.array([[1], [0], [-1]])))
        left, middle, right = lidar.faces(rays * sides)
        out_of_view = ~middle | ~(left & right) & empty[known_bins]
        out_of_view &= np.abs(rays) < self._range_m
        for other in self._lidars[:index] + self._lidars[index + 1 :]:
            is_unseen = ~other.sees(local @ (1, 1j), BLIND_EDGE_M) | other.is_camera
            out_of_view &= is_unseen
            at_edge &= is_unseen

        points, gaps = self.outside_body(returns(replace(scan, off_plane=None), lidar))
        stays = np.ones(len(known), bool)
        if at_edge.any() and np.allclose(pose, self._poses[0][1], rtol=0, atol=_CLOSING_M):
            # If someone steps back out of the blind zone, all their returns go with them.
            near = points[gaps < _LEAVING_M]
            moved = near[_is_far(near, to_local(pose, np.vstack(recent)), _MOVED_M)]
            moved = to_local(mount, moved) @ (1, 1j)
            shows_mover = np.isin(known_bins, _bin(np.angle(moved[np.abs(moved) > edge_m]), bins))
            is_seen_past = ~(empty | np.roll(empty, 1) | np.roll(empty, -1))[known_bins]
            if len(moved) * abs(scan.angle_increment) > _LEG_RAD:
                stays = _is_far(local, local[at_edge & shows_mover & is_seen_past], _PERSON_M)
        is_kept = stays & (at_edge & near_empty[known_bins] | out_of_view)
        self._remembered[index] = thinned(known[is_kept], 0.01)
        self._hidden[index] = thinned(known[stays & at_edge & empty[known_bins]], 0.01)

        recent.append(places := self._nearest(points, gaps, pose))
        raw_m, mended_m = np.asarray([raw.ranges, scan.ranges], np.float32)
        was_measured = is_valid(raw) & (raw_m <= mended_m)
        if (is_put_back := is_valid(scan) & ~was_measured).any():
            scan = replace(scan, ranges=np.where(is_put_back, np.nan, mended_m), off_plane=None)
            places = self._nearest(*self.outside_body(returns(scan, lidar)), pose)
        self._measured[index].append(places)

    def _nearest(self, points: Array, gaps_m: Array, pose: Array) -> Array:
        """Return, in the odometry frame, the nearest point of each small cell within reach."""
        near = np.flatnonzero(gaps_m < self._range_m)
        return from_local(pose, thinned(points[near[np.argsort(gaps_m[near])]], 0.015))

    def add_off_plane(self, merged: Scan, pose: Array, now_s: float) -> None:
        """Take in what the clouds show off the plane, in all the scans merged for this pose."""
        (image,) = self._pooling.images(merged)
        seen = off_plane_returns(merged, self._lidars[0]).reshape(-1, 3)
        self._off_plane.update(seen, image, pose, now_s - self._off_plane_s)
        self._off_plane_s, places = now_s, self._off_plane.places
        self._remembered[-1] = places[self.footprint.gaps(to_local(pose, places)) < self._range_m]

    def outside_body(self, points: Array) -> tuple[Array, Array]:
        """Return the points that are not the robot's own parts, and their gaps in metres."""
        gaps = self.footprint.gaps(points)
        return points[gaps > -DEEP_INSIDE_M], gaps[gaps > -DEEP_INSIDE_M]

    def points(self, pose: Array) -> Array:
        """Return all that is known to be near, as (n, 2) in metres as seen from `pose`."""
        return to_local(pose, np.vstack([*self._remembered, *chain(*self._recent)]))

    def hidden(self, pose: Array) -> Array:
        """Return, as (n, 2), where the lidar last saw what it has lost. It may be nearer by now."""
        return to_local(pose, np.vstack(self._hidden))

    def allows(self, command: Array, pose: Array) -> Array:
        """Return what is left of a command, in m/s and rad/s, where the returns are uncertain.

        It never drives towards a return that has passed into the blind zone, since that may be
        nearer by now. And it turns slowly beside a return, since a scan and its pose are never
        paired exactly, and turning fast makes that error large.
        """
        nearest_m = self.footprint.gaps(self.points(pose)).min(initial=self._range_m)
        top_radps = _TIGHT_TURN_RADPS + _TURN_RADPS_PER_M * max(nearest_m - _TIGHT_M, 0)
        command = command * (top_radps / max(abs(command[1]), top_radps))
        ahead_m, left_m = self.hidden(pose).T
        is_in_line = (np.abs(left_m) < self.footprint.half_width_m) & (ahead_m * command[0] > 0)
        return command * (0, 1) if is_in_line.any() else command

    def margin_m(self, pose: Array, wanted_m: float) -> float:
        """Return the gap to keep, which is less than the wanted one out of a tight spot."""
        nearest_m = self.footprint.gaps(self.points(pose)).min(initial=wanted_m)
        return max(float(nearest_m), _LEAST_GAP_M)

    def clearance_m(self, pose: Array) -> float:
        """Return the gap to the body, or zero for contact. One lone return may be noise.

        A remembered return may be someone who has left. So it is a contact only as the body
        meets it, and after that it is just very near. A return that was put back is none.
        """
        remembered = np.vstack(self._remembered)
        gaps = self.footprint.gaps(to_local(pose, np.vstack([remembered, *chain(*self._measured)])))
        before = self.footprint.gaps(
            to_local(self._poses[0][1] if self._poses else pose, remembered)
        )
        now = gaps[: len(remembered)]
        is_over = (before <= CONTACT_MARGIN_M) | (before < now + _CLOSING_M)
        now[is_over] = np.maximum(now[is_over], CONTACT_MARGIN_M + _CLOSING_M)
        gap_m = float(np.partition(np.append(gaps, [self._range_m] * 2), 1)[1])
        return gap_m if gap_m > CONTACT_MARGIN_M else 0.0


def _is_far(points: Array, others: Array, distance_m: float) -> Array:
    """Tell which points, of shape (n, 2), lie farther than this from all the others."""
    apart_m = np.abs((points @ (1, 1j))[:, None] - others @ (1, 1j))
    return apart_m.min(axis=1, initial=np.inf) > distance_m


def _bin(bearings_rad: Array, bins: int) -> Array:
    return np.floor(bearings_rad * (bins / (2 * np.pi))).astype(int) % bins
