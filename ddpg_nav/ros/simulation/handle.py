"""A handle on one simulator's processes, files, topics and services, which end together."""

import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from rclpy.node import Node

from ddpg_nav.ros.graph import spin_until
from ddpg_nav.ros.processes import ChildProcess
from ddpg_nav.util.errors import RunError

REPLY_S = 5.0  # A request with no reply by then is taken as lost.


class SimulatorError(RunError):
    """A simulator went wrong in a way that starting it again may cure."""


class FrozenError(SimulatorError):
    """A simulator that has just started takes requests, but its clock does not follow them.

    Gazebo's Sensors system can deadlock around its first scan; see `modern.FIRST_SCAN_S`.
    """


class SimulatorHandle:
    """Owns all that belongs to one simulator, and waits for its messages by spinning the node.

    Topics and services are named within `namespace`, unless they start with a slash.
    """

    def __init__(self, node: Node, namespace: str, name: str, timeout_s: float) -> None:
        self.node = node
        self.namespace = namespace
        self.name = name  # As messages call the simulator.
        self.timeout_s = timeout_s
        self.stack = ExitStack()
        self.folder = Path(
            self.stack.enter_context(tempfile.TemporaryDirectory(prefix="ddpg_nav_"))
        )
        self._needed: list[ChildProcess] = []

    def start(
        self,
        name: str,
        command: Sequence[str],
        environment: Mapping[str, str],
        needed: bool = True,
        signal: str = "TERM",
    ) -> ChildProcess:
        """Start a process. Unless `needed` is false, its end is a failure of the simulator."""
        child = self.stack.enter_context(closing(ChildProcess(name, command, environment, signal)))
        if needed:
            self._needed.append(child)
        return child

    def full_name(self, name: str) -> str:
        """Return the absolute name of a topic or service."""
        return name if name.startswith("/") else f"{self.namespace}/{name}"

    def publisher(self, kind: Any, topic: str) -> Any:
        """Return a publisher that lasts until `close`."""
        publisher = self.node.create_publisher(kind, self.full_name(topic), 10)
        self.stack.callback(self.node.destroy_publisher, publisher)
        return publisher

    def subscribe(self, kind: Any, topic: str, callback: Callable[[Any], None], qos: Any) -> None:
        """Subscribe to a topic until `close`."""
        subscription = self.node.create_subscription(kind, self.full_name(topic), callback, qos)
        self.stack.callback(self.node.destroy_subscription, subscription)

    def client(self, kind: Any, service: str) -> Any:
        """Return a service client that lasts until `close`."""
        client = self.node.create_client(kind, self.full_name(service))
        self.stack.callback(self.node.destroy_client, client)
        return client

    def check(self) -> None:
        """Raise SimulatorError if a needed process has ended."""
        for child in self._needed:
            if child.has_stopped:
                raise SimulatorError(
                    f"{child.name} has stopped. Its last output: {child.last_output()}"
                )

    def wait(self, done: Callable[[], object], limit_s: float) -> bool:
        """Spin the node until `done` is true, and return whether that came within `limit_s`."""

        def is_done() -> bool:
            if not (found := bool(done())):
                self.check()
            return found

        return spin_until(self.node, is_done, limit_s)

    def spin_for(self, duration_s: float) -> None:
        """Spin the node for a fixed time."""
        self.wait(lambda: False, duration_s)

    def wait_for(
        self, missing: Callable[[], list[str]], retry: Callable[[], object], retry_s: float
    ) -> None:
        """Spin until `missing` names no topic, with a `retry` every `retry_s`, or time out."""
        deadline = time.monotonic() + self.timeout_s
        while not self.wait(lambda: not missing(), retry_s):
            if time.monotonic() > deadline:
                raise self.timeout_error(*missing())
            retry()

    def reply_to(self, client: Any, future: Any, limit_s: float = REPLY_S) -> Any:
        """Return the reply to a pending request, or None if it does not come in time."""
        if self.wait(future.done, limit_s):
            return future.result()
        client.remove_pending_request(future)
        return None

    def call(self, client: Any, request: Any, limit_s: float = REPLY_S) -> Any:
        """Call a service, and return its reply, or None if that does not come in time."""
        return self.reply_to(client, client.call_async(request), limit_s)

    def timeout_error(self, *missing: str) -> SimulatorError:
        """Return the error for a simulator that has not sent these things in time."""
        return SimulatorError(
            f"{self.name} sent no {' or '.join(missing)} for {self.timeout_s:g} s "
            "(ros.timeout_s). See 'When Gazebo is silent' in docs/ros.md."
        )

    def close(self) -> None:
        """End the processes, and remove the files, topics and clients."""
        for child in self._needed:
            child.stop()  # All at once, since each may take two seconds.
        self.stack.close()
