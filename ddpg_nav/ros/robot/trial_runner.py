"""Plays a trials file on a robot, from a timer: reposition, drive, verdict, and again."""

import math
from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.config.trials import Trial
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.trials import TrialFrame, TrialLog, TrialScorer
from ddpg_nav.navigator.goals import is_standing
from ddpg_nav.perception.monitor import SensorMonitor
from ddpg_nav.ros import messages
from ddpg_nav.ros.clock import clock_of
from ddpg_nav.ros.cmd_vel import TYPES, command_of
from ddpg_nav.ros.graph import Reminder, subscribe_once_published
from ddpg_nav.ros.robot.nav2_tasks import QUIET_S
from ddpg_nav.ros.robot.trial_inputs import START_TOPIC, Operator, OwnNavigator, ServerNavigator
from ddpg_nav.util.log import logger

_TICK_S = 0.05
# In this time the guard notices that the robot was put at a start, and that safety stop ends.
_SETTLE_S = 1.0 + QUIET_S
_MISPLACED_M = 0.3  # A robot that is farther from its start is asked for again.
_VERDICTS = {"": "ok", "ok": "ok", "t": "touched", "touched": "touched"}
_VERDICTS |= {"d": "discard", "discard": "discard"}
_WORDS = {Outcome.ARRIVAL: "Arrived", Outcome.COLLISION: "Touched something"}


class TrialRunner:
    """Takes the operator and the navigator through each trial.

    Its steps are generators, which yield until the timer's next tick.
    """

    def __init__(
        self,
        node: Node,
        log: TrialLog,
        navigator: OwnNavigator | ServerNavigator,
        monitor: SensorMonitor,
        settings: Settings,
        robot: Robot,
    ) -> None:
        self.finished, self._now_s = False, clock_of(node).now_s
        self._log, self._navigator, self._monitor = log, navigator, monitor
        self._settings, self._robot, self._operator = settings, robot, Operator(node)
        self._starts = node.create_publisher(PoseStamped, START_TOPIC, 1)
        self._frame: TrialFrame | None = None
        self._turn_radps = 0.0
        self._pose_topic = node.resolve_topic_name(settings.trial.pose_topic or "odom")
        subscribe_once_published(node, "cmd_vel", [*TYPES.values()], self._on_command)
        if settings.trial.pose_topic:
            kinds = PoseStamped, PoseWithCovarianceStamped, Odometry
            subscribe_once_published(node, settings.trial.pose_topic, kinds, self._on_pose)
        steps = self._play()
        node.create_timer(_TICK_S, lambda: self.finished or next(steps, None))

    def _on_command(self, message: Any) -> None:
        self._turn_radps = command_of(message)[1]

    def _on_pose(self, message: Any) -> None:
        """Odometry bridges the time between poses, which a localiser sends seldom."""
        pose = messages.from_pose(getattr(message.pose, "pose", message.pose))
        if np.isfinite(pose).all() and self._monitor.odometry.newest:
            self._frame = TrialFrame(self._monitor.pose, pose)

    def _until(self, done: Callable[[], object], what: str) -> Iterator[None]:
        reminder = Reminder()
        while not done():
            reminder.tell(f"Waiting for {what}.")
            yield

    def _ask(self, question: str) -> Generator[None, None, str]:
        self._operator.forget()
        logger.info(question)
        while (answer := self._operator.answer()) is None:
            yield
        return answer

    def _play(self) -> Iterator[None]:
        while (number := self._log.next_number) is not None:
            trial = self._log.trials.numbered(number)
            yield from self._until(self._navigator.ready, "the navigator")
            yield from self._reposition(number, trial)
            assert self._frame is not None
            start = self._frame.pose(self._monitor.pose)[:2]
            if (off_m := math.dist(start, trial.start[:2])) > _MISPLACED_M:
                logger.info(f"By {self._pose_topic}, the robot is {off_m:.2f} m from that start.")
                continue
            scorer = TrialScorer(number, trial, self._settings, self._robot, start)
            yield from self._drive(trial, scorer)
            yield from self._take_verdict(scorer)
        self.finished = True

    def _reposition(self, number: int, trial: Trial) -> Iterator[None]:
        (x, y, yaw), monitor, self._frame = trial.start, self._monitor, None
        marker = PoseStamped(pose=messages.to_pose(np.array(trial.start)))
        marker.header.frame_id = "map"
        for _ in self._ask(
            f"Trial {number + 1} of {self._log.trials.episodes}, '{trial.name}': put the robot at "
            f"({x:g}, {y:g}) facing {math.degrees(yaw):.0f} degrees. Press Enter to start."
        ):
            self._starts.publish(marker)
            yield
        self._starts.publish(marker)
        settled_s = self._now_s() + _SETTLE_S
        yield from self._until(lambda: self._now_s() > settled_s, "the robot to settle")
        monitor.obstacles.forget()
        yield from self._until(lambda: not monitor.trouble(self._now_s()), "the sensors")
        if self._settings.trial.pose_topic:
            yield from self._until(lambda: self._frame, f"a pose on {self._pose_topic}")
        else:
            self._frame = TrialFrame(monitor.pose, np.array(trial.start))

    def _drive(self, trial: Trial, scorer: TrialScorer) -> Iterator[None]:
        navigator, monitor, began_s = self._navigator, self._monitor, self._now_s()
        assert self._frame is not None
        resets = monitor.odometry.resets
        goal = self._frame.in_odometry(np.array([*trial.goal[:2], trial.goal_yaw_rad]))
        docks = not math.isnan(goal[2])
        if not docks:
            ahead_x, ahead_y = goal[:2] - monitor.pose[:2]
            goal[2] = math.atan2(ahead_y, ahead_x)
        navigator.send(goal, docks=docks)
        while not scorer.outcome:
            yield
            pose, ending = monitor.pose, navigator.ending()
            if monitor.odometry.resets != resets:
                logger.info("The odometry jumped.")
                scorer.outcome = Outcome.DROPPED
                break
            clearance_m, velocity = monitor.obstacles.clearance_m(pose), monitor.odometry.velocity
            time_s = self._now_s() - began_s
            scorer.update(self._frame.pose(pose), velocity, clearance_m, self._turn_radps, time_s)
            # A server may report its success while the robot is still braking.
            if ending and not scorer.outcome and is_standing(velocity):
                logger.info(f"The navigator ended short of the goal: {ending}.")
                scorer.outcome = Outcome.TIMEOUT
        navigator.cancel()
        yield from self._until(navigator.ending, "the navigator to stop")

    def _take_verdict(self, scorer: TrialScorer) -> Iterator[None]:
        result, verdict = scorer.result(scorer.outcome), None
        if scorer.outcome == Outcome.DROPPED:
            self._log.add(result, "discard")
            return
        question = (
            f"{_WORDS.get(scorer.outcome, 'Did not arrive')} after {result.time_s:.1f} s, "
            f"{result.goal_distance_m:.2f} m from the goal. "
            "Enter accepts; t: it touched something; d: discard and repeat."
        )
        while verdict is None:
            verdict = _VERDICTS.get((yield from self._ask(question)))
        overruled = {"touched": Outcome.COLLISION, "discard": Outcome.DROPPED}
        self._log.add(scorer.result(overruled.get(verdict, scorer.outcome)), verdict)
