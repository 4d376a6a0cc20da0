"""A look-ahead on the navigator's tracks, which is the best classical driver that we could make.

It rolls out manoeuvres, each of which holds a heading and a speed, and then follows the path.
People are taken to walk straight on. The robot drives the start of the cheapest manoeuvre.
Points are x + iy, in metres in the robot's frame, and a heading is such a number of size 1.
"""

import cmath
import math
from itertools import product
from typing import NamedTuple

import numpy as np

from ddpg_nav.config.files import Flat
from ddpg_nav.config.robot import Robot
from ddpg_nav.navigator.navigator import Navigator
from ddpg_nav.peers.peer import Peer, like_a_policy, limits_of
from ddpg_nav.peers.way import planned_path
from ddpg_nav.perception.footprint import Footprint, Outline, arc_end
from ddpg_nav.perception.kernels import gap_to
from ddpg_nav.perception.range_image import returns_of
from ddpg_nav.util import jit
from ddpg_nav.util.arrays import Array

_STEP_S = 0.2
_STEPS = 18
_PATH_STEP_M = 0.1
# A manoeuvre has one of each of these three. The likely ones come first, to cut the others short.
_OFF_PATH_RAD = np.radians([0, *np.outer((5, 11, 18, 27, 38, 52, 70, 90, 115, 145), (-1, 1)).flat])
_SPEED_SHARES = (1.0, 0.7, 0.45, 0.2, 0.0, -1.0)
# The steps for which it holds those two, and whether it then rejoins the path or runs beside it.
_ENDINGS = ((2, True), (6, True), (7, False), (_STEPS, False))
_MANOEUVRES = np.array(
    [(*start, *end) for *start, end in product(_OFF_PATH_RAD, _SPEED_SHARES, _ENDINGS)]
)
_HELD_UP_SHARE = 0.3  # A robot is held up if it has lately made less than this of its top speed.

_kernel = jit.kernel(error_model="numpy", fastmath=True)


class Tuning(NamedTuple):
    """The parameters, from `benchmarks/tune_peer.py`. Costs are in seconds of delay on the path."""

    delay_s: float = 0.086  # Until a command takes effect, besides the profile's lag.
    turn_gain: float = 1.3  # In rad/s, for each radian that the heading is off.
    lead_m: float = 0.84  # It aims this far ahead along the path.
    near_lead_m: float = 0.21  # At a wall, it aims this far.
    margin_m: float = 0.025  # A manoeuvre is blocked where it comes this near to a wall.
    margin_s: float = 0.056  # The margin grows by what the body covers in this time.
    blocked_cost: float = 0.51  # That is the cost of being blocked after a second at top speed.
    wall_cost: float = 0.37  # For each second at top speed along a wall.
    wall_m: float = 0.18  # That cost has faded to nothing at this gap.
    contact_cost: float = 21.0  # For each second in contact with a person.
    person_m: float = 0.29  # That cost has faded to nothing at this gap.
    stray: float = 0.33  # The gap grows by this share of the way that they have walked.
    foresight_s: float = 3.1  # A contact that is this far ahead costs 1 / e as much.
    moving_cost: float = 1.2  # A contact costs this share more for each m/s of the robot.
    patience_s: float = 3.6  # It looks back over this time to tell whether it is held up.
    boldness: float = 3.9  # It then keeps less room, by a factor of up to 1 plus this.
    heading_cost: float = 0.34  # For each radian that a manoeuvre ends up facing off the path.
    turning_cost: float = 0.19  # For each radian that it turns.
    weaving_cost: float = 0.044  # For each rad/s by which its turn rate changes.
    steering_cost: float = 0.072  # The same for the change from the last command.
    speeding_cost: float = 0.071  # For a change from the last command by the top speed.
    swerving_cost: float = 0.14  # For each radian of change from the last manoeuvre's heading.
    reversing_cost: float = 0.33


class _Body(NamedTuple):
    """The robot's outline and limits, in a form that Numba takes."""

    outline: Outline
    top_mps: float
    reverse_mps: float
    top_radps: float
    wheel_mps: float
    half_track_m: float
    accel_mps2: float
    braking_mps2: float
    accel_radps2: float


class _Scene(NamedTuple):
    """The state that a robot will be in when its command takes effect, and what is around it."""

    place: complex
    facing: complex
    mps: float
    radps: float
    last_way: complex  # The heading of the last manoeuvre, or 0.
    path: Array
    walls: Array  # Shape (2, returns): their x and y, in single precision.
    people: Array  # Shape (people, 3), complex: the place, the velocity and the radius of each.


