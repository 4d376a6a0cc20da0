"""Real processes and real topics, against the stand-in in real time.

The limits on time here are the guard's safety promises, not benchmarks.
"""

import array
import itertools
import json
import os
import shutil
import signal
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import NODE, ROOT, parameters, rows, wait_until
from rig import REAL, Rig, action_client, has_ended

from ddpg_nav.config.robot import load_robot, save_robot
from ddpg_nav.perception.scan import Scan
from ddpg_nav.robot.identity import recognise
from ddpg_nav.sim.stand_in import STEP_S
from ddpg_nav.util.frames import to_local, wrap

pytestmark = pytest.mark.ros
BOX = (0.65, 0, 0, 0.2, 0.3)


@pytest.fixture
def rig(spawn):
    with ExitStack() as stack:
        yield lambda **options: Rig(stack, spawn, **options)


@pytest.mark.parametrize(
    ("robot", "lidar", "base", "said"),
    [
        ("burger", "lds01", "Twist", "burger, going by TURTLEBOT3_MODEL"),
        ("burger", "lds02", "TwistStamped", "burger, going by TURTLEBOT3_MODEL"),
        (
            "turtlebot4",
            "rplidar",
            "TwistStamped",
            "The robot is a turtlebot4",
        ),  # Skewed clocks too.
    ],
)
def test_it_stays_still_until_a_goal_then_arrives_and_logs_it(rig, robot, lidar, base, said):
    rig = (
        rig(robot=robot, lidar=lidar, base=base)
        .launch("-X", "importtime", *REAL, "--episodes", 1)
        .says("Ready.")
        .says(said)
    )
    rig.pause(0.5)
    assert rig.stand_in.travelled_m == 0
    assert rig.send((0.7, 0.2)).status() == 0
    assert np.hypot(*(rig.stand_in.true_pose[:2] - (0.7, 0.2))) < 0.25
    assert not rig.robot.moving
    assert [row["outcome"] for row in rows("runs/real-001/episodes.csv")] == ["arrival"]
    assert json.loads(Path("runs/real-001/summary.json").read_text())["success_rate"] == 1
    imported = {line.rpartition("|")[2].strip() for line in rig.log.read_text().splitlines()}
    assert "numpy" in imported
    assert not imported & {"torch", "numba"}
    assert "not the lidar" not in rig.log.read_text()


def test_the_node_does_the_same_with_remapping_and_a_base_that_starts_late(rig):
    from geometry_msgs.msg import TwistStamped

    rig = rig(base=None, scan_topic="laser")
    rig.launch(
        NODE, ros=[*parameters(mode="eval", real="true", robot="burger")[1:], "-r", "scan:=laser"]
    )
    rig.says("Ready.").send((2, 0)).says("no base listens")
    rig.pause(3.5)
    rig.robot.start_base(TwistStamped)
    wait_until(lambda: rig.stand_in.travelled_m > 0.05)
    guard = rig.guard()
    rig.assert_stops(rig.process.kill, 0.5)
    wait_until(lambda: has_ended(guard))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_zero_is_the_last_command_on_any_signal_to_the_whole_group(rig, ending):
    rig = rig().driving(start_new_session=True)
    guard = rig.guard()
    rig.assert_stops(lambda: os.killpg(rig.process.pid, ending), 0.5)
    assert rig.status() == (-9 if ending == signal.SIGKILL else 0)
    wait_until(lambda: has_ended(guard))
    assert not rig.robot.moving


def test_the_node_ends_with_the_process_that_launched_it(rig):
    launcher = (
        "import os, subprocess, sys; from ddpg_nav.ros.launch.arguments import LAUNCHER_VARIABLE;"
        "os.environ[LAUNCHER_VARIABLE] = str(os.getpid()); subprocess.run([sys.executable, *sys.argv[1:]])"
    )
    rig = rig().driving(
        command=("-c", launcher, NODE), ros=parameters(mode="eval", real="true")[1:]
    )
    started = psutil.Process(rig.process.pid).children(recursive=True)
    rig.assert_stops(rig.process.kill, 0.5)
    wait_until(lambda: all(map(has_ended, started)))


