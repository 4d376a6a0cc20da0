"""Connects to a running robot, and drives it with a policy. It loads neither torch nor Numba."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from threading import Event

import numpy as np
from rclpy.node import Node

from ddpg_nav.common import StoppedError, UserError, say
from ddpg_nav.config.robot import SHIPPED_ROBOTS, Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.policy.drivers import Driver, announce, open_driver
from ddpg_nav.policy.loading import default_policy
from ddpg_nav.provenance import write_versions
from ddpg_nav.real.course import RealCourse
from ddpg_nav.real.goals import Agenda
from ddpg_nav.real.guard import TICK_S, State
from ddpg_nav.real.identity import lidar_mismatches
from ddpg_nav.reporting import CsvLog, new_folder, table, write_json
from ddpg_nav.ros.base import listeners, not_simulated
from ddpg_nav.ros.goal_action import ACTION, GoalAction
from ddpg_nav.ros.goal_topic import listen_for_goals
from ddpg_nav.ros.journal import RosJournal
from ddpg_nav.ros.link import GuardWatch, RosLink
from ddpg_nav.ros.recorder import recording, require_rosbags, untapped
from ddpg_nav.ros.rviz import open_rviz
from ddpg_nav.ros.sensors import Sensors
from ddpg_nav.signals import signals_set
from ddpg_nav.task.navigation import Navigation, Result
from ddpg_nav.task.outcome import Outcome
from ddpg_nav.task.scores import Score, episode_row
from ddpg_nav.training.evaluation import evaluate

_STILL = np.zeros(2)


class Connection:
    """A robot's topics, listened to. Nothing can move it until `driving` is entered."""

    def __init__(self, node: Node, settings: Settings) -> None:
        if len(settings.policy) > 1:
            raise UserError("A robot drives one policy at a time. Give --policy once.")
        if settings.video or settings.replay >= 0:
            raise UserError(
                "For a video of a robot's run, record it and use `ddpg-nav bag --video`."
            )
        if settings.record:
            require_rosbags()
        self._node, self.sensors, self._watch = node, Sensors(node), GuardWatch(node)
        self.agenda = Agenda(settings.drive, settings.seed)
        listen_for_goals(node, self.sensors, self.agenda)
        self._action = GoalAction(node, self.sensors, self.agenda)

    def with_policy(self, settings: Settings) -> Settings:
        """Waits for the robot, and names its policy. Mistakes in the settings come first."""
        stored = None
        if settings.policy or settings.robot:
            named = settings.policy[0] if settings.policy else default_policy(settings.robot)
            stored = open_driver(named, settings.parts.observation)
            stored.adopt(settings)
        self.sensors.wait_for_robot(lambda: False)
        found = self.sensors.recognised()
        if stored is None:
            return settings.changed({"policy": self.sensors.robot_name()})
        if (name := stored.trained_for) is None:
            return settings.changed({"robot": settings.robot or self.sensors.robot_name()})
        if found and name in SHIPPED_ROBOTS and found[0] != name:
            mismatch = f"the policy is for a {name}, but going by {found[1]} this is a {found[0]}"
            if not settings.robot:
                raise UserError(f"Not driving: {mismatch}. If that is wrong, add --robot {name}.")
            say(f"Warning: {mismatch}.")
        return settings.changed({"policy": settings.policy or name})

    @contextmanager
    def driving(
        self, settings: Settings, robot: Robot, bag: Path, should_stop: Callable[[], bool]
    ) -> Iterator[Navigation]:
        node, sensors, namespace = self._node, self.sensors, self._node.get_namespace().rstrip("/")
        scan, layout = sensors.wait_for_robot(should_stop), settings.observation
        for mismatch in lidar_mismatches(scan, robot.lidar, layout.max_range_m, layout.sectors):
            say(f"Warning: this is not the lidar that the policy was trained on: {mismatch}.")
        with ExitStack() as stack:
            if settings.record:
                sensors.tap = stack.enter_context(recording(bag, time.time))
                sensors.frames.record(sensors.tap)
                stack.callback(sensors.frames.record, untapped)
                stack.callback(setattr, sensors, "tap", untapped)
            if settings.rviz:
                open_rviz(stack, namespace, os.environ, "-f", sensors.odom_frame or "odom")
            link = RosLink(node, sensors, self._watch, settings, robot, sensors.tap)
            stack.callback(self._answer_last_goal)
            stack.enter_context(closing(link))
            journal = RosJournal(node, namespace, sensors.odom_frame, settings, robot, sensors.tap)
            self._wait_until_ready(link, settings, robot, should_stop)
            course = RealCourse(link, self.agenda, settings, robot, should_stop, say)
            yield Navigation(course, settings, robot, journal)

    def _wait_until_ready(
        self, link: RosLink, settings: Settings, robot: Robot, should_stop: Callable[[], bool]
    ) -> None:
        began_s, told = time.monotonic(), ""
        while True:
            if should_stop():
                raise StoppedError
            link.send(_STILL, time.monotonic() + TICK_S)
            state, reason, _ = link.verdict()
            unheard = self._watch.status is None and state == State.HELD and "guard" in reason
            hindrance = link.perception.trouble(link.now_s()) or (
                (unheard or state == State.WAITING) and reason
            )
            if not hindrance:
                break
            if time.monotonic() - began_s > 3 and hindrance != told:
                say(f"Not ready: {hindrance}.")
                told = hindrance
        if self._watch.status and self._watch.status.hardware_id != robot.name:
            raise UserError(
                f"The running guard is for a {self._watch.status.hardware_id}, not a {robot.name}."
            )
        if settings.attach:
            unknown = not_simulated(self._node)
            if unknown:
                say(f"Found what may be a robot ({', '.join(unknown)}). To drive it, use real.")
            else:
                say("Found a simulator." if listeners(self._node) else "Found no base yet.")
        if settings.dry_run or settings.drive.guard == "none":
            say("Dry run: nothing is sent." if settings.dry_run else "WARNING: there is no guard.")
        action = f" or {ACTION}" if self._action.available else f" ({ACTION} needs nav2_msgs)"
        how = f" Send a goal on {self._node.resolve_topic_name('goal_pose')}{action}."
        say("Ready." + how * (not settings.trials))

    def _answer_last_goal(self) -> None:
        """An action's client must not be left waiting."""
        goal, self.agenda.current = self.agenda.current, None
        self.agenda.withdraw("ddpg_nav is stopping")
        if goal:
            goal.on_end(False, "ddpg_nav is stopping")
        for _ in range(20):
            self._node.executor.spin_once(0.005)


