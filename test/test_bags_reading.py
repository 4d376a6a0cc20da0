"""Every format of bag, and every way that one may be odd or damaged."""

import shlex
import shutil
import sqlite3
import struct
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from bag_writer import (
    CUSTOM,
    EPOCH_S,
    ODOMETRY,
    SCAN,
    TWIST,
    WALL_M,
    Drive,
    Record,
    in_order,
    lively_legs,
    transform,
    write_bag,
)
from PIL import Image
from rosbags.typesys.store import Typestore

from ddpg_nav.bags.analysis import Analysis
from ddpg_nav.bags.figures import scan_points
from ddpg_nav.bags.salvage import salvage_sqlite
from ddpg_nav.bags.storage import _files_of

STRAIGHT = list(Drive([(10, 0.1, 0)]))  # One metre, and 50 scans.
SPIN = [(1, 0, 0), (4, 0.05, 1.5), (4, 0.05, -1.5)]
FORMATS = {
    "sqlite3": ("bag", "sqlite3", None),
    "sqlite3, compressed by file": ("bag", "sqlite3", "FILE"),
    "sqlite3, compressed by message": ("bag", "sqlite3", "MESSAGE"),
    "mcap": ("bag", "mcap", None),
    "mcap, compressed by file": ("bag", "mcap", "FILE"),
    "mcap, compressed by chunk": ("bag", "mcap", "STORAGE"),
    "ros1": ("run.bag", None, None),
    "ros1, bz2": ("run.bag", None, "BZ2"),
    "ros1, lz4": ("run.bag", None, "LZ4"),
}


def in_format(name, records=STRAIGHT):
    path, storage, compression = FORMATS[name]
    return write_bag(path, records, storage, compression)


def data_file(bag):
    return bag if bag.is_file() else next(f for f in bag.iterdir() if f.suffix != ".yaml")


def assert_is_straight(found):
    assert found["scans"] == 50
    assert found["duration_s"] == pytest.approx(9.95)
    assert found["path_length_m"] == pytest.approx(0.995, abs=1e-3)
    assert found["min_range_m"] == pytest.approx(WALL_M - 0.98 + 0.032, abs=1e-3)
    assert found["lidar_pose"] == pytest.approx([-0.032, 0, 0])


def warned(found, text):
    return any(text in warning for warning in found["warnings"])


def renamed(records, **topics):
    return [each._replace(topic=topics.get(each.topic[1:], each.topic)) for each in records]


def within(namespace, records):
    return [each._replace(topic=namespace + each.topic) for each in records]


def off_the_walls_m(bag):
    """How far the accumulated scans stray from the walls that they are of."""
    points = scan_points(Analysis(bag), -np.inf, np.inf)
    return np.percentile(np.abs(np.abs(points).max(axis=1) - WALL_M), 95)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_tells_the_same_as_a_folder_or_a_single_file(told, name):
    bag = in_format(name)
    for path in {bag, data_file(bag)}:
        found = told(path)
        assert_is_straight(found)
        assert found["topics"] == {"scan": "/scan", "odom": "/odom", "cmd_vel": "/cmd_vel"}
        assert found["warnings"] == []


@pytest.mark.parametrize("storage", ["sqlite3", "mcap"])
def test_a_split_bag_is_one_run_and_a_lost_file_is_noticed(told, storage):
    bag = Path("split")
    bag.mkdir()
    for part in range(12):  # More than ten, so that their names do not sort by themselves.
        records = [each for each in STRAIGHT if int(each.time_s * 1.2) == part]
        file = data_file(write_bag(f"part{part}", records, storage))
        file.rename(bag / f"split_{part}{file.suffix}")
    names = sorted(each.name for each in bag.iterdir())
    (bag / "metadata.yaml").write_text(
        f"rosbag2_bagfile_information:\n  relative_file_paths: {names}"
    )
    assert_is_straight(found := told(bag / "metadata.yaml"))
    assert found["warnings"] == []
    next(bag.glob("split_11.*")).unlink()
    assert warned(told(bag), "files are missing")


