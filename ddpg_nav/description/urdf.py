"""A URDF's links and joints, with each link's pose and shapes while all joints are at zero."""

import re
import xml.etree.ElementTree as ET
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from ddpg_nav.config.robot import LARGEST_ANGLE_RAD
from ddpg_nav.description.packages import find_file, why_missing
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.worlds.formats.convex_shapes import CONVEX, surface_points
from ddpg_nav.worlds.formats.mesh_files import SUFFIXES, read_mesh
from ddpg_nav.worlds.formats.sdf_poses import parse_numbers, transformed

_BASE_LINKS = ("base_footprint", "base_link")
_BASE_ENDING = re.compile(r"base_(footprint|link)$")  # A robot in a fleet has a prefix before it.


class Shape(NamedTuple):
    """One shape of a link, as points (n, 3) in metres whose convex hull holds it."""

    link: str
    points: Array
    is_visual: bool
    is_mesh: bool  # Each three points in a row are then one of its triangles.


class _LeftOutError(Exception):
    """A shape that we cannot have. The message says why."""


class Urdf:
    """A robot's description. Poses are 4 by 4 transforms, from `base_link` until they are moved."""

    def __init__(self, root: ET.Element, file: Path) -> None:
        """Meshes are sought from `file`. A fault raises a `UserError` that does not name it."""
        if root.tag != "robot":
            raise UserError(f"it is not a URDF: it begins with <{root.tag}>, and not <robot>")
        self.root, self.file = root, file
        self.links, self.joints = _by_name(root, "link"), _by_name(root, "joint")
        self._root_link, self._from_root = self._tree()
        self.base_link = self._base_link()
        poses = {self._root_link: np.eye(4)}
        for joint in self._from_root:
            origin = _origin_of(joint, joint.get("name", ""))
            poses[self.child_of(joint)] = poses[self.parent_of(joint)] @ origin
        to_base = np.linalg.inv(poses[self.base_link])
        self.poses = {link: to_base @ pose for link, pose in poses.items()}
        self.left_out: dict[str, list[str]] = {}  # The links that lack a shape, by the reason.
        self.shapes_of = {link: list(self._read_shapes(link)) for link in self.links}

    @property
    def shapes(self) -> list[Shape]:
        """The shapes of all the links."""
        return [shape for shapes in self.shapes_of.values() for shape in shapes]

    def move_origin(self, origin: Array) -> None:
        """From now on, give poses and shapes from this x, y and z."""
        for link, pose in self.poses.items():
            pose[:3, 3] -= origin
            for shape in self.shapes_of[link]:
                shape.points[:] -= origin

    @property
    def mass_kg(self) -> float:
        """The sum of the links' masses."""
        return sum(
            attribute(link.find("inertial/mass"), "value", [0.0], name)[0]
            for name, link in self.links.items()
        )

    @staticmethod
    def child_of(joint: ET.Element) -> str:
        """Return the name of the link that a joint moves."""
        return _link_of(joint, "child")

    @staticmethod
    def parent_of(joint: ET.Element) -> str:
        """Return the name of the link that a joint is mounted on."""
        return _link_of(joint, "parent")

    def nearest_joints(self, counts: Callable[[ET.Element], bool]) -> dict[str, ET.Element]:
        """Return, for each link that has one above it, the nearest of the joints that count."""
        nearest: dict[str, ET.Element] = {}
        for joint in self._from_root:
            if counts(joint):
                nearest[self.child_of(joint)] = joint
            elif self.parent_of(joint) in nearest:
                nearest[self.child_of(joint)] = nearest[self.parent_of(joint)]
        return nearest

    def carried(self, links: set[str]) -> Counter[str]:
        """Count, for each link, how many of these links are below it."""
        below: Counter[str] = Counter()
        for joint in reversed(self._from_root):
            child = self.child_of(joint)
            below[self.parent_of(joint)] += below[child] + (child in links)
        return below

    def axis_of(self, joint: ET.Element) -> Array:
        """Return a joint's axis as a unit vector, in the frame of the base link."""
        axis = attribute(joint.find("axis"), "xyz", [1.0, 0.0, 0.0], joint.get("name", ""))
        return self.poses[self.child_of(joint)][:3, :3] @ axis / (np.linalg.norm(axis) or 1)

    def link_of_frame(self, frame: str) -> str | None:
        """Return the link that a TF frame stands for. The frame may have a robot's prefix."""
        names = (frame.lstrip("/"), frame.rpartition("/")[2])
        return next((name for name in names if name in self.links), None)

    def pose_of_frame(self, frame: str) -> Array:
        """Return the pose of a TF frame, or that of the base link if there is no such link."""
        return self.poses[self.link_of_frame(frame) or self.base_link]

    def _tree(self) -> tuple[str, list[ET.Element]]:
        """Return the root link, and the joints in an order that has each after those above it."""
        if not self.links:
            raise UserError(
                "it has no links. If it only defines macros, give the file that uses them"
            )
        above: dict[str, str] = {}
        below = defaultdict(list)
        for name, joint in self.joints.items():
            parent, child = self.parent_of(joint), self.child_of(joint)
            for link in (parent, child):
                if link not in self.links:
                    raise UserError(f"the joint {name} names the link '{link}', which is not there")
            if above.setdefault(child, name) != name:
                raise UserError(f"the link {child} is the child of both {above[child]} and {name}")
            below[parent].append(joint)
        roots = [link for link in self.links if link not in above]
        if len(roots) > 1:
            raise UserError(f"no joint connects the links {roots[0]} and {roots[1]}")
        joints = below.pop(roots[0], []) if roots else []
        for joint in joints:  # The list grows while it is walked.
            joints.extend(below.pop(self.child_of(joint), []))
        if below:
            raise UserError(f"its joints form a loop, at or above the link {next(iter(below))}")
        return roots[0], joints

    def _base_link(self) -> str:
        """Return the base that carries the wheels. An arm or a camera may have a base link too."""
        kinds = {self.child_of(joint): joint.get("type") for joint in self._from_root}
        ends = kinds.keys() - set(map(self.parent_of, self._from_root))
        wheels = {link for link in kinds if "wheel" in link.lower()}
        wheels = wheels or {link for link in ends if kinds[link] == "continuous"}
        wheels_below = self.carried(wheels)
        named = [link for link in (self._root_link, *kinds) if _BASE_ENDING.search(link)]
        carriers = [link for link in named if 2 * wheels_below[link] > len(wheels)]
        # A base link may also be a bare frame beside the chassis, unlike that of an arm.
        moving_below = self.carried({link for link in kinds if kinds[link] != "fixed"})
        frames = [link for link in _BASE_LINKS if link in self.links and not moving_below[link]]
        plain = [link for link in carriers if link in _BASE_LINKS]
        base = (plain or carriers[::-1] or frames or [self._root_link])[0]
        on_the_floor = _BASE_ENDING.sub("base_footprint", base)
        return on_the_floor if on_the_floor in self.links else base

    def _read_shapes(self, link: str) -> Iterator[Shape]:
        """A bumper or a cover often has only a visual, and the real robot has it all the same."""
        for part in self.links[link].findall("collision") or self.links[link].findall("visual"):
            pose = self.poses[link] @ _origin_of(part, link)
            tags = part.findall("geometry/*")
            if not tags and part.tag == "collision":
                raise UserError(f"a <collision> of {link} has no shape inside a <geometry>")
            # Other tags stray in beside the shape, and ROS passes over them.
            for geometry in [tag for tag in tags if tag.tag in (*CONVEX, "mesh")] or tags[:1]:
                try:
                    points = transformed(self._points_of(geometry, link), pose)
                    yield Shape(link, points, part.tag == "visual", geometry.tag == "mesh")
                except _LeftOutError as reason:
                    self.left_out.setdefault(str(reason), []).append(link)

    def _points_of(self, geometry: ET.Element, link: str) -> Array:
        if geometry.tag == "mesh":
            scale = attribute(geometry, "scale", [1.0] * 3, link)
            return self._mesh_points(geometry.get("filename", "").strip()) * scale
        if geometry.tag not in CONVEX:
            raise _LeftOutError(f"a <{geometry.tag}> is not read")
        needed = {"box": ["size"], "sphere": ["radius"], "ellipsoid": ["radii"]}
        # SDF has the same shapes, with child elements in place of attributes.
        shape = ET.Element(geometry.tag, name=link)
        for name in needed.get(geometry.tag, ["radius", "length"]):
            if not geometry.get(name, "").strip():
                raise UserError(f"the {geometry.tag} of {link} has no {name}")
            ET.SubElement(shape, name).text = geometry.get(name)
        return surface_points(shape)

    def _mesh_points(self, uri: str) -> Array:
        path = find_file(uri, self.file)
        if not path:
            raise _LeftOutError(why_missing(uri, self.file))
        if path.suffix.lower() not in SUFFIXES:
            raise _LeftOutError(f"{path.name} is not DAE, STL or OBJ. Convert it to one of those")
        try:
            return np.vstack([triangles.reshape(-1, 3) for _, triangles in read_mesh(path)])
        except UserError as error:
            raise _LeftOutError(str(error)) from error


