"""What `ddpg-nav doctor` can tell from who publishes and subscribes to which topic."""

import os
import shlex
from collections.abc import Iterator

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy

from ddpg_nav.config.robot import CLOUD_TOPICS, LIDAR_KEYS
from ddpg_nav.config.settings import Settings
from ddpg_nav.robot.doctor.findings import DoctorCommand, Finding
from ddpg_nav.robot.doctor.recording import Recording
from ddpg_nav.robot.doctor.topics import NAMES, Wiring, find_wiring
from ddpg_nav.ros.cmd_vel import NAV2_TOPIC, TYPES, kinds_taken, listeners, not_simulated
from ddpg_nav.ros.graph import namespace_of, published, type_name
from ddpg_nav.ros.robot.actions import NAV2_FOLLOW_PATH
from ddpg_nav.ros.robot.goals import ACTION, other_servers
from ddpg_nav.ros.robot.sensors import Sensors

_SCAN, _CLOUD = "sensor_msgs/msg/LaserScan", "sensor_msgs/msg/PointCloud2"
_SENSOR_TYPES = {"scan": _SCAN, "odom": "nav_msgs/msg/Odometry"}
_CAMERA_WORDS = ("camera", "depth", "oakd")  # Their clouds are too narrow to drive on.
_HOLDING_GAP_S = 1.0  # The guard yields for this long after another node's command.


def _clouds(node: Node) -> list[str]:
    clouds = published(node, _CLOUD)
    return [topic for topic in clouds if not any(word in topic for word in _CAMERA_WORDS)]


def _offered(node: Node) -> dict[str, list[str]]:
    """Return the topics that could serve as each of the three."""
    odom, cmd_vel = node.resolve_topic_name("odom"), node.resolve_topic_name("cmd_vel")
    odometry = published(node, _SENSOR_TYPES["odom"])
    velocities = [
        topic for topic, _ in node.get_topic_names_and_types() if "cmd" in topic or topic == cmd_vel
    ]
    return {
        "scan": published(node, _SENSOR_TYPES["scan"]),
        # A simulator's ground truth has the same type.
        "odom": [topic for topic in odometry if "odom" in topic or topic == odom],
        "cmd_vel": [topic for topic in velocities if kinds_taken(node, topic)],
    }


def no_robot(node: Node) -> Finding | None:
    """Say that there is no trace of a robot, if there is none."""
    if any(_offered(node).values()) or _clouds(node):
        return None
    text = f"no robot is on ROS domain {os.getenv('ROS_DOMAIN_ID', '0')}"
    if server := os.getenv("ROS_DISCOVERY_SERVER"):
        fix = "Check that the server runs there, and that the robot's bring-up uses it."
        return Finding("warning", f"{text} behind ROS_DISCOVERY_SERVER={server}", fix)
    return Finding(
        "warning",
        text,
        "If one should be: start its bring-up, and give this shell its ROS_DOMAIN_ID, "
        "RMW_IMPLEMENTATION and discovery settings.",
    )


def check_wiring(
    node: Node, sensors: Sensors, recording: Recording, command: DoctorCommand
) -> Iterator[Finding]:
    """Find the topics that are missing, with one fix for all that go by another name."""
    offered = _offered(node)
    topics = {name: node.resolve_topic_name(name) for name in NAMES}
    needs_no_scan = sensors.lidars[0].name != "scan"  # Its first lidar sends clouds.
    heard = {"scan": recording.scans or needs_no_scan, "odom": recording.odometry}
    for name in heard:
        if heard[name]:  # Odometry may come through TF, and messages ahead of the graph's news.
            offered[name].append(topics[name])
        elif topics[name] in offered[name]:
            fix = "Check the sensor's cable, its driver and any firewall."
            yield Finding("problem", f"{topics[name]} is advertised but silent", fix)
    given = Wiring(namespace_of(node), topics)
    found = find_wiring(given, offered)
    missing = [name for name in NAMES if topics[name] not in offered[name]]
    moves = found.namespace != given.namespace
    if elsewhere := [name for name in missing if name in found.topics]:
        lacks = "; ".join(_lack(node, name) for name in elsewhere)
        there = ", ".join(found.topics[name] for name in elsewhere)
        yield Finding(
            "problem",
            f"{lacks}. But there {'are' if len(elsewhere) > 1 else 'is'} {there}",
            "Use those, here and when you drive.",
            str(_rewired(command, given, found)),
        )
    for name in missing:
        if name not in found.topics and not moves:
            yield _absent(node, sensors, name)


