"""Fits the built-in simulator's motion model to a bag's commands and odometry."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.optimize import least_squares

from ddpg_nav.bags.dead_band import find_dead_band
from ddpg_nav.bags.timeline import Drive, latest
from ddpg_nav.config.robot import Response, Robot
from ddpg_nav.sim.simulator import velocities_for
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import frame_origin, pose_in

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
_OTHER_WHEELS_PENALTY = 1.05  # The profile's wheel limit stays unless another fits clearly better.
_OTHER_BRAKING_PENALTY = 1.25  # So does its braking.
_LOADED_FACTOR = 8  # One guess is that the accelerations are this many times lower.
_DELAY_GUESSES_S = np.arange(0.02, 0.9, 0.08)  # The cost has local minima along the delay.
_RESPONSE = ("delay_s", "time_constant_s", "linear_gain", "angular_gain")
_DEAD_BAND = ("dead_band_mps", "dead_band_radps")
_ACCELERATIONS = ("linear_accel_mps2", "angular_accel_radps2")
_DECELERATIONS = ("linear_decel_mps2", "angular_decel_radps2", "reverse_decel_mps2")
# The parameters are the response, and then the logarithms of the accelerations and decelerations.
# The decelerations are left off the end until the last fit.
_GAINS, _LOG_ACCELERATIONS = slice(2, 4), slice(4, 6)
_LOWEST = np.array([0, 0.002, 0.2, 0.2, -3, -2, -3, -2, -3])
_HIGHEST = np.array([_LONGEST_DELAY_S, 2, 2, 2, 5, 7, 5, 7, 5])
_TYPICAL_CHANGE = np.array([0.1, 0.1, 0.3, 0.3, 2, 2, 2, 2, 2])


class PoorBagError(Exception):
    """Says why a bag cannot be fitted."""


class Fit(NamedTuple):
    """A fitted profile, with the drive and the model that show how well it fits."""

    robot: Robot
    measured: dict[str, float]  # What the bag showed. The other keys are as they were.
    explained: float  # The share of the speeds' variance.
    motion: "_Motion"
    model: "_Model"

    def summary(self) -> dict[str, Any]:
        """Return the fit's entry in `summary.json`."""
        response = {name: self.measured.get(name) for name in _RESPONSE + _DEAD_BAND}
        window_s = self.motion.times_s[[0, -1]].tolist()
        return response | {"explained": self.explained, "window_s": window_s}


def changed(robot: Robot, values: Mapping[str, float]) -> Robot:
    """Return a profile with other values, which are named as in it or in its response."""
    response = {name: value for name, value in values.items() if name in Response.model_fields}
    others = {name: value for name, value in values.items() if name not in response}
    return robot.model_copy(
        update={**others, "response": robot.response.model_copy(update=response)}
    )


def _named(parameters: Array) -> dict[str, float]:
    values = np.r_[parameters[: len(_RESPONSE)], np.exp(parameters[len(_RESPONSE) :])].tolist()
    return dict(zip(_RESPONSE + _ACCELERATIONS + _DECELERATIONS, values, strict=False))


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
        origin_before = frame_origin(poses[index], poses[index - 1])
        poses[index:] = pose_in(origin_before, poses[index:])
    return poses


class _Motion:
    """The poses in the liveliest window of a drive, and the velocities between them."""

    def __init__(self, drive: Drive, top_speeds: Array) -> None:
        start_s, end_s, change = _liveliest(drive, top_speeds)
        track, window = drive.track, drive.track.between(start_s, end_s)
        self.times_s, self.top_speeds = track.times_s[window], top_speeds
        self.poses = _stitched(track.poses[window], track.jumps[window])
        if len(self.times_s) < _FEWEST_POSES or change.sum() < _LEAST_CHANGE:
            raise PoorBagError(
                "the commands hardly change. Record a minute of starts, stops and turns"
            )
        interval_s = float(np.median(np.diff(self.times_s)))
        if not 0 < interval_s <= _SLOWEST_ODOMETRY_S:
            raise PoorBagError("the odometry is too slow to time the response")
        apart = max(round(_COMPARED_OVER_S / interval_s), 1)
        from_s, to_s = self.times_s[:-apart], self.times_s[apart:]
        speeds = track.velocities_over(from_s, to_s)
        usable = (np.abs(speeds) < _IMPOSSIBLE_MOTION * top_speeds).all(axis=1)
        usable &= (from_s > drive.command_times_s[0] + _SETTLING_S) & (to_s > from_s)
        self.from_s, self.to_s, self.speeds = from_s[usable], to_s[usable], speeds[usable]
        if usable.sum() < _FEWEST_SPEEDS or np.abs(self.speeds / top_speeds).max() < _LEAST_MOTION:
            raise PoorBagError("the robot does not move when it is told to")


