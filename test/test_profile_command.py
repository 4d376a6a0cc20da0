"""`ddpg-nav robot`: its files, a running robot, and the page that describes it."""

import math
import re
import shlex
import shutil
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, ROOT, corner_robot, rows
from PIL import Image
from rig import ROOM
from scenes import scene_of
from urdf_samples import BOX, CORNERS, WHEELS, guessed, joint, lidar, link, robot, warned, write

from ddpg_nav import Scan
from ddpg_nav.config.files import dotted, validate
from ddpg_nav.config.robot import (
    SHIPPED_ROBOTS,
    BaseFrame,
    Robot,
    load_robot,
    read_robot,
    save_robot,
)
from ddpg_nav.description.profile import build_profile
from ddpg_nav.description.running_robot import RunningLidar, RunningRobot
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.sim.stand_in import StandIn
from ddpg_nav.util.errors import UserError

CART = robot(BOX, WHEELS, lidar())


def test_the_file_loads_and_both_it_and_the_terminal_give_each_source(cli):
    urdf = write("my robot/cart.urdf", CART)
    done = cli("robot", "--urdf", urdf, "--out", "my cart.yaml", "--png", "cart.png")
    assert done.returncode == 0, done.stderr
    assert load_robot("my cart.yaml") == build_profile("my cart", urdf=urdf).robot
    for text in (done.stdout, Path("my cart.yaml").read_text()):
        assert re.search(r"max_linear_mps\W+0.5\W+GUESSED: ", text)
        assert re.search(r"beams\W+271\W+the URDF's Gazebo sensor on laser", text)
    assert (
        "Check the 7 GUESSED value(s) in it. Try: ddpg-nav eval --robot 'my cart.yaml'"
        in done.stderr
    )
    assert Image.open("cart.png").format == "PNG"


def test_the_file_holds_every_lidar_and_the_base_frame(cli):
    urdf = write("cart.urdf", robot(BOX, WHEELS, lidar(), lidar("rear", "-0.3 0 0", "0 0 3")))
    assert cli("robot", "--urdf", urdf, "--out", "cart.yaml", "--png", "cart.png").returncode == 0
    cart = load_robot("cart.yaml")
    assert cart == build_profile("cart", urdf=urdf).robot
    assert [each.x_m for each in cart.lidars] == [0.45, -0.15]
    assert cart.base_frame == BaseFrame(name="base_link", x_m=0.15)
    assert "format_version: 3\n" in Path("cart.yaml").read_text()


def test_names_stay_inside_their_comments(cli):
    name = "a&#10;mass_kg: 1&#13;&#x85;&#x2028;radius_m: 2"
    write("cart.urdf", robot(BOX, WHEELS, lidar(name), lidar(f"{name}b", rpy="0 0 3")))
    assert (
        cli("robot", "--urdf", "cart.urdf", "--out", "$^$.yaml", "--png", "a.png").returncode == 0
    )
    cart = load_robot("$^$.yaml")
    assert (cart.name, cart.mass_kg, cart.radius_m) == ("$^$", 22, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--out new.yaml", "Give --urdf, --nav2-params or --real"),
        ("--urdf cart.urdf --out mine.yaml", "never overwritten. Choose another --out"),
        (
            "--urdf cart.urdf --out new.yaml --png mine.png",
            "never overwritten. Choose another --png",
        ),
        ("--urdf cart.urdf --out new.png --png new.png", "must end in .yaml"),
        ("--urdf cart.urdf --out no/new.yaml", "There is no folder no"),
        ("--urdf gone.urdf --out new.yaml", "Cannot read gone.urdf"),
        ("--urdf cart.urdf --xacro-arg length --out new.yaml", "takes NAME:=VALUE"),
    ],
)
def test_a_mistake_writes_nothing(cli, arguments, message):
    before = {write(name, CART) for name in ("cart.urdf", "mine.yaml", "mine.png")}
    done = cli("robot", *arguments.split())
    assert done.returncode == 2
    assert message in done.stderr
    assert {path: path.read_text() for path in Path().iterdir()} == dict.fromkeys(before, CART)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"wheel_separation_m": 0.8}, "puts a wheel outside the body"),
        ({"footprint_m": [1, 1, 1, -1, 0.5, 0]}, "does not hold .0, 0."),
        ({"wheel_radius_m": 80}, "larger than the body"),
        ({"response.dead_band_mps": 1}, "could never drive"),
        ({"response.dead_band_radps": 2}, "could never turn"),
        ({"lidar.x_m": 0.3, "lidar.y_m": -0.4}, "0.20 m outside the body"),
        ({"lidar.z_m": 1.2}, "above height_m"),
        ({"lidar.range_max_m": 0.2}, "ends inside the body"),
        ({"lidar.angle_min_rad": -135}, "Give radians"),
        ({"lidar.field_of_view_deg": 4.71}, "Give degrees"),
    ],
)
def test_a_profile_that_contradicts_itself_is_refused_but_a_stored_one_opens(changes, message):
    keys = dotted(load_robot("courier").model_dump(exclude_none=True)) | changes
    stored = validate(Robot, keys, "A policy's profile")
    save_robot(stored, Path("robot.yaml"))
    with pytest.raises(UserError, match=f"robot.yaml contradicts itself: .*{message}"):
        load_robot("robot.yaml")
    assert read_robot(Path("robot.yaml")) == stored


