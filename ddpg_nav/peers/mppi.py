"""Nav2's MPPI controller and its collision monitor, with the stock parameters of release 1.3.13.

Like the real one, it makes a cycle of 2,000 samples every 50 ms. A control period holds several
cycles: the later ones start from a predicted state, and the mean of their commands is sent.
The stock parameters are for 0.5 m/s. For a faster robot the lengths and the noise of the speed grow
in proportion, or it could never reach its top speed. Points are x + iy, in the robot's frame.
"""

import numpy as np

from ddpg_nav.config.files import Flat
from ddpg_nav.config.limits import VelocityLimits
from ddpg_nav.config.robot import Robot
from ddpg_nav.navigator.action import ramped
from ddpg_nav.navigator.navigator import Navigator
from ddpg_nav.peers import mppi_kernels as kernels
from ddpg_nav.peers.local_costmap import PADDING_M, LocalCostmap
from ddpg_nav.peers.mppi_kernels import COLLISION_COST, MODEL_DT_S, PATH_STEP_M
from ddpg_nav.peers.peer import Peer, like_a_policy, limits_of
from ddpg_nav.peers.way import planned_path
from ddpg_nav.perception.footprint import Footprint, along_arc, gaps_to
from ddpg_nav.perception.range_image import NO_RETURN_M, returns_of
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import pose_in, to_local, to_xy, wrap

_STOCK_MPS = 0.5
_SAMPLES = 2000
_STEPS = 56
_STD = np.array([0.2, 0.4])  # Of the noise, in m/s and rad/s.
_MOST_CHANGE = MODEL_DT_S * np.array([3.0, 3.5])  # In a step, by `ax_max` and `az_max`.
_TEMPERATURE = 0.3
_GAMMA = 0.015
_SMOOTHING = np.array([-21, 14, 39, 54, 59, 54, 39, 14, -21]) / 231  # A Savitzky-Golay filter.
_PAST = len(_SMOOTHING) // 2  # It reaches back over this many commands.
_COSTMAP_HALF_SIDE_M = 1.5
_PRUNE_M = 1.7
_NOISE_POOL = 2**15  # Drawing every sample's noise anew would take longer than all the rest.

_CONSTRAINT_WEIGHT = 4.0
_VY_MAX_MPS = 0.5  # `ConstraintCritic` adds this to the limits, even for a differential drive.
_COST_WEIGHT = 3.81 / 254
_UNREPELLED_M = 1.0  # This near to the goal, `CostCritic` ignores the inflation.
_GOAL_WEIGHT = 5.0
_FOLLOW_WEIGHT = 5.0
_FOLLOW_OFFSET = 5
_HAND_OVER_M = 1.4  # This near to the goal, `GoalCritic` replaces `PathFollowCritic`.
_GOAL_ANGLE_WEIGHT = 3.0
_ARRIVING_M = 0.5  # This near, `GoalAngleCritic` replaces the three critics below.
_FORWARD_WEIGHT = 5.0
_ANGLE_WEIGHT = 2.0
_ANGLE_OFFSET = 4
_ANGLE_RAD = 1.0  # `PathAngleCritic` acts once the path is this far off the heading.
_ALIGN_WEIGHT = 14.0
_ALIGN_OFFSET = 20  # `PathAlignCritic` acts once the samples pass this many points of the path.
_BLOCKED_POINTS, _BLOCKED_SHARE = 2, 0.05  # It gives up if more of those are blocked.

# The collision monitor slows a command in proportion, if it would collide within this time.
_APPROACH_S = 1.2
_APPROACH_TIMES_S = np.linspace(0, _APPROACH_S, 13)
_MONITOR_POINTS = 2  # This many bins of a range image hold about as many beams as its `min_points`.


