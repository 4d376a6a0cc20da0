"""The paths of an SDF file's actors, and of models that the TrajectoryFollower system moves."""

import math
import xml.etree.ElementTree as ET

import numpy as np
import shapely
from scipy.interpolate import CubicHermiteSpline

from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.frames import from_local, wrap
from ddpg_nav.worlds.formats.sdf_poses import is_true, numbers, own_pose, transformed
from ddpg_nav.worlds.people.paths import TimedPath
from ddpg_nav.worlds.people.tracks import RIGID, UNSEEN
from ddpg_nav.worlds.scene import SEEN, SOLID

# That system pushes a model with a force, so that its speed depends on friction.
FOLLOWER_MPS = 0.5

_FOLLOWER_RADPS = 1.0
_CIRCLE_CORNERS = 8  # As in Gazebo.
_PIECES = 16  # Straight ones, for the curve from one waypoint to the next.
_JUMP_S = 1e-3  # Keeps the times rising where one trajectory ends and the next begins.
_MOST_DISCS = 8
_FARTHEST = 1e7  # In metres and in seconds.


def is_follower(plugin: ET.Element) -> bool:
    """Tell whether a <plugin> is Gazebo's TrajectoryFollower system."""
    return "trajectory-follower" in plugin.get("filename", "")


def planar(pose: Array) -> Array:
    """Return x, y and yaw of a 4 by 4 transform."""
    return np.array([pose[0, 3], pose[1, 3], math.atan2(pose[1, 0], pose[0, 0])])


def actor_script(actor: ET.Element, pose: Array) -> tuple[TimedPath, Array]:
    """Return the path of an actor at the 4 by 4 `pose`, and its 4 by 4 pose as it starts.

    As in modern Gazebo, waypoints are relative to that pose, and trajectories follow each other.
    """
    (delay_s,) = numbers(actor, "script/delay_start", [0.0])
    end_s = delay_s = max(delay_s, 0.0)
    times_s: list[Array] = []
    poses: list[Array] = []
    starts: list[Array] = []
    for trajectory in actor.findall("script/trajectory"):
        waypoints = {
            numbers(waypoint, "time", [0.0])[0]: pose @ own_pose(waypoint)
            for waypoint in trajectory.findall("waypoint")
        }
        if waypoints:
            knots_s = np.array(sorted(waypoints))
            starts.append(waypoints[knots_s[0]])
            curve = _curve(
                np.array([planar(waypoints[at_s]) for at_s in knots_s]), _tension(trajectory)
            )
            at_s = np.interp(np.arange(len(curve)) / _PIECES, np.arange(len(knots_s)), knots_s)
            times_s.append(at_s - knots_s[0] + end_s + _JUMP_S * bool(poses))
            poses.append(curve)
            end_s = times_s[-1][-1]
    if not poses:
        return TimedPath(np.zeros(1), planar(pose)[None]), pose
    if not is_true(actor.findtext("script/auto_start", "true")):
        return TimedPath(np.zeros(1), poses[0][:1]), starts[0]
    loops = is_true(actor.findtext("script/loop", "true")) and end_s > delay_s
    loop_from_s = delay_s if loops else None
    return _script(np.concatenate(times_s), np.concatenate(poses), loop_from_s), starts[0]


def _tension(trajectory: ET.Element) -> float:
    text = trajectory.get("tension", "0")
    try:
        tension = float(text)
    except ValueError:
        tension = math.nan
    if math.isnan(tension):
        raise UserError(f"the tension of a trajectory is '{text[:80]}'. It needs a number")
    return min(max(tension, 0.0), 1.0)


def _curve(waypoints: Array, tension: float) -> Array:
    """Return poses along Gazebo's cardinal spline through waypoints, each as x, y and yaw."""
    if len(waypoints) < 2:
        return waypoints
    points, knots = waypoints[:, :2], np.arange(len(waypoints))
    is_closed = np.allclose(points[0], points[-1])
    before, after = (points[-2], points[1]) if is_closed else (points[0], points[-1])
    padded = np.vstack([before, points, after])
    tangents = (1 - tension) * (padded[2:] - padded[:-2]) / 2
    places = np.arange(_PIECES * knots[-1] + 1) / _PIECES
    yaws = np.interp(places, knots, np.unwrap(waypoints[:, 2]))
    return np.column_stack([CubicHermiteSpline(knots, points, tangents)(places), yaws])


