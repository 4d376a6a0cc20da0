import json
import sys
from pathlib import Path

import numpy as np
import pytest
import shapely
import trimesh
from helpers import episodes, solids

from ddpg_nav.sim.world_summary import true_scan
from ddpg_nav.util.errors import UserError
from ddpg_nav.worlds.catalogue import load_world
from ddpg_nav.worlds.formats import mesh_files, sdf_file
from ddpg_nav.worlds.formats.sdf_output import scene_models
from ddpg_nav.worlds.formats.sdf_poses import own_pose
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
        "<model><sdf version='1.10'>new.sdf</sdf><sdf version='1.4'>old.sdf</sdf>"
        "<description>nuts & bolts</description></model>"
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


def declared(text, encoding):
    return text.replace("'1.0'", f"'1.0' encoding='{encoding}'")


@pytest.mark.parametrize(
    "encode",
    [
        lambda t: t.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda t: t.encode("utf-16"),
        lambda t: b"\n " + t.encode(),
        lambda t: declared(t, "GB2312").replace("'a'", "'柱子'").encode("gb2312"),
        lambda t: declared(t, "GB2312").replace("'a'", "'柱子'").encode(),
        lambda t: declared(t, "UTF-16").encode(),
        lambda t: declared(t, "ANSI").encode(),
        lambda t: t.replace("'a'", "'café'").encode("cp1252"),
        lambda t: t.replace("'a'", "'nuts & <bolts>&nbsp;\x0c'canonical_link='l'").encode(),
        lambda t: t.replace("<link", "<!-- a -- b --><![CDATA[ < & ]]><gz:x/><link").encode(),
        lambda t: t.encode() + b"</sdf>\0",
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


def area_of(scene, flag):
    rings = [shapely.Polygon(corners) for corners, flags in scene.polygons if flags & flag]
    return sum(ring.area * (1 if ring.exterior.is_ccw else -1) for ring in rings)


def collada(mesh, unit_m, shift):
    points = " ".join(map(str, mesh.vertices.ravel()))
    return f"""<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
<asset><unit meter="{unit_m}"/><up_axis>Z_UP</up_axis></asset>
<library_geometries><geometry id="g"><mesh>
<source id="p"><float_array id="a" count="{mesh.vertices.size}">{points}</float_array><technique_common>
<accessor source="#a" count="{len(mesh.vertices)}" stride="3"><param name="X" type="float"/><param name="Y" type="float"/><param name="Z" type="float"/></accessor>
</technique_common></source><vertices id="v"><input semantic="POSITION" source="#p"/></vertices>
<triangles count="{len(mesh.faces)}"><input semantic="VERTEX" source="#v" offset="0"/><p>{" ".join(map(str, mesh.faces.ravel()))}</p></triangles>
</mesh></geometry></library_geometries>
<library_visual_scenes><visual_scene id="s"><node name="n"><translate>{shift} 0 0</translate><instance_geometry url="#g"/></node></visual_scene></library_visual_scenes>
<scene><instance_visual_scene url="#s"/></scene></COLLADA>"""


@pytest.mark.parametrize("suffix", ["stl", "obj", "dae", "STL", "Obj", "DAE"])
def test_a_mesh_is_placed_by_its_unit_scale_and_pose(read, tmp_path, suffix):
    path = tmp_path / f"a box.{suffix}"
    if suffix.lower() == "dae":
        text = collada(trimesh.creation.box((100, 50, 100)), 0.01, 100)
        text = text.replace('<node name="n"', '<node name="箱 & lid"')
        path.write_bytes(f"<?xml version='1.0' encoding='GB2312'?>{text}".encode("gb2312"))
    else:
        trimesh.creation.box((1, 0.5, 1)).apply_translation((1, 0, 0)).export(path)
    mesh = f"<mesh><uri>{path.name}</uri><scale>2 1 1</scale></mesh>"
    scene, warnings = read(model("m", mesh, "<pose degrees='true'>5 0 0 0 0 90</pose>"))
    np.testing.assert_allclose(scene.bounds, (4.75, 1, 5.25, 3), atol=0.002)
    assert (area_of(scene, SEEN), warnings) == (pytest.approx(1, abs=0.01), [])


@pytest.mark.parametrize(("suffix", "kind"), [("obj", "obj"), ("stl", "stl_ascii")])
def test_a_text_mesh_need_not_be_utf_8(read, monkeypatch, suffix, kind):
    monkeypatch.setitem(sys.modules, "charset_normalizer", None)  # It is not a dependency.
    text = trimesh.creation.box().export(file_type=kind)
    Path(f"box.{suffix}").write_bytes(text.replace("\n", " 箱子\n", 1).encode("gb2312"))
    scene, _ = read(model("m", f"<mesh><uri>box.{suffix}</uri></mesh>"))
    assert area_of(scene, SOLID) == pytest.approx(1, abs=0.01)


def test_an_objs_submesh_is_picked_by_name(read):
    boxes = {"small": trimesh.creation.box(), "large": trimesh.creation.box((2, 1, 1))}
    trimesh.Scene(boxes).export("boxes.obj")
    mesh = "<mesh><uri>boxes.obj</uri><submesh><name>small</name></submesh></mesh>"
    assert area_of(read(model("m", mesh))[0], SOLID) == pytest.approx(1, abs=0.01)


def test_a_mesh_room_is_hollow_and_its_lintel_is_no_wall(read, tmp_path, burger):
    parts = [((4, 0.2, 2), (0, y, 1)) for y in (-2, 2)] + [((0.2, 4, 2), (-2, 0, 1))]
    parts += [((0.2, 4, 0.5), (2, 0, 1.75)), ((4, 4, 0.1), (0, 0, 2)), ((4, 4, 0.1), (0, 0, -0.05))]
    boxes = [trimesh.creation.box(size).apply_translation(place) for size, place in parts]
    trimesh.util.concatenate(boxes).export(tmp_path / "room.stl")
    scene, _ = read(model("room", "<mesh><uri>room.stl</uri></mesh>"))
    ranges = true_scan(scene, burger, np.array([0.032, 0, 0])).ranges[::90]
    np.testing.assert_allclose(ranges, [np.inf, 1.9, 1.9, 1.9], atol=0.002)


def test_a_tilted_box_is_seen_at_the_lidars_height_and_hit_lower_down(read, burger):
    ramp = model(
        "ramp", "<box><size>0.02 1 2</size></box>", "<pose degrees='true'>1 0 0 0 45 0</pose>"
    )
    scene, _ = read(ramp)
    face_m = 1 - 0.01 * np.sqrt(2)
    seen_m = true_scan(scene, burger, np.array([0.032, 0, 0])).ranges[0]
    assert seen_m == pytest.approx(face_m + burger.lidar.z_m, abs=1e-4)
    assert scene.bounds[0] == pytest.approx(face_m + 0.02, abs=1e-4)


def test_a_polyline_keeps_its_hollow(read):
    def square(half):
        corners = [(-half, -half), (half, -half), (half, half), (-half, half)]
        points = "".join(f"<point>{x} {y}</point>" for x, y in corners)
        return f"<polyline><height>1</height>{points}</polyline>"

    scene, _ = read(model("pen", square(2) + square(1.5)))
    assert area_of(scene, SOLID) == pytest.approx(16 - 9, abs=0.05)


@pytest.mark.parametrize("variable", ["GZ_SIM_RESOURCE_PATH", "GAZEBO_MODEL_PATH"])
def test_models_are_found_through_the_path_variables(read, tmp_path, monkeypatch, variable):
    (tmp_path / "far away" / "post").mkdir(parents=True)
    (tmp_path / "far away" / "post" / "model.sdf").write_text(f"<sdf>{model('post')}</sdf>")
    monkeypatch.setenv(variable, f"/nowhere:{tmp_path / 'far away'}")
    assert len(read("<include><uri>model://post</uri></include>")[0].circles) == 1


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return str(path)


def world_file(content, path="lab.sdf"):
    return write(path, f"<sdf version='1.9'><world name='w'>{content}</world></sdf>")


def include(uri, more=""):
    return f"<include><uri>{uri}</uri>{more}</include>"


@pytest.mark.parametrize("kind", ["mesh", "include"])
@pytest.mark.parametrize(
    ("uri", "folder", "variable"),
    [
        ("file://models/crate", "src/pkg/models/crate", ""),
        ("file://models/crate", "far/models/crate", "GAZEBO_MODEL_PATH=far/models"),
        ("file://models/crate", "far/models/crate", "GAZEBO_RESOURCE_PATH=far"),
        ("file://crate", "far/crate", "GZ_FILE_PATH=far"),
        ("file://{here}/far/crate", "far/crate", ""),
        ("package://pkg/meshes", "src/pkg/meshes", ""),
        ("package://other/meshes", "far/share/other/meshes", "AMENT_PREFIX_PATH=far"),
        ("model://crate", "far/share/other/things/crate", "AMENT_PREFIX_PATH=far"),
        ("model://pkg/models/crate", "src/pkg/models/crate", ""),
        ("..\\meshes", "src/pkg/meshes", ""),
        ("far/crate", "far/crate", ""),
    ],
)
def test_files_are_found_wherever_gazebo_finds_them(
    burger, tmp_path, monkeypatch, kind, uri, folder, variable
):
    if variable:
        monkeypatch.setenv(*variable.split("="))
    export = '<gazebo_ros gazebo_model_path="${prefix}/things"/>'
    write(tmp_path / "far/share/other/package.xml", f"<package><export>{export}</export></package>")
    write(f"{folder}/crate.obj", trimesh.creation.box().export(file_type="obj"))
    write(f"{folder}/model.sdf", f"<sdf>{model('m', '<mesh><uri>crate.obj</uri></mesh>')}</sdf>")
    uri = uri.format(here=tmp_path)
    mesh = model("m", f"<mesh><uri>{uri}/crate.obj</uri></mesh>")
    name = world_file(mesh if kind == "mesh" else include(uri), "src/pkg/worlds/lab.sdf")
    world = load_world(name, burger)
    assert world.warnings == []
    assert area_of(world.floor(None).scene, SOLID) == pytest.approx(1, abs=0.01)
    assert Path(world.floor(None).scene.sdf.findtext(".//mesh/uri")).is_absolute()


FUEL = "https://fuel.gazebosim.org/1.0/OpenRobotics/models"


@pytest.mark.parametrize(("version", "x"), [("", 10), ("/tip", 10), ("/2", 2)])
def test_a_cached_fuel_model_is_read_in_the_version_asked_for(read, monkeypatch, version, x):
    monkeypatch.setenv("GZ_FUEL_CACHE_PATH", "cache")
    for number in (2, 10):
        folder = f"cache/fuel.gazebosim.org/openrobotics/models/oak%20tree/{number}"
        write(f"{folder}/model.sdf", f"<sdf>{model('oak', pose=f'{number} 0 0')}</sdf>")
    scene, warnings = read(include(f"{FUEL}/Oak Tree{version}"))
    assert (scene.circles[0, 0], warnings) == (x, [])


def test_a_score_says_that_the_world_was_incomplete_and_how_to_fetch_the_rest(cli, monkeypatch):
    monkeypatch.setenv("GZ_FUEL_CACHE_PATH", "cache")
    name = world_file(include(f"{FUEL}/Oak Tree") + include(f"{FUEL}/Ground Plane/1"))
    fetch = f"gz fuel download -u '{FUEL}/Oak Tree'"
    for command in (("eval", "--episodes", 2, "--out", "e", "--world"), ("world",)):
        done = cli(*command, name)
        assert done.returncode == 0, done.stderr
        assert "is incomplete" in done.stdout
        assert (fetch in done.stdout, "Ground" in done.stdout) == (True, False)
    assert fetch in json.loads(Path("e/summary.json").read_text())["incomplete_world"]
    assert fetch in json.loads(cli("world", name, "--json").stdout)["incomplete_world"]


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (include("model://gone"), "GZ_SIM_RESOURCE_PATH"),
        (include("shelf.urdf"), "gz sdf"),
        (model("m", f"<mesh><uri>{FUEL}/X/3/files/x.dae</uri></mesh>"), f"-u {FUEL}/X/3`"),
        (model("m", "<mesh><uri>shelf.urdf</uri></mesh>"), "Convert"),
        (model("m", "<heightmap/>"), "mesh in its place"),
        (model("m", "<plane><normal>1 0 0</normal></plane>"), "box in its place"),
        ("<population name='cans'/>", "cans"),
    ],
)
def test_any_obstacle_that_is_left_out_makes_the_world_incomplete(burger, content, advice):
    write("shelf.urdf", "<robot name='shelf'/>")
    assert advice in load_world(world_file(content), burger).incomplete


