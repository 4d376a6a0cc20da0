"""The look-ahead, which corrects the actor's command while someone walks near the robot.

It rolls out manoeuvres for a few seconds. Each turns to a heading at some speed, and later runs
towards the sub-goal again. One costs less the smaller its chance of a contact, and the more it
begins as the actor wants, and as the last one did. The robot drives the start of the cheapest.

Points are complex numbers x + iy, in metres in the robot's frame. The arrays of a roll-out have
shape (steps, robots, manoeuvres), or one that broadcasts to it.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from ddpg_nav.config.limits import VelocityLimits
from ddpg_nav.config.robot import Robot
from ddpg_nav.navigator.action import says_to_stand
from ddpg_nav.navigator.contact_risk import contact_costs
from ddpg_nav.perception.range_image import DIRECTIONS, bins_of
from ddpg_nav.perception.track_filter import WALKING_MPS
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import wrap

_STEPS = 14
_MOST_PEOPLE = 6  # Those who will come nearest.
# A manoeuvre has one of each of these three: a turn from the last manoeuvre's heading, a share of
# the top speed, and the steps for which it holds those. One more begins as the actor wants.
_TURNS_RAD = np.radians([0, *np.outer((5, 12, 21, 33, 48, 68, 95, 135), (-1, 1)).flat])
_MANOEUVRES = [(0, 0, 2), *product(_TURNS_RAD, (1, 0.55, 0, -1), (2, 4, 7, _STEPS))]
_TURN_RAD, _SHARE, _HELD_STEPS = np.array(_MANOEUVRES, np.float32).T
_ACTORS = 0
# This is the turn from each bin of a range image to each other.
_BETWEEN_BINS = (DIRECTIONS[:, None] / DIRECTIONS).astype(np.complex64)
# The robot stands still to turn while its heading is off by more than this.
_ASKEW_RAD = 1.55
# A bin shows a slanted wall nearer than it is. So beyond `_SHARP_M`, a return is kept off by less:
# by `_BLUR_SHARE` of the rest of its range.
_SHARP_M, _BLUR_SHARE = 0.5, 0.027
_FARTHEST_WALL_M = 5.0


class Tuning(NamedTuple):
    """The parameters, chosen on validation episodes. Costs are in seconds of delay."""

    near_m: float = 1.9  # It acts if a walker is about to pass within this of the body,
    lasting_s: float = 2.4  # and for this long afterwards.
    goal_s: float = 1.5  # It holds back this near to the goal, and while the robot is held up.
    hit_m: float = 0.18  # These two then take the place of the first two.
    briefly_s: float = 0.5
    boldness: float = 2.0  # While the robot is held up, people's costs are divided by this.
    delay_s: float = 0.12  # Until a command takes effect, besides the profile's lag.
    step_s: float = 0.28
    turn_gain: float = 1.7  # In rad/s, for each radian that the heading is off.
    margin_m: float = 0.03  # A manoeuvre is blocked where it comes this near to a wall.
    blocked_cost: float = 1.0  # That is the cost of being blocked after a second at top speed.
    aside_share: float = 0.17  # A metre beside the way to the sub-goal counts as this much of it.
    heading_cost: float = 0.45  # For each radian that a manoeuvre ends up facing off that way.
    turning_cost: float = 0.075  # For each radian that it turns.
    swerving_cost: float = 0.14  # For each radian from the last manoeuvre's heading.
    reversing_cost: float = 0.28
    # These two are for a change by the top speed, and by 1 rad/s: from the last command,
    change_costs: tuple[float, float] = (0.12, 0.9)
    actor_costs: tuple[float, float] = (1.0, 0.5)  # and from the actor's.


class Scene(NamedTuple):
    """What the look-ahead goes by, with a row for each robot."""

    proposals: Array  # Shape (robots, 2): the actor's commands, in m/s and rad/s.
    commands: Array  # The same shape: the last ones that were sent.
    yaws_rad: Array  # In the odometry frame.
    subgoals: Array
    left_m: Array  # To the goal.
    is_held_up: Array  # Whether it has lately found no way on.
    still: Array  # Shape (robots, BINS): the range images of what stands still.
    people: Array  # Shape (robots, k, 3), complex, as `track_report.seen_from` gives them.


class _Motion(NamedTuple):
    """How the robots move in each manoeuvre."""

    asked_mps: Array
    turns_radps: Array
    headings_rad: Array
    moves: Array  # In each step.
    places: Array  # After it.
    blocked_mps: Array  # The speed that a wall takes away in a step.


class LookAhead:
    """Corrects the commands of a batch of robots."""

    def __init__(self, robot: Robot, limits: VelocityLimits, count: int, period_s: float) -> None:
        self._limits, self._period_s = limits, period_s
        self._half_width_m, self._accel_mps2 = robot.half_width_m, robot.linear_accel_mps2
        self._tuning = tuning = Tuning()
        self._delay_s = tuning.delay_s + robot.response.lag_s
        steps = np.arange(1, _STEPS + 1, dtype=np.float32)[:, None, None]
        self._times_s = self._delay_s + tuning.step_s * steps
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
        misses_m = np.abs(places - times_s.clip(0, self._times_s.max()) * closing)
        return np.where(scene.people[..., 2], misses_m, np.inf)

    def _cheapest(self, scene: Scene, robots: Array) -> Array:
        tuning, limits = self._tuning, self._limits
        wanted_mps, wanted_rad = scene.proposals[:, 0], scene.proposals[:, 1] / self._turn_gain
        last_rad = self._ways_rad[robots] - scene.yaws_rad
        last_rad = _column(np.where(np.isnan(last_rad), wanted_rad, last_rad))
        ways_rad, shares = last_rad + _TURN_RAD, np.tile(_SHARE, (len(robots), 1))
        ways_rad[:, _ACTORS] = wanted_rad
        tops_mps = np.where(wanted_mps < 0, limits.reverse_mps, limits.linear_mps)
        shares[:, _ACTORS] = wanted_mps / tops_mps

        motion = self._rolled_out(scene, ways_rad, shares)
        first = np.dstack([motion.asked_mps[0], motion.turns_radps[0]])
        costs, is_under_way = self._trip_costs(scene, motion)
        costs += self._command_costs(scene, first)
        costs += tuning.swerving_cost * np.abs(wrap(ways_rad - last_rad))
        paths = motion.places, motion.moves, is_under_way, self._times_s
        risks = contact_costs(*paths, scene.people, scene.subgoals, self._half_width_m)
        costs += risks / _column(np.where(scene.is_held_up, tuning.boldness, 1))
        rows, best = np.arange(len(robots)), costs.argmin(axis=1)
        self._ways_rad[robots] = scene.yaws_rad + ways_rad[rows, best]
        return limits.bound(first[rows, best])

    def _rolled_out(self, scene: Scene, ways_rad: Array, shares: Array) -> _Motion:
        step_s, ahead_rad = self._tuning.step_s, _column(np.angle(scene.subgoals))
        mps, radps = _column(scene.commands[:, 0]), _column(scene.commands[:, 1])
        place, heading_rad = mps * self._delay_s, radps * self._delay_s
        free_m, rows = self._free_m(scene.still), np.arange(len(mps))[:, None]
        steps = []
        for step in range(_STEPS):
            is_held = step < _HELD_STEPS
            errors_rad = wrap(np.where(is_held, ways_rad, ahead_rad) - heading_rad)
            asked_mps, radps = self._steered(errors_rad, np.where(is_held, shares, 1))
            slowest_mps = mps - self._braking_mps2 * step_s
            next_mps = asked_mps.clip(slowest_mps, mps + self._accel_mps2 * step_s)
            middle_rad, heading_rad = heading_rad + radps * step_s / 2, heading_rad + radps * step_s
            move = (mps + next_mps) * step_s / 2 * (np.cos(middle_rad) + 1j * np.sin(middle_rad))
            # At a wall it stands, and may then turn and drive on along it.
            is_free = np.abs(place + move) <= free_m[rows, bins_of(place + move)]
            move, mps = move * is_free, next_mps * is_free
            place = place + move
            steps.append((asked_mps, radps, heading_rad, move, place, np.abs(next_mps - mps)))
        return _Motion(*map(np.array, zip(*steps, strict=True)))

    def _steered(self, errors_rad: Array, shares: Array) -> tuple[Array, Array]:
        """Return m/s and rad/s for these shares of the top speed. The robot slows down to turn."""
        limits = self._limits
        radps = (self._turn_gain * errors_rad).clip(-limits.angular_radps, limits.angular_radps)
        aligned_mps = limits.linear_mps * (1 - (errors_rad / _ASKEW_RAD) ** 2)
        top_mps = np.minimum(aligned_mps, limits.wheel_mps - np.abs(radps) * limits.half_track_m)
        return shares * np.where(shares > 0, top_mps.clip(min=0), limits.reverse_mps), radps

    def _free_m(self, still: Array) -> Array:
        """Return how far the body can go in a straight line towards each bin, with its margin."""
        ranges_m = np.where(still < _FARTHEST_WALL_M, still, np.float32(99))[..., None]
        blurs_m = _BLUR_SHARE * (ranges_m - _SHARP_M).clip(min=0)
        # From within the margin, the robot may still move away.
        radii_m = (self._half_width_m + self._tuning.margin_m - blurs_m).clip(0, ranges_m - 1e-3)
        half_chords_m2 = radii_m**2 - (ranges_m * _BETWEEN_BINS.imag) ** 2
        is_in_way = (half_chords_m2 > 0) & (_BETWEEN_BINS.real > 0)
        reached_m = ranges_m * _BETWEEN_BINS.real - np.sqrt(np.abs(half_chords_m2))
        return reached_m.min(axis=1, initial=np.inf, where=is_in_way)

    def _trip_costs(self, scene: Scene, motion: _Motion) -> tuple[Array, Array]:
        """Return the costs of delay, turns and walls, and which steps come before the goal."""
        tuning, top_mps = self._tuning, self._limits.linear_mps
        ahead_rad, left_m = _column(np.angle(scene.subgoals)), _column(scene.left_m)
        gained = motion.places * np.exp(-1j * ahead_rad)
        is_there = gained.real > left_m - top_mps * tuning.step_s
        is_under_way = _is_until_first(is_there)
        behind_m = (np.minimum(top_mps * self._times_s, left_m) - gained.real).clip(min=0)
        costs = (behind_m + tuning.aside_share * np.abs(gained.imag)) / top_mps * 2 / _STEPS
        costs += tuning.turning_cost * np.abs(motion.turns_radps) * tuning.step_s
        blocked_mps = motion.blocked_mps * _is_until_first(motion.blocked_mps > 0)
        costs += tuning.blocked_cost * blocked_mps / top_mps / self._times_s
        askew_rad = np.abs(wrap(motion.headings_rad[-1] - ahead_rad)) * ~is_there.any(axis=0)
        return (costs * is_under_way).sum(axis=0) + tuning.heading_cost * askew_rad, is_under_way

    def _command_costs(self, scene: Scene, first: Array) -> Array:
        tuning, scales = self._tuning, np.array([self._limits.linear_mps, 1])
        costs = np.abs(first - scene.commands[:, None]) / scales @ tuning.change_costs
        costs += np.abs(first - scene.proposals[:, None]) / scales @ tuning.actor_costs
        return costs + tuning.reversing_cost * (first[..., 0] < 0)


def _is_until_first(is_so: Array) -> Array:
    """Tell which steps come no later than the first one for which something is so."""
    return is_so.cumsum(axis=0, dtype=np.int8) <= is_so


def _column(values: Array) -> Array:
    """Give a value for each robot the shape (robots, 1). Single precision halves the time."""
    return values.astype(np.float32)[:, None]
