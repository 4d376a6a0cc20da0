"""Scenes, scans and small tools that many tests share."""

import csv
import time
from pathlib import Path

import numpy as np
import shapely
from PIL import Image

from ddpg_nav import Scan
from ddpg_nav.config.files import flatten
from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import EpisodeSettings, ObservationSettings, Settings, Split
from ddpg_nav.navigator.navigator import Navigator
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.util.frames import from_local
from ddpg_nav.worlds.catalogue import load_world
from ddpg_nav.worlds.episodes import Episodes

ROOT = Path(__file__).parent.parent
NODE = ROOT / "scripts" / "node"
BODIES = ROOT / "examples" / "bodies"
CORNER_LIDARS = BODIES / "corner_lidars.yaml"
CART_POLICY = str(BODIES / "cart.npz")
# With these, a linear action of -1 stands still, and each command is sent as it is.
PLAIN_ACTION = {"action.reverse": False, "action.ramp": False, "action.brake": False}
QUICK = ["--set", "train.validations=1", "--set", "train.validation_episodes=4"]


def write_map(pixels, name="my map", suffix="pgm", **changes):
    Image.fromarray(np.asarray(pixels, np.uint8)).save(f"{name}.{suffix}")
    keys = {"image": f"{name}.{suffix}", "resolution": 0.05, "origin": [0, 0, 0], "negate": 0}
    keys |= {"occupied_thresh": 0.65, "free_thresh": 0.196} | changes
    path = Path(f"{name}.yaml")
    path.write_text("".join(f"{key}: {value}\n" for key, value in keys.items() if value != ""))
    return path


def corner_robot():
    """A body of 1.2 by 0.8 m, with a lidar of 270° at each of two opposite corners."""
    return load_robot(str(CORNER_LIDARS))


def example_body(name):
    return load_robot(str(BODIES / f"{name}.yaml"))


def episodes(name, robot, split=Split.TEST, **settings):
    return Episodes([load_world(str(name), robot)], EpisodeSettings(**settings), split, 0)


def solids(scene):
    """The scene in Shapely, as an independent judge of our own geometry."""
    shapes = [shapely.Polygon(corners) for corners, _ in scene.polygons]
    shapes += [shapely.Point(x, y).buffer(radius, 128) for x, y, radius, _ in scene.circles]
    return shapely.union_all(shapes)


def body(robot, pose):
    outline = shapely.multipoints(from_local(np.asarray(pose), robot.corners)).convex_hull
    return outline.buffer(robot.radius_m, 128) if robot.radius_m else outline


def scan_of(
    distance, beams=360, angle_min=0.0, increment=None, mount=(0.0, 0.0, 0.0), range_max=3.5
):
    """A scan of a scene given as distance by bearing from the lidar."""
    increment = increment or 2 * np.pi / beams
    bearings = mount[2] + angle_min + increment * np.arange(beams)
    bearings = (bearings + np.pi) % (2 * np.pi) - np.pi
    return Scan(distance(bearings), angle_min, increment, 0.12, range_max, mount=mount)


def navigator_of(robot, **observation):
    """A navigator with these settings of the observation."""
    return Navigator(robot, Settings(observation=ObservationSettings(**observation)))


def rows(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def wait_until(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return value


def parameters(**values):
    return ["--ros-args", *(word for k, v in values.items() for word in ("-p", f"{k}:={v}"))]


def layout_of(policy):
    """Returns the settings that give an environment this policy's observation and action."""
    settings, _ = read_policy(policy).adopt(Settings())
    return flatten(settings.model_dump(include={"observation", "action"}))
