"""One robot in a simulator that runs in another process: placed, driven, judged and checked."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from nav_msgs.msg import Odometry
from sensor_msgs.msg import LaserScan, PointCloud2

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.perception.footprint import FARTHEST_CLEARANCE_M
from ddpg_nav.perception.merge import merge
from ddpg_nav.perception.scan import Scan, SensorReadings
from ddpg_nav.ros import messages
from ddpg_nav.ros.simulation.handle import SimulatorError, SimulatorHandle
from ddpg_nav.ros.simulation.sensor_checks import MotionCheck, ScanCheck
from ddpg_nav.sim.people_kernel import encounter
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import wrap
from ddpg_nav.util.log import logger
from ddpg_nav.worlds.contact_kernel import clearance
from ddpg_nav.worlds.people.tracks import NOBODY, Tracks
from ddpg_nav.worlds.scene import Scene

CONTACT_M = 0.001  # A physics engine holds touching bodies about this far apart.
_SETTLING_S = 3.0  # Simulated time for a robot to stop and a teleport to show.
_CLEAR_M = 0.02  # With less clearance, an obstacle may be what holds the robot back.
_AT_REST = 0.01  # In m/s and in rad/s.
_CREEPS_WITHIN = 0.03  # In m/s and in rad/s.
_PLACED_WITHIN_M = 0.005
_PLACED_WITHIN_RAD = 0.002  # In Classic, wheels that still turn skid a robot by several times this.
_MIN_AGREEMENT = 0.3  # If less of a scan matches the scene, another world is loaded.
_STILL = np.zeros(2)


class WrongSensorsError(SimulatorError):
    """What a simulator sends cannot be right."""


class AttachError(WrongSensorsError):
    """A simulator that someone else started is not what the settings say, or lacks something."""


class StepDurationError(SimulatorError):
    """A step did not last about one period. The simulator itself is sound."""


class _NotPlacedError(SimulatorError):
    """A teleport has not put the robot at rest at its start."""


@dataclass(frozen=True)
class StepMessages:
    """The messages that a step ends with."""

    scans: list[LaserScan | PointCloud2]  # One for each lidar.
    odometry: Odometry
    poses: list[tuple[float, Array]]  # The time and pose at moments through the step.

    @property
    def odometry_pose(self) -> Array:
        """The odometry's x and y in metres and yaw in radians."""
        return messages.from_pose(self.odometry.pose.pose)

    @property
    def velocity(self) -> Array:
        """The odometry's m/s and rad/s."""
        return messages.from_twist(self.odometry.twist.twist)


class Stepper(Protocol):
    """Holds a command for one period. A step has two halves, so several simulators run at once."""

    @property
    def time_s(self) -> float:
        """The simulated time at the end of the last step."""

    def connect(self) -> StepMessages:
        """Wait until the simulator answers, and return its first messages."""

    def start(self, command: Array) -> None:
        """Begin a step with a command of shape (2,), in m/s and rad/s."""

    def finish(self) -> StepMessages:
        """Wait for the step to end, and return its messages."""


class SceneControl(Protocol):
    """Changes what is in a simulator's world, which topics cannot do."""

    def teleport(self, scene: Scene, pose: Array, clock_s: float, seed: int) -> bool:
        """Set the scene with its obstacles `clock_s` into their motion, and the robot at `pose`.

        Return false if a request was refused or lost. True does not prove that anything moved.
        """

    def move_people(self, people: Tracks, from_s: float, until_s: float) -> None:
        """Prepare for a step in which the people's time runs from `from_s` to `until_s`."""

    def show_goal(self, goal: Array) -> None:
        """Mark the goal, at x and y in metres, in the simulator's window."""


@dataclass
class _Placement:
    """A teleport that is repeated until the sensors show that it has worked."""

    scene: Scene
    pose: Array
    clock_s: float
    seed: int
    attempts_left: int
    deadline: float  # By `time.monotonic`.
    command: Array  # That of the next attempt. Only one with zero can count.
    trusted: bool = False  # Whether the attempt that is under way can count.


