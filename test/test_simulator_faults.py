"""Simulators that lose requests, lie, rewind and crash. Faults are put into the real ones."""

import os
import time
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import layout_of
from scenes import scene_of
from simulators import GAZEBOS, env, opened, programs

from ddpg_nav.agent.replay import Replay
from ddpg_nav.config.settings import NO_FAULTS, AgentSettings, load_settings
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.perception.scan import scan_from
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.ros.gazebo.services import CommandLine
from ddpg_nav.ros.simulation.real_time_factor import RealTimeFactorControl, described
from ddpg_nav.sim.simulator import BuiltinSimulator
from ddpg_nav.training.learner import Learner
from ddpg_nav.util.errors import RunError

PILLAR = scene_of(circles=[(1, 0, 0.3)])
ROOM = scene_of([(1, 0, 0, 0.1, 4), (0, 1.5, 0, 4, 0.1)])
AHEAD = np.array([[0.1, 0.0]])


def inject_faults(monkeypatch, owner, method, instead):
    """`instead` maps a call's number to what happens in its place, given the real call."""
    real, calls = getattr(owner, method), []

    def call(*arguments):
        calls.append(arguments)
        return instead.get(len(calls), lambda go: go())(lambda: real(*arguments))

    monkeypatch.setattr(owner, method, call)
    return calls


def test_no_return_is_summed_across_a_broken_step():
    replay = Replay(1, AgentSettings(n_step=4, gamma=0.5, batch_size=200))
    no = np.zeros(2, bool)
    for step in range(4):
        here, broken = np.array([[step], [10 + step]]), np.array([step == 2, False])
        replay.add(here, np.zeros((2, 2)), np.ones(2), here + 1, no, broken, broken)
    batch = replay.sample(np.random.default_rng(0))
    found = {
        (first.item(), later.item(), total.item(), discount.item())
        for first, _, total, later, discount in zip(*batch[:5], strict=True)
    }
    first_robots = {(0, 2, 1.5, 0.25), (1, 2, 1, 0.5), (3, 4, 1, 0.5)}
    assert {row for row in found if row[0] < 10} == first_robots
    assert (10, 14, 1.875, 0.0625) in found


@pytest.mark.ros
def test_in_a_thousand_resets_one_unanswered_and_one_idle_store_nothing_false(burger, monkeypatch):
    brief = {"episode.max_steps": 1, "episode.max_goal_m": 1.2, "action.period_s": 0.02}

    def replay_from(simulator):
        learner = Learner(load_settings(), burger)
        task = env(simulator, "stage2", burger, **brief)
        experience = learner.experience(task)
        for _ in range(1000):
            next(experience)
        return learner.replay.state_dict()

    with opened("builtin", burger, **brief) as simulator:
        faults = {300: lambda go: False, 700: lambda go: True}
        calls = inject_faults(monkeypatch, simulator.simulators[0].control, "teleport", faults)
        stored = replay_from(simulator)
    assert len(calls) == 1002
    true = replay_from(BuiltinSimulator(burger, NO_FAULTS, 0.02, 1))
    for column in ("observation", "next_observation", "reward"):
        np.testing.assert_allclose(stored[column], true[column], atol=1e-3)


@pytest.mark.ros
def test_a_crash_in_training_drops_the_episode_and_stores_no_step_across_it(burger):
    learner = Learner(load_settings(), burger)
    with opened("builtin", burger) as simulator:
        experience = learner.experience(env(simulator, "stage1", burger))
        rows = [each.as_row() for _ in range(3) for each in next(experience)]
        programs("builtin_node")[-1].kill()
        rows += [each.as_row() for _ in range(4) for each in next(experience)]
    assert [row["outcome"] for row in rows] == ["dropped"]
    assert learner.replay.state_dict()["successor"].tolist() == [1, 2, -1, 4, 5, -1]


