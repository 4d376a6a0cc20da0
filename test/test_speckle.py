"""False returns, thin posts, and the other faults of real lidars."""

from dataclasses import replace

import numpy as np
import pytest
import speckle
from helpers import navigator_of
from scenes import scene_of
from stand_in import FastLink

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import NO_FAULTS, Settings, Split
from ddpg_nav.env.termination import Outcome
from ddpg_nav.navigator.goals import Goals
from ddpg_nav.perception.obstacles import NearbyObstacles
from ddpg_nav.perception.speckle import SpeckleFilter
from ddpg_nav.safety.guard import State
from ddpg_nav.sim import lidar_faults
from ddpg_nav.sim.simulator import BuiltinSimulator
from ddpg_nav.sim.stand_in import StandIn
from ddpg_nav.sim.world_summary import true_scan

COURIER = load_robot("courier")
WALLS = [(3, 0, 0, 0.1, 6), (-3, 0, 0, 0.1, 6), (0, 3, 0, 6, 0.1), (0, -3, 0, 6, 0.1)]
ONLY = np.zeros(1, int)


def mended(mend, scene, x_m=0.0, stamp=None, **beams):
    """The ranges that the filter makes of a scan in which some beams, such as b7, were changed."""
    pose = np.array([x_m, 0, 0])
    scan = true_scan(scene, COURIER, pose)
    ranges = np.ravel(scan.ranges).copy()
    ranges[[int(name[1:]) for name in beams]] = list(beams.values())
    return mend(replace(scan, ranges=ranges, stamp=stamp), ONLY, pose[None]).ranges


@pytest.mark.parametrize("seed", range(5))
def test_false_returns_are_taken_out_and_the_walls_stay(seed):
    mend, rng, scene = SpeckleFilter(COURIER.lidar), np.random.default_rng(seed), scene_of(WALLS)
    true = np.ravel(true_scan(scene, COURIER, np.zeros(3)).ranges)
    for _ in range(10):
        beams = np.arange(4) * 90 + rng.integers(80)
        false = {f"b{beam}": rng.uniform(0.15, 1.4) for beam in beams}
        ranges = mended(mend, scene, **false)
        assert np.isnan(ranges[beams]).all()
        np.testing.assert_array_equal(np.delete(ranges, beams), np.delete(true, beams))


def test_a_thing_that_narrows_to_one_beam_stays():
    mend, scene = SpeckleFilter(COURIER.lidar), scene_of(WALLS)
    mended(mend, scene, **{f"b{beam}": 0.4 for beam in range(90, 100)})
    for _ in range(5):
        assert mended(mend, scene, b91=0.39)[91] == pytest.approx(0.39)


def test_the_tip_of_a_post_stays_when_the_next_scan_shows_nothing_else_of_it():
    mend, scene = SpeckleFilter(COURIER.lidar), scene_of(WALLS)
    post = {f"b{beam}": 0.77 for beam in range(17, 24)}
    mended(mend, scene, **post | {"b20": 0.7})
    assert mended(mend, scene, b20=0.7)[20] == pytest.approx(0.7)


def test_a_wall_that_is_seen_at_a_slant_is_whole_in_the_first_scan():
    scene = scene_of([(0, 0.4, 0, 3.6, 0.1), (1.8, 0, 0, 0.1, 2), (-1.8, 0, 0, 0.1, 2)])
    coarse = COURIER.model_copy(update={"lidar": COURIER.lidar.model_copy(update={"beams": 180})})
    scan = true_scan(scene, coarse, np.zeros(3))
    assert not np.isnan(SpeckleFilter(coarse.lidar)(scan, ONLY, np.zeros((1, 3))).ranges).any()


def test_a_near_thing_in_every_second_beam_is_kept_as_merged_lidars_show_it():
    mend, scene, beams = SpeckleFilter(COURIER.lidar), scene_of(WALLS), range(100, 110, 2)
    for _ in range(3):
        ranges = mended(mend, scene, **{f"b{beam}": 0.7 for beam in beams})
    assert ranges[beams].tolist() == pytest.approx([0.7] * len(beams))


