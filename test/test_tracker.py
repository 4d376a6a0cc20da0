"""What the tracker makes of moving things, and what the policy and the costmap are shown of them."""

from dataclasses import replace

import numpy as np
import pytest
import real_scans
import standing
from helpers import CART_POLICY, navigator_of
from scenes import scene_of
from stand_in import FastLink, StandIn

from ddpg_nav import load_policy
from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import (
    NO_FAULTS,
    ObservationSettings,
    RandomiseSettings,
    Settings,
    Split,
)
from ddpg_nav.env.termination import Outcome
from ddpg_nav.navigator.goals import Goals
from ddpg_nav.navigator.observation import mirror_of
from ddpg_nav.perception.detections import DETECTION, detect
from ddpg_nav.perception.legs import cutouts, legs_in
from ddpg_nav.perception.range_image import BINS
from ddpg_nav.perception.standing import has_two_legs
from ddpg_nav.perception.tracker import MOVING_S, tracks_of
from ddpg_nav.sim.simulator import BuiltinSimulator
from ddpg_nav.sim.world_summary import true_scan
from ddpg_nav.worlds.people.tracks import COLUMNS, HEADING, NOBODY, RADIUS, Tracks, X, Y
from ddpg_nav.worlds.scene import BOTH

COURIER = load_robot("courier")
TRACKS = ObservationSettings(tracks=True, motion_steps=0)
DANGER = slice(72, 109)
ROOM = [(0, 4, 0, 16, 0.1), (0, -4, 0, 16, 0.1), (-2, 2.5, 0.5, 0.6, 0.1)]
PILLARS = [(-1.5, -2, 0.2), (1, 3, 0.06), (3, -3, 0.15)]


def walker(start, velocity, radius_m=0.25):
    """Points are complex numbers. Its orbit is so wide that it is a line."""
    centre = start + 1j * velocity * 1000
    return (start.real, start.imag, radius_m, BOTH, centre.real, centre.imag, 0.001)


def watch(scene, commands, settings=TRACKS, late_s=0.0, goal=(6, 0)):
    """Returns the navigator after these commands, and its last observation."""
    faults = NO_FAULTS.model_copy(update={"scan_delay_s": late_s})
    simulator = BuiltinSimulator(COURIER, faults, 0.2, 1)
    simulator._fault_bounds = simulator._fault_bounds[[1, 1]]  # Just that late, rather than a draw.
    navigator = navigator_of(COURIER, **dict(settings))
    simulator.place(0, scene, np.zeros(3), 0.0, 4)
    for command in commands:
        navigator.observe(simulator.readings(), Goals.at(goal))
        navigator.previous_action[:] = command
        simulator.drive(np.array([command], float))
    return navigator, navigator.observe(simulator.readings(), Goals.at(goal))[0]


def moving(navigator):
    tracker = navigator.perception.tracker
    tracks = tracker.tracks[0, : tracker.counts[0]]
    return tracks[tracks["still_s"] < MOVING_S]


def test_two_legs_are_one_detection_and_a_wall_is_none():
    scene = scene_of([(2.5, 0, 0, 0.1, 6)], [(1.5, -0.15, 0.06), (1.6, 0.15, 0.06), (-2, 1, 0.3)])
    perception, found = navigator_of(COURIER, **dict(TRACKS)).perception, np.zeros(BINS, DETECTION)
    _, (image,) = perception.pooling(true_scan(scene, COURIER, np.zeros(3)))
    found = found[: detect(image, 7.0, found)]
    whole = np.sort(found[~found["is_occluded"]], order="is_legs")
    np.testing.assert_allclose(whole["centre"], [-2 + 1j, 1.55], atol=0.06)
    assert whole["is_legs"].tolist() == [False, True]


def test_the_far_returns_of_a_corridors_walls_are_seldom_taken_for_walkers():
    rng, with_tracks = np.random.default_rng(0), []
    for half_m in np.linspace(0.5, 1.2, 8):
        simulator = BuiltinSimulator(COURIER, RandomiseSettings(), 0.2, 1)
        navigator = navigator_of(COURIER)
        walls = [(0, side * half_m, 0, 60, 0.1) for side in (-1, 1)]
        simulator.place(0, scene_of(walls), np.zeros(3), 0.0, rng.integers(999))
        for _ in range(25):
            navigator.observe(simulator.readings(), Goals.at((9, 0)))
            simulator.drive(np.array([[0.9, 0]]))
            with_tracks.append(len(navigator.tracks_of(0)) > 0)
    assert np.mean(with_tracks) < 0.2


