"""Shows a report's sections in a terminal, or as one page that needs no other file."""

import base64
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from ddpg_nav.util.tables import table

_TERMINAL_ROWS = 8
_PAGE_ROWS = 500
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2937; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem; overflow-wrap: anywhere }
h2 { font-size: 1.15rem; margin: 2rem 0 .5rem; border-bottom: 1px solid #e5e7eb }
img { width: 100%; margin-top: 1rem }
.rows { max-height: 24rem; overflow: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .2rem 1.4rem .2rem 0; white-space: nowrap }
td:last-child { white-space: normal }
th { position: sticky; top: 0; background: white; color: #6b7280; font-weight: 500 }
.warnings { background: #fffbeb; border-left: 4px solid #f59e0b; padding: .6rem 1rem .6rem 2rem }
</style>
"""  # noqa: E501


class Section(NamedTuple):
    """A heading, a line of text and a table."""

    title: str
    text: str
    rows: list[dict[str, str]]


class Picture(NamedTuple):
    """A picture, with the title of the section that it follows."""

    section: str
    caption: str
    png: bytes


def printable(text: str) -> str:
    """Return a user's text such that it sends no codes to a terminal, and begins no new line."""
    return "".join(character if character.isprintable() else " " for character in text)


def as_text(sections: Sequence[Section], warnings: Sequence[str]) -> str:
    """Return the sections and warnings as plain text, with long tables cut short."""
    lines = []
    for title, text, rows in sections:
        lines.append(f"{title}. {text}" if text else title)
        if shown := [{k: printable(v) for k, v in row.items()} for row in rows[:_TERMINAL_ROWS]]:
            lines += [f"  {line}" for line in table(shown).splitlines()]
        if len(rows) > _TERMINAL_ROWS:
            lines.append(f"  and {len(rows) - _TERMINAL_ROWS:,} more, in --out or --json")
        lines.append("")
    lines += [f"Warning: {warning}" for warning in warnings]
    return "\n".join(map(printable, lines)).strip()


def as_html(
    title: str, sections: Sequence[Section], warnings: Sequence[str], pictures: Sequence[Picture]
) -> str:
    """Return the page, with the warnings at its top."""
    page = [_HEAD, _tags("title", title), _tags("h1", title)]
    if warnings:
        page.append(f'<ul class="warnings">{_tags("li", *warnings)}</ul>')
    for heading, text, rows in sections:
        page.append(_tags("h2", heading) + (text and _tags("p", text)))
        if rows:
            lines = [_tags("th", *rows[0])] + [
                _tags("td", *row.values()) for row in rows[:_PAGE_ROWS]
            ]
            body = "".join(f"<tr>{line}</tr>" for line in lines)
            page.append(f'<div class="rows"><table>{body}</table></div>')
        if len(rows) > _PAGE_ROWS:
            page.append(_tags("p", f"The first {_PAGE_ROWS} are shown. summary.json has them all."))
        for _, caption, png in (each for each in pictures if each.section == heading):
            source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
            page.append(f'<img alt="{escape(caption)}" src="{source}">')
    return "\n".join(page)


def _tags(name: str, *texts: str) -> str:
    """All text reaches the page through here, so none of it can be markup."""
    return "".join(f"<{name}>{escape(text)}</{name}>" for text in texts)
