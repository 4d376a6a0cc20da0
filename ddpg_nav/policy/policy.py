"""A trained actor, run with NumPy alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ddpg_nav.config.files import Section
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import ActionSettings, ObservationSettings
from ddpg_nav.navigator.goals import Goals, Status
from ddpg_nav.navigator.navigator import Navigator
from ddpg_nav.navigator.observation import observation_size
from ddpg_nav.perception.given_scans import Given, GivenScans
from ddpg_nav.perception.scan import SensorReadings
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError

LAYER_NORM_EPSILON = 1e-5  # torch's default.
_FARTHEST_M = 1e9  # Beyond any map, UTM's included.


class Layout(Section):
    """All that gives an actor's inputs and outputs their meaning."""

    robot: Robot
    observation: ObservationSettings
    action: ActionSettings
    own_observation: str = ""  # The user's name for it. It is only ever shown, never imported.
    own_observation_size: int = 0

    @property
    def observation_size(self) -> int:
        """The number of values in one observation."""
        return self.own_observation_size or observation_size(self.observation)


@dataclass(frozen=True)
class Actor:
    """Linear layers, each hidden one followed by an optional layer norm and ReLU, then tanh.

    A user's own network is an ONNX graph instead.
    """

    weights: dict[str, Array]  # `weight0`, `bias0`, perhaps `norm_weight0` and `norm_bias0`, ...

    @cached_property
    def hidden(self) -> list[int]:
        """The widths of the hidden layers."""
        layers = sum(name.startswith("weight") for name in self.weights)
        return [len(self.weights[f"bias{layer}"]) for layer in range(layers - 1)]

    @property
    def layer_norm(self) -> bool:
        """Whether the hidden layers are normalised."""
        return any(name.startswith("norm_") for name in self.weights)

    @property
    def is_own(self) -> bool:
        """Whether it is a user's own network, stored as an ONNX graph."""
        return "onnx" in self.weights

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            return onnxruntime.InferenceSession(self.weights["onnx"].tobytes(), options)
        except Exception as error:  # Its errors have no other base in common.
            raise ValueError("its ONNX graph does not load") from error

    @cached_property
    def _doubles(self) -> dict[str, Array]:
        """Sums in single precision round by the batch's size, and an episode would not repeat."""
        return {name: value.astype(float) for name, value in self.weights.items()}

    @cached_property
    def state_size(self) -> int:
        """The size of a recurrent actor's state, or 0."""
        inputs = self._session.get_inputs() if self.is_own else []
        return next((int(each.shape[1]) for each in inputs if each.name == "state"), 0)

    def acting_on(self, navigator: Navigator) -> Callable[[Array], Array]:
        """Return the function from a navigator's observations to actions. Call it once a step.

        It carries a recurrent actor's state, and clears that whenever a robot has a new goal.
        """
        if not self.state_size:
            return self
        state = np.zeros((navigator.count, self.state_size), np.float32)

        def act(observations: Array) -> Array:
            state[navigator.steps == 1] = 0
            actions, state[:] = self._run_graph(observations, state)
            return actions

        return act

    def _run_graph(self, observations: Array, state: Array) -> list[Array]:
        """Return the actions and, for a recurrent actor, the next state."""
        given = {"observation": observations, "state": state}
        try:
            inputs = {each.name: given[each.name] for each in self._session.get_inputs()}
            return self._session.run(None, inputs)
        except Exception as error:  # Its errors have no other base in common.
            raise ValueError(f"its ONNX graph does not run on {len(state)} row(s)") from error

    def __call__(self, observations: Array) -> Array:
        """Return actions (robots, 2), from -1 to 1, for observations (robots, size).

        For a recurrent actor, these are the first actions of an episode.
        """
        if self.is_own:
            no_state = np.zeros((len(observations), self.state_size), np.float32)
            return self._run_graph(observations, no_state)[0]
        weights = self._doubles
        values = observations.astype(float)
        last = len(self.hidden)
        for layer in range(last):
            values = values @ weights[f"weight{layer}"].T + weights[f"bias{layer}"]
            if self.layer_norm:
                width = values.shape[-1]  # On one row, `mean` is far slower than `sum`.
                values -= values.sum(axis=-1, keepdims=True) / width
                variance = np.square(values).sum(axis=-1, keepdims=True) / width
                values /= np.sqrt(variance + LAYER_NORM_EPSILON)
                values = values * weights[f"norm_weight{layer}"] + weights[f"norm_bias{layer}"]
            values = np.maximum(values, 0)
        values = values @ weights[f"weight{last}"].T + weights[f"bias{last}"]
        return np.tanh(values).astype(np.float32)


