"""Writes a bag from the very messages that the node used, so that a replay is exact."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Final

from rclpy.serialization import serialize_message

from ddpg_nav.ros.graph import type_name
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.log import logger

MessageCallback = Callable[[str, Any], None]  # Takes a topic's full name and a message.
_FLUSH_S = 1.0  # Left alone, the writer holds back the very seconds before a crash.
_BAG_VERSION: Final = 8  # Of rosbag2's metadata. Humble cannot read the QoS profiles of version 9.


def ignore_message(topic: str, message: Any) -> None:
    """Do nothing. This is the callback while no bag is being recorded."""


def require_rosbags() -> None:
    """Raise UserError unless the package that writes bags is installed."""
    if not find_spec("rosbags"):
        raise UserError("Recording needs rosbags: pip install rosbags")


def _latched_qos() -> Any:
    """Return the QoS without which a player's tf_static would not reach its listeners."""
    from rosbags import interfaces

    unset = interfaces.QosTime(0, 0)
    return interfaces.Qos(
        history=interfaces.QosHistory.KEEP_LAST,
        depth=10,
        reliability=interfaces.QosReliability.RELIABLE,
        durability=interfaces.QosDurability.TRANSIENT_LOCAL,
        deadline=unset,
        lifespan=unset,
        liveliness=interfaces.QosLiveliness.AUTOMATIC,
        liveliness_lease_duration=unset,
        avoid_ros_namespace_conventions=False,
    )


def _mcap_storage() -> type:
    from rosbags.rosbag2.storage_mcap import McapWriter

    class Mcap(McapWriter):
        def flush(self) -> None:
            if self.chunk.bio.tell():
                self.close_chunk()
            self.bio.flush()

    return Mcap


def _sqlite_storage() -> type:
    from rosbags.rosbag2.storage_sqlite3 import Sqlite3Writer

    class Sqlite(Sqlite3Writer):
        def __init__(self, path: Path, compression: object) -> None:
            # The base class opens a URI, in which a `?`, `#` or `%` would name another file.
            self.path = path / f"{path.name}.db3"
            self.conn = sqlite3.connect(self.path, check_same_thread=False)
            # As rosbag2 sets them, so that the control loop never waits for the disk.
            self.conn.executescript("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF;")
            self.conn.executescript(self.SQLITE_SCHEMA)
            self.cursor = self.conn.cursor()

        def flush(self) -> None:
            self.conn.commit()

    return Sqlite


@contextmanager
def recording(path: Path, time_s: Callable[[], float]) -> Iterator[MessageCallback]:
    """Open a bag, and yield the callback that writes to it. `time_s` gives the receive times."""
    require_rosbags()
    from rosbags.rosbag2 import StoragePlugin, Writer
    from rosbags.typesys import Stores, get_typestore

    types = get_typestore(Stores.ROS2_JAZZY)
    humble = os.environ.get("ROS_DISTRO") == "humble"  # Its rosbag2 comes with no MCAP plug-in.
    plugin = StoragePlugin.SQLITE3 if humble else StoragePlugin.MCAP
    writer = Writer(path, version=_BAG_VERSION, storage_plugin=plugin)
    writer.STORAGE_PLUGINS = {plugin: _sqlite_storage() if humble else _mcap_storage()}
    connections = {}
    flushed_s = time.monotonic()

    def write(topic: str, message: Any) -> None:
        nonlocal flushed_s
        kind = type_name(type(message))
        if (topic, kind) not in connections:
            offered = [_latched_qos()] if topic.endswith("tf_static") else []
            connections[topic, kind] = writer.add_connection(
                topic, kind, typestore=types, offered_qos_profiles=offered
            )
        writer.write(connections[topic, kind], round(time_s() * 1e9), serialize_message(message))
        if time.monotonic() - flushed_s > _FLUSH_S:
            storage: Any = writer.storage
            storage.flush()
            flushed_s = time.monotonic()

    writer.open()
    logger.info(f"Recording to {path}")
    try:
        yield write
    finally:
        writer.close()  # Also after an error, which is when a bag is wanted most.
