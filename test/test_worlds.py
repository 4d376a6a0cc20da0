from pathlib import Path

import numpy as np
import pytest
import shapely
from helpers import ROOT, episodes, solids
from scenes import scene_of
from scipy import ndimage

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import NO_FAULTS, Split, load_settings
from ddpg_nav.sim import simulator
from ddpg_nav.util.errors import UserError
from ddpg_nav.worlds.catalogue import STAGES, load_world, load_worlds
from ddpg_nav.worlds.floor import Floor
from ddpg_nav.worlds.generators.clutter import clutter, crowd
from ddpg_nav.worlds.generators.rooms import rooms
from ddpg_nav.worlds.grid_kernels import UNREACHED, interpolate


def test_clutter_keeps_to_its_definition():
    walls, pillars = set(), set()
    for seed in range(200):
        scene = clutter(np.random.default_rng(seed))
        walls.add(len(scene.polygons) - 4)
        pillars.add(len(scene.circles))
        assert np.all((scene.circles[:, 2] >= 0.05) & (scene.circles[:, 2] <= 0.25))
        for corners, _ in scene.polygons[4:]:
            assert 0.5 <= np.hypot(*(corners[1] - corners[0])) <= 1.3
            assert np.abs(corners).max() <= 2.35 + 1e-9
    assert (walls, pillars) == (set(range(3, 9)), set(range(2, 8)))


@pytest.mark.parametrize("name", ["clutter", *STAGES])
def test_start_and_goal_are_apart_inside_the_walls_and_connected(name):
    robot = load_robot("waffle_pi")
    source = episodes(name, robot)
    for number in range(25):
        episode = source[number]
        start, goal = shapely.Point(episode.start[:2]), shapely.Point(episode.route.goal)
        assert 1 <= start.distance(goal) <= episode.shortest_m * 1.01
        free = shapely.box(-2.35, -2.35, 2.35, 2.35) - solids(episode.floor.scene).buffer(0.22)
        assert any(part.contains(start) and part.contains(goal) for part in shapely.get_parts(free))


def test_splits_share_no_world_and_an_episode_depends_only_on_its_number(burger):
    drawn = [
        {episodes("clutter", burger, split)[n].floor.scene.circles.tobytes() for n in range(60)}
        for split in Split
    ]
    assert len(set.union(*drawn)) == sum(map(len, drawn))
    in_order = episodes("clutter", burger, Split.TRAIN)
    starts = [in_order[number].start for number in range(7)]
    assert np.array_equal(episodes("clutter", burger, Split.TRAIN)[6].start, starts[6])


def test_path_lengths_go_around_walls_and_not_through_narrow_gaps():
    def length(boxes):
        route = Floor(scene_of(boxes), 0.1).route_to(np.array([1.0, 0.0]), 10)
        return interpolate(route.length_m[None], route.origin[None], np.array([[-1.0, 0, 0]]))[0]

    assert length([(-2, -2, 0, 0.1, 0.1), (2, 2, 0, 0.1, 0.1)]) == pytest.approx(2, abs=0.01)
    slotted = [(0, 0.54, 0, 0.02, 0.92), (0, -0.54, 0, 0.02, 0.92)]
    assert length(slotted) == pytest.approx(
        3.0, abs=0.15
    )  # The grid widens the robot by up to a cell.
    pen = [(1, 0.5, 0, 1, 0.1), (1, -0.5, 0, 1, 0.1), (0.5, 0, 0, 0.1, 1), (1.5, 0, 0, 0.1, 1)]
    assert length([*pen, (-2, 0, 0, 0.1, 0.1)]) == UNREACHED


@pytest.mark.parametrize(("name", "movers"), [("stage3", 4), ("stage4", 2)])
def test_our_moving_obstacles_never_touch_a_wall(burger, name, movers):
    world = load_world(name, burger)
    scene = world.floor(None).scene
    assert (len(scene.movers), world.warnings) == (movers, [])
    circles = np.concatenate([scene.movers_at(time_s) for time_s in range(80)])
    assert np.all(shapely.distance(solids(scene), shapely.points(circles[:, :2])) > circles[:, 2])
    speed = np.hypot(*(scene.movers_at(0.1) - scene.movers_at(0))[:, :2].T) / 0.1
    np.testing.assert_allclose(speed, 0.1, rtol=1e-3)


def test_a_folder_stands_for_its_worlds(burger):
    assert len(load_worlds([str(ROOT / "worlds"), "clutter"], burger)) == 5


