"""Finds a URDF's lidars and depth cameras, and turns each into the keys of a profile."""

import math
import re
import xml.etree.ElementTree as ET
from typing import Any, NamedTuple

import numpy as np

from ddpg_nav.config.robot import LARGEST_ANGLE_RAD
from ddpg_nav.description.draft import Draft
from ddpg_nav.description.urdf import Urdf
from ddpg_nav.perception.scan import Scan, mounted
from ddpg_nav.robot.identity import beam_keys
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.worlds.formats.sdf_poses import numbers, own_pose

SAME_LIDAR_M = 0.1  # A lidar's housing and its scans' frame are nearer to each other than this.
_SENSOR_TYPES = ("ray", "gpu_ray", "lidar", "gpu_lidar")
_CAMERA_TYPES = ("depth", "depth_camera", "rgbd", "rgbd_camera")
_LIDAR_NAME = re.compile(r"laser|lidar|scan|hokuyo|velodyne|(?<![a-z])(lds|sick)", re.IGNORECASE)
_HOLDER_NAME = re.compile(r"mount|bracket|holder|plate|support|stand|cover", re.IGNORECASE)
_MOST_BEAMS = 10_000  # As in a profile.
# A sensor with fewer beams or a narrower view is a sonar, or a cliff sensor.
_FEWEST_BEAMS = 10
NARROWEST_RAD = math.radians(45)
# A camera's pixels are pooled into beams of this width, so a profile needs no finer ones.
_FINEST_PIXEL_RAD = math.radians(0.5)
# No depth camera is of use beyond this range, whatever Gazebo's clips at.
_FARTHEST_DEPTH_M = 10.0
_LEVEL_COSINE = math.cos(math.radians(10))
_LEANING_SINE = 0.01
_AHEAD_RAD = np.radians(np.arange(-60, 61, 5))  # The bearings that count as ahead.


class UrdfLidar(NamedTuple):
    """A lidar of a URDF."""

    link: str
    pose: Array  # 4 by 4, in the profile's frame.
    scan: Scan | None = None  # As its Gazebo sensor would send it, if it has one.
    layers: int = 1
    elevations_rad: tuple[float, float] = (0.0, 0.0)  # Of its lowest and its highest layer.
    is_camera: bool = False

    @property
    def is_usable(self) -> bool:
        """Whether a profile can say how it is mounted. Only a sensor with layers may be pitched."""
        return is_level(self.pose) or (self.layers > 1 and abs(self.pose[2, 1]) < _LEANING_SINE)

    @property
    def share_seen_ahead(self) -> float:
        """The share of the bearings within 60° of straight ahead that lie in its field of view."""
        if not self.scan:
            return 1.0
        keys = beams_from_above(self.scan, self.pose)
        first_rad = _yaw(self.pose) + keys["angle_min_rad"]
        beyond_first_deg = np.degrees(_AHEAD_RAD - first_rad) % 360
        return float(np.mean(beyond_first_deg <= keys["field_of_view_deg"]))


def lidars_of(urdf: Urdf) -> list[UrdfLidar]:
    """Return the lidars with a Gazebo sensor, or else those named as one, and then the cameras."""
    lidars, cameras = [], []
    for gazebo in urdf.root.findall("gazebo"):
        link = gazebo.get("reference", "")
        for sensor in gazebo.findall("sensor"):
            if sensor.get("type") in _SENSOR_TYPES and link in urdf.links:
                lidars += _from_sensor(sensor, link, urdf.poses[link])
            elif sensor.get("type") in _CAMERA_TYPES and link in urdf.links:
                cameras.append(_from_camera(sensor, link, urdf.poses[link]))
    lidars = lidars or [UrdfLidar(link, urdf.poses[link]) for link in _named_as_lidars(urdf)]
    return lidars + cameras


def best_ahead(lidars: list[UrdfLidar]) -> UrdfLidar | None:
    """Return the lidar that sees most ahead, or else a camera. Among equals, it is planar."""

    def merit(lidar: UrdfLidar) -> tuple[bool, float, bool, float]:
        return not lidar.is_camera, lidar.share_seen_ahead, lidar.layers == 1, lidar.pose[0, 3]

    return max((lidar for lidar in lidars if lidar.is_usable), key=merit, default=None)


def apart_from(taken: UrdfLidar, lidars: list[UrdfLidar]) -> list[UrdfLidar]:
    """Return the other lidars. A URDF may have one twice, as a sensor for each kind of Gazebo."""
    return [
        lidar
        for lidar in lidars
        if math.dist(lidar.pose[:3, 3], taken.pose[:3, 3]) >= SAME_LIDAR_M
        or lidar.pose[:3, 0] @ taken.pose[:3, 0] < 0  # They stand back to back.
        or lidar.is_camera != taken.is_camera
        or not lidar.is_usable
    ]


def is_level(pose: Array) -> bool:
    """Tell whether a lidar at this pose scans parallel to the floor, either way up."""
    return bool(abs(pose[2, 2]) > _LEVEL_COSINE)


