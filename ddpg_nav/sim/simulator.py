"""The built-in simulator, and the interface that it shares with those behind ROS."""

import math
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from ddpg_nav.config.robot import Lidar, Robot
from ddpg_nav.config.settings import NO_FAULTS, RandomiseSettings
from ddpg_nav.perception.footprint import FARTHEST_CLEARANCE_M
from ddpg_nav.perception.merge import merge, merged_off_plane
from ddpg_nav.perception.scan import Scan, SensorReadings, rows_of, scan_from
from ddpg_nav.sim.clouds import off_plane_seen
from ddpg_nav.sim.fleet_kernel import SCAN_DELAY, Body, Fleet, advance, follow_all
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.threads import in_threads
from ddpg_nav.worlds.people.tracks import COLUMNS, NOBODY, Tracks
from ddpg_nav.worlds.scene import Scene, as_shapes

LONGEST_TICK_S = 0.02  # A control period is cut into equal physics steps of at most this.
_FEW_SHAPES = 250  # In a scene with more, a robot holds only the shapes near it.
_RELOAD_DISTANCE_M = 0.5  # How far it goes before those are looked up anew.
_TURN_DRIFT_SHARE = 0.25  # The drift of odometry's heading, relative to that of its distance.

_advance_in_threads = in_threads(advance, "robots")


class PeopleTruth(NamedTuple):
    """Where the people around each robot are, and how it met them in the last step."""

    people: Array  # As `GroundTruth.people`.
    encounters: Array  # Shape (robots, 3): what `people_kernel.encounter` returns.


class Simulator(Protocol):
    """Moves a batch of robots, and knows the truth about them."""

    count: int

    @property
    def placing(self) -> Array:
        """Which robots `place` has not yet got to their starts. Each `drive` tries again."""

    def place(
        self,
        index: int,
        scene: Scene,
        pose: Array,
        clock_s: float,
        seed: int,
        people: Tracks = NOBODY,
    ) -> None:
        """Put one robot at rest in a scene whose obstacles have been moving for `clock_s`.

        The people's time starts at zero now.
        """

    def set_people(self, index: int, people: Tracks) -> None:
        """Replace the tracks of the people around one robot with ones that reach further."""

    def show_goal(self, index: int, goal: Array) -> None:
        """Mark one robot's goal (x, y) in the simulator's window, if it has one."""

    def drive(self, commands: Array) -> None:
        """Hold `commands`, of shape (robots, 2) in m/s and rad/s, for one control period."""

    def readings(self) -> SensorReadings:
        """Return the newest scans and odometry."""

    def truth(self) -> tuple[Array, Array]:
        """Return the true poses (robots, 3), and the last step's least clearances (robots,)."""

    def people_truth(self) -> PeopleTruth:
        """Return the truth about the people. Clearances include them too."""


