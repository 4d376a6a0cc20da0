"""Episodes in a simulator that someone else started, which tells us no truth.

The pose is the last teleport's plus odometry since. A teleport counts once the scan matches the
world. Contact is judged by the world's shapes and by the returns, as obstacles may move unasked.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial

import numpy as np
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.env.opening import EnvConfig, EnvFactory, MakeEnv
from ddpg_nav.perception.obstacles import NearbyObstacles
from ddpg_nav.perception.scan import Scan
from ddpg_nav.perception.self_filter import as_mounted
from ddpg_nav.ros import messages
from ddpg_nav.ros.cmd_vel import CmdVel, not_simulated
from ddpg_nav.ros.graph import DISCOVERY_S, namespace_of
from ddpg_nav.ros.rviz import open_rviz, remaps_like
from ddpg_nav.ros.simulation.environment import open_supervised
from ddpg_nav.ros.simulation.handle import SimulatorError, SimulatorHandle
from ddpg_nav.ros.simulation.pause_stepping import PauseStepper
from ddpg_nav.ros.simulation.remote import AttachError, RemoteSimulator, StepMessages
from ddpg_nav.ros.simulation.teleport import TeleportMethod, find_teleport_method
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import RunError, UserError
from ddpg_nav.util.frames import from_local, to_local, wrap
from ddpg_nav.util.log import logger
from ddpg_nav.worlds.formats.sdf_poses import planar_pose
from ddpg_nav.worlds.people.tracks import NOBODY, Tracks
from ddpg_nav.worlds.scene import Scene

_ANY_PUBLISHER = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
_DROP_M = 0.01  # A TurtleBot 3's wheels reach this far below its model's origin.
_MIN_AGREEMENT = 0.6  # Of a scan with the world, which leaves room for obstacles that have moved.
_MAX_MISMATCHES = 5  # Of the scan, in a row, before the world is taken to be another.
_MAX_SCAN_PERIODS = 1.5  # With scans further apart, every step would last too long.
_SEEN_NEAR_M = 0.15  # A return this near shows that a round obstacle is still there.
_LISTEN_S = 1.5  # Time for a robot to be discovered, if there is one.
_SEND_S = 0.2  # Time for a last request to go out.


class _Teleporter:
    """The SceneControl of a running simulator, which moves only the robot."""

    def __init__(self, method: TeleportMethod, model: str, stepper: PauseStepper) -> None:
        self._method = method
        self._model = model
        self._stepper = stepper

    def teleport(self, scene: Scene, pose: Array, clock_s: float, seed: int) -> bool:
        self._stepper.skip_timing()
        transform = planar_pose(*pose)
        transform[2, 3] = scene.floor_height_m + _DROP_M
        self._method.move(self._model, transform)
        return True  # Whatever the reply, the scan will tell.

    def move_people(self, people: Tracks, from_s: float, until_s: float) -> None:
        """Refuse any, since nothing is added to the user's world."""
        if people is not NOBODY:
            raise UserError(
                "attach cannot add people to a running simulator. Leave out --people and tables of "
                "people, or let ddpg_nav start Gazebo."
            )

    def show_goal(self, goal: Array) -> None:
        """Add nothing to the user's world. RViz shows the goal from the markers."""


class _AttachedSimulator(RemoteSimulator):
    """A RemoteSimulator that has to work out the pose and the clearance from the sensors."""

    def __init__(
        self,
        handle: SimulatorHandle,
        stepper: PauseStepper,
        method: TeleportMethod,
        settings: Settings,
        robot: Robot,
    ) -> None:
        self._model = settings.ros.model or robot.name
        self._world = settings.world[0]
        teleporter = _Teleporter(method, self._model, stepper)
        super().__init__(handle, stepper, teleporter, settings, robot)
        self._pause_stepper = stepper
        self._obstacles = NearbyObstacles(robot)
        self._placed_at = np.zeros(3)  # The last teleport's pose in the world.
        self._odometry_then = np.zeros(3)
        self._mismatches = 0

    def connect(self) -> None:
        super().connect()
        interval_s = self._pause_stepper.scan_interval_s
        if interval_s > _MAX_SCAN_PERIODS * self._period_s:
            raise AttachError(
                f"Scans come every {interval_s:.2f} s, but the policy acts every "
                f"{self._period_s:g} s (action.period_s). Raise the lidar's update_rate."
            )

    def _scans(self) -> list[Scan]:
        """Unlike our own simulators, the user's has its lidar the way up that the robot has."""
        return [as_mounted(scan, self._robot.lidar) for scan in super()._scans()]

    def _in_the_world(self, odometry: Array) -> Array:
        position = from_local(self._placed_at, to_local(self._odometry_then, odometry[:2]))
        return np.append(position, wrap(self._placed_at[2] + odometry[2] - self._odometry_then[2]))

    def _accept(self, step: StepMessages) -> None:
        poses = [(at_s, self._in_the_world(pose)) for at_s, pose in step.poses]
        super()._accept(replace(step, poses=poses))
        scan_s = messages.stamp_s(step.scans[0])
        _, pose = min(poses, key=lambda moment: abs(moment[0] - scan_s))
        self._obstacles.add(self._scans()[0], pose)

    def _may_teleport(self) -> bool:
        return self._at_rest()  # Or it would roll on from where it is believed to be.

    def _stands_at(self, pose: Array) -> bool:
        scan = self._scans()[0]
        agreement, fault = self._scan_checks[0].compare(scan, self._scene, pose, 0.0)
        if agreement < _MIN_AGREEMENT:
            self._mismatches += 1
            if self._mismatches < _MAX_MISMATCHES:
                return False
            if fault:
                raise AttachError(f"In the running simulator, {fault}")
            raise AttachError(
                f"After moving the model '{self._model}', only {agreement:.0%} of the scan "
                f"matches {self._world}. Name the world that is running, and the robot with "
                "robot:=. If its model has another name in Gazebo, set ros.model."
            )
        self._mismatches = 0
        self._placed_at = pose
        self._odometry_then = self.last_step.odometry_pose
        self.last_step = replace(self.last_step, poses=[(self._pause_stepper.time_s, pose)])
        self._obstacles.forget()
        self._obstacles.add(scan, pose)
        return True

    def _check_scan(self, index: int, scan: Scan) -> None:
        """Do nothing, since `_stands_at` has already matched the scan."""

    def _least_clearance_m(self, poses: list[tuple[float, Array]]) -> float:
        scene = self._scene
        seen_m = self._obstacles.clearance_m(poses[-1][1])
        # A plugin may have taken a round obstacle away, so one counts only with returns nearby.
        shapes = scene.shapes if seen_m < _SEEN_NEAR_M else scene.segments
        return min(seen_m, self._gap_m(poses, lambda _: shapes))


