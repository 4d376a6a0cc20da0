"""The goal, the path driven and the policy's sectors, for RViz."""

import numpy as np
from geometry_msgs.msg import Point
from rclpy.node import Node
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from ddpg_nav.common import Array
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.task.frames import from_local
from ddpg_nav.task.observation import Observer
from ddpg_nav.task.sensing import Senses

_PATH_POINTS = 1000


class Markers:
    def __init__(self, node: Node, topic: str, settings: Settings, robot: Robot) -> None:
        self._publisher = node.create_publisher(MarkerArray, topic, 1)
        self._observer = Observer(settings.observation, robot)
        self._arrival_m = settings.episode.arrival_m
        self._goal: Array | None = None
        self._path: list[Array] = []

    def set_goal(self, goal: Array | None) -> None:
        """In the odometry frame. A new goal starts a new path."""
        self._goal = goal
        if goal is not None:
            self._path = []

    def update(self, senses: Senses, frame: str, goal: Array | None = None) -> None:
        """`goal` moves the goal without starting a new path."""
        pose = senses.pose[0]
        self._goal = self._goal if goal is None else goal
        if not self._path or np.hypot(*(pose[:2] - self._path[-1])) > 0.02:
            self._path = [*self._path[-_PATH_POINTS:], pose[:2].copy()]
        if not self._publisher.get_subscription_count():
            return
        bearings, ranges_m = (
            self._observer.bearings_rad,
            self._observer.sector_ranges(senses.scan)[0],
        )
        sectors = from_local(pose, ranges_m[:, None] * np.c_[np.cos(bearings), np.sin(bearings)])
        goals = [] if self._goal is None else [self._goal]
        markers = [
            _marker("goal", Marker.SPHERE_LIST, 2 * self._arrival_m, (0.09, 0.64, 0.29), goals),
            _marker("path", Marker.LINE_STRIP, 0.02, (0.15, 0.39, 0.92), [*self._path, pose[:2]]),
            _marker("sectors", Marker.SPHERE_LIST, 0.06, (0.91, 0.57, 0.18), list(sectors)),
        ]
        for marker in markers:
            marker.header.frame_id = frame
        self._publisher.publish(MarkerArray(markers=markers))


def _marker(
    name: str, kind: int, size_m: float, colour: tuple[float, float, float], points: list[Array]
) -> Marker:
    marker = Marker(ns=name, type=kind, action=Marker.ADD if points else Marker.DELETE)
    marker.scale.x = marker.scale.y = marker.scale.z = float(size_m)
    marker.color = ColorRGBA(r=colour[0], g=colour[1], b=colour[2], a=0.8)
    marker.points = [Point(x=float(x), y=float(y)) for x, y in points]
    return marker
