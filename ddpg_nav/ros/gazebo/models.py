"""What every Gazebo starts with: a floor, a goal marker, and a robot made from its profile.

Scenes are spawned beside these, so one server plays any number of worlds.
"""

import math
import xml.etree.ElementTree as ET
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy.spatial.transform import Rotation

from ddpg_nav.config.robot import CLOUD_TOPICS, LIDAR_KEYS, Robot
from ddpg_nav.util.arrays import Array
from ddpg_nav.worlds.formats.sdf_output import WHEEL_MASK, MovingModel, painted, scene_models
from ddpg_nav.worlds.formats.sdf_shapes import STEP_HEIGHT_M
from ddpg_nav.worlds.scene import Scene

WORLD = "ddpg_nav"  # This and the next three are names in Gazebo.
ROBOT = "robot"
GOAL = "goal"
GROUND = "ground"
RANGE_NOISE_M = 0.01
STOREY_M = 100.0  # The height from one robot's floor to the next one's. No scene is as tall.
_PLATE_M = 0.01  # The thickness of the body's walls.
_CASTER_M = 0.01  # The radius of a caster.
# A base that speeds up at 2 g would spin ordinary tyres, or rear up, and spoil its odometry.
_TYRE_FRICTION = 20.0
_FLOOR_SURFACE = {"friction": {"ode": {"mu": _TYRE_FRICTION, "mu2": _TYRE_FRICTION}}}
_FLOOR_SIZE_M = (700, 700)
# A wheel that rounding leaves clear of an upper floor falls into it, and is slow for a second.
_FLOOR_OVERLAP_M = 1e-5
_CENTRE_OF_MASS_Z_M = 0.01
_BLUE = (0.15, 0.39, 0.92, 1)
_BLACK = (0.1, 0.1, 0.1, 1)
_GREY = (0.92, 0.92, 0.92, 1)
_GREEN = (0.09, 0.64, 0.29, 1)


def on_storey(name: str, storey: int) -> str:
    """Return the name of a model or a topic on this storey. Those on the ground keep theirs."""
    return f"{name}_on_{storey}" if storey else name


def topic_in_gazebo(topic: str) -> str:
    """Return the name in Gazebo of one of our topics. A sensor sends its clouds below its own."""
    return f"/{topic}/points" if topic in CLOUD_TOPICS else f"/{topic}"


def gazebo_seed(seed: int) -> str:
    """Return a seed for `--seed`, which must fit 32 bits, and takes 0 to mean none."""
    return str(seed % 2**31 + 1)


def _inertial(mass_kg: float, radius_m: float, x: float = 0, z: float = 0) -> dict[str, Any]:
    inertia = dict.fromkeys(("ixx", "iyy", "izz"), 0.4 * mass_kg * radius_m**2)
    return {"pose": (x, 0, z, 0, 0, 0), "mass": mass_kg, "inertia": inertia}


def _ball(name: str, x: float, z: float, radius_m: float, friction: float) -> dict[str, Any]:
    return {
        "@name": name,
        "pose": (x, 0, z, 0, 0, 0),
        "geometry": {"sphere": {"radius": radius_m}},
        "surface": {"friction": {"ode": {"mu": friction, "mu2": friction}}},
    }


def _shell(robot: Robot, top_m: float) -> list[dict[str, Any]]:
    """Return the footprint raised to `top_m`: a plate in each edge, and a post in each rounding."""
    middle_m = (top_m + STEP_HEIGHT_M) / 2
    height_m = max(top_m - STEP_HEIGHT_M, 0.001)
    parts = []
    for start, end in zip(robot.corners, np.roll(robot.corners, -1, axis=0), strict=True):
        if robot.radius_m:
            post = {"cylinder": {"radius": robot.radius_m, "length": height_m}}
            parts.append({"pose": (*start, middle_m, 0, 0, 0), "geometry": post})
        if length_m := np.hypot(*(end - start)):
            dx, dy = (end - start) / length_m
            x, y = (start + end) / 2 + np.array([dy, -dx]) * (robot.radius_m - _PLATE_M / 2)
            plate = {"box": {"size": (length_m, _PLATE_M, height_m)}}
            parts.append({"pose": (x, y, middle_m, 0, 0, math.atan2(dy, dx)), "geometry": plate})
    return [{"@name": f"shell_{index}"} | part for index, part in enumerate(parts)]


