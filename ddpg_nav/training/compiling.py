"""Compiles a first run's kernels on two cores, and shows that in the progress line.

Numba compiles one function at a time in a process. So this module is also a program, which puts
the kernels of perception and the planner into the cache while the run compiles the others.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
from numba.core import event

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import ObservationSettings, Settings
from ddpg_nav.navigator.goals import Goals
from ddpg_nav.navigator.navigator import Navigator
from ddpg_nav.perception.scan import SensorReadings, scan_from
from ddpg_nav.sim.backend import COMPILED_KERNELS
from ddpg_nav.util.processes import python_module
from ddpg_nav.util.progress import ProgressLine
from ddpg_nav.util.threads import usable_cores


class Compilation(event.Listener):
    """Is told by Numba of each function that it did not find in the cache."""

    def __init__(self, helper: list[str] | None, stack: ExitStack) -> None:
        """`helper` is the command of the second process. `stack` ends it and the progress line."""
        self.functions = 0
        self._helper = helper
        self._stack = stack
        self._line = ProgressLine("compiling")

    def on_start(self, _: event.Event) -> None:
        """Count a function. The first one also starts the second process and the progress line."""
        if not self.functions:
            self._stack.enter_context(self._line)
            if self._helper:
                # If it fails, the run compiles those kernels itself, and reports any error then.
                process = subprocess.Popen(self._helper, stderr=subprocess.DEVNULL)
                self._stack.enter_context(process)
                self._stack.callback(process.terminate)
        self.functions += 1
        if self._line.due:
            self._line.show(None, f"function {self.functions}; only a first run waits for this")

    def on_end(self, _: event.Event) -> None:
        """Do nothing."""


@contextmanager
def compiling(settings: Settings, robot: Robot, *, simulates: bool) -> Iterator[Compilation]:
    """Show and speed up whatever is compiled in this block. Usually that is nothing."""
    helper = None
    if simulates and usable_cores() > 1:
        observation = settings.observation.model_dump_json()
        helper = python_module(__name__, observation, robot.model_dump_json())
    with ExitStack() as stack:
        compilation = Compilation(helper, stack)
        with event.install_listener("numba:compile", compilation):
            yield compilation


def _compile_navigator(observation: ObservationSettings, robot: Robot) -> None:
    scan = scan_from(robot.lidar, np.ones((1, robot.lidar.beams), np.float32))
    readings = SensorReadings(scan, np.zeros((1, 3)), np.zeros((1, 2)))
    navigator = Navigator(robot, Settings(observation=observation), 1, COMPILED_KERNELS)
    navigator.observe(readings, Goals.at((1, 1), stops=False))


if __name__ == "__main__":
    _compile_navigator(
        ObservationSettings.model_validate_json(sys.argv[1]), Robot.model_validate_json(sys.argv[2])
    )
