"""The look-ahead, which corrects the actor's command while someone walks near the robot.

It rolls out manoeuvres for a few seconds, and takes people to walk straight on. Each manoeuvre
turns to a heading at some speed, and some then make for the sub-goal again. One costs less the more
it begins as the actor wants, and as the last one did. The robot drives the start of the cheapest.

Points are complex numbers x + iy, in metres in the robot's frame. The arrays of a roll-out have
shape (robots, manoeuvres, steps), or one that broadcasts to it.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from ddpg_nav.config.limits import VelocityLimits
from ddpg_nav.config.robot import Robot
from ddpg_nav.navigator.action import says_to_stand
from ddpg_nav.perception.range_image import BINS, DIRECTIONS, bins_of
from ddpg_nav.perception.track_filter import WALKING_MPS
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import wrap

_STEPS = 12
_MOST_PEOPLE = 6  # Those who will come nearest.
# A manoeuvre has one of each of these three: a turn from the last manoeuvre's heading, a share of
# the top speed, and whether it later makes for the sub-goal.
_TURNS_RAD = np.radians([0, *np.outer((4, 9, 16, 25, 37, 52, 72, 100, 140), (-1, 1)).flat])
_MANOEUVRES = list(product(_TURNS_RAD, (1, 0.65, 0.3, 0, -1), (False, True)))
_TURN_RAD, _SHARE, _GOES_ON = np.array(_MANOEUVRES, np.float32).T[..., None]
# Walls are looked at in bins of twice the usual width. This is the turn from each to each other.
_BETWEEN_BINS = (DIRECTIONS[::2, None] / DIRECTIONS[::2]).astype(np.complex64)


class Tuning(NamedTuple):
    """The parameters, chosen on validation episodes. Costs are in seconds of delay."""

    near_m: float = 1.5  # It acts if a walker is about to pass within this of the body,
    lasting_s: float = 2.5  # and for this long afterwards.
    goal_s: float = 2.0  # It holds back this near to the goal, and while the robot is held up.
    hit_m: float = 0.1  # These two then take the place of the first two.
    briefly_s: float = 0.5
    delay_s: float = 0.12  # Until a command takes effect, besides the profile's lag.
    step_s: float = 0.28
    held_steps: int = 4  # After these, a manoeuvre may make for the sub-goal.
    turn_gain: float = 1.3  # In rad/s, for each radian that the heading is off.
    margin_m: float = 0.03  # A manoeuvre is blocked where it comes this near to a wall.
    blocked_cost: float = 2.0  # That is the cost of being blocked after a second at top speed.
    contact_cost: float = 70.0  # For each second in contact with a person.
    person_m: float = 0.5  # That cost has faded to nothing at this gap.
    stray: float = 0.13  # The gap grows by this share of the way that they have walked.
    foresight_s: float = 2.1  # A contact that is this far ahead costs 1 / e as much.
    moving_cost: float = 2.0  # A contact costs this share more for each m/s of the robot.
    aside_share: float = 0.3  # A metre beside the way to the sub-goal counts as this much of it.
    heading_cost: float = 0.45  # For each radian that a manoeuvre ends up facing off that way.
    turning_cost: float = 0.12  # For each radian that it turns.
    swerving_cost: float = 0.13  # For each radian from the last manoeuvre's heading.
    reversing_cost: float = 0.4
    # These two are for a change by the top speed, and by 1 rad/s: from the last command,
    change_costs: tuple[float, float] = (0.3, 2.6)
    actor_costs: tuple[float, float] = (4.0, 3.0)  # and from the actor's.


class Scene(NamedTuple):
    """What the look-ahead goes by, with a row for each robot."""

    proposals: Array  # Shape (robots, 2): the actor's commands, in m/s and rad/s.
    commands: Array  # The same shape: the last ones that were sent.
    yaws_rad: Array  # In the odometry frame.
    subgoals: Array
    left_m: Array  # To the goal.
    is_held_up: Array  # Whether it has lately found no way on.
    still: Array  # Shape (robots, BINS): the range images of what stands still.
    people: Array  # Shape (robots, k, 3), complex, as `tracker.seen_from` gives them.


class _Motion(NamedTuple):
    """How the robots move in each manoeuvre."""

    first: Array  # Shape (robots, manoeuvres, 2): the command that begins it.
    headings_rad: Array
    speeds_mps: Array
    places: Array
    is_blocked: Array


class LookAhead:
    """Corrects the commands of a batch of robots."""

    def __init__(self, robot: Robot, limits: VelocityLimits, count: int, period_s: float) -> None:
        self._limits, self._period_s = limits, period_s
        self._half_width_m, self._accel_mps2 = robot.half_width_m, robot.linear_accel_mps2
        self._tuning = tuning = Tuning()
        self._times_s = tuning.step_s * np.arange(1, _STEPS + 1, dtype=np.float32)
        self._delay_s = tuning.delay_s + robot.response.lag_s
        self._braking_mps2 = float(robot.braking(np.ones(2))[0])
        self._turn_gain = min(tuning.turn_gain, limits.angular_radps)
        self._ways_rad = np.full(count, np.nan)  # The last headings, in the odometry frame.
        self._left_s = np.zeros(count)  # For how much longer it acts.

    def reset(self, robots: Array) -> None:
        """Make the robots of these indices ready for a new goal."""
        self._ways_rad[robots], self._left_s[robots] = np.nan, 0

    def __call__(self, scene: Scene, robots: Array) -> Array:
        """Return commands of shape (robots, 2), for the robots of these indices."""
        tuning, misses_m = self._tuning, self._misses_m(scene)
        walks = np.abs(scene.people[..., 1]) > WALKING_MPS
        # People who make way wait for a robot that waits, and the actor is better at ending that.
        # It is better at the sharp turn to a goal too.
        holds_back = scene.is_held_up | (scene.left_m < tuning.goal_s * self._limits.linear_mps)
        near_m = np.where(holds_back, tuning.hit_m, tuning.near_m)[:, None]
        lasting_s = np.where(holds_back, tuning.briefly_s, tuning.lasting_s)
        left_s = np.minimum(self._left_s[robots] - self._period_s, lasting_s)
        is_met = (walks & (misses_m < self._half_width_m + near_m)).any(axis=1)
        self._left_s[robots] = np.where(is_met, lasting_s, left_s)
        acts = (self._left_s[robots] > 0) & ~says_to_stand(scene.proposals)
        self._ways_rad[robots[~acts]] = np.nan

        commands = scene.proposals.copy()
        if acts.any():
            count = min(np.isfinite(misses_m).sum(axis=1).max(), _MOST_PEOPLE)
            nearest = misses_m.argsort(axis=1)[:, :count, None]
            scene = scene._replace(people=np.take_along_axis(scene.people, nearest, axis=1))
            commands[acts] = self._cheapest(Scene(*(each[acts] for each in scene)), robots[acts])
        return commands

    def _misses_m(self, scene: Scene) -> Array:
        """Return how near each person comes if the robot drives straight on, as (robots, k)."""
        places, closing = scene.people[..., 0], scene.commands[:, :1] - scene.people[..., 1]
        times_s = (places * closing.conjugate()).real / (np.abs(closing) ** 2 + 1e-6)
        misses_m = np.abs(places - times_s.clip(0, self._times_s[-1]) * closing)
        return np.where(scene.people[..., 2], misses_m, np.inf)

    def _cheapest(self, scene: Scene, robots: Array) -> Array:
        last_rad = self._ways_rad[robots] - scene.yaws_rad
        last_rad = np.where(np.isnan(last_rad), scene.proposals[:, 1] / self._turn_gain, last_rad)
        ways_rad = _single(wrap(_column(last_rad) + _TURN_RAD))
        motion = self._rolled_out(scene, ways_rad)
        by_step = self._wall_costs(motion) + self._people_costs(scene, motion)
        costs = self._trip_costs(scene, motion, by_step) + self._command_costs(scene, motion.first)
        rows, best = np.arange(len(robots)), costs.argmin(axis=1)
        self._ways_rad[robots] = scene.yaws_rad + ways_rad[rows, best, 0]
        return motion.first[rows, best]

    def _rolled_out(self, scene: Scene, ways_rad: Array) -> _Motion:
        tuning, times_s = self._tuning, self._times_s
        mps, radps = _column(scene.commands[:, 0]), _column(scene.commands[:, 1])
        turns_rad = ways_rad - radps * self._delay_s
        # The error of the heading dies away, first towards the way and then towards the sub-goal.
        errors_rad = turns_rad * np.exp(-self._turn_gain * times_s)
        headings_rad = ways_rad - errors_rad
        held = tuning.held_steps
        ahead_rad = _column(np.angle(scene.subgoals))
        back_rad = _single(wrap(ahead_rad - headings_rad[..., held - 1 : held]))
        back_rad = back_rad * np.exp(-self._turn_gain * (times_s - times_s[held - 1]).clip(min=0))
        goes_on = (_GOES_ON > 0) & (np.arange(_STEPS) >= held)
        headings_rad = np.where(goes_on, ahead_rad - back_rad, headings_rad)
        errors_rad = np.where(goes_on, back_rad, errors_rad)

        wanted_mps = self._speeds_mps(np.where(goes_on, np.float32(1), _SHARE), errors_rad)
        slowest_mps = mps - self._braking_mps2 * times_s
        speeds_mps = wanted_mps.clip(slowest_mps, mps + self._accel_mps2 * times_s)
        moves = tuning.step_s * speeds_mps * (np.cos(headings_rad) + 1j * np.sin(headings_rad))
        places = mps * self._delay_s + moves.cumsum(axis=2)
        hits = self._is_past_a_wall(scene, places) & (speeds_mps != 0)
        is_blocked = np.logical_or.accumulate(hits, axis=2)
        places = mps * self._delay_s + (moves * ~is_blocked).cumsum(axis=2)
        first = np.dstack([self._speeds_mps(_SHARE, turns_rad), self._turn_gain * turns_rad])
        return _Motion(self._limits.bound(first), headings_rad, speeds_mps, places, is_blocked)

    def _speeds_mps(self, shares: Array, errors_rad: Array) -> Array:
        """Return the speeds for these shares of the top speed. The robot slows down to turn."""
        limits = self._limits
        turning_mps = self._turn_gain * np.abs(errors_rad) * limits.half_track_m
        top_mps = np.minimum(limits.linear_mps * np.cos(errors_rad), limits.wheel_mps - turning_mps)
        return shares * np.where(shares > 0, top_mps.clip(min=0), np.float32(limits.reverse_mps))

    def _is_past_a_wall(self, scene: Scene, places: Array) -> Array:
        """Tell which places the body cannot reach in a straight line, with its margin."""
        ranges_m = scene.still.reshape(-1, BINS // 2, 2).min(axis=2).clip(max=99)[..., None]
        # From within the margin, the robot may still move away.
        radii_m = np.minimum(self._half_width_m + self._tuning.margin_m, ranges_m - 1e-3)
        half_chords_m2 = radii_m**2 - (ranges_m * _BETWEEN_BINS.imag) ** 2
        is_in_way = (half_chords_m2 > 0) & (_BETWEEN_BINS.real > 0)
        reached_m = ranges_m * _BETWEEN_BINS.real - np.sqrt(np.abs(half_chords_m2))
        free_m = np.where(is_in_way, reached_m, np.float32(np.inf)).min(axis=1)
        return np.abs(places) > free_m[np.arange(len(places))[:, None, None], bins_of(places) // 2]

    def _wall_costs(self, motion: _Motion) -> Array:
        tuning, paces = self._tuning, np.abs(motion.speeds_mps) / self._limits.linear_mps
        hits = np.diff(motion.is_blocked, axis=2, prepend=False)
        return tuning.blocked_cost * paces / self._times_s * hits

    def _people_costs(self, scene: Scene, motion: _Motion) -> Array:
        tuning, nearness = self._tuning, np.zeros(motion.places.shape, np.float32)
        for place, velocity, radius in scene.people.astype(np.complex64).T.swapaxes(0, 1):
            walked = velocity[:, None, None] * (self._times_s + self._delay_s)
            reach_m = _column(radius.real + self._half_width_m)
            gaps_m = np.abs(place[:, None, None] + walked - motion.places) - reach_m
            room_m = tuning.person_m + tuning.stray * np.abs(walked)
            nearness += (1 - gaps_m / room_m).clip(0, 2) ** 2 * _column(radius.real > 0)
        # It fades to nothing, or waiting would pay by putting a meeting just out of sight.
        urgency = np.exp(-self._times_s / tuning.foresight_s)
        urgency *= 1 - (self._times_s / self._times_s[-1]) ** 4
        blame = 1 + tuning.moving_cost * np.abs(motion.speeds_mps) * ~motion.is_blocked
        return tuning.contact_cost * tuning.step_s * urgency * nearness * blame

    def _trip_costs(self, scene: Scene, motion: _Motion, by_step: Array) -> Array:
        """Add the delay to the costs of each step, and sum them up as far as the goal."""
        tuning, top_mps = self._tuning, self._limits.linear_mps
        ahead_rad, left_m = _column(np.angle(scene.subgoals)), _column(scene.left_m)
        gained = motion.places * np.exp(-1j * ahead_rad)
        behind_m = np.minimum(top_mps * self._times_s, left_m) - gained.real
        behind_m += tuning.aside_share * np.abs(gained.imag)
        by_step = by_step + behind_m / top_mps * 2 / _STEPS
        is_there = np.logical_or.accumulate(gained.real > left_m - top_mps * tuning.step_s, axis=2)
        askew_rad = np.abs(wrap(motion.headings_rad[..., -1] - ahead_rad[..., 0]))
        turned_rad = np.abs(wrap(np.diff(motion.headings_rad, axis=2, prepend=0))).sum(axis=2)
        costs = by_step[..., 0] + (by_step[..., 1:] * ~is_there[..., :-1]).sum(axis=2)
        costs += tuning.heading_cost * askew_rad * ~is_there[..., -1]
        return costs + tuning.turning_cost * turned_rad

    def _command_costs(self, scene: Scene, first: Array) -> Array:
        tuning, scales = self._tuning, np.array([self._limits.linear_mps, 1])
        costs = np.abs(first - scene.commands[:, None]) / scales @ tuning.change_costs
        costs += np.abs(first - scene.proposals[:, None]) / scales @ tuning.actor_costs
        costs += tuning.reversing_cost * (first[..., 0] < 0)
        return costs + tuning.swerving_cost * np.abs(_TURN_RAD[:, 0])


def _single(values: Array) -> Array:
    return values.astype(np.float32)  # Single precision halves the time.


def _column(values: Array) -> Array:
    """Give a value for each robot the shape (robots, 1, 1)."""
    return _single(values)[:, None, None]
