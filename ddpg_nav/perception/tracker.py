"""Tracks people and other moving things, with a Kalman filter for each.

A person is expected to walk straight on, but to change speed at any time. Anything slower is
expected to keep its speed and its turn, for which the filter estimates a sideways acceleration.

Something moves only once `motion_signs.py` shows it, and never where `dwell.py` has seen it stand.

A scan is older than the pose that comes with it, by a delay that nobody tells us. Whenever the
robot's turn changes, that makes the whole scene seem to jump. So each filter also carries the
derivative of its state by that delay (Friedland, 1969). The filters estimate the delay together
with the surfaces of `scan_delay.py`.

Points are complex numbers x + iy, in metres in the odometry frame. The simulator compiles
`track_step` and what it calls, so those keep to what Numba knows.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.detections import DETECTION, detect
from ddpg_nav.perception.dwell import Dwell, add_scan, hits_at, let_all_fade, make_dwell
from ddpg_nav.perception.motion_signs import has_left, was_free
from ddpg_nav.perception.range_image import BIN_RAD, BINS, DIRECTIONS, NO_RETURN_M
from ddpg_nav.perception.scan_delay import (
    FIRST_WEIGHT,
    MOTION,
    USUAL_DELAY_S,
    refined,
    scan_pose,
    surface_evidence,
)
from ddpg_nav.util.arrays import Array

TRACK = np.dtype(
    [
        ("position", complex),  # When the scan was taken.
        ("velocity", complex),
        ("position_by_delay", complex),  # The derivatives of those two by the scan's delay.
        ("velocity_by_delay", complex),
        # Of position, velocity and acceleration. It is the same for x and y.
        ("covariance", float, (3, 3)),
        ("turn_radps", float),  # How its velocity turns. A person's is taken for zero.
        ("radius_m", float),
        ("dwell_s", float),  # That of its last detection.
        ("sightings", int),
        ("whole_sightings", int),  # Those in which no part of it was hidden.
        ("unseen_s", float),
        ("signs", int),  # Up for each sighting in space that had been free, and down for others.
        ("still_s", float),  # Since those last showed that it moves.
        ("is_person", bool),
        ("detection", int),  # Its index among this step's detections, or -1.
    ],
    align=True,
)

MOST_TRACKS = 40
PERSON_RADIUS_M = 0.3  # Legs say little of the body above them.
MOVING_S = 1.5  # Something counts as moving for this long after the last sign of it.
_FARTHEST_M = 7.0  # Farther away, a leg is thinner than the gap between two beams.
_RANGE_MARGIN_M = 0.2  # At the lidar's limit, a return cannot be told from a miss.

_NOISE_M = 0.02  # The standard deviation of a detection,
_NOISE_SHARE = 0.014  # plus this share of its range,
_LEGS_NOISE_M = 0.04  # plus this for legs, which swing,
_OCCLUDED_NOISE_M = 0.06  # and this if a part may be hidden.
_WIDTH_NOISE_SHARE = 0.7  # Of a change in width, which shows that two things have merged.
_KNOWN_WIDTH_SIGHTINGS = 3
_SPEED_SPREAD_MPS = 1.0  # The standard deviation of the speed of something newly seen,
_ACCEL_SPREAD_MPS2 = 0.15  # and of its acceleration.
_WALKER_ACCEL_MPS2 = 0.3  # The process noise of a person,
_WALKER_ACCEL_PER_S = 0.6  # plus this times the speed.
_SLOW_ACCEL_MPS2 = 0.04  # The process noise of anything slower,
_SLOW_JERK_MPS3 = 0.05  # and of its acceleration.
_TURN_SIGHTINGS = 4  # Until then the course is too uncertain to tell a turn.
_TURN_SPEED_MPS = 0.07  # The course of anything slower is mostly noise.
_FASTEST_TURN_RADPS = 0.8
_GATE_SPREADS = 3.0  # A detection belongs to a track within this many standard deviations,
_GATES_M = (0.25, 0.8)  # but between these.
_LEAST_APART_M = 0.45  # A detection this near to a person starts no track of its own.
_COAST_S = 1.1  # An unseen track is dropped after this long,
_STILL_COAST_S = 0.3  # or after this if it was not moving.

_PAST_S = (0.4, 1.0)  # The ages of the scans whose free space shows that something has moved.
_LEAST_MPS = 0.03  # A moving thing is faster than this,
_LEAST_MPS_PER_M = 0.03  # plus this for each metre of range.
_MOVING_SIGNS = 2  # One alone may come of a beam that dropped out.
_PERSON_SIGNS = 4
# A place is taken by something fixed once it has been hit for this long.
_FIXED_DWELL_S = 0.8
# Something thinner than this, beside the width of a bin, is fixed after `_THIN_DWELL_S` already.
_THIN_M = 0.08
_THIN_DWELL_S = 0.1
# A thing that moves has gone no farther than this while its returns stay in their cells.
_LONGEST_DWELL_M = 0.5
_WALKING_MPS = 0.45  # Whatever moves this fast is taken for a person.


class Tracker(NamedTuple):
    """The tracks and the last scans of a batch of robots, in a form that Numba takes."""

    period_s: float
    max_range_m: float
    ages: Array  # In steps, of the past scans that are looked at.
    tracks: Array  # Shape (robots, MOST_TRACKS), of `TRACK`.
    counts: Array  # Shape (robots,): how many of each robot's are in use.
    delay_s: Array  # Shape (robots,): the estimated age of a scan.
    delay_weight: Array  # Shape (robots,): the inverse of that estimate's variance.
    images: Array  # Shape (robots, steps kept, BINS): a ring of range images, by step.
    motions: Array  # Shape (robots, steps kept), of `MOTION`: a ring like it.
    detections: Array  # Shape (robots, BINS), of `DETECTION`: room to work in.
    dwell: Dwell


def make_tracker(robot: Robot, period_s: float, count: int) -> Tracker:
    """Return an empty tracker for `count` robots that take a step every `period_s`."""
    ages = np.array([max(round(age_s / period_s), 1) for age_s in _PAST_S])
    return Tracker(
        period_s=period_s,
        max_range_m=min(_FARTHEST_M, robot.lidar.range_max_m - _RANGE_MARGIN_M),
        ages=ages,
        tracks=np.zeros((count, MOST_TRACKS), TRACK),
        counts=np.zeros(count, int),
        delay_s=np.full(count, USUAL_DELAY_S),
        delay_weight=np.full(count, FIRST_WEIGHT),
        images=np.zeros((count, ages.max() + 1, BINS), np.float32),
        motions=np.zeros((count, ages.max() + 1), MOTION),
        detections=np.zeros((count, BINS), DETECTION),
        dwell=make_dwell(count),
    )


def forget(tracker: Tracker, robots: Array) -> None:
    """Drop the tracks of the robots of these indices, and go back to the first guess of delay."""
    tracker.counts[robots] = 0
    let_all_fade(tracker.dwell, robots)
    tracker.delay_s[robots], tracker.delay_weight[robots] = USUAL_DELAY_S, FIRST_WEIGHT


def report(tracker: Tracker, robots: Array, moving: Array) -> None:
    """Fill `moving`, of shape (robots, MOST_TRACKS, 5), with the people and all else that moves.

    A row holds x and y in metres as they are now, their velocities, and the radius to keep out of.
    The rows that are left over stay as they were.
    """
    for row in range(len(robots)):
        count = 0
        for track in tracker.tracks[robots[row], : tracker.counts[robots[row]]]:
            if is_moving(track):
                velocity, found = track["velocity"], moving[row, count]
                place = track["position"] + tracker.delay_s[robots[row]] * velocity
                found[0], found[1], found[4] = place.real, place.imag, body_radius_m(track)
                found[2], found[3] = velocity.real, velocity.imag
                count += 1


def is_moving(track: np.void) -> bool:
    """Tell whether a track has lately moved, or is a person, who may at any time."""
    return bool(track["still_s"] <= MOVING_S or track["is_person"])


def track_step(
    tracker: Tracker,
    robots: Array,
    steps: Array,
    elapsed_s: float,
    images: Array,
    poses: Array,
    velocities: Array,
    moving_bins: Array,
    scan_poses: Array,
) -> None:
    """Take in one range image of each of these robots, `steps` after a fresh start.

    `elapsed_s` is the time since the last image. `moving_bins`, of shape (robots, BINS), is set
    true wherever a moving thing is seen. `scan_poses` is set to where each image was taken.
    """
    for row in range(len(robots)):
        robot, step = robots[row], steps[row]
        if step == 0 or elapsed_s > _COAST_S:
            tracker.counts[robot] = 0
        motion = remember(tracker, robot, step, elapsed_s, images[row], poses[row], velocities[row])
        found = tracker.detections[robot]
        found = found[: detect(images[row], tracker.max_range_m, found)]

        # Where each detection lies, and how much that would change with the delay.
        now = scan_pose(motion, tracker.delay_s[robot], tracker.period_s)
        origin, heading, mps, radps = now
        places = np.empty(len(found), np.complex128)
        by_delay = np.empty(len(found), np.complex128)
        for k in range(len(found)):
            places[k] = origin + heading * found[k]["centre"]
            by_delay[k] = -heading * (mps + 1j * radps * found[k]["centre"])
        note_dwell(tracker, robot, images[row], origin, heading, found)

        tracks = tracker.tracks[robot, : tracker.counts[robot]]
        predict(tracks, elapsed_s)
        associate(tracks, found, places, by_delay, tracker.delay_weight[robot])
        weight, pull = correct(tracks, found, places, by_delay)
        if step and elapsed_s == tracker.period_s:
            last = (step - 1) % tracker.images.shape[1]
            then = scan_pose(tracker.motions[robot, last], tracker.delay_s[robot], elapsed_s)
            walls = images[row].copy()  # Whatever is small may be moving, and would mislead.
            for detection in found:
                for k in range(detection["first_bin"], detection["last_bin"] + 1):
                    walls[k % BINS] = np.inf
            surfaces = surface_evidence(tracker.images[robot, last], then, walls, now)
            weight, pull = weight + surfaces[0], pull + surfaces[1]
        correct_delay(tracker, robot, weight, pull)
        for track in tracks:
            if track["detection"] >= 0:
                classify(tracker, robot, step, track, found[track["detection"]], moving_bins[row])
        renew(tracker, robot, step, found, places, by_delay)
        origin, heading, _, _ = scan_pose(motion, tracker.delay_s[robot], tracker.period_s)
        scan_poses[row, 0], scan_poses[row, 1] = origin.real, origin.imag
        scan_poses[row, 2] = cmath.phase(heading)


def remember(
    tracker: Tracker,
    robot: int,
    step: int,
    elapsed_s: float,
    image: Array,
    pose: Array,
    velocity: Array,
) -> np.void:
    """Keep this step's image and motion, and return the motion."""
    kept = tracker.images.shape[1]
    for k in range(BINS):
        tracker.images[robot, step % kept, k] = image[k]
    motion, last = tracker.motions[robot, step % kept], tracker.motions[robot, (step - 1) % kept]
    motion["x"], motion["y"], motion["yaw"] = pose[0], pose[1], pose[2]
    motion["mps"] = motion["mean_mps"] = velocity[0]
    motion["radps"] = motion["mean_radps"] = velocity[1]
    if step:
        moved = complex(pose[0] - last["x"], pose[1] - last["y"]) * cmath.rect(1.0, -pose[2])
        turn_rad = (pose[2] - last["yaw"] + math.pi) % (2 * math.pi) - math.pi
        motion["mean_mps"] = moved.real / elapsed_s
        motion["mean_radps"] = turn_rad / elapsed_s
    return motion


