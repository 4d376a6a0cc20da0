"""Tracks an evaluation's episodes, and draws them as a picture or as video frames."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.env.navigation_env import NavigationEnv
from ddpg_nav.env.termination import Outcome
from ddpg_nav.sim.backend import SimBackend
from ddpg_nav.sim.rendering import Moment, render, snapshot
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.files import atomic_write
from ddpg_nav.util.frames import from_local
from ddpg_nav.util.video import FRAMES_PER_S, GOAL, ROBOT, SCAN
from ddpg_nav.worlds.drawing import draw_people, draw_scene
from ddpg_nav.worlds.episodes import Episode

_PICTURED = 12  # Episodes in `trajectories.png`.
_COLUMNS = 4
_MOST_KEPT = 3 * _PICTURED  # Bounds the memory that later failures take.
_FILMED = 4  # Episodes in a video.
_FRAME_S = 0.4  # Simulated time between frames, at least.
_HELD_FRAMES = FRAMES_PER_S // 2  # An episode's last frame stays for half a second.
_WHOLE_VIEW_M = 16.0  # Of a larger world, only the part around the path is shown,
_AROUND_PATH_M = 2.5  # with this margin.
_COLOURS = {Outcome.ARRIVAL: ROBOT, Outcome.COLLISION: SCAN, Outcome.TIMEOUT: "#9333ea"}


@dataclass
class Track:
    """One episode's true pose at each step, and its snapshots if it is filmed."""

    episode: Episode
    poses: list[Array] = field(default_factory=list)
    people: list[Array] = field(default_factory=list)
    snapshots: list[Moment] = field(default_factory=list)
    outcome: Outcome = Outcome.RUNNING


class Tracker:
    """Keeps the tracks of a simulator's first episodes, and of its first failures."""

    def __init__(self, env: NavigationEnv, *, film: bool) -> None:
        assert isinstance(env.backend, SimBackend)
        self._env = env
        self.playing = env.backend.playing
        self._film = film
        self._first_number = env.next_number
        self._running: dict[int, Track] = {}  # By robot.
        self._kept: dict[int, Track] = {}  # By episode number.

    def update(self) -> None:
        """Note where each robot is now. A second call in the same step adds nothing."""
        env = self._env
        for index, episode in self.playing.items():
            track = self._running.get(index)
            if track is None or track.episode is not episode:
                track = self._running[index] = Track(episode)
            if track.outcome or env.backend.placing[index] or len(track.poses) > env.steps[index]:
                continue
            order = episode.number - self._first_number
            track.poses.append(env.ground_truth.pose[index])
            track.people.append(env.ground_truth.people[index].copy())
            if self._film and order < _FILMED:
                track.snapshots.append(snapshot(env, index))
            track.outcome = Outcome(env.outcome[index])
            kept_as_failure = track.outcome != Outcome.ARRIVAL and len(self._kept) < _MOST_KEPT
            if track.outcome and (kept_as_failure or order < _PICTURED):
                self._kept[episode.number] = track

    def tracks(self) -> list[Track]:
        """Return the finished tracks that were kept, in the order of their episodes."""
        return [self._kept[number] for number in sorted(self._kept)]


def draw_trajectories(
    tracks: list[Track], settings: Settings, robot: Robot, title: str, path: Path
) -> None:
    """Write a PNG of the first episodes, with up to a row of later failures in the last places."""
    failures = [track for track in tracks[_PICTURED:] if track.outcome != Outcome.ARRIVAL]
    failures = failures[:_COLUMNS]
    shown = tracks[: _PICTURED - len(failures)] + failures
    columns = min(len(shown), _COLUMNS)
    rows = math.ceil(len(shown) / columns)
    figure = Figure(figsize=(max(3 * columns, 6), 3.1 * rows + 0.7), layout="constrained")
    legend = "dot: start, green: goal, outline: the body at the end" + (
        ", last: later failures" if failures else ""
    )
    if any(track.episode.via for track in shown):
        legend += ", ring: first goal"
    if any(track.episode.path is not None for track in shown):
        legend += ", dashed: the path to keep to"
    figure.suptitle(f"{title}\n{legend}", parse_math=False, fontsize=11)
    for place, track in enumerate(shown, 1):
        _draw_track(figure.add_subplot(rows, columns, place), track, settings, robot)
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=90)


def _draw_track(axes: Axes, track: Track, settings: Settings, robot: Robot) -> None:
    episode = track.episode
    scene = episode.floor.scene
    time_s = (len(track.poses) - 1) * settings.action.period_s
    draw_scene(axes, scene, episode.clock_s + time_s)
    draw_people(axes, track.people[-1], track.people)
    goal, arrival_m = episode.route.goal, settings.episode.arrival_m
    axes.add_patch(Circle(tuple(goal), arrival_m, color=GOAL))
    if episode.via:
        axes.add_patch(Circle(tuple(episode.via.goal), arrival_m, color=GOAL, fill=False))
    if episode.path is not None:
        axes.plot(*episode.path.T, color=GOAL, linestyle="dashed", lw=1)
    if not math.isnan(yaw_rad := episode.route.goal_yaw_rad):
        tip = from_local(np.append(goal, yaw_rad), np.array([robot.nose_m + 2 * arrival_m, 0]))
        axes.annotate("", tuple(tip), tuple(goal), arrowprops={"arrowstyle": "->", "color": GOAL})
    body = shapely.multipoints(from_local(track.poses[-1], robot.corners)).convex_hull
    axes.plot(*body.buffer(robot.radius_m).exterior.xy, color=_COLOURS[track.outcome], lw=0.8)
    path = np.array(track.poses)[:, :2]
    axes.plot(*path.T, color=_COLOURS[track.outcome], marker="o", markevery=[0], markersize=5)

    x_min, y_min, x_max, y_max = scene.bounds
    if max(x_max - x_min, y_max - y_min) > _WHOLE_VIEW_M:
        visited = np.vstack([path, episode.route.goal])
        x, y = (visited.min(axis=0) + visited.max(axis=0)) / 2
        half_m = np.ptp(visited, axis=0).max() / 2 + _AROUND_PATH_M
        axes.set(xlim=(x - half_m, x + half_m), ylim=(y - half_m, y + half_m))
    axes.set_title(f"{episode.number}: {track.outcome.name.lower()}, {time_s:.0f} s", fontsize=10)
    axes.set_axis_off()


def video_frames(tracks: list[Track], settings: Settings, robot: Robot) -> Iterator[Array]:
    """Yield the RGB frames of the tracks that were filmed, one episode after another."""
    stride = max(round(_FRAME_S / settings.action.period_s), 1)
    for track in tracks:
        if track.snapshots:
            last = len(track.snapshots) - 1
            for step in list(range(0, last, stride)) + [last] * _HELD_FRAMES:
                trail = np.array(track.poses[: step + 1])
                yield render(track.snapshots[step], robot, trail, settings.episode.arrival_m)
