"""Draws a moment of an episode: the world from above, beside what the policy sees."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.env.navigation_env import NavigationEnv
from ddpg_nav.env.snapshot import Snapshot, Snapshots
from ddpg_nav.env.termination import Outcome
from ddpg_nav.sim.backend import SimBackend
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.video import MOVER, WALL, Panel, policy_panel, side_by_side
from ddpg_nav.worlds.episodes import Episode
from ddpg_nav.worlds.scene import SEEN, Scene

_UNSEEN = "#c3c8d0"  # The colour of shapes that the lidar passes over or under.
_WIDEST_VIEW_M = 18.0  # In a larger world, the view follows the robot.


class Moment(NamedTuple):
    """One step of one robot's episode, with all that is needed to draw it later."""

    episode: Episode
    outcome: Outcome
    step: Snapshot


def snapshot(env: NavigationEnv, index: int) -> Moment:
    """Return the present moment of one robot in a simulated environment, with its true goal."""
    backend = env.backend
    assert isinstance(backend, SimBackend)
    step = Snapshots(env.navigator, env.ground_truth).of(index, env.steps[index] * env.period_s)
    step = step._replace(goal=backend.true_goals[index, :2].copy())
    return Moment(backend.playing[index], Outcome(env.outcome[index]), step)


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


def render(moment: Moment, robot: Robot, trail: Array, arrival_m: float) -> Array:
    """Return an RGB image, two panels wide. `trail` holds the true poses so far."""
    episode, outcome, step = moment
    scene = episode.floor.scene
    low, high = np.reshape(scene.bounds, (2, 2))
    fits = max(high - low) < _WIDEST_VIEW_M
    panel = Panel.around(low, high) if fits else Panel(step.pose[:2], _WIDEST_VIEW_M)
    for corners, colour in _layers(scene):
        panel.draw.polygon(panel.pixels(corners), colour)
    moving = scene.movers_at(episode.clock_s + step.time_s)
    for circles, colour in ((scene.circles, WALL), (moving, MOVER)):
        for circle in circles:
            panel.disc(circle[:2], circle[2], colour)
    panel.step(robot, step, trail, arrival_m)
    ending = f": {outcome.name.lower()}" if outcome else ""
    panel.caption(f"Episode {episode.number}, {step.time_s:.1f} s{ending}")
    return side_by_side(panel, policy_panel(robot, step))