def test_a_robot_and_gazebos_scenery_are_not_missed(burger):
    robot = model("rover", more="<plugin filename='libgazebo_ros_diff_drive.so'/>")
    content = robot + include("model://sun") + include("model://ground_plane")
    assert load_world(world_file(content), burger).incomplete == ""


def block(x, y, length, width, bottom, top):
    size = f"<box><size>{length} {width} {top - bottom}</size></box>"
    return model(f"block {x} {y} {top}", size, f"{x} {y} {(bottom + top) / 2}")


def walls(bottom, top):
    along_x = [block(0, side, 6, 0.2, bottom, top) for side in (-2.9, 2.9)]
    return "".join(along_x + [block(side, 0, 0.2, 6, bottom, top) for side in (-2.9, 2.9)])


def plane(z):
    return model(f"plane {z}", "<plane><normal>0 0 1</normal></plane>", f"0 0 {z}")


def floor_of(kind, z):
    if kind == "mesh":
        trimesh.creation.box((6, 6, 0.1)).apply_translation((0, 0, z - 0.05)).export("floor.stl")
    centres = np.arange(-2.5, 3)
    return {
        "box": block(0, 0, 6, 6, z - 0.1, z),
        "plane": plane(z),
        "included plane": include("model://ground_plane", f"<pose>0 0 {z} 0 0 0</pose>"),
        "mesh": model("floor", "<mesh><uri>floor.stl</uri></mesh>"),
        "tiles": "".join(block(x, y, 0.99, 0.99, z - 0.1, z) for x in centres for y in centres),
        "box on the ground": plane(min(z - 0.1, 0)) + block(0, 0, 6, 6, min(z - 0.1, 0), z),
    }[kind]


