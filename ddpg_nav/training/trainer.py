"""The one training loop, for every simulator and the robot, with its logs and checkpoints."""

import math
import time
from collections import deque
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from threading import Event
from typing import TYPE_CHECKING, Any

from ddpg_nav.config.settings import Split
from ddpg_nav.env.navigation_env import NavigationEnv
from ddpg_nav.env.opening import EnvConfig, MakeEnv
from ddpg_nav.env.task import training_worlds
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.conditions import walkers_in
from ddpg_nav.policy.loading import write_policy
from ddpg_nav.policy.policy import Actor
from ddpg_nav.training.drawn_robots import DrawnRobots
from ddpg_nav.training.learner import BaseLearner, Learner, TrainingEpisode
from ddpg_nav.training.phase import Phase, PhaseRecord, caution
from ddpg_nav.training.practice import Practice
from ddpg_nav.training.run_folder import RunFolder
from ddpg_nav.training.validation import BestPolicy, HeldOutValidation, OnlineValidation
from ddpg_nav.training.workers import Workers
from ddpg_nav.util.errors import RunError, StoppedError
from ddpg_nav.util.files import next_bag
from ddpg_nav.util.progress import ProgressLine

if TYPE_CHECKING:
    from ddpg_nav.training.curriculum import Curriculum

# The time set aside for the last checkpoint and curves, and for Python's exit.
_LEAST_CLOSING_S = 1.5
_MOST_CLOSING_S = 7.0
_VALIDATION_MARGIN = 1.2  # The last validation may take this many times as long as the one before.
_WORLDS_NAMED = 5
_LOG_EVERY_S = 0.5
_REDRAW_EVERY_S = 40.0
_LAST_REDRAW = 0.93  # After this share of the budget, a redraw would hold up the final one.


