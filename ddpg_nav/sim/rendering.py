"""Draws a moment of an episode: the world from above, beside what the policy sees."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ddpg_nav.common import Array
from ddpg_nav.config.robot import Robot
from ddpg_nav.sim.course import SimulatedCourse
from ddpg_nav.task.frames import from_local, to_local
from ddpg_nav.task.navigation import Navigation
from ddpg_nav.task.outcome import Outcome
from ddpg_nav.task.sensing import returns
from ddpg_nav.worlds.episodes import Episode

PANEL_PX = 400
_SHARPNESS = 2  # Drawn this much larger and then shrunk, since Pillow does not smooth edges.
_VIEW_M = 2.0  # From the robot to the edge of the policy's panel.
WALL, MOVER, ROBOT, GOAL, SCAN = "#4b5563", "#e8912d", "#2563eb", "#16a34a", "#dc2626"


@dataclass(frozen=True)
class Snapshot:
    episode: Episode
    time_s: float
    outcome: Outcome
    pose: Array
    points: Array  # The scan's returns, in the robot's frame; so is all below.
    bearings_rad: Array
    sectors_m: Array
    goal: Array
    velocity: Array


def snapshot(navigation: Navigation, index: int) -> Snapshot:
    course = navigation.course
    assert isinstance(course, SimulatedCourse)
    senses = course.senses().of(np.array([index]))
    return Snapshot(
        course.playing[index],
        navigation.steps[index] * navigation.period_s,
        Outcome(navigation.outcome[index]),
        navigation.standing.pose[index],
        returns(senses.scan, navigation.robot.lidar),
        navigation.observer.bearings_rad,
        navigation.observer.sector_ranges(senses.scan)[0],
        to_local(senses.pose[0], course.goals[index]),
        senses.velocity[0],
    )


class _Panel:
    def __init__(self, centre: Array, side_m: float) -> None:
        self._side_px = PANEL_PX * _SHARPNESS
        self.image = Image.new("RGB", (self._side_px, self._side_px), "white")
        self.draw = ImageDraw.Draw(self.image)
        self._centre, self._px_per_m = centre, self._side_px / side_m

    def pixels(self, points: Array) -> list[float]:
        return (
            ((points - self._centre) * (1, -1) * self._px_per_m + self._side_px / 2)
            .ravel()
            .tolist()
        )

    def disc(self, centre: Array, radius_m: float, colour: str) -> None:
        (x, y), radius = self.pixels(centre), max(radius_m * self._px_per_m, 2)
        self.draw.ellipse((x - radius, y - radius, x + radius, y + radius), colour)

    def robot(self, robot: Robot, pose: Array) -> None:
        corners = from_local(pose, robot.corners)
        if len(corners) > 2:
            self.draw.polygon(self.pixels(corners), ROBOT)
        else:
            self.disc(corners[0], robot.radius_m, ROBOT)
        nose = from_local(pose, np.array([[0, 0], [1.3 * robot.enclosing_radius_m, 0]]))
        self.draw.line(self.pixels(nose), "black", 3)

    def caption(self, text: str) -> None:
        self.draw.rectangle((0, 0, self._side_px, 44), "white")
        self.draw.text((16, 8), text, "black", ImageFont.load_default(26))


def _world_panel(moment: Snapshot, robot: Robot, trail: Array, arrival_m: float) -> _Panel:
    scene = moment.episode.floor.scene
    low, high = np.reshape(scene.bounds, (2, 2))
    side_m = max(*(high - low), 3.0) * 1.12
    panel = (
        _Panel((low + high) / 2 + (0, 0.025 * side_m), side_m)
        if side_m < 18
        else _Panel(moment.pose[:2], 18)
    )
    panel.disc(moment.episode.route.goal, arrival_m, GOAL)
    for corners, _ in scene.polygons:
        panel.draw.polygon(panel.pixels(corners), WALL)
    moving = scene.movers_at(moment.episode.clock_s + moment.time_s)
    for circles, colour in ((scene.circles, WALL), (moving, MOVER)):
        for circle in circles:
            panel.disc(circle[:2], circle[2], colour)
    for point in from_local(moment.pose, moment.points):
        panel.disc(point, 0, SCAN)
    if len(trail) > 1:
        panel.draw.line(panel.pixels(trail[:, :2]), ROBOT, 3)
    panel.robot(robot, moment.pose)
    ending = f": {moment.outcome.name.lower()}" if moment.outcome else ""
    panel.caption(f"Episode {moment.episode.number}, {moment.time_s:.1f} s{ending}")
    return panel


def _policy_panel(moment: Snapshot, robot: Robot) -> _Panel:
    panel, facing_up = _Panel(np.array([0, 0.11]), 2.24 * _VIEW_M), np.array([0, 0, np.pi / 2])
    half_rad = np.diff(moment.bearings_rad[:2]).sum() / 2 or np.pi
    for bearing, range_m in zip(moment.bearings_rad, moment.sectors_m, strict=True):
        angles = bearing + np.linspace(-half_rad, half_rad, 5)
        arc = from_local(facing_up, min(range_m, _VIEW_M) * np.c_[np.cos(angles), np.sin(angles)])
        panel.draw.polygon(panel.pixels(np.vstack([(0, 0), arc])), "#e3ecfb", "#c5d5f2")
        if range_m < _VIEW_M:
            panel.draw.line(panel.pixels(arc), SCAN, 5)
    goal = from_local(facing_up, moment.goal / max(np.hypot(*moment.goal) / _VIEW_M, 1))
    panel.draw.line(panel.pixels(np.vstack([(0, 0), goal])), GOAL, 3)
    panel.disc(goal, 0.08, GOAL)
    panel.robot(robot, facing_up)
    linear, angular = moment.velocity
    panel.caption(f"What the policy sees      {linear:.2f} m/s   {angular:+.2f} rad/s")
    return panel


def render(moment: Snapshot, robot: Robot, trail: Array, arrival_m: float) -> Array:
    """An RGB image, two panels wide."""
    panels = _world_panel(moment, robot, trail, arrival_m), _policy_panel(moment, robot)
    return np.hstack([np.asarray(panel.image.reduce(_SHARPNESS)) for panel in panels])
