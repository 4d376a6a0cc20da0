"""The perception stage: scans and odometry become range images, sectors, and what moves."""

from typing import NamedTuple

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import DEFAULT_PERIOD_S, ObservationSettings
from ddpg_nav.perception import danger, range_image, tracker
from ddpg_nav.perception.clearing import Clearing
from ddpg_nav.perception.clouds import FARTHEST_M
from ddpg_nav.perception.footprint import Footprint, gaps_by_bin, gaps_to
from ddpg_nav.perception.off_plane import OffPlaneMemory, are_near
from ddpg_nav.perception.pooling import Pooling
from ddpg_nav.perception.range_image import BINS
from ddpg_nav.perception.scan import SensorReadings, off_plane_returns
from ddpg_nav.perception.seen_ground import SeenGround
from ddpg_nav.perception.speckle import SpeckleFilter
from ddpg_nav.perception.surroundings import HIDDEN, MOVING, STILL, make_surroundings, surround
from ddpg_nav.perception.track_report import report
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import to_local
from ddpg_nav.util.kernels import NUMPY_KERNELS, Kernels

# A velocity above this many times the robot's limit reads as zero. A TurtleBot 3 reports a turn
# rate of over 100 rad/s whenever its heading wraps.
_CREDIBLE_SPEED_FACTOR = 3.0
# The disc of someone who stands lies this much nearer than their track, since legs that touch are
# tracked as one round body.
_STANDING_NEARER_M = 0.06
# A return off the plane gets a disc too. It was seen from afar, and is passed out of view.
_OFF_PLANE_RADIUS_M = 0.07


class Percept(NamedTuple):
    """What perception makes of one step, with a row for each robot."""

    pose: Array  # Shape (robots, 3): x and y in metres and yaw in radians, from odometry.
    velocity: Array  # Shape (robots, 2): m/s and rad/s, without the spikes.
    range_image: Array  # Shape (robots, BINS), in metres: all that is known to stand still.
    surroundings: Array  # Likewise, with what moves.
    clearing: Array  # Likewise, with how far a costmap may be cleared.
    scan_image: Array  # Likewise, as the scan shows it, and with the blind spots of the settings.
    sectors_m: Array  # Shape (robots, sectors): the nearest return of that scan in each.
    gaps_m: Array | None  # Each sector's least gap to the body, if the settings ask for that.
    danger: Array | None  # Shape (robots, danger.CANDIDATES), likewise.
    # These two have shape (robots, MOST_TRACKS, 5), as `report` fills them. The rest is zero.
    tracks: Array
    heeded: Array


