"""Robots that are no TurtleBot, from their recipe to the guard and Gazebo."""

import json

import numpy as np
import pytest
from helpers import BODIES, CART_POLICY, QUICK, ROOT, example_body
from scenes import scene_of
from stand_in import FastLink, guarded_goals

from ddpg_nav.config.defaults import robot_defaults
from ddpg_nav.config.files import flatten
from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.gymnasium_env import NavigateEnv
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.env.sb3_env import make_sb3_env
from ddpg_nav.env.termination import Outcome
from ddpg_nav.navigator.backing import Backing
from ddpg_nav.navigator.observation import block_sizes
from ddpg_nav.perception.range_image import BINS, draw
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.safety.guard import State
from ddpg_nav.sim.backend import make_builtin_env
from ddpg_nav.sim.stand_in import StandIn
from ddpg_nav.training.learner import Learner
from ddpg_nav.training.new_run import new_run
from ddpg_nav.training.transfer import transferred
from ddpg_nav.util.frames import to_local
from ddpg_nav.worlds.catalogue import checked_worlds

CART = example_body("cart")


def score(cli, *arguments):
    done = cli("eval", "--json", *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("world", ["door", "bay"])
def test_the_cart_takes_the_door_and_leaves_the_bay(cli, world):
    result = score(cli, "--policy", CART_POLICY, "--world", world, "--episodes", 12)
    assert result["success_rate"] > 0.9
    assert result["clearance_m"] < 0.15  # So it has really been in there.


@pytest.mark.gazebo
@pytest.mark.parametrize("world", ["door", "bay"])
def test_the_cart_does_both_in_gazebo(cli, world):
    result = score(
        cli, "--policy", CART_POLICY, "--world", world, "--episodes", 2, "--sim", "gazebo"
    )
    assert result["success_rate"] == 1
    assert result["clearance_m"] < 0.15


@pytest.mark.parametrize("world", ["door", "bay"])
def test_the_cart_does_both_behind_the_guard(world):
    ((result, link, _),) = guarded_goals(
        CART_POLICY, "", [0], Split.VALIDATION, world, localised=True
    )
    assert result.outcome == Outcome.ARRIVAL
    assert 0 < link.stand_in.least_clearance_m < 0.15


def test_the_guard_lets_no_policy_reverse_onto_ground_that_the_robot_has_not_seen():
    room = scene_of([(0, 3, 0, 8, 0.1), (0, -3, 0, 8, 0.1), (4, 0, 0, 0.1, 6), (-4, 0, 0, 0.1, 6)])
    stand_in = StandIn(CART, "", room, np.zeros(3), 0)
    link = FastLink(stand_in, CART, load_settings())
    link.hold((-0.3, 0), 3)
    assert link.verdict()[:2] == (State.BLOCKED, "it has not seen the ground beside or behind it")
    assert stand_in.travelled_m == 0
    start = link.monitor.pose
    link.hold((0.5, 0), 3)
    link.hold((-0.3, 0), 12)
    assert -0.05 < to_local(start, link.monitor.pose)[0] < 0.3


def test_the_recipe_scales_with_the_body():
    large, small = (
        robot_defaults(example_body("corner_lidars")),
        robot_defaults(example_body("small_disc")),
    )
    assert large["observation.max_range_m"] > 2 * small["observation.max_range_m"]
    darting = example_body("small_disc").model_copy(update={"max_linear_mps": 1.0})
    assert robot_defaults(darting)["action.period_s"] == 0.1 < small["action.period_s"]
    assert large["reward.progress"] < small["reward.progress"]


def test_the_plain_defaults_are_a_burgers(burger):
    plain, own = flatten(load_settings().model_dump()), robot_defaults(burger)
    assert {key for key in own if own[key] != plain[key]} == {"action.max_angular_radps"}


def test_a_transferred_policy_acts_as_before_on_what_both_observations_hold():
    source = read_policy(ROOT / "test/release/e2046cc/tracks.npz")
    settings = load_settings("", {"robot": str(BODIES / "cart.yaml"), "policy": str(source.path)})
    settings, _, _ = new_run(settings)
    moved = transferred(source, settings, CART)
    assert block_sizes(moved.layout.observation)["sectors"] == 72

    old = np.random.default_rng(0).uniform(-1, 1, (20, source.layout.observation_size))
    sectors, danger, rest = np.split(old, [36, 73], axis=1)
    new = np.hstack([np.repeat(sectors, 2, axis=1), danger, np.ones((20, 6)), rest])
    np.testing.assert_allclose(moved.actor(new), source.actor(old), atol=1e-5)


def test_training_starts_from_another_robots_policy(cli):
    other = BODIES / "rear_axle.yaml"
    refused = cli("eval", "--policy", CART_POLICY, "--robot", other)
    assert f"ddpg-nav train --policy {CART_POLICY} --robot {other}" in refused.stderr

    few = ["--world", "door", "--steps", 256, "--set", "train.robots=8", *QUICK]
    done = cli("train", "--policy", CART_POLICY, "--robot", other, "--out", "run", *few)
    assert done.returncode == 0, done.stderr
    started, source = read_policy("run"), read_policy(CART_POLICY)
    assert started.trained_for == "rear_axle"
    assert started.layout.observation.max_range_m > source.layout.observation.max_range_m
    for name, weights in source.actor.weights.items():  # The actor still waits for its critic.
        np.testing.assert_allclose(started.actor.weights[name], weights, atol=1e-6)

    # The critic and the replay of a run are those of its own robot.
    done = cli("train", "--policy", "run", "--robot", BODIES / "cart.yaml", "--out", "back", *few)
    assert "waits 2,000 updates for its new critic" in done.stderr


def test_beside_a_door_post_it_drives_straight_until_it_has_room_to_turn():
    image = np.full(BINS, np.inf, np.float32)
    draw(image, np.array([0.05 - 0.285j]))
    linear, angular = Backing(CART, 1, 0.2).command(image, lambda moves: moves)
    assert (abs(linear), angular) == (0.08, 0)


def test_driving_into_a_bay_is_learned_as_an_arrival_though_the_episode_goes_on():
    policy = read_policy(CART_POLICY)
    settings, robot = policy.adopt(load_settings("", {"world": "bay", "agent.mirror": False}))
    env = make_builtin_env(
        EnvConfig(settings, robot, checked_worlds(settings, robot)), Split.TRAIN, 1, 0
    )
    learner = Learner(settings.changed({"noise.start": 0.0, "noise.floor": 0.0}), robot)
    learner.agent.adopt_actor(policy.actor.weights)
    learner.acts_at_random = False
    (episode,) = next(filter(None, learner.experience(env)))
    steps = learner.replay.state_dict()
    via, goal = np.flatnonzero(steps["terminal"])
    assert (0 < via < goal, goal) == (True, len(steps["reward"]) - 1)
    assert steps["reward"][via] > settings.reward.arrival - 1
    assert episode.result.terms["arrival"] == 2 * settings.reward.arrival
    to_via = steps["reward"][: via + 1] @ settings.agent.gamma ** np.arange(via + 1)
    assert episode.discounted_return == pytest.approx(to_via, rel=1e-4)


def test_stable_baselines_ends_a_return_at_the_via_and_gymnasium_tells_of_it():
    actor = read_policy(CART_POLICY).actor
    options = {"robot": BODIES / "cart.yaml", "world": "bay"}
    env, ends = make_sb3_env(1, **options), []
    env.seed(0)
    observations = env.reset()
    while not any(ends):
        observations, _, done, (info,) = env.step(actor(observations))
        ends += [info] * int(done[0])
    assert [info.get("is_success") for info in ends] == [None, True]

    env, at_vias = NavigateEnv(**options), []
    observation, info = env.reset(seed=0)
    while info["outcome"] == "running":
        observation, *_, info = env.step(actor(observation[None])[0])
        at_vias.append(info["at_via"])
    assert (sum(at_vias), at_vias[-1]) == (1, False)