@pytest.mark.parametrize("sim", GAZEBOS)
def test_an_evaluation_loses_no_episode_to_a_crash_or_a_rewound_clock(burger, sim, capfd):
    def rewind():
        remote = simulator.simulators[0]
        if sim == "gazebo":
            tool = CommandLine(os.environ | {"GZ_PARTITION": remote.control.server.partition})
            assert tool.request("ddpg_nav", "control", {"pause": True, "reset": {"all": True}}, 10)
        else:
            from std_srvs.srv import Empty

            client = remote.handle.client(Empty, "reset_simulation")
            assert remote.handle.wait(client.service_is_ready, 30)
            assert remote.handle.call(client, Empty.Request(), 30)

    looks = []  # What had been logged since the look before.

    def watch():
        looks.append(capfd.readouterr().err)
        if len(looks) == 5:
            programs("world.sdf")[-1].kill()
        # Jetty now and then crashes in a reset, before its clock shows it. It is then reset again.
        elif len(looks) in (10, 15, 20) and "The clock of" not in "".join(looks):
            rewind()

    with opened(sim, burger) as simulator:
        task = env(
            simulator, "stage1", burger, **{"episode.max_goal_m": 1.3}, **layout_of("burger")
        )
        results = play_episodes(read_policy("burger").actor, task, 2, on_step=watch)
    assert [(result.number, result.outcome) for result in results] == [
        (0, Outcome.ARRIVAL),
        (1, Outcome.ARRIVAL),
    ]
    assert all(result.path_m > 0.75 for result in results)  # Each was played from its start.
    told = "".join(looks)
    assert "has stopped" in told
    assert "\x1b" not in told  # Gazebo colours its output.
    assert "The clock of" in told


@pytest.mark.ros
def test_it_connects_though_its_first_step_was_accepted_and_never_run(burger, monkeypatch):
    from ddpg_nav.ros.simulation.builtin_node import BuiltinControl

    step, calls = BuiltinControl.step, []
    monkeypatch.setattr(
        BuiltinControl, "step", lambda self: calls.append(1) or len(calls) == 1 or step(self)
    )
    with opened("builtin", burger, **{"ros.timeout_s": 40}) as simulator:
        simulator.place(0, PILLAR, np.zeros(3), 0.0, 0)
        assert simulator.readings().scan.stamp == pytest.approx(0.2 * (len(calls) - 1))


def freeze_starts(monkeypatch, numbers):
    """These Gazebos, counted from 0 as they connect, accept every step and run none."""
    from ddpg_nav.ros.gazebo.modern import GazeboServer

    step, started, skipped_s = GazeboServer.step, [], []

    def maybe_step(control):
        if control not in started:
            started.append(control)
        frozen = started.index(control) in numbers
        if frozen:  # Spare the test the whole of ros.timeout_s.
            skipped_s.append(20)
        return frozen or step(control)

    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + sum(skipped_s))
    monkeypatch.setattr("ddpg_nav.ros.simulation.lockstep.time", clock)
    monkeypatch.setattr(GazeboServer, "step", maybe_step)
    return started


@pytest.mark.gazebo
def test_a_gazebo_that_freezes_as_it_starts_is_replaced(burger, monkeypatch, capfd):
    started, before = freeze_starts(monkeypatch, {0}), len(programs("world.sdf"))
    with opened("gazebo", burger) as simulator:
        simulator.place(0, PILLAR, np.zeros(3), 0.0, 0)
        simulator.drive(AHEAD)
        assert simulator.truth()[0][0, 0] > 0.005
        assert simulator.simulators[0].control.server is started[1]
    assert len(programs("world.sdf")) == before
    assert "It is started once more" in capfd.readouterr().err


@pytest.mark.gazebo
def test_a_second_freeze_at_the_start_ends_the_run(burger, monkeypatch):
    started = freeze_starts(monkeypatch, {0, 1})
    with pytest.raises(RunError, match="sent no .*ground_truth for 60 s"):
        opened("gazebo", burger).__enter__()
    assert len(started) == 2


@pytest.mark.gazebo
def test_a_step_is_repeated_if_it_was_lost_but_not_if_only_its_reply_was(burger, monkeypatch):
    with opened("gazebo", burger) as simulator:
        simulator.place(0, PILLAR, np.zeros(3), 0.0, 0)
        faults = {1: lambda go: not go(), 2: lambda go: False}
        calls = inject_faults(monkeypatch, simulator.simulators[0].control.server, "step", faults)
        stamps = [simulator.readings().scan.stamp]
        for _ in range(3):
            simulator.drive(AHEAD)
            stamps.append(simulator.readings().scan.stamp)
    np.testing.assert_allclose(np.diff(stamps), 0.2, atol=1e-6)
    assert len(calls) == 4


