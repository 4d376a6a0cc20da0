"""The nine scenes of `encounters`, and walkers who notice the robot late."""

import numpy as np
import pytest

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import EpisodeSettings, Split, load_settings
from ddpg_nav.env.episode import DROVE_INTO, WALKED_INTO
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.evaluation.conditions import walkers_in
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.sim.backend import make_builtin_env
from ddpg_nav.util.files import shipped
from ddpg_nav.worlds.catalogue import floor_test, load_world
from ddpg_nav.worlds.episodes import Episodes
from ddpg_nav.worlds.people.orca import ALWAYS, NEVER
from ddpg_nav.worlds.people.steering import draw_notice_m
from ddpg_nav.worlds.people.tracks import too_near

COURIER = load_robot("courier")
NAMES = [
    "head_on",
    "overtaken",
    "doorway",
    "corner",
    "junction",
    "standing",
    "hall",
    "side_door",
    "stream",
]
LARGE = str(shipped("config").parent / "examples" / "bodies" / "corner_lidars.yaml")


def results_of(action, count, changes):
    unaided = {"action.brake": False, "drive.look_ahead": False}
    settings = load_settings("", {"episode.max_steps": 60} | unaided | changes)
    config = EnvConfig(settings, COURIER, [load_world("encounters", COURIER)])
    env = make_builtin_env(config, Split.VALIDATION, count, 0)
    actions = np.tile(env.standstill if action is None else action, (count, 1))
    return play_episodes(lambda _: actions, env, count)


@pytest.mark.parametrize("name", ["burger", "courier", LARGE])
def test_every_scene_has_a_way_through_and_people_who_keep_to_its_floor(name):
    robot = load_robot(name)
    settings = EpisodeSettings(make_way=0)
    episodes = Episodes([load_world("encounters", robot)], settings, Split.TEST, 0)
    for number in range(2 * len(NAMES)):
        episode = episodes[number]
        assert episode.name == NAMES[number % len(NAMES)]
        assert episode.route.leads_from(episode.start)
        first = episode.first_tracks().at(0.0)
        assert not too_near(first, episode.start[:2], robot.enclosing_radius_m).any()
        places = episode.people.tracks(0.0, 20.0, np.zeros(4)).samples[..., :2].reshape(-1, 2)
        assert floor_test(episode.floor.scene)(places).all()


def test_the_people_are_where_the_robot_is_when_it_gets_there():
    results = results_of((1, 0), 90, {"episode.make_way": 0})
    met = {result.world for result in results if result.person_contact}
    assert met == set(NAMES)


@pytest.mark.parametrize(
    ("make_way", "late", "counts"), [(0.5, 0, (5, 0, 5)), (0.2, 0.5, (2, 4, 4))]
)
def test_the_shares_of_walkers_are_those_of_the_settings(make_way, late, counts):
    settings = EpisodeSettings(make_way=make_way, notice_late=late)
    notice_m = draw_notice_m(settings, 10, np.random.default_rng(0))
    assert tuple((notice_m == kind).sum() for kind in (ALWAYS, 0.35, NEVER)) == counts


def test_those_who_notice_late_come_near_but_mostly_miss_a_standing_robot():
    def contacts_and_gap_m(make_way, late):
        changes = {"episode.make_way": make_way, "episode.notice_late": late}
        results = results_of(None, 45, changes)
        gaps_m = [result.clearance_m for result in results if result.world == "stream"]
        return sum(bool(result.person_contact) for result in results), np.median(gaps_m)

    (never, _), (late, late_gap_m) = contacts_and_gap_m(0, 0), contacts_and_gap_m(0, 1)
    assert late < never / 10
    assert late_gap_m < 0.35


def test_driving_into_someone_costs_more_than_being_walked_into():
    changes = {"episode.make_way": 0, "reward.collision": -10, "reward.drove_into": -7}
    results = results_of((1, 0), 18, changes) + results_of(None, 18, changes)
    costs = {(each.person_contact, each.terms["collision"]) for each in results}
    assert {each for each in costs if each[0]} == {(DROVE_INTO, -17), (WALKED_INTO, -10)}


def test_results_tell_how_its_walkers_behaved():
    among = walkers_in([load_world("encounters", COURIER)], EpisodeSettings(notice_late=1))
    assert among == "its walkers, of whom 50% make way and 50% notice the robot late"


def test_a_start_that_leaves_the_people_no_room_is_drawn_again():
    slow = load_robot("burger").model_copy(update={"max_linear_mps": 0.15})
    episodes = Episodes([load_world("encounters", slow)], EpisodeSettings(), Split.VALIDATION, 0)
    assert episodes[134].name == "stream"
