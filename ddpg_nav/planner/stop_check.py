"""The stop check, which slows commands until the robot can stop short of all that is in its way.

The navigator calls it for a batch of robots, with the people that it tracks. The guard calls it on
its own reading of the sensors. Points are complex numbers x + iy, in metres in the robot's frame.

The simulator compiles `check_step` and what it calls, so those keep to what Numba knows.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.footprint import Footprint, Outline, arc_end, gaps_to, seen_after
from ddpg_nav.perception.seen_ground import sees_ahead
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.kernels import NUMPY_KERNELS, Kernels

# A path is checked at this many poses. A corner could cut a post between fewer.
_SAMPLES = 12
# This many are enough for the start of the path, in case the command takes effect at once.
_FIRST_SAMPLES = 5
# A robot that takes longer than this to stop may leave its arc while it brakes.
_LONG_STOP_S = 1.2
# Below this share of its speed, a command's two parts are each tried alone.
_NEARLY_BLOCKED = 0.2
# A command that is slower than this becomes zero.
_LEAST_SPEED_MPS = 0.003
_ROUNDING_M = 1e-6
# A person may stray from their predicted course by this much for each second ahead. With more,
# the robot stops in the way of people whom it could have passed, and is walked into.
STRAY_MPS = 0.5
# A robot that nears a person no faster than this has not driven into them.
STANDING_MPS = 0.05
# The stop check allows less towards someone who walks, since wheels and tracks both err, and
# nothing at this speed of theirs. Allowing nothing at all would let both wait for ever.
BRISK_MPS = 0.8
# A command may take effect this much sooner than expected, when someone has not yet gone by.
_EARLY_S = 0.3
# Among people, these shares of a command's speed are tried in turn.
_SPEED_SHARES = (1.0, 0.8, 0.6, 0.4, 0.2)
# The way to rest is checked against people at these shares of its time.
_MOMENTS = (np.arange(8)[:, None] + 0.5) / 8

Pair = tuple[float, float]  # Along the heading and about the axle: m/s and rad/s, or m and rad.


class Base(NamedTuple):
    """What the stop check knows of a robot, in a form that Numba takes."""

    outline: Outline
    forwards_mps2: float  # These three are its hardest braking.
    backwards_mps2: float
    turning_radps2: float
    sees_ahead: bool


class Scene(NamedTuple):
    """What one robot's command is checked against. `StopCheck` tells what each is."""

    velocity: Pair
    in_flight: Pair
    returns: Array
    unseen: Array
    people: Array
    margin_m: float
    lookahead_s: float


class StopCheck:
    """Slows the commands of a batch of robots. It keeps no state, and never raises a speed."""

    def __init__(self, robot: Robot, kernels: Kernels = NUMPY_KERNELS) -> None:
        self.footprint = Footprint(robot)
        (forwards, turning), (backwards, _) = robot.braking(np.array([[1, 1], [-1, 1]])).tolist()
        self._base = Base(self.footprint.outline, forwards, backwards, turning, sees_ahead(robot))
        self._check_step = kernels[check_step]

    def __call__(
        self,
        commands: Array,
        velocities: Array,
        in_flight: Array,
        returns: Array,
        unseen: Array,
        margins_m: ArrayLike,
        lookahead_s: float,
        people: Array | None = None,
    ) -> Array:
        """Return each command slowed along its arc or, if that is blocked, one of its two parts.

        `commands` and the present `velocities` have shape (robots, 2), in m/s and rad/s.
        `in_flight` holds the metres and radians that each robot may still drive before its command
        takes effect. The body keeps `margins_m` from the `returns`, of shape (robots, n). It
        neither turns nor reverses over the edge of `unseen` ground, of shape (robots, m). The path
        must be free for `lookahead_s`, and then for the braking.

        `people` has shape (robots, k, 3), and is complex. It holds each one's place when the
        command takes effect, their velocity, and their radius, which is zero for nobody.
        """
        people = np.zeros((len(commands), 0, 3), complex) if people is None else people
        safe, margins_m = commands.astype(float), np.full(len(commands), margins_m, float)
        points = returns.astype(complex), unseen.astype(complex), people
        self._check_step(self._base, safe, velocities, in_flight, *points, margins_m, lookahead_s)
        return safe


def check_step(
    base: Base,
    commands: Array,
    velocities: Array,
    in_flight: Array,
    returns: Array,
    unseen: Array,
    people: Array,
    margins_m: Array,
    lookahead_s: float,
) -> None:
    """Replace the `commands` with safe ones."""
    for row in range(len(commands)):
        velocity = velocities[row, 0], velocities[row, 1]
        travel = in_flight[row, 0], in_flight[row, 1]
        near = people[row][people[row, :, 2].real > 0]
        scene = Scene(
            velocity, travel, returns[row], unseen[row], near, margins_m[row], lookahead_s
        )
        radps = commands[row, 1]
        mps = speed_among_people(base, scene, (commands[row, 0], radps))
        best = slowed(base, scene, (mps, radps))
        is_blocked = sweep_of(base, best) < _NEARLY_BLOCKED * sweep_of(base, (mps, radps))
        if is_blocked and mps and radps:
            for part in ((0.0, radps), (mps, 0.0)):
                tried = slowed(base, scene, part)
                if sweep_of(base, tried) > sweep_of(base, best):
                    best = tried
        if sweep_of(base, best) <= _LEAST_SPEED_MPS:
            best = 0.0, 0.0
        commands[row, 0], commands[row, 1] = best


def sweep_of(base: Base, motion: Pair) -> float:
    """Return the most that any point of the body moves, at a velocity or along an arc."""
    return abs(motion[0]) + abs(motion[1]) * base.outline.reach_m


