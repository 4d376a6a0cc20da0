"""Follows the steps of docs/tutorial.md that need no ROS, as they are written, on a small budget."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, rows

SMALL = "--seeds 2 --steps 2560 --episodes 4 --set episode.max_steps=20 --set train.validations=3"


def follow(step):
    page = (ROOT / "docs" / "tutorial.md").read_text()
    (script,) = re.findall(
        r"```bash\n(.*?)```", page.split(f"\n## {step}. ")[1].split("\n## ")[0], re.S
    )
    script = re.sub(r"--set train.validations=\d+", "", script)
    script = re.sub(r"--seeds 5 (.*) --steps \d+", rf"\1 {SMALL}", script)
    script = script.replace("validation_episodes=64", "validation_episodes=4")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-ec", script], capture_output=True, text=True, env=os.environ | {"PATH": path}
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_the_reward_is_compared_with_the_default():
    follow(1)
    follow(2)
    assert [row["name"] for row in rows("figure.csv")] == ["Default", "Careful"]
    assert Path("figure.png").stat().st_size


@pytest.mark.slow
def test_it_ends_in_a_figure_and_a_paired_table_of_four_algorithms():
    follow(5)
    table = rows("algorithms.csv")
    assert [(row["name"], row["seeds"]) for row in table] == [
        (name, "2") for name in ("DDPG", "TD3", "SAC", "PPO")
    ]
    assert [row["paired_episodes"] for row in table] == ["", "4", "4", "4"]
    assert Path("algorithms.pdf").read_bytes().startswith(b"%PDF")
    assert r"name & success \% & SPL & steering" in Path("algorithms.tex").read_text()
