"""Rewrites the tables of docs/settings.md from the code. Run it after changing a setting."""

import json
from itertools import groupby
from pathlib import Path
from typing import Literal, get_args, get_origin

from ddpg_nav.config.files import keys_of
from ddpg_nav.config.settings import Settings

PAGE = Path(__file__).with_name("settings.md")
MARK = "<!-- docs/settings_table.py writes all that follows. -->\n"


def page() -> str:
    lines = []
    for section, fields in groupby(
        keys_of(Settings).items(), lambda item: item[0].rpartition(".")[0]
    ):
        lines += ["", f"## {section or 'The run'}", ""]
        if section and (about := type(getattr(Settings(), section)).__doc__):
            lines += [about, ""]
        lines += ["| Key | Default | Meaning |", "|---|---|---|"]
        for key, field in fields:
            default = "" if field.default_factory else f"`{json.dumps(field.default)}`"
            meaning = field.description or ""
            if get_origin(field.annotation) is Literal:
                meaning += f" One of {', '.join(f'`{c}`' for c in get_args(field.annotation))}."
            lines.append(f"| `{key}` | {default} | {meaning} |")
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
