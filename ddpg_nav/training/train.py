"""A whole training run: it checks the inputs, starts or resumes, and sums up."""

import math
import shlex
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ddpg_nav.config.defaults import default_steps
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings, Split
from ddpg_nav.env.episode import EpisodeResult
from ddpg_nav.env.factory import choose_backend
from ddpg_nav.env.opening import EnvConfig, EnvFactory
from ddpg_nav.evaluation.driving_test import failed_manoeuvres, take_driving_test, verdict
from ddpg_nav.evaluation.results import explaining_a_full_disk
from ddpg_nav.evaluation.scores import Score
from ddpg_nav.policy.drivers import PEERS
from ddpg_nav.policy.loading import SHIPPED_POLICIES
from ddpg_nav.sim.backend import make_builtin_env
from ddpg_nav.training import drawn_robots
from ddpg_nav.training.budget import with_budget
from ddpg_nav.training.checkpoint import NAME, read_checkpoint
from ddpg_nav.training.compiling import compiling
from ddpg_nav.training.failures import read_failures
from ddpg_nav.training.learner import BaseLearner, Learner
from ddpg_nav.training.learners import make_learner
from ddpg_nav.training.new_run import new_run
from ddpg_nav.training.phase import Phase, plan_phases
from ddpg_nav.training.practice import Practice
from ddpg_nav.training.resuming import resumed_settings, with_absolute_files
from ddpg_nav.training.run_folder import RunFolder
from ddpg_nav.training.trainer import Trainer, task_of
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.files import new_folder, write_json
from ddpg_nav.util.log import logger
from ddpg_nav.util.processes import signals_set
from ddpg_nav.util.tables import table
from ddpg_nav.worlds.catalogue import checked_worlds

if TYPE_CHECKING:
    from ddpg_nav.training.curriculum import Curriculum


def train(settings: Settings, started: float, node: Any = None) -> None:
    """Train a policy into a run folder, and print how its validations went.

    `started` is the `time.monotonic` at which the command began, and `node` is the program's
    rclpy node if it has one. An interrupted run saves, and then raises KeyboardInterrupt.
    """
    checkpoint, policy = None, None
    if settings.resume:
        checkpoint = read_checkpoint(Path(settings.resume).expanduser())
        settings = resumed_settings(settings, checkpoint)
        robot = Robot.model_validate_json(checkpoint["robot"])
        factory = choose_backend(settings, node, over_ros=checkpoint["through_ros"])
        if not (settings.steps or settings.minutes):  # It was edited out of `settings.yaml`.
            settings = with_budget(settings, robot, settings, over_ros=not factory.batched)
    else:
        factory = choose_backend(settings, node)
        given = factory.complete(settings)
        settings, robot, policy = new_run(given)
        settings = _pinned(settings, robot, factory)
        settings = with_budget(settings, robot, given, over_ros=not factory.batched)
    if settings.train.tensorboard and not find_spec("tensorboard"):
        raise UserError("train.tensorboard needs TensorBoard: pip install tensorboard")
    if settings.train.live and not find_spec("rerun"):
        raise UserError("--live needs Rerun: pip install rerun-sdk")
    with compiling(settings, robot, simulates=not factory.real_time) as compilation:
        worlds = [] if factory.real_time else checked_worlds(settings, robot)
        phases = plan_phases(settings, factory)
        _check_backend(settings, phases)
        drawn_robots.check_settings(settings, robot)
        curriculum = _curriculum(settings, robot, checkpoint)
        config = EnvConfig(settings, robot, worlds)
        practice = _practice(config, checkpoint)
        learner = make_learner(settings, robot, policy)
        if compilation.functions and phases[0].factory.batched:  # The simulator will need it too.
            make_builtin_env(config, Split.TRAIN, 1, 0).reset()
    if not checkpoint:
        learner.pretrain()

    path = Path(settings.resume).expanduser() if checkpoint else new_folder(settings.out)
    with (
        explaining_a_full_disk(path, lambda: _way_on(settings, path)),
        RunFolder(path, settings.train) as folder,
    ):
        trainer = Trainer(config, learner, folder, started, curriculum, practice)
        if checkpoint:
            trainer.restore(checkpoint)
            del checkpoint  # It holds a second copy of the replay buffer.
        resumed = f", from step {learner.steps:,}" if settings.resume else ""
        logger.info(f"Training {task_of(config)}, into {path}{resumed}")
        foreseen = not settings.resume and _warn_of_short_budget(learner, phases)
        with signals_set(trainer.stop):
            trainer.run(phases)
        records = [asdict(record) for record in trainer.records]
        summary = {"phases": records, "kept_from": trainer.best.kept_from}
        summary |= learner.report(trainer.best.actor or learner.actor())
        if curriculum:
            summary["stages"] = curriculum.report()
        write_json(path / "summary.json", summary)  # So that an interrupted test loses nothing.
        tested = []
        if not trainer.stop.is_set():
            tested = take_driving_test(path / "policy.npz", settings.parts.observation)
            summary["failed_manoeuvres"] = failed_manoeuvres(tested)
            write_json(path / "summary.json", summary)

    print(_summary(trainer, settings, path, tested), flush=True)
    if trainer.stop.is_set():
        logger.info(f"Stopped and saved. Go on with: {_resume_command(settings, path)}")
        raise KeyboardInterrupt
    if learner.needs_experience:
        _warn_if_cut_short(trainer, config, phases, path)
    if not foreseen and _is_in_warm_up(learner):
        logger.warning(
            "The budget ended within the warm-up, so the actor has not learned anything. "
            f"Go on with: {_resume_command(settings, path)} --minutes 5"
        )


