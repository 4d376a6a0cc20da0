"""Reads bags as demonstrations: the steps that training would have seen, had it driven so."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ddpg_nav.bags.analysis import read_drive, recorded_robot
from ddpg_nav.bags.backend import BagBackend
from ddpg_nav.bags.stretches import Stretch, Stretches, find_stretches
from ddpg_nav.config.limits import VelocityLimits
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.env.navigation_env import NavigationEnv
from ddpg_nav.navigator.action import to_actions
from ddpg_nav.sim.backend import COMPILED_KERNELS
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.log import logger

LEAST_S = 20.0  # Of usable driving, in all the bags together.
_HELD_OUT_S = 5.0  # Stretches of this length are held out,
_HELD_OUT_EVERY = 8  # one in this many,
_FIRST_HELD_OUT = 2  # from this one on, so that the shortest demonstration has one.
_BEYOND_SHARE = 0.02  # Of a limit. A command that is over it by less was only rounded.
_ROLES = {"scan": "scans", "odom": "odometry", "cmd_vel": "commands"}


class Demonstrations(NamedTuple):
    """Steps in the order in which they were driven, a row each. The first six are a replay's."""

    observations: Array
    actions: Array
    rewards: Array
    next_observations: Array
    terminal: Array
    ended: Array
    is_held_out: Array  # Whether it is kept from learning, to measure the agreement on.
    is_correction: Array


def read_demonstrations(
    settings: Settings, robot: Robot
) -> tuple[Demonstrations, list[dict[str, Any]]]:
    """Return the steps of the bags in `settings.demo`, and a report on each bag. Log those too."""
    stretches, reports = [], []
    limits, period_s = VelocityLimits.of(robot, settings.action), settings.action.period_s
    paths = {Path(name).expanduser().resolve(): Path(name).expanduser() for name in settings.demo}
    for path in paths.values():
        found = _stretches_of(path, settings, robot)
        reports.append(_report(path, found, limits, period_s))
        if not found.used:
            raise UserError(
                f"{path} has no driving to learn from{_dropped_text(reports[-1])}. "
                "`ddpg-nav bag` shows what it holds."
            )
        _log(reports[-1], limits)
        stretches += found.used
    used_s = sum(report["used_s"] for report in reports)
    if used_s < LEAST_S:
        raise UserError(
            f"The demonstrations hold {used_s:.0f} s of usable driving, and learning needs at "
            f"least {LEAST_S:.0f} s. Record for longer: ten minutes is a good start."
        )
    return _played(stretches, settings, robot), reports


def _stretches_of(path: Path, settings: Settings, robot: Robot) -> Stretches:
    warnings: list[str] = []
    topics = dict(zip(_ROLES, settings.imitation.topics, strict=False))
    try:
        _, (view, *_), scans = read_drive(path, robot, topics, warnings)
    except UserError as error:
        raise UserError(_for_training(str(error), path)) from error
    bag, timeline = view.bag, view.timeline
    counts = {"scan": (~scans.unusable).sum(), "odom": len(timeline.track)}
    counts["cmd_vel"] = len(bag.commands)
    if missing := [name for role, name in _ROLES.items() if counts[role] < 2]:
        raise UserError(
            f"{path} has no usable {' or '.join(missing)}, so it cannot teach. "
            "Record all three: ros2 bag record /scan /odom /cmd_vel /tf_static"
        )
    if (recorded := recorded_robot(bag)) and recorded.name != robot.name:
        warnings.append(
            f"It seems to be from a {recorded.name}, and this run is for a {robot.name}. "
            "--robot names another."
        )
    found = find_stretches(view, scans, robot, settings, warnings)
    for warning in dict.fromkeys(warnings):
        logger.warning(_for_training(warning, path))
    return found


def _for_training(message: str, path: Path) -> str:
    """Return a message about a bag with its name, and with our setting for the flags of `bag`."""
    if "-topic" in message:
        message += " In training, that is --set imitation.topics=[SCAN,ODOM,CMD_VEL]."
    return message if str(path) in message else f"{path}: {message}"


