import json
from pathlib import Path

import numpy as np
import pytest
import shapely
from helpers import episodes, rows, solids
from scenes import scene_of

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import NO_FAULTS, EpisodeSettings, Split, load_settings
from ddpg_nav.env.episode import EpisodeResult
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.evaluation.scores import Score
from ddpg_nav.perception.scan import returns
from ddpg_nav.sim.backend import BUILTIN
from ddpg_nav.sim.simulator import BuiltinSimulator
from ddpg_nav.sim.stand_in import STEP_S, StandIn
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.frames import from_local
from ddpg_nav.worlds.catalogue import load_world, load_worlds
from ddpg_nav.worlds.episodes import Episodes
from ddpg_nav.worlds.people.tracks import RADIUS, Tracks

COURIER = load_robot("courier")
FAR_AWAY = np.array([1e3, 1e3, 0, 0])


def line(start, velocity, radius_m=0.25, seconds=10.0):
    """One person who walks straight, sampled twice a second."""
    times_s = np.arange(0, seconds + 0.1, 0.5)
    samples = np.zeros((len(times_s), 1, 5), np.float32)
    samples[:, 0, :2] = np.add(start, np.outer(times_s, velocity))
    samples[:, 0, 2:4] = np.arctan2(velocity[1], velocity[0]), radius_m
    return Tracks(samples, 0.0, 0.5)


def among(tracks, robot=COURIER):
    simulator = BuiltinSimulator(robot, NO_FAULTS, 0.2, 1)
    simulator.place(0, scene_of(), np.zeros(3), 0.0, 0, tracks)
    return simulator


def encounters(tracks, speed_mps, steps=25):
    """The gap, the time in personal space and the blame of each step, up to a contact."""
    simulator, met = among(tracks), []
    while len(met) < steps and simulator.truth()[1][0] > 0:
        simulator.drive(np.array([[speed_mps, 0.0]]))
        met.append(simulator.people_truth().encounters[0])
    return np.array(met)


def paths(episode, seconds):
    return episode.people.tracks(0.0, seconds, FAR_AWAY).samples[..., :2]


def opened(world, count, robot=COURIER, **changes):
    settings = load_settings("", {"world": [world], "observation.memory": False} | changes)
    with BUILTIN.open(EnvConfig(settings, robot, [load_world(world, robot)])) as make_env:
        return make_env(Split.VALIDATION, count, 0)


def test_a_low_lidar_sees_two_swinging_legs_and_a_high_one_a_body():
    simulator, spreads_m = among(line((1.5, -1.2), (0, 1.2))), []
    for _ in range(10):
        simulator.drive(np.zeros((1, 2)))
        points = returns(simulator.readings().of(np.array([0])).scan, COURIER.lidar)
        person = simulator.people_truth().people[0, 0]
        assert np.hypot(*(points - person[:2]).T).max() <= 0.2501
        spreads_m.append(np.ptp(points[:, 1]))
    assert person == pytest.approx([1.5, 1.2, 0, 1.2, 0.25], abs=1e-5)
    assert min(spreads_m) < 0.25 < 0.35 < max(spreads_m)

    tall = COURIER.model_copy(update={"lidar": COURIER.lidar.model_copy(update={"z_m": 1.0})})
    scan = among(line((1.5, 0), (0, 1.2)), tall).readings().of(np.array([0])).scan
    assert np.hypot(*(returns(scan, tall.lidar) - (1.5, 0)).T) == pytest.approx(0.25, abs=1e-4)


@pytest.mark.parametrize(("aside_m", "touches"), [(0.549, True), (0.551, False)])
def test_any_overlap_with_a_fast_person_is_a_contact(aside_m, touches):
    gaps_m, near_s, _ = encounters(line((4.01, aside_m), (-1.8, 0)), 0.0).T
    assert (gaps_m.min() == 0) == touches
    if not touches:
        assert near_s.sum() == pytest.approx(2 * np.sqrt(1.05**2 - aside_m**2) / 1.8, abs=0.04)


@pytest.mark.parametrize(
    ("start", "velocity", "speed_mps", "drove_into"),
    [
        ((2, 0), (0, 0), 0.5, True),
        ((3, 0), (-1, 0), 0.5, True),
        ((3, 0), (-1, 0), 0.0, False),
        ((3, 0), (-1, 0), -0.3, False),
        ((-2, 0), (1.5, 0), 0.5, False),
    ],
)
def test_a_contact_is_the_robots_if_it_moved_towards_the_person(
    start, velocity, speed_mps, drove_into
):
    gap_m, _, blame = encounters(line(start, velocity), speed_mps)[-1]
    assert (gap_m, blame) == (0, drove_into)


def test_a_person_who_has_left_is_neither_seen_nor_hit():
    tracks = line((1.5, 0), (0, 0))
    tracks.samples[2:, :, RADIUS] = 0
    assert np.isfinite(among(tracks).readings().scan.ranges).any()
    assert encounters(tracks, 1.0)[:, 0].min() > 0.5


def test_circle_crossing_keeps_to_crowdnavs_rules():
    for split in Split:
        series = episodes("circle_crossing", COURIER, split)
        for episode in map(series.__getitem__, range(15)):
            assert (*episode.start, *episode.route.goal) == (0, -4, np.pi / 2, 0, 4)
            assert episode.time_limit_s == 25
            walked = paths(episode, 25)
            assert np.all(episode.first_tracks().samples[..., RADIUS] == np.float32(0.3))
            assert walked.shape[1] == 5
            assert np.all(np.abs(np.hypot(*walked[0].T) - 4) < 0.71)
            assert np.hypot(*(np.abs(walked[0]) - (0, 4)).T).min() >= 0.8
            assert np.median(np.hypot(*(walked[-1] + walked[0]).T)) < 0.01
            assert np.linalg.norm(np.diff(walked, axis=0), axis=-1).max() < 0.2501
            apart_m = np.linalg.norm(walked[:, :, None] - walked[:, None], axis=-1)
            assert np.sort(apart_m)[..., 1].min() > 0.58
    assert series[0].world.rules_in(Split.TEST)["episode.arrival_m"] == 0.3