def note_dwell(
    tracker: Tracker, robot: int, image: Array, origin: complex, heading: complex, found: Array
) -> None:
    """Tell each detection for how long its returns have stood there, and count this scan's."""
    points = origin + heading * np.minimum(image, NO_RETURN_M) * DIRECTIONS
    for detection in found:
        hits = returns = 0.0
        for k in range(detection["first_bin"], detection["last_bin"] + 1):
            if image[k % BINS] < abs(detection["centre"]) + PERSON_RADIUS_M:
                hits += hits_at(tracker.dwell, robot, points[k % BINS])
                returns += 1
        detection["dwell_s"] = tracker.period_s * hits / max(returns, 1)
    add_scan(tracker.dwell, robot, points[image < tracker.max_range_m])


def predict(tracks: Array, period_s: float) -> None:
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


def predict_covariance(track: np.void, period_s: float) -> None:
    """Move a track's covariance on by one step, and add the process noise."""
    covariance, speed_mps = track["covariance"], abs(track["velocity"])
    accel_mps2 = _SLOW_ACCEL_MPS2
    if track["is_person"] or speed_mps > _WALKING_MPS:
        accel_mps2 = _WALKER_ACCEL_MPS2 + _WALKER_ACCEL_PER_S * speed_mps
    if track["is_person"]:
        for k in range(3):
            covariance[2, k] = covariance[k, 2] = 0.0

    # The transition matrix is applied to the rows, and then to the columns.
    half_square = period_s**2 / 2
    for k in range(3):
        covariance[0, k] += period_s * covariance[1, k] + half_square * covariance[2, k]
        covariance[1, k] += period_s * covariance[2, k]
    for k in range(3):
        covariance[k, 0] += period_s * covariance[k, 1] + half_square * covariance[k, 2]
        covariance[k, 1] += period_s * covariance[k, 2]

    noise = (accel_mps2 * half_square, accel_mps2 * period_s)
    for i in range(2):
        for k in range(2):
            covariance[i, k] += noise[i] * noise[k]
    covariance[2, 2] += (_SLOW_JERK_MPS3 * period_s) ** 2


