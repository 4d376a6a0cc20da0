"""How the files beside this one were made, with release e2046cc.

They are never made again. `tracks.npz` is that release's Burger policy, and `footprint.npz` is its
example cart's. `curriculum.yaml` is typed. `scores.json` holds what each policy scored, with arrival
at any speed, as that release judged it.
"""

import json
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
from release.recipes import commands_for

import ddpg_nav
from ddpg_nav.config.robot import load_robot, save_robot
from ddpg_nav.policy.policy import Actor

HERE = Path(__file__).parent
POLICIES = ("motion", "tracks", "footprint")
EVAL = ["eval", "--world", "clutter", "--episodes", "100", "--seed", "7", "--json"]
MOTION = ["train", "--world", "clutter", "--steps", "150000", "--set", "observation.motion_steps=4"]
MOTION += ["--set", "agent.hidden=[64,64]", "--set", "train.validations=1", "--out", "motion"]
RUN = ["train", "--steps", "512", "--seed", "5", "--curriculum", "curriculum.yaml", "--out", "run"]
for assignment in (
    *("agent.hidden=[16,16]", "agent.batch_size=32", "agent.replay_size=5000", "train.robots=16"),
    *("noise.warmup_steps=256", "train.validations=1", "train.validation_episodes=2"),
    "episode.max_steps=10",
):
    RUN += ["--set", assignment]


def actions_for(path, drive):
    """What a policy's actor gives for the first release's recorded drive, before any safety stage."""
    actions, act = [], Actor.__call__

    def noting(actor, observations):
        actions.append(act(actor, observations))
        return actions[-1]

    policy = ddpg_nav.load_policy(path)
    with patch.object(Actor, "__call__", noting):
        commands_for(policy, drive)
    return np.vstack(actions)


if __name__ == "__main__":

    def run(*arguments):
        command = [sys.executable, "-m", "ddpg_nav", *arguments]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout

    run(*RUN)
    run(*MOTION)
    Path("motion/policy.npz").rename("motion.npz")
    scores = {name: json.loads(run(*EVAL, "--policy", f"{name}.npz")) for name in POLICIES}
    Path("scores.json").write_text(json.dumps(scores, indent=1) + "\n")
    drive = np.load("../drive.npz")
    np.savez("actions.npz", **{name: actions_for(f"{name}.npz", drive) for name in POLICIES})
    example = Path(ddpg_nav.__file__).parent.parent / "examples/bodies/corner_lidars.yaml"
    save_robot(load_robot(str(example)), Path("two_lidars.yaml"))
