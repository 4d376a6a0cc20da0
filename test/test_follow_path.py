"""What the robot does with paths, vias and speed limits, and the guard's part inside Nav2.

Only the tests that are marked `ros` need `nav2_msgs`. `test_nav2.py` runs Nav2's own nodes.
"""

from collections import deque
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from helpers import wait_until
from rig import REAL, ROOM, Rig, action_client
from scenes import scene_of
from stand_in import FastLink, env_over

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import load_settings
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.robot.goals import Failure, LostGoalError, fixed_goal
from ddpg_nav.robot.paths import ERROR_CODES, FramedPath, PathGoals, speed_limit_mps
from ddpg_nav.safety.guard import TICK_S, State
from ddpg_nav.safety.nav2_chain import Nav2Chain, SmootherLimits
from ddpg_nav.sim.stand_in import StandIn
from ddpg_nav.util.frames import frame_origin, wrap

ROOT = Path(__file__).resolve().parents[1]
LOOP = [(-2, 0), (-2, -2), (2, -2), (2, 2), (-2, 2), (-2, 0)]


class Drive:
    """A TurtleBot 4 behind its guard at (-2, 0), with paths in the room's own frame."""

    def __init__(self, boxes=(), **changes):
        self.settings = load_settings("", {"mode": "eval", "episode.max_steps": 0} | changes)
        robot = load_robot("turtlebot4")
        self.stand_in = StandIn(robot, "", scene_of([*ROOM, *boxes]), (-2, 0, 0))
        self.link = FastLink(self.stand_in, robot, self.settings)
        self.env, self.goal_queue, _ = env_over(self.link, "turtlebot4", self.settings)
        self.paths, self.endings, self.track = PathGoals(self.goal_queue), [], []
        self.on_step = lambda: None

    def locate_room(self):
        return frame_origin(self.stand_in.odometry, self.stand_in.true_pose)

    def send(self, points, yaw=np.nan):
        return self.watch(
            self.paths.offer(FramedPath(np.array(points, float), yaw, self.locate_room))
        )

    def watch(self, goal):
        def on_progress(pose, distance_m):
            self.track.append((*self.stand_in.true_pose[:2], self.stand_in.command[0], distance_m))
            self.on_step()

        goal.on_progress = on_progress
        goal.on_end = lambda arrived, reason: self.endings.append(arrived or goal.failure)
        return goal

    def play(self):
        return play_episodes(read_policy("turtlebot4").actor, self.env, 1)[0].outcome

    def passed(self, place):
        return np.hypot(*(np.array(self.track)[:, :2] - place).T).min()


def test_a_path_that_ends_where_it_starts_is_driven_whole_and_then_turned_at():
    drive = Drive()
    drive.send(LOOP, yaw=1.0)
    assert drive.play() == Outcome.ARRIVAL
    assert drive.endings == [True]
    assert max(drive.passed(side) for side in [(0, -2), (2, 0), (0, 2)]) < 0.6
    assert abs(wrap(drive.stand_in.true_pose[2] - 1.0)) < 0.2
    remaining_m = np.array(drive.track)[:, 3]
    assert remaining_m[0] == pytest.approx(16, abs=0.5)
    assert np.diff(remaining_m).max() < 0.1


def test_a_new_path_every_second_costs_no_speed_and_the_last_one_arrives():
    drive = Drive()

    def plan_again():
        if len(drive.track) % 5 == 0:
            drive.send([drive.stand_in.true_pose[:2], (2, 0 if len(drive.track) < 30 else 0.8)])

    drive.on_step = plan_again
    drive.send([(-2, 0), (2, 0)])
    assert drive.play() == Outcome.ARRIVAL
    assert len(drive.endings) > 10
    assert set(drive.endings[:-1]) == {Failure.WITHDRAWN}
    assert drive.endings[-1] is True
    assert np.array(drive.track)[10:-10, 2].min() > 0.2
    assert drive.passed((2, 0.8)) < 0.25


@pytest.mark.parametrize(
    ("points", "yaw", "is_reached"),
    [([(-0.1, 0), (0, 0)], 0, True), ([(0, 0), (1, 0)], 0, False), ([(0, 0)], 2, False)],
)
def test_a_robot_that_has_arrived_claims_a_new_path_only_if_that_asks_no_more(
    points, yaw, is_reached
):
    drive = Drive()
    first = drive.send([(-2, 0), (0, 0)], yaw=0)
    drive.link.hold((0, 0), 1)
    drive.goal_queue.take(drive.link.monitor.readings(), drive.env.robot)
    first.is_reached = True
    assert (drive.send(points, yaw) is first) == is_reached


