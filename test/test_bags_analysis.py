"""What is told of drives whose truth is known: episodes, events, replay, the fit and the report."""

import json
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from bag_writer import (
    ODOMETRY,
    SCAN,
    TWIST,
    WALL_M,
    Drive,
    goal,
    guard_report,
    in_order,
    journal,
    lively_legs,
    slow_legs,
    transform,
    write_bag,
)
from helpers import QUICK, rows
from PIL import Image

import ddpg_nav
from ddpg_nav.config.robot import load_robot
from ddpg_nav.policy.loading import read_policy

NOSE_M = 0.038  # From a Burger's axle to its front.


def events(found, kind):
    return [(each["start_s"], each["end_s"]) for each in found["events"] if each["kind"] == kind]


def about(*spans, within_s=0.25):
    return [pytest.approx(span, abs=within_s) for span in spans]


def begin(time_s, **fields):
    entry = {"format_version": 1, "world": "stage1", "shortest_m": 1, "goal": [1, 0]}
    entry |= {"arrival_m": 0.2, "period_s": 0.2, "exploring": False}
    return journal(time_s, event="begin", robot=load_robot("burger").model_dump(), **entry | fields)


def test_a_given_goal_makes_an_episode_that_ends_on_arrival(told):
    bag = write_bag("bag", Drive([(10, 0.1, 0), (2, 0, 0), (3, 0.1, 0)], start=(0, -1, np.pi)))
    assert (
        told(bag, "--goal", -0.5, -1)["episodes"][0]["outcome"] == "unfinished"
    )  # It only passes.
    (episode,) = told(bag, "--goal", -1.1, -1)["episodes"]
    assert episode["outcome"] == "arrival"
    measures = [episode[key] for key in ("time_s", "path_length_m", "mean_speed_mps", "efficiency")]
    assert measures == pytest.approx([10, 1, 0.1, 1], rel=0.01)
    assert episode["min_clearance_m"] == pytest.approx(1 - 0.089, abs=0.005)
    assert told(bag, "--goal", 1, 1)["episodes"][0]["outcome"] == "unfinished"


def test_a_detour_is_less_efficient_and_a_weave_less_smooth(told):
    half_circle = write_bag("arc", Drive([(15.7, 0.1, 0.2)]))
    weave = write_bag("weave", Drive([(0.6, 0.1, 0.5), (0.6, 0.1, -0.5)] * 13))
    (arc,), (weaving,) = (told(bag, "--goal", 0, 3)["episodes"] for bag in (half_circle, weave))
    assert arc["efficiency"] == pytest.approx(2 / np.pi, abs=0.01)
    assert arc["angular_accel_rms_radps2"] < 0.01
    assert weaving["angular_accel_rms_radps2"] == pytest.approx(5 / np.sqrt(3), rel=0.05)


def test_nav2_goals_split_a_bag_and_are_placed_through_tf(told):
    goals = [
        transform("map", "odom", (10, 5, np.pi / 2), topic="/tf"),
        goal(0, 10, 5.75, "map"),
        goal(1, 10, 5.75, "map"),  # The same again.
        goal(6, 0, 1, "base_link"),
        goal(8, 1, 1, "elsewhere"),
        goal(9, 3, 0),
    ]
    found = told(
        write_bag("bag", in_order(Drive([(5.4, 0.111, 0), (0.6, 0, 0), (14, 0.1, 0)]), goals))
    )
    assert [each["outcome"] for each in found["episodes"]] == ["arrival", "dropped", "collision"]
    np.testing.assert_allclose(
        [each["goal"] for each in found["episodes"]], [(0.75, 0), (0.6, 1), (3, 0)], atol=1e-3
    )
    assert "Goals in 'elsewhere' are left out" in found["warnings"][0]


def test_the_journal_splits_a_bag_and_a_damaged_entry_is_passed_over(told):
    entries = [
        begin(0),
        journal(3, event="end", outcome="collision"),
        journal(3.5, event="step", pose="here"),
        begin(4, goal=[1e300, 0]),
        begin(4, format_version=3),
        begin(5),
    ]
    found = told(write_bag("bag", in_order(Drive([(7, 0.1, 0)]), entries)))
    assert [each["outcome"] for each in found["episodes"]] == ["collision", "unfinished"]
    assert events(found, "contact") == [(3, 3)]
    assert found["warnings"] == [
        "Some of the journal was left out: it is damaged, or from a newer ddpg_nav."
    ]


def test_a_calm_drive_has_no_events(told):
    assert told(write_bag("bag", Drive(lively_legs(8))))["events"] == []


