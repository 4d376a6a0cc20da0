"""The task that `train` and Gymnasium share: what was given, and the defaults for the rest."""

from ddpg_nav.config.defaults import robot_defaults
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import TRAINING_DEFAULTS, Settings, load_settings
from ddpg_nav.util.log import logger
from ddpg_nav.worlds.formats.barn import is_barn


def training_task(settings: Settings, robot: Robot, *, over_ros: bool = False) -> Settings:
    """Return the settings that this robot learns with. Whatever was given stays as it is."""
    if is_barn(settings.world[0]):
        logger.info("BARN goes by the preset `barn`, wherever you give no setting.")
    defaults = TRAINING_DEFAULTS | robot_defaults(robot)
    if over_ros and "world" not in settings.given():
        defaults["world"] = ["mixed"]
        if not settings.on_running_topics:
            logger.info("People are slow through ROS, so the world is `mixed`.")
    return with_barn_preset(settings).with_defaults(defaults)


def with_barn_preset(settings: Settings) -> Settings:
    """Return the settings over the preset `barn`, if their world is a BARN folder."""
    return load_settings("barn", settings.given()) if is_barn(settings.world[0]) else settings
