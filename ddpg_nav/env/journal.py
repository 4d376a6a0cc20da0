"""The journal: JSON texts on one topic that say what a run's policy was given, and what it did.

Each has an `event`, and the fields below. Positions are in the odometry frame. An `end` is also
the episode's row of `episodes.csv`. The steps hold the ranges themselves, after the merging, the
filters and the keep-out zones, so that a replay needs neither the map nor any other topic.
"""

import base64
import json
import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import ActionSettings, ObservationSettings
from ddpg_nav.env.episode import EpisodeInfo
from ddpg_nav.env.snapshot import CUT_MPS, plan_of
from ddpg_nav.navigator.action import to_commands
from ddpg_nav.navigator.goals import Goals, Lead
from ddpg_nav.navigator.navigator import Navigator
from ddpg_nav.perception.scan import Scan, rows_of
from ddpg_nav.util.arrays import Array

TOPIC = "ddpg_nav/journal"
FORMAT_VERSION = 2  # From this on, a step holds all that the navigator took in.
_RANGE = np.dtype("<f4")
_FARTHEST_M = 1e7  # A damaged value must not overflow later.
_Number = Annotated[float, Field(gt=-_FARTHEST_M, lt=_FARTHEST_M)]


# These settings of `drive` change the commands, so a replay needs them.
DRIVE_RULES = ("last_stretch", "creep", "look_ahead")


class _Entry(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class _Begin(_Entry):
    """An episode begins."""

    format_version: int = Field(le=FORMAT_VERSION)
    world: str
    shortest_m: float
    goal: tuple[_Number, _Number]
    arrival_m: float
    period_s: float
    exploring: bool  # Whether commands carry exploration noise.
    robot: Robot
    # The first version lacks the rest.
    is_onward: bool = False  # Whether the robot knew its surroundings from its last goal.
    stops_at_goal: bool = False
    last_stretch: bool = True
    creep: bool = False
    look_ahead: bool = False
    observation: ObservationSettings | None = None
    action: ActionSettings | None = None


class _Step(_Entry):
    """A command, in m/s and rad/s, with what it was chosen from. Poses are x, y and yaw."""

    scan_stamp: float
    angle_min: float
    angle_increment: float
    mount: tuple[_Number, _Number, _Number]
    pose: tuple[_Number, _Number, _Number]
    velocity: tuple[_Number, _Number]
    goal: tuple[_Number, _Number] | tuple[_Number, _Number, _Number]
    command: tuple[_Number, _Number] | None  # The step that ends an episode has none.
    # The first version lacks the rest.
    ranges: Base64Bytes = b""  # Little-endian floats of 32 bits.
    off_plane: Base64Bytes | None = None  # Likewise, as rows of x, y and z.
    range_min: float = 0.0
    range_max: float = 0.0
    scan_age_s: _Number = 0.0
    elapsed_s: _Number = 0.0
    is_new_goal: bool = False
    docks: bool = False
    stops: bool = False
    lead: Lead | None = None
    # These three are only drawn, as in a `Snapshot`, and older bags lack them.
    plan: list[tuple[_Number, _Number]] = []
    asked: tuple[_Number, _Number] | None = None
    is_cut: bool = False


class _End(_Entry):
    """The episode ends."""

    outcome: str


_ENTRIES: dict[str, type[_Entry]] = {"begin": _Begin, "step": _Step, "end": _End}


def begin_entry(episode: EpisodeInfo, navigator: Navigator) -> dict[str, Any]:
    """Return the fields of the `begin` of the first robot's episode."""
    settings = navigator.settings
    return {
        "format_version": FORMAT_VERSION,
        "episode": episode.number,
        "world": episode.world,
        "shortest_m": episode.shortest_m,
        "goal": navigator.goals.poses[0, :2],
        "arrival_m": settings.episode.arrival_m,
        "period_s": settings.action.period_s,
        "exploring": settings.mode == "train",
        "robot": navigator.robot.model_dump(),
        "is_onward": episode.is_onward,
        "stops_at_goal": settings.stops_at_goal,
        **settings.drive.model_dump(include=set(DRIVE_RULES)),
    } | settings.model_dump(include={"observation", "action"})


def step_entry(navigator: Navigator, command: Array | None) -> dict[str, Any]:
    """Return the fields of the first robot's newest `step`."""
    readings, goals = navigator.readings, navigator.goals
    scan, goal, action = rows_of(readings.scan, 0), goals.poses[0], navigator.previous_action[0]
    return {
        "scan_stamp": scan.stamp or 0.0,
        "angle_min": scan.angle_min,
        "angle_increment": scan.angle_increment,
        "mount": scan.mount or navigator.robot.lidar.mount,
        "pose": readings.pose[0],
        "velocity": readings.velocity[0],
        "goal": goal[:2] if math.isnan(goal[2]) else goal,
        "command": command,
        "ranges": _encoded(scan.ranges),
        "off_plane": None if scan.off_plane is None else _encoded(scan.off_plane),
        "range_min": scan.range_min,
        "range_max": min(scan.range_max, _FARTHEST_M),
        "scan_age_s": scan.age_s,
        "elapsed_s": navigator.elapsed_s,
        "is_new_goal": navigator.steps[0] == 1,
        "docks": goals.docks[0],
        "stops": goals.stops[0],
        "lead": navigator.leads.get(0),
        "plan": plan_of(navigator, 0).round(2),
        "asked": None if command is None else to_commands(navigator.limits, action),
        "is_cut": command is not None and navigator.braked_mps[0] > CUT_MPS,
    }


def _encoded(values: ArrayLike) -> str:
    return base64.b64encode(np.asarray(values, _RANGE).tobytes()).decode()


def _decoded(data: bytes, columns: int) -> Array:
    count = len(data) // (columns * _RANGE.itemsize) * columns
    return np.frombuffer(data, _RANGE, count).reshape(-1, columns)


def scan_of(step: dict[str, Any]) -> Scan:
    """Return the scan of a parsed `step`."""
    ranges = _decoded(step["ranges"], 1).ravel()
    off_plane = None if step["off_plane"] is None else _decoded(step["off_plane"], 3)
    header = (step[key] for key in ("angle_min", "angle_increment", "range_min", "range_max"))
    taken = {"stamp": step["scan_stamp"], "mount": step["mount"], "age_s": step["scan_age_s"]}
    return Scan(ranges, *header, **taken, off_plane=off_plane)


def goals_of(step: dict[str, Any], arrival_m: float) -> Goals:
    """Return the goal of a parsed `step`, as a batch of one."""
    docks, stops, is_new = np.array([[step["docks"]], [step["stops"]], [step["is_new_goal"]]])
    leads = {0: step["lead"]} if step["lead"] else {}
    return Goals(Goals.at(step["goal"]).poses, arrival_m, docks, stops, is_new, leads=leads)


def parse(text: str) -> dict[str, Any]:
    """Return an entry's `event` and its fields. Raise ValueError for anything but a whole entry."""
    try:
        entry = json.loads(text)
        event = entry["event"]
        return dict(_ENTRIES[event].model_validate(entry)) | {"event": event}
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError("it is damaged, or from a newer ddpg_nav") from error
