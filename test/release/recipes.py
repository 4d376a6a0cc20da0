"""How the files beside this one were made, with release 95e4efa and its public interface alone.

`test_release.py` repeats the same recipes on today's code. The files are never made again: a later
release adds a folder of its own. Four were made in other ways: `settings.yaml` is typed, with every key
away from its default, and so is `launch_arguments.json`; `policy.npz` is that release's Burger policy; and `trials/` is a session on the
stand-in that was stopped after its first trial.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import typer

import ddpg_nav

HERE = Path(__file__).parent
SMALL = [
    *("--world", "clutter", "--set", "agent.hidden=[16,16]", "--set", "train.robots=16"),
    *("--set", "noise.warmup_steps=256", "--set", "agent.batch_size=32"),
    *("--set", "agent.replay_size=5000", "--set", "train.validations=1"),
    *("--set", "train.validation_episodes=2", "--set", "episode.max_steps=25"),
]
TRAIN = ["train", "--steps", "512", "--seed", "5", *SMALL, "--out", "run"]
RESUME = ["train", "--resume", "run", "--steps", "640"]
SWEEP = ["sweep", "--grid", "agent.tau=0.01,0.05", "--seeds", "1", "--steps", "448", *SMALL]
SWEEP += ["--set", "observation.motion_steps=0", "--set", "observation.sectors=6"]
SWEEP += ["--episodes", "3", "--jobs", "1", "--out", "sweep"]
EVAL = ["eval", "--world", "rooms", "--episodes", "4", "--seed", "2", "--out", "evaluation"]


def recorded_drive():
    """A drive along a wall that hides the goal, while a disc crosses behind the robot."""
    rng, steps = np.random.default_rng(0), np.arange(60)
    poses = np.column_stack([0.03 * steps, 0.2 * np.sin(steps / 9), 0.6 * np.cos(steps / 9)])
    scans = []
    for step, (x, y, yaw) in enumerate(poses):
        bearings = yaw + np.radians(np.arange(180) * 2 + 0.5)
        cos, sin = np.cos(bearings), np.sin(bearings)
        to_wall = (0.45 - y) / sin
        ranges = np.where((to_wall > 0) & (x + to_wall * cos < 2.5), to_wall, np.inf)
        dx, dy = 0.05 * step - 0.3 - x, -0.6 - y
        along, inside = dx * cos + dy * sin, 0.15**2 - (dx * sin - dy * cos) ** 2
        hit = (inside > 0) & (along > 0)
        ranges[hit] = along[hit] - np.sqrt(inside[hit])
        ranges += rng.normal(0, 0.005, len(ranges))
        ranges[rng.random(len(ranges)) < 0.05] = 0
        scans.append(ranges)
    return {"ranges": np.array(scans, np.float32), "poses": poses}


def commands_for(policy, drive):
    policy.reset()
    commands = []
    for ranges, pose in zip(drive["ranges"], drive["poses"], strict=True):
        scan = ddpg_nav.Scan(ranges, np.radians(0.5), np.radians(2), 0.12, 3.5)
        commands.append(policy.command(scan, pose=pose, velocity=(0.15, 0.1), goal=(1.0, 2.0)))
    return np.array(commands)


def flags():
    """Each command's options and arguments, with how many values each takes."""
    from ddpg_nav.cli.main import app

    return {
        name: {
            word: [parameter.nargs, parameter.multiple, getattr(parameter, "is_flag", False)]
            for parameter in command.params
            for word in parameter.opts
        }
        for name, command in typer.main.get_command(app).commands.items()
    }


def learned(folder):
    """The actor's and the critic's weights in a run's checkpoint."""
    with np.load(Path(folder, "checkpoint.npz")) as archive:
        arrays = json.loads(archive["tree"].item())["learner"]["agent"]["arrays"]
        return {name: archive[f"arr_{arrays[name]['$array']}"] for name in ("actor", "critics")}


def ros_graph(node, namespace):
    """What the `ddpg_nav` nodes publish, subscribe to and serve, relative to their namespace."""
    queries = {
        "publishes": node.get_publisher_names_and_types_by_node,
        "subscribes": node.get_subscriber_names_and_types_by_node,
        "serves": node.get_service_names_and_types_by_node,
    }
    return sorted(
        f"{name} {verb} {topic.removeprefix(namespace + '/')} {types[0]}"
        for name, where in node.get_node_names_and_namespaces()
        if name.startswith("ddpg_nav") and where == namespace
        for verb, query in queries.items()
        for topic, types in query(name, where)
        if not types[0].startswith("type_description")  # Only newer distributions have it.
    )


def ros_commands(namespace):
    """The Python arguments that start a simulated run, and a run on the stand-in."""
    node = Path(ddpg_nav.__file__).parent.parent / "scripts" / "node"
    simulated = [node, "--ros-args", "-r", f"__ns:={namespace}", "-p", "mode:=eval"]
    simulated += ["-p", "sim:=builtin", "-p", "episodes:=1000", "-p", "ros.real_time_factor:=1.0"]
    real = [
        "-m",
        "ddpg_nav",
        "eval",
        "--real",
        "--robot",
        "burger",
        "--set",
        f"namespace={namespace}",
    ]
    stand_in = ["-m", "ddpg_nav", "stand-in", "--namespace", namespace]
    return {"simulated": [simulated], "real": [stand_in, real]}


def _record_graphs():
    import rclpy

    rclpy.init()
    node, graphs = rclpy.create_node("onlooker"), {}
    for kind in ("simulated", "real"):
        commands = ros_commands(f"/{kind}")[kind]
        processes = [subprocess.Popen([sys.executable, *command]) for command in commands]
        time.sleep(30)
        graphs[kind] = ros_graph(node, f"/{kind}")
        for process in reversed(processes):
            process.terminate()
            process.wait()
    Path("topics.json").write_text(json.dumps(graphs, indent=1) + "\n")


if __name__ == "__main__":

    def run(*arguments):
        subprocess.run([sys.executable, "-m", "ddpg_nav", *arguments], check=True)

    made = recorded_drive()
    commands = commands_for(ddpg_nav.load_policy("policy.npz"), made)
    np.savez_compressed("drive.npz", **made, commands=commands)
    Path("flags.json").write_text(json.dumps(flags()) + "\n")
    run(*TRAIN)
    shutil.copytree("run", "run_before")
    run(*RESUME)
    np.savez_compressed("resumed.npz", **learned("run"))
    shutil.rmtree("run")
    os.rename("run_before", "run")
    run(*SWEEP)
    run(*EVAL, "--policy", "policy.npz")
    _record_graphs()