def test_something_slow_that_passes_a_pillar_is_not_taken_for_its_other_leg():
    scene = scene_of([], [(1.2, 0.35, 0.1)], [walker(0.8 - 0.05j, 0.08 + 0j, 0.1)])
    navigator, _ = watch(scene, [(0, 0)] * 25)
    tracks = navigator.perception.tracker.tracks[0, : navigator.perception.tracker.counts[0]]
    mover, pillar = tracks[np.argsort(tracks["position"].imag)]
    assert (mover["position"], pillar["position"]) == pytest.approx(
        (1.2 - 0.05j, 1.2 + 0.35j), abs=0.04
    )
    assert (mover["velocity"], pillar["velocity"]) == pytest.approx((0.08, 0), abs=0.02)


@pytest.mark.parametrize("seed", range(8))
def test_a_walkers_velocity_is_found_from_a_robot_that_drives_and_turns(seed):
    rng = np.random.default_rng(seed)
    velocity = rng.uniform(0.5, 1.8) * np.exp(2j * np.pi * rng.random())
    end = 3.5 + 0j
    scene = scene_of(ROOM, PILLARS, [walker(end - 1.6 * velocity, velocity)])
    (track,) = moving(watch(scene, [(0.2, 0.3)] * 8)[0])
    assert track["is_person"]
    assert abs(track["position"] - end) < 0.15
    assert abs(track["velocity"] - velocity) < 0.25


@pytest.mark.parametrize("late_s", [0.0, 0.08, 0.14])
def test_the_scans_delay_is_found_so_that_weaving_moves_nothing(late_s):
    weaving = [(0.3, np.sin(step / 1.5)) for step in range(25)]
    navigator, observation = watch(scene_of(ROOM, PILLARS), weaving, late_s=late_s)
    assert navigator.perception.tracker.delay_s[0] == pytest.approx(late_s, abs=0.025)
    assert not observation[DANGER].any()


@pytest.mark.parametrize("lidar", ["", "lds01", "lds02", "rplidar"])
def test_on_a_robot_a_walker_is_reported_where_they_are_and_not_where_a_late_scan_saw_them(lidar):
    start, velocity = 2 - 3j, 1.4j
    stand_in = StandIn(COURIER, lidar, scene_of(ROOM, [], [walker(start, velocity)]), (0, 0, 0))
    link, navigator, errors = FastLink(stand_in, COURIER, Settings()), navigator_of(COURIER), []
    link.hold((0, 0), 0.4)
    for step in range(18):
        link.hold((0, np.sin(step / 1.5)), 0.2)  # Turns show how much of the age is left.
        navigator.observe(link.monitor.readings(), Goals.at((6, 0)))
        places, velocities, _ = navigator.people[0].T
        places = places[np.abs(velocities) > 1] * np.exp(1j * stand_in.true_pose[2])
        errors.extend(places - start - velocity * stand_in.elapsed_s)
    assert np.abs(np.mean(errors[-8:])) < 0.1


@pytest.mark.parametrize("radius_m", [0.08, 0.1])
def test_something_small_that_keeps_moving_slowly_is_not_given_a_walkers_radius(radius_m):
    scene = scene_of(ROOM, [], [walker(1.5 - 1j, 0.28j, radius_m)])
    radii_m = [watch(scene, [(0, 0)] * steps)[0].tracks_of(0)[0, 4] for steps in range(15, 25)]
    assert max(radii_m) < 0.15


def test_the_turn_of_something_slow_is_found():
    circling = (1.5, -0.6, 0.15, BOTH, 1.5, 0, 0.4)
    (track,) = moving(watch(scene_of([], [], [circling]), [(0, 0)] * 40)[0])
    assert (track["is_person"], track["turn_radps"]) == (False, pytest.approx(0.4, abs=0.15))


def test_only_the_manoeuvres_that_meet_a_walker_are_dangerous():
    crossing = walker(1.5 - 3.4j, 1j)  # It is 1.8 s from the robot's way when last seen.
    danger = watch(scene_of([], [], [crossing]), [(0, 0)] * 8)[1][DANGER]
    ahead, left, behind, rest = danger[[0, 6, 12, 36]]
    assert ahead > 0.6
    assert max(left, behind, rest) < 0.1


