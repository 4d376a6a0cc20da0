"""Writes real bags of made-up drives. Its motion and scans share no code with the product."""

import heapq
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.signal import lfilter

EPOCH_S = 1_750_000_000
SCAN, ODOMETRY = "sensor_msgs/msg/LaserScan", "nav_msgs/msg/Odometry"
TWIST, TF = "geometry_msgs/msg/Twist", "tf2_msgs/msg/TFMessage"
CUSTOM = "acme_msgs/msg/Mood"
BURGER_MOUNT = (-0.032, 0.0, 0.0)
WALL_M = 2.0  # The room is a square, this far from the origin on every side.
_TICK_S = 0.002
_TO_WHEELS = np.array([[1, 1], [-0.08, 0.08]])


class Record(NamedTuple):
    time_s: float
    topic: str
    kind: str
    fields: dict | bytes  # Values by dotted path, or the message's very bytes.

    def changed(self, fields):
        return self._replace(fields=self.fields | fields)


def header(stamp_s, frame=""):
    seconds, nanoseconds = divmod(round(stamp_s * 1e6) * 1000, 10**9)
    return {
        "header.stamp.sec": seconds,
        "header.stamp.nanosec": nanoseconds,
        "header.frame_id": frame,
    }


def _placed(shift, turn, pose, upside_down=False):
    x, y, yaw = pose
    cos, sin = ("x", "y") if upside_down else ("w", "z")
    quaternion = dict.fromkeys("xyzw", 0.0) | {cos: np.cos(yaw / 2), sin: np.sin(yaw / 2)}
    return {f"{shift}.x": x, f"{shift}.y": y} | {f"{turn}.{k}": v for k, v in quaternion.items()}


def transform(parent, child, pose, time_s=0.0, topic="/tf_static", upside_down=False):
    link = _placed("transform.translation", "transform.rotation", pose, upside_down)
    link |= {"header.frame_id": parent, "child_frame_id": child}
    return Record(time_s, topic, TF, {"transforms": [link]})


def goal(time_s, x, y, frame="odom"):
    fields = header(0, frame) | _placed("pose.position", "pose.orientation", (x, y, 0))
    return Record(time_s, "/goal_pose", "geometry_msgs/msg/PoseStamped", fields)


def guard_report(time_s, state, reason=""):
    status = {"name": "ddpg_nav_guard", "message": reason, "values": [{"value": state}]}
    return Record(
        time_s, "/diagnostics", "diagnostic_msgs/msg/DiagnosticArray", {"status": [status]}
    )


def journal(time_s, **entry):
    return Record(time_s, "/ddpg_nav/journal", "std_msgs/msg/String", {"data": json.dumps(entry)})


@dataclass
class Drive:
    """A robot in the square room. `legs` are (seconds, linear, angular), commanded at 10 Hz."""

    legs: list
    start: tuple = (0.0, 0.0, 0.0)
    delay_s: float = 0.0
    time_constant_s: float = 0.0
    gains: tuple = (1.0, 1.0)
    dead_band: tuple = (0.0, 0.0)  # The base ignores less than these m/s and rad/s,
    wheel_dead_band_mps: float = 0.0  # and each wheel of a Burger less than this.
    mount: tuple = BURGER_MOUNT
    noise_m: float = 0.0  # Of each pose.
    beams: int = 360
    scan_hz: float = 5.0
    odometry_hz: float = 20.0
    pace: float = 1.0  # Of the robot's time, to the recorder's.
    scan_epoch_s: float = EPOCH_S
    odometry_epoch_s: float = EPOCH_S
    scan_latency_s: float = 0.0

    def __post_init__(self):
        legs = np.array(self.legs, float)
        self._commands = np.repeat(legs[:, 1:], np.round(legs[:, 0] / _TICK_S).astype(int), axis=0)
        self.duration_s = len(self._commands) * _TICK_S
        obeyed = self._commands * (np.abs(self._commands) >= self.dead_band)
        wheels = obeyed @ _TO_WHEELS
        obeyed -= wheels * (np.abs(wheels) < self.wheel_dead_band_mps) @ np.linalg.inv(_TO_WHEELS)
        late = np.pad(obeyed, ((round(self.delay_s / _TICK_S), 0), (0, 0))) * self.gains
        kept = np.exp(-_TICK_S / max(self.time_constant_s, 1e-6))
        self._velocities = lfilter([1 - kept], [1, -kept], late, axis=0)
        self._yaws = self.start[2] + np.cumsum(self._velocities[:, 1]) * _TICK_S
        steps = self._velocities[:, 0] * np.exp(1j * self._yaws) * _TICK_S
        self._places = complex(*self.start[:2]) + np.cumsum(steps)

    def _times(self, rate_hz):
        times_s = np.arange(0, self.duration_s - _TICK_S, 1 / rate_hz)
        return zip(times_s.tolist(), np.round(times_s / _TICK_S).astype(int).tolist(), strict=True)

    def scans(self) -> Iterator[Record]:
        step = 2 * np.pi / self.beams
        for time_s, tick in self._times(self.scan_hz):
            heading = np.exp(1j * self._yaws[tick])
            at = self._places[tick] + complex(*self.mount[:2]) * heading
            rays = heading * np.exp(1j * (self.mount[2] + step * np.arange(self.beams) + 1e-9))
            ranges = np.minimum(
                (np.sign(rays.real) * WALL_M - at.real) / rays.real,
                (np.sign(rays.imag) * WALL_M - at.imag) / rays.imag,
            )
            ranges[(ranges < 0.12) | (ranges > 3.5)] = np.inf
            fields = header(self.scan_epoch_s + time_s, "base_scan")
            fields |= {"ranges": ranges.astype(np.float32), "angle_increment": step}
            fields |= {"range_min": 0.12, "range_max": 3.5}
            yield Record(time_s / self.pace + self.scan_latency_s, "/scan", SCAN, fields)

    def odometry(self) -> Iterator[Record]:
        random = np.random.default_rng(0)
        for time_s, tick in self._times(self.odometry_hz):
            place, (linear, angular) = self._places[tick], self._velocities[tick]
            pose = random.normal((place.real, place.imag, self._yaws[tick]), self.noise_m)
            fields = header(self.odometry_epoch_s + time_s, "odom")
            fields |= _placed("pose.pose.position", "pose.pose.orientation", pose)
            fields |= {"twist.twist.linear.x": linear, "twist.twist.angular.z": angular}
            fields |= {"child_frame_id": "base_footprint"}
            yield Record(time_s / self.pace, "/odom", ODOMETRY, fields)

    def commands(self) -> Iterator[Record]:
        for time_s, tick in self._times(10):
            fields = dict(zip(("linear.x", "angular.z"), self._commands[tick], strict=True))
            yield Record(time_s / self.pace, "/cmd_vel", TWIST, fields)

    def __iter__(self) -> Iterator[Record]:
        mounting = [transform("base_footprint", "base_scan", self.mount)]
        return in_order(mounting, self.odometry(), self.scans(), self.commands())


