"""A trained actor, run with NumPy alone."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ddpg_nav.config.files import Section
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import ActionSettings, ObservationSettings
from ddpg_nav.env.observation import observation_size
from ddpg_nav.env.own_parts import OwnObservation
from ddpg_nav.env.pipeline import Pipeline
from ddpg_nav.env.smoother import Smoother
from ddpg_nav.perception.merge import merge
from ddpg_nav.perception.scan import Scan, SensorReadings
from ddpg_nav.perception.self_filter import SelfFilter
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

    def acting_on(self, pipeline: Pipeline) -> Callable[[Array], Array]:
        """Return the function from a pipeline's observations to actions. Call it once a step.

        It carries a recurrent actor's state, and clears that whenever a robot has a new goal.
        """
        if not self.state_size:
            return self
        state = np.zeros((len(pipeline.steps), self.state_size), np.float32)

        def act(observations: Array) -> Array:
            state[pipeline.steps == 1] = 0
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
    """Drives one robot. `period`, `reset` and `command` are public; the rest is private."""

    def __init__(
        self, layout: Layout, actor: Callable[[Array], Array], own: OwnObservation | None = None
    ) -> None:
        self.period = layout.action.period_s
        self._layout = layout
        self._pipeline = Pipeline(layout.observation, layout.robot, own=own, period_s=self.period)
        self._last_command: Array | None = None
        self._smoother = Smoother(layout.robot, layout.action, self._pipeline)
        self._self_filters = [
            SelfFilter(each, from_footprint=False) for each in layout.robot.per_lidar()
        ]
        self._actor = actor.acting_on(self._pipeline) if isinstance(actor, Actor) else actor

    def reset(self, *, keep_costmap: bool = False) -> None:
        """Forget the way to the last goal. Call it for each new one.

        If every call has `keep_costmap`, it remembers the obstacles that it has seen, and plans
        around them all. That needs SciPy.
        """
        if not keep_costmap:
            self._pipeline.global_planners = []
        elif not self._pipeline.global_planners:
            self._pipeline.plan_globally(None)
        self._pipeline.reset()
        self._last_command = None

    def command(
        self,
        scan: Scan | Sequence[Scan],
        pose: Sequence[float],
        velocity: Sequence[float],
        goal: Sequence[float] | None = None,
        *,
        path: ArrayLike | None = None,
    ) -> tuple[float, float]:
        """Return linear (m/s) and angular (rad/s) velocity, unguarded. Call it once a `period`.

        `pose` is (x, y, yaw) and `goal` is (x, y), both in the odometry frame; `velocity` is
        (linear, angular). With a goal of (x, y, yaw), it docks there and then stands. For a robot
        with several lidars, `scan` holds the newest of each in the profile's order, or is one that
        is merged already and has a `mount`.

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
        self._pipeline.follow(0, None if points is None else np.vstack([points, goal[:2]]))
        readings = SensorReadings.of_one(self._merged(scan), pose, velocity)
        observation = self._pipeline.observe(readings, np.array([goal], float))
        action = self._actor(observation).clip(-1, 1)
        self._pipeline.previous_action[:] = action
        last = self._last_command
        if last is None:  # A new goal may come while the robot is moving.
            last = self._smoother.limits.bound(np.nan_to_num(readings.velocity))
        self._last_command = (command,) = self._smoother.commands(action, last)
        return float(command[0]), float(command[1])

    def _merged(self, given: Scan | Sequence[Scan]) -> Scan:
        """Return one scan of all that the lidars see, without the robot's own parts."""
        lidars = self._layout.robot.lidars
        scans = list(given) if isinstance(given, Iterable) else [given]
        if len(scans) == len(lidars):
            pairs = zip(self._self_filters, scans, strict=True)
            return merge([self_filter(scan) for self_filter, scan in pairs], lidars)
        # A lone scan with no mount is more likely one lidar's, which would leave a side unseen.
        if len(scans) != 1 or scans[0].mount is None:
            raise UserError(
                f"A {self._layout.robot.name} has {len(lidars)} lidar(s), and command got "
                f"{len(scans)} scan(s). Give one for each lidar, or a merged one with its mount."
            )
        scan = scans[0]
        for self_filter in self._self_filters:
            scan = self_filter(scan)
        return scan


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
