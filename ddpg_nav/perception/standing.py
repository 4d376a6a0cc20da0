"""Decides how much room a track gets while it stands.

From the side one leg hides the other, so a person looks like a pillar. In the open, both get a
person's room. Near other things, or once it is held up, the robot keeps clear only of where the
shoulder would be. It looks again as it goes round: a person then shows their second leg.

Points are complex numbers x + iy, in metres in the odometry frame. The simulator compiles these
functions, so they keep to what Numba knows.
"""

from ddpg_nav.perception.dwell import Dwell, look_around
from ddpg_nav.perception.legs import CLEAR_PAIR, LEG, PERSON, POST
from ddpg_nav.perception.track_filter import PERSON_RADIUS_M, is_post, looks_like
from ddpg_nav.util.records import Record

# Someone who stands gets a disc of this radius. A wider one would close gaps between pillars that
# are taken for legs.
_BODY_RADIUS_M = PERSON_RADIUS_M + 0.03
# Their shoulder reaches out this far beyond the leg that is seen. Its disc is small, so that it
# closes no gap beside a pillar.
_SHOULDER_M = 0.17
_SHOULDER_RADIUS_M = 0.04
# It holds a small robot's middle this far off, or that would swerve too late to see behind the leg.
_SWERVE_M = 0.38
# It is ignored once the robot has been close for this long, or a pillar could block a door.
_PATIENCE_S = 5.0
# A slow robot waits until it could have driven this far.
_PATIENCE_M = 2.2
# Anything that was wider than this from the start is no single leg.
_WIDEST_LEG_M = 0.18
# Two legs that overlap are between these widths.
_OVERLAPPING_M = (0.12, 0.26)
# A second leg makes a track at least this much wider.
_WIDER_M = 0.04
# Each sighting of the first leg has this weight in its width.
_WIDTH_GAIN = 0.2
# A second leg begins to show once the view has turned by about this angle.
_MAY_SHOW_RAD = 0.25
# From this angle on, it must show.
_MUST_SHOW_RAD = 0.7
# This many more sightings for a second leg than against it make a person, and the reverse a pillar.
_ENOUGH_SIGHTINGS = 2
_MOST_SIGHTINGS = 6


def look_for_second_leg(
    track: Record, detection: Record, seen_from: complex, dwell: Dwell, robot: int
) -> None:
    """Update `is_alone`, `leg_side` and `second_leg` of a standing track that was just seen."""
    side = (seen_from - track["position"]) / (abs(seen_from - track["position"]) + 1e-9)
    is_leg = looks_like(track, LEG) and track["evidence"][LEG] > track["evidence"][POST]
    if is_leg or may_be_legs(track):
        track["is_alone"], is_end_of_wall = look_around(dwell, robot, track["position"])
        is_leg = (is_leg or track["is_alone"]) and not is_end_of_wall
    turned_rad = abs(side - track["leg_side"])  # This chord is nearly the angle.
    if not is_leg:
        track["leg_side"], track["second_leg"] = 0j, 0
    elif not track["leg_side"]:
        track["leg_side"], track["leg_width_m"] = side, detection["width_m"]
    elif turned_rad < _MAY_SHOW_RAD:
        track["leg_width_m"] += _WIDTH_GAIN * (detection["width_m"] - track["leg_width_m"])
    else:
        # If both legs showed from the start, no other will.
        was_one_leg = track["leg_width_m"] < _WIDEST_LEG_M
        must_show = was_one_leg and turned_rad > _MUST_SHOW_RAD and not detection["is_occluded"]
        if detection["is_legs"] or detection["width_m"] > track["leg_width_m"] + _WIDER_M:
            track["second_leg"] = min(track["second_leg"] + 1, _MOST_SIGHTINGS)
            if track["second_leg"] > _ENOUGH_SIGHTINGS:  # That renews the robot's patience.
                track["close_s"] = 0.0
        elif track["second_leg"] > 0 or must_show:
            track["second_leg"] = max(track["second_leg"] - 1, -_MOST_SIGHTINGS)


def may_be_legs(track: Record) -> bool:
    """Tell whether a track looks a little like a leg, or is as wide as two that overlap.

    The network cannot tell those from a thick pillar, so waiting for its verdict takes too long.
    """
    is_that_wide = _OVERLAPPING_M[0] < 2 * track["radius_m"] < _OVERLAPPING_M[1]
    has_a_sign = is_that_wide or track["evidence"][LEG] > 1
    return bool(has_a_sign and track["sightings"] > 1 and not is_post(track))


def needs_care(track: Record, room_m: float, is_held_up: bool) -> bool:
    """Tell whether a track that gets this much room must be passed slowly.

    A lone leg that held the robot up, and has lost a person's room, may still be one. Legs among
    other things do not count, or the robot would crawl through every row of posts.
    """
    is_lone_leg = track["leg_side"] != 0 and track["is_alone"] and not is_post(track)
    is_at_risk = looks_like(track, PERSON) or (is_held_up and room_m < _BODY_RADIUS_M)
    return bool(track["is_person"] or (is_lone_leg and is_at_risk))


def room_of(
    track: Record, is_held_up: bool, body_m: float, top_mps: float
) -> tuple[complex, float]:
    """Return the centre and the radius of the disc to keep out of. The radius is zero for none.

    `body_m` is the robot's own radius, and `top_mps` its top speed.
    """
    place, is_pair = track["position"], looks_like(track, PERSON)
    if track["is_person"] or looks_like(track, CLEAR_PAIR) or (is_pair and not is_held_up):
        return place, _BODY_RADIUS_M
    is_pillar = track["second_leg"] <= -_ENOUGH_SIGHTINGS
    if not track["leg_side"] or is_post(track) or is_pillar:
        return place, 0.0
    if track["is_alone"] and (is_pair or not is_held_up):
        return place, _BODY_RADIUS_M
    if track["second_leg"] >= _ENOUGH_SIGHTINGS:
        return place, _BODY_RADIUS_M
    if track["leg_width_m"] > _WIDEST_LEG_M:
        return place, 0.0
    shoulder = place + max(_SHOULDER_M, _SWERVE_M - body_m) * track["leg_side"]
    is_patient = track["close_s"] < max(_PATIENCE_S, _PATIENCE_M / top_mps)
    return shoulder, _SHOULDER_RADIUS_M if is_patient else 0.0
