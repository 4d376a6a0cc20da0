"""Judges whether a recording's scans and odometry can be driven on."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import GuardSettings
from ddpg_nav.perception.scan import is_valid
from ddpg_nav.perception.scan_rules import nonsense_in
from ddpg_nav.robot.doctor.findings import DoctorCommand, Finding
from ddpg_nav.robot.doctor.profile import is_upside_down
from ddpg_nav.robot.doctor.recording import HeardOdometry, HeardScan, Recording, Replay, replay
from ddpg_nav.safety.consistency import FRESH_AGE_S, LONGEST_LATENESS_S, Cause

_WATCH_S = 20.0  # Long enough for a person to drive and turn the robot a few times.
_FROZEN_S = 1.5  # A lidar is frozen once it has sent no new ranges for this long.
_LONGEST_TIMEOUT_S = 5.0  # The most that guard.sensor_timeout_s may be.
_MOST_MISSING = 0.6  # As a share of the beams.

_DRIVE_IT = (
    "Run this, and meanwhile drive the robot by teleoperation within sight of walls: "
    "ahead, stop, turn, stop."
)
_SYNC = "Sync the clocks of the robot's computers and this one, as with chrony."
_RESTART_LIDAR = "Restart the lidar's driver."
_RESTART_BASE = "Restart the base's driver, and any filter that publishes the odometry."
_UNQUEUE = "Run this on the robot's own computer, and take out any relay or queue before the scans."
_CAUSE_FIXES = {
    Cause.FROZEN_SCANS: _RESTART_LIDAR,
    Cause.LATE_SCANS: _UNQUEUE,
    Cause.STILL_SCANS: "Put it on a floor where its wheels grip, with nothing in its way.",
    Cause.MIRRORED_SCANS: "Turn the lidar's joint over in the robot's URDF, by a roll of 3.1416.",
    Cause.MOVED: "If nobody moved it by hand, correct the lidar's pose in TF or in the profile.",
    Cause.ODOMETRY: _RESTART_BASE,
    Cause.BASE: "Switch its motors on, and release any emergency stop or other input of its mux.",
    Cause.BASE_OR_ODOMETRY: "Switch its motors on. If it did move, restart the base's driver.",
}


def judge_rate(
    topic: str, gaps_s: Sequence[float], least_hz: float, timeout_s: float, command: DoctorCommand
) -> Finding:
    """Judge whether a topic's messages come often enough, by the time after each of them."""
    rate_hz = (len(gaps_s) - 1) / max(sum(gaps_s[:-1]), 1e-9)
    text = f"{topic} comes at {rate_hz:.1f} Hz"
    if max(gaps_s) > timeout_s:
        text += ", with gaps that would stop the robot"
        needed_s = math.ceil(15 * max(gaps_s)) / 10  # Half as long again, in tenths of a second.
        is_steady = len(gaps_s) > 2 and max(gaps_s) < 1.5 * np.median(gaps_s[:-1])
        if is_steady and needed_s <= _LONGEST_TIMEOUT_S:
            patient = command.setting("guard.sensor_timeout_s", needed_s)
            return Finding("problem", text, "Let the guard wait longer for it.", str(patient))
        return Finding("problem", text, "Move nearer the access point, or run on the robot.")
    if rate_hz < least_hz:
        return Finding(
            "warning", f"{text}, which is slow", f"Raise it to {least_hz:g} Hz in its driver."
        )
    return Finding("ok", text)


def judge_scans(recording: Recording, robot: Robot) -> Finding:
    """Judge whether the scans make sense, each taken alone."""
    scans = [heard.scan for heard in recording.scans]
    faults = [nonsense_in(scan, robot.lidar.widest_blind_m) for scan in scans]
    if all(faults):
        return Finding("problem", str(faults[-1]), _fix_for(str(faults[-1])))
    if robot.lidar.is_cloud:
        return Finding("ok", "the clouds lie within the view that the profile gives")
    beams = sorted({int(np.size(scan.ranges)) for scan in scans})
    missing = 1 - np.mean([is_valid(scan).mean() for scan in scans if np.size(scan.ranges)])
    count = f"{beams[0]} to {beams[-1]}" if len(beams) > 1 else beams[0]
    text = f"the lidar has {count} beams, {missing:.0%} of them missing"
    if missing < _MOST_MISSING:
        return Finding("ok", text)
    return Finding("warning", text, "Clean it, unless the room is just large.")


def _fix_for(trouble: str) -> str:
    """Return the fix for one of the monitor's reasons to hold the robot still."""
    if "range_max" in trouble:
        return "Set range_max to the lidar's reach in metres, in the parameters of its driver."
    if "not in metres" in trouble or "not in radians" in trouble:
        return "Have the lidar's driver publish metres and radians, as LaserScan asks."
    if "clouds" in trouble:
        return "Uncover the sensor, and check its topic, its frame and its keys in the profile."
    if "lidar may be" in trouble:
        return "Uncover the lidar, undock the robot, and check that the lidar spins."
    return _RESTART_BASE if "odometry" in trouble else _RESTART_LIDAR


