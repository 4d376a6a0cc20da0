"""Spins a robot's node for a small part of the processor time that rclpy's executor takes.

For each message, that executor locks every entity of the node, and makes a timer and a task. That
costs more than a scan's own callback. Its experimental `EventsExecutor` costs more still.
"""

import time
from contextlib import suppress
from typing import Any

from rclpy.action import ActionServer
from rclpy.executors import TimeoutException
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.waitable import NumberOfEntities

# No wait set shows that a coroutine can go on, so the executor gets a turn at least this often.
_TURN_EVERY_S = 0.2
# An action's goal is accepted in one round of callbacks, and begun in the next.
_ROUNDS = 2


class Spinner:
    """Calls a node's subscriptions itself, and leaves its timers and services to its executor."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._turn_due_s = 0.0

    def spin_once(self, timeout_s: float) -> None:
        """Wait at most this long for anything to come, and then call back for all that has."""
        subscriptions = list(self._node.subscriptions)
        wait_set = self._wait_set(subscriptions)
        wait_set.wait(round(max(timeout_s, 0.0) * 1e9))
        ready = wait_set.get_ready_entities("subscription")
        for subscription in subscriptions:
            if subscription.handle.pointer in ready:
                _take(subscription)
        if any(map(wait_set.get_ready_entities, ("service", "client", "timer"))):
            self._run_executor(_ROUNDS)
        elif time.monotonic() > self._turn_due_s:
            self._run_executor(1)

    def _wait_set(self, subscriptions: list[Any]) -> Any:
        node = self._node
        timers, clients, services = list(node.timers), list(node.clients), list(node.services)
        servers = [each for each in node.waitables if isinstance(each, ActionServer)]
        counts = NumberOfEntities(len(subscriptions), 0, len(timers), len(clients), len(services))
        for server in servers:
            counts += server.get_num_entities()
        wait_set = rclpy_implementation.WaitSet(
            counts.num_subscriptions,
            counts.num_guard_conditions,
            counts.num_timers,
            counts.num_clients,
            counts.num_services,
            counts.num_events,
            node.context.handle,
        )
        for subscription in subscriptions:
            wait_set.add_subscription(subscription.handle)
        for timer in timers:
            wait_set.add_timer(timer.handle)
        for client in clients:
            wait_set.add_client(client.handle)
        for service in services:
            wait_set.add_service(service.handle)
        for server in servers:
            server.add_to_wait_set(wait_set)
        return wait_set

    def _run_executor(self, rounds: int) -> None:
        self._turn_due_s = time.monotonic() + _TURN_EVERY_S
        for _ in range(rounds):
            with suppress(TimeoutException):  # It ends each round.
                while True:
                    task, _, _ = self._node.executor.wait_for_ready_callbacks(timeout_sec=0)
                    task()
                    if error := task.exception():
                        raise error


def _take(subscription: Any) -> None:
    with subscription.handle:
        taken = subscription.handle.take_message(subscription.msg_type, subscription.raw)
    if taken:
        subscription.callback(taken[0])
