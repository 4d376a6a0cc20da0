"""A profile from a URDF or xacro file."""

import math
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import shapely
import trimesh
from helpers import body
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from urdf_samples import (
    BOX,
    CORNERS,
    JOINTS,
    WHEEL,
    WHEELS,
    braking,
    corners,
    guessed,
    joint,
    lidar,
    link,
    plugin,
    robot,
    warned,
    wheel,
    write,
)

from ddpg_nav.config.robot import Robot, load_robot
from ddpg_nav.description.outline import MOST_CORNERS, footprint_of
from ddpg_nav.description.profile import build_profile
from ddpg_nav.description.urdf import Urdf
from ddpg_nav.util.errors import UserError

RAMPS = {"linear_accel_mps2", "linear_decel_mps2", "angular_accel_radps2", "angular_decel_radps2"}


@pytest.fixture(autouse=True)
def _no_ros_packages(monkeypatch):
    for variable in ("AMENT_PREFIX_PATH", "ROS_PACKAGE_PATH"):
        monkeypatch.delenv(variable, raising=False)


def profile_of(*parts, file="cart.urdf", **options):
    return build_profile("cart", urdf=write(file, robot(*parts)), **options)


def test_lengths_start_on_the_floor_below_the_axle():
    profile = profile_of(BOX, WHEELS, lidar())
    cart = profile.robot
    assert corners(profile) == CORNERS
    assert (cart.height_m, cart.mass_kg) == (0.3, 22)
    assert (cart.wheel_radius_m, cart.wheel_separation_m) == (0.1, 0.4)
    assert (*cart.lidar.mount, cart.lidar.z_m) == (0.45, 0, 0, 0.25)
    assert warned(profile, "base_link is 0.150 m from the middle of the axle")
    speeds = {"max_linear_mps", "max_reverse_mps", "max_angular_radps"}
    assert guessed(profile) == speeds | RAMPS


def test_a_skid_steer_base_turns_about_the_middle_of_its_wheels():
    wheels = [wheel(f"w{x}{y}", f"{x} {y} -0.1") for x in (-0.2, 0.1) for y in (-0.2, 0.2)]
    assert profile_of(BOX, *wheels, lidar()).robot.lidar.x_m == 0.35


def test_casters_and_idlers_are_not_the_axle():
    swivel = link("fork") + joint("fork", "0.25 0 -0.1", kind="continuous", axis="0 0 1")
    small = wheel("small", "0.3 0.1 -0.17", '<cylinder radius="0.03" length="0.02"/>')
    profile = profile_of(BOX, WHEELS, swivel, wheel("nose", "0 0 0", parent="fork"), small)
    assert corners(profile) == CORNERS


def test_wheels_on_fixed_joints_are_known_by_their_names():
    fixed = (
        WHEELS.replace("continuous", "fixed").replace("left", "wheel_l").replace("right", "wheel_r")
    )
    caster = link("caster_wheel", '<sphere radius="0.12"/>') + joint("caster_wheel", "0.2 0 -0.1")
    assert corners(profile_of(BOX, fixed, caster)) == CORNERS


def test_a_part_that_reaches_below_the_floor_does_not_hide_the_wheels():
    skid = link("skid", '<sphere radius="0.05"/>') + joint("skid", "0.2 0 -0.2")
    profile = profile_of(BOX, WHEELS, skid)
    assert (corners(profile), profile.robot.height_m) == (CORNERS, 0.3)


def test_without_wheels_the_base_link_is_the_axle():
    profile = profile_of(link("base_link", '<cylinder radius="0.2" length="0.3"/>'))
    assert (profile.robot.radius_m, profile.robot.height_m) == (0.2, 0.3)
    assert warned(profile, "no driven wheels")
    assert {"wheel_radius_m", "wheel_separation_m", "mass_kg", "lidar.x_m"} < guessed(profile)


def test_a_bumper_with_only_a_visual_counts():
    bumper = link("bumper", '<box size="0.1 0.5 0.05"/>', tag="visual") + joint("bumper", "0.4 0 0")
    profile = profile_of(BOX, WHEELS, bumper)
    assert profile.robot.corners[:, 0].max() == 0.6
    assert "visuals of bumper" in profile.draft.values["footprint_m"].source


