"""CSV logs, and tables for a terminal."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ddpg_nav.util.files import atomic_write, naming_errors


def _cell(value: object) -> object:
    """Format a value for a CSV file. Text that a spreadsheet would run as a formula stays text."""
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"
    return value


class CsvLog:
    """A CSV file that grows by rows. Unless it has a header, the first row's keys become that."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = path.open("a", newline="", encoding="utf-8", errors="replace")
        self._writer = csv.writer(self._file, lineterminator="\n")
        self._header: list[str] = []
        if self._file.tell():
            with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
                self._header = [_unescaped(key) for key in next(csv.reader(file), [])]

    def write(self, row: Mapping[str, object]) -> None:
        """Append a row, after the header if it is the first."""
        with naming_errors(self._path):
            if not self._header:
                self._writer.writerow(map(_cell, row))
                self._header = list(row)
            self._writer.writerow(_cell(row.get(key)) for key in self._header)

    def flush(self) -> int:
        """Hand the rows to the system, and return the file's size in bytes."""
        with naming_errors(self._path):
            self._file.flush()
        return self._file.tell()

    def cut_back(self, size: int) -> None:
        """Drop all that follows the first `size` bytes."""
        size = min(size, self.flush())
        self._file.truncate(size)
        self._file.seek(size)
        if not size:
            self._header = []

    def close(self) -> None:
        """Flush the file and close it."""
        with naming_errors(self._path):
            self._file.close()


def write_rows(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """Write a whole CSV file atomically, with a column for every key of the rows."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in grid_of(rows, ""))
    with atomic_write(path) as file:
        file.write(text.getvalue().encode(errors="replace"))


def read_rows(path: Path) -> list[dict[str, str]]:
    """Read a `CsvLog`'s rows as text. A last line that is still being written is left out."""
    text = path.read_text(encoding="utf-8-sig", errors="replace").rpartition("\n")[0]
    rows = csv.DictReader(io.StringIO(text), restval="")
    return [{key: _unescaped(value) for key, value in row.items() if key} for row in rows]


def _unescaped(text: str) -> str:
    return text[1:] if text[:1] == "'" and _cell(text[1:]) == text else text


def grid_of(rows: Sequence[Mapping[str, Any]], blank: str = "-") -> list[list[Any]]:
    """Return a header with every key of the rows, and then each row's values."""
    header = list(dict.fromkeys(key for row in rows for key in row))
    return [header, *([row.get(key, blank) for key in header] for row in rows)]


def table(rows: Sequence[Mapping[str, str]]) -> str:
    """Format rows as aligned plain text, which reads the same in a terminal and a launch log."""
    lines = grid_of(rows)
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
