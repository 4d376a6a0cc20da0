"""The commands `ddpg-nav sweep` and `ddpg-nav plot`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from ddpg_nav.cli import options
from ddpg_nav.util.errors import UserError

_FLAGS_THAT_ARE_SETTINGS = ("world", "robot", "sim", "steps", "minutes", "episodes")


def sweep(
    context: Context,
    grid: Annotated[
        list[str] | None,
        Option(metavar="KEY=A,B", help="Values to try; `default` is one too. Repeatable."),
    ] = None,
    seeds: Annotated[
        int | None, Option(metavar="N", min=1, help="Seeds for each point. Default: 3.")
    ] = None,
    world: options.Worlds = None,
    robot: options.Robot = None,
    sim: options.Sim = None,
    config: options.Config = "",
    assignments: options.Assignments = None,
    steps: Annotated[int | None, Option(metavar="N", help="Each run's budget.")] = None,
    minutes: Annotated[float | None, Option(metavar="M", help="Each run's training time.")] = None,
    episodes: Annotated[
        int | None, Option(metavar="N", help="Test episodes for each run. Default: 200.")
    ] = None,
    jobs: Annotated[
        int | None, Option(metavar="N", min=1, help="Runs at a time. Default: one a core.")
    ] = None,
    ray: Annotated[str, Option(metavar="ADDRESS", help="Run on this Ray cluster.")] = "",
    out: Annotated[str, Option(metavar="DIR", help="Default: the next runs/sweep-NNN.")] = "",
    resume: Annotated[str, Option(metavar="DIR", help="A sweep to go on with.")] = "",
) -> None:
    """Train over seeds and a grid of settings, and rank the results."""
    flags = {name: context.params[name] for name in _FLAGS_THAT_ARE_SETTINGS}
    settings = options.settings_from(config, assignments, **flags)
    from ddpg_nav.experiments.sweep import (
        DEFAULT_SEEDS,
        new_plan,
        parse_grid,
        resumed_plan,
        run_sweep,
    )

    if not resume:
        plan = new_plan(settings, parse_grid(grid or []), seeds or DEFAULT_SEEDS)
    elif out and Path(out).expanduser().resolve() != Path(resume).expanduser().resolve():
        raise UserError("--resume goes on in the sweep's own folder, so it takes no other --out.")
    else:
        plan = resumed_plan(Path(resume).expanduser(), settings, parse_grid(grid or []), seeds)
    run_sweep(plan, resume or out, jobs, ray)


def plot(
    runs: Annotated[
        list[Path], Argument(metavar="RUN...", help="Runs, sweeps, their points or evaluations.")
    ],
    out: Annotated[
        Path, Option(metavar="F", help="PNG, PDF or SVG. Tables go beside it: .csv, .md, .tex.")
    ] = Path("plot.png"),
    metric: Annotated[
        str, Option(metavar="M", help="validation (the default), success, collision or return.")
    ] = "",
    against: Annotated[str, Option(metavar="X", help="steps or time.")] = "steps",
    label: Annotated[
        list[str] | None, Option(metavar="TEXT", help="A name for each group in turn. Repeatable.")
    ] = None,
    columns: Annotated[
        str, Option(metavar="A,B", help="The table's columns, such as success,spl,gain.")
    ] = "",
) -> None:
    """Draw means over seeds with confidence bands, and write the result tables."""
    from ddpg_nav.experiments.plot import plot_results

    chosen = columns.replace(",", " ").split()
    plot_results(runs, out.expanduser(), metric, against, labels=label or (), columns=chosen)
