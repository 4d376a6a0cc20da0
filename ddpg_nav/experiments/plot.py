"""Plots learning curves or evaluations' success rates, and writes their tables beside them."""

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, PercentFormatter

from ddpg_nav.evaluation.scores import Score
from ddpg_nav.experiments.groups import Group, read_groups
from ddpg_nav.experiments.tables import (
    COLUMNS,
    check_tables,
    mean_and_margin,
    rows_of,
    write_tables,
)
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.files import atomic_write, reading
from ddpg_nav.util.log import logger
from ddpg_nav.util.tables import read_rows, table

METRICS = {
    "success": "Success in training, with noise",
    "collision": "Collisions in training, with noise",
    "return": "Return in training",
    "validation": "Success in validation",
}
AXES = {"steps": ("steps", "Steps"), "time": ("wall_s", "Wall time (s)")}
_MOST_POINTS = 40
_EPISODES_A_POINT = 50  # Fewer would be mostly noise.
_FEWEST_POINTS = 3  # That make a curve.
_LINE_STYLES = ("-", "--", ":", "-.")  # The next is taken when the ten colours run out.
_LEGEND_CHARACTERS = 88  # That fit across the figure,
_KEY_CHARACTERS = 8  # of which each entry's line takes this many.
_LINE_INCHES = 0.2
_CREATOR = "ddpg-nav plot"  # In a figure's metadata, so that a later plot knows it for ours.


def _curve(run: Path, metric: str, column: str) -> tuple[Array, Array]:
    path = run / ("validation.csv" if metric == "validation" else "episodes.csv")
    with reading(path):
        rows = read_rows(path) if path.exists() else []
        rows = [row for row in rows if row.get("outcome") != "dropped"]
        x = np.asarray_chkfinite([row[column] for row in rows], float)
        if np.any(x < 0):
            raise ValueError(f"{column} is negative")
        if metric in ("validation", "return"):
            name = "success_rate" if metric == "validation" else "return"
            return x, np.array([row[name] for row in rows], float)
        outcome = "arrival" if metric == "success" else metric
        return x, np.array([row["outcome"] == outcome for row in rows], float)


def _default_metric(groups: Sequence[Group]) -> str:
    """Choose validation, unless it makes no curve and training episodes have ended."""
    runs = [run for group in groups for run in group.runs]
    few = any(len(_curve(run, "validation", "steps")[0]) < _FEWEST_POINTS for run in runs)
    if few and any(len(_curve(run, "success", "steps")[0]) for run in runs):
        return "success"
    return "validation"