def test_an_outstretched_arm_is_pointed_out():
    arm = link("arm", '<box size="0.8 0.1 0.1"/>') + joint("arm", "0.4 0 0.5", kind="revolute")
    profile = profile_of(BOX, WHEELS, arm)
    assert (profile.robot.corners[:, 0].max(), profile.robot.height_m) == (0.95, 0.75)
    assert warned(profile, "includes arm with every joint at zero")


@given(st.integers(0, 10**6))
def test_a_box_behind_turned_joints_lies_inside_the_footprint(seed):
    rng = np.random.default_rng(seed)
    shifts, angles = rng.uniform(-0.4, 0.4, (3, 3)), rng.uniform(-3, 3, (3, 3))
    shifts[0, 2] += 2  # Clear of the floor.
    xyz, rpy = ([" ".join(map(str, row)) for row in rows] for rows in (shifts, angles))
    parts = link("a") + joint("a", xyz[0], rpy[0]) + joint("b", xyz[1], rpy[1], parent="a")
    parts += link("b", '<box size="0.6 0.2 0.4"/>', xyz[2], rpy[2])
    points = trimesh.creation.box((0.6, 0.2, 0.4)).vertices
    for shift, (roll, pitch, yaw) in zip(shifts[::-1], angles[::-1], strict=True):
        for turn in ((roll, 0, 0), (0, pitch, 0), (0, 0, yaw)):
            points = Rotation.from_rotvec(turn).apply(np.array(points))
        points = points + shift
    expected = shapely.multipoints([*(points[:, :2] + (0.15, 0)), *CORNERS]).convex_hull
    outline = body(profile_of(BOX, WHEELS, parts).robot, (0, 0, 0))
    assert outline.buffer(0.001).covers(expected)
    assert expected.buffer(0.006).covers(outline)


@given(st.integers(0, 10**6), st.integers(3, 400))
def test_an_outline_is_a_valid_footprint_that_holds_its_points_closely(seed, count):
    rng = np.random.default_rng(seed)
    angles = np.append(rng.uniform(0, 2 * np.pi, count), [0, 2, 4])
    points = np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(0.05, 1, 2)
    points += rng.choice([0, 1]) * rng.uniform(-0.3, 0.3, 2)
    keys = load_robot("courier").model_dump() | {"radius_m": 0} | footprint_of(points)
    made, hull = Robot(**keys), shapely.multipoints(points).convex_hull
    assert len(made.corners) <= MOST_CORNERS
    assert body(made, (0, 0, 0)).buffer(0.001).covers(hull)
    assert hull.buffer(0.05).covers(body(made, (0, 0, 0)))


@pytest.mark.parametrize("kind", ["ray", "gpu_ray", "gpu_lidar"])
def test_the_scan_comes_from_the_sensor_of_either_gazebo(kind):
    found = profile_of(
        BOX, WHEELS, lidar(kind=kind, more="<pose>0.02 0 0.01 0 0 0.5</pose>")
    ).robot.lidar
    assert (found.beams, found.field_of_view_deg, found.angle_min_rad) == (271, 270, -2.3562)
    assert (found.range_min_m, found.range_max_m) == (0.1, 12)
    assert (*found.mount, found.z_m) == (0.47, 0, 0.5, 0.26)
    assert not found.upside_down


@pytest.mark.parametrize(
    ("rpy", "yaw_rad"), [(f"{math.pi} 0 0.5", 0.5), (f"0 {math.pi} 0.5", 0.5 - math.pi)]
)
def test_an_upside_down_lidar_covers_the_other_side(rpy, yaw_rad):
    found = profile_of(BOX, WHEELS, lidar(rpy=rpy, degrees=(-30, 150))).robot.lidar
    assert found.upside_down
    assert found.yaw_rad == pytest.approx(yaw_rad, abs=1e-4)
    assert (round(math.degrees(found.angle_min_rad)), found.field_of_view_deg) == (-150, 180)


