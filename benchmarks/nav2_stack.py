"""Runs an installed Nav2, with its stock parameters, around the stand-in robot on this host."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path

import numpy as np
import psutil
import yaml
from ament_index_python import get_package_prefix, get_package_share_path
from geometry_msgs.msg import TransformStamped, Twist, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from tf2_ros import StaticTransformBroadcaster, TransformBroadcaster

from ddpg_nav.config.robot import Robot
from ddpg_nav.ros import messages
from ddpg_nav.ros.cmd_vel import command_of
from ddpg_nav.ros.robot.stand_in_node import StandInNode
from ddpg_nav.sim.stand_in import StandIn
from ddpg_nav.util.frames import frame_origin

ROOT = Path(__file__).resolve().parents[1]
SERVERS = {  # Each with its package, in the order in which they are activated.
    "map_server": "nav2_map_server",
    "controller_server": "nav2_controller",
    "planner_server": "nav2_planner",
    "behavior_server": "nav2_behaviors",
    "velocity_smoother": "nav2_velocity_smoother",
    "collision_monitor": "nav2_collision_monitor",
    "bt_navigator": "nav2_bt_navigator",
    "waypoint_follower": "nav2_waypoint_follower",
}
# Which servers each release's bring-up starts, and how it remaps their topics.
_TO_SMOOTHER = ("cmd_vel:=cmd_vel_nav",)
JAZZY = dict.fromkeys(SERVERS, ()) | dict.fromkeys(
    ("controller_server", "behavior_server", "velocity_smoother"), _TO_SMOOTHER
)
HUMBLE = {name: rules for name, rules in JAZZY.items() if name != "collision_monitor"} | {
    "behavior_server": (),
    "velocity_smoother": (*_TO_SMOOTHER, "cmd_vel_smoothed:=cmd_vel"),
}
_CONTROLLER_NICENESS = -10


class LocalisedStandIn(StandInNode):
    """The stand-in with its TF tree, and a localiser that knows the truth.

    It is on the wall clock, or with `simulated` on its own, which it then publishes.
    """

    def __init__(
        self, node: Node, stand_in: StandIn, base: type = Twist, *, simulated: bool = False
    ) -> None:
        super().__init__(node, stand_in, base)
        for each in stand_in.lidars:  # Nav2 takes no scan that is stamped by another clock.
            each.model = each.model._replace(stamp="capture")
        self.edit_odometry = self._with_transforms
        self._clock = node.create_publisher(Clock, "/clock", 10) if simulated else None
        self._broadcaster = TransformBroadcaster(node)
        self._static = StaticTransformBroadcaster(node)
        lidar = stand_in.robot.lidar
        self._static.sendTransform(
            [
                _link(messages.BASE_FRAME, "base_link", np.zeros(3), time.time()),
                _link("base_link", self.frames[0], lidar.mount, time.time(), lidar.z_m),
            ]
        )

    def on_command(self, message: Twist | TwistStamped) -> None:
        self.stand_in.command = command_of(message)

    @property
    def drove_into(self) -> bool:
        """Whether any contact with a person so far was the robot's doing, as it began."""
        steps = pairwise([(np.inf, 0, 0), *self._encounters])
        return any(before[0] > 0 >= now[0] and now[2] for before, now in steps)

    def _publish_truth(self) -> None:
        """Tell our node nothing of the people, since no other controller would hear of them."""

    def _with_transforms(self, odometry: Odometry) -> Odometry:
        stand_in = self.stand_in
        now_s = stand_in.time_s if self._clock else time.time()
        if self._clock:
            self._clock.publish(Clock(clock=messages.to_time(now_s)))
        self._lead_s = now_s - stand_in.time_s
        odometry.header.stamp = messages.to_time(now_s)
        odom_in_map = frame_origin(stand_in.true_pose, stand_in.odometry)
        self._broadcaster.sendTransform(
            [
                _link("map", messages.ODOM_FRAME, odom_in_map, now_s + 1),  # As AMCL dates it.
                _link(messages.ODOM_FRAME, messages.BASE_FRAME, stand_in.odometry, now_s),
            ]
        )
        return odometry


