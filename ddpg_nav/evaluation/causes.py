"""Names the likely cause of a failure, by fixed rules on its last steps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ddpg_nav.env.episode import WALKED_INTO, EpisodeResult
from ddpg_nav.env.snapshot import Snapshot
from ddpg_nav.env.termination import Outcome
from ddpg_nav.perception.footprint import Footprint
from ddpg_nav.planner.stop_check import STANDING_MPS
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import to_local

JUDGED_S = 2.0  # The rules look at this much of the time before a collision.
_DECIDED_S = 1.0  # A robot must begin to give way about this long before a contact.
_NEAR_M = 0.08  # A return this near to a thing's edge is of that thing.
_TOO_CLOSE_M = 0.25  # A predicted course that passes the body within this should have warned it.
_TRACK_M = 0.6  # A track this near to a person's middle is theirs.
_FASTEST_MPS = 3.0  # Of a person.


class Sightings(NamedTuple):
    """What the robot knew of the person whom it touched, with a row for each step."""

    person: Array  # Shape (steps, 5): the truth, as in `Snapshot.people`.
    track: Array  # Likewise: their track, or NaN where they had none.
    is_in_scan: Array


def sightings_of(
    result: EpisodeResult, steps: Sequence[Snapshot], footprint: Footprint
) -> Sightings | None:
    """Follow the person whom the robot touched back in time, if there is one."""
    last, rows = steps[-1], []
    if not (result.person_contact and len(last.people)):
        return None
    gaps_m = footprint.gaps(to_local(last.pose, last.people)) - last.people[:, 4]
    person, later_s = last.people[gaps_m.argmin()], last.time_s
    for step in reversed(steps):  # People come and go, so a row of `people` is no identity.
        person = _nearest(step.people, person, _NEAR_M + _FASTEST_MPS * (later_s - step.time_s))
        later_s = step.time_s
        scanned_at = person[:2] - step.scan_age_s * person[2:4]
        returns = np.hypot(*(step.points - scanned_at).T) < person[4] + _NEAR_M
        rows.append((person, _nearest(step.tracks, person, _TRACK_M), returns.any()))
    return Sightings(*map(np.array, zip(*reversed(rows), strict=True)))


def _nearest(rows: Array, to: Array, within_m: float) -> Array:
    distances_m = np.hypot(*(rows - to)[:, :2].T)
    return rows[distances_m.argmin()] if (distances_m < within_m).any() else to * np.nan


def cause_of(
    result: EpisodeResult, steps: Sequence[Snapshot], footprint: Footprint, *, uses_tracks: bool
) -> str:
    """Return the cause in a few words. `steps` span the last `JUDGED_S`."""
    if result.outcome == Outcome.TIMEOUT:
        return _cause_of_timeout(result, steps)
    if result.person_contact == WALKED_INTO:
        stands = (result.contact_mps or 0.0) <= STANDING_MPS
        return f"Walked into while {'standing' if stands else 'moving, though not towards them'}"
    if not (seen := sightings_of(result, steps, footprint)):
        points = to_local(steps[-1].pose, np.vstack([step.points for step in steps]))
        was_seen = (footprint.gaps(points) < _NEAR_M).any()
        return f"Touched something that the scan {'showed' if was_seen else 'did not show'}"
    times_s, poses = np.array([step.time_s for step in steps]), np.array([s.pose for s in steps])
    then = int(np.abs(times_s[-1] - times_s - _DECIDED_S).argmin())

    def foretold(states: Array) -> bool:
        """Tell whether going straight on from the state at `then` meets the robot's real way."""
        course = states[then, :2] + np.outer(times_s[then:] - times_s[then], states[then, 2:4])
        gaps_m = footprint.gaps(to_local(poses[then:], course)) - states[then, 4]
        return bool(gaps_m.min() < _TOO_CLOSE_M)

    is_tracked = np.isfinite(seen.track[then:, 0])
    if not is_tracked[0] and seen.is_in_scan[: then + 1].mean() < 0.5:
        return "Drove into someone who was hidden until too late"
    if uses_tracks and not (is_tracked[0] and is_tracked.mean() >= 0.5):
        return "Drove into someone who was in the scan, but whom the tracker missed"
    if not foretold(seen.person):
        return "Drove into someone who changed course"
    if uses_tracks and not foretold(seen.track):
        return "Drove into someone whose course the tracker misjudged"
    return f"Drove into someone who {'was tracked, and ' * uses_tracks}kept their course"


def _cause_of_timeout(result: EpisodeResult, steps: Sequence[Snapshot]) -> str:
    if result.rest_error_m is not None:
        return "Stopped at what it wrongly took for the goal"
    if np.mean([step.is_cut for step in steps]) > 0.5:
        return "Held back by the stop check until it gave up"
    if np.mean([abs(step.velocity[0]) for step in steps]) <= STANDING_MPS:
        return "Stood or turned on the spot until it gave up"
    return "Kept driving, but did not arrive in time"