class RemoteSimulator:
    """One robot in one simulator, stepped by a Stepper and placed by a SceneControl."""

    last_step: StepMessages
    creep = _STILL  # A teleport is first repeated with this command, until the robot has its speed.

    def __init__(
        self,
        handle: SimulatorHandle,
        stepper: Stepper,
        control: SceneControl,
        settings: Settings,
        robot: Robot,
    ) -> None:
        self.handle = handle
        self.control = control
        self.on_step: Callable[[RemoteSimulator], None] = lambda simulator: None
        self.clearance_m = np.inf  # The least during the last step; 0 is contact.
        self.people = NOBODY
        self.people_time_s = 0.0  # It counts whole steps, which in Classic vary a little.
        self.encounter = (FARTHEST_CLEARANCE_M, 0.0, 0.0)  # That of the last step.
        self._stepper = stepper
        self._robot = robot
        self._period_s = settings.action.period_s
        self._real_time_factor = settings.ros.real_time_factor
        self._readers = [messages.scan_reader(robot, k) for k in range(len(robot.lidars))]
        self._read: tuple[StepMessages | None, list[Scan]] = None, []
        self._scan_checks = [ScanCheck(each) for each in robot.per_lidar()]
        self._motion_check = MotionCheck(robot, self._period_s)
        self._scene = Scene([], np.zeros((0, 4)))
        self._scene_lead_s = 0.0  # The obstacles' clock minus the simulator's.
        self.command = _STILL  # That of the last step.
        self._started_at = 0.0  # When the last step began, by `time.monotonic`.
        self._warned_of_visuals = False
        self._placement: _Placement | None = None

    def connect(self) -> None:
        """Wait until the simulator has sent its first messages."""
        self.last_step = self._stepper.connect()

    @property
    def pose(self) -> Array:
        """The robot's true x and y in metres and yaw in radians, at the end of the last step."""
        return self.last_step.poses[-1][1]

    @property
    def is_placing(self) -> bool:
        """Whether its steps still go on getting it to the start that `begin_placing` gave."""
        return self._placement is not None

    def readings(self) -> SensorReadings:
        """Return the last step's merged scans and odometry, as a batch of one robot."""
        scan = merge(self._scans(), self._robot.lidars)
        return SensorReadings.of_one(scan, self.last_step.odometry_pose, self.last_step.velocity)

    def _scans(self) -> list[Scan]:
        """Return the last step's scans. They are read once, since a cloud takes a while."""
        if self._read[0] is not self.last_step:
            pairs = zip(self._readers, self.last_step.scans, strict=True)
            self._read = self.last_step, [read(message) for read, message in pairs]
        return self._read[1]

    def start_step(self, command: Array) -> None:
        """Begin a step with a command (m/s, rad/s), as soon as `ros.real_time_factor` allows."""
        if self._real_time_factor:
            due_at = self._started_at + self._period_s / self._real_time_factor
            time.sleep(max(due_at - time.monotonic(), 0))
        if self._placement:
            self._teleport(self._placement)
            command = self._placement.command
        self.command = command
        self._started_at = time.monotonic()
        from_s = self.people_time_s
        self.people_time_s += self._period_s
        self.control.move_people(self.people, from_s, self.people_time_s)
        self._stepper.start(command)

    def finish_step(self) -> None:
        """Wait for the step's end, and measure the clearance. Raise SimulatorError on a fault."""
        if self._placement:
            self._finish_attempt(self._placement)
            return
        before = self.last_step.poses[-1]
        pose_before = self.pose
        odometry_before = self.last_step.odometry_pose
        self._accept(self._stepper.finish())
        self.clearance_m = self._least_clearance_m(self.last_step.poses)
        self._meet_people([before, *self.last_step.poses])
        if self.clearance_m > _CLEAR_M:
            moved = self.pose - pose_before
            counted = self.last_step.odometry_pose - odometry_before
            if fault := self._motion_check.fault(self.command, moved, counted):
                raise WrongSensorsError(f"In {self.handle.name}, {fault}")

    def _meet_people(self, poses: list[tuple[float, Array]]) -> None:
        """Judge the robot's way through these timed poses, of which the last is the present one."""
        lead_s = self.people_time_s - poses[-1][0]
        trail = np.array([(*pose, at_s + lead_s) for at_s, pose in poses])
        robot = self._robot
        body = robot.corners, robot.radius_m, robot.enclosing_radius_m
        self.encounter = encounter(trail, *body, self.people)
        self.clearance_m = min(self.clearance_m, self.encounter[0])

    def _accept(self, step: StepMessages) -> None:
        if not np.isfinite([*step.odometry_pose, *step.velocity, *step.poses[-1][1]]).all():
            raise WrongSensorsError(f"{self.handle.name} sent odometry that is not a number.")
        self.last_step = step
        self.on_step(self)

    def begin_placing(self, scene: Scene, pose: Array, clock_s: float, seed: int) -> None:
        """Spend the next steps on putting the robot at rest at `pose` (x, y, yaw).

        The obstacles will then be `clock_s` into their motion. A teleport keeps the wheels
        turning, and may report success without happening, so it can take several steps.
        """
        fastest = np.array([self._robot.max_wheel_mps, self._robot.max_angular_radps])
        braking_s = float(self._robot.stopping_s(np.array([fastest, -fastest])).max())
        attempts = round((_SETTLING_S + braking_s) / self._period_s) + 2
        deadline = time.monotonic() + self.handle.timeout_s
        self._placement = _Placement(scene, pose, clock_s, seed, attempts, deadline, self.creep)

    def _teleport(self, placement: _Placement) -> None:
        scene = placement.scene
        # A model takes up a new pose and its speed only once it has been through a step.
        movers_ready = scene is self._scene or not len(scene.movers)
        placement.trusted = movers_ready and self._may_teleport() and not placement.command.any()
        before_step_s = placement.clock_s - self._period_s
        taken = self.control.teleport(scene, placement.pose, before_step_s, placement.seed)
        placement.trusted &= taken
        self._scene = scene
        self._scene_lead_s = before_step_s - self._stepper.time_s
        self.people_time_s = -self._period_s

    def _finish_attempt(self, placement: _Placement) -> None:
        placement.attempts_left -= 1
        try:
            self._accept(self._stepper.finish())
            self._check_placed(placement)
        except AttachError:
            raise
        except (StepDurationError, WrongSensorsError, _NotPlacedError):
            if not placement.attempts_left or time.monotonic() > placement.deadline:
                raise
        else:
            self._placement = None
            self.clearance_m = self._least_clearance_m(self.last_step.poses[-1:])
            self._meet_people(self.last_step.poses[-1:])

    def _check_placed(self, placement: _Placement) -> None:
        pose = placement.pose
        if np.abs(self.last_step.velocity - placement.command).max() < _CREEPS_WITHIN:
            placement.command = _STILL
        if not (placement.trusted and self._at_rest() and self._stands_at(pose)):
            raise _NotPlacedError(
                f"{self.handle.name} did not put the robot at rest at {pose.round(2).tolist()}."
            )
        for index, scan in enumerate(self._scans()):
            if not self._robot.lidars[index].is_camera:  # That may look at the floor alone.
                self._check_scan(index, scan)

    def _at_rest(self) -> bool:
        return bool(np.abs(self.last_step.velocity).max() < _AT_REST)

    def _may_teleport(self) -> bool:
        """Return whether a teleport now could be trusted. With a true pose to check, any can."""
        return True

    def _stands_at(self, pose: Array) -> bool:
        error = self.pose - pose
        return bool(
            np.hypot(*error[:2]) < _PLACED_WITHIN_M and abs(wrap(error[2])) < _PLACED_WITHIN_RAD
        )

    def _check_scan(self, index: int, scan: Scan) -> None:
        name, check = self.handle.name, self._scan_checks[index]
        clock_s = self._stepper.time_s + self._scene_lead_s
        comparison = check.compare(scan, self._scene, self.pose, clock_s, self.people)
        if comparison.fault:
            raise WrongSensorsError(
                f"In {name}, {self._robot.about_lidar(index, comparison.fault)}"
            )
        if comparison.agreement < _MIN_AGREEMENT:
            differs = f"In {name}, only {comparison.agreement:.0%} of the scan matches the world"
            if self._scene.sdf is None:
                raise WrongSensorsError(f"{differs}, so the world did not load.")
            # A user's own visuals may well differ from the collisions.
            if not self._warned_of_visuals:
                logger.warning(f"{differs}'s collision shapes, which judge contact.")
                self._warned_of_visuals = True

    def _least_clearance_m(self, poses: list[tuple[float, Array]]) -> float:
        return self._gap_m(poses, lambda at_s: self._scene.shapes_at(at_s + self._scene_lead_s))

    def _gap_m(
        self, poses: list[tuple[float, Array]], shapes_at: Callable[[float], Array]
    ) -> float:
        robot = self._robot
        body = robot.corners, robot.radius_m, robot.enclosing_radius_m
        least_m = min(clearance(pose, *body, shapes_at(at_s)) for at_s, pose in poses)
        return float(least_m) if least_m > CONTACT_M else 0.0
