"""`ddpg-nav guard` and `ddpg-nav stand-in`."""

import shlex
from typing import Annotated

from typer import Option

from ddpg_nav.cli import options
from ddpg_nav.cli.running import robot_node
from ddpg_nav.sim.stand_in_faults import FAULTS, parse_faults
from ddpg_nav.util.errors import UserError, require_ros
from ddpg_nav.util.log import logger


def guard(
    robot: options.Robot = None,
    max_speed: options.MaxSpeed = None,
    nav2: options.Nav2 = None,
    config: options.Config = "",
    assignments: options.Assignments = None,
) -> None:
    """Run the guard alone, on the robot, for a policy that runs on another machine."""
    settings = options.settings_from(
        config, assignments, robot=robot, max_speed=max_speed, nav2=nav2
    )
    with robot_node("ddpg_nav_guard", settings) as (node, settings):
        if settings.dry_run:
            raise UserError("The guard drives the base, so it has no dry run. Drop dry_run.")
        from ddpg_nav.ros.robot.guard_node import run_alone

        run_alone(node, settings)


def stand_in(
    world: Annotated[str, Option(metavar="W", help="The world that it stands in.")] = "stage2",
    people: options.People = None,
    make_way: options.MakeWay = None,
    robot: options.Robot = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="Picks its start and faults.")] = 0,
    namespace: Annotated[str, Option(metavar="N", help="For its topics.")] = "stand_in",
    fault: Annotated[
        list[str] | None,
        Option(metavar="NAME[=SIZE]", help=f"Repeatable. One of: {', '.join(FAULTS)}."),
    ] = None,
    after: Annotated[
        float, Option(metavar="M", min=0, help="Metres driven before a mid-drive fault strikes.")
    ] = 0.5,
) -> None:
    """Run a simulated robot with the hardware's faults, to rehearse --real on."""
    faults = parse_faults(fault or [])
    require_ros()
    from ddpg_nav.config.robot import load_robot
    from ddpg_nav.config.settings import Split
    from ddpg_nav.ros.isolation import checked_namespace
    from ddpg_nav.ros.node import open_stand_in_node
    from ddpg_nav.ros.robot.stand_in_node import StandInNode
    from ddpg_nav.sim.stand_in import StandIn
    from ddpg_nav.util.frames import to_local
    from ddpg_nav.worlds.catalogue import worlds_of
    from ddpg_nav.worlds.episodes import Episodes

    profile = load_robot(robot or "")
    settings = options.settings_from("", None, people=people, make_way=make_way)
    worlds = worlds_of(settings.changed({"world": [world]}), profile)
    episode = Episodes(worlds, settings.episode, Split.TEST, seed)[0]
    has_own_trip = bool(episode.name)  # Its people are timed for that.
    made = StandIn(
        profile,
        "",
        episode.floor.scene,
        episode.start,
        seed,
        faults,
        after,
        people=episode.people,
        people_wait=has_own_trip,
    )
    command = ["ddpg-nav", "eval", "--real", "--robot", robot or profile.name]
    command += ["--set", f"namespace={namespace}"]
    if made.map_origin is not None:  # It tells where it is in `map`, so no localiser is needed.
        command += ["--map", world]
    if has_own_trip:
        x, y = to_local(episode.start, episode.route.goal).round(2) + 0.0
        command += ["--set", f"drive.waypoints=[{x:g},{y:g}]"]
    with open_stand_in_node(checked_namespace(namespace)) as node:
        logger.info(f"A {profile.name} stands in {world}. Drive it with: " + shlex.join(command))
        StandInNode(node, made).run(lambda: False)
