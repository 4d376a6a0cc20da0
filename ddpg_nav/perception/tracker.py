"""Tracks people and other moving things, with a filter of `track_filter.py` for each.

Something moves only once `motion_signs.py` shows it, and never where `dwell.py` has seen it stand.
Someone who has never moved is known only by `legs.py` and `standing.py`.

Points are complex numbers x + iy, in metres in the odometry frame. The simulator compiles
`track_step` and what it calls, so those keep to what Numba knows.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from ddpg_nav.config.robot import Lidar, Robot
from ddpg_nav.perception import legs
from ddpg_nav.perception.detections import DETECTION, detect, is_thinner
from ddpg_nav.perception.dwell import (
    ALONE_M,
    Dwell,
    add_scan,
    cells_of,
    hits_at,
    let_all_fade,
    make_dwell,
)
from ddpg_nav.perception.legs import LEG, PERSON, POST
from ddpg_nav.perception.motion_signs import Scans, has_left, was_free
from ddpg_nav.perception.range_image import BINS, DIRECTIONS, NO_RETURN_M
from ddpg_nav.perception.scan import Scan
from ddpg_nav.perception.scan_delay import (
    FIRST_WEIGHT,
    MOTION,
    USUAL_DELAY_S,
    ScanPose,
    refined,
    scan_pose,
    surface_evidence,
)
from ddpg_nav.perception.standing import has_two_legs, keeps_its_place, look_for_second_leg
from ddpg_nav.perception.track_filter import (
    MOST_SIGNS,
    MOVING_S,
    PERSON_RADIUS_M,
    TRACK,
    WALKING_MPS,
    add_evidence,
    correct,
    is_moving,
    is_post,
    is_stepping,
    is_walking,
    looks_like,
    may_walk,
    noise_m,
    predict,
    stands,
    start,
    start_on_body,
)
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.kernels import Kernels
from ddpg_nav.util.records import Record, Rows, pack, unpacked

MOST_TRACKS = 40
_FARTHEST_M = 7.0  # Farther away, a leg is thinner than the gap between two beams.
_RANGE_MARGIN_M = 0.2  # At the lidar's limit, a return cannot be told from a miss.

_CLOSE_M = 0.45  # A track is close within this of the body.

_GATE_SPREADS = 3.0  # A detection belongs to a track within this many standard deviations,
_GATES_M = (0.25, 0.8)  # but between these.
_LEAST_APART_M = 0.45  # A detection this near to a person starts no track of its own.
_WALKER_CLAIM = 0.45  # When tracks compete, a walker's distance counts as this share of itself.
_COAST_S = 1.1  # An unseen track is dropped after this long,
_STILL_COAST_S = 0.3  # or after this if it was not moving.
_SURE_SIGHTINGS = 4  # One that moves is dropped at once, unless it has been seen this often.

_PAST_S = (0.4, 1.0)  # The ages of the scans whose free space shows that something has moved.
_LEAST_MPS = 0.03  # A moving thing is faster than this,
_LEAST_MPS_PER_M = 0.03  # plus this for each metre of range.
# While the scan's delay is uncertain, a turn that builds up in this time seems to move things too.
_TURNING_IN_S = 0.25
_MOVING_SIGNS = 2  # One alone may come of a beam that dropped out.
# A place is taken by something fixed once it has been hit for this long.
_FIXED_DWELL_S = 0.8
# Something thinner than this, beside the width of a bin, is fixed after `_THIN_DWELL_S` already.
_THIN_M = 0.08
_THIN_DWELL_S = 0.1
# A thing that moves has gone no farther than this while its returns stay in their cells.
_LONGEST_DWELL_M = 0.5


class Tracker(NamedTuple):
    """The tracks and the last scans of a batch of robots, in a form that Numba takes."""

    period_s: float
    max_range_m: float
    radius_m: float  # Of the circle around the robot's body.
    top_mps: float
    ages: Array  # In steps, of the past scans that are looked at.
    tracks: Array  # Shape (robots, MOST_TRACKS), of `TRACK`.
    counts: Array  # Shape (robots,): how many of each robot's are in use.
    known_age_s: Array  # Shape (robots,): the newest scan's `age_s`.
    delay_s: Array  # Shape (robots,): the estimated age of a scan, beyond that.
    delay_weight: Array  # Shape (robots,): the inverse of that estimate's variance, or 0 at first.
    images: Array  # Shape (robots, steps kept, BINS): a ring of range images, by step.
    motions: Array  # Shape (robots, steps kept), of `MOTION`: a ring like it.
    detections: Array  # Shape (robots, BINS), of `DETECTION`: those of the newest image.
    detected: Array  # Shape (robots,): how many of those there are.
    dwell: Dwell


def make_tracker(robot: Robot, period_s: float, count: int) -> Tracker:
    """Return an empty tracker for `count` robots that take a step every `period_s`."""
    ages = np.array([max(round(age_s / period_s), 1) for age_s in _PAST_S])
    return Tracker(
        period_s=period_s,
        max_range_m=min(_FARTHEST_M, robot.lidar.range_max_m - _RANGE_MARGIN_M),
        radius_m=robot.enclosing_radius_m,
        top_mps=robot.max_linear_mps,
        ages=ages,
        tracks=np.zeros((count, MOST_TRACKS), TRACK),
        counts=np.zeros(count, int),
        known_age_s=np.zeros(count),
        delay_s=np.zeros(count),
        delay_weight=np.zeros(count),
        images=np.zeros((count, ages.max() + 1, BINS), np.float32),
        motions=np.zeros((count, ages.max() + 1), MOTION),
        detections=np.zeros((count, BINS), DETECTION),
        detected=np.zeros(count, int),
        dwell=make_dwell(count),
    )


def forget(tracker: Tracker, robots: Array) -> None:
    """Drop the tracks of the robots of these indices, and their estimates of the delay."""
    tracker.counts[robots] = 0
    let_all_fade(tracker.dwell, robots)
    tracker.delay_weight[robots] = 0


def detect_step(tracker: Tracker, robots: Array, images: Array) -> None:
    """Find the detections in one range image of each of these robots."""
    for row in range(len(robots)):
        robot = robots[row]
        found = unpacked(tracker.detections[robot])
        tracker.detected[robot] = detect(images[row], tracker.max_range_m, found)
        for k in range(tracker.detected[robot]):
            pack(tracker.detections[robot], k, found[k])


def look_for_legs(
    tracker: Tracker, robots: Array, scan: Scan, lidar: Lidar, kernels: Kernels
) -> None:
    """Judge the shape of each detection that `detect_step` has just found in these scans."""
    rows, slots = np.nonzero(np.arange(BINS) < tracker.detected[robots, None])
    found, seen = tracker.detections, (robots[rows], slots)
    centres = found["centre"][seen]
    inputs = legs.cutouts(scan, lidar, rows, centres)
    found["to_lidar"][seen] = -np.exp(1j * np.angle(legs.rays_to(centres, scan, lidar)))
    counts = np.empty(len(rows), int)
    kernels[legs.count_legs](inputs, counts)
    found["legs"][seen] = counts
    found["evidence"][seen] = legs.evidence_in(inputs, centres)
    found["to_body"][seen], found["body_noise_m"][seen] = legs.bodies_in(inputs, centres)


def tracks_of(tracker: Tracker, robot: int) -> Rows:
    """Return the tracks that one robot has, `unpacked`."""
    return unpacked(tracker.tracks[robot, : tracker.counts[robot]])


def track_step(
    tracker: Tracker,
    robots: Array,
    steps: Array,
    elapsed_s: float,
    age_s: float,
    images: Array,
    poses: Array,
    velocities: Array,
    moving_bins: Array,
    scan_poses: Array,
) -> None:
    """Take in one range image of each of these robots, `steps` after a fresh start.

    `elapsed_s` is the time since the last step, and `age_s` is the scan's. `moving_bins`, of shape
    (robots, BINS), is set true wherever a moving thing is seen. `scan_poses` is set to where each
    image was taken.
    """
    for row in range(len(robots)):
        robot, step = robots[row], steps[row]
        if step == 0 or elapsed_s > _COAST_S:
            tracker.counts[robot] = 0
        if tracker.delay_weight[robot] == 0:  # Where an age is known, little delay is left.
            tracker.delay_s[robot] = 0.0 if age_s else USUAL_DELAY_S
            tracker.delay_weight[robot] = FIRST_WEIGHT
        remember(tracker, robot, step, elapsed_s, images[row], poses[row], velocities[row])
        found = unpacked(tracker.detections[robot, : tracker.detected[robot]])

        # Where each detection lies, and how much that would change with the delay.
        now = pose_at(tracker, robot, step)
        origin, heading, mps, radps = now
        places = np.empty(len(found), np.complex128)
        by_delay = np.empty(len(found), np.complex128)
        for k in range(len(found)):
            places[k] = origin + heading * found[k]["centre"]
            by_delay[k] = -heading * (mps + 1j * radps * found[k]["centre"])
        note_dwell(tracker, robot, images[row], origin, heading, found)

        tracks = tracks_of(tracker, robot)
        # A lidar keeps its own pace, so its scans are not one step apart.
        predict(tracks, max(elapsed_s - age_s + tracker.known_age_s[robot], 0.0))
        tracker.known_age_s[robot] = age_s
        associate(tracks, found, places, unpacked(by_delay), float(tracker.delay_weight[robot]))
        weight, pull = correct(tracks, found, unpacked(places), unpacked(by_delay), heading)
        if step and elapsed_s == tracker.period_s:
            last_image = tracker.images[robot, (step - 1) % tracker.images.shape[1]]
            walls = images[row].copy()  # Whatever is small may be moving, and would mislead.
            for detection in found:
                for k in range(detection["first_bin"], detection["last_bin"] + 1):
                    walls[k % BINS] = np.inf
            surfaces = surface_evidence(last_image, pose_at(tracker, robot, step - 1), walls, now)
            weight, pull = weight + surfaces[0], pull + surfaces[1]
        correct_delay(tracker, robot, tracks, weight, pull)

        scans = last_scans(tracker, robot, step)
        for track in tracks:
            if track["detection"] < 0:
                continue
            detection = found[track["detection"]]
            classify(scans, track, detection, moving_bins[row])
            # At the limit of the lidar's range, any piece of a wall seems to stand alone.
            if keeps_its_place(track) and abs(track["seen_at"]) + ALONE_M <= tracker.max_range_m:
                is_close = abs(track["seen_at"]) < tracker.radius_m + _CLOSE_M
                track["close_s"] += tracker.period_s * is_close
                look_for_second_leg(track, tracks, detection, heading, tracker.dwell, robot)
            else:
                track["leg_side"], track["second_leg"] = 0j, 0
        renew(tracker, robot, scans, tracks, found, places, by_delay)
        origin, heading, _, _ = scans.newest[1]
        scan_poses[row, 0], scan_poses[row, 1] = origin.real, origin.imag
        scan_poses[row, 2] = cmath.phase(heading)


def pose_at(tracker: Tracker, robot: int, step: int) -> ScanPose:
    """Return where the scan of one of the last steps was taken."""
    slot = step % tracker.motions.shape[1]
    motion = unpacked(tracker.motions[robot, slot : slot + 1])[0]
    return scan_pose(motion, float(tracker.delay_s[robot]), tracker.period_s)


def scan_at(tracker: Tracker, robot: int, step: int) -> tuple[Rows, ScanPose]:
    """Return the range image of one of the last steps, and where it was taken."""
    image = tracker.images[robot, step % tracker.images.shape[1]]
    return unpacked(image), pose_at(tracker, robot, step)


def last_scans(tracker: Tracker, robot: int, step: int) -> Scans:
    """Return the scans that show whether something has moved."""
    young, old = max(step - tracker.ages[0], 0), max(step - tracker.ages[1], 0)
    return Scans(
        newest=scan_at(tracker, robot, step),
        earlier=(scan_at(tracker, robot, young), scan_at(tracker, robot, old)),
        age_s=float((step - young) * tracker.period_s),
        delay_spread_s=float(tracker.delay_weight[robot] ** -0.5),
        max_range_m=tracker.max_range_m,
    )


def remember(
    tracker: Tracker,
    robot: int,
    step: int,
    elapsed_s: float,
    image: Array,
    pose: Array,
    velocity: Array,
) -> None:
    """Keep this step's image and motion."""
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


