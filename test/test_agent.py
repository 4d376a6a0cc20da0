import copy

import numpy as np
import pytest
import torch
from ddpg_nav.agent.adam import Adam
from ddpg_nav.agent.ddpg import Ddpg

from ddpg_nav.agent.exploration import Exploration, noise_level
from ddpg_nav.agent.replay import Batch, Replay
from ddpg_nav.config.settings import AgentSettings, NoiseSettings
from ddpg_nav.policy.policy import Actor

TD3 = {"twin_critics": True, "policy_delay": 2, "target_noise": 0.2}


def sampled(steps, **settings):
    """`steps` are (reward, terminal, ended) of one robot, or None for a break."""
    replay = Replay(1, AgentSettings(gamma=0.5, n_step=3, **settings))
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
    batch = replay.sample(np.random.default_rng(0))
    columns = (
        batch.observations[:, 0],
        batch.returns,
        batch.later_observations[:, 0],
        batch.discounts,
    )
    return {int(first): tuple(rest) for first, *rest in torch.stack(columns, 1).tolist()}


def test_returns_stop_at_an_episodes_end_and_only_a_timeout_bootstraps():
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
        ]
    )
    assert found == {
        0: (3, 3, 0.125), 1: (6, 4, 0), 2: (8, 4, 0), 3: (8, 4, 0),
        4: (2, 6, 0.25), 5: (2, 6, 0.5), 6: (5, 7, 0.5), 8: (7, 9, 0.5),
    }  # fmt: skip


def test_a_full_ring_forgets_the_oldest_and_never_links_new_to_old():
    found = sampled([(1, 0, 0)] * 5_500, replay_size=5_000, batch_size=50_000)
    assert min(found) >= 500
    assert all(later == min(first + 3, 5_500) for first, (_, later, _) in found.items())


def test_our_adam_takes_the_steps_of_torchs():
    ours = torch.nn.Linear(4, 3)
    theirs, inputs = copy.deepcopy(ours), torch.randn(8, 4)
    optimiser, reference = (
        Adam(ours.parameters(), 0.01),
        torch.optim.Adam(theirs.parameters(), 0.01),
    )
    for _ in range(20):
        optimiser.minimise(ours(inputs).square().mean())
        reference.zero_grad()
        theirs(inputs).square().mean().backward()
        reference.step()
    torch.testing.assert_close(ours.weight, theirs.weight)


def bandit_batch(generator):
    """The best action is half of the observation."""
    observations, actions = torch.rand(2, 64, 2, generator=generator) * 2 - 1
    rewards = -(actions - observations / 2).square().sum(1)
    return Batch(observations, actions, rewards, observations, torch.zeros(64))


@pytest.mark.parametrize("switches", [{}, TD3, {"layer_norm": False}])
def test_it_learns_the_best_action_and_numpy_runs_the_same_actor(switches):
    torch.set_num_threads(1)
    agent = Ddpg(2, AgentSettings(hidden=[48, 48], actor_lr=1e-3, critic_lr=3e-3, **switches), 0)
    generator = torch.Generator().manual_seed(0)
    for update in range(700):
        agent.anneal(update / 700)
        agent.update(bandit_batch(generator))
    observations = bandit_batch(generator).observations.numpy()
    assert np.abs(agent.act(observations) - observations / 2).mean() < 0.08
    np.testing.assert_allclose(
        Actor(agent.actor.export_weights())(observations), agent.act(observations), atol=1e-5
    )


def test_twin_critics_bootstrap_from_the_lower_value():
    agent = Ddpg(2, AgentSettings(**TD3), 0)
    for critic, value in zip(agent.target_critics, (5.0, 3.0), strict=True):
        critic.weight2.zero_()
        critic.bias2.fill_(value)
    batch = bandit_batch(torch.Generator())._replace(
        returns=torch.ones(64), discounts=torch.full((64,), 0.5)
    )
    assert agent.target_values(batch).tolist() == [2.5] * 64


def test_the_actor_waits_for_its_delay_and_for_a_new_critic():
    agent, moved = Ddpg(2, AgentSettings(policy_delay=2), 0), []
    agent.actor_waits_until = 2
    for _ in range(6):
        before = agent.actor.bias2.clone()
        agent.update(bandit_batch(torch.Generator()))
        moved.append(not torch.equal(before, agent.actor.bias2))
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