def _send(node: Node, base: CmdVel, command: Array) -> None:
    problem = base.problem()
    base.publish(command)  # Only a last zero, once something unknown listens.
    if problem:
        raise (RunError if not_simulated(node) else SimulatorError)(f"Stopped: {problem}.")


def _attach(
    base: CmdVel, robot: Robot, handle: SimulatorHandle, settings: Settings
) -> list[RemoteSimulator]:
    node = handle.node
    topics = [handle.full_name("scan"), handle.full_name("odom")]

    def lacking() -> str | None:
        silent = [topic for topic in topics if not node.count_publishers(topic)]
        return base.problem() or (f"nothing publishes {silent[0]}" if silent else None)

    def wait_for_a_simulator_alone() -> None:
        if not handle.wait(lambda: not lacking(), DISCOVERY_S):
            advice = (
                "To drive a robot, use real."
                if not_simulated(node)
                else "Start the simulator first, in this ROS_DOMAIN_ID and namespace."
            )
            raise AttachError(f"Cannot attach: {lacking()}. {advice}")

    handle.spin_for(_LISTEN_S)
    wait_for_a_simulator_alone()
    try:
        method = find_teleport_method(handle)
    except AttachError:
        # A robot that is slow to be discovered matters more than a missing service.
        handle.wait(lambda: bool(not_simulated(node)), DISCOVERY_S - _LISTEN_S)
        wait_for_a_simulator_alone()
        raise
    logger.info(f"Attached to {method.description}.")

    def leave_running() -> None:
        base.stop_for_good()
        with suppress(SimulatorError):
            method.pause_control.resume()
            handle.spin_for(_SEND_S)

    send = partial(_send, node, base)
    period_s = settings.action.period_s
    stepper = PauseStepper(handle, method.pause_control, send, period_s, qos=_ANY_PUBLISHER)
    handle.stack.callback(leave_running)
    return [_AttachedSimulator(handle, stepper, method, settings, robot)]


@contextmanager
def _open(node: Node, config: EnvConfig) -> Iterator[MakeEnv]:
    settings = config.settings
    namespace = namespace_of(node)
    if len(settings.world) > 1 or len(config.worlds) > 1 or settings.ros.instances > 1:
        raise UserError("attach uses one running simulator: give one world, and no ros.instances.")
    if len(config.robot.lidars) > 1 or config.robot.has_clouds:
        raise UserError(
            f"attach takes one lidar in a plane, and a {config.robot.name} has more. Drop attach, "
            "so that ddpg_nav starts the simulator, or drive it as a robot with real."
        )
    # Actors keep to the running simulator's clock, so only the returns tell where they are.
    config = replace(config, worlds=[replace(world, plays_paths=False) for world in config.worlds])
    config = replace(config, settings=settings.changed({"ros.robots": 1}))
    start = partial(_attach, CmdVel(node, settings), config.robot)
    supervised = open_supervised(node, namespace, "the running simulator", start, config)
    try:
        with supervised as make_env, ExitStack() as stack:
            if settings.rviz:
                open_rviz(stack, namespace, os.environ, remaps_like(node))
            yield make_env
    except AttachError as error:
        raise UserError(str(error)) from error


def attached_factory(node: Node, settings: Settings) -> EnvFactory:
    """Return the backend of a simulator that is already running on the node's topics."""
    if settings.dry_run:
        raise UserError("Episodes in a running simulator take no dry_run.")
    return EnvFactory("attached", "auto", partial(_open, node))
