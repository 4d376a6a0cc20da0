"""Public bags of real robots, against facts that were measured independently."""

import json
from pathlib import Path

import numpy as np
import pytest

import ddpg_nav
from ddpg_nav.bags.reading import Bag

BAGS = [
    "oko_diy_lidar.bag",
    "sick_lms1xx.bag",
    "tb3_gazebo_classic_walker",
    "tb3_lds01_wall_follower.bag",
    "tb3_lds02_lab07",
    "tb4_rplidar_point1",
]
OKO_PATH_M = 11.79  # Without its garbage poses.


@pytest.mark.parametrize("name", BAGS)
def test_it_agrees_with_the_facts(told, data, name):
    facts = json.loads((data / "facts.json").read_text())[f"bags/{name}"]
    found = told(data / "bags" / name)
    ((topic, scans),) = facts["scans"].items()
    odometry = facts["odometry"].get("/odom", {})
    path_m = OKO_PATH_M if name.startswith("oko") else odometry.get("path_length_m")
    assert found["duration_s"] == pytest.approx(facts["duration_s"], abs=1e-5)
    assert (found["topics"]["scan"], found["scans"]) == (topic, scans["count"])
    assert found["path_length_m"] == (path_m and pytest.approx(path_m, rel=0.01))
    assert found["min_range_m"] == pytest.approx(scans["min_valid_range"], abs=1e-4)
    if poses := scans.get("lidar_pose_from_tf_static"):
        pose = poses[odometry["child_frame_ids"][0]]
        assert found["lidar_pose"] == pytest.approx([*pose["xyz"][:2], pose["rpy"][2]], abs=1e-4)
    else:
        assert found["lidar_pose"] is None


@pytest.mark.parametrize("name", BAGS)
def test_every_real_scan_gives_a_command_within_limits(data, burger, name):
    policy = ddpg_nav.load_policy("burger")
    (scans,) = Bag(data / "bags" / name, {}).scans.values()
    commands = np.array([policy.command(scan, (0, 0, 0), (0.1, 0), (2, 1)) for _, scan in scans])
    assert len(commands) > 80
    assert np.all(np.abs(commands) <= (burger.max_linear_mps, burger.max_angular_radps))


def test_a_real_db3_cut_to_nine_tenths_gives_the_messages_in_whole_pages(told, data):
    whole = next((data / "bags/tb3_lds02_lab07").glob("*.db3")).read_bytes()
    # Of 2,245. By SQLite's own dbstat table, that many rows lie in the 512 pages that are left.
    Path("cut.db3").write_bytes(whole[: len(whole) * 9 // 10])
    assert (
        "cut.db3 is cut short or damaged; 2,006 messages were readable."
        in told("cut.db3")["warnings"]
    )


def test_corrupt_odometry_does_not_make_a_slow_robot_fast(told, data):
    found = told(data / "bags/oko_diy_lidar.bag")
    assert found["garbage_poses"] == 8
    assert found["motion"]["max_speed_mps"] < 0.05


def test_the_fit_of_a_real_turtlebot_is_plausible(told, data):
    fit = told(data / "bags/tb3_lds02_lab07")["fit"]
    assert 0.03 < fit["delay_s"] + fit["time_constant_s"] < 0.4
    assert (fit["linear_gain"], fit["angular_gain"]) == pytest.approx((1, 1), abs=0.2)
    assert fit["explained"] > 0.9
