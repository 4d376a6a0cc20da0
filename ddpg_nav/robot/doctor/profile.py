"""Judges whether a profile describes the robot that was heard, and corrects it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ddpg_nav.config.files import dotted, validate
from ddpg_nav.config.robot import SHIPPED_ROBOTS, Robot, load_robot
from ddpg_nav.config.settings import GuardSettings, Settings
from ddpg_nav.perception.footprint import Footprint
from ddpg_nav.perception.obstacles import CONTACT_MARGIN_M
from ddpg_nav.perception.scan import Scan
from ddpg_nav.perception.self_filter import PART_RADIUS_M, SelfFilter, as_mounted
from ddpg_nav.robot.doctor.findings import DoctorCommand, Finding
from ddpg_nav.robot.doctor.own_parts import StillReturns, still_returns
from ddpg_nav.robot.doctor.recording import Recording, Replay, replay
from ddpg_nav.robot.identity import MODEL_VARIABLE, beam_keys, lidar_mismatches
from ddpg_nav.safety.consistency import Cause
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import wrap

_SAME_YAW_RAD = 0.1


def judge_name(
    recording: Recording, found: tuple[str, str] | None, settings: Settings, command: DoctorCommand
) -> Finding:
    """Judge the profile that was named against `found`, the robot and evidence of the topics."""
    if not settings.robot and found:
        return Finding("ok", f"the robot is a {found[0]}, going by {found[1]}")
    if not settings.robot:
        guess = min(
            SHIPPED_ROBOTS, key=lambda name: len(_mismatches(recording, load_robot(name), settings))
        )
        return Finding(
            "warning",
            "cannot tell which robot this is, so it will not be driven until it is named",
            f"Name it: {', '.join(SHIPPED_ROBOTS)} or a profile's file. If it is a {guess}:",
            str(replace(command, robot=guess)),
        )
    name = load_robot(settings.robot).name
    if found and name in SHIPPED_ROBOTS and name != found[0]:
        return Finding(
            "warning" if found[1] == MODEL_VARIABLE else "problem",
            f"the profile is a {name}'s, but going by {found[1]} this is a {found[0]}",
            "Use that robot's profile.",
            str(replace(command, robot=found[0])),
        )
    return Finding("ok", f"the robot is a {name}, going by --robot")


def judge_profile(
    recording: Recording, robot: Robot, settings: Settings, command: DoctorCommand
) -> Iterator[Finding]:
    """Judge whether sound scans come from the profile's lidar, and what they show of the robot."""
    writing = str(command.writing_profile())
    if mismatches := _mismatches(recording, robot, settings):
        yield Finding(
            "warning",
            f"the lidar is not a {robot.name}'s: {'; '.join(mismatches)}",
            "Write a profile with this lidar. Check its footprint, and train with --robot on it.",
            writing,
        )
    parts, others = _still_returns(recording, robot, from_footprint=False)
    if len(parts):
        text = f"the lidar always sees something on the robot, at {_listed(parts)}"
        fix = f"Mask it with lidar.mask_m: {_mask_m(robot, parts)}. This writes such a profile."
        unmasked = _still_returns(recording, robot, from_footprint=True).parts
        if not len(unmasked):
            yield Finding(
                "ok", f"{text}. The guard masks it, as inside the footprint", fix, writing
            )
        else:
            blocks = Footprint(robot).gaps(unmasked).min() < settings.guard.margin_m
            yield Finding(
                "problem" if blocks else "warning",
                f"{text}. The guard takes it for an obstacle",
                f"{fix} If it is not part of the robot, move the robot clear instead.",
                writing,
            )
    if len(others):
        gaps_m = Footprint(robot).gaps(others)
        yield Finding(
            "problem" if gaps_m.min() < CONTACT_MARGIN_M else "warning",
            f"something wide is {max(gaps_m.min(), 0):.2f} m from the footprint, "
            f"at {_listed(others[[gaps_m.argmin()]])}",
            "Move the robot clear. If it is part of the robot, enlarge the profile's footprint.",
        )


