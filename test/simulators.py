"""Opens the simulators that run behind ROS topics."""

from contextlib import contextmanager

import psutil
import pytest
from helpers import PLAIN_ACTION

from ddpg_nav.config.settings import NO_FAULTS, Split, load_settings
from ddpg_nav.env.factory import choose_backend
from ddpg_nav.env.navigation_env import NavigationEnv
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.ros.gazebo.installed import modern_gazebo
from ddpg_nav.sim.backend import SimBackend
from ddpg_nav.worlds.catalogue import load_world
from ddpg_nav.worlds.episodes import Episodes

THROUGH_BRIDGE = bool(modern_gazebo().bridge)
GAZEBOS = [
    pytest.param("gazebo", marks=pytest.mark.bridge if THROUGH_BRIDGE else pytest.mark.gazebo),
    pytest.param("classic", marks=pytest.mark.classic),
]


@contextmanager
def opened(sim, robot, robots=1, **changes):
    """The supervisor of simulators behind ROS, with no random faults."""
    faults = {f"randomise.{key}": value for key, value in NO_FAULTS}
    settings = load_settings("", {"sim": sim} | faults | changes)
    config = EnvConfig(settings, robot, [], robots=robots)
    with choose_backend(settings, over_ros=True).open(config) as make_env:
        yield make_env(Split.TEST, 1, 0).backend._simulator


def env(simulator, world, robot, **changes):
    # Simulators are compared on the same commands, so nothing may correct them.
    unaided = PLAIN_ACTION | {"observation.memory": False, "drive.look_ahead": False}
    settings = load_settings("", unaided | changes)
    episodes = Episodes([load_world(str(world), robot)], settings.episode, Split.VALIDATION, 0)
    return NavigationEnv(SimBackend(simulator, episodes, settings), settings, robot)


def programs(word, parent=None):
    """The descendants with this word in their command, other than the shells that hold them."""
    family = psutil.Process(parent).children(recursive=True)
    living = [child for child in family if child.status() != psutil.STATUS_ZOMBIE]
    return [child for child in living if word in " ".join(child.cmdline()) and child.name() != "sh"]
