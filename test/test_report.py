"""The reports of an evaluation and of a bag, in a real browser, and the causes that they name."""

import json
import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from bag_writer import Drive, in_order, write_bag
from browser import Browser
from helpers import ROOT, rows, wait_until
from meetings import COURIER, meeting, walker
from PIL import Image, ImageColor
from test_replay import Journal

from ddpg_nav.bags.analysis import Analysis
from ddpg_nav.bags.snapshots import snapshots
from ddpg_nav.env.episode import EpisodeResult
from ddpg_nav.env.snapshot import Snapshots
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.causes import cause_of
from ddpg_nav.evaluation.failures import Failures
from ddpg_nav.evaluation.report import write_report
from ddpg_nav.evaluation.results import ResultsWriter
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.perception.footprint import Footprint
from ddpg_nav.util import video
from ddpg_nav.worlds.people.tracks import UNSEEN


@pytest.fixture(scope="module")
def browser():
    with closing(Browser()) as opened:
        yield opened


def failure_of(*arguments, **changes):
    env, act = meeting(*arguments, **changes)
    failures = Failures(env, env.backend.playing)
    play_episodes(act, env, 1, on_command=failures.on_command, on_result=failures.on_result)
    (failure,) = failures.found
    return failure


def turning():
    """Someone who passes on the left, but steps across when the robot is near."""
    person = walker((6, 1.0), (-1, 0))
    samples = person.tracks().samples
    samples[6:, 0, 1] -= 0.5 * np.arange(len(samples) - 6).clip(max=2)
    return person


@pytest.mark.parametrize(
    ("speed_mps", "person", "changes", "cause"),
    [
        (0.0, walker((4, 0), (-1, 0)), {}, "Walked into while standing"),
        (0.3, walker((-3, 0), (1.2, 0)), {}, "Walked into while moving"),
        (0.6, walker((6, 0), (-1, 0)), {}, "who was tracked, and kept their course"),
        (0.6, walker((6, 0), (-1, 0)), {"observation.tracks": False}, "who kept their course"),
        (0.6, walker((6, 0), (-1, 0), UNSEEN), {}, "hidden"),
        (0.6, turning(), {}, "changed course"),
        (1.0, walker((3, 0), (0, 0)), {"action.brake": True}, "Held back by the stop check"),
        (0.0, walker((3, 0), (0, 0)), {"episode.max_steps": 20}, "Stood"),
        (0.2, walker((3, 3), (0, 0)), {"episode.max_steps": 20}, "Kept driving"),
    ],
)
def test_a_failure_is_named_by_its_cause(speed_mps, person, changes, cause):
    assert cause in failure_of(speed_mps, person, **changes).cause


def test_the_tracker_is_blamed_only_where_its_tracks_were_wrong():
    failure = failure_of(0.6, walker((6, 0), (-1, 0)))

    def cause(edit):
        steps = [step._replace(tracks=edit(step.tracks)) for step in failure.steps[-11:]]
        return cause_of(failure.result, steps, Footprint(COURIER), uses_tracks=True)

    assert "tracker" not in cause(lambda tracks: tracks)
    assert "the tracker missed" in cause(lambda tracks: tracks[:0])
    assert "misjudged" in cause(lambda tracks: tracks * (1, 1, -1, -1, 1))


@pytest.mark.parametrize("period_s", [0.2, 0.05])
def test_a_playback_holds_the_last_seconds_at_any_period(period_s):
    changes = {"action.period_s": period_s}
    failure = failure_of(0.15, walker((3.5, 0), (0, 0)), **changes)
    times_s = np.array([step.time_s for step in failure.steps])
    assert times_s[-1] == failure.result.time_s > 18
    assert (len(times_s), times_s[-1] - times_s[0]) == pytest.approx((76, 15), abs=0.2)
    assert [step.pose[0] for step in failure.steps] == pytest.approx(0.15 * times_s, abs=0.02)
    assert np.isnan(failure.steps[-1].sent).all()
    assert failure.steps[-2].sent == pytest.approx((0.15, 0), abs=1e-6)


