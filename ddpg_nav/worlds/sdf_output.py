"""A scene as SDF models for Gazebo. Everything is built as elements, so names stay text."""

import copy
import os
import xml.etree.ElementTree as ET
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ddpg_nav.common import Array
from ddpg_nav.worlds.scene import Scene
from ddpg_nav.worlds.sdf_poses import pose_in, set_pose
from ddpg_nav.worlds.sdf_shapes import orbit_of

WALL_HEIGHT_M = 0.5
OBSTACLE_MASK = 1  # Two shapes collide only if their masks share a bit.
_SURFACE = {"contact": {"collide_bitmask": OBSTACLE_MASK}}
GREY = (0.55, 0.58, 0.62, 1)


def element(tag: str, content: Any) -> ET.Element:
    """XML from a mapping: `@key` is an attribute, a list repeats its tag, a tuple is one text."""
    made = ET.Element(tag)
    if not isinstance(content, Mapping):
        made.text = " ".join(map(str, content)) if isinstance(content, tuple) else str(content)
        return made
    for key, value in content.items():
        if key.startswith("@"):
            made.set(key[1:], str(value))
        else:
            made.extend(
                element(key, item) for item in (value if isinstance(value, list) else [value])
            )
    return made


def document(content: ET.Element) -> str:
    root = ET.Element("sdf", version="1.9")
    root.append(content)
    return ET.tostring(root, encoding="unicode")


def painted(shape: Mapping[str, Any], colour: tuple[float, ...]) -> dict[str, Any]:
    """A collision's content as that of a visual."""
    return {
        **shape,
        "@name": f"{shape['@name']}_look",
        "material": {"ambient": colour, "diffuse": colour},
    }


@dataclass(frozen=True)
class MovingModel:
    model: ET.Element
    start: Array  # 4 by 4
    orbit: tuple[float, float, float]

    def pose_at(self, time_s: float) -> Array:
        x, y, rate_radps = self.orbit
        cos, sin = np.cos(rate_radps * time_s), np.sin(rate_radps * time_s)
        turn = np.eye(4)
        turn[:2, :2] = [[cos, -sin], [sin, cos]]
        turn[:2, 3] = (x, y) - turn[:2, :2] @ (x, y)
        return turn @ self.start


def scene_models(scene: Scene, name: str) -> tuple[ET.Element, list[MovingModel]]:
    """One static model that holds all that stands still, and a model for each moving obstacle."""
    if scene.sdf is None:
        return _generated(scene, name), []
    still, moving = element("model", {"@name": name, "static": "true"}), []
    for index, original in enumerate(scene.sdf.findall("model")):
        model, pose = copy.deepcopy(original), pose_in(scene.sdf, original, np.eye(4))
        set_pose(model, pose)
        _keep_to_this_machine(model)
        plugin = model.find("plugin")
        orbit = None if plugin is None else orbit_of(plugin, pose)
        model.set("name", f"{name}_{index}")
        for part in list(model.iter("model")):
            part[:] = [child for child in part if child.tag != "static"]
            part.append(element("static", "false" if orbit else "true"))
        for collision in list(model.iter("collision")):
            collision[:] = [child for child in collision if child.tag != "surface"]
            collision.append(element("surface", _SURFACE))
        if orbit:
            moving.append(MovingModel(model, pose, orbit))
        else:
            still.append(model)
    return still, moving


def _keep_to_this_machine(model: ET.Element) -> None:
    """Take out all that Gazebo would download or fail to find, and the world's own sensors."""
    for parent in list(model.iter()):
        for child in list(parent):
            mesh = child.findtext("geometry/mesh/uri")
            absent = mesh is not None and not os.path.isfile(mesh)
            unread = any(
                child.find(f"geometry/{tag}") is not None for tag in ("plane", "heightmap")
            )
            if (
                absent
                or unread
                or child.tag in ("pbr", "script", "sensor", "particle_emitter", "projector")
            ):
                parent.remove(child)


def _generated(scene: Scene, name: str) -> ET.Element:
    """Generated scenes hold only rectangles and circles."""
    shapes = []
    for corners, _ in scene.polygons:
        along, across = corners[1] - corners[0], corners[2] - corners[1]
        size = (np.hypot(*along), np.hypot(*across), WALL_HEIGHT_M)
        shapes.append(
            (*corners.mean(axis=0), np.arctan2(along[1], along[0]), {"box": {"size": size}})
        )
    for x, y, radius, _ in scene.circles:
        shapes.append((x, y, 0, {"cylinder": {"radius": radius, "length": WALL_HEIGHT_M}}))
    collisions = [
        {
            "@name": f"shape_{index}",
            "pose": (x, y, WALL_HEIGHT_M / 2, 0, 0, yaw),
            "geometry": geometry,
        }
        for index, (x, y, yaw, geometry) in enumerate(shapes)
    ]
    link = {
        "@name": "body",
        "collision": [shape | {"surface": _SURFACE} for shape in collisions],
        "visual": [painted(shape, GREY) for shape in collisions],
    }
    return element("model", {"@name": name, "static": "true", "link": link})
