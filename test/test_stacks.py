"""Beside Nav2, behind twist_mux or a discovery server, on Zenoh, and on a TurtleBot 4."""

import os
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import NODE, ROOT, parameters, rows, wait_until
from rig import REAL, Rig
from ruamel.yaml import YAML

from ddpg_nav.ros.isolation import shell_sees_local_nodes

SERVER_PROFILE = """<profiles xmlns="http://www.eprosima.com">
  <transport_descriptors><transport_descriptor>
    <transport_id>loopback</transport_id><type>UDPv4</type>
    <interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>
  </transport_descriptor></transport_descriptors>
  <participant profile_name="server" is_default_profile="true"><rtps>
    <userTransports><transport_id>loopback</transport_id></userTransports>
    <useBuiltinTransports>false</useBuiltinTransports>
    <builtin>
      <discovery_config><discoveryProtocol>SERVER</discoveryProtocol></discovery_config>
      <metatrafficUnicastLocatorList>
        <locator><udpv4><address>127.0.0.1</address><port>{port}</port></udpv4></locator>
      </metatrafficUnicastLocatorList>
    </builtin>
  </rtps></participant>
</profiles>"""


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def rig(stack, spawn):
    return lambda **options: Rig(stack, spawn, **options)


@pytest.fixture
def rviz_remaps(monkeypatch):
    """Puts a program in RViz's place that notes its arguments, and gives its remappings."""
    Path("rviz2").write_text('#!/bin/sh\necho "$@" > noting && mv noting arguments\n')
    Path("rviz2").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")

    def read():
        wait_until(Path("arguments").exists)
        words = Path("arguments").read_text().split()
        return dict(word.split(":=") for word in words if ":=" in word)

    return read


def node_in(stack, namespace, name):
    from ddpg_nav.ros.node import open_plain_node

    return stack.enter_context(open_plain_node(name, namespace, logs=False))


def servers_of(node, service):
    """The names of the nodes in its namespace that serve a service."""
    namespace = node.get_namespace()
    return [
        name
        for name, found_in in node.get_node_names_and_namespaces()
        if found_in == namespace
        and f"{namespace}/{service}"
        in dict(node.get_service_names_and_types_by_node(name, namespace))
    ]


@pytest.mark.ros
@pytest.mark.parametrize("other", ["bt_navigator", "ddpg_nav"])
def test_a_dry_run_keeps_its_goals_from_a_navigator_that_would_drive(rig, rviz_remaps, other):
    from geometry_msgs.msg import PoseStamped

    rig, heard = rig(name=other), []
    rig.node.create_subscription(PoseStamped, "goal_pose", heard.append, 1)
    rig.launch(*REAL, "--dry-run", "--set", "rviz=true").says("Ready.")
    rig.says(f"{other} listens on {rig.namespace}/goal_pose, and a goal there may move")

    advised = rig.log.read_text().partition("Send a goal on ")[2].split()[0]
    assert rviz_remaps()["goal_pose"] == advised
    assert not rig.node.count_publishers("navigate_to_pose/_action/status")

    wait_until(lambda: rig.goals.get_subscription_count() == 2)
    rig.send((2, 0)).says(f"Refused a goal: {other} heard it too")
    wait_until(lambda: heard)
    assert "would send" not in rig.log.read_text()

    rig.goals = rig.node.create_publisher(PoseStamped, advised, 1)
    rig.send((2, 0)).says("would send 0.2")
    assert (len(heard), rig.robot.heard) == (1, [])


@pytest.mark.ros
def test_a_dry_run_does_not_go_on_with_real_trials(cli):
    folder = shutil.copytree(ROOT / "test/release/trials", "trials")
    done = cli("eval", "--real", "--dry-run", "--trials", "trials/trials.yaml", "--resume", folder)
    assert (done.returncode, "Drop resume or dry_run" in done.stderr) == (2, True)