@pytest.mark.parametrize("z", [0.034, 0.01, 1.5, -0.4])
@pytest.mark.parametrize(
    "kind", ["box", "plane", "included plane", "mesh", "tiles", "box on the ground"]
)
def test_the_robot_stands_on_the_floor_at_whatever_height(burger, kind, z):
    kerb, shelf = block(1, 0, 0.4, 0.4, z, z + 0.1), block(-1, 0, 0.4, 0.4, z + 0.25, z + 0.3)
    name = world_file(floor_of(kind, z) + walls(z, z + 0.5) + kerb + shelf)
    scene = episodes(name, burger)[0].floor.scene
    assert scene.floor_height_m == pytest.approx(z)
    drop = [SOLID] * 2 * (kind == "box on the ground")  # It lies between two rings.
    assert [flags for _, flags in scene.polygons] == drop + [BOTH] * 4 + [SOLID]
    ranges = true_scan(scene, burger, np.array([0.032, 0, 0])).ranges[::90]
    np.testing.assert_allclose(ranges, 2.8, atol=1e-4)
    still, _ = scene_models(scene, "still", Path())
    kerb_pose = own_pose(still.findall("link/collision")[-2])
    assert kerb_pose[2, 3] == pytest.approx(0.05)


RAISED = block(0, 0, 6, 6, -0.066, 0.034)


