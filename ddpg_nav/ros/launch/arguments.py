"""Declares and checks the launch files' arguments. It needs only the standard library."""

import difflib
import shlex
import signal
from collections.abc import Mapping, Sequence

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
    "world": "mixed (the default), clutter, rooms, crowd, stage1 to stage4, an SDF file, "
    "a map's YAML file, a folder of them, or [a, list].",
    "map": "A Nav2 map's YAML file, for an evaluation or a robot to plan on.",
    "robot": "burger, waffle_pi, turtlebot4, jackal or a YAML file. "
    "Default: the policy's, else burger.",
    "policy": "A policy file, a run folder, a robot's name, dwa, or module:name. "
    "Evaluation defaults to the robot's.",
    "demo": "A bag of demonstrations to learn from, or [a, list].",
    "curriculum": "A YAML file of stages for the built-in simulator's phase.",
    "trials": "A trials file, whose starts and goals an evaluation plays.",
    "replay": "Evaluate and film only the episode of this number.",
    "pretrain": "false skips learning in the built-in simulator first.",
    "seed": "Seeds learning, and picks the test episodes.",
    "steps": "Training budget in steps through ROS.",
    "minutes": "Training budget in wall time, for both phases together. Default: 12.",
    "episodes": "Episodes to evaluate. Default: 100, or on a robot no limit.",
    "out": "Folder for the results. Default: a new one in runs/.",
    "resume": "A run folder to go on with.",
    "video": "A GIF or MP4 file for the first episodes of an evaluation.",
    "gui": "true opens the window of a Gazebo that this launch starts.",
    "rviz": "true opens RViz.",
    "namespace": "ROS namespace. A simulated run keeps its topics in `sim` below it.",
    "params_file": "A YAML file of settings, or a preset: sparse10, dense360 or barn.",
    "config": "The same as params_file.",
    "set": 'Single settings, as "agent.tau=0.01 reward.time=0". '
    "Put a value with spaces in single quotes.",
}
_ROS_LAUNCH_ARGUMENTS = (
    "launch-prefix",
    "launch-prefix-filter",
    "emulate_tty",
    "use_sim_time",
    "sigterm_timeout",
    "sigkill_timeout",
)
_NORMAL_STATUSES = (0, 128 + signal.SIGINT, -signal.SIGINT, -signal.SIGTERM)


def check_names(command: Sequence[str]) -> None:
    """Raise ValueError if a `ros2 launch` command line has an argument that we do not know.

    `ros2 launch` itself ignores a mistyped one, so `dryrun:=true` would set a robot going.
    """
    files = [index for index, word in enumerate(command) if ".launch." in word and ":=" not in word]
    if not files or "ddpg_nav" not in command[: files[0]]:
        return  # Another launch file includes ours, and has arguments of its own.
    for name in (word.partition(":=")[0] for word in command if ":=" in word):
        if name in ARGUMENTS or name in _ROS_LAUNCH_ARGUMENTS:
            continue
        hint = f'Give a setting as set:="{name}=..."'
        if "." not in name and (close := difflib.get_close_matches(name, ARGUMENTS, n=1)):
            hint = f"Did you mean '{close[0]}'?"
        raise ValueError(f"ddpg_nav has no launch argument '{name}'. {hint}")


def node_parameters(arguments: Mapping[str, str]) -> dict[str, str]:
    """Return the arguments that were given, as text. The node converts and checks them."""
    given = {name: arguments[name] for name in ARGUMENTS if arguments.get(name)}
    if "params_file" in given:
        if "config" in given:
            raise ValueError("Give params_file or config, not both.")
        given["config"] = given.pop("params_file")
    return _assignments(given.pop("set", "")) | given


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
