"""A whole session of trials on a robot, with our policy or with an outside server."""

import time
from contextlib import suppress
from threading import Event

from rclpy.node import Node

from ddpg_nav.common import StoppedError, UserError, say
from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.config.trials import load_trials
from ddpg_nav.real.perception import Perception
from ddpg_nav.real.trial_log import TrialLog
from ddpg_nav.reporting import next_bag, table
from ddpg_nav.ros.driving import Connection, ready_driver
from ddpg_nav.ros.navigators import OwnNavigator, ServerNavigator
from ddpg_nav.ros.sensors import Sensors
from ddpg_nav.ros.trials import TrialRunner
from ddpg_nav.signals import signals_set
from ddpg_nav.task.scores import Score
from ddpg_nav.training.evaluation import evaluate


def run_trials(node: Node, settings: Settings, *, as_json: bool) -> None:
    load_trials(settings.trials)  # A mistake in it comes before any wait for the robot.
    if settings.drive.waypoints or settings.drive.random_goal_m:
        raise UserError("Trials set their own goals. Drop drive.waypoints and drive.random_goal_m.")
    log = (_with_server if settings.trial.server else _with_policy)(node, settings, Event())
    scores = table([Score.of(log.scored).as_text()]) if log.scored else "No trial was finished."
    print(log.summary if as_json else scores, flush=True)
    say(f"The trials are in {log.folder}")
    if log.next_number is not None:
        say(f"To go on, give the same command with --resume {log.folder}")


def _with_policy(node: Node, settings: Settings, stop: Event) -> TrialLog:
    connection = Connection(node, settings)
    settings, robot, driver = ready_driver(connection, settings)
    log = TrialLog(settings, settings.policy[0])
    runner: TrialRunner | None = None
    # The referee ends a trial. By its own drifting odometry, the policy might stop just short.
    closer = {"episode.arrival_m": settings.episode.arrival_m / 2}
    with (
        signals_set(stop),
        suppress(StoppedError),
        connection.driving(
            settings.changed(closer),
            robot,
            next_bag(log.folder),
            lambda: stop.is_set() or bool(runner and runner.finished),
        ) as navigation,
    ):
        perception = connection.sensors.perception
        assert perception is not None
        runner = TrialRunner(
            node, log, OwnNavigator(connection.agenda), perception, settings, robot
        )
        evaluate(driver.acting_in(navigation), navigation, 10**9)
    return log


def _with_server(node: Node, settings: Settings, stop: Event) -> TrialLog:
    """It sends no command and starts no guard: the server drives."""
    if settings.policy or settings.dry_run or settings.max_speed or settings.record:
        raise UserError(
            "The server does the driving, so drop policy, dry_run, max_speed and record."
        )
    sensors = Sensors(node)
    navigator = ServerNavigator(node, settings.trial.server, sensors)
    sensors.wait_for_robot(lambda: False)
    robot = load_robot(settings.robot or sensors.robot_name())
    perception = sensors.perception = Perception(robot, settings.guard)
    log = TrialLog(settings, settings.trial.server)
    runner = TrialRunner(node, log, navigator, perception, settings, robot)
    try:
        with signals_set(stop):
            while not (stop.is_set() or runner.finished):
                node.executor.spin_once(0.01)
    finally:
        runner.finished = True
        navigator.cancel()
        until_s = time.monotonic() + 3
        while not navigator.ending() and time.monotonic() < until_s:
            node.executor.spin_once(0.01)
    return log