@pytest.mark.parametrize(("gap_m", "kind"), [(0.04, "near miss"), (0.0, "contact")])
def test_a_wall_is_remembered_into_the_blind_zone(told, gap_m, kind):
    start = (WALL_M - NOSE_M - gap_m - 0.5, 0, 0)
    found = told(write_bag("bag", Drive([(10, 0.05, 0), (2, 0, 0), (5, -0.05, 0)], start)))
    (event,) = found["events"]
    assert event["kind"] == kind
    limit_m = 0.06 if gap_m else 0.01  # A contact starts at the touch, not on coming near.
    assert event["start_s"] == pytest.approx(10 - (limit_m - gap_m) / 0.05, abs=0.25)
    assert found["motion"]["min_clearance_m"] == pytest.approx(gap_m, abs=0.003)


def test_one_false_return_and_missing_ones_are_no_contact(told):
    def spoilt(record):
        ranges = record.fields["ranges"].copy()
        ranges[10:100], ranges[100:130], ranges[180] = 0, np.nan, 0.121
        return record.changed({"ranges": ranges})

    found = told(write_bag("bag", (spoilt(e) if e.kind == SCAN else e for e in Drive([(3, 0, 0)]))))
    assert found["events"] == []
    assert found["sensors"]["scan"]["missing_share"] == pytest.approx(1 / 3)


def test_spinning_on_the_spot_with_a_goal_is_stuck(told):
    bag = write_bag("bag", Drive([(15, 0, 1)]))
    assert events(told(bag, "--goal", 1, 1), "stuck") == about((0, 15), within_s=0.3)
    assert events(told(bag), "stuck") == []


def test_a_turn_that_keeps_reversing_is_oscillation(told):
    legs = [(3, 0.1, 0), *[(0.5, 0.05, 1), (0.5, 0.05, -1)] * 4, (3, 0.1, 0)]
    assert events(told(write_bag("bag", Drive(legs))), "oscillating") == about((3.5, 6.5))


def test_guard_interventions_last_until_the_next_report(told):
    reports = [
        guard_report(0, "clear"),
        guard_report(1, "blocked", "an obstacle is ahead"),
        guard_report(2, "blocked", "an obstacle is ahead"),
        guard_report(2.5, "clear"),
    ]
    (event,) = told(write_bag("bag", in_order(Drive([(4, 0.1, 0)]), reports)))["events"]
    assert tuple(event.values()) == (1, 2.5, "guard", "blocked: an obstacle is ahead")


def test_sensor_gaps_and_health(told):
    dead = {"ranges": np.full(360, np.inf, np.float32)}
    records = [
        each.changed(dead) if each.kind == SCAN and 5 < each.time_s < 6 else each
        for each in Drive([(10, 0.1, 0)], scan_latency_s=0.08)
        if not (each.kind == SCAN and 2 < each.time_s < 3)
        and not (each.kind == ODOMETRY and each.time_s > 8)
    ]
    found = told(write_bag("bag", records))
    assert events(found, "sensor gap") == about((1.88, 3.08), (5.08, 5.88), (8, 9.9), within_s=0.01)
    scan, odometry = found["sensors"]["scan"], found["sensors"]["odom"]
    assert (scan["longest_gap_s"], scan["delay_s"]) == pytest.approx((1.2, 0.08), abs=1e-3)
    assert (odometry["rate_hz"], odometry["jitter_s"]) == pytest.approx((20, 0), abs=1e-3)


def test_replay_is_the_public_policy_and_shows_where_a_driver_parted_from_it(told):
    drive, policy = Drive([(8, 0.1, 0.3)]), ddpg_nav.load_policy("burger")
    commands = []
    for scan, odometry in zip(drive.scans(), list(drive.odometry())[::4], strict=True):
        place = [odometry.fields[f"pose.pose.position.{axis}"] for axis in "xy"]
        ranges = ddpg_nav.Scan(scan.fields["ranges"], 0, np.radians(1), 0.12, 3.5)
        linear, angular = policy.command(ranges, (*place, 0.3 * scan.time_s), (0.1, 0.3), (1, -1))
        fields = {"linear.x": linear, "angular.z": angular + 2 * (2.9 < scan.time_s < 4.9)}
        commands.append(scan._replace(topic="/cmd_vel", kind=TWIST, fields=fields))
    bag = write_bag("bag", in_order((each for each in drive if each.kind != TWIST), commands))

    found = told(bag, "--goal", 1, -1, "--policy", "burger", "--policy", "waffle_pi", "--out", "o")
    ours, other = found["replays"]
    assert ours["steps"] == other["steps"] == 40
    assert ours["max_difference"] == pytest.approx([0, 2], abs=0.03)
    assert [tuple(each.values()) for each in ours["partings"]] == about((3, 5), within_s=0.01)
    assert other["max_difference"][0] > 0.01
    assert found["warnings"] == ["The policy waffle_pi is for a waffle_pi, not a burger."]
    steps = rows("o/steps.csv")
    assert len(steps) == 40
    for name in ("command_linear_mps", "policy1_linear_mps"):
        sent = [each.fields["linear.x"] for each in commands]
        assert [float(step[name]) for step in steps] == pytest.approx(sent, abs=0.005)


