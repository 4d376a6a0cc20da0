"""Writes a bag's report: one self-contained page, its figures, the steps and the fitted profile."""

import io
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from ddpg_nav.bags.analysis import Analysis
from ddpg_nav.bags.episodes import episode_at
from ddpg_nav.bags.figures import fit_figure, path_figure, time_figure
from ddpg_nav.bags.snapshots import snapshots
from ddpg_nav.bags.summary import sections
from ddpg_nav.bags.timeline import ROUNDING_S, latest, sample_times
from ddpg_nav.config.robot import save_robot
from ddpg_nav.config.settings import ActionSettings
from ddpg_nav.evaluation.failures import MOST_PLAYED, PLAYED_S
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.files import write_json
from ddpg_nav.util.frames import wrap
from ddpg_nav.util.page import Picture, Section, write_page
from ddpg_nav.util.tables import CsvLog

_ALMOST = 0.99  # Of a period, so that rounding neither adds a step nor drops one.
_AFTER_S = 3.0  # A playback goes on for this long after its event began.
_WORST_FIRST = ("contact", "near miss", "stuck", "disagreement", "oscillating", "guard")
_FIGURES = {  # For each file's name: the section that it follows, and what it shows.
    "path": ("Overview", "The path over the scans"),
    "time": ("Events", "Speeds, clearance and events over time"),
    "simulation": ("Gap to simulation", "The recorded path beside the simulated one"),
}


def write_report(analysis: Analysis, folder: Path) -> None:
    """Write `report.html` and the files beside it into an empty folder."""
    figures = {"time": time_figure(analysis)}
    if analysis.scans.raw or len(analysis.track):
        figures["path"] = path_figure(analysis)
    if analysis.fit:
        figures["simulation"] = fit_figure(analysis.fit, analysis.robot)
        save_robot(analysis.fit.robot, folder / "robot.yaml")
    pictures = []
    for name, figure in figures.items():
        figure.savefig(png := io.BytesIO(), format="png", dpi=110)
        (folder / f"{name}.png").write_bytes(png.getvalue())
        pictures.append(Picture(*_FIGURES[name], png.getvalue()))
    found, title = analysis.document, f"Bag report: {analysis.path.resolve().name}"
    robot, clips, (overview, *others) = analysis.robot, _clips(analysis), sections(found)
    page = [overview, *[Section("Playback", "", [], "player")] * bool(clips), *others]
    data = {"body": (robot.corners, robot.radius_m), "scenes": [], "clips": clips}
    write_page(folder / "report.html", title, page, found["warnings"], pictures, data)
    write_json(folder / "summary.json", found)
    with closing(CsvLog(folder / "steps.csv")) as log:
        for row in _step_rows(analysis):
            log.write(row)


def _clips(analysis: Analysis) -> list[dict[str, Any]]:
    """Return the playbacks of the failed episodes, the worst events, and the bag's end."""
    episodes, events = analysis.episodes, analysis.events
    moments = [(e.end_s, e.outcome) for e in episodes if e.outcome in ("collision", "timeout")]
    moments += [(e.start_s, kind) for kind in _WORST_FIRST for e in events if e.kind == kind]
    moments += [(episodes[-1].end_s, "the last episode's end")] if episodes else []
    clips: list[dict[str, Any]] = []
    spans_s: list[tuple[float, float]] = []
    for at_s, what in moments or [(analysis.end_s, "the bag's end")]:
        if len(spans_s) == MOST_PLAYED or any(a <= at_s <= b for a, b in spans_s):
            continue
        start_s, end_s = at_s + _AFTER_S - PLAYED_S, at_s + _AFTER_S
        # A simulator's episodes share no frame. Where two meet, the moment is the earlier one's.
        if own := next((e for e in episodes if e.teleported and e.end_s >= at_s), None):
            start_s, end_s = max(start_s, own.start_s), min(end_s, own.end_s)
        spans_s.append((start_s, end_s))
        if steps := [step.for_page() for step in snapshots(analysis, start_s, end_s)]:
            clip: dict[str, Any] = {
                "title": f"At {at_s:.1f} s",
                "cause": what.capitalize(),
                "steps": steps,
            }
            clip["events"] = [e[:3] for e in events if e.start_s <= end_s and e.end_s >= start_s]
            clips.append(
                clip | {"at_s": at_s, "replayed": [each.name for each in analysis.replays[:1]]}
            )
    return clips


def _step_times(analysis: Analysis) -> Array:
    """Return the times of the steps that policies took, and one a period wherever none did."""
    period_s = ActionSettings().period_s
    journalled_s = [time_s for episode in analysis.episodes for time_s, _ in episode.steps]
    replayed_s = [replay.times_s for replay in analysis.replays]
    taken_s = np.unique(np.concatenate([journalled_s, *replayed_s]).round(9))
    streams_s = [analysis.scans.arrivals_s, analysis.track.times_s, analysis.command_times_s]
    even_s = sample_times(0, analysis.end_s, period_s, np.sort(np.concatenate(streams_s)))
    covered = even_s - latest(taken_s, taken_s, even_s + ROUNDING_S) < _ALMOST * period_s
    return np.union1d(taken_s, even_s[~covered])


def _step_columns(analysis: Analysis, times_s: Array) -> dict[str, Array]:
    scans, track = analysis.scans, analysis.track
    poses = track.pose_at(times_s) if len(track) else np.full((len(times_s), 3), np.nan)
    by_episode = [(number, *each.goal) for number, each in enumerate(analysis.episodes)]
    episodes = np.array([*by_episode, [np.nan] * 3])[episode_at(analysis.episodes, times_s)]
    columns = {
        "episode": episodes[:, 0],
        "x_m": poses[:, 0],
        "y_m": poses[:, 1],
        "yaw_rad": wrap(poses[:, 2]),
        "goal_distance_m": np.hypot(*(episodes[:, 1:] - poses[:, :2]).T),
        "nearest_m": latest(scans.arrivals_s, scans.nearest_m, times_s),
        "clearance_m": latest(scans.arrivals_s, scans.clearance_m, times_s),
    }
    velocities = {
        "": latest(track.times_s, track.velocities, times_s),
        "command_": latest(analysis.command_times_s, analysis.commands, times_s),
    }
    for number, replay in enumerate(analysis.replays, 1):
        commands = latest(replay.times_s, replay.commands, times_s)
        ages_s = times_s - latest(replay.times_s, replay.times_s, times_s)
        commands[ages_s >= _ALMOST * replay.period_s] = np.nan
        velocities[f"policy{number}_"] = commands
    for prefix, values in velocities.items():
        columns |= {f"{prefix}linear_mps": values[:, 0], f"{prefix}angular_radps": values[:, 1]}
    return columns


def _step_rows(analysis: Analysis) -> Iterator[dict[str, object]]:
    times_s = _step_times(analysis)
    columns = _step_columns(analysis, times_s)
    events: list[list[str]] = [[] for _ in times_s]
    for event in analysis.events:
        first = max(int(np.searchsorted(times_s, event.start_s + ROUNDING_S)) - 1, 0)
        for texts in events[first : max(int(np.searchsorted(times_s, event.end_s)), first + 1)]:
            texts.append(f"{event.kind} ({event.detail})")
    for step, time_s in enumerate(times_s):
        row = {
            name: "" if np.isnan(each[step]) else float(each[step])
            for name, each in columns.items()
        }
        yield {"time_s": f"{time_s:.3f}", **row, "events": "; ".join(events[step])}
