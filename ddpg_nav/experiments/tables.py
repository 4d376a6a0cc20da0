"""Puts groups' results in a table: for a terminal, or as CSV, Markdown and LaTeX."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from ddpg_nav.evaluation.comparison import Comparison, arrival_times, compare
from ddpg_nav.evaluation.scores import Score
from ddpg_nav.experiments.groups import Group
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.files import atomic_write
from ddpg_nav.util.tables import grid_of, write_rows


class _Figure(NamedTuple):
    """A field of a score, and how it is shown."""

    field: str
    heading: str
    scale: int = 1
    decimals: int = 1
    highest: float = 1.0  # That it can be. None of them can be below 0.


_FIGURES = {
    "validation": _Figure("success_rate", "validation %", scale=100),
    "success": _Figure("success_rate", "success %", scale=100),
    "collisions": _Figure("collision_rate", "collisions %", scale=100),
    "spl": _Figure("spl", "SPL", decimals=3),
    "time": _Figure("time_s", "time s", highest=math.inf),
    "steering": _Figure("turn_accel_radps2", "steering rad/s²", decimals=2, highest=math.inf),
}
_ABOUT = ("scored_in", "seeds", "robot", "among", "episodes")
_PAIRED = ("gain", "wins", "losses", "p", "extra_time")
# The heading of each column that `--columns` can name.
COLUMNS = {key: key.replace("_", " ") for key in (*_ABOUT, *_FIGURES, *_PAIRED)}
COLUMNS |= {key: figure.heading for key, figure in _FIGURES.items()}
COLUMNS["gain"] = "success gain (95% CI)"
_SECOND_HEADING = "|".join(heading.split()[0] for heading in COLUMNS.values())
# How each kind of table that we write begins.
_HEADERS = {
    ".csv": r"(rank,)?name,(scored in|seeds)[,\r\n]",
    ".md": rf"(\| rank )?\| name \| ({_SECOND_HEADING}) ",
    ".tex": rf"\\begin{{tabular}}{{lr+}}\s+\\hline\s+(rank & )?name & ({_SECOND_HEADING}) ",
}
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {"±": r"$\pm$", "²": "$^2$"} | {sign: "\\" + sign for sign in "&%$#_{}"}


def mean_and_margin(values: ArrayLike) -> tuple[Array, Array]:
    """Return the mean over the first axis, and Student's 95% margin, or NaN for one value."""
    values = np.asarray(values, float)
    if (count := len(values)) < 2:
        return values[0], values[0] * np.nan
    return values.mean(axis=0), stdtrit(count - 1, 0.975) * values.std(axis=0, ddof=1) / count**0.5


class Row:
    """One group's figures, as `numbers` for a spreadsheet and as `text` for a reader."""

    def __init__(self, group: Group, paired: Comparison | None, rank: int | None) -> None:
        scores = [Score.of(results) for results in group.tests]
        about: dict[str, str | int | None] = {
            "rank": rank,
            "name": group.label,
            "scored in": group.scored_in,
            "seeds": len(group.runs),
            "robot": group.robot,
            "among": group.among,
            "validated with": "" if group.tests else group.validated_with,
            "episodes": scores[0].episodes if scores else 0,
        }
        about = {key: value for key, value in about.items() if value or key == "name"}
        self.numbers: dict[str, object] = dict(about)
        self.text = {key: str(value) for key, value in about.items()}
        for key, figure in _FIGURES.items():
            if key == "validation":
                self._add(f"validation_{figure.field}", group.validations, figure)
            else:
                self._add(figure.field, scores, figure)
        if len(scores) == 1:
            low, high = scores[0].success_interval
            self.text["success %"] += f" ({100 * low:.1f}-{100 * high:.1f})"
            self.numbers |= {"success_rate_low": low, "success_rate_high": high}
        if paired:
            self.text |= {k: v for k, v in paired.as_text().items() if k != "paired episodes"}
            numbers = paired._asdict()
            numbers["success_gain_low"], numbers["success_gain_high"] = numbers.pop("interval")
            self.numbers |= {"paired_episodes": numbers.pop("episodes")} | numbers

    def _add(self, name: str, scores: list[Score], figure: _Figure) -> None:
        values = [value for score in scores if (value := getattr(score, figure.field)) is not None]
        if not values:
            return

        def shown(value: float) -> str:
            return f"{figure.scale * value:.{figure.decimals}f}"

        mean, margin = map(float, mean_and_margin(values))
        self.numbers[name], self.text[figure.heading] = mean, shown(mean)
        if not math.isnan(margin):
            low, high = max(mean - margin, 0.0), min(mean + margin, figure.highest)
            self.numbers |= {f"{name}_margin": margin, f"{name}_low": low, f"{name}_high": high}
            self.text[figure.heading] += f" ({shown(low)}-{shown(high)})"

    def keep_columns(self, columns: Sequence[str]) -> None:
        """Keep only its name and these `COLUMNS` of its text, in this order."""
        named = {key: self.text[key] for key in ("rank", "name") if key in self.text}
        self.text = named | {COLUMNS[key]: self.text.get(COLUMNS[key], "-") for key in columns}


def rows_of(groups: Sequence[Group], ranked: bool) -> list[Row]:
    """Return a row for each group, paired against the first with the same conditions."""
    firsts = {group.conditions: group for group in reversed(groups)}
    order = sorted(groups, key=lambda group: -group.merit) if ranked else groups
    rows = []
    for rank, group in enumerate(order, 1):
        first, paired = firsts[group.conditions], None
        if first is not group and group.tests:
            baseline = [arrival_times(results) for results in first.tests]
            paired = compare(baseline, [arrival_times(results) for results in group.tests])
        rows.append(Row(group, paired, rank if ranked else None))
    return rows


def check_tables(figure: Path) -> None:
    """Refuse to replace others' files beside a figure. paper.pdf must not cost anyone paper.tex."""
    for suffix, header in _HEADERS.items():
        path = figure.with_suffix(suffix)
        if path.exists() and not re.match(header.encode(), path.read_bytes()):
            raise UserError(
                f"A table would overwrite {path}, which is not one of ours. Choose another --out."
            )


def write_tables(rows: Sequence[Row], figure: Path) -> None:
    """Write the rows beside a figure, as CSV, Markdown and LaTeX."""
    write_rows(figure.with_suffix(".csv"), [row.numbers for row in rows])
    grid = [[" ".join(text.split()) for text in line] for line in grid_of([r.text for r in rows])]
    markdown = [
        "| " + " | ".join(re.sub(r"[\\|*_`<>\[\]&~$]", r"\\\g<0>", text) for text in line) + " |"
        for line in grid
    ]
    markdown.insert(1, "|---" * len(grid[0]) + "|")
    latex = [
        " & ".join(text.translate(str.maketrans(_LATEX)) for text in line) + r" \\" for line in grid
    ]
    columns = "l" + "r" * (len(grid[0]) - 1)
    latex = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", latex[0], r"\hline", *latex[1:]]
    latex += [r"\hline", r"\end{tabular}"]
    for suffix, lines in ((".md", markdown), (".tex", latex)):
        with atomic_write(figure.with_suffix(suffix)) as file:
            file.write("\n".join([*lines, ""]).encode())
