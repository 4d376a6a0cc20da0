"""The backend of a real robot: goals come from people, and odometry and scans judge."""

import math
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.env.episode import EpisodeInfo
from ddpg_nav.env.termination import GroundTruth, Outcome
from ddpg_nav.navigator.backing import STARTING_ROOM_M
from ddpg_nav.navigator.goals import Feedback, Goals
from ddpg_nav.perception.footprint import FARTHEST_CLEARANCE_M
from ddpg_nav.perception.monitor import SensorMonitor
from ddpg_nav.perception.scan import SensorReadings
from ddpg_nav.robot.goals import Failure, Goal, GoalQueue, LostGoalError, check_within_reach
from ddpg_nav.robot.velocity_smoother import VelocitySmoother
from ddpg_nav.safety.consistency import DISAGREEMENT_S, Cause
from ddpg_nav.safety.guard import TICK_S, State, Verdict
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import StoppedError
from ddpg_nav.util.frames import path_length_m, to_local
from ddpg_nav.util.log import logger

if TYPE_CHECKING:
    from ddpg_nav.planner.static_map import StaticMap

_STILL = np.zeros(2)
_NOWHERE = np.full(2, np.inf)
# The guard gets this long to dispute an arrival or a contact.
_CONFIRM_S = DISAGREEMENT_S + 0.55
# These faults put returns where there is nothing, so a contact that they show is none.
_MISPLACED_RETURNS = (Cause.LATE_SCANS.value, Cause.ODOMETRY.value)
_STOPPED = (State.WAITING, State.HELD, State.DISAGREEMENT, State.EMERGENCY, State.TAKEN_OVER)
_CONTACT = "it touched something"
_JUMP = "the odometry jumped"
NEEDS_A_LOOK = (
    "its way ahead is blocked, and it cannot see beside its tail. "
    "If it has room to turn on the spot, send the goal again"
)
# What a person has seen of the room to turn holds for this far.
_SAME_PLACE_M = 0.1
_MOST_ENCOUNTERS = 1000  # They pile up while the robot waits for a goal.


