"""The one place that picks a backend. It imports only the one that it picks."""

from enum import Flag, auto
from typing import Any

from ddpg_nav.config.settings import Settings
from ddpg_nav.env.opening import EnvFactory
from ddpg_nav.util.errors import require_ros


class Kind(Flag):
    """The kinds of backend, and then groups of them."""

    BUILTIN = auto()  # In this process, with no ROS.
    BUILTIN_NODE = auto()
    GAZEBO = auto()
    ATTACHED = auto()  # Episodes in a simulator that was already running.
    ROBOT = auto()  # Or a running simulator that is driven like one.
    SERVER = auto()  # Trials that another action server drives, which need no backend of ours.

    STARTED_WITH_ROS = BUILTIN_NODE | GAZEBO
    ROS_SIMULATORS = STARTED_WITH_ROS | ATTACHED
    ROS = ROS_SIMULATORS | ROBOT | SERVER


def backend_kind(settings: Settings, *, over_ros: bool) -> Kind:
    """Return the kind of backend that the settings ask for, or the two that `auto` may come to.

    The built-in simulator runs in this process, unless it is `over_ros` or a bag is recorded.
    """
    if settings.on_running_topics:
        if settings.mode == "eval" and settings.trial.server:
            return Kind.SERVER
        return Kind.ATTACHED if settings.attach and _names_a_fixed_world(settings) else Kind.ROBOT
    if settings.sim == "auto" and over_ros:  # Only the node looks for a Gazebo unasked.
        return Kind.STARTED_WITH_ROS
    if settings.sim not in ("auto", "builtin"):
        return Kind.GAZEBO
    return Kind.BUILTIN_NODE if over_ros or settings.record else Kind.BUILTIN


def choose_backend(settings: Settings, node: Any = None, *, over_ros: bool = False) -> EnvFactory:
    """Return the factory of the backend that the settings ask for.

    `node` is the program's rclpy node, if it has one; `real` and `attach` need it.
    """
    kind = backend_kind(settings, over_ros=over_ros or node is not None)
    if kind == Kind.BUILTIN:
        from ddpg_nav.sim.backend import BUILTIN

        return BUILTIN
    if kind == Kind.ATTACHED:
        from ddpg_nav.ros.simulation.attached import attached_factory

        return attached_factory(node, settings)
    if settings.on_running_topics:
        from ddpg_nav.ros.robot.driving import robot_factory

        return robot_factory(node, settings)
    require_ros()
    from ddpg_nav.ros.isolation import import_rclpy_for_this_host

    import_rclpy_for_this_host()
    from ddpg_nav.ros.simulation.startup import simulator_factory

    if kind == Kind.BUILTIN_NODE:
        settings = settings.changed({"sim": "builtin"})
    return simulator_factory(settings, node)


def _names_a_fixed_world(settings: Settings) -> bool:
    """Without its world's file, a running simulator can only be driven like a real robot."""
    from ddpg_nav.worlds.catalogue import FAMILIES

    return not set(settings.world) <= set(FAMILIES)
