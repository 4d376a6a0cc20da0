"""Opens the simulators that run behind ROS topics."""

from contextlib import contextmanager

import psutil
import pytest

from ddpg_nav.config.settings import NO_FAULTS, load_settings
from ddpg_nav.factory import choose_venue
from ddpg_nav.sim.course import SimulatedCourse
from ddpg_nav.task.navigation import Navigation
from ddpg_nav.training.venue import Booking
from ddpg_nav.worlds.catalogue import load_world
from ddpg_nav.worlds.episodes import Episodes
from ddpg_nav.worlds.world import Split

GAZEBOS = [
    pytest.param("gazebo", marks=pytest.mark.gazebo),
    pytest.param("classic", marks=pytest.mark.classic),
]


@contextmanager
def opened(sim, robot, **changes):
    """The supervisor of simulators behind ROS, with no random faults."""
    faults = {f"randomise.{key}": value for key, value in NO_FAULTS}
    settings = load_settings("", {"sim": sim} | faults | changes)
    with choose_venue(settings, True).open(Booking(settings, robot, [])) as stage:
        yield stage(Split.TEST, 1, 0).course._simulator


def navigation(simulator, world, robot, **changes):
    settings = load_settings("", {"observation.memory": False} | changes)
    episodes = Episodes([load_world(str(world), robot)], settings.episode, Split.VALIDATION, 0)
    return Navigation(SimulatedCourse(simulator, episodes), settings, robot)


def programs(word, parent=None):
    """The descendants with this word in their command, other than the shells that hold them."""
    family = psutil.Process(parent).children(recursive=True)
    living = [child for child in family if child.status() != psutil.STATUS_ZOMBIE]
    return [child for child in living if word in " ".join(child.cmdline()) and child.name() != "sh"]