def test_of_several_lidars_it_takes_the_level_ones_and_first_that_which_sees_most_ahead():
    rear, side = lidar("rear", "-0.3 0 0", "0 0 3.14"), lidar("side", "0.34 0.2 0", "0 0 1.57")
    tilted, sonar = (
        lidar("tilted", "0.35 0 0.1", "0 0.6 0"),
        lidar("sonar", degrees=(-8, 8), beams=5),
    )
    profile = profile_of(BOX, WHEELS, rear, side, lidar("front"), lidar("twin"), tilted, sonar)
    assert [each.x_m for each in profile.robot.lidars] == [0.45, 0.49, -0.15]
    assert warned(profile, "front on scan, side on scan_2, rear on scan_3")
    assert warned(profile, "leaves out tilted.")


def test_a_lidar_with_no_sensor_tag_is_guessed_by_its_name():
    parts = link("lidar_mount") + joint("lidar_mount", "0.1 0 0.1")
    parts += link("rplidar") + joint("rplidar", "0 0 0.02", parent="lidar_mount")
    parts += link("laser_frame") + joint("laser_frame", "0 0 0.03", parent="rplidar")
    profile = profile_of(BOX, WHEELS, parts)
    assert (profile.robot.lidar.x_m, profile.robot.lidar.z_m) == (0.25, 0.35)
    assert profile.robot.height_m == 0.4
    assert {"lidar.x_m", "lidar.beams", "height_m"} < guessed(profile)


def test_limits_of_modern_gazebos_plugin():
    tags = {"max_velocity": 2, "max_linear_velocity": "8e-1", "min_linear_velocity": -0.2}
    tags |= {
        "max_linear_acceleration": 3,
        "min_linear_acceleration": -1.5,
        "max_angular_acceleration": 6,
    }
    cart = profile_of(BOX, WHEELS, plugin("gz-sim-diff-drive-system", **JOINTS, **tags)).robot
    assert (cart.max_linear_mps, cart.max_reverse_mps, cart.max_angular_radps) == (0.8, 0.2, 2)
    assert (cart.linear_accel_mps2, cart.angular_accel_radps2, cart.max_wheel_mps) == (3, 6, 1.2)
    assert braking(cart) == (1.5, 3, 6)


def test_wheels_and_acceleration_of_classics_plugin():
    tags = {"wheel_diameter": 0.1, "wheel_separation": 0.41, "max_wheel_acceleration": 0.82}
    profile = profile_of(BOX, WHEELS, plugin("libgazebo_ros_diff_drive.so", **JOINTS, **tags))
    cart = profile.robot
    assert (cart.wheel_radius_m, cart.wheel_separation_m, cart.height_m) == (0.05, 0.41, 0.3)
    assert (cart.linear_accel_mps2, cart.angular_accel_radps2) == (0.82, 4)
    assert braking(cart) == (0.82, 0.82, 4)
    assert warned(profile, "wheel_radius_m is 0.05")
    assert not warned(profile, "wheel_separation_m")


CONTROLLERS = """
/**/drive:
  ros__parameters:
    left_wheel_names: [left_joint]
    right_wheel_names: [right_joint]
    wheel_separation: 0.42
    linear:
      x: {max_velocity: 0.9, max_acceleration: 2, max_deceleration: -1.2, min_acceleration: .NAN}
    angular.z.max_velocity: 1.5
    angular.z.has_acceleration_limits: false
    angular.z.max_acceleration: 0.1
"""


@pytest.mark.parametrize(("limit_radps", "wheel_mps"), [(10, 1.0), (100, 1.215), (2, 1.215)])
def test_limits_of_ros2_control(limit_radps, wheel_mps):
    write("controllers.yaml", CONTROLLERS)
    interface = f'<command_interface name="velocity"><param name="max">{limit_radps}</param></command_interface>'
    hardware = f'<ros2_control><joint name="left_joint">{interface}</joint></ros2_control>'
    profile = profile_of(
        BOX, WHEELS, hardware, plugin("gz_ros2_control-system", parameters="controllers.yaml")
    )
    cart = profile.robot
    assert (cart.max_linear_mps, cart.max_reverse_mps, cart.max_angular_radps) == (0.9, 0.9, 1.5)
    assert (cart.linear_accel_mps2, cart.wheel_separation_m, cart.max_wheel_mps) == (
        2,
        0.42,
        wheel_mps,
    )
    assert "angular_accel_radps2" in guessed(profile)
    assert warned(profile, "below the top speed") == (limit_radps == 2)


