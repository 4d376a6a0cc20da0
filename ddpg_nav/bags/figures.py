"""Draws the figures of a bag's report."""

import math
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ddpg_nav.bags.analysis import Analysis
from ddpg_nav.bags.events import NEAR_MISS_M
from ddpg_nav.bags.fit import Fit
from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.scan import returns
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import from_local
from ddpg_nav.util.video import GOAL, ROBOT, WALL

_EVENT_COLOURS = {
    "contact": "#dc2626",
    "disagreement": "#a16207",
    "near miss": "#f59e0b",
    "stuck": "#9333ea",
    "oscillating": "#db2777",
    "guard": "#0d9488",
    "sensor gap": "#111827",
}
_POLICY_COLOURS = ("#ea580c", "#16a34a", "#9333ea", "#db2777")
_DRIVEN, _COMMANDED = "#93c5fd", "#111827"
_SPEED_LABELS = ("linear (m/s)", "angular (rad/s)")
_MAP_SCANS = 600  # More would add time and no detail.
_MAP_RANGE_M = 8.0  # Farther returns smear.
_DENSE_POINTS = 5000  # More than this are drawn small and faint.
_MOST_PANELS = 6
_LONGEST_LINE_S = 2.0  # No line is drawn across a longer silence.
_LABEL_SHARE = 0.1  # Of the time axis. Labels that are nearer together would overlap.
_FIT_SHOWN_S = 60.0  # With no feedback, any model drifts in the end.