def mounting(pose: Array) -> dict[str, Any]:
    """Return the keys of a profile's lidar that say where it is."""
    x_m, y_m, z_m = pose[:3, 3]
    keys = {"x_m": x_m, "y_m": y_m, "yaw_rad": _yaw(pose)}
    if z_m > 0:  # TF alone does not tell where the floor is.
        keys["z_m"] = z_m
    return keys | {"upside_down": True} if pose[2, 2] < 0 else keys


def beams_from_above(scan: Scan, pose: Array) -> dict[str, float]:
    """Return the keys that say where the beams of a lidar at `pose` point, counter-clockwise."""
    return beam_keys(mounted(scan, np.zeros(3), upside_down=pose[2, 2] < 0))


def add_urdf_lidar(draft: Draft, key: str, lidar: UrdfLidar) -> None:
    """Add the place, the beams and the ranges of a URDF's lidar, for the lidar with this key."""
    source = f"the URDF's link {lidar.link}" + ("" if lidar.scan else ", going by its name")
    draft.add_section(key, mounting(lidar.pose), source, guessed=not lidar.scan)
    add_sensor(draft, key, lidar)
    if lidar.layers > 1:
        lowest_deg, highest_deg = map(math.degrees, lidar.elevations_rad)
        keys = {"layers": lidar.layers, "lowest_deg": lowest_deg, "highest_deg": highest_deg}
        draft.add_section(key, keys | {"pitch_rad": -math.asin(lidar.pose[2, 0])}, source)


def add_sensor(draft: Draft, key: str, lidar: UrdfLidar) -> None:
    """Add the beams and the ranges of a lidar's Gazebo sensor, if it has one."""
    if scan := lidar.scan:
        keys = beams_from_above(scan, lidar.pose)
        if scan.range_max > 0:
            keys |= {"range_min_m": scan.range_min, "range_max_m": scan.range_max}
        draft.add_section(key, keys, f"the URDF's Gazebo sensor on {lidar.link}")


def _yaw(pose: Array) -> float:
    return math.atan2(pose[1, 0], pose[0, 0])


def _from_sensor(sensor: ET.Element, link: str, link_pose: Array) -> list[UrdfLidar]:
    block = "ray" if sensor.find("ray") is not None else "lidar"

    def number(path: str, default: float) -> float:
        return numbers(sensor, f"{block}/{path}", [default])[0]

    # The defaults are those of the SDF specification.
    beams = round(number("scan/horizontal/samples", 640) * number("scan/horizontal/resolution", 1))
    first_rad = number("scan/horizontal/min_angle", 0)
    last_rad = number("scan/horizontal/max_angle", 0)
    span_rad = last_rad - first_rad
    if max(abs(first_rad), abs(last_rad), abs(span_rad)) > LARGEST_ANGLE_RAD:
        raise UserError(
            f"the sensor on {link} scans from {first_rad:g} to {last_rad:g}, which is beyond a "
            "full turn. Give min_angle and max_angle in radians, not degrees"
        )
    if beams < _FEWEST_BEAMS or abs(span_rad) < NARROWEST_RAD:
        return []
    if beams > _MOST_BEAMS:
        raise UserError(f"the sensor on {link} has {beams} beams, and {_MOST_BEAMS} is the most")
    ranges_m = number("range/min", 0), number("range/max", 0)
    scan = Scan(np.zeros(beams), first_rad, span_rad / (beams - 1), *ranges_m)
    layers = round(number("scan/vertical/samples", 1))
    low_rad, high_rad = (number(f"scan/vertical/{end}_angle", 0) for end in ("min", "max"))
    pose = link_pose @ own_pose(sensor)
    return [UrdfLidar(link, pose, scan, layers if low_rad < high_rad else 1, (low_rad, high_rad))]


def _from_camera(sensor: ET.Element, link: str, link_pose: Array) -> UrdfLidar:
    def number(path: str, default: float) -> float:
        return numbers(sensor, f"camera/{path}", [default])[0]

    span_rad, width = number("horizontal_fov", 1.047), number("image/width", 320)
    height = number("image/height", 240)
    if not (0 < span_rad < math.pi and min(width, height) >= _FEWEST_BEAMS):
        raise UserError(f"the camera on {link} needs a horizontal_fov in radians, and an image")
    beams = max(round(min(width, span_rad / _FINEST_PIXEL_RAD)), _FEWEST_BEAMS)
    half_rad = math.atan(math.tan(span_rad / 2) * height / width)
    ranges_m = number("clip/near", 0.1), min(number("clip/far", 100), _FARTHEST_DEPTH_M)
    scan = Scan(np.zeros(beams), -span_rad / 2, span_rad / (beams - 1), *ranges_m)
    layers, pose = round(beams * height / width), link_pose @ own_pose(sensor)
    return UrdfLidar(link, pose, scan, max(layers, 2), (-half_rad, half_rad), is_camera=True)


def _named_as_lidars(urdf: Urdf) -> list[str]:
    """Where such a link carries another, the one is the housing and the other the scan's frame."""
    named = [link for link in urdf.links if _LIDAR_NAME.search(link)]
    named = [link for link in named if not _HOLDER_NAME.search(link)]
    below = urdf.carried(set(named))
    return [link for link in named if not below[link]]
