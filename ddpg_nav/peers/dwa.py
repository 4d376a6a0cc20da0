"""A dynamic-window planner (Fox et al., 1997), to compare learned policies with.

It gets the same scan and goal, and drops false returns by the same filter. It uses the robot's
footprint, allows for delay, and keeps returns that pass out of the lidars' sight.
`benchmarks/tune_peer.py` chose its weights, for a Burger. How far it looks ahead follows from the
robot's size and braking.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ddpg_nav.config.limits import VelocityLimits
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import ActionSettings
from ddpg_nav.navigator.navigator import Navigator
from ddpg_nav.peers.peer import Peer, scan_of
from ddpg_nav.perception.footprint import Footprint, along_arc
from ddpg_nav.perception.scan import Scan, returns
from ddpg_nav.perception.speckle import SpeckleFilter
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import from_local, to_local, wrap

_LINEAR_SAMPLES = 5
_ANGULAR_SAMPLES = 21  # Odd, so that one trajectory runs straight.
_TIME_STEPS = 12  # Poses along each trajectory.
_HEADING_STEP = 3  # The heading is judged early, since only the start of a trajectory is driven.
_CELL_M = 0.02  # The lookup tables have cells of this size, unless they would get too many.
_MOST_CELLS = 200  # Along a side of those tables.
_HORIZON_S = (2.0, 4.0)  # Shorter arcs cannot lead round an obstacle, and longer ones are circles.
_LONGEST_STOP_M = 1.5  # A robot that brakes gently is driven no faster than it can stop in this.
_WIDEST_TURN_M = 1.0  # A robot that turns slowly is driven no faster than it can keep this radius.
# The window spans at least this share of the top speed and turn, so that it holds other samples.
_LEAST_WINDOW = (0.25, 0.4)
_GRID_MARGIN_M = 0.1  # The tables reach this far beyond what any trajectory covers.
_AMPLE_CLEARANCE_M = 0.25  # More clearance than this earns nothing.
_BLIND_MARGIN_M = 0.01  # Range noise, at the edge of the blind zone.
_STALL_COST = 10.0  # Outweighs all else, since standing still leads nowhere.
_STALL_TURN = 0.3  # A turn on the spot at less than this share of the fastest counts as standing.
_BACKING_M = 0.3  # It backs up this far once it has stood for as long as a half turn takes.
_FAST_ROBOT_MPS = 1.0  # A robot that is faster than this is controlled twice as often.
_PERIOD_S = 0.2  # That of the learned policies.


class Tuning(NamedTuple):
    """The planner's parameters. Its weights are relative to a metre nearer to the goal."""

    horizon_m: float = 0.8  # How far the fastest trajectory runs, for a small robot.
    max_linear_mps: float = 1.0
    max_angular_radps: float = 1.1
    margin_m: float = 0.055  # Nearer than this counts as a collision.
    delay_s: float = 0.23  # From the scan until the command takes effect.
    heading_weight: float = 0.083
    clearance_weight: float = 0.14
    speed_weight: float = 0.13
    free_path_weight: float = 0.78
    smoothness_weight: float = 0.065


class _Trajectories(NamedTuple):
    """The sampled arcs, and lookup tables of what a return in each grid cell means for each."""

    commands: Array  # Shape (arcs, 2): m/s and rad/s.
    stopping_steps: Array  # Shape (arcs,): the free time steps that each needs to be admissible.
    poses: Array  # Shape (arcs, time steps, 3), in the robot's frame.
    half_side_m: float  # Of the grid, which is centred on the robot.
    free_steps: Array  # Shape (rows, columns, arcs): the time steps before a collision.
    clearance_m: Array  # Of the same shape: the least over the first half of the arc.


