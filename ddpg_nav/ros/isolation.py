"""Discovery and namespaces: a simulated run keeps to this host, and a robot's sees the network."""

import hashlib
import importlib
import os
import re
import socket
import sys
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from unittest.mock import patch

from ddpg_nav.util.errors import UserError

# Each of these variables can replace the discovery that ROS does by default.
_DISCOVERY_VARIABLES = (
    "ROS_DISCOVERY_SERVER",
    "ROS2_EASY_MODE",
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "FASTDDS_ENVIRONMENT_FILE",
    "CYCLONEDDS_URI",
)
# Each of these can let a node reach other hosts.
_NETWORK_VARIABLES = (
    *_DISCOVERY_VARIABLES,
    "ROS_SUPER_CLIENT",
    "ROS_STATIC_PEERS",
    "ROS_LOCALHOST_ONLY",
    "GZ_RELAY",
    "IGN_RELAY",
    "GAZEBO_HOSTNAME",
)


def local_environment() -> dict[str, str]:
    """Return the shell's variables, changed so that ROS and Gazebo discover only this host."""
    environment = {key: text for key, text in os.environ.items() if key not in _NETWORK_VARIABLES}
    environment |= {
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "SKIP_DEFAULT_XML_FILE": "1",  # Fast DDS would read a profile from the working folder.
        "GZ_IP": "127.0.0.1",
        "GAZEBO_IP": "127.0.0.1",
    }
    if environment.get("ROS_DISTRO") == "humble":  # Later ones warn of this older name.
        environment["ROS_LOCALHOST_ONLY"] = "1"
    if _uses_zenoh():  # Its router ignores the range, so ROS's default middleware serves.
        del environment["RMW_IMPLEMENTATION"]
    return environment


def _uses_zenoh() -> bool:
    return "zenoh" in os.getenv("RMW_IMPLEMENTATION", "")


def shell_sees_local_nodes() -> bool:
    """Tell whether a node with this shell's variables discovers one that is kept to this host."""
    if _uses_zenoh() or any(map(os.getenv, _DISCOVERY_VARIABLES)):
        return False
    # On Humble, a node with ROS_LOCALHOST_ONLY meets only others that have it.
    return os.getenv("ROS_DISTRO") != "humble" or os.getenv("ROS_LOCALHOST_ONLY") == "1"


def local_discovery() -> AbstractContextManager[None]:
    """Keep any ROS context or Gazebo node that is made inside this on this host for good."""
    return patch.dict(os.environ, local_environment(), clear=True)


def network_discovery() -> AbstractContextManager[None]:
    """Let any ROS context that is made inside this see the whole of the shell's ROS network.

    A discovery server tells a plain client only of what matches its own topics. We must see the
    base's subscription before we can publish its type, and that takes a super client.
    """
    return patch.dict(os.environ, ROS_SUPER_CLIENT="TRUE")


def import_rclpy_for_this_host() -> None:
    """Import rclpy for a simulated run. Call it before anything else imports rclpy.

    The import reads RMW_IMPLEMENTATION, and the process then keeps that middleware for good.
    """
    with local_discovery():
        importlib.import_module("rclpy.node")


def checked_namespace(namespace: str) -> str:
    """Return a namespace as `/a/b`, or empty for the root. Raise UserError if it is invalid."""
    parts = [part for part in namespace.split("/") if part]
    if not all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", part) for part in parts):
        raise UserError(
            f"The namespace '{namespace}' must be letters, digits and _, no digit first."
        )
    return "".join(f"/{part}" for part in parts)


def simulation_namespace(namespace: str) -> str:
    """Return a simulated run's namespace, which is never one that a robot would use."""
    parent = checked_namespace(namespace)
    return f"{parent}/sim" if parent else f"/sim_{uuid.uuid4().hex[:6]}"


@contextmanager
def claim(namespace: str) -> Iterator[None]:
    """Refuse a namespace that another run on this host is using, before either hears the other."""
    name = hashlib.sha256(f"{os.getenv('ROS_DOMAIN_ID') or 0}{namespace}".encode()).hexdigest()
    with socket.socket(socket.AF_UNIX) as lock:
        try:
            if sys.platform == "linux":  # An abstract name leaves nothing behind after `kill -9`.
                lock.bind(f"\0ddpg_nav_{name}")
        except OSError as error:
            raise UserError(
                f"Another run is using {namespace}. Give this one another namespace."
            ) from error
        yield