@pytest.mark.parametrize("guard", ["auto", "none"])
def test_zero_is_the_last_command_after_an_exception(rig, guard):
    breaking = (
        "import os, signal; from ddpg_nav.policy.policy import Actor; from ddpg_nav.cli.main import main;"
        "signal.signal(signal.SIGUSR1, lambda *_: delattr(Actor, '__call__')); main()"
    )
    rig = rig().driving("--set", f"drive.guard={guard}", command=("-c", breaking, "eval", "--real"))
    rig.assert_stops(lambda: rig.process.send_signal(signal.SIGUSR1), 0.5)
    assert rig.status() == 1


def test_a_hung_policy_stops_it_and_after_a_long_hang_the_goal_is_dropped(rig):
    rig = rig().driving()
    rig.assert_stops(lambda: rig.process.send_signal(signal.SIGSTOP), 0.5)
    rig.process.send_signal(signal.SIGCONT)
    wait_until(lambda: rig.robot.moving)
    rig.assert_stops(lambda: rig.process.send_signal(signal.SIGSTOP), 0.5)
    rig.pause(3)
    heard = len(rig.robot.heard)
    rig.process.send_signal(signal.SIGCONT)
    rig.says("Dropped the goal")
    assert not any(command.any() for _, command in rig.robot.heard[heard:])


@pytest.mark.parametrize("fate", ["kill", "suspend"])
def test_the_policy_sends_zero_when_its_guard_dies_or_hangs(rig, fate):
    rig = rig(base="TwistStamped").driving()
    guard = rig.guard()
    rig.assert_stops(getattr(guard, fate), 0.5)
    if fate == "suspend":
        rig.process.terminate()
    assert rig.status() == (1 if fate == "kill" else 0)
    assert has_ended(guard)


def filled(value):
    def edit(scan):
        scan.ranges = array.array("f", [value] * len(scan.ranges))
        return scan

    return edit


def not_a_number(odometry):
    odometry.pose.pose.position.x = float("nan")
    return odometry


def test_it_stops_within_a_second_when_sensors_fail_says_why_and_drives_on(rig):
    from diagnostic_msgs.msg import DiagnosticArray

    rig, reports = rig(), []
    rig.node.create_subscription(
        DiagnosticArray, "/diagnostics", lambda m: reports.append(m.status[0].message), 50
    )
    rig.driving("--max-speed", 0.08)
    for stream, fault, reason in (
        ("edit_scan", lambda _: None, "no scans"),
        ("edit_scan", filled(np.inf), "may be dead"),
        ("edit_scan", filled(0.12), "minimum range"),
        ("edit_odometry", lambda _: None, "odometry"),
        ("edit_odometry", not_a_number, "odometry"),
    ):
        reports.clear()
        rig.forget_log()
        rig.assert_stops(lambda stream=stream, fault=fault: setattr(rig.robot, stream, fault), 1.0)
        wait_until(lambda reason=reason: any(reason in report for report in reports))
        rig.says(reason)
        setattr(rig.robot, stream, lambda message: message)
        wait_until(lambda: rig.robot.moving)
        rig.pause(0.5)
    assert max(command[0] for _, command in rig.robot.heard) <= 0.08 + 1e-9


def test_what_vanishes_into_the_blind_zone_forbids_forward_motion(rig):
    rig, ahead = rig(), itertools.chain([0.2, 0.17, 0.14, 0.12], itertools.repeat(0.0))
    rig.driving("--max-speed", 0.04)

    def approaching(scan):
        range_m = next(ahead)
        for beam in range(-45, 46):
            scan.ranges[beam] = range_m
        return scan

    rig.robot.edit_scan = approaching
    rig.pause(1.1)
    held = len(rig.robot.heard) - 1  # The base keeps its last command, and no other may come.
    heading, until_s = rig.stand_in.true_pose[2], rig.stand_in.time_s + 1
    wait_until(
        lambda: rig.stand_in.time_s > until_s or abs(rig.stand_in.true_pose[2] - heading) > 0.3
    )
    assert all(command[0] <= 0 for _, command in rig.robot.heard[held:])