def note_dwell(
    tracker: Tracker, robot: int, image: Array, origin: complex, heading: complex, found: Rows
) -> None:
    """Tell each detection for how long its returns have stood there, and count this scan's."""
    cells = cells_of(origin + heading * np.minimum(image, NO_RETURN_M) * DIRECTIONS)
    ranges_m, hits_by_bin = unpacked(image), unpacked(hits_at(tracker.dwell, robot, cells))
    for detection in found:
        hits = returns = 0.0
        behind_m = abs(detection["centre"]) + PERSON_RADIUS_M
        for k in range(detection["first_bin"], detection["last_bin"] + 1):
            if ranges_m[k % BINS] < behind_m:
                hits += hits_by_bin[k % BINS]
                returns += 1
        detection["dwell_s"] = tracker.period_s * hits / max(returns, 1)
    add_scan(tracker.dwell, robot, cells[image < tracker.max_range_m])


def positions_of(tracks: Rows) -> Array:
    """Return the positions of tracks as an array."""
    positions = np.empty(len(tracks), np.complex128)
    for index in range(len(tracks)):
        positions[index] = tracks[index]["position"]
    return positions


def is_shadowed_wall(detection: Record) -> bool:
    """Tell whether a detection may be a piece of a wall, of which a shadow hides the rest."""
    return bool(detection["is_occluded"] and detection["dwell_s"] >= _FIXED_DWELL_S)