@pytest.mark.parametrize(("world", "people"), [("plaza", 0), ("circle_crossing", 0), ("rooms", 4)])
def test_episodes_repeat_in_any_order_and_splits_share_no_crowd(world, people):
    def spacings(split, numbers):
        """The distances between the first and the last person, which no rotation changes."""
        series = episodes(world, COURIER, split, people=people)
        walks = {number: paths(series[number], 3) for number in numbers}
        return {number: np.hypot(*(w[0, 0] - w[0, -1])).round(4) for number, w in walks.items()}

    drawn = [spacings(split, range(6)) for split in Split]
    assert drawn == [spacings(split, range(5, -1, -1)) for split in Split]
    train, validation, test = (set(each.values()) for each in drawn)
    assert len(train | validation | test) == len(train) + 12


def test_worlds_of_people_take_turns_with_others_in_training():
    worlds = load_worlds(["clutter", "plaza", "circle_crossing"], COURIER)
    series = Episodes(worlds, EpisodeSettings(), Split.TRAIN, 0)
    assert [series[number].world for number in (0, 12, 24, 36)] == [*worlds, worlds[0]]


def test_walkers_keep_off_walls_and_the_start_and_get_around():
    series, speeds_mps = episodes("rooms", COURIER, people=10, make_way=0), []
    through_doors = 0
    for episode in map(series.__getitem__, range(6)):
        samples = episode.people.tracks(0.0, 30.0, FAR_AWAY).samples
        walked, radii_m = samples[..., :2], samples[0, :, RADIUS]
        walls = solids(episode.floor.scene)
        assert walked.shape[1] == 10
        assert np.all(shapely.distance(walls, shapely.points(walked)) > radii_m - 0.01)
        assert np.all(np.hypot(*(walked[0] - episode.start[:2]).T) > radii_m + 0.6)
        through_doors += shapely.intersects(
            walls, shapely.linestrings(walked[[0, -1]].swapaxes(0, 1))
        ).sum()
        speeds_mps.append(np.linalg.norm(np.diff(walked, axis=0), axis=-1) / 0.2)
    assert through_doors > 30
    assert 1.7 < np.max(speeds_mps) < 1.801
    assert 0.05 < np.mean(np.array(speeds_mps) < 0.05) < 0.3


def test_those_who_make_way_miss_a_standing_robot_and_the_others_do_not():
    def walked_into(make_way):
        changes = {"episode.people": 6, "episode.make_way": make_way, "episode.max_steps": 100}
        env = opened("stage1", 20, load_robot("burger"), **changes)
        results = play_episodes(lambda _: np.tile(env.standstill, (20, 1)), env, 20)
        return Score.of(results).walked_into_rate

    assert walked_into(0.0) > 0.6
    assert walked_into(1.0) <= 0.05


def test_an_episode_is_the_same_in_any_batch():
    def played(count):
        env = opened("plaza", count, **{"episode.people": 3})
        return play_episodes(lambda _: np.tile([0.0, 0.1], (count, 1)), env, 5)

    assert played(1) == played(4)


def test_people_around_the_stand_in_set_off_with_it_and_are_seen():
    episode = episodes("circle_crossing", COURIER)[0]
    stand_in = StandIn(
        COURIER, "", episode.floor.scene, episode.start, people=episode.people, people_wait=True
    )
    for _ in range(40):
        stand_in.step()
    assert stand_in.people == pytest.approx(episode.first_tracks().at(0.0))

    stand_in.command = np.array([0.0, 0.01])
    stand_in.carry_to(np.array([5.0, 0.0, 0.0]))
    scans = [stand_in.step()[1] for _ in range(round(10 / STEP_S))]
    there = episode.people.tracks(10.0, 10.0, FAR_AWAY).at(10.0)[:, :2]
    assert stand_in.people[:, :2] == pytest.approx(there, abs=1e-4)
    points = from_local(stand_in.true_pose, returns([*filter(None, scans)][-1], COURIER.lidar))
    assert np.median(np.linalg.norm(points[:, None] - there, axis=-1).min(axis=1)) < 0.3

    stand_in.carry_to(np.append(there[0], 0.0))
    stand_in.step()
    assert stand_in.encounter[0] == 0
    assert stand_in.least_clearance_m == 0


def test_too_many_walkers_are_refused():
    with pytest.raises(UserError, match="no room for 90 walkers"):
        episodes("stage1", COURIER, people=90)[0]


def test_results_tell_how_people_were_met(cli):
    done = cli("eval", "--world", "plaza", "--people", 2, "--episodes", 12, "--out", "out")
    assert done.returncode == 0, done.stderr
    assert "walked into" in done.stdout
    summary = json.loads(Path("out/summary.json").read_text())
    assert summary["drove_into_rate"] + summary["walked_into_rate"] == pytest.approx(
        summary["collision_rate"]
    )
    assert summary["collision_rate"] > 0
    read_back = Score.of([EpisodeResult.from_row(row) for row in rows("out/episodes.csv")])
    for key in ("drove_into_rate", "personal_space_s", "linear_accel_mps2"):
        assert getattr(read_back, key) == pytest.approx(summary[key], rel=1e-4)
