"""A simulated robot that behaves as badly as the hardware does, and worse on request.

Its base keeps the last command for ever, truncates it to hundredths and clips each wheel.
Commands and scans each come 100 to 200 ms late. Odometry is 3% out in distance and in heading,
and its turn rate spikes when the heading wraps. `stand_in_faults.py` lists what else it can do.
"""

from collections import deque
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ddpg_nav.config.robot import Response, Robot
from ddpg_nav.config.settings import NO_FAULTS
from ddpg_nav.perception.footprint import along_arc
from ddpg_nav.sim.clouds import off_plane_seen
from ddpg_nav.sim.simulator import BuiltinSimulator, true_motions
from ddpg_nav.sim.stand_in_faults import FAULTS, MUX_S
from ddpg_nav.sim.stand_in_lidar import STEP_S, TRUE_LIDAR, StandInLidar
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import frame_origin, from_local, pose_in, to_local, wrap
from ddpg_nav.worlds.people.tracks import NOBODY, People
from ddpg_nav.worlds.scene import Scene

DRIFT = 0.03
_BOOTED_S = 1000.0  # Its clock at the start.
_DELAYS_S = (0.1, 0.2)  # Of commands, and of scans.
_WRAP_SPIKE_RADPS = 125
_KEPT_STEPS = 400  # Of past odometry and poses, which late odometry and carrying draw on.
_CARRYING_S = 1.0


class OdometryReading(NamedTuple):
    """One odometry message: x, y and yaw; m/s and rad/s; and its stamp."""

    pose: Array
    velocity: Array
    stamp_s: float


