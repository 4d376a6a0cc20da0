"""Starts a new run from a policy, and from what else its run has learned."""

from pathlib import Path
from typing import Any

from ddpg_nav.config.robot import Robot, load_robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.policy.drivers import open_driver
from ddpg_nav.policy.loading import PolicyFile
from ddpg_nav.training.checkpoint import NAME, read_checkpoint
from ddpg_nav.training.learner import Learner
from ddpg_nav.training.transfer import transferred
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.log import logger

_SHAPING_THE_CRITIC = ("reward", "agent", "imitation", "episode", "parts")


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
    learner.first_actor = learner.actor(), "the starting policy"


def _critic_holds(checkpoint: dict[str, Any], policy: PolicyFile, now: Settings) -> bool:
    if not policy.serves(Robot.model_validate_json(checkpoint["robot"])):  # It was transferred.
        return False
    then = Settings.model_validate_json(checkpoint["settings"])
    same_learner = (then.device == "cpu") == (now.device == "cpu")
    return same_learner and all(
        getattr(then, name).model_dump() == getattr(now, name).model_dump()
        for name in _SHAPING_THE_CRITIC
    )
