"""The guard's rules and the robot's backend, against the stand-in, on its clock."""

import gymnasium
import numpy as np
import pytest
import shapely
from helpers import ROOT, body, layout_of, scan_of
from hypothesis import given
from hypothesis import strategies as st
from scenes import scene_of
from stand_in import BAD_POLICIES, FastLink, StandIn, bad_episodes, env_over, guarded_goals

import ddpg_nav
from ddpg_nav import Scan
from ddpg_nav.config.robot import SHIPPED_ROBOTS, load_robot
from ddpg_nav.config.settings import GuardSettings, Split, load_settings
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.navigator.action import to_commands
from ddpg_nav.navigator.backing import Backing
from ddpg_nav.perception.footprint import Footprint
from ddpg_nav.perception.monitor import SensorMonitor
from ddpg_nav.perception.range_image import BINS, draw
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.robot.goals import fixed_goal
from ddpg_nav.robot.identity import lidar_mismatches, recognise
from ddpg_nav.safety.guard import Guard, State
from ddpg_nav.util.errors import StoppedError
from ddpg_nav.util.frames import wrap

RIGS = [("burger", "lds01"), ("burger", "lds02"), ("waffle_pi", "lds02"), ("turtlebot4", "rplidar")]
ROOM = [(2.5, 0, 0, 0.1, 5), (-2.5, 0, 0, 0.1, 5), (0, 2.5, 0, 5, 0.1), (0, -2.5, 0, 5, 0.1)]
AHEAD, ORIGIN = np.array([0.2, 0.0]), np.zeros(3)


@pytest.mark.parametrize(("robot", "lidar"), RIGS)
def test_the_shipped_policy_arrives_behind_its_guard(robot, lidar):
    runs = list(guarded_goals(robot, lidar, range(6), Split.VALIDATION))
    assert sum(result.outcome == Outcome.ARRIVAL for result, *_ in runs) >= 5
    assert all(link.stand_in.least_clearance_m > 0 for _, link, _ in runs)


@pytest.mark.parametrize("policy", BAD_POLICIES)
@pytest.mark.parametrize(("robot", "lidar"), RIGS)
def test_a_bad_policy_moves_but_touches_nothing(robot, lidar, policy):
    runs = list(bad_episodes(load_robot(robot), lidar, policy, range(3), Split.VALIDATION, 20))
    assert min(run.least_clearance_m for run in runs) > 0
    assert sum(run.travelled_m for run in runs) > 1


def linked(name="burger", lidar="lds01", boxes=(), **settings):
    robot, settings = load_robot(name), load_settings("", {"mode": "eval"} | settings)
    return FastLink(
        StandIn(robot, lidar, scene_of([*ROOM, *boxes]), (0, 0, 0)), robot, settings
    ), settings


@pytest.mark.parametrize("lidar", ["lds01", "lds02"])
def test_it_stops_at_a_wall_and_lets_the_robot_back_out(lidar):
    link, _ = linked(lidar=lidar, boxes=[(0.6, 0, 0, 0.1, 2)])
    link.hold((0.2, 0), 15)
    assert link.verdict().state == State.BLOCKED
    assert 0.02 < link.stand_in.least_clearance_m < 0.12
    link.hold((-0.2, 0), 3)
    assert link.stand_in.true_pose[0] < 0.1


def test_beams_that_drop_out_do_not_erase_a_wall_in_the_blind_zone(burger):
    (stand_in,) = bad_episodes(burger, "lds02", "full speed ahead", [391], Split.TEST, seconds=20)
    assert stand_in.least_clearance_m > 0.03


def test_a_wall_beside_the_path_does_not_slow_it():
    link, _ = linked(boxes=[(0, 0.27, 0, 4, 0.1)])
    link.hold((0.2, 0), 5)
    assert State.SLOWED not in link.states
    assert link.stand_in.true_pose[0] > 0.85


def fed(guard, scan, now_s, request=AHEAD):
    guard.monitor.on_odometry(ORIGIN, np.zeros(2), now_s, now_s)
    guard.monitor.on_scan(scan, now_s)
    guard.on_request(np.array(request, float), now_s)
    return guard.decide(now_s)


def room(ahead=2.0):
    return scan_of(lambda b: np.where(np.abs(b) < 0.3, ahead, 2.0), mount=(-0.032, 0, 0))


@pytest.mark.parametrize("invalid", [0.0, np.nan, np.inf, -np.inf])
def test_what_went_into_the_blind_zone_is_remembered_until_the_lidar_sees_past_it(burger, invalid):
    guard = Guard(burger, load_settings())
    for step, ahead in enumerate([0.20, 0.18, 0.16, 0.14, 0.12]):
        fed(guard, room(ahead), 0.2 * step)
    assert not any(fed(guard, room(invalid), 1 + 0.2 * step).command[0] for step in range(5))
    assert fed(guard, room(invalid), 600, (-0.1, 0)).command[0] == -0.1
    assert fed(guard, room(invalid), 600.2).command[0] == 0
    assert [fed(guard, room(), 601 + step).state for step in range(3)][-1] == State.CLEAR