@pytest.mark.parametrize(
    ("pattern", "storage"),
    [
        ("{0}_lab_2_2026_10_25-02_{1:02d}_00.mcap", "mcap"),  # The newest rosbag2.
        ("{0}_rosbag2_2026_10_25-02_{1:02d}_00.DB3", "sqlite3"),
        ("RUN_{0}.MCAP", "mcap"),
        ("run_2021-06-25-15-{1:02d}-00_{0}.bag", None),
    ],
)
def test_a_split_bag_is_read_in_order_however_it_is_named(told, pattern, storage):
    (bag := Path("split")).mkdir()
    # The minutes fall, as they may when the clocks go back.
    names = [pattern.format(part, 59 - part) for part in range(12)]
    for part, name in enumerate(names):
        records = [each for each in STRAIGHT if int(each.time_s * 1.2) == part]
        written = write_bag(f"part{part}" if storage else f"part{part}.bag", records, storage)
        data_file(written).rename(bag / name)
        (bag / f"._{name}").write_bytes(b"\0\5\26\7")
    assert [file.name for file in _files_of(bag)] == names
    assert_is_straight(told(bag))
    listing = f"rosbag2_bagfile_information:\n  relative_file_paths: {names}"
    (bag / "metadata.yaml").write_text(listing)
    assert_is_straight(found := told(bag))
    assert found["warnings"] == []
    (bag / names[-1]).unlink()
    assert warned(told(bag), "files are missing")


def test_the_metadata_orders_files_whose_names_do_not(cli, told):
    (bag := Path("split")).mkdir()
    for name, late in (("z.db3", False), ("a.db3", True)):
        records = [each for each in STRAIGHT if (each.time_s > 5) == late]
        data_file(write_bag(name[0], records)).rename(bag / name)
    assert "several bags" in cli("bag", bag).stderr
    listing = "rosbag2_bagfile_information: {relative_file_paths: [z.db3, a.db3]}"
    (bag / "metadata.yaml").write_text(listing)
    assert_is_straight(told(bag))


MERGES = "m0: &m0 {a: 1}\n" + "".join(
    f"m{n}: &m{n} {{<<: [{', '.join([f'*m{n - 1}'] * 9)}]}}\n" for n in range(1, 20)
)


@pytest.mark.parametrize("text", [MERGES, "[" * 5000, "%YAML 1.0\n---", "\xe9\0", "", "7"], ids=len)
def test_no_metadata_can_hang_or_crash_it(told, monkeypatch, text):
    monkeypatch.setitem(sys.modules, "yaml", None)  # PyYAML is not a dependency.
    (bag := in_format("sqlite3")).joinpath("metadata.yaml").write_bytes(text.encode("cp1252"))
    assert_is_straight(told(bag))


def test_a_db3_cut_anywhere_gives_the_messages_in_its_whole_pages(told):
    # Enough rows that the table's interior pages move to the end, and scans that overflow a page.
    file = data_file(write_bag("bag", Drive([(60, 0.02, 0.1)], beams=1440)))
    with closing(sqlite3.connect(file)) as database:
        query = "SELECT timestamp, data FROM messages ORDER BY id"
        written = database.execute(query).fetchall()
    whole = file.read_bytes()
    assert [message[2:] for message in salvage_sqlite(file)] == written
    file.with_name("metadata.yaml").unlink()
    for share in (0.9999, 0.9, 0.5, 0.1):
        file.write_bytes(whole[: int(share * len(whole))])
        read = [message[2:] for message in salvage_sqlite(file)]
        assert set(read) <= set(written)
        assert len(read) / len(written) == pytest.approx(share, abs=0.02)
        assert warned(told("bag"), f"{len(read):,} messages were readable")


