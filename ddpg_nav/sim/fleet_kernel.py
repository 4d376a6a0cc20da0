"""Compiled stepping of a batch of robots, each in a scene of its own."""

import math
from typing import NamedTuple

import numpy as np

from ddpg_nav.sim.lidar_faults import add_false_returns, add_noise, lose_run, mix_edges, skew
from ddpg_nav.sim.lidar_kernel import cast
from ddpg_nav.sim.people_kernel import encounter
from ddpg_nav.util import jit
from ddpg_nav.util.acceleration import largest_change
from ddpg_nav.util.arrays import Array
from ddpg_nav.worlds.contact_kernel import clearance
from ddpg_nav.worlds.people.tracks import Tracks, seen_discs, write_states

TOUCH_M = 1e-4  # Nearer than this is contact.
_SHORTEST_TIME_CONSTANT_S = 1e-4  # Stands in for none, which would divide by zero.
_SEED_SHIFT = 40  # A lidar's number goes into its seed above the bits that the ticks count up.

# The columns of `Fleet.faults`.
NOISE, DROPOUT, BLIND, SCAN_DELAY, COMMAND_DELAY, TIME_CONSTANT = range(6)
LINEAR_GAIN, ANGULAR_GAIN, DISTANCE_DRIFT, TURN_DRIFT, VEER_DRIFT = range(6, 11)
LOST_RUN, SWEEP, FALSE_RETURNS, MIXED_PIXELS = range(11, 15)
_LINEAR, _ANGULAR = 3, 4  # The command's columns in `Fleet.history`, after the pose.

jit.allow_in_kernels(largest_change, inline="always")


class Body(NamedTuple):
    """A robot profile, in the form that kernels take."""

    corners: Array
    radius_m: float  # By which the corners are grown.
    reach_m: float  # The radius of the enclosing circle.
    half_track_m: float
    max_wheel_mps: float
    linear_accel_mps2: float
    angular_accel_radps2: float
    linear_decel_mps2: float
    reverse_decel_mps2: float
    angular_decel_radps2: float
    # Shape (lidars, 8): x, y, the first beam's yaw, the step between beams, their number, the
    # narrowest and the widest blind zone, and the greatest range.
    lidars: Array
    lidar_z_m: float  # A scene is flattened at one height, so every lidar scans at the first's.
    beam_directions: Array  # Shape (lidars, 2, beams): cosines and sines, from the first beam on.
    tick_s: float  # The physics time step.


class Fleet(NamedTuple):
    """The state of every robot, one row each."""

    pose: Array  # The true x, y and yaw.
    odometry: Array  # The same as the wheels tell it.
    velocity: Array  # In m/s and rad/s.
    least_clearance_m: Array  # During the last step.
    clearance_m: Array  # At its end.
    ranges: Array  # Shape (robots, lidars, beams).
    ticks: Array  # Since the episode began.
    history: Array  # A ring buffer by tick, for delays: the pose, then the command.
    faults: Array  # This episode's draw of the domain randomisation.
    seed: Array  # Of the lidar's noise.
    start_s: Array  # The moving obstacles' clock when the episode began.
    shape_counts: Array  # How many rows of the next two are in use.
    shapes: Array  # As in `Scene`. The moving obstacles come first, and `_place_movers` moves them.
    movers: Array
    track_samples: Array  # With the next two, the `Tracks` of the people around each robot.
    track_shape: Array  # How many times and people are in use.
    track_timing: Array  # The time of the first sample, and the step.
    people: Array  # The fields of `PeopleTruth`.
    encounters: Array


@jit.kernel(fastmath=True, inline="always")
def _move(pose: Array, distance_m: float, turn_rad: float) -> None:
    """Move a pose along a short arc."""
    heading = np.float32(pose[2] + turn_rad / 2)  # Good to a micron a metre, and quicker.
    pose[0] += distance_m * np.cos(heading)
    pose[1] += distance_m * np.sin(heading)
    pose[2] += turn_rad
    if abs(pose[2]) > math.pi:
        pose[2] = (pose[2] + math.pi) % (2 * math.pi) - math.pi


