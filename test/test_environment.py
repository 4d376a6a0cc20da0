import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import PLAIN_ACTION, layout_of

import ddpg_nav
from ddpg_nav.evaluation.scores import wilson_interval
from ddpg_nav.policy.loading import read_policy

ID = "ddpg_nav/Navigate-v0"


def play(env, act, seed=0):
    observation, _ = env.reset(seed=seed)
    rewards = []
    while True:
        observation, reward, terminated, truncated, info = env.step(act(observation))
        rewards.append(reward)
        if terminated or truncated:
            return rewards, terminated, truncated, info


def shipped_actor():
    return read_policy("burger").actor


@pytest.mark.parametrize(
    "options", [{}, {"world": "stage4", "robot": "turtlebot4"}, {"config": "sparse10"}]
)
def test_it_passes_gymnasiums_checks(options):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        check_env(gymnasium.make(ID, render_mode="rgb_array", **options).unwrapped)


def test_the_presets_lay_out_what_they_promise():
    assert gymnasium.make(ID, config="sparse10").observation_space.shape == (14,)
    assert gymnasium.make(ID, config="dense360").observation_space.shape == (367,)


def test_stable_baselines3_trains_on_it_unchanged():
    from stable_baselines3 import DDPG
    from stable_baselines3.common.env_checker import check_env as check_for_sb3

    env = gymnasium.make(ID, world="stage1", settings={"episode.max_steps": 30})
    check_for_sb3(env)
    model = DDPG("MlpPolicy", env, batch_size=16, seed=0, buffer_size=500)
    untrained = model.policy.parameters_to_vector()
    learned = model.learn(130).policy.parameters_to_vector()
    assert np.isfinite(learned).all()
    assert not np.allclose(learned, untrained, atol=1e-3)
    assert model.replay_buffer.timeouts.sum() > 0  # It tells a truncation from a termination.
    assert len(model.ep_success_buffer) >= 4


def test_a_timeout_truncates_at_80_s_and_a_collision_terminates():
    env = gymnasium.make(ID, world="clutter", settings=PLAIN_ACTION)
    rewards, terminated, truncated, info = play(env, lambda _: np.array([-1, 0]))
    assert (len(rewards), terminated, truncated, info["outcome"]) == (400, False, True, "timeout")
    rewards, terminated, truncated, info = play(env, lambda _: np.array([1, 0]))
    assert (terminated, truncated, info["outcome"]) == (True, False, "collision")
    assert rewards[-1] < -4


def test_straight_line_progress_adds_up_to_the_distance_gained():
    reward = {
        "progress": 500,
        "progress_along": "line",
        "arrival": 120,
        "time": 0,
        "proximity": 0,
        "steering": 0,
        "reverse": 0,
        "braking": 0,
        "off_path": 0,
    }
    env = gymnasium.make(ID, world="stage2", settings=layout_of("burger") | {"reward": reward})
    start_m = env.reset(seed=3)[1]["goal_distance_m"]
    rewards, _, _, info = play(env, shipped_actor(), seed=3)
    assert info["is_success"]
    assert 0.15 < info["goal_distance_m"] <= 0.2
    assert sum(rewards) == pytest.approx(500 * (start_m - info["goal_distance_m"]) + 120)


@pytest.mark.parametrize("chain", [True, False])
def test_an_arrival_can_draw_the_next_goal_without_moving_the_robot(chain):
    env = gymnasium.make(
        ID, world="stage2", settings=layout_of("burger") | {"episode.chain_goals": chain}
    )
    assert play(env, shipped_actor())[3]["is_success"]
    inner = env.unwrapped._batch.navigation_env
    arrived_at = inner.ground_truth.pose
    assert env.reset()[1]["goal_distance_m"] >= 1
    assert np.array_equal(inner.ground_truth.pose, arrived_at) == chain


def test_the_vector_env_resets_ended_robots_on_the_next_step():
    envs = gymnasium.make_vec(ID, num_envs=5, settings={"episode.max_steps": 2})
    envs = gymnasium.wrappers.vector.RecordEpisodeStatistics(envs)
    assert envs.reset(seed=1)[0] in envs.observation_space
    steps = [envs.step(np.tile([-1.0, 0.0], (5, 1))) for _ in range(5)]
    assert [step[3].all() for step in steps] == [False, True, False, False, True]
    assert not steps[2][1].any()
    assert steps[4][4]["episode"]["l"].tolist() == [2] * 5


def test_the_public_policy_gives_the_commands_that_it_gives_in_training():
    env = gymnasium.make(ID, world="stage4", split="validation", settings=layout_of("burger"))
    observation, _ = env.reset(seed=5)
    inner, policy, actor = (
        env.unwrapped._batch.navigation_env,
        ddpg_nav.load_policy("burger"),
        shipped_actor(),
    )
    for _ in range(20):
        readings, action = inner.navigator.readings, actor(observation)
        sent = readings.scan
        scan = ddpg_nav.Scan(
            sent.ranges[0].tolist(), sent.angle_min, sent.angle_increment, 0.12, 3.5
        )
        command = policy.command(
            scan, readings.pose[0], readings.velocity[0], inner.navigator.goals.poses[0, :2]
        )
        observation = env.step(action)[0]
        np.testing.assert_allclose(command, inner.navigator.commands[0], atol=1e-4)


def test_a_nan_action_is_refused():
    env = gymnasium.make(ID)
    env.reset(seed=0)
    with pytest.raises(ValueError, match="finite"):
        env.step(np.array([np.nan, 0]))


def test_the_confidence_interval_is_wilsons():
    from scipy.stats import binomtest

    for successes, trials in ((0, 10), (95, 100), (1000, 1000)):
        expected = binomtest(successes, trials).proportion_ci(method="wilson")
        assert wilson_interval(successes, trials) == pytest.approx(tuple(expected), abs=1e-6)


def test_proximity_that_looks_ahead_charges_for_rushing_at_a_wall_and_not_for_creeping():
    reward = {"progress": 0, "time": 0, "proximity": -5, "proximity_m": 0.01, "proximity_s": 2}
    settings = PLAIN_ACTION | {"reward": reward, "episode.max_steps": 2000}
    env = gymnasium.make(ID, world="stage1", settings=settings)
    charged_m = []
    for speed_mps in (0.22, 0.055):
        action = np.array([speed_mps / 0.11 - 1, 0])
        rewards, _, _, info = play(env, lambda _, action=action: action)
        assert info["outcome"] == "collision"
        charged_m.append(np.count_nonzero(rewards) * 0.2 * speed_mps)
    assert charged_m == pytest.approx([0.44, 0.11], rel=0.35)