class Mppi(Peer):
    """Model predictive path integral control (Williams et al., 2016) of one robot."""

    # Only one robot is computed at a time, so all share these.
    _controls = np.zeros((2, _STEPS, _SAMPLES), np.float32)
    _poses = np.zeros((3, _STEPS, _SAMPLES), np.float32)

    def __init__(self, robot: Robot, period_s: float = 0.0) -> None:
        """With no `period_s`, it has that of a policy for this robot, in whole cycles."""
        self._cycles = round((period_s or like_a_policy(robot)["action.period_s"]) / MODEL_DT_S)
        self.period = round(self._cycles * MODEL_DT_S, 2)
        self._robot, self._footprint = robot, Footprint(robot)
        self._scale = max(robot.max_linear_mps / _STOCK_MPS, 1.0)
        self._costmap = LocalCostmap(robot, self._scale * _COSTMAP_HALF_SIDE_M)
        self._std = _STD * (self._scale, 1)
        noise = np.random.default_rng(0).standard_normal(_NOISE_POOL)
        self._noise = np.outer(self._std, noise - noise.mean()).astype(np.float32)
        self.reset()

    def defaults(self, robot: Robot) -> Flat:
        """Return a policy's settings, but for the stop check, which Nav2 does not have."""
        # With a blind side it needs the stop check, or it would reverse over unseen ground.
        return like_a_policy(robot) | {"action.brake": not robot.sees_all_round}

    def reset(self) -> None:
        """Start from rest, and with the same noise, so that no goal depends on the one before."""
        self._rng = np.random.default_rng(0)
        self._sequence = np.zeros((2, _STEPS))
        self._sent = np.zeros((2, _PAST))

    def command(self, navigator: Navigator, index: int) -> Array:
        """Return m/s and rad/s, from the navigator's returns, odometry and plan."""
        returns = returns_of(navigator.surroundings[index], NO_RETURN_M / 2)
        # Nav2's costmap clears the footprint too.
        returns = returns[gaps_to(self._footprint.outline, returns) > PADDING_M]
        self._costmap.draw(returns)
        # The way left goes by the path, so that it does not head for a goal behind a wall.
        path, left_m = planned_path(navigator, index, PATH_STEP_M, 2 * self._scale * _PRUNE_M)
        goal = pose_in(navigator.poses[index], navigator.goals.poses[index])
        limits = limits_of(navigator, index)
        pose, velocity, commands = np.zeros(3), navigator.velocities[index], []
        for _ in range(self._cycles):
            self._sample(pose, velocity)
            costs = self._costs(pose, self._pruned(path, pose), goal, left_m, limits)
            commands.append(self._update(costs, limits))
            pose = along_arc(pose, velocity, np.array([MODEL_DT_S]))[0]
            velocity = ramped(self._robot, velocity, commands[-1], MODEL_DT_S)
        return self._monitored(np.mean(commands, axis=0), returns)

    def _pruned(self, path: Array, pose: Array) -> Array:
        """Return the path from its nearest point to the prune distance, or the costmap's edge."""
        count = round(self._scale * _PRUNE_M / PATH_STEP_M)
        nearest = np.abs(path[:count] - complex(*pose[:2])).argmin()
        path = path[nearest : nearest + count].astype(np.complex64)
        return path[np.logical_and.accumulate(self._costmap.holds(path))]

    def _sample(self, pose: Array, velocity: Array) -> None:
        starts = self._rng.integers(_NOISE_POOL - _SAMPLES, size=(2, _STEPS))
        axes = self._sequence, velocity, _MOST_CHANGE, self._noise, starts, self._controls
        for axis in zip(*axes, strict=True):
            kernels.sample_axis(*axis)
        kernels.roll_out(pose, velocity, self._controls, self._poses)

    def _costs(
        self, pose: Array, path: Array, goal: Array, left_m: float, limits: VelocityLimits
    ) -> Array | None:
        """Return the critics' sum for each sample, or None if there is no path or all collide."""
        costmap, poses, speeds = self._costmap, self._poses, self._controls[0]
        repels = bool(left_m > _UNREPELLED_M)
        costs = kernels.obstacle_costs(poses, costmap.costs, costmap.collides, repels)
        if not len(path) or costs.min() > COLLISION_COST / _STEPS:
            return None
        costs *= _COST_WEIGHT
        lowest, highest = np.hypot((limits.reverse_mps, limits.linear_mps), _VY_MAX_MPS)
        costs += _CONSTRAINT_WEIGHT * kernels.travel_beyond(speeds, -lowest, highest)
        follows = left_m > self._scale * _HAND_OVER_M
        if not follows:
            x_m, y_m = poses[0] - float(goal[0]), poses[1] - float(goal[1])
            costs += _GOAL_WEIGHT * np.sqrt(x_m * x_m + y_m * y_m).mean(axis=0)
        if left_m > _ARRIVING_M:
            costs += _FORWARD_WEIGHT * kernels.travel_beyond(speeds, 0.0, 2 * highest)
            costs += self._path_costs(pose, path, follows)
        elif not np.isnan(goal[2]):
            costs += _GOAL_ANGLE_WEIGHT * np.abs(wrap(poses[2] - goal[2])).mean(axis=0)
        return costs

    def _path_costs(self, pose: Array, path: Array, follows: bool) -> Array:
        """Return the sum of the critics of the path. `follows` switches `PathFollowCritic`."""
        poses, is_free, costs = self._poses, self._costmap.is_free(path), np.zeros(_SAMPLES)
        ends = poses[0, -1] + 1j * poses[1, -1]
        furthest = kernels.furthest_reached(poses, path)
        is_blocked = (~is_free[:furthest]).sum() > max(_BLOCKED_POINTS, _BLOCKED_SHARE * furthest)
        if furthest >= self._scale * _ALIGN_OFFSET and not is_blocked:
            costs += _ALIGN_WEIGHT * kernels.misalignment_m(poses, path[:furthest], is_free)
        target = path[min(furthest + _ANGLE_OFFSET, len(path) - 1)]
        if abs(wrap(np.angle(target - complex(*pose[:2])) - pose[2])) >= _ANGLE_RAD:
            costs += _ANGLE_WEIGHT * np.abs(wrap(np.angle(target - ends) - poses[2, -1]))
        if follows:
            free = furthest + _FOLLOW_OFFSET + np.flatnonzero(is_free[furthest + _FOLLOW_OFFSET :])
            costs += _FOLLOW_WEIGHT * np.abs(path[free[0] if len(free) else -1] - ends)
        return costs

    def _update(self, costs: Array | None, limits: VelocityLimits) -> Array:
        """Move the sequence towards the cheap samples, smooth it, and take a command off it."""
        if costs is None:
            self._sequence[:] = self._sent[:] = 0
            return np.zeros(2)
        controls = self._controls.reshape(-1, _SAMPLES)
        effort = _GAMMA * self._sequence / self._std[:, None] ** 2
        costs += effort.ravel().astype(np.float32) @ controls
        weights = np.exp((costs.min() - costs) / _TEMPERATURE)
        # A mean of samples that keep to the acceleration limits keeps to them too.
        mean = (controls @ (weights / weights.sum()).astype(np.float32)).reshape(2, _STEPS)
        lowest = [[-limits.reverse_mps], [-limits.angular_radps]]
        mean = mean.clip(lowest, [[limits.linear_mps], [limits.angular_radps]])
        padded = np.hstack([self._sent, mean, mean[:, [-1] * _PAST]])
        smooth = np.array([np.convolve(axis, _SMOOTHING, "valid") for axis in padded])
        self._sequence = np.hstack([smooth[:, 1:-1], mean[:, [-1, -1]]])
        self._sent = np.hstack([self._sent[:, 1:], self._sequence[:, :1]])
        return self._sequence[:, 0].copy()

    def _monitored(self, command: Array, returns: Array) -> Array:
        """Slow a command as the collision monitor's `FootprintApproach` does."""
        poses = along_arc(np.zeros(3), command, _APPROACH_TIMES_S)
        seen = to_local(poses[:, None], to_xy(returns))
        collides = (self._footprint.gaps(seen) < PADDING_M).sum(axis=1) >= _MONITOR_POINTS
        if not collides.any():
            return command
        return command * _APPROACH_TIMES_S[max(collides.argmax() - 1, 0)] / _APPROACH_S
