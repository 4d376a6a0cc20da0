"""The models that stand for one scene after another in a running Gazebo."""

import xml.etree.ElementTree as ET
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
from scipy.spatial.transform import Rotation

from ddpg_nav.common import Array
from ddpg_nav.worlds.scene import Scene
from ddpg_nav.worlds.sdf_output import MovingModel, scene_models


def on_the_floor(x: float, y: float, yaw: float = 0.0) -> Array:
    """As a 4 by 4 transform."""
    transform = np.eye(4)
    transform[:2] = [[np.cos(yaw), -np.sin(yaw), 0, x], [np.sin(yaw), np.cos(yaw), 0, y]]
    return transform


def pose_fields(transform: Array) -> dict[str, dict[str, float]]:
    """A 4 by 4 transform as a pose, which Gazebo and ROS lay out alike."""
    turn = Rotation.from_matrix(transform[:3, :3]).as_quat()
    return {
        "position": dict(zip("xyz", transform[:3, 3].tolist(), strict=True)),
        "orientation": dict(zip("xyzw", turn.tolist(), strict=True)),
    }


class Scenery:
    def __init__(self, folder: Path) -> None:
        self.scene: Scene | None = None
        self.names: list[str] = []  # Of all the models of that scene.
        self.movers: list[MovingModel] = []
        self._folder, self._changes = folder, 0
        # Gazebo keeps every mesh that it has read, so a map that comes again keeps its file.
        self._made: WeakKeyDictionary[Scene, tuple[ET.Element, list[MovingModel]]]
        self._made = WeakKeyDictionary()

    def change_to(self, scene: Scene) -> list[ET.Element]:
        """The models to spawn. Their names are new, as the old may not be gone yet."""
        self._changes += 1
        if scene not in self._made:
            self._made[scene] = scene_models(scene, f"scene_{self._changes}", self._folder)
        self.scene, (still, self.movers) = scene, self._made[scene]
        models = [still] * (still.find("link/*/geometry") is not None)
        models += [mover.model for mover in self.movers]
        self.names = [f"scene_{self._changes}_{index}" for index in range(len(models))]
        for model, name in zip(models, self.names, strict=True):
            model.set("name", name)
        return models