def lidar_sensor(
    robot: Robot, period_s: float, kind: str, tag: str, index: int = 0
) -> dict[str, Any]:
    """Return a lidar's <sensor>, of the type `kind` and described in the element `tag`.

    A planar one is upright, and at the first lidar's height, at which the scene is flattened.
    """
    lidar = robot.lidars[index]
    span_rad = (lidar.beams - 1) * lidar.angle_increment_rad
    beams = {
        "samples": lidar.beams,
        "min_angle": lidar.angle_min_rad,
        "max_angle": lidar.angle_min_rad + span_rad,
    }
    scan = {"horizontal": beams}
    pose = (lidar.x_m, lidar.y_m, robot.lidar.z_m, 0.0, 0.0, lidar.yaw_rad)
    low_rad, high_rad = math.radians(lidar.lowest_deg), math.radians(lidar.highest_deg)
    if lidar.is_cloud:
        scan["vertical"] = {"samples": lidar.layers, "min_angle": low_rad, "max_angle": high_rad}
        pose = (*pose[:2], lidar.z_m, math.pi * lidar.upside_down, lidar.pitch_rad, lidar.yaw_rad)
    sensor = {"@name": LIDAR_KEYS[index], "pose": pose, "update_rate": 1 / period_s}
    near_m, far_m = max(lidar.range_min_m, 0.02), lidar.range_max_m
    noise = {"type": "gaussian", "mean": 0, "stddev": RANGE_NOISE_M}
    if not lidar.is_camera:
        ranges = {"min": near_m, "max": far_m}
        return sensor | {"@type": kind, tag: {"scan": scan, "range": ranges, "noise": noise}}
    # Pixels are square, so the rows follow from the two fields of view.
    rows = lidar.beams * math.tan(max(-low_rad, high_rad)) / math.tan(span_rad / 2)
    camera = {
        "horizontal_fov": span_rad,
        "image": {"width": lidar.beams, "height": math.ceil(rows), "format": "R_FLOAT32"},
        "clip": {"near": near_m, "far": far_m},
        "noise": noise,
    }
    return sensor | {"@type": "depth_camera", "camera": camera}


def robot_model(
    robot: Robot, solid_to_m: float, sensors: list[dict[str, Any]], plugins: list[dict[str, Any]]
) -> dict[str, Any]:
    """Return the robot's <model>, solid up to `solid_to_m`, with the joints `left` and `right`."""
    wheel_m = robot.wheel_radius_m
    front_m = 0.7 * (robot.corners[:, 0].max() + robot.radius_m)
    back_m = 0.7 * (robot.corners[:, 0].min() - robot.radius_m)
    # It leans on the rear caster, which leaves most of its weight, and its grip, on the wheels.
    casters = [
        _ball("back", back_m, _CASTER_M, _CASTER_M, friction=0),
        _ball("front", front_m, _CASTER_M + 0.0005, _CASTER_M, friction=0),
    ]
    # The lidar sees visuals, so the body is drawn only up to just below it.
    visuals = [painted(part, _BLUE) for part in _shell(robot, robot.lidar.z_m - 0.03)]
    body = {
        "@name": "base",
        "inertial": _inertial(
            0.8 * robot.mass_kg, 0.6 * robot.enclosing_radius_m, 0.15 * back_m, _CENTRE_OF_MASS_Z_M
        ),
        "collision": _shell(robot, solid_to_m) + casters,
        "visual": visuals,
        "sensor": sensors,
    }
    wheels, axles = [], []
    for side, sign in (("left", 1), ("right", -1)):
        # A ball touches the floor at one point, as odometry assumes. It bulges out of the
        # footprint, so its mask lets it pass through obstacles.
        tyre = _ball("tyre", 0, 0, wheel_m, _TYRE_FRICTION)
        tyre["surface"]["contact"] = {"collide_bitmask": WHEEL_MASK}
        disc = {"cylinder": {"radius": wheel_m, "length": 0.018}}
        visual = {"@name": "tyre", "pose": (0, 0, 0, math.pi / 2, 0, 0), "geometry": disc}
        wheels.append(
            {
                "@name": f"{side}_wheel",
                "pose": (0, sign * robot.wheel_separation_m / 2, wheel_m, 0, 0, 0),
                "inertial": _inertial(0.1 * robot.mass_kg, wheel_m),
                "collision": tyre,
                "visual": painted(visual, _BLACK),
            }
        )
        joint = {"parent": "base", "child": f"{side}_wheel", "axis": {"xyz": (0, 1, 0)}}
        axles.append({"@name": side, "@type": "revolute"} | joint)
    return {"@name": ROBOT, "link": [body, *wheels], "joint": axles, "plugin": plugins}


