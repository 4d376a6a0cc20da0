"""Training that practises an evaluation's failures."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, ROOT, rows, write_map

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.env.termination import Outcome
from ddpg_nav.sim.backend import make_builtin_env
from ddpg_nav.training.failures import read_failures
from ddpg_nav.training.practice import Practice
from ddpg_nav.worlds.catalogue import checked_worlds
from ddpg_nav.worlds.episodes import Episodes
from ddpg_nav.worlds.people.orca import OrcaCrowd

BURGER = load_robot("burger")
TESTS = 4
TRAIN = "train", "--policy", "burger", "--failures", "eval", "--world", "stage1"


def hall():
    """A map of 30 by 4 m."""
    return str(write_map(np.pad(np.full((76, 596), 254), 2), "hall"))


def evaluated(cli, given, *flags, steps=3):
    """Make a folder in which every episode ran out of time, and return those episodes."""
    sets = [word for key, value in given.items() for word in ("--set", f"{key}={value}")]
    flags = *flags, "--episodes", TESTS, "--set", f"episode.max_steps={steps}", "--out", "eval"
    done = cli("eval", *sets, *flags)
    assert done.returncode == 0, done.stderr
    settings = load_settings("", given)
    source = Episodes(checked_worlds(settings, BURGER), settings.episode, Split.TEST, 0)
    return [source[number] for number in range(TESTS)]


def practice_of(**changes):
    settings = load_settings("", {"failures": "eval", "world": "stage1"} | changes)
    config = EnvConfig(settings, BURGER, checked_worlds(settings, BURGER))
    practice = Practice(settings, BURGER, read_failures(settings, BURGER, config.worlds))
    make_env = practice.mixed_into(lambda *arguments: make_builtin_env(config, *arguments))
    return practice, lambda split: make_env(split, 1, 0).backend


def practised(backend, count):
    """Return the practice among the first episodes, which must be half of them."""
    drawn = [backend.episodes[number] for number in range(count)]
    assert sum(episode.world.name == "stage1" for episode in drawn) == count // 2
    return [episode for episode in drawn if episode.world.name != "stage1"]


def places_of_people(episode):
    return {tuple(person) for person in episode.first_tracks().at(0.0)[:, :2]}


@pytest.mark.parametrize("people", [0, 3])
@pytest.mark.parametrize("world", ["clutter", "door", "plaza", "circle_crossing", "stage4", "hall"])
def test_half_of_training_and_validation_is_practice_and_none_of_it_a_test(cli, world, people):
    name = hall() if world == "hall" else world
    tests = evaluated(cli, {"world": name, "episode.people": people})
    _, backend_of = practice_of()
    for episode in practised(backend_of(Split.TRAIN), 96) + practised(
        backend_of(Split.VALIDATION), 8
    ):
        assert Path(episode.world.name).name == name
        assert (episode.people is None) == (tests[0].people is None)
        for test in tests:
            trips = [np.append(each.start[:2], each.route.goal) for each in (episode, test)]
            has_one_goal = world in ("plaza", "circle_crossing")  # Only people tell those apart.
            assert has_one_goal or np.abs(trips[0] - trips[1]).max() > 0.06
            if episode.people:
                assert places_of_people(episode) != places_of_people(test)
            if world in ("clutter", "door"):
                assert not np.array_equal(episode.floor.scene.shapes, test.floor.scene.shapes)


def test_in_a_map_it_practises_short_trips_past_the_place_of_the_failure(cli):
    regions = {"episode.start_region": [1, 1, 2, 3], "episode.goal_region": [27, 1, 28, 3]}
    evaluated(cli, {"world": hall(), "episode.max_goal_m": 30} | regions, steps=200)
    ended_x = np.mean([27.5 - float(row["goal_distance_m"]) for row in rows("eval/episodes.csv")])
    assert 8 < ended_x < 11
    for episode in practised(practice_of()[1](Split.TRAIN), 96):
        assert ended_x - 4.5 < episode.start[0] < ended_x < episode.route.goal[0] < ended_x + 4.5


def test_walkers_stand_in_for_recorded_people_who_are_the_test(cli):
    walks = [(k, 1, 2 + 0.5 * k, 1) for k in range(13)] + [(k, 2, 9 - k / 2, 3) for k in range(13)]
    Path("people.txt").write_text("".join("{} {} {} {}\n".format(*row) for row in walks))
    evaluated(cli, {"world": hall(), "episode.people_table": "people.txt"})
    assert json.loads(Path("eval/summary.json").read_text())["among"] == "the people of people.txt"
    results = Path("eval/episodes.csv")
    results.write_text(results.read_text().replace(",arrival,", ",collision,"))
    for episode in practised(practice_of()[1](Split.TRAIN), 24):
        assert isinstance(episode.people, OrcaCrowd)
    done = cli(*TRAIN[:-1], "hall.yaml", "--people", "people.txt")
    assert (done.returncode, "train without them" in done.stderr) == (2, True)


def test_trials_are_practised_with_other_starts_and_goals(cli):
    trial = {"name": "along", "start": [2, 2, 0], "goal": [6, 2]}
    Path("trials.yaml").write_text(json.dumps({"world": hall(), "trials": [trial]}))
    evaluated(cli, {"trials": "trials.yaml", "world": "hall.yaml"})
    starts = np.array([each.start for each in practised(practice_of()[1](Split.TRAIN), 48)])
    assert 0 < np.abs(starts[:, :2] - 2).max(axis=1).min() < np.abs(starts[:, :2] - 2).max() < 1.1


def test_a_practice_episode_that_fails_is_played_twice_more(cli):
    evaluated(cli, {"world": "clutter"})
    backend = practice_of()[1](Split.TRAIN)

    def play(number, outcome):
        backend.reset(0, number, onward=False)
        backend.end(0, outcome)
        return backend.playing[0].seed

    usual, won, lost = (
        play(0, Outcome.COLLISION),
        play(12, Outcome.ARRIVAL),
        play(13, Outcome.TIMEOUT),
    )
    later = [play(number, Outcome.COLLISION) for number in (14, 15, 16)]
    assert later[:2] == [lost, lost]
    assert later[2] not in (usual, won, lost)


def test_a_folder_without_its_settings_tells_of_its_walkers_or_is_refused(cli):
    evaluated(cli, {"world": "stage4", "episode.people": 2, "episode.make_way": 0.25})
    Path("eval/versions.json").write_text("{}")
    like = practice_of()[0].situations[0]
    assert (like["episode.people"], like["episode.make_way"]) == (2, 0.25)
    done = cli(*TRAIN, "--set", "episode.max_goal_m=1.5")
    assert (done.returncode, "Evaluate again" in done.stderr) == (2, True)


def test_a_released_folder_serves_even_as_a_spreadsheet_saves_it():
    shutil.copytree(ROOT / "test" / "release" / "evaluation", "eval")
    text = Path("eval/episodes.csv").read_text().replace("arrival,26.6", "timeout,26.6")
    Path("eval/episodes.csv").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert [like["world"] for like in practice_of()[0].situations] == [["rooms"]]


def test_of_several_policies_it_takes_the_failures_of_the_one_that_goes_on(cli):
    evaluated(cli, {"world": "clutter"}, "--policy", "dwa", "--policy", "burger")
    assert len(practice_of(policy="burger")[0].situations) == TESTS
    assert "Give one of them as --policy" in cli("train", "--failures", "eval").stderr


@pytest.mark.parametrize(
    ("summary", "flags", "words"),
    [
        ({}, [], "No episode failed in"),
        ({}, ["--failures", ROOT / "test/release/trials"], "is of a real robot"),
        ({"robot": "courier"}, [], "is of the robot courier, and this run trains burger"),
        ({"episodes": "many"}, [], "summary.json is damaged"),
        ({}, ["--failures", "gone"], "not the folder of a finished"),
        ({}, ["--failures", ROOT / "test/release/run"], "not the folder of a finished"),
    ],
)
def test_a_folder_that_cannot_serve_is_refused_before_a_run_begins(cli, summary, flags, words):
    path = shutil.copytree(ROOT / "test" / "release" / "evaluation", Path("eval")) / "summary.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | summary))
    done = cli(*TRAIN, *flags)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert not Path("runs").exists()


def test_a_run_goes_on_practising_after_its_evaluation_has_gone(cli, monkeypatch):
    evaluated(cli, {"world": hall()})
    flags = "--set", "train.robots=24", "--set", "episode.max_steps=10", *QUICK
    assert cli(*TRAIN, *flags, "--steps", 500, "--out", "run").returncode == 0
    before = len(rows("run/episodes.csv"))
    shutil.rmtree("eval")
    monkeypatch.chdir("run")
    done = cli("train", "--resume", ".", "--steps", 1000)
    assert done.returncode == 0, done.stderr
    assert "like the failures in eval" in done.stdout
    worlds = {Path(row["world"]).name for row in rows("episodes.csv")[before:]}
    assert worlds == {"stage1", "practice in hall.yaml"}
    assert "cannot change that" in cli("train", "--resume", ".", "--failures", "other").stderr
