"""Policies are compared on one robot and among the same people, and each table says which."""

import json
from pathlib import Path

import pytest
from helpers import CART_POLICY, rows

from ddpg_nav.config.defaults import default_steps
from ddpg_nav.config.robot import load_robot, save_robot
from ddpg_nav.config.settings import load_settings
from ddpg_nav.experiments.sweep import new_plan

SHORT = ["--episodes", 2, "--set", "episode.max_steps=3"]


@pytest.mark.parametrize(
    "policies", [(CART_POLICY, "dwa"), ("dwa", CART_POLICY), ("mine:Ahead", CART_POLICY, "dwa")]
)
def test_every_policy_drives_the_robot_of_the_policy_file(cli, policies):
    Path("mine.py").write_text(
        "class Ahead:\n"
        "    period = 0.2\n"
        "    def reset(self): pass\n"
        "    def command(self, scan, pose, velocity, goal):\n"
        "        assert len(scan.ranges) == 541\n"
        "        return 0.1, 0\n"
    )
    done = cli("eval", *(word for name in policies for word in ("--policy", name)), *SHORT)
    assert done.returncode == 0, done.stderr
    summaries = json.loads(Path("runs/eval-001/summary.json").read_text())
    assert [summary["robot"] for summary in summaries] == ["cart"] * len(policies)
    assert [line.split()[1] for line in done.stdout.splitlines()[:2]] == ["robot", "cart"]
    assert "Against" in done.stdout
    assert len({row["shortest_m"] for row in rows("runs/eval-001/episodes.csv")}) == 2


def test_policies_of_two_robots_are_not_compared(cli):
    done = cli("eval", "--policy", "burger", "--policy", CART_POLICY)
    assert (done.returncode, "compared on one robot" in done.stderr) == (2, True)
    assert not Path("runs").exists()


def test_a_plot_names_the_robot_and_the_people_and_pairs_only_like_with_like(cli):
    save_robot(load_robot("burger").model_copy(update={"max_linear_mps": 0.1}), Path("slow.yaml"))
    cases = {
        "first": [],
        "again": [],
        "slow": ["--robot", "slow.yaml"],
        "kind": ["--people", 2, "--make-way", 1],
        "rude": ["--people", 2, "--make-way", 0],
    }
    for out, flags in cases.items():
        said = cli("eval", "--policy", "dwa", "--out", out, *SHORT, *flags).stdout
    assert "2 walkers, of whom 0% make way" in said
    assert cli("plot", *cases).returncode == 0
    table = rows("plot.csv")
    assert [bool(row["paired_episodes"]) for row in table] == [False, True, False, False, False]
    assert table[0]["robot"] != table[2]["robot"]
    assert all(row["robot"].startswith("burger") for row in table)
    assert table[3]["among"] == "2 walkers, of whom 100% make way"


def test_the_points_of_a_sweep_get_one_default_budget():
    plan = new_plan(load_settings(), {"robot": ["burger", "courier"]}, 1)
    least = min(default_steps(load_robot(name)) for name in ("burger", "courier"))
    assert [point["steps"] for point in plan.points.values()] == [least] * 2
