"""The backend of a real robot: goals come from people, and odometry and scans judge."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

import numpy as np

from ddpg_nav.config.limits import speed_capped
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.env.action import ramped
from ddpg_nav.env.episode import EpisodeInfo
from ddpg_nav.env.termination import GroundTruth, Outcome, arrival_radius_m
from ddpg_nav.perception.monitor import SensorMonitor
from ddpg_nav.perception.scan import SensorReadings
from ddpg_nav.planner.path_follower import path_length_m
from ddpg_nav.robot.goals import Failure, Goal, GoalQueue, LostGoalError, check_within_reach
from ddpg_nav.robot.manoeuvres import (
    HEADING_TOLERANCE_RAD,
    away_from_obstacles,
    beyond_dead_band,
    last_stretch,
    turn_towards,
)
from ddpg_nav.robot.progress import Progress
from ddpg_nav.safety.consistency import DISAGREEMENT_S, Cause
from ddpg_nav.safety.guard import TICK_S, State, Verdict
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import StoppedError
from ddpg_nav.util.frames import to_local, wrap
from ddpg_nav.util.log import logger

if TYPE_CHECKING:
    from ddpg_nav.planner.static_map import StaticMap

_STILL = np.zeros(2)
_OTHER_PATH_M = 2.0  # A new path that is this much longer than the rest of the last is another way.
_BLOCKED_S = 1.5  # After being blocked for this long, the robot backs away,
_ROOM_M = 0.1  # until it has this clearance,
_BACKING_S = 6.0  # or for this long at most.
_TURNING_S = 15.0  # The longest turn to a final heading.
_BESIDE_M = 0.4  # Within this of arriving,
_STALLED_S = 1.0  # a policy that makes no progress for this long has stalled.
_STANDING = (0.01, 0.05)  # The m/s and rad/s below which the robot is not moving.
_LEAST_TURN_RADPS = 0.3  # To a final heading. Many bases ignore less.
_TURN_RAISE_RADPS = 0.01  # That rises by this for each tick in which the base ignores it.
_CONFIRM_S = DISAGREEMENT_S + 0.55  # The time that the guard gets to dispute an arrival or contact.
# These faults put returns where there is nothing, so a contact that they show is none.
_MISPLACED_RETURNS = (Cause.LATE_SCANS.value, Cause.ODOMETRY.value)
_STOPPED = (State.WAITING, State.HELD, State.DISAGREEMENT, State.EMERGENCY, State.TAKEN_OVER)


class Link(Protocol):
    """The way to a robot's base, through its guard."""

    monitor: SensorMonitor
    bumps: int

    def now_s(self) -> float:
        """Return the time in seconds, on a clock that never goes back."""

    def send(self, command: Array, until_s: float) -> None:
        """Ask for a command in m/s and rad/s at once, then take in messages until `until_s`."""

    def verdict(self) -> Verdict:
        """Return what the guard last did."""


