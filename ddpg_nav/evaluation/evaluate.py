"""An evaluation in a simulator: each policy in each world, on the same test episodes."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from ddpg_nav.config.robot import Robot, load_robot
from ddpg_nav.config.settings import Settings, Split
from ddpg_nav.config.trials import load_trials
from ddpg_nav.env.episode import EpisodeResult
from ddpg_nav.env.opening import EnvConfig, EnvFactory
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.comparison import Times, arrival_times, compare
from ddpg_nav.evaluation.conditions import robot_identity, stages_of, walkers_in
from ddpg_nav.evaluation.driving_test import verdict
from ddpg_nav.evaluation.failures import MOST_PLAYED, Failures
from ddpg_nav.evaluation.pictures import Tracker, draw_trajectories, video_frames
from ddpg_nav.evaluation.report import write_report
from ddpg_nav.evaluation.results import Evaluation, ResultsWriter
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.evaluation.scores import Score, barn_score
from ddpg_nav.policy.drivers import Driver, load_driver
from ddpg_nav.policy.loading import PolicyFile, default_policy
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.log import logger
from ddpg_nav.util.progress import ProgressLine
from ddpg_nav.util.tables import table
from ddpg_nav.util.video import check_video, write_video
from ddpg_nav.worlds.catalogue import checked_worlds
from ddpg_nav.worlds.generators import driving_test
from ddpg_nav.worlds.world import World

# At least, behind ROS. A world steps all of its robots until the longest episode has ended.
_EPISODES_A_ROBOT = 4
_PLAYED_IN_ALL = 24  # The jobs share this many of the report's playbacks, which bounds its size.


@dataclass(frozen=True)
class _Job:
    """One policy in one world, with the settings that those two impose."""

    policy: str
    driver: Driver
    settings: Settings
    robot: Robot
    world: World
    suffix: str = ""  # It tells its files from those of other jobs.

    @property
    def among(self) -> dict[str, str]:
        """Its walkers, as a column of a table or a key of its summary, if it has any."""
        walkers = walkers_in([self.world], self.settings.episode)
        return {"among": walkers} if walkers else {}

    @property
    def labels(self) -> dict[str, str]:
        """The first columns of its row in a table."""
        world = Path(self.world.name).name
        if self.world.incomplete:
            world += " (incomplete)"
        return {"policy": self.policy, "robot": self.robot.name, "world": world} | self.among

    def file(self, name: str | Path) -> Path:
        """Return the path of its own file of this name."""
        path = Path(name).expanduser()
        return path.with_stem(path.stem + self.suffix)


def evaluate_policies(settings: Settings, factory: EnvFactory, *, as_json: bool = False) -> None:
    """Score the settings' policies, write a results folder, and print a table or JSON."""
    if settings.resume:
        raise UserError("Only trials on a robot resume. A simulated evaluation is quick to repeat.")
    jobs = _jobs(settings)
    if len(jobs) > 1:
        jobs = [replace(job, suffix=f"-{number}") for number, job in enumerate(jobs, 1)]
    for job in jobs if settings.video else ():
        check_video(job.file(settings.video))
    writer = ResultsWriter.in_new_folder(settings, prefix="eval-")
    for job in jobs:
        _evaluate(job, factory, writer, min(math.ceil(_PLAYED_IN_ALL / len(jobs)), MOST_PLAYED))

    summary = writer.write_summary()
    write_report(writer, jobs[0].robot)
    print(summary if as_json else _report(jobs, writer.evaluations), flush=True)
    logger.info(f"The report is {writer.folder / 'report.html'}")
    last_results = writer.evaluations[-1].results
    failed = [result.number for result in last_results if result.outcome != Outcome.ARRIVAL]
    if failed and settings.replay < 0:
        other_out = ", with another --out" if settings.out else ""
        logger.info(f"To film a failure, add --replay {failed[0]} to this command{other_out}.")


def _jobs(settings: Settings) -> list[_Job]:
    if "world" not in settings.given():
        of_trials = load_trials(settings.trials).world if settings.trials else ""
        settings = settings.changed({"world": of_trials or settings.map or settings.world})
    if settings.map:
        from ddpg_nav.env.maps import check_map  # SciPy is slow to load.

        check_map(settings)
    names = settings.policy or [default_policy(settings.robot)]
    loaded = [load_driver(name, settings) for name in names]
    robot = _shared_robot(settings, [driver for driver, _, _ in loaded])
    jobs = []
    for name, (driver, adopted, _) in zip(names, loaded, strict=True):
        if not isinstance(driver, PolicyFile):  # Its period and its defaults go by the robot.
            adopted, _ = driver.adopt(settings, robot)
        for world in checked_worlds(adopted, robot):
            if settings.map and not world.files:
                raise UserError(f"A map is of one fixed world, and {world.name} is many.")
            defaults = {"episodes": world.episodes or settings.episodes}
            changes = defaults | adopted.given() | dict(world.rules_in(Split.TEST))
            jobs.append(_Job(name, driver, adopted.changed(changes), robot, world))
    return jobs


