"""Finds the time, the person, x and y in a table: by its headings, or else by their order."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError

MAX_BYTES = 50_000_000
FORM = (
    "Each row must be frame, person, x and y in metres, or the 8 columns of ETH's obsmat.txt, "
    "unless headings such as time_s, person, x and y name the columns."
)

_ROLES = ("time or frame", "person", "x", "y")
# Where the roles are in a row, by its length. ETH's obsmat.txt has z between x and y.
_USUAL_COLUMNS = {4: [0, 1, 2, 3], 8: [0, 1, 2, 4]}
_THOR_WIDTH = 6  # THÖR's tables have no headings, and two more columns after the usual four.
_WHO = "(person|ped|pedestrian|human|agent|track|object)"
_NOT_A_RATE = r"(?!.*\b(v|vel\w*|speed|a|acc\w*|s|mps)\b)"
# The headings of each role, the surest first. They are matched against words in lower case.
_HEADINGS = (
    (r"(t|time|time ?stamp|stamp|secs?|seconds)( (in )?([mun]?s|secs?|seconds))?", r"frame.*"),
    (rf"{_WHO} ?(id|no|number)?", "id", rf"{_WHO}.*"),
    *(
        (rf"(pos|position|p)? ?{axis}( [cm]?m)?", rf"{_NOT_A_RATE}(.* )?{axis}( .*)?")
        for axis in "xy"
    ),
)
_METRES = {"mm": 1e-3, "cm": 1e-2, "ft": 0.3048}
_COMMENT = re.compile(r"\s*[#%](?![A-Z/0]+[!?]|N/A)")  # A spreadsheet's #DIV/0! is no comment.
_LARGEST = 1e20


class Columns(NamedTuple):
    """What a table says, with an entry for each row."""

    times: Array  # As they are written.
    time_heading: str  # Its words in lower case, or empty.
    people: Array  # Numbers, or else names.
    positions: Array  # Shape (rows, 2), in metres.


def read_columns(path: Path) -> Columns:
    """Read a table. Titles and headings may stand above the rows, and comments anywhere."""
    titles, rows, delimiter = _cells(path)
    first = next(iter(rows.values()))
    headings = next((cells for cells in titles[::-1] if any(_matches(cells)[2:])), [])
    rows = {line: cells for line, cells in rows.items() if cells != headings}
    if len(headings) == len(first) - 1 and len({row[0] for row in rows.values()}) == len(rows):
        headings = ["", *headings]  # R gives no heading to the rows' names.
    columns = _columns(path, headings, first)
    # Under headings, a row's last cells may be blank. Between spaces, a blank would shift the rest.
    widest = len(headings or first) if delimiter == " " else max(len(headings), len(first))
    narrowest = max(columns) + 1 if headings and delimiter != " " else widest
    for line, cells in rows.items():
        if not narrowest <= len(cells) <= widest:
            raise UserError(f"Line {line} of {path} has {len(cells)} column(s). {FORM}")

    def numbers(column: int) -> Array:
        values = [_number(cells[column]) for cells in rows.values()]
        if None in values:
            line = list(rows)[values.index(None)]
            raise UserError(f"Line {line} of {path} has '{rows[line][column][:40]}' for a number.")
        return np.array(values)

    time, person, x, y = columns
    words = dict(enumerate(map(_words, headings)))
    names = [cells[person] for cells in rows.values()]
    are_named = all(name and _number(name) is None for name in names)
    metres = [_METRES.get(words.get(axis, "").rpartition(" ")[2], 1.0) for axis in (x, y)]
    return Columns(
        numbers(time),
        words.get(time, ""),
        np.array(names) if are_named else numbers(person),
        np.column_stack([numbers(x), numbers(y)]) * metres,
    )


def _cells(path: Path) -> tuple[list[list[str]], dict[int, list[str]], str]:
    """Return the cells of the lines above the rows, the rows by line number, and the delimiter."""
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over {MAX_BYTES // 10**6} MB. Give a part of the recording.")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise UserError(f"{path} is not UTF-8 text. Save it as that.")
    lines = text.split("\n")
    filled = [line for line in lines if re.search(r"\d", line) and not _COMMENT.match(line)]
    delimiter = _delimiter(filled[len(filled) // 2] if filled else "")
    titles: list[list[str]] = []
    rows: dict[int, list[str]] = {}
    for number, line in enumerate(lines, 1):
        cells = _split(line.lstrip("#% "), delimiter)
        is_number = [_number(cell) is not None for cell in cells] if not rows else []
        if cells and not _COMMENT.match(line) and (rows or sum(is_number, is_number[0]) >= 3):
            rows[number] = _split(line.partition(" # ")[0], delimiter)
        elif not rows:
            titles.append(cells if len(cells) > 1 else _split(line.lstrip("#% "), " "))
    if not rows:
        raise UserError(f"{path} holds no rows of numbers. {FORM}")
    return titles, rows, delimiter


def _delimiter(row: str) -> str:
    """Return the mark that divides a row. A space stands for any run of spaces and tabs."""
    if ";" in row:
        return ";"
    if "\t" in row.strip() and ",\t" not in row:
        return "\t" if row.count("\t") >= 3 and "\t\t" not in row.strip() else " "
    has_decimal_commas = re.fullmatch(r"[-\d,]*\d( +[-\d,]*\d){3,}", row.strip())
    return "," if "," in row and not has_decimal_commas else " "


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":  # A unit stays with its heading, as in `x (m)`.
        line = re.sub(r" (?=[(\[])", "", " ".join(line.split()))
    reader = csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True)
    cells = [cell.strip() for cell in next(reader)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _number(cell: str) -> float | None:
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        return None
    return value if abs(value) < _LARGEST else None


def _words(heading: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", heading).lower()))


def _matches(headings: list[str]) -> list[list[int]]:
    """Return for each role the columns that its surest matching pattern finds."""
    words = [_words(heading) for heading in headings]

    def found(pattern: str) -> list[int]:
        return [column for column, text in enumerate(words) if re.fullmatch(pattern, text)]

    return [next(filter(None, map(found, patterns)), []) for patterns in _HEADINGS]


def _columns(path: Path, headings: list[str], row: list[str]) -> list[int]:
    """Return the column of each role. The usual order serves if no heading speaks against it."""
    matches = _matches(headings)
    if all(len(found) == 1 for found in matches):
        return [found[0] for found in matches]
    blanks = next(column for column, cell in enumerate(row) if cell)
    width = 4 if len(row) == _THOR_WIDTH and not (headings or blanks) else len(row) - blanks
    usual = [blanks + column for column in _USUAL_COLUMNS.get(width, [])]
    if usual and all(k in found or not found for k, found in zip(usual, matches, strict=True)):
        return usual
    if not headings:
        raise UserError(f"{path} has {len(row) - blanks} column(s), and no headings. {FORM}")
    role, found = next(pair for pair in zip(_ROLES, matches, strict=True) if len(pair[1]) != 1)
    raise UserError(
        f"{path} has {len(found) or 'no'} columns for the {role} among its headings, "
        f"{', '.join(headings)[:200]}. Name one each of time_s (or frame), person, x and y."
    )