def assert_goes_round_the_box(rig):
    rig.send((1.3, 0)).says("Arrived")
    assert rig.stand_in.least_clearance_m > 0


def test_missing_returns_of_every_kind_are_no_contact_and_hide_no_obstacle(rig):
    def with_holes(scan):
        for beam, value in zip(range(0, 360, 2), itertools.cycle([0.0, np.nan, np.inf, 9.0])):
            scan.ranges[beam] = value
        return scan

    rig = rig(boxes=[BOX])
    rig.robot.edit_scan = with_holes
    assert_goes_round_the_box(rig.launch(*REAL).says("Ready."))


def test_returns_at_a_waffle_pis_rear_corner_are_a_collision(rig):
    def touching(scan):
        for beam in range(132, 139):
            scan.ranges[beam] = 0.19
        return scan

    rig = rig(robot="waffle_pi").driving("--robot", "waffle_pi", "--max-speed", 0.04)
    rig.assert_stops(lambda: setattr(rig.robot, "edit_scan", touching), 2.0)
    rig.says("it touched something")


def test_a_person_can_take_over_and_the_emergency_stop_latches(rig):
    from geometry_msgs.msg import Twist

    from ddpg_nav.ros.messages import to_twist

    rig = rig()
    teleop = rig.node.create_publisher(Twist, "cmd_vel", 10)
    rig.driving().emergency_stop(False)
    wait_until(lambda: teleop.get_subscription_count() == 2)  # The base's and the guard's.
    for _ in range(4):
        teleop.publish(to_twist((-0.05, 0.5)))
        rig.pause(0.1)
    rig.says("Dropped the goal: teleoperation has the base")
    rig.pause(2.5)
    assert rig.stand_in.command.tolist() == [-0.05, 0.5]

    rig.send((2.6, 0))
    wait_until(lambda: rig.stand_in.command[0] > 0)
    rig.assert_stops(lambda: rig.emergency_stop(True), 0.5)
    rig.send((2.6, 0))
    rig.pause(1)
    rig.emergency_stop(False)
    rig.pause(1)
    assert not rig.robot.moving  # Releasing it starts nothing.
    rig.send((2.6, 0))
    wait_until(lambda: rig.robot.moving)


def test_a_stop_that_was_over_before_the_policy_heard_of_it_still_drops_the_goal(rig):
    rig = rig().driving("--set", "drive.gap_s=30")
    rig.process.send_signal(signal.SIGSTOP)
    for latched in (True, False):
        rig.emergency_stop(latched)
        rig.pause(0.3)
    rig.process.send_signal(signal.SIGCONT)
    rig.says("Dropped the goal: the emergency stop")


def test_a_recorded_take_over_becomes_a_correction(rig, burger):
    from geometry_msgs.msg import Twist

    from ddpg_nav.bags.recording import Recording
    from ddpg_nav.bags.stretches import find_stretches
    from ddpg_nav.config.settings import Settings
    from ddpg_nav.ros.messages import to_twist

    rig = rig()
    teleop = rig.node.create_publisher(Twist, "cmd_vel", 10)
    rig.driving("--record", "--out", "run")
    wait_until(lambda: teleop.get_subscription_count() == 3)  # The recorder listens too.
    goal = rig.stand_in.in_odometry((2.6, 0))
    for command in [(0.1, 0.5)] * 30 + [(0, 0)] * 15:
        teleop.publish(to_twist(command))
        rig.pause(0.1)
    rig.process.send_signal(signal.SIGINT)
    rig.status()
    (stretch,), _ = find_stretches(Recording(Path("run/bag"), {}, burger), Settings())
    assert stretch.is_correction
    assert stretch.goal == pytest.approx(goal, abs=0.05)
    assert sum(tuple(step.recorded) == (0.1, 0.5) for step in stretch.steps) >= 12


