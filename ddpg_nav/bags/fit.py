"""Fits the built-in simulator's motion model to a bag's commands and odometry."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.optimize import least_squares

from ddpg_nav.bags.dead_band import find_dead_band
from ddpg_nav.bags.timeline import Drive, forward_distances
from ddpg_nav.config.robot import Response, Robot
from ddpg_nav.sim.simulator import velocities_for
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import from_local, to_local

_TICK_S = 0.01  # The model's time step.
_WINDOW_S = 240.0  # Of a long bag, the liveliest stretch is enough.
_COMPARED_OVER_S = 0.15  # Speeds are means over this long, which evens out the poses' noise.
_SLOWEST_ODOMETRY_S = 0.25
_LONGEST_DELAY_S = 1.0
_SETTLING_S = 0.5  # What was commanded before the recording began is unknown.
_BASE_TIMEOUT_S = 0.5  # When commands stop, many bases hold the last for this long, not for ever.
_BRAKING_S = 0.15  # A command acts this much longer than the response time alone says.
_FEWEST_POSES = 30
_FEWEST_SPEEDS = 20
_LEAST_CHANGE = 1.5  # The commands' changes must add up to this many top speeds.
_LEAST_MOTION = 0.05  # The share of its top speed that the robot must reach.
_IMPOSSIBLE_MOTION = 10  # This many top speeds is an error of the odometry.
_LEAST_USE = 0.01  # A gain is fitted if its mean command is this share of the top speed.
_LEAST_EXPLAINED = 0.6  # Of the variance of the speeds.
_OTHER_WHEELS_PENALTY = (
    1.05  # The profile's wheel limit is kept unless another fits clearly better.
)
_ACCELERATIONS = ("linear_accel_mps2", "angular_accel_radps2")
_DECELERATIONS = ("linear_decel_mps2", "angular_decel_radps2", "reverse_decel_mps2")
# The parameters are the delay, the time constant, two gains, and the logarithms of those limits.
# The decelerations are left off the end until the last fit.
_GAINS, _LOG_ACCELERATIONS = slice(2, 4), slice(4, 6)
_LOWEST = np.array([0, 0.002, 0.2, 0.2, -3, -2, -3, -2, -3])
_HIGHEST = np.array([_LONGEST_DELAY_S, 2, 2, 2, 5, 7, 5, 7, 5])
_TYPICAL_CHANGE = np.array([0.1, 0.1, 0.3, 0.3, 2, 2, 2, 2, 2])
_OTHER_BRAKING_PENALTY = 1.25  # The profile's braking is kept unless another fits clearly better.
_LOADED_FACTOR = 8  # One guess is that the accelerations are this many times lower.
_DELAY_GUESSES_S = np.arange(0.02, 0.9, 0.08)  # The cost has local minima along the delay.


class PoorBagError(Exception):
    """Says why a bag cannot be fitted."""


@dataclass(frozen=True)
class Fit:
    """A fitted response, with paths of shape (poses, 2) and speeds to show how well it fits."""

    robot: Robot  # The profile, with its response fitted.
    fitted_gains: tuple[bool, bool]  # A gain that the bag never exercised is left as it was.
    dead_band: Array  # In m/s and rad/s. Zero where the bag shows none, which leaves it as it was.
    explained: float  # The share of the speeds' variance.
    times_s: Array
    recorded_path: Array
    profile_path: Array
    fitted_path: Array
    speed_times_s: Array
    recorded_speeds: Array
    fitted_speeds: Array

    def summary(self) -> dict[str, Any]:
        """Return the fit's entry in `summary.json`."""
        response = self.robot.response
        return {
            "delay_s": response.delay_s,
            "time_constant_s": response.time_constant_s,
            "linear_gain": response.linear_gain if self.fitted_gains[0] else None,
            "angular_gain": response.angular_gain if self.fitted_gains[1] else None,
            "dead_band_mps": response.dead_band_mps if self.dead_band[0] else None,
            "dead_band_radps": response.dead_band_radps if self.dead_band[1] else None,
            "explained": self.explained,
            "window_s": [float(self.times_s[0]), float(self.times_s[-1])],
        }


def _with_parameters(robot: Robot, values: Array) -> Robot:
    delay_s, time_constant_s, linear_gain, angular_gain = values[:4].tolist()
    response = robot.response.model_copy(
        update={
            "delay_s": delay_s,
            "time_constant_s": time_constant_s,
            "linear_gain": linear_gain,
            "angular_gain": angular_gain,
        }
    )
    limits = zip(_ACCELERATIONS + _DECELERATIONS, np.exp(values[4:]).tolist(), strict=False)
    return robot.model_copy(update={"response": response, **dict(limits)})


