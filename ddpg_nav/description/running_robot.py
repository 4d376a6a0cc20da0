"""Takes a profile's lidars from the scans and the TF of a running robot."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ddpg_nav.description import lidars
from ddpg_nav.description.draft import Draft
from ddpg_nav.description.lidars import SAME_LIDAR_M, UrdfLidar
from ddpg_nav.description.urdf import Urdf
from ddpg_nav.perception.scan import Scan
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError

_UNLIKELY_RANGE_M = 100.0  # Some drivers declare 0 to 100 m, whatever the lidar reaches.
_TRIMMED_TURN_RAD = 1.5 * math.pi  # An LDS-02 leaves out the missing returns at both ends.


class RunningLidar(NamedTuple):
    """What was heard of one lidar."""

    scans: list[Scan]  # As they were sent. There is at least one.
    frame: str
    pose: Array | None  # 4 by 4 in the robot's base frame, if TF has it.


class RunningRobot(NamedTuple):
    """What was heard of a running robot."""

    description: str  # The URDF on `robot_description`, or nothing.
    lidars: list[RunningLidar]  # Those on `scan`, `scan_2` and so on. There is at least one.
    base_frame: str  # The child frame of its odometry, or nothing.
    unused_topics: Sequence[str] = ()  # Its other LaserScan topics.


def add_running_lidar(
    draft: Draft, key: str, heard: RunningLidar, base: str, urdf: Urdf | None, left: list[UrdfLidar]
) -> UrdfLidar | None:
    """Add a lidar that was heard, and return which of the URDF's lidars that are `left` it is."""
    if heard.pose is not None:
        pose = urdf.pose_of_frame(base) @ heard.pose if urdf else heard.pose
        source = f"TF, from {base} to {heard.frame}"
    elif urdf and (link := urdf.link_of_frame(heard.frame)):
        pose, source = urdf.poses[link], f"the URDF's link {link}, the scans' frame"
    else:
        draft.warn(f"Neither TF nor a URDF has the scans' frame '{heard.frame}'.")
        if lidar := lidars.best_ahead(left):
            source = f"the URDF's link {lidar.link}"
            draft.add_section(key, lidars.mounting(lidar.pose), source, guessed=True)
        _add_scans(draft, key, heard.scans, lidar.pose if lidar else np.eye(4))
        return lidar
    if not lidars.is_level(pose):
        raise UserError(
            f"The scans' frame {heard.frame} is tilted, and a policy needs a level lidar. "
            "Name another with --ros-args -r scan:=TOPIC."
        )
    keys = lidars.mounting(pose)
    if "z_m" in keys and not (urdf or base.endswith("footprint")):
        draft.guess(f"{key}.z_m", keys.pop("z_m"), f"TF, as if {base} were on the floor")
    draft.add_section(key, keys, source)
    _add_scans(draft, key, heard.scans, pose)
    left = [lidar for lidar in left if not lidar.is_camera]
    apart_m = [math.dist(lidar.pose[:3, 3], pose[:3, 3]) for lidar in left]
    return left[np.argmin(apart_m)] if left and min(apart_m) < SAME_LIDAR_M else None


def _add_scans(draft: Draft, key: str, scans: list[Scan], pose: Array) -> None:
    """Add the beams and the ranges that the scans of a lidar at `pose` declare."""
    scan = max(scans, key=lambda scan: np.size(scan.ranges))
    span_rad = abs(scan.angle_increment) * np.size(scan.ranges)
    if not (span_rad > 0 and math.isfinite(span_rad + scan.angle_min)):
        raise UserError("The scans have no beams or no angles. `ddpg-nav doctor` can tell more.")
    keys = lidars.beams_from_above(scan, pose)
    beams_vary = len({np.size(each.ranges) for each in scans}) > 1
    if beams_vary and span_rad > _TRIMMED_TURN_RAD and abs(scan.angle_min) < math.pi / 4:
        keys["field_of_view_deg"] = 360
    if scan.range_min > 0:
        keys["range_min_m"] = scan.range_min
    if 0 < scan.range_max < _UNLIKELY_RANGE_M:
        keys["range_max_m"] = scan.range_max
    draft.add_section(key, keys, "the robot's scans")