def test_replanning_does_not_hide_that_the_robot_is_stuck():
    drive = Drive([(-1.2, 0, 0, 0.1, 6)], **{"drive.patience_s": 10})
    drive.on_step = lambda: drive.send([drive.stand_in.true_pose[:2], (2, 0)])
    drive.on_step()
    assert drive.play() == Outcome.TIMEOUT
    assert ERROR_CODES[drive.endings[-1]] == 105


def test_a_stop_for_safety_is_told_to_whoever_cancels_nav2_and_calls_for_no_recovery():
    drive, calls = Drive(), []
    drive.goal_queue.on_suspend = lambda: calls.append(len(drive.endings))
    drive.on_step = lambda: setattr(drive.link.guard, "emergency", len(drive.track) > 5)
    drive.send([(-2, 0), (2, 0)])
    assert drive.play() == Outcome.DROPPED
    assert calls[0] == 0  # Before the failure was reported.
    assert ERROR_CODES[drive.endings[-1]] == 107


def test_a_path_whose_frame_is_lost_fails_with_that_code():
    drive = Drive()

    def locate():
        if len(drive.track) > 5:
            raise LostGoalError("TF has gone", Failure.NO_TRANSFORM)
        return drive.locate_room()

    drive.watch(drive.paths.offer(FramedPath(np.array([(-2.0, 0), (2, 0)]), 0, locate)))
    assert drive.play() == Outcome.DROPPED
    assert ERROR_CODES[drive.endings[-1]] == 102


@pytest.mark.parametrize("end", [np.nan, np.inf, 6000, 1e308])
def test_a_path_that_is_of_no_use_is_invalid(end):
    with pytest.raises(LostGoalError) as refusal:
        FramedPath(np.array([(-end, 0), (end, 0)]), 0, lambda: np.zeros(3))
    assert ERROR_CODES[refusal.value.failure] == 103


def test_a_goal_after_a_path_goes_its_own_way():
    drive = Drive()
    drive.on_step = lambda: drive.goal_queue.withdraw("enough")
    drive.send(LOOP)
    assert drive.play() == Outcome.DROPPED
    drive.on_step = lambda: None
    drive.goal_queue.offer(fixed_goal("the test", *drive.stand_in.in_odometry((-1, 0))))
    assert drive.play() == Outcome.ARRIVAL
    assert drive.stand_in.travelled_m < 1.5


def test_vias_are_passed_in_order_without_a_stop():
    drive, places = Drive(), [(-0.5, 0.3), (1, -0.3), (2, 1.5)]
    *vias, goal = (fixed_goal("the test", *drive.stand_in.in_odometry(at)) for at in places)
    drive.link.hold((0, 0), 1)
    goal.vias = deque(via.locate for via in vias)
    drive.goal_queue.offer(drive.watch(goal))
    assert drive.play() == Outcome.ARRIVAL
    assert drive.endings == [True]
    assert max(map(drive.passed, places)) < 0.35
    assert np.array(drive.track)[10:-10, 2].min() > 0.05


def test_a_speed_limit_holds_until_it_is_lifted():
    drive = Drive()
    limit_mps = speed_limit_mps(50, is_percentage=True, top_mps=0.3)
    assert limit_mps == speed_limit_mps(0.15, is_percentage=False, top_mps=0.3)
    drive.env.backend.speed_limit_mps = limit_mps

    def lift_it():
        if len(drive.track) == 30:
            drive.env.backend.speed_limit_mps = 0

    drive.on_step = lift_it
    drive.send([(-2, 0), (2, 0)])
    assert drive.play() == Outcome.ARRIVAL
    speeds_mps = np.array(drive.track)[:, 2]
    assert speeds_mps[:30].max() == pytest.approx(0.15)
    assert speeds_mps[30:].max() > 0.25
    for wrong in (-1, np.nan, np.inf):
        with pytest.raises(ValueError, match="is no speed limit"):
            speed_limit_mps(wrong, is_percentage=False, top_mps=0.3)


