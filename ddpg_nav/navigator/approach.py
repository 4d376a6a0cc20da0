"""The final approach, which brings a robot to rest within its goal's tolerances.

An actor learns only to come within 0.2 m of the goal, at any speed. Here it is slowed so that the
robot can stop there. The robot then stops, and turns to the goal's heading if it has one.

A classical controller relieves the actor where that has stalled beside the goal, and always for
docking. Where the body has room to turn, it turns to the goal and drives there. Where it has not,
it drives back and forth along the goal's axis until it is on it.
"""

import math
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ddpg_nav.config.limits import VelocityLimits
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.navigator.goals import is_standing
from ddpg_nav.perception.footprint import Footprint, arc_end, gaps_to
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import to_local, wrap

# A command takes about this long to reach the wheels, beyond the profile's own delays.
_DELAY_S = 0.2
# The approach plans with this share of the hardest braking, and keeps the rest in hand.
_BRAKING_SHARE = 0.7
# The robot aims to stop within this share of each tolerance, since odometry is never exact.
_AIM_SHARE = 0.4
# Within this share of the tolerance, it stops as soon as it is no longer heading for the goal.
_WELL_INSIDE_SHARE = 0.8
# Where it can get no nearer, it stops as long as it is this far inside the tolerance.
_INSIDE_M = 0.01
# The actor drives again from this far outside the tolerance, or beyond where it must slow down.
_RELEASE_M = 0.85

# The controller's velocity is this times its error. With more, a late command would overshoot.
_GAIN_PER_S = 1.1
# It is never faster than these m/s and rad/s.
_TOP_SPEEDS = (0.15, 0.7)
# It only turns while its heading is farther off than this.
_AIMED_RAD = 0.4
# It does not steer for a smaller error than this.
_ALIGNED_RAD = math.radians(1.0)
# The last turn is fast enough to cross the heading's tolerance this many times a second.
_LEAST_TURN_PER_S = 2.0
# That turn speeds up by this for each second in which the base ignores it.
_TURN_RAISE_RADPS2 = 0.2
# The actor, or the controller, has stalled after this long without progress.
_STALLED_S = 1.2
# A stalled actor is relieved this near to the tolerance.
_BESIDE_M = 0.4

# Before docking, the actor's speed is capped at this times its distance from the goal.
_DOCKING_APPROACH_PER_S = 0.6
# The controller docks from this near to the goal, if it has room to turn.
_TURNING_WITHIN_M = 0.35
# A turn needs this much room around the body.
_TURNING_ROOM_M = 0.04
# A turn is checked at these shares of its angle.
_TURN_SHARES = np.linspace(0.04, 1, 25)
# Without that room, it docks from within these errors: along the axis, beside it, and of yaw.
_AXIS_WITHIN = (0.6, 0.25, 0.6)
# This near to the axis, the robot is on it.
_ON_AXIS_M = 0.025
# It heads towards the axis by this much for each metre beside it.
_STEER_RAD_PER_M = 5.0
# It never heads towards the axis more steeply than this.
_STEEPEST_RAD = 0.35
# It drives this far past the goal before it changes gear.
_SHUNT_M = 0.45


class Situation(NamedTuple):
    """What the final approach goes by, for one robot in one step."""

    pose: Array  # x and y in metres and yaw in radians, in the odometry frame.
    velocity: Array  # The odometry's m/s and rad/s.
    last_command: Array  # In m/s and rad/s.
    points: Array  # What is around the robot, as x + iy in metres in its own frame.
    goal: Array  # As `pose`, with a NaN yaw for any heading.
    tolerances: Array  # In metres and radians.
    docks: bool
    stops: bool  # False at a via, where only a stalled actor is relieved.
    path_left_m: float  # What it must still drive of a path, or 0 once the goal itself is near.
    stalled_s: float  # These two are the progress checker's.
    standing_s: float


class _Mode(Enum):
    ACTOR = auto()
    STRAIGHT = auto()
    AXIS = auto()
    THERE = auto()