def test_a_video_replaces_only_an_earlier_one_of_ours(cli):
    bag = write_bag("bag", STRAIGHT[:20])
    Image.new("RGB", (9, 9)).save("holiday.gif")
    before = Path("holiday.gif").read_bytes()
    assert cli("bag", bag, "--video", "holiday.gif").returncode == 2
    assert Path("holiday.gif").read_bytes() == before
    assert [cli("bag", bag, "--video", "run.gif").returncode for _ in range(2)] == [0, 0]


def test_advice_can_be_pasted_and_an_idle_setting_gets_a_warning(cli):
    drive = Drive(lively_legs(10))
    bag = write_bag("bag", in_order(drive.odometry(), drive.commands()))
    done = cli("bag", bag, "--out", "my report", "--set", "parts.observation=m:f")
    assert "parts.observation has no effect" in done.stderr
    assert shlex.split(done.stderr.rpartition("--robot")[2]) == ["my report/robot.yaml"]


def test_stamped_commands_are_read(told):
    records = [
        each._replace(kind=f"{TWIST}Stamped", fields={"twist.linear.x": 0.07})
        if each.kind == TWIST
        else each
        for each in STRAIGHT
    ]
    commands = Analysis(write_bag("bag", records, "mcap")).commands
    assert commands.tolist() == [[0.07, 0]] * 100


def test_topics_are_found_by_type_whatever_their_names(told):
    records = within("/a/b", renamed(STRAIGHT, scan="/laser", odom="/wheels", cmd_vel="/go"))
    assert_is_straight(found := told(write_bag("bag", records)))
    assert found["topics"] == {"scan": "/a/b/laser", "odom": "/a/b/wheels", "cmd_vel": "/a/b/go"}


def test_of_several_topics_it_takes_the_conventional_one_and_says_so(told):
    extra = [each._replace(topic="/rear") for each in STRAIGHT if each.kind == SCAN][:7]
    bag = write_bag("bag", in_order(STRAIGHT, extra))
    assert_is_straight(found := told(bag))
    assert warned(found, "Took /scan for scan, and not /rear")
    assert told(bag, "--scan-topic", "rear")["scans"] == 7


@pytest.mark.parametrize("role", ["scan", "odom", "cmd_vel"])
def test_with_two_robots_it_asks_and_any_one_flag_chooses(cli, told, role):
    other = Drive([(3, 0.2, 0)], mount=(0.1, 0, 0))
    bag = write_bag("bag", in_order(within("/one", STRAIGHT), within("/two", other)))
    done = cli("bag", bag)
    assert done.returncode == 2
    assert "/one/scan, /two/scan. Choose with --scan-topic" in done.stderr
    assert_is_straight(told(bag, f"--{role.replace('_', '-')}-topic", f"/one/{role}"))


@pytest.mark.parametrize("name", ["sqlite3", "mcap", "ros1"])
def test_custom_types_and_cameras_are_never_deserialised(told, monkeypatch, name):
    others = [
        Record(1.0, "/mood", CUSTOM, {"mood": "fine"}),
        Record(2.0, "/camera", "sensor_msgs/msg/Image", {}),
    ]
    bag, kinds = in_format(name, in_order(STRAIGHT, others)), set()
    method = "deserialize_ros1" if name == "ros1" else "deserialize_cdr"
    original = getattr(Typestore, method)
    monkeypatch.setattr(
        Typestore, method, lambda store, data, kind: kinds.add(kind) or original(store, data, kind)
    )
    assert_is_straight(told(bag))
    assert kinds == {SCAN, ODOMETRY, TWIST, "tf2_msgs/msg/TFMessage"}


def test_the_lidar_is_placed_through_a_chain_of_static_transforms(told):
    drive = Drive(SPIN, mount=(0.1, 0.05, np.pi / 2))
    chain = [
        transform("base_footprint", "plate", (0.1, 0, np.pi / 2)),
        transform("/plate", "/base_scan", (0.05, 0, 0)),
    ]
    bag = write_bag("bag", in_order(chain, drive.odometry(), drive.scans()))
    assert told(bag)["lidar_pose"] == pytest.approx(drive.mount)
    assert off_the_walls_m(bag) < 0.01