class Trainer:
    """Runs a learner through its phases, and saves it to a run folder as it goes."""

    def __init__(
        self,
        config: EnvConfig,
        learner: BaseLearner,
        folder: RunFolder,
        started: float,
        curriculum: "Curriculum | None" = None,
        practice: Practice | None = None,
    ) -> None:
        """`started` is the `time.monotonic` at which the command began."""
        self.records: list[PhaseRecord] = []
        self.best = BestPolicy(partial(self._log, "validation"))
        self.stop = Event()  # Setting it ends the run early, with everything saved.
        self._config = config
        self._learner = learner
        self._folder = folder
        self._started = started
        self._curriculum = curriculum
        self._practice = practice
        self._open_workers = ExitStack()
        self._over_ros = False
        self._log_sizes: dict[str, int] = {}  # Of the checkpoint that it resumes from.
        self._saved_s = self._logged_s = self._drawn_s = 0.0
        self._validation_s = 0.0
        # A machine that was slow to start will be slow to finish.
        self._closing_s = min(max(self.clock_s(), _LEAST_CLOSING_S), _MOST_CLOSING_S)
        self._arrivals: deque[bool] = deque()  # Whether each of the last episodes arrived.

    def clock_s(self) -> float:
        """Return the run's wall time, over all the commands that have worked on it."""
        return time.monotonic() - self._started

    def run(self, phases: list[Phase]) -> None:
        """Train through the phases, or go on in the one that a checkpoint was saved in."""
        settings, last = self._config.settings, phases[-1].factory
        self._over_ros = not last.batched
        # A robot validates on too few goals to show that a policy is about as good.
        self.best.takes_corrections = bool(settings.demo and settings.policy) and not last.real_time
        if self.best.actor is None and self._learner.first_actor:
            self.best.actor, self.best.kept_from = self._learner.first_actor
        self._folder.begin(self._state(), settings, self._config.robot, self._log_sizes)
        self._save_policy(self._learner.actor())
        try:
            for index in range(max(len(self.records) - 1, 0), len(phases)):
                if index == len(self.records):
                    self.records.append(PhaseRecord(phases[index].factory.name, self.clock_s()))
                self._run_phase(phases[index])
        except StoppedError:
            self._save()
        except RunError:
            self._save()  # If learning diverged this raises too, and the last checkpoint stays.
            raise

    def _run_phase(self, phase: Phase) -> None:
        config = replace(
            self._config,
            worlds=training_worlds(self._config.worlds, phase.factory),
            bag=next_bag(self._folder.path),
            should_stop=lambda: self.stop.is_set() or self._progress(phase) >= 1,
            robots=phase.robots,
        )
        record = self.records[-1]
        record.measured_in = task_of(config)
        try:
            with (
                phase.factory.open(config) as make_env,
                ThreadPoolExecutor(1) as background,
                self._open_workers,
            ):
                self._learn(phase, make_env, background)
        finally:  # A robot ends its phase by raising StoppedError.
            by_time = "time" if self._progress(phase) >= 1 else ""
            record.ended_by = "steps" if record.steps >= phase.steps else by_time
        self._save()

    def _learn(self, phase: Phase, make_env: MakeEnv, background: Executor) -> None:
        """Step, update and validate until the phase's budget is spent."""
        learner, record = self._learner, self.records[-1]
        stages: Curriculum | DrawnRobots | None = (
            self._curriculum if phase.factory.batched else None
        )
        if self._config.settings.observation.body:
            stages = DrawnRobots(self._config.settings, learner.steps)
        make_training_env = stages.make_env if stages else make_env
        if practice := self._practice:
            make_env, make_training_env = map(practice.mixed_into, (make_env, make_training_env))
        validation = self._validation(phase, make_env)
        if not learner.needs_experience:
            if self._config.settings.policy and record.best is None:  # The clone must beat that.
                validation.run(learner.actor())
            return
        env = self._training_env(phase, make_training_env)
        experience = learner.experience(env)
        calibration = None
        # A moving robot could not wait for the fit, nor for the added steps.
        if len(self.records) > 1 and not phase.factory.real_time:
            from ddpg_nav.training.calibration import Calibration

            assert isinstance(learner, Learner)  # The others learn in one phase only.
            calibration = Calibration(self._config, learner)
        self._arrivals = deque(maxlen=10 * env.count + 20)
        updating = background.submit(lambda: None)
        progress = 0.0
        with ProgressLine(record.name) as line:
            while progress < 1:
                learner.progress = phase.annealed(self._progress(phase))
                env.caution = self._caution(phase)
                steps_before = learner.steps
                episodes = next(experience)
                self._log_step(episodes, learner.steps - steps_before)
                if isinstance(env, NavigationEnv):  # With workers, it has learned as they stepped.
                    if calibration:
                        calibration.after_step(env, record.steps)
                    self._folder.show(env, learner.steps)
                    if not phase.factory.real_time:
                        learner.learn(phase.updates_per_step)
                    elif updating.done():  # A robot skips updates rather than wait for them.
                        updating.result()
                        updating = background.submit(learner.learn, phase.updates_per_step)
                if stages and stages.advances(episodes, learner.steps):
                    env = self._training_env(phase, make_training_env)
                    experience = learner.experience(env)

                progress = self._progress(phase)
                if line.due:
                    rate = f"{fmean(self._arrivals):.0%}" if self._arrivals else "-"
                    line.show(progress, f"{record.steps:,} steps  success {rate} (with noise)")
                if phase.factory.real_time and not episodes:
                    continue  # A moving robot cannot wait for anything below.
                updating.result()

                if validation.is_due(progress):
                    if progress >= 1:
                        self._folder.prepare_curves()
                    validation.run(learner.actor())
                    self._validation_s = validation.takes_s
                    progress = max(progress, self._progress(phase))
                    validation.skip_to(progress)
                    if self.stop.is_set():
                        raise StoppedError
                    if not phase.factory.batched:  # The validation may have moved our robots.
                        experience = learner.experience(env)
                    if progress < 1:
                        self._save()
                self._save_and_redraw_if_due(progress)

    def _training_env(self, phase: Phase, make_env: MakeEnv) -> NavigationEnv | Workers:
        count = phase.robots // phase.workers
        make = partial(make_env, Split.TRAIN, count, self._config.settings.seed)
        if phase.workers == 1:
            return make()
        self._open_workers.close()  # Those of a curriculum's last stage.
        learn = partial(self._learner.learn, phase.updates_per_step)
        return self._open_workers.enter_context(closing(Workers(make, phase.workers, count, learn)))

    def _validation(self, phase: Phase, make_env: MakeEnv) -> HeldOutValidation | OnlineValidation:
        record = self.records[-1]
        if phase.factory.real_time:
            return OnlineValidation(phase, record, self.best, make_env)
        validation = HeldOutValidation(phase, record, self.best, make_env, self.clock_s, self.stop)
        self._validation_s = validation.takes_s
        validation.skip_to(self._progress(phase))
        return validation

    def _progress(self, phase: Phase) -> float:
        """Return the share of the budget that is spent, leaving time to validate and close."""
        record = self.records[-1]
        reserve_s = self._closing_s + _VALIDATION_MARGIN * self._validation_s
        span_s = max(phase.deadline_s - record.began_s - reserve_s, 1e-9)
        by_time = (self.clock_s() - record.began_s) / span_s
        return min(max(record.steps / phase.steps, by_time), 1.0)

    def _caution(self, phase: Phase) -> float:
        """Return the share of the costs of contact and nearness that counts now.

        A beginner that pays them in full learns to stand still, and then never learns to drive.
        """
        ramp = self._config.settings.train.caution_ramp
        if not ramp or phase.refines or not self._learner.acts_at_random:
            return 1.0
        return caution(self._progress(phase) / ramp, self._learner.steps)

    def _log_step(self, episodes: list[TrainingEpisode], steps: int) -> None:
        learner, record = self._learner, self.records[-1]
        for episode in episodes:
            self._log("episodes", episode.as_row())
            if episode.result.outcome != Outcome.DROPPED:
                self._arrivals.append(episode.result.outcome == Outcome.ARRIVAL)
        record.episodes += len(episodes)
        record.steps += steps

        every = self._config.settings.train.snapshot_steps
        if every and learner.steps % every < steps:  # This step passed a multiple of it.
            path = self._folder.path / "snapshots" / f"{learner.steps // every * every:010d}.npz"
            path.parent.mkdir(exist_ok=True)
            write_policy(path, learner.layout, learner.actor())

        if self.clock_s() - self._logged_s >= _LOG_EVERY_S:
            success_rate = fmean(self._arrivals) if self._arrivals else math.nan
            self._log("learning", learner.status() | {"success_rate": success_rate})
            self._logged_s = self.clock_s()

    def _log(self, name: str, row: dict[str, Any]) -> None:
        phase = self.records[-1].name
        when = {"phase": phase, "steps": self._learner.steps, "wall_s": self.clock_s()}
        if self._curriculum:
            when["stage"] = self._curriculum.stage
        self._folder.log(name, when | row)

    def _save_and_redraw_if_due(self, progress: float) -> None:
        if self.clock_s() - self._saved_s >= self._config.settings.train.checkpoint_s:
            self._save()
        if progress < _LAST_REDRAW and self.clock_s() - self._drawn_s >= _REDRAW_EVERY_S:
            self._folder.redraw_curves()
            self._drawn_s = self.clock_s()

    def _save(self) -> None:
        latest = self._learner.actor()  # It raises before a diverged state is written.
        self._folder.save_checkpoint(self._state())
        self._save_policy(latest)

    def _save_policy(self, latest: Actor) -> None:
        path = self._folder.path / "policy.npz"
        write_policy(path, self._learner.layout, self.best.actor or latest)
        # What it learned may not be kept.
        if self._config.settings.policy or len(self.records) > 1:
            write_policy(path.with_name("latest.npz"), self._learner.layout, latest)
        self._saved_s = self.clock_s()

    def _state(self) -> dict[str, Any]:
        if self.records:
            self.records[-1].seconds = self.clock_s() - self.records[-1].began_s
        stages = {"curriculum": self._curriculum.state_dict()} if self._curriculum else {}
        return stages | {
            "practice": self._practice.situations if self._practice else [],
            "settings": self._config.settings.model_dump_json(),
            "robot": self._config.robot.model_dump_json(),
            "through_ros": self._over_ros,
            "clock_s": self.clock_s(),
            "records": [asdict(record) for record in self.records],
            "best": self.best.actor.weights if self.best.actor else {},
            "kept_from": self.best.kept_from,
            "inherited_merits": self.best.inherited_merits,
            "learner": self._learner.state_dict(),
        }

    def restore(self, checkpoint: dict[str, Any]) -> None:
        """Go back to the state of a checkpoint. `run` then drops what was logged after it."""
        self._log_sizes = checkpoint["log_sizes"]
        self._learner.load_state_dict(checkpoint["learner"])
        self._started -= checkpoint["clock_s"]
        self.records = [PhaseRecord(**record) for record in checkpoint["records"]]
        self.best.kept_from = checkpoint["kept_from"]
        self.best.inherited_merits = checkpoint["inherited_merits"]
        if checkpoint["best"]:
            self.best.actor = Actor(checkpoint["best"])


def task_of(config: EnvConfig) -> str:
    """Name the robot of a run, its worlds, and the walkers in them."""
    names = [Path(world.name).name for world in config.worlds]
    if len(names) > _WORLDS_NAMED:
        names[_WORLDS_NAMED:] = ["..."]
    if not names:
        return f"{config.robot.name} on running topics"
    walkers = walkers_in(config.worlds, config.settings.episode)
    task = f"{config.robot.name} in {', '.join(names)}" + (f", among {walkers}" if walkers else "")
    failures = Path(config.settings.failures).name
    return f"{task}, and like the failures in {failures}" if failures else task