@jit.kernel(fastmath=True, inline="always")
def _place_movers(shapes: Array, movers: Array, time_s: float) -> None:
    """Put the first of `shapes` where the moving obstacles are on their orbits at this time."""
    for k in range(len(movers)):
        centre_x, centre_y, angle = movers[k, 4], movers[k, 5], movers[k, 6] * time_s
        cos, sin = math.cos(angle), math.sin(angle)
        x, y = movers[k, 0] - centre_x, movers[k, 1] - centre_y
        shapes[k, 0] = shapes[k, 2] = centre_x + cos * x - sin * y
        shapes[k, 1] = shapes[k, 3] = centre_y + sin * x + cos * y


@jit.kernel(fastmath=True, error_model="numpy", forceinline=True)
def _clearance_at(body: Body, pose: Array, shapes: Array, movers: Array, time_s: float) -> float:
    _place_movers(shapes, movers, time_s)
    return clearance(pose, body.corners, body.radius_m, body.reach_m, shapes)


@jit.kernel(inline="always")
def _note(moment: Array, pose: Array, time_s: float) -> None:
    moment[0], moment[1], moment[2], moment[3] = pose[0], pose[1], pose[2], time_s


@jit.kernel(fastmath=True, inline="always")
def _response(body: Body, faults: Array) -> float:
    """Return the share of a change in the command that the wheels follow in one tick."""
    return 1 - math.exp(-body.tick_s / max(faults[TIME_CONSTANT], _SHORTEST_TIME_CONSTANT_S))


@jit.kernel(fastmath=True, error_model="numpy", forceinline=True)
def _follow(
    body: Body, faults: Array, response: float, velocity: Array, linear: float, angular: float
) -> None:
    """Move the velocity one tick towards a command, as the wheels would."""
    limit = body.max_wheel_mps
    left = min(max(linear - angular * body.half_track_m, -limit), limit)
    right = min(max(linear + angular * body.half_track_m, -limit), limit)
    target = (left + right) / 2 * faults[LINEAR_GAIN]
    decel = body.reverse_decel_mps2 if velocity[0] < 0 else body.linear_decel_mps2
    most = largest_change(velocity[0], target, body.linear_accel_mps2, decel, body.tick_s)
    velocity[0] += min(max(response * (target - velocity[0]), -most), most)
    target = (right - left) / (2 * body.half_track_m) * faults[ANGULAR_GAIN]
    decel = body.angular_decel_radps2
    most = largest_change(velocity[1], target, body.angular_accel_radps2, decel, body.tick_s)
    velocity[1] += min(max(response * (target - velocity[1]), -most), most)