class BuiltinSimulator:
    """A compiled 2D `Simulator` of differential-drive robots, each in a scene of its own."""

    def __init__(
        self,
        robot: Robot,
        faults: RandomiseSettings,
        period_s: float,
        count: int,
        max_range_m: float = math.inf,
    ) -> None:
        """Returns from beyond `max_range_m` of the robot may be wrong, which saves time."""
        self.count = count
        self.placing = np.zeros(count, bool)
        self._lidars = robot.lidars
        self._ticks = math.ceil(period_s / LONGEST_TICK_S - 1e-9)
        self._body = _body_of(robot, period_s / self._ticks)
        self._fault_bounds = _fault_bounds(robot, faults)
        longest_delay_s = max(faults.scan_delay_s, robot.response.delay_s + faults.command_delay_s)
        most_beams = self._body.beam_directions.shape[-1]
        self._fleet = Fleet(
            pose=np.zeros((count, 3)),
            odometry=np.zeros((count, 3)),
            velocity=np.zeros((count, 2)),
            least_clearance_m=np.zeros(count),
            clearance_m=np.zeros(count),
            ranges=np.zeros((count, len(self._lidars), most_beams), np.float32),
            ticks=np.zeros(count, np.int64),
            history=np.zeros((count, round(longest_delay_s / self._body.tick_s) + 2, 5)),
            faults=np.zeros((count, len(self._fault_bounds[0]))),
            seed=np.zeros(count, np.int64),
            start_s=np.zeros(count),
            shape_counts=np.zeros((count, 2), np.int64),
            shapes=np.zeros((count, 0, 6)),
            movers=np.zeros((count, 0, 7)),
            track_samples=np.zeros((count, 2, 0, COLUMNS), np.float32),
            track_shape=np.zeros((count, 2), np.int64),
            track_timing=np.ones((count, 2)),
            people=np.zeros((count, 0, 5)),
            encounters=np.zeros((count, 3)),
        )
        # For each sensor that sends clouds, by its index: every robot's `Scan.off_plane`.
        clouds = [k for k, lidar in enumerate(self._lidars) if lidar.is_cloud]
        self._off_plane = {k: np.zeros((count, 0, 3), np.float32) for k in clouds}
        self._merged = merge(self.scans(), self._lidars)
        self._scenes: dict[int, Scene] = {}
        self._loaded_at = np.full((count, 2), np.nan)  # NaN where a robot holds its whole scene.
        reaches_m = [each.range_max_m + math.hypot(each.x_m, each.y_m) for each in self._lidars]
        max_range_m = min(max_range_m, max(reaches_m))
        top_mps = robot.max_wheel_mps * robot.response.linear_gain * (1 + faults.gain)
        self._load_radius_m = (
            max(max_range_m, FARTHEST_CLEARANCE_M + robot.enclosing_radius_m)
            + _RELOAD_DISTANCE_M
            + top_mps * max(period_s, faults.scan_delay_s)
        )
        self._all = np.arange(count)
        self._no_commands = np.zeros((count, 2))

    def place(
        self,
        index: int,
        scene: Scene,
        pose: Array,
        clock_s: float,
        seed: int,
        people: Tracks = NOBODY,
    ) -> None:
        """Put one robot at rest in a scene, draw its faults from `seed`, and take a scan."""
        self._fleet.pose[index] = pose
        self.set_scene(index, scene)
        self.set_people(index, people)
        fleet = self._fleet
        fleet.odometry[index] = pose
        fleet.history[index] = (*pose, 0, 0)
        fleet.velocity[index] = fleet.ticks[index] = 0
        lowest, highest = self._fault_bounds
        shares = np.random.default_rng(seed).random(len(lowest))  # Much quicker than `uniform`.
        fleet.faults[index] = lowest + (highest - lowest) * shares
        fleet.seed[index] = seed
        fleet.start_s[index] = clock_s
        self._advance(self._all[index : index + 1], self._no_commands, 0)

    def set_scene(self, index: int, scene: Scene) -> None:
        """Change the scene around one robot, which keeps its pose and its speed.

        Of a large scene it gets only the near part, so that steps cost no more.
        """
        self._scenes[index] = scene
        shapes, movers = scene.shapes, scene.movers
        self._loaded_at[index] = np.nan
        if len(shapes) > _FEW_SHAPES:
            x, y = self._fleet.pose[index, :2]
            shapes = scene.near(x, y, self._load_radius_m)
            self._loaded_at[index] = x, y
        self._store("shapes", index, np.concatenate([as_shapes(movers), shapes]))
        self._store("movers", index, movers)
        self._fleet.shape_counts[index] = len(movers) + len(shapes), len(movers)

    def set_people(self, index: int, people: Tracks) -> None:
        """Copy the tracks around one robot into the fleet's tables."""
        times, count, _ = people.samples.shape
        self._store("track_samples", index, people.samples)
        if count > self._fleet.people.shape[1]:
            self._store("people", index, np.zeros((count, 5)))
        self._fleet.track_shape[index] = times, count
        self._fleet.track_timing[index] = people.start_s, people.step_s

    def _store(self, name: str, index: int, values: Array) -> None:
        table = getattr(self._fleet, name)
        if (stored := store_row(table, index, values)) is not table:
            self._fleet = self._fleet._replace(**{name: stored})

    def show_goal(self, index: int, goal: Array) -> None:
        """Do nothing, since there is no window."""

    def drive(self, commands: Array) -> None:
        """Hold `commands`, of shape (robots, 2) in m/s and rad/s, for one control period."""
        moved_m = np.hypot(*(self._fleet.pose[:, :2] - self._loaded_at).T)
        for index in np.flatnonzero(moved_m > _RELOAD_DISTANCE_M).tolist():
            self.set_scene(index, self._scenes[index])
        self._advance(self._all, np.asarray(commands, float), self._ticks)

    def _advance(self, robots: Array, commands: Array, ticks: int) -> None:
        """Drive the robots of these indices, scan with each lidar, and merge the scans."""
        _advance_in_threads(self._body, self._fleet, robots, commands, ticks)
        if self._off_plane:
            self._look_off_plane(robots)
            off_plane = merged_off_plane(self.scans(), self._lidars)
            self._merged = replace(self._merged, off_plane=off_plane)
        if len(self._lidars) > 1:  # A lone lidar's ranges are the merged scan's too.
            scans = [rows_of(scan, robots) for scan in self.scans()]
            np.asarray(self._merged.ranges)[robots] = merge(scans, self._lidars).ranges

    def _look_off_plane(self, robots: Array) -> None:
        fleet, scans = self._fleet, self.scans()
        for k in self._off_plane:
            self._off_plane[k][robots] = np.nan
            for index in (each for each in robots.tolist() if len(self._scenes[each].off_plane)):
                age = round(fleet.faults[index, SCAN_DELAY] / self._body.tick_s)
                pose = fleet.history[index, (fleet.ticks[index] - age) % fleet.history.shape[1], :3]
                scan, scene = rows_of(scans[k], index), self._scenes[index]
                seen = off_plane_seen(scan, self._lidars[k], scene, pose)
                self._off_plane[k] = store_row(self._off_plane[k], index, seen, np.nan)

    def scans(self) -> list[Scan]:
        """Return each lidar's own scan, with ranges of shape (robots, beams)."""
        ranges = self._fleet.ranges
        return [
            replace(scan_from(each, ranges[:, k, : each.beams]), off_plane=self._off_plane.get(k))
            for k, each in enumerate(self._lidars)
        ]

    def readings(self) -> SensorReadings:
        """Return the newest merged scans and odometry, as views that the next step overwrites."""
        return SensorReadings(self._merged, self._fleet.odometry, self._fleet.velocity)

    def truth(self) -> tuple[Array, Array]:
        """Return the true poses (robots, 3), and the last step's least clearances (robots,)."""
        return self._fleet.pose.copy(), self._fleet.least_clearance_m.copy()

    def people_truth(self) -> PeopleTruth:
        """Return the truth about the people. Clearances include them too."""
        return PeopleTruth(self._fleet.people.copy(), self._fleet.encounters.copy())