@pytest.mark.ros
def test_it_answers_for_nav2s_nodes_only_while_they_are_asked_for_and_absent(rig, stack):
    from geometry_msgs.msg import PoseWithCovarianceStamped
    from lifecycle_msgs.srv import GetState
    from rclpy.lifecycle import LifecycleNode

    rig, poses = rig(), []
    rig.launch(*REAL).says("Ready.")
    assert not servers_of(rig.node, "amcl/get_state")
    for name in ("amcl", "bt_navigator"):
        client = rig.node.create_client(GetState, f"{name}/get_state")
        assert client.wait_for_service(60)
        reply = client.call_async(GetState.Request())
        wait_until(reply.done)
        assert reply.result().current_state.label == "active"

    rig.send((5, 3.7), frame="map").says("Refused a goal: it is in 'map'")
    rig.node.create_subscription(PoseWithCovarianceStamped, "amcl_pose", poses.append, 1)
    starts = rig.node.create_publisher(PoseWithCovarianceStamped, "initialpose", 1)
    start = PoseWithCovarianceStamped()
    pose = rig.pose((5, 3), frame="map", yaw=np.pi / 2)
    start.header, start.pose.pose = pose.header, pose.pose
    wait_until(lambda: starts.get_subscription_count() and rig.node.count_publishers("amcl_pose"))
    starts.publish(start)
    rig.says("goals there drift").send((5, 3.7), frame="map", yaw=np.pi / 2).says("Arrived")
    assert np.hypot(*(rig.stand_in.true_pose[:2] - (0.7, 0))) < 0.25
    assert wait_until(lambda: poses) == [start]

    amcl = LifecycleNode("amcl", namespace=rig.namespace, context=rig.node.context)
    stack.callback(amcl.destroy_node)
    wait_until(lambda: servers_of(rig.node, "amcl/get_state") == ["amcl"])
    wait_until(lambda: not rig.node.count_publishers("amcl_pose"))
    assert servers_of(rig.node, "bt_navigator/get_state") == ["ddpg_nav"]


@pytest.mark.ros
@pytest.mark.needs("nav2_simple_commander")
def test_nav2s_own_commander_waits_and_then_drives(rig, spawn):
    script = """if True:
        import rclpy
        from geometry_msgs.msg import PoseStamped
        from nav2_simple_commander.robot_navigator import BasicNavigator
        from nav_msgs.msg import Path

        def at(x):
            pose = PoseStamped()
            pose.header.frame_id, pose.pose.position.x = "map", float(x)
            return pose

        rclpy.init()
        navigator = BasicNavigator()
        navigator.waitUntilNav2Active()
        for task in (
            lambda: navigator.goToPose(at(0.5)),
            lambda: navigator.followPath(Path(header=at(0).header, poses=[at(0.5), at(1.0)])),
            lambda: navigator.goThroughPoses([at(1.3), at(1.7)]),
        ):
            task()
            while not navigator.isTaskComplete():
                pass
            print(navigator.getResult())
    """
    rig = rig().launch(*REAL)
    commander = spawn("-c", script, "--ros-args", "-r", f"__ns:={rig.namespace}")
    assert commander.communicate(timeout=120)[0].count("TaskResult.SUCCEEDED") == 3
    assert np.hypot(*(rig.stand_in.true_pose[:2] - (1.7, 0))) < 0.3


@pytest.mark.ros
@pytest.mark.parametrize("own_tf", [True, False])
def test_rviz_gets_the_robots_tf_and_the_nodes_remappings(rig, rviz_remaps, own_tf):
    from std_msgs.msg import Empty

    try:
        from tf2_msgs.msg import TFMessage
    except ImportError:
        TFMessage = Empty

    rig = rig(scan_topic="laser")
    home = rig.namespace if own_tf else ""
    for topic in ("tf", "tf_static"):
        rig.node.create_publisher(TFMessage, f"{home}/{topic}", 1)
    rig.launch(*REAL, "--set", "rviz=true", ros=("-r", "scan:=laser"))
    assert rviz_remaps() == {
        "__ns": rig.namespace,
        "scan": f"{rig.namespace}/laser",
        "odom": f"{rig.namespace}/odom",
        "goal_pose": f"{rig.namespace}/goal_pose",
        "/tf": f"{home}/tf",
        "/tf_static": f"{home}/tf_static",
    }


@pytest.fixture
def discovery_server(stack):
    """The address of a Fast DDS discovery server on loopback."""
    program = shutil.which("fast-discovery-server")
    if not program or os.getenv("ROS_DISTRO") in ("humble", "jazzy"):
        pytest.skip("Fast DDS 3's discovery server is not installed")
    if "fastrtps" not in os.getenv("RMW_IMPLEMENTATION", "fastrtps"):
        pytest.skip("only Fast DDS has a discovery server")
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    Path("server.xml").write_text(SERVER_PROFILE.format(port=port))
    # 42 is its number for "run a server". Its own flag for an address binds every interface.
    server = stack.enter_context(subprocess.Popen([program, "42", "-x", "server.xml"]))
    stack.callback(server.kill)
    sockets = wait_until(psutil.Process(server.pid).net_connections)
    assert {found.laddr.ip for found in sockets} == {"127.0.0.1"}
    return f"127.0.0.1:{port}"


@pytest.mark.ros
def test_it_drives_the_stand_in_behind_a_discovery_server(spawn, discovery_server):
    # A TurtleBot 4's set-up turns the super client off in any shell without a terminal.
    shell = os.environ | {"ROS_DISCOVERY_SERVER": discovery_server, "ROS_SUPER_CLIENT": "False"}
    spawn("-m", "ddpg_nav", "stand-in", "--world", "stage1", env=shell)
    trip = "--set", "namespace=stand_in", "--set", "drive.random_goal_m=0.8", "--episodes", 1
    trip += "--robot", "burger"
    output = spawn(*REAL, *trip, env=shell).communicate(timeout=90)[0]
    assert [row["outcome"] for row in rows("runs/real-001/episodes.csv")] == ["arrival"], output

    at_the_root = spawn("-m", "ddpg_nav", "stand-in", "--namespace", "", env=shell)
    assert "Give it a namespace" in at_the_root.communicate(timeout=60)[0]


