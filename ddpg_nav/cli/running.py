"""What the command line and the node share when they join topics that are already running."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ddpg_nav.common import require_ros
from ddpg_nav.config.settings import Settings


def ros_arguments() -> list[str]:
    """All from `--ros-args` on, which is ROS's to read."""
    return sys.argv[sys.argv.index("--ros-args") :] if "--ros-args" in sys.argv else []


@contextmanager
def robot_node(name: str, settings: Settings) -> Iterator[tuple[Any, Settings]]:
    """A node on the shell's own ROS network, and the settings with its parameters added."""
    require_ros()
    from ddpg_nav.ros.context import open_node
    from ddpg_nav.ros.isolation import checked_namespace
    from ddpg_nav.ros.parameters import settings_from_parameters

    namespace = checked_namespace(settings.namespace) or None
    with open_node(name, local=False, arguments=ros_arguments(), namespace=namespace) as node:
        yield node, settings_from_parameters(node, settings)


def run_on_robot(settings: Settings, started: float, *, as_json: bool = False) -> None:
    with robot_node("ddpg_nav", settings) as (node, settings):
        if settings.mode == "train":
            from ddpg_nav.ros.robot_training import train_on_robot

            train_on_robot(node, settings, started)
        else:
            from ddpg_nav.ros.driving import drive

            drive(node, settings, as_json=as_json)
