"""The top speeds close to people, and at corners and doors."""

import numpy as np
import pytest
from meetings import COURIER, meeting, walker
from scenes import scene_of

from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.navigator.caution import CORNER_MPS, speeds_at_corners, speeds_near_people
from ddpg_nav.perception.pooling import Pooling
from ddpg_nav.sim.world_summary import true_scan

ROOM = [(0, 5, 0, 20, 0.1), (0, -5, 0, 20, 0.1), (10, 0, 0, 0.1, 10), (-10, 0, 0, 0.1, 10)]
CORRIDOR = [(0, 1, 0, 20, 0.1), (0, -1, 0, 20, 0.1)]


def near(place, velocity, sign=1):
    person = np.array([[(place, velocity, 0.3)]], complex)
    return speeds_near_people(person, np.array([sign]), np.array([sign * 0.5]), 0.3, 1.0)[0]


def at_corners(boxes, lost=()):
    images = Pooling(COURIER).images(true_scan(scene_of(boxes), COURIER, np.zeros(3)))
    images[0, list(lost)] = 1e4
    return speeds_at_corners(images, 0.3)[0]


def test_it_closes_the_more_slowly_the_nearer_someone_is():
    speeds_mps = [near(ahead_m, 0.2j) for ahead_m in (2.7, 1.8, 1.3, 0.7)]
    assert speeds_mps[0] > 1 > speeds_mps[1] > speeds_mps[2] > speeds_mps[3] > 0.1


def test_only_someone_on_the_side_that_it_drives_to_counts():
    assert near(-0.9, -0.2) == near(0.9, 0.2, sign=-1) == np.inf
    assert near(-0.9, 0.2j, sign=-1) == near(0.9, 0.2j) < 0.3


def test_it_keeps_its_speed_to_dodge_someone_who_would_walk_into_it():
    assert near(1.5, -1) == np.inf
    assert near(1.5 + 0.9j, -1) < 1


@pytest.mark.parametrize(("ahead_m", "mps"), [(5, -0.5), (3, 0)])
def test_it_passes_close_to_anyone_only_slowly_whatever_its_driver_asks(ahead_m, mps):
    def speed_as_they_meet(aside_m):
        env, ahead = meeting(1.0, walker((ahead_m, aside_m), (mps, 0)), **{"action.brake": True})
        seen = []

        def note():
            apart_m = env.ground_truth.people[0, 0, 0] - env.ground_truth.pose[0, 0]
            seen.append((abs(apart_m - 0.3), env.navigator.velocities[0, 0]))

        play_episodes(ahead, env, 1, on_step=note)
        return min(seen)[1]

    assert speed_as_they_meet(1.0) < 0.7 < 0.95 < speed_as_they_meet(3.0)


@pytest.mark.parametrize("side", [1, -1])
def test_it_slows_for_the_end_of_a_wall_on_either_side(side):
    def wall_to(end_m):
        return [*ROOM, (end_m - 4, 0.7 * side, 0, 8, 0.1)]

    assert at_corners(wall_to(0.8)) == CORNER_MPS < at_corners(wall_to(1.7)) < 1
    assert at_corners(wall_to(-1)) > 1


def test_it_slows_for_no_plain_corridor_no_lost_beams_and_no_furniture():
    assert at_corners([*ROOM, *CORRIDOR]) > 1
    assert at_corners([*ROOM, *CORRIDOR], lost=range(90, 95)) > 1
    assert at_corners([*ROOM, (0.8, 0.7, 0, 0.8, 0.4)]) > 1
