"""Modern Gazebo through `ros_gz_bridge`, and all use of `ros_gz_interfaces`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ros_gz_interfaces import msg, srv

from ddpg_nav.ros import messages
from ddpg_nav.ros.gazebo_services import Fields, Services
from ddpg_nav.ros.instance import Instance

_SERVICE_TYPES = {
    "control": "ControlWorld",
    "set_pose": "SetEntityPose",
    "create": "SpawnEntity",
    "remove": "DeleteEntity",
}
_TWIST, _ODOMETRY = ("geometry_msgs/msg/Twist", "Twist"), ("nav_msgs/msg/Odometry", "Odometry")


def _topic(ros: str, gazebo: str, types: tuple[str, str], direction: str) -> dict[str, Any]:
    return {
        "ros_topic_name": ros,
        "gz_topic_name": gazebo,
        "ros_type_name": types[0],
        "gz_type_name": f"gz.msgs.{types[1]}",
        "direction": direction,
        "publisher_queue": 200,  # A step's true poses come all at once.
    }


def start_bridges(
    instance: Instance, program: Path, world: str, environment: Mapping[str, str]
) -> None:
    """One each way, since a bridge does not hear itself and so could not echo `cmd_vel`."""
    services = [
        f"/world/{world}/{name}@ros_gz_interfaces/srv/{kind}"
        for name, kind in _SERVICE_TYPES.items()
    ]
    for name in _SERVICE_TYPES:
        services += ["--ros-args", "-r", f"/world/{world}/{name}:={instance.full_name(name)}", "--"]
    to_gazebo = [_topic("cmd_vel", "/cmd_vel", _TWIST, "ROS_TO_GZ")]
    from_gazebo = [
        _topic("cmd_vel_echo", "/cmd_vel", _TWIST, "GZ_TO_ROS"),
        _topic("scan", "/scan", ("sensor_msgs/msg/LaserScan", "LaserScan"), "GZ_TO_ROS"),
        _topic("odom", "/odom", _ODOMETRY, "GZ_TO_ROS"),
        _topic("ground_truth", "/ground_truth", _ODOMETRY, "GZ_TO_ROS"),
    ]
    for way, topics, arguments in (("in", to_gazebo, services), ("out", from_gazebo, [])):
        config = instance.folder / f"bridge_{way}.yaml"
        config.write_text(json.dumps(topics))  # JSON is YAML.
        command = [str(program), *arguments, "--ros-args", "-p", f"config_file:={config}"]
        command += ["-r", f"__ns:={instance.namespace}", "-r", f"__node:=ros_gz_bridge_{way}"]
        instance.start("ros_gz_bridge", command, environment)


def _ros_request(service: str, fields: Fields) -> Any:
    if service == "control":
        return srv.ControlWorld.Request(world_control=msg.WorldControl(**fields))
    if service == "set_pose":
        entity = msg.Entity(name=fields["name"], type=msg.Entity.MODEL)
        return srv.SetEntityPose.Request(entity=entity, pose=messages.pose_of(fields))
    if service == "create":
        return srv.SpawnEntity.Request(entity_factory=msg.EntityFactory(**fields))
    return srv.DeleteEntity.Request(entity=msg.Entity(**fields))


class Bridge:
    def __init__(self, instance: Instance, prefix: str, otherwise: Services) -> None:
        """Its services' names start with `prefix`. Before ros_gz 1.0.11 it has only `control`."""
        self._instance, self._otherwise = instance, otherwise
        self._clients = {
            name: instance.client(getattr(srv, kind), f"{prefix}/{name}")
            for name, kind in _SERVICE_TYPES.items()
        }

    def offers(self, service: str) -> bool:
        return bool(self._clients[service].service_is_ready())

    def request(self, world: str, service: str, fields: Fields, limit_s: float) -> bool:
        if service != "control" and not self.offers(service):
            return self._otherwise.request(world, service, fields, limit_s)
        reply = self._instance.call(self._clients[service], _ros_request(service, fields), limit_s)
        return bool(reply and reply.success)