@lru_cache(maxsize=2)  # A batch has a planner for each robot, and they share these.
def _trajectories(profile_json: str, tuning: Tuning, period_s: float) -> _Trajectories:
    robot = Robot.model_validate_json(profile_json)
    stoppable_mps = np.sqrt(2 * _LONGEST_STOP_M * robot.braking(np.ones(2))[0])
    max_angular_radps = min(robot.max_angular_radps, tuning.max_angular_radps)
    steerable_mps = _WIDEST_TURN_M * max_angular_radps
    max_linear_mps = min(robot.max_linear_mps, tuning.max_linear_mps, stoppable_mps, steerable_mps)
    speeds = np.linspace(0, max_linear_mps, _LINEAR_SAMPLES)
    turns = np.linspace(-1, 1, _ANGULAR_SAMPLES)
    turns = turns * np.abs(turns) * max_angular_radps  # They are denser around straight ahead.
    commands = np.stack(np.meshgrid(speeds, turns), -1).reshape(-1, 2)
    commands = np.vstack([commands, (-speeds[1], 0)])  # The last one backs up.
    commands = VelocityLimits.of(robot, ActionSettings(reverse=True)).bound(commands)
    commands[np.abs(commands) < robot.response.dead_band] = 0  # The base would ignore these.
    # An admissible command leaves twice the room that stopping needs.
    lag_s = robot.response.delay_s + robot.response.time_constant_s
    needed_s = 2 * period_s + lag_s + robot.stopping_s(commands)
    horizon_s = np.clip(tuning.horizon_m * robot.scale / max_linear_mps, *_HORIZON_S)
    times_s = np.linspace(0, max(horizon_s, needed_s.max()), _TIME_STEPS + 1)[1:]
    poses = np.array([along_arc(np.zeros(3), command, times_s) for command in commands])

    footprint = Footprint(robot, bevelled=False)  # It stalls less when its corners stand out.
    half_side_m = max_linear_mps * times_s[-1] + robot.enclosing_radius_m + _GRID_MARGIN_M
    size = min(round(2 * half_side_m / _CELL_M), _MOST_CELLS)
    axis = (np.arange(size) + 0.5) * (2 * half_side_m / size) - half_side_m
    cells = np.stack(np.meshgrid(axis, axis, indexing="ij"), -1).reshape(-1, 2).astype(np.float32)
    # From within the margin, it may still move away.
    margins_m = np.minimum(tuning.margin_m, footprint.gaps(cells) - 1e-3)
    free_steps = np.zeros((len(cells), len(commands)), np.int8)
    clearance_m = np.zeros(free_steps.shape, np.float32)
    for arc, path in enumerate(poses.astype(np.float32)):
        gaps_m = footprint.gaps(to_local(path[:, None], cells))
        free_steps[:, arc] = np.cumprod(gaps_m > margins_m, axis=0).sum(axis=0)
        clearance_m[:, arc] = gaps_m[: _TIME_STEPS // 2].min(axis=0)
    tables = (table.reshape(size, size, -1) for table in (free_steps, clearance_m))
    return _Trajectories(commands, times_s.searchsorted(needed_s) + 1, poses, half_side_m, *tables)


class Dwa(Peer):
    """The dynamic-window approach for one robot."""

    def __init__(self, robot: Robot, tuning: Tuning | None = None) -> None:
        self.period = _PERIOD_S / 2 if robot.max_linear_mps > _FAST_ROBOT_MPS else _PERIOD_S
        self._robot = robot
        self._tuning = tuning or Tuning()
        self._arcs = _trajectories(robot.model_dump_json(), self._tuning, self.period)
        self._top = self._arcs.commands.max(axis=0)
        self._accels = np.array([robot.linear_accel_mps2, robot.angular_accel_radps2])
        self._delay_s = self._tuning.delay_s + robot.response.delay_s
        self._delay_s += robot.response.time_constant_s
        self.reset()

    def reset(self) -> None:
        """Forget its velocity and the returns that are out of sight."""
        self._speckle = SpeckleFilter(self._robot.lidar)
        self._standing_s = 0.0
        self._driven_m = 0.0  # A robot that is blind behind backs up no farther than it has come.
        self._backing_m = 0.0  # What is left to back up.
        self._near_points = np.zeros((0, 2))  # In the odometry frame.
        self._velocity = np.zeros(2)  # What its commands have brought the base to.

    def command(self, navigator: Navigator, index: int) -> Array:
        """Return m/s and rad/s, from the scan, the pose and the sub-goal alone."""
        arcs, last = self._arcs, self._velocity
        scan, pose_now = scan_of(navigator, index), navigator.readings.pose[index]
        # Plan from where the robot will be when the command takes effect.
        pose_soon = np.array([last[0], 0, last[1]]) * self._delay_s
        points = to_local(pose_soon, self._obstacle_points(scan, pose_now))
        local_goal = to_local(pose_soon, to_local(pose_now, navigator.subgoals[index]))

        points = points[np.abs(points).max(axis=1, initial=0) < arcs.half_side_m - 1e-6]
        cells = ((points / arcs.half_side_m + 1) * (len(arcs.free_steps) / 2)).astype(int)
        rows, columns = cells.T
        free_steps = arcs.free_steps[rows, columns].min(axis=0, initial=_TIME_STEPS)
        clearance_m = arcs.clearance_m[rows, columns].min(axis=0, initial=_AMPLE_CLEARANCE_M)

        changes = arcs.commands - last
        rates = np.where(changes * last < 0, self._robot.braking(last), self._accels)
        reach = self.period * rates
        window = np.maximum(reach, self._top * _LEAST_WINDOW + self._robot.response.dead_band)
        admissible = (np.abs(changes) <= window + 1e-9).all(axis=1)
        is_free = free_steps >= arcs.stopping_steps
        # A base that cannot slow down at once makes each turn at the speed that it still has.
        still_mps = max(last[0] - self.period * self._robot.braking(last)[0], 0)
        sample = round(still_mps / self._top[0] * (_LINEAR_SAMPLES - 1))
        by_speed = is_free[:-1].reshape(_ANGULAR_SAMPLES, _LINEAR_SAMPLES)
        by_speed[:, :sample] &= by_speed[:, [sample]]
        admissible &= is_free
        costs = self._costs(local_goal, free_steps, clearance_m)
        best = int(np.argmin(np.where(admissible, costs, np.inf)[:-1]))
        if self._backs_up(bool(admissible[-1])):
            best = -1
        if not admissible[best]:  # It brakes along its arc, which was free when it was chosen.
            braked = self.period / max(float(self._robot.stopping_s(last)), self.period)
            self._velocity = last * (1 - braked)
            return self._velocity
        self._velocity = last + np.clip(changes[best], -reach[best], reach[best])
        return arcs.commands[best]

    def _backs_up(self, is_admissible: bool) -> bool:
        """Count the last period's motion, and tell whether to back out of where it is stuck."""
        moved_m = self._velocity[0] * self.period
        self._driven_m += moved_m
        self._standing_s = 0.0 if moved_m else self._standing_s + self.period
        self._backing_m += min(moved_m, 0)
        if self._standing_s > np.pi / self._top[1]:
            self._backing_m = _BACKING_M * self._robot.scale
        is_known = self._robot.sees_all_round or self._driven_m > 0
        if not (is_admissible and is_known and self._arcs.commands[-1, 0]):
            self._backing_m = 0.0
        return self._backing_m > 0

    def _obstacle_points(self, scan: Scan, pose: Array) -> Array:
        """Return the scan's returns and the near ones now out of sight, in the robot's frame."""
        robot = self._robot
        scan = self._speckle(scan, np.zeros(1, int), pose[None])
        earlier = to_local(pose, self._near_points)
        seen = [lidar.sees(earlier @ (1, 1j), _BLIND_MARGIN_M) for lidar in robot.lidars]
        points = np.vstack([returns(scan, robot.lidar), earlier[~np.any(seen, axis=0)]])
        near_m = robot.lidar.widest_blind_m + 2 * robot.enclosing_radius_m
        near = from_local(pose, points[np.hypot(*points.T) < near_m])
        # One is kept of those that share a cell, or they would pile up.
        _, kept = np.unique(np.round(near / _CELL_M) @ (1, 1j), return_index=True)
        self._near_points = near[kept]
        return points

    def _costs(self, goal: Array, free_steps: Array, clearance_m: Array) -> Array:
        """Return the cost of each trajectory, in metres."""
        arcs, tuning = self._arcs, self._tuning
        linear, angular = arcs.commands.T
        to_goal = goal - arcs.poses[..., :2]
        goal_distance_m = np.hypot(to_goal[..., 0], to_goal[..., 1])
        goal_distance_m[np.arange(_TIME_STEPS) >= np.maximum(free_steps, 1)[:, None]] = np.inf
        dx, dy = to_goal[:, _HEADING_STEP].T
        heading_error = np.arctan2(dy, dx) - arcs.poses[:, _HEADING_STEP, 2]
        speed = linear / self._top[0]
        moving = speed > 0
        stalled = ~moving & (np.abs(angular) < _STALL_TURN * self._top[1])
        return (
            goal_distance_m.min(axis=1)
            + tuning.heading_weight * np.abs(wrap(heading_error))
            + tuning.clearance_weight * (1 - clearance_m.clip(0) / _AMPLE_CLEARANCE_M) ** 2
            - tuning.speed_weight * speed
            - tuning.free_path_weight * (free_steps / _TIME_STEPS) * moving
            + tuning.smoothness_weight * np.abs(angular - self._velocity[1])
            + _STALL_COST * stalled
        )