def test_a_guard_on_the_robot_serves_a_policy_elsewhere_and_has_a_dead_mans_switch(rig):
    from sensor_msgs.msg import Joy

    rig, buttons = rig(), [0]
    joystick = rig.node.create_publisher(Joy, "joy", 10)
    rig.node.create_timer(0.05, lambda: joystick.publish(Joy(buttons=buttons)))
    guard = (
        rig.launch("-m", "ddpg_nav", "guard", "--set", "guard.deadman_button=0", log="guard.txt")
        .says("Guarding")
        .process
    )
    rig.launch(*REAL, "--set", "drive.guard=remote").says("Ready.").send((2.6, 0)).says("Goal 0")
    rig.pause(0.7)
    assert (rig.stand_in.travelled_m, psutil.Process(rig.process.pid).children()) == (0, [])
    for cause in (lambda: buttons.__setitem__(0, 0), rig.process.kill):
        buttons[0] = 1
        wait_until(lambda: rig.robot.moving)
        rig.assert_stops(cause, 0.5)
    assert guard.poll() is None


def test_a_recording_goes_on_while_the_guard_ends(rig, told):
    rig = rig().driving("--record", "--out", "run")
    rig.guard().suspend()  # So that its end takes the longest.
    rig.process.terminate()
    assert rig.status() == 0
    found = told("run")
    gaps = [event for event in found["events"] if event["kind"] == "sensor gap"]
    assert not [gap for gap in gaps if gap["end_s"] > found["duration_s"] - 0.5], found


def test_a_dry_run_shows_commands_and_sends_none(rig):
    rig = rig().launch(*REAL, "--dry-run").says("Ready.").send((2, 0)).says("would send 0.2")
    rig.process.terminate()
    assert (rig.status(), rig.robot.heard, rig.node.count_publishers("cmd_vel")) == (
        0,
        [],
        0,
    )


def test_a_forced_type_that_the_base_does_not_take_is_reported(rig):
    rig().launch(*REAL, "--set", "drive.cmd_vel_type=twist_stamped").says(
        "the base takes twist, but"
    )


def test_without_real_it_sends_nothing_to_what_may_be_a_robot(rig):
    rig = (
        rig()
        .launch("-m", "ddpg_nav", "eval", "--attach")
        .says("Found what may be a robot (robot_base)")
    )
    rig.send((2, 0)).says("robot_base listens on").says("not known to be simulated")
    rig.pause(1)
    rig.process.terminate()
    assert (rig.status(), rig.robot.heard) == (0, [])


def test_without_real_it_drives_a_simulator_until_something_else_listens(rig):
    from geometry_msgs.msg import Twist
    from rosgraph_msgs.msg import Clock

    from ddpg_nav.ros.node import open_node

    rig = rig(name="ros_gz_bridge")
    rig.node.create_publisher(Clock, "clock", 1)
    rig.driving(command=("-m", "ddpg_nav", "eval", "--attach")).says("Found a simulator")
    assert "not known to be simulated" not in rig.said
    with open_node("turtlebot3_node", local=True, namespace=rig.namespace) as other:
        other.create_subscription(Twist, "cmd_vel", lambda _: None, 10)
        rig.says(f"turtlebot3_node listens on {rig.namespace}/cmd_vel, and is not known to be sim")
        rig.pause(1)
        assert not rig.robot.moving
        heard = len(rig.robot.heard)
        rig.pause(1)
        assert len(rig.robot.heard) == heard


def test_a_goal_in_a_frame_that_cannot_be_reached_is_refused_with_the_reason(rig):
    rig = (
        rig()
        .launch(*REAL)
        .says("Ready.")
        .send((1, 0), frame="map")
        .says("Refused a goal: it is in 'map'")
    )
    rig.send((0.5, 0), frame="base_link", yaw=0).says("Arrived")


