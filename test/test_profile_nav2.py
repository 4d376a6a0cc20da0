"""A profile from a Nav2 parameter file."""

import pytest
from urdf_samples import (
    BOX,
    CORNERS,
    JOINTS,
    WHEELS,
    braking,
    corners,
    guessed,
    plugin,
    robot,
    warned,
    write,
)

from ddpg_nav.description.profile import build_profile
from ddpg_nav.util.errors import UserError


def node(heading, parameters):
    return f"{heading}:\n  ros__parameters: {{{parameters}}}\n"


def costmap(parameters, name="local_costmap"):
    return f"{name}:\n  {name}:\n    ros__parameters: {{{parameters}}}\n"


def controller(parameters):
    return node("controller_server", f"FollowPath: {{{parameters}}}")


DISC = costmap("robot_radius: 0.3")


def profile_of(*sections, **options):
    return build_profile("cart", nav2_params=write("nav2.yaml", "".join(sections)), **options)


def limits(profile):
    cart = profile.robot
    speeds = cart.max_linear_mps, cart.max_reverse_mps, cart.max_angular_radps
    return *speeds, cart.linear_accel_mps2, cart.angular_accel_radps2


DWB = (
    "plugin: 'dwb_core::DWBLocalPlanner', max_vel_x: 1, max_speed_xy: 0.8, min_vel_x: -1e-1, max_vel_y: 0.0, "
    "max_vel_theta: 1.4, acc_lim_x: 1.5, decel_lim_x: -2, acc_lim_theta: 3, decel_lim_theta: -4, vx_max: 0.1"
)
MPPI = "vx_max: 0.8, vx_min: -0.1, vy_max: 0.5, wz_max: 1.4, ax_max: 1.5, ax_min: -2, az_max: 3"
RPP = "desired_linear_vel: 0.8, rotate_to_heading_angular_vel: 1.4, max_angular_accel: 3, max_linear_accel: 1.5, max_linear_decel: -2"


@pytest.mark.parametrize(
    ("parameters", "reverse_mps"),
    [
        (DWB, 0.1),
        (f"plugin: 'nav2_mppi_controller::MPPIController', motion_model: DiffDrive, {MPPI}", 0.1),
        (f"plugin: RotationShimController, primary_controller: MPPIController, {MPPI}", 0.1),
        (
            f"plugin: RotationShimController, primary_controller: {{plugin: MPPIController, {MPPI}}}",
            0.1,
        ),
        (f"plugin: RegulatedPurePursuitController, {RPP}", 0),
    ],
    ids=["DWB", "MPPI", "shim", "nested shim", "RPP"],
)
def test_limits_of_each_controller(parameters, reverse_mps):
    profile = profile_of(DISC, controller(parameters))
    assert limits(profile) == (0.8, reverse_mps, 1.4, 1.5, 3)
    assert braking(profile.robot) == (2, 2, 4 if parameters == DWB else 3)


def test_the_lowest_limit_holds():
    smoother = "max_velocity: [0.9, 0, 1.2], min_velocity: [-0.3, 0, -2], max_decel: [-0.7, 0, -9], deadband_velocity: [0.02, 0, 0.1]"
    urdf = write(
        "cart.urdf",
        robot(BOX, WHEELS, plugin("gz-sim-diff-drive-system", **JOINTS, max_linear_velocity=0.6)),
    )
    profile = profile_of(controller(DWB), node("velocity_smoother", smoother), urdf=urdf)
    assert limits(profile) == (0.6, 0.1, 1.2, 1.5, 3)
    assert braking(profile.robot) == (0.7, 0.7, 4)
    assert profile.robot.response.dead_band.tolist() == [0.02, 0.1]
    source = profile.draft.values["linear_decel_mps2"].source
    assert source.startswith("velocity_smoother max_decel in nav2.yaml")


def test_a_gentle_start_leaves_the_braking_to_the_smoothers_default():
    smoother = node("velocity_smoother", "max_accel: [0.2, 0, 0, 0, 0, 0.5]")
    cart = profile_of(DISC, smoother, controller("decel_lim_x: -5")).robot
    assert (cart.linear_accel_mps2, cart.angular_accel_radps2) == (0.2, 0.5)
    assert braking(cart) == (2.5, 2.5, 3.2)


def test_it_drives_at_its_controllers_speeds_and_not_at_its_motors_limits():
    motors = plugin("gz-sim-diff-drive-system", **JOINTS, max_velocity=9, min_velocity=-9)
    profile = profile_of(controller(RPP), urdf=write("cart.urdf", robot(BOX, WHEELS, motors)))
    assert limits(profile)[:3] == (0.8, 0.8, 1.4)
    assert not guessed(profile) & {"max_linear_mps", "max_angular_radps"}


def test_recoveries_back_up_though_the_controller_does_not():
    smoother = node("velocity_smoother", "min_velocity: [-0.3, 0, -2]")
    assert profile_of(DISC, controller("min_vel_x: 0.0"), smoother).robot.max_reverse_mps == 0.3


