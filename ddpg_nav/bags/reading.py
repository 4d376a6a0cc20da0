"""Chooses a bag's topics and reads them, in one pass, into plain arrays.

Times are seconds from the bag's start, by the recorder's clock.
"""

from array import array
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ddpg_nav.bags.storage import TF_MESSAGE, Storage
from ddpg_nav.bags.tf_buffer import BASE_FRAMES, TfBuffer, stamp_s
from ddpg_nav.config.robot import CLOUD_TOPICS, SCAN_TOPICS
from ddpg_nav.env import journal
from ddpg_nav.perception.clouds import Cloud, cloud_in
from ddpg_nav.perception.scan import Scan
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.frames import yaw_of

FARTHEST_M = 1e7  # No frame on Earth has larger coordinates.
# The columns of `Bag.odometry`. A pose is x, y and yaw; a velocity, linear and angular.
TIME, STAMP, POSE, VELOCITY = 0, 1, slice(2, 5), slice(5, 7)
STREAMS = {"scan": "scans", "odom": "odometry", "cmd_vel": "commands"}  # The word for each role.
_LARGEST_COMMAND = 1e9  # Anything larger is damage.
_CLOUD = "sensor_msgs/msg/PointCloud2"
_TYPES = {
    "scan": ("sensor_msgs/msg/LaserScan",),
    "odom": ("nav_msgs/msg/Odometry",),
    "cmd_vel": ("geometry_msgs/msg/Twist", "geometry_msgs/msg/TwistStamped"),
}
_IF_MISSING = {
    "scan": "The bag has no scans (LaserScan), so no clearance, map or policy replay.",
    "odom": "The bag has no odometry, so no path, episodes, policy replay or fit.",
    "cmd_vel": "The bag has no commands (Twist), so no comparison with a policy, and no fit.",
}
_NAMED_TOPICS = (  # Role, type and name of the topics that are found by name.
    ("journal", "std_msgs/msg/String", journal.TOPIC),
    ("goal", "geometry_msgs/msg/PoseStamped", "goal_pose"),
    ("goal", "geometry_msgs/msg/PoseStamped", "move_base_simple/goal"),
    ("diagnostics", "diagnostic_msgs/msg/DiagnosticArray", "diagnostics"),
    ("tf_static", TF_MESSAGE, "tf_static"),
    ("tf", TF_MESSAGE, "tf"),
)


class Goal(NamedTuple):
    """A goal that was published, with its x and y in metres."""

    time_s: float
    frame: str
    point: Array


