"""`ddpg-nav plot`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def plot(
    runs: Annotated[
        list[Path], Argument(metavar="RUN...", help="Folders of runs, sweeps or evaluations.")
    ],
    out: Annotated[
        Path, Option(metavar="F", help="PNG, PDF or SVG. Tables go beside it: .csv, .md, .tex.")
    ] = Path("plot.png"),
    metric: Annotated[
        str, Option(metavar="M", help="validation (the default), success, collision or return.")
    ] = "",
    against: Annotated[str, Option(metavar="X", help="steps or time.")] = "steps",
) -> None:
    """Draw means over seeds with confidence bands, and write the result tables."""
    from ddpg_nav.study.report import report

    report(runs, out.expanduser(), metric, against)