def test_odometry_in_tf_is_the_robots_own_and_a_second_parent_does_not_hide_it(told):
    def driving(topic, speed_mps):
        times_s = np.arange(0, 10, 0.1)
        return [transform("odom", "base_link", (speed_mps * t, 0, 0), t, topic) for t in times_s]

    scans = within("/one", (each for each in STRAIGHT if each.kind == SCAN))
    fixed = [transform("base_footprint", "base_link", (0, 0, 0))]
    records = in_order(fixed, driving("/tf", 0.2), driving("/one/tf", 0.1), scans)
    found = told(write_bag("bag", records))
    assert found["topics"]["odom"] == "/one/tf"
    assert found["path_length_m"] == pytest.approx(0.99)


def test_each_message_is_decoded_once_however_many_lidars_there_are(told, monkeypatch):
    rear = [each._replace(topic="/scan_2") for each in STRAIGHT if each.kind == SCAN]
    bag, kinds = write_bag("bag", in_order(STRAIGHT, rear)), []
    original = Typestore.deserialize_cdr
    monkeypatch.setattr(
        Typestore, "deserialize_cdr", lambda *given: kinds.append(given[2]) or original(*given)
    )
    robot = Path(__file__).parents[1] / "examples/bodies/corner_lidars.yaml"
    assert not warned(told(bag, "--robot", robot), "scan_2")
    assert len(kinds) == len(STRAIGHT) + len(rear)


def test_a_lidar_that_hangs_upside_down_is_not_mirrored():
    drive = Drive(SPIN, start=(0.5, 0.8, 0.3))
    scans = (
        each.changed({"ranges": np.roll(each.fields["ranges"][::-1], 1)}) for each in drive.scans()
    )
    mounting = [transform("base_footprint", "base_scan", drive.mount, upside_down=True)]
    assert off_the_walls_m(write_bag("bag", in_order(mounting, drive.odometry(), scans))) < 0.01


def test_without_tf_static_the_profile_places_the_lidar(told):
    bag = write_bag("bag", STRAIGHT[1:])
    burger, waffle = told(bag), told(bag, "--robot", "waffle_pi")
    assert burger["lidar_pose"] is None
    assert warned(burger, "assuming burger")
    assert warned(waffle, "sit as on a waffle_pi")
    assert off_the_walls_m(bag) < 0.01


@pytest.mark.parametrize(
    "clocks",
    [
        {"scan_latency_s": 0.2},
        {"odometry_epoch_s": EPOCH_S - 96 * 86400},
        {"scan_epoch_s": EPOCH_S + 3},
        {"scan_epoch_s": 40, "odometry_epoch_s": 40, "scan_latency_s": 0.1},
        {"scan_epoch_s": 40, "odometry_epoch_s": 40, "pace": 0.4, "scan_latency_s": 0.1},
        {"scan_epoch_s": 40, "odometry_epoch_s": 40, "pace": 3},
    ],
    ids=str,
)
def test_no_clock_spoils_the_pairing_of_scan_and_pose_or_the_speed(told, clocks):
    bag = write_bag("bag", Drive(SPIN, **clocks))
    assert off_the_walls_m(bag) < 0.02
    assert told(bag)["motion"]["max_speed_mps"] == pytest.approx(0.05, rel=0.03)


def test_stamps_that_were_never_filled_in_do_no_harm():
    blank = {"header.stamp.sec": 0, "header.stamp.nanosec": 0}
    records = (e.changed(blank) if e.kind in (SCAN, ODOMETRY) else e for e in Drive(SPIN))
    assert off_the_walls_m(write_bag("bag", records)) < 0.02


