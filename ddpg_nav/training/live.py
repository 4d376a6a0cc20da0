"""Shows a training run in Rerun's viewer: the first robots in their worlds, and the curves."""

import itertools
import math
import os
import shutil
import sysconfig
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import rerun as rr
import rerun.blueprint as rrb
from PIL import ImageColor

from ddpg_nav.env.navigation_env import NavigationEnv
from ddpg_nav.perception.scan import returns
from ddpg_nav.sim.backend import SimBackend
from ddpg_nav.util import video
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import from_local
from ddpg_nav.util.log import logger
from ddpg_nav.worlds.scene import Scene

_ROBOTS = 4
_REDRAW_S = 0.1
_TRAIL_STEPS = 400
_CLOSING_S = 2.0  # A viewer that has been closed is not waited for any longer.
_GOAL_M = 0.2  # The radius of its ring.
_WALL = "#9aa0a8"  # It shows on a dark and on a light background.
_CIRCLE = np.exp(2j * np.pi * np.linspace(0, 1, 25)).view(float).reshape(-1, 2)
_CURVES = {  # The entity of each log's column.
    ("learning", "success_rate"): "success/training",
    ("validation", "success_rate"): "success/validation",
    ("learning", "critic_loss"): "losses/critic",
    ("learning", "actor_loss"): "losses/actor",
}


class LiveView:
    """Opens the viewer. With no display, it writes a file in the run's folder for it instead."""

    def __init__(self, folder: Path) -> None:
        self._stream = rr.RecordingStream("ddpg_nav")
        if os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY"):
            os.environ.setdefault("RUST_LOG", "error")  # The viewer logs to our terminal.
            # Its program is beside our Python, in an environment that need not be activated.
            program = shutil.which("rerun", path=sysconfig.get_path("scripts"))
            rr.spawn(recording=self._stream, hide_welcome_screen=True, executable_path=program)
        else:
            paths = (folder / f"live-{number}.rrd" for number in itertools.count(1))
            path = next(path for path in paths if not path.exists())
            self._stream.save(path)
            logger.info(f"There is no display, so the live view goes to {path}. `rerun` opens it.")
        self._scenes: dict[int, Scene] = {}  # By robot, as last sent.
        self._trails: list[deque[Array]] = []
        self._drawn_s = -math.inf

    def log(self, name: str, row: dict[str, Any]) -> None:
        """Add to the curves what they show of a row of one of the run's logs."""
        self._stream.set_time("steps", sequence=row["steps"])
        for (log, column), entity in _CURVES.items():
            if log == name and math.isfinite(row[column]):
                self._stream.log(entity, rr.Scalars(row[column]))

    def show(self, env: NavigationEnv, steps: int) -> None:
        """Note where the robots are, and draw them if that is due. Call it after each step."""
        if len(self._trails) != (count := min(env.count, _ROBOTS)):
            self._trails = [deque(maxlen=_TRAIL_STEPS) for _ in range(count)]
            self._stream.send_blueprint(_layout(count))
        for index, trail in enumerate(self._trails):
            if env.steps[index] <= len(trail) and env.steps[index] < _TRAIL_STEPS:
                trail.clear()  # It has begun another episode.
            trail.append(env.ground_truth.pose[index, :2].copy())
        if time.monotonic() - self._drawn_s < _REDRAW_S:
            return
        self._drawn_s = time.monotonic()
        self._stream.set_time("steps", sequence=steps)
        for index in range(count):
            self._draw_robot(env, index)
            if isinstance(env.backend, SimBackend):
                self._draw_world(env, env.backend, index)

    def _draw_robot(self, env: NavigationEnv, index: int) -> None:
        robot, pose = env.robot, env.ground_truth.pose[index]
        around = robot.corners[:, None] + robot.radius_m * _CIRCLE
        outline = around[(around * _CIRCLE).sum(axis=2).argmax(axis=0), np.arange(len(_CIRCLE))]
        body = from_local(pose, np.vstack([[0, 0], outline]))  # With a line to its nose.
        self._lines(index, "robot", [body, np.array(self._trails[index])], video.ROBOT)
        points = from_local(
            pose, returns(env.navigator.readings.of(np.array([index])).scan, robot.lidar)
        )
        colour = ImageColor.getrgb(video.SCAN)
        scan = rr.Points2D(points * (1, -1), colors=[colour], radii=rr.Radius.ui_points(1))
        self._stream.log(f"robot_{index}/scan", scan)
        goals = (
            env.backend.true_goals
            if isinstance(env.backend, SimBackend)
            else env.navigator.goals.poses
        )
        self._lines(index, "goal", [goals[index, :2] + _GOAL_M * _CIRCLE], video.GOAL)

    def _draw_world(self, env: NavigationEnv, backend: SimBackend, index: int) -> None:
        episode = backend.playing[index]
        scene = episode.floor.scene
        if self._scenes.get(index) is not scene:
            self._scenes[index] = scene
            rings = [np.vstack([corners, corners[:1]]) for corners, _ in scene.polygons]
            self._lines(index, "walls", rings + _circles(scene.circles), _WALL)
        movers = scene.movers_at(episode.clock_s + env.steps[index] * env.period_s)
        self._lines(index, "movers", _circles(movers), video.MOVER)
        people = env.ground_truth.people[index][:, [0, 1, 4]]
        self._lines(index, "people", _circles(people[people[:, 2] > 0]), video.PERSON)

    def _lines(self, index: int, name: str, lines: list[Array], colour: str) -> None:
        flipped = [line * (1, -1) for line in lines]  # Rerun's y points down.
        strips = rr.LineStrips2D(flipped, colors=[ImageColor.getrgb(colour)])
        self._stream.log(f"robot_{index}/{name}", strips)

    def close(self) -> None:
        """Send what is left. The viewer stays open."""
        with suppress(RuntimeError):
            self._stream.flush(timeout_sec=_CLOSING_S)
        self._stream.disconnect()


def _circles(rows: Array) -> list[Array]:
    """Return the outline of each row's x, y and radius."""
    return [row[:2] + row[2] * _CIRCLE for row in rows]


def _layout(robots: int) -> rrb.Blueprint:
    worlds = [rrb.Spatial2DView(origin=f"robot_{index}") for index in range(robots)]
    # Left to itself, the viewer shows only the steps around its cursor.
    open_end = rrb.TimeRangeBoundary.infinite()
    whole_run = rrb.TimeAxis(view_range=rr.TimeRange(start=open_end, end=open_end))
    curves = [rrb.TimeSeriesView(origin=name, axis_x=whole_run) for name in ("success", "losses")]
    return rrb.Blueprint(
        rrb.Horizontal(rrb.Grid(*worlds), rrb.Vertical(*curves)),
        rrb.TimePanel(timeline="steps", state="collapsed"),
        collapse_panels=True,
    )