def test_a_limit_that_only_nav2_gives_is_a_guess_and_a_turtlebots_firmware_is_known():
    asks = controller("max_vel_x: 0.3, decel_lim_x: -2.5")
    assert {"max_linear_mps", "linear_decel_mps2"} < guessed(profile_of(DISC, asks))
    burger = write("burger.urdf", robot(BOX, WHEELS).replace("cart", "turtlebot3_burger"))
    profile = profile_of(asks, urdf=burger)
    assert (profile.robot.max_linear_mps, profile.robot.max_wheel_mps) == (0.211, 0.267)
    assert "max_linear_mps" not in guessed(profile)


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_footprint_beats_a_radius_and_becomes_convex(quote):
    listed = "[ [0.5, 0.25], [0.3, 0], [5e-1, -0.25], [-0.2, -0.25], [-0.2, 0.25] ]"
    profile = profile_of(costmap(f"robot_radius: 0.1, footprint: {quote}{listed}{quote}"))
    assert corners(profile) == CORNERS
    assert warned(profile, "the axle is taken to be at base_link")
    assert {"lidar.z_m", "lidar.beams", "mass_kg", "wheel_separation_m"} < guessed(profile)


def test_the_local_costmap_comes_first_and_an_empty_footprint_is_none():
    wide = costmap("robot_radius: 0.5", "global_costmap")
    assert profile_of(wide, costmap("robot_radius: 0.3, footprint: '[]'")).robot.radius_m == 0.3
    assert profile_of(wide).robot.radius_m == 0.5


def test_the_urdfs_shapes_beat_nav2s_footprint_with_a_warning():
    profile = profile_of(DISC, urdf=write("cart.urdf", robot(BOX, WHEELS)))
    assert corners(profile) == CORNERS
    assert warned(profile, "differ by up to 0.13 m")


@pytest.mark.parametrize(
    "heading",
    [
        "/**",
        "/**/local_costmap/local_costmap",
        "/r1/local_costmap/local_costmap",
        "/*/local_costmap/local_costmap",
    ],
)
@pytest.mark.parametrize("namespace", ["", "r1"])
def test_headings_with_namespaces_and_wildcards(heading, namespace):
    assert profile_of(node(heading, "robot_radius: 0.3"), namespace=namespace).robot.radius_m == 0.3


def test_a_file_for_several_robots_needs_a_namespace():
    fleet = [
        f"{name}:\n  local_costmap:\n    local_costmap:\n      ros__parameters: {{robot_radius: {radius}}}\n"
        for name, radius in (("r1", 0.2), ("r2", 0.4))
    ]
    assert profile_of(*fleet, namespace="/r2").robot.radius_m == 0.4
    with pytest.raises(UserError, match="several robots: r1, r2. .* --set namespace=r1"):
        profile_of(*fleet)


def test_a_duplicate_key_is_taken_as_ros_takes_it():
    text = "\ufeff" + costmap("robot_radius: 0.2, robot_radius: 1").replace("\n", "\r\n")
    assert profile_of(text).robot.radius_m == 1


@pytest.mark.parametrize(
    ("section", "kind"),
    [
        (controller("motion_model: Omni"), "holonomic"),
        (controller("max_vel_y: 0.3"), "holonomic"),
        (node("velocity_smoother", "max_velocity: [0.5, 0.5, 1]"), "holonomic"),
        (controller("motion_model: Ackermann"), "car-like"),
    ],
)
def test_other_kinds_of_base_are_refused_unless_the_urdf_has_a_differential_drive(section, kind):
    with pytest.raises(UserError, match=f"This base is {kind}"):
        profile_of(DISC, section)
    urdf = write("cart.urdf", robot(BOX, WHEELS, plugin("gz-sim-diff-drive-system", **JOINTS)))
    assert warned(profile_of(DISC, section, urdf=urdf), "has a differential drive, although")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("robot_radius: 0.3", "has no ros__parameters for controller_server"),
        (controller(MPPI), "Nothing gives the robot's footprint"),
        (costmap("robot_radius: '0,3'"), "robot_radius in nav2.yaml is '0,3'"),
        (costmap("robot_radius: -1"), "more than 0"),
        (costmap("robot_radius: .inf"), "more than 0"),
        (costmap("robot_radius: 300"), "up to 5 m"),
        (costmap("footprint: '[[300, 200], [300, -200], [-300, 0]]'"), "in metres"),
        (costmap("footprint: '[[1, 1], [0, 0]]'"), "three corners"),
        (costmap("footprint: '[[1, 1], [0, 0], [1'"), "three corners"),
        (costmap("footprint: 3"), "three corners"),
        (costmap("footprint: '[[1, 1], [0, 0], [2, 2]]'"), "smaller than a square centimetre"),
        (DISC + node("velocity_smoother", "max_accel: 2"), "list of x, y and yaw"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(text, message):
    with pytest.raises(UserError, match=message):
        profile_of(text)
