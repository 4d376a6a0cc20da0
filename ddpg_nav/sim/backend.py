"""The backend that plays numbered episodes in a simulator, and judges them by its truth."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ddpg_nav.config.limits import speed_capped
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings, Split
from ddpg_nav.env.episode import EpisodeInfo
from ddpg_nav.env.navigation_env import Journal, NavigationEnv
from ddpg_nav.env.opening import EnvConfig, EnvFactory
from ddpg_nav.env.termination import GroundTruth, Outcome
from ddpg_nav.navigator.goals import Feedback, Goals
from ddpg_nav.navigator.kernels import COMPILED_KERNELS
from ddpg_nav.perception.scan import SensorReadings
from ddpg_nav.sim.simulator import BuiltinSimulator, Simulator, store_row, true_motions
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import frame_origin, from_local, to_local
from ddpg_nav.worlds.catalogue import worlds_of
from ddpg_nav.worlds.episodes import Episode, Episodes
from ddpg_nav.worlds.floor import Route
from ddpg_nav.worlds.grid_kernels import UNREACHED, interpolate

if TYPE_CHECKING:
    from ddpg_nav.planner.static_map import StaticMap

# A simulated localiser is off by a fixed distance, in a direction that goes round in this time,
_ERROR_PERIOD_S = 40.0
_YAW_ERROR_RAD_PER_M = 0.2  # and its yaw sways by up to this for each metre of that distance.


class SimBackend:
    """A `Backend` over any `Simulator`: the built-in one, or those behind ROS."""

    def __init__(
        self,
        simulator: Simulator,
        episodes: Episodes,
        settings: Settings,
        static_map: "StaticMap | None" = None,
    ) -> None:
        self.static_map = static_map
        self._settings, self._period_s = settings, settings.action.period_s
        self.count = count = simulator.count
        self._goals = np.zeros((count, 3))  # x, y and yaw, in each robot's odometry frame.
        self._paths: dict[int, Array] = {}  # By robot, for those that have one, in that frame too.
        self._before_via = np.zeros(count, bool)
        self._passed_via = np.zeros(count, bool)  # In the last step.
        self.placing = np.zeros(count, bool)
        self.episodes = episodes
        self.on_end: Callable[[Episode, Outcome], None] = lambda episode, outcome: None
        self.playing: dict[int, Episode] = {}  # By the robot's index.
        self._simulator = simulator
        self.true_goals = np.zeros((count, 3))  # x, y and yaw, in the frame of the scene.
        self._lengths_m = np.zeros((count, 0, 0), np.float32)  # From each cell to the goal.
        self._origins = np.zeros((count, 2))  # Of those grids.
        self._people_time_s = np.zeros(count)  # Since each robot was placed.
        self._tracks_end_s = np.full(count, np.inf)  # Of the simulator's people.

    def reset(self, index: int, number: int, *, onward: bool) -> EpisodeInfo:
        """Start episode `number` on one robot: from where it stands if `onward`, and if it can."""
        simulator = self._simulator
        episode = None
        if onward:
            episode = self.episodes.onward(self.playing[index], simulator.truth()[0][index], number)
        is_onward = episode is not None
        if episode is None:
            episode = self.episodes[number]
            tracks = episode.first_tracks()
            self._people_time_s[index], self._tracks_end_s[index] = 0.0, tracks.end_s
            scene = episode.floor.scene
            simulator.place(index, scene, episode.start, episode.clock_s, episode.seed, tracks)
            self.placing = simulator.placing
        self.playing[index] = episode
        self._before_via[index] = episode.via is not None
        self._aim(index, episode.via or episode.route)

        timed_path_m = episode.timed_path_m
        if timed_path_m is None:
            timed_path_m = 0.0 if episode.world.fixed_time_limit else episode.shortest_m
        name = episode.name or episode.world.name
        return EpisodeInfo(
            number,
            name,
            episode.shortest_m,
            timed_path_m,
            episode.optimal_s,
            episode.time_limit_s,
            has_people=episode.people is not None,
            is_onward=is_onward,
        )

    def _pass_vias(self) -> None:
        """Give their final goals to the robots that have reached their episodes' first."""
        distance_m = np.hypot(*(self.true_goals - self._simulator.truth()[0])[:, :2].T)
        is_there = (distance_m <= self._settings.episode.arrival_m) & ~self.placing
        self._passed_via = self._before_via & is_there
        self._before_via &= ~is_there
        for index in np.flatnonzero(self._passed_via).tolist():
            self._aim(index, self.playing[index].route)

    def _aim(self, index: int, route: Route) -> None:
        simulator = self._simulator
        simulator.show_goal(index, route.goal)
        # Odometry need not follow a teleport, so the goal is handed over as seen from the robot.
        pose, odometry = simulator.truth()[0][index], simulator.readings().pose[index]
        self._goals[index, :2] = from_local(odometry, to_local(pose, route.goal))
        self._goals[index, 2] = route.goal_yaw_rad - pose[2] + odometry[2]
        self._paths.pop(index, None)
        if (path := self.playing[index].path) is not None:
            self._paths[index] = from_local(odometry, to_local(pose, path))
        self.true_goals[index] = *route.goal, route.goal_yaw_rad
        self._lengths_m[index] = UNREACHED
        self._lengths_m = store_row(self._lengths_m, index, route.length_m, UNREACHED)
        self._origins[index] = route.origin

    def drive(self, commands: Array, feedback: Feedback) -> float:
        """Hold `commands`, of shape (robots, 2) in m/s and rad/s, for one control period."""
        was_placing = self.placing
        self._extend_tracks()
        self._people_time_s += self._period_s * ~was_placing
        try:
            self._simulator.drive(speed_capped(commands, self._settings.max_speed))
        finally:  # Even if some robots broke, others may have got to their starts.
            self.placing = self._simulator.placing
            for index in np.flatnonzero(was_placing & ~self.placing).tolist():
                episode = self.playing[index]
                self._aim(index, episode.via or episode.route)
            self._pass_vias()
        return self._period_s

    def sense(self) -> tuple[SensorReadings, Goals]:
        """Return the newest scans and odometry, and the goals."""
        origins = self._localise() if self.static_map else None
        episode = self._settings.episode
        goals = Goals.at(self._goals, episode.arrival_m, episode.stop_at_goal & ~self._before_via)
        goals = replace(goals, is_new=self._passed_via, paths=self._paths)
        goals = replace(goals, static_map=self.static_map, map_origins=origins)
        return self._simulator.readings(), goals

    def _localise(self) -> Array:
        """Return the map's origin in each robot's odometry frame, and place the goals by it.

        The map frame is that of the scene.
        """
        clocks_s = np.zeros(self.count)
        clocks_s[list(self.playing)] = [episode.clock_s for episode in self.playing.values()]
        phase = 2 * np.pi * (clocks_s + self._people_time_s) / _ERROR_PERIOD_S
        error = [np.cos(phase), np.sin(phase), _YAW_ERROR_RAD_PER_M * np.sin(np.e * phase)]
        error_m = self._settings.episode.localisation_error_m
        believed = self._simulator.truth()[0] + error_m * np.transpose(error)
        origins = frame_origin(self._simulator.readings().pose, believed)
        self._goals[:, :2] = from_local(origins, self.true_goals)
        self._goals[:, 2] = self.true_goals[:, 2] + origins[:, 2]
        return origins

    def end(self, index: int, outcome: Outcome) -> Outcome:
        """Return the outcome as it is, since it goes by the truth."""
        self.on_end(self.playing[index], outcome)
        return outcome

    def ground_truth(self) -> GroundTruth:
        """Return the true poses, distances to the goals, and clearances."""
        pose, clearance_m = self._simulator.truth()
        distance_m = np.hypot(*(self.true_goals - pose)[:, :2].T)
        path_m = interpolate(self._lengths_m, self._origins, pose)
        # Off the grid there is no path to follow, but coming nearer is still progress.
        path_m = np.where(path_m < UNREACHED, path_m, UNREACHED + distance_m)
        people, encounters = self._simulator.people_truth()
        gap_m, near_s, drove_into = encounters.T
        off_path_m = np.zeros(self.count)
        for index in self._paths:
            off_path_m[index] = self.playing[index].off_path_m(pose[index])
        return GroundTruth(
            pose,
            distance_m,
            path_m,
            clearance_m,
            heading_error_rad=pose[:, 2] - self.true_goals[:, 2],
            people=people,
            person_gap_m=gap_m,
            personal_space_s=near_s,
            drove_into=drove_into > 0,
            off_path_m=off_path_m,
        )

    def _extend_tracks(self) -> None:
        """Give the simulator new tracks wherever the old ones end within the next step."""
        ending = self._people_time_s + self._period_s > self._tracks_end_s + 1e-6
        due = np.flatnonzero(ending & ~self.placing)
        if not len(due):
            return
        robots = true_motions(self._simulator)
        for index, now_s in zip(due.tolist(), self._people_time_s[due].tolist(), strict=True):
            people = self.playing[index].people
            assert people is not None
            tracks = people.tracks(now_s, now_s + self._period_s, robots[index])
            self._tracks_end_s[index] = tracks.end_s
            self._simulator.set_people(index, tracks)