def other_scan_topics(node: Node, sensors: Sensors, kind: str = _SCAN) -> list[str]:
    """Name the topics of a type in the node's namespace that are not listened to."""
    namespace, taken = namespace_of(node), [lidar.topic for lidar in sensors.lidars]
    topics = published(node, kind)
    return [topic for topic in topics if topic.startswith(f"{namespace}/") and topic not in taken]


def check_further_lidars(node: Node, sensors: Sensors, command: DoctorCommand) -> Iterator[Finding]:
    """Find each lidar that sends nothing, other than the one on `scan`."""
    for index, lidar in enumerate(sensors.lidars):
        name, key = lidar.name, LIDAR_KEYS[index]
        text = f"no scans of {key} come on {lidar.topic}"
        if lidar.scan or name == "scan":
            continue
        others = other_scan_topics(node, sensors, _CLOUD if name in CLOUD_TOPICS else _SCAN)
        if not node.count_publishers(lidar.topic) and others:
            fix = f"If {others[-1]} is that lidar's, use it here and when you drive."
            rewired = str(command.remapping({name: others[-1]}))
            yield Finding("problem", f"{text}. Not in use: {', '.join(others)}", fix, rewired)
        else:
            yield Finding("problem", text, "Check that lidar's cable, and start its driver.")


def _rewired(command: DoctorCommand, given: Wiring, found: Wiring) -> DoctorCommand:
    if found.namespace != given.namespace:
        command = command.setting("namespace", found.namespace or "/")
        command = command.remapping(dict.fromkeys(("__ns", *NAMES), ""))
    rules = {
        name: "" if topic == f"{found.namespace}/{name}" else topic
        for name, topic in found.topics.items()
    }
    return command.remapping(rules)


def _lack(node: Node, name: str) -> str:
    topic = node.resolve_topic_name(name)
    if name == "cmd_vel":
        if bases := listeners(node):
            return f"{bases[0].node_name} takes {bases[0].topic_type} on {topic}, not a Twist"
        return f"no base listens on {topic}"
    if publishers := node.get_publishers_info_by_topic(topic):
        return f"{topic} is a {publishers[0].topic_type}, not a {_SENSOR_TYPES[name]}"
    return f"nothing publishes {topic}"


def _absent(node: Node, sensors: Sensors, name: str) -> Finding:
    """Explain a topic for which no other can stand in."""
    text, topic = _lack(node, name), node.resolve_topic_name(name)
    if name == "scan" and (clouds := _clouds(node)):
        cloud = min(clouds, key=lambda cloud: not cloud.startswith(node.get_namespace()))
        scan = f"{topic}_2d" if node.count_publishers(topic) else topic
        words = ["ros2", "run", "pointcloud_to_laserscan", "pointcloud_to_laserscan_node"]
        words += ["--ros-args", "-r", f"cloud_in:={cloud}", "-r", f"scan:={scan}"]
        # A slice about the lidar's own height. By default it would take in the ceiling.
        words += ["-p", "min_height:=-0.1", "-p", "max_height:=0.1", "-p", "range_max:=30.0"]
        return Finding(
            "problem",
            f"{text}, but {cloud} has a PointCloud2",
            "For a 3D lidar, give the profile's lidar its layers. For a planar one, install "
            "ros-$ROS_DISTRO-pointcloud-to-laserscan with apt, and leave this running.",
            shlex.join(words),
        )
    has_tf = published(node, "tf2_msgs/msg/TFMessage")
    if name == "odom" and has_tf and not sensors.frames.available:
        text += ", and TF cannot serve in its place without tf2_ros"
        return Finding(
            "problem", text, "Install it.", "sudo apt install ros-$ROS_DISTRO-tf2-ros-py"
        )
    driver = "lidar's" if name == "scan" else "base's"
    return Finding("problem", text, f"Start the robot's bring-up, with its {driver} driver.")