def _commands(stretch: Stretch) -> Array:
    return np.array([step.recorded for step in stretch.steps[:-1]], float)


def _report(
    path: Path, found: Stretches, limits: VelocityLimits, period_s: float
) -> dict[str, Any]:
    def seconds(stretches: list[Stretch]) -> float:
        return round(period_s * sum(len(each.steps) - 1 for each in stretches), 2)

    commands = np.concatenate([np.zeros((0, 2)), *map(_commands, found.used)])
    tolerance = _BEYOND_SHARE * np.array([limits.linear_mps, limits.angular_radps])
    is_beyond = (np.abs(limits.bound(commands) - commands) > tolerance).any(axis=1)
    return {
        "bag": str(path),
        "used_s": seconds(found.used),
        "stretches": len(found.used),
        "hindsight_s": seconds([each for each in found.used if each.is_hindsight]),
        "corrections_s": seconds([each for each in found.used if each.is_correction]),
        "dropped_s": {why: round(lost_s, 2) for why, lost_s in found.dropped_s.items() if lost_s},
        "beyond_limits_s": round(period_s * int(is_beyond.sum()), 2),
        "linear_range_mps": [commands[:, 0].min(initial=0), commands[:, 0].max(initial=0)],
        "largest_turn_radps": np.abs(commands[:, 1]).max(initial=0),
    }


def _dropped_text(report: dict[str, Any]) -> str:
    by_size = sorted(report["dropped_s"].items(), key=lambda item: -item[1])
    reasons = ", ".join(f"{lost_s:.1f} s for {why}" for why, lost_s in by_size)
    return reasons and f". Dropped {reasons}"


def _log(report: dict[str, Any], limits: VelocityLimits) -> None:
    text = f"{report['bag']}: using {report['used_s']:.1f} s"
    if report["hindsight_s"]:
        text += f", {report['hindsight_s']:.1f} s of it with goals from where the robot went"
    if report["corrections_s"]:
        text += f", {report['corrections_s']:.1f} s of it corrections"
    logger.info(f"{text}{_dropped_text(report)}.")
    if report["beyond_limits_s"]:
        lowest_mps, highest_mps = report["linear_range_mps"]
        logger.warning(
            f"{report['bag']}: for {report['beyond_limits_s']:.1f} s the commands are beyond what "
            f"the policy may send, and are cut to that. They span {lowest_mps:.2f} to "
            f"{highest_mps:.2f} m/s, and {report['largest_turn_radps']:.2f} rad/s. The limits are "
            f"{0.0 - limits.reverse_mps:.2f} to {limits.linear_mps:.2f} m/s, "
            f"{limits.angular_radps:.2f} rad/s, and {limits.wheel_mps:.2f} m/s at a wheel."
        )


def _played(stretches: list[Stretch], settings: Settings, robot: Robot) -> Demonstrations:
    """Play the stretches through the environment that training uses."""
    settings = settings.for_training().changed({"reward.progress_along": "line"})
    backend = BagBackend(stretches, settings)
    env = NavigationEnv(backend, settings, robot, kernels=COMPILED_KERNELS)
    rows = []
    for stretch in stretches:
        env.reset()
        for action in to_actions(env.limits, env.limits.bound(_commands(stretch))):
            before = env.observations[0]
            (after,), (reward,), (terminal,), (truncated,) = env.step(action[None])
            ended = terminal or truncated
            rows.append((before, action, reward, after, terminal, ended, stretch.is_correction))
    before, actions, rewards, after, terminal, ended, is_correction = map(
        np.array, zip(*rows, strict=True)
    )
    blocks = np.arange(len(rows)) * settings.action.period_s // _HELD_OUT_S
    is_held_out = (blocks % _HELD_OUT_EVERY == _FIRST_HELD_OUT) & ~is_correction
    actions, rewards = actions.astype(np.float32), rewards.astype(np.float32)
    return Demonstrations(
        before, actions, rewards, after, terminal, ended, is_held_out, is_correction
    )
