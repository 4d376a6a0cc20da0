"""Several simulators as one batch of robots, each started again when it goes wrong."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from rclpy.node import Node

from ddpg_nav.config.settings import Settings
from ddpg_nav.env.backend import BrokenStepError
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.perception.scan import SensorReadings, stacked
from ddpg_nav.ros.simulation.handle import FrozenError, SimulatorError, SimulatorHandle
from ddpg_nav.ros.simulation.remote import RemoteSimulator, StepDurationError, WrongSensorsError
from ddpg_nav.sim.simulator import PeopleTruth
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import RunError, StoppedError
from ddpg_nav.util.log import logger
from ddpg_nav.worlds.people.tracks import NOBODY, Tracks
from ddpg_nav.worlds.scene import Scene

# This starts a simulator, and returns its robots. The first one's step moves them all.
Start = Callable[[SimulatorHandle, Settings], list[RemoteSimulator]]

MAX_FAILURES = 5  # Of one simulator, with no episode finished between them.


class Supervisor:
    """The `Simulator` interface over `ros.instances` simulators, with as many robots in each."""

    def __init__(
        self, node: Node, namespace: str, name: str, start: Start, config: EnvConfig
    ) -> None:
        """`name` is what messages call a simulator."""
        self._node, self._namespace, self._name = node, namespace, name
        self._start, self._config = start, config
        instances = config.settings.ros.instances
        self._each = each = config.settings.ros.robots
        self.count = instances * each
        self.simulators: list[RemoteSimulator] = []  # One for each robot.
        self._robots_of = [range(first, first + each) for first in range(0, self.count, each)]
        self._handles: dict[int, SimulatorHandle] = {}
        self._failures = np.zeros(instances, int)
        self._down = np.zeros(instances, bool)  # In need of a restart.
        self._playing = np.zeros(self.count, bool)  # By robot: given a start, and not broken since.
        self._has_worked = False  # Whether any robot has finished an episode.

    def _launch(self, instance: int) -> list[RemoteSimulator]:
        settings = self._config.settings
        topics = f"{self._namespace}/instance_{instance}" if instance else self._namespace
        handle = SimulatorHandle(self._node, topics, self._name, settings.ros.timeout_s)
        self._handles[instance] = handle
        # Each has its own sensor noise, and only the first a window.
        changes = {"seed": (settings.seed + instance) % 2**63, "gui": settings.gui and not instance}
        return self._start(handle, settings.changed(changes))

    def connect(self) -> None:
        """Start the simulators. One that cannot start is not tried again, unless it froze."""
        for instance in range(len(self._robots_of)):
            self.simulators += self._launch(instance)
        for instance, robots in enumerate(self._robots_of):
            try:
                for index in robots:
                    self.simulators[index].connect()
            except FrozenError as error:
                logger.warning(f"{error} It is started once more.")
                self._restart(instance)

    def close(self) -> None:
        """End every simulator."""
        for handle in self._handles.values():
            handle.close()

    @property
    def placing(self) -> Array:
        """Which robots are still being put at their starts, while the others drive."""
        return self._playing & [simulator.is_placing for simulator in self.simulators]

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
        if self._config.should_stop():
            raise StoppedError
        robots = self._robots_of[instance]
        old = self.simulators[robots[0]]
        self._handles[instance].close()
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
        instance = index // self._each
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
                while self._each == 1 and simulator.is_placing:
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
            with self._catching_failures(index // self._each):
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
            stacked([readings.scan for readings in each]),
            np.vstack([readings.pose for readings in each]),
            np.vstack([readings.velocity for readings in each]),
        )

    def truth(self) -> tuple[Array, Array]:
        """Return the true poses, of shape (robots, 3), and the clearances in metres, (robots,)."""
        return (
            np.array([simulator.pose for simulator in self.simulators]),
            np.array([simulator.clearance_m for simulator in self.simulators]),
        )
