"""Tracks: where people are over time. Every simulator moves its people by these."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from ddpg_nav.util import jit
from ddpg_nav.util.arrays import Array

# The columns of a sample. A radius of zero means that the person is not there.
X, Y, HEADING, RADIUS, GAIT = range(5)
COLUMNS = 5
# GAIT is the phase of a person's stride in radians, from zero up, or one of these for a thing.
RIGID = -1.0  # The lidar sees its disc.
UNSEEN = -2.0  # It passes below or above the lidar.

HIP_HEIGHT_M = 0.8  # A lower lidar sees two legs, and a higher one the person's whole disc.
LEG_RADIUS_M = 0.06
HISTORY_S = 1.0  # Tracks reach this far into the past, which is the greatest age of a scan.
AHEAD_S = 6.0  # Tracks that are known beforehand are handed over this far ahead.
# Nobody starts nearer to the robot, edge to edge, than this plus their way in this time.
START_GAP_M = 0.3
START_GAP_S = 0.5
OUT_OF_STEP_RAD = 2.4  # Multiples of the golden angle keep people out of step with each other.
TURNING_MPS = 0.15  # A slower person keeps facing the same way.

_LEG_SPACING_M = 0.09  # From the middle of a person to that of a leg, sideways.
_STRIDE_RADPS = 2 * math.pi * 0.9  # People take 1.8 steps a second.
_JUMP_MPS = 15.0  # Whoever is faster has jumped, as a script does when it loops, and hits nothing.
_ROUNDING = 1e-6  # In samples.


class Tracks(NamedTuple):
    """People's places at even times. Between samples, they move in straight lines."""

    samples: Array  # Shape (times, people, COLUMNS), float32, with at least two times.
    start_s: float  # The time of the first sample. An episode begins at zero.
    step_s: float

    @property
    def end_s(self) -> float:
        """The time of the last sample."""
        return self.start_s + (len(self.samples) - 1) * self.step_s

    def delayed(self, by_s: float) -> "Tracks":
        """Return the same motion, that of the legs too, on a clock that reads `by_s` more."""
        samples = self.samples.copy()
        gaits = samples[..., GAIT]
        gaits[gaits >= 0] = (gaits[gaits >= 0] - _STRIDE_RADPS * by_s % math.tau) % math.tau
        return Tracks(samples, self.start_s + by_s, self.step_s)

    def at(self, time_s: float) -> Array:
        """Return those who are there, with shape (people, 5): x, y, their velocities, radius."""
        states = np.zeros((self.samples.shape[1], 5))
        write_states(self, time_s, states)
        return states[states[:, 4] > 0]


NOBODY = Tracks(np.zeros((2, 0, COLUMNS), np.float32), 0.0, 1e9)


class People(Protocol):
    """The people of one episode, who may go on for ever, and may react to the robot."""

    def tracks(self, from_s: float, until_s: float, robot: Array) -> Tracks:
        """Return tracks from `HISTORY_S` before `from_s` up to `until_s`, or beyond.

        `robot` is its true x, y and their velocities at `from_s`.
        """


def sample_range(from_s: float, until_s: float, step_s: float) -> tuple[int, int]:
    """Return the first and the last sample that `People.tracks` needs, if sample 0 is at zero."""
    first = max(math.floor((from_s - HISTORY_S) / step_s), 0)
    return first, max(math.ceil(until_s / step_s - _ROUNDING), first + 1)


def too_near(states: Array, position: Array, robot_radius_m: float) -> Array:
    """Tell who, of those that `Tracks.at` gave, leaves a robot at x and y no room to react."""
    gaps_m = np.hypot(*(states[:, :2] - position).T) - states[:, 4] - robot_radius_m
    return gaps_m < START_GAP_M + START_GAP_S * np.hypot(states[:, 2], states[:, 3])


class Standing:
    """People who never move, with a row of x, y and heading for each."""

    def __init__(self, poses: Array, radius_m: float) -> None:
        poses = np.atleast_2d(poses)
        samples = np.zeros((2, len(poses), COLUMNS), np.float32)
        samples[..., :RADIUS], samples[..., RADIUS] = poses, radius_m
        self._tracks = NOBODY._replace(samples=samples)

    def tracks(self, from_s: float, until_s: float, robot: Array) -> Tracks:
        """Return the tracks that `People.tracks` describes."""
        return self._tracks


