"""`ddpg-nav doctor`: its judgement of the stand-in, and its fixes, pasted over real topics."""

import json
import shlex
import subprocess
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from rig import ROOM
from scenes import scene_of

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.perception.monitor import SensorMonitor
from ddpg_nav.robot.doctor.findings import DoctorCommand
from ddpg_nav.robot.doctor.profile import corrected, judge_profile
from ddpg_nav.robot.doctor.recording import HeardCommand, HeardOdometry, HeardScan, Recording
from ddpg_nav.robot.doctor.sensors import judge_rate, judge_scans, judge_together
from ddpg_nav.robot.doctor.topics import NAMES, Wiring, find_wiring
from ddpg_nav.sim.stand_in import STEP_S, StandIn
from ddpg_nav.sim.stand_in_faults import parse_faults

FURNITURE = [(1.6, 1.0, 0.3, 0.5, 0.8), (-1.0, -1.4, 0, 1.0, 0.4), (-1.2, 1.3, 0.8, 0.4, 0.4)]
AT_REST = [(3.5, 0, 0)]
DRIVE = [(1, 0, 0), (3, 0.15, 0), (1, 0, 0), (2.5, 0, 0.7), (1.5, 0, 0)]  # Seconds, m/s, rad/s.
RIGS = [("burger", "lds01"), ("waffle_pi", "lds02"), ("turtlebot4", "rplidar"), ("jackal", "")]


def stand_in_of(faults="", robot="burger", lidar="", boxes=(), seed=0):
    scene = scene_of([*ROOM, *FURNITURE, *boxes])
    faults = parse_faults(faults.split())
    return StandIn(load_robot(robot), lidar, scene, (0, 0, 0), seed, faults)


def record(stand_in, moves=AT_REST, behind_s=0.0):
    """What the doctor hears while a person drives, on a machine whose clock is behind by this."""
    recording = Recording()
    for _ in range(100):  # Late scans need a past.
        stand_in.step()
    for seconds, *command in moves:
        for step in range(round(seconds / STEP_S)):
            stand_in.command = np.array(command, float)
            odometry, scan = stand_in.step()
            now_s = recording.end_s = stand_in.time_s - behind_s
            if moves != AT_REST and step % 4 == 0:
                recording.commands.append(HeardCommand(now_s, stand_in.command))
            if odometry:
                pose, velocity, stamp_s = odometry
                recording.odometry.append(HeardOdometry(now_s, stamp_s, pose, velocity))
            if scan:
                recording.scans.append(HeardScan(now_s, scan.stamp, scan))
    return recording


def judged(recording, robot, **options):
    """The worst level short of a warning, and all that is said."""
    settings, command = Settings(), DoctorCommand()
    findings = [judge_scans(recording, robot)]
    if findings[0].level != "problem":
        findings += judge_profile(recording, robot, settings, command)
        findings += judge_together(recording, robot, settings.guard, command, **options)
    levels = {finding.level for finding in findings}
    worst = next(level for level in ("problem", "unknown", "ok") if level in levels)
    return worst, " ".join(" ".join(finding[1:]) for finding in findings)


@pytest.mark.parametrize(("robot", "lidar"), RIGS)
def test_a_healthy_robot_passes_and_is_told_what_rest_leaves_unchecked(robot, lidar):
    for moves, words in ((AT_REST, "only driving can check"), (DRIVE, "never disagreed")):
        stand_in = stand_in_of("", robot, lidar)
        level, said = judged(record(stand_in, moves), stand_in.robot)
        assert (level, words in said, "mask_m" in said) == ("ok", True, False), said


