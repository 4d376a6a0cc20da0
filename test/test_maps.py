"""Nav2 maps, and the `world` command."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, ROOT, episodes, write_map
from hypothesis import given
from hypothesis.extra.numpy import arrays
from PIL import Image

from ddpg_nav.config.settings import NO_FAULTS, load_settings
from ddpg_nav.env.maps import load_map
from ddpg_nav.sim.simulator import BuiltinSimulator
from ddpg_nav.sim.world_summary import true_scan
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.frames import from_local
from ddpg_nav.worlds.catalogue import checked_worlds, load_world, load_worlds
from ddpg_nav.worlds.formats import nav2_map
from ddpg_nav.worlds.formats.map_shapes import map_scene
from ddpg_nav.worlds.formats.nav2_map import Nav2Map, read_map


def room():
    """4 m by 3 m inside, with a block 1 m wide in its upper right corner."""
    pixels = np.full((60, 80), 254)
    pixels[:20, 60:] = 0
    return np.pad(pixels, 2)


@pytest.mark.parametrize(
    ("changes", "values"),
    [
        ({}, [100, 100, -1, -1, 0]),
        ({"negate": 1}, [0, 0, -1, 100, 100]),
        ({"negate": "true"}, [0, 0, -1, 100, 100]),
        ({"mode": "scale"}, [100, 100, 0, 0, 0]),
        ({"mode": "raw"}, [0, 0, -1, -1, -1]),
        ({"free_thresh": 0.25}, [100, 100, -1, -1, 0]),
        ({"free_thresh": 0.25, "unknown_is_free": "true"}, [100, 100, -1, 0, 0]),
    ],
)
def test_greys_become_cells_by_map_servers_rules(changes, values):
    grid = read_map(write_map([[0, 40, 128, 205, 254]], **changes))
    assert grid.values[:, 0].tolist() == values


def test_a_transparent_pixel_is_unknown():
    path = write_map([[[254, 254, 254, 255], [254, 254, 254, 100]]], suffix="png")
    assert read_map(path).values[:, 0].tolist() == [0, -1]


@pytest.mark.parametrize("origin", [(0, 0, 0), (-7, 3, 2.0)])
def test_the_origin_places_and_turns_it(burger, origin):
    scene = load_world(str(write_map(room(), origin=list(origin))), burger).floor(None).scene
    position = from_local(np.array(origin, float), np.array([1.132, 2.6]))
    ranges = true_scan(scene, burger, np.append(position, origin[2])).ranges[::90]
    np.testing.assert_allclose(ranges, [2, 0.5, 1, 2.5], atol=1e-4)


@given(arrays(bool, (7, 6)))
def test_outlines_enclose_exactly_the_free_cells(solid):
    solid[3, 3] = False
    grid = Nav2Map(np.where(solid, 100, 0), 0.5, np.zeros(3), Path())
    area_m2 = 0.0
    for corners, _ in map_scene(grid, Path()).polygons[1:]:
        (x, y), (next_x, next_y) = corners.T, np.roll(corners, -1, axis=0).T
        area_m2 -= (x @ next_y - y @ next_x) / 2
    assert area_m2 == pytest.approx(0.25 * np.count_nonzero(~solid))


@pytest.mark.parametrize("free_thresh", [0.196, 0.25])
def test_no_episode_starts_or_ends_in_unknown_space(burger, free_thresh):
    pixels = np.full((80, 160), 205)
    pixels[10:70, 10:70] = 254
    source = episodes(write_map(pixels, free_thresh=free_thresh), burger)
    points = np.array([(*source[n].start[:2], *source[n].route.goal) for n in range(30)])
    assert np.all((points > 0.7) & (points < 3.3))


def test_a_keep_out_zone_is_unseen_but_solid_and_holds_no_goal(burger):
    mask = np.full((64, 84), 254)
    mask[:, 42:] = 0
    world = load_world(str(write_map(room())), burger, [str(write_map(mask, "mask"))])
    floor = world.floor(None)
    assert floor.position(floor.spots_within(()))[:, 0].max() < 2.1 - 0.1
    simulator = BuiltinSimulator(burger, NO_FAULTS, 0.2, 1)
    simulator.place(0, floor.scene, np.array([1.832, 1, 0]), 0.0, 0)
    assert simulator.readings().scan.ranges[0, 0] == pytest.approx(2.3, abs=1e-4)
    for _ in range(10):
        simulator.drive(np.array([[0.2, 0]]))
    pose, clearance_m = simulator.truth()
    assert (pose[0, 0], clearance_m[0]) == (pytest.approx(2.1 - 0.038, abs=0.002), 0)


def zone(colour=0, on=None, **changes):
    """A mask for `room`, with a zone from (1, 1) to (2, 2)."""
    pixels = np.dstack([np.full((64, 84), 254) if on is None else on] * 3)
    pixels[24:44, 20:40] = colour
    return str(write_map(pixels, "mask", suffix="png", **changes))


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        ({"colour": 100}, "no occupied cell.* grey"),
        ({"colour": (255, 20, 20), "occupied_thresh": 0.7}, "no occupied cell.* colour"),
        ({"colour": 128, "mode": "scale"}, "no occupied cell"),
        ({"origin": [10, 10, 0]}, "x from 11.0 to 12.0 .* origin"),
        ({"origin": [2.2, 1.2, 0]}, "none of the floor"),
        ({"colour": 100, "on": room()}, "none of the floor.* grey"),
    ],
    ids=["grey", "red", "scale", "misplaced", "in a wall", "grey on a copy of the map"],
)
def test_a_mask_that_keeps_the_robot_out_of_nothing_is_refused(cli, burger, mask, cause):
    lab = str(write_map(room()))
    settings = load_settings("", {"world": [lab], "map": lab, "keep_out": [zone(**mask)]})
    for load in (checked_worlds, load_map):
        with pytest.raises(UserError, match=cause):
            load(settings, burger)
    done = cli("world", lab, "--set", "keep_out=[mask.yaml]")
    assert (done.returncode, "mask.yaml" in done.stderr) == (2, True)


def test_a_mask_must_cover_floor_in_one_of_the_worlds(burger):
    lab, mask = str(write_map(room(), origin=[10, 0, 0])), [zone(origin=[10, 0, 0])]
    for name, cause in (("stage1", "none of the floor"), ("clutter", "needs a map or an SDF")):
        with pytest.raises(UserError, match=cause):
            load_worlds([name], burger, mask)
    assert len(load_worlds(["stage1", "clutter", lab], burger, mask)) == 3
    assert load_worlds(["clutter"], burger, mask, is_stage=True)
    (world,) = load_worlds(["stage1"], burger, [zone()])
    assert not world.floor(None).are_passable(np.array([[1.5, 1.5]]))[0]


@pytest.mark.parametrize(
    ("map_yaw", "real", "centre"),
    [(0, False, (1.5, 1.5)), (np.pi / 2, False, (-1.5, 1.5)), (np.pi / 2, True, (1.5, 1.5))],
)
def test_a_mask_covers_the_cells_that_it_does_in_nav2_whatever_its_yaw(
    burger, map_yaw, real, centre
):
    lab, mask = str(write_map(room(), origin=[0, 0, map_yaw])), zone(origin=[0, 0, 2.5])
    settings = load_settings("", {"mode": "eval", "real": real, "map": lab, "keep_out": [mask]})
    points = np.add(centre, [(0.4, 0.4), (-0.4, -0.4), (0.7, 0), (0, -0.7)])
    assert load_map(settings, burger).keeps_out(points).tolist() == [True, True, False, False]
    if not real:
        floor = load_world(lab, burger, [mask]).floor(None)
        assert floor.are_passable(points).tolist() == [False, False, True, True]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"image": "gone.pgm"}, r"gone\.pgm"),
        ({"image": ""}, "not a Nav2 map"),
        ({"image": "my map.yaml"}, "Cannot read"),
        ({"resolution": 0}, "resolution"),
        ({"resolution": 50}, "must be in metres"),
        ({"origin": [0, 0]}, "origin"),
        ({"mode": "fancy"}, "trinary"),
        ({"free_thresh": 0.9}, "free_thresh"),
        ({"free_thresh": 0}, "no free cell"),
    ],
)
def test_a_bad_map_is_refused_with_the_cause(burger, changes, message):
    with pytest.raises(UserError, match=message):
        load_world(str(write_map(room(), **changes)), burger)


@pytest.mark.parametrize(
    ("line", "image"),
    [
        ("image:\tmap.pgm", "map.pgm"),
        ("image: map.pgm\t# saved on Monday", "map.pgm"),
        ("image: 001", "001"),
        ("image: 1.10", "1.10"),
        ("image: true", "true"),
        ("image: MAP.PGM", "MAP.PGM"),
    ],
)
def test_a_maps_yaml_is_read_as_typed(burger, line, image):
    rest = write_map(room(), image="").read_text().replace(": ", ":\t")
    Path("my map.pgm").rename(image)
    Path("LAB.YAML").write_text(f"{line}\n{rest}")
    assert load_world("LAB.YAML", burger).floor(None).scene.grid.counts()["free"] == 4400


def test_an_oversized_image_is_refused_by_its_header_alone():
    path = write_map(room())
    Path("my map.pgm").write_bytes(b"P5\n%d 1000\n255\n" % (nav2_map.MAX_PIXELS // 1000 + 1))
    with pytest.raises(UserError, match="megapixels"):
        read_map(path)


@pytest.mark.slow
def test_every_shared_world_and_map_has_its_cell_counts_and_trains(data, cli):
    facts = json.loads((data / "facts.json").read_text())
    names = [name for name in facts if name.startswith(("maps/", "worlds/"))]
    for name in names:
        if name.startswith("maps/"):
            grid, expected = read_map(data / name), facts[name]["cells_current"]
            if "free_thresh: 0.25" in (data / name).read_text():  # Nav2 frees the unknown grey.
                greys = np.count_nonzero(np.asarray(Image.open(grid.image)) == 205)
                expected |= {"free": expected["free"] - greys, "unknown": greys}
            assert grid.counts() == expected
    worlds = [word for name in names for word in ("--world", data / name)]
    run = cli("train", *worlds, "--steps", 4000, "--out", "run", *QUICK)
    assert (run.returncode, len(names)) == (0, 14), run.stderr


def test_the_world_command_describes_scans_and_draws(cli):
    run = cli("world", write_map(room()), "--json", "--scan", 1.132, 2.6, 0, "--png", "a/b.png")
    found = json.loads(run.stdout)
    assert found["cells"] == {"free": 4400, "occupied": 64 * 84 - 4400, "unknown": 0}
    assert (found["ranges"][::90], found["warnings"]) == ([2, 0.5, 1, 2.5], [])
    assert np.asarray(Image.open("a/b.png")).std() > 10


@pytest.mark.parametrize("name", ["clutter", "rooms", "crowd", "stage4", "a map"])
def test_a_world_written_as_sdf_reads_back_the_same(cli, burger, name):
    name = write_map(room(), origin=[-2, -1, 0.5]) if name == "a map" else name
    assert cli("world", name, "--sdf", "out/copy.sdf").returncode == 0
    episode, copy = episodes(name, burger)[0], load_world("out/copy.sdf", burger)
    scenes = episode.floor.scene, copy.floor(None).scene
    first, second = (np.minimum(true_scan(s, burger, episode.start).ranges, 3.5) for s in scenes)
    assert np.mean(np.abs(first - second) < 0.01) > 0.98
    np.testing.assert_allclose(*(scene.movers_at(33) for scene in scenes), atol=1e-6)
    assert copy.warnings == []


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "arguments",
    [
        ("my map.yaml", "--png", "my map.png"),
        ("my map.yaml", "--png", "mask.png", "--set", "keep_out=[mask.yaml]"),
        ("stage1", "--png", "mask.png"),
        ("stage1", "--png", "new.png", "--sdf", "worlds/stage4.sdf"),
        ("worlds/stage2.sdf", "--sdf", "worlds/models/pillar.sdf"),
        ("stage1", "--sdf", "link.sdf"),
        ("ours.sdf", "--sdf", "ours.sdf"),
        ("includes ours.sdf", "--sdf", "ours.sdf"),
        ("stage1", "--sdf", "edited.sdf"),
    ],
)
def test_no_output_replaces_an_input_or_a_file_of_the_users(cli, arguments):
    write_map(room(), suffix="png")
    write_map(np.zeros((4, 4)), "mask", suffix="png")
    shutil.copytree(ROOT / "worlds", "worlds")
    Path("link.sdf").symlink_to("worlds/stage1.sdf")
    assert cli("world", "stage1", "--sdf", "ours.sdf").returncode == 0
    Path("edited.sdf").write_text(Path("ours.sdf").read_text().replace("0.92", "0.5"))
    Path("includes ours.sdf").write_text(
        "<sdf><world><include><uri>ours.sdf</uri></include></world></sdf>"
    )
    before = contents()
    done = cli("world", *arguments)
    assert (done.returncode, "not replaced" in done.stderr) == (2, True)
    assert contents() == before


def test_our_own_output_is_rewritten_and_a_mesh_of_the_users_beside_it_is_kept(cli, burger):
    Path("lab_walls.stl").write_text("solid mine")
    written = []
    for x in (0, 10):
        path = write_map(room(), origin=[x, 0, 0])
        assert cli("world", path, "--sdf", "lab.SDF", "--png", "lab.PNG").returncode == 0
        bounds = load_world("lab.SDF", burger).floor(None).scene.bounds
        assert bounds[0] == pytest.approx(x, abs=0.1)
        written.append(Path("lab.PNG").read_bytes())
    assert written[0] != written[1]
    assert Path("lab_walls.stl").read_text() == "solid mine"
    assert sorted(map(str, Path().glob("*.stl"))) == ["lab_walls.stl", "lab_walls_2.stl"]