def test_a_robot_that_sets_its_clock_on_the_way_is_still_analysed(told):
    def leapt(record):
        if record.time_s < 5 or record.kind == TWIST:
            return record._replace(time_s=record.time_s + 1e8 * (record.time_s >= 5))
        stamp = {"header.stamp.sec": record.fields["header.stamp.sec"] + 10**8}
        return record.changed(stamp)._replace(time_s=record.time_s + 1e8)

    found = told(write_bag("bag", map(leapt, STRAIGHT)), "--policy", "burger", "--out", "out")
    assert found["path_length_m"] == pytest.approx(0.995, abs=1e-3)
    assert found["replays"][0]["steps"] == pytest.approx(50, abs=2)


@pytest.mark.parametrize(
    ("kind", "role", "named", "unknown"),
    [
        (ODOMETRY, "odom", "no odometry", "path_length_m"),
        (SCAN, "scan", "no scans", "min_range_m"),
        (TWIST, "cmd_vel", "no commands", "fit"),
    ],
)
def test_a_bag_that_lacks_a_topic_tells_what_it_can(told, kind, role, named, unknown):
    bag = write_bag("bag", (each for each in STRAIGHT if each.kind != kind))
    found = told(bag, "--policy", "burger", "--goal", 1, 0, "--out", "out")
    assert found["topics"][role] is found[unknown] is None
    assert warned(found, named)
    assert all(found[key] for key in {"path_length_m", "min_range_m"} - {unknown})
    assert Path("out/report.html").exists()


def test_a_bag_of_one_message_of_each_kind_is_analysed(told):
    found = told(write_bag("bag", STRAIGHT[:4]), "--policy", "burger", "--out", "out")
    assert (found["scans"], found["duration_s"], found["path_length_m"]) == (1, 0, 0)


def with_x(changes):
    """The straight drive, with some poses' x replaced, by their index."""
    poses = [each for each in STRAIGHT if each.kind == ODOMETRY]
    for index, x in changes.items():
        poses[index] = poses[index].changed({"pose.pose.position.x": x})
    return write_bag("bag", in_order(poses, (e for e in STRAIGHT if e.kind != ODOMETRY)))


def test_garbage_poses_are_left_out_and_counted(told):
    found = told(with_x({0: 55.0, 20: 1e32, 21: np.nan, 90: -np.inf, 120: 7.0, 121: 7.0}))
    assert found["garbage_poses"] == 6
    assert warned(found, "6 garbage poses")
    assert found["path_length_m"] == pytest.approx(0.99, abs=1e-3)


def test_a_pose_that_flicks_aside_is_neither_speed_nor_path_of_an_episode(told):
    found = told(with_x({100: 0.0}), "--goal", 5, 0)
    assert warned(found, "flicks aside and back in 1 pose")
    assert found["motion"]["max_speed_mps"] == pytest.approx(0.1, rel=0.01)
    assert found["episodes"][0]["path_length_m"] == pytest.approx(0.995, abs=1e-3)


def test_odometry_that_is_reset_is_a_jump_and_not_travel(told):
    found = told(with_x({index: 30 + 0.005 * index for index in range(100, 200)}))
    assert found["garbage_poses"] == 0
    assert found["path_length_m"] == pytest.approx(0.99, abs=1e-3)
    assert found["motion"]["linear_accel_rms_mps2"] < 0.01
    assert [event["detail"] for event in found["events"]] == ["the odometry jumped"]


def test_slow_odometry_of_a_fast_robot_is_not_garbage(told):
    drive = Drive([(10, 1.5, 0), (10, -1.5, 0)], odometry_hz=1)
    found = told(write_bag("bag", drive.odometry()))
    assert found["garbage_poses"] == 0
    assert found["path_length_m"] == pytest.approx(28.5, abs=0.02)


@pytest.mark.parametrize("name", [name for name in FORMATS if "bz2" not in name])
def test_a_bag_cut_short_gives_what_is_readable(told, name):
    # Long and noisy enough to fill several blocks of each compression.
    bag = in_format(name, Drive([(20, 0.05, 0.1)], beams=1440, scan_hz=10))
    file = data_file(bag)
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 6 // 10])
    found = told(bag)
    assert 60 < found["scans"] < 140
    assert found["path_length_m"] == pytest.approx(0.005 * found["scans"], abs=0.02)
    assert warned(found, "cut short")


