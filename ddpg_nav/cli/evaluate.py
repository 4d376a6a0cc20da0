"""`ddpg-nav eval`."""

from typing import Annotated

from typer import Option

from ddpg_nav.cli import options
from ddpg_nav.cli.running import run_on_robot
from ddpg_nav.lifetime import process_start


def evaluate(
    policy: Annotated[
        list[str] | None,
        Option(
            metavar="P",
            help="A file, a run folder, a robot's name, dwa, or module:name. Repeat it to compare.",
        ),
    ] = None,
    world: options.Worlds = None,
    robot: options.Robot = None,
    sim: options.Sim = None,
    real: options.Real = None,
    attach: options.Attach = None,
    dry_run: Annotated[
        bool | None, Option("--dry-run", help="With --real, only show the commands.")
    ] = None,
    max_speed: options.MaxSpeed = None,
    record: options.Record = None,
    episodes: Annotated[
        int | None, Option(metavar="N", help="Default: 100; on a robot, no limit.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Picks the test episodes.")] = None,
    replay: Annotated[
        int | None,
        Option(metavar="N", min=0, help="Play and film only the episode of this number."),
    ] = None,
    trials: Annotated[
        str | None, Option(metavar="F", help="Play the starts and goals of a trials file.")
    ] = None,
    resume: Annotated[
        str | None, Option(metavar="DIR", help="Go on with interrupted trials on a robot.")
    ] = None,
    config: options.Config = "",
    assignments: options.Assignments = None,
    video: Annotated[
        str | None, Option(metavar="F", help="Film the first episodes: GIF or MP4.")
    ] = None,
    out: Annotated[
        str | None, Option(metavar="DIR", help="Default: the next runs/eval-NNN.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Score policies on test episodes, with no exploration noise, or drive a real robot."""
    settings = options.settings_from(
        config,
        assignments,
        **{"policy": policy, "world": world, "robot": robot, "sim": sim},
        **{"episodes": episodes, "seed": seed, "video": video, "out": out},
        **{"real": real, "attach": attach, "dry_run": dry_run, "max_speed": max_speed},
        **{"replay": replay, "trials": trials, "resume": resume, "record": record, "mode": "eval"},
    )
    if settings.on_running_topics:
        run_on_robot(settings, process_start(), as_json=as_json)
        return

    from ddpg_nav.factory import choose_venue
    from ddpg_nav.training.eval_job import evaluate_policies

    evaluate_policies(settings, choose_venue(settings, False), as_json=as_json)
