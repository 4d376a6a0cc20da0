"""Draws a run folder's learning curves from its logs. A run starts it as a process of its own."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from ddpg_nav.env.reward import TERMS
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.files import atomic_write
from ddpg_nav.util.tables import read_rows

_MOST_POINTS = 60  # On a curve. Each is the mean of a run of rows.
_FEWEST_POINTS = 20
_ROWS_A_POINT = 10  # Between those two bounds.
_MARKED_BELOW = 10  # A curve of fewer points shows each of them.
_MARGINS = {"left": 0.045, "right": 0.985, "bottom": 0.12, "hspace": 0.7, "wspace": 0.22}
_LEGEND_BELOW = {"loc": "upper left", "bbox_to_anchor": (-0.03, -0.11), "ncols": 3}
_TIGHT_LEGEND = {"handlelength": 1.0, "handletextpad": 0.5, "columnspacing": 1.0}
_TITLES = (
    "Success",
    "Failures",
    "Return",
    "Return by term",
    "Exploration noise",
    "Final goal distance (m)",
    "Losses",
    "Value of an episode's start",
)

Log = dict[str, Array]  # A CSV log by column, as text. It is empty if the log has no rows.


def draw_curves(folder: Path) -> None:
    """Write `curves.png`, with eight panels for each phase that has logged anything."""
    logs = [read_rows(folder / f"{name}.csv") for name in ("episodes", "learning", "validation")]
    phases = list(dict.fromkeys(row["phase"] for rows in logs for row in rows))
    if not phases:
        return
    figure = Figure(figsize=(14, 7 * len(phases)))
    for phase, part in zip(phases, figure.subfigures(len(phases), squeeze=False).flat, strict=True):
        tasks = [row.get("measured_in") for row in logs[-1] if row["phase"] == phase]
        title = ": ".join(filter(None, [f"Learning in {phase}, by steps", *tasks[-1:]]))
        part.suptitle(title, fontweight="bold", parse_math=False)
        panels = part.subplots(2, 4, sharex=True, gridspec_kw=_MARGINS)
        episodes, learning, validation = (_columns(rows, phase) for rows in logs)
        _draw_phase(panels.ravel(), episodes, learning, validation)
        for axes, title in zip(panels.flat, _TITLES, strict=True):
            axes.set_title(title, fontsize=11, loc="left")
            axes.grid(alpha=0.3)
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            if axes.get_legend_handles_labels()[0]:
                axes.legend(fontsize=8, frameon=False, **_LEGEND_BELOW, **_TIGHT_LEGEND)
            for steps in _stage_changes(episodes):
                axes.axvline(steps, color="grey", linestyle=":", linewidth=1)
            axes.tick_params(labelbottom=True)
    with atomic_write(folder / "curves.png") as file:
        figure.savefig(file, format="png", dpi=90)


def _columns(rows: list[dict[str, str]], phase: str) -> Log:
    rows = [row for row in rows if row["phase"] == phase]
    names = rows[0] if rows else ()
    return {name: np.array([row[name] for row in rows], object) for name in names}


def _stage_changes(episodes: Log) -> Array:
    """Return the steps at which a curriculum went on to its next stage."""
    if "stage" not in episodes:
        return np.zeros(0)
    is_last = episodes["stage"][:-1] != episodes["stage"][1:]
    return episodes["steps"][:-1][is_last].astype(float)


def _draw_phase(panels: Array, episodes: Log, learning: Log, validation: Log) -> None:
    success, failures, returns, terms, noise, distance, losses, value = panels
    if episodes:
        _plot_means(success, episodes, episodes["outcome"] == "arrival", "training, with noise")
        for outcome in ("collision", "timeout"):
            _plot_means(failures, episodes, episodes["outcome"] == outcome, outcome)
        _plot_means(returns, episodes, episodes["return"])
        for term in TERMS:
            if (episodes[f"reward_{term}"] != "0").any():
                _plot_means(terms, episodes, episodes[f"reward_{term}"], term)
        _plot_means(noise, episodes, episodes["noise"])
        _plot_means(distance, episodes, episodes["goal_distance_m"])
        _plot_means(value, episodes, episodes["q_start"], "critic's Q")
        _plot_means(value, episodes, episodes["discounted_return"], "real discounted return")
    if learning:
        _plot_means(losses, learning, learning["critic_loss"], "critic loss")
        _plot_means(losses, learning, learning["actor_loss"], "actor loss")
    if validation:
        rates = validation["success_rate"].astype(float)
        success.plot(validation["steps"].astype(float), rates, "o", color="C2", label="validation")
    for axes in (success, failures):
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.set_ylim(-0.02, 1.02)


def _plot_means(axes: Axes, log: Log, values: Array, label: str = "") -> None:
    if np.isnan(values.astype(float)).all():  # Not every algorithm logs everything.
        return
    points = min(max(len(values) // _ROWS_A_POINT, _FEWEST_POINTS), _MOST_POINTS, len(values))
    steps = [chunk.mean() for chunk in np.array_split(log["steps"].astype(float), points)]
    means = [chunk.mean() for chunk in np.array_split(values.astype(float), points)]
    axes.plot(steps, means, label=label, marker="." if points < _MARKED_BELOW else "")


if __name__ == "__main__":
    sys.stdin.read()  # It is started early, and draws when its input is closed.
    try:
        draw_curves(Path(sys.argv[1]))
    except OSError:
        sys.exit(1)  # The run reports it, so that a full disk gives one message.