def store_row(table: Array, index: int, values: Array, fill: float = 0.0) -> Array:
    """Copy `values` to the start of one robot's row, and return the table, grown if need be."""
    missing = [max(size - table.shape[axis], 0) for axis, size in enumerate(values.shape, 1)]
    if any(missing):
        table = np.pad(table, [(0, more) for more in (0, *missing)], constant_values=fill)
    table[index][tuple(map(slice, values.shape))] = values
    return table


def true_motions(simulator: Simulator) -> Array:
    """Return each robot's true x, y and their velocities, as people see it: shape (robots, 4)."""
    x, y, yaw = simulator.truth()[0].T
    speed_mps = simulator.readings().velocity[:, 0]
    return np.column_stack([x, y, speed_mps * np.cos(yaw), speed_mps * np.sin(yaw)])


def velocities_for(robot: Robot, commands: Array, tick_s: float) -> Array:
    """Return how the wheels follow commands of shape (ticks, 2) that have already been delayed."""
    faults = _fault_bounds(robot, NO_FAULTS)[0].copy()
    return follow_all(_body_of(robot, tick_s), faults, commands)


def _fault_bounds(robot: Robot, faults: RandomiseSettings) -> Array:
    """Return the lowest and the highest value of each column of `Fleet.faults`, as two rows."""
    response = robot.response
    gain = np.array([1 - faults.gain, 1 + faults.gain])
    drift = np.array([-faults.odometry_drift, faults.odometry_drift])
    return np.transpose(
        [
            (0, faults.range_noise_m),
            (0, faults.dropout),
            (0, faults.blind_zone),  # The share by which each blind zone is widened.
            (0, faults.scan_delay_s),
            (response.delay_s, response.delay_s + faults.command_delay_s),
            (response.time_constant_s, response.time_constant_s + faults.time_constant_s),
            response.linear_gain * gain,
            response.angular_gain * gain,
            drift,  # Of the distance.
            _TURN_DRIFT_SHARE * drift,  # Of the heading, for each radian turned.
            _TURN_DRIFT_SHARE * drift,  # Of the heading, for each metre driven.
            (0, math.radians(faults.lost_run_deg)),
            (-faults.sweep_s, faults.sweep_s),  # Some lidars spin against the order of their beams.
            (0, faults.false_returns),
            (0, faults.mixed_pixels),
        ]
    )


def _body_of(robot: Robot, tick_s: float) -> Body:
    steps_rad = [lidar.angle_increment_rad for lidar in robot.lidars]
    angles = np.outer(steps_rad, np.arange(max(lidar.beams for lidar in robot.lidars)))
    forwards, backwards = robot.braking(np.array([[1, 1], [-1, -1]])).tolist()
    return Body(
        corners=robot.corners,
        radius_m=robot.radius_m,
        reach_m=robot.enclosing_radius_m,
        half_track_m=robot.wheel_separation_m / 2,
        max_wheel_mps=robot.max_wheel_mps,
        linear_accel_mps2=robot.linear_accel_mps2,
        angular_accel_radps2=robot.angular_accel_radps2,
        linear_decel_mps2=forwards[0],
        reverse_decel_mps2=backwards[0],
        angular_decel_radps2=forwards[1],
        lidars=np.array([_row_of(lidar) for lidar in robot.lidars]),
        lidar_z_m=robot.lidar.z_m,
        beam_directions=np.stack([np.cos(angles), np.sin(angles)], axis=1, dtype=np.float32),
        tick_s=tick_s,
    )


def _row_of(lidar: Lidar) -> tuple[float, ...]:
    """Return a row of `Body.lidars`."""
    beams = lidar.yaw_rad + lidar.angle_min_rad, lidar.angle_increment_rad, lidar.beams
    return lidar.x_m, lidar.y_m, *beams, lidar.range_min_m, lidar.widest_blind_m, lidar.range_max_m
