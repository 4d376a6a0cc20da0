"""`ddpg-nav guard`."""

from ddpg_nav.cli import options
from ddpg_nav.cli.running import robot_node


def guard(
    robot: options.Robot = None,
    max_speed: options.MaxSpeed = None,
    config: options.Config = "",
    assignments: options.Assignments = None,
) -> None:
    """Run the guard alone, on the robot, for a policy that runs on another machine."""
    settings = options.settings_from(config, assignments, robot=robot, max_speed=max_speed)
    with robot_node("ddpg_nav_guard", settings) as (node, settings):
        from ddpg_nav.ros.guard_node import run_alone

        run_alone(node, settings)
