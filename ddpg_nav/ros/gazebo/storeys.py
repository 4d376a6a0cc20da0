"""Gives each robot in a modern Gazebo world a storey of its own, and sets the scene on it.

The storeys lie one above another, too far apart for robots to touch or see each other. So x, y
and yaw mean the same on each, whatever the size of a scene.

On the ground floor, Gazebo drives the moving obstacles. Its plugin for that searches all entities
at every step of physics, so on the other storeys they are put in place as people are.
"""

import copy
import xml.etree.ElementTree as ET

import numpy as np

from ddpg_nav.ros.gazebo.models import (
    GOAL,
    GROUND,
    ROBOT,
    STOREY_M,
    SceneModels,
    on_storey,
    pose_fields,
)
from ddpg_nav.ros.gazebo.modern import GazeboServer
from ddpg_nav.ros.gazebo.people import PeopleModels
from ddpg_nav.ros.gazebo.services import MODEL, Fields
from ddpg_nav.util.arrays import Array
from ddpg_nav.worlds.formats.sdf_output import document, element
from ddpg_nav.worlds.formats.sdf_poses import own_pose, planar_pose
from ddpg_nav.worlds.people.tracks import Tracks
from ddpg_nav.worlds.scene import Scene


def _visuals_only(mover: ET.Element) -> ET.Element:
    """Return a static model that a lidar sees. Contact with it is judged by the scene's shapes."""
    link = element("link", {"@name": "body"})
    link.extend(mover.findall("link/visual"))
    model = element("model", {"@name": mover.attrib["name"], "static": "true"})
    model.extend([*mover.findall("pose"), link])
    return model


class StoreyControl:
    """The SceneControl of one robot in a modern Gazebo."""

    def __init__(self, server: GazeboServer, storey: int, lidar_height_m: float) -> None:
        self.server = server
        self._storey = storey
        self._folder = server.folder / f"storey_{storey}"
        self._folder.mkdir()
        self._models = SceneModels(self._folder)
        self._people = PeopleModels(lidar_height_m)
        self._clock_s = 0.0  # Of the obstacles' motion.
        self._ground, self._lift = np.eye(4), np.eye(4)
        self._lift[2, 3] = storey * STOREY_M

    def teleport(self, scene: Scene, pose: Array, clock_s: float, seed: int) -> bool:
        """Spawn the scene if it is new, move the robot and obstacles, and return if all agreed."""
        if scene is not self._models.scene:
            self._replace_scene(scene)
        self._clock_s = clock_s
        poses = {ROBOT: planar_pose(*pose)} | ({} if self._storey else self._mover_poses())
        return all(self._move(name, transform) for name, transform in poses.items())

    def move_people(self, people: Tracks, from_s: float, until_s: float) -> None:
        """Put people where they are at the next step's end, which is when the lidar scans."""
        new_models, poses = self._people.arrange(people, until_s)
        self._clock_s += until_s - from_s
        if self._storey:
            poses |= self._mover_poses()
        for model in new_models:
            self._spawn(model, f"{model.attrib['name']}.sdf")
        if poses:
            named = [self._pose_request(name, pose) for name, pose in poses.items()]
            self.server.require("set_pose_vector", {"pose": named})

    def show_goal(self, goal: Array) -> None:
        """Move the goal marker to x and y in metres. Only the ground floor has one."""
        if not self._storey:
            self._move(GOAL, planar_pose(goal[0], goal[1], 0))

    def _mover_poses(self) -> dict[str, Array]:
        movers = self._models.movers
        return {mover.model.attrib["name"]: mover.pose_at(self._clock_s) for mover in movers}

    def _pose_request(self, name: str, transform: Array) -> Fields:
        return {"name": on_storey(name, self._storey)} | pose_fields(self._lift @ transform)

    def _move(self, name: str, transform: Array) -> bool:
        return self.server.request("set_pose", self._pose_request(name, transform))

    def _replace_scene(self, scene: Scene) -> None:
        for name in self._models.names:
            self.server.require("remove", {"name": on_storey(name, self._storey), "type": MODEL})
        if not self._storey and scene.ground_m != self._ground[2, 3]:
            self._ground[2, 3] = scene.ground_m
            self.server.require("set_pose", self._pose_request(GROUND, self._ground))
        for index, model in enumerate(self._models.change_to(scene)):
            is_posed = self._storey and model.find("plugin") is not None
            self._spawn(_visuals_only(model) if is_posed else model, f"model_{index}.sdf")

    def _spawn(self, model: ET.Element, file_name: str) -> None:
        named = copy.copy(model)
        named.attrib = {"name": on_storey(model.attrib["name"], self._storey)}
        # In a file, since a large model does not fit on `gz service`'s command line.
        file = self._folder / file_name
        file.write_text(document(named), encoding="utf-8")
        # The bridge always sends a pose, which replaces the one in the file.
        pose = pose_fields(self._lift @ own_pose(model))
        self.server.require("create", {"sdf_filename": str(file), "pose": pose})
