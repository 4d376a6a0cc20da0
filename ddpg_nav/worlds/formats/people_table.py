"""Reads a table of recorded people, such as those of the ETH and UCY data sets."""

import math
from pathlib import Path

import numpy as np

from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.worlds.formats.people_columns import FORM, read_columns
from ddpg_nav.worlds.people.paths import TimedPath, with_headings
from ddpg_nav.worlds.people.tracks import OUT_OF_STEP_RAD

ROW_S = 0.4  # Between a person's rows. Frame numbers differ by 10 in most tables, but 6 in some.

_PER_SECOND = {"s": 1, "sec": 1, "secs": 1, "seconds": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_LONGEST_GAP_S = 2.2  # A person who is missing for longer has left, and comes back.
_BRISK_PERCENTILE = 90  # This speed must be one of people on foot, however many of them stand.
_SLOWEST_MPS = 0.3
_WALKING_MPS = 3.0  # The most that is believed where the time between rows is assumed.
_RUNNING_MPS = 8.0  # The most that is believed where the table gives times.


def read_table(path: Path) -> list[tuple[str, TimedPath]]:
    """Return each stay of each person, with their number or name, in the order of their coming."""
    table = read_columns(path)
    ids, people = np.unique(table.people, return_inverse=True)
    names = [name if isinstance(name, str) else f"{name:.12g}" for name in ids.tolist()]
    rows = np.unique(np.column_stack([people, table.times, table.positions]), axis=0)
    people, times, positions = rows[:, 0].astype(int), rows[:, 1], rows[:, 2:]
    same_person = np.diff(people) == 0
    if (twice := np.flatnonzero(same_person & (np.diff(times) == 0))).size:
        raise UserError(
            f"{path} has person {names[people[twice[0]]]} in two places in frame "
            f"{times[twice[0]]:.12g}. Give each recording a file of its own. {FORM}"
        )
    if not same_person.any():
        raise UserError(f"{path} has no person in more than one row. {FORM}")

    steps = np.diff(times)[same_person]
    speeds = np.hypot(*np.diff(positions, axis=0)[same_person].T) / steps
    brisk = float(np.percentile(speeds, _BRISK_PERCENTILE))
    times_s = _in_seconds(path, times - times.min(), table.time_heading, steps, brisk)
    goes_on = same_person & (np.diff(times_s) < _LONGEST_GAP_S)
    if not goes_on.any():
        raise UserError(f"In {path}, a person's rows are over 2 s apart, which is too far.")

    stays: list[tuple[str, TimedPath]] = []
    for stay in np.split(np.arange(len(rows)), np.flatnonzero(~goes_on) + 1):
        if len(stay) > 1:
            points = with_headings(times_s[stay], positions[stay])
            gait = OUT_OF_STEP_RAD * len(stays) % math.tau
            path_of_stay = TimedPath(times_s[stay], points, gait=gait, stays=False)
            stays.append((names[people[stay[0]]], path_of_stay))
    return sorted(stays, key=lambda stay: stay[1].times_s[0])


def _in_seconds(path: Path, times: Array, heading: str, steps: Array, brisk: float) -> Array:
    """Return the times in seconds. Brisk people go `brisk` metres in one unit of them.

    `steps` lie between each person's rows. Where the heading leaves the unit open, it is the first
    at which people move as people do.
    """
    values, counts = np.unique(steps.round(6), return_counts=True)
    usual_step = values[counts.argmax()]
    readings: list[tuple[float, float, float]]  # Seconds, in so many units, and the top speed.
    as_frames = [(ROW_S, usual_step, _WALKING_MPS)]
    if stated := _PER_SECOND.get(heading.rpartition(" ")[2]):
        readings = [(1, stated, _RUNNING_MPS)]
    elif heading in ("t", "time", "timestamp", "time stamp", "stamp"):
        readings = [(1, units, _RUNNING_MPS) for units in (1, 1e3, 1e6, 1e9)] + as_frames
    elif usual_step < 1:  # Frames are whole numbers.
        readings = [(1, 1, _RUNNING_MPS)]
    else:
        readings = as_frames
    for seconds, units, fastest_mps in readings:
        if _SLOWEST_MPS < brisk * units / seconds < fastest_mps:
            return times * seconds / units
    seconds, units, _ = readings[0]
    raise UserError(
        f"In {path}, brisk people would move at {brisk * units / seconds:.2g} m/s, which is not "
        f"walking. Positions must be in metres, not pixels. A person's rows must be {ROW_S} s "
        "apart, unless a column with the heading time_s gives their times."
    )
