"""Writes a bag's report: one self-contained page, its figures, the steps and the fitted profile."""

import io
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from ddpg_nav.bags.analysis import Analysis
from ddpg_nav.bags.episodes import episode_at
from ddpg_nav.bags.figures import fit_figure, path_figure, time_figure
from ddpg_nav.bags.summary import sections
from ddpg_nav.bags.timeline import ROUNDING_S, latest, sample_times
from ddpg_nav.config.robot import save_robot
from ddpg_nav.config.settings import ActionSettings
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.files import write_json
from ddpg_nav.util.frames import wrap
from ddpg_nav.util.page import Picture, as_html
from ddpg_nav.util.tables import CsvLog

_ALMOST = 0.99  # Of a period, so that rounding neither adds a step nor drops one.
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
    page = as_html(title, sections(found), found["warnings"], pictures)
    (folder / "report.html").write_text(page, encoding="utf-8", errors="replace")
    write_json(folder / "summary.json", found)
    with closing(CsvLog(folder / "steps.csv")) as log:
        for row in _step_rows(analysis):
            log.write(row)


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