def unscanned(drive):
    return write_bag("bag", in_order(drive.odometry(), drive.commands()))


@pytest.mark.parametrize(
    ("delay_s", "time_constant_s", "gains", "conditions"),
    [
        (0.0, 0.0, (1.0, 1.0), {}),
        (0.12, 0.15, (0.9, 0.8), {"noise_m": 0.001}),
        (0.35, 0.05, (1.1, 1.2), {"odometry_hz": 10}),
        (0.06, 0.4, (0.7, 1.0), {"odometry_hz": 50, "odometry_epoch_s": 12345}),
        (0.2, 0.1, (0.95, 0.9), {"odometry_epoch_s": 5, "pace": 0.5}),
    ],
)
def test_the_fit_recovers_a_known_response(told, delay_s, time_constant_s, gains, conditions):
    response = {"delay_s": delay_s, "time_constant_s": time_constant_s, "gains": gains}
    fit = told(unscanned(Drive(lively_legs(25), **response, **conditions)))["fit"]
    assert fit["delay_s"] == pytest.approx(delay_s, abs=0.03)
    assert fit["time_constant_s"] == pytest.approx(time_constant_s, abs=0.04)
    assert (fit["linear_gain"], fit["angular_gain"]) == pytest.approx(gains, rel=0.03)
    assert (fit["dead_band_mps"], fit["dead_band_radps"]) == (None, None)


@pytest.mark.parametrize(
    ("legs", "base", "expected"),
    [
        (slow_legs(44), {"dead_band": (0.05, 0.2)}, (0.05, 0.2)),
        (slow_legs(44), {"dead_band": (0, 0.33)}, (None, 0.35)),  # The slowest that it followed.
        (slow_legs(44), {"wheel_dead_band_mps": 0.025}, (0.03, 0.35)),
        (slow_legs(44), {}, (None, None)),
        # These cannot show where it ends: no command is near it, or only one is inside it.
        ([(2, 0.2, 0), (2, 0.02, 0), (2, 0, 1)] * 5, {"dead_band": (0.05, 0.2)}, (None, None)),
        ([(2, 0.2, 0), (2, 0.06, 0)] * 5 + [(3, 0.04, 0)], {"dead_band": (0.05, 0)}, (None, None)),
    ],
)
def test_the_fit_finds_a_dead_band_where_the_bag_shows_one(told, legs, base, expected):
    drive = Drive(legs, delay_s=0.1, time_constant_s=0.1, noise_m=0.001, **base)
    fit = told(unscanned(drive))["fit"]
    assert (fit["dead_band_mps"], fit["dead_band_radps"]) == expected
    assert (fit["delay_s"], fit["linear_gain"]) == pytest.approx((0.1, 1), abs=0.04)


def test_the_fitted_profile_has_the_dead_band_and_keeps_one_that_the_bag_cannot_show(told):
    found = told(unscanned(Drive(slow_legs(44), dead_band=(0.1, 0.4))), "--out", "first")
    assert load_robot("first/robot.yaml").response.dead_band.tolist() == [0.1, 0.4]
    assert found["disagreements"] == []
    brisk = write_bag("brisk", Drive([(1, 0.2, 0), (1, 0, 1)] * 5))
    told(brisk, "--robot", "first/robot.yaml", "--out", "second")
    assert load_robot("second/robot.yaml").response.dead_band.tolist() == [0.1, 0.4]


def test_the_fit_allows_for_a_base_that_stops_when_commands_do(told):
    drive = Drive(
        [episode for each in lively_legs(12) for episode in (each, (1.5, 0, 0))], delay_s=0.1
    )
    commands = list(drive.commands())
    # Each burst of commands ends half a second before the motion does, with no zero.
    sent = [
        each
        for each, later in zip(commands, commands[4:], strict=False)
        if each.fields["linear.x"] and later.fields["linear.x"]
    ]
    fit = told(write_bag("bag", in_order(drive.odometry(), sent)))["fit"]
    assert fit["delay_s"] == pytest.approx(0.1, abs=0.03)
    assert fit["linear_gain"] == pytest.approx(1, rel=0.03)


