"""The one place that picks a learner. It imports only the one that it picks."""

from importlib.util import find_spec

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.policy.loading import PolicyFile
from ddpg_nav.training.continuing import start_from_policy
from ddpg_nav.training.learner import BaseLearner, Learner, refuse_with
from ddpg_nav.util.errors import UserError


def make_learner(settings: Settings, robot: Robot, policy: PolicyFile | None) -> BaseLearner:
    """Return the learner that the settings ask for, which starts from `policy` if there is one."""
    if settings.agent.uses_sb3:
        what = f"agent.algorithm = {settings.agent.algorithm}"
        ours_alone = "policy", "demo", "agent.priority", "parts.actor", "parts.critic"
        refuse_with(what, settings, *ours_alone)
        if not find_spec("stable_baselines3"):
            raise UserError(f"{what} needs Stable-Baselines3: pip install stable-baselines3")
        from ddpg_nav.training.sb3_learner import Sb3Learner

        return Sb3Learner(settings, robot)
    if settings.demo:
        from ddpg_nav.training.imitation import DemoLearner

        learner: Learner = DemoLearner(settings, robot)
    else:
        learner = Learner(settings, robot)
    if policy:
        start_from_policy(policy, learner, settings)
    return learner