def noise_m(detection: np.void, is_person: bool) -> float:
    """Return the standard deviation of a detection's centre."""
    legs_m = _LEGS_NOISE_M if is_person or detection["is_legs"] else 0.0
    occluded_m = _OCCLUDED_NOISE_M if detection["is_occluded"] else 0.0
    return _NOISE_M + _NOISE_SHARE * abs(detection["centre"]) + legs_m + occluded_m


def nearest(points: Array, place: complex) -> int:
    """Return the index of the point that is nearest to a place."""
    return int(np.argmin(np.abs(points - place)))


def is_shadowed_wall(detection: np.void) -> bool:
    """Tell whether a detection may be a piece of a wall, of which a shadow hides the rest."""
    return bool(detection["is_occluded"] and detection["dwell_s"] >= _FIXED_DWELL_S)


def is_new(detection: np.void) -> bool:
    """Tell whether a detection may have come lately. Beams often miss a thin thing that stands."""
    is_thin = detection["width_m"] < _THIN_M + abs(detection["centre"]) * BIN_RAD
    return not is_thin or detection["dwell_s"] < _THIN_DWELL_S


def associate(
    tracks: Array, found: Array, places: Array, by_delay: Array, delay_weight: float
) -> None:
    """Give each track the nearest detection, if it is that detection's nearest track too."""
    if not len(found):
        return
    for index in range(len(tracks)):
        track = tracks[index]
        k = nearest(places, track["position"])
        # A piece of wall between two shadows slides along with them, as if it moved.
        if is_shadowed_wall(found[k]) and not is_moving(track) and not track["signs"]:
            continue
        # What was there before the track came is something else.
        if is_moving(track) and found[k]["dwell_s"] > track["dwell_s"] + _FIXED_DWELL_S:
            continue
        variance = track["covariance"][0, 0] + noise_m(found[k], track["is_person"]) ** 2
        variance += abs(by_delay[k] - track["position_by_delay"]) ** 2 / delay_weight
        gate_m = min(max(_GATE_SPREADS * math.sqrt(variance), _GATES_M[0]), _GATES_M[1])
        is_near = abs(places[k] - track["position"]) < gate_m
        if is_near and nearest(tracks["position"], places[k]) == index:
            track["detection"] = k


