"""Chooses a simulator to run behind ROS topics, and starts it with all that it needs."""

import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from rclpy.node import Node

from ddpg_nav.common import UserError, say
from ddpg_nav.config.settings import Settings
from ddpg_nav.ros.builtin_control import BuiltinControl
from ddpg_nav.ros.context import open_node
from ddpg_nav.ros.gazebo import GazeboControl
from ddpg_nav.ros.gazebo_bindings import why_unavailable
from ddpg_nav.ros.gazebo_world import PHYSICS_STEP_S
from ddpg_nav.ros.isolation import checked_namespace, local_environment, simulation_namespace
from ddpg_nav.ros.journal import RosJournal
from ddpg_nav.ros.lockstep import Control, LockstepSimulator
from ddpg_nav.ros.messages import ODOM_FRAME
from ddpg_nav.ros.recorder import recording
from ddpg_nav.ros.rviz import open_rviz
from ddpg_nav.training.venue import Booking, Stage, Venue


def ros_venue(settings: Settings, node: Node | None = None) -> Venue:
    """With no `node`, the venue makes its own each time it opens."""
    checked_namespace(settings.namespace)
    missing = why_unavailable()
    if missing and settings.sim == "gazebo":
        raise UserError(f"sim is gazebo, but {missing}. See docs/install.md, or use builtin.")
    if missing and settings.sim == "auto":
        say(f"Using sim:=builtin, because {missing}.")
    if missing or settings.sim == "builtin":
        if settings.gui:
            say("Warning: the built-in simulator has no window. Use rviz:=true to watch.")
        return Venue(
            "builtin through ROS", "builtin", partial(_open, node, False), through_ros=True
        )
    steps = settings.action.period_s / PHYSICS_STEP_S
    if not math.isclose(steps, round(steps)):
        raise UserError(f"In Gazebo, action.period_s must be a multiple of {PHYSICS_STEP_S} s.")
    if settings.gui and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        say("Warning: there is no display, so Gazebo's window cannot open.")
    return Venue("Gazebo", "gazebo", partial(_open, node, True), through_ros=True)


@contextmanager
def _open(node: Node | None, gazebo: bool, booking: Booking) -> Iterator[Stage]:
    settings, robot = booking.settings, booking.robot
    namespace = simulation_namespace(settings.namespace)
    with ExitStack() as stack:
        node = node or stack.enter_context(open_node("ddpg_nav", local=True, namespace=namespace))
        stack.callback(
            _drop_new_topics, node, {*node.publishers, *node.subscriptions, *node.timers}
        )
        control: Control
        if gazebo:
            control = GazeboControl(stack, namespace, settings, robot)
        else:
            control = BuiltinControl(stack, node, namespace, settings, robot)
        say(f"{control.name} is starting, with its topics in {namespace}")
        if settings.rviz:
            open_rviz(stack, namespace, local_environment())
        simulator = LockstepSimulator(node, namespace, control, settings, robot)
        if settings.record:
            simulator.tap = stack.enter_context(recording(booking.bag, lambda: simulator.time_s))
        journal = RosJournal(node, namespace, ODOM_FRAME, settings, robot, simulator.tap)
        yield lambda split, count, seed: booking.navigation(simulator, split, seed, journal)


def _drop_new_topics(node: Node, kept: set[object]) -> None:
    for publisher in set(node.publishers) - kept:
        node.destroy_publisher(publisher)
    for subscription in set(node.subscriptions) - kept:
        node.destroy_subscription(subscription)
    for timer in set(node.timers) - kept:
        node.destroy_timer(timer)
