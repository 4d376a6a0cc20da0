"""Checks commands, odometry and scans against each other. Each says how the robot moved.

The guard, `ddpg-nav doctor` and `ddpg-nav bag` all use this check. Time is passed in.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import GuardSettings
from ddpg_nav.perception.monitor import SensorMonitor
from ddpg_nav.perception.scan import Scan
from ddpg_nav.perception.scan_match import (
    CLEAR_LEAD,
    WIDEST_TURN_RAD,
    Bounds,
    Match,
    ScanPoints,
    confirms_little,
    is_better,
    match,
    search,
)
from ddpg_nav.safety.motion_history import KEPT_S, MotionHistory
from ddpg_nav.util.arrays import Array

DISAGREEMENT_S = 0.55  # A disagreement is a fault once it has lasted this long.
_CHECK_EVERY_S = 0.15  # Scans that come sooner are passed over.
_LONGEST_GAP_S = 0.4  # In the odometry. What the robot did in a longer one is not known.

# Commands against odometry.
_COMMAND_WINDOW_S = 1.2
_USUAL_COMMAND_DELAY_S = 0.15
_COMMAND_SLACK = (0.04, 0.25)  # Metres and radians.

# A scan is compared with two earlier ones: the oldest within each of these seconds, metres and
# radians. The near one notices quickly, and the far one notices small errors that add up.
_BASELINES = ((1.6, 0.8, 2.0), (10.0, 2.0, 6.0))
_SCAN_LAGS_S = np.linspace(-0.1, 0.25, 5)  # How much older than it seems a scan may be.
_SWEEP_S = (0.05, 0.2)  # The least and the most time that a lidar takes for one turn.
_SUSPECT_KEPT_S = 1.5  # An earlier scan that was contradicted stays in the comparison this long.
_LEAST_WRONG_SHARE = 0.15  # Of the confirmed points. Fewer contradicted ones raise no doubt.
_SEARCH_MARGIN_M = 0.4  # Around the odometry's motion, and around none.
_LEAST_LOST = 30  # If no motion fits at all, it takes this many points that are out of place.
_LITTLE_HIDDEN_S = 2.0  # After longer, walls go unconfirmed just because they are out of sight,
_LITTLE_HIDDEN_M = 1.0  # and so they do after a longer way.
_LATELY_SWEEPS = 5  # Over these, scans that stand still are told from scans that move.
_REPEATED_SWEEPS = 3  # This many exact repeats in a turn come from a frozen lidar.
_UPRIGHT_TURN_RAD = 0.1  # Scans that confirm a turn of this much come from an upright lidar.
_STANDING = Bounds(np.array([-0.02, -0.02, -0.04]), np.array([0.02, 0.02, 0.04]))

# Scans whose stamps lag the odometry's are late, or on another clock.
FRESH_AGE_S = 0.6
LONGEST_LATENESS_S = 4.0  # A larger lag is taken for another clock until the motion disagrees.
_USUAL_AGE_S = 0.15
_CLOCK_DRIFT_S = 1e-3  # For each scan. Two clocks may drift apart this fast.
_NARROW_LAGS_S = np.linspace(-0.15, 0.15, 3)
_MOVED = (0.1, 0.3)  # Metres or radians after which the two explanations should differ.


class Cause(Enum):
    """Which of the three is the odd one out, with the words for it."""

    FROZEN_SCANS = (
        "the scans are the odd one out: the lidar repeats the same ranges while the robot moves"
    )
    LATE_SCANS = (
        "the scans are the odd one out: they come late, and show where the robot was a while ago"
    )
    STILL_SCANS = (
        "the scans are the odd one out: they show less motion than the commands and the odometry, "
        "so the wheels are slipping, the robot is stuck or carried, or the lidar is frozen or late"
    )
    MIRRORED_SCANS = (
        "the scans are the odd one out: they turn the other way, so the lidar is upside down. "
        "Give its pose in TF, or set lidar.upside_down in the robot's profile"
    )
    MOVED = (
        "the scans are the odd one out: they show other motion than the commands and the odometry, "
        "so the robot was carried or pushed, its wheels slip, or its lidar is late or mounted wrong"
    )
    ODOMETRY = (
        "the odometry is the odd one out: it is frozen or wrong, since the scans show the motion "
        "that was commanded"
    )
    BASE = (
        "the commands are the odd one out: the base does not follow them, so it is stuck, drops "
        "them as a base does whose clock is ahead, or obeys someone else through a mux"
    )
    BASE_OR_ODOMETRY = (
        "the odometry does not show the commanded motion, and the scans cannot tell why: the base "
        "does not follow our commands, or the odometry is frozen or wrong"
    )


_NOT_THE_SCANS = (Cause.ODOMETRY, Cause.BASE, Cause.BASE_OR_ODOMETRY)


@dataclass(frozen=True, eq=False)
class _Sweep:
    """One scan, with its times on the history's clock."""

    points: ScanPoints
    mount: Array
    time_s: float  # When it was taken, if it is not late.
    lateness_s: float  # How much earlier than that its stamp says, or 0.
    blur_rad: float
    repeated: bool