def scan_points(analysis: Analysis, start_s: float, end_s: float) -> Array:
    """Return a stretch's laser points in the odometry frame; with no odometry, one scan's."""
    scans = analysis.scans
    indices = np.flatnonzero(scans.between(start_s, end_s) & ~scans.unusable)
    if not len(analysis.track) and len(indices):
        indices = indices[[np.argmin(scans.nearest_m[indices])]]
    clouds = [np.zeros((0, 2))]
    for index in indices[:: max(len(indices) // _MAP_SCANS, 1)]:
        points = returns(scans.filtered[index], analysis.robot.lidar)
        pose = analysis.track.pose_at(scans.times_s[index])
        clouds.append(from_local(pose, points[np.hypot(*points.T) < _MAP_RANGE_M]))
    return np.concatenate(clouds)


def _draw_map(axes: Axes, analysis: Analysis, start_s: float, end_s: float) -> None:
    track, points = analysis.track, scan_points(analysis, start_s, end_s)
    size, alpha = (1, 0.3) if len(points) > _DENSE_POINTS else (3, 0.9)
    axes.plot(*points.T, ".", color=WALL, markersize=size, alpha=alpha)
    axes.set_aspect("equal", "datalim")
    axes.set(xlabel="x (m)", ylabel="y (m)")
    if not len(track):
        axes.plot(0, 0, ">", color=ROBOT, label="robot")
        return
    during = track.between(start_s, end_s)
    jumps = np.flatnonzero(track.jumps[during][1:]) + 1
    path = np.insert(track.poses[during, :2], jumps, np.nan, axis=0)
    axes.plot(*path.T, color=ROBOT, label="path")
    axes.plot(*path[:1].T, "o", color=ROBOT, label="start")
    goals = [e.goal for e in analysis.episodes if start_s <= (e.start_s + e.end_s) / 2 <= end_s]
    if goals:
        axes.plot(*np.transpose(goals), "*", color=GOAL, markersize=14, label="goal")
    events = [event for event in analysis.events if start_s <= event.start_s <= end_s]
    for kind, colour in reversed(_EVENT_COLOURS.items()):  # Contacts on top.
        if times_s := [event.start_s for event in events if event.kind == kind]:
            places = track.pose_at(times_s)[:, :2]
            axes.plot(*places.T, "x", color=colour, markersize=8, markeredgewidth=2, label=kind)


def path_figure(analysis: Analysis) -> Figure:
    """Draw the path over the accumulated scans."""
    episodes = analysis.episodes
    # A simulator teleports between episodes and odometry does not follow, so each has its own map.
    teleported = [number for number, episode in enumerate(episodes) if episode.teleported]
    failures_first = sorted(teleported, key=lambda number: episodes[number].outcome == "arrival")
    shown = sorted(failures_first[:_MOST_PANELS])
    columns = min(len(shown), 3) or 1
    rows = math.ceil(len(shown) / columns) or 1
    figure = Figure(figsize=(11, 4 * rows if columns > 1 else 7.5), layout="constrained")
    for place, number in enumerate(shown, 1):
        axes = figure.add_subplot(rows, columns, place)
        _draw_map(axes, analysis, episodes[number].start_s, episodes[number].end_s)
        axes.set_title(f"Episode {number}: {episodes[number].outcome:.20}", parse_math=False)
    if not shown:
        axes = figure.add_subplot()
        _draw_map(axes, analysis, -np.inf, np.inf)
        axes.set_title("The path over the accumulated scans")
        if not len(analysis.track):
            axes.set_title("The scan with the nearest return")
    elif len(shown) < len(episodes):
        figure.suptitle(f"{len(shown)} of {len(episodes)} episodes, failures first")
    lines = [line for axes in figure.axes for line in axes.get_legend_handles_labels()[0]]
    one_of_each = {line.get_label(): line for line in lines}.values()
    figure.legend(handles=one_of_each, loc="outside lower center", ncols=9, frameon=False)
    return figure


def _with_gaps(times_s: Array, values: Array, longest_s: float = _LONGEST_LINE_S) -> list[Array]:
    """Insert NaN, so that no line is drawn across a silence."""
    silences = np.flatnonzero(np.diff(times_s) > longest_s) + 1
    return [np.insert(times_s, silences, np.nan), np.insert(values, silences, np.nan)]


def time_figure(analysis: Analysis) -> Figure:
    """Draw speeds, commands, clearance and events against time."""
    figure = Figure(figsize=(11, 8.5), layout="constrained")
    *speeds, clearance, events = figure.subplots(4, sharex=True, height_ratios=(3, 3, 3, 2))
    driven_s, driven = analysis.track.speeds()
    for k, axes in enumerate(speeds):
        axes.set_ylabel(_SPEED_LABELS[k])
        if len(driven):
            axes.plot(*_with_gaps(driven_s, driven[:, k]), color=_DRIVEN, lw=3, label="driven")
        if len(analysis.commands):
            line = [analysis.command_times_s, analysis.commands[:, k]]
            axes.step(*line, where="post", color=_COMMANDED, lw=1.2, label="commanded")
        for replay, colour in zip(analysis.replays, cycle(_POLICY_COLOURS)):
            line = _with_gaps(replay.times_s, replay.commands[:, k], 2 * replay.period_s)
            axes.step(*line, where="post", color=colour, lw=1, label=f"policy {replay.name}")
    if lines := speeds[0].lines:
        legend = figure.legend(handles=lines, loc="outside upper center", ncols=4, frameon=False)
        for text in legend.texts:
            text.set_parse_math(False)
    line = _with_gaps(analysis.scans.arrivals_s, analysis.scans.clearance_m)
    clearance.plot(*line, color=WALL, lw=1)
    clearance.axhline(NEAR_MISS_M, color=_EVENT_COLOURS["near miss"], linestyle=":")
    clearance.set(ylabel="clearance (m)", ylim=(0, None))
    _draw_lanes(events, analysis)
    _shade_disagreements([*speeds, clearance], analysis)
    for axes in figure.axes:
        axes.grid(alpha=0.25)
    return figure


def _shade_disagreements(panels: list[Axes], analysis: Analysis) -> None:
    """Shade each disagreement, and name the odd one out above the longest ones."""
    colour, stretches = _EVENT_COLOURS["disagreement"], analysis.disagreements or []
    bars = [(each.start_s, each.end_s - each.start_s) for each in stretches]
    for axes in panels:
        across = axes.get_xaxis_transform()
        axes.broken_barh(bars, (0, 1), transform=across, color=colour, alpha=0.15, lw=0)
    named_s: list[float] = []
    for each in sorted(stretches, key=lambda each: each.start_s - each.end_s):
        middle_s = (each.start_s + each.end_s) / 2
        if all(abs(middle_s - at_s) > _LABEL_SHARE * analysis.end_s for at_s in named_s):
            named_s.append(middle_s)
            style = {"color": colour, "fontsize": 8, "ha": "center", "va": "bottom"}
            label = f"odd one out:\n{each.odd_one_out}"
            panels[0].text(middle_s, 1.01, label, style, transform=panels[0].get_xaxis_transform())


def _draw_lanes(axes: Axes, analysis: Analysis) -> None:
    """Draw a row of bars for the episodes, each kind of event and each policy's divergences."""
    lanes = [("episode", ROBOT, [(each.start_s, each.end_s) for each in analysis.episodes])]
    for kind, colour in _EVENT_COLOURS.items():
        spans = [(event.start_s, event.end_s) for event in analysis.events if event.kind == kind]
        lanes.append((kind, colour, spans))
    for number, (replay, colour) in enumerate(zip(analysis.replays, cycle(_POLICY_COLOURS)), 1):
        lanes.append((f"policy {number} parts", colour, replay.divergences))
    end_s = analysis.end_s
    thinnest_s = end_s / 400  # A few pixels, so that an instant shows.
    for lane, (_, colour, spans) in enumerate(lanes):
        bars = [(start, max(end - start, thinnest_s)) for start, end in spans]
        edge = 0.3 if len(bars) < 100 else 0  # Edges would hide a crowd of bars.
        axes.broken_barh(bars, (lane - 0.4, 0.8), facecolor=colour, edgecolor="white", lw=edge)
    axes.set_yticks(range(len(lanes)), [name for name, _, _ in lanes], fontsize=8)
    axes.set(xlabel="time (s)", ylim=(len(lanes) - 0.5, -0.5), xlim=(0, max(end_s, 1)))


def fit_figure(fit: Fit, profile: Robot) -> Figure:
    """Draw the recorded path and speeds beside the simulated ones."""
    figure = Figure(figsize=(11, 8), layout="constrained")
    panels = figure.subplot_mosaic("AB;LL;TT", height_ratios=(5, 2, 2))
    motion, until_s = fit.motion, fit.motion.times_s[0] + _FIT_SHOWN_S
    shown = motion.times_s <= until_s
    driven = motion.poses[shown, :2]
    paths = [fit.model.path(robot)[shown] for robot in (profile, fit.robot)]
    titles = "The profile as it is", "The fitted profile"
    for axes, title, path in zip((panels["A"], panels["B"]), titles, paths, strict=True):
        axes.plot(*driven.T, color=_DRIVEN, linewidth=3, label="driven", marker="o", markevery=[0])
        axes.plot(*path.T, color=_POLICY_COLOURS[0], linewidth=1.2, label="simulated")
        axes.update_datalim(np.vstack(paths))
        apart_m = np.hypot(*(path - driven).T).mean()
        axes.set(title=f"{title}: {apart_m:.2f} m apart on average", xlabel="x (m)", ylabel="y (m)")
        axes.set_aspect("equal", "datalim")
    times_s, simulated = (motion.from_s + motion.to_s) / 2, fit.model.speeds(fit.robot)
    shown = times_s <= until_s
    for k, axes in enumerate((panels["L"], panels["T"])):
        axes.plot(times_s[shown], motion.speeds[shown, k], color=_DRIVEN, linewidth=3)
        axes.plot(times_s[shown], simulated[shown, k], color=_POLICY_COLOURS[0], linewidth=1.2)
        axes.set_ylabel(_SPEED_LABELS[k])
    panels["L"].set_title("Speeds with the fitted profile")
    panels["T"].set_xlabel("time (s)")
    for axes in figure.axes:
        axes.grid(alpha=0.25)
    legend = panels["A"].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=2, frameon=False)
    return figure