def test_a_snapshot_is_in_the_true_frame_wherever_the_odometry_is():
    env, act = meeting(0.3, walker((4, 1), (-1, 0)))
    env.reset()
    for _ in range(8):
        env.step(act(None))
    truth = replace(env.ground_truth, pose=np.array([[10, 20, np.pi / 2]]))
    x = env.ground_truth.pose[0, 0]
    step = Snapshots(env.navigator, truth).of(0)
    assert step.tracks[0, :4] == pytest.approx((9, 20 + 2.4 - x, 0, -1), abs=0.25)
    assert step.goal == pytest.approx((10, 25 - x))
    assert np.hypot(*(step.points - step.tracks[0, :2]).T).max() < 0.5


def written(*sides):
    """The page of drivers, each with its outcomes by episode."""
    Path("out").mkdir()
    writer = ResultsWriter(Path("out"))
    for name, outcomes in sides:
        about = {"policy": name, "world": "hall", "sim": "builtin", "seed": 0}
        writer.begin(about | {"planner": name == "a", "stop_check": name != "a"})
        for number, outcome in enumerate(outcomes):
            writer.add(EpisodeResult(number, "hall", outcome, 10 + len(name), 10, 9, 0.1, 0.1))
    write_report(writer, COURIER)
    return Path("out/report.html")


@pytest.mark.slow
def test_the_verdict_claims_only_what_the_episodes_show(browser):
    arrivals, crashes, timeouts = [Outcome.ARRIVAL], [Outcome.COLLISION], [Outcome.TIMEOUT]
    browser.open(
        written(
            ("a", arrivals * 20),
            ("bad", arrivals * 10 + crashes * 10),
            ("b", arrivals * 17 + crashes * 3),
            ("b", arrivals * 10 + timeouts * 10),
        )
    )
    assert browser.texts(".verdict p")[0].splitlines() == [
        "Against bad, a arrived more often and caused fewer contacts. Where both arrived, it was 2.0 s quicker.",
        "Against b, a showed no clear difference in arrivals or contacts caused.",
        "Against b (4), a arrived more often and showed no clear difference in contacts caused.",
    ]
    table = [row.split("\t") for row in browser.texts("tr")]
    assert table[1][:3] == ["a", "no", "local"]
    assert table[2][:3] == ["bad", "yes", "none"]
    assert table[2][3].strip() == "50% (30 to 70)"
    per_km = next(row for row in table if row[0] == "Contacts per km")
    assert per_km[1:3] == ["0.0 (0.0 to 16.1)", "50.0 (29.9 to 70.1)"]
    assert browser.errors() == []


def pixels_of(picture, colour):
    return (np.asarray(picture.convert("RGB")) == ImageColor.getrgb(colour)).all(axis=2).sum()


def floor_of(browser):
    browser.find(".floor").screenshot("floor.png")
    return Image.open("floor.png").copy()


@pytest.mark.slow
def test_an_evaluations_page_plays_its_failures(cli, browser):
    name = "<img src=x onerror=alert(1)>.npz"
    shutil.copy(ROOT / "policies/courier.npz", name)
    flags = ("--policy", name, "--policy", "dwa", "--set", "action.brake=false", "--out", "out")
    done = cli("eval", "--world", "circle_crossing", "--episodes", 24, *flags)
    assert done.returncode == 0, done.stderr
    failed = [row for row in rows("out/episodes.csv") if row["outcome"] != "arrival"]
    browser.open("out/report.html")
    assert browser.texts("h2") == [
        *("Verdict", "Comparison", "Safety", "Causes"),
        *("Where things went wrong", "The worst episodes"),
    ]
    ours = json.loads(Path("out/summary.json").read_text())[0]
    assert f"{name} arrived in {round(24 * ours['success_rate'])}" in browser.find(".verdict").text
    assert len(browser.texts(".mark")) == len(failed) > len(browser.texts("button.mark")) > 1

    browser.choose(1)
    mark = browser.find("button.mark")
    browser.driver.execute_script("arguments[0].click()", mark)  # Another may lie over it.
    chosen = browser.texts(".choice option:checked")[0]
    assert chosen == mark.get_attribute("title") == browser.texts(".choice option")[0]
    row = next(row for row in failed if f"episode {row['episode']}:" in chosen)
    assert browser.find("output").text == f"{float(row['time_s']) - 1:.1f} s"
    before = floor_of(browser)
    for colour in (video.ROBOT, video.SCAN, video.TRACK):
        assert pixels_of(before, colour) > 5

    browser.find(".controls button").click()
    wait_until(lambda: browser.find("output").text == f"{float(row['time_s']):.1f} s")
    assert browser.find(".controls button").text == "Play"
    assert floor_of(browser) != before
    browser.find("input").send_keys("\ue011")  # Home.
    assert browser.find("output").text == "0.0 s"
    for number in range(len(browser.texts(".choice option"))):
        browser.choose(number)
    assert browser.errors() == []