def is_new(detection: Record) -> bool:
    """Tell whether a detection may have come lately. Beams often miss a thin thing that stands."""
    return not is_thinner(detection, _THIN_M) or detection["dwell_s"] < _THIN_DWELL_S


def associate(
    tracks: Rows, found: Rows, places: Array, by_delay: Rows, delay_weight: float
) -> None:
    """Give each track the nearest detection, if it is that detection's nearest track too."""
    if not (len(found) and len(tracks)):
        return
    apart = positions_of(tracks)[:, None] - places
    apart_m2 = apart.real**2 + apart.imag**2
    # A walker has the first claim, or a track of their other leg would take them over.
    is_fresh = np.array([each["dwell_s"] < _FIXED_DWELL_S for each in found])
    walks = np.array([is_walking(each) for each in tracks])
    apart_m2 *= np.where(walks[:, None] & is_fresh, _WALKER_CLAIM**2, 1.0)
    detections, owners = unpacked(apart_m2.argmin(1)), unpacked(apart_m2.argmin(0))
    for index in range(len(tracks)):
        track, k = tracks[index], detections[index]
        if owners[k] != index:
            continue
        # A piece of wall between two shadows slides along with them, as if it moved.
        if is_shadowed_wall(found[k]) and not is_moving(track) and not track["signs"]:
            continue
        # What was there before the track came is something else.
        if is_moving(track) and found[k]["dwell_s"] > track["dwell_s"] + _FIXED_DWELL_S:
            continue
        variance = track["pp"] + noise_m(found[k], track["is_person"]) ** 2
        variance += abs(by_delay[k] - track["position_by_delay"]) ** 2 / delay_weight
        least_m = _LEAST_APART_M if may_walk(track) or walks[index] else _GATES_M[0]
        gate_m = min(max(_GATE_SPREADS * math.sqrt(variance), least_m), _GATES_M[1])
        if abs(places[k] - track["position"]) < gate_m:
            track["detection"] = k


