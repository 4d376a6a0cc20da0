"""Reads bags as demonstrations: the steps that training would have seen, had it driven so."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ddpg_nav.bags.backend import BagBackend
from ddpg_nav.bags.reading import STREAMS
from ddpg_nav.bags.recording import Recording
from ddpg_nav.bags.stretches import Stretch, find_stretches
from ddpg_nav.config.limits import VelocityLimits
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.env.navigation_env import NavigationEnv
from ddpg_nav.navigator.action import to_actions
from ddpg_nav.sim.backend import COMPILED_KERNELS
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.log import logger

_LEAST_S = 20.0  # Of usable driving, in all the bags together.
_HELD_OUT_S = 5.0  # The driving is held out in blocks of this length.
_HELD_OUT_EVERY = 8  # One block in this many is held out.
_FIRST_HELD_OUT = 2  # The first is early, so that the shortest demonstration has one.
_BEYOND_SHARE = 0.02  # Of a limit. A command that is over it by less was only rounded.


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
        used, dropped_s = _stretches_of(path, settings, robot)
        reports.append(_report(path, used, dropped_s, limits, period_s))
        stretches += used
    used_s = sum(report["used_s"] for report in reports)
    if used_s < _LEAST_S:
        raise UserError(
            f"The demonstrations hold {used_s:.0f} s of usable driving, and learning needs at "
            f"least {_LEAST_S:.0f} s. Record for longer: ten minutes is a good start."
        )
    return _played(stretches, settings, robot), reports


def _stretches_of(
    path: Path, settings: Settings, robot: Robot
) -> tuple[list[Stretch], dict[str, float]]:
    topics = dict(zip(STREAMS, settings.imitation.topics, strict=False))
    try:
        recording = Recording(path, topics, robot)
    except UserError as error:
        raise UserError(_for_training(str(error), path)) from error
    counts = (~recording.scans.unusable).sum(), len(recording.track), len(recording.commands)
    if missing := [name for name, count in zip(STREAMS.values(), counts, strict=True) if count < 2]:
        raise UserError(
            f"{path} has no usable {' or '.join(missing)}, so it cannot teach. "
            "Record all three: ros2 bag record /scan /odom /cmd_vel /tf_static"
        )
    if (recorded := recording.recorded_robot) and recorded.name != robot.name:
        recording.bag.warnings.append(
            f"It seems to be from a {recorded.name}, and this run is for a {robot.name}. "
            "--robot names another."
        )
    found = find_stretches(recording, settings)
    for warning in dict.fromkeys(recording.bag.warnings):
        logger.warning(_for_training(warning, path))
    return found


def _for_training(message: str, path: Path) -> str:
    """Return a message about a bag with its name, and with our setting for the flags of `bag`."""
    if "-topic" in message:
        message += " In training, that is --set imitation.topics=[SCAN,ODOM,CMD_VEL]."
    return message if str(path) in message else f"{path}: {message}"


def _report(
    path: Path,
    used: list[Stretch],
    dropped_s: dict[str, float],
    limits: VelocityLimits,
    period_s: float,
) -> dict[str, Any]:
    """Log what is used of a bag, and return that for `summary.json`. Refuse a useless bag."""
    dropped_s = {why: round(lost_s, 2) for why, lost_s in dropped_s.items() if lost_s}
    by_size = sorted(dropped_s, key=lambda why: -dropped_s[why])
    dropped = ", ".join(f"{dropped_s[why]:.1f} s for {why}" for why in by_size)
    dropped = dropped and f" Dropped {dropped}."
    if not used:
        raise UserError(
            f"{path} has no driving to learn from.{dropped} `ddpg-nav bag` shows what it holds."
        )
    commands = np.concatenate([each.commands for each in used])
    used_s = period_s * len(commands)
    hindsight_s = period_s * sum(len(each.commands) for each in used if each.is_hindsight)
    corrections_s = period_s * sum(len(each.commands) for each in used if each.is_correction)
    text = f"{path}: using {used_s:.1f} s"
    if hindsight_s:
        text += f", {hindsight_s:.1f} s of it with goals from where the robot went"
    if corrections_s:
        text += f", {corrections_s:.1f} s of it corrections"
    logger.info(f"{text}.{dropped}")

    tolerance = _BEYOND_SHARE * np.array([limits.linear_mps, limits.angular_radps])
    is_beyond = (np.abs(limits.bound(commands) - commands) > tolerance).any(axis=1)
    lowest_mps, highest_mps = commands[:, 0].min(initial=0), commands[:, 0].max(initial=0)
    turn_radps = np.abs(commands[:, 1]).max()
    if beyond_s := period_s * int(is_beyond.sum()):
        logger.warning(
            f"{path}: for {beyond_s:.1f} s the commands are beyond what the policy may send, and "
            f"are cut to that. They span {lowest_mps:.2f} to {highest_mps:.2f} m/s, and "
            f"{turn_radps:.2f} rad/s. The limits are {0.0 - limits.reverse_mps:.2f} to "
            f"{limits.linear_mps:.2f} m/s, {limits.angular_radps:.2f} rad/s, and "
            f"{limits.wheel_mps:.2f} m/s at a wheel."
        )
    return {
        "bag": str(path),
        "used_s": round(used_s, 2),
        "stretches": len(used),
        "hindsight_s": round(hindsight_s, 2),
        "corrections_s": round(corrections_s, 2),
        "dropped_s": dropped_s,
        "beyond_limits_s": round(beyond_s, 2),
        "linear_range_mps": [lowest_mps, highest_mps],
        "largest_turn_radps": turn_radps,
    }


def _played(stretches: list[Stretch], settings: Settings, robot: Robot) -> Demonstrations:
    """Play the stretches through the environment that training uses."""
    settings = settings.for_training().changed({"reward.progress_along": "line"})
    backend = BagBackend(stretches, settings)
    env = NavigationEnv(backend, settings, robot, kernels=COMPILED_KERNELS)
    rows = []
    for stretch in stretches:
        env.reset()
        for action in to_actions(env.limits, env.limits.bound(stretch.commands)):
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
