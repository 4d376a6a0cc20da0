"""Places, filters and measures each lidar's scans in a bag, and merges those of several."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ddpg_nav.bags.reading import Bag
from ddpg_nav.bags.tf_buffer import BASE_FRAMES
from ddpg_nav.bags.timeline import ROUNDING_S, Timeline, Trajectory
from ddpg_nav.config.robot import BaseFrame, Lidar, Robot
from ddpg_nav.perception.base_frame import placed_by_tf
from ddpg_nav.perception.merge import merge
from ddpg_nav.perception.obstacles import CONTACT_MARGIN_M, NearbyObstacles
from ddpg_nav.perception.scan import Scan, is_valid, mounted, returns, seen_from
from ddpg_nav.perception.scan_rules import nonsense_in
from ddpg_nav.perception.self_filter import SelfFilter
from ddpg_nav.util.arrays import Array

_REMEMBER_WITHIN_M = 0.15  # Farther than this, one scan tells the clearance, and much faster.
_OLDEST_SCAN_S = 1.0  # A lidar that has been silent for longer adds nothing to a merged scan.
_NOTHING_SEEN = Scan(np.zeros(0), 0.0, 1.0, 0.0, 1.0)


@dataclass
class Scans:
    """A lidar's scans, with a value for each in every array. A distance is NaN with no return."""

    raw: list[Scan]  # As they were sent, and placed by TF if it can.
    filtered: list[Scan]  # As driving would have them.
    arrivals_s: Array
    stamps_s: Array  # On the lidar's own clock.
    times_s: Array  # When each was taken.
    unusable: Array  # Whether driving would refuse it.
    missing_share: Array  # Of the beams.
    nearest_m: Array  # From the lidar, with the robot's own parts.
    clearance_m: Array  # From the footprint. Zero is contact.

    def between(self, start_s: float, end_s: float) -> Array:
        """Tell for each scan whether it was taken from start to end, both included."""
        return (self.times_s > start_s - ROUNDING_S) & (self.times_s < end_s + ROUNDING_S)


def placed_scans(bag: Bag, topic: str, base: BaseFrame | None) -> list[Scan]:
    """Return the scans on a topic, with their lidar where TF puts it, if it does."""
    look_up = partial(bag.tf.pose, child=bag.scan_frames[topic])
    children = filter(None, (bag.base_frame, *BASE_FRAMES))
    mount = next(filter(None, (placed_by_tf(look_up, child, base) for child in children)), None)
    return [mounted(scan, *mount) if mount else scan for _, scan in bag.scans[topic]]


def read_scans(timeline: Timeline, topic: str, robot: Robot) -> Scans:
    """Return the scans on a topic, for a robot that has only their lidar."""
    bag = timeline.bag
    arrivals_s = timeline.clock([time_s for time_s, _ in bag.scans[topic]])
    raw = filtered = placed_scans(bag, topic, robot.base_frame)
    stamps_s = np.array([scan.stamp for scan in raw], float)
    times_s = timeline.when_taken(arrivals_s, stamps_s)
    if raw and not raw[0].mount and not bag.journal:
        bag.warnings.append(
            f"tf_static does not place the lidar, so it is taken to sit as on a {robot.name}."
        )
    if not timeline.resets:  # Our simulators show no own parts, and have every lidar upright.
        self_filter = SelfFilter(robot)
        filtered = [self_filter(scan) for scan in raw]
        if places := [f"({x_m:.2f}, {y_m:.2f})" for x_m, y_m, _ in self_filter.parts]:
            bag.warnings.append(
                f"Returns inside the footprint of a {robot.name}, at {', '.join(places)} m, "
                "are taken for its own parts and left out."
            )
    unusable = np.array([bool(nonsense_in(scan, robot.lidar.widest_blind_m)) for scan in raw], bool)
    missing, nearest_m, clearance_m = np.full((3, len(raw)), np.nan)
    for index, scan in enumerate(raw):
        ranges_m = np.asarray(scan.ranges)[is_valid(scan)]
        missing[index] = 1 - len(ranges_m) / max(np.size(scan.ranges), 1)
        nearest_m[index] = ranges_m.min() if len(ranges_m) else np.nan
    scans = Scans(
        raw, filtered, arrivals_s, stamps_s, times_s, unusable, missing, nearest_m, clearance_m
    )
    _measure_clearance(scans, timeline.track, robot)
    return scans


def _measure_clearance(scans: Scans, track: Trajectory, robot: Robot) -> None:
    """Fill in the clearances. They count returns that have gone into the blind zone too."""
    obstacles, clearance_m = NearbyObstacles(robot), scans.clearance_m
    poses = track.pose_at(scans.times_s)
    jumps_so_far = np.searchsorted(track.times_s[track.jumps], scans.times_s + ROUNDING_S)
    remembering, jumps = False, 0
    for index in np.flatnonzero(~scans.unusable):
        scan = scans.filtered[index]
        gaps_m = obstacles.outside_body(returns(scan, robot.lidar))[1]
        if len(gaps_m) > 1:  # The nearest is passed over, as in driving: one return may be noise.
            clearance_m[index] = np.partition(gaps_m, 1)[1]
        remembering &= jumps_so_far[index] == jumps
        jumps = jumps_so_far[index]
        if len(track) and (remembering or clearance_m[index] < _REMEMBER_WITHIN_M):
            if not remembering:
                obstacles.forget()
            obstacles.add(scan, poses[index])
            remembered_m = obstacles.clearance_m(poses[index])
            if remembering := remembered_m < _REMEMBER_WITHIN_M:
                clearance_m[index] = remembered_m
    clearance_m[clearance_m <= CONTACT_MARGIN_M] = 0


def merged(lidars: list[Scans], track: Trajectory, robot: Robot) -> Scans:
    """Merge each scan of the first lidar with the newest of the others, as in driving.

    Its distances become the least of any lidar since the scan before.
    """
    first, *others = lidars
    if len(robot.lidars) == 1 or not first.raw:
        return first
    nearest_m, clearance_m = first.nearest_m.copy(), first.clearance_m.copy()
    for other in others:
        rows = np.searchsorted(first.arrivals_s[:-1], other.arrivals_s - ROUNDING_S)
        np.fmin.at(nearest_m, rows, other.nearest_m)
        np.fmin.at(clearance_m, rows, other.clearance_m)
    filtered = []
    for index, scan in enumerate(first.filtered):
        parts = [replace(_NOTHING_SEEN, stamp=scan.stamp)] * len(robot.lidars)
        parts[0] = parts[0] if first.unusable[index] else scan
        now_s, pose = first.arrivals_s[index], track.pose_at(first.times_s[index])
        for place, other in enumerate(others, 1):
            parts[place] = _newest_at(now_s, pose, other, track, robot.lidars[place])
        filtered.append(merge(parts, robot.lidars))
    return replace(first, filtered=filtered, nearest_m=nearest_m, clearance_m=clearance_m)


def _newest_at(now_s: float, pose: Array, scans: Scans, track: Trajectory, lidar: Lidar) -> Scan:
    """Return a lidar's newest scan at this time, as seen from `pose`."""
    newest = int(np.searchsorted(scans.arrivals_s, now_s + ROUNDING_S)) - 1
    if newest < 0 or now_s - scans.arrivals_s[newest] > _OLDEST_SCAN_S or scans.unusable[newest]:
        return _NOTHING_SEEN
    return seen_from(pose, scans.filtered[newest], track.pose_at(scans.times_s[newest]), lidar)
