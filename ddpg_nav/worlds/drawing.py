"""Draws a scene with Matplotlib."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, PathPatch
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from ddpg_nav.util.arrays import Array
from ddpg_nav.util.video import MOVER, PERSON, WALL
from ddpg_nav.worlds.formats.nav2_map import Nav2Map
from ddpg_nav.worlds.scene import SEEN, Scene

UNSEEN = "#c3c8d0"  # The colour of shapes that the lidar passes over or under.


def draw_scene(axes: Axes, scene: Scene, clock_s: float = 0.0) -> None:
    """Draw walls dark, what the lidar cannot see pale, and moving obstacles on dotted paths."""
    shapes = [(Path(np.vstack([ring, ring[:1]]), closed=True), f) for ring, f in scene.polygons]
    shapes += [(Path.circle((x, y), radius), int(flags)) for x, y, radius, flags in scene.circles]
    for seen, colour in ((0, UNSEEN), (SEEN, WALL)):
        # One path for all, which lets a clockwise ring cut a hole in another.
        path = Path.make_compound_path(*(ring for ring, flags in shapes if flags & SEEN == seen))
        axes.add_artist(PathPatch(path, color=colour, linewidth=0.3))
    axes.update_datalim(np.reshape(scene.bounds, (2, 2)))
    orbit_centres = scene.movers[:, 4:6]
    for (x, y, radius, _), centre in zip(scene.movers_at(clock_s), orbit_centres, strict=True):
        axes.add_patch(Circle((x, y), radius, color=MOVER))
        orbit_m = np.hypot(*(centre - (x, y)))
        axes.add_patch(Circle(tuple(centre), orbit_m, fill=False, color=MOVER, linestyle=":"))
    axes.autoscale_view()
    axes.set_aspect("equal")


def draw_speed_masks(axes: Axes, masks: list[Nav2Map], top_mps: float) -> None:
    """Colour the zones of masks whose values are in m/s, and add a colour bar."""
    axes.autoscale(False)  # A mask may reach far beyond the floor.
    for mask in masks:
        x, y, yaw = mask.origin
        length_m, width_m = mask.resolution_m * np.array(mask.values.shape)
        image = axes.imshow(mask.values.T, "plasma", origin="lower", interpolation="nearest")
        image.set(extent=(0, length_m, 0, width_m), clim=(0, top_mps), alpha=0.6)
        image.set_transform(Affine2D().rotate(yaw).translate(x, y) + axes.transData)
    axes.figure.colorbar(image, ax=axes, label="speed limit (m/s)", shrink=0.6)


def draw_people(axes: Axes, now: Array, trails: list[Array]) -> None:
    """Draw people as discs, and dots where they are at other times. All is as `Tracks.at` gives."""
    dots = np.concatenate([now, *trails])
    dots = dots[dots[:, 4] > 0]
    axes.plot(*dots[:, :2].T, ".", color=MOVER, markersize=1.5, scalex=False, scaley=False)
    for x, y, _, _, radius_m in now[now[:, 4] > 0]:
        axes.add_artist(Circle((x, y), radius_m, color=PERSON))
