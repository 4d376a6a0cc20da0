"""Modern Gazebo through `ros_gz_bridge`, and all use of `ros_gz_interfaces`."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ros_gz_interfaces import msg, srv

from ddpg_nav.config.robot import CLOUD_TOPICS
from ddpg_nav.ros import messages
from ddpg_nav.ros.gazebo.models import topic_in_gazebo
from ddpg_nav.ros.gazebo.services import Fields, Services
from ddpg_nav.ros.simulation.handle import SimulatorHandle

_SERVICE_TYPES = {
    "control": "ControlWorld",
    "set_pose": "SetEntityPose",
    "create": "SpawnEntity",
    "remove": "DeleteEntity",
}
_ODOMETRY = ("nav_msgs/msg/Odometry", "Odometry")
_SCAN = ("sensor_msgs/msg/LaserScan", "LaserScan")
_CLOUD = ("sensor_msgs/msg/PointCloud2", "PointCloudPacked")


def _topic(name: str, types: tuple[str, str], direction: str = "GZ_TO_ROS") -> dict[str, Any]:
    return {
        "ros_topic_name": name,
        "gz_topic_name": topic_in_gazebo(name),
        "ros_type_name": types[0],
        "gz_type_name": f"gz.msgs.{types[1]}",
        "direction": direction,
        "publisher_queue": messages.TRUTH_QUEUE,
    }


def start_bridge(
    handle: SimulatorHandle,
    program: Path,
    world: str,
    scan_topics: Sequence[str],
    environment: Mapping[str, str],
) -> None:
    """Start `parameter_bridge` for a world's topics and services, in the handle's namespace."""
    topics = [
        _topic("cmd_vel", ("geometry_msgs/msg/Twist", "Twist"), "ROS_TO_GZ"),
        _topic("cmd_vel_taken", ("std_msgs/msg/Empty", "Empty")),
        *(_topic(name, _CLOUD if name in CLOUD_TOPICS else _SCAN) for name in scan_topics),
        _topic("odom", _ODOMETRY),
        _topic("ground_truth", _ODOMETRY),
    ]
    config = handle.folder / "bridge.yaml"
    config.write_text(json.dumps(topics))  # JSON is YAML.
    command = [str(program)]
    for name, kind in _SERVICE_TYPES.items():
        command.append(f"/world/{world}/{name}@ros_gz_interfaces/srv/{kind}")
    command += ["--ros-args", "-p", f"config_file:={config}", "-r", f"__ns:={handle.namespace}"]
    for name in _SERVICE_TYPES:
        command += ["-r", f"/world/{world}/{name}:={handle.full_name(name)}"]
    handle.start("ros_gz_bridge", command, environment)


def _ros_request(service: str, fields: Fields) -> Any:
    if service == "control":
        return srv.ControlWorld.Request(world_control=msg.WorldControl(**fields))
    if service == "set_pose":
        entity = msg.Entity(name=fields["name"], type=msg.Entity.MODEL)
        return srv.SetEntityPose.Request(entity=entity, pose=messages.pose_of(fields))
    if service == "create":
        pose = messages.pose_of(fields["pose"])
        factory = msg.EntityFactory(sdf_filename=fields["sdf_filename"], pose=pose)
        return srv.SpawnEntity.Request(entity_factory=factory)
    return srv.DeleteEntity.Request(entity=msg.Entity(**fields))


class Bridge:
    """Gazebo's services as ROS services, whose names start with `prefix`.

    Before ros_gz 1.0.11 only `control` is bridged, and the others go through `fallback`.
    """

    def __init__(self, handle: SimulatorHandle, prefix: str, fallback: Services) -> None:
        self._handle = handle
        self._fallback = fallback
        self._clients = {
            name: handle.client(getattr(srv, kind), f"{prefix}/{name}")
            for name, kind in _SERVICE_TYPES.items()
        }

    def offers(self, service: str) -> bool:
        """Return whether this service is bridged."""
        return bool(self._clients[service].service_is_ready())

    def request(self, world: str, service: str, fields: Fields, limit_s: float) -> bool:
        """Send a request, and return whether Gazebo replied in time that it took it."""
        if service == "set_pose_vector":  # No bridge has it.
            if not self.offers("set_pose"):
                return self._fallback.request(world, service, fields, limit_s)
            return all(self.request(world, "set_pose", pose, limit_s) for pose in fields["pose"])
        if service != "control" and not self.offers(service):
            return self._fallback.request(world, service, fields, limit_s)
        reply = self._handle.call(self._clients[service], _ros_request(service, fields), limit_s)
        return bool(reply and reply.success)