def check_training(settings: Settings) -> None:
    """Raise the UserError that a new run with these settings would raise before its first step."""
    settings, robot, _ = new_run(settings)
    _practice(EnvConfig(settings, robot, checked_worlds(settings, robot)), None)
    _curriculum(settings, robot, None)
    drawn_robots.check_settings(settings, robot)
    make_learner(settings, robot, None)


def _check_backend(settings: Settings, phases: list[Phase]) -> None:
    """Refuse what needs another backend than this run has."""
    if settings.curriculum and not phases[0].factory.batched:
        raise UserError(
            "A curriculum needs the built-in simulator, alone or as the first phase with pretrain."
        )
    if settings.train.live and phases[0].workers > 1:
        raise UserError("--live cannot see the robots of train.workers. Drop one of them.")
    if settings.observation.body and not phases[-1].factory.batched:
        raise UserError("A run with observation.body learns in the built-in simulator only.")
    if settings.failures and not phases[-1].factory.batched:
        raise UserError("Failures are practised in the built-in simulator only.")
    if settings.agent.uses_sb3 and not phases[-1].factory.batched:
        raise UserError(
            f"agent.algorithm = {settings.agent.algorithm} learns in the built-in simulator only. "
            "Its policy can then be evaluated anywhere."
        )
    if settings.demo and settings.imitation.method == "cloning" and phases[-1].factory.real_time:
        raise UserError("Behaviour cloning alone needs no robot. Drop real and attach.")


def _curriculum(
    settings: Settings, robot: Robot, checkpoint: dict[str, Any] | None
) -> "Curriculum | None":
    if not settings.curriculum:
        return None
    from ddpg_nav.training.curriculum import open_curriculum

    return open_curriculum(settings, robot, checkpoint)


def _practice(config: EnvConfig, checkpoint: dict[str, Any] | None) -> Practice | None:
    settings, robot = config.settings, config.robot
    if not settings.failures:
        return None
    # A resumed run goes on even if the evaluation's folder has gone.
    like = checkpoint["practice"] if checkpoint else read_failures(settings, robot, config.worlds)
    logger.info(f"Half of the episodes are like {len(like)} failures in {settings.failures}.")
    return Practice(settings, robot, like)


def _is_in_warm_up(learner: BaseLearner) -> bool:
    if not (isinstance(learner, Learner) and learner.needs_experience):
        return False
    return learner.agent.updates <= learner.agent.actor_waits_until


def _pinned(settings: Settings, robot: Robot, factory: EnvFactory) -> Settings:
    """Return settings that leave nothing to the machine or to the working folder."""
    changes = with_absolute_files(settings.given()) | {
        "sim": factory.sim,
        "pretrain": settings.pretrain and not factory.batched and not settings.policy,
    }
    if not (settings.robot or settings.policy):
        changes["robot"] = robot.name
    return settings.changed(changes)