@pytest.mark.parametrize("name", ["sqlite3", "mcap", "sqlite3, compressed by message"])
def test_a_bag_needs_no_metadata(told, name):
    (bag := in_format(name)).joinpath("metadata.yaml").unlink()
    assert_is_straight(found := told(bag))
    assert warned(found, "metadata.yaml is missing")


def test_a_damaged_message_costs_only_itself(told):
    cut = Record(5.01, "/scan", SCAN, b"\0\1\0\0" + struct.pack("<iII", 1, 2, 10**6))
    assert_is_straight(found := told(write_bag("bag", in_order(STRAIGHT, [cut]))))
    assert warned(found, "1 damaged messages on /scan")


@pytest.mark.parametrize("name", ["sqlite3", "mcap", "ros1"])
@pytest.mark.filterwarnings("error")
def test_random_damage_never_ends_in_a_traceback(cli, name):
    file, random = (
        data_file(in_format(name, Drive([(3, 0.1, 0.5)], beams=16))),
        np.random.default_rng(0),
    )
    whole = np.fromfile(file, np.uint8)
    for _ in range(12):
        damaged = whole.copy()
        damaged[random.integers(len(whole), size=40)] = random.integers(256, size=40)
        damaged.tofile(file)
        assert cli("bag", file, "--policy", "burger", "--json").returncode in (0, 2)


def test_the_bag_is_never_written_to_even_with_messages_left_in_its_log(cli, told):
    source, bag = in_format("sqlite3"), Path("odd? #name 100%")
    with closing(sqlite3.connect(data_file(source))) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("CREATE TEMP TABLE late AS SELECT * FROM messages WHERE id > 100")
        database.execute("DELETE FROM messages WHERE id > 100")
        database.commit()
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        database.execute("INSERT INTO messages SELECT * FROM late")
        database.commit()
        shutil.copytree(source, bag)  # As a power loss would leave it.

    def state(folder):
        return {f.name: (f.read_bytes(), f.stat().st_mtime_ns) for f in folder.iterdir()}

    for folder in (bag, source):
        before = state(folder)
        assert_is_straight(told(folder))
        for path in (folder, folder / "metadata.yaml", folder / "bag.db3"):
            for option in (("--out", folder / "report"), ("--video", folder / "run.gif")):
                done = cli("bag", path, *option)
                assert done.returncode == 2
                assert "never written to" in done.stderr
        assert state(folder) == before


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["nowhere"], "no bag at nowhere"),
        (["notes.txt"], "notes.txt is not a bag"),
        (["empty.mcap"], "no readable message"),
        (["moods"], "no LaserScan, Odometry or Twist"),
        (["runs"], "several bags. Name one of them, such as runs/bag-1"),
        (["bag", "--odom-topic", "/scan"], "--odom-topic /scan is not in the bag. It has: /odom"),
        (["bag", "--goal", "nan", "0"], "--goal"),
        (["bag", "--goal", "1e308", "1e308"], "--goal"),
        (["bag", "--policy", "nobody"], "nobody"),
        (["bag", "--robot", "nobody"], "nobody"),
        (["bag", "--video", "run.avi"], ".gif or .mp4"),
        (["bag", "--out", "runs"], "not empty"),
    ],
)
def test_a_mistake_gives_one_message(cli, arguments, said):
    write_bag("bag", STRAIGHT[:20])
    write_bag("moods", [Record(0, "/mood", CUSTOM, {})])
    for name in ("notes.txt", "empty.mcap"):
        Path(name).touch()
    for name in ("bag-1", "bag-2"):
        shutil.copytree("bag", f"runs/{name}")
    done = cli("bag", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr
    assert len(done.stderr.splitlines()) == 1
