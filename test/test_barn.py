import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, rows

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import Settings, Split
from ddpg_nav.env.episode import EpisodeResult
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.scores import barn_score
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.sim.backend import make_builtin_env
from ddpg_nav.worlds.catalogue import load_world

JACKAL = load_robot("jackal")


def write_barn(folder, numbers):
    """Open lanes, with a straight reference path of 10 m."""
    Path(folder, "path_files").mkdir(parents=True)
    posts = "".join(
        f"<model><pose>{x} {y} 0 0 0 0</pose><link><collision><geometry><cylinder><radius>0.075</radius></cylinder></geometry></collision></link></model>"
        for x in (-4.425, -0.075)
        for y in np.arange(0.075, 9.6, 0.15)
    )
    for number in numbers:
        Path(folder, f"world_{number}.world").write_text(f"<sdf><world>{posts}</world></sdf>")
        np.save(Path(folder, "path_files", f"path_{number}.npy"), [[15.5, 0], [15.5, 29]])


@pytest.mark.parametrize(
    ("outcome", "moving_s", "score"),
    [("ARRIVAL", 4, 0.5), ("ARRIVAL", 20, 0.25), ("ARRIVAL", 90, 0.125), ("COLLISION", 4, 0)],
)
def test_the_score(outcome, moving_s, score):
    assert (
        barn_score([EpisodeResult(0, "", Outcome[outcome], 99, 0, 0, 0, 0, {}, 0, moving_s, 5)])
        == score
    )


@pytest.mark.slow
def test_training_and_validation_never_open_a_test_world(cli):
    write_barn("my barn", [number for number in range(300) if number % 6])
    trained = cli("train", "--world", "my barn", "--robot", "jackal", "--steps", 3000, *QUICK)
    assert trained.returncode == 0, trained.stderr
    assert read_policy("runs/001").layout.action.period_s == 0.1
    tested = cli("eval", "--world", "my barn", "--robot", "jackal")
    assert (tested.returncode, "world_0.world" in tested.stderr) == (2, True)


def test_mixed_with_another_world_it_imposes_no_rules():
    write_barn("barn", range(300))
    barn, clutter = (load_world(name, JACKAL) for name in ("barn", "clutter"))
    for worlds, arrival_m in (([barn], 1.0), ([barn, clutter], 0.2)):
        env = make_builtin_env(EnvConfig(Settings(), JACKAL, worlds), Split.VALIDATION, 1, 0)
        assert env.navigator.settings.episode.arrival_m == arrival_m


def test_the_rules_hold_and_time_counts_from_the_first_tenth_of_a_metre(cli):
    write_barn("barn", range(7))
    Path("dawdler.py").write_text(
        "class Dawdler:\n"
        "    period = 0.1\n"
        "    def reset(self): self.steps = 0\n"
        "    def command(self, scan, pose, velocity, goal):\n"
        "        self.steps += 1\n"
        "        return 0.45 * (self.steps > 700), 0\n"
    )
    exact = ("--set", "randomise.gain=0", "--set", "episode.arrival_m=0.1", "--episodes", 2)
    where = ("--world", "barn", "--robot", "jackal", "--out", "e")
    done = cli("eval", "--policy", "dawdler:Dawdler", *where, *exact, "--json")
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert found["success_rate"] == 1
    assert found["barn_score"] == pytest.approx(5 / (8.9 / 0.45), rel=0.012)
    assert [row["world"] for row in rows("e/episodes.csv")] == ["world_0", "world_6"]


def test_suffixes_in_upper_case_and_hidden_files_change_nothing():
    write_barn("barn", [0])
    Path("barn/world_0.world").rename("barn/world_0.WORLD")
    Path("barn/path_files/path_0.npy").rename("barn/path_files/path_0.NPY")
    Path("barn/._world_0.world").write_bytes(b"\0\5\26\7")
    episode = load_world("barn", JACKAL).fixed_episode(Split.TEST, 0, None)
    assert (len(episode.floor.scene.circles), episode.optimal_s) == (128, pytest.approx(5))


@pytest.mark.slow
def test_the_real_worlds_read_as_published_and_the_shipped_policy_crosses_them(cli, data):
    with tarfile.open(data / "barn" / "barn_static_300.tar.gz") as archive:
        archive.extractall(filter="data")
    world = load_world("BARN", JACKAL)
    first = world.fixed_episode(Split.TEST, 0, None)
    assert (len(first.floor.scene.circles), world.episodes) == (209, 500)
    assert first.optimal_s == pytest.approx(13.5923 / 2, abs=1e-3)
    general = load_world("BARN/world_0.world", JACKAL).floor(None).scene
    np.testing.assert_allclose(first.floor.scene.circles, general.circles, atol=1e-6)
    done = cli("eval", "--world", "BARN", "--robot", "jackal", "--episodes", 50, "--json")
    assert json.loads(done.stdout)["barn_score"] > 0.45
