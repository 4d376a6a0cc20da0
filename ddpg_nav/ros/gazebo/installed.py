"""Finds which Gazebo is installed, and how this Python can reach it. It imports neither."""

import os
import re
import shutil
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from ddpg_nav.ros.processes import output_of
from ddpg_nav.worlds.formats.sdf_uris import folders_in

# By gz-sim's major version: its name, and the bindings that go with it.
_RELEASES = {
    8: ("Harmonic", "gz.transport13", "gz.msgs10"),
    9: ("Ionic", "gz.transport14", "gz.msgs11"),
    10: ("Jetty", "gz.transport", "gz.msgs"),
}
_FIRST_TELEPORTING_PATCH = 11  # ros_gz_bridge bridges set_pose from 1.0.11 on.
_VERSION_LIMIT_S = 60.0  # For `gz sim --versions`, on a busy machine.
CLASSIC_PLUGINS = ("init", "factory", "state", "diff_drive", "ray_sensor")


@dataclass(frozen=True)
class Gazebo:
    """One of the two kinds of Gazebo, as it is found here."""

    name: str
    missing: str = ""  # Why it cannot be used, if it cannot.
    bindings: tuple[str, str] | None = None  # The packages for transport and for messages.
    bridge: Path | None = None  # ros_gz_bridge's parameter_bridge.
    present: bool = True  # Whether Gazebo itself is there, whatever else is missing.

    @property
    def description(self) -> str:
        """Its name, and what it is reached through."""
        if self.bindings:
            return f"{self.name} through its Python bindings"
        return f"{self.name} through {'ros_gz_bridge' if self.bridge else 'gazebo_ros'}"


def _in_ros(relative: str) -> Path | None:
    paths = (prefix / relative for prefix in folders_in("AMENT_PREFIX_PATH"))
    return next(filter(Path.is_file, paths), None)


@cache
def _major_version(gz: str) -> int | None:
    """Return gz-sim's major version, or None for Classic's tool, which is also called `gz`."""
    output = output_of([gz, "sim", "--versions"], os.environ, _VERSION_LIMIT_S)
    found = re.match(r"\s*(\d+)\.\d+", output or "")
    return int(found[1]) if found else None


def modern_gazebo() -> Gazebo:
    """Return the state of the `gz sim` on PATH."""
    gz = shutil.which("gz")
    version = gz and _major_version(gz)
    if not version:
        return Gazebo("Gazebo", "Gazebo is not installed (no `gz sim` on PATH)", present=False)
    if version < min(_RELEASES):
        return Gazebo("Gazebo", f"gz-sim {version} is older than Gazebo Harmonic")
    release, transport, messages = _RELEASES[min(version, max(_RELEASES))]
    name = f"Gazebo {release if version in _RELEASES else version}"
    if all(map(find_spec, ("gz", transport, messages))):
        return Gazebo(name, bindings=(transport, messages))
    bridge = _in_ros("lib/ros_gz_bridge/parameter_bridge")
    if bridge and find_spec("ros_gz_interfaces"):
        return Gazebo(name, bridge=bridge)
    return Gazebo(
        name,
        f"{name} has neither ros_gz_bridge (apt install ros-$ROS_DISTRO-ros-gz) "
        f"nor bindings for this Python ({transport} and {messages})",
    )


def outdated_bridge() -> str | None:
    """Return the version of a Jazzy ros_gz_bridge that is too old to teleport, or None."""
    manifest = _in_ros("share/ros_gz_bridge/package.xml")
    found = manifest and re.search(r"<version>(1\.0\.(\d+))<", manifest.read_text("utf-8"))
    return found[1] if found and int(found[2]) < _FIRST_TELEPORTING_PATCH else None


def classic_plugin(name: str) -> str | None:
    """Return the file of one of gazebo_ros's plugins, such as `state`, or None."""
    file = f"libgazebo_ros_{name}.so"
    folders = folders_in("GAZEBO_PLUGIN_PATH") + folders_in("LD_LIBRARY_PATH")
    paths = [_in_ros(f"lib/{file}"), *(folder / file for folder in folders)]
    return next((str(path) for path in paths if path and path.is_file()), None)


def classic_gazebo() -> Gazebo:
    """Return the state of the `gzserver` on PATH, and of gazebo_ros."""
    name = "Gazebo Classic"
    if not shutil.which("gzserver"):
        return Gazebo(name, f"{name} is not installed (no `gzserver` on PATH)", present=False)
    lacking = [f"libgazebo_ros_{part}.so" for part in CLASSIC_PLUGINS if not classic_plugin(part)]
    if not find_spec("gazebo_msgs"):
        lacking.append("gazebo_msgs")
    if lacking:
        return Gazebo(
            name, f"{name} lacks {lacking[0]} (apt install ros-$ROS_DISTRO-gazebo-ros-pkgs)"
        )
    return Gazebo(name)
