"""A scene as SDF models for Gazebo. Everything is built as elements, so names stay text."""

import os
import xml.etree.ElementTree as ET
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ddpg_nav.common import Array
from ddpg_nav.worlds.scene import Scene
from ddpg_nav.worlds.sdf_poses import pose_in, set_pose
from ddpg_nav.worlds.sdf_shapes import orbit_of, placed_parts

WALL_HEIGHT_M = 0.5
OBSTACLE_MASK = 1  # Two shapes collide only if their masks share a bit.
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


def scene_models(scene: Scene, name: str, folder: Path) -> tuple[ET.Element, list[MovingModel]]:
    """One static model that holds all that stands still, and a model for each moving obstacle.

    None is nested, because Gazebo leaves the collisions of a nested model behind on removal.
    """
    if scene.sdf is None:
        return _rigid_model(name, _generated_parts(scene), static=True), []
    still, moving = [], []
    for index, model in enumerate(scene.sdf.findall("model")):
        pose, plugin = pose_in(scene.sdf, model, np.eye(4)), model.find("plugin")
        orbit = None if plugin is None else orbit_of(plugin, pose)
        if plugin is None or orbit is None:
            still += _own_parts(model, pose)
        else:
            mover = _rigid_model(f"{name}_{index}", _own_parts(model, np.eye(4)), static=False)
            mover.append(plugin)
            set_pose(mover, pose)
            moving.append(MovingModel(mover, pose, orbit))
    return _rigid_model(name, still, static=True), moving


def _rigid_model(name: str, parts: list[ET.Element], *, static: bool) -> ET.Element:
    link = element("link", {"@name": "body", "gravity": "false", "inertial": {"mass": 50}})
    for index, part in enumerate(parts):
        part.set("name", f"part_{index}")
        if part.tag == "collision":
            part.append(element("surface", {"contact": {"collide_bitmask": OBSTACLE_MASK}}))
        link.append(part)
    model = element("model", {"@name": name, "static": str(static).lower()})
    model.append(link)
    return model


def _own_parts(model: ET.Element, pose: Array) -> list[ET.Element]:
    """Its collisions and visuals, without anything that Gazebo would download or fail to find."""
    parts = []
    for tag in ("collision", "visual"):
        for original, placed in placed_parts(model, pose, tag):
            shape = original.find("geometry/*")
            if shape is None or shape.tag in ("plane", "heightmap", "image"):
                continue
            if shape.tag == "mesh" and not os.path.isfile(shape.findtext("uri") or ""):
                continue
            colours = {
                name: original.findtext(f"material/{name}") or GREY
                for name in ("ambient", "diffuse")
            }
            part = element(tag, {"material": colours} if tag == "visual" else {})
            part.extend(original.findall("geometry"))
            set_pose(part, placed)
            parts.append(part)
    return parts


def _generated_parts(scene: Scene) -> list[ET.Element]:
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
    looks = [element("visual", painted(shape, GREY)) for shape in collisions]
    return [element("collision", shape) for shape in collisions] + looks