@pytest.mark.parametrize("is_measured", [True, False])
def test_a_return_that_was_only_put_back_is_in_the_way_but_is_no_contact(is_measured):
    obstacles, post = NearbyObstacles(COURIER), (COURIER.nose_m + 0.03, 0, 0.004)
    for x_m in (0, 0, 0, 0, 0.025, 0.025):
        pose, posts = np.array([x_m, 0, 0]), [post] if is_measured or not x_m else []
        scan = true_scan(scene_of(WALLS, posts), COURIER, pose)
        ranges = np.ravel(scan.ranges).astype(float)
        ranges[5] = np.nan  # A beam near the post is lost.
        obstacles.add(replace(scan, ranges=ranges), pose)
    assert obstacles.footprint.gaps(obstacles.points(pose)).min() < 0.01
    assert (obstacles.clearance_m(pose) == 0) == is_measured


def test_false_returns_that_happen_to_agree_beside_the_body_are_no_contact():
    mend, scene = SpeckleFilter(COURIER.lidar), scene_of(WALLS)
    scans = [mended(mend, scene, **{f"b{beam}": 0.31}) for beam in (40, 44, 42)]
    scans += [mended(mend, scene), mended(mend, scene, b114=0.31, b116=0.33)]
    assert np.nanmin(scans) > 2


def test_a_false_return_just_before_a_near_wall_does_not_narrow_the_way():
    mend, scene = SpeckleFilter(COURIER.lidar), scene_of([*WALLS, (0, 0.45, 0, 2, 0.1)])
    assert mended(mend, scene, b90=0.34)[90] == pytest.approx(0.4, abs=0.02)


def test_a_near_return_that_the_next_scan_sees_past_is_not_put_back():
    mend, post = SpeckleFilter(COURIER.lidar), scene_of(WALLS, [(0.38, 0, 0.01)])
    assert [mended(mend, post)[0] for _ in range(4)][-1] == pytest.approx(0.37, abs=0.005)
    assert mended(mend, scene_of(WALLS))[0] == pytest.approx(2.95)


def test_a_near_post_is_not_taken_for_a_false_return_after_its_beams_were_lost():
    mend, post = SpeckleFilter(COURIER.lidar), scene_of(WALLS, [(0.38, 0, 0.01)])
    for _ in range(4):
        mended(mend, post)
    mended(mend, post, b359=np.inf, b0=np.inf, b1=np.inf)
    assert mended(mend, post, b359=np.inf, b1=np.inf)[0] == pytest.approx(0.37, abs=0.005)


def test_a_false_return_in_front_of_a_near_post_does_not_hide_it():
    mend, post = SpeckleFilter(COURIER.lidar), scene_of(WALLS, [(0.38, 0, 0.01)])
    for _ in range(4):
        mended(mend, post)
    ranges = mended(mend, post, b359=np.inf, b0=0.2, b1=np.inf)
    assert np.nanmin(ranges) == pytest.approx(0.37, abs=0.005)


def test_a_near_post_is_put_back_when_the_beams_around_it_are_lost():
    mend, post = SpeckleFilter(COURIER.lidar), scene_of(WALLS, [(0.38, 0, 0.01)])
    for _ in range(4):
        mended(mend, post)
    # In a turn, the lost beams are not quite where the post is expected.
    after = [mended(mend, scene_of(WALLS), b8=np.inf, b9=np.inf).min() for _ in range(3)]
    assert after == pytest.approx([0.37, 0.37, 2.95], abs=0.005)


@pytest.mark.parametrize("x_m", [0.55, 0.6])
def test_a_fast_robot_does_not_set_off_into_a_post_that_it_has_yet_to_confirm(x_m):
    simulator, navigator = BuiltinSimulator(COURIER, NO_FAULTS, 0.2, 1), navigator_of(COURIER)
    scene = scene_of(WALLS, [(x_m, 0, 0.004)])  # Only one beam meets it.
    simulator.place(0, scene, np.zeros(3), 0.0, 0)
    for _ in range(10):
        navigator.observe(simulator.readings(), Goals.at((2.5, 0)))
        simulator.drive(navigator.command(np.array([[1.0, 0]])))
        assert navigator.poses[0, 0] < x_m - COURIER.radius_m - 0.02


