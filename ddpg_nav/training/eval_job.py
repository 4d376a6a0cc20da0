"""A whole evaluation: each policy in each world, on the same test episodes."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ddpg_nav.common import UserError, say
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.config.trials import load_trials
from ddpg_nav.film import check_video, write_video
from ddpg_nav.policy.drivers import Driver, announce, open_driver
from ddpg_nav.policy.loading import default_policy
from ddpg_nav.provenance import write_versions
from ddpg_nav.reporting import CsvLog, new_folder, table, write_json
from ddpg_nav.task.navigation import Result
from ddpg_nav.task.outcome import Outcome
from ddpg_nav.task.scores import Score, barn_score, episode_row
from ddpg_nav.training.comparison import Times, arrival_times, compare
from ddpg_nav.training.evaluation import evaluate
from ddpg_nav.training.pictures import draw_trajectories, video_frames
from ddpg_nav.training.progress import ProgressLine
from ddpg_nav.training.tracks import Track, Tracker
from ddpg_nav.training.venue import Booking, Venue, checked_worlds
from ddpg_nav.worlds.world import Split, World


@dataclass(frozen=True)
class _Entry:
    """One policy in one world."""

    name: str
    driver: Driver
    settings: Settings
    robot: Robot
    world: World


def _entries(settings: Settings) -> list[_Entry]:
    if settings.trials and "world" not in settings.given():
        settings = settings.changed({"world": load_trials(settings.trials).world or settings.world})
    entries = []
    for name in settings.policy or [default_policy(settings.robot)]:
        driver = open_driver(name, settings.parts.observation)
        adopted, robot = driver.adopt(settings)
        announce(driver)
        for world in checked_worlds(adopted, robot):
            whole = {"episodes": world.episodes or settings.episodes} | adopted.given()
            ruled = adopted.changed(whole | dict(world.rules_in(Split.TEST)))
            entries.append(_Entry(name, driver, ruled, robot, world))
    return entries


def evaluate_policies(settings: Settings, venue: Venue, *, as_json: bool = False) -> None:
    if settings.resume:
        raise UserError("Only trials on a robot resume. A simulated evaluation is quick to repeat.")
    entries = _entries(settings)
    if settings.video:
        check_video(Path(settings.video))
    folder = new_folder(settings.out, prefix="eval-")
    write_versions(folder, settings)
    video = settings.video or f"{folder}/episode-{settings.replay}.gif" * (settings.replay >= 0)

    documents: list[dict[str, Any]] = []
    rows, played = [], []
    with closing(CsvLog(folder / "episodes.csv")) as log:
        for index, entry in enumerate(entries):
            suffix = f"-{index + 1}" if len(entries) > 1 else ""
            results, tracks = _play(entry, venue, log, folder / f"bag{suffix}", film=bool(video))
            played.append(results)
            score, label = Score.of(results), Path(entry.world.name).name
            where = settings.trials or entry.world.name
            about = {"policy": entry.name, "world": where, "sim": venue.sim}
            barn = {"barn_score": barn_score(results)} if results[0].optimal_s else {}
            documents.append(about | {"seed": settings.seed} | score.as_dict() | barn)
            rows.append({"policy": entry.name, "world": label} | score.as_text())
            if barn:
                rows[-1]["BARN score"] = f"{barn['barn_score']:.4f}"
            title = f"{Path(entry.name).name} in {label} ({venue.name}): {score.success_rate:.1%}"
            picture = folder / f"trajectories{suffix}.png"
            draw_trajectories(tracks, entry.settings, f"{title} success", picture)
            if video:
                path = Path(video).expanduser().with_stem(Path(video).stem + suffix)
                write_video(video_frames(tracks, entry.settings, entry.robot), path)
                say(f"Filmed {path}")
    document = write_json(
        folder / "summary.json", documents if len(documents) > 1 else documents[0]
    )
    print(document if as_json else table(rows) + _comparisons(entries, played), flush=True)
    say(f"Episodes and trajectories are in {folder}")
    failed = [result.number for result in played[-1] if result.outcome != Outcome.ARRIVAL]
    if failed and settings.replay < 0:
        say(f"To watch a failure, add --replay {failed[0]} to this command.")


def _comparisons(entries: list[_Entry], played: list[list[Result]]) -> str:
    """Each later policy against the first, in each world."""
    rows, firsts = [], dict[str, Times]()
    for entry, results in zip(entries, played, strict=True):
        times = arrival_times(results)
        first = firsts.setdefault(entry.world.name, times)
        if first is not times and entry.robot == entries[0].robot:
            about = {"policy": entry.name, "world": Path(entry.world.name).name}
            rows += [about | found.as_text() for found in filter(None, [compare([first], [times])])]
    return f"\n\nAgainst {entries[0].name}, in points:\n{table(rows)}" if rows else ""


def _play(
    entry: _Entry, venue: Venue, log: CsvLog, bag: Path, *, film: bool
) -> tuple[list[Result], list[Track]]:
    settings = entry.settings
    episodes = 1 if settings.replay >= 0 else settings.episodes
    with (
        venue.open(Booking(settings, entry.robot, [entry.world], bag)) as stage,
        ProgressLine(venue.name) as line,
    ):
        navigation = stage(Split.TEST, min(episodes, entry.driver.robots_at_once), settings.seed)
        navigation.next_number = max(settings.replay, 0)
        tracker, finished = Tracker(navigation, film=film), list[Result]()

        def watch(results: list[Result]) -> None:
            nonlocal finished
            finished = results
            tracker.look()
            if line.due:
                line.show(len(results) / episodes, f"{len(results)} of {episodes} episodes")

        try:
            results = evaluate(entry.driver.acting_in(navigation), navigation, episodes, watch)
        finally:  # An hour in Gazebo is not lost to Ctrl-C or a fault.
            for result in sorted(finished, key=lambda result: result.number):
                log.write({"policy": entry.name} | episode_row(result))
        return results, tracker.tracks()