def follower_script(plugin: ET.Element, pose: Array) -> TimedPath:
    """Return the path of a model that turns on the spot and goes straight to each waypoint."""
    start = planar(pose)
    waypoints = [numbers(point, ".", [0.0, 0.0]) for point in plugin.findall("waypoints/waypoint")]
    if not waypoints and plugin.find("circle") is not None:
        (radius_m,) = numbers(plugin, "circle/radius", [0.0])
        angles = math.tau * np.arange(_CIRCLE_CORNERS) / _CIRCLE_CORNERS
        waypoints = (start[:2] + radius_m * np.c_[np.cos(angles), np.sin(angles)]).tolist()
    elif not waypoints:
        (direction,) = numbers(plugin, "line/direction", [0.0])
        (length_m,) = numbers(plugin, "line/length", [0.0])
        far_end = length_m * np.array([math.cos(direction), math.sin(direction), 0])
        waypoints = [start[:2].tolist(), transformed(far_end, pose)[:2].tolist()]

    times_s, poses = [0.0], [start]

    def go_round() -> None:
        for x, y in waypoints:
            from_x, from_y, yaw = poses[-1]
            if distance_m := math.hypot(x - from_x, y - from_y):
                turn = float(wrap(math.atan2(y - from_y, x - from_x) - yaw))
                times_s.append(times_s[-1] + abs(turn) / _FOLLOWER_RADPS + _JUMP_S)
                times_s.append(times_s[-1] + distance_m / FOLLOWER_MPS)
                poses.extend([np.array([from_x, from_y, yaw + turn]), np.array([x, y, yaw + turn])])

    go_round()
    lap_from_s = times_s[-1]
    if is_true(plugin.findtext("loop")):
        go_round()  # The first round began at the model's own pose, so this one repeats.
    loop_from_s = lap_from_s if times_s[-1] > lap_from_s else None
    return _script(np.array(times_s), np.array(poses), loop_from_s)


def _script(times_s: Array, poses: Array, loop_from_s: float | None) -> TimedPath:
    if not (np.abs(poses).max() < _FARTHEST and times_s[-1] < _FARTHEST):
        raise UserError("a waypoint is too far away or too late. Give metres and seconds")
    poses[:, 2] = np.unwrap(poses[:, 2])
    return TimedPath(times_s, poses, loop_from_s=loop_from_s)


def covering_discs(outlines: list[tuple[Array, int]]) -> Array:
    """Return x, y, radius and flags of each circle, and of a row of discs over all the rest."""
    discs = [
        (*outline, flags) for outline, flags in outlines if outline.ndim == 1 and flags & SOLID
    ]
    rings = [outline for outline, _ in outlines if outline.ndim == 2]
    is_seen = any(flags & SEEN for _, flags in outlines)
    if rings:
        box = shapely.oriented_envelope(shapely.multipoints(np.concatenate(rings)).buffer(1e-6))
        corners = shapely.get_coordinates(box)[:4]
        across, along = sorted(np.diff(corners[:3], axis=0), key=lambda side: math.hypot(*side))
        width_m, length_m = math.hypot(*across), math.hypot(*along)
        count = min(round(length_m / width_m), _MOST_DISCS)
        radius_m = math.hypot(width_m, length_m / count) / 2
        for share in (np.arange(count) + 0.5) / count - 0.5:
            discs.append((*(corners.mean(axis=0) + share * along), radius_m, SOLID))
    found = np.reshape(discs, (-1, 4))
    found[:, 3] = SOLID | SEEN * is_seen
    return found


def disc_paths(script: TimedPath, discs: Array) -> list[TimedPath]:
    """Return the paths of the `covering_discs` of a thing, which are given in its own frame."""
    times_s = script.times_s
    if len(times_s) > 1 and np.abs(discs[:, :2]).max(initial=0) > 0.01:  # These swing as it turns.
        pieces = np.arange((len(times_s) - 1) * _PIECES + 1) / _PIECES
        times_s = np.interp(pieces, np.arange(len(times_s)), times_s)
    poses = np.column_stack([np.interp(times_s, script.times_s, axis) for axis in script.points.T])
    return [
        TimedPath(
            times_s,
            np.column_stack([from_local(poses, disc[:2]), poses[:, 2]]),
            float(disc[2]),
            RIGID if int(disc[3]) & SEEN else UNSEEN,
            script.loop_from_s,
        )
        for disc in discs
    ]
