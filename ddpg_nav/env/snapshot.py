"""The one record of a navigator's step, which reports, videos and RViz all draw."""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from ddpg_nav.env.termination import GroundTruth
from ddpg_nav.navigator.action import to_commands
from ddpg_nav.navigator.navigator import Navigator
from ddpg_nav.perception.footprint import along_arc
from ddpg_nav.perception.scan import returns, rows_of
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import frame_origin, from_local

CUT_MPS = 0.01  # The stop check has cut a command if it took more than this off the body's speed.
_PLAN_POINTS = 80
_PAGE_POINTS = 720  # Of a scan.


class Snapshot(NamedTuple):
    """What one robot saw and did in one step. All places are x and y in the frame of `pose`."""

    time_s: float
    pose: Array  # The true one if that is known, and else the odometry's.
    velocity: Array  # In m/s and rad/s, as the commands are.
    points: Array  # The scan's returns, from where perception takes the robot to have been then.
    scan_age_s: float  # As perception estimates it.
    bearings_rad: Array  # Of the sectors.
    sectors_m: Array
    tracks: Array  # Shape (n, 5): x, y, their velocities, and the radius.
    people: Array  # Likewise: where they truly are, if that is known.
    plan: Array  # The path that it follows, if any.
    subgoal: Array
    goal: Array  # Where the robot believes it to be. It is NaN in a bag that has none.
    asked: Array  # The actor's command. This and the next are NaN if the step had none.
    sent: Array  # What arrival, the limits and the stop check made of it.
    is_cut: bool  # By the stop check.

    def for_page(self) -> dict[str, Any]:
        """Return the fields that a report's player draws."""
        points = self.points[:: 1 + len(self.points) // (_PAGE_POINTS + 1)]
        return self._asdict() | {"points": points, "bearings_rad": None, "sectors_m": None}


class Snapshots:
    """A copy of the present step of a whole batch. That is cheap, since `of` does the work."""

    def __init__(self, navigator: Navigator, truth: GroundTruth | None = None) -> None:
        self._navigator = navigator  # Only for what never changes.
        self._scan, self._truth = deepcopy(navigator.readings.scan), truth
        self._poses, self._velocities = navigator.poses.copy(), navigator.velocities.copy()
        self._sectors_m, self._tracks = navigator.sectors_m.copy(), navigator.tracks.copy()
        self._ages_s = navigator.perception.tracker.delay_s.copy()
        self._goals = np.stack([navigator.subgoals, navigator.goals.poses[:, :2]], axis=1)
        self._plans = [plan_of(navigator, index) for index in range(navigator.count)]
        asked = to_commands(navigator.limits, navigator.previous_action)
        self._commands = np.stack([asked, navigator.commands], axis=1)
        self._commands[navigator.awaits_action] = np.nan
        self._are_cut = (navigator.braked_mps > CUT_MPS) & ~navigator.awaits_action

    def of(self, index: int, time_s: float = 0.0) -> Snapshot:
        """Return one robot's snapshot."""
        truth, tracks = self._truth, self._tracks[index]
        pose = truth.pose[index] if truth else self._poses[index]
        people = truth.people[index] if truth else np.zeros((0, 5))
        odometry_origin = frame_origin(pose, self._poses[index])
        subgoal, goal = from_local(odometry_origin, self._goals[index])
        (then,) = along_arc(pose, self._velocities[index], -self._ages_s[[index]])
        points = returns(rows_of(self._scan, index), self._navigator.robot.lidar)
        return Snapshot(
            time_s=time_s,
            pose=pose,
            velocity=self._velocities[index],
            points=from_local(then, points),
            scan_age_s=round(self._ages_s[index], 3),
            bearings_rad=self._navigator.bearings_rad,
            sectors_m=self._sectors_m[index].copy(),  # A view would keep the whole batch alive.
            tracks=moved(odometry_origin, tracks[tracks[:, 4] > 0]),
            people=people[people[:, 4] > 0],
            plan=from_local(odometry_origin, self._plans[index]),
            subgoal=subgoal,
            goal=goal,
            asked=self._commands[index, 0],
            sent=self._commands[index, 1],
            is_cut=bool(self._are_cut[index]),
        )


def plan_of(navigator: Navigator, index: int) -> Array:
    """Return the path that one robot was given or has planned, thinned, in its odometry frame."""
    plan = navigator.routes.plan(index)
    return plan[:: -1 - len(plan) // _PLAN_POINTS][::-1].copy()  # Its end is always kept.


def moved(origin: Array, movers: Array) -> Array:
    """Do what `from_local` does, for rows of x, y, their velocities and a radius."""
    velocities = from_local(origin * (0, 0, 1), movers[:, 2:4])
    return np.column_stack([from_local(origin, movers), velocities, movers[:, 4]])