@pytest.mark.parametrize(("bearing", "contact"), [(0.75 * np.pi, True), (0.0, False)])
def test_contact_goes_by_the_footprint_not_by_the_range(bearing, contact):
    monitor = SensorMonitor(load_robot("waffle_pi"), GuardSettings())
    monitor.on_odometry(ORIGIN, np.zeros(2), 0, 0)
    monitor.on_scan(
        scan_of(lambda b: np.where(abs(b - bearing) < 0.05, 0.19, 2.0), mount=(-0.064, 0, 0)), 0
    )
    assert (monitor.obstacles.clearance_m(ORIGIN) == 0) == contact


@pytest.mark.parametrize("missing", [0.0, np.nan, np.inf, 9.0])
def test_missing_returns_are_no_contact_and_do_not_stop_it(burger, missing):
    guard = Guard(burger, load_settings())
    assert [fed(guard, room(missing), 0.2 * step).state for step in range(5)] == [State.CLEAR] * 5
    assert guard.monitor.obstacles.clearance_m(ORIGIN) > 0.5


@pytest.mark.parametrize("value", [np.inf, 0.0, np.nan, 0.12, -np.inf])
def test_one_senseless_scan_is_ignored_and_a_run_of_them_stops_it(burger, value):
    guard, senseless = Guard(burger, load_settings()), scan_of(lambda b: np.full(len(b), value))
    states = [
        fed(guard, scan, 0.2 * step).state for step, scan in enumerate([room(), senseless, room()])
    ]
    assert states == [State.CLEAR] * 3
    verdict = [fed(guard, senseless, 0.6 + 0.2 * step) for step in range(4)][-1]
    assert (verdict.state, "lidar" in verdict.reason, verdict.command.any()) == (
        State.WAITING,
        True,
        False,
    )


def test_driving_out_of_range_of_every_wall_is_not_a_dead_lidar(burger):
    guard = Guard(burger, load_settings())
    fed(guard, scan_of(lambda b: np.where(np.abs(b) > 3, 3.45, 0.0)), 0)
    assert {fed(guard, scan_of(lambda b: b * 0), 0.2 * step).state for step in range(1, 9)} == {
        State.CLEAR
    }


def test_one_wild_pose_is_ignored_and_a_lasting_jump_is_a_reset(burger):
    monitor = SensorMonitor(burger, GuardSettings())
    for step, x in enumerate([0, 1e32, np.nan, 5, 0.01]):
        monitor.on_odometry(np.array([x, 0, 0]), np.zeros(2), step / 20, step / 20)
        assert monitor.pose[0] < 0.1
    for step in range(5, 10):
        monitor.on_odometry(np.array([5.0, 0, 0]), np.zeros(2), step / 20, step / 20)
    assert (monitor.pose[0], monitor.odometry.resets) == (5, 1)


@given(st.sampled_from(SHIPPED_ROBOTS), st.floats(), st.floats(), st.sampled_from([0, 0.05]))
def test_no_nan_and_nothing_beyond_the_limits_leaves_it(name, linear, angular, cap):
    robot = load_robot(name)
    v, w = fed(
        Guard(robot, load_settings("", {"max_speed": cap})), room(), 0, (linear, angular)
    ).command
    assert -robot.max_reverse_mps <= v <= (cap or robot.max_linear_mps) + 1e-12
    assert abs(w) <= robot.max_angular_radps


@given(st.sampled_from(SHIPPED_ROBOTS), st.floats(-0.5, 0.5), st.floats(-0.5, 0.5))
def test_gaps_never_overstate_the_distance_to_the_body(name, x, y):
    robot = load_robot(name)
    gap, true = (
        Footprint(robot).gaps(np.array([[x, y]]))[0],
        body(robot, ORIGIN).distance(shapely.Point(x, y)),
    )
    assert 0.9 * true - 1e-4 <= max(gap, 0) <= true + 1e-4


def test_the_dead_mans_switch_must_be_held_and_heard(burger):
    guard = Guard(burger, load_settings("", {"guard.deadman_button": 1}))
    states = []
    for now_s, buttons in ((0, [1]), (0.1, [0, 1]), (0.2, [1, 0]), (0.3, [0, 1]), (0.8, None)):
        if buttons:
            guard.on_joystick(buttons, now_s)
        states.append(fed(guard, room(), now_s).state)
    assert states == [State.HELD, State.CLEAR, State.HELD, State.CLEAR, State.HELD]