def test_a_wall_makes_fleeing_towards_it_as_dangerous_as_standing():
    oncoming = walker(4 + 0j, -1 + 0j)
    free = watch(scene_of([], [], [oncoming]), [(0, 0)] * 8)[1][DANGER]
    walled = watch(scene_of([(0, 0.45, 0, 8, 0.1)], [], [oncoming]), [(0, 0)] * 8)[1][DANGER]
    assert free[6] < 0.2 < 0.5 < walled[6]
    assert walled[18] == pytest.approx(free[18], abs=0.1)


def test_a_walker_leaves_no_ghosts_in_the_costmap_and_bends_no_sub_goal():
    scene = scene_of([], [], [walker(2 - 2.4j, 1j)])
    navigator, _ = watch(scene, [(0, 0)] * 12)
    assert not navigator.planner.costmap.obstacles.any()
    assert abs(navigator.subgoals[0, 1]) < 0.1
    beside_a_pillar, _ = watch(scene_of([], [(2, 0, 0.25)]), [(0, 0)] * 12)
    assert beside_a_pillar.planner.costmap.obstacles.any()


@pytest.mark.parametrize(
    "changes",
    [
        {"tracks": True, "motion_steps": 0},
        {"motion_steps": 4, "sectors": 9, "history": 2, "goal": "polar", "velocity": False},
        {"sectors": 10, "field_of_view_deg": 183, "previous_action": False},
    ],
)
def test_the_mirror_image_of_an_observation_is_that_of_the_mirrored_world(changes):
    settings, seen = ObservationSettings(memory=False, **changes), []
    for side in (1, -1):
        mover = walker(complex(1.3, side * 0.9), complex(-0.1, -side * 0.25))
        scene = scene_of([], [(0.9, -side * 1.1, 0.2)], [mover])
        seen.append(watch(scene, [(0.1, side * 0.2)] * 10, settings, goal=(2, side))[1])
    order, signs = mirror_of(settings)
    assert np.abs(seen[0] - seen[1]).max() > 0.5
    np.testing.assert_allclose(seen[0][order] * signs, seen[1], atol=0.2)


def walking(start, velocity, until_s=np.inf):
    """Returns one person on two legs, who stands from `until_s` on."""
    times_s = np.arange(-1, 12, 0.1)
    places = start + velocity * np.minimum(times_s, until_s)
    samples = np.zeros((len(times_s), 1, COLUMNS), np.float32)
    samples[:, 0, X], samples[:, 0, Y] = places.real, places.imag
    samples[:, 0, RADIUS], samples[:, 0, HEADING] = 0.25, np.angle(velocity)
    return Tracks(samples, -1.0, 0.1)


def tracks_after(steps, scene, people=NOBODY, faults=NO_FAULTS, command=(0, 0), seed=0):
    """Returns what `policy.tracks()` gave in each step."""
    simulator, policy = BuiltinSimulator(COURIER, faults, 0.2, 1), load_policy("courier")
    simulator.place(0, scene, np.zeros(3), 0.0, seed, people)
    found = []
    for _ in range(steps):
        readings = simulator.readings()
        scan = replace(readings.scan, ranges=readings.scan.ranges[0])
        policy.command(scan, readings.pose[0], readings.velocity[0], (9, 0))
        found.append(policy.tracks())
        simulator.drive(np.array([command], float))
    return found


def test_someone_who_walks_away_through_a_door_is_tracked():
    door = [(1, side * 1.7, 0, 0.1, 3) for side in (-1, 1)]
    found = tracks_after(15, scene_of([*ROOM, *door]), walking(1.5 + 0j, 1 + 0j))
    assert all(len(tracks) == 1 for tracks in found[4:])
    assert found[-1][0] == pytest.approx([4.3, 0, 1, 0, 0.3], abs=0.25)


@pytest.mark.parametrize(
    ("start", "velocity"), [(2.5 - 2j, 1.2j), (5 + 0.5j, -1.2), (4 - 2j, -1 + 1j)]
)
def test_a_track_follows_a_walkers_middle_and_not_their_swinging_legs(start, velocity):
    rows = np.array(
        [each[0] for each in tracks_after(18, scene_of(ROOM), walking(start, velocity))[6:]]
    )
    errors_mps = np.abs(rows[:, 2:4] @ (1, 1j) - velocity)
    assert errors_mps.mean() < 0.08


