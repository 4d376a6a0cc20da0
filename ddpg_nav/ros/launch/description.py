"""The one launch description behind all launch files, and all use of `launch`."""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from launch import LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    GroupAction,
    OpaqueFunction,
    RegisterEventHandler,
)
from launch.event_handlers import OnProcessIO
from launch.logging import get_logger
from launch_ros.actions import Node

from ddpg_nav.ros.launch.arguments import (
    ARGUMENTS,
    LAUNCHER_VARIABLE,
    check_names,
    failure_line,
    is_included,
    node_parameters,
    own_arguments,
)

_STDERR_TAIL_BYTES = 10_000  # Enough to hold the node's last message.


def _write_parameter_file(parameters: dict[str, str | bool]) -> Path:
    """Write the parameters as JSON, which is YAML with every string in quotes.

    In the file that launch_ros would write, `008`, `1e3` and `y` stand bare, and ROS would then
    read them as numbers and a flag.
    """
    with tempfile.NamedTemporaryFile(
        "w", encoding="utf-8", prefix="ddpg_nav_", suffix=".yaml", delete=False
    ) as file:
        json.dump({"/**": {"ros__parameters": parameters}}, file, ensure_ascii=False)
    return Path(file.name)


def _arguments(context: Any, defaults: dict[str, str]) -> dict[str, str]:
    given: dict[str, str] = context.launch_configurations
    if not is_included(Path(context.locals.current_launch_file_path), sys.argv):
        check_names(sys.argv)
        return given
    own = own_arguments(given, defaults)
    for name in ARGUMENTS:
        if given[name] not in ("", own.get(name)):
            get_logger("ddpg_nav").info(f"{name}:={given[name]} is taken to be another program's.")
    return own


def _start_node(context: Any, defaults: dict[str, str]) -> list[Any]:
    parameter_file = _write_parameter_file(node_parameters(_arguments(context, defaults)))
    stderr = bytearray()

    def on_stderr(event: Any) -> None:
        stderr.extend(event.text)
        del stderr[:-_STDERR_TAIL_BYTES]

    def on_exit(event: Any, _: Any) -> None:
        parameter_file.unlink(missing_ok=True)
        if line := failure_line(stderr.decode(errors="replace"), event.returncode):
            raise RuntimeError(line)  # The only way to make `ros2 launch` itself fail.

    node = Node(
        package="ddpg_nav",
        executable="node",
        parameters=[str(parameter_file)],
        additional_env={LAUNCHER_VARIABLE: str(os.getpid())},
        output="screen",
        sigterm_timeout="20",  # Time to save a checkpoint.
        on_exit=on_exit,
    )
    return [RegisterEventHandler(OnProcessIO(target_action=node, on_stderr=on_stderr)), node]


def describe(**defaults: str) -> Any:
    """Return the LaunchDescription that starts the node, with these defaults for its arguments."""
    declared = [
        DeclareLaunchArgument(name, default_value=defaults.get(name, ""), description=meaning)
        for name, meaning in ARGUMENTS.items()
    ]
    start = OpaqueFunction(function=_start_node, args=[defaults])
    # Outside a group, our defaults would replace those of any file that is included after ours.
    return LaunchDescription([GroupAction([*declared, start])])
