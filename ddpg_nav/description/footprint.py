"""Chooses a profile's footprint from a URDF's shapes and Nav2's footprint."""

import numpy as np
import shapely

from ddpg_nav.description.body import Body
from ddpg_nav.description.draft import Draft
from ddpg_nav.description.nav2_params import Nav2Footprint
from ddpg_nav.description.outline import convex_hull, footprint_of
from ddpg_nav.description.urdf import Shape
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError

_ROUNDING_M = 0.001
_NOTABLE_REACH_M = 0.02  # A moving part that sticks out less is not worth a warning.
_NOTABLE_DIFFERENCE_M = 0.05  # Nav2's footprint usually has some margin.


def add_footprint(draft: Draft, body: Body | None, nav2: Nav2Footprint | None) -> None:
    """Add the outline of the URDF's shapes. Nav2's footprint makes up for any that are missing."""
    if body and body.shapes:
        points, source, guessed = _from_shapes(draft, body, nav2)
    elif nav2:
        points, source, guessed = nav2.points, nav2.source, False
        if not body:
            draft.warn(f"With no URDF, the axle is taken to be at {nav2.frame}.")
    else:
        problem = (
            "Nothing gives the robot's footprint. Give --urdf with collision shapes, "
            "or --nav2-params with a footprint or a robot_radius."
        )
        raise UserError(" ".join([problem, *draft.warnings]))
    for key, value in footprint_of(points).items():
        draft.add(key, value, source, guessed=guessed)


def _from_shapes(draft: Draft, body: Body, nav2: Nav2Footprint | None) -> tuple[Array, str, bool]:
    """Return the points (n, 2) to enclose, their source, and whether they may be too few."""
    points, source = _from_above(body.shapes), _source_of(body.shapes)
    _warn_of_moving_parts(draft, body)
    if body.left_out and nav2:
        both = np.vstack([points, nav2.points])
        return both, f"{source}, with {nav2.source} for those left out", False
    if body.left_out:
        return points, f"{source}, of which some are left out", True
    # A lidar's link often has no shape, and may stand out from the body all the same.
    points = np.vstack([points, *(each.pose[:2, 3] for each in body.lidars)])
    if nav2:
        hulls = convex_hull(points), convex_hull(nav2.points)
        if (apart_m := shapely.hausdorff_distance(*hulls)) > _NOTABLE_DIFFERENCE_M:
            draft.warn(
                f"The URDF's shapes and {nav2.source} differ by up to {apart_m:.2f} m. "
                "The profile has the URDF's, and --png draws both."
            )
    return points, source, False


def _source_of(shapes: list[Shape]) -> str:
    """Mention the visuals only if they reach beyond the collision shapes."""
    solid = [shape for shape in shapes if not shape.is_visual]
    if not solid:
        return "the URDF's visuals"
    if links := _links_beyond(solid, shapes, _ROUNDING_M):
        return f"the URDF's collision shapes, and the visuals of {', '.join(links)}"
    return "the URDF's collision shapes"


def _warn_of_moving_parts(draft: Draft, body: Body) -> None:
    wheels = {wheel.link for wheel in body.wheels}
    moved = body.nearest_joints(lambda joint: joint.get("type") in ("revolute", "prismatic"))
    rigid = [shape for shape in body.shapes if shape.link in wheels or shape.link not in moved]
    if rigid and (links := _links_beyond(rigid, body.shapes, _NOTABLE_REACH_M)):
        draft.warn(
            f"The footprint includes {', '.join(links)} with every joint at zero. "
            "If the robot drives with them folded away, make it smaller."
        )


def _links_beyond(inner: list[Shape], shapes: list[Shape], margin_m: float) -> list[str]:
    hull = convex_hull(_from_above(inner)).buffer(margin_m)
    links = [shape.link for shape in shapes if not hull.covers(convex_hull(shape.points[:, :2]))]
    return list(dict.fromkeys(links))


def _from_above(shapes: list[Shape]) -> Array:
    return np.vstack([shape.points[:, :2] for shape in shapes])