@pytest.mark.parametrize("velocity", [-1.2 + 0j, 1.2j, -0.8 - 0.8j])
def test_someone_who_sets_off_is_a_walker_within_three_scans(velocity):
    walker = walking(2 - 3 * velocity, velocity)
    walker.samples[:40] = walker.samples[40]  # They stand for the first three seconds.
    (row,) = tracks_after(19, scene_of(ROOM), walker)[-1]
    assert abs(row[2:4] @ (1, 1j) - velocity) < 0.35
    assert row[4] == 0.3


def test_someone_who_stops_keeps_a_persons_room():
    found = tracks_after(50, scene_of(ROOM), walking(2 - 2j, 1j, until_s=2.5))
    assert found[-1] == pytest.approx(np.array([[2, 0.5, 0, 0, 0.3]]), abs=0.12)


def test_chair_legs_that_a_lidar_keeps_losing_are_seldom_taken_for_people():
    legs = [(x, y, 0.015) for x in (1, 1.4, 2.2, 2.6) for y in (0.7, 1.1, -0.8, -1.2)]
    faults = NO_FAULTS.model_copy(update={"dropout": 0.5, "range_noise_m": 0.02})
    drives = [tracks_after(50, scene_of(ROOM, legs), NOBODY, faults, (0.2, 0), k) for k in range(8)]
    assert np.mean([(tracks[:, 4] >= 0.3).any() for drive in drives for tracks in drive]) < 0.15


def test_tracks_outlast_a_via_and_a_jump_is_no_new_goal():
    navigator, _ = watch(scene_of(ROOM, [], [walker(2 - 2j, 1j)]), [(0, 0)] * 6)
    readings = navigator.readings
    navigator.observe(readings, replace(Goals.at((5, 1)), is_new=np.ones(1, bool)))
    assert (navigator.steps[0], len(navigator.tracks_of(0))) == (1, 1)
    navigator.observe(replace(readings, pose=readings.pose + (5, 0, 0)), Goals.at((9, 1)))
    assert (navigator.steps[0], len(navigator.tracks_of(0))) == (2, 0)


def test_on_real_scans_it_finds_legs_and_leaves_fixed_things_where_they_are(data):
    found = np.concatenate([real_scans.legs_found(data / name) for name in real_scans.LEG_BAGS])
    assert found.mean() >= 0.9
    for name in real_scans.ROBOT_BAGS:
        assert real_scans.fixed_things_moved(data / name).mean() <= 0.05


def stands_at(place, heading_rad):
    rows = np.zeros((2, 1, COLUMNS), np.float32)
    rows[:, 0, [X, Y, HEADING, RADIUS]] = place.real, place.imag, heading_rad, 0.3
    return Tracks(rows, 0.0, 1e9)


def after_watching(scene, people=NOBODY, scans=10):
    simulator, navigator = BuiltinSimulator(COURIER, NO_FAULTS, 0.2, 1), navigator_of(COURIER)
    simulator.place(0, scene, np.zeros(3), 0.0, 4, people)
    for _ in range(scans):
        navigator.observe(simulator.readings(), Goals.at((6, 0)))
        simulator.drive(np.array([[0.3, 0]]))
    return navigator


