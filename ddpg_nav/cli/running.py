"""What the command line and the node share: training or evaluating on the chosen backend."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

from ddpg_nav.cli.unused_settings import warn_of_unused_in_run
from ddpg_nav.config.ros_arguments import asks_for_sim_time, parameters_as_typed
from ddpg_nav.config.settings import Settings, load_settings
from ddpg_nav.env.factory import Kind, backend_kind, choose_backend
from ddpg_nav.util.errors import require_ros


def ros_arguments() -> list[str]:
    """Return the program's arguments from `--ros-args` on, which are ROS's to read."""
    return sys.argv[sys.argv.index("--ros-args") :] if "--ros-args" in sys.argv else []


def node_settings(node: Any, overrides: Settings) -> Settings:
    """Return the settings that a node's ROS parameters give, under those of the command line."""
    from ddpg_nav.ros.node import declare_settings

    received = {name: each.value for name, each in node.get_parameters_by_prefix("").items()}
    # Without a namespace of its own, the node is about to move to that of the setting.
    namespace = node.get_namespace().strip("/") or str(received.get("namespace", "")).strip("/")
    typed = parameters_as_typed(ros_arguments(), node.get_name(), namespace, received)
    config = str(typed.pop("config", ""))
    settings = load_settings(config, typed | overrides.given())
    declare_settings(node, settings, config)
    return settings


@contextmanager
def robot_node(name: str, settings: Settings) -> Iterator[tuple[Any, Settings]]:
    """Open a node on the shell's own ROS network, and add its parameters to the settings."""
    require_ros()
    from ddpg_nav.ros.isolation import checked_namespace
    from ddpg_nav.ros.node import open_node

    namespace = checked_namespace(settings.namespace) or None
    with open_node(name, local=False, arguments=ros_arguments(), namespace=namespace) as node:
        settings = node_settings(node, settings)
        _take_clock_from_config(node)
        yield node, settings


def _take_clock_from_config(node: Any) -> None:
    """Set `use_sim_time` if the file of settings does, and the command line does not."""
    from ddpg_nav.ros.clock import use_sim_time

    if any("use_sim_time:=" in word for word in ros_arguments()):
        return
    words = [part for word in sys.argv for part in word.split("=", word.startswith("--config="))]
    named = [name for flag, name in pairwise(words) if flag == "--config"]
    files = [Path(name).expanduser() for name in (*named, node.get_parameter("config").value)]
    if any(asks_for_sim_time(f, node.get_namespace().strip("/")) for f in files if f.is_file()):
        use_sim_time(node)


def run(settings: Settings, started: float, node: Any = None, *, as_json: bool = False) -> None:
    """Train or evaluate, as `settings.mode` says. `started` is the command's `time.monotonic`.

    Each job is imported only when it runs, since a robot may have NumPy and little else.
    """
    if settings.on_running_topics and node is None:
        with robot_node("ddpg_nav", settings) as (node, settings):
            run(settings, started, node, as_json=as_json)
        return
    warn_of_unused_in_run(settings, has_node=node is not None)
    if settings.mode == "train":
        from ddpg_nav.training.train import train

        train(settings, started, node)
    elif backend_kind(settings, over_ros=node is not None) == Kind.SERVER:
        from ddpg_nav.ros.robot.trials import run_server_trials

        run_server_trials(node, settings, as_json=as_json)
    elif not (factory := choose_backend(settings, node)).real_time:
        from ddpg_nav.evaluation.evaluate import evaluate_policies

        evaluate_policies(settings, factory, as_json=as_json)
    elif settings.trials:
        from ddpg_nav.ros.robot.trials import run_policy_trials

        run_policy_trials(node, settings, factory, as_json=as_json)
    else:
        from ddpg_nav.evaluation.drive import drive

        drive(settings, factory, as_json=as_json)
