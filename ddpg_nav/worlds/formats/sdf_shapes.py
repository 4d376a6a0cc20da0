"""Flattens an SDF world's collision shapes into the scene that one robot meets."""

import copy
import math
import os
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from ddpg_nav.config.robot import Robot
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.frames import to_local
from ddpg_nav.worlds.formats import convex_shapes, mesh_shapes, sdf_scripts
from ddpg_nav.worlds.formats.floor_height import STEP_HEIGHT_M, drops_in, floor_height_m
from ddpg_nav.worlds.formats.mesh_files import SUFFIXES, read_mesh
from ddpg_nav.worlds.formats.sdf_poses import is_true, numbers, pose_in, transformed
from ddpg_nav.worlds.formats.sdf_uris import how_to_get
from ddpg_nav.worlds.people.paths import TimedPath, with_headings
from ddpg_nav.worlds.people.tracks import OUT_OF_STEP_RAD
from ddpg_nav.worlds.scene import BOTH, SEEN, SOLID, Scene
from ddpg_nav.worlds.world import ReadLog

_LEVEL_COSINE = 0.999  # A plane whose normal is this near to vertical is level.
# A simulated cloud shows a shape in layers of this height, with points this far apart.
_LAYER_M = 0.1
_POINT_SPACING_M = 0.025

_Outline = tuple[Array, int]  # A polygon's corners, or a circle's x, y and radius; then flags.


class _LeftOutError(Exception):
    """A shape that is sound, but that we cannot have. The message says why, and what to do."""


@dataclass(frozen=True)
class _Collision:
    """One collision shape, placed in the world."""

    shape: ET.Element
    pose: Array  # 4 by 4.
    triangles: Array  # Shape (triangles, 3, 3). For a convex shape, those of its bounding box.

    def outlines(self, low_m: float, high_m: float) -> list[Array]:
        if self.shape.tag not in convex_shapes.CONVEX:
            return mesh_shapes.outlines_between(self.triangles, low_m, high_m)
        outline = convex_shapes.outline_between(self.shape, self.pose, low_m, high_m)
        return [] if outline is None else [outline]


def slice_world(world: ET.Element, robot: Robot, path: Path, log: ReadLog) -> Scene:
    """Return what the robot meets from the floor: at its lidar's height, and up to its own.

    A model whose motion we cannot follow loses its plugin, so it stands still in Gazebo too.
    Actors and scripted models become paths, and are taken out of `world`.
    """
    scripted = [part for part in world if _is_scripted(part)]
    collisions, orbits = {}, {}
    for model in world.findall("model"):
        if model in scripted:
            continue
        with _naming_faults(model, path):
            pose = pose_in(world, model, np.eye(4))
            collisions[model] = list(_collisions(model, pose, log))
            if (plugin := model.find("plugin")) is not None:
                orbits[model] = orbit_of(plugin, pose)
    everything = [collision for found in collisions.values() for collision in found]
    triangles = np.vstack([np.zeros((0, 3, 3)), *(each.triangles for each in everything)])
    planes_m = [each.pose[2, 3] for each in everything if each.shape.tag == "plane"]
    floor_m = floor_height_m(triangles, planes_m, robot.height_m)
    ground_m = max((z_m for z_m in planes_m if z_m <= floor_m + STEP_HEIGHT_M), default=-np.inf)
    # With no ground plane, a world's slab may be only a patch of a floor that it leaves out.
    drops = drops_in(triangles, floor_m, ground_m) if planes_m else []

    paths: list[TimedPath] = []
    for part in scripted:
        with _naming_faults(part, path):
            gait = OUT_OF_STEP_RAD * len(paths) % math.tau
            paths += _paths(part, pose_in(world, part, np.eye(4)), gait, robot, floor_m, log)
    for part in scripted:  # Other poses may be relative to it, so a frame takes its place.
        part.tag = "frame"

    still: list[_Outline] = [(ring, SOLID) for ring in drops]
    off_plane = [np.zeros((0, 3)), *(_along(ring, 0.0) for ring in drops)]
    movers = []
    for model, found in collisions.items():
        name, orbit = model.get("name"), orbits.get(model)
        outlines = [outline for one in found for outline in _flatten(one, robot, floor_m)]
        if model.find(".//visual") is not None and model.find(".//collision") is None:
            log.warnings.append(f"'{name}' is left out: it has visuals, but no collision shape.")
        if orbit and all(outline.ndim == 1 for outline, _ in outlines):
            movers += [(*circle, flags, *orbit) for circle, flags in outlines]
            continue
        if model in orbits:
            model[:] = [child for child in model if child.tag != "plugin"]
            log.warnings.append(
                f"'{name}' stands still: only round obstacles on circular paths move."
            )
        still += outlines
        if robot.has_clouds:
            off_plane += [points for one in found for points in _layers(one, robot, floor_m)]
    circles = [(*outline, flags) for outline, flags in still if outline.ndim == 1]
    return Scene(
        polygons=[(outline, flags) for outline, flags in still if outline.ndim == 2],
        circles=np.array(circles, float).reshape(-1, 4),
        movers=np.array(movers, float).reshape(-1, 7),
        sdf=world,
        floor_height_m=floor_m,
        paths=tuple(paths),
        off_plane=np.vstack(off_plane if robot.has_clouds else off_plane[:1]),
        ground_m=ground_m - floor_m if drops else 0.0,
    )


