"""Keeps what happened in an evaluation's episodes, to draw afterwards."""

from dataclasses import dataclass, field

from ddpg_nav.common import Array
from ddpg_nav.sim.course import SimulatedCourse
from ddpg_nav.sim.rendering import Snapshot, snapshot
from ddpg_nav.task.navigation import Navigation
from ddpg_nav.task.outcome import Outcome
from ddpg_nav.worlds.episodes import Episode

PICTURED = 12
FILMED = 4


@dataclass
class Track:
    episode: Episode
    poses: list[Array] = field(default_factory=list)
    snapshots: list[Snapshot] = field(default_factory=list)
    outcome: Outcome = Outcome.RUNNING


class Tracker:
    """Keeps the first episodes, and the first failures."""

    def __init__(self, navigation: Navigation, *, film: bool) -> None:
        assert isinstance(navigation.course, SimulatedCourse)
        self._navigation, self._playing, self._film = navigation, navigation.course.playing, film
        self._first = navigation.next_number
        self._open: dict[int, Track] = {}
        self._kept: dict[int, Track] = {}

    def look(self) -> None:
        navigation = self._navigation
        for index, episode in self._playing.items():
            track = self._open.get(index)
            if track is None or track.episode is not episode:
                track = self._open[index] = Track(episode)
            if track.outcome or len(track.poses) > navigation.steps[index]:
                continue
            track.poses.append(navigation.standing.pose[index])
            if self._film and episode.number - self._first < FILMED:
                track.snapshots.append(snapshot(navigation, index))
            track.outcome = Outcome(navigation.outcome[index])
            failed = track.outcome > Outcome.ARRIVAL and len(self._kept) < 3 * PICTURED
            if track.outcome and (failed or episode.number - self._first < PICTURED):
                self._kept[episode.number] = track

    def tracks(self) -> list[Track]:
        return [self._kept[number] for number in sorted(self._kept)]
