"""Resets Gazebo many times while training, kills its server twice, and checks what is left.

python benchmarks/soak.py [--sim gazebo] [--world clutter] [--resets 2000] [--seed 0]

Each episode is three steps long. Every step that reaches the replay is compared with the same
step in the built-in simulator. Exits with 1 if anything was lost or false.
"""

import argparse
import sys

import numpy as np
import psutil

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import NO_FAULTS, Split, load_settings
from ddpg_nav.env.factory import choose_backend
from ddpg_nav.env.navigation_env import NavigationEnv
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.sim.backend import make_sim_env
from ddpg_nav.sim.simulator import BuiltinSimulator
from ddpg_nav.training.learner import Learner
from ddpg_nav.worlds.catalogue import checked_worlds

STEPS = 3


def children() -> list[psutil.Process]:
    family = psutil.Process().children(recursive=True)
    return [child for child in family if child.status() != psutil.STATUS_ZOMBIE]


def kill_server() -> None:
    servers = [child for child in children() if "world.sdf" in " ".join(child.cmdline())]
    next(server for server in reversed(servers) if server.name() != "sh").kill()


def megabytes(processes: list[psutil.Process]) -> float:
    """Without mapped files, which the kernel drops at will and which could hide a leak."""
    usages = [process.memory_info() for process in processes]
    return sum(usage.rss - usage.shared for usage in usages) / 1e6


def difference(env: NavigationEnv, twin: NavigationEnv) -> str:
    """Empty if both robots stand at one spot, and see much the same from it."""
    ranges = [np.asarray(each.backend.readings().scan.ranges)[0].clip(0, 3) for each in (env, twin)]
    apart_m = np.hypot(*(env.ground_truth.pose - twin.ground_truth.pose)[0, :2])
    error_m = np.median(abs(ranges[0] - ranges[1]))
    if apart_m < 0.03 and error_m < 0.1:
        return ""
    return f"the robots are {apart_m:.3f} m apart, and their median beams {error_m:.3f} m"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sim", default="gazebo", choices=["gazebo", "classic"])
    parser.add_argument("--world", default="clutter")
    parser.add_argument("--resets", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    options = vars(parser.parse_args())
    resets = options.pop("resets")
    # The smallest replay, which is full early on and so adds no growth of its own.
    changes = {"episode.max_steps": STEPS, "agent.replay_size": 5000}
    settings, robot = load_settings("", options | changes), load_robot("burger")
    config = EnvConfig(settings, robot, checked_worlds(settings, robot))
    learner, kills = Learner(settings, robot), {resets // 3, 2 * resets // 3}
    exact = BuiltinSimulator(robot, NO_FAULTS, settings.action.period_s, 1)
    twin = make_sim_env(config, exact, Split.TRAIN, settings.seed)
    finished, dropped, steps, false = [], [], 0, 0

    with choose_backend(settings).open(config) as make_env:
        env = make_env(Split.TRAIN, 1, settings.seed)
        for ended in learner.experience(env):
            learner.learn(1)
            if not env.broken[0]:
                if env.steps[0] == 1:
                    twin.next_number = learner.next_episode - 1
                    twin.reset()
                twin.step(env.navigator.previous_action.copy())
                steps += 1
                if wrong := difference(env, twin):
                    false += 1
                    print(
                        f"Episode {twin.next_number - 1}, step {env.steps[0]}: {wrong}", flush=True
                    )
                if env.steps[0] == 1 and not ended and kills and len(finished) >= min(kills):
                    kills.remove(min(kills))
                    kill_server()
            for row in (episode.as_row() for episode in ended):
                (dropped if row["outcome"] == "dropped" else finished).append(row["episode"])
                if row["outcome"] != "dropped" and len(finished) % max(resets // 20, 1) == 0:
                    ours, theirs = megabytes([psutil.Process()]), megabytes(children())
                    print(
                        f"{len(finished):6} resets: learner {ours:.0f} MB, Gazebo {theirs:.0f} MB",
                        flush=True,
                    )
            if len(finished) == resets:
                break

    stored = learner.replay.state_dict()["added"]
    lost = len(set(range(learner.next_episode)) - {*finished, *dropped}) + abs(steps - stored)
    print(f"{len(finished)} episodes finished, {len(dropped)} dropped, {lost} lost")
    print(f"{stored} steps stored, {false} of them false; {len(children())} processes left")
    sys.exit(bool(lost or false or kills or children()))


if __name__ == "__main__":
    main()