def bare_world(robot: dict[str, Any], arrival_m: float) -> dict[str, Any]:
    """Return the content of a <world> with this robot model, but no physics or plugins yet."""
    floor = {"@name": "floor", "geometry": {"plane": {"normal": (0, 0, 1), "size": _FLOOR_SIZE_M}}}
    solid = {"@name": "floor", "collision": floor | {"surface": _FLOOR_SURFACE}}
    # What is seen of it can be lowered, to lie below the drops of a raised floor.
    ground = {"@name": "floor", "visual": painted(floor, _GREY)}
    # A disc on the floor, with no collision: far below the lidar, and nothing to drive into.
    disc = {"@name": "disc", "geometry": {"cylinder": {"radius": arrival_m, "length": 0.004}}}
    marker = {"@name": "disc", "visual": painted(disc, _GREEN)}
    return {
        "@name": WORLD,
        "scene": {"shadows": "false"},
        "light": {"@name": "sun", "@type": "directional", "direction": (-0.4, 0.2, -0.9)},
        "model": [
            {"@name": "floor", "static": "true", "link": solid},
            {"@name": GROUND, "static": "true", "link": ground},
            {"@name": GOAL, "static": "true", "link": marker},
            robot,
        ],
    }


def upper_floor(name: str, height_m: float) -> dict[str, Any]:
    """Return the <model> of an unseen slab to drive on. A plane would fill all that is below it."""
    slab = {"@name": "slab", "geometry": {"box": {"size": (*_FLOOR_SIZE_M, 1)}}}
    link = {"@name": "floor", "collision": slab | {"surface": _FLOOR_SURFACE}}
    pose = (0, 0, height_m - 0.5 + _FLOOR_OVERLAP_M, 0, 0, 0)
    return {"@name": name, "static": "true", "pose": pose, "link": link}


def pose_fields(transform: Array) -> dict[str, dict[str, float]]:
    """Return a transform of shape (4, 4) as the fields of a pose, alike in Gazebo and ROS."""
    quaternion = Rotation.from_matrix(transform[:3, :3]).as_quat()
    return {
        "position": dict(zip("xyz", transform[:3, 3].tolist(), strict=True)),
        "orientation": dict(zip("xyzw", quaternion.tolist(), strict=True)),
    }


class SceneModels:
    """Keeps track of the SDF models of the scene that is in Gazebo. Meshes go in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.scene: Scene | None = None
        self.names: list[str] = []  # Of all the models of that scene.
        self.movers: list[MovingModel] = []
        self._folder = folder
        self._changes = 0
        # Gazebo keeps every mesh that it has read, so a map that comes again keeps its file.
        self._made: WeakKeyDictionary[Scene, tuple[ET.Element, list[MovingModel]]]
        self._made = WeakKeyDictionary()

    def change_to(self, scene: Scene) -> list[ET.Element]:
        """Return the models to spawn, movers last. Names are new, as the old may not be gone."""
        self._changes += 1
        if scene not in self._made:
            self._made[scene] = scene_models(scene, f"scene_{self._changes}", self._folder)
        self.scene = scene
        static, self.movers = self._made[scene]
        models = [] if static.find("link/*/geometry") is None else [static]
        models += [mover.model for mover in self.movers]
        self.names = [f"scene_{self._changes}_{index}" for index in range(len(models))]
        for model, name in zip(models, self.names, strict=True):
            model.set("name", name)
        return models