class Together:
    """Two groups of people, who take no notice of each other, sampled at the times of the first."""

    def __init__(self, first: People, second: People) -> None:
        self._first = first
        self._second = second

    def tracks(self, from_s: float, until_s: float, robot: Array) -> Tracks:
        """Return the tracks that `People.tracks` describes."""
        samples, start_s, step_s = self._first.tracks(from_s, until_s, robot)
        samples = samples[: sample_range(0.0, until_s - start_s, step_s)[1] + 1]
        times_s = start_s + step_s * np.arange(len(samples))
        second = _resampled(self._second.tracks(from_s, times_s[-1], robot), times_s)
        return Tracks(np.concatenate([samples, second], axis=1), start_s, step_s)


@jit.kernel(fastmath=True, inline="always")
def locate(tracks: Tracks, time_s: float) -> tuple[int, float]:
    """Return the sample before a time, and the share of the way from it to the next."""
    place = (time_s - tracks.start_s) / tracks.step_s
    before = min(max(int(place + _ROUNDING), 0), len(tracks.samples) - 2)
    return before, min(max(place - before, 0.0), 1.0)


@jit.kernel(fastmath=True, inline="always")
def state_of(
    tracks: Tracks, before: int, share: float, person: int
) -> tuple[float, float, float, float, float]:
    """Return a person's x, y, their velocities, and the radius, at a time that `locate` found."""
    samples = tracks.samples
    x, y = samples[before, person, X], samples[before, person, Y]
    dx, dy = samples[before + 1, person, X] - x, samples[before + 1, person, Y] - y
    radius_m = np.float64(min(samples[before, person, RADIUS], samples[before + 1, person, RADIUS]))
    if dx * dx + dy * dy > (_JUMP_MPS * tracks.step_s) ** 2:
        radius_m = np.float64(0)
    return x + share * dx, y + share * dy, dx / tracks.step_s, dy / tracks.step_s, radius_m


@jit.kernel(fastmath=True, error_model="numpy")
def write_states(tracks: Tracks, time_s: float, states: Array) -> None:
    """Fill each row of `states` as `state_of` does, or with zeros where there is nobody."""
    states[:] = 0
    before, share = locate(tracks, time_s)
    for person in range(tracks.samples.shape[1]):
        state = state_of(tracks, before, share, person)
        if state[4] > 0:
            for column in range(5):
                states[person, column] = state[column]


@jit.kernel(fastmath=True, error_model="numpy")
def seen_discs(tracks: Tracks, time_s: float, height_m: float) -> Array:
    """Return what a lidar at this height meets, with shape (people, 2, 3): x, y and radius.

    Each person has two legs, or one body. A disc that is not there has a radius of zero.
    """
    samples = tracks.samples
    discs = np.zeros((samples.shape[1], 2, 3))
    before, share = locate(tracks, time_s)
    for person in range(len(discs)):
        x, y, vx, vy, radius_m = state_of(tracks, before, share, person)
        gait = samples[before, person, GAIT]
        if radius_m <= 0 or gait == UNSEEN:
            continue
        if gait == RIGID or height_m >= HIP_HEIGHT_M:
            discs[person, 0, 0], discs[person, 0, 1], discs[person, 0, 2] = x, y, radius_m
            continue
        heading = samples[before, person, HEADING]
        turn = samples[before + 1, person, HEADING] - heading
        heading += share * ((turn + math.pi) % (2 * math.pi) - math.pi)
        cos, sin = math.cos(heading), math.sin(heading)
        # With this reach a leg stands still for a moment in each stride. It stays in the disc.
        room_m = math.sqrt(max((radius_m - LEG_RADIUS_M) ** 2 - _LEG_SPACING_M**2, 0.0))
        reach_m = min(math.hypot(vx, vy) / _STRIDE_RADPS, room_m)
        swing_m = reach_m * math.sin(gait + _STRIDE_RADPS * time_s)
        for leg in range(2):
            side = 1 - 2 * leg
            discs[person, leg, 0] = x + side * (swing_m * cos - _LEG_SPACING_M * sin)
            discs[person, leg, 1] = y + side * (swing_m * sin + _LEG_SPACING_M * cos)
            discs[person, leg, 2] = LEG_RADIUS_M
    return discs


@jit.kernel(fastmath=True, error_model="numpy")
def _resampled(tracks: Tracks, times_s: Array) -> Array:
    samples = np.zeros((len(times_s), tracks.samples.shape[1], COLUMNS), np.float32)
    for row in range(len(times_s)):
        before, share = locate(tracks, times_s[row])
        for person in range(samples.shape[1]):
            sample = samples[row, person]
            sample[X], sample[Y], _, _, sample[RADIUS] = state_of(tracks, before, share, person)
            sample[HEADING] = tracks.samples[before, person, HEADING]
            sample[GAIT] = tracks.samples[before, person, GAIT]
    return samples