@pytest.mark.parametrize(
    ("fault", "moves", "expected", "words"),
    [
        ("frozen-scans", AT_REST, "problem", "scans are frozen"),
        ("repeated-odometry", AT_REST, "problem", "keeps sending the same message"),
        ("noisy-odometry=5", AT_REST, "problem", "odometry jumps about"),
        ("noisy-odometry=0.2", AT_REST, "problem", "odometry jumps about"),
        ("huge-odometry", AT_REST, "problem", "not a sound number"),
        ("no-range-max", AT_REST, "problem", "header has range_max = 0"),
        ("late-scans=1", AT_REST, "unknown", "doctor --seconds 20"),
        ("late-scans=2", AT_REST, "unknown", "doctor --seconds 20"),
        ("lidar-clock=1", AT_REST, "unknown", "doctor --seconds 20"),  # It looks just the same.
        ("lidar-clock=-2", AT_REST, "ok", "taken for two clocks"),
        ("lidar-clock=60", AT_REST, "ok", "taken for two clocks"),
        ("late-scans=1", DRIVE, "problem", "they come late"),
        ("late-scans=2", DRIVE, "problem", "they come late"),
        ("lidar-clock=1", DRIVE, "ok", "the motion shows two clocks"),
        ("frozen-scans", DRIVE, "problem", "repeats the same ranges"),
        ("frozen-odometry", DRIVE, "problem", "odometry is frozen|it is frozen"),
        ("late-odometry", DRIVE, "problem", "odometry is frozen|it is frozen"),
        ("scaled-odometry", DRIVE, "problem", "odometry is frozen|it is frozen"),
        ("spinning-wheels", DRIVE, "problem", "wheels are slipping"),
        ("dropped-commands", DRIVE, "problem", "base does not follow"),
        ("upside-down", DRIVE, "problem", "lidar.upside_down to true"),
    ],
)
def test_each_fault_is_named(fault, moves, expected, words, burger):
    level, said = judged(record(stand_in_of(fault), moves), burger)
    assert level == expected, said
    assert any(each in said for each in words.split("|")), said


def test_this_machines_clock_tells_a_base_that_is_ahead_from_scans_that_are_late(burger):
    recording = record(stand_in_of("lidar-clock=3"), behind_s=3)
    assert judged(recording, burger)[0] == "ok"
    level, said = judged(recording, burger, stamped_commands=True)
    assert (level, "3.0 s ahead of this machine's" in said) == ("unknown", True)


def test_a_command_beyond_the_limits_is_not_held_against_the_base(burger):
    level, said = judged(record(stand_in_of(), [(1, 0, 0), (4, 0.5, 0), (1, 0, 0)]), burger)
    assert (level, "that the base follows commands" in said) == ("ok", True)
    too_fast = record(stand_in_of("", "jackal"), [(1, 0, 0), (4, 0.4, 0), (1, 0, 0)])
    assert judged(too_fast, burger)[0] == "ok"


def test_a_lidar_without_noise_passes_in_a_simulator_or_once_the_robot_moves(burger):
    assert judged(record(stand_in_of("frozen-scans")), burger, simulated=True)[0] == "ok"
    recording = record(stand_in_of(), [(3, 0, 0), *DRIVE])
    first = recording.scans[0].scan.ranges
    for index, heard in enumerate(recording.scans[:14]):
        recording.scans[index] = heard._replace(scan=replace(heard.scan, ranges=first))
    assert judged(recording, burger)[0] == "ok"


@pytest.mark.parametrize(
    ("lidar", "inside_m", "expected"),
    [("lds01", 0.017, "ok"), ("lds02", 0.0, "problem"), ("lds01", -0.02, "problem")],
)
def test_the_mask_for_the_robots_own_posts_clears_the_guards_view(lidar, inside_m, expected):
    stand_in = stand_in_of(f"posts={inside_m}", "waffle_pi", lidar)
    recording = record(stand_in)
    level, said = judged(recording, stand_in.robot)
    robot = corrected(recording, stand_in.robot, Settings())
    assert level == expected
    assert f"lidar.mask_m: {robot.lidar.mask_m}" in said
    assert np.sign(robot.lidar.mask_m[1::3]).tolist() in ([1, -1], [-1, 1])

    later, monitor = record(stand_in), SensorMonitor(robot, Settings().guard)
    assert "mask_m" not in judged(later, robot)[1]
    monitor.on_odometry(np.zeros(3), np.zeros(2), 0, 0)
    for heard in later.scans:
        monitor.on_scan(heard.scan, 0)
        assert monitor.obstacles.clearance_m(np.zeros(3)) > 0.5


