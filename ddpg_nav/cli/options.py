"""The options that commands share."""

import os
import re
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ddpg_nav.cli.unused_settings import warn_of_unused_in_command
from ddpg_nav.config.settings import Settings, load_settings, parse_assignment
from ddpg_nav.util.errors import UserError

# Other flags are their keys.
_KEYS = {"people": "episode.people", "make_way": "episode.make_way", "live": "train.live"}

Worlds = Annotated[
    list[str] | None,
    Option(
        "--world",
        metavar="W",
        help="everything (the default), mixed, clutter, rooms, crowd, busy, plaza, "
        "circle_crossing, stage1 to stage4, an SDF file, a map's YAML file, a table of people, "
        "a folder of them, or a BARN folder. Repeatable.",
    ),
]
Robot = Annotated[
    str | None,
    Option(
        metavar="R",
        help="burger (the default), waffle_pi, turtlebot4, jackal, courier or a YAML file.",
    ),
]
People = Annotated[
    str | None,
    Option(metavar="N|TABLE", help="Add this many walkers to the world, or these recorded people."),
]
MakeWay = Annotated[
    float | None,
    Option(metavar="SHARE", help="Walkers who avoid the robot: 0.5, or in training 1."),
]
Demos = Annotated[
    list[str] | None, Option(metavar="BAG", help="Demonstrations to learn from. Repeatable.")
]
Sim = Annotated[str | None, Option(metavar="S", help="builtin (the default), gazebo or classic.")]
Config = Annotated[str, Option(metavar="F", help="A YAML file of settings, or a preset's name.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting. Repeatable.")
]
Real = Annotated[bool | None, Option("--real", help="Drive a real robot, through the guard.")]
Nav2 = Annotated[
    bool | None, Option("--nav2", help="Drive as Nav2's controller, through its velocity smoother.")
]
Attach = Annotated[
    bool | None, Option("--attach", help="Use a running simulator; --world names its world's file.")
]
MaxSpeed = Annotated[
    float | None, Option(metavar="M/S", help="Cap the speed, on a robot or in a simulator.")
]
Record = Annotated[bool | None, Option("--record", help="Record a bag in the results' folder.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document and nothing else.")]


def settings_from(config: str, assignments: list[str] | None, **flags: Any) -> Settings:
    """Return a command's settings. Flags override `--set`, which overrides the file.

    A flag that was not given is None, or else an empty tuple if it may be repeated.
    """
    if re.search(r"[^-+.\d\s]", flags.get("people") or ""):  # It is no number.
        flags["episode.people_table"] = flags.pop("people")
    typed = dict(map(parse_assignment, assignments or []))
    typed |= {_KEYS.get(flag, flag): v for flag, v in flags.items() if v not in (None, ())}
    settings = load_settings(config, typed)
    command = "".join(sys.argv[1:2])
    warn_of_unused_in_command(command, settings, typed)
    return settings


def new_file(path: Path, flag: str, *suffixes: str) -> Path:
    """Return the path of a file that a flag names, once it is known that it can be a new one."""
    path = path.expanduser()
    if os.path.lexists(path):
        raise UserError(f"{path} exists, and is never overwritten. Choose another {flag}.")
    if suffixes and path.suffix.lower() not in suffixes:
        raise UserError(f"{path} must end in {suffixes[0]}.")
    if not path.parent.is_dir():
        raise UserError(f"There is no folder {path.parent} for {flag}.")
    return path
