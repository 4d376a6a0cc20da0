"""Builds environments on supervised simulators, and shows the first robot to RViz and a bag."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from rclpy.node import Node

from ddpg_nav.env.opening import EnvConfig, MakeEnv
from ddpg_nav.ros import messages
from ddpg_nav.ros.journal import RosJournal
from ddpg_nav.ros.recorder import MessageCallback, ignore_message, recording
from ddpg_nav.ros.rviz import PeopleMarkers
from ddpg_nav.ros.simulation.remote import RemoteSimulator
from ddpg_nav.ros.simulation.supervisor import Start, Supervisor
from ddpg_nav.ros.transforms import SimulatedFrames
from ddpg_nav.sim.backend import make_sim_env


class _FirstRobot:
    """Passes the first robot's steps on to a bag, to TF and to RViz."""

    def __init__(self, node: Node, namespace: str, config: EnvConfig) -> None:
        self.on_message: MessageCallback = ignore_message
        self.time_s = 0.0  # The bag's time: simulated, but it goes on rising after a restart.
        self._offset_s = 0.0  # The bag's time minus the simulator's.
        self._namespace, self._period_s = namespace, config.settings.action.period_s
        self._scan_topics = config.robot.scan_topics
        has_tf = config.settings.attach  # A simulator that someone else started has its own.
        self._frames = None if has_tf else SimulatedFrames(node, f"{namespace}/tf", config.robot)
        self._markers = PeopleMarkers(node, f"{namespace}/people")

    def on_step(self, simulator: RemoteSimulator) -> None:
        step = simulator.last_step
        stamp_s = messages.stamp_s(step.odometry)
        if stamp_s + self._offset_s < self.time_s:
            self._offset_s = self.time_s + self._period_s - stamp_s
        end_s = stamp_s + self._offset_s
        self.time_s = max(self.time_s, end_s - self._period_s)
        self.on_message(f"{self._namespace}/cmd_vel", messages.to_twist(simulator.command))
        self.time_s = end_s
        self.on_message(f"{self._namespace}/odom", step.odometry)
        for topic, scan in zip(self._scan_topics, step.scans, strict=True):
            self.on_message(f"{self._namespace}/{topic}", scan)
        if self._frames:
            self._frames.update(step.odometry)
        people, frame = simulator.people.at(simulator.people_time_s), step.odometry.header.frame_id
        self._markers.show(people, simulator.pose, step.odometry_pose, frame)


@contextmanager
def open_supervised(
    node: Node, namespace: str, name: str, start: Start, config: EnvConfig
) -> Iterator[MakeEnv]:
    """Start a Supervisor's simulators, and yield their `make_env`."""
    with ExitStack() as stack:
        stack.callback(_destroy_all_but, node, {*node.publishers, *node.timers})
        first = _FirstRobot(node, namespace, config)
        supervisor = Supervisor(node, namespace, name, start, config)
        stack.enter_context(closing(supervisor)).connect()
        supervisor.simulators[0].on_step = first.on_step
        if config.settings.record:
            first.on_message = stack.enter_context(recording(config.bag, lambda: first.time_s))
        frame = supervisor.simulators[0].last_step.odometry.header.frame_id
        journal = RosJournal(
            node, namespace, frame, config.settings, config.robot, first.on_message
        )
        yield lambda split, count, seed: make_sim_env(config, supervisor, split, seed, journal)


def _destroy_all_but(node: Node, kept: set[object]) -> None:
    """Remove the publishers and timers that a run has added, since its node may outlive it."""
    for publisher in set(node.publishers) - kept:
        node.destroy_publisher(publisher)
    for timer in set(node.timers) - kept:
        node.destroy_timer(timer)