def _link(
    parent: str, child: str, pose: np.ndarray, stamp_s: float, height_m: float = 0.0
) -> TransformStamped:
    link = TransformStamped(child_frame_id=child)
    link.header.frame_id, link.header.stamp = parent, messages.to_time(stamp_s)
    shift = link.transform.translation
    shift.x, shift.y, shift.z = float(pose[0]), float(pose[1]), height_m
    link.transform.rotation = messages.to_pose(pose).orientation
    return link


def parameters(robot: Robot, map_file: Path, *, with_us: bool) -> dict:
    """Return the stock parameters with the robot's speed limits, and our trees if `with_us`."""
    stock = get_package_share_path("nav2_bringup") / "params" / "nav2_params.yaml"
    found = yaml.safe_load(stock.read_text())
    found["controller_server"]["ros__parameters"]["FollowPath"] |= {
        "vx_max": robot.max_linear_mps,
        "vx_min": -robot.max_reverse_mps,
        "wz_max": robot.max_angular_radps,
        "visualize": False,  # Markers that nobody views would count against its processor time.
    }
    found["map_server"] = {"ros__parameters": {"yaml_filename": str(map_file.resolve())}}
    lines = (ROOT / "config" / "nav2_params.yaml").read_text()
    ours = yaml.safe_load(lines.replace("$(find-pkg-share ddpg_nav)", str(ROOT)))
    for key, value in ours["bt_navigator"]["ros__parameters"].items():
        # MPPI gets our longer timeouts too, or a busy machine would fail its goals.
        if with_us or not key.endswith("_xml"):
            found["bt_navigator"]["ros__parameters"][key] = value
    return found


@contextmanager
def running(folder: Path, name: str, *command: object) -> Iterator[psutil.Process]:
    """Run a command with its output in a log file, and end it as Ctrl-C would."""
    with (folder / f"{name}.log").open("w") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=subprocess.STDOUT)
    try:
        yield psutil.Process(process.pid)
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(5)  # A killed node may leave shared memory behind that blocks others.
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def program(name: str) -> Path:
    """Return the path of one of Nav2's programs."""
    package = SERVERS.get(name, f"nav2_{name}")
    return Path(get_package_prefix(package)) / "lib" / package / name


def start(
    stack: ExitStack,
    folder: Path,
    params: dict,
    ours: Sequence[object],
    wiring: Mapping[str, Sequence[str]] = JAZZY,
    ros_arguments: Sequence[str] = (),
) -> dict[str, psutil.Process]:
    """Start Nav2, and `ddpg-nav eval` with the arguments `ours`, if there are any.

    Every node gets `ros_arguments`. Return the processes once all is up.
    """
    params_file = folder / "params.yaml"
    # On a busy machine a late heartbeat would have the manager shut everything down.
    manager = {"autostart": True, "node_names": list(wiring), "bond_timeout": 0.0}
    params_file.write_text(yaml.dump(params | {"lifecycle_manager": {"ros__parameters": manager}}))
    commands: dict[str, list] = {}
    if ours:
        commands["ddpg_nav"] = [sys.executable, "-m", "ddpg_nav", "eval", *ours]
        commands["ddpg_nav"] += ["--out", folder / "run", "--ros-args", *ros_arguments]
    for name, rules in {**wiring, "lifecycle_manager": ()}.items():
        commands[name] = [program(name), "--ros-args", "--params-file", params_file, *ros_arguments]
        commands[name] += [word for rule in rules for word in ("-r", rule)]
    processes = {
        name: stack.enter_context(running(folder, name, *command))
        for name, command in commands.items()
    }
    _wait_for(folder / "lifecycle_manager.log", "Managed nodes are active")
    if ours:
        _wait_for(folder / "ddpg_nav.log", "Ready.")
    return processes


def favour_controllers(processes: dict[str, psutil.Process]) -> None:
    """As root, let neither this process's robot nor a controller wait for the other nodes."""
    if os.geteuid() == 0:
        controllers = [
            processes[name] for name in {"controller_server", "ddpg_nav"} & set(processes)
        ]
        guards = [child for process in controllers for child in process.children()]
        for process in (psutil.Process(), *controllers, *guards):
            for thread in process.threads():
                os.setpriority(os.PRIO_PROCESS, thread.id, _CONTROLLER_NICENESS)


def _wait_for(log: Path, text: str) -> None:
    until_s = time.monotonic() + 60
    while text not in log.read_text():
        if time.monotonic() > until_s:
            raise TimeoutError(f"{log} does not say '{text}'.")
        time.sleep(0.2)