def _is_scripted(part: ET.Element) -> bool:
    return part.tag == "actor" or any(map(sdf_scripts.is_follower, part.findall("plugin")))


def _paths(
    part: ET.Element, pose: Array, gait: float, robot: Robot, floor_m: float, log: ReadLog
) -> list[TimedPath]:
    """Return the path of an actor who is a person, or those of the discs that cover a thing."""
    name = part.get("name")
    if part.tag == "actor":
        script, pose = sdf_scripts.actor_script(part, pose)
        if part.find("skin") is not None or part.find("link/*/geometry") is None:
            points = with_headings(script.times_s, script.points[:, :2])
            return [replace(script, points=points, gait=gait)]
        if part.find(".//collision") is None:  # As is usual for an actor.
            part = copy.deepcopy(part)
            for visual in part.iter("visual"):
                visual.tag = "collision"
    else:
        plugin = next(filter(sdf_scripts.is_follower, part.findall("plugin")))
        script = sdf_scripts.follower_script(plugin, pose)
        log.warnings.append(
            f"'{name}' follows its waypoints at {sdf_scripts.FOLLOWER_MPS} m/s, whatever its force."
        )
    outlines = [o for one in _collisions(part, pose, log) for o in _flatten(one, robot, floor_m)]
    discs = sdf_scripts.covering_discs(outlines)
    if not len(discs):
        log.warnings.append(f"'{name}' is left out: it starts with no shape at the robot's height.")
    elif any(outline.ndim == 2 for outline, _ in outlines):
        log.warnings.append(
            f"'{name}' is not round, so it moves as {len(discs)} disc(s) that cover it."
        )
    discs[:, :2] = to_local(script.points[0], discs[:, :2])
    return sdf_scripts.disc_paths(script, discs)


def placed_parts(model: ET.Element, pose: Array, tag: str) -> Iterator[tuple[ET.Element, Array]]:
    """Yield each `collision` or `visual` of a model at `pose`, and its pose in the same frame."""
    for link in model.findall("link"):
        link_pose = pose_in(model, link, np.eye(4))
        for part in link.findall(tag):
            yield part, pose @ pose_in(model, part, link_pose)
    for nested in model.findall("model"):
        yield from placed_parts(nested, pose @ pose_in(model, nested, np.eye(4)), tag)


def orbit_of(plugin: ET.Element, pose: Array) -> tuple[float, float, float] | None:
    """Return x, y and rad/s of the circle that a VelocityControl plugin drives, if it is one."""
    linear = pose[:3, :3] @ numbers(plugin, "initial_linear", [0.0] * 3)
    angular = pose[:3, :3] @ numbers(plugin, "initial_angular", [0.0] * 3)
    if abs(angular[2]) < 1e-6 or not np.allclose([linear[2], *angular[:2]], 0):
        return None
    return pose[0, 3] - linear[1] / angular[2], pose[1, 3] + linear[0] / angular[2], angular[2]


@contextmanager
def _naming_faults(model: ET.Element, path: Path) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{path}: in the {model.tag} '{model.get('name')}', {error}.") from error


def _collisions(model: ET.Element, model_pose: Array, log: ReadLog) -> Iterator[_Collision]:
    for collision, pose in placed_parts(model, model_pose, "collision"):
        for geometry in collision.findall("geometry"):
            shape = geometry.find("*")
            if shape is None or shape.tag == "empty":
                continue
            try:
                yield _Collision(shape, pose, transformed(_triangles(geometry, shape, pose), pose))
            except _LeftOutError as reason:
                log.leave_out(f"A {shape.tag} in '{model.get('name')}'", str(reason))


