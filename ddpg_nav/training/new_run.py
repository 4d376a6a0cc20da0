"""Resolves a new run's settings, from what was given, its robot and any policy to start from."""

from collections.abc import Sequence

from ddpg_nav.config.robot import Robot, load_robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.env.task import training_task
from ddpg_nav.policy.drivers import open_driver
from ddpg_nav.policy.loading import PolicyFile
from ddpg_nav.training.transfer import transferred
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.log import logger


def new_run(
    settings: Settings, *, compared_with: Sequence[Settings] = ()
) -> tuple[Settings, Robot, PolicyFile | None]:
    """Return a new run's settings and robot, and the policy that it starts from.

    If a run that it is `compared_with` cannot be mirrored, then neither is this one.
    """
    if settings.trials or settings.replay >= 0:
        raise UserError("trials and replay are for evaluation. Training draws its own episodes.")
    runs = settings, *compared_with
    if any(run.demo or run.parts.reward or run.parts.observation for run in runs):
        reason = "your own reward, observation or demonstrations may tell left from right"
        settings = _switched_off(settings, "agent.mirror", reason)
    if settings.demo and settings.imitation.method == "gail":
        reason = "the planner would choose the way, and the demonstrations' style would not"
        settings = _switched_off(settings, "observation.memory", reason)
    if settings.failures:  # It takes one long validation to show a gain in half of its episodes.
        settings = settings.with_defaults({"train.validations": 1})

    policy = _starting_policy(settings) if settings.policy else None
    if policy and not policy.actor.is_own:
        shape = {"agent.hidden": policy.actor.hidden, "agent.layer_norm": policy.actor.layer_norm}
        settings = policy.impose(shape, settings)
    if policy and policy.is_for_a_range:
        robot = load_robot(settings.robot) if settings.robot else policy.layout.robot
        if settings.observation.body:  # It goes on learning to drive them all.
            return training_task(settings, robot), robot, policy
        policy = policy.for_robot(robot)
    if policy and not policy.is_for_another_robot(settings):
        settings, robot = policy.adopt(settings)
        return training_task(settings, robot), robot, policy
    robot = load_robot(settings.robot)
    settings = training_task(settings, robot)
    return settings, robot, transferred(policy, settings, robot) if policy else None


def _switched_off(settings: Settings, key: str, reason: str) -> Settings:
    """Turn a setting off unless it was given, and say why."""
    if key not in settings.given():
        logger.info(f"{key} is off, since {reason}.")
    return settings.with_defaults({key: False})


def _starting_policy(settings: Settings) -> PolicyFile:
    if len(settings.policy) > 1:
        raise UserError("Training goes on from one policy. Give --policy once.")
    policy = open_driver(settings.policy[0], settings.parts.observation)
    if not isinstance(policy, PolicyFile):
        raise UserError(f"{policy.name} has no weights to go on from. Give a policy file or a run.")
    if policy.actor.is_own != bool(settings.parts.actor):
        kind = "an actor of its own: name it" if policy.actor.is_own else "our actor: name none"
        raise UserError(f"{policy.path} has {kind} in parts.actor.")
    return policy