def check_base(
    node: Node, recording: Recording, settings: Settings, command: DoctorCommand
) -> Iterator[Finding]:
    """Find whatever would keep our commands from the base."""
    topic = node.resolve_topic_name("cmd_vel")
    bases = [base for base in listeners(node) if base.topic_type in map(type_name, TYPES.values())]
    for base in bases:
        if base.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL:
            text = f"{base.node_name} wants latched commands"
            yield Finding("problem", text, "Make its QoS volatile.")
        else:
            what = "a real base" if base.node_name in not_simulated(node) else "a simulator"
            kind = base.topic_type.rpartition("/")[2]
            yield Finding("ok", f"{base.node_name} ({what}) takes {kind} on {topic}")
    forced = settings.drive.cmd_vel_type
    if bases and forced not in ("auto", *kinds_taken(node)):
        yield Finding(
            "problem",
            f"drive.cmd_vel_type is {forced}, which the base does not take",
            "Let it follow the base.",
            str(command.setting("drive.cmd_vel_type", "auto")),
        )
    yield from _check_nav2(node) if settings.nav2 else _check_senders(node, recording)
    joy = node.resolve_topic_name("joy")
    if settings.guard.deadman_button >= 0 and not node.count_publishers(joy):
        text = f"nothing publishes {joy}, so the dead man's switch would hold the robot still"
        yield Finding("problem", text, "Start the joystick's driver.")
    if not settings.nav2 and (rivals := set(other_servers(node)) - {"ddpg_nav"}):
        fix = "Stop Nav2's navigation; its localisation may stay. Or, to be its controller:"
        inside = str(command.setting("nav2", "true"))
        yield Finding("warning", f"{', '.join(rivals)} serves {ACTION}", fix, inside)


def _check_nav2(node: Node) -> Iterator[Finding]:
    """Find what is missing of the way from Nav2's navigator to us, and on to its smoother."""
    topic, action = (node.resolve_topic_name(name) for name in (NAV2_TOPIC, NAV2_FOLLOW_PATH))
    if smoothers := listeners(node, NAV2_TOPIC):
        yield Finding("ok", f"{smoothers[0].node_name} takes the guard's commands on {topic}")
    else:
        text = f"Nav2's velocity smoother does not listen on {topic}"
        yield Finding("problem", text, "Start Nav2's bring-up, with its velocity smoother.")
    if not node.count_subscribers(f"{action}/_action/status"):
        fix = "Put the lines that this prints in Nav2's parameters, and start Nav2 again."
        yield Finding("warning", f"no behaviour tree calls {action}", fix, "ddpg-nav nav2-params")


def _check_senders(node: Node, recording: Recording) -> Iterator[Finding]:
    topic, heard = node.resolve_topic_name("cmd_vel"), recording.commands
    names = {info.node_name for info in node.get_publishers_info_by_topic(topic)}
    if not (senders := ", ".join(sorted(names - {"ddpg_nav_guard", "ddpg_nav"}))):
        return
    only_zero = len(heard) > 2 and not any(each.command.any() for each in heard)
    if only_zero and recording.gaps_s(heard).max() < _HOLDING_GAP_S:
        text = f"{senders} keeps sending zero on {topic}, which holds the robot still"
        yield Finding("problem", text, "Close it, or give each sender an input of a twist_mux.")
    else:
        fix = "The guard yields while it does. Close it if the robot will not go."
        yield Finding("warning", f"{senders} can publish on {topic}", fix)