class Policy:
    """Drives one robot. `period`, `status`, `reset`, `command` and `tracks` are public."""

    def __init__(self, navigator: Navigator, act: Callable[[Array], Array]) -> None:
        """`act` turns the navigator's observations into actions."""
        self.period = navigator.settings.action.period_s
        self._navigator, self._act = navigator, act
        self._scans = GivenScans(navigator.robot, self.period)
        self._stamp_s: float | None = None  # Of the last scan that it drove on.
        self._waited_s = 0.0  # For a dead lidar, since then.

    @property
    def status(self) -> str:
        """How the last `command` found the robot: `driving`, `arrived` or `stuck`."""
        return Status(self._navigator.status[0]).name.lower()

    def reset(self, *, keep_costmap: bool = False) -> None:
        """Forget the way to the last goal. Call it for each new one.

        If every call has `keep_costmap`, it remembers the obstacles that it has seen, and plans
        around them all. That needs SciPy.
        """
        if keep_costmap != self._navigator.routes.keeps_costmap:
            self._navigator.routes.plan_on(None, keep_costmap=keep_costmap)
        self._navigator.reset()
        self._scans.reset()

    def command(
        self,
        scan: Given,
        pose: Sequence[float],
        velocity: Sequence[float],
        goal: Sequence[float] | None = None,
        *,
        path: ArrayLike | None = None,
    ) -> tuple[float, float]:
        """Return linear (m/s) and angular (rad/s) velocity, unguarded. Call it once a `period`.

        `pose` is (x, y, yaw) and `goal` is (x, y), both in the odometry frame; `velocity` is
        (linear, angular). It stops at the goal, and returns zeros for as long as it stands there.
        With a goal of (x, y, yaw), it docks. For a robot with several lidars, `scan` holds the
        newest of each in the profile's order, or is one that is merged already and has a `mount`.
        A sensor with `layers` gives a `Cloud` in place of a scan.
        A scan that cannot be true raises an error, and a dead lidar's gives zeros.

        `path` has an x and a y in each row, also in the odometry frame. The robot follows it to
        its end, and then on to the goal if there is one.
        """
        points = None if path is None else _checked_path(path)
        if goal is None and points is not None:
            goal = points[-1].tolist()
        if goal is None:
            raise UserError("Give a goal or a path.")
        if (len(pose), len(velocity)) != (3, 2) or len(goal) not in (2, 3):
            raise UserError(
                "Give pose as (x, y, yaw), velocity as (v, w) and goal as (x, y) or (x, y, yaw)."
            )
        if not (np.abs([*pose, *goal]) < _FARTHEST_M).all():
            raise UserError(
                f"The pose {tuple(pose)} and the goal {tuple(goal)} must be finite, and in metres."
            )
        merged = self._scans.merged(scan, pose)
        self._waited_s += self.period
        if merged is None:
            return 0.0, 0.0
        navigator = self._navigator
        goals = Goals.at(
            goal, navigator.settings.episode.arrival_m, navigator.settings.stops_at_goal
        )
        if points is not None:
            goals = replace(goals, paths={0: np.vstack([points, goal[:2]])})
        readings = SensorReadings.of_one(merged, pose, velocity)
        observation = navigator.observe(readings, goals, elapsed_s=self._elapsed_s(merged.stamp))
        linear, angular = navigator.command(self._act(observation))[0].tolist()
        return linear, angular

    def tracks(self) -> Array:
        """Return a row for each person and each thing that moves, as of the last `command`.

        A row holds x, y, vx, vy and the radius, in metres and m/s in the odometry frame.
        """
        return self._navigator.tracks_of(0)

    def _elapsed_s(self, stamp_s: float | None) -> float:
        """Return the time since the last step. Only stamps can show a pause between the calls."""
        by_stamps_s = stamp_s - self._stamp_s if stamp_s and self._stamp_s else 0.0
        elapsed_s = max(self._waited_s, by_stamps_s)
        self._stamp_s, self._waited_s = stamp_s, 0.0
        return elapsed_s


def _checked_path(path: ArrayLike) -> Array:
    """Return a path's points as (n, 2). A third column, such as a yaw, is left out."""
    advice = "Give path as rows of x and y, with at least one row."
    try:
        points = np.asarray(path, float)
    except (TypeError, ValueError) as error:
        raise UserError(advice) from error
    if points.ndim != 2 or not len(points) or points.shape[1] not in (2, 3):
        raise UserError(f"The path has shape {points.shape}. {advice}")
    points = points[:, :2]
    if not (np.abs(points) < _FARTHEST_M).all():
        raise UserError("The path must be finite, and in metres.")
    return points