def test_the_shipped_profiles_and_the_examples_load():
    names = [*SHIPPED_ROBOTS, *map(str, (ROOT / "examples" / "bodies").glob("*.yaml"))]
    assert [load_robot(name).name for name in names] == [Path(name).stem for name in names]


def running(description, frame="laser", base="base_link", pose=None):
    scan = Scan(np.ones(181), -math.pi / 4, math.radians(1), 0.06, 25)
    return RunningRobot(description, [RunningLidar([scan], frame, pose)], base)


UPSIDE_DOWN = np.array([[1, 0, 0, 0.28], [0, -1, 0, 0.02], [0, 0, -1, 0.04], [0, 0, 0, 1]])


def test_tf_and_the_scans_beat_the_urdf():
    profile = build_profile("cart", running=running(CART, pose=UPSIDE_DOWN))
    found = profile.robot.lidar
    assert (*found.mount, found.z_m, found.upside_down) == (0.43, 0.02, 0, 0.24, True)
    assert (found.beams, found.field_of_view_deg, found.angle_min_rad) == (181, 180, -2.3562)
    assert (found.range_min_m, found.range_max_m) == (0.06, 25)
    assert not profile.unused_lidars


def test_the_scans_frame_picks_among_the_urdfs_lidars():
    urdf = robot(BOX, WHEELS, lidar(), lidar("rear", "-0.3 0 0", "0 0 3"))
    profile = build_profile("cart", running=running(urdf, "robot1/rear"))
    assert profile.robot.lidar.mount == (-0.15, 0, 3)
    assert profile.robot.lidar_2.mount == (0.45, 0, 0)
    assert warned(profile, "robot1/rear on scan, laser on scan_2")


def test_an_unknown_frame_makes_the_urdfs_lidar_a_guess():
    profile = build_profile("cart", running=running(CART, "elsewhere"))
    assert (profile.robot.lidar.x_m, profile.robot.lidar.beams) == (0.45, 181)
    assert "lidar.x_m" in guessed(profile)
    assert warned(profile, "Neither TF nor a URDF has the scans' frame 'elsewhere'")


def test_with_no_description_nav2_gives_the_body_and_the_height_is_a_guess():
    with pytest.raises(UserError, match="Nothing was heard on robot_description"):
        build_profile("cart", running=running(""))
    nav2 = write("nav2.yaml", "/**: {ros__parameters: {robot_radius: 0.3}}")
    profile = build_profile("cart", running=running("", pose=UPSIDE_DOWN), nav2_params=nav2)
    assert (profile.robot.lidar.x_m, profile.robot.lidar.z_m) == (0.28, 0.04)
    assert guessed(profile) & {"lidar.x_m", "lidar.z_m"} == {"lidar.z_m"}


@pytest.fixture
def bring_up():
    """Starts a stand-in in the namespace `bot`, with a latched `robot_description`."""
    from rclpy.qos import DurabilityPolicy, QoSProfile
    from stand_in_node import StandInNode
    from std_msgs.msg import String

    from ddpg_nav.ros.node import open_node

    def start(model, profile=None, **options):
        node = stack.enter_context(
            open_node("robot_base", local=True, logs=False, namespace="/bot")
        )
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        frames = "".join(
            link(name) + joint(name, "0.1 0 0.08") for name in ("base_scan", "rplidar_link")
        )
        if profile:
            frames += link("base_scan_2") + joint("base_scan_2", "-0.3 0 0.08")
        description = String(data=robot(BOX, WHEELS, frames))
        node.create_publisher(String, "robot_description", latched).publish(description)
        stand_in = StandIn(profile or load_robot("burger"), model, scene_of(ROOM), (0, 0, 0))
        return stack.enter_context(closing(StandInNode(node, stand_in, **options)))

    with ExitStack() as stack:
        yield start


