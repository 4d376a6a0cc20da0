"""Recent odometry, cleaned of nonsense, and the pose at which a scan was taken."""

from collections import deque
from typing import NamedTuple

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import to_local, wrap

ASSUMED_SCAN_AGE_S = 0.1  # Where stamps cannot tell.
_AGREEING_MESSAGES = 4  # A jump that this many confirm is a reset, not an outlier.
_STEP_SLACK = (0.15, 0.6)  # Metres and radians by which a pose may outrun the robot's speed.
_FARTHEST_M = 1e7
_JITTER = (0.03, 0.15)  # A pose that outruns it by more than these metres and radians jitters.
_SIDEWAYS_SHARE = 0.25  # So does one that goes sideways at more than this share of the top speed.
_ERRATIC_S = 1.0  # Odometry is erratic if, within this time,
_ERRATIC_MESSAGES = 5  # at least this many messages jitter,
_ERRATIC_SHARE = 0.4  # and at least this share of them.
_SHARED_CLOCK_AGES_S = (-0.1, 0.6)  # A scan stamped this long before the odometry is on its clock.


class PoseSample(NamedTuple):
    """One odometry pose, with when it arrived and how it was stamped."""

    arrival_s: float
    stamp_s: float
    pose: Array


class OdometryTrack:
    """A robot's recent poses. It leaves outliers out, and counts lasting jumps as resets."""

    def __init__(self, robot: Robot) -> None:
        self._top_speeds = np.array([robot.max_linear_mps, robot.max_angular_radps])
        self._samples: deque[PoseSample] = deque(maxlen=200)
        self._doubted: list[PoseSample] = []
        self._last: PoseSample | None = None  # Sound or not.
        self._jitters: deque[tuple[float, bool]] = deque()  # Each recent arrival, and if it did.
        self.repeating = False  # Whether the last message was the one before it again.
        self.velocity = np.zeros(2)
        self.resets = 0  # After each, all that was known in the odometry frame is wrong.

    @property
    def newest(self) -> PoseSample | None:
        """The last sound sample, if there has been one."""
        return self._samples[-1] if self._samples else None

    @property
    def is_erratic(self) -> bool:
        """Whether so many of the last messages jumped about that none of them can be trusted."""
        count = sum(jittered for _, jittered in self._jitters)
        return count >= max(_ERRATIC_MESSAGES, _ERRATIC_SHARE * len(self._jitters))

    def _follows(
        self,
        before: PoseSample,
        after: PoseSample,
        slack: tuple[float, float] = _STEP_SLACK,
        sideways_share: float = 2.0,
    ) -> bool:
        elapsed_s = after.arrival_s - before.arrival_s
        # Messages held up by Wi-Fi arrive together, and then their stamps tell the time.
        elapsed_s = max(elapsed_s, min(after.stamp_s - before.stamp_s, 5.0))
        reach_m, reach_rad = slack + 2 * self._top_speeds * elapsed_s
        sideways_reach_m = slack[0] + sideways_share * self._top_speeds[0] * elapsed_s
        turn_rad = wrap(after.pose[2] - before.pose[2])
        ahead_m, left_m = to_local(before.pose + (0, 0, turn_rad / 2), after.pose)
        return bool(
            np.hypot(ahead_m, left_m) <= reach_m
            and abs(left_m) <= sideways_reach_m
            and abs(turn_rad) <= reach_rad
        )

    def add(self, pose: Array, velocity: Array, stamp_s: float, now_s: float) -> None:
        """Take in a pose (x, y, yaw) and a velocity (m/s, rad/s) that arrived at `now_s`."""
        sample, last = PoseSample(now_s, stamp_s, pose), self._last
        self.repeating = bool(last and last.stamp_s == stamp_s != 0 and (last.pose == pose).all())
        if self.repeating:
            return
        finite = bool(np.all(np.abs(pose) < _FARTHEST_M))
        steady = finite and (last is None or self._follows(last, sample, _JITTER, _SIDEWAYS_SHARE))
        self._jitters.append((now_s, not steady))
        while self._jitters[0][0] < now_s - _ERRATIC_S:
            self._jitters.popleft()
        if not finite:
            return
        self._last = sample
        if self._samples and not self._follows(self._samples[-1], sample):
            agrees = self._doubted and self._follows(self._doubted[-1], sample)
            self._doubted = [*self._doubted, sample] if agrees else [sample]
            if len(self._doubted) < _AGREEING_MESSAGES:
                return
            self._samples.clear()
            self.resets += 1
        self._doubted = []
        self._samples.append(sample)
        self.velocity = np.where(np.abs(velocity) <= 3 * self._top_speeds, velocity, self.velocity)

    def sample_of_scan(self, stamp_s: float | None, arrival_s: float) -> PoseSample:
        """Return where and when a scan was taken: by stamps if the clocks agree, or by arrival."""
        newest = self._samples[-1]
        if (
            stamp_s
            and _SHARED_CLOCK_AGES_S[0] <= newest.stamp_s - stamp_s <= _SHARED_CLOCK_AGES_S[1]
        ):
            clock, wanted_s = "stamp_s", stamp_s
        else:
            clock, wanted_s = "arrival_s", arrival_s - ASSUMED_SCAN_AGE_S
        age_s = getattr(newest, clock) - wanted_s
        pose = self._pose_at(clock, wanted_s)
        return PoseSample(newest.arrival_s - age_s, newest.stamp_s - age_s, pose)

    def _pose_at(self, clock: str, wanted_s: float) -> Array:
        later = self._samples[-1]
        for sample in reversed(self._samples):
            sample_s = getattr(sample, clock)
            if sample_s <= wanted_s:
                span_s = getattr(later, clock) - sample_s
                change = later.pose - sample.pose
                change[2] = wrap(change[2])
                return sample.pose + change * ((wanted_s - sample_s) / span_s if span_s > 0 else 0)
            later = sample
        return later.pose