def correct_delay(tracker: Tracker, robot: int, tracks: Rows, weight: float, pull: float) -> None:
    """Refine the delay by one step's evidence, and move the tracks to where that puts them."""
    before_s = tracker.delay_s[robot]
    after_s, weight = refined(before_s, tracker.delay_weight[robot], weight, pull)
    tracker.delay_s[robot], tracker.delay_weight[robot] = after_s, weight
    later_s = float(after_s - before_s)
    for track in tracks:
        track["position"] += later_s * track["position_by_delay"]
        track["velocity"] += later_s * track["velocity_by_delay"]


def classify(scans: Scans, track: Record, detection: Record, moving_bins: Array) -> None:
    """Tell whether a track that was just seen moves, and whether it is a person."""
    speed_mps = abs(track["velocity"])
    radps = abs(scans.newest[1][3])
    per_m = _LEAST_MPS_PER_M + radps * scans.delay_spread_s / _TURNING_IN_S
    is_fast = speed_mps > _LEAST_MPS + per_m * abs(detection["centre"])
    track["dwell_s"] = detection["dwell_s"]
    # At this speed it would have left its place long ago. But people walk where others just have.
    follows_others = track["is_person"] and detection["dwell_s"] < _FIXED_DWELL_S
    if speed_mps * detection["dwell_s"] > _LONGEST_DWELL_M and not follows_others:
        is_fast, track["velocity"] = False, 0j
    is_sign = is_fast and (is_new(detection) or may_walk(track)) and not is_post(track)
    if is_sign and not was_free(scans, detection):
        is_sign = has_left(scans, track)
    track["signs"] = min(max(track["signs"] + (1 if is_sign else -1), 0), MOST_SIGNS)
    if is_sign and track["signs"] >= _MOVING_SIGNS:
        track["still_s"] = 0.0
    if track["signs"] == MOST_SIGNS and speed_mps > WALKING_MPS:
        track["is_person"] = True
    elif stands(track) and looks_like(track, POST) and not track["evidence"][LEG]:
        track["is_person"] = False  # It had only jumped from one leg of a chair to the next.
    if not detection["is_occluded"]:
        track["whole_sightings"] += 1
        error_m = detection["width_m"] / 2 - track["radius_m"]
        track["radius_m"] += error_m / track["whole_sightings"]
    if is_fast and track["still_s"] < MOVING_S:
        for k in range(detection["first_bin"], detection["last_bin"] + 1):
            moving_bins[k % BINS] = True