def test_a_lidar_that_sees_less_than_the_profile_says_is_refused(rig):
    def front_half(scan):
        scan.ranges, scan.angle_min = scan.ranges[-90:] + scan.ranges[:90], -np.pi / 2
        return scan

    rig = rig()
    rig.robot.edit_scan = front_half
    rig.launch(*REAL).says("it covers 180 degrees, not 360")
    assert (rig.status(), rig.robot.heard) == (2, [])


def test_a_policy_for_another_robot_is_refused(rig):
    rig = (
        rig(robot="turtlebot4", lidar="rplidar")
        .launch(*REAL, "--policy", "burger")
        .says("Not driving")
    )
    assert (rig.status(), rig.robot.heard) == (2, [])


@pytest.mark.parametrize(
    "command",
    [
        REAL,
        (*REAL, "--policy", "dwa"),
        (*REAL, "--policy", "mine.npz"),
        ("-m", "ddpg_nav", "guard"),
    ],
    ids=["shipped", "dwa", "trained", "guard"],
)
def test_a_robot_that_is_not_recognised_is_refused_until_it_is_named(rig, command):
    shutil.copy(ROOT / "policies" / "burger.npz", "mine.npz")
    shell = os.environ | {"TURTLEBOT3_MODEL": ""}
    rig = rig().launch(*command, env=shell).says("cannot tell which robot")
    assert (rig.status(), rig.robot.heard) == (2, [])
    rig.launch(*command, "--robot", "burger", env=shell)
    rig.says("Guarding" if "guard" in command else "Ready.")


@pytest.mark.parametrize(
    ("frame", "mount", "model", "name"),
    [
        ("rplidar_link", (-0.04, 0, 1.57), "", "turtlebot4"),
        ("rplidar_link", (0.3, 0, 0), "", None),
        ("base_scan", None, "waffle", "waffle_pi"),
        ("laser", (0.3, 0, 0), "burger", None),
        ("laser", (-0.032, 0.2, 0), "", None),
    ],
)
def test_a_name_that_tf_contradicts_is_no_evidence(frame, mount, model, name):
    found = recognise(frame, [], Scan([1.0], 0, 1, 0.1, 5, mount=mount), model)
    assert (found and found[0]) == name


def test_a_running_guard_that_lacks_a_setting_that_is_asked_for_is_refused(rig):
    save_robot(load_robot("burger").model_copy(update={"radius_m": 0.01}), Path("wide.yaml"))
    rig = rig()
    rig.launch("-m", "ddpg_nav", "guard", "--max-speed", 0.15, log="guard.txt").says("Guarding")
    asked = ["guard.deadman_button=2", "guard.margin_m=0.1", "guard.lookahead_s=1.5"]
    asked += ["guard.sensor_timeout_s=0.5", "max_speed=0.1"]
    rig.launch(
        *(*REAL, "--policy", "dwa", "--robot", "wide.yaml"),
        *(word for each in asked for word in ("--set", each)),
        ros=("-r", "cmd_vel:=cmd_vel_ddpg_nav", "-p", "use_sim_time:=true"),
    ).says("Not driving: the running guard's")
    for key in (*(each.partition("=")[0] for each in asked), "radius_m", "cmd_vel", "use_sim_time"):
        assert key in rig.log.read_text().partition("Not driving")[2]
    assert (rig.status(), rig.stand_in.travelled_m) == (2, 0)
    rig.driving("--max-speed", 0.2, "--set", "guard.margin_m=0.03")  # It is stricter than these.


def test_a_remote_guard_that_comes_back_without_its_settings_is_refused(rig):
    rig, guard = rig(), ("-m", "ddpg_nav", "guard")
    first = rig.launch(*guard, "--max-speed", 0.1, log="first.txt").process
    rig.launch(*REAL, "--set", "drive.guard=remote", "--max-speed", 0.1).says("Ready.")
    policy = rig.process
    first.terminate()
    rig.launch(*guard, "--nav2", log="second.txt")
    assert policy.wait(120) == 2
    assert "nav2 is True, and not False; its max_speed is 0.0" in Path("log.txt").read_text()


