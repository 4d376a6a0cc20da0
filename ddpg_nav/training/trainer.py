"""The training loop, for every simulator and the robot: its budget, validations and checkpoints."""

import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from statistics import fmean
from threading import Event
from typing import Any

from ddpg_nav.common import RunError, StoppedError
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.policy.loading import write_policy
from ddpg_nav.policy.policy import Actor
from ddpg_nav.reporting import next_bag
from ddpg_nav.task.navigation import Result
from ddpg_nav.task.outcome import Outcome
from ddpg_nav.task.scores import Score
from ddpg_nav.training.learner import Learner
from ddpg_nav.training.progress import ProgressLine
from ddpg_nav.training.run_folder import RunFolder
from ddpg_nav.training.validation_plan import plan_validation
from ddpg_nav.training.validator import PhaseRecord, Validator
from ddpg_nav.training.venue import Booking, Stage, Venue
from ddpg_nav.worlds.world import Split, World

_CLOSING_S = (3.0, 7.0)  # Least and most, for the last checkpoint and curves, and Python's exit.
_REDRAW_S = 40.0


@dataclass(frozen=True)
class Phase:
    """Learning in one venue, until either budget is spent."""

    venue: Venue
    steps: float = math.inf
    deadline_s: float = math.inf  # On the run's clock.