@pytest.mark.parametrize(("length_m", "gap_m"), [(2.0, 0.0), (2.0, 0.05), (0.2, 0.03)])
def test_a_wall_or_a_box_beside_the_robot_is_never_masked(length_m, gap_m):
    stand_in = stand_in_of("", "waffle_pi", boxes=[(0, 0.153 + gap_m + 0.05, 0, length_m, 0.1)])
    recording = record(stand_in)
    assert "something wide" in judged(recording, stand_in.robot)[1]
    assert corrected(recording, stand_in.robot, Settings()).lidar.mask_m == []


def test_a_corrected_profile_keeps_the_view_that_the_body_leaves(burger):
    view = {"angle_min_rad": -1.5, "field_of_view_deg": 180.0, "beams": 180}
    robot = burger.with_lidars([burger.lidar.model_copy(update=view | {"range_min_m": 0.01})])
    robot = robot.with_lidars([robot.lidar.model_copy(update={"blind_m": 0.0})])
    lidar = corrected(record(stand_in_of()), robot, Settings()).lidar
    assert lidar.range_min_m > 0.1
    assert lidar.model_dump(include=set(view)) == view


def test_a_slow_sensor_gets_a_timeout_that_it_meets_and_one_that_stops_does_not():
    slow = judge_rate("scan", [1.0, 1.0, 1.0, 0.3], 4, 0.6, DoctorCommand())
    timeout_s = float(slow.command.rpartition("guard.sensor_timeout_s=")[2])
    assert slow.level == "problem"
    assert (
        judge_rate("scan", [1.0, 1.0, 1.0, 0.3], 4, timeout_s, DoctorCommand()).level != "problem"
    )
    stopped = judge_rate("scan", [0.2, 0.2, 0.2, 3.0], 4, 0.6, DoctorCommand())
    assert (stopped.level, stopped.command) == ("problem", "")


@pytest.mark.parametrize(
    ("namespace", "offered", "expected"),
    [
        ("", "/scan | /base/odom | /base/cmd_vel", ":/scan /base/odom /base/cmd_vel"),
        ("/base", "/scan | /base/odom | /base/cmd_vel", "/base:/scan /base/odom /base/cmd_vel"),
        ("/base", "/scan | /base/odom | /cmd_vel", ":/scan /base/odom /cmd_vel"),
        ("", "/a/laser | /a/odom | /a/cmd_vel", "/a:/a/laser /a/odom /a/cmd_vel"),
        ("/typo", "/scan | /odom | /cmd_vel", ":/scan /odom /cmd_vel"),
        ("", "/scan | /odom | /base/cmd_vel /cmd_vel_nav", ":/scan /odom /cmd_vel_nav"),
        # Another robot's topics never stand in.
        ("/a", "/a/scan /b/scan | /b/odom | /a/cmd_vel /b/cmd_vel", "/a:/a/scan /a/cmd_vel"),
        ("/a", "/b/scan | /a/odom /b/odom | /a/cmd_vel /b/cmd_vel", "/a:/a/odom /a/cmd_vel"),
        ("", "/a/scan /b/scan | /b/odom | /a/cmd_vel /b/cmd_vel", "/a:/a/scan /a/cmd_vel"),
        ("/a", "/a/scan | /a/odom /b/odom | /b/cmd_vel", "/a:/a/scan /a/odom"),
    ],
)
def test_it_finds_the_topics_of_one_robot(namespace, offered, expected):
    offered = dict(zip(NAMES, map(str.split, offered.split("|")), strict=True))
    found = find_wiring(Wiring(namespace, {name: f"{namespace}/{name}" for name in NAMES}), offered)
    topics = [found.topics[name] for name in NAMES if name in found.topics]
    assert f"{found.namespace}:{' '.join(topics)}" == expected
    assert find_wiring(found, offered) == found  # The advice does not go in a circle.


