"""Judges how near a robot came to people, and who caused a contact. All simulators share it."""

import math

from ddpg_nav.env.termination import PERSONAL_SPACE_M
from ddpg_nav.perception.footprint import FARTHEST_CLEARANCE_M
from ddpg_nav.planner.stop_check import STANDING_MPS
from ddpg_nav.util import jit
from ddpg_nav.util.arrays import Array
from ddpg_nav.worlds.contact_kernel import polygon_gap, seen_from
from ddpg_nav.worlds.people.tracks import Tracks, locate, state_of


@jit.kernel(fastmath=True, error_model="numpy")
def encounter(
    trail: Array, corners: Array, radius_m: float, reach_m: float, tracks: Tracks
) -> tuple[float, float, float]:
    """Return the least gap to a person, the time in personal space, and 1 if it drove into one.

    `trail` has shape (moments, 4): the robot's x, y, yaw and the time. From one moment to the
    next, a person's disc is swept along a line in the robot's frame, so that no graze is missed.
    """
    least_m = FARTHEST_CLEARANCE_M
    near_s = drove_into = 0.0
    for moment in range(max(len(trail) - 1, 1)):
        first, last = trail[moment], trail[min(moment + 1, len(trail) - 1)]
        span_s = last[3] - first[3]
        robot_vx = (last[0] - first[0]) / max(span_s, 1e-9)
        robot_vy = (last[1] - first[1]) / max(span_s, 1e-9)
        before, share = locate(tracks, first[3] + span_s / 2)
        is_near = False
        for person in range(tracks.samples.shape[1]):
            x, y, vx, vy, person_m = state_of(tracks, before, share, person)
            to_x, to_y = x - (first[0] + last[0]) / 2, y - (first[1] + last[1]) / 2
            closing_m = span_s * (abs(vx - robot_vx) + abs(vy - robot_vy))
            matters_m = max(least_m, PERSONAL_SPACE_M) + reach_m + person_m + closing_m
            if person_m <= 0 or to_x * to_x + to_y * to_y > matters_m * matters_m:
                continue
            ax, ay = seen_from(first, x - vx * span_s / 2, y - vy * span_s / 2)
            bx, by = seen_from(last, x + vx * span_s / 2, y + vy * span_s / 2)
            gap_m = max(polygon_gap(corners, ax, ay, bx, by) - radius_m - person_m, 0.0)
            is_near = is_near or gap_m < PERSONAL_SPACE_M
            if gap_m <= 0 < least_m:  # The first contact.
                apart_m = max(math.hypot(to_x, to_y), 1e-9)
                robot_closing_mps = (robot_vx * to_x + robot_vy * to_y) / apart_m
                person_closing_mps = -(vx * to_x + vy * to_y) / apart_m
                was_walked_into = robot_closing_mps <= STANDING_MPS and person_closing_mps > 0
                drove_into = 0.0 if was_walked_into else 1.0
            least_m = min(least_m, gap_m)
        near_s += span_s if is_near else 0.0
    return least_m, near_s, drove_into
