"""Films a bag: the path among the scans, beside what a policy would see."""

import math
from collections.abc import Iterator
from functools import lru_cache, partial

import numpy as np

from ddpg_nav.bags.analysis import Analysis
from ddpg_nav.bags.episodes import episode_at
from ddpg_nav.bags.figures import scan_points
from ddpg_nav.bags.timeline import latest
from ddpg_nav.perception.pooling import Pooling
from ddpg_nav.perception.scan import returns
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.frames import from_local, to_local
from ddpg_nav.util.video import GOAL, ROBOT, SCAN, WALL, Panel, policy_panel, side_by_side

_MOST_FRAMES = 600  # A long bag plays faster.
_FRAME_S = 0.2  # Of the bag's time, in a short one.
_CAPTION_S = 0.3  # An event is named this long before and after, so that it can be read.
_TRAIL_POINTS = 2000


def frames(analysis: Analysis) -> Iterator[Array]:
    """Yield the video's RGB images."""
    scans, track, robot = analysis.scans, analysis.track, analysis.robot
    numbers = episode_at(analysis.episodes, scans.times_s)
    # Between a simulator's episodes the robot is nowhere in particular.
    teleported = any(each.teleported for each in analysis.episodes)
    indices = np.flatnonzero(~scans.unusable & ((numbers >= 0) | (not teleported)))
    if not len(indices):
        raise UserError("The bag has no usable scans to film.")
    scans_a_frame = round(_FRAME_S * len(indices) / max(analysis.end_s, 0.1))
    stride = max(math.ceil(len(indices) / _MOST_FRAMES), scans_a_frame)
    pooling = Pooling(robot)
    backdrop = lru_cache(maxsize=1)(partial(_backdrop, analysis))
    for index in indices[::stride]:
        scan, time_s = scans.filtered[index], float(scans.times_s[index])
        pose = track.pose_at(time_s)
        episode = analysis.episodes[numbers[index]] if numbers[index] >= 0 else None
        span = (episode.start_s, episode.end_s) if episode and teleported else (-np.inf, np.inf)
        panel = backdrop(*span).copy()
        for point in from_local(pose, returns(scan, robot.lidar)):
            panel.disc(point, 0, SCAN)
        trail = track.poses[track.between(span[0], time_s), :2]
        if len(trail) > 1:
            panel.draw.line(panel.pixels(trail[:: len(trail) // _TRAIL_POINTS + 1]), ROBOT, 3)
        if episode:
            panel.disc(episode.goal, episode.arrival_m, GOAL)
        panel.robot(robot, pose)
        happening = dict.fromkeys(
            e.kind
            for e in analysis.events
            if e.start_s - _CAPTION_S <= time_s <= e.end_s + _CAPTION_S
        )
        panel.caption(f"{time_s:.1f} s   {', '.join(happening)}")
        goal = to_local(pose, episode.goal) if episode else None
        velocity = latest(track.times_s, track.velocities, time_s)
        sectors_m = pooling.sectors_m(scan)[0]
        view = policy_panel(robot, pooling.bearings_rad, sectors_m, goal, velocity)
        yield side_by_side(panel, view)


def _backdrop(analysis: Analysis, start_s: float, end_s: float) -> Panel:
    points, track = scan_points(analysis, start_s, end_s), analysis.track
    path = track.poses[track.between(start_s, end_s), :2]
    corners = np.percentile(points, [1, 99], axis=0) if len(points) else np.zeros((1, 2))
    extent = np.vstack([corners, path])
    panel = Panel.around(extent.min(axis=0), extent.max(axis=0))
    if len(track):
        panel.draw.point(panel.pixels(points), WALL)
    return panel
