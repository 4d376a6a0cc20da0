"""An evaluation's trajectory picture and video."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from ddpg_nav.common import Array, atomic_write
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.film import FRAMES_PER_S, GOAL, ROBOT, SCAN
from ddpg_nav.sim.rendering import render
from ddpg_nav.task.outcome import Outcome
from ddpg_nav.training.tracks import PICTURED, Track
from ddpg_nav.worlds.drawing import draw_scene

_FRAME_S = 0.4  # Simulated time between frames, at least.
_WHOLE_VIEW_M = 16.0  # Of a larger world, only the part around the path is shown.
_COLOURS = {Outcome.ARRIVAL: ROBOT, Outcome.COLLISION: SCAN, Outcome.TIMEOUT: "#9333ea"}


def draw_trajectories(tracks: list[Track], settings: Settings, title: str, path: Path) -> None:
    """The first episodes, with up to a row of later failures in place of the last ones."""
    failures = [track for track in tracks[PICTURED:] if track.outcome != Outcome.ARRIVAL][:4]
    shown = tracks[: PICTURED - len(failures)] + failures
    columns = min(len(shown), 4)
    rows = math.ceil(len(shown) / columns)
    figure = Figure(figsize=(max(3 * columns, 6), 3.1 * rows + 0.7), layout="constrained")
    legend = "dot: start, green: goal" + (", last: later failures" if failures else "")
    figure.suptitle(f"{title}\n{legend}", parse_math=False, fontsize=11)
    for index, track in enumerate(shown):
        axes, episode = figure.add_subplot(rows, columns, index + 1), track.episode
        time_s = (len(track.poses) - 1) * settings.action.period_s
        draw_scene(axes, episode.floor.scene, episode.clock_s + time_s)
        axes.add_patch(Circle(tuple(episode.route.goal), settings.episode.arrival_m, color=GOAL))
        x, y, _ = np.transpose(track.poses)
        axes.plot(x, y, color=_COLOURS[track.outcome], marker="o", markevery=[0], markersize=5)
        if np.ptp(np.reshape(episode.floor.scene.bounds, (2, 2)), axis=0).max() > _WHOLE_VIEW_M:
            visited = np.vstack([np.c_[x, y], episode.route.goal])
            middle = (visited.min(axis=0) + visited.max(axis=0)) / 2
            reach_m = np.ptp(visited, axis=0).max() / 2 + 2.5
            axes.set(xlim=middle[0] + np.array([-reach_m, reach_m]))
            axes.set(ylim=middle[1] + np.array([-reach_m, reach_m]))
        axes.set_title(
            f"{episode.number}: {track.outcome.name.lower()}, {time_s:.0f} s", fontsize=10
        )
        axes.set_axis_off()
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=90)


def video_frames(tracks: list[Track], settings: Settings, robot: Robot) -> Iterator[Array]:
    stride = max(round(_FRAME_S / settings.action.period_s), 1)
    for track in tracks:
        if track.snapshots:
            last = len(track.snapshots) - 1
            for step in [*range(0, last, stride), *[last] * (FRAMES_PER_S // 2)]:
                trail = np.array(track.poses[: step + 1])
                yield render(track.snapshots[step], robot, trail, settings.episode.arrival_m)
