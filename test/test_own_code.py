import json
import shutil
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from helpers import QUICK, ROOT, rows, scan_of

import ddpg_nav
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.training.checkpoint import read_checkpoint
from ddpg_nav.util.errors import UserError

SHORT = ("--steps", 2560, "--world", "stage1", "--set", "episode.max_steps=10", *QUICK)
NEAREST = ("--set", "parts.observation=my_parts:nearest")
SCAN = scan_of(lambda bearings: 1.5 + np.sin(bearings))


@pytest.fixture(autouse=True)
def _examples(_in_a_scratch_folder):
    shutil.copytree(ROOT / "examples", ".", dirs_exist_ok=True)


def test_an_own_reward_takes_the_place_of_ours_in_the_environment_and_the_logs(cli):
    ours, theirs = (
        gymnasium.make("ddpg_nav/Navigate-v0", world="stage1", settings={"parts.reward": name})
        for name in ("", "my_parts:keep_distance")
    )
    charges, ended = [], False
    for env in (ours, theirs):
        env.reset(seed=0)
    while not ended:
        _, reward, ended, *_ = ours.step(np.array([1, 0]))
        charges.append(reward - theirs.step(np.array([1, 0]))[1])
    assert min(charges) > -1e-6
    assert 0.3 < max(charges) < 0.47
    assert cli("train", "--set", "parts.reward=my_parts:keep_distance", *SHORT).returncode == 0
    row = rows("runs/001/episodes.csv")[0]
    assert (row["reward_own"], row["reward_progress"]) == (row["return"], "0")
    assert (
        "my_parts:keep_distance"
        in json.loads(Path("runs/001/versions.json").read_text())["own_code"]
    )


def test_no_file_gets_an_own_observation_imported_until_the_user_names_it(cli):
    assert " ".join(NEAREST) in cli("train", *NEAREST, *SHORT).stdout
    del sys.modules["my_parts"]
    for command in (("eval", "--policy"), ("train", "--policy"), ("train", "--resume")):
        refused = cli(*command, "runs/001")
        assert (refused.returncode, " ".join(NEAREST) in refused.stderr) == (2, True)
    with pytest.raises(UserError, match="observation"):
        ddpg_nav.load_policy("runs/001")
    assert "my_parts" not in sys.modules
    both = ("--policy", "runs/001", "--policy", "burger", "--episodes", 1)
    assert cli("eval", *both, *NEAREST).returncode == 0
    assert cli("train", "--resume", "runs/001", "--steps", 2816, *NEAREST).returncode == 0
    policy = ddpg_nav.load_policy("runs/001", observation="my_parts:nearest")
    assert np.isfinite(policy.command(SCAN, (0, 0, 0), (0, 0), (1, 0))).all()


@pytest.mark.slow
def test_own_networks_learn_resume_and_drive_through_onnx_without_their_code(cli, spawn):
    import onnxruntime
    import torch

    own = (
        "--set",
        "parts.actor=my_networks:ConvActor",
        "--set",
        "parts.critic=my_networks:WideCritic",
    )
    assert cli("train", *own, *SHORT).returncode == 0
    assert cli("train", "--resume", "runs/001", "--steps", 2816, *own).returncode == 0
    agent = read_checkpoint(Path("runs/001"))["learner"]["agent"]
    assert agent["arrays"]["actor_adam.0.step"] == agent["updates"] > 0
    assert "parts.actor" in cli("train", "--policy", "runs/001", *SHORT).stderr
    assert cli("train", "--policy", "runs/001", *own, *SHORT).returncode == 0

    stored = read_policy("runs/001")
    size = stored.layout.observation_size
    seen = np.random.default_rng(0).random((5, size), np.float32)
    network = sys.modules["my_networks"].ConvActor(size)
    weights = {k.removeprefix("torch.network."): v for k, v in stored.actor.weights.items()}
    network.load_state_dict({k: torch.tensor(v) for k, v in weights.items() if k != "onnx"})
    expected = network(torch.tensor(seen)).tanh().detach()
    np.testing.assert_allclose(stored.actor(seen), expected, atol=1e-5)
    assert cli("export", "--policy", "runs/001").returncode == 0
    exported = onnxruntime.InferenceSession("policy.onnx").run(["action"], {"observation": seen})
    np.testing.assert_allclose(exported[0], expected, atol=1e-5)

    Path("my_networks.py").unlink()
    code = (
        "import ddpg_nav, sys; ddpg_nav.load_policy('runs/001'); sys.exit('torch' in sys.modules)"
    )
    assert spawn("-c", code).wait(60) == 0