def attribute(
    element: ET.Element | None, name: str, default: list[float], owner: str
) -> list[float]:
    """Return the numbers in an attribute. `owner` is the link or joint that an error names."""
    if element is None:
        return default
    return parse_numbers(element.get(name), default, f"{name} in <{element.tag}> of {owner}")


def _by_name(root: ET.Element, tag: str) -> dict[str, ET.Element]:
    elements: dict[str, ET.Element] = {}
    for element in root.findall(tag):
        name = element.get("name", "")
        if elements.setdefault(name, element) is not element:
            raise UserError(f"two {tag}s are named '{name}'. Give each a name of its own")
    return elements


def _link_of(joint: ET.Element, end: str) -> str:
    element = joint.find(end)
    return "" if element is None else element.get("link", "")


def _origin_of(element: ET.Element, owner: str) -> Array:
    origin, pose = element.find("origin"), np.eye(4)
    pose[:3, 3] = attribute(origin, "xyz", [0.0] * 3, owner)
    pose[:3, :3] = _rotation_of(origin, owner).as_matrix()
    return pose


def _rotation_of(origin: ET.Element | None, owner: str) -> Rotation:
    if origin is not None and "quat_xyzw" in origin.attrib:  # As URDF 1.1 allows.
        quaternion = attribute(origin, "quat_xyzw", [0.0] * 4, owner)
        if "rpy" in origin.attrib or not np.linalg.norm(quaternion):
            raise UserError(
                f"the <origin> of {owner} needs rpy or a quat_xyzw of length 1, not both"
            )
        return Rotation.from_quat(quaternion)
    angles_rad = attribute(origin, "rpy", [0.0] * 3, owner)
    largest = max(angles_rad, key=abs)
    if abs(largest) > LARGEST_ANGLE_RAD:
        raise UserError(f"rpy in <origin> of {owner} has {largest:g}. Give radians, not degrees")
    return Rotation.from_euler("xyz", angles_rad)
