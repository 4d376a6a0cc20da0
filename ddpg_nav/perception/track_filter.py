"""The Kalman filter of one track.

A person is expected to walk straight on, but to change speed at any time. Anything slower is
expected to keep its speed and its turn, for which the filter estimates a sideways acceleration.

A scan is older than the pose that comes with it, by a delay that nobody tells us. Whenever the
robot's turn changes, that makes the whole scene seem to jump. So each filter also carries the
derivative of its state by that delay (Friedland, 1969). The filters estimate the delay together
with the surfaces of `scan_delay.py`.

Points are complex numbers x + iy, in metres in the odometry frame. The simulator compiles these
functions, so they keep to what Numba knows.
"""

import cmath
import math

import numpy as np

from ddpg_nav.perception.legs import ENOUGH_EVIDENCE, LEG, MOST_EVIDENCE, PERSON, POST
from ddpg_nav.util.records import Record, Rows

TRACK = np.dtype(
    [
        ("position", complex),  # When the scan was taken.
        ("velocity", complex),
        ("position_by_delay", complex),  # The derivatives of those two by the scan's delay.
        ("velocity_by_delay", complex),
        # The covariances of position, velocity and acceleration. They are the same for x and y.
        *((pair, float) for pair in ("pp", "pv", "pa", "vv", "va", "aa")),
        ("turn_radps", float),  # How its velocity turns. A person's is taken for zero.
        ("radius_m", float),
        ("dwell_s", float),  # That of its last detection.
        ("sightings", int),
        ("whole_sightings", int),  # Those in which no part of it was hidden.
        ("unseen_s", float),
        ("signs", int),  # Up for each sighting in space that had been free, and down for others.
        ("still_s", float),  # Since those last showed that it moves.
        ("is_person", bool),
        ("follows_body", bool),  # Its position is the middle of a walker, and not of what is seen.
        ("evidence", float, len(ENOUGH_EVIDENCE)),  # As `legs.py` sums it up.
        ("close_s", float),  # For how long it has stood close to the robot.
        ("is_alone", bool),  # Nothing stands near it. This is known only while it has a leg side.
        ("leg_side", complex),  # The direction from which it first looked like a lone leg, or 0.
        ("second_leg", int),  # Up for each sighting of two legs, and down for those against.
        ("detection", int),  # Its index among this step's detections, or -1.
        ("seen_at", complex),  # The centre of its last detection, in the robot's frame.
    ],
    align=True,
)

PERSON_RADIUS_M = 0.3  # Legs say little of the body above them.
# The track of someone who stands seems to move at less than this.
_STANDING_MPS = 0.3
# Something counts as moving for this long after the last sign of it.
MOVING_S = 1.5
# A track counts up to this many such signs.
MOST_SIGNS = 4
# Whatever then moves this fast is taken for a person.
WALKING_MPS = 0.45

# The standard deviation of a detection is this, plus `_NOISE_SHARE` of its range.
_NOISE_M = 0.02
_NOISE_SHARE = 0.014
# Legs swing, which adds this to it.
_LEGS_NOISE_M = 0.04
# A part that may be hidden adds this.
_OCCLUDED_NOISE_M = 0.06
# The middle of a walker is this many times as uncertain as `legs.py` says, since scans are skewed.
_BODY_DOUBT = 1.3
# The scan's pose adds this share of its range, and as much again as at 1 m.
_BODY_NOISE_SHARE = 0.01
# A change in width shows that two things have merged, and adds this share of itself.
_WIDTH_NOISE_SHARE = 0.7
_KNOWN_WIDTH_SIGHTINGS = 3
# These are the standard deviations of a new track's speed and acceleration.
_SPEED_SPREAD_MPS = 1.0
_ACCEL_SPREAD_MPS2 = 0.15
# This is that of its speed if it may be a walker.
_WALKER_SPREAD_MPS = 1.5
# The process noise of a person is this, plus `_WALKER_ACCEL_PER_S` times their speed.
_WALKER_ACCEL_MPS2 = 0.3
_WALKER_ACCEL_PER_S = 0.6
# These are the process noises of anything slower, and of its acceleration.
_SLOW_ACCEL_MPS2 = 0.04
_SLOW_JERK_MPS3 = 0.05
# A track with fewer sightings has no velocity to go by.
_YOUNG_SIGHTINGS = 3
# An error beyond this many standard deviations is a swerve, which began `_SWERVE_S` ago.
_SWERVE_SPREADS, _SWERVE_S = 1.5, 0.25
# A place is new ground until something has stood there for this long.
_NEW_GROUND_S = 0.25
# With fewer sightings, the course is too uncertain to tell a turn.
_TURN_SIGHTINGS = 4
# The course of anything slower than this is mostly noise.
_TURN_SPEED_MPS = 0.07
_FASTEST_TURN_RADPS = 0.8


