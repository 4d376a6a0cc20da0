"""The commands that use a trained policy: `ddpg-nav eval` and `ddpg-nav export`."""

from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from ddpg_nav.cli import options
from ddpg_nav.cli.running import run
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.files import atomic_write
from ddpg_nav.util.processes import process_start


def evaluate(
    context: Context,
    policy: Annotated[
        list[str] | None,
        Option(
            metavar="P",
            help="A file, a run folder, a robot's name, any, mppi, predictive, dwa, or "
            "module:name. Repeat it to compare.",
        ),
    ] = None,
    world: options.Worlds = None,
    map: Annotated[
        str | None,
        Option(metavar="F", help="Plan on a Nav2 map. It is also the default world."),
    ] = None,
    people: options.People = None,
    make_way: options.MakeWay = None,
    robot: options.Robot = None,
    sim: options.Sim = None,
    real: options.Real = None,
    attach: options.Attach = None,
    nav2: options.Nav2 = None,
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
    flags: dict[str, Any] = context.params | {"real": real or nav2}
    del flags["as_json"]  # Every other flag is a setting.
    settings = options.settings_from(mode="eval", **flags)
    run(settings, process_start(), as_json=as_json)


def export(
    policy: Annotated[
        str, Option(metavar="P", help="A file, a run folder, a robot's name, or any.")
    ] = "burger",
    robot: Annotated[
        str, Option(metavar="R", help="The robot that it is for, which `any` needs.")
    ] = "",
    out: Annotated[Path, Option(metavar="F", help="The ONNX file to write.")] = Path("policy.onnx"),
) -> None:
    """Write a policy as ONNX: observations in, velocities out."""
    if not find_spec("onnx"):
        raise UserError("Exporting needs ONNX: pip install onnx")
    if out.suffix != ".onnx":
        raise UserError(f"{out} must end in .onnx.")
    from ddpg_nav.config.settings import load_settings
    from ddpg_nav.policy.loading import read_policy
    from ddpg_nav.policy.onnx_export import to_onnx

    stored = read_policy(policy)
    if stored.is_for_a_range and not robot:
        raise UserError(f"{stored.path} drives a range of robots. Name one with --robot.")
    if robot:
        settings, profile = stored.adopt(load_settings("", {"robot": robot}))
        stored = stored.for_robot(profile)
        own_limits = {"robot": profile, "action": settings.action}
        stored = replace(stored, layout=stored.layout.model_copy(update=own_limits))
    out.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(out) as file:
        file.write(to_onnx(stored.layout, stored.actor).SerializeToString())
    print(f"Wrote {out} from {stored.path}")
