"""Several simulators as one batch of robots, each started again when it goes wrong."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from ddpg_nav.env.backend import BrokenStepError
from ddpg_nav.perception.scan import SensorReadings
from ddpg_nav.ros.simulation.handle import FrozenError, SimulatorError
from ddpg_nav.ros.simulation.remote import (
    RemoteSimulator,
    StepDurationError,
    StepMessages,
    WrongSensorsError,
)
from ddpg_nav.sim.simulator import PeopleTruth
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import RunError, StoppedError
from ddpg_nav.util.log import logger
from ddpg_nav.worlds.people.tracks import NOBODY, Tracks
from ddpg_nav.worlds.scene import Scene

MAX_FAILURES = 5  # Of one simulator, with no episode finished between them.


class Supervisor:
    """The `Simulator` interface over `instances` simulators, with the same number of robots each.

    `launch` starts the simulator of an index, and returns its robots. The first one's step moves
    them all. `on_step` is told of the very first robot's steps.
    """

    def __init__(
        self,
        launch: Callable[[int], list[RemoteSimulator]],
        instances: int,
        on_step: Callable[[Array, StepMessages], None],
        should_stop: Callable[[], bool],
    ) -> None:
        self.count = 0
        self.simulators: list[RemoteSimulator] = []  # One for each robot.
        self._launch = launch
        self._on_step = on_step
        self._should_stop = should_stop
        self._robots_of: list[range] = []  # The indices of each instance's robots.
        self._failures = np.zeros(instances, int)
        self._down = np.zeros(instances, bool)  # In need of a restart.
        self._playing = np.zeros(0, bool)  # By robot: given a start, and not broken since.
        self._has_worked = False  # Whether any robot has finished an episode.

    def connect(self) -> None:
        """Start the simulators. One that cannot start is not tried again, unless it froze."""
        for instance in range(len(self._down)):
            self.simulators += self._launch(instance)
            self._robots_of.append(range(self.count, len(self.simulators)))
            self.count = len(self.simulators)
        self._playing = np.zeros(self.count, bool)
        for instance, robots in enumerate(self._robots_of):
            try:
                for index in robots:
                    self.simulators[index].connect()
            except FrozenError as error:
                logger.warning(f"{error} It is started once more.")
                self._restart(instance)
        self.simulators[0].on_step = self._on_step

    def close(self) -> None:
        """End every simulator."""
        for robots in self._robots_of:
            self.simulators[robots[0]].handle.close()

    @property
    def placing(self) -> Array:
        """Which robots are still being put at their starts, while the others drive."""
        return self._playing & [simulator.is_placing for simulator in self.simulators]

    def _instance_of(self, index: int) -> int:
        return index // len(self._robots_of[0])

    @contextmanager
    def _catching_failures(self, instance: int) -> Iterator[None]:
        """Drop a simulator's episodes if it fails, and end the run if it keeps failing."""
        try:
            yield
        except SimulatorError as error:
            if isinstance(error, WrongSensorsError) and not self._has_worked:
                raise
            self._failures[instance] += 1
            if self._failures[instance] >= MAX_FAILURES:
                raise RunError(
                    f"Giving up after {MAX_FAILURES} failures in a row. {error}"
                ) from error
            self._down[instance] |= not isinstance(error, StepDurationError)
            robots = self._robots_of[instance]
            episodes = self._playing[robots].sum()
            self._playing[robots] = False
            dropped = {0: "", 1: " The episode is dropped."}
            lost = dropped.get(episodes, f" {episodes} episodes are dropped.")
            logger.warning(f"{str(error).rstrip('.')}.{lost}")

    def _restart(self, instance: int) -> None:
        if self._should_stop():
            raise StoppedError
        robots = self._robots_of[instance]
        old = self.simulators[robots[0]]
        old.handle.close()
        self.simulators[robots.start : robots.stop] = new = self._launch(instance)
        new[0].on_step = old.on_step
        for simulator in new:
            simulator.connect()
        self._down[instance] = False

    def place(
        self,
        index: int,
        scene: Scene,
        pose: Array,
        clock_s: float,
        seed: int,
        people: Tracks = NOBODY,
    ) -> None:
        """Put one robot at `pose` (x, y, yaw) in a scene, and restart its simulator if need be.

        That takes steps. A robot that shares its world cannot have any to itself, so it is only
        `placing` at first.
        """
        instance = self._instance_of(index)
        is_alone = len(self._robots_of[instance]) == 1
        if self._playing[index] and not self.simulators[index].is_placing:
            self._failures[instance] = 0
            self._has_worked = True
        self._playing[index] = False
        while not self._playing[index]:
            with self._catching_failures(instance):
                if self._down[instance]:
                    self._restart(instance)
                simulator = self.simulators[index]
                simulator.people = people
                simulator.begin_placing(scene, pose, clock_s, seed)
                while is_alone and simulator.is_placing:
                    simulator.start_step(np.zeros(2))
                    simulator.finish_step()
                self._playing[index] = True

    def set_people(self, index: int, people: Tracks) -> None:
        """Replace the tracks of the people around one robot."""
        self.simulators[index].people = people

    def people_truth(self) -> PeopleTruth:
        """Return the truth about the people. Clearances include them too."""
        each = [simulator.people.at(simulator.people_time_s) for simulator in self.simulators]
        people = np.zeros((self.count, max(map(len, each)), 5))
        for rows, states in zip(people, each, strict=True):
            rows[: len(states)] = states
        return PeopleTruth(people, np.array([simulator.encounter for simulator in self.simulators]))

    def show_goal(self, index: int, goal: Array) -> None:
        """Mark one robot's goal, at x and y in metres, in its simulator's window."""
        if self._playing[index]:
            with self._catching_failures(self._instance_of(index)):
                self.simulators[index].control.show_goal(goal)

    def drive(self, commands: Array) -> None:
        """Hold commands of shape (robots, 2) for one period. Raise BrokenStepError if any fail."""
        commands = commands * self._playing[:, None]
        for instance, robots in self._in_play():
            with self._catching_failures(instance):
                for index in reversed(robots):
                    self.simulators[index].start_step(commands[index])
        for instance, robots in self._in_play():
            with self._catching_failures(instance):
                for index in robots:
                    self.simulators[index].finish_step()
        if not self._playing.all():
            raise BrokenStepError(~self._playing)

    def _in_play(self) -> list[tuple[int, range]]:
        """Return the instances in which a robot has an episode, each with all of its robots."""
        return [each for each in enumerate(self._robots_of) if self._playing[each[1]].any()]

    def readings(self) -> SensorReadings:
        """Return all scans and odometry. Those of a broken simulator are the last that it sent."""
        each = [simulator.readings() for simulator in self.simulators]
        return SensorReadings(
            replace(each[0].scan, ranges=np.vstack([readings.scan.ranges for readings in each])),
            np.vstack([readings.pose for readings in each]),
            np.vstack([readings.velocity for readings in each]),
        )

    def truth(self) -> tuple[Array, Array]:
        """Return the true poses, of shape (robots, 3), and the clearances in metres, (robots,)."""
        return (
            np.array([simulator.pose for simulator in self.simulators]),
            np.array([simulator.clearance_m for simulator in self.simulators]),
        )
