"""Publishes what the robot is doing: the journal for bags, its tracks, and markers for RViz."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header, String

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.env.episode import EpisodeInfo, EpisodeResult
from ddpg_nav.env.journal import TOPIC, begin_entry, step_entry
from ddpg_nav.navigator.navigator import Navigator
from ddpg_nav.ros.messages import to_cloud, to_time
from ddpg_nav.ros.recorder import MessageCallback, ignore_message
from ddpg_nav.ros.rviz import Markers
from ddpg_nav.util.arrays import Array

_TRACK_FIELDS = ("x", "y", "z", "vx", "vy", "radius")


class RosJournal:
    """Publishes each episode and step as JSON, and passes each message to `on_message` too."""

    def __init__(
        self,
        node: Node,
        namespace: str,
        frame: str,
        settings: Settings,
        robot: Robot,
        on_message: MessageCallback,
    ) -> None:
        self._on_message = on_message
        self._publisher = node.create_publisher(String, f"{namespace}/{TOPIC}", 100)
        self._tracks = node.create_publisher(PointCloud2, f"{namespace}/tracks", 1)
        self._frame = frame
        self._markers = Markers(node, f"{namespace}/markers", frame, settings.episode.arrival_m)

    def _write(self, event: str, fields: Callable[[], dict[str, Any]]) -> None:
        if self._on_message is ignore_message and not self._publisher.get_subscription_count():
            return
        text = json.dumps({"event": event} | fields(), default=lambda array: array.tolist())
        message = String(data=text)
        self._publisher.publish(message)
        self._on_message(self._publisher.topic_name, message)

    def began(self, episode: EpisodeInfo, navigator: Navigator) -> None:
        """Publish the start of an episode."""
        self._markers.clear_path()
        self._write("begin", lambda: begin_entry(episode, navigator))

    def stepped(self, navigator: Navigator, command: Array | None) -> None:
        """Publish one step: what the navigator took in, and its command in m/s and rad/s."""
        self._markers.update(navigator)
        if self._tracks.get_subscription_count():
            tracks = navigator.tracks_of(0)
            stamp = to_time(max(navigator.readings.scan.stamp or 0.0, 0.0))
            header = Header(stamp=stamp, frame_id=self._frame)
            self._tracks.publish(to_cloud(np.insert(tracks, 2, 0, axis=1), _TRACK_FIELDS, header))
        self._write("step", lambda: step_entry(navigator, command))

    def ended(self, result: EpisodeResult) -> None:
        """Publish the result of an episode."""
        self._write("end", result.as_row)