def test_a_command_is_nav2s_if_a_ramp_or_a_slowdown_can_have_made_it():
    chain = Nav2Chain()
    chain.on_input(np.array([0.5, 1.0]), 0.0)
    assert chain.on_output(np.array([0.5, 1.0]), 0.1)
    assert not chain.on_output(np.array([-0.2, 0.0]), 0.2)
    assert not chain.on_output(np.array([0.7, 0.0]), 0.2)
    for step in range(1, 41):  # A slow ramp down outlasts the input that it began at.
        chain.on_input(np.zeros(2), step / 10)
        assert chain.on_output(np.array([0.5, 1.0]) * (1 - step / 40), step / 10)
    assert not chain.on_output(np.array([0.3, 0.0]), 4.1)
    assert chain.output(4.2) == pytest.approx((0.3, 0))
    assert chain.output(5) is None


@pytest.mark.parametrize(
    ("command", "sent"),
    [
        ((0.3, 1.5), (0.2, 1.0)),
        ((0.52, -0.5), (0.26, -0.25)),
        ((0.1, -2.0), (0.025, -0.5)),
        ((-0.2, 0.4), (0, 0.4)),
        ((0.2, 0.5), (0.2, 0.5)),
        ((0, 0), (0, 0)),
    ],
)
def test_a_command_keeps_its_arc_within_the_smoothers_limits(command, sent):
    limits = SmootherLimits((0.0, -0.5), (0.26, 1.0), (-2.5, -3.2))
    assert limits.within(np.array(command, float)) == pytest.approx(sent)


def test_the_guard_allows_for_a_smoother_that_brakes_more_gently_than_the_robot():
    robot, both_ways = load_robot("waffle_pi"), np.array([(1, 1), (-1, -1)])
    gentle = SmootherLimits((-1, -1), (1, 1), (-0.2, -99.0)).braked(robot)
    assert gentle.braking(both_ways)[:, 0] == pytest.approx([0.2, 0.2])
    assert gentle.braking(both_ways)[:, 1] == pytest.approx(robot.braking(both_ways)[:, 1])


def test_the_guard_slows_sooner_once_it_knows_of_a_gentle_smoother():
    def speed_mps(decel_mps2):
        link = Drive([(-1.3, 0, 0, 0.1, 2)]).link
        limits = SmootherLimits((-1, -1), (1, 1), (-decel_mps2, -99.0))
        link.guard.brake_as(limits.braked(link.stand_in.robot))
        link.hold((0, 0), 1.5)
        link.hold((0.3, 0), 2 * TICK_S)
        return link.verdict().command[0]

    assert speed_mps(0.03) < 0.8 * speed_mps(99.0)


def guarded(seconds, at_base, other=None, nav2=True):
    """Ask for 0.3 m/s, while the base gets `at_base` in its place, and return the verdicts."""
    link = Drive(nav2=nav2).link
    guard, verdicts, step = link.guard, [], link.stand_in.step
    link.hold((0, 0), 1.5)

    def step_with_that_command():
        link.stand_in.command = np.array(at_base, float)
        return step()

    link.stand_in.step = step_with_that_command
    for _ in range(round(seconds / TICK_S)):
        if other:
            guard.on_other_command(np.array(other, float), link.now_s())
        link.hold((0.3, 0), TICK_S)
        if nav2:
            guard.on_base_command(link.stand_in.command, link.now_s())
        verdicts.append(link.verdict())
    return verdicts


@pytest.mark.parametrize("nav2", [True, False])
def test_a_robot_that_is_held_still_is_a_fault_unless_nav2_was_heard_to_hold_it(nav2):
    states = {verdict.state for verdict in guarded(4, at_base=(0, 0), nav2=nav2)}
    assert (State.DISAGREEMENT in states) != nav2


def test_the_guard_falls_silent_for_a_recovery_and_takes_it_for_no_person():
    verdicts = guarded(2, at_base=(0, 1), other=(0, 1))
    assert {(verdict.state, verdict.command) for verdict in verdicts} == {(State.HELD, None)}


def test_a_person_at_the_base_takes_over_and_the_smoother_is_sent_zero():
    verdict = guarded(0.5, at_base=(-0.2, 0))[-1]
    assert verdict.state == State.TAKEN_OVER
    assert verdict.command == pytest.approx((0, 0))


