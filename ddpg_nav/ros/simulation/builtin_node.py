"""The built-in simulator as a ROS node with the topics of the Gazebo relay, and its client."""

import json
import math
import sys
from threading import Event

import numpy as np
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from rclpy.node import Node
from std_msgs.msg import Empty, String

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import RandomiseSettings, Settings
from ddpg_nav.ros import messages
from ddpg_nav.ros.graph import spin_until
from ddpg_nav.ros.isolation import local_environment
from ddpg_nav.ros.node import open_plain_node
from ddpg_nav.ros.simulation.handle import SimulatorHandle
from ddpg_nav.ros.simulation.sensor_messages import sensor_message
from ddpg_nav.sim.simulator import LONGEST_TICK_S, BuiltinSimulator
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.processes import python_module, signals_set
from ddpg_nav.worlds.people.tracks import COLUMNS, NOBODY, Tracks
from ddpg_nav.worlds.scene import Scene


class BuiltinControl:
    """Starts the node in a process of its own, and sends it requests."""

    def __init__(self, handle: SimulatorHandle, settings: Settings, robot: Robot) -> None:
        command = python_module(
            "ddpg_nav.ros.simulation.builtin_node",
            handle.namespace,
            robot.model_dump_json(),
            settings.randomise.without_drift().model_dump_json(),  # It serves validation too.
            str(settings.action.period_s),
        )
        handle.start(handle.name, command, local_environment())
        self._requests = handle.publisher(String, "requests")
        self._scene: Scene | None = None
        self._people = NOBODY
        self._steps = 0

    def _send(self, **request: object) -> None:
        self._requests.publish(
            String(data=json.dumps(request, default=lambda array: array.tolist()))
        )

    def ready(self) -> bool:
        """Return whether the node listens for requests yet."""
        return bool(self._requests.get_subscription_count())

    def step(self) -> bool:
        """Ask for one period. The topic is reliable, so the request counts as taken."""
        self._steps += 1
        self._send(step=self._steps)
        return True

    def teleport(self, scene: Scene, pose: Array, clock_s: float, seed: int) -> bool:
        """Send the scene if it is new, and then the robot's pose."""
        if scene is not self._scene:
            parts = ("polygons", "circles", "movers", "off_plane")
            self._send(**{name: getattr(scene, name) for name in parts})
            self._scene = scene
        self._send(pose=pose, clock_s=clock_s, seed=seed)
        self._people = NOBODY  # A teleport takes them away.
        return True

    def move_people(self, people: Tracks, from_s: float, until_s: float) -> None:
        """Send the tracks if they are new, with their present time."""
        if people is not self._people:
            self._send(people=people, now_s=from_s)
            self._people = people

    def show_goal(self, goal: Array) -> None:
        """Do nothing, since there is no window. RViz shows the goal from the markers."""


class BuiltinNode:
    """Takes `step` and `teleport` requests as JSON on one topic, which keeps them in order."""

    def __init__(
        self, node: Node, robot: Robot, faults: RandomiseSettings, period_s: float
    ) -> None:
        self._ticks_per_step = math.ceil(period_s / LONGEST_TICK_S - 1e-9)
        self._tick_s = period_s / self._ticks_per_step
        self._simulator = BuiltinSimulator(robot, faults, self._tick_s, 1)
        self._scene = Scene([], np.zeros((0, 4)))
        self._simulator.place(0, self._scene, np.zeros(3), 0.0, 0)
        self._placed_for_s = 0.0
        self._command = np.zeros((1, 2))
        self._robot = robot
        self._scans = [
            node.create_publisher(messages.SENSOR_TYPES[topic], topic, 10)
            for topic in robot.scan_topics
        ]
        self._odometry = node.create_publisher(Odometry, "odom", 10)
        self._truth = node.create_publisher(Odometry, "ground_truth", messages.TRUTH_QUEUE)
        self._taken = node.create_publisher(Empty, "cmd_vel_taken", 10)
        node.create_subscription(Twist, "cmd_vel", self._on_command, 10)
        node.create_subscription(String, "requests", self._on_request, 10)

    def _on_command(self, twist: Twist) -> None:
        self._command[0] = messages.from_twist(twist)
        self._taken.publish(Empty())

    def _on_request(self, message: String) -> None:
        request = json.loads(message.data)
        if "polygons" in request:
            self._scene = Scene(
                [(np.array(corners), flags) for corners, flags in request["polygons"]],
                np.reshape(request["circles"], (-1, 4)),
                np.reshape(request["movers"], (-1, 7)),
                off_plane=np.reshape(request["off_plane"], (-1, 3)),
            )
        if "pose" in request:
            pose = np.array(request["pose"])
            self._simulator.place(0, self._scene, pose, request["clock_s"], request["seed"])
            self._placed_for_s = 0.0
        if "people" in request:
            rows, start_s, step_s = request["people"]
            samples = np.array(rows, np.float32).reshape(len(rows), len(rows[0]), COLUMNS)
            people = Tracks(samples, start_s, step_s)
            self._simulator.set_people(0, people.delayed(self._placed_for_s - request["now_s"]))
        if "step" in request:
            self._step(request["step"])

    def _step(self, number: int) -> None:
        for tick in range(self._ticks_per_step):
            self._simulator.drive(self._command)
            self._placed_for_s += self._tick_s
            time_s = ((number - 1) * self._ticks_per_step + tick + 1) * self._tick_s
            pose = self._simulator.truth()[0][0]
            self._truth.publish(messages.to_odometry(pose, (0, 0), time_s, messages.WORLD_FRAME))
        readings = self._simulator.readings()
        for index, scan in enumerate(self._simulator.scans()):
            self._scans[index].publish(sensor_message(scan, time_s, self._robot, index))
        pose, velocity = readings.pose[0], readings.velocity[0]
        self._odometry.publish(messages.to_odometry(pose, velocity, time_s, messages.ODOM_FRAME))


if __name__ == "__main__":
    namespace, profile, randomise, period = sys.argv[1:]
    stop = Event()
    with signals_set(stop), open_plain_node("builtin_simulator", namespace) as simulator_node:
        BuiltinNode(
            simulator_node,
            Robot.model_validate_json(profile),
            RandomiseSettings.model_validate_json(randomise),
            float(period),
        )
        spin_until(simulator_node, stop.is_set)
