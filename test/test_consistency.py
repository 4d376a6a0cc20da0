"""Sensors that keep talking but lie, and robots with quirks, on the stand-in's clock."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from drills import MID_DRIVE_FAULTS, PLACES, RIGS, drive, fault_drill, healthy_drill
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import scene_of
from stand_in import FastLink, StandIn, env_over

from ddpg_nav.config.robot import Robot, load_robot, save_robot
from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.perception.scan import is_valid, returns
from ddpg_nav.perception.scan_match import Bounds, ScanPoints, match, search
from ddpg_nav.perception.self_filter import SelfFilter
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.robot.goals import fixed_goal
from ddpg_nav.safety.guard import State
from ddpg_nav.sim.stand_in_faults import parse_faults
from ddpg_nav.sim.world_summary import true_scan
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.frames import wrap
from ddpg_nav.worlds.catalogue import load_world
from ddpg_nav.worlds.episodes import Episodes

ROOM = [(2.5, 0, 0, 0.1, 5), (-2.5, 0, 0, 0.1, 5), (0, 2.5, 0, 5, 0.1), (0, -2.5, 0, 5, 0.1)]
CORRIDOR = [(0, 1, 0, 200, 0.1), (0, -1, 0, 200, 0.1)]
SETTINGS = load_settings("", {"mode": "eval"})
SLACK = np.array([0.02, 0.02, 0.04])


def linked(*faults, robot="burger", lidar="", boxes=ROOM, after_m=0.0, profile=None):
    """`profile` is what we are told of the robot, where that differs from what it is."""
    true = load_robot(robot)
    stand_in = StandIn(true, lidar, scene_of(boxes), (0, 0, 0), 0, parse_faults(faults), after_m)
    return FastLink(stand_in, profile or true, SETTINGS)


def changed(name, section, **keys):
    dump = load_robot(name).model_dump()
    return Robot.model_validate(dump | {section: dump[section] | keys})


def swept(boxes, pose, circles=()):
    centred = changed("burger", "lidar", x_m=0.0)
    return ScanPoints(true_scan(scene_of(boxes, circles), centred, np.array(pose, float)))


def around(motion):
    return Bounds(np.array(motion) - SLACK, np.array(motion) + SLACK)


@settings(max_examples=15)
@given(st.floats(-0.6, 0.6), st.floats(-0.6, 0.6), st.floats(-3, 3))
def test_a_match_takes_the_true_motion_refuses_another_and_finds_it_again(x, y, yaw):
    earlier, later = swept(ROOM, (0, 0, 0)), swept(ROOM, (x, y, yaw))
    true = match(earlier, later, around((x, y, yaw)), 0, walls_only=True)
    assert (true.confirmed > 80, true.wrong) == (True, 0)
    assert match(earlier, later, around((x + 0.25, y, yaw)), 0, walls_only=True).shifted > 20
    wide = Bounds(np.array([-0.7, -0.7, yaw - 0.3]), np.array([0.7, 0.7, yaw + 0.6]))
    found = search(earlier, later, wide, 0, walls_only=True).motion
    np.testing.assert_allclose(found, (x, y, yaw), atol=0.15)


def test_a_corridor_tells_of_a_step_aside_but_not_of_one_along_it():
    earlier, later = swept(CORRIDOR, (0, 0, 0)), swept(CORRIDOR, (0, 0, 0))
    assert match(earlier, later, around((0.5, 0, 0)), 0, walls_only=True).wrong == 0
    assert match(earlier, later, around((0, 0.2, 0)), 0, walls_only=True).shifted > 40


def test_people_are_not_walls():
    people = [(2 * np.cos(k), 2 * np.sin(k), 0.3) for k in np.arange(0, 6, 0.6)]
    crowd = swept([], (0, 0, 0), people)
    assert (len(crowd.points) > 50, crowd.on_wall.any()) == (True, False)


@pytest.mark.parametrize(("number", "fault"), list(enumerate(MID_DRIVE_FAULTS)))
def test_a_fault_at_top_speed_stops_it_in_time_and_is_named(number, fault):
    within_s, words = MID_DRIVE_FAULTS[fault]
    drill = fault_drill(fault, number % 5, Split.VALIDATION)
    assert (drill.dropped, drill.contact) == (True, False)
    assert drill.stopped_after_s <= within_s
    assert any(each in drill.message for each in words), drill.message


@pytest.mark.parametrize(
    ("fault", "number"),
    [("late-scans=1", 11), ("noisy-odometry=0.2", 17), ("frozen-odometry", 17), ("carried", 22)],
)
def test_a_fast_robot_just_under_way_blames_the_right_thing_and_claims_no_contact(fault, number):
    drill = fault_drill(fault, number, Split.VALIDATION)
    assert drill.dropped
    assert any(each in drill.message for each in MID_DRIVE_FAULTS[fault][1]), drill.message


@pytest.mark.parametrize("place", range(len(PLACES)), ids=PLACES)
def test_a_healthy_robot_is_not_stopped(place):
    drill = healthy_drill(place * len(RIGS) + (place + 4) % len(RIGS), Split.VALIDATION)
    assert not drill.false_stop
    assert not drill.drove_into
    assert drill.outcome == Outcome.ARRIVAL or (
        drill.outcome == Outcome.COLLISION and drill.was_hit
    )


@pytest.mark.parametrize("lateness_s", [1, 2])
def test_scans_that_were_always_late_are_told_from_another_clock(lateness_s):
    late = linked(f"late-scans={lateness_s}", boxes=[*ROOM, (0.8, 0, 0, 0.1, 1)])
    outcome, message = drive(late, SETTINGS, (1.8, 0))
    assert (outcome, "they come late" in message) == (Outcome.DROPPED, True)
    assert late.stand_in.least_clearance_m > 0
    punctual = linked(f"lidar-clock={lateness_s}", boxes=[*ROOM, (0.8, 0, 0, 0.1, 1)])
    assert drive(punctual, SETTINGS, (1.8, 0))[0] == Outcome.ARRIVAL
    assert punctual.guard.monitor.check.possible_lateness_s == 0


def test_late_scans_are_not_taken_for_another_clock_after_a_gap_in_the_odometry():
    link = linked("late-scans=2", boxes=[*ROOM, (-1, 1, 0.5, 0.1, 1)])
    link.hold((0, 0), 4)
    for _ in range(round(6 / 0.7)):  # The guard starts afresh each time, while the robot turns.
        link.guard.monitor.check.reset()
        link.hold((0.1, 0.8), 0.7)
    assert link.guard.monitor.check.possible_lateness_s > 1.5


def test_frozen_scans_are_caught_in_turns_to_and_fro():
    link = linked("frozen-scans", after_m=0.4)
    while link.stand_in.travelled_m < 0.4:
        link.hold((0.2, 0), 0.05)
    began_s = link.now_s()
    for turn_radps in [1.5, -1.5] * 10:
        link.hold((0, turn_radps), 0.4)
        if link.verdict().state == State.DISAGREEMENT:
            break
    assert "repeats the same ranges" in link.verdict().reason
    assert link.now_s() - began_s < 2.1


def test_a_frozen_scan_that_is_not_quite_the_same_each_time_is_caught_too(monkeypatch):
    link = linked("frozen-scans", after_m=0.4)
    step, rng = link.stand_in.step, np.random.default_rng(0)

    def with_noise():
        odometry, scan = step()
        return odometry, scan and replace(scan, ranges=scan.ranges * rng.normal(1, 0.002, 360))

    monkeypatch.setattr(link.stand_in, "step", with_noise)
    outcome, message = drive(link, SETTINGS, (2, 0))
    assert (outcome, "lidar is frozen" in message) == (Outcome.DROPPED, True)
    assert link.now_s() - link.stand_in.fault_s < 2


@pytest.mark.parametrize("fault", ["spinning-wheels", "carried"])
def test_a_fault_just_before_the_goal_gives_no_false_arrival(fault):
    link = linked(fault, after_m=1.05)
    assert drive(link, SETTINGS, (1.5, 0))[0] == Outcome.DROPPED


def test_a_robot_that_is_put_down_elsewhere_at_once_drops_its_goal_and_takes_the_next():
    link = linked(boxes=[*ROOM, (-1, 1, 0.5, 0.1, 1)])

    def carry():
        if link.stand_in.true_pose[0] > 0.5:
            link.stand_in.carry_to(np.array([-1, -1.3, 2.0]))

    outcome, message = drive(link, SETTINGS, (2, 0), carry)
    assert (outcome, "carried" in message) == (Outcome.DROPPED, True)
    assert drive(link, SETTINGS, (0, 0))[0] == Outcome.ARRIVAL


def test_a_policy_that_does_not_give_up_is_not_let_go_on():
    link = linked("spinning-wheels")
    link.hold((0.2, 0), 10)
    assert (link.verdict().state, link.stand_in.command.any()) == (State.DISAGREEMENT, False)
    link.hold((0, 0), 0.2)
    assert link.verdict().state == State.IDLE


def test_a_door_that_swings_beside_it_is_no_fault():
    link = linked()

    def swing():
        angle = np.clip(link.stand_in.travelled_m - 0.3, 0, 0.4) * 4
        door = (1 - 0.45 * np.cos(angle), 1.4 - 0.45 * np.sin(angle), angle, 0.9, 0.04)
        link.stand_in._simulator.set_scene(0, scene_of([*ROOM, door]))

    assert drive(link, SETTINGS, (1.8, 0), swing)[0] == Outcome.ARRIVAL


@pytest.mark.parametrize("x", [1e6, 1e308, np.inf])
def test_a_goal_beyond_the_limit_is_refused(x):
    link = linked()
    env, goal_queue, told = env_over(link, "burger", SETTINGS)
    goal_queue.offer(fixed_goal("the test", x, x))
    assert play_episodes(read_policy("burger").actor, env, 1)[0].outcome == Outcome.DROPPED
    assert ("more than 1000 m away" in told[-1], link.stand_in.travelled_m) == (True, 0)


@pytest.mark.parametrize("lidar", ["lds01", "lds02"])
def test_posts_inside_the_footprint_are_masked(lidar):
    link = linked("posts", robot="waffle_pi", lidar=lidar)
    assert drive(link, SETTINGS, (1.5, 0.5))[0] == Outcome.ARRIVAL
    found = link.monitor.lidars[0].self_filter.parts[:, :2]
    np.testing.assert_allclose(np.abs(found), [(0.18, 0.115)] * len(found), atol=0.02)
    assert set(np.sign(found[:, 1])) == {-1, 1}


def test_posts_outside_the_footprint_take_the_profiles_mask():
    unmasked = linked("posts=-0.01", robot="waffle_pi")
    unmasked.hold((-0.1, 0), 3)
    assert unmasked.verdict().state == State.BLOCKED
    masked = changed("waffle_pi", "lidar", mask_m=[-0.205, 0.14, 0.035, -0.205, -0.14, 0.035])
    link = linked("posts=-0.01", robot="waffle_pi", profile=masked)
    link.hold((-0.1, 0), 3)
    assert (link.verdict().state, link.stand_in.true_pose[0] < -0.2) == (State.CLEAR, True)


def test_a_wall_that_it_touches_at_the_start_is_not_taken_for_a_part():
    stand_in = linked(robot="waffle_pi", boxes=[*ROOM, (-0.248, 0, 0, 0.1, 2)]).stand_in
    self_filter = SelfFilter(stand_in.robot)
    scans = [self_filter(scan) for _ in range(120) if (scan := stand_in.step()[1])]
    behind = returns(scans[-1], stand_in.robot.lidar)
    assert np.sum((behind[:, 0] < -0.17) & (np.abs(behind[:, 1]) < 0.13)) > 60


@pytest.mark.parametrize(
    ("dead_band", "known"), [(0.05, False), (0.05, True), (0.1, True), (0.09, False)]
)
def test_a_dead_band_stalls_neither_the_arrival_nor_the_final_turn(dead_band, known):
    keys = {"dead_band_mps": dead_band, "dead_band_radps": 4 * dead_band} if known else {}
    profile = changed("burger", "response", **keys)
    save_robot(profile, path := Path("my.yaml"))
    link = linked(f"dead-band={dead_band}", profile=profile)
    env, goal_queue, told = env_over(link, "burger", SETTINGS.changed({"robot": str(path)}))
    goal_queue.offer(fixed_goal("the test", *link.stand_in.in_odometry((1, 0.3)), 2.0))
    play_episodes(read_policy("burger").actor, env, 1)
    link.hold((0, 0), 1)
    assert told[-1] == "Arrived."
    assert abs(wrap(link.stand_in.odometry[2] - 2.0)) < 0.25


def test_an_upside_down_lidar_drives_with_its_key_and_is_stopped_without():
    boxes = [*ROOM, (0.8, 0.2, 0.4, 0.1, 1)]
    link = linked("upside-down", boxes=boxes, profile=changed("burger", "lidar", upside_down=True))
    assert drive(link, SETTINGS, (1.8, 0.5))[0] == Outcome.ARRIVAL
    assert link.stand_in.least_clearance_m > 0
    outcome, message = drive(linked("upside-down", boxes=boxes), SETTINGS, (1.8, 0.5))
    assert (outcome, "lidar is upside down" in message) == (Outcome.DROPPED, True)


def test_a_header_with_no_range_max_is_named():
    link = linked("no-range-max")
    link.hold((0.2, 0), 1)
    assert ("range_max = 0" in link.verdict().reason, link.stand_in.travelled_m) == (True, 0)


@pytest.mark.parametrize("name", ["jackal", "burger"])
def test_the_stand_in_has_the_profiles_own_lidar(name):
    robot = changed(name, "lidar", beams=541, field_of_view_deg=270.0, range_max_m=25.0)
    scene = scene_of([(8, 0, 0.3, 0.1, 20), (0, -5, 0, 20, 0.1)])
    stand_in = StandIn(robot, "", scene, (0, 0, 0.4))
    scan = next(scan for _ in range(40) if (scan := stand_in.step()[1]))
    true = true_scan(scene, robot, np.array([0, 0, 0.4]))
    assert (len(scan.ranges), scan.range_max, scan.angle_min) == (541, 25, true.angle_min)
    assert scan.angle_increment == pytest.approx(true.angle_increment)
    both = is_valid(scan) & is_valid(true)
    assert both.sum() > 150
    np.testing.assert_allclose(scan.ranges[both], true.ranges[both], rtol=0.05)


@pytest.mark.parametrize(("text", "words"), [("frozen", "frozen-scans"), ("mux=x", "finite")])
def test_a_mistaken_fault_is_explained(text, words):
    with pytest.raises(UserError, match=words):
        parse_faults([text])


@pytest.mark.parametrize("fault", ["spinning-wheels", "carried"])
def test_a_fault_in_a_turn_is_caught_where_the_odometry_contradicts_little(fault):
    robot, far = load_robot("waffle_pi"), load_settings("", {"episode.min_goal_m": 3}).episode
    rooms = Episodes([load_world("rooms", robot)], far, Split.TEST, 0)[9].floor.scene
    link = FastLink(StandIn(robot, "lds02", rooms, (-5.09, -0.61, 2.83), 0), robot, SETTINGS)
    link.hold((0, 0), 2.5)
    link.hold((0.17, -0.65), 2.4)
    assert link.stand_in.command.any()
    link.stand_in.strike(*parse_faults([fault]).popitem())
    link.hold((0.22, -0.35), 2.9)
    assert link.guard.monitor.disagreement()
    assert not link.stand_in.command.any()


@pytest.mark.parametrize("number", [149, 200, 935])
def test_walls_that_leave_the_view_and_people_who_keep_pace_are_no_fault(number):
    assert not healthy_drill(number).false_stop