def reaction_s(robot: Robot) -> float:
    """Return the time from a command until the base follows it."""
    return _DELAY_S + robot.response.lag_s


def approach_m(robot: Robot, limits: VelocityLimits, period_s: float) -> float:
    """Return how far outside its tolerance a robot's final approach begins."""
    top = np.array([limits.linear_mps, 0.0])
    braking_s = float(robot.stopping_s(top)) / _BRAKING_SHARE / 2
    return max(limits.linear_mps * (reaction_s(robot) + period_s + braking_s), _RELEASE_M)


class Approach:
    """Brings one robot to rest at one goal. Call `update` once a step, and read the results."""

    def __init__(self, robot: Robot, limits: VelocityLimits, settings: Settings) -> None:
        self.command: Array | None = None  # In m/s and rad/s, or None while the actor drives.
        self.top_mps = 0.0  # The actor must be no faster than this. 0 is no cap.
        self.turn_left_rad = math.inf  # To the goal's heading, once the robot is at its place.
        self.has_arrived = False
        self._robot, self._limits, self._period_s = robot, limits, settings.action.period_s
        self._footprint = Footprint(robot)
        self._reaction_s = reaction_s(robot)
        self._relieves_actor = settings.drive.last_stretch
        self._mode = _Mode.ACTOR
        self._mode_s = 0.0  # Since the mode or the gear last changed.
        self._gear = 1.0
        self._miss_m = math.inf  # How far from the goal it would have stopped, a step ago.
        self._at_rest_in_s: float | None = None  # Counts down while it is told to stand.
        self._raised_radps = 0.0

    @property
    def may_stand(self) -> bool:
        """Whether standing is a part of the approach now, and no sign of being wedged."""
        return self._mode in (_Mode.THERE, _Mode.AXIS)

    def update(self, now: Situation) -> None:
        """Take in one step, and set `command`, `top_mps`, `turn_left_rad` and `has_arrived`."""
        goal, docks = complex(*to_local(now.pose, now.goal)), now.docks
        self._mode_s += self._period_s
        if (mode := self._next_mode(now, goal)) != self._mode:
            self._mode, self._mode_s, self._at_rest_in_s = mode, 0.0, None
            self._gear = -math.copysign(1, to_local(now.goal, now.pose)[0])

        self.has_arrived, self.turn_left_rad = False, math.inf
        if mode == _Mode.THERE:
            self.command = self._come_to_rest(now)
        elif mode == _Mode.STRAIGHT:
            gear = -1 if docks and goal.real < 0 and self._limits.reverse_mps else 1
            self.command = self._steered(gear * abs(goal), float(np.angle(gear * goal)))
        elif mode == _Mode.AXIS:
            self.command = self._along_axis(now)
        else:
            self.command = self._turn_to_axis(now, goal) if docks else None
            self.top_mps = self._top_mps(now, max(abs(goal), now.path_left_m)) if now.stops else 0.0

    def _next_mode(self, now: Situation, goal: complex) -> _Mode:
        if now.path_left_m:  # A path may pass by its own end.
            return _Mode.ACTOR
        mode, distance_m, tolerance_m = self._mode, abs(goal), now.tolerances[0]
        coasting_s = self._reaction_s + self._robot.stopping_s(now.velocity) / 2
        left = goal - arc_end(*now.velocity * coasting_s)[0]
        miss_m = float(abs(left))
        gained_m, self._miss_m = self._miss_m - miss_m, miss_m
        inside_m = tolerance_m - min(_INSIDE_M, tolerance_m / 5)
        # One that would overshoot goes on braking. The actor would only drive it farther past.
        overshoots = left.real * now.velocity[0] < 0 and not is_standing(now.velocity)
        if mode == _Mode.THERE and (min(miss_m, distance_m) < inside_m or overshoots):
            return mode
        if now.stops and miss_m < _AIM_SHARE * tolerance_m:
            return _Mode.THERE
        if now.docks:
            return self._docking_mode(now, goal)
        # Well inside the tolerance, it need not curl round towards the goal.
        step_m = abs(now.velocity[0]) * self._period_s
        worth_m = step_m / 2 if miss_m < _WELL_INSIDE_SHARE * tolerance_m else 0.0
        gets_no_nearer = gained_m <= worth_m or is_standing(now.velocity)
        if now.stops and miss_m < inside_m and gets_no_nearer:
            return _Mode.THERE

        is_blocked = min(now.standing_s, self._mode_s) > _STALLED_S
        if mode == _Mode.STRAIGHT:
            may_drive = not is_blocked
        else:
            may_drive = self._relieves_actor and min(now.stalled_s, self._mode_s) > _STALLED_S
        is_beside = distance_m < tolerance_m + _BESIDE_M
        if may_drive and is_beside and self._is_clear(goal, tolerance_m, now.points):
            return _Mode.STRAIGHT
        return _Mode.ACTOR

    def _docking_mode(self, now: Situation, goal: complex) -> _Mode:
        if abs(goal) < _TURNING_WITHIN_M and self._can_turn_round(goal, now.points):
            return _Mode.STRAIGHT
        if self._mode in (_Mode.STRAIGHT, _Mode.AXIS):
            return self._mode
        errors = np.abs([*to_local(now.goal, now.pose), wrap(now.pose[2] - now.goal[2])])
        is_near_axis = (errors < _AXIS_WITHIN).all()
        return _Mode.AXIS if is_near_axis and self._limits.reverse_mps else _Mode.ACTOR

    def _top_mps(self, now: Situation, distance_m: float) -> float:
        """Return the speed from which the robot can still stop at the goal."""
        top_mps = self._stoppable(np.array([math.copysign(distance_m, now.velocity[0]), 0.0]))[0]
        if now.docks:
            top_mps = min(top_mps, max(_DOCKING_APPROACH_PER_S * distance_m, _TOP_SPEEDS[0]))
        return max(float(top_mps), 1e-6)

    def _stoppable(self, errors: Array) -> Array:
        """Return the m/s and rad/s from which it stops within these signed metres and radians."""
        braking = _BRAKING_SHARE * self._robot.braking(errors)
        late_s = self._reaction_s + self._period_s / 2
        return braking * (np.sqrt(late_s**2 + 2 * np.abs(errors) / braking) - late_s)

    def _come_to_rest(self, now: Situation) -> Array:
        """Stop, turn to the goal's heading if it has one, and stop again."""
        error_rad = float(np.nan_to_num(wrap(now.goal[2] - now.pose[2])))
        tolerance_rad = now.tolerances[1]
        if self._at_rest_in_s is None:
            left_rad = error_rad - now.velocity[1] * self._reaction_s
            is_turning = self._mode_s > 0  # In the step in which it gets there, it only stops.
            is_aligned = abs(left_rad) < _AIM_SHARE * tolerance_rad or left_rad * error_rad < 0
            if is_turning and not is_aligned:
                return self._final_turn(now, error_rad)
            # The last command needs time to end. Odometry that shows motion will tell when it has,
            # but some leaves its velocity at zero.
            braking_s = float(self._robot.stopping_s(now.last_command))
            reaction_s = self._reaction_s * is_standing(now.velocity)
            self._at_rest_in_s = float(now.last_command.any() * (reaction_s + braking_s))
        else:
            self._at_rest_in_s -= self._period_s
        if self._at_rest_in_s > 1e-6 or not is_standing(now.velocity):
            return np.zeros(2)
        self.has_arrived = abs(error_rad) < _WELL_INSIDE_SHARE * tolerance_rad
        if self.has_arrived:
            return np.zeros(2)
        self._at_rest_in_s = None
        return self._final_turn(now, error_rad)

    def _final_turn(self, now: Situation, error_rad: float) -> Array:
        """Return the turn on the spot to the goal's heading, which rises until the base follows."""
        turn_rad = self._free_turn_rad(error_rad, now.points) or error_rad
        self.turn_left_rad = abs(turn_rad)
        if now.last_command[1] and now.standing_s > self._reaction_s + self._period_s:
            self._raised_radps += _TURN_RAISE_RADPS2 * self._period_s
        least_radps = _LEAST_TURN_PER_S * now.tolerances[1] + self._raised_radps
        radps = max(abs(self._steered(0.0, turn_rad)[1]), min(least_radps, _TOP_SPEEDS[1]))
        return self._limits.bound(np.array([0.0, math.copysign(radps, turn_rad)]))

    def _is_clear(self, goal: complex, tolerance_m: float, points: Array) -> bool:
        """Tell whether the body could drive straight to within the tolerance of the goal."""
        ahead = points * np.exp(-1j * np.angle(goal))
        nose_m = abs(goal) - tolerance_m + self._robot.nose_m
        is_abreast = np.abs(ahead.imag) < self._footprint.half_width_m
        return not (is_abreast & (ahead.real > 0) & (ahead.real < nose_m)).any()

    def _can_turn_round(self, goal: complex, points: Array) -> bool:
        """Tell whether it could turn all the way round here, at the goal, and half-way there."""
        places = goal * np.array([[0], [0.5], [1]])
        return bool(np.abs(points - places).min() > self._footprint.reach_m + _TURNING_ROOM_M)

    def _free_turn_rad(self, error_rad: float, points: Array) -> float:
        """Return the shorter turn on the spot that closes this error and has room, or zero."""
        if abs(error_rad) <= _AIMED_RAD:
            return 0.0
        for turn_rad in (error_rad, error_rad - math.copysign(2 * math.pi, error_rad)):
            swept = points * np.exp(-1j * turn_rad * _TURN_SHARES[:, None])
            if gaps_to(self._footprint.outline, swept).min() > _TURNING_ROOM_M:
                return turn_rad
        return 0.0

    def _turn_to_axis(self, now: Situation, goal: complex) -> Array | None:
        """Return a turn to the heading of a near goal that it must dock at, if there is room."""
        if abs(goal) > _TURNING_WITHIN_M or now.path_left_m:
            return None
        turn_rad = self._free_turn_rad(float(wrap(now.goal[2] - now.pose[2])), now.points)
        return self._steered(0.0, turn_rad) if turn_rad else None

    def _along_axis(self, now: Situation) -> Array:
        along_m, aside_m = to_local(now.goal, now.pose)
        is_stalled = min(now.standing_s, self._mode_s) > _STALLED_S
        if abs(aside_m) < _ON_AXIS_M and not is_stalled:
            self._gear, drive_m = -math.copysign(1, along_m), -along_m
        else:
            if is_stalled or along_m * self._gear > _SHUNT_M:
                self._gear, self._mode_s = -self._gear, 0.0
            drive_m = self._gear
        towards_rad = np.clip(_STEER_RAD_PER_M * aside_m, -_STEEPEST_RAD, _STEEPEST_RAD)
        return self._steered(drive_m, -self._gear * towards_rad - wrap(now.pose[2] - now.goal[2]))

    def _steered(self, drive_m: float, turn_rad: float) -> Array:
        """Return the command that closes these two errors, the one of heading first."""
        errors = np.array([drive_m * (abs(turn_rad) < _AIMED_RAD), turn_rad])
        errors[1] *= abs(turn_rad) > _ALIGNED_RAD
        speeds = np.minimum(_GAIN_PER_S * np.abs(errors), _TOP_SPEEDS)
        speeds = np.minimum(speeds, self._stoppable(errors))
        speeds[0] *= 1 - (turn_rad / _AIMED_RAD) ** 2
        # The robot's backend raises half of the dead band to all of it.
        least = self._robot.response.dead_band / 2
        return self._limits.bound(np.sign(errors) * np.maximum(speeds, least))
