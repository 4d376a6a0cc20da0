"""A whole training run: checks its inputs, starts or resumes it, and sums it up."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ddpg_nav.common import UserError, say
from ddpg_nav.config.files import flatten
from ddpg_nav.config.robot import SHIPPED_ROBOTS, Robot, load_robot
from ddpg_nav.config.settings import DEFAULT_BUDGET, DEFAULT_ROS_BUDGET, Settings, load_settings
from ddpg_nav.policy.drivers import open_driver
from ddpg_nav.policy.loading import PolicyFile
from ddpg_nav.reporting import new_folder, table, write_json
from ddpg_nav.signals import signals_set
from ddpg_nav.task.scores import Score
from ddpg_nav.training.checkpoint import NAME, read_checkpoint
from ddpg_nav.training.learner import Learner
from ddpg_nav.training.run_folder import RunFolder
from ddpg_nav.training.trainer import Phase, Trainer
from ddpg_nav.training.venue import BUILTIN, Venue, checked_worlds
from ddpg_nav.worlds.barn import is_barn
from ddpg_nav.worlds.catalogue import absolute

ChooseVenue = Callable[[Settings, bool], Venue]  # The flag asks for a simulator behind ROS.

_MAY_CHANGE_ON_RESUME = (
    *("steps", "minutes", "mode", "resume", "gui", "rviz", "namespace", "episodes", "video"),
    *("train", "ros", "drive", "guard", "max_speed", "record"),
)
_PRETRAIN_SHARE = 0.4  # Of the time budget, at most.


def train(
    settings: Settings, choose_venue: ChooseVenue, started: float, *, through_ros: bool
) -> None:
    """Raises KeyboardInterrupt, after saving, if it is interrupted."""
    checkpoint = read_checkpoint(Path(settings.resume).expanduser()) if settings.resume else None
    start_from = None
    if checkpoint:
        settings = _resumed(settings, checkpoint)
        robot, through_ros = (
            Robot.model_validate_json(checkpoint["robot"]),
            checkpoint["through_ros"],
        )
    else:
        settings, robot, start_from = _afresh(settings)
    if settings.train.tensorboard and not find_spec("tensorboard"):
        raise UserError("train.tensorboard needs TensorBoard: pip install tensorboard")
    worlds = checked_worlds(settings, robot)
    venue = choose_venue(settings, through_ros)
    settings = _resolved(settings, robot, venue)
    learner = Learner(settings, robot)
    if start_from:
        _start_from(start_from, learner, settings)

    path = Path(settings.resume).expanduser() if checkpoint else new_folder(settings.out)
    with closing(RunFolder(path, tensorboard=settings.train.tensorboard)) as folder:
        trainer = Trainer(settings, robot, worlds, learner, folder, started)
        if checkpoint:
            trainer.restore(checkpoint)
            del checkpoint  # It holds a second copy of the replay.
        folder.describe(settings, robot)
        names = ", ".join(Path(world.name).name for world in worlds[:5]) + ", ..." * (
            len(worlds) > 5
        )
        resumed = f", from step {learner.steps:,}" if settings.resume else ""
        say(f"Training {robot.name} on {names or 'running topics'}, in {path}{resumed}")
        with signals_set(trainer.stop):
            trainer.run(_phases(settings, venue))
        phases = [asdict(record) for record in trainer.records]
        write_json(
            path / "summary.json", {"phases": phases, "kept_from": trainer.validator.kept_from}
        )
    print(_summary(trainer, settings, path), flush=True)
    if trainer.stop.is_set():
        say(
            f"Stopped and saved. Go on with: ddpg-nav train --resume {path}"
            + " --real" * settings.real
            + "".join(f" --set parts.{kind}={name}" for kind, name in settings.parts if name)
        )
        raise KeyboardInterrupt


def check_training(settings: Settings) -> None:
    """Raises what a new run with these settings would, before its first step."""
    settings, robot, _ = _afresh(settings)
    checked_worlds(settings, robot)
    Learner(settings, robot)


def _afresh(settings: Settings) -> tuple[Settings, Robot, PolicyFile | None]:
    if settings.trials or settings.replay >= 0:
        raise UserError("trials and replay are for evaluation. Training draws its own episodes.")
    if settings.policy:
        return _with_policy(settings)
    if is_barn(settings.world[0]):
        settings = load_settings("barn", settings.given())
    return settings, load_robot(settings.robot or "burger"), None


def _resumed(settings: Settings, checkpoint: dict[str, Any]) -> Settings:
    stored = flatten(Settings.model_validate_json(checkpoint["settings"]).model_dump())
    for flag in ("real", "attach"):  # Resuming must never set a robot going unasked.
        if stored[flag] and not getattr(settings, flag):
            raise UserError(f"{settings.resume} learned on running topics. Add --{flag} to go on.")
    given = settings.given()
    for key in stored:
        if key.startswith("parts.") and stored[key] and key not in given:
            raise UserError(
                f"{settings.resume} learned with code of its own, and a checkpoint never gets code "
                f"run. If you trust it, add --set {key}={stored[key]}"
            )
    for key in {"world", "keep_out"} & set(given):
        given[key] = [absolute(name) for name in given[key]]
    changes = {
        key: given.pop(key) for key in list(given) if key.split(".")[0] in _MAY_CHANGE_ON_RESUME
    }
    if Path(given.pop("out", settings.resume)).resolve() != Path(settings.resume).resolve():
        raise UserError("--resume goes on in the run's own folder, so it takes no --out.")
    for key, value in given.items():
        if value != stored[key]:
            raise UserError(
                f"{settings.resume} was started with {key} = {stored[key]}, and --resume cannot "
                f"change that. Start a new run from it with --policy {settings.resume}"
            )
    if settings.steps or settings.minutes:
        more_s = 60 * settings.minutes
        changes |= {
            "steps": settings.steps,
            "minutes": more_s and (checkpoint["clock_s"] + more_s) / 60,
        }
    fresh = {"out": "", "gui": False, "rviz": False, "record": False}
    return Settings().changed(stored | fresh | changes)


def _with_policy(settings: Settings) -> tuple[Settings, Robot, PolicyFile]:
    if len(settings.policy) > 1:
        raise UserError("Training goes on from one policy. Give --policy once.")
    stored = open_driver(settings.policy[0], settings.parts.observation)
    if not isinstance(stored, PolicyFile):
        raise UserError(f"{stored.name} has no weights to go on from. Give a policy file or a run.")
    settings, robot = stored.adopt(settings)
    if stored.actor.is_own != bool(settings.parts.actor):
        kind = "an actor of its own: name it" if stored.actor.is_own else "our actor: name none"
        raise UserError(f"{stored.path} has {kind} in parts.actor.")
    if stored.actor.is_own:
        return settings, robot, stored
    shape = {"agent.hidden": stored.actor.hidden, "agent.layer_norm": stored.actor.layer_norm}
    return stored.impose(shape, settings), robot, stored


def _start_from(stored: PolicyFile, learner: Learner, settings: Settings) -> None:
    """Take the actor; from a run folder, the critic and replay too if their values still hold."""
    folder = Path(settings.policy[0]).expanduser()
    has_critic = False
    if folder == stored.path.parent and (folder / NAME).is_file():
        checkpoint = read_checkpoint(folder)
        then = Settings.model_validate_json(checkpoint["settings"])
        has_critic = (then.device == "cpu") == (settings.device == "cpu") and all(
            getattr(then, name).model_dump() == getattr(settings, name).model_dump()
            for name in ("reward", "agent", "episode", "parts")
        )
        if has_critic:
            learner.agent.load_state_dict(checkpoint["learner"]["agent"])
            learner.replay.load_state_dict(checkpoint["learner"]["replay"])
    if not has_critic:
        learner.agent.actor_waits_until = settings.agent.critic_warmup
        say(f"The actor waits {settings.agent.critic_warmup:,} updates for its new critic.")
    learner.agent.adopt_actor(stored.actor.weights)
    learner.acts_at_random = False


def _resolved(settings: Settings, robot: Robot, venue: Venue) -> Settings:
    """With nothing left to defaults that depend on the machine or the working folder."""
    changes: dict[str, Any] = {
        "world": [absolute(name) for name in settings.world],
        "keep_out": [absolute(name) for name in settings.keep_out],
        "sim": venue.sim,
        "pretrain": settings.pretrain and venue.through_ros and not settings.policy,
    }
    if settings.robot and settings.robot not in SHIPPED_ROBOTS:
        changes["robot"] = str(Path(settings.robot).expanduser().absolute())
    elif not settings.policy:
        changes["robot"] = robot.name
    if not settings.steps and not settings.minutes:
        changes |= DEFAULT_ROS_BUDGET if venue.through_ros else DEFAULT_BUDGET
    return settings.changed(changes)


def _phases(settings: Settings, venue: Venue) -> list[Phase]:
    deadline_s = 60 * settings.minutes or math.inf
    first = Phase(BUILTIN, settings.ros.pretrain_steps, _PRETRAIN_SHARE * deadline_s)
    return [first] * settings.pretrain + [Phase(venue, settings.steps or math.inf, deadline_s)]


def _summary(trainer: Trainer, settings: Settings, path: Path) -> str:
    rows = []
    for record in trainer.records:
        learned = f"{record.steps:,} steps in {record.seconds:.0f} s"
        for label, score in (("as it came", record.inherited), (learned, record.best)):
            if score:
                rows.append({"phase": record.name, "policy": label} | Score(**score).as_text())
    validation = f"Validation of the best policy of each phase:\n{table(rows)}\n" if rows else ""
    kept_from, own = trainer.validator.kept_from, settings.parts.observation
    origin = f"from {kept_from}" if kept_from else "not validated"
    command = f"ddpg-nav eval --policy {path}" + f" --set parts.observation={own}" * bool(own)
    return f"{validation}Kept {path / 'policy.npz'} ({origin}). Try: {command}"
