"""`ddpg-nav eval`."""

from typing import Annotated

from typer import Option

from ddpg_nav.cli import options


def evaluate(
    policy: Annotated[
        list[str] | None,
        Option(metavar="P", help="A file, a run folder or a robot's name. Repeat it to compare."),
    ] = None,
    world: options.Worlds = None,
    robot: options.Robot = None,
    sim: options.Sim = None,
    episodes: Annotated[int | None, Option(metavar="N", help="Default: 100.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Picks the test episodes.")] = None,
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
    """Score policies on test episodes, with no exploration noise."""
    settings = options.settings_from(
        config,
        assignments,
        **{"policy": policy, "world": world, "robot": robot, "sim": sim},
        **{"episodes": episodes, "seed": seed, "video": video, "out": out},
    )

    from ddpg_nav.factory import choose_venue
    from ddpg_nav.training.eval_job import evaluate_policies

    evaluate_policies(settings, choose_venue(settings, False), as_json=as_json)