def test_a_dead_mans_switch_with_no_guard_is_refused(cli):
    done = cli("eval", "--real", "--set", "drive.guard=none", "--set", "guard.deadman_button=1")
    assert (done.returncode, "Drop drive.guard=none" in done.stderr) == (2, True)


@pytest.mark.parametrize("given", ["--ros-args -p use_sim_time:=true", "--config sim.yaml"])
def test_on_a_slow_simulated_clock_it_arrives_and_a_pause_loses_no_goal(rig, given):
    from geometry_msgs.msg import TwistStamped
    from rosgraph_msgs.msg import Clock

    from ddpg_nav.ros.messages import stamp_s

    rig, ages_s = rig(base="TwistStamped"), []
    clock = rig.node.create_publisher(Clock, "clock", 1)

    def with_clock(odometry):
        clock.publish(Clock(clock=odometry.header.stamp))
        return odometry

    rig.node.create_subscription(
        TwistStamped,
        "cmd_vel",
        lambda command: ages_s.append(rig.stand_in.time_s - stamp_s(command)),
        10,
    )
    Path("sim.yaml").write_text("/**:\n  ros__parameters:\n    use_sim_time: true\n")
    rig.launch(*REAL, *given.split(), ros=("-r", f"/clock:={clock.topic_name}"))
    rig.says("/clock does not advance")
    rig.robot.edit_odometry = with_clock
    rig.says("Ready.")
    rig.robot.real_time_factor = 0.25  # Its scans are then 0.8 s apart on the wall.
    rig.send((0.6, 0))
    wait_until(lambda: rig.stand_in.travelled_m > 0.1)
    assert "no scans" not in rig.log.read_text().partition("Goal 0")[2]
    rig.robot.real_time_factor = STEP_S / 4  # One step of 4 s, which is longer than drive.gap_s.
    wait_until(lambda: not rig.robot.moving, 3)
    rig.robot.real_time_factor = 1.0
    rig.says("Arrived")
    assert np.abs(ages_s[-50:]).max() < 0.5


@pytest.mark.needs("tf2_ros")
def test_tf_names_the_robot_and_a_map_goal_follows_the_localisation(rig):
    from geometry_msgs.msg import TransformStamped
    from rclpy.qos import DurabilityPolicy, QoSProfile
    from tf2_msgs.msg import TFMessage

    from ddpg_nav.ros.messages import to_pose, to_time

    def link(parent, child, pose):
        message, pose = TransformStamped(child_frame_id=child), to_pose(pose)
        message.header.frame_id, message.header.stamp = parent, to_time(rig.stand_in.time_s)
        message.transform.translation.x, message.transform.translation.y = (
            pose.position.x,
            pose.position.y,
        )
        message.transform.rotation = pose.orientation
        return TFMessage(transforms=[message])

    rig, shift = rig(robot="waffle_pi"), [0.0]
    static = rig.node.create_publisher(
        TFMessage,
        "tf_static",
        QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL),
    )
    static.publish(link("base_footprint", "base_scan", (-0.064, 0, 0)))
    moving, start = (
        rig.node.create_publisher(TFMessage, "tf", 10),
        rig.stand_in.odometry.copy(),
    )
    rig.node.create_timer(
        0.05,
        lambda: moving.publish(
            link("map", "odom", (*(to_local(start, np.zeros(2)) + (0, shift[0])), -start[2]))
        ),
    )
    rig.launch(*REAL).says("waffle_pi, going by where TF").says("Ready.").send(
        (1.2, 0), frame="map", yaw=0
    ).says("Goal 0")
    shift[0] = 0.6
    rig.says("Arrived")
    np.testing.assert_allclose(rig.stand_in.true_pose[:2], (1.2, -0.6), atol=0.28)


