"""Tables of recorded people, and the actors and scripted models of SDF files."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, episodes, rows, write_map

from ddpg_nav.config.robot import load_robot
from ddpg_nav.util.errors import UserError
from ddpg_nav.worlds.catalogue import load_world, load_worlds
from ddpg_nav.worlds.formats.people_table import read_table
from ddpg_nav.worlds.people.paths import Scripted

COURIER = load_robot("courier")
FAR_AWAY = np.array([1e3, 1e3, 0, 0])
# Row, person, x and y. Person 1 walks 6 m east, 2 comes towards them later, and 3 only stands.
ROWS = sorted(
    [(k, 1, 0.5 * k, 0.0) for k in range(13)]
    + [(5 + k, 2, 6 - 0.4 * k, 0.5) for k in range(16)]
    + [(k, 3, 3.0, 3.0) for k in range(20)]
)


def table(text, name="people.txt"):
    Path(name).write_bytes(text.encode())
    return name


def plain(rows=ROWS):
    return "".join(f"{10 * k}\t{person}\t{x}\t{y}\n" for k, person, x, y in rows)


def headed(headings, row):
    """The same people, with `row` formatted from the row's number `n`, and `k`, `p`, `x` and `y`."""
    rows = (row.format(n=n, k=k, p=p, x=x, y=y) for n, (k, p, x, y) in enumerate(ROWS))
    return "\n".join([headings, *rows, ""])


def people_at(people, time_s, robot=FAR_AWAY):
    """Asks for tracks step by step, as a simulator does."""
    tracks = people.tracks(0.0, 0.0, robot)
    for now_s in np.arange(0, time_s + 1e-9, 0.2):
        if now_s + 0.2 > tracks.end_s + 1e-6:
            tracks = people.tracks(now_s, now_s + 0.2, robot)
    return tracks.at(time_s)


@pytest.mark.parametrize(
    "text",
    [
        plain(),
        plain(ROWS[::-1] + ROWS[:3]),
        "\ufeff" + "".join(f"{10.0 * k} {p:.1f}  {x} {y} \r\n" for k, p, x, y in ROWS) + "\r\n",
        "".join(
            f"   {780 + 6 * k:e}   {p:e}   {x:e}   0   {y:e}   1   0   1\n" for k, p, x, y in ROWS
        ),
        "x,y,Frame,ID\n" + "".join(f"{x},{y},{k},{p}\n" for k, p, x, y in ROWS),
        "# Hall\n" + plain().replace("\t", ";").replace(".", ","),
        plain().replace("\t", " ").replace(".", ",") + "# end\n",
        headed("time,id,x,y,z,vx,vy,vz", "{k}0,{p},{x},{y},0,0,0,0"),
        headed("\tframe\tperson\tx\ty", "{n}\t{k}\t{p}\t{x}\t{y}"),
        headed('"frame" "person" "x" "y"', '"{n}" {k} {p} {x} {y}'),
        headed("id,frame,person,x,y", "{n},{k},{p},{x},{y}"),
        headed("frame id x (m) y (m)", "{k} {p} {x} {y}"),
        headed("frame,id,x_vel,y_vel,x,y", "{k},{p},0,0,{x},{y}"),
        headed("frameId,trackId,xVelocity,xCenter,yCenter,note", "{k},{p},0,{x},{y},"),
        headed("Bild;Nummer;X [mm];Y [mm]", "{k};{p};{x}e3;{y}e3"),
    ],
    ids=[
        "tabs",
        "unsorted",
        "windows",
        "obsmat",
        "headings",
        "spreadsheet",
        "comment",
        "eight",
        "pandas",
        "R",
        "row id",
        "units",
        "velocities",
        "camel case",
        "millimetres",
    ],
)
def test_the_robot_makes_a_recorded_persons_trip_among_the_others(text):
    series = episodes(table(text), COURIER)
    first, second = series[0], series[1]
    assert (first.world.episodes, first.name, second.name) == (2, "person_1", "person_2")
    assert [*first.start, *first.route.goal] == pytest.approx([0, 0, 0, 6, 0])
    assert people_at(series[0].people, 1.9) == pytest.approx(np.array([[3, 3, 0, 0, 0.25]]))
    assert people_at(series[0].people, 3.0)[1] == pytest.approx([5, 0.5, -1, 0, 0.25], abs=1e-4)
    assert people_at(second.people, 1.0)[0] == pytest.approx([3.75, 0, 1.25, 0, 0.25], abs=1e-4)
    assert not len(people_at(first.people, 8.2))


@pytest.mark.parametrize(
    ("heading", "step"),
    [("time_s", 0.2), ("t", 0.2), ("Time (ms)", 200), ("stamp", 2e8), ("", 0.2)],
)
def test_a_table_with_times_is_played_at_its_own_pace(heading, step):
    rows = "".join(f"{(1000 + k) * step},ped {p},{x},{y}\n" for k, p, x, y in ROWS)
    stays = dict(read_table(Path(table(f"{heading},id,x,y\n" * bool(heading) + rows))))
    assert stays["ped 2"].times_s == pytest.approx(1 + 0.2 * np.arange(16))


