"""Draws a moment of an episode: the world from above, beside what the policy sees."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.env.navigation_env import NavigationEnv
from ddpg_nav.env.termination import Outcome
from ddpg_nav.perception.scan import returns
from ddpg_nav.sim.backend import SimBackend
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import from_local, to_local
from ddpg_nav.util.video import (
    GOAL,
    MOVER,
    PERSON,
    ROBOT,
    SCAN,
    WALL,
    Panel,
    policy_panel,
    side_by_side,
)
from ddpg_nav.worlds.episodes import Episode
from ddpg_nav.worlds.scene import SEEN, Scene

_UNSEEN = "#c3c8d0"  # The colour of shapes that the lidar passes over or under.
_AHEAD_S = 0.7  # A line shows how far a person walks in this time.
_WIDEST_VIEW_M = 18.0  # In a larger world, the view follows the robot.


@dataclass(frozen=True)
class Snapshot:
    """One moment of one robot's episode, with all that is needed to draw it later."""

    episode: Episode
    time_s: float
    outcome: Outcome
    pose: Array  # The true one.
    true_goal: Array  # The one that it is going to now.
    people: Array  # As a row of `GroundTruth.people`.
    points: Array  # The scan's returns, in the robot's frame; so is all below.
    bearings_rad: Array
    sectors_m: Array
    goal: Array  # The sub-goal, if there is a planner.
    velocity: Array


def snapshot(env: NavigationEnv, index: int) -> Snapshot:
    """Return the present moment of one robot in a simulated environment."""
    backend = env.backend
    assert isinstance(backend, SimBackend)
    readings = env.navigator.readings.of(np.array([index]))
    return Snapshot(
        episode=backend.playing[index],
        time_s=env.steps[index] * env.period_s,
        outcome=Outcome(env.outcome[index]),
        pose=env.ground_truth.pose[index],
        true_goal=backend.true_goals[index, :2].copy(),
        people=env.ground_truth.people[index],
        points=returns(readings.scan, env.robot.lidar),
        bearings_rad=env.navigator.bearings_rad,
        sectors_m=env.navigator.sectors_m[index].copy(),
        goal=to_local(readings.pose[0], env.navigator.subgoals[index]),
        velocity=readings.velocity[0],
    )


@lru_cache(maxsize=4)
def _layers(scene: Scene) -> list[tuple[Array, str]]:
    """Return polygons and their colours, largest first, so that holes are painted over shapes."""
    layers = []
    for corners, flags in scene.polygons:
        x, y = corners.T
        area = x @ np.roll(y, -1) - y @ np.roll(x, -1)  # The shoelace formula: negative for a hole.
        colour = WALL if flags & SEEN else _UNSEEN
        layers.append((abs(area), corners, "white" if area < 0 else colour))
    layers.sort(key=lambda layer: -layer[0])
    return [(corners, colour) for _, corners, colour in layers]


def _world_panel(moment: Snapshot, robot: Robot, trail: Array, arrival_m: float) -> Panel:
    scene = moment.episode.floor.scene
    low, high = np.reshape(scene.bounds, (2, 2))
    fits = max(high - low) < _WIDEST_VIEW_M
    panel = Panel.around(low, high) if fits else Panel(moment.pose[:2], _WIDEST_VIEW_M)
    for corners, colour in _layers(scene):
        panel.draw.polygon(panel.pixels(corners), colour)
    panel.disc(moment.true_goal, arrival_m, GOAL)
    moving = scene.movers_at(moment.episode.clock_s + moment.time_s)
    for circles, colour in ((scene.circles, WALL), (moving, MOVER)):
        for circle in circles:
            panel.disc(circle[:2], circle[2], colour)
    for person in moment.people[moment.people[:, 4] > 0]:
        panel.draw.line(panel.pixels(person[:2] + np.outer((0, _AHEAD_S), person[2:4])), PERSON, 2)
        panel.disc(person[:2], person[4], PERSON)
    for point in from_local(moment.pose, moment.points):
        panel.disc(point, 0, SCAN)
    if len(trail) > 1:
        panel.draw.line(panel.pixels(trail[:, :2]), ROBOT, 3)
    panel.robot(robot, moment.pose)
    ending = f": {moment.outcome.name.lower()}" if moment.outcome else ""
    panel.caption(f"Episode {moment.episode.number}, {moment.time_s:.1f} s{ending}")
    return panel


def render(moment: Snapshot, robot: Robot, trail: Array, arrival_m: float) -> Array:
    """Return an RGB image, two panels wide. `trail` holds the true poses so far."""
    seen = policy_panel(robot, moment.bearings_rad, moment.sectors_m, moment.goal, moment.velocity)
    return side_by_side(_world_panel(moment, robot, trail, arrival_m), seen)
