"""The one place that picks a learner. It imports only the one that it picks."""

from importlib.util import find_spec

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.policy.loading import PolicyFile
from ddpg_nav.training.continuing import start_from_policy
from ddpg_nav.training.learner import BaseLearner, Learner
from ddpg_nav.util.errors import UserError


def make_learner(settings: Settings, robot: Robot, policy: PolicyFile | None) -> BaseLearner:
    """Return the learner that the settings ask for, which starts from `policy` if there is one."""
    if settings.agent.uses_sb3:
        return _sb3_learner(settings, robot)
    learner = _ddpg_learner(settings, robot)
    if policy:
        start_from_policy(policy, learner, settings)
    return learner


def _sb3_learner(settings: Settings, robot: Robot) -> BaseLearner:
    what = f"agent.algorithm = {settings.agent.algorithm}"
    _refuse(what, settings, "policy", "demo", "agent.priority", "parts.actor", "parts.critic")
    if not find_spec("stable_baselines3"):
        raise UserError(f"{what} needs Stable-Baselines3: pip install stable-baselines3")
    from ddpg_nav.training.sb3_learner import Sb3Learner

    return Sb3Learner(settings, robot)


def _ddpg_learner(settings: Settings, robot: Robot) -> Learner:
    if settings.parts.actor:
        from ddpg_nav.training.recurrent_learner import RecurrentLearner, is_recurrent

        if is_recurrent(settings, robot):
            _refuse("A recurrent actor", settings, "demo", "agent.priority")
            return RecurrentLearner(settings, robot)
    if settings.demo:
        from ddpg_nav.training.imitation import DemoLearner

        return DemoLearner(settings, robot)
    return Learner(settings, robot)


def _refuse(what: str, settings: Settings, *keys: str) -> None:
    given = settings.given()
    if found := [key for key in keys if given.get(key)]:
        raise UserError(f"{what} cannot learn with {' or '.join(found)}. Drop one of them.")