class TruePeople:
    """What a stand-in has told of the people around it. On a real robot it stays empty."""

    def __init__(self) -> None:
        self.states: Array | None = None  # Shape (people, 5), as in `GroundTruth.people`.
        self.encounters: deque[tuple[float, float, float]] = deque(maxlen=_MOST_ENCOUNTERS)

    @property
    def encounter(self) -> tuple[float, float, bool]:
        """Over all `encounters`: the least gap, the time in personal space, and `drove_into`."""
        nobody = FARTHEST_CLEARANCE_M, 0.0, 0.0
        gap_m, _, drove_into = min(self.encounters, key=lambda each: each[0], default=nobody)
        return gap_m, sum(near_s for _, near_s, _ in self.encounters), drove_into > 0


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
    """The `Backend` of one real robot, which has no ground truth and cannot be paused.

    It sends the navigator's commands on time, and makes the safety stops. After one of those, the
    robot stands until a person sends it a goal.
    """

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
        people: TruePeople | None = None,
    ) -> None:
        """`locate_map` gives the map's origin in the odometry frame, or raises LostGoalError."""
        self.static_map, self._locate_map = static_map, locate_map
        self._people = people or TruePeople()
        self.placing = np.zeros(1, bool)
        self.speed_limit_mps = 0.0  # Whoever hears of a limit keeps this up. 0 is none.
        self.goal_queue = goal_queue
        self.monitor = link.monitor
        self._link, self._settings, self._robot = link, settings, robot
        self._should_stop = should_stop
        self._smoother = VelocitySmoother(robot, settings)
        self._resets, self._bumps = self.monitor.odometry.resets, link.bumps
        self._ticked_s = self._due_s = self._stepped_s = link.now_s()
        self._sound_s = link.now_s()  # When the sensors and the guard last worked.
        self._disagreed = link.verdict().state == State.DISAGREEMENT  # In the last tick.
        self._looked_at = _NOWHERE  # Where it last asked a person to look.
        self._is_onward = True  # Whether what it has seen around it still holds.

        # These are of the current goal, in the odometry frame.
        self._goal, self._map_origin = np.full(3, np.nan), np.zeros(3)
        self._path: Array | None = None
        self._passed_via = self._touched = False
        # A goal may begin against something, as after a contact. That is no new contact.
        self._has_been_clear = False

    def reset(self, index: int, number: int, *, onward: bool) -> EpisodeInfo:
        """Wait, standing still, for a goal, and start an episode towards it."""
        goal = self._await_goal()
        self._goal[:2], self._path = self.monitor.pose[:2], None
        self._locate(goal)
        away_m = max(self._distance_m(), 0.0 if self._path is None else path_length_m(self._path))
        if not goal.withdrawn:
            x, y, _ = self._goal
            logger.info(
                f"Goal {number} from {goal.source}: ({x:.2f}, {y:.2f}), {away_m:.2f} m away."
            )
        self._passed_via = self._touched = False
        self._wait_out_gap(goal)
        self._has_been_clear = self._clearance_m() > STARTING_ROOM_M
        self._due_s = self._stepped_s = self._link.now_s()
        # Outside training, only `drive.patience_s` limits the time.
        timed_path_m = away_m if self._settings.mode == "train" else math.inf
        is_onward, self._is_onward = self._is_onward, True
        self._people.encounters.clear()
        has_people = self._people.states is not None
        return EpisodeInfo(
            number, "real", away_m, timed_path_m, has_people=has_people, is_onward=is_onward
        )

    def drive(self, commands: Array, feedback: Feedback) -> float:
        """Hold a command of shape (1, 2) for one period, and wait out any gap in the sensors."""
        link, goal, period_s = self._link, self._current(), self._settings.action.period_s
        self._due_s = max(self._due_s, link.now_s() - period_s / 2) + period_s
        self._people.encounters.clear()
        if feedback.turns_unseen[0]:
            self._ask_for_a_look()
        self._tick(commands[0], link.now_s())
        if not goal.withdrawn:
            goal.on_progress(self.monitor.pose, float(feedback.left_m[0]))
        while link.now_s() < self._due_s - 1e-6 and not goal.withdrawn:
            self._tick(commands[0], self._due_s)
        self._wait_out_gap(goal)
        elapsed_s, self._stepped_s = link.now_s() - self._stepped_s, link.now_s()
        self._check_for_contact(goal)
        if self._people.encounter[0] <= 0:  # The stand-in's word counts as a bumper's.
            self._stop_for_contact()

        self._locate(goal)
        self._passed_via = False
        while goal.vias and not goal.withdrawn and self._is_at_goal():
            goal.vias.popleft()
            self._locate(goal)
            self._passed_via = True
        return elapsed_s

    def sense(self) -> tuple[SensorReadings, Goals]:
        """Return the newest scan and odometry, and the goal."""
        goal = self._current()
        return self.monitor.readings(), Goals(
            self._goal[None].copy(),
            self._settings.episode.arrival_m,
            docks=np.array([goal.docks and not goal.vias]),
            stops=np.array([not goal.vias]),
            is_new=np.array([self._passed_via]),
            paths={} if self._path is None else {0: self._path},
            static_map=self.static_map,
            map_origins=self._map_origin[None],
        )

    def ground_truth(self) -> GroundTruth:
        """Return the best estimate: the pose from odometry, and the clearance from the scans."""
        distance_m = np.array([self._distance_m()])
        clearance_m = 0.0 if self._touched else max(self._clearance_m(), math.ulp(0.0))
        gap_m, near_s, drove_into = self._people.encounter
        people = self._people.states
        return GroundTruth(
            self.monitor.pose[None],
            distance_m,
            distance_m,  # With no map, the only known path is the straight line.
            np.array([clearance_m]),
            Outcome.DROPPED if self._current().withdrawn else Outcome.RUNNING,
            heading_error_rad=self.monitor.pose[2:] - self._goal[2],
            people=np.zeros((1, 0, 5)) if people is None else people[None],
            person_gap_m=np.array([gap_m]),
            personal_space_s=np.array([near_s]),
            drove_into=np.array([drove_into]),
        )

    def end(self, index: int, outcome: Outcome) -> Outcome:
        """Stop, and tell whoever sent the goal how it ended. The guard may dispute an arrival."""
        goal = self._current()
        self._smoother.stop()
        self._link.send(_STILL, self._link.now_s())
        if outcome == Outcome.ARRIVAL:
            goal.is_reached = True
            self._stand_for_the_guard(goal)
            self._check_for_contact(goal)
        if self._touched:
            outcome = Outcome.COLLISION
        elif goal.withdrawn:
            outcome = Outcome.DROPPED
        elif outcome == Outcome.TIMEOUT:
            goal.withdraw(self._why_it_gave_up(), Failure.NO_PROGRESS)

        if goal.withdrawn:
            verb = "Dropped" if outcome == Outcome.DROPPED else "Gave up"
            logger.warning(f"{verb} the goal: {goal.withdrawn}.")
        else:
            logger.info("Arrived.")
        self.goal_queue.current = None
        goal.on_end(not goal.withdrawn, goal.withdrawn)
        return outcome

    def _current(self) -> Goal:
        assert self.goal_queue.current is not None
        return self.goal_queue.current

    def _tick(self, command: Array, until_s: float = math.inf) -> None:
        """Hold a command for one tick at most, and make any safety stop that is called for."""
        link, goal = self._link, self.goal_queue.current
        if self._should_stop():
            raise StoppedError
        now_s = link.now_s()
        elapsed_s, self._ticked_s = now_s - self._ticked_s, now_s
        if elapsed_s > self._settings.drive.gap_s:
            self._suspend("the policy's process was held up")
        if self.monitor.trouble(link.now_s()) or (goal and goal.withdrawn):
            self._smoother.stop()
            command = _STILL
        command = self._smoother.next(command, min(elapsed_s, TICK_S), self.speed_limit_mps)
        link.send(command, min(until_s, link.now_s() + TICK_S))
        if link.verdict().state in _STOPPED:
            self._smoother.stop()
        self._stop_for_safety()

    def _stop_for_safety(self) -> None:
        link, goal_queue = self._link, self.goal_queue
        state, reason, _ = link.verdict()
        if link.bumps != self._bumps:
            self._bumps = link.bumps
            self._stop_for_contact()
        # A goal that came after the stop for a disagreement may wait for that to end, as when the
        # robot has just been carried to its start.
        is_spared = self._disagreed and goal_queue.has_offer
        self._disagreed = state == State.DISAGREEMENT
        if self._disagreed:  # It may have been carried, with no sign of that in the odometry.
            self._is_onward, self._looked_at = False, _NOWHERE
        if state in (State.EMERGENCY, State.TAKEN_OVER) or (self._disagreed and not is_spared):
            self._suspend(reason)
        if self.monitor.odometry.resets != self._resets:
            self._resets = self.monitor.odometry.resets
            self._suspend(_JUMP)
            goal_queue.forget_origin()

        # An outage is timed from its start, and again for a goal that comes after its stop.
        outage = state != State.HELD and self._reason_to_wait()
        if not outage or goal_queue.is_suspended:
            self._sound_s = link.now_s()
        elif link.now_s() - self._sound_s > self._settings.drive.gap_s:
            self._suspend(outage)

    def _suspend(self, reason: str) -> None:
        """Stop until a person sends a goal. Say why, unless a running goal will as it ends."""
        goal_queue, goal = self.goal_queue, self.goal_queue.current
        if goal_queue.has_offer:
            logger.warning(f"Dropped the goal: {reason}.")
        elif not goal_queue.is_suspended and (goal is None or goal.withdrawn not in ("", reason)):
            logger.warning(f"The robot waits for a new goal: {reason}.")
        goal_queue.suspend(reason)

    def _ask_for_a_look(self) -> None:
        """Stop before a first turn over unseen ground. A person's next goal allows it."""
        if math.dist(self._looked_at, self.monitor.pose[:2]) > _SAME_PLACE_M:
            self._looked_at = self.monitor.pose[:2].copy()
            self._suspend(NEEDS_A_LOOK)

    def _stop_for_contact(self) -> None:
        self._touched = True
        if goal := self.goal_queue.current:
            goal.withdraw(_CONTACT, Failure.CONTACT)
        self._suspend(_CONTACT)

    def _check_for_contact(self, goal: Goal) -> None:
        """Stop if returns touch the body, unless that came of late scans or of wrong odometry."""
        clearance_m = self._clearance_m()
        self._has_been_clear |= clearance_m > STARTING_ROOM_M
        if not clearance_m and self._has_been_clear and not self._touched:
            resets = self._resets
            self._smoother.stop()
            self._stand_for_the_guard(goal)
            jumped = self.monitor.odometry.is_erratic or self._resets != resets
            if not (goal.withdrawn and (jumped or goal.withdrawn in _MISPLACED_RETURNS)):
                self._stop_for_contact()

    def _stand_for_the_guard(self, goal: Goal) -> None:
        """Stand still for a moment, in which the guard may find that a sensor was wrong."""
        until_s = self._link.now_s() + _CONFIRM_S
        while self._link.now_s() < until_s and not goal.withdrawn:
            self._tick(_STILL)
        self._wait_out_gap(goal)

    def _reason_to_wait(self) -> str | None:
        state, reason, _ = self._link.verdict()
        return self.monitor.trouble(self._link.now_s()) or (reason if state in _STOPPED else None)

    def _wait_out_gap(self, goal: Goal) -> None:
        while not goal.withdrawn and self._reason_to_wait():
            self._tick(_STILL)

    def _await_goal(self) -> Goal:
        link = self._link
        self._ticked_s = self._sound_s = link.now_s()
        while True:
            has_readings = not self.monitor.trouble(link.now_s())
            # A goal may wait for the dead man's switch.
            may_start = link.verdict().state == State.HELD or not self._reason_to_wait()
            if (
                has_readings
                and may_start
                and self.goal_queue.take(self.monitor.readings(), self._robot)
            ):
                return self._current()
            self._tick(_STILL)

    def _locate(self, goal: Goal) -> None:
        """Place the goal, its path and the map in the odometry frame, as they are now."""
        try:
            located = goal.vias[0]() if goal.vias else goal.locate()
            check_within_reach(located, self.monitor.pose)
            if self.static_map:
                self._map_origin = self._locate_map()
                if self.static_map.keeps_out(to_local(self._map_origin, located)):
                    raise LostGoalError("it is in a keep-out zone")
            self._goal[:], self._path = located, goal.locate_path()
            if goal.vias or not (goal.docks or self._settings.drive.final_heading):
                self._goal[2] = math.nan
        except LostGoalError as error:
            goal.withdraw(str(error), error.failure)

    def _clearance_m(self) -> float:
        return self.monitor.obstacles.clearance_m(self.monitor.pose)

    def _distance_m(self) -> float:
        return math.dist(self._goal[:2], self.monitor.pose[:2])

    def _is_at_goal(self) -> bool:
        return self._distance_m() <= self._settings.episode.arrival_m

    def _why_it_gave_up(self) -> str:
        if too_slow := self._smoother.too_slow(self.speed_limit_mps):
            return too_slow
        if self._is_at_goal() and self._path is None and not math.isnan(self._goal[2]):
            return "it arrived, but has no room to turn to the final heading"
        no_progress = f"no progress for {self._settings.drive.patience_s:g} s"
        return f"out of time, or {no_progress}" if self._settings.mode == "train" else no_progress
