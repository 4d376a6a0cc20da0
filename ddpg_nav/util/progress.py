"""A progress bar on a terminal, and plain lines anywhere else."""

import sys
import time

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from ddpg_nav.util.log import logger

_BAR_EVERY_S = 0.25  # Often enough to look alive.
_PLAIN_EVERY_S = 10.0  # Seldom enough for a log file.


class ProgressLine:
    """Shows how far a job has come, and the time left. Use it in a `with` block."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._shown_at = time.monotonic()
        self._first: tuple[float, float] | None = None  # The time and share of the first call.
        self._bar = Progress(
            TextColumn(title, markup=False),
            BarColumn(bar_width=16),
            TextColumn("{task.description}", markup=False),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
        )
        self._task = self._bar.add_task("starting", total=1)
        self._live = sys.stderr.isatty()

    def __enter__(self) -> "ProgressLine":
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._bar.stop()

    @property
    def due(self) -> bool:
        """Whether it is time to call `show` again."""
        wait_s = _BAR_EVERY_S if self._live else _PLAIN_EVERY_S
        return self._first is None or time.monotonic() - self._shown_at >= wait_s

    def show(self, done: float | None, status: str) -> None:
        """Show the share that is `done`, from 0 to 1 if it is known, with a few words of status."""
        self._shown_at = now = time.monotonic()
        if self._first is None:
            self._first = now, done or 0.0
            return
        since, done_then = self._first
        text = status if done is None else f"{done:4.0%}  {status}"
        if done and done > done_then:
            left_s = round((now - since) * (1 - done) / (done - done_then))
            text += f"  {left_s // 60}:{left_s % 60:02d} left"
        if self._live:
            self._bar.update(self._task, completed=done, description=text, refresh=True)
        else:
            logger.info(f"{self._title} {text}")