@pytest.mark.needs("tf2_ros")
def test_a_lidar_that_tf_shows_turned_and_upside_down_is_allowed_for(rig):
    import tf2_ros
    from geometry_msgs.msg import Quaternion, TransformStamped

    def remounted(scan):
        scan.ranges = array.array("f", np.roll(np.asarray(scan.ranges)[::-1], 91))
        return scan

    rig, link = rig(boxes=[BOX]), TransformStamped(child_frame_id="base_scan")
    link.header.frame_id, link.transform.translation.x = "base_footprint", -0.032
    link.transform.rotation = Quaternion(x=0.5**0.5, y=0.5**0.5, z=0.0, w=0.0)
    tf2_ros.StaticTransformBroadcaster(rig.node).sendTransform(link)
    rig.robot.edit_scan = remounted
    assert_goes_round_the_box(rig.launch(*REAL).says("turned by 90 degrees").says("Ready."))
    listeners = rig.node.get_subscriptions_info_by_topic(f"{rig.namespace}/tf")
    assert [each.node_name for each in listeners] == ["ddpg_nav"]  # The guard has no more need.


@pytest.mark.needs("nav2_msgs")
def test_navigate_to_pose_gives_feedback_and_takes_preemption_cancel_and_a_heading(rig):
    from action_msgs.msg import GoalStatus
    from nav2_msgs.action import NavigateToPose
    from rclpy.action import ActionServer

    rig, feedback = rig(), []
    client = action_client(rig.node, NavigateToPose, "navigate_to_pose")
    rig.launch(*REAL).says("Ready.")
    assert client.wait_for_server(60)

    def result_of(future):
        wait_until(future.done)
        return future.result()

    def ask(*goal, **options):
        return result_of(
            client.send_goal_async(
                NavigateToPose.Goal(pose=rig.pose(*goal, **options)), feedback.append
            )
        )

    assert not ask((1, 0), frame="map").accepted
    first = ask((2.6, 0))
    wait_until(lambda: len(feedback) > 3)
    assert 2 < feedback[-1].feedback.distance_remaining < feedback[0].feedback.distance_remaining
    second = ask((2.6, 1))
    replaced = result_of(first.get_result_async())
    assert replaced.status == GoalStatus.STATUS_ABORTED
    wait_until(lambda: rig.robot.moving)
    rig.assert_stops(second.cancel_goal_async, 0.5)
    assert result_of(second.get_result_async()).status == GoalStatus.STATUS_CANCELED
    third = ask((0.9, 0), yaw=1.0)
    assert result_of(third.get_result_async()).status == GoalStatus.STATUS_SUCCEEDED
    assert abs(wrap(rig.stand_in.odometry[2] - 1.0)) < 0.25

    last = ask((-2, 0)).get_result_async()
    rival = ActionServer(
        rig.node, NavigateToPose, "navigate_to_pose", lambda _: NavigateToPose.Result()
    )
    rig.says("robot_base also serves navigate_to_pose")
    rig.process.terminate()
    assert result_of(last).status == GoalStatus.STATUS_ABORTED
    del rival


@pytest.mark.needs("nav2_msgs")
def test_navigate_through_poses_takes_any_releases_list_of_poses(rig):
    from action_msgs.msg import GoalStatus
    from nav2_msgs.action import NavigateThroughPoses

    rig, feedback, goal = rig(), [], NavigateThroughPoses.Goal()
    client = action_client(rig.node, NavigateThroughPoses, "navigate_through_poses")
    rig.launch(*REAL).says("Ready.")
    assert client.wait_for_server(60)
    getattr(goal.poses, "goals", goal.poses).extend(rig.pose((x, 0)) for x in (0.4, 0.8))
    reply = client.send_goal_async(goal, feedback.append)
    wait_until(reply.done)
    result = reply.result().get_result_async()
    wait_until(result.done)
    assert result.result().status == GoalStatus.STATUS_SUCCEEDED
    assert [feedback[at].feedback.number_of_poses_remaining for at in (0, -1)] == [2, 1]