def correct(tracks: Array, found: Array, places: Array, by_delay: Array) -> tuple[float, float]:
    """Correct each track by its detection. Return their evidence of the delay, as surfaces do."""
    weight = pull = 0.0
    for track in tracks:
        k = track["detection"]
        if k < 0:
            continue
        covariance = track["covariance"]
        variance = covariance[0, 0] + noise_m(found[k], track["is_person"]) ** 2
        if not track["is_person"] and track["whole_sightings"] >= _KNOWN_WIDTH_SIGHTINGS:
            variance += (_WIDTH_NOISE_SHARE * (found[k]["width_m"] - 2 * track["radius_m"])) ** 2
        error = places[k] - track["position"]
        error_by_delay = by_delay[k] - track["position_by_delay"]
        weight += abs(error_by_delay) ** 2 / variance
        pull -= (error * error_by_delay.conjugate()).real / variance

        gains = (
            covariance[0, 0] / variance,
            covariance[1, 0] / variance,
            covariance[2, 0] / variance,
        )
        correct_turn(track, gains[2] * error)
        track["position"] += gains[0] * error
        track["velocity"] += gains[1] * error
        track["position_by_delay"] += gains[0] * error_by_delay
        track["velocity_by_delay"] += gains[1] * error_by_delay
        for i in range(3):
            for j in range(3):
                covariance[i, j] -= gains[i] * gains[j] * variance
        track["sightings"] += 1
        track["unseen_s"] = 0.0
    return weight, pull


def correct_delay(tracker: Tracker, robot: int, weight: float, pull: float) -> None:
    """Refine the delay by one step's evidence, and move the tracks to where that puts them."""
    before_s = tracker.delay_s[robot]
    after_s, weight = refined(before_s, tracker.delay_weight[robot], weight, pull)
    tracker.delay_s[robot], tracker.delay_weight[robot] = after_s, weight
    for track in tracker.tracks[robot, : tracker.counts[robot]]:
        track["position"] += (after_s - before_s) * track["position_by_delay"]
        track["velocity"] += (after_s - before_s) * track["velocity_by_delay"]