def run_goals(link, settings, goals=1, at=None, goal=(1.8, 0), heading=np.nan, policy="burger"):
    """`at` maps seconds from the start to something to do then."""
    began_s, pending = link.now_s(), dict(at or {})

    def should_stop():
        for when in [when for when in pending if link.now_s() - began_s >= when]:
            pending.pop(when)()
        return link.now_s() - began_s > 120

    env, goal_queue, told = env_over(link, policy, settings, should_stop)
    if goal:
        goal_queue.offer(fixed_goal("the test", *link.stand_in.in_odometry(goal), heading))
    results = []
    try:
        play_episodes(
            read_policy(policy).actor,
            env,
            goals,
            on_result=results.append,
        )
    except StoppedError:
        told.append("still waiting")
    return [result.outcome for result in results], " ".join(told)


@pytest.mark.parametrize("stream", ["scans_flow", "odometry_flows"])
@pytest.mark.parametrize(("gap_s", "outcome"), [(1.5, Outcome.ARRIVAL), (6, Outcome.DROPPED)])
def test_it_drives_on_after_a_short_gap_and_waits_after_a_long_one(stream, gap_s, outcome):
    link, settings = linked(**{"drive.random_goal_m": 1.5})
    gap = {2: lambda: setattr(link, stream, False), 2 + gap_s: lambda: setattr(link, stream, True)}
    outcomes, told = run_goals(link, settings, 2, gap)
    assert outcomes[0] == outcome
    assert ("still waiting" in told) == (outcome == Outcome.DROPPED)


def test_it_stays_still_until_it_has_a_goal():
    link, settings = linked()
    assert run_goals(link, settings, goal=None)[0] == []
    assert link.stand_in.travelled_m == 0


def test_it_gives_up_on_a_goal_beyond_a_wall_and_says_so():
    link, settings = linked(**{"drive.patience_s": 8})
    outcomes, told = run_goals(link, settings, goal=(4, 0))
    assert (outcomes, "no progress for 8 s" in told) == ([Outcome.TIMEOUT], True)


DEAD_END = [(1.0, 0, 0, 0.1, 2.0), (0.2, 1.0, 0, 1.7, 0.1), (0.2, -1.0, 0, 1.7, 0.1)]


@pytest.mark.parametrize(("robot", "lidar"), RIGS[1:])
def test_the_planner_leads_out_of_a_dead_end(robot, lidar):
    link, settings = linked(robot, lidar, DEAD_END)
    assert run_goals(link, settings, goal=(1.7, 0), policy=robot)[0] == [Outcome.ARRIVAL]
    assert link.stand_in.least_clearance_m > 0


def test_it_creeps_to_a_goal_against_a_wall_that_the_policy_stalls_beside(monkeypatch):
    monkeypatch.setattr("ddpg_nav.policy.policy.Actor.__call__", lambda *_: np.zeros((1, 2)))
    for wanted, outcome in ((True, Outcome.ARRIVAL), (False, Outcome.TIMEOUT)):
        changes = {"drive.last_stretch": wanted, "drive.patience_s": 8}
        link, settings = linked(boxes=[(0, 0.55, 0, 2, 0.1)], **changes)
        assert run_goals(link, settings, goal=(0, 0.5))[0] == [outcome]
        assert link.stand_in.least_clearance_m > 0


def test_backing_up_close_to_a_wall_is_no_disagreement(monkeypatch):
    monkeypatch.setattr("ddpg_nav.policy.policy.Actor.__call__", lambda *_: np.array([[-1.0, 0]]))
    changes = {"drive.last_stretch": False, "drive.patience_s": 8}
    link, settings = linked(boxes=[(0, 0.55, 0, 2, 0.1)], **changes)
    assert run_goals(link, settings, goal=(0, 0.5))[0] == [Outcome.TIMEOUT]
    assert 0 < link.stand_in.least_clearance_m < 0.1


def test_it_turns_to_the_final_heading():
    link, settings = linked()
    assert run_goals(link, settings, heading=2.0)[0] == [Outcome.ARRIVAL]
    link.hold((0, 0), 1)
    assert abs(wrap(link.stand_in.odometry[2] - 2.0)) < 0.15


def test_waypoints_count_from_where_it_started_and_a_speed_cap_holds():
    link, settings = linked(**{"drive.waypoints": [1, 0, 1, 1], "max_speed": 0.1})
    began_s = link.now_s()
    assert run_goals(link, settings, 2, goal=None)[0] == [Outcome.ARRIVAL] * 2
    np.testing.assert_allclose(link.stand_in.true_pose[:2], [1, 1], atol=0.3)
    assert link.stand_in.travelled_m < 0.1 * (link.now_s() - began_s)