@pytest.mark.parametrize(
    ("content", "z"),
    [
        (RAISED, 0.034),
        (RAISED + model("post"), 0.034),
        (plane(0) + RAISED + walls(0, 1) + model("tree", pose="20 0 0"), 0.034),
        (RAISED + walls(0, 2) + block(0, 0, 6, 6, 2, 2.1), 0.034),
        (RAISED + walls(0, 4) + block(0, 0, 6, 6, 2, 2.1), 0.034),
        (RAISED + walls(0, 1) + block(0, 0, 2, 2, 0.034, 0.044), 0.034),
        (walls(-0.5, 0.5), 0),
        (walls(0, 2) + block(0, 0, 6, 6, 2, 2.1) + model("chimney", pose="0 0 2.6"), 0),
        (walls(0, 2) + block(0, 0, 4, 4, 0, 0.1), 0),
        (walls(0, 0.5) + block(0, 0, 3, 3, 0, 1) + model("statue", pose="0 0 1.5"), 0),
        (block(0, 0, 3, 3, 0, 1) + block(4, 0, 3, 3, 0, 1), 0),
        (plane(-3) + walls(-3, 2) + block(0, 0, 6, 6, -0.1, 0), 0),
    ],
    ids=[
        "bare",
        "post",
        "tree",
        "roof",
        "storeys",
        "mat",
        "buried",
        "chimney",
        "platform",
        "plinth",
        "blocks",
        "basement",
    ],
)
def test_roofs_platforms_and_large_obstacles_are_not_the_floor(read, content, z):
    assert read(content)[0].floor_height_m == pytest.approx(z)