@jit.kernel(fastmath=True, nogil=True, error_model="numpy")
def advance(body: Body, fleet: Fleet, robots: Array, commands: Array, ticks: int) -> None:
    """Drive the robots of these indices for some ticks, which may be none, then scan.

    No part of a robot moves farther than its last known clearance before that is measured
    again, so it cannot pass through anything at any speed. Contact stops it, but for that with
    people, which is only judged.
    """
    slots = fleet.history.shape[1]
    trail = np.empty((ticks + 1, 4))  # The pose and the episode's time, at each tick of this step.
    for r in robots:
        pose, velocity = fleet.pose[r], fleet.velocity[r]
        faults = fleet.faults[r]
        history = fleet.history[r]
        shapes = fleet.shapes[r, : fleet.shape_counts[r, 0]]
        movers = fleet.movers[r, : fleet.shape_counts[r, 1]]
        mover_mps = 0.0  # The speed of the fastest.
        for k in range(len(movers)):
            orbit_m = math.hypot(movers[k, 0] - movers[k, 4], movers[k, 1] - movers[k, 5])
            mover_mps = max(mover_mps, abs(orbit_m * movers[k, 6]))
        now_s = fleet.start_s[r] + fleet.ticks[r] * body.tick_s
        least_m = fleet.clearance_m[r] if ticks else 1e9
        response = _response(body, faults)
        slot = fleet.ticks[r] % slots
        delay = round(faults[COMMAND_DELAY] / body.tick_s)
        free_m = fleet.clearance_m[r]  # How far any part may still move unchecked.
        _note(trail[0], pose, fleet.ticks[r] * body.tick_s)

        for tick in range(ticks):
            history[slot, _LINEAR], history[slot, _ANGULAR] = commands[r, 0], commands[r, 1]
            linear, angular = history[slot - delay, _LINEAR], history[slot - delay, _ANGULAR]
            _follow(body, faults, response, velocity, linear, angular)
            closing = abs(velocity[0]) + abs(velocity[1]) * body.reach_m + mover_mps
            left_s = body.tick_s
            while left_s > 0:
                at_s = now_s + body.tick_s - left_s
                if free_m < closing * left_s:
                    free_m = _clearance_at(body, pose, shapes, movers, at_s)
                    least_m = min(least_m, free_m)
                dt = min(left_s, max(free_m, TOUCH_M) / (closing + 1e-12))
                distance, turn = velocity[0] * dt, velocity[1] * dt
                before = (pose[0], pose[1], pose[2])
                _move(pose, distance, turn)
                # A robot that is touching something may only move away from it.
                is_touching = free_m < TOUCH_M
                if is_touching and _clearance_at(body, pose, shapes, movers, at_s + dt) <= free_m:
                    pose[0], pose[1], pose[2] = before
                    velocity[:] = 0.0
                    least_m = free_m = 0.0
                    break
                odometry_turn = turn * (1 + faults[TURN_DRIFT]) + distance * faults[VEER_DRIFT]
                _move(fleet.odometry[r], distance * (1 + faults[DISTANCE_DRIFT]), odometry_turn)
                free_m -= closing * dt
                left_s -= dt
            fleet.ticks[r] += 1
            now_s += body.tick_s
            slot = slot + 1 if slot + 1 < slots else 0
            for axis in range(3):
                history[slot, axis] = pose[axis]
            _note(trail[tick + 1], pose, fleet.ticks[r] * body.tick_s)
        fleet.clearance_m[r] = final_m = _clearance_at(body, pose, shapes, movers, now_s)
        least_m = min(least_m, final_m)
        fleet.least_clearance_m[r] = least_m if least_m >= TOUCH_M else 0.0

        samples = fleet.track_samples[r, : fleet.track_shape[r, 0], : fleet.track_shape[r, 1]]
        tracks = Tracks(samples, fleet.track_timing[r, 0], fleet.track_timing[r, 1])
        met = encounter(trail, body.corners, body.radius_m, body.reach_m, tracks)
        fleet.encounters[r, 0], fleet.encounters[r, 1], fleet.encounters[r, 2] = met
        fleet.least_clearance_m[r] = min(fleet.least_clearance_m[r], met[0])
        write_states(tracks, trail[ticks, 3], fleet.people[r])

        # The scans are late, so they are taken from an earlier pose.
        age = round(faults[SCAN_DELAY] / body.tick_s)
        scan_pose = history[(fleet.ticks[r] - age) % slots]
        cos, sin = math.cos(scan_pose[2]), math.sin(scan_pose[2])
        _place_movers(shapes, movers, now_s - age * body.tick_s)
        scanned_s = trail[ticks, 3] - age * body.tick_s
        discs = seen_discs(tracks, scanned_s, body.lidar_z_m).reshape(-1, 3)
        for k in range(len(body.lidars)):
            x, y, yaw, step_rad, beams, narrowest_m, widest_m, max_m = body.lidars[k]
            x, y = scan_pose[0] + cos * x - sin * y, scan_pose[1] + sin * x + cos * y
            ranges, directions = fleet.ranges[r, k, : int(beams)], body.beam_directions[k]
            cast(ranges, (x, y, scan_pose[2] + yaw), step_rad, directions, shapes, discs)
            seed = (fleet.seed[r] ^ k << _SEED_SHIFT) + fleet.ticks[r]
            blind_m = narrowest_m + (widest_m - narrowest_m) * faults[BLIND]
            skew(ranges, faults[SWEEP] * velocity[1])
            mix_edges(ranges, seed, faults[MIXED_PIXELS])
            add_noise(ranges, seed, faults[NOISE], faults[DROPOUT], blind_m, max_m)
            lose_run(ranges, seed, faults[LOST_RUN] / step_rad)
            add_false_returns(ranges, seed, faults[FALSE_RETURNS], blind_m, max_m)


@jit.kernel(fastmath=True)
def follow_all(body: Body, faults: Array, commands: Array) -> Array:
    """Return the velocity in each tick of a robot that starts at rest, with nothing in its way."""
    velocities = np.empty_like(commands)
    velocity = np.zeros(2)
    for tick in range(len(commands)):
        linear, angular = commands[tick, 0], commands[tick, 1]
        _follow(body, faults, _response(body, faults), velocity, linear, angular)
        velocities[tick, 0], velocities[tick, 1] = velocity[0], velocity[1]
    return velocities
