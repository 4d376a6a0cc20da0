"""Goes on from earlier learning: resumes a run, or starts a new one from a policy."""

import shlex
from pathlib import Path
from typing import Any

from ddpg_nav.config.files import flatten
from ddpg_nav.config.robot import Robot, load_robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.policy.drivers import open_driver
from ddpg_nav.policy.loading import PolicyFile
from ddpg_nav.training.checkpoint import NAME, read_checkpoint
from ddpg_nav.training.learner import Learner
from ddpg_nav.training.transfer import transferred
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.files import absolute_files
from ddpg_nav.util.log import logger
from ddpg_nav.worlds.catalogue import absolute

# The settings, and whole sections of them, that leave what was learned valid.
_MAY_CHANGE_ON_RESUME = (
    "steps", "minutes", "mode", "resume", "gui", "rviz", "namespace", "episodes", "video",
    "train", "ros", "drive", "guard", "max_speed", "record",
)  # fmt: skip
_NOT_INHERITED = {"out": "", "train.live": False, "gui": False, "rviz": False, "record": False}
_SHAPING_THE_CRITIC = ("reward", "agent", "imitation", "episode", "parts")


def resumed_settings(settings: Settings, checkpoint: dict[str, Any]) -> Settings:
    """Return a checkpoint's settings with the changes that `--resume` allows. Refuse any other."""
    stored = flatten(Settings.model_validate_json(checkpoint["settings"]).model_dump())
    given = settings.given()
    for flag in ("real", "attach"):  # Resuming must never set a robot going unasked.
        if stored[flag] and not getattr(settings, flag):
            raise UserError(f"{settings.resume} learned on running topics. Add --{flag} to go on.")
    for key, value in stored.items():
        if key.startswith("parts.") and value and key not in given:
            raise UserError(
                f"{settings.resume} learned with code of its own, and a checkpoint never gets code "
                f"run. If you trust it, add --set {shlex.quote(f'{key}={value}')}"
            )
    stages = checkpoint.get("curriculum", {}).get("stages", [])
    staged = [key for stage in stages for key in stage["settings"]]
    if any(key.startswith("parts") for key in staged) and "curriculum" not in given:
        raise UserError(
            f"The curriculum of {settings.resume} names code, and a checkpoint never gets code "
            f"run. If you trust it, add --curriculum {shlex.quote(stored['curriculum'])}"
        )
    if Path(given.pop("out", settings.resume)).resolve() != Path(settings.resume).resolve():
        raise UserError("--resume goes on in the run's own folder, so it takes no --out.")

    changes = {}
    for key, value in given.items():
        if key in ("world", "keep_out"):
            value = [absolute(name) for name in value]
        elif key in ("demo", "curriculum"):
            value = absolute_files(value)
        if key.partition(".")[0] in _MAY_CHANGE_ON_RESUME:
            changes[key] = value
        elif value != stored[key]:
            raise UserError(
                f"{settings.resume} was started with {key} = {stored[key]}, and --resume cannot "
                f"change that. Start a new run from it with --policy {shlex.quote(settings.resume)}"
            )
    if settings.steps or settings.minutes:  # A new budget replaces the old one.
        changes["steps"] = settings.steps
        changes["minutes"] = settings.minutes and checkpoint["clock_s"] / 60 + settings.minutes
    return Settings().changed(stored | _NOT_INHERITED | changes)


def starting_policy(settings: Settings) -> tuple[Settings, Robot, PolicyFile]:
    """Read the policy to start from, and return it with the settings and robot that it needs."""
    if len(settings.policy) > 1:
        raise UserError("Training goes on from one policy. Give --policy once.")
    policy = open_driver(settings.policy[0], settings.parts.observation)
    if not isinstance(policy, PolicyFile):
        raise UserError(f"{policy.name} has no weights to go on from. Give a policy file or a run.")
    if policy.is_for_another_robot(settings):
        robot = load_robot(settings.robot)
        policy = transferred(policy, settings, robot)
    else:
        settings, robot = policy.adopt(settings)
    actor = policy.actor
    if actor.is_own != bool(settings.parts.actor):
        kind = "an actor of its own: name it" if actor.is_own else "our actor: name none"
        raise UserError(f"{policy.path} has {kind} in parts.actor.")
    if not actor.is_own:
        shape = {"agent.hidden": actor.hidden, "agent.layer_norm": actor.layer_norm}
        settings = policy.impose(shape, settings)
    return settings, robot, policy


def start_from_policy(policy: PolicyFile, learner: Learner, settings: Settings) -> None:
    """Give the learner a policy's actor, and its run's critic and replay if those still hold."""
    folder = Path(settings.policy[0]).expanduser()
    is_run = folder == policy.path.parent and (folder / NAME).is_file()
    checkpoint = read_checkpoint(folder) if is_run else None
    if checkpoint and _critic_holds(checkpoint, policy, settings):
        learner.agent.load_state_dict(checkpoint["learner"]["agent"])
        learner.replay.load_state_dict(checkpoint["learner"]["replay"])
    else:
        learner.agent.actor_waits_until = settings.agent.critic_warmup
        logger.info(f"The actor waits {settings.agent.critic_warmup:,} updates for its new critic.")
    learner.agent.adopt_actor(policy.actor.weights)
    learner.acts_at_random = False
    if not settings.demo:  # Validation cannot tell whether a policy has taken their corrections.
        learner.first_actor_from = "the starting policy"


def _critic_holds(checkpoint: dict[str, Any], policy: PolicyFile, now: Settings) -> bool:
    if not policy.serves(Robot.model_validate_json(checkpoint["robot"])):  # It was transferred.
        return False
    then = Settings.model_validate_json(checkpoint["settings"])
    same_learner = (then.device == "cpu") == (now.device == "cpu")
    return same_learner and all(
        getattr(then, name).model_dump() == getattr(now, name).model_dump()
        for name in _SHAPING_THE_CRITIC
    )