@pytest.mark.gazebo
def test_the_robot_stands_on_a_raised_or_sunken_floor_in_gazebo(burger):
    from simulators import env, opened

    with opened("gazebo", burger) as simulator:
        for kind, z in (("box", 0.034), ("mesh", 1.5), ("tiles", -0.4)):
            name = world_file(floor_of(kind, z) + walls(z, z + 0.25), f"{kind}.sdf")
            env(simulator, name, burger).reset()
            start = simulator.truth()[0][0].copy()
            expected = true_scan(load_world(name, burger).floor(None).scene, burger, start).ranges
            ranges = simulator.readings().scan.ranges[0]
            assert np.mean(np.abs(np.minimum(ranges, 3.5) - np.minimum(expected, 3.5)) < 0.05) > 0.9
            for _ in range(5):
                simulator.drive(np.array([[0.1, 0]]))
            assert np.hypot(*(simulator.truth()[0][0] - start)[:2]) > 0.04


def test_includes_that_nest_too_deep_or_multiply_are_refused(read, tmp_path, monkeypatch):
    def chain(depth, copies):
        for level in range(depth):
            below = f"<include><uri>{level + 1}.sdf</uri></include>" * copies
            (tmp_path / f"{level}.sdf").write_text(f"<sdf><model name='m'>{below}</model></sdf>")
        (tmp_path / f"{depth}.sdf").write_text(f"<sdf>{model('post')}</sdf>")
        return "<include><uri>0.sdf</uri></include>"

    assert len(read(chain(10, 1))[0].circles) == 1
    with pytest.raises(UserError, match="nested more than 16"):
        read(chain(20, 1))
    monkeypatch.setattr(sdf_file, "MAX_ELEMENTS", 10_000)
    with pytest.raises(UserError, match="add up to more than"):
        read(chain(12, 10))


def test_a_damaged_or_oversized_mesh_is_refused(read, tmp_path, monkeypatch):
    (tmp_path / "bad.dae").write_text("<COLLADA")
    with pytest.raises(UserError, match=r"bad\.dae is not a readable mesh"):
        read(model("m", "<mesh><uri>bad.dae</uri></mesh>"))
    trimesh.creation.box().export(tmp_path / "big.stl")
    monkeypatch.setattr(mesh_files, "MAX_TRIANGLES", 11)
    with pytest.raises(UserError, match="over 11 triangles"):
        read(model("m", "<mesh><uri>big.stl</uri></mesh>"))


def test_a_stock_world_with_a_robot_in_it_warns_once_of_each_thing(data, burger):
    world = load_world(
        str(data / "worlds/drlnav/worlds/turtlebot3_drl_stage9/burger.model"), burger
    )
    assert sum("is a robot" in warning for warning in world.warnings) == 1
    assert sum("stands still" in warning for warning in world.warnings) == 6
    assert solids(world.floor(None).scene).area > 1


@pytest.mark.slow
def test_scans_match_those_that_gazebo_classic_recorded(data, burger):
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore

    messages = {"/scan": [], "/odom": []}
    store = get_typestore(Stores.ROS2_HUMBLE)
    with AnyReader([data / "bags/tb3_gazebo_classic_walker"], default_typestore=store) as bag:
        for topic, _, raw in bag.messages([c for c in bag.connections if c.topic in messages]):
            message = bag.deserialize(raw, topic.msgtype)
            stamp = message.header.stamp
            messages[topic.topic].append((stamp.sec + stamp.nanosec * 1e-9, message))
    times_s, poses = zip(*((t, m.pose.pose) for t, m in messages["/odom"]), strict=True)
    yaw = np.unwrap([2 * np.arctan2(p.orientation.z, p.orientation.w) for p in poses])
    track = [[p.position.x for p in poses], [p.position.y for p in poses], yaw]

    world = data / "worlds/turtlebot3_jazzy/worlds/turtlebot3_world.world"
    scene = load_world(str(world), burger).floor(None).scene
    errors_m = []
    for time_s, scan in messages["/scan"]:
        pose = np.array([np.interp(time_s, times_s, axis) for axis in track])
        beams = np.rint(np.degrees(np.arange(360) * scan.angle_increment)).astype(int) % 360
        ours = true_scan(scene, burger, pose).ranges[beams]
        errors_m.append(
            np.abs(np.minimum(ours, 3.5) - np.minimum(scan.ranges, 3.5))[np.isfinite(scan.ranges)]
        )
    median_m = np.median(np.concatenate(errors_m))
    print(f"Median error over {len(errors_m)} scans: {median_m:.4f} m")
    assert median_m < 0.02