def judge_together(
    recording: Recording,
    robot: Robot,
    settings: GuardSettings,
    command: DoctorCommand,
    *,
    simulated: bool = False,
    stamped_commands: bool = False,
) -> list[Finding]:
    """Judge scans, odometry and any commands by the guard's check, and say what it left open.

    `stamped_commands` says that the base takes TwistStamped.
    """
    seen = replay(recording, robot, settings)
    problems = list(_problems(recording, seen, robot, settings, command, simulated))
    gaps_s = np.append(recording.gaps_s(recording.scans), recording.gaps_s(recording.odometry))
    if gaps_s.max() > settings.sensor_timeout_s:  # `judge_rate` tells of that, with its own fix.
        return [problem for problem in problems if not problem.text.endswith("arriving")]
    if problems:
        return problems
    watching = str(replace(command, seconds=max(command.seconds, _WATCH_S)))
    followed = seen.commanded and (seen.drove or seen.turned)
    findings = [_judge_sensor_clocks(recording, seen, watching)]
    if not simulated:
        findings.append(_judge_base_clock(recording, stamped_commands and not followed))
    if any(finding.level == "unknown" for finding in findings):
        return findings
    checks = {
        "that the odometry counts true distances": seen.drove,
        "that scans and odometry come in time": seen.drove or seen.turned,
        "that the lidar is the right way up": seen.turned,
        "that the base follows commands": followed,
    }
    if unchecked := [check for check, done in checks.items() if not done]:
        text = f"the sensors agree so far, but only driving can check {', '.join(unchecked)}"
        return [*findings, Finding("ok", text, _DRIVE_IT, watching)]
    text = "the robot drove and turned, and commands, odometry and scans never disagreed"
    return [*findings, Finding("ok", text)]


def _problems(
    recording: Recording,
    seen: Replay,
    robot: Robot,
    settings: GuardSettings,
    command: DoctorCommand,
    simulated: bool,
) -> Iterator[Finding]:
    for trouble in seen.troubles:
        yield Finding("problem", trouble, _fix_for(trouble))
    if seen.troubles:
        return
    if seen.jumps:
        yield Finding("problem", "the odometry jumps, which would drop the goal", _RESTART_BASE)
    elif seen.cause and is_upside_down(recording, seen, robot, settings):
        yield Finding(
            "problem",
            "the scans turn against the odometry, and agree with it once they are turned over",
            f"Set lidar.upside_down to {str(not robot.lidar.upside_down).lower()} in the profile. "
            "This writes one, if you turn the robot again meanwhile.",
            str(command.writing_profile()),
        )
    elif seen.cause:
        yield Finding("problem", seen.cause.value, _CAUSE_FIXES[seen.cause])
    elif _is_frozen(recording, moved=seen.drove or seen.turned, simulated=simulated):
        text = "the scans are frozen: they repeat the same ranges, with none of a lidar's noise"
        yield Finding("problem", text, _RESTART_LIDAR)


def _is_frozen(recording: Recording, *, moved: bool, simulated: bool) -> bool:
    """Tell whether the ranges stopped changing. At rest, only noise changes them."""
    firsts: dict[bytes, HeardScan] = {}
    for heard in recording.scans:
        firsts.setdefault(np.asarray(heard.scan.ranges, np.float32).tobytes(), heard)
    if not is_valid(recording.scans[-1].scan).any():  # A cloud may have nothing in the plane.
        return False
    if moved:
        return len(firsts) == 1
    if simulated:  # Its lidar may have no noise.
        return False
    longest_s = max(_FROZEN_S, 2 * recording.gaps_s(recording.scans).max())
    return bool(recording.gaps_s(list(firsts.values())).max() > longest_s)


def _age_s(heard: Sequence[HeardScan | HeardOdometry]) -> float:
    """Return how old messages are on arrival, by their stamps and this machine's clock."""
    return float(np.median([each.arrival_s - each.stamp_s for each in heard]))


def _judge_sensor_clocks(recording: Recording, seen: Replay, watching: str) -> Finding:
    """Judge the scans' stamps against the odometry's. Older ones are late, or on another clock."""
    scans, odometry = recording.scans, recording.odometry
    if not (scans[-1].stamp_s and odometry[-1].stamp_s):
        text = "scans or odometry have no stamps, so they are paired by arrival"
        return Finding("warning", text, "Fill in header.stamp in the driver.")
    lag_s = _age_s(scans) - _age_s(odometry)
    if abs(lag_s) <= FRESH_AGE_S:
        return Finding("ok", "scans and odometry are stamped by the same clock")
    name, older = ("scans", scans) if lag_s > 0 else ("odometry's poses", odometry)
    text = f"scans and odometry are stamped {abs(lag_s):,.1f} s apart"
    moved = seen.drove or seen.turned
    if moved and not seen.may_be_late:
        return Finding("warning", f"{text}, and the motion shows two clocks, not a delay", _SYNC)
    # Messages that are fresh by this machine's clock are not late, whatever the other one says.
    if abs(lag_s) > LONGEST_LATENESS_S or abs(_age_s(older)) <= FRESH_AGE_S:
        return Finding("warning", f"{text}, which is taken for two clocks", _SYNC)
    text += (
        f": the {name} come late, which makes driving unsafe, or their clock is behind, "
        "which does not. Only more motion can tell which"
    )
    return Finding("unknown", text, _DRIVE_IT, watching)


def _judge_base_clock(recording: Recording, may_drop_commands: bool) -> Finding:
    """Judge the odometry's stamps against this machine's clock."""
    lead_s = -_age_s(recording.odometry)
    if abs(lead_s) <= FRESH_AGE_S:
        return Finding("ok", "the robot's clock agrees with this machine's")
    side = "ahead of" if lead_s > 0 else "behind"
    text = f"the robot's clock is {abs(lead_s):,.1f} s {side} this machine's"
    if lead_s < 0 or not may_drop_commands:
        return Finding("warning", text, _SYNC)
    text += (
        ", and a base that takes TwistStamped may drop commands as too old. The guard stamps its "
        "own by the odometry's clock, but a person who takes over from this machine does not"
    )
    return Finding("unknown", text, _SYNC)
