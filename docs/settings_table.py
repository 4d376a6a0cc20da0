"""Rewrites the tables of docs/settings.md from the code. Run it after changing a setting."""

import json
from itertools import groupby
from pathlib import Path
from typing import Literal, get_args, get_origin

from ddpg_nav.config.files import Flat, flatten, keys_of
from ddpg_nav.config.robot import DEFAULT_ROBOT, SHIPPED_ROBOTS
from ddpg_nav.config.settings import Settings
from ddpg_nav.training.budget import with_budget
from ddpg_nav.training.new_run import new_run

PAGE = Path(__file__).with_name("settings.md")
MARK = "<!-- docs/settings_table.py writes all that follows. -->\n"


def trained_with(robot: str) -> Flat:
    """Return the values that `ddpg-nav train` resolves for a robot."""
    given = Settings(robot=robot)
    settings, profile, _ = new_run(given)
    settings = with_budget(settings, profile, given, over_ros=False)
    return flatten(settings.model_dump()) | {"robot": ""}


def page() -> str:
    runs = {robot: trained_with(robot) for robot in SHIPPED_ROBOTS}
    lines = ["", "## Defaults that follow from the robot", ""]
    lines += [f"| Key | {' | '.join(runs)} |", "|---" * (1 + len(runs)) + "|"]
    for key in keys_of(Settings):
        values = [f"`{json.dumps(run[key])}`" for run in runs.values()]
        if len(set(values)) > 1:
            lines.append(f"| `{key}` | {' | '.join(values)} |")
    for section, fields in groupby(
        keys_of(Settings).items(), lambda item: item[0].rpartition(".")[0]
    ):
        lines += ["", f"## {section or 'The run'}", ""]
        if section and (about := type(getattr(Settings(), section)).__doc__):
            lines += [about, ""]
        lines += ["| Key | Default | Meaning |", "|---|---|---|"]
        for key, field in fields:
            default = f"`{json.dumps(runs[DEFAULT_ROBOT][key])}`"
            meaning = (field.description or "").replace("\n", " ")
            if get_origin(field.annotation) is Literal:
                meaning += f" One of {', '.join(f'`{c}`' for c in get_args(field.annotation))}."
            lines.append(f"| `{key}` | {default} | {meaning} |")
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
