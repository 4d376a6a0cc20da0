"""Shows a report's sections in a terminal, or as one page that needs no other file."""

import base64
import json
import zlib
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ddpg_nav.util.files import atomic_write
from ddpg_nav.util.tables import table

_TERMINAL_ROWS = 8
_PAGE_ROWS = 500
_ASSETS = Path(__file__).with_name("web")
_SCRIPTS = ("floor.js", "maps.js", "timeline.js", "player.js", "page.js")


class Section(NamedTuple):
    """A heading, paragraphs and a table."""

    title: str
    text: str
    rows: list[dict[str, str]]
    view: str = (
        ""  # Its class on a page. The scripts fill `maps` and `player` from the page's data.
    )


class Interval(str):
    """A table's cell with a share and its interval, which a page also draws as a bar."""

    bar: str

    def __new__(cls, share: float, low: float, high: float) -> "Interval":
        """All three are from 0 to 1."""
        cell = super().__new__(cls, f"{share:.0%} ({100 * low:.0f} to {100 * high:.0f})")
        cell.bar = f'<i class="bar" style="--at:{share:.3f};--low:{low:.3f};--high:{high:.3f}"></i>'
        return cell


class Picture(NamedTuple):
    """A picture, with the title of the section that it follows."""

    section: str
    caption: str
    png: bytes


def shown(value: float | None, unit: str = "", digits: int = 2, scale: float = 1) -> str:
    """Return a number as a table shows it."""
    return "-" if value is None else f"{value * scale:,.{digits}f}{unit}"


def printable(text: str) -> str:
    """Return a user's text such that it sends no codes to a terminal, and begins no new line."""
    return "".join(character if character.isprintable() else " " for character in text)


def as_text(sections: Sequence[Section], warnings: Sequence[str]) -> str:
    """Return the sections and warnings as plain text, with long tables cut short."""
    lines = []
    for title, text, rows, _ in sections:
        lines.append(f"{title}. {text}" if text else title)
        if first := [{k: printable(v) for k, v in row.items()} for row in rows[:_TERMINAL_ROWS]]:
            lines += [f"  {line}" for line in table(first).splitlines()]
        if len(rows) > _TERMINAL_ROWS:
            lines.append(f"  and {len(rows) - _TERMINAL_ROWS:,} more, in --out or --json")
        lines.append("")
    lines += [f"Warning: {warning}" for warning in warnings]
    return "\n".join(map(printable, lines)).strip()


def write_page(
    path: Path,
    title: str,
    sections: Sequence[Section],
    warnings: Sequence[str],
    pictures: Sequence[Picture],
    data: dict[str, Any],
) -> None:
    """Write the page, with the warnings at its top. `web/page.js` says what `data` holds."""
    head, style, *scripts = (
        (_ASSETS / name).read_text("utf-8") for name in ("head.html", "page.css", *_SCRIPTS)
    )
    page = [head, f"<style>\n{style}</style>", _tags("title", title), _tags("h1", title)]
    if warnings:
        page.append(f'<ul class="warnings">{_tags("li", *warnings)}</ul>')
    for heading, text, rows, view in sections:
        paragraphs = filter(None, text.split("\n\n"))
        page += [f'<section class="{view}">', _tags("h2", heading), _tags("p", *paragraphs)]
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
        page.append("</section>")
    # Base64 has no markup, whatever text the data holds.
    packed = zlib.compress(json.dumps(data, default=_plain, separators=(",", ":")).encode())
    page.append(f'<script id="data" type="text/plain">{base64.b64encode(packed).decode()}</script>')
    page += ["<script>", *scripts, "</script>"]
    with atomic_write(path) as file:
        file.write("\n".join(page).encode(errors="replace"))


def _plain(array: Any) -> Any:
    """Return an array as lists, to the centimetre, and with None for what is not finite."""
    return np.where(np.isfinite(array), np.asarray(array, float).round(2), np.array(None)).tolist()


def _tags(name: str, *texts: str) -> str:
    """All text reaches the page through here, so none of it can be markup."""
    return "".join(f"<{name}>{escape(text)}{getattr(text, 'bar', '')}</{name}>" for text in texts)