def is_lost(track: Record, dwell_s: float) -> bool:
    """Tell whether a track has gone unseen for too long, or has run into something fixed.

    `dwell_s` is that of the track's place.
    """
    if not track["unseen_s"]:
        return False
    is_in_a_wall = dwell_s > track["dwell_s"] + _FIXED_DWELL_S
    is_someone = looks_like(track, PERSON) or has_two_legs(track)
    coast_s = _COAST_S if is_moving(track) or is_someone else _STILL_COAST_S
    # False returns that happen to follow each other look like a walker for a scan or two.
    if is_moving(track) and track["sightings"] < _SURE_SIGHTINGS:
        coast_s = 0.0
    return bool(is_in_a_wall or track["unseen_s"] >= coast_s)


def renew(
    tracker: Tracker,
    robot: int,
    scans: Scans,
    tracks: Rows,
    found: Rows,
    places: Array,
    by_delay: Array,
) -> None:
    """Keep those of a robot's tracks that are not lost, and start one for each new detection."""
    kept, count = tracker.tracks[robot], 0
    dwells_s = tracker.period_s * hits_at(tracker.dwell, robot, cells_of(positions_of(tracks)))
    is_taken = np.zeros(len(found), np.bool_)
    for index in range(len(tracks)):
        track = tracks[index]
        if track["detection"] >= 0:
            is_taken[track["detection"]] = True
            add_evidence(track, found[track["detection"]])
        if not is_lost(track, dwells_s[index]):
            pack(kept, count, track)
            count += 1
    for k in range(len(found)):
        if is_taken[k] or count == MOST_TRACKS or is_shadowed_wall(found[k]):
            continue
        if count:  # A person's second leg is no new thing.
            other = kept[np.abs(kept["position"][:count] - places[k]).argmin()]
            apart_m = _LEAST_APART_M if is_walking(other) else _GATES_M[0] * abs(other["leg_side"])
            if abs(other["position"] - places[k]) < apart_m:
                continue
        start(kept[count], found, k, places[k], by_delay[k])
        # A single return may be a false one, and the next scan's may fall within its gate.
        is_wider = found[k]["last_bin"] > found[k]["first_bin"]
        kept[count]["signs"] = int(is_wider and is_new(found[k]) and was_free(scans, found[k]))
        if is_stepping(kept[count]) or may_walk(kept[count]):
            start_on_body(kept[count], found[k], scans.newest[1][1])
        count += 1
    tracker.counts[robot] = count
