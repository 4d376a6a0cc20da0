"""How the launch files' arguments become the node's parameters. These need no ROS."""

from pathlib import Path

import pytest

from ddpg_nav.config.files import keys_of
from ddpg_nav.config.settings import Settings
from ddpg_nav.ros.launch.arguments import (
    ARGUMENTS,
    check_names,
    is_included,
    node_parameters,
    own_arguments,
)

NAV2 = {"mode": "eval", "real": "true", "nav2": "true"}


def test_launch_arguments_become_parameters():
    given = {"seed": "", "params_file": "a b.yaml", "set": "agent.tau=1e-2 'out=a b'", "other": "x"}
    assert node_parameters(given) == {"config": "a b.yaml", "agent.tau": "1e-2", "out": "a b"}
    assert set(ARGUMENTS) - set(keys_of(Settings)) <= {
        "params_file",
        "config",
        "set",
        "use_sim_time",
    }


def test_use_sim_time_becomes_a_flag():
    assert node_parameters({"use_sim_time": "True"})["use_sim_time"] is True
    assert node_parameters({"set": "use_sim_time=false"})["use_sim_time"] is False
    with pytest.raises(ValueError, match="true or false, not 'ture'"):
        node_parameters({"use_sim_time": "ture"})


def test_a_mistyped_launch_argument_is_refused():
    command = ["ros2", "launch", "ddpg_nav", "eval.launch.py", "real:=true", "launch-prefix:=gdb"]
    check_names(command)
    with pytest.raises(ValueError, match="'dryrun'. Did you mean 'dry_run'"):
        check_names([*command, "dryrun:=true"])
    with pytest.raises(ValueError, match='set:="guard.margin_m='):
        check_names([*command, "guard.margin_m:=0.1"])


@pytest.mark.parametrize(
    ("words", "included"),
    [
        ("ddpg_nav eval.launch.py", False),
        ("ours/eval.launch.py", False),
        ("my_robot eval.launch.py", True),
        ("mine/eval.launch.py", True),
    ],
)
def test_it_tells_whether_another_file_includes_ours(words, included):
    file = Path("ours/eval.launch.py").absolute()
    assert is_included(file, ["ros2", "launch", *words.split(), "a:=b"]) == included


@pytest.mark.parametrize(
    ("text", "is_ours"),
    [
        ("amcl:  # ddpg_nav:\r\n  ros__parameters:\r\n    a: $(find-pkg-share ddpg_nav)", False),
        (
            "/**:\n  ros__parameters: {enable_stamped_cmd_vel: true}\n'/a/amcl': {ros__parameters: {}}",
            False,
        ),
        ("amcl:\n  ros__parameters: {}\n/a/ddpg_nav_guard:\n  ros__parameters: {}", True),
        ("/**:\n  ros__parameters: {max_speed: 0.1}", True),
        ("max_speed: 0.1", True),
    ],
)
def test_an_inherited_params_file_is_ours_unless_it_names_only_other_nodes(text, is_ours):
    Path("p.yaml").write_text(text)
    assert ("params_file" in own_arguments({"params_file": "p.yaml"}, {})) == is_ours


def test_other_programs_arguments_are_left_out_and_limits_are_kept():
    simulator = {"sim": "true", "world": "depot", "gui": "true", "nav2": "false"}
    kept = {"max_speed": "0.1", "dry_run": "true", "namespace": "a", "params_file": "missing.yaml"}
    shared = simulator | kept | {"map": "lab.yaml"}
    assert own_arguments(shared, NAV2) == kept | NAV2
    alone = own_arguments(shared | {"attach": "True"}, {"mode": "eval"})
    assert set(alone) == {*kept, "attach", "nav2", "world", "map"}
