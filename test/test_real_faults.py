"""Sensors that lie and bases with quirks, over real topics and in real time.

`test_consistency.py` has every fault on the stand-in's own clock. The limits on time here are the
guard's promises, not benchmarks.
"""

from contextlib import ExitStack

import numpy as np
import pytest
from helpers import wait_until
from rig import REAL, Rig

pytestmark = pytest.mark.ros


@pytest.fixture
def rig(spawn):
    with ExitStack() as stack:
        yield lambda **options: Rig(stack, spawn, **options)


@pytest.mark.parametrize(
    ("fault", "within_s", "words"),
    [
        ("frozen-scans", 2, "repeats the same ranges"),
        ("late-scans", 2, "they come late"),
        ("frozen-odometry", 3, "frozen or wrong"),
    ],
)
def test_a_sensor_that_lies_stops_it_and_is_named_in_the_log_and_the_diagnostics(
    rig, fault, within_s, words
):
    from diagnostic_msgs.msg import DiagnosticArray

    rig, reports = rig(), []
    rig.node.create_subscription(
        DiagnosticArray, "/diagnostics", lambda m: reports.append(m.status[0].message), 50
    )
    rig.driving()
    wait_until(lambda: rig.stand_in.travelled_m > 0.5)
    rig.assert_stops(lambda: rig.stand_in.strike(fault), within_s)
    rig.says("Dropped the goal")
    wait_until(lambda: any(words in report for report in reports))
    rig.says(words)


def test_a_joystick_that_wins_a_mux_drops_the_goal(rig):
    rig = rig().driving()
    wait_until(lambda: rig.stand_in.travelled_m > 0.3)
    rig.assert_stops(lambda: rig.stand_in.strike("mux"), 2)
    rig.says("Dropped the goal").says("base does not follow")
    travelled_m = rig.stand_in.travelled_m
    rig.pause(1.5)  # The joystick has let go.
    assert rig.stand_in.travelled_m - travelled_m < 0.03


@pytest.mark.parametrize(
    "fault",
    [
        "base-clock=3",
        "base-clock=-3",
        pytest.param("tf-odometry", marks=pytest.mark.needs("tf2_ros")),
    ],
)
def test_it_drives_a_base_on_another_clock_or_with_odometry_in_tf_alone(rig, fault):
    rig = rig(faults=[fault]).launch(*REAL).says("Ready.")
    rig.send((0.8, 0.2)).says("Arrived.")
    assert np.hypot(*(rig.stand_in.true_pose[:2] - (0.8, 0.2))) < 0.25


def test_goals_beyond_the_limit_are_refused_and_the_next_is_driven(rig):
    rig = rig().launch(*REAL).says("Ready.")
    for count, x in enumerate((1e6, 1e308), 1):
        rig.send((x, 0), frame="base_link", yaw=0)
        wait_until(lambda count=count: rig.log.read_text().count("1000 m away") == count)
    assert rig.stand_in.travelled_m == 0
    rig.send((0.5, 0)).says("Arrived.")
    assert "Warning" not in rig.log.read_text()


def test_a_guard_that_is_asked_for_a_dry_run_does_not_start(rig):
    rig = rig().launch("-m", "ddpg_nav", "guard", "--set", "dry_run=true").says("has no dry run")
    assert (rig.status(), rig.robot.heard) == (2, [])
