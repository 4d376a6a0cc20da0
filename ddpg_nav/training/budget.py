"""How long a run trains and validates, where the user did not say.

A budget is in steps, so that a busy machine trains the same policy as a quiet one. Through ROS it
is about what two quiet cores do in twelve minutes.
"""

from ddpg_nav.config.defaults import default_ros_episodes, default_steps
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.util.log import logger

_ROS_STEPS = 6_000  # After a first phase in the built-in simulator.
_CLASSIC_SHARE = 0.3  # Gazebo Classic has one robot, and gets this share of steps and episodes.
_RUNNING_TOPICS_MINUTES = 12.0  # A robot, or a simulator that is not ours, sets its own pace.
_MOST_ROS_EPISODES = 300  # A time budget through ROS plays this many, if it has the time.
_STEPS_A_VALIDATION_EPISODE = 800  # An episode has about 80 steps, so validation takes a tenth.
_EPISODES_A_VALIDATION = 100  # A budget for fewer than twice this has only one validation.
_FEWEST_EPISODES = 32


def with_budget(settings: Settings, robot: Robot, given: Settings, *, over_ros: bool) -> Settings:
    """Return a new run's settings with a budget, and with validations that suit it.

    `given` are the settings as the user gave them. Validations that those name are left alone.
    """
    if not over_ros:
        if not (settings.steps or settings.minutes):
            settings = settings.changed({"steps": default_steps(robot)})
        is_chosen = {"validations", "validation_episodes"} & given.train.model_fields_set
        return settings if is_chosen or not settings.steps else _with_fewer_validations(settings)
    if settings.steps:
        return settings
    if settings.minutes or settings.on_running_topics:
        settings = settings.changed({"minutes": settings.minutes or _RUNNING_TOPICS_MINUTES})
        return settings.with_defaults({"ros.validation_episodes": _MOST_ROS_EPISODES})
    share = _CLASSIC_SHARE if settings.sim == "classic" else 1
    # A run with no first phase has that phase's time too.
    settings = settings.changed(
        {"steps": round(share * _ROS_STEPS) * (1 if settings.pretrain else 3)}
    )
    episodes = round(share * default_ros_episodes(robot))
    return settings.with_defaults({"ros.validations": 1, "ros.validation_episodes": episodes})


def _with_fewer_validations(settings: Settings) -> Settings:
    """Keep the validations to a tenth of a small budget, and say so."""
    train = settings.train
    in_all = max(settings.steps // _STEPS_A_VALIDATION_EPISODE, _FEWEST_EPISODES)
    validations = min(max(in_all // _EPISODES_A_VALIDATION, 1), train.validations)
    episodes = min(in_all // validations, train.validation_episodes)
    if (validations, episodes) == (train.validations, train.validation_episodes):
        return settings
    logger.info(
        f"The budget is small, so it has {validations} validation(s) of {episodes} episodes."
    )
    return settings.changed(
        {"train.validations": validations, "train.validation_episodes": episodes}
    )