def controlled(linear, angular="", *parts):
    wheels = "left_wheel_names: [left_joint], right_wheel_names: [right_joint]"
    limits = f"linear.x: {{{linear}}}, angular.z: {{{angular}}}"
    file = write("c.yaml", f"drive: {{ros__parameters: {{{wheels}, {limits}}}}}")
    return profile_of(BOX, WHEELS, *parts, controllers=file)


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ("has_acceleration_limits: true", (0.5, 0.5, 0.5)),
        ("has_acceleration_limits: true, min_acceleration: -3", (3, 0.5, 0.5)),
        ("max_deceleration: -3, max_deceleration_reverse: 2", (3, 2, 2)),
        ("max_deceleration: -3, max_deceleration_reverse: .NAN", (3, 0.5, 0.5)),
        ("max_deceleration: .NAN, max_acceleration_reverse: -0.2", (0.2, 0.5, 0.2)),
    ],
)
def test_braking_of_ros2_control_in_each_distribution(limits, expected):
    profile = controlled(*[f"max_acceleration: 0.5, {limits}"] * 2)
    assert (profile.robot.linear_accel_mps2, braking(profile.robot)) == (0.5, expected)
    assert not guessed(profile) & RAMPS


def test_limits_that_humble_leaves_off_are_guesses():
    profile = controlled("max_velocity: 0.9, max_acceleration: 2, has_acceleration_limits: True")
    assert "max_linear_mps" in guessed(profile)
    assert "needs has_velocity_limits" in profile.draft.values["max_linear_mps"].source
    assert "linear_accel_mps2" not in guessed(profile)


def test_a_deceleration_is_off_without_an_acceleration():
    assert "linear_decel_mps2" in guessed(controlled("max_deceleration: -9"))


def test_a_file_of_controllers_needs_a_differential_drive():
    with pytest.raises(UserError, match="c.yaml has no diff_drive_controller"):
        profile_of(BOX, WHEELS, controllers=write("c.yaml", "a: {ros__parameters: {b: 1}}"))


def test_a_skid_steers_wide_separation_yields_to_its_wheels():
    drive = plugin("gz-sim-diff-drive-system", **JOINTS, wheel_separation=0.75)
    assert profile_of(BOX, WHEELS, drive).robot.wheel_separation_m == 0.4


@pytest.mark.parametrize(
    ("base", "other"),
    [
        ("rover_base_link", "arm_base_link"),
        ("chassis", "arm_base_link"),
        ("chassis", "base_link"),
        ("base_link", "arm_base_footprint"),
    ],
)
def test_the_base_is_the_link_that_carries_the_wheels(base, other):
    arm = link(other) + joint(other, "0 0 0.1", "0 0 3.1416", parent=base)
    arm += link("hand") + joint("hand", "0 0 0", kind="revolute", parent=other)
    assert corners(profile_of((BOX + WHEELS).replace("base_link", base), arm)) == CORNERS


def test_the_base_may_hang_below_an_arm():
    arm = link("arm_base_link") + joint("b_base_link", "0 0 0", "0 0 3", parent="arm_base_link")
    assert corners(profile_of(arm, (BOX + WHEELS).replace("base_link", "b_base_link"))) == CORNERS


def test_an_origin_may_have_a_quaternion():
    turned = 'quat_xyzw="0 0 0.7071068 0.7071068"'
    box = BOX.replace("0.7 0.5", "0.5 0.7").replace('rpy="0 0 0"', turned)
    assert corners(profile_of(box, WHEELS)) == CORNERS


