"""The stand-in's node in a thread, with a record of the commands that it hears."""

import math
import time
from threading import Event, Thread

import numpy as np

from ddpg_nav.ros.robot import stand_in_node


class StandInNode(stand_in_node.StandInNode):
    def __init__(self, *arguments, **options):
        self.heard = []  # Each command on the wire, with the time that it came.
        super().__init__(*arguments, **options)
        self._stop = Event()
        self._thread = Thread(target=self.run, args=[self._stop.is_set])
        self._thread.start()

    def on_command(self, message):
        super().on_command(message)
        self.heard.append((time.monotonic(), self.stand_in.command))

    @property
    def moving(self):
        return bool(np.any(self.stand_in.command))

    def seconds_to_last_motion(self, since_s):
        """From `since_s` to the zero after which nothing else came."""
        heard = list(self.heard)
        last = max(index for index, (_, command) in enumerate(heard) if command.any())
        return heard[last + 1][0] - since_s if last + 1 < len(heard) else math.inf

    def close(self):
        self._stop.set()
        self._thread.join()