def start(track: Record, found: Rows, k: int, place: complex, by_delay: complex) -> None:
    """Begin a track at rest, on the detection `k` of those that were `found`."""
    track["position"], track["position_by_delay"] = place, by_delay
    track["velocity"] = track["velocity_by_delay"] = 0j
    track["pp"] = noise_m(found[k], False) ** 2
    track["vv"], track["aa"] = _SPEED_SPREAD_MPS**2, _ACCEL_SPREAD_MPS2**2
    track["pv"] = track["pa"] = track["va"] = 0.0
    track["unseen_s"] = track["turn_radps"] = track["close_s"] = 0.0
    for kind in range(len(ENOUGH_EVIDENCE)):
        track["evidence"][kind] = 0.0
    track["radius_m"], track["dwell_s"] = found[k]["width_m"] / 2, found[k]["dwell_s"]
    add_evidence(track, found[k])
    track["sightings"] = track["whole_sightings"] = 1
    track["still_s"] = 2 * MOVING_S
    track["is_person"] = track["follows_body"] = track["is_alone"] = False
    track["leg_side"], track["second_leg"] = 0j, 0
    track["detection"], track["seen_at"] = k, found[k]["centre"]


def start_on_body(track: Record, detection: Record, heading: complex) -> None:
    """Take a new track for a walker. `heading` is the robot's, when the scan was taken."""
    track["follows_body"] = True
    track["position"] += heading * detection["to_body"]
    track["pp"], track["vv"] = body_variance(detection), _WALKER_SPREAD_MPS**2


def add_evidence(track: Record, detection: Record) -> None:
    """Add one more sighting to a track's evidence of what it is."""
    for kind in range(len(ENOUGH_EVIDENCE)):
        total = track["evidence"][kind] + detection["evidence"][kind]
        track["evidence"][kind] = min(max(total, 0.0), MOST_EVIDENCE)


def is_moving(track: Record) -> bool:
    """Tell whether a track has lately moved, or is a person, who may at any time."""
    return bool((track["still_s"] <= MOVING_S and not is_post(track)) or track["is_person"])


def looks_like(track: Record, kind: int) -> bool:
    """Tell whether a track has lately looked like one of the kinds of thing in `legs.py`."""
    return bool(track["evidence"][kind] >= ENOUGH_EVIDENCE[kind])


def is_post(track: Record) -> bool:
    """Tell whether a track has lately looked like the leg of a chair, and never like a walker."""
    return looks_like(track, POST) and not track["is_person"]


def stands(track: Record) -> bool:
    """Tell whether a track is slow, and has given no sign of motion for a while."""
    return bool(track["still_s"] > MOVING_S and abs(track["velocity"]) < _STANDING_MPS)


def is_walking(track: Record) -> bool:
    """Tell whether a track follows someone's middle, and has shown that it moves."""
    return bool(track["is_person"] or (track["follows_body"] and track["signs"] > 0))


def may_walk(track: Record) -> bool:
    """Tell whether a track is a person, or looks a little like one, and so may set off at once."""
    return bool(track["is_person"] or track["evidence"][PERSON] > 0)


def is_stepping(track: Record) -> bool:
    """Tell whether a track looks a little like a leg, and has just moved on to new ground.

    Once it has kept moving, its speed tells whether it is a walker, or some small, slow thing.
    """
    has_moved = 0 < track["signs"] < MOST_SIGNS and track["dwell_s"] < _NEW_GROUND_S
    return bool(has_moved and track["evidence"][LEG] > 0 and not is_post(track))


def predict(tracks: Rows, period_s: float) -> None:
    """Move every track on by one step."""
    for track in tracks:
        half_turn = cmath.rect(1.0, period_s * track["turn_radps"] / 2)
        track["position"] += period_s * track["velocity"] * half_turn
        track["velocity"] *= half_turn * half_turn
        track["position_by_delay"] += period_s * track["velocity_by_delay"]
        predict_covariance(track, period_s)
        track["unseen_s"] += period_s
        track["still_s"] += period_s
        track["detection"] = -1


def predict_covariance(track: Record, period_s: float) -> None:
    """Move a track's covariance on by one step, and add the process noise."""
    speed_mps = abs(track["velocity"])
    accel_mps2 = _SLOW_ACCEL_MPS2
    if may_walk(track) or is_stepping(track) or speed_mps > WALKING_MPS:
        accel_mps2 = _WALKER_ACCEL_MPS2 + _WALKER_ACCEL_PER_S * speed_mps
    if track["is_person"]:
        track["pa"] = track["va"] = track["aa"] = 0.0

    # This is F P F' + Q, for a constant acceleration. F P comes first.
    half_square = period_s**2 / 2
    pp = track["pp"] + period_s * track["pv"] + half_square * track["pa"]
    pv = track["pv"] + period_s * track["vv"] + half_square * track["va"]
    pa = track["pa"] + period_s * track["va"] + half_square * track["aa"]
    vv = track["vv"] + period_s * track["va"]
    va = track["va"] + period_s * track["aa"]
    shift_m, speedup_mps = accel_mps2 * half_square, accel_mps2 * period_s
    track["pp"] = pp + period_s * pv + half_square * pa + shift_m**2
    track["pv"] = pv + period_s * pa + shift_m * speedup_mps
    track["vv"] = vv + period_s * va + speedup_mps**2
    track["pa"], track["va"] = pa, va
    track["aa"] += (_SLOW_JERK_MPS3 * period_s) ** 2


