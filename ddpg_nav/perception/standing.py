"""Decides how much room a track gets while it stands.

From the side one leg hides the other, so a person looks like a pillar. In the open, both get a
person's room. Near other things, or once it is held up, the robot keeps clear only of where the
shoulder would be. It counts the legs as it goes round: a person shows a second one, and then keeps
their room. Among many pillars it does not count, since two of them often line up as legs do.

Points are complex numbers x + iy, in metres in the odometry frame. The simulator compiles these
functions, so they keep to what Numba knows.
"""

from ddpg_nav.perception.dwell import Dwell, look_around
from ddpg_nav.perception.legs import CLEAR_PAIR, LEG, PERSON, POST
from ddpg_nav.perception.track_filter import PERSON_RADIUS_M, is_post, looks_like, stands
from ddpg_nav.util.records import Record, Rows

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
# Anything wider than this may be two legs that touch, and so count as one.
_WIDEST_LEG_M = 0.18
# Two legs that overlap are between these widths.
_OVERLAPPING_M = (0.12, 0.26)
# With this much evidence, a track looks a little like a leg.
_SOME_EVIDENCE = 1.0
# A second leg must show once the view has turned by this angle.
_MUST_SHOW_RAD = 0.7
# This many more sightings for a second leg than against it make a person, and the reverse a pillar.
_ENOUGH_SIGHTINGS = 3
# What has been hit in its place for this long only seems to move, as it does in a fast turn.
_SETTLED_S = 0.8
# This many other things make a field of pillars. Each is thicker than a chair's leg, and was seen
# often enough to be no stray return.
_MANY_PILLARS = 6
_PILLAR_RADIUS_M = 0.06
_PILLAR_SIGHTINGS = 6


def keeps_its_place(track: Record) -> bool:
    """Tell whether a track stands, or is no walker and has long been where it is."""
    return stands(track) or bool(track["dwell_s"] > _SETTLED_S and not track["is_person"])


def has_two_legs(track: Record) -> bool:
    """Tell whether a track has shown two legs since it came to stand."""
    return bool(track["second_leg"] >= _ENOUGH_SIGHTINGS)


def hints_at_leg(track: Record) -> bool:
    """Tell whether the network finds a track at least a little like a leg."""
    return bool(track["evidence"][LEG] > _SOME_EVIDENCE)


def is_among_pillars(track: Record, tracks: Rows) -> bool:
    """Tell whether many of a robot's other tracks may be pillars."""
    count = 0
    for other in tracks:
        is_thick = other["radius_m"] > _PILLAR_RADIUS_M and not is_post(other)
        is_fixed = other["sightings"] >= _PILLAR_SIGHTINGS and not other["is_person"]
        count += is_thick and is_fixed and other["position"] != track["position"]
    return count >= _MANY_PILLARS


def look_for_second_leg(
    track: Record, tracks: Rows, detection: Record, heading: complex, dwell: Dwell, robot: int
) -> None:
    """Update `is_alone`, `leg_side` and `second_leg` of a standing track that was just seen.

    `tracks` are all of the robot's, and `heading` is its own when the scan was taken.
    """
    shows_two = detection["legs"] == 2
    if (shows_two or track["second_leg"] > 0) and is_among_pillars(track, tracks):
        shows_two, track["second_leg"] = False, min(track["second_leg"], 0)
    # One leg may hide the other again. That counts against a pair only if it looks like no leg.
    if has_two_legs(track) and (shows_two or hints_at_leg(track)):
        return
    side = heading * detection["to_lidar"]
    is_leg = looks_like(track, LEG) and track["evidence"][LEG] > track["evidence"][POST]
    if is_leg or may_be_legs(track):
        track["is_alone"], is_end_of_wall = look_around(dwell, robot, track["position"])
        has_shown_two = shows_two or track["second_leg"] > 0
        is_leg = (is_leg or has_shown_two or track["is_alone"]) and not is_end_of_wall
    if not is_leg:
        track["leg_side"], track["second_leg"] = 0j, 0
        return
    track["leg_side"] = track["leg_side"] or side
    has_turned = abs(side - track["leg_side"]) > _MUST_SHOW_RAD  # This chord is nearly the angle.
    must_show = has_turned and not detection["is_occluded"]
    if shows_two:
        track["second_leg"] += 1
    elif track["second_leg"] > 0 or (must_show and detection["legs"] == 1):
        track["second_leg"] = max(track["second_leg"] - 1, -2 * _ENOUGH_SIGHTINGS)


def may_be_legs(track: Record) -> bool:
    """Tell whether a track looks a little like a leg, or is as wide as two that overlap.

    The network cannot tell those from a thick pillar, so waiting for its verdict takes too long.
    """
    is_that_wide = _OVERLAPPING_M[0] < 2 * track["radius_m"] < _OVERLAPPING_M[1]
    has_a_sign = is_that_wide or hints_at_leg(track)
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
    # The first sighting of a second leg counts at once, since the robot is close by then.
    shows_two = has_two_legs(track) or (track["second_leg"] > 0 and hints_at_leg(track))
    is_someone = track["is_person"] or looks_like(track, CLEAR_PAIR) or shows_two
    if is_someone or (is_pair and not is_held_up):
        return place, _BODY_RADIUS_M
    if not track["leg_side"] or is_post(track):
        return place, 0.0
    is_in_the_open = track["is_alone"] and (is_pair or not is_held_up)
    is_wide = 2 * track["radius_m"] > _WIDEST_LEG_M
    is_pillar = track["second_leg"] <= -_ENOUGH_SIGHTINGS
    if is_in_the_open and (is_wide or not is_pillar):
        return place, _BODY_RADIUS_M
    if is_pillar or 2 * track["radius_m"] > _OVERLAPPING_M[1]:  # That hides no second leg.
        return place, 0.0
    shoulder = place + max(_SHOULDER_M, _SWERVE_M - body_m) * track["leg_side"]
    is_patient = track["close_s"] < max(_PATIENCE_S, _PATIENCE_M / top_mps)
    return shoulder, _SHOULDER_RADIUS_M if is_patient else 0.0