def test_nobody_recorded_is_on_the_start_or_appears_on_the_robot():
    companion = [(k, 4, 0.5 * k, 0.4) for k in range(6)]
    episode = episodes(table(plain(ROWS + companion)), COURIER)[0]
    assert episode.first_tracks().at(0.0)[1, :2] == pytest.approx([1.5, 0.4])  # It has waited.

    name, robot = table(plain()), np.array([6.0, 0.5, 0, 0])
    there = [len(people_at(episodes(name, COURIER)[0].people, t, robot)) for t in (2.1, 2.7, 3.1)]
    assert there == [1, 1, 2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows"),
        (plain() + "300\t1\t2.0\n", "Line 50 .* 3 column"),
        (plain() + "300\t1\t?\t?\n", r"Line 50 .* '\?'"),
        ("#DIV/0!\t1\t0\t0\n" + plain(), "Line 1 .*DIV"),
        (plain() + "300\t1\tnan\t1\n", "'nan'"),
        (plain() + "0\t1\t9\t9\n", "person 1 in two places in frame 0"),
        (plain((k, p, 50 * x, 50 * y) for k, p, x, y in ROWS), "pixels"),
        (headed("frame,id,x,z,v", "{k},{p},{x},{y},0"), "no columns for the y"),
        (
            headed("frame,id,x_head,y_head,x_foot,y_foot", "{k},{p},{x},{y},0,0"),
            "2 columns for the x",
        ),
        (headed("", "{k},{p},{x},{y},0"), "5 column.*no headings"),
        (headed("time_s,id,x,y", "{k}0,{p},{x},{y}"), "not walking"),
        (headed("frame id pos x pos y vx vy", "{k} {p} {x} {y} 0 0"), "Line 2 .* 6 column"),
        (headed("frame,id,x", "{k},{p},{x}"), "no columns for the y"),
        (plain(ROWS[:8]), "no trip"),
        (plain() + "0\t9\t900\t0\n10\t9\t900\t0\n", "600 m"),
    ],
    ids=lambda value: value[-12:],
)
def test_a_faulty_table_is_refused_with_the_cause(text, cause):
    with pytest.raises(UserError, match=cause):
        load_world(table(text), COURIER)


def test_a_folder_of_tables_stands_for_each():
    Path("eth").mkdir()
    names = [table(plain(), f"eth/{name}") for name in ("a.txt", "b.TXT")]
    assert [world.name for world in load_worlds(["eth"], COURIER)] == names


@pytest.mark.parametrize(("name", "trips"), [("biwi_hotel", 238), ("crowds_zara01", 147)])
def test_public_recordings_are_played(cli, data, name, trips):
    path = data / "pedestrians" / f"{name}.txt"
    assert (
        json.loads(cli("world", path, "--robot", "courier", "--json").stdout)["episodes"] == trips
    )
    summary = json.loads(cli("eval", "--world", path, "--episodes", 4, "--json").stdout)
    assert summary["personal_space_s"] is not None


def sdf(content):
    Path("world.sdf").write_text(f"<sdf version='1.9'><world name='w'>{content}</world></sdf>")
    return load_world("world.sdf", COURIER)


def actor(waypoints, script="", body="<skin><filename>walk.dae</filename></skin>", tension=0):
    points = "".join(
        f"<waypoint><time>{t}</time><pose>{x} {y} 0.5 0 0 0</pose></waypoint>"
        for t, x, y in waypoints
    )
    path = f"<trajectory id='0' type='walk' tension='{tension}'>{points}</trajectory>"
    return f"<actor name='a'>{body}<script>{script}{path}</script></actor>"


def places(world, times_s, clock_s=0.0):
    people = Scripted(world.floor(None).scene.paths, clock_s)
    return np.array([people.tracks(t, t, FAR_AWAY).at(t)[:, [0, 1, 4]] for t in times_s])


SQUARE = [(0, 0, 0), (2, 2, 0), (4, 2, 2), (6, 0, 2), (8, 0, 0)]


def test_an_actor_follows_gazebos_spline_from_its_own_pose_and_loops():
    placed = actor(SQUARE, "<delay_start>1</delay_start>").replace(
        "<skin>", "<pose>10 0 0 0 0 1.5707963</pose><skin>"
    )
    world = sdf(placed)
    assert (world.warnings, world.incomplete) == ([], "")
    expected = [(10, 0, 0.25), (10.25, 1, 0.25), (10, 2, 0.25), (10, 2, 0.25)]
    assert places(world, [0.5, 2, 3, 11])[:, 0] == pytest.approx(np.array(expected), abs=1e-4)


