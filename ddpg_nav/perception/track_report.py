"""Reports the tracks that matter to the later stages, as they are now.

Points are complex numbers x + iy, in metres in the odometry frame. The simulator compiles `report`
and what it calls, so those keep to what Numba knows.
"""

import numpy as np

from ddpg_nav.perception.legs import PERSON
from ddpg_nav.perception.standing import keeps_its_place, needs_care, room_of
from ddpg_nav.perception.track_filter import (
    PERSON_RADIUS_M,
    WALKING_MPS,
    is_moving,
    is_stepping,
    looks_like,
    may_walk,
    stands,
)
from ddpg_nav.perception.tracker import Tracker, tracks_of
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.records import Record

_URGENT_M = 2.5  # Within this range, a single leg counts from its first sign of motion.


def report(
    tracker: Tracker, robots: Array, is_held_up: Array, tracks: Array, heeded: Array, rooms: Array
) -> None:
    """Fill `tracks`, of shape (robots, MOST_TRACKS, 5), with the people and all else that moves.

    A row holds x and y in metres, their velocities, and the radius to keep out of. Someone who
    stands has a velocity of exactly zero. The other rows stay as they were.

    `heeded` is laid out alike. It gets all that moves, and whatever must be passed slowly though it
    stands. `rooms`, of shape (robots, MOST_TRACKS, 3), gets x, y and radius of the disc that each
    track needs while it stands. `is_held_up` tells of each robot whether it has found no way on.
    """
    for row in range(len(robots)):
        count, own = 0, tracks_of(tracker, robots[row])
        for index in range(len(own)):
            track = own[index]
            velocity = 0j if stands(track) else track["velocity"]
            place = track["position"] + scan_age_s(tracker, robots[row]) * velocity
            if is_worth_reporting(track):
                write_row(tracks[row, count], place, velocity, body_radius_m(track))
                count += 1
                if velocity:
                    write_row(heeded[row, index], place, velocity, body_radius_m(track))
            if keeps_its_place(track):
                centre, room_m = room_of(track, is_held_up[row], tracker.radius_m, tracker.top_mps)
                room = rooms[row, index]
                room[0], room[1], room[2] = centre.real, centre.imag, room_m
                if stands(track) and needs_care(track, room_m, is_held_up[row]):
                    write_row(heeded[row, index], place, velocity, PERSON_RADIUS_M)


def scan_age_s(tracker: Tracker, robot: int) -> float:
    """Return for how long things have moved on since a robot's newest scan saw them."""
    return float(tracker.known_age_s[robot] + tracker.delay_s[robot])


def is_worth_reporting(track: Record) -> bool:
    """Tell whether a track moves, or is a person. Legs need only one sign of motion."""
    is_near = abs(track["seen_at"]) < _URGENT_M and track["sightings"] > 1
    sets_off = track["signs"] > 0 and (may_walk(track) or (is_near and is_stepping(track)))
    return bool(is_moving(track) or looks_like(track, PERSON) or sets_off)


def body_radius_m(track: Record) -> float:
    """Return the radius to keep out of: a person's for whatever may be one, and else its own."""
    walks = track["is_person"] or abs(track["velocity"]) > WALKING_MPS or is_stepping(track)
    return PERSON_RADIUS_M if walks or looks_like(track, PERSON) else track["radius_m"]


def write_row(row: Array, place: complex, velocity: complex, radius_m: float) -> None:
    """Fill one of the rows that `report` gives."""
    row[0], row[1], row[4] = place.real, place.imag, radius_m
    row[2], row[3] = velocity.real, velocity.imag


def seen_from(poses: Array, reported: Array) -> Array:
    """Return the rows that `report` gave, as the robots at `poses` see them.

    It has shape (robots, k, 3), and is complex: each one's place, its velocity, and its radius,
    which is zero for nobody.
    """
    reported = reported[:, reported[..., 4].any(axis=0)]
    turns = np.exp(-1j * poses[:, 2:])
    places = (reported[..., :2] - poses[:, None, :2]) @ (1, 1j) * turns
    velocities = reported[..., 2:4] @ (1, 1j) * turns
    return np.stack([places, velocities, reported[..., 4]], axis=-1)