def test_the_shipped_parameters_name_trees_that_send_their_paths_to_us():
    navigator = yaml.safe_load((ROOT / "config/nav2_params.yaml").read_text())["bt_navigator"]
    named = [text for key, text in navigator["ros__parameters"].items() if key.endswith("_xml")]
    trees = sorted(ROOT.glob("behavior_trees/*.xml"))
    assert len(named) == 2
    assert {ROOT / text.removeprefix("$(find-pkg-share ddpg_nav)/") for text in named} < set(trees)
    for tree in trees:
        (follow,) = ElementTree.parse(tree).iter("FollowPath")
        assert follow.get("server_name") == "ddpg_nav/follow_path"
        assert ("error_code_id" in follow.attrib) != tree.stem.endswith("humble")


@pytest.mark.parametrize(
    ("distro", "to_pose", "through_poses"),
    [
        ("humble", "to_pose_humble.xml", "through_poses_humble.xml"),
        ("jazzy", "to_pose.xml", "through_poses.xml"),
        ("kilted", "to_pose.xml", "through_poses_kilted.xml"),
        ("lyrical", "to_pose.xml", "through_poses_kilted.xml"),
    ],
)
def test_the_printed_parameters_need_no_ament_index(cli, distro, to_pose, through_poses):
    printed = yaml.safe_load(cli("nav2-params", "--distro", distro).stdout)
    lines = printed["bt_navigator"]["ros__parameters"]
    assert lines["default_nav_to_pose_bt_xml"] == str(ROOT / "behavior_trees" / to_pose)
    tree = ElementTree.parse(lines["default_nav_through_poses_bt_xml"])
    assert Path(lines["default_nav_through_poses_bt_xml"]).name == through_poses
    (removal,) = tree.iter("RemovePassedGoals")
    assert ("input_waypoint_statuses" in removal.attrib) == (distro in ("kilted", "lyrical"))
    assert lines["default_server_timeout"] > 20


@pytest.mark.ros
@pytest.mark.parametrize("flags", [("--map", "lab.yaml"), ("--set", "drive.waypoints=[1,0]")])
def test_inside_nav2_it_takes_no_goals_or_map_of_its_own(cli, flags):
    done = cli("eval", "--nav2", *flags)
    assert done.returncode
    assert "Inside Nav2, the goals and paths are Nav2's" in done.stderr


@pytest.mark.ros
@pytest.mark.needs("nav2_msgs")
def test_the_action_gives_feedback_and_takes_new_paths_a_cancel_and_a_limit(spawn):
    from action_msgs.msg import GoalStatus
    from nav2_msgs.action import FollowPath
    from nav2_msgs.msg import SpeedLimit

    def result_of(future):
        wait_until(future.done, 60)
        return future.result()

    def ask(*places, frame="odom"):
        goal = FollowPath.Goal()
        goal.path.header.frame_id = frame
        goal.path.poses = [rig.pose(place) for place in places]
        return result_of(client.send_goal_async(goal, feedback.append))

    def ending(handle):
        reply = result_of(handle.get_result_async())
        return reply.status, getattr(reply.result, "error_code", None)

    with ExitStack() as stack:
        rig, feedback = Rig(stack, spawn), []
        client = action_client(rig.node, FollowPath, "follow_path")
        limits = rig.node.create_publisher(SpeedLimit, "speed_limit", 1)
        rig.launch(*REAL).says("Ready.")
        assert client.wait_for_server(60)
        aborted = GoalStatus.STATUS_ABORTED
        assert ending(ask()) in [(aborted, 103), (aborted, None)]  # Humble has no codes.
        assert ending(ask((1, 0), frame="map")) in [(aborted, 102), (aborted, None)]

        wait_until(limits.get_subscription_count)
        limits.publish(SpeedLimit(speed_limit=0.1))
        first = ask((0, 0), (2.6, 0))
        wait_until(lambda: len(feedback) > 10)
        early, late = (
            getattr(each.feedback, "tracking_feedback", each.feedback)  # As from Lyrical on.
            for each in (feedback[0], feedback[-1])
        )
        assert late.speed == pytest.approx(0.1, abs=0.02)
        assert 2 < late.distance_to_goal < early.distance_to_goal
        heard = len(rig.robot.heard)
        second = ask((0, 0), (2.6, 0.3))
        assert ending(first)[0] == aborted
        wait_until(lambda: len(feedback) > 20)
        assert min(command[0] for _, command in rig.robot.heard[heard:]) > 0.08
        rig.assert_stops(second.cancel_goal_async, 0.5)
        assert ending(second)[0] == GoalStatus.STATUS_CANCELED
        assert ending(ask((0.5, 0), (1, 0)))[0] == GoalStatus.STATUS_SUCCEEDED