def test_a_folder_counts_suffixes_in_any_case_and_skips_hidden_files(burger, tmp_path):
    for name in ("a.sdf", "B.SDF", "C.World"):
        (tmp_path / name).write_text("<sdf><world name='w'/></sdf>")
    for name in ("._a.sdf", ".hidden.yaml", "a.sdf~"):
        (tmp_path / name).write_bytes(b"\0\5\26\7")
    (tmp_path / "folder.sdf").mkdir()
    names = [Path(world.name).name for world in load_worlds([str(tmp_path)], burger)]
    assert names == ["B.SDF", "C.World", "a.sdf"]


def test_rooms_are_8_to_15_m_across_and_all_connected():
    detours = []
    for seed in range(25):
        scene = rooms(np.random.default_rng(seed))
        sides_m = np.ptp(np.reshape(scene.bounds, (2, 2)), axis=0)
        assert np.all((sides_m >= 8) & (sides_m <= 15))
        floor = Floor(scene, 0.11, walled=True)
        areas = np.bincount(ndimage.label(floor.spots)[0].ravel())[1:]
        assert areas.max() > 0.98 * areas.sum()
        episode = episodes("rooms", load_robot("burger"))[seed]
        detours.append(episode.shortest_m / np.hypot(*(episode.route.goal - episode.start[:2])))
    assert max(detours) > 1.3


def test_a_crowd_has_4_to_8_obstacles_that_keep_clear_of_walls_and_below_the_robots_speed():
    counts = set()
    for seed in range(40):
        scene = crowd(np.random.default_rng(seed), 0.2)
        counts.add(len(scene.movers))
        speed = np.hypot(*(scene.movers_at(0.01) - scene.movers_at(0))[:, :2].T) / 0.01
        assert np.all((speed > 0.05) & (speed <= 0.2))
        circles = np.concatenate([scene.movers_at(time_s) for time_s in range(0, 200, 5)])
        assert np.all(
            shapely.distance(solids(scene), shapely.points(circles[:, :2])) > circles[:, 2]
        )
    assert counts == set(range(4, 9))


def test_training_defaults_to_a_mix_of_all_three_and_evaluation_to_clutter(burger):
    assert load_settings().world == ["everything"]
    assert load_settings().changed({"mode": "eval"}).world == ["clutter"]
    scenes = [episodes("mixed", burger)[number].floor.scene for number in range(30)]
    assert len({(len(scene.movers) > 0, scene.bounds[2] > 3) for scene in scenes}) == 3


def test_starts_and_goals_keep_to_their_regions(burger):
    source = episodes(
        "stage2", burger, start_region=[-2, -2, -1, 2], goal_region=[1, 1, 2, 2, 1, -2, 2, -1]
    )
    drawn = [source[number] for number in range(30)]
    assert all(-2 <= episode.start[0] <= -1 for episode in drawn)
    goals = np.array([episode.route.goal for episode in drawn])
    assert np.abs(goals).min() >= 1
    assert {tuple(signs) for signs in np.sign(goals)} == {(1, 1), (1, -1)}
    with pytest.raises(UserError, match="goal_region"):
        episodes("stage2", burger, goal_region=[50, 50, 51, 51])[0]


def test_the_index_changes_no_scan_and_no_contact(burger, monkeypatch):
    rng = np.random.default_rng(0)
    boxes = rng.uniform((-15, -15, 0, 0.2, 0.1), (15, 15, 3, 3, 0.3), (200, 5))
    scene = scene_of(boxes, rng.uniform((-15, -15, 0.05), (15, 15, 0.3), (200, 3)))
    starts, commands = (
        rng.uniform(-12, 12, (8, 3)),
        rng.uniform((0.15, -0.3), (0.2, 0.3), (80, 8, 2)),
    )

    def drive():
        fleet, seen = simulator.BuiltinSimulator(burger, NO_FAULTS, 0.2, 8), []
        for index, start in enumerate(starts):
            fleet.place(index, scene, start, 0.0, 0)
        for command in commands:
            fleet.drive(command)
            seen.append(np.column_stack([fleet.readings().scan.ranges, *fleet.truth()]))
        return np.array(seen)

    indexed = drive()
    monkeypatch.setattr(simulator, "_FEW_SHAPES", np.inf)
    np.testing.assert_allclose(indexed, drive(), atol=1e-6)
