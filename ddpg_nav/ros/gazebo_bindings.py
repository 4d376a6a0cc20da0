"""Modern Gazebo through its Python bindings, whose names carry a version before Jetty."""

import importlib
from typing import Any

from ddpg_nav.ros.gazebo_services import REQUEST_TYPES, Fields


class Bindings:
    def __init__(self, packages: tuple[str, str], partition: str | None = None) -> None:
        """With no `partition` it joins the shell's."""
        transport, self._messages = importlib.import_module(packages[0]), packages[1]
        options = transport.NodeOptions()
        if partition:
            options.partition = partition
        self.node = transport.Node(options)

    def message_type(self, file: str, name: str) -> Any:
        return getattr(importlib.import_module(f"{self._messages}.{file}_pb2"), name)

    def request(self, world: str, service: str, fields: Fields, limit_s: float) -> bool:
        kind = self.message_type(*REQUEST_TYPES[service])
        answered, reply = self.node.request(
            f"/world/{world}/{service}",
            kind(**fields),
            kind,
            self.message_type("boolean", "Boolean"),
            round(1000 * limit_s),
        )
        return bool(answered and reply.data)
