"""What the command line and the node share when they join topics that are already running."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ddpg_nav.common import UserError, require_ros, say
from ddpg_nav.config.settings import Settings, load_settings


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


def _played_episodes(node: Any, settings: Settings, started: float, as_json: bool) -> bool:
    """Trains or evaluates in a running simulator, if its world is known."""
    from ddpg_nav.ros.attached import attached_venue
    from ddpg_nav.training.venue import attaches_to_a_world

    stored = Path(settings.resume, "settings.yaml").expanduser()
    world = load_settings(str(stored)).world if settings.resume and stored.is_file() else None
    if not attaches_to_a_world(settings.changed({"world": world or settings.world})):
        say("It drives to the goals that you send. For episodes, name the running world's file.")
        return False
    if settings.dry_run or settings.max_speed:
        raise UserError("Episodes in a running simulator take no dry_run or max_speed.")
    if settings.mode == "train":
        from ddpg_nav.training.train_job import train

        train(settings, lambda *_: attached_venue(node), started, through_ros=True)
    else:
        from ddpg_nav.training.eval_job import evaluate_policies

        evaluate_policies(settings, attached_venue(node), as_json=as_json)
    return True


def run_on_robot(settings: Settings, started: float, *, as_json: bool = False) -> None:
    with robot_node("ddpg_nav", settings) as (node, settings):
        if settings.attach and _played_episodes(node, settings, started, as_json):
            return
        if settings.mode == "train":
            from ddpg_nav.ros.robot_training import train_on_robot

            train_on_robot(node, settings, started)
        elif settings.trials:
            from ddpg_nav.ros.robot_trials import run_trials

            run_trials(node, settings, as_json=as_json)
        elif settings.resume or settings.trial.server:
            raise UserError("resume and trial.server go with trials. Add --trials FILE.")
        else:
            from ddpg_nav.ros.driving import drive

            drive(node, settings, as_json=as_json)
