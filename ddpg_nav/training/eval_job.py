"""A whole evaluation: each policy in each world, on the same test episodes."""

from contextlib import closing
from pathlib import Path
from typing import Any

from ddpg_nav.common import say
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.film import check_video, write_video
from ddpg_nav.policy.loading import PolicyFile, default_policy, read_policy
from ddpg_nav.reporting import CsvLog, new_folder, table, write_json
from ddpg_nav.task.navigation import Result
from ddpg_nav.task.scores import Score, episode_row
from ddpg_nav.training.evaluation import evaluate
from ddpg_nav.training.pictures import draw_trajectories, video_frames
from ddpg_nav.training.progress import ProgressLine
from ddpg_nav.training.tracks import Track, Tracker
from ddpg_nav.training.venue import Booking, Venue, checked_worlds
from ddpg_nav.worlds.catalogue import World
from ddpg_nav.worlds.episodes import Split

_BATCH = 64


def evaluate_policies(settings: Settings, venue: Venue, *, as_json: bool = False) -> None:
    trials = []
    for name in settings.policy or [default_policy(settings.robot)]:
        stored = read_policy(name)
        adopted, robot = stored.adopt(settings)
        say(f"Loaded {stored.path}, trained for {stored.layout.robot.name}")
        trials += [
            (name, stored, adopted, robot, world) for world in checked_worlds(adopted, robot)
        ]
    video = Path(settings.video).expanduser()
    if settings.video:
        check_video(video)
    folder = new_folder(settings.out, prefix="eval-")

    documents: list[dict[str, Any]] = []
    rows = []
    with closing(CsvLog(folder / "episodes.csv")) as log:
        for index, (name, stored, adopted, robot, world) in enumerate(trials):
            suffix = f"-{index + 1}" if len(trials) > 1 else ""
            results, tracks = _play(stored, adopted, robot, world, venue, folder / f"bag{suffix}")
            for result in results:
                log.write({"policy": name} | episode_row(result))
            score, label = Score.of(results), Path(world.name).name
            about = {"policy": name, "world": world.name, "sim": venue.sim, "seed": settings.seed}
            documents.append(about | score.as_dict())
            rows.append({"policy": name, "world": label} | score.as_text())
            title = f"{Path(name).name} in {label} ({venue.name}): {score.success_rate:.1%} success"
            draw_trajectories(tracks, adopted, title, folder / f"trajectories{suffix}.png")
            if settings.video:
                write_video(
                    video_frames(tracks, adopted, robot), video.with_stem(video.stem + suffix)
                )
    document = write_json(
        folder / "summary.json", documents if len(documents) > 1 else documents[0]
    )
    print(document if as_json else table(rows), flush=True)
    say(f"Episodes and trajectories are in {folder}")


def _play(
    stored: PolicyFile, settings: Settings, robot: Robot, world: World, venue: Venue, bag: Path
) -> tuple[list[Result], list[Track]]:
    with (
        venue.open(Booking(settings, robot, [world], bag)) as stage,
        ProgressLine(venue.name) as line,
    ):
        count = min(settings.episodes, _BATCH)
        navigation = stage(Split.TEST, count, settings.seed)
        tracker = Tracker(navigation, film=bool(settings.video))

        def watch(results: list[Result]) -> None:
            tracker.look()
            if line.due:
                finished = len(results)
                line.show(
                    finished / settings.episodes, f"{finished} of {settings.episodes} episodes"
                )

        return evaluate(stored.actor, navigation, settings.episodes, watch), tracker.tracks()
