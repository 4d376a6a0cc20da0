"""Builds environments on supervised simulators, and shows the first robot to RViz and a bag."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from rclpy.node import Node

from ddpg_nav.config.robot import SCAN_TOPICS
from ddpg_nav.env.opening import EnvConfig, MakeEnv
from ddpg_nav.ros import messages
from ddpg_nav.ros.journal import RosJournal
from ddpg_nav.ros.people_markers import TOPIC, PeopleMarkers
from ddpg_nav.ros.recorder import MessageCallback, ignore_message, recording
from ddpg_nav.ros.simulation.remote import RemoteSimulator, StepMessages
from ddpg_nav.ros.simulation.supervisor import Supervisor
from ddpg_nav.ros.transforms import SimulatedFrames
from ddpg_nav.sim.backend import make_sim_env
from ddpg_nav.util.arrays import Array


class _StepRecorder:
    """Passes the first robot's steps on to a bag and to TF."""

    def __init__(self, namespace: str, period_s: float, frames: SimulatedFrames | None) -> None:
        self.on_message: MessageCallback = ignore_message
        self.time_s = 0.0  # The bag's time: simulated, but it goes on rising after a restart.
        self._offset_s = 0.0  # The bag's time minus the simulator's.
        self._namespace = namespace
        self._period_s = period_s
        self._frames = frames

    def on_step(self, command: Array, step: StepMessages) -> None:
        stamp_s = messages.stamp_s(step.odometry)
        if stamp_s + self._offset_s < self.time_s:
            self._offset_s = self.time_s + self._period_s - stamp_s
        end_s = stamp_s + self._offset_s
        self.time_s = max(self.time_s, end_s - self._period_s)
        self.on_message(f"{self._namespace}/cmd_vel", messages.to_twist(command))
        self.time_s = end_s
        self.on_message(f"{self._namespace}/odom", step.odometry)
        for topic, scan in zip(SCAN_TOPICS, step.scans, strict=False):
            self.on_message(f"{self._namespace}/{topic}", scan)
        if self._frames:
            self._frames.update(step.odometry)


@contextmanager
def open_supervised(
    node: Node, namespace: str, launch: Callable[[int], list[RemoteSimulator]], config: EnvConfig
) -> Iterator[MakeEnv]:
    """Start `ros.instances` simulators with `launch(index)`, and yield their `make_env`."""
    settings, robot = config.settings, config.robot
    with ExitStack() as stack:
        stack.callback(_destroy_all_but, node, {*node.publishers, *node.timers})
        # A simulator that someone else started has its own TF.
        frames = None if settings.attach else SimulatedFrames(node, f"{namespace}/tf", robot)
        recorder = _StepRecorder(namespace, settings.action.period_s, frames)
        markers = PeopleMarkers(node, f"{namespace}/{TOPIC}")

        def on_step(command: Array, step: StepMessages) -> None:
            recorder.on_step(command, step)
            first = supervisor.simulators[0]
            people = first.people.at(first.people_time_s)
            markers.show(people, first.pose, step.readings.pose[0], step.odometry.header.frame_id)

        supervisor = Supervisor(launch, settings.ros.instances, on_step, config.should_stop)
        stack.enter_context(closing(supervisor)).connect()
        if settings.record:
            recorder.on_message = stack.enter_context(
                recording(config.bag, lambda: recorder.time_s)
            )
        frame = supervisor.simulators[0].last_step.odometry.header.frame_id
        journal = RosJournal(node, namespace, frame, settings, robot, recorder.on_message)
        yield lambda split, count, seed: make_sim_env(config, supervisor, split, seed, journal)


def _destroy_all_but(node: Node, kept: set[object]) -> None:
    """Remove the publishers and timers that a run has added, since its node may outlive it."""
    for publisher in set(node.publishers) - kept:
        node.destroy_publisher(publisher)
    for timer in set(node.timers) - kept:
        node.destroy_timer(timer)