def _shared_robot(settings: Settings, drivers: list[Driver]) -> Robot:
    """Return the robot that all policies drive: the one named, or else that of a policy file."""
    files = [driver for driver in drivers if isinstance(driver, PolicyFile)]
    if settings.robot or not files:
        return load_robot(settings.robot)
    for robot in (file.layout.robot for file in files):
        if all(file.serves(robot) for file in files):
            return robot
    trained = ", ".join(f"{file.path} for {file.trained_for}" for file in files)
    raise UserError(
        f"Policies are compared on one robot, and these were trained for several: {trained}. "
        "Evaluate each by itself. `ddpg-nav plot` then puts their results in one table."
    )


def _evaluate(job: _Job, factory: EnvFactory, writer: ResultsWriter, played: int) -> None:
    """Play one job and draw it. Keep the steps of its `played` worst episodes."""
    settings = job.settings
    world = settings.trials or job.world.name
    about = {"policy": job.policy, "world": world, "sim": factory.sim, "seed": settings.seed}
    about |= robot_identity(job.robot) | job.among | stages_of(settings)
    if job.world.incomplete:
        about["incomplete_world"] = job.world.incomplete
    evaluation = writer.begin(about)
    video = settings.video
    if settings.replay >= 0 and not video:
        video = str(writer.folder / f"episode-{settings.replay}.gif")

    episodes = 1 if settings.replay >= 0 else settings.episodes
    robots = min(math.ceil(episodes / _EPISODES_A_ROBOT), job.driver.robots_at_once)
    bag = job.file(writer.folder / "bag")
    config = EnvConfig(settings, job.robot, [job.world], bag, robots=robots)
    try:
        with factory.open(config) as make_env, ProgressLine(factory.name) as line:
            env = make_env(Split.TEST, min(episodes, job.driver.robots_at_once), settings.seed)
            env.next_number = max(settings.replay, 0)
            tracker = Tracker(env, film=bool(video))
            failures = Failures(env, tracker.playing, played)
            evaluation.failures = failures.found

            def on_step() -> None:
                tracker.update()
                if line.due:
                    finished = len(evaluation.results)
                    line.show(finished / episodes, f"{finished} of {episodes} episodes")

            def on_result(result: EpisodeResult) -> None:
                writer.add(result)
                failures.on_result(result)

            act = job.driver.acting_on(env.navigator)
            play_episodes(
                act,
                env,
                episodes,
                on_step=on_step,
                on_command=failures.on_command,
                on_result=on_result,
            )
    finally:
        writer.sort_episodes()

    where = f"{job.labels['world']} ({factory.name})"
    success_rate = Score.of(evaluation.results).success_rate
    title = f"{Path(job.policy).name} on {job.robot.name} in {where}: {success_rate:.1%} success"
    title = "\namong ".join([title, *job.among.values()])
    with writer.writing():
        picture = job.file(writer.folder / "trajectories.png")
        draw_trajectories(tracker.tracks(), settings, job.robot, title, picture)
    if video:
        write_video(video_frames(tracker.tracks(), settings, job.robot), job.file(video))
        logger.info(f"Filmed {job.file(video)}")


def _report(jobs: list[_Job], evaluations: list[Evaluation]) -> str:
    """Return the table of scores, and one that pairs each later policy with the first."""
    scores, comparisons = [], []
    baselines: dict[str, Times] = {}
    stages = [k for k in ("planner", "stop_check") if len({e.about[k] for e in evaluations}) > 1]
    for job, evaluation in zip(jobs, evaluations, strict=True):
        results = evaluation.results
        differing = {k.replace("_", " "): "on" if evaluation.about[k] else "off" for k in stages}
        scores.append(job.labels | differing | Score.of(results).as_text())
        if results[0].optimal_s:
            scores[-1]["BARN score"] = f"{barn_score(results):.4f}"
        times = arrival_times(results)
        baseline = baselines.setdefault(job.world.name, times)
        if baseline is not times and (comparison := compare([baseline], [times])):
            comparisons.append(job.labels | comparison.as_text())

    blocks = [table(scores)]
    for job, evaluation in zip(jobs, evaluations, strict=True):
        if job.world.name == driving_test.NAME:
            blocks.append(verdict(job.policy, evaluation.results))
    if comparisons:
        blocks.append(f"Against {jobs[0].policy}, in points:\n{table(comparisons)}")
    blocks += sorted(
        {
            f"{Path(job.world.name).name} is incomplete, so its score may be too high. "
            f"{job.world.incomplete}"
            for job in jobs
            if job.world.incomplete
        }
    )
    return "\n\n".join(blocks)
