"""Fits the built-in simulator's motion model to a bag's commands and odometry."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from ddpg_nav.bags.timeline import Timeline, held
from ddpg_nav.common import Array
from ddpg_nav.config.robot import Response, Robot
from ddpg_nav.sim.simulator import velocities_for

_TICK_S = 0.01
_WINDOW_S = 240.0  # Of a long bag, the liveliest stretch is enough.
_COMPARED_OVER_S = 0.15
_LONGEST_DELAY_S = 1.0
_FAST_WHEELS_MPS = 100.0
# Delay, time constant, linear and angular gain, and the logarithms of the two accelerations.
_BOUNDS = np.array([(0, 0.002, 0.2, 0.2, -3, -2), (_LONGEST_DELAY_S, 2, 2, 2, 5, 7)])


class PoorBagError(Exception):
    """Says why a bag cannot be fitted."""


@dataclass(frozen=True)
class Fit:
    robot: Robot  # The profile, with its response fitted.
    fitted_gains: tuple[bool, bool]  # A gain that the bag never exercised is left as it was.
    explained: float
    times_s: Array
    recorded_path: Array
    profile_path: Array
    fitted_path: Array

    def summary(self) -> dict[str, Any]:
        response = self.robot.response
        return {
            "delay_s": response.delay_s,
            "time_constant_s": response.time_constant_s,
            "linear_gain": response.linear_gain if self.fitted_gains[0] else None,
            "angular_gain": response.angular_gain if self.fitted_gains[1] else None,
            "explained": self.explained,
            "window_s": [float(self.times_s[0]), float(self.times_s[-1])],
        }


def _with(robot: Robot, values: Array) -> Robot:
    response = Response(**dict(zip(Response.model_fields, values[:4].tolist(), strict=True)))
    linear, angular = np.exp(values[4:]).tolist()
    return robot.model_copy(
        update={"response": response, "linear_accel_mps2": linear, "angular_accel_radps2": angular}
    )


def _liveliest(timeline: Timeline, scale: Array) -> tuple[float, float, Array]:
    """The start and end of the window, and how much each command changes in it, in top speeds."""
    track, times_s = timeline.track, timeline.command_times_s
    changes = np.minimum(
        np.abs(np.diff(timeline.commands, axis=0, prepend=timeline.commands[:1])) / scale, 1
    )
    changes[(times_s < track.times_s[0]) | (times_s > track.times_s[-1])] = 0
    so_far, ends = np.cumsum(changes, axis=0), np.searchsorted(times_s, times_s + _WINDOW_S) - 1
    first = int(np.argmax((so_far[ends] - so_far).sum(axis=1)))
    start_s = max(times_s[first], track.times_s[0])
    return start_s, min(start_s + _WINDOW_S, track.times_s[-1]), so_far[ends[first]] - so_far[first]


class _Model:
    def __init__(
        self, timeline: Timeline, start_s: float, end_s: float, command_timeout_s: float
    ) -> None:
        # It starts early, so that it has caught up with the robot by the window's start.
        self.ticks_s = np.arange(start_s - 2 * _LONGEST_DELAY_S, end_s + _TICK_S, _TICK_S)
        middles_s, sent_s = self.ticks_s + _TICK_S / 2, timeline.command_times_s
        self._commands = held(sent_s, timeline.commands, middles_s, 0.0)
        self._commands[middles_s - held(sent_s, sent_s, middles_s, 0.0) > command_timeout_s] = 0

    def travel(self, robot: Robot) -> Array:
        """Distance and heading at the start of each tick."""
        delayed_s = self.ticks_s - robot.response.delay_s
        commands = np.column_stack(
            [np.interp(delayed_s, self.ticks_s, axis) for axis in self._commands.T]
        )
        steps = velocities_for(robot, commands, _TICK_S) * _TICK_S
        return np.cumsum(steps, axis=0) - steps

    def path(self, robot: Robot, times_s: Array, start: Array) -> Array:
        distance, heading = self.travel(robot).T
        heading = heading + start[2] - np.interp(times_s[0], self.ticks_s, heading)
        place = np.cumsum(np.diff(distance, prepend=0) * np.exp(1j * heading))
        at = np.interp(times_s, self.ticks_s, place)
        return start[:2] + np.column_stack([(at - at[0]).real, (at - at[0]).imag])


def fit_response(timeline: Timeline, robot: Robot) -> Fit:
    track, scale = timeline.track, np.array([robot.max_linear_mps, robot.max_angular_radps])
    if len(track) < 2 or len(timeline.commands) < 2:
        raise PoorBagError("it needs both commands and odometry")
    start_s, end_s, liveliness = _liveliest(timeline, scale)
    window = track.between(start_s, end_s)
    times_s, poses = track.times_s[window], track.poses[window]
    if len(times_s) < 30 or liveliness.sum() < 1.5:
        raise PoorBagError("the commands hardly change. Record a minute of starts, stops and turns")
    interval_s = float(np.median(np.diff(times_s)))
    if not 0 < interval_s <= 0.25:
        raise PoorBagError("the odometry is too slow to time the response")

    # Speeds come from poses: the twist in odometry is often filtered, late or wrong.
    apart = max(round(_COMPARED_OVER_S / interval_s), 1)
    spans_s = np.maximum(times_s[apart:] - times_s[:-apart], 1e-3)
    moves, middle = poses[apart:] - poses[:-apart], (poses[apart:, 2] + poses[:-apart, 2]) / 2
    chords = moves[:, 0] * np.cos(middle) + moves[:, 1] * np.sin(middle)
    driven = (
        np.column_stack([chords / np.sinc(np.clip(moves[:, 2], -2, 2) / (2 * np.pi)), moves[:, 2]])
        / spans_s[:, None]
        / scale
    )
    usable = (np.abs(driven) < 10).all(axis=1) & (
        times_s[:-apart] > timeline.command_times_s[0] + 0.5
    )
    if usable.sum() < 20 or np.abs(driven[usable]).max() < 0.05:
        raise PoorBagError("the robot does not move when it is told to")
    model = _Model(timeline, start_s, end_s, 0.5 if robot.name == "turtlebot4" else np.inf)

    def errors(values: Array, base: Robot) -> Array:
        travel = np.column_stack(
            [
                np.interp(times_s, model.ticks_s, axis)
                for axis in model.travel(_with(base, values)).T
            ]
        )
        return ((travel[apart:] - travel[:-apart]) / spans_s[:, None] / scale - driven)[
            usable
        ].ravel()

    # The profile's wheel and acceleration limits may not be this robot's, so it tries without too.
    unclipped = robot.model_copy(update={"max_wheel_mps": _FAST_WHEELS_MPS})
    limited = np.log([robot.linear_accel_mps2, robot.angular_accel_radps2])
    attempts = []
    for base, accelerations in itertools.product(
        (robot, unclipped), (limited, _BOUNDS[1, 4:] - 0.5)
    ):
        guesses = [
            np.clip([delay_s, 0.05, 1, 1, *accelerations], *_BOUNDS)
            for delay_s in np.arange(0.02, 0.9, 0.08)
        ]
        guess = min(guesses, key=lambda values: np.abs(errors(values, base)).sum())
        found = least_squares(
            errors,
            guess,
            bounds=_BOUNDS,
            loss="soft_l1",
            f_scale=0.05,
            x_scale=[0.1, 0.1, 0.3, 0.3, 2, 2],
            args=(base,),
            max_nfev=40,
        )
        attempts.append((found.cost * (1 if base is robot else 1.05), found, base))
    _, found, base = min(attempts, key=lambda attempt: attempt[0])

    explained = float(
        1 - np.sum(found.fun**2) / np.sum((driven[usable] - driven[usable].mean(axis=0)) ** 2)
    )
    exercised = (
        np.abs(held(timeline.command_times_s, timeline.commands, times_s, 0.0) / scale).mean(axis=0)
        > 0.01
    )
    values = found.x.copy()
    values[2:4] = np.where(
        exercised, values[2:4], (robot.response.linear_gain, robot.response.angular_gain)
    )
    values[4:] = np.where(exercised, values[4:], limited)
    if (
        not explained > 0.6
        or values[0] > 0.95 * _LONGEST_DELAY_S
        or not np.all((values[2:4] > 0.21) & (values[2:4] < 1.99))
    ):
        raise PoorBagError(
            f"the motion does not follow the commands ({max(explained, 0):.0%} explained)"
        )
    fitted = _with(base, values.round(4))
    return Fit(
        fitted,
        (bool(exercised[0]), bool(exercised[1])),
        explained,
        times_s,
        poses[:, :2],
        model.path(robot, times_s, poses[0]),
        model.path(fitted, times_s, poses[0]),
    )