class RobotBackend:
    """The `Backend` of one real robot, which has no ground truth and cannot be paused."""

    count = 1

    def __init__(
        self,
        link: Link,
        goal_queue: GoalQueue,
        settings: Settings,
        robot: Robot,
        should_stop: Callable[[], bool],
        static_map: "StaticMap | None" = None,
        locate_map: Callable[[], Array] = lambda: np.zeros(3),
    ) -> None:
        """`locate_map` gives the map's origin in the odometry frame, or raises LostGoalError."""
        self.static_map, self._locate_map = static_map, locate_map
        self._map_origin = np.zeros(3)
        self.keeps_costmap = settings.drive.keep_costmap
        self.placing = np.zeros(1, bool)
        self.goals = np.zeros((1, 2))
        self.headings = np.full(1, math.nan)
        self.paths: dict[int, Array | None] = {0: None}
        self.speed_limit_mps = 0.0  # Whoever hears of a limit keeps this up. 0 is none.
        self.goal_queue = goal_queue
        self.monitor = link.monitor
        self._link = link
        self._settings = settings
        self._robot = robot
        self._should_stop = should_stop
        self._arrived_m: float | None = None  # Its distance from the goal as it arrived.
        self._resets, self._bumps = self.monitor.odometry.resets, link.bumps
        self._ticked_s = self._due_s = self._unblocked_s = link.now_s()
        self._sent = _STILL
        self._least_clearance_m = math.inf
        self._gave_up = self._creeping = False
        self._goal, self._heading_rad = self.goals[0], math.nan
        self._path_m = self._path_left_m = 0.0
        self._progress = Progress(link.now_s())

    def _tick(self, command: Array, until_s: float = math.inf) -> None:
        """Hold a command for one tick at most, and drop the goal for whatever calls for that."""
        link, goal_queue = self._link, self.goal_queue
        if self._should_stop():
            raise StoppedError
        elapsed_s = link.now_s() - self._ticked_s
        self._ticked_s = link.now_s()
        command = speed_capped(command, self.speed_limit_mps)
        if self._settings.action.ramp:
            command = ramped(self._robot, self._sent, command, min(elapsed_s, TICK_S))
        if self.monitor.trouble(link.now_s()) or (
            goal_queue.current and goal_queue.current.withdrawn
        ):
            command = _STILL
        if elapsed_s > self._settings.drive.gap_s:  # This process was frozen.
            goal_queue.suspend("the policy's process was held up")
            command = _STILL
        self._sent = command
        command = beyond_dead_band(command, self._robot.response.dead_band)
        command = speed_capped(command, self._settings.max_speed)
        link.send(command, min(until_s, link.now_s() + TICK_S))
        state, reason, _ = link.verdict()
        if state in _STOPPED:  # The base has been stopped, so the next ramp begins at rest.
            self._sent = _STILL
        if state in (State.EMERGENCY, State.TAKEN_OVER):
            goal_queue.suspend(reason)
        # A goal that a person has just sent may wait, as after the robot was carried to its start.
        if state == State.DISAGREEMENT and not goal_queue.has_offer:
            goal_queue.suspend(reason)
        if self.monitor.odometry.resets != self._resets:
            self._resets = self.monitor.odometry.resets
            goal_queue.suspend("the odometry jumped")
            goal_queue.forget_origin()
        # The guard may slow a command into the base's dead band. And it never sees what the
        # policy's own brake has stopped.
        may_be_held = state == State.SLOWED or (
            self._settings.action.brake and state not in _STOPPED
        )
        if state != State.BLOCKED and not (may_be_held and self._is_standing()):
            self._unblocked_s = link.now_s()

    def _is_standing(self) -> bool:
        return bool((np.abs(self.monitor.odometry.velocity) < _STANDING).all())

    def _reason_to_wait(self) -> str | None:
        state, reason, _ = self._link.verdict()
        return self.monitor.trouble(self._link.now_s()) or (reason if state in _STOPPED else None)

    def _wait_out_gap(self, goal: Goal) -> None:
        since_s = self._link.now_s()
        while not goal.withdrawn and (reason := self._reason_to_wait()):
            self._tick(_STILL)
            if self._link.verdict().state == State.HELD:
                since_s = self._link.now_s()
            if self._link.now_s() - since_s > self._settings.drive.gap_s:
                self.goal_queue.suspend(reason)
            self._progress.last_s = self._link.now_s()

    def _await_goal(self) -> Goal:
        offered_s = self._ticked_s = self._link.now_s()
        while True:
            reason = self._reason_to_wait()
            usable = not self.monitor.trouble(self._link.now_s())
            able = usable and (not reason or self._link.verdict().state == State.HELD)
            if able and (goal := self.goal_queue.take(self.readings(), self._robot)):
                return goal
            if reason and self._link.now_s() - offered_s > self._settings.drive.gap_s:
                logger.warning(f"Dropped the goal: {reason}.")
                self.goal_queue.suspend(reason)
            if not self.goal_queue.has_offer:
                offered_s = self._link.now_s()
            self._tick(_STILL)

    def _locate(self, goal: Goal) -> None:
        try:
            located = goal.vias[0]() if goal.vias else goal.locate()
            check_within_reach(located, self.monitor.pose)
            if self.static_map:
                self._map_origin = self._locate_map()
                if self.static_map.keeps_out(to_local(self._map_origin, located)):
                    raise LostGoalError("it is in a keep-out zone")
            *self._goal[:], self._heading_rad = located
            self.headings[0] = self._heading_rad if goal.docks else math.nan
            self._take_path(goal.locate_path())
        except LostGoalError as error:
            goal.withdraw(str(error), error.failure)

    def _take_path(self, path: Array | None) -> None:
        """Keep the goal's path. All of a new one counts as left, until the planner has seen it."""
        self.paths[0] = path
        length_m = 0.0 if path is None else path_length_m(path)
        if not math.isclose(length_m, self._path_m):
            if length_m > self._path_left_m + _OTHER_PATH_M:
                self.note_detour(0)
            self._path_m = self._path_left_m = length_m

    def _clearance_m(self) -> float:
        return self.monitor.obstacles.clearance_m(self.monitor.pose)

    def _distance_m(self) -> float:
        """Return the distance to the goal, which on a path is along that."""
        return max(math.dist(self._goal, self.monitor.pose[:2]), self._path_left_m)

    def _has_arrived(self) -> bool:
        error_rad, velocity = (
            self.monitor.pose[2] - self.headings[0],
            self.monitor.odometry.velocity,
        )
        radius_m = arrival_radius_m(self._settings.episode.arrival_m, error_rad, velocity)
        return bool(self._distance_m() <= radius_m)

    def _back_away(self, goal: Goal) -> None:
        until_s = self._link.now_s() + _BACKING_S
        while self._clearance_m() < _ROOM_M and self._link.now_s() < until_s and not goal.withdrawn:
            obstacles, pose = self.monitor.obstacles, self.monitor.pose
            self._tick(away_from_obstacles(self._robot, self._settings.guard, obstacles, pose))
            self._wait_out_gap(goal)
        self._unblocked_s = self._link.now_s()

    def reset(self, index: int, number: int, *, onward: bool) -> EpisodeInfo:
        """Wait, standing still, for a goal, and start an episode towards it."""
        goal = self._await_goal()
        self._path_m = self._path_left_m = 0.0
        self._locate(goal)
        (x, y), away_m = self._goal, self._distance_m()
        if not goal.withdrawn:
            logger.info(
                f"Goal {number} from {goal.source}: ({x:.2f}, {y:.2f}), {away_m:.2f} m away."
            )
        self._arrived_m = None
        self._wait_out_gap(goal)
        if self._clearance_m() < self._settings.guard.margin_m:
            self._back_away(goal)
        self._due_s = self._unblocked_s = self._link.now_s()
        self._progress = Progress(self._link.now_s())
        self._bumps, self._gave_up, self._creeping = self._link.bumps, False, False
        self._least_clearance_m = self._clearance_m()
        # Outside training, only `drive.patience_s` limits the time.
        timed_path_m = self._distance_m() if self._settings.mode == "train" else math.inf
        return EpisodeInfo(
            number,
            "real",
            self._distance_m(),
            timed_path_m,
            is_onward=True,
            has_via=bool(goal.vias),
        )

    def _with_last_stretch(self, command: Array) -> Array:
        """Take over from a policy that circles beside a goal which is hard against a wall."""
        settings, pose = self._settings, self.monitor.pose
        arrival_m, wanted = settings.episode.arrival_m, settings.drive.last_stretch
        # In training, help would spoil the reward's meaning.
        if not wanted or settings.mode == "train" or self._distance_m() > arrival_m + _BESIDE_M:
            return command
        if not self._creeping and self._link.now_s() - self._progress.last_s < _STALLED_S:
            return command
        points = self.monitor.obstacles.points(pose)
        creep = last_stretch(self._robot, points, to_local(pose, self._goal), arrival_m)
        if creep is None:
            return command
        if not self._creeping:
            logger.info(
                "The policy has stalled beside the goal, so it is steered the last stretch."
            )
        self._creeping = True
        return creep

    def drive(self, commands: Array) -> None:
        """Hold a command of shape (1, 2) for one period, and wait out any gap in the sensors."""
        link, goal, period_s = self._link, self.goal_queue.current, self._settings.action.period_s
        assert goal is not None
        resets = self._resets
        command = commands[0] if goal.docks else self._with_last_stretch(commands[0])
        if self._has_arrived():  # It began there.
            command = _STILL
        self._due_s = max(self._due_s, link.now_s() - period_s / 2) + period_s
        self._tick(command, link.now_s())
        while (
            link.now_s() < self._due_s - 1e-6 and not goal.withdrawn and link.bumps == self._bumps
        ):
            self._tick(command, self._due_s)
        self._wait_out_gap(goal)
        self._least_clearance_m = self._clearance_m() if link.bumps == self._bumps else 0.0
        is_blocked = link.now_s() - self._unblocked_s > _BLOCKED_S
        if self._least_clearance_m and is_blocked and not self._has_arrived():
            self._back_away(goal)
        self._locate(goal)
        goal.on_progress(self.monitor.pose, self._distance_m())
        self._progress.note(self.monitor.pose[:2], self._distance_m(), link.now_s())
        self._gave_up = link.now_s() - self._progress.last_s > self._settings.drive.patience_s
        if link.bumps != self._bumps:
            return
        if not self._least_clearance_m:
            self._confirm_contact(goal, resets)
        elif self._has_arrived() and not goal.vias:
            goal.is_reached = True
            # A robot that docks is judged where it has come to rest.
            self._arrived_m = None if goal.docks else self._distance_m()
            self._stand_for_the_guard(goal)

    def _stand_for_the_guard(self, goal: Goal) -> None:
        """Stand still for a moment, in which the guard may find that a sensor was wrong."""
        until_s = self._link.now_s() + _CONFIRM_S
        while self._link.now_s() < until_s and not goal.withdrawn:
            self._tick(_STILL)
        self._wait_out_gap(goal)

    def _confirm_contact(self, goal: Goal, resets: int) -> None:
        """Take a contact back if it came of late scans or of wrong odometry."""
        self._sent = _STILL  # This stop has no ramp.
        self._stand_for_the_guard(goal)
        odometry = self.monitor.odometry
        jumped = odometry.is_erratic or odometry.resets != resets
        if goal.withdrawn and (jumped or goal.withdrawn in _MISPLACED_RETURNS):
            self._least_clearance_m = math.inf

    def pass_via(self, index: int) -> bool:
        """Go on to the goal's next place without a stop, and tell whether that is a via too."""
        goal = self.goal_queue.current
        assert goal is not None
        goal.vias.popleft()
        self._locate(goal)
        self._progress, self._creeping = Progress(self._link.now_s()), False
        return bool(goal.vias)

    def note_path_left(self, index: int, length_m: float) -> None:
        """Take in how much of its path the robot has yet to drive."""
        self._path_left_m = length_m

    def localise(self) -> Array:
        """Return the map's origin in the odometry frame, as the localiser last had it."""
        return self._map_origin[None]

    def note_detour(self, index: int) -> None:
        """Count progress afresh, since the way may now lead back over old ground."""
        self._progress = Progress(self._link.now_s())

    def end(self, index: int, outcome: Outcome) -> None:
        """Turn to the goal's heading, stop, and tell whoever sent the goal how it ended."""
        goal = self.goal_queue.current
        assert goal is not None
        if outcome == Outcome.ARRIVAL and self._settings.drive.final_heading:
            self._turn_to_heading(goal)
        self._sent = _STILL
        self._link.send(_STILL, self._link.now_s())
        patience_s = self._settings.drive.patience_s
        timeout = f"no progress for {patience_s:g} s" if self._gave_up else "out of time"
        reasons = {Outcome.COLLISION: "it touched something", Outcome.TIMEOUT: timeout}
        reason = goal.withdrawn or reasons.get(outcome, "")
        verb = "Dropped" if goal.withdrawn else "Gave up"
        if reason:
            goal.withdraw(
                reason, Failure.CONTACT if outcome == Outcome.COLLISION else Failure.NO_PROGRESS
            )
            logger.warning(f"{verb} the goal: {reason}.")
        else:
            logger.info("Arrived.")
        self.goal_queue.current = None
        goal.on_end(not reason, reason)

    def _turn_to_heading(self, goal: Goal) -> None:
        until_s = self._link.now_s() + _TURNING_S
        least_radps = _LEAST_TURN_RADPS
        while not goal.withdrawn:
            error_rad = float(wrap(self._heading_rad - self.monitor.pose[2]))
            if not abs(error_rad) > HEADING_TOLERANCE_RAD:  # NaN asks for no heading.
                return
            if self._link.now_s() > until_s:
                reason = "it arrived, but has no room to turn to the final heading"
                goal.withdraw(reason, Failure.NO_PROGRESS)
            if self._is_standing() and self._link.verdict().state == State.CLEAR:
                least_radps += _TURN_RAISE_RADPS
            self._tick(turn_towards(error_rad, least_radps))
            self._wait_out_gap(goal)

    def readings(self) -> SensorReadings:
        """Return the newest scan and odometry."""
        return self.monitor.readings()

    def ground_truth(self) -> GroundTruth:
        """Return the best estimate: the pose from odometry, and the clearance from the scans."""
        goal = self.goal_queue.current
        distance_m = self._distance_m() if self._arrived_m is None else self._arrived_m
        cut_short = Outcome.TIMEOUT if self._gave_up else Outcome.RUNNING
        if goal and goal.withdrawn:  # Wherever the odometry puts the robot, it has not arrived.
            cut_short = Outcome.DROPPED
            distance_m = max(distance_m, math.nextafter(self._settings.episode.arrival_m, math.inf))
        return GroundTruth(
            self.monitor.pose[None],
            np.array([distance_m]),
            np.array([distance_m]),  # With no map, the only known path is the straight line.
            np.array([self._least_clearance_m]),
            cut_short,
            heading_error_rad=self.monitor.pose[2] - self.headings,
        )