def _warn_if_cut_short(
    trainer: Trainer, config: EnvConfig, phases: list[Phase], path: Path
) -> None:
    """Warn of each phase that the time limit ended before it had the steps that it needs."""
    settings = config.settings
    for record, phase in zip(trainer.records, phases, strict=False):
        steps, of = phase.steps, "that it was given"
        if steps == math.inf and phase.factory.batched and not settings.policy:
            steps, of = default_steps(config.robot), "of a default run"
        if record.ended_by == "time" and record.steps < steps < math.inf:
            way_on = f" Go on with: {_resume_command(settings, path)} --steps {steps}"
            logger.warning(
                f"The time limit cut the {record.name} phase short, at {record.steps:,} steps: "
                f"{record.steps / steps:.0%} of the {steps:,} {of}."
                + (way_on if phase is phases[-1] else "")
            )


def _warn_of_short_budget(learner: BaseLearner, phases: list[Phase]) -> bool:
    """Warn, and return true, if a step budget will end before the actor's first update."""
    if not (isinstance(learner, Learner) and learner.needs_experience):
        return False
    phase, agent = phases[0], learner.agent
    waiting_updates = max(agent.actor_waits_until - agent.updates, 0)
    warmup_steps = max(learner.steps_before_updates - len(learner.replay), 0)
    robots = phase.robots if phase.factory.batched else 1
    warmup_steps += math.ceil(waiting_updates / phase.updates_per_step) * robots
    if len(phases) > 1 or phase.steps > warmup_steps:
        return False
    setting = "agent.critic_warmup" if waiting_updates else "noise.warmup_steps"
    logger.warning(
        f"All {phase.steps:,} steps fall within the warm-up of about {warmup_steps:,}, so the "
        f"actor will not learn anything. Give more steps, or lower {setting}."
    )
    return True


def _resume_command(settings: Settings, path: Path) -> str:
    words = ["ddpg-nav", "train", "--resume", str(path)]
    words += [f"--{flag}" for flag in ("real", "attach") if getattr(settings, flag)]
    if settings.on_running_topics and settings.namespace:
        words += ["--set", f"namespace={settings.namespace}"]
    for kind, name in settings.parts:
        if name:
            words += ["--set", f"parts.{kind}={name}"]
    if settings.curriculum:  # It may name code too.
        words += ["--curriculum", settings.curriculum]
    return shlex.join(words)


def _way_on(settings: Settings, path: Path) -> str:
    """Say how to go on after a failed write."""
    if not (path / NAME).is_file():
        return "Then give the same command again."
    if settings.resume:  # It may hold a new budget, which the checkpoint does not have yet.
        return "The last checkpoint is whole, so then give the same command again."
    return f"The last checkpoint is whole. Go on with: {_resume_command(settings, path)}"


def _summary(trainer: Trainer, settings: Settings, path: Path, tested: list[EpisodeResult]) -> str:
    rows = []
    for record in trainer.records:
        learned = f"{record.steps:,} steps in {record.seconds:.0f} s"
        for label, score in (("as it came", record.inherited), (learned, record.best)):
            if score:
                rows.append({"phase": record.name, "policy": label} | Score(**score).as_text())
    lines = []
    if rows:
        measured_in = "; then ".join(dict.fromkeys(each.measured_in for each in trainer.records))
        lines += [f"Validation of the best policy of each phase, with {measured_in}:", table(rows)]
    is_unbeaten = trainer.best.kept_from != trainer.records[-1].name
    if is_unbeaten and (settings.policy or len(trainer.records) > 1):
        lines.append(f"No later policy was shown to be better. The last is {path / 'latest.npz'}.")
    origin = f"from {trainer.best.kept_from}" if trainer.best.kept_from else "not validated"
    is_taken = str(path) in (*SHIPPED_POLICIES, *PEERS)  # --policy would read it as one of ours.
    command = ["ddpg-nav", "eval", "--policy", f"./{path}" if is_taken else str(path)]
    if settings.parts.observation:
        command += ["--set", f"parts.observation={settings.parts.observation}"]
    if tested:
        lines.append(verdict("The policy", tested))
    lines.append(f"Kept {path / 'policy.npz'} ({origin}). Try: {shlex.join(command)}")
    return "\n".join(lines)
