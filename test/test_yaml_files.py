"""YAML as people and their editors write it, and ROS parameter files that serve several nodes."""

from itertools import permutations
from pathlib import Path

import pytest
from helpers import ROOT
from PIL import Image

from ddpg_nav.config.robot import load_robot, save_robot
from ddpg_nav.config.settings import Settings, load_settings, parse_assignment, save_settings
from ddpg_nav.config.trials import load_trials
from ddpg_nav.util.errors import UserError
from ddpg_nav.worlds.formats.nav2_map import read_map

NAMES = ["001", "1.10", "no", "true", "2024-01-05", "2024-13-45", "1e3", "null", "0x1F", "1_0", "="]


def written(text):
    Path("mine.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return "mine.yaml"


def section(heading, parameters):
    return f"{heading}:\n  ros__parameters: {{{parameters}}}\n"


def assigned(*assignments):
    return load_settings("", dict(map(parse_assignment, assignments)))


@pytest.mark.parametrize("name", NAMES)
def test_text_stays_as_typed(name):
    expected = {"out": name, "world": [name], "policy": [name, "dwa"], "ros.model": name}
    keys = f"out: {name}, world: {name}, policy: [{name}, dwa], ros: {{model: {name}}}"
    assert load_settings(written(f"{{{keys}}}")).given() == expected
    assert load_settings(written(section("/**", keys))).given() == expected
    settings = assigned(f"out={name}", f"world={name}", f"policy=[{name},dwa]", f"ros.model={name}")
    assert settings.given() == expected
    save_settings(settings, Path("saved.yaml"))
    assert load_settings("saved.yaml").policy == [name, "dwa"]

    trials = load_trials(written(f"trials:\n- name: {name}\n  start: [0, 1e0, 0]\n  goal: [1, 01]"))
    assert (trials.trials[0].name, trials.trials[0].goal) == (name, [1.0, 1.0])
    profile = (ROOT / "config/burger.yaml").read_text().replace("name: burger", "")
    save_robot(load_robot(written(f"{profile}name: {name}\n")), Path("saved.yaml"))
    assert load_robot("saved.yaml").name == name


@pytest.mark.parametrize("text", ["run #2", "lab: day 1", "{a}", "*best", "@home", "~", "a,b", "-"])
def test_an_assigned_text_needs_no_yaml_quotes(text):
    assert assigned(f"out={text}").out == assigned(f"out='{text}'").out == text


def test_numbers_flags_and_lists_are_still_read():
    settings = assigned("seed=010", "steps=1e3", "gui=yes", "rviz=True", "agent.hidden=[0x10, 8]")
    assert (settings.seed, settings.steps, settings.agent.hidden) == (10, 1000, [16, 8])
    assert settings.gui is settings.rviz is True


@pytest.mark.parametrize(
    "guard",
    [
        section("ddpg_nav_guard", "max_speed: 0.05, use_sim_time: false"),
        section("/ddpg_nav_guard", "max_speed: 0.05"),
        section("/**/ddpg_nav_guard", "max_speed: 0.05"),
        section("/robot1/ddpg_nav_guard", "max_speed: 0.05"),
        section("/robot1/**", "max_speed: 0.05"),
        section("ddpg_nav", "max_speed: 0.05"),
        "robot1:\n  ddpg_nav_guard:\n    ros__parameters:\n      max_speed: 0.05\n",
    ],
)
def test_a_specific_section_beats_the_wildcard_in_any_order(guard):
    others = [section("/**", "max_speed: 0.2, seed: 3"), section("amcl", "max_speed: 9, a: 1")]
    for sections in permutations([guard, *others]):
        assert load_settings(written("".join(sections))).given() == {"max_speed": 0.05, "seed": 3}


def test_sections_that_disagree_are_refused():
    text = section("ddpg_nav_guard", "max_speed: 0.05") + section("/a/ddpg_nav", "max_speed: 0.2")
    with pytest.raises(UserError, match="mine.yaml.*disagree on max_speed.*give it once"):
        load_settings(written(text))
    with pytest.raises(UserError, match="Did you mean 'max_speed'"):
        load_settings(written(section("ddpg_nav_guard", "max_sped: 0.05")))


def test_the_namespace_picks_among_robots(capsys):
    text = "".join(section(f"/r{n}/ddpg_nav_guard", f"max_speed: 0.{n}") for n in (1, 2))
    with pytest.raises(UserError, match="--set namespace=r1"):
        load_settings(written(text))
    assert load_settings("mine.yaml", {"namespace": "/r1"}).max_speed == 0.1
    assert "/r2/ddpg_nav_guard is passed over" in capsys.readouterr().err


@pytest.mark.ros
@pytest.mark.parametrize("name", ["ddpg_nav", "ddpg_nav_guard"])
def test_ros_arguments_are_read_by_the_same_rules(name, monkeypatch):
    from ddpg_nav.cli.running import robot_node

    guard = section("ddpg_nav_guard", "max_speed: 0.05, guard: {margin_m: 0.1}")
    shared = "format_version: 1, max_speed: 0.2, out: 001, policy: [1.10, 2.0], seed: 1"
    written(guard + section("/**", shared))
    arguments = "--ros-args -r __ns:=/r1 --params-file mine.yaml -p seed:=2 -p video:=no"
    monkeypatch.setattr("sys.argv", ["node", *arguments.split(), "-p", "world:=[001,002]"])
    with robot_node(name, Settings()) as (node, settings):
        assert node.get_parameter("out").value == "001"
    assert settings.given() == {
        "max_speed": 0.05,
        "guard.margin_m": 0.1,
        "out": "001",
        "policy": ["1.10", "2.0"],
        "seed": 2,
        "video": "no",
        "world": ["001", "002"],
    }


@pytest.mark.parametrize("empty", ["agent:", "agent: {}", "agent: ~", "agent:\n  # tau: 1"])
def test_an_empty_section_sets_nothing(empty):
    assert load_settings(written(empty)).given() == {}
    assert load_settings(written(f"{empty}\nseed: 1")).given() == {"seed": 1}
    assert load_settings(written("/**:\n  ros__parameters:\n")).given() == {}


def test_tabs_separate_as_spaces_do():
    text = "seed:\t1\t# one\n\t# a comment\n\t\nout:\t'a\tb'\t\r\nworld:\n-\tstage1\t\nminutes\t: 2"
    expected = {"seed": 1, "out": "a\tb", "world": ["stage1"], "minutes": 2}
    assert load_settings(written(text)).given() == expected


def test_a_map_with_tabs_and_an_image_named_like_a_number():
    Image.new("L", (4, 3), 254).save("1.10", "PPM")
    text = "image:\t1.10\nresolution: 0.05\t# m\norigin: [0,\t0, 0]\nnegate:\t0\n"
    path = Path(written(text + "occupied_thresh: 0.65\nfree_thresh: 0.196\t\n"))
    assert read_map(path).values.shape == (4, 3)


def test_merge_keys_and_aliases_are_followed():
    text = "other:\n  ros__parameters: &a {seed: 1, steps: 2}\n" + section("/**", "<<: *a, seed: 3")
    assert load_settings(written(text)).given() == {"seed": 3, "steps": 2}


def blowing_up(template):
    levels = [f"k{n}: &k{n} " + template % ", ".join([f"*k{n - 1}"] * 9) for n in range(1, 12)]
    return "{" + ", ".join(["k0: &k0 {a: 1}", *levels]) + "}"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("seed: 1\n# 90° to the left\n".encode("cp1252"), "line 2 is not UTF-8.*Save it as UTF-8"),
        ("seed: 1".encode("utf-16-le"), "control character.*UTF-8"),
        *((f"%YAML{v}\n---\nseed: 1", "Delete.*%YAML") for v in (" 1.0", " 1.3", " 2.0")),
        ("agent:\n\ttau: 1", "line 2.*Indent with spaces"),
        ("seed:\xa01\nsteps: 2", "line 1 has a no-break space"),
        ("seed: 1\n---\nseed: 2", "single document"),
        ("? [a]\n: 1", "not a name"),
        ("<<: 1", "only mappings"),
        (r'out: "\UFFFFFFFF"', "as YAML"),
        ("- " * 2000, "too deeply"),
        (blowing_up("{<<: [%s]}"), "merge keys"),
        (blowing_up("[%s]"), "aliases"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_an_unreadable_file_gets_its_cause_and_fix(text, words):
    for read in (load_settings, load_robot, load_trials):
        with pytest.raises(UserError, match=f"mine.yaml.*{words}"):
            read(written(text))


@pytest.mark.parametrize("template", ["{<<: [%s]}", "[%s]"])
def test_an_assignment_that_blows_up_is_refused(template):
    with pytest.raises(UserError, match="agent.hidden.*aliases"):
        assigned(f"agent.hidden={blowing_up(template)}")