def test_an_included_actor_that_does_not_loop_walks_anew_in_each_episode():
    once = actor(SQUARE[:3], "<loop>false</loop>", tension=1)
    Path("walker.sdf").write_text(f"<sdf version='1.9'>{once}</sdf>")
    world = sdf("<include><uri>walker.sdf</uri></include>")
    found = places(world, [1, 60], clock_s=500)[:, 0, :2]
    assert found == pytest.approx(np.array([(1, 0), (2, 2)]), abs=1e-4)
    for episode in map(episodes("world.sdf", COURIER).__getitem__, range(20)):
        assert np.hypot(*(episode.first_tracks().at(0.0)[0, :2] - episode.start[:2])) > 0.85


def test_an_actor_that_jumps_back_to_its_start_sweeps_nobody_aside():
    people = Scripted(sdf(actor([(0, 0, 0), (4, 5, 0)])).floor(None).scene.paths, 0.0)
    tracks = people.tracks(0.0, 5.0, FAR_AWAY)
    assert [len(tracks.at(time_s)) for time_s in (3.95, 4.05, 4.15)] == [1, 0, 1]


def test_scripted_things_move_as_discs():
    shape = "<link name='l'><{0} name='c'><geometry>{1}</geometry></{0}></link>"
    drum = shape.format("visual", "<cylinder><radius>0.4</radius><length>1</length></cylinder>")
    assert places(sdf(actor(SQUARE, body=drum)), [2])[0] == pytest.approx(np.array([[2, 0, 0.4]]))

    cart = shape.format("collision", "<box><size>1.2 0.6 1</size></box>")
    plugin = (
        "<plugin filename='gz-sim-trajectory-follower-system' name='f'><link_name>l</link_name>"
        "<loop>true</loop><line><direction>0</direction><length>5</length></line></plugin>"
    )
    world = sdf(f"<model name='cart'><pose>1 1 0.5 0 0 1.5707963</pose>{cart}{plugin}</model>")
    assert "0.5 m/s" in world.warnings[0]
    assert not world.floor(None).scene.polygons
    out, back = np.sort(places(world, [4, 10 + np.pi + 2]), axis=1)
    assert out == pytest.approx(np.array([(1, 2.7, 0.424), (1, 3.3, 0.424)]), abs=2e-3)
    assert back[:, 1] == pytest.approx([4.7, 5.3], abs=2e-3)


def test_a_faulty_waypoint_is_refused_with_its_actors_name():
    with pytest.raises(UserError, match=r"actor 'a'.*<time>"):
        sdf(actor([("soon", 0, 0)]))


def room(**keys):
    """A map from (-1, -2) to (8, 4), with a wall from its top down to y = -0.5 at x = 3."""
    cells = np.pad(np.full((176, 116), 254), 2)
    cells[78:82, 30:] = 0
    return str(write_map(cells.T[::-1], "room", **{"origin": [-1, -2, 0]} | keys))


def round_the_wall():
    """Person 1 comes from beside the left wall, and walks under the middle one. 2 stands."""
    way = np.column_stack(
        [np.interp(range(25), (0, 12, 24), k) for k in ((-0.8, 3, 7), (3, -1, 3))]
    )
    rows = [(k, 1, x, y) for k, (x, y) in enumerate(way)] + [(k, 2, 1, -1) for k in range(99)]
    return table("".join(f"{0.4 * k:.1f},{p},{x},{y},1.1,0\n" for k, p, x, y in rows), "a b.csv")


@pytest.mark.parametrize("flag", ["--world", "--map"])
def test_recorded_people_walk_in_a_map_and_the_robot_goes_round_its_walls(cli, flag):
    done = cli("eval", "--robot", "courier", flag, room(), "--people", round_the_wall())
    assert (done.returncode, "Warning" in done.stderr) == (0, False), done.stderr
    (row,) = rows("runs/eval-001/episodes.csv")
    assert (row["world"], row["outcome"]) == ("person_1", "arrival")
    assert float(row["path_m"]) > 9 < float(row["shortest_m"])  # It is 7.5 m in a straight line.
    assert row["personal_space_s"]


def test_a_run_trains_among_a_maps_recorded_people(cli):
    flags = "--world", room(), "--people", round_the_wall(), "--set", "episode.max_steps=2"
    assert cli("train", *flags, "--steps", 300, *QUICK).returncode == 0
    assert {row["world"] for row in rows("runs/001/episodes.csv")} == {"person_1"}


def test_a_table_that_does_not_fit_its_world_is_warned_of_or_refused(cli):
    people = "--people", round_the_wall()
    assert "off its floor" in cli("world", room(origin=[-1, -0.9, 0]), *people).stdout
    assert "the world's frame" in cli("world", room(origin=[50, 0, 0]), *people).stderr
    assert "need a map or an SDF file" in cli("world", "rooms", *people).stderr
    assert "a file, or a whole number" in cli("world", "rooms", "--people", "ten").stderr


def test_the_people_of_thor_keep_to_its_floor(cli, data):
    keys = {"resolution": 0.01, "origin": [-11, -10, 0], "image": data / "thor" / "thor1.png"}
    flags = "--people", data / "thor" / "exp-1-run-2.csv", "--robot", "courier", "--json"
    found = json.loads(cli("world", write_map([[0]], **keys), *flags).stdout)
    assert (found["episodes"], found["warnings"]) == (71, [])