def test_a_stray_tag_beside_a_shape_leaves_nothing_out():
    profile = profile_of(BOX.replace("</geometry>", '<contact mu="1"/></geometry>'), WHEELS)
    assert "footprint_m" not in guessed(profile)
    assert not warned(profile, "left out")
    assert warned(
        profile_of(BOX, link("a", "<torus/>"), joint("a", "0 0 0")), "<torus> is not read"
    )


def test_a_long_chain_of_links_reads_each_joint_a_few_times(monkeypatch):
    reads, parent_of = [], Urdf.parent_of
    monkeypatch.setattr(Urdf, "parent_of", staticmethod(lambda j: reads.append(j) or parent_of(j)))
    names = ["base_link", *(f"laser_wheel_{number}" for number in range(1000))]
    chain = [
        link(name, '<box size="0.01 0.01 0.01"/>') + joint(name, "0 0 1e-3", parent=parent)
        for parent, name in pairwise(names)
    ]
    assert profile_of(BOX, WHEELS, *reversed(chain)).robot.height_m == 1.205
    assert len(reads) < 30_000


def view_deg(profile, key="lidar"):
    found = getattr(profile.robot, key)
    first_deg = math.degrees(math.remainder(found.yaw_rad + found.angle_min_rad, 2 * math.pi))
    return first_deg, found.field_of_view_deg


def mast(width_m, xyz="-0.21 0 0.3", name="mast"):
    return link(name, f'<box size="0.02 {width_m} 0.4"/>') + joint(name, xyz)


@pytest.mark.parametrize(
    ("xyz", "rpy", "more", "expected"),
    [
        ("0.35 0 0", "0 0 0", "", (-90, 180)),
        ("0.32 0 0", "3.1416 0 1", "", (-90, 180)),
        ("0.35 0.25 0", "0 0 0", "", (-90, 270)),
        ("0 0 0.2", "0 0 0", mast(0.4), (-135, 270)),
        ("0 0 0.2", "0 0 0", mast(0.02), (-180, 360)),
        ("0 0 0.2", "0 0 0", mast(0.1, "0 0 0.3"), (-180, 360)),
        ("0 0 0.1", "0 0 0", "", (-180, 360)),
        ("0 0 0", "0 0 0", "", (-180, 360)),
    ],
    ids=["nose", "recess", "corner", "tower", "post", "housing", "on top", "slot all round"],
)
def test_a_lidar_has_the_view_that_the_body_leaves(xyz, rpy, more, expected):
    profile = profile_of(BOX, WHEELS, more, lidar("laser", xyz, rpy, (-180, 180), 360))
    first_deg, span_deg = view_deg(profile)
    assert span_deg == pytest.approx(expected[1], abs=1.5)
    assert span_deg == 360 or first_deg == pytest.approx(expected[0], abs=1.5)
    assert profile.robot.lidar.beams == pytest.approx(span_deg, abs=1)


def test_the_body_does_not_narrow_a_lidar_whose_place_is_unknown():
    assert view_deg(profile_of(BOX, WHEELS.replace("-0.15", "-0.3")))[1] == 360


def test_a_mesh_blocks_the_view_of_each_lidar():
    trimesh.creation.box((700, 500, 200)).export("shell.stl")
    front, rear = lidar("front", "0.35 0 0"), lidar("rear", "-0.35 0 0", "0 0 3.1416")
    profile = profile_of(shell("shell.stl"), WHEELS, front, rear)
    assert view_deg(profile) == pytest.approx((-90, 180), abs=1)
    assert view_deg(profile, "lidar_2") == pytest.approx((90, 180), abs=1)


def test_a_lidar_with_no_shape_is_within_the_footprint():
    assert profile_of(BOX, WHEELS, lidar(xyz="0.5 0 0")).robot.nose_m == 0.65


def test_lost_meshes_and_a_footprint_that_is_too_small_are_refused():
    parts = shell("gone.stl"), WHEELS.replace(WHEEL, '<mesh filename="gone.stl"/>')
    nav2 = write("nav2.yaml", "/**: {ros__parameters: {robot_radius: 0.1}}")
    with pytest.raises(UserError, match="contradict itself: .*outside the body.*gone.stl was not"):
        profile_of(*parts, plugin("gz-sim-diff-drive-system", **JOINTS), nav2_params=nav2)


