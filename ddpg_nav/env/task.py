"""The task that `train` and Gymnasium share: what was given, and the defaults for the rest."""

from ddpg_nav.config.defaults import robot_defaults
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import TRAINING_DEFAULTS, Settings, load_settings
from ddpg_nav.env.opening import EnvFactory
from ddpg_nav.util.log import logger
from ddpg_nav.worlds.catalogue import without_people
from ddpg_nav.worlds.formats.barn import is_barn
from ddpg_nav.worlds.world import World


def training_task(settings: Settings, robot: Robot) -> Settings:
    """Return the settings that this robot learns with. Whatever was given stays as it is."""
    if is_barn(settings.world[0]):
        logger.info("BARN goes by the preset `barn`, wherever you give no setting.")
    return with_barn_preset(settings).with_defaults(TRAINING_DEFAULTS | robot_defaults(robot))


def training_worlds(worlds: list[World], factory: EnvFactory) -> list[World]:
    """Return the worlds to learn in on a backend. Through ROS, `everything` has no people."""
    if factory.batched or not any(world.mixture for world in worlds):
        return worlds
    logger.info("People are slow through ROS, so `everything` has none there.")
    return [without_people(world) for world in worlds]


def with_barn_preset(settings: Settings) -> Settings:
    """Return the settings over the preset `barn`, if their world is a BARN folder."""
    return load_settings("barn", settings.given()) if is_barn(settings.world[0]) else settings