def is_upside_down(
    recording: Recording, seen: Replay, robot: Robot, settings: GuardSettings
) -> bool:
    """Tell whether a disagreement goes away once the profile's lidar is turned over."""
    if seen.cause in (None, Cause.FROZEN_SCANS, Cause.LATE_SCANS) or not seen.turned:
        return False
    return replay(recording, _turned_over(robot), settings).cause is None


def corrected(recording: Recording, robot: Robot, settings: Settings) -> Robot:
    """Return the profile with the lidar that was heard, the right way up, and with its mask."""
    if robot.lidar.is_cloud:  # Its scans have the profile's own header, and tell nothing of it.
        return robot
    if _mismatches(recording, robot, settings):
        robot = _with_lidar(robot, **_lidar_keys(_fullest(recording), robot))
    guard = settings.guard
    if is_upside_down(recording, replay(recording, robot, guard), robot, guard):
        robot = _turned_over(robot)
    parts = _still_returns(recording, robot, from_footprint=False).parts
    return _with_lidar(robot, mask_m=_mask_m(robot, parts))


def _turned_over(robot: Robot) -> Robot:
    """Return the profile whose lidar sends the same scans, but is the other way up."""
    lidar = robot.lidar
    return _with_lidar(
        robot, upside_down=not lidar.upside_down, angle_min_rad=lidar.mirrored_angle_min_rad
    )


def _with_lidar(robot: Robot, **changes: Any) -> Robot:
    keys = dotted(robot.model_dump()) | dotted(changes, "lidar.")
    return validate(Robot, keys, "The lidar that was heard")


def _fullest(recording: Recording) -> Scan:
    return max(
        (heard.scan for heard in recording.mounted_scans()), key=lambda scan: np.size(scan.ranges)
    )


def _mismatches(recording: Recording, robot: Robot, settings: Settings) -> list[str]:
    layout = settings.observation
    return lidar_mismatches(_fullest(recording), robot.lidar, layout.max_range_m, layout.sectors)


def _lidar_keys(scan: Scan, robot: Robot) -> dict[str, float]:
    """Return the keys of a profile's lidar that a scan's header and TF give."""
    keys = beam_keys(as_mounted(scan, robot.lidar))
    # Some lidars declare 0 to 100 m, whatever they reach.
    keys["range_min_m"] = max(scan.range_min, robot.lidar.range_min_m)
    keys["range_max_m"] = min(scan.range_max, robot.lidar.range_max_m)
    keys |= zip(("x_m", "y_m", "yaw_rad"), scan.mount or robot.lidar.mount, strict=True)
    # A profile leaves out the part of the scans that the robot's own body blocks.
    all_round = np.exp(1j * np.radians(np.arange(360) + 0.5))
    seen, heard = robot.lidar.faces(all_round), robot.lidar.model_copy(update=keys).faces(all_round)
    is_turned = abs(wrap(keys["yaw_rad"] - robot.lidar.yaw_rad)) > _SAME_YAW_RAD
    if not is_turned and heard[seen].all() and heard.sum() > seen.sum():
        keys["beams"] = round(keys["beams"] * seen.sum() / heard.sum())
        del keys["angle_min_rad"], keys["field_of_view_deg"]
    return {key: round(value, 4) for key, value in keys.items()}


def _still_returns(recording: Recording, robot: Robot, *, from_footprint: bool) -> StillReturns:
    scans = [heard.scan for heard in recording.mounted_scans()]
    return still_returns(scans, robot, SelfFilter(robot, from_footprint=from_footprint))


def _mask_m(robot: Robot, parts: Array) -> list[float]:
    discs = [[round(x, 3), round(y, 3), PART_RADIUS_M] for x, y in parts.tolist()]
    return [*robot.lidar.mask_m, *(number for disc in discs for number in disc)]


def _listed(points: Array) -> str:
    return " and ".join(f"({x:.3f}, {y:.3f})" for x, y in points)
