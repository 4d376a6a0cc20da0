"""The `ddpg_nav` node, which trains or evaluates as its `mode` parameter says."""

import os
import sys
from contextlib import nullcontext
from typing import Any

from ddpg_nav.cli.running import ros_arguments, run_on_robot
from ddpg_nav.common import python_module, require_ros
from ddpg_nav.config.settings import Settings
from ddpg_nav.lifetime import clean_ending, process_start, under_launch
from ddpg_nav.ros.launch_arguments import LAUNCHER_VARIABLE

_ON_THE_NETWORK = "--on-the-network"


def main() -> None:
    started, launcher = process_start(), os.getenv(LAUNCHER_VARIABLE)
    with clean_ending(), under_launch(int(launcher)) if launcher else nullcontext():
        if sys.argv[1:2] == [_ON_THE_NETWORK]:
            run_on_robot(Settings.model_validate_json(sys.argv[2]), started)
            return
        require_ros()
        from ddpg_nav.ros.context import open_node
        from ddpg_nav.ros.parameters import settings_from_parameters

        # Only a node can read its parameters, so it starts out kept to this host.
        with open_node("ddpg_nav", local=True, arguments=ros_arguments()) as node:
            settings = settings_from_parameters(node, Settings())
            if not settings.on_running_topics:
                _simulate(node, settings, started)
                return
        # DDS reads its network settings once in a process, so joining the robot takes a new one.
        given = settings.model_dump_json(exclude_unset=True)
        command = python_module("ddpg_nav.cli.node", _ON_THE_NETWORK, given, *ros_arguments())
        os.execv(command[0], command)


def _simulate(node: Any, settings: Settings, started: float) -> None:
    from ddpg_nav.ros.venues import ros_venue

    if not settings.namespace:
        settings = settings.changed({"namespace": node.get_namespace().strip("/")})
    if settings.mode == "train":
        from ddpg_nav.training.train_job import train

        train(settings, lambda final, _: ros_venue(final, node), started, through_ros=True)
    else:
        from ddpg_nav.training.eval_job import evaluate_policies

        evaluate_policies(settings, ros_venue(settings, node))


if __name__ == "__main__":
    main()
