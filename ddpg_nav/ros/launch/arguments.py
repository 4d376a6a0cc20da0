"""Declares and checks the launch files' arguments. It needs only the standard library."""

import difflib
import re
import shlex
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path

LAUNCHER_VARIABLE = "DDPG_NAV_LAUNCHER"  # Tells the node the id of the process that launched it.
ARGUMENTS = {
    "mode": "train or eval.",
    "sim": "gazebo, classic or builtin. Default: the first of these that is installed.",
    "real": "true drives a real robot, through the guard. It starts no simulator.",
    "attach": "true uses a running simulator, and refuses anything else. world names its file.",
    "nav2": "With real, true makes the policy Nav2's controller.",
    "dry_run": "With real, true shows the commands and sends none.",
    "max_speed": "A speed cap in m/s, on a robot or in a simulator.",
    "record": "true records a bag in the results' folder.",
    "world": "everything (the default to train), clutter, rooms, crowd, stage1 to stage4, "
    "an SDF file, a map's YAML file, a folder of them, or [a, list].",
    "map": "A Nav2 map's YAML file, for an evaluation or a robot to plan on.",
    "robot": "burger, waffle_pi, turtlebot4, jackal or a YAML file. "
    "Default: the policy's, else burger.",
    "policy": "A policy file, a run folder, a robot's name, any, mppi, predictive, dwa, or "
    "module:name. Evaluation defaults to the robot's, or else to any.",
    "demo": "A bag of demonstrations to learn from, or [a, list].",
    "curriculum": "A YAML file of stages for the built-in simulator's phase.",
    "trials": "A trials file, whose starts and goals an evaluation plays.",
    "replay": "Evaluate and film only the episode of this number.",
    "pretrain": "false skips learning in the built-in simulator first.",
    "seed": "Seeds learning, and picks the test episodes.",
    "steps": "Training budget in steps through ROS.",
    "minutes": "Training budget in wall time, for both phases together.",
    "episodes": "Episodes to evaluate. Default: 100, or on a robot no limit.",
    "out": "Folder for the results. Default: a new one in runs/.",
    "resume": "A run folder to go on with.",
    "video": "A GIF or MP4 file for the first episodes of an evaluation.",
    "gui": "true opens the window of a Gazebo that this launch starts.",
    "rviz": "true opens RViz.",
    "namespace": "ROS namespace. A simulated run keeps its topics in `sim` below it.",
    "use_sim_time": "true takes the time from /clock, for a robot that is simulated.",
    "params_file": "A YAML file of settings, or a preset: sparse10, dense360, barn, any or legacy.",
    "config": "The same as params_file. Use it in a launch file that also includes Nav2.",
    "set": 'Single settings, as "agent.tau=0.01 reward.time=0". '
    "Put a value with spaces in single quotes.",
}
_ROS_LAUNCH_ARGUMENTS = (
    "launch-prefix",
    "launch-prefix-filter",
    "emulate_tty",
    "sigterm_timeout",
    "sigkill_timeout",
)
_NORMAL_STATUSES = (0, 128 + signal.SIGINT, -signal.SIGINT, -signal.SIGTERM)
_FLAGS = {"true": True, "1": True, "false": False, "0": False}  # As launch reads a condition.
_NODE_HEADING = re.compile(r"""(\w+)["']?\s*:[\s{"']*ros__parameters""")


def is_included(file: Path, command: Sequence[str]) -> bool:
    """Return whether a `ros2 launch` command line names another file than ours, which is `file`."""
    if "ddpg_nav" in command and file.name in command:
        return False
    return not any(Path(word).resolve() == file.resolve() for word in command if ":=" not in word)


def check_names(command: Sequence[str]) -> None:
    """Raise ValueError if a `ros2 launch` command line has an argument that we do not know.

    `ros2 launch` itself ignores a mistyped one, so `dryrun:=true` would set a robot going.
    """
    for name in (word.partition(":=")[0] for word in command if ":=" in word):
        if name in ARGUMENTS or name in _ROS_LAUNCH_ARGUMENTS:
            continue
        hint = f'Give a setting as set:="{name}=..."'
        if "." not in name and (close := difflib.get_close_matches(name, ARGUMENTS, n=1)):
            hint = f"Did you mean '{close[0]}'?"
        raise ValueError(f"ddpg_nav has no launch argument '{name}'. {hint}")


def own_arguments(shared: Mapping[str, str], defaults: Mapping[str, str]) -> dict[str, str]:
    """Return our arguments among those of an including file, without other programs' values.

    All files of a launch share one set of arguments, and Nav2 and simulators use some of our names.
    """
    own = {name: shared[name] for name in ARGUMENTS if shared.get(name)}
    if "nav2" in defaults:  # TurtleBot 4's simulator sets `nav2` to false.
        own |= defaults
    others = []
    if _is_true(own, "nav2"):
        others += ["map"]
    if _is_true(own, "real"):
        others += ["sim", "world", "gui"]
    if _is_true(own, "attach"):
        others += ["sim", "gui"]
    if _is_for_other_nodes(Path(own.get("params_file", "")).expanduser()):
        others += ["params_file"]
    return {name: value for name, value in own.items() if name not in others}


def _is_true(arguments: Mapping[str, str], name: str) -> bool:
    return _FLAGS.get(arguments.get(name, "").lower(), False)


def _is_for_other_nodes(file: Path) -> bool:
    """Return whether this is a ROS parameter file that names nodes, of which none is ours."""
    if not file.is_file():
        return False
    text = re.sub("#.*", "", file.read_text("utf-8", errors="replace"))
    nodes = _NODE_HEADING.findall(text)
    return bool(nodes) and not any("ddpg_nav" in node for node in nodes)


def node_parameters(arguments: Mapping[str, str]) -> dict[str, str | bool]:
    """Return the arguments that were given. Ours stay text, which the node converts and checks."""
    given = {name: arguments[name] for name in ARGUMENTS if arguments.get(name)}
    if "params_file" in given:
        if "config" in given:
            raise ValueError("Give params_file or config, not both.")
        given["config"] = given.pop("params_file")
    given = _assignments(given.pop("set", "")) | given
    if "use_sim_time" not in given:
        return {**given}
    if given["use_sim_time"].lower() not in _FLAGS:
        raise ValueError(f"use_sim_time must be true or false, not '{given['use_sim_time']}'.")
    return {**given, "use_sim_time": _is_true(given, "use_sim_time")}  # ROS itself reads this one.


def _assignments(text: str) -> dict[str, str]:
    """Split the argument `set` into keys and values, as a shell splits words."""
    advice = """Quote a value with spaces, as in set:="out='my run'", and escape an apostrophe."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise ValueError(f"set: {error}. {advice}") from error
    assignments = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals:
            raise ValueError(
                f"set: '{word}' is not key=value. Write lists with no spaces. {advice}"
            )
        assignments[key.removesuffix(":")] = value
    return assignments


def failure_line(stderr: str, status: int) -> str | None:
    """Return the line to end a launch with, or None if the node finished or was interrupted."""
    if status in _NORMAL_STATUSES:
        return None
    lines = stderr.strip().splitlines()
    errors = [line.removeprefix("Error: ") for line in lines if line.startswith("Error: ")]
    if errors:
        return f"ddpg_nav failed: {errors[-1]}"
    cause = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
    return f"ddpg_nav {cause}. Its last line: {lines[-1] if lines else 'none'}"
