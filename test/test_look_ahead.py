"""The look-ahead, which corrects an actor that would meet someone."""

import numpy as np
import people
import pytest
from meetings import COURIER, meeting, walker

from ddpg_nav.config.limits import VelocityLimits
from ddpg_nav.config.settings import ActionSettings, Split, load_settings
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.navigator.contact_risk import contact_costs
from ddpg_nav.navigator.look_ahead import LookAhead, Scene
from ddpg_nav.perception.range_image import BINS, DIRECTIONS
from ddpg_nav.policy.drivers import open_driver

LIMITS = VelocityLimits.of(COURIER, ActionSettings())


def corrected(walkers, still=None):
    """The commands of robots at full speed, each with one walker's place and velocity."""
    count, ahead = len(walkers), np.tile([1.0, 0.0], (len(walkers), 1))
    still = np.full((count, BINS), np.inf, np.float32) if still is None else still
    movers = np.array([[(*each, 0.3)] for each in walkers], complex)
    way = np.zeros(count), np.full(count, 2.4 + 0j), np.full(count, 9.0)
    return LookAhead(COURIER, LIMITS, count, 0.2)(
        Scene(ahead, ahead, *way, np.zeros(count, bool), still, movers), np.arange(count)
    )


@pytest.mark.parametrize(("acts", "outcome"), [(False, Outcome.COLLISION), (True, Outcome.ARRIVAL)])
def test_it_leads_a_heedless_actor_round_someone_who_walks_at_it(acts, outcome):
    env, _ = meeting(1.0, walker((6, 0), (-1, 0)), **{"drive.look_ahead": acts})

    def to_the_goal(_):
        x, y, yaw = env.navigator.poses[0]
        return np.array([[1.0, np.arctan2(-y, 5 - x) - yaw]])

    assert play_episodes(to_the_goal, env, 1)[0].outcome == outcome


@pytest.mark.parametrize("other", [(3 + 4j, -1), (-2, -1), (2, -0.2)])
def test_it_leaves_the_command_alone_unless_a_walker_will_come_near(other):
    assert corrected([other]).tolist() == [[1, 0]]


def test_a_robot_that_is_told_to_stand_stands():
    env, stand = meeting(0.0, walker((3, 0), (-1, 0)), **{"drive.look_ahead": True})
    assert play_episodes(stand, env, 1)[0].path_m == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("side", [1, -1])
def test_it_passes_on_the_side_that_has_no_wall(side):
    across = side * DIRECTIONS.imag
    wall = np.where(across > 0, 0.5 / across, np.inf).astype(np.float32)
    assert side * corrected([(2.5, -1)], wall[None])[0, 1] < 0


def risk_of_standing(*people):
    places = np.zeros((14, 1, 1), complex)
    times_s = 0.3 * np.arange(1, 15)[:, None, None]
    rows = np.array([[(*each, 0.3) for each in people]], complex)
    return contact_costs(places, places, places == 0, times_s, rows, np.ones(1), 0.3)[0, 0]


def test_the_risk_falls_with_the_gap_alike_on_both_sides_and_however_fast_someone_passes():
    for mps in (0.8, 1.3, 2.5):
        left, right = (
            [risk_of_standing((mps + side * aside_m, -mps)) for aside_m in (0, 0.4, 0.7, 1, 2)]
            for side in (1j, -1j)
        )
        assert left == pytest.approx(right)
        assert (np.diff(left) < 0).all()
        assert left[-1] < 0.01 * left[0]


def test_it_is_riskier_to_graze_two_people_than_to_stand_in_the_way_of_one():
    assert risk_of_standing((1 + 0.4j, -1), (1 - 0.4j, -1)) > risk_of_standing((1, -1))


def test_each_robot_of_a_batch_gets_what_it_would_alone_and_within_the_limits():
    rng = np.random.default_rng(0)
    walkers = rng.uniform(-1, 1, (80, 2, 2)) @ (1, 1j) * (2.5, 1.2)
    still = rng.uniform(0.3, 9, (80, 1)).astype(np.float32).repeat(BINS, axis=1)
    commands = corrected(walkers, still)
    alone = [corrected([each], image[None])[0] for each, image in zip(walkers, still, strict=True)]
    np.testing.assert_allclose(commands, alone, atol=1e-6)
    np.testing.assert_allclose(LIMITS.bound(commands), commands, atol=1e-6)
    assert (commands != (1, 0)).any(axis=1).sum() > 10


def test_it_serves_our_policies_outside_training_and_no_peer():
    ours, _ = open_driver("courier").adopt(load_settings())
    assert ours.looks_ahead
    assert not ours.for_training().looks_ahead
    for peer in ("dwa", "mppi", "predictive"):
        assert not open_driver(peer).adopt(load_settings())[0].looks_ahead


def test_with_it_the_courier_gets_past_more_people_and_steers_less():
    task = {"world": "encounters"}
    alone, helped = (
        people.score("courier", task | {"drive.look_ahead": acts}, Split.VALIDATION, 270)
        for acts in (False, True)
    )
    assert helped["success_rate"] > alone["success_rate"] + 0.03
    assert helped["turn_accel_radps2"] < 0.8 * alone["turn_accel_radps2"]