def in_order(*streams):
    return heapq.merge(*streams, key=lambda record: record.time_s)


@cache
def _typestore(ros1):
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_JAZZY)
    store.register(get_types_from_msg("string mood", CUSTOM))
    if ros1:
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF))
    return store


def _blank(store, node, detail):
    if node == Nodetype.NAME:
        fields = store.fielddefs[detail][1]
        return store.types[detail](**{name: _blank(store, *shape) for name, shape in fields})
    if node == Nodetype.BASE:
        return "" if detail[0] == "string" else 0
    (item_node, item), length = detail
    return (
        np.zeros(length * (node == Nodetype.ARRAY), item[0]) if item_node == Nodetype.BASE else []
    )


def _message(store, kind, fields):
    message = _blank(store, Nodetype.NAME, kind)
    for path, value in fields.items():
        *parents, name = path.split(".")
        if isinstance(value, list):
            item_kind = dict(store.fielddefs[kind][1])[name][1][0][1]
            value = [_message(store, item_kind, item) for item in value]
        setattr(reduce(getattr, parents, message), name, value)
    return message


def write_bag(path, records, storage="sqlite3", compression=None):
    """A .bag is ROS 1's, compressed by BZ2 or LZ4. Any other is by FILE, MESSAGE or STORAGE."""
    path, connections = Path(path), {}
    store = _typestore(ros1 := path.suffix == ".bag")
    if ros1:
        writer, serialise = rosbag1.Writer(path), store.serialize_ros1
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
    else:
        plugin = rosbag2.StoragePlugin[storage.upper()]
        writer = rosbag2.Writer(path, version=8, storage_plugin=plugin)
        serialise = store.serialize_cdr
        if compression:
            writer.set_compression(
                rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD
            )
    with writer:
        for time_s, topic, kind, fields in records:
            if (topic, kind) not in connections:
                connections[topic, kind] = writer.add_connection(topic, kind, typestore=store)
            raw = isinstance(fields, bytes)
            data = fields if raw else serialise(_message(store, kind, fields), kind)
            writer.write(connections[topic, kind], EPOCH_S * 10**9 + round(time_s * 1e9), data)
    return path


def slow_legs(count, seed=0):
    """Ahead or on the spot, in the steps of a keyboard's teleoperation, many of them slow."""
    random = np.random.default_rng(seed)
    steps = random.permutation(np.resize([1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16], count // 2))
    return [leg for step in steps for leg in ((1.5, step / 100, 0), (1.5, 0, step / 20))]


def lively_legs(count, seed=0):
    """Starts, stops and turns that a Burger's wheels can follow."""
    random = np.random.default_rng(seed)
    seconds = random.integers(8, 25, count) / 10
    return np.c_[seconds, random.uniform(0, 0.17, count), random.uniform(-1, 1, count)].tolist()
