"""The stand-in's node in a thread, with a record of the commands that it hears."""

import math
import time
from threading import Event, Thread

import numpy as np

from ddpg_nav.ros.robot import stand_in_node


class StandInNode(stand_in_node.StandInNode):
    def __init__(self, *arguments, **options):
        self.heard = []  # Each command on the wire, with the time that it came.
        self.stopped_s = -math.inf  # When a zero ended the last motion, by the stand-in's clock.
        super().__init__(*arguments, **options)
        self._stop = Event()
        self._thread = Thread(target=self.run, args=[self._stop.is_set])
        self._thread.start()

    def on_command(self, message):
        super().on_command(message)
        self.heard.append((time.monotonic(), self.stand_in.command))
        self.stopped_s = math.inf if self.moving else min(self.stopped_s, self.stand_in.time_s)

    @property
    def moving(self):
        return bool(np.any(self.stand_in.command))

    def close(self):
        self._stop.set()
        self._thread.join()
