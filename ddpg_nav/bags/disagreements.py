"""Plays a bag through the guard's check of commands, odometry and scans against each other."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ddpg_nav.bags.fit import changed
from ddpg_nav.bags.reading import POSE, STAMP, TIME, VELOCITY
from ddpg_nav.bags.recording import Recording
from ddpg_nav.bags.scans import Scans
from ddpg_nav.bags.timeline import latest, steady
from ddpg_nav.config.limits import VelocityLimits
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import ActionSettings, GuardSettings
from ddpg_nav.perception.odometry import PoseSample
from ddpg_nav.safety.consistency import Cause, CheckedMonitor
from ddpg_nav.util.arrays import Array

_ODOMETRY, _SCAN, _COMMAND = range(3)  # The order of messages that arrive at the same time.
_IN_CHARGE_S = 3.0  # This long after the last command to move, the base may obey others.
_SAME_STRETCH_S = 3.0  # The check starts afresh after each fault, and takes this long to see it.
_RECALLED_S = 4.0  # Of odometry, for a fresh check to compare late scans with.
_ODD_ONE_OUT = {
    Cause.ODOMETRY: "odometry",
    Cause.BASE: "commands",
    Cause.BASE_OR_ODOMETRY: "commands or odometry",
}
_NO_THIRD_VOTE = (
    "the scans and the odometry show different motion, and no commands tell which is right: the "
    "odometry is frozen or wrong, the wheels slip, the robot was carried, or the lidar is at fault"
)


@dataclass(frozen=True)
class Disagreement:
    """A stretch in which the three disagree, with its times on the timeline's clock."""

    start_s: float
    end_s: float
    odd_one_out: str
    why: str


def find_disagreements(recording: Recording, fitted: Robot | None) -> list[Disagreement] | None:
    """Check each lidar against the odometry. Return None if there is nothing to compare."""
    if not len(recording.track) or not (recording.scans.raw or len(recording.commands)):
        return None
    robot, found = _as_driven(recording, fitted), []
    for index, scans in enumerate(recording.lidars):
        lidar = robot.lidars[index]
        if recording.resets:  # Our simulators have every lidar upright.
            lidar = lidar.model_copy(update={"upside_down": False})
        for each in _joined(_faults(recording, scans, robot.with_lidars([lidar]))):
            if each.odd_one_out.startswith("scans"):
                found.append(replace(each, why=robot.about_lidar(index, each.why)))
            elif not index:  # What is not the scans' fault is told only once.
                found.append(each)
    return sorted(found, key=lambda each: each.start_s)


def _joined(faults: Iterable[Disagreement]) -> list[Disagreement]:
    stretches: list[Disagreement] = []
    for found in faults:
        if stretches and found.start_s - stretches[-1].end_s < _SAME_STRETCH_S:
            before = stretches.pop()
            # The first verdict rests on the longest history, so it stands unless it left two.
            suspects = before.odd_one_out.split(" or ")
            named = found if len(suspects) > 1 and found.odd_one_out in suspects else before
            found = replace(named, start_s=before.start_s, end_s=found.end_s)
        stretches.append(found)
    return stretches


def _as_driven(recording: Recording, fitted: Robot | None) -> Robot:
    """Return the profile with the response and the speeds that the bag shows.

    The profile may be a guess, and a robot that is only faster or more sluggish has no fault.
    The gains stay the profile's, since fitted ones would excuse odometry of the wrong scale.
    """
    robot = recording.robot
    if fitted:
        robot = changed(fitted, robot.response.model_dump(include={"linear_gain", "angular_gain"}))
    speeds = steady(recording.track.speeds()[1])
    linear_mps, angular_radps = speeds.max(axis=0, initial=0)
    shown = {
        "max_linear_mps": linear_mps,
        "max_reverse_mps": max(linear_mps, robot.max_linear_mps),
        "max_angular_radps": angular_radps,
        "max_wheel_mps": (speeds @ (1, robot.wheel_separation_m / 2)).max(initial=0),
    }
    return changed(robot, {key: max(value, getattr(robot, key)) for key, value in shown.items()})


def _arrivals(recording: Recording, scans: Scans) -> list[Array]:
    """Return rows of time, stream and index, in order, for each drive between two teleports."""
    odometry_s = recording.clock(recording.bag.odometry[:, TIME])
    streams_s = odometry_s, scans.arrivals_s, recording.command_times_s
    times_s, counts = np.concatenate(streams_s), list(map(len, streams_s))
    streams = np.repeat([_ODOMETRY, _SCAN, _COMMAND], counts)
    indices = np.concatenate([np.arange(count) for count in counts])
    rows = np.column_stack([times_s, streams, indices])[np.argsort(times_s, kind="stable")]
    edges_s = recording.clock(np.ravel(recording.resets))
    return np.split(rows, np.searchsorted(rows[:, 0], edges_s, "right"))[::2]


def _faults(recording: Recording, scans: Scans, robot: Robot) -> Iterator[Disagreement]:
    """Give the messages to the check as they arrived, and yield each fault that it names."""
    limits = VelocityLimits.of(robot, ActionSettings(reverse=True))
    commands = limits.bound(recording.commands)  # A base does no more than it can.
    moving_s = recording.command_times_s[commands.any(axis=1)]
    for rows in _arrivals(recording, scans):
        monitor = CheckedMonitor(robot, GuardSettings())
        check, doubted_s, late_s = monitor.check, np.inf, -np.inf
        recent: deque[PoseSample] = deque()  # Of the sound odometry.
        in_charge = rows[:, 0] - latest(moving_s, moving_s, rows[:, 0]) < _IN_CHARGE_S
        for row, commanded in zip(rows, in_charge, strict=True):
            now_s, stream, index = float(row[0]), int(row[1]), int(row[2])
            if not commanded:
                check.on_command(None, now_s)
            if stream == _ODOMETRY:
                message = recording.bag.odometry[index]
                monitor.on_odometry(message[POSE], message[VELOCITY], message[STAMP], now_s)
                if newest := monitor.odometry.newest:
                    recent.append(newest)
                    while newest.arrival_s - recent[0].arrival_s > _RECALLED_S:
                        recent.popleft()
            elif stream == _SCAN:
                monitor.on_scan(scans.raw[index], now_s)
            elif commanded:
                check.on_command(commands[index], now_s)
            doubted_s = min(doubted_s, now_s) if check.in_doubt else np.inf
            # At a steady speed late scans fit as well as punctual ones, but their stamps tell.
            still_late = check.possible_lateness_s and now_s - late_s < _SAME_STRETCH_S
            if still_late or check.cause == Cause.LATE_SCANS:
                late_s = now_s
            if still_late:
                yield Disagreement(now_s, now_s, *_blame(Cause.LATE_SCANS, commanded))
            if check.cause:
                yield Disagreement(min(doubted_s, now_s), now_s, *_blame(check.cause, commanded))
                # The guard would have stopped the robot. This one drove on, so its past matters.
                check.reset()
                for each in recent:
                    check.on_odometry(each.pose, each.stamp_s, each.arrival_s)
                doubted_s = np.inf


def _blame(cause: Cause, commanded: bool) -> tuple[str, str]:
    """Return the odd one out, and why. With no commands it is one word against another."""
    if not commanded and cause in (Cause.STILL_SCANS, Cause.MOVED):
        return "scans or odometry", _NO_THIRD_VOTE
    return _ODD_ONE_OUT.get(cause, "scans"), cause.value