def _liveliest(drive: Drive, scale: Array) -> tuple[float, float, Array]:
    """Return the window in which commands change most, and by how many top speeds each does."""
    track, times_s = drive.track, drive.command_times_s
    steps = np.diff(drive.commands, axis=0, prepend=drive.commands[:1])
    changes = np.minimum(np.abs(steps) / scale, 1)
    changes[(times_s < track.times_s[0]) | (times_s > track.times_s[-1])] = 0
    so_far = np.cumsum(changes, axis=0)
    ends = np.searchsorted(times_s, times_s + _WINDOW_S) - 1
    first = int(np.argmax((so_far[ends] - so_far).sum(axis=1)))
    start_s = max(times_s[first], track.times_s[0])
    return start_s, min(start_s + _WINDOW_S, track.times_s[-1]), so_far[ends[first]] - so_far[first]


def _stitched(poses: Array, jumps: Array) -> Array:
    """Return the poses, as if the robot had gone on from where it was before each jump."""
    poses = poses.copy()
    for index in np.flatnonzero(jumps[1:]) + 1:
        before, after = poses[index - 1], poses[index].copy()
        poses[index:, :2] = from_local(before, to_local(after, poses[index:, :2]))
        poses[index:, 2] += before[2] - after[2]
    return poses


class _Motion:
    """Velocities between poses a moment apart: the twist in odometry is often filtered or wrong."""

    def __init__(self, drive: Drive, window: slice, top_speeds: Array) -> None:
        times_s, poses = drive.track.times_s[window], drive.track.poses[window]
        jumps_so_far = np.cumsum(drive.track.jumps[window])
        interval_s = float(np.median(np.diff(times_s)))
        if not 0 < interval_s <= _SLOWEST_ODOMETRY_S:
            raise PoorBagError("the odometry is too slow to time the response")
        apart = max(round(_COMPARED_OVER_S / interval_s), 1)
        turns = poses[apart:, 2] - poses[:-apart, 2]
        chords = forward_distances(poses[:-apart], poses[apart:])
        arcs = chords / np.sinc(np.clip(turns, -2, 2) / (2 * np.pi))
        spans_s = np.maximum(times_s[apart:] - times_s[:-apart], 1e-3)[:, None]
        speeds = np.column_stack([arcs, turns]) / spans_s
        usable = (np.abs(speeds) < _IMPOSSIBLE_MOTION * top_speeds).all(axis=1)
        usable &= jumps_so_far[apart:] == jumps_so_far[:-apart]
        usable &= times_s[:-apart] > drive.command_times_s[0] + _SETTLING_S
        shares = np.abs(speeds[usable] / top_speeds)
        if len(shares) < _FEWEST_SPEEDS or shares.max() < _LEAST_MOTION:
            raise PoorBagError("the robot does not move when it is told to")
        self.start_s, self.end_s = times_s[0], times_s[-1]
        self.from_s, self.to_s = times_s[:-apart][usable], times_s[apart:][usable]
        self.spans_s, self.speeds = spans_s[usable], speeds[usable]