def ready_driver(connection: Connection, settings: Settings) -> tuple[Settings, Robot, Driver]:
    settings = connection.with_policy(settings)
    driver = open_driver(settings.policy[0], settings.parts.observation)
    settings, robot = driver.adopt(settings)
    announce(driver)
    return settings, robot, driver


def drive(node: Node, settings: Settings, *, as_json: bool = False) -> None:
    """Until stopped, or for `episodes` goals if that is set."""
    connection = Connection(node, settings)
    settings, robot, driver = ready_driver(connection, settings)
    folder, stop = new_folder(settings.out, prefix="real-"), Event()
    write_versions(folder, settings)
    about = {"policy": settings.policy[0], "world": "real", "sim": "none", "seed": settings.seed}
    logged: list[Result] = []

    def summarise() -> str:
        scored = [result for result in logged if result.outcome != Outcome.DROPPED]
        score = Score.of(scored).as_dict() if scored else Score.blank()
        document = write_json(
            folder / "summary.json", about | score | {"dropped": len(logged) - len(scored)}
        )
        return (
            document
            if as_json
            else table([Score.of(scored).as_text()])
            if scored
            else "No goal was finished."
        )

    def log_new(results: list[Result]) -> None:
        for result in results[len(logged) :]:
            logged.append(result)
            log.write({"policy": settings.policy[0]} | episode_row(result))
            log.flush()
            summarise()

    episodes = settings.episodes if "episodes" in settings.given() else sys.maxsize
    with (
        closing(CsvLog(folder / "episodes.csv")) as log,
        signals_set(stop),
        suppress(StoppedError),
        connection.driving(settings, robot, folder / "bag", stop.is_set) as navigation,
    ):
        evaluate(driver.acting_in(navigation), navigation, episodes, log_new)
    print(summarise(), flush=True)
    say(f"The episodes are in {folder}")
