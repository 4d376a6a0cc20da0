"""A node in a ROS context of its own, which leaves signals and the user's own rclpy alone."""

import logging
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any
from unittest.mock import patch

import rclpy
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.executors import SingleThreadedExecutor

# The module that defines the two classes of callbacks differs between ROS distributions.
from rclpy.node import Node, PublisherEventCallbacks, SubscriptionEventCallbacks
from rclpy.qos import ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions

from ddpg_nav.config.files import flatten, keys_of
from ddpg_nav.config.settings import Settings
from ddpg_nav.ros.isolation import local_discovery, network_discovery, shell_sees_local_nodes
from ddpg_nav.util.errors import RunError, UserError
from ddpg_nav.util.log import logger

_LAST_MESSAGE_S = 0.5  # Time for a fatal error to reach /rosout's listeners before the node goes.


class _RosHandler(logging.Handler):
    """Passes the package's log on to a node's logger, and so to /rosout."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self._logger = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy ties a severity to each line that calls it, so each needs a line of its own.
        if record.levelno >= logging.ERROR:
            self._logger.error(record.getMessage())
        elif record.levelno >= logging.WARNING:
            self._logger.warning(record.getMessage())
        else:
            self._logger.info(record.getMessage())


class _LeanNode(Node):
    """A node without rclpy's default handlers of QoS events, where they have nothing to tell.

    They only log, but the executor goes through two for each topic whenever it waits, in two
    fifths of its time. A reliable subscription keeps them, since it may not match a publisher.
    """

    def create_subscription(
        self, msg_type: Any, topic: str, callback: Any, qos_profile: Any, **options: Any
    ) -> Any:
        if getattr(qos_profile, "reliability", None) == ReliabilityPolicy.BEST_EFFORT:
            options["event_callbacks"] = SubscriptionEventCallbacks(use_default_callbacks=False)
        return super().create_subscription(msg_type, topic, callback, qos_profile, **options)

    def create_publisher(self, *arguments: Any, **options: Any) -> Any:
        options["event_callbacks"] = PublisherEventCallbacks(use_default_callbacks=False)
        return super().create_publisher(*arguments, **options)


@contextmanager
def open_node(
    name: str, *, local: bool, logs: bool = True, arguments: list[str] | None = None, **options: Any
) -> Iterator[Node]:
    """Open a node, to be spun with `node.executor`.

    `local` keeps its discovery on this host, and otherwise it joins the shell's ROS network. With
    `logs`, the package logs through its logger, and so does an error that ends the node.
    """
    context = rclpy.Context()
    with local_discovery() if local else network_discovery():
        if local and "zenoh" in rclpy.get_rmw_implementation_identifier():
            raise UserError(
                "A simulated run cannot be kept to this host on Zenoh, which this program has "
                "already loaded. Start the program with RMW_IMPLEMENTATION unset."
            )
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
        node = _LeanNode(
            name, context=context, automatically_declare_parameters_from_overrides=True, **options
        )
    executor = SingleThreadedExecutor(context=context)
    executor.add_node(node)
    try:
        with patch.object(logger, "handlers", [_RosHandler(node)]) if logs else nullcontext():
            yield node
    except (UserError, RunError, OSError) as error:
        if logs:  # The program still ends with a plain `Error: ...`, which a launch reads.
            node.get_logger().fatal(str(error))
            time.sleep(_LAST_MESSAGE_S)
        raise
    finally:
        executor.shutdown()
        node.destroy_node()
        context.try_shutdown()


def open_plain_node(
    name: str, namespace: str, *, logs: bool = True
) -> AbstractContextManager[Node]:
    """Open a node on this host without parameter services, each of which slows every callback."""
    return open_node(
        name, local=True, logs=logs, namespace=namespace, start_parameter_services=False
    )


def open_stand_in_node(namespace: str) -> AbstractContextManager[Node]:
    """Open a stand-in robot's node, where a node that is started from the same shell will see it.

    That is on this host only, unless the shell has a way of discovery that would then miss it.
    """
    local = shell_sees_local_nodes()
    if not (local or namespace):
        raise UserError(
            "With this shell's discovery the stand-in joins the whole ROS network, where a robot "
            "might take its scans for its own. Give it a namespace."
        )
    if not local:
        logger.warning("With this shell's discovery, other hosts can see the stand-in too.")
    return open_node("robot_base", local=local, namespace=namespace, start_parameter_services=False)


def declare_settings(node: Node, settings: Settings, config: str) -> None:
    """Declare each setting as a read-only parameter, in place of any that ROS was given."""
    values = flatten(settings.model_dump())
    meanings = {key: field.description for key, field in keys_of(Settings).items()}
    values["config"] = config
    meanings["config"] = "A preset or a YAML file of settings."
    for name, value in values.items():
        descriptor = ParameterDescriptor(description=meanings[name], read_only=True)
        typed = [""] if value == [] else value  # ROS has no type for an empty list.
        if node.has_parameter(name):
            node.undeclare_parameter(name)
        node.declare_parameter(name, typed, descriptor, ignore_override=True)