class ConsistencyCheck:
    """Takes in all three streams, and names the odd one out once they disagree for long enough."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._clock_offset_s: float | None = None  # The odometry's clock minus the lidar's.
        self._is_upright = False
        self.reset()

    def reset(self) -> None:
        """Start afresh, as after a fault has been dealt with or the odometry was reset."""
        self.cause: Cause | None = None
        self._forget()

    def _forget(self) -> None:
        self._history = MotionHistory(self._robot)
        self._sweeps: deque[_Sweep] = deque(maxlen=round(KEPT_S / _CHECK_EVERY_S))
        self._doubt_s = dict.fromkeys(("commands", "scans", "lateness", "repeats"), 0.0)
        self._commands_checked_s = 0.0
        self._was_fresh = False
        self._suspect: _Sweep | None = None  # The earlier scan that was last contradicted,
        self._suspected_s = 0.0  # and when that began.
        self._scan_s = -np.inf

    @property
    def in_doubt(self) -> bool:
        """Whether there is a disagreement that has not yet lasted long enough to be a fault."""
        return any(self._doubt_s.values())

    @property
    def possible_lateness_s(self) -> float:
        """How late the scans are by their stamps, unless the motion has shown that they are not."""
        return self._sweeps[-1].lateness_s if self._sweeps else 0.0

    def on_command(self, command: Array | None, now_s: float) -> None:
        """Take in the m/s and rad/s that the base was sent, or None while that is not known."""
        self._history.on_command(command, now_s)

    def on_odometry(self, pose: Array, stamp_s: float, now_s: float) -> None:
        """Take in a sound pose, as x, y and yaw, and check it against the commands."""
        if self._history and now_s - self._history.arrival_s > _LONGEST_GAP_S:
            self._forget()
        history = self._history
        if not history.on_odometry(pose, stamp_s, now_s):
            return
        elapsed_s = history.time_s - self._commands_checked_s
        if elapsed_s >= _CHECK_EVERY_S / 2:
            self._commands_checked_s = history.time_s
            strayed = any(history.off_command(_COMMAND_WINDOW_S) > _COMMAND_SLACK)
            if self._has_lasted("commands", strayed, elapsed_s):
                self.cause = self.cause or self._blame_base_or_odometry()

    def on_scan(self, scan: Scan, now_s: float, *, repeated: bool = False) -> None:
        """Take in a scan as it arrives, and check it against the odometry.

        `repeated` says that its ranges are exactly those of an earlier scan.
        """
        history = self._history
        period_s = min(max(now_s - self._scan_s, _SWEEP_S[0]), _SWEEP_S[1])
        self._scan_s = now_s
        ahead_s = now_s - history.arrival_s  # Of the newest odometry.
        if not history or ahead_s > _LONGEST_GAP_S:
            return
        age_s = self._age_s(scan, history.stamp_s + ahead_s)
        time_s = history.time_s + ahead_s - (age_s if age_s < FRESH_AGE_S else _USUAL_AGE_S)
        elapsed_s = time_s - self._sweeps[-1].time_s if self._sweeps else np.inf
        if elapsed_s < _CHECK_EVERY_S:
            return
        sweep = _Sweep(
            ScanPoints(scan),
            np.array(self._robot.lidar.mount if scan.mount is None else scan.mount),
            time_s,
            0.0 if age_s < FRESH_AGE_S else age_s - _USUAL_AGE_S,
            # A match lines up the middles of two sweeps, so their ends are half a period off.
            period_s / 2 * history.fastest_turn_radps(time_s - _SCAN_LAGS_S[::-1]),
            repeated,
        )
        self._sweeps.append(sweep)
        if self._has_lasted("lateness", self._is_late(), elapsed_s):
            self.cause = self.cause or Cause.LATE_SCANS
        if self._has_lasted("repeats", self._repeats_in_a_turn(), elapsed_s):
            self.cause = self.cause or Cause.FROZEN_SCANS
        # After a jump, only the scans from before it disagree, and they must not age out at once.
        if time_s - self._suspected_s > _SUSPECT_KEPT_S:
            self._suspect = None
        references = dict.fromkeys(filter(None, (self._suspect, *self._references())))
        suspect = next(filter(self._contradicts_odometry, references), None)
        if suspect and suspect is not self._suspect:
            self._suspect, self._suspected_s = suspect, time_s
        if self._has_lasted("scans", suspect is not None, elapsed_s) and suspect:
            self.cause = self.cause or self._blame_scans_or_odometry(suspect)

    def _has_lasted(self, kind: str, disagrees: bool, elapsed_s: float) -> bool:
        """Count the time of a disagreement up, or down again, and tell whether it is a fault."""
        step_s = min(elapsed_s, 0.45 * DISAGREEMENT_S)  # So that two bad messages are never one.
        self._doubt_s[kind] = max(self._doubt_s[kind] + (step_s if disagrees else -step_s), 0.0)
        return self._doubt_s[kind] >= DISAGREEMENT_S

    def _age_s(self, scan: Scan, odometry_now_s: float) -> float:
        """Return how old a scan is by the odometry's clock, less any known offset of the clocks."""
        if not scan.stamp:
            return _USUAL_AGE_S
        lag_s = odometry_now_s - scan.stamp
        if self._clock_offset_s is None:
            self._clock_offset_s = 0.0 if lag_s > -_USUAL_AGE_S else lag_s - _USUAL_AGE_S
        if abs(lag_s - self._clock_offset_s) > LONGEST_LATENESS_S:
            self._clock_offset_s = lag_s - _USUAL_AGE_S
        age_s = lag_s - self._clock_offset_s
        if age_s < -_USUAL_AGE_S:  # The odometry is held up, or the lidar's clock has been set.
            return _USUAL_AGE_S
        if FRESH_AGE_S / 2 < age_s < FRESH_AGE_S:
            self._clock_offset_s += _CLOCK_DRIFT_S
        self._was_fresh |= age_s < FRESH_AGE_S
        return age_s

    def _references(self) -> Iterator[_Sweep]:
        """Yield the earlier sweeps that the newest is compared with, the near one first."""
        *earlier, newest = self._sweeps
        if not earlier:
            return
        times_s = np.array([sweep.time_s for sweep in earlier])
        since = np.column_stack([newest.time_s - times_s, self._history.effort_since(times_s)])
        last = len(earlier)
        for baseline in _BASELINES:
            within = np.append((since[:-1] <= baseline).all(axis=1), True)
            if (oldest := int(within.argmax())) < last:
                last = oldest
                yield earlier[oldest]

    def _bounds(
        self,
        earlier: _Sweep,
        source: str = "odometry",
        lags_s: Array = _SCAN_LAGS_S,
        *,
        by_stamps: bool = False,
    ) -> Bounds:
        """Bound the motion from an earlier sweep to the newest, by `odometry` or `commands`."""
        newest = self._sweeps[-1]
        starts_s, ends_s = earlier.time_s - lags_s, newest.time_s - lags_s
        if by_stamps:
            starts_s, ends_s = starts_s - earlier.lateness_s, ends_s - newest.lateness_s
        return self._history.bounds(source, starts_s, ends_s, newest.mount)

    def _match(self, earlier: _Sweep, bounds: Bounds, how: Callable[..., Match] = match) -> Match:
        newest = self._sweeps[-1]
        blur_rad = max(earlier.blur_rad, newest.blur_rad)
        # Exactly the same ranges hold nothing that has moved by itself.
        return how(earlier.points, newest.points, bounds, blur_rad, walls_only=not newest.repeated)

    def _contradicts_odometry(self, earlier: _Sweep) -> bool:
        """Tell whether some other motion fits clearly better, as none does when a door swings."""
        bounds = self._bounds(earlier)
        fit = self._match(earlier, bounds)
        # People in a row may seem a wall, but they are soon gone, or few beside the true walls.
        least_wrong = max(CLEAR_LEAD, _LEAST_WRONG_SHARE * fit.confirmed)
        contradicts = fit.shifted + fit.gone / 3 >= least_wrong
        is_recent = self._sweeps[-1].time_s - earlier.time_s < _LITTLE_HIDDEN_S
        is_near = np.hypot(*fit.motion[:2]) < _LITTLE_HIDDEN_M
        if not (contradicts or (is_recent and is_near and confirms_little(fit))):
            least_turn_rad = max(bounds.low[2], -bounds.high[2])
            if least_turn_rad > _UPRIGHT_TURN_RAD and fit.confirmed >= CLEAR_LEAD > 2 * fit.wrong:
                self._is_upright = True
            return False
        if contradicts and fit.wrong >= max(_LEAST_LOST, fit.confirmed):
            return True
        if is_better(self._match(earlier, _STANDING), fit):
            return True
        low, high = np.minimum(bounds.low, 0), np.maximum(bounds.high, 0)
        spare_rad = max(WIDEST_TURN_RAD - (high - low)[2], 0.0)
        margin = np.array([_SEARCH_MARGIN_M, _SEARCH_MARGIN_M, spare_rad / 2])
        wide = Bounds(low - margin, high + margin)
        best = self._match(earlier, wide, search)
        # The search is finer, so it may find a motion within the bounds that their grid missed.
        is_allowed = (bounds.low <= best.motion).all() and (best.motion <= bounds.high).all()
        return is_better(best, fit) and not is_allowed

    def _repeats_in_a_turn(self) -> bool:
        """Tell whether the last scans are repeats, though the robot has turned since the first.

        Turns to and fro add up to nothing, so no match would show it.
        """
        lately = list(self._sweeps)[-_REPEATED_SWEEPS:]
        if not all(sweep.repeated for sweep in lately):
            return False
        return bool(self._history.effort_since(np.array([lately[0].time_s]))[0, 1] > _MOVED[1])

    def _is_late(self) -> bool:
        """Tell lateness from another clock, by which of the two fits the motion."""
        newest = self._sweeps[-1]
        earlier = next(self._references(), None) if newest.lateness_s else None
        if earlier is None:
            return False
        # Stamps that were fresh until now are believed, unless the motion soon says otherwise.
        believed = self._was_fresh and self._has_moved(earlier)
        if earlier.time_s < earlier.lateness_s:  # By its stamp, it is older than the history.
            return believed
        if_late = self._match(earlier, self._bounds(earlier, lags_s=_NARROW_LAGS_S, by_stamps=True))
        if_punctual = self._match(earlier, self._bounds(earlier, lags_s=_NARROW_LAGS_S))
        if is_better(if_punctual, if_late):
            self._clock_offset_s = (self._clock_offset_s or 0.0) + newest.lateness_s
            return False
        return is_better(if_late, if_punctual) or believed

    def _vote(self, earlier: _Sweep) -> Cause | None:
        """Let the scans decide between the commands and the odometry, if they can."""
        if not self._history.is_commanded_since(earlier.time_s):
            return None
        by_odometry = self._match(earlier, self._bounds(earlier))
        lags_s = _SCAN_LAGS_S + _USUAL_COMMAND_DELAY_S
        by_commands = self._match(earlier, self._bounds(earlier, "commands", lags_s))
        if is_better(by_commands, by_odometry):
            return Cause.ODOMETRY
        return Cause.BASE if is_better(by_odometry, by_commands) else None

    def _blame_base_or_odometry(self) -> Cause:
        """Name the odd one out when the commands and the odometry disagree."""
        votes = map(self._vote, self._references() if self._sweeps else ())
        return next(filter(None, votes), Cause.BASE_OR_ODOMETRY)

    def _blame_scans_or_odometry(self, earlier: _Sweep) -> Cause:
        """Name the odd one out when the scans and the odometry disagree."""
        newest = self._sweeps[-1]
        if newest.lateness_s:
            return Cause.LATE_SCANS
        if newest.repeated:
            return Cause.FROZEN_SCANS
        # A sweep from before the first command has no vote, so the later ones are asked too.
        sweeps = earlier, *self._references()
        is_outvoted = Cause.ODOMETRY in map(self._vote, sweeps)
        # If the odometry were wrong, it would be wrong since the oldest sweep too.
        oldest = self._match(sweeps[-1], self._bounds(sweeps[-1]))
        is_confirmed = not oldest.wrong and not confirms_little(oldest)
        if self._doubt_s["commands"] or (is_outvoted and not is_confirmed):
            return Cause.ODOMETRY
        if not self._is_upright and self._is_mirrored(earlier):
            return Cause.MIRRORED_SCANS
        lately = self._sweeps[max(len(self._sweeps) - _LATELY_SWEEPS, 0)]
        standing = self._match(lately, _STANDING).wrong < CLEAR_LEAD
        return Cause.STILL_SCANS if standing and self._has_moved(lately) else Cause.MOVED

    def _is_mirrored(self, earlier: _Sweep) -> bool:
        bounds = self._bounds(earlier)
        corners = np.array(bounds) * (1, -1, -1)
        fit = self._match(earlier, Bounds(corners.min(axis=0), corners.max(axis=0)))
        others = self._match(earlier, bounds), self._match(earlier, _STANDING)
        return fit.wrong < CLEAR_LEAD / 2 and all(is_better(fit, other) for other in others)

    def _has_moved(self, earlier: _Sweep) -> bool:
        return bool((self._history.effort_since(np.array([earlier.time_s])) > _MOVED).any())


