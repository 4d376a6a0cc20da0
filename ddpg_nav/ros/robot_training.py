"""Goes on learning on a real robot."""

from collections.abc import Iterator
from contextlib import contextmanager

from rclpy.node import Node

from ddpg_nav.common import UserError, say
from ddpg_nav.config.settings import Settings
from ddpg_nav.ros.driving import Connection
from ddpg_nav.training.train_job import train
from ddpg_nav.training.venue import Booking, Stage, Venue, for_learning

_DEFAULTS = {"noise.bound": 0.3, "ros.validation_episodes": 10}


def train_on_robot(node: Node, settings: Settings, started: float) -> None:
    if settings.drive.guard == "none" or settings.dry_run:
        raise UserError("Learning on a robot needs the guard on, and cannot be a dry run.")
    connection = Connection(node, settings)
    if not settings.resume:
        # With no map there is no path to measure progress along.
        needed = {"reward.progress_along": "line", "mode": "train"}
        settings = connection.with_policy(settings.changed(_DEFAULTS | settings.given() | needed))

    @contextmanager
    def open_robot(booking: Booking) -> Iterator[Stage]:
        if not booking.settings.drive.random_goal_m:
            say("It learns from the goals that you send. drive.random_goal_m lets it draw its own.")
        with connection.driving(
            for_learning(booking.settings), booking.robot, booking.bag, booking.should_stop
        ) as task:
            yield lambda split, count, seed: task

    venue = Venue("robot", "auto", open_robot, through_ros=True, real_time=True)
    train(settings, lambda *_: venue, started, through_ros=True)
