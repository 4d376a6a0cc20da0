"""One step of ORCA (van den Berg et al., "Reciprocal n-body collision avoidance", 2011).

Each wall and each neighbour leaves an agent a half-plane of velocities: those whose component
along a unit `normal` is at least an `offset`. The agent takes the velocity within them all that is
nearest to its preferred one. Points and velocities are complex numbers, in metres and seconds.
"""

import math

import numpy as np

from ddpg_nav.util import jit
from ddpg_nav.util.arrays import Array

_TINY = 1e-9
_HUGE_MPS = 1e6  # To prefer so high a speed is to go as far as possible in its direction.


@jit.kernel()
def orca_velocities(
    parameters: tuple,
    walls: Array,
    bodies: Array,
    positions: Array,
    velocities: Array,
    preferred: Array,
    avoided: Array,
) -> Array:
    """Return the next velocity of each agent that has a `preferred` one. Those come first.

    `parameters` are the fields of `OrcaParameters`. `walls` (walls, 2) holds the ends of edges
    that are solid on their left, and `bodies` (agents, 2) each radius and top speed. Agent i takes
    notice of the first `avoided[i]` agents.
    """
    step_s, neighbour_m, neighbours, horizon_s, wall_horizon_s, margin_m = parameters
    size = len(walls) + len(positions)
    normals, offsets = np.empty(size, np.complex128), np.empty(size)
    distances_m, near = np.empty(size), np.empty(size, np.int64)
    chosen = np.empty(len(preferred), np.complex128)
    for agent in range(len(preferred)):
        position, velocity = positions[agent], velocities[agent]
        radius_m, top_mps = bodies[agent, 0] + margin_m, bodies[agent, 1]

        found, reach_m = 0, radius_m + wall_horizon_s * top_mps
        for wall in range(len(walls)):
            start, end = walls[wall, 0] - position, walls[wall, 1] - position
            if min(start.real, end.real) > reach_m or max(start.real, end.real) < -reach_m:
                continue  # This quick test rules out most walls.
            if _dot(1j * start, end) < 0:  # The agent is on its open side.
                nearest = _nearest_point(start, end)
                if _dot(nearest, nearest) < reach_m * reach_m:
                    found = _insert(distances_m, near, found, abs(nearest), wall)
        planes = 0
        for rank in range(found):
            start, end = walls[near[rank], 0] - position, walls[near[rank], 1] - position
            is_hidden = False  # A nearer wall may already rule out all the velocities that hit it.
            for plane in range(planes):
                extent_m = _extent(start, end, radius_m, normals[plane])
                is_hidden |= extent_m / wall_horizon_s <= offsets[plane] + _TINY
            if is_hidden:
                continue
            if distances_m[rank] <= radius_m:  # It touches the wall, and must come no nearer.
                normals[planes], offsets[planes] = -_unit(_nearest_point(start, end)), 0.0
            else:
                normal = _tangent_normal(start, end, radius_m, wall_horizon_s * velocity)
                normals[planes] = normal
                offsets[planes] = _extent(start, end, radius_m, normal) / wall_horizon_s
            planes += 1
        wall_planes = planes

        found = 0
        for other in range(avoided[agent]):
            distance_m = abs(positions[other] - position)
            if other != agent and distance_m < neighbour_m:
                found = _insert(distances_m, near, found, distance_m, other)
        for rank in range(min(found, int(neighbours))):
            other = near[rank]
            centre, closing = positions[other] - position, velocity - velocities[other]
            both_m = radius_m + bodies[other, 0] + margin_m
            if distances_m[rank] <= both_m:  # They overlap, and must part within one step.
                within_s, normal = step_s, _unit(step_s * closing - centre)
            else:
                within_s = horizon_s
                normal = _tangent_normal(centre, centre, both_m, horizon_s * closing)
            change_mps = _extent(centre, centre, both_m, normal) / within_s - _dot(closing, normal)
            normals[planes] = normal
            offsets[planes] = _dot(velocity, normal) + change_mps / 2  # The other does the rest.
            planes += 1

        best, met = _nearest_allowed(normals, offsets, planes, top_mps, preferred[agent])
        if met < planes:
            best = _least_unsafe(normals[:planes], offsets, wall_planes, met, top_mps, best)
        chosen[agent] = best
    return chosen


def _dot(a: complex, b: complex) -> float:
    return a.real * b.real + a.imag * b.imag


def _unit(vector: complex) -> complex:
    return vector * (1 / abs(vector)) if vector != 0 else 1 + 0j


