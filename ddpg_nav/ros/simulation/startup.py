"""Chooses a simulator to run behind ROS topics, and starts it with all that it needs."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from rclpy.node import Node

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.env.opening import EnvConfig, EnvFactory, MakeEnv
from ddpg_nav.ros.gazebo.installed import Gazebo, classic_gazebo, modern_gazebo
from ddpg_nav.ros.gazebo.modern import FIRST_SCAN_S, PHYSICS_STEP_S, GazeboServer
from ddpg_nav.ros.gazebo.storeys import StoreyControl
from ddpg_nav.ros.gazebo.upper_robots import GroundStepper, UpperStepper
from ddpg_nav.ros.isolation import checked_namespace, claim, local_environment, simulation_namespace
from ddpg_nav.ros.node import open_plain_node
from ddpg_nav.ros.rviz import TF_IN_NAMESPACE, open_rviz, warn_if_no_display
from ddpg_nav.ros.simulation.builtin_node import BuiltinControl
from ddpg_nav.ros.simulation.environment import open_supervised
from ddpg_nav.ros.simulation.handle import SimulatorHandle
from ddpg_nav.ros.simulation.lockstep import Lockstep
from ddpg_nav.ros.simulation.remote import RemoteSimulator, Stepper
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.log import logger

_MOST_ROBOTS = 8  # Unless `ros.robots` asks for more, which make no more steps a second.


def simulator_factory(settings: Settings, node: Node | None = None) -> EnvFactory:
    """Return the backend of a simulator that we start. With no `node`, it makes its own."""
    checked_namespace(settings.namespace)
    sim, gazebo = _choose(settings.sim)
    if gazebo is None:
        if settings.gui:
            logger.warning(
                "gui has no effect: the built-in simulator has no window. Use rviz:=true."
            )
        return EnvFactory("builtin through ROS", sim, partial(_open, node, sim, None))
    _check_period(settings)
    if settings.gui:
        warn_if_no_display("Gazebo's window")
    name = "Gazebo Classic" if sim == "classic" else "Gazebo"
    return EnvFactory(name, sim, partial(_open, node, sim, gazebo))


def _check_period(settings: Settings) -> None:
    steps = settings.action.period_s / PHYSICS_STEP_S
    if not math.isclose(steps, round(steps)):
        raise UserError(f"In Gazebo, action.period_s must be a multiple of {PHYSICS_STEP_S} s.")


def _choose(sim: str) -> tuple[str, Gazebo | None]:
    """Return what `sim` comes to on this machine, and its Gazebo unless it is the built-in one."""
    if sim == "builtin":
        return sim, None
    found = {"gazebo": modern_gazebo(), "classic": classic_gazebo()}
    usable = [name for name, gazebo in found.items() if not gazebo.missing]
    if sim == "auto" and not usable:
        reasons = ", and ".join(gazebo.missing for gazebo in found.values())
        logger.info(f"Using sim:=builtin, because {reasons}.")
        return "builtin", None
    if sim == "auto":
        sim = usable[0]
        logger.info(f"Using sim:={sim}, because {found[sim].name} is installed.")
    if sim not in usable:
        others = " or ".join([*usable, "builtin"])
        raise UserError(
            f"sim is {sim}, but {found[sim].missing}. See docs/ros.md, or use {others}."
        )
    return sim, found[sim]


def _start_builtin(
    handle: SimulatorHandle, settings: Settings, robot: Robot
) -> list[RemoteSimulator]:
    control = BuiltinControl(handle, settings, robot)
    stepper = Lockstep(handle, control, settings.action.period_s, robot.scan_topics)
    return [RemoteSimulator(handle, stepper, control, settings, robot)]


def _start_modern(
    gazebo: Gazebo, handle: SimulatorHandle, settings: Settings, robot: Robot
) -> list[RemoteSimulator]:
    period_s, above = settings.action.period_s, settings.ros.robots - 1
    server = GazeboServer(handle, settings, robot, gazebo)
    steppers: list[Stepper]
    if above:
        ground = GroundStepper(handle, server, period_s, robot, above)
        steppers = [ground, *(UpperStepper(ground, index) for index in range(above))]
    else:
        steppers = [Lockstep(handle, server, period_s, robot.scan_topics, FIRST_SCAN_S)]
    controls = [StoreyControl(server, storey, robot.lidar.z_m) for storey in range(above + 1)]
    return [
        RemoteSimulator(handle, stepper, control, settings, robot)
        for stepper, control in zip(steppers, controls, strict=True)
    ]


def _start_classic(
    handle: SimulatorHandle, settings: Settings, robot: Robot
) -> list[RemoteSimulator]:
    if len(robot.lidars) > 1 or robot.has_clouds:
        raise UserError(
            f"Gazebo Classic takes one lidar in a plane, and a {robot.name} has more. "
            "Use sim:=gazebo or sim:=builtin."
        )
    from ddpg_nav.ros.gazebo.classic import start_classic

    return [start_classic(handle, settings, robot)]


def _robots_in_each(config: EnvConfig, gazebo: Gazebo | None) -> int:
    """Return how many robots each simulator gets."""
    settings, asked = config.settings, config.settings.ros.robots
    if not (gazebo and gazebo.bindings) or config.robot.has_clouds:
        if asked > 1:
            raise UserError(
                "ros.robots needs modern Gazebo's Python bindings, and a robot with no clouds. "
                "Use ros.instances."
            )
        return 1
    # Whoever watches or records a run sees only its first robot.
    is_watched = settings.gui or settings.rviz or settings.record or settings.ros.real_time_factor
    most = asked or (1 if is_watched else _MOST_ROBOTS)
    return min(most, math.ceil(config.robots / settings.ros.instances))


def _loaded(robot: Robot, load_kg: float) -> Robot:
    """Return the robot with a load, which its motors move with no more force than before."""
    share = robot.mass_kg / (robot.mass_kg + load_kg)
    limits = {key: share * value for key, value in robot if key.endswith(("_mps2", "_radps2"))}
    return robot.model_copy(update=limits | {"mass_kg": robot.mass_kg + load_kg})


@contextmanager
def _open(
    node: Node | None, sim: str, gazebo: Gazebo | None, config: EnvConfig
) -> Iterator[MakeEnv]:
    settings = config.settings.changed({"ros.robots": _robots_in_each(config, gazebo)})
    if gazebo:
        _check_period(settings)  # Again, since a policy brings its own.
    robot = _loaded(config.robot, settings.ros.load_kg)
    name = gazebo.name if gazebo else "The built-in simulator's node"
    described = gazebo.description if gazebo else name
    robots = f" {settings.ros.robots} robots, and" if settings.ros.robots > 1 else ""
    namespace = simulation_namespace(settings.namespace)

    def start(handle: SimulatorHandle, settings: Settings) -> list[RemoteSimulator]:
        logger.info(f"{described} is starting, with{robots} its topics in {handle.namespace}")
        if gazebo is None:
            return _start_builtin(handle, settings, robot)
        if sim == "classic":
            return _start_classic(handle, settings, robot)
        return _start_modern(gazebo, handle, settings, robot)

    with claim(namespace), ExitStack() as stack:
        # A command or a Gymnasium environment is no node to its user, so it keeps its plain log.
        host = node or stack.enter_context(open_plain_node("ddpg_nav", namespace, logs=False))
        if settings.rviz:
            open_rviz(stack, namespace, local_environment(), TF_IN_NAMESPACE)
        config = replace(config, settings=settings)
        yield stack.enter_context(open_supervised(host, namespace, name, start, config))
