"""Helps a stalled policy on: first with a nearer point to aim at, then by steering for it."""

import math
from collections import deque
from collections.abc import Callable

from ddpg_nav.common import Array
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.real.detour import Detour
from ddpg_nav.real.footprint import Footprint
from ddpg_nav.real.manoeuvres import creep_towards
from ddpg_nav.task.frames import to_local
from ddpg_nav.task.sensing import Senses, returns

_REPLAN_S, _CIRCLE_S = 1.0, 6.0
_BLUR_RADPS = 1.2  # In a faster turn, a scan cannot be placed well enough.
_ASTRAY_RAD = 1.1  # With its aim this far to one side, the policy has shied away.
_AMPLE_M = 0.12  # Room to spare, beyond the guard's margin.
_STUCK_S, _STUCK_M = 3.0, 0.3  # It is stuck if it gets less far than this, in this time.
_NEAR_GOAL_M = 0.6  # A policy that has stalled this near is shy of a wall, and no aim cures that.


class Recovery:
    """One for each goal."""

    def __init__(self, robot: Robot, settings: Settings, tell: Callable[[str], None]) -> None:
        self._robot, self._after_s, self._tell = robot, settings.drive.detour_after_s, tell
        margin_m = settings.guard.margin_m
        self._detour = Detour(
            Footprint(robot).half_width_m + margin_m,
            robot.enclosing_radius_m + margin_m + _AMPLE_M,
            settings.episode.arrival_m,
        )
        self._planned_s, self._period_s = -math.inf, settings.action.period_s
        self._turns_rad: deque[float] = deque(maxlen=math.ceil(_CIRCLE_S / self._period_s))
        self._trail: deque[Array] = deque(maxlen=math.ceil(_STUCK_S / self._period_s) + 1)
        self._lengths_m: deque[float] = deque(maxlen=10)
        self._stalled = self._steering = self._has_steered = False

    @property
    def is_gaining(self) -> bool:
        """Whether the way round has lately become shorter, though the goal may be no nearer."""
        lengths_m = self._lengths_m
        return bool(lengths_m) and lengths_m[-1] + _STUCK_M < max(lengths_m)

    def watch(self, senses: Senses, goal: Array, now_s: float, progress_s: float) -> None:
        """Call it once a period. `progress_s` is when the robot last came nearer to the goal."""
        pose, position = senses.pose[0], senses.pose[0, :2].copy()
        if abs(senses.velocity[0, 1]) < _BLUR_RADPS:
            self._detour.observe(pose, returns(senses.scan, self._robot.lidar))
        near_goal = math.dist(position, goal) < _NEAR_GOAL_M
        self._turns_rad.append(senses.velocity[0, 1] * self._period_s)
        # Circling also winds up the odometry's error, which carries the goal away.
        circling = abs(sum(self._turns_rad)) > 1.5 * math.pi
        after_s = self._after_s / (5 if near_goal or circling else 1)
        if not self._stalled and now_s - progress_s > after_s:
            self._stalled = True
            self._tell("The policy has stalled, so it is given a way round.")
        if not self._stalled:
            return
        if now_s - self._planned_s >= _REPLAN_S:
            self._detour.plan(position, goal)
            self._planned_s = now_s
            self._lengths_m.append(self._detour.length_m)

        self._trail.append(position)
        waited = len(self._trail) == self._trail.maxlen
        stuck = waited and math.dist(position, self._trail[0]) < _STUCK_M
        astray = abs(_bearing_rad(pose, self.aim(position, goal))) > _ASTRAY_RAD
        self._steering = near_goal or stuck or astray or (self._steering and self._detour.is_tight)

    def aim(self, position: Array, goal: Array) -> Array:
        """What the policy is to take for its goal."""
        return self._detour.aim(position, goal)

    def command(self, from_policy: Array, pose: Array, goal: Array) -> Array:
        point = self._detour.next_point(pose[:2], goal) if self._steering else None
        if point is None:
            return from_policy
        if not self._has_steered:
            self._has_steered = True
            self._tell("It is in a tight place, so it is steered along the way for a moment.")
        return creep_towards(_bearing_rad(pose, point), self._robot)


def _bearing_rad(pose: Array, point: Array) -> float:
    ahead, left = to_local(pose, point)
    return math.atan2(left, ahead)