ENDLESS = (
    '<xacro:macro name="m" params="n"><xacro:if value="${n}"><xacro:m n="${n - 1}"/>'
    '<xacro:m n="${n - 1}"/></xacro:if></xacro:macro><xacro:m n="40"/>'
)


@pytest.mark.slow
@pytest.mark.parametrize("part", [ENDLESS, '<a b="${9**9**9}"/>'], ids=["macro", "power"])
def test_a_xacro_file_that_never_ends_is_refused(part):
    with pytest.raises(UserError, match="Cannot expand cart.urdf in 5 s"):
        profile_of(BOX, part)


STEERED = link("knuckle") + wheel("front", "0 0 0", parent="knuckle")
STEERED += joint(
    "knuckle",
    "0.25 0 -0.1",
    kind="revolute",
    axis="0 0 1",
    more='<limit lower="-0.6" upper="0.6"/>',
)
FRONT = wheel("a", "0.2 0.2 -0.1") + wheel("b", "0.2 -0.2 -0.1")


@pytest.mark.parametrize(
    ("parts", "kind"),
    [
        (plugin("gz-sim-mecanum-drive-system"), "holonomic"),
        (FRONT + plugin("libgazebo_ros_planar_move.so"), "holonomic"),
        (FRONT.replace('"a', '"mecanum_a'), "holonomic"),
        (wheel("third", "0.25 0 -0.1", rpy="0 0 1.57"), "holonomic"),
        (plugin("libgazebo_ros_ackermann_drive.so"), "car-like"),
        (plugin("gz_ros2_control-system", parameters="tricycle.yaml"), "car-like"),
        (STEERED, "car-like"),
    ],
)
def test_other_kinds_of_base_are_refused(parts, kind):
    write(
        "tricycle.yaml", "controller_manager: {ros__parameters: {c: {type: tricycle_controller/X}}}"
    )
    with pytest.raises(UserError, match=f"^This base is {kind}.*only differential-drive"):
        profile_of(BOX, WHEELS, parts)


def package(folder, name):
    write(f"{folder}/package.xml", f"<package><name>{name}</name></package>")
    write(f"{folder}/wheels.xacro", robot(WHEELS))
    trimesh.creation.box((700, 500, 200)).export(f"{folder}/shell.stl")


def shell(uri):
    return link("base_link", f'<mesh filename="{uri}" scale="1e-3 1e-3 1e-3"/>')


@pytest.mark.parametrize("uri", ["package://parts/shell.stl", "file://$(find parts)/shell.stl"])
@pytest.mark.parametrize(
    ("folder", "variable", "value"),
    [
        ("my ws/src/other/deep/parts-main", "", ""),
        ("my ws/src/repo/cart", "", ""),
        ("opt/share/parts", "AMENT_PREFIX_PATH", "opt"),
        ("clones/parts", "ROS_PACKAGE_PATH", "clones"),
    ],
)
def test_packages_are_found_with_and_without_ros(monkeypatch, uri, folder, variable, value):
    write("my ws/src/repo/cart/package.xml", "<package><name>cart</name></package>")
    package(folder, "parts")
    if variable:
        monkeypatch.setenv(variable, str(Path(value).absolute()))
    include = '<xacro:include filename="$(find parts)/wheels.xacro"/>'
    profile = profile_of(shell(uri), include, file="my ws/src/repo/cart/urdf/cart.xacro")
    assert corners(profile) == CORNERS
    assert "footprint_m" not in guessed(profile)


@pytest.mark.parametrize("suffix", ["dae", "obj"])
def test_a_mesh_beside_the_urdf(suffix):
    trimesh.creation.box((700, 500, 200)).export(f"shell.{suffix}")
    assert corners(profile_of(shell(f"shell.{suffix}"), WHEELS)) == CORNERS


