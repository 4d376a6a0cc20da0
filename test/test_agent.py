from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from ddpg_nav.agent.agent import Batch
from ddpg_nav.agent.compiled_ddpg import CompiledDdpg
from ddpg_nav.agent.cuda_ddpg import CudaDdpg
from ddpg_nav.agent.exploration import Exploration, noise_level
from ddpg_nav.agent.prioritised_replay import PrioritisedReplay
from ddpg_nav.agent.replay import Replay
from ddpg_nav.agent.torch_ddpg import TorchDdpg
from ddpg_nav.config.settings import AgentSettings, NoiseSettings
from ddpg_nav.policy.policy import Actor

TD3 = {"twin_critics": True, "policy_delay": 2, "target_noise": 0.2}
ON_A_GPU = pytest.param(
    partial(CudaDdpg, device="cuda"),
    id="CudaDdpg",
    marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device"),
)


def sampled(steps, store=np.asarray, **settings):
    """`steps` are (reward, terminal, ended) of one robot, or None for a break."""
    replay = Replay(1, AgentSettings(gamma=0.5, n_step=3, **settings), store)
    for index, step in enumerate(steps):
        if step is None:
            replay.break_episodes()
        else:
            replay.add(
                np.array([[index]]),
                np.zeros((1, 2)),
                np.array(step[:1]),
                np.array([[index + 1]]),
                *np.array(step[1:], bool)[:, None],
            )
    replay.load_state_dict(replay.state_dict())
    batch = replay.sample(np.random.default_rng(0))
    columns = (
        batch.observations[:, 0],
        batch.returns,
        batch.next_observations[:, 0],
        batch.discounts,
    )
    return {int(first): tuple(rest) for first, *rest in np.stack(columns, 1).tolist()}


@pytest.mark.parametrize("store", [np.asarray, torch.as_tensor])
def test_returns_stop_at_an_episodes_end_and_only_a_timeout_bootstraps(store):
    found = sampled(
        [
            (1, 0, 0),
            (2, 0, 0),
            (4, 0, 0),
            (8, 1, 1),
            (1, 0, 0),
            (2, 0, 1),
            (5, 0, 0),
            None,
            (7, 0, 0),
        ],
        store,
    )
    assert found == {
        0: (3, 3, 0.125), 1: (6, 4, 0), 2: (8, 4, 0), 3: (8, 4, 0),
        4: (2, 6, 0.25), 5: (2, 6, 0.5), 6: (5, 7, 0.5), 8: (7, 9, 0.5),
    }  # fmt: skip


def test_a_full_ring_forgets_the_oldest_and_never_links_new_to_old():
    found = sampled([(1, 0, 0)] * 5_500, replay_size=5_000, batch_size=50_000)
    assert min(found) >= 500
    assert all(later == min(first + 3, 5_500) for first, (_, later, _) in found.items())


def bandit_batch(rng, rows=64, discount=0.0):
    """The best action is half of the observation."""
    observations, actions, later = rng.uniform(-1, 1, (3, rows, 2)).astype("f")
    rewards = -np.square(actions - observations / 2).sum(1)
    calm = np.linspace(0.5, 1, rows, dtype="f")
    return Batch(observations, actions, rewards, later, np.full(rows, discount, "f"), -later, calm)


def agent_of(kind, **settings):
    return kind(
        2, AgentSettings(batch_size=64, **{"smoothness": 0, "speed_smoothness": 0} | settings), 0
    )


@pytest.mark.parametrize("switches", [{}, TD3, {"layer_norm": False}])
def test_it_learns_the_best_action_and_numpy_runs_the_same_actor(switches):
    agent, rng = agent_of(CompiledDdpg, hidden=[48, 48], **switches), np.random.default_rng(0)
    for update in range(1000):
        agent.progress = update / 1000
        agent.update(bandit_batch(rng))
    observations, actor = bandit_batch(rng).observations, Actor(agent.actor_weights())
    assert np.abs(actor(observations) - observations / 2).mean() < 0.08
    np.testing.assert_allclose(actor(observations), agent.act(observations), atol=1e-3)


