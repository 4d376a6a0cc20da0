import numpy as np
import pytest
import shapely
from helpers import ROOT, scene_of, solids

from ddpg_nav.common import UserError
from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import EpisodeSettings
from ddpg_nav.worlds.catalogue import STAGES, load_world, load_worlds
from ddpg_nav.worlds.clutter import clutter
from ddpg_nav.worlds.episodes import Episodes, Split
from ddpg_nav.worlds.floor import Floor
from ddpg_nav.worlds.grid_kernels import UNREACHED, interpolate
from ddpg_nav.worlds.scene import BOTH, SEEN, SOLID

BOX = "<box><size>1 0.2 0.5</size></box>"
POST = "<cylinder><radius>0.1</radius><length>1</length></cylinder>"


def model(name, geometry=POST, pose="0 0 0", link="", more=""):
    pose = pose if pose.startswith("<") else f"<pose>{pose} 0 0 0</pose>"
    collision = f"<collision name='c'><geometry>{geometry}</geometry></collision>"
    return f"<model name='{name}'>{pose}<link name='l'>{link}{collision}</link>{more}</model>"


@pytest.fixture
def read(tmp_path, burger):
    def load(content, encode=str.encode):
        path = tmp_path / "my world.sdf"
        path.write_bytes(
            encode(f"<?xml version='1.0'?>\n<sdf><world name='w'>\n{content}\n</world></sdf>")
        )
        world = load_world(str(path), burger)
        return world.floor(None).scene, world.warnings

    return load


def episodes(name, robot, split=Split.TEST, seed=0):
    return Episodes([load_world(str(name), robot)], EpisodeSettings(), split, seed)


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


@pytest.mark.parametrize(
    ("stage", "boxes", "cylinders", "stilled"),
    [(1, 4, 0, 0), (2, 4, 4, 0), (3, 4, 4, 1), (4, 11, 2, 2)],
)
def test_the_stock_stages_load(data, burger, stage, boxes, cylinders, stilled):
    source = episodes(
        data / f"worlds/turtlebot3_jazzy/worlds/turtlebot3_dqn_stage{stage}.world", burger
    )
    scene, warnings = source[0].floor.scene, source[0].world.warnings
    assert (len(scene.polygons), len(scene.circles)) == (boxes, cylinders)
    assert len(warnings) == sum("stands still" in warning for warning in warnings) == stilled
    assert all(np.abs(source[n].route.goal).max() < 2.35 for n in range(30))


def test_nested_poses_compose(read):
    inner = model("inner", pose="1 0 0", link="<pose>0 0.5 0 0 0 0</pose>")
    scene, _ = read(f"<model name='outer'><pose degrees='true'>2 0 0 0 0 90</pose>{inner}</model>")
    np.testing.assert_allclose(scene.circles, [[1.5, 1, 0.1, BOTH]], atol=1e-9)


def test_a_pose_may_be_relative_to_a_frame(read):
    frame = "<frame name='f'><pose>3 0 0 0 0 0</pose></frame>"
    scene, _ = read(frame + model("a", pose="<pose relative_to='f'>0 1 0 0 0 0</pose>"))
    assert scene.circles[0, :2].tolist() == [3, 1]


def test_an_includes_pose_replaces_the_models_and_a_state_replaces_both(read, tmp_path):
    folder = tmp_path / "models" / "post"
    folder.mkdir(parents=True)
    (folder / "new.sdf").write_text(f"<sdf>{model('post', pose='9 9 0')}</sdf>")
    (folder / "model.config").write_text(
        "<model><sdf version='1.10'>new.sdf</sdf><sdf version='1.4'>old.sdf</sdf></model>"
    )
    includes = "".join(
        f"<include><uri>model://post</uri><name>{name}</name><pose>1 2 0 0 0 0</pose></include>"
        for name in "ab"
    )
    saved = "<model name='b'><pose>4 0 0 0 0 1</pose><link name='l'><pose>5 6 0 0 0 0</pose></link></model>"
    scene, warnings = read(f"{includes}<state world_name='w'>{saved}</state>")
    np.testing.assert_allclose(scene.circles[:, :2], [[1, 2], [5, 6]], atol=1e-9)
    assert warnings == []


def test_the_lidar_sees_its_slice_and_the_body_hits_all_up_to_its_height(read):
    kerb = model("kerb", "<box><size>1 1 0.1</size></box>", "0 0 0.05")
    ball = model("ball", "<sphere><radius>0.1</radius></sphere>", "3 0 0.1")
    scene, _ = read(kerb + ball + model("shelf", BOX, "0 3 1") + model("mat", BOX, "0 5 -0.245"))
    assert [flags for _, flags in scene.polygons] == [SOLID]
    np.testing.assert_allclose(
        scene.circles[:, 2:], [[np.sqrt(0.1**2 - 0.082**2), SEEN], [0.1, SOLID]]
    )


def test_whatever_is_left_out_is_named(read):
    remote = "<include><uri>https://example.invalid/models/Chair</uri></include>"
    mesh = model("statue", "<mesh><uri>model://x/y.dae</uri></mesh>")
    robot = model("rover", more="<plugin filename='libgazebo_ros_diff_drive.so'/>")
    scene, warnings = read(
        remote + mesh + robot + model("lift", more="<plugin filename='libup.so'/>")
    )
    assert len(scene.circles) == 1
    assert all(name in " ".join(warnings) for name in ("Chair", "statue", "rover", "libup.so"))


@pytest.mark.parametrize(
    "encode",
    [
        lambda t: t.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda t: t.encode("utf-16"),
        lambda t: b"\n " + t.encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(read, encode):
    assert read(model("a", pose="1e-3 \t+2 0"), encode)[0].circles[0, :2].tolist() == [0.001, 2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (model("a", pose="1,5 0 0"), "decimal points"),
        (model("a", pose="nan 0 0"), "finite"),
        (model("a", "<box><size>1 1</size></box>"), "3 finite"),
        (model("a", "<box><size>1 -1 1</size></box>"), "negative"),
        (model("a", pose="<pose relative_to='a'/>"), "relative to itself"),
        (model("a") + model("b", pose="4700 0 0"), "metres"),
        ("<include><uri>my world.sdf</uri></include>", "includes itself"),
        ("<model>", "not valid XML"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(read, content, message):
    with pytest.raises(UserError, match=rf"my world\.sdf.*{message}"):
        read(content)


def test_a_folder_stands_for_its_worlds(burger):
    assert len(load_worlds([str(ROOT / "worlds"), "clutter"], burger)) == 5