class Predictive(Peer):
    """The look-ahead for one robot."""

    def __init__(self, robot: Robot, tuning: Tuning | None = None) -> None:
        self.period = like_a_policy(robot)["action.period_s"]
        self._tuning = tuning or Tuning()
        self._outline = Footprint(robot).outline
        braking_mps2 = float(robot.braking(np.ones(2))[0])
        self._accels = robot.linear_accel_mps2, braking_mps2, robot.angular_accel_radps2
        self.reset()

    def defaults(self, robot: Robot) -> Flat:
        """Return a policy's settings, with the planner, the ramp and the stop check."""
        return like_a_policy(robot)

    def reset(self) -> None:
        """Forget its last manoeuvre, and that it was held up."""
        self._way = 0j  # In the odometry frame.
        self._pace = 1.0  # Its recent mean speed, as a share of the top speed.

    def command(self, navigator: Navigator, index: int) -> Array:
        """Return m/s and rad/s, from the navigator's tracks, returns and plan."""
        tuning, limits = self._tuning, limits_of(navigator, index)
        share = navigator.commands[index, 0] / limits.linear_mps
        self._pace += (share - self._pace) * min(self.period / tuning.patience_s, 1)
        bolder = 1 + tuning.boldness * min(max(1 - float(self._pace) / _HELD_UP_SHARE, 0), 1)
        eased = ("person_m", "stray", "wall_cost", "blocked_cost")
        tuning = tuning._replace(**{name: getattr(tuning, name) / bolder for name in eased})

        speeds = limits.linear_mps, limits.reverse_mps, limits.angular_radps, limits.wheel_mps
        body = _Body(self._outline, *speeds, limits.half_track_m, *self._accels)
        facing = cmath.rect(1.0, navigator.poses[index, 2])
        way, mps, radps = _cheapest(body, tuning, self._scene(navigator, index, facing))
        self._way = way * facing
        return np.array([mps, radps])

    def _scene(self, navigator: Navigator, index: int, facing: complex) -> _Scene:
        seen = navigator.people[index]
        places, velocities, radii_m = seen[seen[:, 1] != 0].T  # Whoever stands is among the walls.
        delay_s = self._tuning.delay_s + navigator.robot.response.lag_s
        people = np.column_stack([places + delay_s * velocities, velocities, radii_m])

        reach_m = navigator.limits.linear_mps * _STEPS * _STEP_S + self._outline.reach_m
        path, _ = planned_path(navigator, index, _PATH_STEP_M, reach_m + self._tuning.lead_m)
        walls = returns_of(navigator.surroundings[index], reach_m + self._tuning.wall_m)
        walls = walls[(np.abs(walls[:, None] - places) > radii_m.real).all(axis=1)]
        mps, radps = navigator.commands[index].tolist()
        state = *arc_end(mps * delay_s, radps * delay_s), mps, radps, self._way / facing
        return _Scene(*state, path, np.array([walls.real, walls.imag]), people)


@_kernel
def _cheapest(body: _Body, tuning: Tuning, scene: _Scene) -> tuple[complex, float, float]:
    """Return the heading of the cheapest manoeuvre, and its first m/s and rad/s."""
    gap_m = _wall_gap_m(body.outline, scene.walls, scene.place, scene.facing, tuning.wall_m)
    _, aim = _on_path(tuning, scene.path, 0, scene.place, gap_m)
    ahead = _unit(scene.path[aim] - scene.place)
    least, best = np.inf, (ahead, 0.0, 0.0)
    for off_path_rad, share, held_steps, rejoins in _MANOEUVRES:
        way = ahead * cmath.rect(1.0, off_path_rad)
        mps, radps = _steered(body, tuning, way * scene.facing.conjugate(), share)
        cost = tuning.swerving_cost * abs(way - scene.last_way) + tuning.reversing_cost * (mps < 0)
        cost += tuning.speeding_cost * abs(mps - scene.mps) / body.top_mps
        cost += tuning.steering_cost * abs(radps - scene.radps)
        manoeuvre = way, share, held_steps, rejoins
        cost += _rolled_out(body, tuning, scene, gap_m, manoeuvre, least - cost)
        if cost < least:
            least, best = cost, (way, mps, radps)
    return best