def noise_m(detection: Record, is_person: bool) -> float:
    """Return the standard deviation of a detection's centre."""
    legs_m = _LEGS_NOISE_M if is_person or detection["is_legs"] else 0.0
    occluded_m = _OCCLUDED_NOISE_M if detection["is_occluded"] else 0.0
    return _NOISE_M + _NOISE_SHARE * abs(detection["centre"]) + legs_m + occluded_m


def body_variance(detection: Record) -> float:
    """Return the variance of the middle of a walker, as a detection gives it."""
    pose_m = _BODY_NOISE_SHARE * (1 + abs(detection["centre"]))
    return (_BODY_DOUBT * detection["body_noise_m"]) ** 2 + pose_m**2


def measured(
    track: Record, detection: Record, place: complex, heading: complex
) -> tuple[complex, float]:
    """Return how far a detection at `place` is from its track, and the variance of the detection.

    The track of a walker follows their middle, since the legs that are seen swing.
    """
    is_young = track["follows_body"] and track["sightings"] < _YOUNG_SIGHTINGS
    follows_body = track["is_person"] or abs(track["velocity"]) > WALKING_MPS or is_young
    to_body = heading * detection["to_body"]
    # To change from one kind of position to the other is no motion.
    track["position"] += to_body * (int(follows_body) - int(track["follows_body"]))
    track["follows_body"] = follows_body
    if follows_body:
        return place + to_body - track["position"], body_variance(detection)
    variance = noise_m(detection, False) ** 2
    if track["whole_sightings"] >= _KNOWN_WIDTH_SIGHTINGS:
        variance += (_WIDTH_NOISE_SHARE * (detection["width_m"] - 2 * track["radius_m"])) ** 2
    return place - track["position"], variance


def allow_for_a_swerve(track: Record, detection: Record, error_m: float, noise_m2: float) -> None:
    """Widen the covariance of what may be a walker, if it shows up far from where it was expected.

    Otherwise the track would lag for half a second behind someone who turns or sets off.
    """
    may_be_walker = track["follows_body"] or track["evidence"][LEG] > 0
    is_on_new_ground = detection["dwell_s"] < _NEW_GROUND_S
    if may_be_walker and is_on_new_ground and track["sightings"] >= _YOUNG_SIGHTINGS:
        swerve_m = max(error_m - _SWERVE_SPREADS * math.sqrt(track["pp"] + noise_m2), 0.0)
        track["pp"] += swerve_m**2
        track["pv"] += swerve_m**2 / _SWERVE_S
        track["vv"] += (swerve_m / _SWERVE_S) ** 2


def correct(
    tracks: Rows, found: Rows, places: Rows, by_delay: Rows, heading: complex
) -> tuple[float, float]:
    """Correct each track by its detection. Return their evidence of the delay, as surfaces do.

    `heading` is the robot's, when the scan was taken.
    """
    weight = pull = 0.0
    for track in tracks:
        k = track["detection"]
        if k < 0:
            continue
        error, noise_m2 = measured(track, found[k], places[k], heading)
        allow_for_a_swerve(track, found[k], abs(error), noise_m2)
        variance = track["pp"] + noise_m2
        error_by_delay = by_delay[k] - track["position_by_delay"]
        weight += abs(error_by_delay) ** 2 / variance
        pull -= (error * error_by_delay.conjugate()).real / variance

        pp, pv, pa = track["pp"], track["pv"], track["pa"]
        gains = pp / variance, pv / variance, pa / variance
        correct_turn(track, gains[2] * error)
        track["position"] += gains[0] * error
        track["velocity"] += gains[1] * error
        track["position_by_delay"] += gains[0] * error_by_delay
        track["velocity_by_delay"] += gains[1] * error_by_delay
        track["pp"] -= gains[0] * pp
        track["pv"] -= gains[0] * pv
        track["pa"] -= gains[0] * pa
        track["vv"] -= gains[1] * pv
        track["va"] -= gains[1] * pa
        track["aa"] -= gains[2] * pa
        track["sightings"] += 1
        track["unseen_s"], track["seen_at"] = 0.0, found[k]["centre"]
    return weight, pull


def correct_turn(track: Record, accel_change: complex) -> None:
    """Change a track's turn rate by the sideways part of a correction to its acceleration."""
    if track["is_person"] or track["still_s"] > MOVING_S or track["sightings"] < _TURN_SIGHTINGS:
        track["turn_radps"] = 0.0
        return
    velocity = track["velocity"]
    sideways = (accel_change * velocity.conjugate()).imag
    turn_radps = track["turn_radps"] + sideways / (abs(velocity) ** 2 + _TURN_SPEED_MPS**2)
    track["turn_radps"] = min(max(turn_radps, -_FASTEST_TURN_RADPS), _FASTEST_TURN_RADPS)
