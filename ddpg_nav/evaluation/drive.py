"""Drives a real robot to the goals that it is sent, and scores each. It needs only NumPy."""

import sys
from contextlib import suppress
from threading import Event

from ddpg_nav.config.settings import Settings, Split
from ddpg_nav.env.episode import EpisodeResult
from ddpg_nav.env.opening import EnvConfig, EnvFactory
from ddpg_nav.evaluation.conditions import robot_identity, stages_of
from ddpg_nav.evaluation.failures import Failures
from ddpg_nav.evaluation.report import write_report
from ddpg_nav.evaluation.results import ResultsWriter
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.policy.drivers import load_driver
from ddpg_nav.util.errors import StoppedError, UserError
from ddpg_nav.util.log import logger
from ddpg_nav.util.processes import signals_set


def drive(settings: Settings, factory: EnvFactory, *, as_json: bool = False) -> None:
    """Drive until stopped, or for `episodes` goals if that is set, and print the score."""
    if settings.resume:
        raise UserError("On a robot, resume goes with trials. Add --trials FILE.")
    settings = factory.complete(settings)
    driver, settings, robot = load_driver(settings.policy[0], settings)
    writer = ResultsWriter.in_new_folder(settings, prefix="real-")
    about = {"policy": settings.policy[0], "world": "real", "sim": "none", "seed": settings.seed}
    evaluation = writer.begin(about | robot_identity(robot) | stages_of(settings))

    def record(result: EpisodeResult) -> None:
        writer.add(result)
        writer.write_summary()
        failures.on_result(result)

    stop = Event()
    config = EnvConfig(settings, robot, bag=writer.folder / "bag", should_stop=stop.is_set)
    episodes = settings.episodes if "episodes" in settings.given() else sys.maxsize
    with signals_set(stop), suppress(StoppedError), factory.open(config) as make_env:
        env = make_env(Split.TEST, 1, settings.seed)
        act, failures = driver.acting_on(env.navigator), Failures(env, {})
        evaluation.failures = failures.found
        play_episodes(act, env, episodes, on_command=failures.on_command, on_result=record)
    summary = writer.write_summary()
    write_report(writer, robot)
    print(summary if as_json else evaluation.score_table(), flush=True)
    logger.info(f"The episodes are in {writer.folder}")
