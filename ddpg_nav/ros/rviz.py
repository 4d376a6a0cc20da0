"""Starts RViz, and publishes markers of a navigator's step and of the true people."""

import os
import shutil
from collections import deque
from collections.abc import Mapping
from contextlib import ExitStack, closing

import numpy as np
from geometry_msgs.msg import Point
from rclpy.node import Node
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from ddpg_nav.env.snapshot import Snapshots
from ddpg_nav.navigator.navigator import Navigator
from ddpg_nav.ros.processes import ChildProcess
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.files import shipped
from ddpg_nav.util.frames import from_local, to_local
from ddpg_nav.util.log import logger

TF_IN_NAMESPACE = {"/tf": "tf", "/tf_static": "tf_static"}  # RViz's own names are absolute.
_PATH_POINTS = 500
_PATH_SPACING_M = 0.04  # So that a robot at rest does not use up the points.
_DRAW_PERIOD_S = 0.2
_GREEN = ColorRGBA(r=0.09, g=0.64, b=0.29, a=0.8)
_BLUE = ColorRGBA(r=0.15, g=0.39, b=0.92, a=0.8)
_ORANGE = ColorRGBA(r=0.91, g=0.57, b=0.18, a=0.8)
_VIOLET = ColorRGBA(r=0.49, g=0.23, b=0.93, a=0.8)
_AMBER = ColorRGBA(r=0.95, g=0.71, b=0.27, a=0.5)  # The scan's returns show through it.
_PERSON_HEIGHT_M = 1.7


class Markers:
    """Publishes on a timer, and only to a subscriber, so that it never holds up a command."""

    def __init__(self, node: Node, topic: str, frame: str, arrival_m: float) -> None:
        self._publisher = node.create_publisher(MarkerArray, topic, 1)
        self._frame, self._arrival_m = frame, arrival_m
        self._navigator: Navigator | None = None
        self._path: deque[Array] = deque(maxlen=_PATH_POINTS)
        node.create_timer(_DRAW_PERIOD_S, self._draw)

    def clear_path(self) -> None:
        """Forget the path of the last episode."""
        self._path.clear()

    def update(self, navigator: Navigator) -> None:
        """Note a step of the navigator, whose first robot is drawn."""
        self._navigator, position = navigator, navigator.poses[0, :2].copy()
        if not self._path or np.hypot(*(position - self._path[-1])) > _PATH_SPACING_M:
            self._path.append(position)

    def _draw(self) -> None:
        if self._navigator is None or not self._publisher.get_subscription_count():
            return
        step = Snapshots(self._navigator).of(0)
        directions = np.column_stack([np.cos(step.bearings_rad), np.sin(step.bearings_rad)])
        sectors = from_local(step.pose, step.sectors_m[:, None] * directions)
        markers = [
            _marker("goal", Marker.SPHERE_LIST, 2 * self._arrival_m, _GREEN, [step.goal]),
            _marker("subgoal", Marker.SPHERE_LIST, 0.1, _GREEN, [step.subgoal]),
            _marker("path", Marker.LINE_STRIP, 0.02, _BLUE, [*self._path, step.pose[:2]]),
            _marker("sectors", Marker.SPHERE_LIST, 0.06, _ORANGE, list(sectors)),
            _marker("tracks", Marker.LINE_LIST, 0.03, _VIOLET, _track_lines(step.tracks)),
        ]
        if len(step.plan) > 1:
            markers.append(_marker("plan", Marker.LINE_STRIP, 0.03, _GREEN, list(step.plan)))
        for marker in markers:
            marker.header.frame_id = self._frame
        self._publisher.publish(MarkerArray(markers=markers))


class PeopleMarkers:
    """Publishes a cylinder for each person, but only to a subscriber."""

    def __init__(self, node: Node, topic: str) -> None:
        self._publisher = node.create_publisher(MarkerArray, topic, 1)

    def show(self, people: Array, true_pose: Array, odometry: Array, frame: str) -> None:
        """Publish the people that `Tracks.at` gave, where they are in the odometry's `frame`."""
        if not self._publisher.get_subscription_count():
            return
        markers = [Marker(action=Marker.DELETEALL)]
        positions = from_local(odometry, to_local(true_pose, people[:, :2]))
        for (x, y), radius_m in zip(positions.tolist(), people[:, 4].tolist(), strict=True):
            marker = Marker(ns="people", id=len(markers), type=Marker.CYLINDER, color=_AMBER)
            position = marker.pose.position
            position.x, position.y, position.z = x, y, _PERSON_HEIGHT_M / 2
            marker.scale.x = marker.scale.y = 2 * radius_m
            marker.scale.z = _PERSON_HEIGHT_M
            markers.append(marker)
        for marker in markers:
            marker.header.frame_id = frame
        self._publisher.publish(MarkerArray(markers=markers))


def _track_lines(tracks: Array) -> list[Array]:
    """Return the ends of the lines that draw each track's circle, and its way in one second."""
    angles = np.linspace(0, 2 * np.pi, 17).repeat(2)[1:-1]
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    lines: list[Array] = []
    for track in tracks:
        lines += [*(track[:2] + track[4] * circle), track[:2], track[:2] + track[2:4]]
    return lines


def _marker(name: str, kind: int, size_m: float, colour: ColorRGBA, points: list[Array]) -> Marker:
    marker = Marker(ns=name, type=kind, color=colour)
    marker.scale.x = marker.scale.y = marker.scale.z = float(size_m)
    marker.points = [Point(x=float(x), y=float(y)) for x, y in points]
    return marker


def warn_if_no_display(window: str) -> None:
    """Warn that a window will not open, if this shell has no display."""
    if not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        logger.warning(f"There is no display (DISPLAY is not set), so {window} cannot open.")


def remaps_like(node: Node, goal_topic: str = "goal_pose") -> dict[str, str]:
    """Return the remappings that give RViz the topics of a node which has found its robot."""
    remaps = {name: node.resolve_topic_name(name) for name in ("scan", "odom")}
    remaps["goal_pose"] = node.resolve_topic_name(goal_topic)
    # Some robots in a namespace publish TF there. Others prefix their frames, and share /tf.
    for absolute, relative in TF_IN_NAMESPACE.items():
        own = node.resolve_topic_name(relative)
        remaps[absolute] = own if node.count_publishers(own) else node.resolve_topic_name(absolute)
    return remaps


def open_rviz(
    stack: ExitStack,
    namespace: str,
    environment: Mapping[str, str],
    remaps: Mapping[str, str],
    *options: str,
) -> None:
    """Start RViz until `stack` closes. The user may close it sooner without ending the run."""
    if not shutil.which("rviz2"):
        logger.warning("rviz2 is not installed, so the run goes on without it.")
        return
    warn_if_no_display("RViz")
    command = ["rviz2", "-d", str(shipped("config") / "ddpg_nav.rviz"), *options]
    command += ["--ros-args", "-r", f"__ns:={namespace or '/'}"]
    for name, target in remaps.items():
        command += ["-r", f"{name}:={target}"]
    stack.enter_context(closing(ChildProcess("RViz", command, environment)))