@pytest.mark.parametrize(
    ("shell", "seen"),
    [
        ({"ROS_DISTRO": "jazzy"}, True),
        ({"ROS_DISTRO": "jazzy", "ROS_DISCOVERY_SERVER": ""}, True),
        ({"ROS_DISTRO": "jazzy", "ROS_DISCOVERY_SERVER": "127.0.0.1:11811"}, False),
        ({"ROS_DISTRO": "jazzy", "CYCLONEDDS_URI": "cyclone.xml"}, False),
        ({"ROS_DISTRO": "jazzy", "RMW_IMPLEMENTATION": "rmw_zenoh_cpp"}, False),
        ({"ROS_DISTRO": "humble"}, False),
        ({"ROS_DISTRO": "humble", "ROS_LOCALHOST_ONLY": "0"}, False),
        ({"ROS_DISTRO": "humble", "ROS_LOCALHOST_ONLY": "1"}, True),
    ],
)
def test_the_stand_in_keeps_to_this_host_only_where_it_is_still_seen(monkeypatch, shell, seen):
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", shell)
        assert shell_sees_local_nodes() == seen


@pytest.mark.ros
@pytest.mark.parametrize(
    "command",
    [
        (NODE, *parameters(mode="eval", sim="builtin", world="stage1", episodes=1, out="e")),
        ("-m", "ddpg_nav", "eval", "--record", "--world", "stage1", "--episodes", 1, "--out", "e"),
    ],
    ids=["node", "command"],
)
def test_a_simulated_run_never_loads_zenoh(spawn, command):
    process = spawn(*command, env=os.environ | {"RMW_IMPLEMENTATION": "rmw_zenoh_cpp"})
    output = process.communicate(timeout=120)[0]
    assert (process.returncode, len(rows("e/episodes.csv"))) == (0, 1), output


@pytest.mark.ros
def test_attach_tells_a_simulated_turtlebot4_from_a_real_one(stack):
    from geometry_msgs.msg import Twist
    from nav_msgs.msg import Odometry
    from rosgraph_msgs.msg import Clock

    from ddpg_nav.ros.cmd_vel import not_simulated

    namespace = f"/tb4_{os.getpid()}"
    ours = node_in(stack, namespace, "ddpg_nav")

    def base(name):
        node = node_in(stack, namespace, name)
        node.create_subscription(Twist, "cmd_vel", print, 1)
        return node

    base("bridge_ros_gz")
    simulated = base("motion_control")
    simulated.create_subscription(Odometry, "sim_ground_truth_pose", print, 1)
    wait_until(lambda: not_simulated(ours) == ["bridge_ros_gz", "motion_control"])
    simulated.create_publisher(Clock, "clock", 1)
    wait_until(lambda: not not_simulated(ours))

    base("motion_control")  # A real Create 3, even with the simulator running beside it.
    wait_until(lambda: not_simulated(ours) == ["motion_control"])


@pytest.mark.ros
@pytest.mark.parametrize(("as_shipped", "button"), [(True, 4), (False, 2)])
def test_a_turtlebot4_is_warned_of_unheard_bumps_and_of_its_teleop_button(rig, as_shipped, button):
    try:
        from irobot_create_msgs.msg import HazardDetectionVector as Hazards
    except ImportError:
        from std_msgs.msg import Empty as Hazards  # Only the topic's name matters.

    rig = rig(robot="turtlebot4", lidar="rplidar")
    if not as_shipped:
        rig.node.create_publisher(Hazards, "hazard_detection", 1)
    rig.launch(*REAL, "--set", f"guard.deadman_button={button}").says("Ready.")
    assert ("republisher.yaml" in rig.log.read_text()) == as_shipped
    assert ("enables its teleoperation" in rig.log.read_text()) == as_shipped


def test_the_twist_mux_example_has_the_types_that_twist_mux_reads():
    topics = YAML(typ="safe").load(ROOT / "config/twist_mux.yaml")["/**"]["ros__parameters"][
        "topics"
    ]
    for entry in topics.values():
        kinds = {key: type(value) for key, value in entry.items()}
        assert kinds == {"topic": str, "timeout": float, "priority": int}
    ours = min(topics.values(), key=lambda entry: entry["priority"])
    assert f"-r cmd_vel:={ours['topic']}\n" in (ROOT / "docs/stacks.md").read_text()