def test_random_goals_are_in_seen_free_space_within_the_range():
    link, settings = linked(boxes=[(0.6, 0, 0, 0.1, 5)], **{"drive.random_goal_m": 1.2})
    ends = []
    outcomes, _ = run_goals(
        link,
        settings,
        8,
        {t: lambda: ends.append(link.stand_in.true_pose) for t in range(99)},
        goal=None,
    )
    assert outcomes == [Outcome.ARRIVAL] * 8
    assert np.hypot(*np.array(ends)[:, :2].T).max() < 1.5


def test_a_bump_is_a_collision():
    link, settings = linked("turtlebot4", "rplidar")
    assert run_goals(
        link, settings, at={2: lambda: setattr(link, "bumps", 1)}, policy="turtlebot4"
    )[0] == [Outcome.COLLISION]


@pytest.mark.parametrize(
    ("name", "lidar", "wall_x"), [("waffle_pi", "lds01", 0.145), ("turtlebot4", "rplidar", 0.255)]
)
def test_an_episode_that_begins_against_a_wall_backs_away_first(name, lidar, wall_x):
    link, settings = linked(name, lidar, [(wall_x, 0, 0, 0.1, 2)])
    reversed_ = []
    watch = {t / 10: lambda: reversed_.append(link.stand_in.command[0] < 0) for t in range(60)}
    assert run_goals(link, settings, at=watch, goal=(-1.5, 0), policy=name)[0] == [Outcome.ARRIVAL]
    assert link.stand_in.least_clearance_m > 0
    assert any(reversed_) == (name != "turtlebot4")


def test_a_robot_is_told_by_its_topics_then_tf_then_the_environment():
    plain = Scan([1.0], 0, 0.1, 0.1, 9)
    placed = Scan([1.0], 0, 0.1, 0.1, 9, mount=(-0.064, 0, 0))
    assert recognise("r1/rplidar_link", [], plain, "burger")[0] == "turtlebot4"
    assert recognise("laser", ["hazard_detection"], plain, "")[0] == "turtlebot4"
    assert recognise("base_scan", [], placed, "burger")[0] == "waffle_pi"
    assert recognise("base_scan", [], plain, "waffle")[0] == "waffle_pi"
    assert recognise("base_scan", [], plain, "") is None


def test_a_lidar_unlike_the_trained_one_is_reported_and_the_stock_ones_are_not(burger):
    assert lidar_mismatches(Scan(np.ones(160), 0.9, 0.031, 0, 100), burger.lidar, 3.5, 36) == []
    found = lidar_mismatches(
        Scan(np.ones(64), 0, 0.05, 0.3, 2, mount=(0.1, 0, 0)), burger.lidar, 3.5, 36
    )
    assert len(found) == 5


@pytest.mark.parametrize("name", SHIPPED_ROBOTS)
def test_onnx_gives_the_same_commands(cli, name):
    import onnxruntime

    assert cli("export", "--policy", name, "--out", "my policy.onnx").returncode == 0
    session, policy = onnxruntime.InferenceSession("my policy.onnx"), ddpg_nav.load_policy(name)
    settings = layout_of(name)
    env = gymnasium.make("ddpg_nav/Navigate-v0", robot=name, split="validation", settings=settings)
    observation, _ = env.reset(seed=0)
    inner = env.unwrapped._batch.navigation_env
    for _ in range(8):  # The courier would soon arrive.
        command, action = session.run(None, {"observation": observation[None]})
        readings = inner.navigator.readings
        expected = policy.command(
            readings.scan,
            readings.pose[0],
            readings.velocity[0],
            inner.navigator.goals.poses[0, :2],
        )
        np.testing.assert_allclose(command, to_commands(inner.limits, action), atol=1e-4)
        observation = env.step(action[0])[0]
        np.testing.assert_allclose(inner.navigator.commands[0], expected, atol=1e-4)


@pytest.mark.parametrize(("field_of_view_deg", "turns"), [(270, False), (360, True)])
def test_a_wedged_robot_swings_its_corners_only_if_it_sees_them(field_of_view_deg, turns):
    cart = load_robot(str(ROOT / "examples/bodies/cart.yaml"))
    cart = cart.with_lidars(
        [cart.lidar.model_copy(update={"field_of_view_deg": field_of_view_deg})]
    )
    # A wall lies along its left side, so driving straight gains nothing.
    image = np.full(BINS, np.inf, np.float32)
    draw(image, np.linspace(-1, 1, 200) + 1j * (cart.half_width_m + 0.04))
    assert bool(Backing(cart, 1, 0.2).command(image, lambda moves: moves)[1]) == turns