def _nearest_point(start: complex, end: complex) -> complex:
    """Return the point of a segment that is nearest to zero."""
    along = end - start
    return start + along * min(max(-_dot(start, along) / _dot(along, along), 0.0), 1.0)


def _extent(start: complex, end: complex, radius_m: float, normal: complex) -> float:
    """Return how far a segment that is widened by a radius reaches along a normal."""
    return max(_dot(start, normal), _dot(end, normal)) + radius_m


def _insert(distances_m: Array, indices: Array, count: int, distance_m: float, index: int) -> int:
    """Add to the first `count` entries, which are sorted by distance, and return the new count."""
    place = count
    while place and distances_m[place - 1] > distance_m:
        distances_m[place], indices[place] = distances_m[place - 1], indices[place - 1]
        place -= 1
    distances_m[place], indices[place] = distance_m, index
    return count + 1


def _tangent_normal(start: complex, end: complex, radius_m: float, move: complex) -> complex:
    """Return the normal of a widened segment's velocity obstacle, where that is nearest to a move.

    The obstacle is the shape and its shadow, seen from zero. Its outline is made of the shape's
    round ends, its flat side, and the tangents from zero, so each of those gives a candidate.
    """
    best, best_gap_m = 0j, -math.inf
    for centre in (start, end):
        sine = radius_m / abs(centre)
        cosine, towards = math.sqrt(max(1 - sine * sine, 0.0)), _unit(centre)
        tangents = towards * complex(-sine, -cosine), towards * complex(-sine, cosine)
        for normal in (tangents[0], tangents[1], _unit(move - centre), _unit(1j * (start - end))):
            extent_m = _extent(start, end, radius_m, normal)
            if extent_m <= _TINY and _dot(move, normal) - extent_m > best_gap_m:
                best, best_gap_m = normal, _dot(move, normal) - extent_m
    return best


def _nearest_allowed(
    normals: Array, offsets: Array, planes: int, top_mps: float, preferred: complex
) -> tuple[complex, int]:
    """Return the best velocity within as many of the first half-planes as can be met, and how many.

    Where the best so far lies outside the next half-plane, the new best lies on its edge.
    """
    best = preferred if abs(preferred) <= top_mps else top_mps * _unit(preferred)
    for plane in range(planes):
        if _dot(best, normals[plane]) >= offsets[plane]:
            continue
        if offsets[plane] > top_mps:
            return best, plane
        foot, along = offsets[plane] * normals[plane], 1j * normals[plane]
        high = math.sqrt(max(top_mps * top_mps - _dot(foot, foot), 0.0))
        low = -high
        for earlier in range(plane):
            slope = _dot(along, normals[earlier])
            shortfall = offsets[earlier] - _dot(foot, normals[earlier])
            if slope > _TINY:
                low = max(low, shortfall / slope)
            elif slope < -_TINY:
                high = min(high, shortfall / slope)
            elif shortfall > _TINY:
                return best, plane
        if low > high:
            return best, plane
        best = foot + along * min(max(_dot(preferred, along), low), high)
    return best, planes


def _least_unsafe(
    normals: Array, offsets: Array, wall_planes: int, met: int, top_mps: float, best: complex
) -> complex:
    """Return the velocity that respects the walls, and whose worst breach of the rest is least.

    `best` is within the first `met` half-planes.
    """
    new_normals, new_offsets, worst_mps = normals.copy(), offsets.copy(), 0.0
    for plane in range(met, len(normals)):
        if offsets[plane] - _dot(best, normals[plane]) <= worst_mps:
            continue
        # Breach this one as little as can be, and no earlier one by more.
        planes = wall_planes
        for earlier in range(wall_planes, plane):
            between = normals[earlier] - normals[plane]
            if abs(between) > _TINY:
                new_normals[planes] = _unit(between)
                new_offsets[planes] = (offsets[earlier] - offsets[plane]) / abs(between)
                planes += 1
        inwards = _HUGE_MPS * normals[plane]
        better, kept = _nearest_allowed(new_normals, new_offsets, planes, top_mps, inwards)
        if kept == planes:
            best = better
        worst_mps = offsets[plane] - _dot(best, normals[plane])
    return best


for _helper in (_dot, _unit, _nearest_point, _extent, _insert, _tangent_normal, _nearest_allowed):
    jit.allow_in_kernels(_helper, **jit.NO_ARRAYS)
jit.allow_in_kernels(_least_unsafe)
