"""The figures of a safety case, and what an own reward is told of people."""

import json
import math
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, rows, write_map
from meetings import COURIER, meeting, walker
from rig import REAL, Rig

from ddpg_nav.env.episode import EpisodeResult
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.evaluation.scores import safety_figures
from ddpg_nav.sim.stand_in import StandIn
from ddpg_nav.util.frames import pose_in
from ddpg_nav.worlds.catalogue import load_world

BODY_M = COURIER.radius_m + 0.25  # Between the middles of the robot and a person who touch.


def played(*arguments, **changes):
    env, act = meeting(*arguments, **changes)
    (result,) = play_episodes(act, env, 1)
    return result


def test_a_contact_has_its_speed_and_its_owner():
    drove = played(0.6, walker((3, 0), (0, 0)))
    assert (drove.is_own_contact, drove.moving_gap_m, drove.cut_share) == (True, 0, 0)
    assert drove.contact_mps == pytest.approx(0.6, abs=0.01)
    stood = played(0.0, walker((3, 0), (-1, 0)))
    assert not stood.is_own_contact
    assert (stood.contact_mps, stood.moving_gap_m) == pytest.approx((0, 3))

    figures = safety_figures([drove, stood])
    per_km = 1000 / drove.path_m
    assert figures["contacts_per_km"] == pytest.approx(2 * per_km)
    assert figures["drove_into_per_km"] == figures["walked_into_per_km"] == pytest.approx(per_km)
    assert (figures["contact_mps"], figures["rest_error_m"]) == (drove.contact_mps, None)


def test_an_arrival_has_the_gap_that_it_left_and_its_error_at_rest():
    result = played(0.6, walker((3, 1), (0, 0)))
    assert (result.outcome, result.contact_mps) == (Outcome.ARRIVAL, None)
    assert result.moving_gap_m == pytest.approx(1 - BODY_M, abs=0.01)
    assert 0 < result.rest_error_m == result.goal_distance_m < 0.3


def test_the_share_of_commands_that_the_stop_check_cut():
    """It drives for 2 s, and is then held in front of someone until it gives up."""
    result = played(1.0, walker((3, 0), (0, 0)), **{"action.brake": True})
    assert result.outcome == Outcome.TIMEOUT
    assert 0.5 < result.cut_share < 1 - 1.5 / result.time_s


def test_results_of_the_first_release_have_only_the_figures_that_they_can_tell():
    old = map(EpisodeResult.from_row, rows(ROOT / "test/release/evaluation/episodes.csv"))
    known = {key for key, value in safety_figures(list(old)).items() if value is not None}
    assert known == {"distance_km", "contacts_per_km"}
    assert safety_figures([])["contacts_per_km"] is None


@pytest.mark.parametrize(("speed_mps", "fault"), [(0.5, "drove_into"), (0.0, "walked_into")])
def test_an_own_reward_is_told_of_people(speed_mps, fault):
    Path("mine.py").write_text(
        "steps = []\ndef keep(step):\n    steps.append(step)\n    return step.default\n"
    )
    people = walker((0, 6), (0, 1)), walker((4, 0), (-1, 0))
    played(speed_mps, *people, **{"parts.reward": "mine:keep"})
    import mine

    *_, before, last = mine.steps
    (gaps_m,), (closing_mps,) = before.person_gaps_m, before.closing_mps
    assert 0 < gaps_m[0] < 0.2 * (1 + speed_mps) < 6 < gaps_m[1] < 12 < gaps_m[2:].min()
    assert closing_mps[0] == pytest.approx(1 + speed_mps, abs=0.01)
    assert closing_mps[1] < -0.9
    assert not closing_mps[2:].any()
    for name in ("drove_into", "walked_into"):
        assert (getattr(before, name)[0], getattr(last, name)[0]) == (False, name == fault)


def room(yaw=0.0):
    cells = np.pad(np.full((116, 116), 254), 2)
    return write_map(cells, origin=[-3, -3, yaw])


def test_the_stand_ins_map_ignores_the_yaw_of_its_origin_as_a_localiser_does():
    scene = load_world(str(room(math.pi / 2)), COURIER).floor(None).scene
    stand_in = StandIn(COURIER, "", scene, (-5, -2, math.pi / 2))
    assert pose_in(stand_in.map_origin, stand_in.odometry) == pytest.approx((-2, -1, 0))


@pytest.mark.ros
def test_the_stand_in_needs_no_localiser_and_tells_of_its_people(spawn):
    scene = load_world(str(room()), COURIER).floor(None).scene
    with ExitStack() as stack:
        rig = Rig(
            stack, spawn, robot="courier", lidar="", scene=scene, people=walker((1, 1.2), (0, 0))
        )
        rig.launch(*REAL, "--robot", "courier", "--map", room(), "--episodes", 2, "--out", "out")
        rig.says("Ready.").send((2, 0), frame="map").says("Arrived")
        assert math.dist(rig.stand_in.true_pose[:2], (2, 0)) < 0.25
        rig.forget_log().send((-2, 0), frame="map").says("Goal 1")
        rig.stand_in.carry_to(np.array([1, 1.2 - BODY_M + 0.03, 0]))
        assert rig.status() == 0
    arrived, touched = rows("out/episodes.csv")
    assert 0.1 < float(arrived["moving_gap_m"]) < 1.2
    assert (touched["outcome"], touched["person_contact"]) == ("collision", "drove_into")
    assert json.loads(Path("out/summary.json").read_text())["drove_into_rate"] == 0.5
    assert "arrived in 1 and drove into a person in 1" in Path("out/report.html").read_text()