@pytest.mark.ros
def test_a_simulator_that_keeps_failing_ends_the_run_with_the_reason(burger, monkeypatch):
    from ddpg_nav.ros.simulation.builtin_node import BuiltinControl

    monkeypatch.setattr("ddpg_nav.ros.simulation.supervisor.MAX_FAILURES", 2)
    monkeypatch.setattr(BuiltinControl, "teleport", lambda *_: True)
    with (
        opened("builtin", burger) as simulator,
        pytest.raises(RunError, match="Giving up after 2 .* did not put the robot at rest at"),
    ):
        simulator.place(0, PILLAR, np.array([0.0, 1.0, 0.0]), 0.0, 0)


@pytest.mark.ros
def test_wrong_sensors_end_a_run_at_once_with_a_diagnosis(burger, monkeypatch):
    with opened("builtin", burger) as simulator:
        control = simulator.simulators[0].control
        teleport = control.teleport
        for shown, diagnosis in ((scene_of(), "sees nothing"), (PILLAR, "world did not load")):
            monkeypatch.setattr(control, "teleport", lambda _, *rest, s=shown: teleport(s, *rest))
            with pytest.raises(RunError, match=diagnosis):
                simulator.place(0, ROOM, np.zeros(3), 0.0, 0)


@pytest.mark.ros
@pytest.mark.parametrize(
    ("reading", "fault"),
    [
        (0.12, "minimum range"),
        (-np.inf, "minimum range"),
        (np.nan, "sees nothing"),
        (0.0, "sees nothing"),
    ],
)
def test_a_lidar_that_reads_one_value_everywhere_is_named(burger, reading, fault):
    from ddpg_nav.ros.simulation.sensor_checks import ScanCheck

    scan = scan_from(burger.lidar, np.full(360, reading))
    assert fault in ScanCheck(burger).compare(scan, ROOM, np.zeros(3), 0.0).fault


@pytest.mark.ros
@pytest.mark.parametrize(
    ("moved", "counted", "fault"),
    [(1, 1.1, ""), (0, 0, "cmd_vel"), (1, 0, "odometry"), (1, 3, "odometry")],
)
def test_a_drive_or_odometry_that_is_far_out_is_named(burger, moved, counted, fault):
    from ddpg_nav.ros.simulation.sensor_checks import MotionCheck

    check, step = MotionCheck(burger, 0.2), np.array([0.02, 0, 0])
    found = "".join(check.fault(AHEAD[0], moved * step, counted * step) or "" for _ in range(60))
    assert fault in found
    assert bool(found) == bool(fault)


def test_classic_is_slowed_until_late_pauses_fit_and_sped_up_when_they_cease():
    speed_control, rng = RealTimeFactorControl(0.2, 0), np.random.default_rng(0)

    def outside(latest_s, steps):
        lengths_s = []
        for late_s in rng.uniform(-latest_s, latest_s, steps):
            lengths_s.append(0.2 + late_s * speed_control.speed)
            speed_control.adjust(lengths_s[-1])
        return int(described(lengths_s, 0.2).partition("; ")[2].split()[0])

    assert outside(0.018, 2000) <= 2
    assert speed_control.speed < 1.2
    assert outside(0.06, 2000) <= 10  # A busy machine needs less than real time.
    assert outside(0.001, 5000) == 0
    assert speed_control.speed > 5


@pytest.mark.gazebo
def test_the_first_step_waits_for_the_scan_of_time_zero(burger, monkeypatch):
    from ddpg_nav.ros.simulation.lockstep import Lockstep

    advance, began_s = Lockstep._advance, []

    def note_wait(stepper):
        began_s.append(("scan" in stepper._newest, time.monotonic()))
        advance(stepper)

    monkeypatch.setattr(Lockstep, "_advance", note_wait)
    started_s = time.monotonic()
    with opened("gazebo", burger):
        had_scan, at_s = began_s[0]
    assert had_scan or at_s - started_s > 5  # Discovery may lose that scan.