@pytest.mark.parametrize(
    "switches",
    [
        {},
        TD3,
        {"layer_norm": False},
        {"hidden": [7]},
        {"hidden": [9, 30, 5]},
        {"smoothness": 0.5},
        {"speed_smoothness": 0.3},
    ],
)
@pytest.mark.parametrize("weighted", ["", "importance", "cloning"])
@pytest.mark.parametrize("quick", [CompiledDdpg, ON_A_GPU])
def test_a_quick_update_is_torchs_also_across_a_checkpoint(quick, switches, weighted):
    batch, ends = bandit_batch(np.random.default_rng(0), 64 * 6, 0.9), []
    if weighted:
        batch = batch._replace(**{weighted: np.resize(np.float32([0, 1, 3]), 64 * 6)})
    for kind in (quick, TorchDdpg):
        first, agent = agent_of(kind, **switches), agent_of(kind, **switches)
        first.only_clones = weighted == "cloning"
        first.update(batch)
        agent.load_state_dict(first.state_dict())
        agent.progress = 0.5
        agent.update(batch)
        assert agent.updates == 12
        ends.append(
            [*map(np.ravel, agent.actor_weights().values()), agent.losses(), agent.td_errors()]
        )
    np.testing.assert_allclose(*map(np.concatenate, ends), atol=1e-4)


@pytest.mark.parametrize(("scale", "clones"), [(0, True), (1, False)])
def test_the_cloning_loss_gives_way_only_where_the_critic_knows_better(scale, clones):
    """The demonstrator always turns hard, which is worse unless every action is worth the same."""
    agent, rng = agent_of(CompiledDdpg, hidden=[48, 48]), np.random.default_rng(0)
    for update in range(1000):
        agent.progress = update / 1000
        batch = bandit_batch(rng)
        batch.actions[:16] = 0.9
        returns = 1 - scale * np.square(batch.actions).sum(1) + rng.normal(0, 0.1, 64)
        cloning = np.float32(np.arange(64) < 16) * 8
        agent.update(batch._replace(returns=returns.astype("f"), cloning=cloning))
    acted = agent.act(bandit_batch(rng).observations).mean()
    assert acted == pytest.approx(0.9 if clones else 0, abs=0.15)


def test_prioritised_replay_draws_by_td_error_and_its_weights_undo_that():
    errors = np.array([0.0, 1, 4, 9])
    agent = SimpleNamespace(progress=1.0)
    replay = PrioritisedReplay(agent, 1, AgentSettings(priority=0.5, batch_size=20_000, n_step=1))
    no, rng = np.zeros(4, bool), np.random.default_rng(0)
    replay.add(np.arange(4)[:, None], np.zeros((4, 2)), errors, np.zeros((4, 1)), no, no)
    first = replay.sample(rng)
    assert set(first.importance) == {1}
    agent.td_errors = lambda: -first.returns
    batch = replay.sample(rng)
    drawn = batch.observations[:, 0].astype(int)
    assert np.bincount(drawn) / 20_000 == pytest.approx([0, 1 / 6, 2 / 6, 3 / 6], abs=0.015)
    assert (np.bincount(drawn, batch.importance) / 20_000)[1:] == pytest.approx(
        [0.25] * 3, abs=0.03
    )

    restored = PrioritisedReplay(agent, 1, AgentSettings(priority=0.5, batch_size=20_000))
    restored.load_state_dict(replay.state_dict())
    restored.add(np.full((1, 1), 4), np.zeros((1, 2)), np.ones(1), np.zeros((1, 1)), no[:1], no[:1])
    assert (restored.sample(rng).observations == 4).mean() == pytest.approx(3 / 9, abs=0.015)


def test_the_smoothness_loss_steadies_the_turn_and_leaves_the_speed_alone():
    agent, rng = agent_of(CompiledDdpg, hidden=[48, 48], smoothness=2), np.random.default_rng(0)
    for update in range(600):
        agent.progress = update / 600
        agent.update(bandit_batch(rng))
    speed_spread, turn_spread = agent.act(bandit_batch(rng).observations).std(axis=0)
    assert turn_spread < 0.05 < 0.2 < speed_spread


