"""Starts a new run from a policy, and from what else its run has learned."""

from pathlib import Path
from typing import Any

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.policy.loading import PolicyFile
from ddpg_nav.training.checkpoint import NAME, read_checkpoint
from ddpg_nav.training.learner import Learner
from ddpg_nav.util.log import logger

_SHAPING_THE_CRITIC = ("reward", "agent", "imitation", "episode", "parts")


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