class StandIn:
    """One simulated robot in a scene, stepped every `STEP_S`."""

    def __init__(
        self,
        robot: Robot,
        lidar: str,
        scene: Scene,
        pose: Array,
        seed: int = 0,
        faults: Mapping[str, float] | None = None,
        faults_after_m: float = 0.0,
        *,
        people: People | None = None,
        people_wait: bool = False,
    ) -> None:
        """`lidar` is a model's name, or empty for the profile's own.

        Of the `faults`, those that strike in mid-drive wait until it has driven `faults_after_m`.
        Those of a lidar strike only the last one, so that the others can be seen not to hide it.
        With `people_wait`, the people stand until it is first told to move.
        """
        self.robot = robot
        self.rng = np.random.default_rng(seed)
        response = Response(delay_s=self.rng.uniform(*_DELAYS_S), time_constant_s=0.05)
        self._drift = 1 + DRIFT * self.rng.choice([-1, 1], 2)
        delay_s = self.rng.uniform(*_DELAYS_S)
        self.lidars = [StandInLidar(each, lidar, delay_s, self.rng) for each in robot.per_lidar()]
        true = robot.with_lidars([each.model_copy(update=TRUE_LIDAR) for each in robot.lidars])
        true = true.model_copy(update={"response": response})
        # A whole building would be too much to scan in real time.
        sight_m = max(each.model.sees_m[1] for each in self.lidars) + robot.enclosing_radius_m
        self._simulator = BuiltinSimulator(true, NO_FAULTS, STEP_S, 1, sight_m)
        self._simulator.place(0, scene, np.array(pose, float), 0.0, seed)
        self._scene = scene
        self._steps = 0
        self.odometry = self.rng.uniform(-3, 3, 3)  # It starts wherever it has drifted since boot.
        self.velocity = np.zeros(2)
        self.command = np.zeros(2)
        self.least_clearance_m = np.inf
        self.travelled_m = 0.0

        self.has_people, self._people = people is not None, people
        self._people_wait = people_wait
        self._people_s = 0.0  # Their clock.
        self._placed_at_s = 0.0  # The simulator's clock for people starts then.
        self._tracks = NOBODY

        self.faults: dict[str, float] = {}  # Those that have struck, with their sizes.
        self.fault_s = np.inf  # When the last one struck.
        self._waiting = dict(faults or {})
        self._faults_after_m = faults_after_m
        self._past_poses: deque[Array] = deque(maxlen=_KEPT_STEPS)
        self._past_odometry: deque[OdometryReading] = deque(maxlen=_KEPT_STEPS)
        self._carried: tuple[Array, Array] | None = None  # From where, and by how much.
        for name in [name for name in self._waiting if not FAULTS[name].mid_drive]:
            self.strike(name, self._waiting.pop(name))

    @property
    def time_s(self) -> float:
        """The time on the robot's own clock."""
        return _BOOTED_S + self.elapsed_s

    @property
    def elapsed_s(self) -> float:
        """The time since it started, by which the scene's obstacles move."""
        return self._steps * STEP_S

    @property
    def true_pose(self) -> Array:
        """The true x, y and yaw in the world, which no real robot knows."""
        return self._simulator.truth()[0][0]

    def carry_to(self, pose: Array) -> None:
        """Move the robot as if by hand, which its odometry does not notice."""
        self._simulator.place(0, self._scene, pose, self.elapsed_s, 0)
        self._placed_at_s = self.elapsed_s

    @property
    def people(self) -> Array:
        """Where people truly are, as `Tracks.at` gives them."""
        return self._tracks.at(self._people_s)

    @property
    def encounter(self) -> Array:
        """What `people_kernel.encounter` says of the last step. People do not hold it up."""
        return self._simulator.people_truth().encounters[0]

    @property
    def map_origin(self) -> Array | None:
        """The pose of `map` in the odometry frame, if its world is a Nav2 map."""
        if not (grid := self._scene.grid):
            return None
        # A localiser ignores the yaw of the map's origin, by which the scene is turned.
        on_map = pose_in(grid.origin, self.true_pose) + grid.origin * (1, 1, 0)
        return frame_origin(self.odometry, on_map)

    def in_odometry(self, point: Array) -> Array:
        """Return where a point of the world now lies in the odometry frame."""
        return from_local(self.odometry, to_local(self.true_pose, np.asarray(point)))

    def strike(self, name: str, size: float | None = None) -> None:
        """Give it one of `FAULTS` from now on."""
        self.faults[name] = FAULTS[name].size if size is None else size
        self.fault_s = self.time_s
        if name == "carried":  # Back along its own path, which is known to be free.
            here, path = self.true_pose, np.array(self._past_poses or [self.true_pose])
            away_m = np.hypot(*(path[:, :2] - here[:2]).T)
            there = path[np.abs(away_m - self.faults[name]).argmin()]
            self._carried = here, np.append(there[:2] - here[:2], wrap(there[2] - here[2]))

    def step(self) -> tuple[Any, ...]:
        """Advance by `STEP_S`, and return any odometry to send, then any scan of each lidar."""
        if self.travelled_m >= self._faults_after_m:
            while self._waiting:
                self.strike(*self._waiting.popitem())
        self._move_people()
        wheels = self._drive()
        self._steps += 1
        self._past_poses.append(pose := self.true_pose)
        self.least_clearance_m = min(self.least_clearance_m, self._simulator.truth()[1][0])
        self.travelled_m += abs(wheels[0]) * STEP_S
        self.velocity = wheels * self._drift * (self.faults.get("scaled-odometry", 1), 1)
        self.odometry = along_arc(self.odometry, self.velocity, np.array([STEP_S]))[0]
        turn_radps = self._simulator.readings().velocity[0, 1]
        scans = []
        sensors = zip(self.lidars, self.robot.lidars, self._simulator.scans(), strict=True)
        for lidar, profile, true in sensors:
            faults = self.faults if lidar is self.lidars[-1] else {}
            seen = partial(off_plane_seen, lidar=profile, scene=self._scene, pose=pose)
            scans.append(lidar.step(self.time_s, np.ravel(true.ranges), turn_radps, faults, seen))
        return None if self._steps % 2 else self._odometry(), *scans

    def _move_people(self) -> None:
        if self._people is None:
            return
        now_s = self._people_s
        if self._tracks is NOBODY or now_s + STEP_S > self._tracks.end_s:
            (robot,) = true_motions(self._simulator)
            self._tracks = self._people.tracks(now_s, now_s + STEP_S, robot)
        placed_for_s = self.elapsed_s - self._placed_at_s
        self._simulator.set_people(0, self._tracks.delayed(placed_for_s - now_s))
        self._people_wait = self._people_wait and not self.command.any()
        if not self._people_wait:
            self._people_s += STEP_S

    def _drive(self) -> Array:
        """Move the body, and return the m/s and rad/s that the wheels turn at."""
        faults, since_s = self.faults, self.time_s - self.fault_s
        command = np.trunc(self.command * 100 + 1e-9 * np.sign(self.command)) / 100
        if "dead-band" in faults:
            command = command * (np.abs(command) >= faults["dead-band"] * np.array([1, 4]))
        if "dropped-commands" in faults:
            command = np.zeros(2)
        if "mux" in faults and since_s < MUX_S:
            command = np.array([faults["mux"] * self.robot.max_linear_mps, 0.0])
        if self._carried and since_s < _CARRYING_S:
            start, move = self._carried
            self.carry_to(start + move * (since_s + STEP_S) / _CARRYING_S)
            return command
        if "spinning-wheels" in faults:
            self._simulator.drive(np.zeros((1, 2)))
            return command
        self._simulator.drive(command[None])
        return self._simulator.readings().velocity[0].copy()

    def _odometry(self) -> OdometryReading:
        faults, velocity = self.faults, self.velocity.copy()
        if abs(self.odometry[2]) > np.pi:
            velocity[1] = -_WRAP_SPIKE_RADPS * np.sign(self.odometry[2])
            self.odometry[2] = wrap(self.odometry[2])
        reading = OdometryReading(self.odometry.copy(), velocity, self.time_s)
        past = self._past_odometry
        if past and "repeated-odometry" in faults:
            return past[-1]
        if past and "frozen-odometry" in faults:
            return past[-1]._replace(stamp_s=self.time_s)
        past.append(reading)
        if "late-odometry" in faults:
            late = past[max(len(past) - 1 - round(faults["late-odometry"] / (2 * STEP_S)), 0)]
            return late._replace(stamp_s=self.time_s)
        pose = reading.pose.copy()
        if "noisy-odometry" in faults:
            pose[:2] += faults["noisy-odometry"] * self.rng.uniform(-1, 1, 2)
        if "huge-odometry" in faults:
            pose[1] = faults["huge-odometry"]
        return reading._replace(pose=pose)
