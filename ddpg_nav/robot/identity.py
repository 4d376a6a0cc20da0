"""Tells which robot and lidar are on the other end of the topics."""

import math
from collections.abc import Collection

import numpy as np

from ddpg_nav.config.robot import Lidar
from ddpg_nav.perception.scan import Scan
from ddpg_nav.util.frames import wrap

MODEL_VARIABLE = "TURTLEBOT3_MODEL"
UNKNOWN_ROBOT = (
    "Not driving: cannot tell which robot this is, and the guard must know its size. Name it with "
    "--robot or robot:=, as burger, waffle_pi, turtlebot4 or a profile from `ddpg-nav robot`."
)
_CREATE3_TOPICS = {"hazard_detection", "dock_status", "ir_intensity", "wheel_ticks"}
_TURTLEBOT3_LIDAR_X_M = {"burger": -0.032, "waffle_pi": -0.064}
_SAME_MOUNT_M = 0.005
_TURTLEBOT4_LIDAR_M = 0.05  # Either model's lidar is within this of its centre.


def recognise(
    scan_frame: str, topics: Collection[str], scan: Scan, model: str
) -> tuple[str, str] | None:
    """Return a shipped robot's name and the evidence for it, if there is any.

    `topics` are those in the robot's namespace, and `model` is `TURTLEBOT3_MODEL`.
    """
    # Many robots have a frame of that name, but few have the lidar at the centre.
    is_central = scan.mount is None or math.hypot(*scan.mount[:2]) < _TURTLEBOT4_LIDAR_M
    if ("rplidar_link" in scan_frame and is_central) or _CREATE3_TOPICS & set(topics):
        return "turtlebot4", "its topics and frames"
    if scan.mount:  # TF is the robot's own word, and a shell's variable may be left from another.
        for name, x_m in _TURTLEBOT3_LIDAR_X_M.items():
            if math.dist(scan.mount[:2], (x_m, 0)) < _SAME_MOUNT_M:
                return name, "where TF puts its lidar"
    elif model.startswith(("burger", "waffle")):  # A Waffle has a Waffle Pi's body.
        return "burger" if model.startswith("burger") else "waffle_pi", MODEL_VARIABLE
    return None


def beam_keys(scan: Scan) -> dict[str, float]:
    """Return the keys of a profile's lidar that say where a scan's beams point."""
    beams, step_rad = np.size(scan.ranges), scan.angle_increment
    is_full_turn = abs(step_rad) * (beams + 0.5) > 2 * math.pi
    return {
        "beams": beams,
        "angle_min_rad": scan.angle_min + min(step_rad, 0) * (beams - 1),
        "field_of_view_deg": 360 if is_full_turn else math.degrees(abs(step_rad)) * (beams - 1),
    }


def narrower_view(scan: Scan, lidar: Lidar) -> str | None:
    """Say that a scan covers less than a profile's lidar does, if so."""
    span_deg = math.degrees(abs(scan.angle_increment)) * np.size(scan.ranges)
    # An LDS-02 leaves out the missing returns at both ends, up to a quarter of a turn.
    if 0 < span_deg < 0.77 * lidar.field_of_view_deg:
        return f"it covers {span_deg:.0f} degrees, not {lidar.field_of_view_deg:.0f}"
    return None


def lidar_mismatches(scan: Scan, trained: Lidar, max_range_m: float, sectors: int) -> list[str]:
    """List the ways in which a scan's lidar falls short of the one a policy was trained with."""
    beams = np.size(scan.ranges)
    found = [narrower] if (narrower := narrower_view(scan, trained)) else []
    if beams < min(3 * sectors, trained.beams / 3):
        found.append(f"it has {beams} beams, not {trained.beams}")
    if scan.range_min > trained.widest_blind_m + 0.02:
        found.append(f"it is blind to {scan.range_min:.2f} m, not {trained.widest_blind_m:.2f} m")
    if scan.range_max < 0.9 * min(max_range_m, trained.range_max_m):
        found.append(f"it reaches only {scan.range_max:.1f} m")
    if scan.mount and math.dist(scan.mount[:2], trained.mount[:2]) > 0.02:
        x, y, _ = scan.mount
        found.append(
            f"it sits at ({x:.3f}, {y:.3f}), not ({trained.x_m:.3f}, {trained.y_m:.3f}), "
            "unless TF does not start at the axle and the profile lacks its base_frame"
        )
    if scan.mount and abs(wrap(scan.mount[2] - trained.yaw_rad)) > 0.1:
        found.append(
            f"it is turned by {math.degrees(scan.mount[2]):.0f} degrees, which is allowed for"
        )
    return found
