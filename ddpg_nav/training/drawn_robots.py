"""Trains one policy on many robots, by drawing another profile every few episodes."""

import math
from typing import Any

import numpy as np

from ddpg_nav.config.any_robot import (
    SHORTEST_RANGE_M,
    WIDEST_BLIND_M,
    outside_ranges,
    task_settings,
)
from ddpg_nav.config.robot import Lidar, Response, Robot
from ddpg_nav.config.settings import Settings, Split
from ddpg_nav.env.navigation_env import NavigationEnv
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.sim.backend import make_builtin_env
from ddpg_nav.training.learner import TrainingEpisode, refuse_with
from ddpg_nav.util.errors import UserError
from ddpg_nav.worlds.catalogue import worlds_of
from ddpg_nav.worlds.generators.narrows import can_leave_a_bay

_STEPS_A_PROFILE = 200  # Of each robot in the batch. That is two or three episodes.
_LIDAR_HEIGHT_M = 0.2


class DrawnRobots:
    """Makes each training environment of a run for another robot."""

    def __init__(self, settings: Settings, steps: int) -> None:
        """`steps` are those that the run has made so far."""
        self._settings = settings
        self._steps_each = _STEPS_A_PROFILE * settings.train.robots * settings.train.workers
        self._number = steps // self._steps_each

    def make_env(self, split: Split, count: int, seed: int) -> NavigationEnv:
        """Return the present robot's environment, in the built-in simulator."""
        robot = draw_robot(np.random.default_rng([seed, split, self._number]))
        worlds = [each for each in self._settings.world if each != "bay" or can_leave_a_bay(robot)]
        settings = self._settings.changed(task_settings(robot) | {"world": worlds})
        config = EnvConfig(settings, robot, worlds_of(settings, robot))
        return make_builtin_env(config, split, count, seed)

    def advances(self, episodes: list[TrainingEpisode], steps: int) -> bool:
        """Go on to the next robot if this one has had its steps."""
        last, self._number = self._number, steps // self._steps_each
        return self._number > last


def check_settings(settings: Settings, robot: Robot) -> None:
    """Refuse what cannot go with a robot that keeps changing. `robot` is the one to validate on."""
    if not settings.observation.body:
        return
    unsuited = "curriculum", "failures", "demo", "parts.actor", "parts.observation"
    refuse_with("A run with observation.body", settings, *unsuited)
    if set(settings.world) == {"bay"}:
        raise UserError("Not every robot can leave a bay, so observation.body needs another world.")
    given = settings.given()
    for key, value in task_settings(robot).items():
        if given[key] != value:
            raise UserError(f"With observation.body, each robot has its own {key}. Drop it.")


def draw_robot(rng: np.random.Generator) -> Robot:
    """Return a random robot within `any_robot.RANGES`, which is alike on its left and right."""
    while True:
        robot = _draw(rng)
        if not (outside_ranges(robot) or any(robot.contradictions())):
            return robot


def _draw(rng: np.random.Generator) -> Robot:
    def between(least: float, most: float) -> float:
        return math.exp(rng.uniform(math.log(least), math.log(most)))

    half_width_m = between(0.07, 0.5)
    nose_m = tail_m = half_width_m
    body: dict[str, Any] = {"radius_m": half_width_m}
    if rng.random() < 0.75:  # Long bodies are the hardest to learn, so most are drawn long.
        length_m = 2 * half_width_m * rng.triangular(0.7, 1.45, 2.0)
        tail_m = length_m * rng.choice([0.5, rng.uniform(0.08, 0.8)])
        nose_m, side_m = length_m - tail_m, half_width_m
        body = {"footprint_m": [nose_m, side_m, -tail_m, side_m, -tail_m, -side_m, nose_m, -side_m]}

    top_mps, turn_radps = rng.uniform(0.15**0.5, 2.0**0.5) ** 2, between(0.8, 5.0)
    track_m = 2 * half_width_m * rng.uniform(0.65, 0.95)
    accel_mps2 = top_mps / between(0.1, 2.5)
    delay_s, time_constant_s = rng.uniform(0, 0.2, 2) * (rng.random() < 0.4)
    return Robot(
        name="drawn",
        **body,
        height_m=0.4,
        mass_kg=20.0,
        wheel_radius_m=half_width_m / 3,
        wheel_separation_m=track_m,
        max_linear_mps=top_mps,
        max_reverse_mps=top_mps * rng.choice([0, 1, *rng.uniform(0.15, 0.7, 3)]),
        max_angular_radps=turn_radps,
        max_wheel_mps=top_mps + turn_radps * track_m / 2 * rng.choice([0, 1, rng.random()]),
        linear_accel_mps2=accel_mps2,
        linear_decel_mps2=accel_mps2 * rng.choice([1, between(1, 3)]),
        angular_accel_radps2=turn_radps / between(0.12, 1.3),
        response=Response(delay_s=delay_s, time_constant_s=time_constant_s),
        **_draw_lidars(rng, nose_m, tail_m, half_width_m * ("footprint_m" in body)),
    )


def _draw_lidars(
    rng: np.random.Generator, nose_m: float, tail_m: float, corner_m: float
) -> dict[str, Any]:
    """Return one lidar on top, one at the nose, or two at opposite corners, by profile key."""
    range_min_m = rng.uniform(0.05, WIDEST_BLIND_M)
    range_max_m = rng.choice([SHORTEST_RANGE_M, 8.0, 20.0])
    apart_deg = rng.choice([0.5, 1.0, 1.0, 1.5])

    def lidar(x_m: float, y_m: float, yaw_deg: float, view_deg: float) -> Lidar:
        return Lidar(
            x_m=x_m,
            y_m=y_m,
            z_m=_LIDAR_HEIGHT_M,
            yaw_rad=math.radians(yaw_deg),
            beams=round(view_deg / apart_deg),
            angle_min_rad=-math.radians(view_deg) / 2,
            field_of_view_deg=view_deg,
            range_min_m=range_min_m,
            range_max_m=range_max_m,
        )

    kind = rng.random()
    if kind < (0.5 if corner_m else 0.8):
        return {"lidar": lidar((nose_m - tail_m) / 2, 0, 0, 360)}
    if kind < 0.85 or not corner_m:
        view_deg = rng.choice([180.0, 240.0, 270.0, 270.0])
        return {"lidar": lidar(nose_m * rng.choice([1, rng.random()]), 0, 0, view_deg)}
    front, rear = lidar(nose_m, corner_m, 45, 270), lidar(-tail_m, -corner_m, -135, 270)
    return {"lidar": front, "lidar_2": rear}
