"""Runs the trials of a trials file on a robot, with our policy or with an outside server."""

import shlex
import sys
from contextlib import suppress
from threading import Event

from rclpy.node import Node

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import Settings, Split
from ddpg_nav.config.trials import load_trials
from ddpg_nav.env.opening import EnvConfig, EnvFactory
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.evaluation.trials import TrialLog
from ddpg_nav.perception.monitor import SensorMonitor
from ddpg_nav.policy.drivers import load_driver
from ddpg_nav.robot.backend import RobotBackend
from ddpg_nav.ros.graph import spin_until
from ddpg_nav.ros.robot.sensors import Sensors
from ddpg_nav.ros.robot.trial_inputs import OwnNavigator, ServerNavigator
from ddpg_nav.ros.robot.trial_runner import TrialRunner
from ddpg_nav.util.errors import StoppedError, UserError
from ddpg_nav.util.files import next_bag
from ddpg_nav.util.log import logger
from ddpg_nav.util.processes import signals_set

_CANCEL_WAIT_S = 3.0  # For a server to confirm that it has stopped.


def run_policy_trials(
    node: Node, settings: Settings, factory: EnvFactory, *, as_json: bool
) -> None:
    """Play the trials with a policy behind the guard, and print their score."""
    _check(settings)
    settings = factory.complete(settings)
    driver, settings, robot = load_driver(settings.policy[0], settings)
    log = TrialLog(settings, settings.policy[0], robot)
    stop = Event()
    runner: TrialRunner | None = None
    # The scorer ends a trial. By its own drifting odometry, the policy might stop just short.
    changes = {"episode.arrival_m": settings.episode.arrival_m / 2, "episode.max_steps": 0}
    config = EnvConfig(
        settings.changed(changes),
        robot,
        bag=next_bag(log.writer.folder),
        should_stop=lambda: stop.is_set() or bool(runner and runner.finished),
    )
    with signals_set(stop), suppress(StoppedError), factory.open(config) as make_env:
        env = make_env(Split.TEST, 1, settings.seed)
        assert isinstance(env.backend, RobotBackend)
        navigator = OwnNavigator(env.backend.goal_queue)
        runner = TrialRunner(node, log, navigator, env.backend.monitor, settings, robot)
        play_episodes(driver.acting_on(env.navigator), env, sys.maxsize)
    _report(log, as_json)


def run_server_trials(node: Node, settings: Settings, *, as_json: bool) -> None:
    """Play the trials with the action server `trial.server`. We send no command to the base."""
    if not settings.trials:
        raise UserError("trial.server goes with trials. Add --trials FILE.")
    _check(settings)
    if settings.policy or settings.dry_run or settings.max_speed or settings.record:
        raise UserError(
            "The server does the driving, so drop policy, dry_run, max_speed and record."
        )
    sensors = Sensors(node)
    navigator = ServerNavigator(node, settings.trial.server, sensors)
    sensors.wait_for_robot(lambda: False)
    robot = load_robot(settings.robot or sensors.robot_name())
    monitor = SensorMonitor(robot, settings.guard)
    sensors.feed(monitor)
    log = TrialLog(settings, settings.trial.server, robot)
    runner = TrialRunner(node, log, navigator, monitor, settings, robot)
    stop = Event()
    try:
        with signals_set(stop):
            spin_until(node, lambda: stop.is_set() or runner.finished)
    finally:
        runner.finished = True
        navigator.cancel()
        spin_until(node, navigator.ending, _CANCEL_WAIT_S)
    _report(log, as_json)


def _check(settings: Settings) -> None:
    """Find mistakes before any wait for the robot."""
    load_trials(settings.trials)
    if settings.dry_run and settings.resume:
        raise UserError("A dry run would add failures to those trials. Drop resume or dry_run.")
    if settings.drive.waypoints or settings.drive.random_goal_m:
        raise UserError("Trials set their own goals. Drop drive.waypoints and drive.random_goal_m.")


def _report(log: TrialLog, as_json: bool) -> None:
    folder = str(log.writer.folder)
    print(log.writer.write_summary() if as_json else log.evaluation.score_table(), flush=True)
    logger.info(f"The trials are in {folder}")
    if log.next_number is not None:
        logger.info(f"To go on, give the same command with --resume {shlex.quote(folder)}")
