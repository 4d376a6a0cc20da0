"""Plays a trials file on a robot, from a timer: reposition, drive, verdict, and again."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
from geometry_msgs.msg import PoseStamped
from rclpy.node import Node

from ddpg_nav.common import Array, say
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.config.trials import Trial
from ddpg_nav.real.perception import Perception
from ddpg_nav.real.referee import Anchor, Referee
from ddpg_nav.real.trial_log import TrialLog
from ddpg_nav.ros import messages
from ddpg_nav.ros.trial_inputs import START_TOPIC, Operator, pose_listener, turn_listener
from ddpg_nav.task.outcome import Outcome

_TICK_S, _SETTLE_S, _MISPLACED_M = 0.05, 1.0, 0.3
_VERDICTS = {"": "ok", "ok": "ok", "t": "touched", "touched": "touched"}
_VERDICTS |= {"d": "discard", "discard": "discard"}
_WORDS = {Outcome.ARRIVAL: "Arrived", Outcome.COLLISION: "Touched something"}


class Navigator(Protocol):
    """Our own policy, or someone's action server."""

    def ready(self) -> bool: ...

    def send(self, pose: Array) -> None:
        """Set out for an x, y and yaw in the odometry frame."""

    def cancel(self) -> None: ...

    def ending(self) -> str | None:
        """How it says that it ended, once it has."""


class TrialRunner:
    """Its steps are generators, which yield until the next tick."""

    def __init__(
        self,
        node: Node,
        log: TrialLog,
        navigator: Navigator,
        perception: Perception,
        settings: Settings,
        robot: Robot,
    ) -> None:
        self.finished = False
        self._log, self._navigator, self._perception = log, navigator, perception
        self._settings, self._robot, self._operator = settings, robot, Operator(node)
        self._starts = node.create_publisher(PoseStamped, START_TOPIC, 1)
        self._anchor: Anchor | None = None
        self._turn_radps = 0.0
        self._listeners = [turn_listener(node, lambda turn: setattr(self, "_turn_radps", turn))]
        if settings.trial.pose_topic:
            self._listeners.append(pose_listener(node, settings.trial.pose_topic, self._on_pose))
        steps = self._play()
        node.create_timer(_TICK_S, lambda: self.finished or next(steps, None))
        for listener in self._listeners:
            node.create_timer(0.5, listener.look)

    def _on_pose(self, pose: Array) -> None:
        """Odometry bridges the time between poses, which a localiser sends seldom."""
        if self._perception.odometry.newest:
            self._anchor = Anchor(self._perception.pose, pose)

    def _until(self, done: Callable[[], object], what: str) -> Iterator[None]:
        told_s = time.monotonic()
        while not done():
            if time.monotonic() - told_s > 3:
                say(f"Waiting for {what}.")
                told_s = time.monotonic() + 7
            yield

    def _pause(self) -> Iterator[None]:
        until_s = time.monotonic() + _SETTLE_S
        yield from self._until(lambda: time.monotonic() > until_s, "the robot to settle")

    def _ask(self, question: str, answers: list[str]) -> Iterator[None]:
        """The answer is appended to `answers`."""
        self._operator.forget()
        say(question)
        while (answer := self._operator.answer()) is None:
            yield
        answers.append(answer)

    def _play(self) -> Iterator[None]:
        while (number := self._log.next_number) is not None:
            trial = self._log.trials.numbered(number)
            yield from self._until(self._navigator.ready, "the navigator")
            yield from self._reposition(number, trial)
            assert self._anchor is not None
            start = self._anchor.position(self._perception.pose)
            if (off_m := math.dist(start, trial.start[:2])) > _MISPLACED_M:
                say(f"By {self._listeners[-1].topic}, the robot is {off_m:.2f} m from that start.")
                continue
            referee = Referee(number, trial, self._settings, self._robot, start)
            yield from self._drive(trial, referee)
            yield from self._take_verdict(referee)
        self.finished = True

    def _reposition(self, number: int, trial: Trial) -> Iterator[None]:
        (x, y, yaw), perception, self._anchor = trial.start, self._perception, None
        marker = PoseStamped(pose=messages.to_pose(np.array(trial.start)))
        marker.header.frame_id = "map"
        for _ in self._ask(
            f"Trial {number + 1} of {self._log.trials.episodes}, '{trial.name}': put the robot at "
            f"({x:g}, {y:g}) facing {math.degrees(yaw):.0f} degrees. Press Enter to start.",
            [],
        ):
            self._starts.publish(marker)
            yield
        self._starts.publish(marker)
        yield from self._pause()
        perception.surroundings.forget()
        yield from self._until(lambda: not perception.trouble(time.monotonic()), "the sensors")
        if self._settings.trial.pose_topic:
            yield from self._until(lambda: self._anchor, f"a pose on {self._listeners[-1].topic}")
        else:
            self._anchor = Anchor(perception.pose, np.array(trial.start))

    def _drive(self, trial: Trial, referee: Referee) -> Iterator[None]:
        navigator, perception, began_s = self._navigator, self._perception, time.monotonic()
        assert self._anchor is not None
        goal, resets = self._anchor.in_odometry(np.array(trial.goal)), perception.odometry.resets
        ahead_x, ahead_y = goal - perception.pose[:2]
        navigator.send(np.append(goal, math.atan2(ahead_y, ahead_x)))
        while not referee.outcome:
            yield
            pose, ending = perception.pose, navigator.ending()
            if perception.odometry.resets != resets:
                say("The odometry jumped.")
                referee.outcome = Outcome.DROPPED
                break
            clearance_m, time_s = perception.surroundings.clearance_m(pose), time.monotonic()
            referee.watch(
                self._anchor.position(pose), clearance_m, self._turn_radps, time_s - began_s
            )
            if ending and not referee.outcome:
                say(f"The navigator ended short of the goal: {ending}.")
                referee.outcome = Outcome.TIMEOUT
        navigator.cancel()
        yield from self._until(navigator.ending, "the navigator to stop")

    def _take_verdict(self, referee: Referee) -> Iterator[None]:
        result, answers = referee.result(referee.outcome), list[str]()
        if referee.outcome == Outcome.DROPPED:
            self._log.add(result, "discard")
            return
        question = (
            f"{_WORDS.get(referee.outcome, 'Did not arrive')} after {result.time_s:.1f} s, "
            f"{result.goal_distance_m:.2f} m from the goal. "
            "Enter accepts; t: it touched something; d: discard and repeat."
        )
        while not answers or answers[-1] not in _VERDICTS:
            yield from self._ask(question, answers)
        verdict = _VERDICTS[answers[-1]]
        overruled = {"touched": Outcome.COLLISION, "discard": Outcome.DROPPED}
        self._log.add(referee.result(overruled.get(verdict, referee.outcome)), verdict)