class _Model:
    """The simulator's wheels, given the bag's commands."""

    def __init__(self, drive: Drive, start_s: float, end_s: float, timeout_s: float) -> None:
        # It starts early, so that it has caught up with the robot by the window's start.
        self._ticks_s = np.arange(start_s - 2 * _LONGEST_DELAY_S, end_s + _TICK_S, _TICK_S)
        self.commands = drive.commands_at(self._ticks_s + _TICK_S / 2, timeout_s)

    def _travel(self, robot: Robot) -> Array:
        """Return the distance and heading at the start of each tick."""
        ticks, share = divmod(robot.response.delay_s / _TICK_S, 1)
        obeyed = self.commands * (np.abs(self.commands) >= robot.response.dead_band)
        late = np.concatenate([np.zeros((int(ticks) + 1, 2)), obeyed])
        count = len(self.commands)
        commands = share * late[:count] + (1 - share) * late[1 : count + 1]
        steps = velocities_for(robot, commands, _TICK_S) * _TICK_S
        return np.cumsum(steps, axis=0) - steps

    def speeds(self, robot: Robot, motion: _Motion) -> Array:
        """Return the mean velocities over the same spans as `motion` has."""
        moves = [
            np.interp(motion.to_s, self._ticks_s, axis)
            - np.interp(motion.from_s, self._ticks_s, axis)
            for axis in np.ascontiguousarray(self._travel(robot).T)
        ]
        return np.column_stack(moves) / motion.spans_s

    def largest_commands(self, robot: Robot, motion: _Motion) -> Array:
        """Return the size of the largest commands that still act on each span of `motion`."""
        response = robot.response
        acting_s = float(np.median(motion.spans_s)) + 3 * response.time_constant_s + _BRAKING_S
        ticks = round(acting_s / _TICK_S)
        largest = maximum_filter1d(np.abs(self.commands), ticks, axis=0, origin=(ticks - 1) // 2)
        return largest[np.searchsorted(self._ticks_s[:-1], motion.to_s - response.delay_s)]

    def path(self, robot: Robot, times_s: Array, start: Array) -> Array:
        """Return x and y at these times, from the pose `start` at the first of them."""
        distance, heading = self._travel(robot).T
        heading = heading + start[2] - np.interp(times_s[0], self._ticks_s, heading)
        place = np.cumsum(np.diff(distance, prepend=0) * np.exp(1j * heading))
        at = np.interp(times_s, self._ticks_s, place)
        return start[:2] + np.column_stack([(at - at[0]).real, (at - at[0]).imag])


class _Attempt(NamedTuple):
    cost: float
    values: Array
    base: Robot
    model: _Model


def _top_speeds(robot: Robot) -> Array:
    return np.array([robot.max_linear_mps, robot.max_angular_radps])


def _log_accelerations(robot: Robot) -> Array:
    return np.log([robot.linear_accel_mps2, robot.angular_accel_radps2])


def _attempt(motion: _Motion, model: _Model, base: Robot, log_limits: Array) -> _Attempt:
    lowest, highest, typical = np.array([_LOWEST, _HIGHEST, _TYPICAL_CHANGE])[
        :, : 4 + len(log_limits)
    ]

    def errors(values: Array) -> Array:
        speeds = model.speeds(_with_parameters(base, values), motion)
        return ((speeds - motion.speeds) / _top_speeds(base)).ravel()

    guesses = [
        np.clip([delay_s, 0.05, 1, 1, *log_limits], lowest, highest) for delay_s in _DELAY_GUESSES_S
    ]
    found = least_squares(
        errors,
        min(guesses, key=lambda values: np.abs(errors(values)).sum()),
        bounds=(lowest, highest),
        loss="soft_l1",
        f_scale=0.05,
        x_scale=typical,
        ftol=1e-4,
        max_nfev=40,
    )
    return _Attempt(found.cost, found.x, base, model)


def _best_attempt(drive: Drive, motion: _Motion, robot: Robot) -> _Attempt:
    """The profile's limits may not be this robot's, so it also tries without each of them."""
    span_s = motion.start_s, motion.end_s
    models = [_Model(drive, *span_s, timeout_s) for timeout_s in (np.inf, _BASE_TIMEOUT_S)]
    if np.array_equal(models[0].commands, models[1].commands):
        models.pop()
    bases = [robot]
    wheel_mps = float((np.abs(models[0].commands) @ (1, robot.wheel_separation_m / 2)).max())
    if wheel_mps > 1.01 * robot.max_wheel_mps:
        bases.append(robot.model_copy(update={"max_wheel_mps": round(wheel_mps, 3)}))
    # A limit that is never reached has no gradient, so a loaded robot's needs a start of its own.
    own = _log_accelerations(robot)
    accelerations = own, _HIGHEST[_LOG_ACCELERATIONS] - 0.5, own - np.log(_LOADED_FACTOR)
    attempts = [_attempt(motion, *each) for each in itertools.product(models, bases, accelerations)]
    return min(attempts, key=lambda a: a.cost * (1 if a.base is robot else _OTHER_WHEELS_PENALTY))


def _with_dead_band(robot: Robot, dead_band: Array) -> Robot:
    values = dict(zip(("dead_band_mps", "dead_band_radps"), dead_band.tolist(), strict=True))
    return robot.model_copy(update={"response": robot.response.model_copy(update=values)})


def _fit_with_dead_band(drive: Drive, motion: _Motion, robot: Robot) -> tuple[_Attempt, Array]:
    """Fit with no dead band, see which commands were ignored, and fit again without those."""
    best = _best_attempt(drive, motion, _with_dead_band(robot, np.zeros(2)))
    fitted = _with_parameters(best.base, best.values)
    sizes, expected = best.model.largest_commands(fitted, motion), best.model.speeds(fitted, motion)
    dead_band = find_dead_band(motion.to_s, sizes, expected, motion.speeds, _top_speeds(robot))
    if dead_band.any():
        again = _best_attempt(drive, motion, _with_dead_band(robot, dead_band))
        best = min(best, again, key=lambda attempt: attempt.cost)
    return best, dead_band


def _with_braking(best: _Attempt, motion: _Motion) -> _Attempt:
    """Fit the decelerations too, and keep them if that fits clearly better."""
    accelerations = best.values[_LOG_ACCELERATIONS]
    # A limit that is never reached has no gradient, so each of the two kinds also starts low.
    lower = accelerations - np.log(_LOADED_FACTOR)
    starts = (accelerations, accelerations), (lower, accelerations), (accelerations, lower)
    attempts = [
        _attempt(motion, best.model, best.base, np.r_[up, down, down[0]]) for up, down in starts
    ]
    return min(best, *attempts, key=lambda a: a.cost * (1 if a is best else _OTHER_BRAKING_PENALTY))


def fit_response(drive: Drive, robot: Robot) -> Fit:
    """Fit the response, the accelerations and the braking, or raise `PoorBagError`."""
    track, top_speeds = drive.track, _top_speeds(robot)
    if len(track) < 2 or len(drive.commands) < 2:
        raise PoorBagError("it needs both commands and odometry")
    start_s, end_s, change = _liveliest(drive, top_speeds)
    window = track.between(start_s, end_s)
    times_s, poses = track.times_s[window], _stitched(track.poses[window], track.jumps[window])
    if len(times_s) < _FEWEST_POSES or change.sum() < _LEAST_CHANGE:
        raise PoorBagError("the commands hardly change. Record a minute of starts, stops and turns")
    motion = _Motion(drive, window, top_speeds)
    best, dead_band = _fit_with_dead_band(drive, motion, robot)
    _, values, base, model = _with_braking(best, motion)

    exercised = np.abs(model.commands / top_speeds).mean(axis=0) > _LEAST_USE
    gains = robot.response.linear_gain, robot.response.angular_gain
    values[_GAINS] = np.where(exercised, values[_GAINS], gains)
    reversed_ = np.maximum(-model.commands[:, 0], 0).mean() > _LEAST_USE * top_speeds[0]
    used = zip(_ACCELERATIONS + _DECELERATIONS, [*exercised, *exercised, reversed_], strict=True)
    kept = {name: getattr(robot, name) for name, is_used in used if not is_used}
    fitted = _with_parameters(base, values).model_copy(update=kept)
    speeds = model.speeds(fitted, motion)
    unexplained = np.sum(((speeds - motion.speeds) / top_speeds) ** 2)
    varied = np.sum(((motion.speeds - motion.speeds.mean(axis=0)) / top_speeds) ** 2)
    explained = float(1 - unexplained / max(varied, 1e-9))
    gain_margins = np.minimum(values[_GAINS] - _LOWEST[_GAINS], _HIGHEST[_GAINS] - values[_GAINS])
    at_a_bound = values[0] > 0.95 * _LONGEST_DELAY_S or np.any(exercised & (gain_margins < 0.01))
    if at_a_bound or not explained > _LEAST_EXPLAINED:
        raise PoorBagError(
            f"the motion does not follow the commands ({max(explained, 0):.0%} explained)"
        )
    kept_band = np.where(dead_band > 0, dead_band, robot.response.dead_band)
    return Fit(
        robot=_rounded(_with_dead_band(fitted, kept_band)),
        fitted_gains=(bool(exercised[0]), bool(exercised[1])),
        dead_band=dead_band,
        explained=explained,
        times_s=times_s,
        recorded_path=poses[:, :2],
        profile_path=model.path(robot, times_s, poses[0]),
        fitted_path=model.path(fitted, times_s, poses[0]),
        speed_times_s=(motion.from_s + motion.to_s) / 2,
        recorded_speeds=motion.speeds,
        fitted_speeds=speeds,
    )


def _rounded(robot: Robot) -> Robot:
    """Round the fitted values, for a profile that people read and edit."""
    response = Response(**{name: round(value, 3) for name, value in robot.response})
    limits = {name: round(getattr(robot, name), 2) for name in _ACCELERATIONS + _DECELERATIONS}
    return robot.model_copy(update={"response": response} | limits)