def _flatten(collision: _Collision, robot: Robot, floor_m: float) -> list[_Outline]:
    lidar_m = floor_m + robot.lidar.z_m
    seen = collision.outlines(lidar_m, lidar_m)
    solid = collision.outlines(floor_m + STEP_HEIGHT_M, floor_m + robot.height_m)
    if len(seen) == len(solid) and all(map(_same, seen, solid)):
        return [(outline, BOTH) for outline in solid]
    return [(outline, SEEN) for outline in seen] + [(outline, SOLID) for outline in solid]


def _layers(collision: _Collision, robot: Robot, floor_m: float) -> Iterator[Array]:
    """Yield points (n, 3) around each layer of a shape, unless the lidar sees all of it."""
    if all(flags == BOTH for _, flags in _flatten(collision, robot, floor_m)):
        return
    heights_m = collision.triangles[..., 2] - floor_m
    for low_m in np.arange(STEP_HEIGHT_M, robot.height_m, _LAYER_M):
        high_m = min(low_m + _LAYER_M, robot.height_m)
        z_m = np.clip((low_m + high_m) / 2, heights_m.min(), heights_m.max())
        for outline in collision.outlines(floor_m + low_m, floor_m + high_m):
            yield _along(outline, z_m)


def _along(outline: Array, z_m: float) -> Array:
    """Return points (n, 3) at this height, close together along a ring or around a circle."""
    if outline.ndim == 1:
        outline = shapely.get_coordinates(shapely.Point(outline[:2]).buffer(outline[2]))
    places = shapely.get_coordinates(shapely.LinearRing(outline).segmentize(_POINT_SPACING_M))
    return np.column_stack([places, np.full(len(places), z_m)])


def _same(one: Array, other: Array) -> bool:
    return one.shape == other.shape and np.allclose(np.sort(one, 0), np.sort(other, 0), atol=1e-6)


def _triangles(geometry: ET.Element, shape: ET.Element, pose: Array) -> Array:
    """A shape's faces in its own frame. A ground plane has none."""
    if shape.tag in convex_shapes.CONVEX:
        return convex_shapes.bounding_box(shape)
    if shape.tag == "mesh":
        return _mesh_triangles(shape)
    if shape.tag == "plane":
        normal = pose[:3, :3] @ numbers(shape, "normal", [0.0, 0.0, 1.0])
        if normal[2] >= _LEVEL_COSINE * np.linalg.norm(normal):
            return np.zeros((0, 3, 3))
        raise _LeftOutError("only a ground plane is read. Put a box in its place")
    if shape.tag == "polyline":
        rings = [
            np.array([numbers(point, ".", [0.0] * 2) for point in polyline.findall("point")])
            for polyline in geometry.findall("polyline")
        ]
        if min(map(len, rings)) < 3:
            raise UserError("a polyline has fewer than three points")
        (height_m,) = numbers(shape, "height", [1.0])
        return mesh_shapes.prism(rings, height_m)
    raise _LeftOutError("that shape is not read. Put a mesh in its place")


def _mesh_triangles(shape: ET.Element) -> Array:
    uri = shape.findtext("uri") or ""
    if not os.path.isfile(uri):
        raise _LeftOutError(f"'{uri}' was not found, as {how_to_get(uri)}")
    if Path(uri).suffix.lower() not in SUFFIXES:
        raise _LeftOutError(f"'{uri}' is not DAE, STL or OBJ. Convert it to one of those")
    wanted = (shape.findtext("submesh/name") or "").strip()
    parts = [triangles for name, triangles in read_mesh(Path(uri)) if wanted in ("", name)]
    if not parts:
        raise _LeftOutError(f"'{uri}' has no submesh '{wanted}'. Correct the name")
    triangles = np.vstack(parts)
    if wanted and is_true(shape.findtext("submesh/center")):
        triangles -= (triangles.min(axis=(0, 1)) + triangles.max(axis=(0, 1))) / 2
    scale = numbers(shape, "scale", [1.0] * 3)
    if np.prod(scale) < 0:  # A mirror turns faces inside out.
        triangles = triangles[:, ::-1]
    return triangles * scale
