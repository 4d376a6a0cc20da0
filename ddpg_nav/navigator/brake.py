"""The stop check as the navigator makes it, on what the policy knows.

So a policy trains with it, and meets nothing new when a guard slows it on the robot.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.navigator.caution import CORNER_MPS, speeds_at_corners, speeds_near_people
from ddpg_nav.navigator.goals import is_standing
from ddpg_nav.perception.range_image import points_in
from ddpg_nav.perception.seen_ground import SeenGround
from ddpg_nav.perception.track_filter import PERSON_RADIUS_M
from ddpg_nav.planner.stop_check import STRAY_MPS, StopCheck
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.kernels import Kernels

MARGIN_M = 0.025  # The gap that it keeps from a return, when it stands.
_MARGIN_S = 0.03  # It adds what the body covers in this time, since wheels never follow exactly.
_IN_FLIGHT_S = 0.2  # The robot keeps its velocity for this long, besides the profile's delays.
_SPARE_S = 0.2  # It wants a free path for this long, beyond one period and its braking.
_LEAVING_MPS = 0.4  # At this speed it drives out of the place where it was switched on.
_LEAVING_RADPS = 1.0  # At this rate it then turns round.
_WAY_OUT_MARGIN_M = 0.05  # That way must have this much room.
_MEANT_TURN_RADPS = 0.03  # A slower turn is no reason to do that.


class Brake:
    """Slows the commands of a batch of robots, and leads them out to where they can turn."""

    def __init__(self, robot: Robot, count: int, period_s: float, kernels: Kernels) -> None:
        self._check = StopCheck(robot, kernels)
        self.footprint = self._check.footprint
        self.turns_unseen = np.zeros(count, bool)  # As `Feedback` tells, of the last commands.
        # For how long each of the last commands, newest first, has yet to be followed.
        lag_s = robot.response.lag_s
        self._unfollowed_s = np.minimum(lag_s - np.arange(0, lag_s, period_s), period_s)
        self._sent = np.zeros((count, len(self._unfollowed_s), 2))
        self._radius_m = max(robot.nose_m, robot.half_width_m)
        self._top_mps = robot.max_linear_mps
        self._late_s = _IN_FLIGHT_S + lag_s
        self._lookahead_s = period_s + _SPARE_S
        self._leaving_mps = min(_LEAVING_MPS, robot.max_linear_mps / 2)
        self._leaving_radps = min(_LEAVING_RADPS, robot.max_angular_radps)

    def restart(self, robots: Array, commands: Array) -> None:
        """Take it that the robots of these indices have long been following these commands."""
        self._sent[robots] = commands[:, None]

    def note_sent(self, commands: Array) -> None:
        """Take in the commands, of shape (count, 2), that were sent to all the robots."""
        self._sent = np.concatenate([commands[:, None], self._sent], axis=1)[:, :-1]

    def __call__(
        self,
        commands: Array,
        robots: Array,
        poses: Array,
        velocities: Array,
        images: Array,
        people: Array,
        ground: SeenGround | None,
    ) -> Array:
        """Return safe commands for these, of shape (robots, 2), in m/s and rad/s.

        Each is for the robot whose index is in its row of `robots`. `images` are the range images
        of all that is known to be around those robots, and `people` are from `seen_from`.
        """
        commands = self._cautious(commands, velocities, images, people)
        returns, walkers = points_in(images), self._walkers_in(people)
        in_flight = velocities * _IN_FLIGHT_S + self._unfollowed_s @ self._sent[robots]
        margins_m = MARGIN_M + _MARGIN_S * self.footprint.speed_mps(velocities)
        unseen = returns[:, :0]

        def checked(wanted: Array, rows: Array | slice) -> Array:
            motion, around = (velocities[rows], in_flight[rows]), (returns[rows], unseen[rows])
            room = margins_m[rows], self._lookahead_s
            return self._check(wanted, *motion, *around, *room, walkers[rows])

        if not ground:
            return checked(commands, slice(None))
        wants_turn = np.abs(commands[:, 1]) > _MEANT_TURN_RADPS
        creeps = wants_turn & ground.has_no_way_out(robots, poses, returns, _WAY_OUT_MARGIN_M)
        self.turns_unseen[robots] = creeps
        # So slow a turn gets nowhere unless it keeps to one side.
        keeps_on = np.abs(velocities[:, 1]) > ground.creep_radps / 3
        turns = np.where(keeps_on, velocities[:, 1], commands[:, 1])
        commands = np.where(creeps[:, None], np.sign(turns)[:, None] * (0, 1), commands)
        commands, unseen = ground.restrict(commands, robots, poses, creeps)

        safe = checked(commands, slice(None))
        # Unseen ground may leave it no other move later on too, and not only at its start.
        is_held = ground.is_at_start(robots, poses) | (is_standing(safe) & is_standing(velocities))
        if len(rows := np.flatnonzero(wants_turn & ~creeps & is_held)):
            check = partial(checked, rows=rows)
            safe[rows] = self._led_out(
                commands[rows], safe[rows], velocities[rows], unseen[rows], check
            )
        return safe

    def _led_out(
        self,
        commands: Array,
        safe: Array,
        velocities: Array,
        unseen: Array,
        checked: Callable[[Array], Array],
    ) -> Array:
        """Return the commands of robots that must leave unseen ground before they may turn."""
        ahead = checked(np.maximum(commands, self._leaving_mps) * (1, 0))
        goes_ahead = ahead[:, 0] > self._leaving_mps / 10
        goes_ahead &= (np.abs(unseen) < self.footprint.reach_m).any(axis=1)
        # It then turns round, always the same way, since reversing would lead back there.
        turning_radps = velocities[:, 1]
        keeps_turning = (commands[:, 0] < 0) & (np.abs(turning_radps) > _MEANT_TURN_RADPS)
        wanted = np.maximum(commands, (0, -np.inf))
        wanted[keeps_turning, 1] = np.copysign(self._leaving_radps, turning_radps[keeps_turning])
        turned = checked(wanted)
        turns = np.abs(turned[:, 1]) > np.abs(wanted[:, 1]) / 3
        return np.select([turns[:, None], goes_ahead[:, None]], [turned, ahead], safe)

    def _cautious(self, commands: Array, velocities: Array, images: Array, people: Array) -> Array:
        """Return the commands within the top speeds at corners and close to people.

        The turn is left alone, since that is how the robot gets out of someone's way.
        """
        mps = commands[:, 0]
        if (mps > CORNER_MPS).any():
            mps = np.minimum(mps, speeds_at_corners(images, self._radius_m))
        if people.size:
            motion = np.sign(mps), velocities[:, 0]
            top_mps = speeds_near_people(people, *motion, self._radius_m, self._top_mps)
            mps = mps.clip(-top_mps, top_mps)
        return np.column_stack([mps, commands[:, 1]])

    def _walkers_in(self, people: Array) -> Array:
        """Return those who walk, as the stop check takes them. The rest are among the returns."""
        places, velocities, radii_m = people.transpose(2, 0, 1)
        walks = (radii_m.real >= PERSON_RADIUS_M) & (velocities != 0)
        radii_m = (radii_m + STRAY_MPS * self._late_s) * walks
        return np.stack([places + self._late_s * velocities, velocities, radii_m], axis=-1)
