"""A recurrent actor of the user's own: it learns to remember, and drives with a state."""

import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import QUICK, ROOT, rows, scan_of

import ddpg_nav
from ddpg_nav.agent.recurrent import SequenceReplay
from ddpg_nav.agent.torch_ddpg import TorchDdpg
from ddpg_nav.config.settings import AgentSettings
from ddpg_nav.policy.loading import read_policy

SHORT = ("--steps", 2560, "--world", "stage1", "--set", "episode.max_steps=10", *QUICK)
GRU = ("--set", "parts.actor=my_networks:GruActor")
KEEPS_ITS_STATE = """
import torch
class Actor(torch.nn.Module):
    def __init__(self, size):
        super().__init__()
        self.gru, self.state = torch.nn.GRUCell(size, 2), None
    def forward(self, observations):
        self.state = self.gru(observations, self.state).detach()
        return self.state
"""


@pytest.fixture(autouse=True)
def _examples(_in_a_scratch_folder):
    shutil.copy(ROOT / "examples" / "my_networks.py", ".")


def test_it_learns_to_act_on_a_cue_that_it_no_longer_sees():
    settings = AgentSettings(hidden=[32], batch_size=64, gamma=0.5, n_step=1, smoothness=0)
    agent = TorchDdpg(2, settings, 0, actor="my_networks:GruActor")
    replay, rng = SequenceReplay(2 + agent.state_size, settings), np.random.default_rng(0)

    def play(noise):
        """The cue shows in the first of four steps, and only the last step's turn is paid."""
        cues = rng.choice([-1, 1], 32)
        seen = np.float32(np.c_[cues, np.zeros((32, 1 + agent.state_size))])
        for step in range(4):
            actions = np.clip(agent.act(seen) + rng.normal(0, noise, (32, 2)), -1, 1)
            after = np.float32(np.c_[np.zeros(32), np.full(32, step == 2), agent.next_state(seen)])
            is_last = np.full(32, step == 3)
            replay.add(seen, actions, is_last * cues * actions[:, 1], after, is_last, is_last)
            seen = after
        return (cues * actions[:, 1]).mean()

    assert abs(play(0)) < 0.2
    for _ in range(40):
        play(0.6)
        agent.update(replay.sample(rng, 5))
    assert play(0) > 0.8


def test_it_trains_resumes_and_drives_with_a_state_that_reset_clears(cli):
    done = cli("train", *GRU, *SHORT)
    assert done.returncode == 0, done.stderr
    assert cli("train", "--resume", "runs/001", "--steps", 2816, *GRU).returncode == 0
    assert cli("train", "--policy", "runs/001", *GRU, *SHORT).returncode == 0
    policy = ddpg_nav.load_policy("runs/001")
    scan = scan_of(lambda bearings: 1.5 + np.sin(bearings))
    drives = []
    for _ in range(2):
        policy.reset()
        drives.append([policy.command(scan, (0, 0, 0), (0, 0), (2, 1)) for _ in range(4)])
    assert drives[0] == drives[1]

    # Its graph carries the state as the torch module does.
    stored = read_policy("runs/001")
    from my_networks import GruActor

    size = stored.layout.observation_size
    module = GruActor(size)
    weights = {k.removeprefix("torch.network."): v for k, v in stored.actor.weights.items()}
    module.load_state_dict({k: torch.tensor(v) for k, v in weights.items() if k != "onnx"})
    assert cli("export", "--policy", "runs/001").returncode == 0
    session = onnxruntime.InferenceSession("policy.onnx")
    navigator = policy._navigator
    act, state, seen = stored.actor.acting_on(navigator), torch.zeros(1, 32), torch.ones(1, size)
    actions = []
    for navigator.steps[0] in (1, 2, 3):
        inputs = {"observation": seen.numpy(), "state": state.numpy()}
        pre_tanh, state = (each.detach() for each in module(seen, state))
        actions.append(act(seen.numpy()))
        np.testing.assert_allclose(actions[-1], pre_tanh.tanh(), atol=1e-5)
        np.testing.assert_allclose(session.run(["next_state"], inputs)[0], state, atol=1e-5)
    assert not np.allclose(actions[0], actions[2], atol=1e-3)

    # An episode does not depend on what its robot played before it.
    scoring = ("eval", "--policy", "runs/001", "--set", "episode.max_steps=10")
    cli(*scoring, "--episodes", 66, "--out", "all")
    cli(*scoring, "--replay", 65, "--out", "one")
    after_others, alone = rows("all/episodes.csv")[65], rows("one/episodes.csv")[0]
    assert float(alone["return"]) == pytest.approx(float(after_others["return"]), abs=1e-4)


def test_an_actor_that_keeps_its_own_state_is_told_how_before_training(cli):
    Path("mine.py").write_text(KEEPS_ITS_STATE)
    done = cli("train", "--set", "parts.actor=mine:Actor", *SHORT)
    assert (done.returncode, "forward(observations, state)" in done.stderr) == (2, True)
    assert not Path("runs").exists()


def test_what_it_cannot_be_combined_with_is_refused(cli):
    done = cli("train", *GRU, "--set", "agent.priority=0.6")
    assert "cannot learn with agent.priority" in done.stderr