def test_a_scan_that_comes_again_does_not_confirm_itself():
    mend = SpeckleFilter(COURIER.lidar)
    assert np.isnan([mended(mend, scene_of(WALLS), 0, 5.0, b0=0.8)[0] for _ in range(5)]).all()


def test_a_post_of_2_cm_is_kept_while_its_beam_is_lost_and_goes_when_it_does():
    mend, scene = SpeckleFilter(COURIER.lidar), scene_of(WALLS, [(1.3, 0, 0.01)])
    for x_m in (0.0, 0.1, 0.2):
        ranges = mended(mend, scene, x_m)
    assert ranges[0] == pytest.approx(1.09, abs=0.005)
    assert mended(mend, scene, 0.3, b0=np.inf)[0] == pytest.approx(0.99, abs=0.005)
    after = [mended(mend, scene_of(WALLS), 0.3)[0] for _ in range(3)]
    assert after[-1] == pytest.approx(2.65)


@pytest.mark.parametrize("seed", range(3))
def test_the_guard_drives_through_speckle_and_stops_for_a_post_of_2_cm(seed):
    robot = load_robot("turtlebot4")
    scene = scene_of(WALLS, [(2, 0.05, 0.01)])
    stand_in = StandIn(robot, "", scene, np.zeros(3), seed, {"speckle": 4})
    link = FastLink(stand_in, robot, Settings())
    link.hold((0.3, 0), 5)
    assert stand_in.travelled_m > 1.25
    assert State.BLOCKED not in link.states
    link.hold((0.3, 0), 5)
    assert 0 < stand_in.least_clearance_m < 0.1


def test_speckle_costs_a_policy_little_time():
    runs = [speckle.bare("turtlebot4", false, 30, Split.VALIDATION) for false in (0, 4)]
    times_s = [np.median([each.time_s for each in run]) for run in runs]
    assert times_s[1] < 1.1 * times_s[0]
    assert Outcome.COLLISION not in [each.outcome for each in runs[1]]


def test_each_fault_does_what_its_name_says():
    def after(fault, *arguments):
        ranges = np.where(np.arange(360) < 100, 1.0, 2.0).astype(np.float32)
        fault(ranges, *arguments)
        return ranges

    assert (after(lidar_faults.skew, 0.1 * 2 * np.pi) == 1).sum() == pytest.approx(107, abs=1)
    mixed = after(lidar_faults.mix_edges, 3, 1.0)
    assert np.flatnonzero(mixed % 1).tolist() == [100]
    runs = [np.isinf(after(lidar_faults.lose_run, seed, 10.0)) for seed in range(50)]
    assert max(map(np.sum, runs)) == 9
    assert all(np.count_nonzero(np.diff(run)) <= 2 for run in runs)
    false = [after(lidar_faults.add_false_returns, seed, 2.5, 0.1, 9.0) % 1 for seed in range(400)]
    assert np.count_nonzero(false) / 400 == pytest.approx(2.5, abs=0.1)


@pytest.mark.parametrize("fault", ["lost_run_deg", "false_returns", "mixed_pixels", "sweep_s"])
def test_the_simulator_has_each_fault_by_default(fault):
    def scans(faults):
        simulator = BuiltinSimulator(COURIER, faults, 0.2, 8)
        for index in range(8):
            simulator.place(index, scene_of(WALLS, [(2, 1, 0.3)]), np.zeros(3), 0.0, index)
        simulator.drive(np.tile((0, 2.0), (8, 1)))
        return simulator.readings().scan.ranges

    alone = NO_FAULTS.model_copy(update={fault: getattr(Settings().randomise, fault)})
    assert (scans(alone) != scans(NO_FAULTS)).any()
