"""Films a bag: the path among the scans, beside what a policy would see."""

from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import groupby

import numpy as np

from ddpg_nav.bags.analysis import Analysis
from ddpg_nav.bags.episodes import episode_at
from ddpg_nav.bags.figures import scan_points
from ddpg_nav.bags.snapshots import snapshots
from ddpg_nav.bags.timeline import ROUNDING_S
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.video import WALL, Panel, policy_panel, side_by_side

_MOST_FRAMES = 600  # A long bag plays faster.
_FRAME_S = 0.2  # Of the bag's time, in a short one.
_CAPTION_S = 0.3  # An event is named this long before and after, so that it can be read.
_TRAIL_POINTS = 2000


def frames(analysis: Analysis) -> Iterator[Array]:
    """Yield the video's RGB images."""
    track, robot, step = analysis.track, analysis.robot, None
    scanned_s = np.diff(analysis.scans.arrivals_s).clip(max=_FRAME_S + 1).sum()  # Less any silence.
    frame_s = max(scanned_s / (_MOST_FRAMES - 1), _FRAME_S)
    backdrop = lru_cache(maxsize=1)(partial(_backdrop, analysis))
    steps = snapshots(analysis, -np.inf, np.inf)
    for _, (step, *_) in groupby(steps, lambda step: (step.time_s + ROUNDING_S) // frame_s):
        (number,) = episode_at(analysis.episodes, np.array([step.time_s]))
        episode = analysis.episodes[number] if number >= 0 else None
        is_placed = episode and episode.teleported  # A simulator's episodes share no frame.
        span = (episode.start_s, episode.end_s) if episode and is_placed else (-np.inf, np.inf)
        panel, trail = backdrop(*span).copy(), track.poses[track.between(span[0], step.time_s)]
        arrival_m = episode.arrival_m if episode else 0.0
        panel.step(robot, step, trail[:: len(trail) // _TRAIL_POINTS + 1], arrival_m)
        happening = dict.fromkeys(
            e.kind
            for e in analysis.events
            if e.start_s - _CAPTION_S <= step.time_s <= e.end_s + _CAPTION_S
        )
        panel.caption(f"{step.time_s:.1f} s   {', '.join(happening)}")
        yield side_by_side(panel, policy_panel(robot, step))
    if step is None:
        raise UserError("The bag has no usable scans to film.")


def _backdrop(analysis: Analysis, start_s: float, end_s: float) -> Panel:
    points, track = scan_points(analysis, start_s, end_s), analysis.track
    path = track.poses[track.between(start_s, end_s), :2]
    corners = np.percentile(points, [1, 99], axis=0) if len(points) else np.zeros((1, 2))
    extent = np.vstack([corners, path])
    panel = Panel.around(extent.min(axis=0), extent.max(axis=0))
    if len(track):
        panel.draw.point(panel.pixels(points), WALL)
    return panel
