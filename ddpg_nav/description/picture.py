"""Draws a profile from above and from the side, over the shapes that it was made from."""

import io
import math

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Wedge

from ddpg_nav.config.robot import Lidar, Robot
from ddpg_nav.description.outline import convex_hull
from ddpg_nav.description.profile import Profile
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.video import GOAL, ROBOT, SCAN, WALL
from ddpg_nav.worlds.drawing import UNSEEN

_VIEW_SHARE = 1.25  # Of the enclosing radius, from the axle to the picture's edge.


def draw_profile(profile: Profile) -> bytes:
    """Return the picture as a PNG."""
    robot = profile.robot
    figure = Figure(figsize=(10, 6), layout="constrained")
    above, side = figure.subplots(1, 2, sharex=True)
    above.set(title="From above", xlabel="x, ahead (m)", ylabel="y, left (m)")
    side.set(title="From the right", xlabel="x, ahead (m)", ylabel="z (m)")
    if body := profile.body:
        for shape in body.shapes:
            for axes, points in ((above, shape.points[:, :2]), (side, shape.points[:, ::2])):
                axes.fill(*_ring(points), fc=UNSEEN, ec=WALL, lw=0.4, alpha=0.5, label="shapes")
        for lidar in profile.unused_lidars:
            above.plot(*lidar.pose[:2, 3], "x", color=SCAN, label="lidar left out")
    _draw_from_above(above, robot)
    _draw_from_side(side, robot)
    if nav2 := profile.nav2_footprint:
        above.plot(*_ring(nav2.points), "--", color=GOAL, label="Nav2's footprint")

    view_m = _VIEW_SHARE * max(robot.enclosing_radius_m, robot.height_m / 2)
    side.set(ylim=(robot.height_m / 2 - view_m, robot.height_m / 2 + view_m))
    above.set(xlim=(-view_m, view_m), ylim=(-view_m, view_m))
    for axes in (above, side):
        axes.set_box_aspect(1)  # Both have the same limits, so this keeps circles round.
    handles, labels = above.get_legend_handles_labels()
    legend = dict(zip(labels, handles, strict=True))
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=4, frameon=False)
    length_m, width_m = np.ptp(robot.corners, axis=0) + 2 * robot.radius_m
    size = f"{length_m:.2f} m long, {width_m:.2f} m wide, {robot.height_m:.2f} m high"
    figure.suptitle(f"{robot.name}: {size}", parse_math=False)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=90, metadata={"Software": "ddpg_nav"})
    return png.getvalue()


def _ring(points: Array) -> Array:
    """Return the x and the y around the hull of points (n, 2), as (2, corners + 1)."""
    return shapely.get_coordinates(convex_hull(points)).T


def _draw_from_above(axes: Axes, robot: Robot) -> None:
    disc = Circle((0, 0), robot.enclosing_radius_m, fill=False, ec=ROBOT, lw=2, label="footprint")
    axes.add_patch(disc)
    if not robot.radius_m:
        axes.plot(*_ring(robot.corners), color=ROBOT, lw=2, label="footprint")
        disc.set(lw=1, ls=":", label="enclosing disc")
    along_m = np.array([-1, 1]) * robot.wheel_radius_m
    for y_m in np.array([-0.5, 0.5]) * robot.wheel_separation_m:
        axes.plot(along_m, [y_m, y_m], color="black", lw=4, solid_capstyle="butt", label="wheels")
    axes.plot(0, 0, "+", color="black")
    for lidar in robot.lidars:
        _draw_lidar(axes, lidar, 0.2 * robot.enclosing_radius_m)


def _draw_lidar(axes: Axes, lidar: Lidar, heading_m: float) -> None:
    first_deg = math.degrees(lidar.yaw_rad + lidar.angle_min_rad)
    last_deg = first_deg + lidar.field_of_view_deg
    view = Wedge((lidar.x_m, lidar.y_m), lidar.range_max_m, first_deg, last_deg)
    view.set(width=lidar.range_max_m - lidar.range_min_m, color=SCAN, alpha=0.08, lw=0, zorder=0)
    view.set(label="what the lidar covers")
    axes.add_patch(view)
    label = ("camera" if lidar.is_camera else "lidar") + ", upside down" * lidar.upside_down
    axes.plot(lidar.x_m, lidar.y_m, "o", color=SCAN, label=label)
    heading = heading_m * np.array([np.cos(lidar.yaw_rad), np.sin(lidar.yaw_rad)])
    axes.plot([lidar.x_m, lidar.x_m + heading[0]], [lidar.y_m, lidar.y_m + heading[1]], color=SCAN)


def _draw_from_side(axes: Axes, robot: Robot) -> None:
    box = shapely.box(-robot.tail_m, 0, robot.nose_m, robot.height_m)
    axes.plot(*box.exterior.xy, color=ROBOT, lw=2)
    axes.add_patch(Circle((0, robot.wheel_radius_m), robot.wheel_radius_m, fill=False, lw=2))
    axes.axhline(0, color=WALL, lw=1)
    for lidar in robot.lidars:
        if lidar.is_cloud:  # Its view is drawn as if it looked straight ahead or straight back.
            edges_rad = np.radians([lidar.lowest_deg, lidar.highest_deg]) - lidar.pitch_rad
            ahead = math.copysign(1, math.cos(lidar.middle_rad))
            x_m = lidar.x_m + ahead * lidar.range_max_m * np.append(0, np.cos(edges_rad))
            z_m = lidar.z_m + lidar.range_max_m * np.append(0, np.sin(edges_rad))
            axes.fill(x_m, z_m, color=SCAN, alpha=0.08, lw=0)
        else:
            axes.axhline(lidar.z_m, color=SCAN, lw=1, alpha=0.5)
        axes.plot(lidar.x_m, lidar.z_m, "o", color=SCAN)