def test_bad_options_are_refused_and_no_file_is_overwritten(cli):
    Path("mine.yaml").write_text("mine")
    for arguments, words in (
        (["--seconds", "nan"], "from 2 to 120"),
        (["--out", "mine.yaml"], "never overwritten"),
        (["--out", "nowhere/new.yaml"], "no folder"),
    ):
        done = cli("doctor", *arguments)
        assert (done.returncode, words in done.stderr) == (2, True)
    assert Path("mine.yaml").read_text() == "mine"


# The rest runs the command against the stand-in, over real topics.


class Report:
    def __init__(self, done):
        self.status, self.findings = done.returncode, json.loads(done.stdout)
        assert all(each["fix"] for each in self.findings if each["level"] != "ok")

    def about(self, words):
        return [each for each in self.findings if words in each["text"]]

    def fix_for(self, words):
        (finding,) = self.about(words)
        return finding["command"]

    def __repr__(self):
        return json.dumps(self.findings[6:], indent=1)


@pytest.fixture
def paste(cli):
    """Runs a line as the shell would."""

    def run(line):
        program, command, *arguments = shlex.split(line)
        assert program == "ddpg-nav"
        return Report(cli(command, "--json", *arguments))

    return run


@pytest.fixture
def robot():
    """Starts a stand-in in a namespace, with its topics remapped by `rules`."""
    from geometry_msgs import msg
    from stand_in_node import StandInNode

    from ddpg_nav.ros.node import open_node

    def start(stand_in, namespace="/bot", rules=(), base="Twist"):
        arguments = ["--ros-args", *(word for rule in rules for word in ("-r", rule))]
        options = {"local": True, "logs": False, "arguments": arguments, "namespace": namespace}
        node = stack.enter_context(open_node("robot_base", **options))
        return stack.enter_context(closing(StandInNode(node, stand_in, getattr(msg, base))))

    with ExitStack() as stack:
        yield start


def teleoperate(base, command_at):
    """Publishes `command_at(seconds)` ten times a second."""
    from geometry_msgs.msg import Twist

    from ddpg_nav.ros.messages import to_twist

    publisher = base.node.create_publisher(Twist, "cmd_vel", 10)
    base.node.create_timer(
        0.1, lambda: publisher.publish(to_twist(command_at(base.stand_in.time_s)))
    )


# A busy test machine leaves gaps between messages that a robot would not.
PATIENT = "ddpg-nav doctor --seconds 2 --set guard.sensor_timeout_s=1.5"
AT_BOT = f"{PATIENT} --set namespace=bot"


@pytest.mark.ros
@pytest.mark.parametrize(
    ("namespace", "rules", "first"),
    [
        ("/", [f"{name}:=/diff_drive_controller/{name}" for name in ("odom", "cmd_vel")], PATIENT),
        ("/fleet/bot", ["scan:=laser"], f"{PATIENT} --ros-args -r __ns:=/wrong -r scan:=old"),
    ],
)
def test_one_paste_finds_all_the_topics_and_nothing_is_sent(robot, paste, namespace, rules, first):
    base = robot(stand_in_of(), namespace, rules)
    before = paste(first)
    assert before.status == 1
    (problem,) = [each for each in before.findings if each["level"] == "problem"]
    after = paste(problem["command"])
    assert after.status == 0, after
    assert after.about("takes Twist")
    assert paste(after.fix_for("cannot tell which robot")).about("going by --robot")
    assert base.heard == []