class Trainer:
    def __init__(
        self,
        settings: Settings,
        robot: Robot,
        worlds: list[World],
        learner: Learner,
        folder: RunFolder,
        started: float,
    ) -> None:
        """`started` is the `time.monotonic` at which the command began."""
        self._settings, self._robot, self._worlds = settings, robot, worlds
        self._learner, self._folder, self._started = learner, folder, started
        self.records: list[PhaseRecord] = []
        self.stop = Event()
        self.validator = Validator(self.clock_s, self._log, self.stop)
        self._through_ros = False
        self._saved_s = self._logged_s = self._drawn_s = 0.0
        # A machine that was slow to start will be slow to finish.
        self._closing_s = min(max(self.clock_s(), _CLOSING_S[0]), _CLOSING_S[1])
        self._recent: deque[bool] = deque(maxlen=20)  # Whether each of the last episodes arrived.

    def clock_s(self) -> float:
        """Wall time of the run, over all the commands that have worked on it."""
        return time.monotonic() - self._started

    def run(self, phases: list[Phase]) -> None:
        """Ends early, with everything saved, when `stop` is set."""
        self._through_ros = phases[-1].venue.through_ros
        if self.validator.best is None and not self._learner.acts_at_random:
            self.validator.best, self.validator.kept_from = (
                self._learner.actor(),
                "the starting policy",
            )
        self._save()
        try:
            for index in range(max(len(self.records) - 1, 0), len(phases)):
                if index == len(self.records):
                    self.records.append(PhaseRecord(phases[index].venue.name, self.clock_s()))
                self._run_phase(phases[index], self.records[index], follows=index > 0)
        except StoppedError:
            self._save()
        except RunError:
            self._save()  # Unless learning diverged: then the last checkpoint is the better one.
            raise

    def _run_phase(self, phase: Phase, record: PhaseRecord, *, follows: bool) -> None:
        venue, done = phase.venue, self._budget_meter(phase, record)
        bag = next_bag(self._folder.path)
        booking = Booking(
            self._settings,
            self._robot,
            self._worlds,
            bag,
            lambda: self.stop.is_set() or done() >= 1,
        )
        with venue.open(booking) as stage:
            if venue.real_time:
                self._learn_while_driving(stage, record)
            else:
                self._learn_in_steps(stage, phase, record, done, follows)

    def _learn_in_steps(
        self,
        stage: Stage,
        phase: Phase,
        record: PhaseRecord,
        done: Callable[[], float],
        follows: bool,
    ) -> None:
        settings, learner, venue = self._settings, self._learner, phase.venue
        span_s, validator = phase.deadline_s - record.began_s, self.validator
        validations, episodes, within_s, validator.takes_s = plan_validation(
            settings, span_s, through_ros=venue.through_ros
        )
        if validator.best and record.inherited is None and record.best is None:
            score = validator.validate(validator.best, stage, episodes, within_s, record)
            record.inherited = score.as_dict()
        training = stage(Split.TRAIN, settings.train.robots, settings.seed)
        experience = learner.experience(training)
        self._recent = deque(maxlen=10 * training.count + 20)
        per_robot = settings.ros.updates_per_step * training.count
        updates = per_robot if venue.through_ros else settings.train.updates_per_step
        validated, progress = int(done() * validations), 0.0
        with ProgressLine(venue.name) as line:
            while progress < 1:
                # A later phase only refines, so it keeps the small steps that the first ended on.
                learner.agent.anneal(1.0 if follows else done())
                self._note(next(experience), training.count, record)
                learner.learn(updates)

                progress, stopping = done(), self.stop.is_set()
                if line.due:
                    rate = f"{fmean(self._recent):.0%}" if self._recent else "-"
                    line.show(progress, f"{record.steps:,} steps  success {rate} (with noise)")
                if progress * validations >= validated + 1 or progress >= 1 or stopping:
                    if progress >= 1:
                        self._folder.prepare_curves()
                    actor = learner.actor()
                    score = validator.validate(actor, stage, episodes, within_s, record)
                    validator.consider(actor, score, record)
                    progress = max(progress, done())
                    validated = int(progress * validations)
                    if stopping:
                        raise StoppedError
                    if venue.through_ros:  # Validation borrowed the same robots.
                        experience = learner.experience(training)
                    self._save()
                self._tend_folder(redraw=progress < 0.93)

    def _learn_while_driving(self, stage: Stage, record: PhaseRecord) -> None:
        """Updates run in another thread, and files are written only while the robot stands.

        No episode can be repeated, so each run of training episodes serves as a validation: the
        first, during which the actor does not change, for the policy that it started with.
        """
        settings, learner = self._settings, self._learner
        training = stage(Split.TRAIN, 1, settings.seed)
        results: list[Result] = []
        learner.agent.anneal(1.0)
        with ThreadPoolExecutor(1) as worker:
            learning = worker.submit(learner.learn, 0)
            for rows in learner.experience(training):
                self._note(rows, 1, record)
                if rows and training.outcome[0] != Outcome.DROPPED:
                    results.append(training.result(0))
                if rows:
                    learning.result()
                    if len(results) == settings.ros.validation_episodes:
                        score, results = self.validator.report(Score.of(results), record), []
                        if record.inherited is None:
                            record.inherited = score.as_dict()
                        else:
                            self.validator.consider(learner.actor(), score, record)
                    self._tend_folder(redraw=True)
                elif learning.done():
                    learning.result()
                    updates, agent = settings.ros.updates_per_step, learner.agent
                    if record.inherited is None:
                        agent.actor_waits_until = max(
                            agent.actor_waits_until, agent.updates + updates
                        )
                    learning = worker.submit(learner.learn, updates)

    def _note(self, episodes: list[dict[str, Any]], steps: int, record: PhaseRecord) -> None:
        for row in episodes:
            self._log("episodes", record, row)
            if row["outcome"] != "dropped":
                self._recent.append(row["outcome"] == "arrival")
        record.episodes += len(episodes)
        record.steps += steps
        every, taken = self._settings.train.snapshot_steps, self._learner.steps
        if every and taken // every > (taken - steps) // every:
            path = self._folder.path / "snapshots" / f"{taken // every * every:010d}.npz"
            path.parent.mkdir(exist_ok=True)
            write_policy(path, self._learner.layout, self._learner.actor())
        if self.clock_s() - self._logged_s >= 0.5:
            self._log_learning(record, fmean(self._recent) if self._recent else math.nan)
            self._logged_s = self.clock_s()

    def _tend_folder(self, *, redraw: bool) -> None:
        if self.clock_s() - self._saved_s >= self._settings.train.checkpoint_s:
            self._save()
        if redraw and self.clock_s() - self._drawn_s >= _REDRAW_S:
            self._folder.redraw_curves()
            self._drawn_s = self.clock_s()

    def _budget_meter(self, phase: Phase, record: PhaseRecord) -> Callable[[], float]:
        """How much of the phase is done, from 0 to 1, leaving time for its last validation."""

        def done() -> float:
            span_s = (
                phase.deadline_s - record.began_s - self._closing_s - 1.2 * self.validator.takes_s
            )
            by_time = (self.clock_s() - record.began_s) / max(span_s, 1e-9)
            return min(max(record.steps / phase.steps, by_time), 1.0)

        return done

    def _log(self, name: str, record: PhaseRecord, row: dict[str, Any]) -> None:
        self._folder.log(
            name,
            {"phase": record.name, "steps": self._learner.steps, "wall_s": self.clock_s()} | row,
        )

    def _log_learning(self, record: PhaseRecord, success_rate: float) -> None:
        agent = self._learner.agent
        critic_loss, actor_loss = agent.losses()
        row = {
            "updates": agent.updates,
            "critic_loss": critic_loss,
            "actor_loss": actor_loss,
            "noise": self._learner.noise_level,
            "success_rate": success_rate,
        }
        self._log("learning", record, row)

    def _save(self) -> None:
        settings, latest = self._settings, self._learner.actor()
        if self.records:
            self.records[-1].seconds = self.clock_s() - self.records[-1].began_s
        best = self.validator.best.weights if self.validator.best else {}
        self._folder.save_checkpoint(
            {
                "settings": settings.model_dump_json(),
                "robot": self._robot.model_dump_json(),
                "through_ros": self._through_ros,
                "clock_s": self.clock_s(),
                "records": [asdict(record) for record in self.records],
                "best": best,
                "kept_from": self.validator.kept_from,
                "learner": self._learner.state_dict(),
            }
        )
        write_policy(
            self._folder.path / "policy.npz", self._learner.layout, self.validator.best or latest
        )
        self._saved_s = self.clock_s()

    def restore(self, checkpoint: dict[str, Any]) -> None:
        self._folder.rewind_logs(checkpoint)
        self._learner.load_state_dict(checkpoint["learner"])
        self._started -= checkpoint["clock_s"]
        self.records = [PhaseRecord(**record) for record in checkpoint["records"]]
        self.validator.kept_from = checkpoint["kept_from"]
        if checkpoint["best"]:
            self.validator.best = Actor(checkpoint["best"])
