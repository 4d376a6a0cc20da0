"""Starts the built-in simulator's node, and sends it requests."""

import json
from contextlib import ExitStack, closing

from rclpy.node import Node
from std_msgs.msg import String

from ddpg_nav.common import Array, python_module
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.ros.isolation import local_environment
from ddpg_nav.ros.processes import Child
from ddpg_nav.worlds.scene import Scene


class BuiltinControl:
    name = "The built-in simulator's node"

    def __init__(
        self, stack: ExitStack, node: Node, namespace: str, settings: Settings, robot: Robot
    ) -> None:
        """Its process ends when `stack` closes."""
        command = python_module(
            "ddpg_nav.ros.builtin_node",
            namespace,
            robot.model_dump_json(),
            settings.randomise.without_drift().model_dump_json(),  # It serves validation too.
            str(settings.action.period_s),
        )
        self._child = stack.enter_context(closing(Child(self.name, command, local_environment())))
        self._requests = node.create_publisher(String, f"{namespace}/requests", 10)
        self._scene: Scene | None = None
        self._steps = 0

    def _send(self, **request: object) -> None:
        self._requests.publish(
            String(data=json.dumps(request, default=lambda array: array.tolist()))
        )

    def check(self) -> None:
        self._child.check()

    def ready(self) -> bool:
        return bool(self._requests.get_subscription_count())

    def step(self) -> None:
        self._steps += 1
        self._send(step=self._steps)

    def teleport(self, scene: Scene, pose: Array, clock_s: float, seed: int) -> None:
        if scene is not self._scene:
            self._send(polygons=scene.polygons, circles=scene.circles, movers=scene.movers)
            self._scene = scene
        self._send(pose=pose, clock_s=clock_s, seed=seed)

    def show_goal(self, goal: Array) -> None:
        """It has no window. RViz shows the goal from the markers."""
