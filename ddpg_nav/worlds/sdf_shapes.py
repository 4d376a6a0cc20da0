"""Flattens an SDF world's collision shapes into the scene that one robot meets."""

import itertools
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shapely

from ddpg_nav.common import Array, UserError
from ddpg_nav.config.robot import Robot
from ddpg_nav.worlds.scene import BOTH, SEEN, SOLID, Scene
from ddpg_nav.worlds.sdf_poses import numbers, pose_in

STEP_HEIGHT_M = 0.02  # Anything lower is floor.
_CUBE = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))
_RIM = np.linspace(0, 2 * np.pi, 32, endpoint=False)
_CAN = np.array([(np.cos(angle), np.sin(angle), z) for angle in _RIM for z in (-0.5, 0.5)])

_Shape = tuple[Array, int]  # A polygon's corners, or a circle's x, y and radius; then flags.


def slice_world(world: ET.Element, robot: Robot, path: Path, warnings: list[str]) -> Scene:
    """The lidar sees the slice at its height; the body hits all up to the robot's.

    A model whose motion we cannot follow loses its plugin, so it stands still in Gazebo too.
    """
    still: list[_Shape] = []
    movers = []
    for model in world.findall("model"):
        name = model.get("name")
        try:
            pose = pose_in(world, model, np.eye(4))
            shapes = [
                shape
                for collision, placed in placed_parts(model, pose, "collision")
                for geometry in collision.findall("geometry/*")
                for shape in _flatten(geometry, placed, robot, f"'{name}'", warnings)
            ]
            plugin = model.find("plugin")
            orbit = None if plugin is None else orbit_of(plugin, pose)
        except UserError as error:
            raise UserError(f"{path}: in the model '{name}', {error}.") from error
        if orbit and all(outline.ndim == 1 for outline, _ in shapes):
            movers += [(*circle, flags, *orbit) for circle, flags in shapes]
            continue
        if plugin is not None:
            model.remove(plugin)
            warnings.append(f"'{name}' stands still: only round obstacles on circular paths move.")
        still += shapes
    circles = [(*outline, flags) for outline, flags in still if outline.ndim == 1]
    return Scene(
        [shape for shape in still if shape[0].ndim == 2],
        np.array(circles, float).reshape(-1, 4),
        np.array(movers, float).reshape(-1, 7),
        world,
    )


def placed_parts(model: ET.Element, pose: Array, tag: str) -> Iterator[tuple[ET.Element, Array]]:
    """Each `collision` or `visual` of a model at `pose`, with its own pose in the same frame."""
    for link in model.findall("link"):
        link_pose = pose_in(model, link, np.eye(4))
        for part in link.findall(tag):
            yield part, pose @ pose_in(model, part, link_pose)
    for nested in model.findall("model"):
        yield from placed_parts(nested, pose @ pose_in(model, nested, np.eye(4)), tag)


def orbit_of(plugin: ET.Element, pose: Array) -> tuple[float, float, float] | None:
    """The centre and rate of the circle that a constant velocity in the model's frame drives."""
    linear = pose[:3, :3] @ numbers(plugin, "initial_linear", [0.0] * 3)
    angular = pose[:3, :3] @ numbers(plugin, "initial_angular", [0.0] * 3)
    if abs(angular[2]) < 1e-6 or not np.allclose([linear[2], *angular[:2]], 0):
        return None
    return pose[0, 3] - linear[1] / angular[2], pose[1, 3] + linear[0] / angular[2], angular[2]


def _flatten(
    geometry: ET.Element, pose: Array, robot: Robot, name: str, warnings: list[str]
) -> list[_Shape]:
    if geometry.tag not in ("box", "cylinder", "sphere"):
        if geometry.tag != "empty" and not (geometry.tag == "plane" and pose[2, 2] > 0.999):
            warnings.append(f"A {geometry.tag} in {name} is left out: that shape is not read.")
        return []
    beams_m = robot.lidar.z_m
    seen = _between(geometry, pose, beams_m, beams_m)
    solid = _between(geometry, pose, STEP_HEIGHT_M, robot.height_m)
    if seen is not None and solid is not None and _same(seen, solid):
        return [(solid, BOTH)]
    return [(shape, flags) for shape, flags in ((seen, SEEN), (solid, SOLID)) if shape is not None]


def _same(one: Array, other: Array) -> bool:
    return one.shape == other.shape and np.allclose(np.sort(one, 0), np.sort(other, 0), atol=1e-6)


def _between(geometry: ET.Element, pose: Array, low_m: float, high_m: float) -> Array | None:
    """The outline, from above, of the part of a shape that lies between two heights."""
    x, y, z = pose[:3, 3]
    if geometry.tag == "box":
        size = numbers(geometry, "size", [1.0] * 3)
    else:
        size = numbers(geometry, "radius", [1.0]) * 2 + numbers(geometry, "length", [1.0])
    if min(size) < 0:
        raise UserError(f"a {geometry.tag} has a negative size")
    if geometry.tag == "sphere":
        squared = size[0] ** 2 - (z - np.clip(z, low_m, high_m)) ** 2
        return np.array([x, y, np.sqrt(squared)]) if squared > 0 else None
    if geometry.tag == "cylinder" and abs(pose[2, 2]) > 0.99999:
        overlaps = z - size[2] / 2 <= high_m and z + size[2] / 2 >= low_m
        return np.array([x, y, size[0]]) if overlaps and size[0] > 0 else None

    corners = ((_CUBE if geometry.tag == "box" else _CAN) * size) @ pose[:3, :3].T + pose[:3, 3]
    points = [corners[(corners[:, 2] >= low_m) & (corners[:, 2] <= high_m)]]
    for height in {low_m, high_m}:
        # The shape is convex, so every line from a corner below to one above lies within it.
        below, above = corners[corners[:, 2] < height, None], corners[corners[:, 2] > height][None]
        share = (height - below[..., 2:]) / (above - below)[..., 2:]
        points.append((below + share * (above - below)).reshape(-1, 3))
    hull = shapely.multipoints(np.concatenate(points)[:, :2]).convex_hull.simplify(1e-6)
    if hull.area < 1e-10:
        return None
    ring = hull.exterior
    return np.array(ring.coords)[:-1][:: 1 if ring.is_ccw else -1].copy()