class Bag:
    """What a bag holds that bears on navigation."""

    def __init__(self, path: Path, asked: Mapping[str, str | None]) -> None:
        """`asked` may name the topics for scan, odom and cmd_vel, with `A,B` for two lidars."""
        self._path = path
        self.warnings: list[str] = []
        self.scans: dict[str, list[tuple[float, Scan]]] = defaultdict(list)  # By topic.
        self.scan_frames: dict[str, str] = defaultdict(str)  # Likewise.
        self.odom_frame = self.base_frame = ""
        self.goals: list[Goal] = []
        self.journal: list[tuple[float, dict[str, Any]]] = []
        self.guard: list[tuple[float, str, str]] = []  # Time, state and reason.
        self.tf = TfBuffer()
        self.asked_lidars = [topic.strip() for topic in (asked.get("scan") or "").split(",")]
        with ExitStack() as stack:
            storage = Storage(path, stack, self.warnings)
            self.start_s = storage.start_ns * 1e-9  # Since the epoch of the bag's clock.
            self.duration_s = (storage.end_ns - storage.start_ns) * 1e-9
            self._counts = +storage.counts
            self.topic_names = [topic for topic, _ in storage.counts]
            self._clouds = sorted(topic for topic, kind in self._counts if kind == _CLOUD)
            is_cloud = _first_named(self._clouds, self.asked_lidars[:1])
            first = None if is_cloud else self.asked_lidars[0]
            self.topics = self._choose_topics({**asked, "scan": first})
            self.lidar_topics = self._lidar_topics()
            self._read(storage)
        if not self.topics["odom"]:
            self._take_odometry_from_tf()
        self.warnings += [_IF_MISSING[role] for role, topic in self.topics.items() if not topic]

    def read_clouds(self, index: int, to_scan: Callable[[Cloud], Scan]) -> None:
        """Take the scans of the lidar `index` from clouds, once its profile is known."""
        asked = [name for name in self.asked_lidars[index : index + 1] if name]
        usual = [topic for topic in self._clouds if topic.endswith(f"/{CLOUD_TOPICS[index]}")]
        names = asked or usual or self._clouds * (len(self._clouds) == 1)
        topic = _first_named(self._clouds, names)
        if asked and not topic:
            listing = ", ".join(self._clouds) or "none"
            raise UserError(f"The bag has no clouds on {asked[0]}. It has them on: {listing}.")
        self.lidar_topics[index] = topic or CLOUD_TOPICS[index]
        if not topic:
            return
        with ExitStack() as stack:
            for _, time_s, message in Storage(self._path, stack, []).messages({(topic, _CLOUD)}):
                self.scans[topic].append((time_s, to_scan(cloud_in(message))))
                self.scan_frames[topic] = message.header.frame_id
        self.scans[topic].sort(key=lambda item: item[0])
        if not index:
            self.topics["scan"] = topic
            self.warnings[:] = [text for text in self.warnings if text != _IF_MISSING["scan"]]

    def _fitting(self, role: str) -> list[str]:
        return sorted({topic for topic, kind in self._counts if kind in _TYPES[role]})

    def not_in_bag(self, role: str, name: str) -> UserError:
        """Return the error for a topic that was asked for in vain."""
        listing = ", ".join(self._fitting(role)) or "none"
        return UserError(f"{_flag(role)} {name} is not in the bag. It has: {listing}.")

    def _choose_topics(self, asked: Mapping[str, str | None]) -> dict[str, str | None]:
        """Return the topics for scan, odom and cmd_vel."""
        chosen: dict[str, str | None] = {}
        # Where a conventional name is looked for, best first: one flag is enough to pick a robot.
        namespaces = [name.rpartition("/")[0] for name in asked.values() if name] + [""]
        for role in _TYPES:
            fitting, flag = self._fitting(role), _flag(role)
            topic = next(iter(fitting), None)
            if name := asked.get(role):
                if not (topic := _first_named(fitting, [name])):
                    raise self.not_in_bag(role, name)
            elif len(fitting) > 1:
                names = [f"{namespace}/{role}" for namespace in namespaces]
                elsewhere = [topic for topic in fitting if topic.endswith(f"/{role}")]
                topic = _first_named(fitting, names + elsewhere if len(elsewhere) == 1 else names)
                others = ", ".join(other for other in fitting if other != topic)
                if not topic:
                    raise UserError(
                        f"Several topics could be {role}: {others}. Choose with {flag}."
                    )
                self.warnings.append(
                    f"Took {topic} for {role}, and not {others}. {flag} chooses another."
                )
            chosen[role] = topic
            if topic:
                namespaces.insert(-1, topic.rpartition("/")[0])
        if not any(chosen.values()):
            raise UserError(
                "The bag has no LaserScan, Odometry or Twist messages, so there is nothing to tell."
            )
        return chosen

    def _lidar_topics(self) -> list[str]:
        """Return a topic for each lidar that the robot may have. The bag may lack any of them."""
        first = self.topics["scan"] or ""
        usual = [f"{first.rpartition('/')[0]}/{name}" for name in SCAN_TOPICS]
        names = [first, *self.asked_lidars[1:], *usual[len(self.asked_lidars) :]]
        return [_first_named(self._fitting("scan"), [name]) or name for name in names]

    def _roles(self) -> dict[tuple[str, str], str]:
        """Return the role of each topic and type that is worth reading."""
        chosen = [*self.topics.items(), *(("scan", topic) for topic in self.lidar_topics)]
        roles = {(name, kind): role for role, name in chosen if name for kind in _TYPES[role]}
        own = self.topics["odom"] or self.topics["scan"] or self.topics["cmd_vel"] or ""
        namespace = own.rpartition("/")[0]
        for role, kind, name in _NAMED_TOPICS:
            if role == "tf" and self.topics["odom"] and "goal" not in roles.values():
                continue  # It is large, and serves only to place goals or in place of odometry.
            topics = [f"{namespace}/{name}", f"/{name}", name]
            topics = [topic for topic in topics if self._counts[topic, kind]]
            # A tree may span several topics. Of the rest, only the robot's own is taken.
            roles |= {
                (topic, kind): role for topic in (topics if kind == TF_MESSAGE else topics[:1])
            }
        return roles

    def _read(self, storage: Storage) -> None:
        roles = self._roles()
        role_of = {topic: role for (topic, _), role in roles.items()}
        odometry, commands = array("d"), array("d")  # Far smaller than lists, for hours of them.
        for topic, time_s, message in storage.messages(roles):
            match role_of[topic]:
                case "odom":
                    at, turn = message.pose.pose.position, message.pose.pose.orientation
                    yaw = yaw_of(turn.x, turn.y, turn.z, turn.w)
                    odometry.extend((time_s, stamp_s(message), at.x, at.y, yaw))
                    odometry.extend((message.twist.twist.linear.x, message.twist.twist.angular.z))
                    self.odom_frame = message.header.frame_id.lstrip("/")
                    self.base_frame = message.child_frame_id
                case "scan":
                    self.scans[topic].append((time_s, _scan_of(message)))
                    self.scan_frames[topic] = message.header.frame_id
                case "cmd_vel":
                    twist = getattr(message, "twist", message)
                    commands.extend((time_s, twist.linear.x, twist.angular.z))
                case "tf" | "tf_static":
                    self.tf.add(topic, time_s, message)
                case "goal":
                    point = np.array([message.pose.position.x, message.pose.position.y])
                    if np.all(np.abs(point) < FARTHEST_M):
                        self.goals.append(Goal(time_s, message.header.frame_id.lstrip("/"), point))
                case "diagnostics":
                    for status in message.status:
                        if status.name == "ddpg_nav_guard" and status.values:
                            self.guard.append((time_s, status.values[0].value, status.message))
                case "journal":
                    try:
                        self.journal.append((time_s, journal.parse(message.data)))
                    except ValueError as error:
                        self.warnings.append(f"Some of the journal was left out: {error}.")
        for scans in self.scans.values():
            scans.sort(key=lambda item: item[0])
        self.odometry = _by_time(np.reshape(odometry, (-1, 7)))  # For its columns, see `TIME`.
        rows = _by_time(np.reshape(commands, (-1, 3)))
        self.commands = rows[np.all(np.abs(rows) < _LARGEST_COMMAND, axis=1)]  # Time, m/s, rad/s.

    def _take_odometry_from_tf(self) -> None:
        """Take the transforms from odom to the base, as driving does. They have no velocity."""
        own_prefixes = "", self.scan_frames[self.lidar_topics[0]].strip("/").rpartition("/")[0]
        for (parent, child), link in self.tf.links.items():
            prefix, _, base = child.rpartition("/")
            is_odometry = parent.rpartition("/")[2] == "odom" and base in BASE_FRAMES
            if is_odometry and prefix in own_prefixes and len(link.rows) > len(self.odometry):
                self.topics["odom"], self.odom_frame, self.base_frame = link.topic, parent, child
                rows = [(*row[:4], yaw_of(*row[5:]), np.nan, np.nan) for row in link.rows.tolist()]
                self.odometry = _by_time(np.array(rows))


def _flag(role: str) -> str:
    return f"--{role.replace('_', '-')}-topic"


def _first_named(topics: list[str], names: list[str]) -> str | None:
    matches = (topic for name in names for topic in topics if topic.lstrip("/") == name.lstrip("/"))
    return next(matches, None)


def _scan_of(message: Any) -> Scan:
    header = message.angle_min, message.angle_increment, message.range_min, message.range_max
    # A view of the ranges would keep the whole message in memory.
    return Scan(message.ranges.copy(), *header, stamp=stamp_s(message))


def _by_time(rows: Array) -> Array:
    return rows[np.argsort(rows[:, TIME], kind="stable")]