class Perception:
    """Turns a batch of robots' readings into percepts, and keeps the past scans that takes."""

    def __init__(
        self,
        settings: ObservationSettings,
        robot: Robot,
        count: int = 1,
        kernels: Kernels = NUMPY_KERNELS,
        period_s: float = DEFAULT_PERIOD_S,
    ) -> None:
        """`period_s` is the time between two updates."""
        self._settings = settings
        self._kernels = kernels
        self.pooling = Pooling(robot, settings, self._kernels[range_image.pool])
        self.speckle = SpeckleFilter(robot.lidar, count, kernels)
        self._candidates = danger.make_candidates(robot)
        self._outline = Footprint(robot).outline
        top_speeds = np.array([robot.max_linear_mps, robot.max_angular_radps])
        self._credible_speeds = _CREDIBLE_SPEED_FACTOR * top_speeds
        self._surroundings = make_surroundings(robot, count)
        self._robot = robot
        self._clearing = Clearing(count)
        self._off_plane: dict[int, OffPlaneMemory] = {}  # By robot.
        self.tracker = tracker.make_tracker(robot, period_s, count)
        self.seen_ground = None if robot.sees_all_round else SeenGround(robot, count, kernels)

    def forget(self, robots: Array) -> None:
        """Drop what these robots know of their surroundings, which otherwise outlasts a goal."""
        self._surroundings.ranges_m[robots] = np.inf
        self._clearing.forget(robots)
        self.speckle.forget(robots)
        tracker.forget(self.tracker, robots)
        for index in robots.tolist():
            self._off_plane.pop(index, None)
        if self.seen_ground:
            self.seen_ground.forget(robots)

    def update(
        self,
        readings: SensorReadings,
        robots: Array,
        steps: Array,
        is_held_up: Array,
        pause_s: float = 0.0,
    ) -> Percept:
        """Take in the readings of the robots of these indices, `steps` after a fresh start.

        `is_held_up` tells of each whether it has lately found no way on. `pause_s` is the time
        since the last readings, if that was not one period.
        """
        settings, pooling, pose = self._settings, self.pooling, readings.pose
        scan = self.speckle(readings.scan, robots, pose)
        sectors_m, image = pooling(scan)
        credible = np.abs(readings.velocity) <= self._credible_speeds
        velocity = np.where(credible, readings.velocity, 0)

        moving, scan_pose = np.zeros(image.shape, bool), np.empty(pose.shape)
        elapsed_s = pause_s or self.tracker.period_s
        self._kernels[tracker.detect_step](self.tracker, robots, image)
        tracker.look_for_legs(self.tracker, robots, scan, pooling.lidar, self._kernels)
        track, times_s = self._kernels[tracker.track_step], (elapsed_s, float(readings.scan.age_s))
        track(self.tracker, robots, steps, *times_s, image, pose, velocity, moving, scan_pose)
        tracks, heeded = np.zeros((2, len(robots), tracker.MOST_TRACKS, 5))
        rooms = np.zeros((len(robots), tracker.MOST_TRACKS, 3))
        self._kernels[report](self.tracker, robots, is_held_up, tracks, heeded, rooms)
        if self.seen_ground:
            self.seen_ground.add(robots, image, scan_pose)

        layers = np.full((len(robots), 3, BINS), np.inf, np.float32)
        view = pooling.around_lidar(scan, image)
        draw = self._kernels[surround]
        draw(self._surroundings, robots, image, moving, *view, scan_pose, pose, layers)
        if scan.off_plane is not None:
            seen = off_plane_returns(scan, pooling.lidar)
            for row, index in enumerate(robots.tolist()):
                places = self._remember(index, seen[row], image[row], scan_pose[row], elapsed_s)
                _add_off_plane(layers[row], to_local(pose[row], places) @ (1, 1j))
        still = np.minimum(layers[:, STILL], layers[:, HIDDEN])
        self._add_standing_people(still, rooms, pose)
        surroundings = np.minimum(still, layers[:, MOVING])
        if settings.blind_spots:
            image = np.minimum(image, layers[:, HIDDEN])
            sectors_m = np.minimum(sectors_m, pooling.least_by_sector(layers[:, HIDDEN]))

        gaps_m = dangers = None
        if settings.footprint:
            by_bin = np.minimum(surroundings, np.float32(settings.max_range_m))
            self._kernels[gaps_by_bin](self._outline, by_bin, by_bin)
            gaps_m = pooling.least_by_sector(by_bin)
        if settings.tracks:
            dangers, speeds_mps = np.zeros((len(robots), danger.CANDIDATES)), velocity[:, 0].copy()
            rate = self._kernels[danger.rate_danger]
            rate(self.tracker, self._candidates, robots, pose, still, speeds_mps, dangers)
        clearing = self._clearing(still, surroundings, robots, pose[:, 2])
        images = still, surroundings, clearing, image
        return Percept(pose, velocity, *images, sectors_m, gaps_m, dangers, tracks, heeded)

    def _add_standing_people(self, images: Array, rooms: Array, poses: Array) -> None:
        """Draw the discs of `report`, so that every later stage keeps out of them."""
        rows, slots = np.nonzero(rooms[..., 2])
        if len(rows):
            centres = to_local(poses[rows], rooms[rows, slots, :2]) @ (1, 1j)
            centres -= _STANDING_NEARER_M * np.exp(1j * np.angle(centres))
            # A disc that reached into the body would hide what lies behind it, and stop nothing.
            radii_m = np.minimum(rooms[rows, slots, 2], gaps_to(self._outline, centres)).clip(min=0)
            self._kernels[range_image.draw_discs](images, rows, centres, radii_m)

    def _remember(
        self, index: int, seen: Array, image: Array, pose: Array, elapsed_s: float
    ) -> Array:
        """Update one robot's memory of the returns off the plane, and return their places."""
        if index not in self._off_plane:
            self._off_plane[index] = OffPlaneMemory(self._robot)
        self._off_plane[index].update(seen, image, pose, elapsed_s)
        return self._off_plane[index].places


def _add_off_plane(layers: Array, points: Array) -> None:
    """Draw points, as x + iy, into one robot's layers. A walker's feet and arms move with them."""
    if len(points):
        moves = are_near(points, range_image.returns_of(layers[MOVING], FARTHEST_M))
        range_image.draw(layers[MOVING], points[moves])
        image = np.full(BINS, np.inf, np.float32)
        range_image.draw(image, points[~moves])
        nearest = range_image.returns_of(image, FARTHEST_M)
        grown = range_image.ranges_to_discs(nearest, _OFF_PLANE_RADIUS_M)
        layers[HIDDEN] = np.vstack([layers[HIDDEN], image, grown]).min(axis=0)
