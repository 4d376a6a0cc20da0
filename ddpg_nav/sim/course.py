"""Numbered episodes, played in a simulator and judged by its truth."""

import numpy as np

from ddpg_nav.common import Array
from ddpg_nav.sim.simulator import Simulator
from ddpg_nav.task.course import Leg
from ddpg_nav.task.frames import from_local, to_local
from ddpg_nav.task.outcome import Outcome, Standing
from ddpg_nav.task.sensing import Senses
from ddpg_nav.worlds.episodes import Episode, Episodes
from ddpg_nav.worlds.grid_kernels import UNREACHED, interpolate


class SimulatedCourse:
    def __init__(self, simulator: Simulator, episodes: Episodes) -> None:
        self.count = count = simulator.count
        self.goals = np.zeros((count, 2))
        self.episodes = episodes
        self.playing: dict[int, Episode] = {}
        self._simulator = simulator
        self._true_goals = np.zeros((count, 2))
        self._lengths_m = np.zeros((count, 0, 0), np.float32)
        self._origins = np.zeros((count, 2))

    def begin(self, index: int, number: int, *, onward: bool) -> Leg:
        simulator, episode = self._simulator, None
        if onward:
            episode = self.episodes.onward(self.playing[index], simulator.truth()[0][index], number)
        if episode is None:
            episode = self.episodes[number]
            simulator.place(
                index, episode.floor.scene, episode.start, episode.clock_s, episode.seed
            )
        self.playing[index], route = episode, episode.route
        simulator.show_goal(index, route.goal)

        # Odometry need not follow a teleport, so the goal is handed over as seen from the robot.
        seen = to_local(simulator.truth()[0][index], route.goal)
        self.goals[index] = from_local(simulator.senses().pose[index], seen)
        self._true_goals[index], self._origins[index] = route.goal, route.origin
        columns, rows = route.length_m.shape
        short = np.maximum(np.subtract((columns, rows), self._lengths_m.shape[1:]), 0)
        if short.any():
            padding = ((0, 0), (0, short[0]), (0, short[1]))
            self._lengths_m = np.pad(self._lengths_m, padding, constant_values=UNREACHED)
        self._lengths_m[index] = UNREACHED
        self._lengths_m[index, :columns, :rows] = route.length_m
        world = episode.world
        return Leg(
            number,
            episode.name or world.name,
            episode.shortest_m,
            "fixed" if world.fixed_time_limit else "by length",
            episode.optimal_s,
        )

    def drive(self, commands: Array) -> None:
        self._simulator.drive(commands)

    def end(self, index: int, outcome: Outcome) -> None:
        """A simulated robot needs no stopping."""

    def senses(self) -> Senses:
        return self._simulator.senses()

    def standing(self) -> Standing:
        pose, clearance_m = self._simulator.truth()
        distance_m = np.hypot(*(self._true_goals - pose[:, :2]).T)
        path_m = interpolate(self._lengths_m, self._origins, pose)
        # Off the grid there is no path to follow, but coming nearer is still progress.
        path_m = np.where(path_m < UNREACHED, path_m, UNREACHED + distance_m)
        return Standing(pose, distance_m, path_m, clearance_m)