def make_sim_env(
    config: EnvConfig, simulator: Simulator, split: Split, seed: int, journal: Journal | None = None
) -> NavigationEnv:
    """Return an environment that plays a split's episodes in any simulator."""
    # In a mix, the rules of one world would be forced on the others.
    rules = dict(config.worlds[0].rules_in(split)) if len(config.worlds) == 1 else {}
    settings = config.settings.changed(rules)
    if split == Split.TRAIN:
        settings = settings.for_training()
    else:  # Every policy must meet the same episodes.
        settings = settings.changed({"episode.chain_goals": False})
    # Each episode must be the same, whatever came before it.
    settings = settings.changed({"drive.keep_costmap": False})
    episodes = Episodes(config.worlds, settings.episode, split, seed)
    static_map = None
    if settings.plans_on_map:
        from ddpg_nav.env.maps import load_map

        static_map = load_map(settings, config.robot)
    backend = SimBackend(simulator, episodes, settings, static_map)
    return NavigationEnv(backend, settings, config.robot, journal, COMPILED_KERNELS)


def make_builtin_env(
    config: EnvConfig, split: Split, count: int, seed: int, body: Robot | None = None
) -> NavigationEnv:
    """Return an environment of `count` robots in the built-in simulator.

    `body` is the robot that is simulated, if it is not the one that the policy is told of.
    """
    settings = config.settings
    body = body or config.robot
    faults = settings.randomise if split == Split.TRAIN else settings.randomise.without_drift()
    if split == Split.TRAIN and settings.train.margin_m:  # It learns to keep its distance.
        body = body.model_copy(update={"radius_m": body.radius_m + settings.train.margin_m})
        config = replace(config, worlds=worlds_of(settings, body))
    max_range_m = settings.observation.max_range_m
    simulator = BuiltinSimulator(body, faults, settings.action.period_s, count, max_range_m)
    return make_sim_env(config, simulator, split, seed)


BUILTIN = EnvFactory(
    name="builtin",
    sim="builtin",
    open=lambda config: nullcontext(partial(make_builtin_env, config)),
    batched=True,
)
