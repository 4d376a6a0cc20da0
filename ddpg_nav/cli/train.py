"""The `ddpg-nav train` command."""

from typing import Annotated

from typer import Context, Option

from ddpg_nav.cli import options
from ddpg_nav.cli.running import run
from ddpg_nav.util.processes import process_start


def train(
    context: Context,
    world: options.Worlds = None,
    people: options.People = None,
    make_way: options.MakeWay = None,
    robot: options.Robot = None,
    sim: options.Sim = None,
    real: options.Real = None,
    attach: options.Attach = None,
    max_speed: options.MaxSpeed = None,
    record: options.Record = None,
    config: options.Config = "",
    assignments: options.Assignments = None,
    seed: Annotated[int | None, Option(metavar="N", help="Seeds all that is random.")] = None,
    steps: Annotated[int | None, Option(metavar="N", help="A budget that is reproducible.")] = None,
    minutes: Annotated[float | None, Option(metavar="M", help="Wall time of the command.")] = None,
    policy: Annotated[str | None, Option(metavar="P", help="A policy to start from.")] = None,
    failures: Annotated[
        str | None, Option(metavar="DIR", help="Practise what failed in this evaluation.")
    ] = None,
    demo: options.Demos = None,
    curriculum: Annotated[
        str | None, Option(metavar="F", help="A YAML file of stages to go through.")
    ] = None,
    live: Annotated[bool | None, Option("--live", help="Watch it in Rerun's viewer.")] = None,
    out: Annotated[str | None, Option(metavar="DIR", help="Default: the next runs/NNN.")] = None,
    resume: Annotated[str | None, Option(metavar="DIR", help="A run to go on with.")] = None,
) -> None:
    """Train a policy with DDPG, into a new run folder."""
    started = process_start()
    settings = options.settings_from(mode="train", **context.params)
    if not settings.resume:  # Here `--sim gazebo` means Gazebo alone, unless asked otherwise.
        settings = settings.with_defaults({"pretrain": False})
    run(settings, started)