class CheckedMonitor(SensorMonitor):
    """A `SensorMonitor` that passes all that it accepts on to each lidar's `ConsistencyCheck`."""

    def __init__(self, robot: Robot, settings: GuardSettings) -> None:
        super().__init__(robot, settings)
        self.checks = [ConsistencyCheck(each) for each in robot.per_lidar()]
        self.check = self.checks[0]  # For those who look at one lidar at a time.

    def on_odometry(self, pose: Array, velocity: Array, stamp_s: float, now_s: float) -> None:
        """Take in a pose (x, y, yaw) and a velocity (m/s, rad/s) that arrived at `now_s`."""
        before, resets = self.odometry.newest, self.odometry.resets
        super().on_odometry(pose, velocity, stamp_s, now_s)
        for check in self.checks:
            if self.odometry.resets != resets or self.odometry.is_erratic:  # Each is told already.
                check.reset()
            elif self.odometry.newest is not before:
                check.on_odometry(pose, stamp_s, now_s)

    def disagreement(self) -> str | None:
        """Say which is the odd one out, if any check has found one."""
        for index, check in enumerate(self.checks):
            if check.cause and check.cause in _NOT_THE_SCANS:
                return check.cause.value
            if check.cause:
                return self.robot.about_lidar(index, check.cause.value)
        return None

    def _accept(self, scan: Scan, now_s: float, index: int) -> bool:
        repeated = super()._accept(scan, now_s, index)
        self.checks[index].on_scan(scan, now_s, repeated=repeated)
        return repeated