@pytest.mark.slow
def test_a_robots_page_has_no_scene_and_draws_its_scans_instead(browser):
    failure = replace(failure_of(0.6, walker((6, 0), (-1, 0))), scene=None)
    Path("out").mkdir()
    writer = ResultsWriter(Path("out"))
    about = {"policy": "mine", "world": "real", "sim": "none", "planner": True, "stop_check": True}
    writer.begin(about).failures.append(failure)
    writer.add(failure.result)
    writer.add(replace(failure.result, outcome=Outcome.DROPPED))
    write_report(writer, COURIER)
    headline, conditions = browser.open("out/report.html").texts(".verdict p")
    assert headline == "Of 1 episode, mine drove into a person in 1."
    assert conditions.endswith("do not count: 1.")
    assert len(browser.texts("button.mark")) == 1
    assert browser.texts(".now tr")[-1].startswith("their track\tat")
    assert browser.errors() == []


@pytest.mark.slow
def test_a_bags_page_plays_what_was_sent_beside_what_a_policy_would_ask(told, browser):
    bag = write_bag("bag", Drive([(4, 0.1, 0.2)]))
    told(bag, "--goal", 1, 1, "--policy", "burger", "--out", "out")
    browser.open("out/report.html")
    asked, sent, _ = browser.texts(".now tr")
    assert asked.startswith("burger would ask")
    assert "m/s" in asked
    assert sent == "sent\t0.10 m/s, 0.20 rad/s"
    assert pixels_of(floor_of(browser), video.SCAN) > 100
    assert browser.errors() == []


def test_a_recording_gives_the_snapshots_of_the_live_run_with_no_policy():
    env, act = meeting(1.0, walker((6, 0), (-1, 0)), **{"action.brake": True})
    env.navigator.routes.plan_on(None, keep_costmap=True)
    env._journal, live = Journal(), []
    play_episodes(act, env, 1, on_command=lambda: live.append(Snapshots(env.navigator).of(0)))
    standing = Drive([(0.2 * len(env._journal.records), 0, 0)])
    analysis = Analysis(write_bag("bag", in_order(standing, env._journal.records)))
    *recorded, _ = snapshots(analysis, -np.inf, np.inf)
    assert any(step.is_cut and len(step.tracks) and len(step.plan) for step in live)
    for ours, theirs in zip(recorded, live, strict=True):
        for name in ("pose", "points", "tracks", "plan", "subgoal", "asked", "sent", "is_cut"):
            assert getattr(ours, name) == pytest.approx(getattr(theirs, name), abs=0.01), name


def test_a_video_shows_the_tracks_and_the_plan():
    from ddpg_nav.sim.rendering import render, snapshot

    env, act = meeting(0.3, walker((4, 1), (-1, 0)))
    env.reset()
    for _ in range(8):
        env.step(act(None))
    moment = snapshot(env, 0)
    frames = [
        render(moment._replace(step=moment.step._replace(**change)), COURIER, np.zeros((0, 3)), 0.2)
        for change in ({"tracks": np.zeros((0, 5))}, {"plan": np.array([(0, 0), (5, 0)])})
    ]
    for colour in (video.TRACK, video.GOAL):
        without, with_it = (pixels_of(Image.fromarray(frame), colour) for frame in frames)
        assert with_it > without + 10
