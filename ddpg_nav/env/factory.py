"""The one place that picks a backend. It imports only the one that it picks."""

from typing import Any

from ddpg_nav.config.settings import Settings
from ddpg_nav.env.opening import EnvFactory
from ddpg_nav.util.errors import require_ros


def choose_backend(settings: Settings, node: Any = None, *, over_ros: bool = False) -> EnvFactory:
    """Return the factory of the backend that the settings ask for.

    `node` is the program's rclpy node, if it has one; `real` and `attach` need it. The built-in
    simulator runs in this process, unless there is a node, a bag to record, or `over_ros` is set.
    """
    if settings.attach and _names_a_fixed_world(settings):
        from ddpg_nav.ros.simulation.attached import attached_factory

        return attached_factory(node, settings)
    if settings.on_running_topics:
        from ddpg_nav.ros.robot.driving import robot_factory

        return robot_factory(node, settings)

    over_ros = over_ros or node is not None
    if settings.sim == "auto" and not over_ros:  # Only the node looks for a Gazebo unasked.
        settings = settings.changed({"sim": "builtin"})
    if settings.sim == "builtin" and not over_ros and not settings.record:
        from ddpg_nav.sim.backend import BUILTIN

        return BUILTIN
    require_ros()
    from ddpg_nav.ros.isolation import import_rclpy_for_this_host

    import_rclpy_for_this_host()
    from ddpg_nav.ros.simulation.startup import simulator_factory

    return simulator_factory(settings, node)


def _names_a_fixed_world(settings: Settings) -> bool:
    """Without its world's file, a running simulator can only be driven like a real robot."""
    from ddpg_nav.worlds.catalogue import FAMILIES

    return not set(settings.world) <= set(FAMILIES)
