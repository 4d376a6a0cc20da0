"""A progress bar on a terminal, and plain lines anywhere else."""

import math
import sys
import time

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from ddpg_nav.util.log import logger

_BAR_EVERY_S = 0.25  # Often enough to look alive.
_PLAIN_EVERY_S = 10.0  # Seldom enough for a log file.


class ProgressLine(Progress):
    """Shows how far a job has come, and the time left. Use it in a `with` block."""

    def __init__(self, title: str) -> None:
        is_plain = not sys.stderr.isatty()
        super().__init__(
            TextColumn(title, markup=False),
            BarColumn(bar_width=16),
            TextColumn("{task.description}", markup=False),
            console=Console(stderr=True, quiet=is_plain),
            auto_refresh=False,
            speed_estimate_period=math.inf,
            transient=True,
            disable=is_plain,
        )
        self._title = title
        self._task = self.add_task("starting", total=1)
        self._shown_s = -math.inf

    @property
    def due(self) -> bool:
        """Whether it is time to call `show` again."""
        wait_s = _PLAIN_EVERY_S if self.disable else _BAR_EVERY_S
        return time.monotonic() - self._shown_s >= wait_s

    def show(self, done: float | None, status: str) -> None:
        """Show the share that is `done`, from 0 to 1 if it is known, with a few words of status."""
        is_first, self._shown_s = self._shown_s == -math.inf, time.monotonic()
        self.update(self._task, completed=done)
        text = status if done is None else f"{done:4.0%}  {status}"
        if left_s := self.tasks[0].time_remaining:
            text += f"  {left_s // 60}:{left_s % 60:02} left"
        self.update(self._task, description=text, refresh=True)
        if self.disable and not is_first:
            logger.info(f"{self._title} {text}")
