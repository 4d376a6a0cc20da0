"""The `ddpg-nav robot` command, which writes and draws the profile of the user's own robot."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from ddpg_nav.cli import options
from ddpg_nav.cli.running import robot_node
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.files import atomic_write
from ddpg_nav.util.log import logger


def profile(
    out: Annotated[Path, Option(metavar="F", help="The profile to write, as a new YAML file.")],
    urdf: Annotated[Path | None, Option(metavar="F", help="A URDF or xacro file.")] = None,
    xacro_arg: Annotated[
        list[str] | None, Option(metavar="NAME:=VALUE", help="For the xacro file. Repeatable.")
    ] = None,
    nav2_params: Annotated[Path | None, Option(metavar="F", help="Nav2's parameter file.")] = None,
    controllers: Annotated[
        Path | None, Option(metavar="F", help="The parameter file of ros2_control's controllers.")
    ] = None,
    real: Annotated[
        bool, Option("--real", help="Read the running robot's description, TF and scans.")
    ] = False,
    png: Annotated[Path | None, Option(metavar="F", help="Draw it, as a new PNG file.")] = None,
    assignments: options.Assignments = None,
) -> None:
    """Write a robot's profile from its URDF, its Nav2 parameters or the running robot."""
    settings = options.settings_from("", assignments)
    if not (urdf or nav2_params or real):
        raise UserError("Give --urdf, --nav2-params or --real, or several of them.")
    if xacro_arg and not urdf:
        raise UserError("--xacro-arg is for the file of --urdf.")
    arguments = dict(map(_parse_xacro_argument, xacro_arg or []))
    out = options.new_file(out, "--out", ".yaml", ".yml")
    png = png and options.new_file(png, "--png", ".png")
    from ddpg_nav.description.picture import draw_profile
    from ddpg_nav.description.profile import build_profile
    from ddpg_nav.policy.suitability import mismatch_with_range

    running = None
    if real:
        with robot_node("ddpg_nav_profile", settings) as (node, settings):
            from ddpg_nav.ros.robot.description import listen_to_robot

            running = listen_to_robot(node)
    built = build_profile(
        out.stem,
        urdf=urdf and urdf.expanduser(),
        xacro_arguments=arguments,
        nav2_params=nav2_params and nav2_params.expanduser(),
        controllers=controllers and controllers.expanduser(),
        running=running,
        namespace=settings.namespace,
    )
    print(built.draft.as_table(), flush=True)
    for warning in built.draft.warnings:
        logger.warning(warning)
    if png:
        with atomic_write(png) as file:
            file.write(draw_profile(built))
        logger.info(f"Drew {png}")
    with atomic_write(out) as file:
        file.write(built.draft.as_yaml().encode())
    guessed = sum(entry.guessed for entry in built.draft.values.values())
    check = f" Check the {guessed} GUESSED value(s) in it." if guessed else ""
    step, verb = ("Train with", "train") if mismatch_with_range(built.robot) else ("Try", "eval")
    command = shlex.join(["ddpg-nav", verb, "--robot", str(out)])
    logger.info(f"Wrote {out}.{check} {step}: {command}")


def _parse_xacro_argument(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    name = name.removesuffix(":")
    if not (name and equals):
        raise UserError(f"--xacro-arg takes NAME:=VALUE, and not '{text}'.")
    return name, value