def braking_s(base: Base, velocity: Pair) -> Pair:
    """Return the time that each part of a velocity takes to brake to rest."""
    linear_mps2 = base.backwards_mps2 if velocity[0] < 0 else base.forwards_mps2
    return abs(velocity[0]) / linear_mps2, abs(velocity[1]) / base.turning_radps2


def speed_among_people(base: Base, scene: Scene, command: Pair) -> float:
    """Return as much of a command's speed as lets the robot stop before it meets anyone.

    The turn is left alone, since that is how the robot gets out of their way.
    """
    for share in _SPEED_SHARES:
        if not (len(scene.people) and nears_someone(base, scene, (share * command[0], command[1]))):
            return share * command[0]
    return 0.0


def nears_someone(base: Base, scene: Scene, command: Pair) -> bool:
    """Tell whether a command, and then braking, moves the robot towards someone who touches it."""
    places = seen_after(scene.people[:, 0], scene.in_flight[0], scene.in_flight[1])
    velocities = scene.people[:, 1] * arc_end(*scene.in_flight)[1].conjugate()
    stop_s = braking_s(base, command)[0] + 1e-9
    allowed_mps = STANDING_MPS * np.maximum(1 - np.abs(velocities) / BRISK_MPS, 0.0)
    # These arrays have a row for each moment, and a column for each person.
    times_s = (scene.lookahead_s + stop_s) * _MOMENTS
    braked = np.maximum(times_s - scene.lookahead_s, 0.0) / stop_s  # The share of its speed lost.
    driven_s = times_s - stop_s * braked**2 / 2  # At the command's own speed.
    turns_rad = command[1] * driven_s
    origins = command[0] * driven_s * np.sinc(turns_rad / (2 * np.pi)) * np.exp(0.5j * turns_rad)
    to_robot = np.exp(-1j * turns_rad)
    then = (places + times_s * velocities - origins) * to_robot
    sooner = then - _EARLY_S * velocities * to_robot
    gaps_m = gaps_to(base.outline, then.ravel()).reshape(then.shape)
    touches = gaps_m < scene.people[:, 2].real + STRAY_MPS * times_s
    mps = command[0] * (1 - braked)
    closing_mps = np.maximum(mps * then.real, mps * sooner.real) / (np.abs(then) + _ROUNDING_M)
    return bool((touches & (closing_mps > allowed_mps)).any())


def slowed(base: Base, scene: Scene, command: Pair) -> Pair:
    """Return a command slowed along its arc, until the robot can stop within the free way."""
    mps, radps = command
    ahead_s = scene.lookahead_s
    at_once = free_share(base, scene, (0.0, 0.0), (mps * ahead_s, radps * ahead_s), _FIRST_SAMPLES)
    stopped_s = ahead_s + max(braking_s(base, command)) / 2
    later = free_share(base, scene, scene.in_flight, (mps * stopped_s, radps * stopped_s), _SAMPLES)
    share = min(at_once, later)

    # In a long stop each part brakes by itself, from the present velocity if that is faster.
    top_mps = scene.velocity[0] if abs(scene.velocity[0]) > abs(mps) else mps
    top_radps = scene.velocity[1] if abs(scene.velocity[1]) > abs(radps) else radps
    linear_s, angular_s = braking_s(base, (top_mps, top_radps))
    if max(linear_s, angular_s) > _LONG_STOP_S:
        coasting = top_mps * (ahead_s + linear_s / 2), top_radps * (ahead_s + angular_s / 2)
        share = min(share, free_share(base, scene, scene.in_flight, coasting, 2 * _SAMPLES))
    return mps * share, radps * share


def free_share(base: Base, scene: Scene, start: Pair, arc: Pair, samples: int) -> float:
    """Return the share of an arc that the body may drive, once it has driven the arc `start`."""
    share = share_short_of(base, scene.returns, scene.margin_m, start, arc, samples)
    # Driving straight ahead is the only way to see more, so unseen ground never stops it.
    if not len(scene.unseen) or (base.sees_ahead and arc[0] > 0 and arc[1] == 0):
        return share
    return min(share, share_short_of(base, scene.unseen, 0.0, start, arc, samples))


def share_short_of(
    base: Base, points: Array, margin_m: float, start: Pair, arc: Pair, samples: int
) -> float:
    """Return the share of such an arc after which some point comes within the margin."""
    points = seen_after(points, start[0], start[1])
    gaps_m = gaps_to(base.outline, points)
    in_reach = np.flatnonzero(gaps_m < margin_m + sweep_of(base, arc))
    if not len(in_reach):
        return 1.0
    # Where it is already too near, it may go on as long as it gets no nearer.
    allowed_m = np.minimum(gaps_m[in_reach], margin_m)
    spares_m = spares_along(base.outline, points[in_reach], allowed_m, arc, samples)
    last_spare_m = 0.0
    for sample, spare_m in enumerate(spares_m):
        if spare_m < -_ROUNDING_M:
            return (sample - spare_m / (spare_m - last_spare_m)) / (samples - 1)
        last_spare_m = max(spare_m, 0.0)
    return 1.0


def spares_along(
    outline: Outline, points: Array, allowed_m: Array, arc: Pair, samples: int
) -> Array:
    """Return by how little the points are beyond their allowed gaps, at even steps along an arc."""
    shares = [sample / (samples - 1) for sample in range(samples)]
    ends = np.array([arc_end(share * arc[0], share * arc[1]) for share in shares])
    seen = (points - ends[:, :1]) * ends[:, 1:].conjugate()
    return (gaps_to(outline, seen) - allowed_m).min(axis=1)