def band(runs: Sequence[Path], metric: str, column: str) -> tuple[Array, Array, Array] | None:
    """Return places that every run has reached, the mean over the runs, and its 95% margin."""
    curves = [curve for run in runs if len((curve := _curve(run, metric, column))[0])]
    if not curves:
        return None
    end = min(x[-1] for x, _ in curves)
    fewest = min(len(x) for x, _ in curves)
    if metric == "validation":
        places = np.linspace(min(max(x[0] for x, _ in curves), end), end, fewest)
        return places, *mean_and_margin([np.interp(places, x, y) for x, y in curves])
    points = min(max(fewest // _EPISODES_A_POINT, _FEWEST_POINTS), _MOST_POINTS)
    edges = np.linspace(0, end, points + 1)
    counts = np.array([np.histogram(x, edges)[0] for x, _ in curves])
    sums = np.array([np.histogram(x, edges, weights=y)[0] for x, y in curves])
    filled = counts.all(axis=0)
    middles = (edges[:-1] + edges[1:]) / 2
    return middles[filled], *mean_and_margin(sums[:, filled] / counts[:, filled])


def _draw_curves(axes: Axes, groups: Sequence[Group], asked: str, against: str) -> None:
    column, heading = AXES[against]
    metric = asked or _default_metric(groups)
    lines: list[Line2D] = []
    labels = []
    for group in groups:
        if found := band(group.runs, metric, column):
            x, mean, margin = found
            style = _LINE_STYLES[len(lines) // 10 % len(_LINE_STYLES)]
            lines += axes.plot(x, mean, style, marker="o" if len(x) < 12 else "", markersize=4)
            colour = lines[-1].get_color()
            bounds = (-np.inf, np.inf) if metric == "return" else (0, 1)
            low, high = np.clip([mean - margin, mean + margin], *bounds)
            axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
            seeds = "1 seed" if len(group.runs) == 1 else f"{len(group.runs)} seeds"
            labels.append(f"{group.label} ({seeds})")
    if lines:
        _add_legend(axes, lines, labels)
    else:
        logger.warning(f"These runs have logged no {metric} yet, so the figure is empty.")
    axes.set(xlabel=heading, ylabel=METRICS[metric])
    axes.set_title("Mean over seeds, with its 95% confidence band", fontsize=10)
    axes.set_xlim(left=0)
    if against == "steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if metric != "return":
        axes.set_ylim(0, 1.02)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _add_legend(axes: Axes, lines: list[Line2D], labels: list[str]) -> None:
    """Put the legend below the axes, where it hides nothing, and make the figure taller for it."""
    labels = [textwrap.fill(label, _LEGEND_CHARACTERS) for label in labels]
    widest = max(map(len, labels)) + _KEY_CHARACTERS
    columns = min(max(_LEGEND_CHARACTERS // widest, 1), len(labels))
    figure: Any = axes.figure
    figure.legend(
        lines, labels, fontsize=9, loc="outside lower center", ncols=columns, frameon=False
    )
    text_lines = sum(label.count("\n") + 1 for label in labels)
    figure.set_figheight(figure.get_figheight() + _LINE_INCHES * math.ceil(text_lines / columns))


def _draw_rates(axes: Axes, groups: Sequence[Group]) -> None:
    for row, group in enumerate(groups):
        score = Score.of(group.tests[0])
        axes.plot(score.success_interval, [row, row], color="C0")
        axes.plot(score.success_rate, row, "o", color="C0")
    axes.set_yticks(range(len(groups)), [f"{g.label}\n{g.scored_in}" for g in groups], fontsize=9)
    axes.set(
        xlabel="Success, with its 95% interval", xlim=(0, 1.02), ylim=(len(groups) - 0.5, -0.5)
    )
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _draw(groups: Sequence[Group], metric: str, against: str, path: Path) -> None:
    # Names stay text, and fonts are embedded in the form that publishers take.
    with matplotlib.rc_context({"text.parse_math": False, "pdf.fonttype": 42}):
        learned = any(group.runs for group in groups)
        height = 4 if learned else min(1 + 0.5 * len(groups), 60)
        figure = Figure(figsize=(6.4, height), layout="constrained")
        axes = figure.add_subplot()
        axes.grid(alpha=0.3)
        if learned:
            _draw_curves(axes, groups, metric, against)
        else:
            if metric or against != "steps":
                logger.warning("--metric and --against have no effect without a training run.")
            _draw_rates(axes, groups)
        with atomic_write(path) as file:
            figure.savefig(
                file, format=path.suffix[1:].lower(), dpi=150, metadata={"Creator": _CREATOR}
            )


def plot_results(
    paths: Sequence[Path],
    out: Path,
    metric: str = "",
    against: str = "steps",
    *,
    labels: Sequence[str] = (),
    columns: Sequence[str] = (),
    ranked: bool = False,
) -> None:
    """Write the figure and its tables, and print the table. `ranked` orders it by validation.

    `labels` name the groups in their order, and `columns` are those of `COLUMNS` to show.
    """
    if out.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise UserError(f"{out} must end in .png, .pdf or .svg.")
    check_tables(out)
    # Only a sweep is ranked, and the figure in its folder is its own.
    earlier = out.read_bytes() if out.exists() and not ranked else b""
    if earlier and _CREATOR.encode() not in earlier:
        raise UserError(
            f"The figure would overwrite {out}, which is not one of ours. Choose another --out."
        )
    if metric and metric not in METRICS:
        raise UserError(f"--metric is '{metric}'. Give one of: {', '.join(METRICS)}.")
    if against not in AXES:
        raise UserError(f"--against is '{against}'. Give one of: {', '.join(AXES)}.")
    for name in (name for name in columns if name not in COLUMNS):
        raise UserError(f"--columns has '{name}'. Give any of: {', '.join(COLUMNS)}.")
    groups = read_groups(paths)
    if labels and len(labels) != len(groups):
        raise UserError(
            f"There are {len(labels)} labels for {len(groups)} groups. Give --label for each of "
            f"these, in this order: {'; '.join(group.label for group in groups)}."
        )
    for group, label in zip(groups, labels, strict=False):
        group.label = label
    rows = rows_of(groups, ranked)
    for row in rows if columns else ():
        row.keep_columns(columns)
    out.parent.mkdir(parents=True, exist_ok=True)
    _draw(groups, metric, against, out)
    write_tables(rows, out)
    print(table([row.text for row in rows]), flush=True)
    for place, lack in {g.scored_in: g.incomplete for g in groups if g.incomplete}.items():
        logger.warning(f"The scores in {place} may be too high. {lack}")
    logger.info(f"Wrote {out}, and beside it the table as .csv, .md and .tex")