class _Model:
    """The simulator's wheels, given the commands, on a base that holds each for `timeout_s`."""

    def __init__(self, drive: Drive, motion: _Motion, timeout_s: float) -> None:
        self._motion, (start_s, end_s) = motion, motion.times_s[[0, -1]]
        # It starts early, so that it has caught up with the robot by the window's start.
        self._ticks_s = np.arange(start_s - 2 * _LONGEST_DELAY_S, end_s + _TICK_S, _TICK_S)
        sent_s, at_s = drive.command_times_s, self._ticks_s + _TICK_S / 2
        self.commands = latest(sent_s, drive.commands, at_s, before=0.0)
        self.commands[at_s - latest(sent_s, sent_s, at_s) > timeout_s] = 0

    def _travel(self, robot: Robot) -> Array:
        """Return the distance and heading at the start of each tick."""
        ticks, share = divmod(robot.response.delay_s / _TICK_S, 1)
        obeyed = self.commands * (np.abs(self.commands) >= robot.response.dead_band)
        late = np.concatenate([np.zeros((int(ticks) + 1, 2)), obeyed])
        count = len(self.commands)
        commands = share * late[:count] + (1 - share) * late[1 : count + 1]
        steps = velocities_for(robot, commands, _TICK_S) * _TICK_S
        return np.cumsum(steps, axis=0) - steps

    def speeds(self, robot: Robot) -> Array:
        """Return the mean velocities over the same spans as the motion has."""
        from_s, to_s = self._motion.from_s, self._motion.to_s
        moves = [
            np.interp(to_s, self._ticks_s, axis) - np.interp(from_s, self._ticks_s, axis)
            for axis in np.ascontiguousarray(self._travel(robot).T)
        ]
        return np.transpose(moves / (to_s - from_s))

    def errors(self, robot: Robot) -> Array:
        """Return how far those are from the motion's, as shares of the top speeds."""
        return ((self.speeds(robot) - self._motion.speeds) / self._motion.top_speeds).ravel()

    def largest_commands(self, robot: Robot) -> Array:
        """Return the size of the largest commands that still act on each span of the motion."""
        response, to_s = robot.response, self._motion.to_s
        acting_s = np.median(to_s - self._motion.from_s) + 3 * response.time_constant_s + _BRAKING_S
        ticks = round(acting_s / _TICK_S)
        largest = maximum_filter1d(np.abs(self.commands), ticks, axis=0, origin=(ticks - 1) // 2)
        return largest[np.searchsorted(self._ticks_s[:-1], to_s - response.delay_s)]

    def path(self, robot: Robot) -> Array:
        """Return x and y at the times of the motion's poses, from the first of those poses."""
        times_s, start = self._motion.times_s, self._motion.poses[0]
        distance, heading = self._travel(robot).T
        heading = heading + start[2] - np.interp(times_s[0], self._ticks_s, heading)
        place = np.cumsum(np.diff(distance, prepend=0) * np.exp(1j * heading))
        at = np.interp(times_s, self._ticks_s, place)
        return start[:2] + np.column_stack([(at - at[0]).real, (at - at[0]).imag])


class _Attempt(NamedTuple):
    cost: float
    values: Array  # The parameters.
    base: Robot
    model: _Model


def _attempt(model: _Model, base: Robot, log_limits: Array) -> _Attempt:
    return _fit_from(
        model, base, [np.r_[each, 0.05, 1, 1, log_limits] for each in _DELAY_GUESSES_S]
    )


def _fit_from(model: _Model, base: Robot, guesses: list[Array]) -> _Attempt:
    """Fit the parameters, starting from the best of these guesses at them."""
    count = len(guesses[0])
    lowest, highest = _LOWEST[:count], _HIGHEST[:count]

    def errors(values: Array) -> Array:
        return model.errors(changed(base, _named(values)))

    found = least_squares(
        errors,
        min(np.clip(guesses, lowest, highest), key=lambda values: np.abs(errors(values)).sum()),
        bounds=(lowest, highest),
        loss="soft_l1",
        f_scale=0.05,
        x_scale=_TYPICAL_CHANGE[:count],
        ftol=1e-4,
        max_nfev=40,
    )
    return _Attempt(found.cost, found.x, base, model)


def _best_attempt(models: list[_Model], robot: Robot, dead_band: Array) -> _Attempt:
    """The profile's limits may not be this robot's, so it also tries without each of them."""
    robot = changed(robot, dict(zip(_DEAD_BAND, dead_band, strict=True)))
    bases = [robot]
    wheel_mps = float((np.abs(models[0].commands) @ (1, robot.wheel_separation_m / 2)).max())
    if wheel_mps > 1.01 * robot.max_wheel_mps:
        bases.append(changed(robot, {"max_wheel_mps": round(wheel_mps, 3)}))
    # A limit that is never reached has no gradient, so a loaded robot's needs a start of its own.
    own = np.log([robot.linear_accel_mps2, robot.angular_accel_radps2])
    accelerations = own, _HIGHEST[_LOG_ACCELERATIONS] - 0.5, own - np.log(_LOADED_FACTOR)
    attempts = [_attempt(*each) for each in itertools.product(models, bases, accelerations)]
    return min(attempts, key=lambda a: a.cost * (1 if a.base is robot else _OTHER_WHEELS_PENALTY))


def _with_braking(best: _Attempt) -> _Attempt:
    """Fit the decelerations too, and keep them if that fits clearly better."""
    accelerations = best.values[_LOG_ACCELERATIONS]
    # A limit that is never reached has no gradient, so each of the two kinds also starts low.
    lower = accelerations - np.log(_LOADED_FACTOR)
    starts = itertools.product((accelerations, lower), repeat=2)
    attempts = [_attempt(best.model, best.base, np.r_[up, down, down[0]]) for up, down in starts]
    # A fit that began far away may stop short, so the best one starts again from its own limits.
    limits = min(attempts, key=lambda each: each.cost).values[len(_RESPONSE) :]
    attempts.append(_attempt(best.model, best.base, limits))
    braking = min(attempts, key=lambda each: each.cost)
    # The fit without them may have stopped short too, so it also starts from what that one found.
    again = _fit_from(best.model, best.base, [braking.values[: len(best.values)]])
    best = min(best, again, key=lambda each: each.cost)
    return braking if braking.cost * _OTHER_BRAKING_PENALTY < best.cost else best


def fit_response(drive: Drive, robot: Robot) -> Fit:
    """Fit the response, the accelerations and the braking, or raise `PoorBagError`."""
    if len(drive.track) < 2 or len(drive.commands) < 2:
        raise PoorBagError("it needs both commands and odometry")
    top_speeds = np.array([robot.max_linear_mps, robot.max_angular_radps])
    motion = _Motion(drive, top_speeds)
    models = [_Model(drive, motion, timeout_s) for timeout_s in (np.inf, _BASE_TIMEOUT_S)]
    if np.array_equal(models[0].commands, models[1].commands):
        models.pop()

    # Fit with no dead band, see which commands were ignored, and fit again without those.
    best = _best_attempt(models, robot, np.zeros(2))
    fitted = changed(best.base, _named(best.values))
    sizes, expected = best.model.largest_commands(fitted), best.model.speeds(fitted)
    dead_band = find_dead_band(motion.to_s, sizes, expected, motion.speeds, top_speeds)
    if dead_band.any():
        best = min(best, _best_attempt(models, robot, dead_band), key=lambda each: each.cost)
    _, values, base, model = _with_braking(best)

    # What the bag never exercised is left as it was.
    exercised = np.abs(model.commands / top_speeds).mean(axis=0) > _LEAST_USE
    reversed_ = np.maximum(-model.commands[:, 0], 0).mean() > _LEAST_USE * top_speeds[0]
    is_used = [True, True, *exercised, *exercised, *exercised, reversed_]  # For each parameter.
    measured = dict(itertools.compress(_named(values).items(), is_used))
    varied = np.sum(((motion.speeds - motion.speeds.mean(axis=0)) / top_speeds) ** 2)
    explained = float(1 - np.sum(model.errors(changed(base, measured)) ** 2) / max(varied, 1e-9))
    gain_margins = np.minimum(values[_GAINS] - _LOWEST[_GAINS], _HIGHEST[_GAINS] - values[_GAINS])
    at_a_bound = values[0] > 0.95 * _LONGEST_DELAY_S or np.any(exercised & (gain_margins < 0.01))
    if at_a_bound or not explained > _LEAST_EXPLAINED:
        raise PoorBagError(
            f"the motion does not follow the commands ({max(explained, 0):.0%} explained)"
        )
    measured |= {name: edge for name, edge in zip(_DEAD_BAND, dead_band, strict=True) if edge}
    # People read and edit the profile, so its values are rounded.
    measured = {name: round(float(value), 3) for name, value in measured.items()}
    fitted = changed(robot, measured | {"max_wheel_mps": base.max_wheel_mps})
    return Fit(fitted, measured, explained, motion, model)