def test_a_missing_mesh_makes_the_footprint_a_guess_unless_nav2_has_one():
    parts = shell("package://parts/shell.stl"), WHEELS
    profile = profile_of(*parts)
    assert {"footprint_m", "height_m"} < guessed(profile)
    assert warned(profile, "base_link is left out: the package parts was not found")
    footprint = "'[[0.35, 0.25], [0.35, -0.25], [-0.35, -0.25], [-0.35, 0.25]]'"
    nav2 = write(
        "nav2.yaml", f"local_costmap/local_costmap: {{ros__parameters: {{footprint: {footprint}}}}}"
    )
    profile = profile_of(*parts, nav2_params=nav2)
    assert corners(profile) == CORNERS
    assert "footprint_m" not in guessed(profile)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_xacro_files_as_windows_saves_them(encoding):
    main = robot(
        '<!-- 90° -- left --><xacro:include filename="part.xacro"/>',
        BOX.replace("0.7", "$(arg length)"),
    )
    for name, text in (("cart.xacro", main), ("part.xacro", robot("<!-- é -->", WHEELS))):
        Path(name).write_bytes(text.replace("\n", "\r\n").encode(encoding))
    profile = build_profile("cart", urdf=Path("cart.xacro"), xacro_arguments={"length": "7e-1"})
    assert corners(profile) == CORNERS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not valid XML"),
        ("<sdf/>", "not a URDF"),
        (robot(), "has no links"),
        (robot(link("base_link")), "Nothing gives the robot's footprint"),
        (robot(BOX, link("base_link")), "two links are named 'base_link'"),
        (robot(BOX, link("a"), 2 * joint("a", "0 0 0")), "two joints are named 'a_joint'"),
        (
            robot(BOX, link("a"), joint("a", "0 0 0"), joint("a", "0 0 0").replace("a_joint", "b")),
            "the link a is the child of both a_joint and b",
        ),
        (robot(BOX.replace("</link>", "<collision/></link>")), "of base_link has no shape"),
        (robot(BOX, lidar(degrees=np.degrees([-135, 135]))), "from -135 to 135.*not degrees"),
        (robot(BOX, lidar(rpy="0 0 180")), "of laser_joint has 180. Give radians"),
        (robot(BOX.replace("rpy=", 'quat_xyzw="0 0 0 1" rpy=')), "not both"),
        (robot(BOX.replace('rpy="', 'quat_xyzw="0 ')), "quat_xyzw of length 1"),
        (robot(BOX, link("loose")), "no joint connects"),
        (robot(BOX, joint("lost", "0 0 0")), "names the link 'lost'"),
        (
            robot(BOX, link("a"), joint("a", "0 0 0"), joint("base_link", "0 0 0", parent="a")),
            "loop",
        ),
        (robot(BOX, link("a"), joint("a", "0,1 0 0")), "xyz in <origin> of a_joint is '0,1 0 0'"),
        (robot(link("base_link", "<box/>")), "the box of base_link has no size"),
        (robot(link("base_link", '<box size="700 500 200"/>')), "Lengths are in metres"),
        (
            robot(
                BOX,
                wheel("a", "0.2 0 -0.1", rpy="0 0 1.57"),
                wheel("b", "-0.2 0 -0.1", rpy="0 0 1.57"),
            ),
            "REP 103",
        ),
        (robot(BOX, WHEELS, lidar().replace("<min>0.1", "<min>20")), "less than range_max_m"),
        (
            robot(BOX, WHEELS, plugin("gz-sim-diff-drive-system", max_velocity=99)),
            "from <max_velocity>",
        ),
        (robot(BOX.replace("0.7", "$(arg length)")), "--xacro-arg length:=VALUE"),
        (robot(BOX.replace("0.7", "${lenght}")), "'lenght' is not defined"),
        (
            robot('<xacro:include filename="$(find parts)/a.xacro"/>'),
            "the package parts was not found",
        ),
        (robot('<xacro:include filename="gone.xacro"/>'), "No such file.*gone.xacro"),
    ],
    ids=lambda value: value if len(value) < 45 else "",
)
def test_a_bad_file_is_refused_with_the_cause(text, message):
    with pytest.raises(UserError, match=message):
        build_profile("cart", urdf=write("cart.urdf", text))
