"""Publishes what the robot is doing: the journal for bags, and markers for RViz."""

import json
from typing import Any

from rclpy.node import Node
from std_msgs.msg import String

from ddpg_nav.common import Array
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.ros.markers import Markers
from ddpg_nav.ros.recorder import Tap, untapped
from ddpg_nav.task.course import Leg
from ddpg_nav.task.journal_format import FORMAT_VERSION, TOPIC
from ddpg_nav.task.navigation import Result
from ddpg_nav.task.scores import episode_row
from ddpg_nav.task.sensing import Senses


class RosJournal:
    def __init__(
        self, node: Node, namespace: str, frame: str, settings: Settings, robot: Robot, tap: Tap
    ) -> None:
        self._settings, self._robot, self._tap = settings, robot, tap
        self._publisher = node.create_publisher(String, f"{namespace}/{TOPIC}", 100)
        self._markers = Markers(node, f"{namespace}/markers", frame, settings, robot)

    def _write(self, event: str, **fields: Any) -> None:
        if self._tap is untapped and not self._publisher.get_subscription_count():
            return
        text = json.dumps({"event": event} | fields, default=lambda array: array.tolist())
        self._publisher.publish(message := String(data=text))
        self._tap(self._publisher.topic_name, message)

    def began(self, leg: Leg, goal: Array) -> None:
        self._markers.start_path()
        self._write(
            "begin",
            format_version=FORMAT_VERSION,
            episode=leg.number,
            world=leg.world,
            shortest_m=leg.shortest_m,
            goal=goal,
            arrival_m=self._settings.episode.arrival_m,
            period_s=self._settings.action.period_s,
            exploring=self._settings.mode == "train",
            robot=self._robot.model_dump(),
        )

    def commanded(self, senses: Senses, goal: Array, command: Array) -> None:
        scan = senses.scan
        self._markers.note(senses, goal)
        self._write(
            "step",
            scan_stamp=scan.stamp,
            angle_min=scan.angle_min,
            angle_increment=scan.angle_increment,
            mount=scan.mount or self._robot.lidar.mount,
            pose=senses.pose[0],
            velocity=senses.velocity[0],
            goal=goal,
            command=command,
        )

    def ended(self, result: Result) -> None:
        self._write("end", **episode_row(result))
