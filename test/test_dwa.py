import pytest
from helpers import BODIES

from ddpg_nav.config.robot import SHIPPED_ROBOTS, Response, load_robot, save_robot
from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.evaluation.scores import Score
from ddpg_nav.policy.drivers import open_driver
from ddpg_nav.sim.backend import BUILTIN
from ddpg_nav.worlds.catalogue import checked_worlds


def score_of(robot, episodes):
    driver = open_driver("dwa")
    settings, robot = driver.adopt(load_settings("", {"world": "clutter", "robot": str(robot)}))
    with BUILTIN.open(EnvConfig(settings, robot, checked_worlds(settings, robot))) as make_env:
        env = make_env(Split.VALIDATION, min(episodes, 32), 0)
        return Score.of(play_episodes(driver.acting_on(env.navigator), env, episodes))


def test_dwa_is_as_good_as_when_it_was_tuned():
    """A change to code that it shares with us must not quietly weaken it."""
    score = score_of("burger", 96)
    assert score.success_rate > 0.8
    assert score.collision_rate == 0


@pytest.mark.parametrize("robot", [*SHIPPED_ROBOTS[1:], *sorted(BODIES.glob("*.yaml"))], ids=str)
def test_dwa_drives_every_shipped_body(robot):
    score = score_of(robot, 8)
    assert (score.success_rate >= 0.5, score.collision_rate) == (True, 0)


@pytest.mark.parametrize(
    "changes",
    [
        {"linear_accel_mps2": 0.25, "angular_accel_radps2": 0.5},
        {"linear_decel_mps2": 0.15},
        {"max_angular_radps": 0.28},
        {"max_linear_mps": 0.08},
        {"max_reverse_mps": 0.0, "response": Response(dead_band_mps=0.3, dead_band_radps=0.5)},
        {"response": Response(delay_s=0.4)},
    ],
    ids=str,
)
def test_dwa_drives_a_robot_that_responds_slowly(tmp_path, changes):
    cart = load_robot(str(BODIES / "cart.yaml"))
    save_robot(cart.model_copy(update=changes), tmp_path / "slow.yaml")
    score = score_of(tmp_path / "slow.yaml", 8)
    assert (score.success_rate >= 0.5, score.collision_rate) == (True, 0)


def test_the_stop_check_allows_for_the_commands_that_a_late_base_has_yet_to_follow(tmp_path):
    cart = load_robot(str(BODIES / "cart.yaml"))
    save_robot(cart.model_copy(update={"response": Response(delay_s=0.4)}), tmp_path / "late.yaml")
    assert score_of(tmp_path / "late.yaml", 32).collision_rate == 0