def correct_turn(track: np.void, accel_change: complex) -> None:
    """Change a track's turn rate by the sideways part of a correction to its acceleration."""
    if track["is_person"] or track["still_s"] > MOVING_S or track["sightings"] < _TURN_SIGHTINGS:
        track["turn_radps"] = 0.0
        return
    velocity = track["velocity"]
    sideways = (accel_change * velocity.conjugate()).imag
    turn_radps = track["turn_radps"] + sideways / (abs(velocity) ** 2 + _TURN_SPEED_MPS**2)
    track["turn_radps"] = min(max(turn_radps, -_FASTEST_TURN_RADPS), _FASTEST_TURN_RADPS)


def classify(
    tracker: Tracker, robot: int, step: int, track: np.void, detection: np.void, moving_bins: Array
) -> None:
    """Tell whether a track that was just seen moves, and whether it is a person."""
    speed_mps = abs(track["velocity"])
    is_fast = speed_mps > _LEAST_MPS + _LEAST_MPS_PER_M * abs(detection["centre"])
    track["dwell_s"] = detection["dwell_s"]
    # At this speed it would have left its place long ago.
    if speed_mps * detection["dwell_s"] > _LONGEST_DWELL_M:
        is_fast, track["velocity"] = False, 0j
    is_sign = is_fast and is_new(detection)
    if is_sign and not was_free(tracker, robot, step, detection):
        is_sign = has_left(tracker, robot, step, track)
    track["signs"] = min(max(track["signs"] + (1 if is_sign else -1), 0), _PERSON_SIGNS)
    if is_sign and track["signs"] >= _MOVING_SIGNS:
        track["still_s"] = 0.0
    if track["signs"] == _PERSON_SIGNS and speed_mps > _WALKING_MPS:
        track["is_person"] = True
    if not detection["is_occluded"]:
        track["whole_sightings"] += 1
        error_m = detection["width_m"] / 2 - track["radius_m"]
        track["radius_m"] += error_m / track["whole_sightings"]
    if is_fast and track["still_s"] < MOVING_S:
        for k in range(detection["first_bin"], detection["last_bin"] + 1):
            moving_bins[k % BINS] = True


def body_radius_m(track: np.void) -> float:
    """Return the radius to keep out of: a person's for whatever may be one, and else its own."""
    may_be_person = track["is_person"] or abs(track["velocity"]) > _WALKING_MPS
    return PERSON_RADIUS_M if may_be_person else track["radius_m"]


def is_lost(tracker: Tracker, robot: int, track: np.void) -> bool:
    """Tell whether a track has gone unseen for too long, or has run into something fixed."""
    if not track["unseen_s"]:
        return False
    dwell_s = tracker.period_s * hits_at(tracker.dwell, robot, track["position"])
    is_in_a_wall = dwell_s > track["dwell_s"] + _FIXED_DWELL_S
    return is_in_a_wall or track["unseen_s"] >= (_COAST_S if is_moving(track) else _STILL_COAST_S)


def renew(
    tracker: Tracker, robot: int, step: int, found: Array, places: Array, by_delay: Array
) -> None:
    """Drop the tracks that are lost, and start one for each detection that has none."""
    tracks = tracker.tracks[robot]
    is_taken = np.zeros(len(found), np.bool_)
    count = 0
    for index in range(tracker.counts[robot]):
        track = tracks[index]
        if track["detection"] >= 0:
            is_taken[track["detection"]] = True
        if not is_lost(tracker, robot, track):
            tracks[count] = track
            count += 1
    for k in range(len(found)):
        if is_taken[k] or count == MOST_TRACKS or is_shadowed_wall(found[k]):
            continue
        if count:  # A person's second leg is no new thing.
            other = tracks[nearest(tracks["position"][:count], places[k])]
            if other["is_person"] and abs(other["position"] - places[k]) < _LEAST_APART_M:
                continue
        track = tracks[count]
        track["position"], track["position_by_delay"] = places[k], by_delay[k]
        track["velocity"] = track["velocity_by_delay"] = 0j
        spreads = noise_m(found[k], False), _SPEED_SPREAD_MPS, _ACCEL_SPREAD_MPS2
        for i in range(3):
            for j in range(3):
                track["covariance"][i, j] = spreads[i] ** 2 if i == j else 0.0
        track["unseen_s"] = track["turn_radps"] = 0.0
        track["radius_m"], track["dwell_s"] = found[k]["width_m"] / 2, found[k]["dwell_s"]
        track["sightings"] = track["whole_sightings"] = 1
        track["signs"] = int(is_new(found[k]) and was_free(tracker, robot, step, found[k]))
        track["still_s"] = 2 * MOVING_S
        track["is_person"] = False
        count += 1
    tracker.counts[robot] = count