@pytest.mark.parametrize(
    ("key", "source", "message"),
    [
        ("reward", "def it(step):\n    return step.speed", "mine.py, line 2: return step.speed"),
        ("reward", "def it(step)\n    pass", "mine.py, line 1: def it(step)"),
        ("reward", "import nowhere", "mine.py, line 1: import nowhere"),
        (
            "reward",
            "import numpy\ndef it(s):\n    return numpy.stack([s.action, s.default])",
            "line 3",
        ),
        ("reward", "def it(step):\n    return 1.0", "shape () for 3 robots"),
        ("reward", "def it(step):\n    pass", "returned None"),
        ("reward", "def it(step):\n    return step.default * float('nan')", "NaN"),
        ("reward", "def it(s):\n    assert len(s.default) < 9\n    return s.default", "line 2"),
        ("reward", "other = 1", "defines no 'it'"),
        ("observation", "def it(view):\n    return view.goal[:, 0]", "(3, any size)"),
        ("actor", "def it(size):\n    return size", "torch.nn.Module"),
        ("actor", "import torch\ndef it(size):\n    return torch.nn.Linear(size, 3)", "(3, 2)"),
        ("critic", "import torch\ndef it(size):\n    return torch.nn.Linear(size, 1)", "TypeError"),
    ],
)
def test_a_mistake_shows_the_users_own_line_and_none_of_ours(cli, key, source, message):
    Path("mine.py").write_text(source)
    done = cli("train", "--set", f"parts.{key}=mine:it", *SHORT)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert f"parts.{key} = mine:it" in done.stderr
    assert "ddpg_nav/" not in done.stderr
    assert "site-packages" not in done.stderr


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("my_parts.py", "module:name"),
        ("absent:it", "no module absent"),
        ("json:it", "Rename json.py"),
    ],
)
def test_a_name_that_leads_nowhere_is_explained(cli, name, message):
    Path("json.py").write_text("it = 1")
    done = cli("train", "--set", f"parts.reward={name}")
    assert (done.returncode, message in done.stderr) == (2, True)


def test_a_class_an_instance_and_dwa_are_scored_like_any_policy(cli):
    Path("made.py").write_text("from my_policy import Beeline\nit = Beeline()")
    names = ("my_policy:Beeline", "made:it", "dwa")
    policies = [word for name in names for word in ("--policy", name)]
    done = cli("eval", *policies, "--episodes", 12, "--json")
    by_class, by_instance, dwa = (found["success_rate"] for found in json.loads(done.stdout))
    assert 0 < by_class == by_instance < 0.6 < dwa


def test_a_wrapped_policy_file_plays_exactly_as_the_file_does(cli):
    Path("wrapped.py").write_text("import ddpg_nav\nit = ddpg_nav.load_policy('burger')")
    both = ("--policy", "burger", "--policy", "wrapped:it")
    assert cli("eval", *both, "--episodes", 3, "--out", "e").returncode == 0
    paths_m = [float(row["path_m"]) for row in rows("e/episodes.csv")]
    assert len(paths_m) == 6
    assert paths_m[:3] == pytest.approx(paths_m[3:], abs=0.02)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("period = 0", "period = 0"),
        ("command = lambda *_: (float('nan'), 0)", "two finite numbers"),
        ("command = lambda *_: 1 / 0", "mine.py, line 3"),
    ],
)
def test_a_faulty_policy_object_is_named(cli, change, message):
    Path("mine.py").write_text(f"from my_policy import Beeline\nclass It(Beeline):\n    {change}")
    done = cli("eval", "--policy", "mine:It")
    assert (done.returncode, message in done.stderr) == (2, True)


@pytest.mark.parametrize("ending", ["KeyboardInterrupt", "ValueError"])
def test_an_evaluation_that_is_cut_short_keeps_the_episodes_that_ended(cli, ending):
    Path("quitter.py").write_text(
        "class Quitter:\n"
        "    period, goals = 0.2, 0\n"
        "    def reset(self): self.goals += 1\n"
        "    def command(self, scan, pose, velocity, goal):\n"
        f"        if self.goals > 3: raise {ending}\n"
        "        return 0.2, 0\n"
    )
    assert cli("eval", "--policy", "quitter:Quitter", "--episodes", 9, "--out", "e").returncode
    assert [row["episode"] for row in rows("e/episodes.csv")] == ["0", "1", "2"]


def test_make_policy_shows_an_agent_the_observations_of_its_environment():
    task, seen = {"settings": {"observation.sectors": 9, "observation.memory": False}}, []
    policy = ddpg_nav.make_policy(lambda each: seen.append(each) or np.array([1.0, 0.25]), **task)
    env = gymnasium.make("ddpg_nav/Navigate-v0", **task)
    observation, inner = env.reset(seed=0)[0], env.unwrapped._batch.navigation_env
    for _ in range(6):
        readings = inner.navigator.readings
        policy.command(
            readings.scan,
            readings.pose[0],
            readings.velocity[0],
            inner.navigator.goals.poses[0, :2],
        )
        np.testing.assert_allclose(seen[-1], observation, atol=1e-5)
        observation = env.step(np.array([1.0, 0.25]))[0]


def test_a_bag_replays_an_object_and_dwa(told, data):
    policies = ("--policy", "my_policy:Beeline", "--policy", "dwa")
    replays = told(data / "bags" / "tb3_lds02_lab07", *policies)["replays"]
    assert [replay["policy"] for replay in replays] == ["my_policy:Beeline", "dwa"]
    assert replays[0]["steps"] == replays[1]["steps"] > 50
    assert replays[0]["rms_difference"] != replays[1]["rms_difference"]
