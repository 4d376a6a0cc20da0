"""A node in a ROS context of its own, which leaves signals and the user's own rclpy alone."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from ddpg_nav.common import UserError
from ddpg_nav.ros.isolation import local_discovery


@contextmanager
def open_node(
    name: str, *, local: bool, arguments: list[str] | None = None, **options: Any
) -> Iterator[Node]:
    """Spin it with `node.executor`. `local` keeps its discovery on this host."""
    context = rclpy.Context()
    with local_discovery() if local else nullcontext():
        try:
            rclpy.init(
                args=arguments or [],
                context=context,
                signal_handler_options=SignalHandlerOptions.NO,
            )
        except Exception as error:  # rclpy's own errors for these share no public class.
            raise UserError(
                f"ROS cannot start with {arguments}: {str(error).splitlines()[0]}"
            ) from error
        # Every override is declared, so that a mistyped one is found rather than ignored.
        node = Node(
            name, context=context, automatically_declare_parameters_from_overrides=True, **options
        )
    executor = SingleThreadedExecutor(context=context)
    executor.add_node(node)
    try:
        yield node
    finally:
        executor.shutdown()
        node.destroy_node()
        context.try_shutdown()


def open_plain_node(name: str, namespace: str) -> AbstractContextManager[Node]:
    """On this host, and without parameter services, each of which slows every callback."""
    return open_node(name, local=True, namespace=namespace, start_parameter_services=False)