@pytest.mark.needs("irobot_create_msgs")
def test_a_turtlebot4s_bump_is_a_collision(rig):
    from irobot_create_msgs import msg as create

    rig = rig(robot="turtlebot4", lidar="rplidar")
    hazards = rig.node.create_publisher(create.HazardDetectionVector, "hazard_detection", 10)
    rig.driving()
    wait_until(hazards.get_subscription_count)
    bump = create.HazardDetectionVector(
        detections=[create.HazardDetection(type=create.HazardDetection.BUMP)]
    )
    rig.assert_stops(lambda: hazards.publish(bump), 0.5)
    log = Path("runs/real-001/episodes.csv")
    assert wait_until(lambda: log.exists() and rows(log))[0]["outcome"] == "collision"


def test_it_goes_on_learning_on_the_robot_and_keeps_the_policy_until_another_proves_better(
    rig, cli
):
    from ddpg_nav.policy.loading import read_policy
    from ddpg_nav.training.checkpoint import read_checkpoint

    settings = {
        "drive.random_goal_m": 0.9,
        "agent.batch_size": 8,
        "agent.critic_warmup": 8,
        "ros.validation_episodes": 1,
        "parts.reward": "my_parts:keep_distance",
    }
    shutil.copy(ROOT / "examples" / "my_parts.py", ".")
    rig = rig().launch(NODE, ros=parameters(real="true", steps=80, **settings)[1:])
    assert rig.process.wait(300) == 0, rig.log.read_text()
    assert not rig.robot.moving
    assert "no commands from the policy" not in rig.log.read_text()
    checkpoint = read_checkpoint(Path("runs/001"))
    assert checkpoint["learner"]["agent"]["updates"] > 100
    assert not np.array_equal(
        checkpoint["learner"]["agent"]["arrays"]["actor"][0, -2:],
        read_policy("burger").actor.weights["bias2"],
    )
    assert float(rows("runs/001/episodes.csv")[0]["reward_own"])
    assert checkpoint["records"][0]["inherited"]["episodes"] == 1
    assert json.loads(checkpoint["settings"])["noise"]["bound"] == 0.3
    assert "Add --real" in cli("train", "--resume", "runs/001").stderr
    assert "needs the guard" in cli("train", "--real", "--set", "drive.guard=none").stderr


def test_the_doctor_finds_faults_gives_fixes_and_moves_nothing(rig):
    def findings(rig):
        patient = "--set", "guard.sensor_timeout_s=1.5"  # A busy machine leaves gaps.
        rig.launch("-m", "ddpg_nav", "doctor", "--json", *patient, stderr=None)
        status, found = rig.status(), json.loads(rig.log.read_text())
        assert all(finding["fix"] for finding in found if finding["level"] != "ok")
        assert rig.robot.heard == []
        return status, " ".join(f"{finding['text']} {finding['fix']}" for finding in found)

    status, text = findings(rig(robot="turtlebot4", lidar="rplidar", base="TwistStamped"))
    assert status == 0
    assert all(
        words in text
        for words in ("turtlebot4", "takes TwistStamped", "720 beams", "s apart", "best effort")
    )
    assert ("bumps would go unnoticed" in text) == (not find_spec("irobot_create_msgs"))
    broken = rig(base=None)
    broken.robot.edit_scan, broken.robot.edit_odometry = filled(np.inf), lambda _: None
    status, text = findings(broken)
    assert status == 1
    assert all(
        words in text
        for words in ("may be dead", "odom is advertised but silent", "no base listens")
    )


def test_numbers_of_any_type_go_into_messages():
    from rclpy.serialization import serialize_message

    from ddpg_nav.ros import messages

    twist = messages.to_twist((1, np.float32(0.5)))
    assert (type(twist.linear.x), type(twist.angular.z)) == (float, float)
    assert serialize_message(messages.to_laser_scan(Scan([1, 2], 0, np.float32(1), 0, 3), 5))
    assert serialize_message(
        messages.to_odometry((1, 2, np.float32(3)), (0, 0), np.float32(1), "odom")
    )
