"""The rules by which a scan is impossible, or comes from a dead lidar."""

import math

import numpy as np

from ddpg_nav.config.robot import Lidar
from ddpg_nav.perception.scan import Scan, is_valid

_WIDEST_RAD = 2.2 * math.pi  # Some drivers go a little past a full turn.
_NARROWEST_RAD = 0.2  # A full turn that was converted to radians twice is narrower than this.
_FINEST_STEP_RAD = 5e-4  # Coarser beams over so narrow a view are a scan with its ends trimmed.
_LONGEST_BLIND_M = 2.0  # No lidar's minimum range is longer.
_FARTHEST_USUAL_M = 100.0  # No lidar on a wheeled robot has most of its returns farther off.
_MILLIMETRE_LIMITS = (1e3, 1e6)  # A larger `range_max` than these stands for no limit.
_MARKERS = 3  # A driver has at most this many values, such as -1, that stand for no return.
_OPEN_SPACE_SHARE = 0.85  # Returns beyond this share of the lidar's reach may pass out of it.
_EDGE_RAD = 0.5  # Returns this near the edge of a lidar's view may pass out of it.


def impossible_in(scan: Scan) -> str | None:
    """Say why no lidar can have sent a scan, in metres and radians, if none can."""
    ranges = np.asarray(scan.ranges, np.float32)
    step_rad = abs(scan.angle_increment)
    span_rad = step_rad * (ranges.size - 1)
    if not step_rad or not math.isfinite(scan.angle_min + step_rad):
        return f"the scans have no angles: they step by {step_rad:g} from {scan.angle_min:g}"
    is_narrow = step_rad < _FINEST_STEP_RAD and span_rad < _NARROWEST_RAD
    if is_narrow or max(span_rad, abs(scan.angle_min)) > _WIDEST_RAD:
        return f"the angles are not in radians: they step by {step_rad:g} from {scan.angle_min:g}"
    limits = (
        f"the scans' header has range_max = {scan.range_max:g} and range_min = {scan.range_min:g}"
    )
    if not (scan.range_max > 0 and scan.range_max > scan.range_min):
        return f"{limits}, so no range in them counts"
    lowest, highest = _MILLIMETRE_LIMITS
    if scan.range_min > _LONGEST_BLIND_M or lowest < scan.range_max < highest:
        return f"{limits}, which are not in metres"
    values = ranges[np.isfinite(ranges)]
    if ((values >= 0) & (values <= _FARTHEST_USUAL_M)).all():  # The rest is slow.
        return None
    values = np.unique(values)
    if np.count_nonzero(values < 0) > max(_MARKERS, len(values) / 2):
        return "the scans' ranges are negative"
    if len(values) > 2 * _MARKERS and values[len(values) // 2] > _FARTHEST_USUAL_M:
        return f"the scans' ranges are not in metres: half exceed {values[len(values) // 2]:.0f}"
    return None


def nonsense_in(scan: Scan, blind_m: float) -> str | None:
    """Say why a scan, taken alone, shows nothing to drive by. `blind_m` is the blind zone."""
    ranges = np.asarray(scan.ranges, np.float32)
    if scan.off_plane is not None:  # A sound cloud may well have nothing in the plane.
        return scan.trouble or None
    if not ranges.size:
        return "the scans have no beams"
    if impossible := impossible_in(scan):
        return impossible
    too_near = (ranges == -np.inf) | (ranges > 0) & (ranges <= max(scan.range_min, blind_m) + 0.005)
    measured = is_valid(scan) | too_near
    if measured.sum() <= 0.005 * ranges.size:
        return "the scans have no returns, so the lidar may be dead"
    if too_near.sum() > 0.9 * measured.sum() and too_near.mean() > 0.5:
        return "the scans are all at minimum range, so the lidar may be covered"
    return None


def trouble_with(scan: Scan, last: Scan | None, lidar: Lidar) -> str | None:
    """Say why a scan cannot be driven on, given the `last` one that could.

    A dead lidar's scan looks like that of an open field. So a scan with no returns is believed
    only if all the returns of the last can have passed out of sight.
    """
    nonsense = nonsense_in(scan, lidar.widest_blind_m)
    ranges = np.asarray(scan.ranges, np.float32)
    if not nonsense or scan.trouble or last is None or not ranges.size or impossible_in(scan):
        return nonsense
    if is_valid(scan).mean() >= 0.01 or np.any(ranges < 0):
        return nonsense
    beams = np.flatnonzero(is_valid(last))
    # Some lidars declare 100 m, whatever they reach.
    reach_m = min(last.range_max, lidar.range_max_m)
    may_leave = np.ravel(last.ranges)[beams] > _OPEN_SPACE_SHARE * reach_m
    if lidar.field_of_view_deg < 360:
        from_edge = np.minimum(beams, np.size(last.ranges) - beams)
        may_leave |= from_edge * abs(last.angle_increment) < _EDGE_RAD
    return None if len(beams) < 0.15 * np.size(last.ranges) and may_leave.all() else nonsense