def test_a_gain_that_was_never_exercised_is_not_reported(told):
    fit = told(unscanned(Drive([(2, 0.2, 0), (2, 0, 0)] * 5, gains=(0.8, 1))))["fit"]
    assert (fit["linear_gain"], fit["angular_gain"]) == (pytest.approx(0.8, rel=0.03), None)


@pytest.mark.parametrize(
    ("odometry", "commands", "why"),
    [
        (Drive([(20, 0.1, 0.2)]), None, "hardly change"),
        (Drive(lively_legs(15), gains=(0, 0)), None, "does not move"),
        (Drive(lively_legs(15), odometry_hz=2), None, "too slow"),
        (Drive(lively_legs(15)), Drive(lively_legs(15, seed=1)), "does not follow"),
    ],
)
def test_a_bag_too_poor_to_fit_says_why_and_gives_no_profile(cli, odometry, commands, why):
    bag = write_bag("bag", in_order(odometry.odometry(), (commands or odometry).commands()))
    done = cli("bag", bag, "--out", "out")
    assert "too poor to fit" in done.stdout
    assert why in done.stdout
    assert not Path("out/robot.yaml").exists()


def test_the_fitted_profile_trains(cli, told):
    told(unscanned(Drive(lively_legs(15), delay_s=0.15, gains=(0.9, 1))), "--out", "out")
    done = cli("train", "--robot", "out/robot.yaml", "--steps", 200, "--out", "run", *QUICK)
    assert done.returncode == 0, done.stderr
    response = read_policy("run").layout.robot.response
    assert (response.delay_s, response.linear_gain) == pytest.approx((0.15, 0.9), abs=0.03)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = [], [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_one_page_with_its_figures_steps_and_video(told):
    bag = write_bag("bag", Drive(lively_legs(10), delay_s=0.1))
    found = told(bag, "--goal", 1, 1, "--policy", "burger", "--out", "out", "--video", "run.gif")
    assert json.loads(Path("out/summary.json").read_text()) == found
    page = Page("out/report.html")
    assert [source.partition(",")[0] for source in page.sources] == ["data:image/png;base64"] * 3
    assert f"{found['path_length_m']:.2f} m" in page.text
    for name in ("path", "time", "simulation"):
        with Image.open(f"out/{name}.png") as figure:
            assert np.asarray(figure.convert("L")).std() > 10
    assert len(rows("out/steps.csv")) == pytest.approx(found["duration_s"] / 0.2, abs=1)
    with Image.open("run.gif") as video:
        assert video.n_frames == found["scans"]


def test_text_from_a_bag_stays_text(cli):
    markup, formula = "<script>alert(1)</script>$\\bad{$", '=1+1,"x"\n@SUM(A1)\x1b[2J'
    records = [
        e._replace(topic=f"/{markup}") if e.kind == SCAN else e for e in Drive([(3, 0.1, 0)])
    ]
    texts = [
        begin(0),
        goal(0, 1, 1, markup),
        guard_report(1, formula, markup),
        journal(2, event="end", outcome=f"$\\bad{{${markup}"),
    ]
    done = cli("bag", write_bag("<img src=x>", in_order(records, texts)), "--out", "out")
    assert done.returncode == 0
    assert "\x1b" not in done.stdout
    assert "\n@SUM" not in done.stdout
    page = Page("out/report.html")
    assert page.tags.count("script") == 2  # Our code, and its data.
    assert all(source.startswith("data:") for source in page.sources)
    assert page.text.count(markup) == 4
    assert "<img src=x>" in page.text
    steps = rows("out/steps.csv")
    assert steps[-1]["events"] == f"guard ({formula}: {markup})"
    assert not any(cell.startswith(("=", "@", "+")) for step in steps for cell in step.values())


def test_it_loads_neither_ros_nor_torch(spawn):
    bag = write_bag("bag", Drive(lively_legs(6)))
    process = spawn("-X", "importtime", "-m", "ddpg_nav", "bag", bag, "--policy", "burger")
    imported = {line.rpartition("|")[2].strip() for line in process.stdout}
    assert process.wait() == 0
    assert "rosbags" in imported
    assert not imported & {"rclpy", "std_msgs", "torch"}