@pytest.mark.parametrize("store", [np.asarray, torch.as_tensor])
def test_a_mirror_swaps_the_sides_of_every_other_transition(store):
    mirror = np.array([1, 0, 2]), np.array([1, 1, -1], "f")
    replay = Replay(3, AgentSettings(batch_size=2, smoothness=1), store, mirror)
    no = np.zeros(1, bool)
    replay.add(np.array([[1, 2, 3]]), np.array([[4, 5]]), np.ones(1), np.array([[6, 7, 8]]), no, no)
    batch = replay.sample(np.random.default_rng(0))
    assert batch.observations.tolist() == [[2, 1, -3], [1, 2, 3]]
    assert batch.actions.tolist() == [[4, -5], [4, 5]]
    assert batch.next_observations.tolist() == [[7, 6, -8], [6, 7, 8]]
    assert batch.following_observations.tolist() == batch.next_observations.tolist()


def test_nothing_of_an_update_or_the_replay_stays_behind_on_the_cpu():
    """torch's meta device computes nothing, but refuses to mix with the CPU as CUDA does."""
    settings, batch = AgentSettings(batch_size=64, **TD3), bandit_batch(np.random.default_rng(0))
    agent = TorchDdpg(2, settings, 0, "meta")
    replay = Replay(2, settings, agent.store)
    for _ in range(2):
        replay.add(*batch[:4], np.zeros(64, bool), np.zeros(64, bool))
    sampled = replay.sample(np.random.default_rng(0), 2)
    agent.update(sampled)
    assert {column.device.type for column in sampled if len(column)} == {"meta"}
    assert agent.updates == 2


def test_twin_critics_bootstrap_from_the_lower_value():
    agent = agent_of(TorchDdpg, **TD3)
    for critic, value in zip([*agent.critics, *agent.target_critics], (0, 0, 5, 3), strict=True):
        critic.layers.weight2.data.zero_()
        critic.layers.bias2.data.fill_(value)
    agent.update(
        bandit_batch(np.random.default_rng(0), discount=0.5)._replace(returns=np.ones(64, "f"))
    )
    assert agent.losses()[0] == 2 * 2.5**2


@pytest.mark.parametrize("kind", [CompiledDdpg, TorchDdpg])
def test_the_actor_waits_for_its_delay_and_for_a_new_critic(kind):
    agent, moved = agent_of(kind, policy_delay=2), []
    agent.actor_waits_until = 2
    for _ in range(6):
        before = agent.actor_weights()["bias2"]
        agent.update(bandit_batch(np.random.default_rng(0)))
        moved.append(not np.array_equal(before, agent.actor_weights()["bias2"]))
    assert moved == [False, False, False, True, False, True]


def test_noise_decays_after_the_warm_up_down_to_its_floor():
    settings = NoiseSettings(warmup_steps=100, start=0.8, floor=0.1, half_life_steps=50)
    assert [noise_level(settings, steps) for steps in (0, 100, 150, 9999)] == [0.8, 0.8, 0.4, 0.1]


@pytest.mark.parametrize(("kind", "correlation"), [("gaussian", 0), ("ou", 0.85)])
def test_each_noise_has_its_deviation_and_correlation(kind, correlation):
    exploration = Exploration(
        NoiseSettings(kind=kind, start=0.2, floor=0.2), 5000, np.random.default_rng(0)
    )
    *_, before, after = (exploration.perturb(np.zeros((5000, 2)), 0).ravel() for _ in range(40))
    assert after.std() == pytest.approx(0.2, abs=0.01)
    assert np.corrcoef(before, after)[0, 1] == pytest.approx(correlation, abs=0.03)


@pytest.mark.parametrize("added", [3000, 5040])
def test_the_favoured_steps_are_the_newest_and_are_drawn_more_often(added):
    replay = Replay(1, AgentSettings(replay_size=5000, n_step=1))
    for numbers in np.arange(added, dtype=np.float32).reshape(-1, 10):
        ended = np.ones(10, bool)
        replay.add(numbers[:, None], np.zeros((10, 2)), numbers, numbers[:, None], ended, ended)
    replay.favoured = 100
    drawn = replay.sample(np.random.default_rng(0), 200).returns
    newest = drawn[drawn >= added - 100]
    assert len(newest) / len(drawn) == pytest.approx(2000 / (len(replay) + 1900), abs=0.01)
    assert len(set(newest)) == 100