@pytest.mark.ros
def test_the_fixes_for_a_turtlebot4_add_up(robot, paste):
    from sensor_msgs.msg import Joy
    from std_msgs.msg import Empty

    base = robot(stand_in_of("", "turtlebot4"), base="TwistStamped")
    settings = "--set guard.deadman_button=4 --set drive.cmd_vel_type=twist"
    report = paste(f"{AT_BOT} --robot burger {settings}")
    assert report.about("nothing publishes /bot/joy")
    base.node.create_publisher(Joy, "joy", 1)
    for words in ("the profile is a burger's", "drive.cmd_vel_type is twist"):
        assert report.status == 1
        report = paste(report.fix_for(words))
        assert not report.about(words)

    # The edit is pasted on a file with a line like the republisher's.
    edit = shlex.split(report.fix_for("nothing publishes /bot/hazard_detection"))[1:4]
    Path("topics.yaml").write_text('# "mouse", "Mouse",\n# "hazard_detection", "Hazards",\n')
    subprocess.run([*edit, "topics.yaml"], check=True)
    assert Path("topics.yaml").read_text().split("\n")[:2] == [
        '# "mouse", "Mouse",',
        '  "hazard_detection", "Hazards",',
    ]
    base.node.create_publisher(Empty, "hazard_detection", 1)
    report = paste(report.fix_for("button 4 also enables its teleoperation"))
    assert report.status == 0, report
    assert not report.about("hazard_detection") + report.about("dead man's")


@pytest.mark.ros
def test_the_pasted_profile_has_the_lidar_and_masks_the_posts(robot, paste):
    robot(stand_in_of("posts=-0.01", "waffle_pi")).edit_scan = _front_half_missing
    Path("my_robot.yaml").write_text("mine")
    before = paste(f"{AT_BOT} --robot waffle_pi")
    assert before.status == 1
    assert before.fix_for("it covers") == before.fix_for("takes it for an obstacle")
    written = paste(before.fix_for("it covers"))
    for report in (written, paste(written.fix_for("wrote my_robot_2.yaml"))):
        assert report.status == 0, report
        assert not report.about("always sees") + report.about("it covers")
    lidar = load_robot("my_robot_2.yaml").lidar
    assert (lidar.beams, len(lidar.mask_m)) == (180, 6)
    assert Path("my_robot.yaml").read_text() == "mine"


def _front_half_missing(scan):
    scan.ranges, scan.angle_min = scan.ranges[90:270], 90 * scan.angle_increment
    return scan


@pytest.mark.ros
def test_the_pasted_profile_turns_an_upside_down_lidar_over(robot, paste):
    base = robot(stand_in_of("upside-down"))
    teleoperate(base, lambda time_s: (0, 0.7 if time_s % 4 < 2.5 else 0))
    before = paste(f"{AT_BOT} --robot burger --seconds 8")
    assert before.status == 1
    after = paste(before.fix_for("once they are turned over"))
    assert after.status == 0, after
    assert load_robot("my_robot.yaml").lidar.upside_down


@pytest.mark.ros
@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        ("frozen-scans", 1, "scans are frozen"),
        ("huge-odometry", 1, "not a sound number"),
        ("late-scans=2", 3, "the scans come late"),
        ("base-clock", 3, "may drop commands as too old"),
    ],
)
def test_a_fault_fails_the_command(robot, paste, fault, status, words):
    base = robot(stand_in_of(fault))
    report = paste(AT_BOT)
    assert (report.status, len(report.about(words))) == (status, 1), report
    assert not report.about("the sensors agree")
    assert base.heard == []


@pytest.mark.ros
def test_a_node_that_keeps_sending_zero_fails_the_command(robot, paste):
    teleoperate(robot(stand_in_of()), lambda _: (0, 0))
    report = paste(AT_BOT)
    assert (report.status, len(report.about("keeps sending zero"))) == (1, 1), report


@pytest.mark.ros
def test_a_point_cloud_gets_its_converter(robot, paste):
    robot(stand_in_of("point-cloud"))
    command = paste(AT_BOT).fix_for("/bot/points has a PointCloud2")
    assert command.startswith("ros2 run pointcloud_to_laserscan pointcloud_to_laserscan_node")
    assert "-r cloud_in:=/bot/points -r scan:=/bot/scan" in command


@pytest.mark.ros
@pytest.mark.needs("tf2_ros")
def test_odometry_from_tf_alone_will_do(robot, paste):
    robot(stand_in_of("tf-odometry"))
    report = paste(AT_BOT)
    assert (report.status, len(report.about("odometry from TF comes at"))) == (0, 1), report