REAL = ("robot", "--real", "--out", "cart.yaml", "--set", "namespace=bot")


@pytest.mark.ros
@pytest.mark.parametrize(
    ("model", "beams", "ranges_m"),
    [("rplidar", [720], (0.15, 12)), ("lds02", range(198, 261), (0.15, 8))],
)
def test_a_running_robot_is_read_and_sent_nothing(cli, bring_up, model, beams, ranges_m):
    base = bring_up(model, scan_topic="laser")
    done = cli(*REAL, "--ros-args", "-r", "scan:=laser")
    assert done.returncode == 0, done.stderr
    cart = load_robot("cart.yaml")
    assert set(map(tuple, cart.corners.tolist())) == CORNERS
    assert (*cart.lidar.mount, cart.lidar.z_m, cart.lidar.field_of_view_deg) == (
        0.25,
        0,
        0,
        0.28,
        360,
    )
    assert cart.lidar.beams in beams
    assert (cart.lidar.range_min_m, cart.lidar.range_max_m) == ranges_m
    # An LDS-02 declares 0 to 100 m.
    assert bool(re.search(r"range_max_m.*GUESSED", done.stdout)) == (model == "lds02")
    assert base.heard == []


@pytest.mark.ros
@pytest.mark.needs("tf2_ros")
def test_a_running_robots_tf_places_the_lidar(cli, bring_up):
    from ddpg_nav.ros.transforms import SimulatedFrames

    base = bring_up("lds01")
    frames = SimulatedFrames(base.node, "tf", load_robot("burger"))
    base.edit_odometry = lambda message: frames.update(message) or message
    done = cli(*REAL)
    assert "TF, from base_footprint to base_scan" in done.stdout
    assert load_robot("cart.yaml").lidar.x_m == pytest.approx(0.15 - 0.032)


@pytest.mark.ros
def test_a_transform_places_the_lidar_upside_down(cli, bring_up, monkeypatch):
    """It needs no tf2_ros, which no package registry has."""
    from geometry_msgs.msg import Quaternion, Transform, Vector3

    from ddpg_nav.ros.transforms import Frames

    turned_over = Quaternion(x=math.cos(0.25), y=math.sin(0.25), z=0.0, w=0.0)
    transform = Transform(translation=Vector3(x=0.2, y=0.1, z=-0.05), rotation=turned_over)
    monkeypatch.setattr(Frames, "newest_transform", lambda *_: transform)
    bring_up("lds01")
    assert cli(*REAL).returncode == 0
    found = load_robot("cart.yaml").lidar
    assert (*found.mount, found.z_m, found.upside_down) == (0.35, 0.1, 0.5, 0.15, True)


@pytest.mark.ros
def test_each_lidar_of_a_running_robot_is_read(cli, bring_up):
    bring_up("", profile=corner_robot())
    assert cli(*REAL).returncode == 0
    lidars = load_robot("cart.yaml").lidars
    assert [(each.x_m, each.beams) for each in lidars] == [(0.25, 541), (-0.15, 271)]


@pytest.mark.ros
def test_with_no_robot_it_points_to_the_doctor(cli):
    done = cli(*REAL)
    assert done.returncode == 2
    assert "No scan came on /bot/scan" in done.stderr
    assert not Path("cart.yaml").exists()


@pytest.mark.slow
def test_the_page_leads_from_a_urdf_to_a_first_episode(cli):
    shutil.copytree(ROOT / "examples" / "own_robot", ".", dirs_exist_ok=True)
    short = ["--set", "episode.max_steps=10"]
    tiny = "--world stage1 --steps 120 --set noise.warmup_steps=100 --set train.robots=2 --set agent.batch_size=4"
    budgets = {
        "robot": [],
        "eval": [*short, "--out", "scores"],
        "train": [*QUICK, *short, *tiny.split()],
    }
    lines = re.findall(r"```bash\n(.*)\n```", (ROOT / "docs" / "own-robot.md").read_text())
    assert [line.split()[1] for line in lines] == list(budgets)
    for line in lines:
        _, command, *arguments = shlex.split(line)
        done = cli(command, *arguments, *budgets[command])
        assert done.returncode == 0, done.stderr
        assert command != "robot" or not re.search("GUESSED|Warning", done.stdout + done.stderr)
    assert read_policy("rover").layout.robot == load_robot("rover.yaml")
    assert len(rows("scores/episodes.csv")) == 1
    assert Image.open("first-goal.gif").n_frames > 1