@_kernel
def _rolled_out(
    body: _Body, tuning: Tuning, scene: _Scene, gap_m: float, manoeuvre: tuple, most: float
) -> float:
    """Return the cost of a manoeuvre that starts `gap_m` from a wall, or any cost over `most`."""
    way, share, held_steps, rejoins = manoeuvre
    place, facing, mps, radps, path = scene.place, scene.facing, scene.mps, scene.radps, scene.path
    allowed_m = gap_m - 1e-3  # From within the margin, the robot may still move away.
    reached, aim = _on_path(tuning, path, 0, place, gap_m)
    left_m = due_m = _left_m(path, aim, place)  # It is due to get on at its top speed.
    cost, is_blocked, urgency, fading = 0.0, False, 1.0, math.exp(-_STEP_S / tuning.foresight_s)
    for step in range(1, _STEPS + 1):
        if not is_blocked:
            if step > held_steps:
                way, share = _unit(path[aim] - (place if rejoins else path[reached])), 1.0
            to_mps, to_radps = _steered(body, tuning, way * facing.conjugate(), share)
            mps += min(max(to_mps - mps, -body.braking_mps2 * _STEP_S), body.accel_mps2 * _STEP_S)
            most_radps = body.accel_radps2 * _STEP_S
            change_radps = min(max(to_radps - radps, -most_radps), most_radps)
            radps += change_radps
            half_turn = _unit(complex(1, radps * _STEP_S / 2))
            moved = place + mps * _STEP_S * facing * half_turn
            turned, pace = facing * half_turn * half_turn, abs(mps) / body.top_mps
            gap_m = _wall_gap_m(body.outline, scene.walls, moved, turned, tuning.wall_m)
            sweep_mps = abs(mps) + abs(radps) * (body.outline.reach_m - body.outline.radius_m)
            is_blocked = gap_m < min(tuning.margin_m + tuning.margin_s * sweep_mps, allowed_m)
            if is_blocked:  # It waits there, and people may still walk into it.
                cost, mps = cost + tuning.blocked_cost * pace / (step * _STEP_S), 0.0
            else:
                place, facing = moved, turned
                reached, aim = _on_path(tuning, path, reached, place, gap_m)
                left_m = _left_m(path, aim, place)
                cost += tuning.wall_cost * (1 - gap_m / tuning.wall_m) ** 2 * pace * _STEP_S
                cost += tuning.turning_cost * abs(radps) * _STEP_S
                cost += tuning.weaving_cost * abs(change_radps)
        # It fades to nothing, or waiting would pay by putting a meeting just out of sight.
        urgency *= fading
        risk = (
            urgency
            * (1 - (step / _STEPS) ** 4)
            * _nearness(body.outline, tuning, scene.people, place, facing, step)
        )
        cost += tuning.contact_cost * risk * (1 + tuning.moving_cost * abs(mps)) * _STEP_S
        due_m = max(due_m - body.top_mps * _STEP_S, 0.0)
        cost += max(left_m - due_m, 0.0) / body.top_mps * 2 / _STEPS
        if cost > most or left_m < body.top_mps * _STEP_S:
            return cost
    return cost + tuning.heading_cost * abs(facing - _unit(path[aim] - place))


@_kernel
def _on_path(
    tuning: Tuning, path: Array, reached: int, place: complex, gap_m: float
) -> tuple[int, int]:
    """Return the indices of the path's nearest point, from `reached` on, and of that to aim at."""
    last = len(path) - 1
    while reached < last and _length(path[reached + 1] - place) < _length(path[reached] - place):
        reached += 1
    lead_m = tuning.near_lead_m + (tuning.lead_m - tuning.near_lead_m) * gap_m / tuning.wall_m
    return reached, min(reached + max(round(lead_m / _PATH_STEP_M), 1), last)


@_kernel
def _left_m(path: Array, aim: int, place: complex) -> float:
    return _length(path[aim] - place) + _PATH_STEP_M * (len(path) - 1 - aim)


@_kernel
def _steered(body: _Body, tuning: Tuning, way: complex, share: float) -> tuple[float, float]:
    """Return the command that turns to a heading, and drives at this share of the top speed."""
    error = _length(way - 1)  # This is nearly the angle, and much quicker.
    radps = min(tuning.turn_gain * error, math.sqrt(body.accel_radps2 * error), body.top_radps)
    mps = share * (body.top_mps * max(way.real, 0.0) if share > 0 else body.reverse_mps)
    slowing = max((abs(mps) + radps * body.half_track_m) / body.wheel_mps, 1.0)
    return mps / slowing, math.copysign(radps, way.imag) / slowing


@_kernel
def _nearness(
    outline: Outline, tuning: Tuning, people: Array, place: complex, facing: complex, step: int
) -> float:
    """Return the sum over people of a number that is 1 at contact, and 0 with room enough."""
    total = 0.0
    for k in range(len(people)):
        walked = people[k, 1] * (step * _STEP_S)
        gap_m = gap_to(outline, (people[k, 0] + walked - place) * facing.conjugate())
        room_m = tuning.person_m + tuning.stray * _length(walked)
        total += max(1 - (gap_m - people[k, 2].real) / room_m, 0.0) ** 2
    return total


@_kernel
def _wall_gap_m(
    outline: Outline, walls: Array, place: complex, facing: complex, ample_m: float
) -> float:
    """Return the gap from the body at a pose to the nearest of the `walls`, up to `ample_m`."""
    x, y, least_mm2 = np.float32(place.real), np.float32(place.imag), np.int32(2**30)
    for k in range(walls.shape[1]):  # A minimum vectorises only if it is of whole numbers.
        dx, dy = walls[0, k] - x, walls[1, k] - y
        squared_mm2 = min((dx * dx + dy * dy) * np.float32(1e6), np.float32(2**30))
        least_mm2 = min(least_mm2, np.int32(squared_mm2))
    gap_m = math.sqrt(least_mm2) / 1e3 - outline.reach_m  # That of the circle around the body.
    if gap_m < ample_m and len(outline.normals):
        gap_m = ample_m
        for k in range(walls.shape[1]):
            point = complex(walls[0, k], walls[1, k]) - place
            if _length(point) < outline.reach_m + gap_m:
                gap_m = min(gap_m, gap_to(outline, point * facing.conjugate()))
    return min(gap_m, ample_m)


@_kernel
def _length(point: complex) -> float:
    return math.sqrt(point.real**2 + point.imag**2)  # `abs` is slow, as it guards against overflow.


@_kernel
def _unit(point: complex) -> complex:
    return point * (1 / max(_length(point), 1e-9))
