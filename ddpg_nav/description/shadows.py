"""Narrows a lidar's view to what the robot's own body leaves of it."""

import math

import numpy as np
from scipy.spatial import ConvexHull
from trimesh import Trimesh
from trimesh.intersections import mesh_plane

from ddpg_nav.description.draft import Draft, Value
from ddpg_nav.description.lidars import NARROWEST_RAD, SAME_LIDAR_M
from ddpg_nav.description.urdf import Shape
from ddpg_nav.util.arrays import Array

_RAYS = 720  # Around the lidar.
_STEP_RAD = 2 * math.pi / _RAYS
_TOUCHING_M = 0.001  # A lidar this near to a shape's surface is on it, and not inside.
_POST_RAD = math.radians(15)  # A narrower shadow is a post's, which a moving robot sees past.
_ENCLOSING_SHARE = 0.875  # Of the rays. What is left is a crack in a mesh, and no view.
_OFF_CENTRE = 3  # A lidar is at a shape's side if the far side is this many times as far away.


def narrow_view(draft: Draft, lidar: str, shapes: list[Shape]) -> None:
    """Narrow the view of the lidar with this key to one arc in which no shape blocks its beams."""
    place = np.array([draft[f"{lidar}.{axis}_m"] for axis in "xyz"])
    first_rad, view_deg = draft[f"{lidar}.angle_min_rad"], draft[f"{lidar}.field_of_view_deg"]
    turned_rad = (np.arange(_RAYS) + 0.5) * _STEP_RAD  # From the first beam.
    rays = np.exp(1j * (draft[f"{lidar}.yaw_rad"] + first_rad + turned_rad))
    in_view = turned_rad < math.radians(view_deg)
    shadows = [(shape.link, _shadow(shape, place, rays, view_deg == 360)) for shape in shapes]
    blocked = np.any([~in_view, *(shadow for _, shadow in shadows)], axis=0)
    for arc in _arcs(blocked):
        if len(arc) * _STEP_RAD < _POST_RAD:
            blocked[arc] = ~in_view[arc]
    links = ", ".join(
        dict.fromkeys(link for link, shadow in shadows if (shadow & blocked & in_view).any())
    )
    if not links:
        return
    arcs = [arc for arc in _arcs(~blocked) if len(arc) * _STEP_RAD >= NARROWEST_RAD]
    if not arcs:
        source = f"the URDF's {links} would block all of it"
        draft.values[f"{lidar}.field_of_view_deg"] = Value(view_deg, source, guessed=True)
        return
    # A profile has one arc for each lidar, and the first lidar's has to be the one ahead.
    ahead = [arc for arc in arcs if rays.real.argmax() in arc and lidar == "lidar"]
    arc = max(ahead or arcs, key=len)
    left_deg = math.degrees(len(arc) * _STEP_RAD)
    narrowed = {
        "angle_min_rad": math.remainder(first_rad + arc[0] * _STEP_RAD, 2 * math.pi),
        "field_of_view_deg": left_deg,
        "beams": max(round(draft[f"{lidar}.beams"] * left_deg / view_deg), 4),
    }
    for name, value in narrowed.items():
        _, source, guessed = draft.values.pop(f"{lidar}.{name}")
        draft.add(f"{lidar}.{name}", value, f"{source}, less what {links} blocks", guessed=guessed)


def _shadow(shape: Shape, place: Array, rays: Array, scans_all_round: bool) -> Array:
    """Tell which level rays from a place, as unit x + iy, the shape blocks."""
    ranges_m = _ranges_m(shape, place, rays)
    hits = np.isfinite(ranges_m)
    if hits.mean() < _ENCLOSING_SHARE:
        return hits
    # A shape that encloses the lidar is its housing, or is drawn without the slot for the beams.
    # A slot in one side of a body leaves half a turn, unless the sensor says what it leaves.
    near_m, far_m = ranges_m.min(), ranges_m[hits].max()
    is_at_a_side = near_m < SAME_LIDAR_M < far_m and far_m > _OFF_CENTRE * near_m
    return ((rays / rays[ranges_m.argmin()]).real < 0) & (is_at_a_side and scans_all_round)


def _ranges_m(shape: Shape, place: Array, rays: Array) -> Array:
    """Return how far each ray goes until it meets the shape's surface, or infinity."""
    points = shape.points - place
    if points[:, 2].min() > -_TOUCHING_M or points[:, 2].max() < _TOUCHING_M:
        return np.full(len(rays), np.inf)
    if shape.is_mesh:
        faces = np.arange(len(points)).reshape(-1, 3)
    else:
        faces = ConvexHull(points, qhull_options="QJ").simplices
    cut = mesh_plane(Trimesh(points, faces, process=False), (0, 0, 1), (0, 0, 0))
    # The ends of each line of the cut, as (rays, lines), with x along the ray.
    starts, ends = (cut[..., 0] + 1j * cut[..., 1]).T[:, None] / rays[:, None]
    crosses = (starts.imag < 0) != (ends.imag < 0)
    share = starts.imag / np.where(crosses, starts.imag - ends.imag, 1)
    along_m = starts.real + share * (ends.real - starts.real)
    return np.min(along_m, axis=1, where=crosses & (along_m > _TOUCHING_M), initial=np.inf)


def _arcs(is_set: Array) -> list[Array]:
    """Return the indices of each run of set rays. A run may pass from the last ray to the first."""
    order = np.roll(np.arange(len(is_set)), -is_set.argmin())
    runs = np.split(order, np.flatnonzero(np.diff(is_set[order])) + 1)
    return [run for run in runs if is_set[run[0]]]