@pytest.mark.parametrize("heading_rad", [0.0, 0.5, np.pi])
def test_someone_who_has_never_moved_gets_a_persons_room(heading_rad):
    navigator = after_watching(scene_of(ROOM), stands_at(1.8 + 0j, heading_rad))
    assert navigator.tracks_of(0).tolist() == [pytest.approx([1.8, 0, 0, 0, 0.3], abs=0.1)]
    assert navigator.surroundings[0, BINS // 2] < 1.8 - navigator.poses[0, 0] - 0.29


@pytest.mark.parametrize("heading_rad", [1.3, np.pi / 2, -1.7])
def test_someone_whose_one_leg_hides_the_other_gets_it_too(heading_rad):
    navigator = after_watching(scene_of(ROOM), stands_at(1.8 + 0j, heading_rad))
    assert navigator.surroundings[0, BINS // 2] < 1.8 - navigator.poses[0, 0] - 0.29


@pytest.mark.parametrize("heading_rad", np.linspace(0.6, 1.5, 10))
def test_someone_whose_legs_overlap_gets_it_within_three_scans(heading_rad):
    navigator = after_watching(scene_of(ROOM), stands_at(1.5 + 0j, heading_rad), scans=3)
    assert navigator.surroundings[0, BINS // 2] < 1.5 - navigator.poses[0, 0] - 0.29


@pytest.mark.parametrize("heading_rad", [0.0, 0.5, 2.5])
def test_someone_who_holds_the_robot_up_keeps_their_room(heading_rad):
    simulator, navigator = BuiltinSimulator(COURIER, NO_FAULTS, 0.2, 1), navigator_of(COURIER)
    simulator.place(0, scene_of(ROOM), np.zeros(3), 0.0, 4, stands_at(0.75 + 0j, heading_rad))
    for _ in range(60):
        navigator.observe(simulator.readings(), Goals.at((6, 0)))
    assert navigator.surroundings[0, BINS // 2] < 0.75 - 0.29


def test_two_false_returns_in_a_row_are_no_walker_and_three_leave_none_behind():
    simulator, navigator = BuiltinSimulator(COURIER, NO_FAULTS, 0.2, 1), navigator_of(COURIER)
    simulator.place(0, scene_of([(0, 6, 0, 12, 0.1)]), np.zeros(3), 0.0, 0)
    counts = []
    for false_m in [0] * 6 + [4.0, 3.8, 3.6, 0]:
        readings = simulator.readings()
        readings.scan.ranges[0, 90] = false_m or readings.scan.ranges[0, 90]
        navigator.observe(readings, Goals.at((6, 0)))
        simulator.drive(np.zeros((1, 2)))
        counts.append(len(navigator.tracks_of(0)))
    assert counts[-3:] == [0, 1, 0]


def test_the_end_of_a_wall_that_looks_like_one_leg_gets_no_room():
    navigator = after_watching(scene_of([*ROOM, (2.2, 0.1, 0.25, 0.8, 0.08)]))
    assert navigator.surroundings[0, BINS // 2 - 3 : BINS // 2 + 3].min() > 1.1


def test_a_pillar_of_a_legs_size_keeps_only_a_shoulders_room_once_it_holds_the_robot_up():
    simulator, navigator = BuiltinSimulator(COURIER, NO_FAULTS, 0.2, 1), navigator_of(COURIER)
    simulator.place(0, scene_of(ROOM, [(1, 0, 0.06)]), np.zeros(3), 0.0, 4)
    ranges_m = []
    for _ in range(20):
        navigator.observe(simulator.readings(), Goals.at((6, 0)))
        ranges_m.append(navigator.surroundings[0, BINS // 2])
    assert (ranges_m[5], ranges_m[-1]) == pytest.approx((0.6, 0.73), abs=0.04)


@pytest.mark.parametrize("radius_m", [0.06, 0.1])
def test_a_pillar_that_has_lost_a_persons_room_is_neared_only_slowly(radius_m):
    simulator, navigator = BuiltinSimulator(COURIER, NO_FAULTS, 0.2, 1), navigator_of(COURIER)
    simulator.place(0, scene_of(ROOM, [(1.3, 0.3, radius_m)]), np.zeros(3), 0.0, 4)
    for _ in range(20):
        navigator.observe(simulator.readings(), Goals.at((6, 0)))
        commands = navigator.command(np.array([[1.0, 0]]))
    assert 0.2 < commands[0, 0] < 0.35
    assert len(navigator.tracks_of(0)) == 0


@pytest.mark.parametrize(
    ("kind", "outcome"), [("side-on", Outcome.TIMEOUT), ("pillar", Outcome.ARRIVAL)]
)
@pytest.mark.parametrize("robot", ["burger", "turtlebot4"])
def test_in_a_passage_it_waits_for_someone_side_on_and_passes_a_pillar(robot, kind, outcome):
    results, _ = standing.cross(robot, kind, 20, Split.VALIDATION)
    assert [result.outcome for result in results].count(outcome) >= 17


CART_MISSES = pytest.mark.xfail(
    reason="The cart swerves too little, and often sees a hidden second leg too late.", strict=True
)


@pytest.mark.parametrize(
    ("robot", "kind"),
    [
        *((robot, kind) for robot in ("burger", "turtlebot4") for kind in ("turned", "doorway")),
        pytest.param(CART_POLICY, "doorway", id="cart-doorway"),
        pytest.param(CART_POLICY, "turned", id="cart-turned", marks=CART_MISSES),
    ],
)
def test_it_waits_for_someone_who_blocks_the_way_whichever_way_they_face(robot, kind):
    results, _ = standing.cross(robot, kind, 40, Split.VALIDATION)
    assert [result.outcome for result in results].count(Outcome.TIMEOUT) >= 38


def legs_counted(scene, people=NOBODY):
    """Returns how many legs show at the spot 1 m ahead."""
    simulator = BuiltinSimulator(COURIER, NO_FAULTS, 0.2, 1)
    simulator.place(0, scene, np.zeros(3), 0.0, 4, people)
    inputs = cutouts(simulator.readings().scan, COURIER.lidar, np.array([0]), np.array([1 + 0j]))
    return legs_in(inputs[0])


@pytest.mark.parametrize(("heading_rad", "legs"), [(0, 2), (0.6, 2), (1.1, 2), (np.pi / 2, 1)])
def test_two_legs_are_counted_unless_one_hides_the_other(heading_rad, legs):
    assert legs_counted(scene_of(ROOM), stands_at(1 + 0j, heading_rad)) == legs


@pytest.mark.parametrize("radius_m", [0.04, 0.06, 0.1, 0.12])
def test_a_pillar_of_any_thickness_counts_as_one_leg(radius_m):
    assert legs_counted(scene_of(ROOM, [(1, 0, radius_m)])) == 1


def test_a_pillar_makes_no_pair_with_the_end_of_a_wall_or_with_a_box():
    assert legs_counted(scene_of([*ROOM, (1.1, 0.1, 0, 0.05, 0.3)], [(1, -0.15, 0.06)])) == 0
    assert legs_counted(scene_of([*ROOM, (1, 0.65, 0, 0.1, 1)], [(1, -0.05, 0.06)])) == 0
    assert legs_counted(scene_of(ROOM, [(1, -0.05, 0.06), (1, 0.19, 0.06)])) == 2


@pytest.mark.parametrize(("others", "is_someone"), [(0, True), (3, True), (8, False)])
def test_a_pair_is_taken_for_chance_only_among_many_pillars(others, is_someone):
    places = 1.5 * np.exp(1j * (1.2 + 0.55 * np.arange(others)))
    scene = scene_of(ROOM, [(place.real, place.imag, 0.09) for place in places])
    simulator, navigator = BuiltinSimulator(COURIER, NO_FAULTS, 0.2, 1), navigator_of(COURIER)
    simulator.place(0, scene, np.zeros(3), 0.0, 4, stands_at(1 + 0j, 1.0))
    for _ in range(10):
        navigator.observe(simulator.readings(), Goals.at((6, 0)))
    assert any(map(has_two_legs, tracks_of(navigator.perception.tracker, 0))) == is_someone


@pytest.mark.parametrize("turn_rad", [0.0, 0.4, 0.8])
def test_a_chair_and_a_pillar_are_nobody(turn_rad):
    legs = 1.8 + 0.3 * np.exp(1j * (turn_rad + np.pi / 2 * np.arange(4)))
    scene = scene_of(ROOM, [*((leg.real, leg.imag, 0.015) for leg in legs), (1, 1, 0.15)])
    assert len(after_watching(scene).tracks_of(0)) == 0


@pytest.mark.parametrize("count", [3, 4, 5])
@pytest.mark.parametrize("turn_rad", [np.pi / 4, 1.2, np.pi / 2])
def test_a_row_of_posts_that_is_seen_from_its_side_is_nobody(count, turn_rad):
    row = 2 + 0.212 * (np.arange(count) - (count - 1) / 2) * np.exp(1j * turn_rad)
    scene = scene_of(ROOM, [(post.real, post.imag, 0.075) for post in row])
    assert len(after_watching(scene).tracks_of(0)) == 0


@pytest.mark.parametrize("radius_m", [0.1, 0.11])
def test_what_is_as_wide_as_two_legs_keeps_its_room_though_no_other_leg_shows(radius_m):
    simulator, navigator = BuiltinSimulator(COURIER, NO_FAULTS, 0.2, 1), navigator_of(COURIER)
    simulator.place(0, scene_of(ROOM, [(0, 1.3, radius_m)]), np.zeros(3), 0.0, 4)
    ranges_m = []
    for _ in range(20):
        navigator.observe(simulator.readings(), Goals.at((0, 2.6)))
        simulator.drive(np.array([[0.65, 0.5]]))  # This leads round it.
        ranges_m.append(navigator.surroundings[0].min())
    assert max(ranges_m[3:]) < 1.3 - 0.25
