"""What a robot does after a contact or a pause, and under a speed limit."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import scene_of
from stand_in import FastLink, env_over

from ddpg_nav.config.robot import Response, load_robot
from ddpg_nav.config.settings import load_settings
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.perception.tracker import track_step
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.robot.goals import fixed_goal
from ddpg_nav.robot.velocity_smoother import VelocitySmoother
from ddpg_nav.sim.stand_in import StandIn
from ddpg_nav.util.errors import StoppedError, UserError
from ddpg_nav.util.kernels import Kernels

ROOM = [(0, 3, 0, 8, 0.1), (0, -3, 0, 8, 0.1), (4, 0, 0, 0.1, 6), (-4, 0, 0, 0.1, 6)]
STICKY = load_robot("burger").model_copy(
    update={"response": Response(dead_band_mps=0.08, dead_band_radps=0.3)}
)


class Drive:
    """A TurtleBot 4 behind its guard, in the middle of a room."""

    def __init__(self, **changes):
        settings = load_settings("", {"mode": "eval"} | changes)
        robot = load_robot("turtlebot4")
        self.stand_in = StandIn(robot, "", scene_of(ROOM), (0, 0, 0))
        self.link = FastLink(self.stand_in, robot, settings)
        self.env, self.goal_queue, self.told = env_over(
            self.link, "turtlebot4", settings, self._on_tick
        )

    def _on_tick(self):
        elapsed_s = self.link.now_s() - self._began_s
        for when in [when for when in self._pending if elapsed_s >= when]:
            self._pending.pop(when)()
        return elapsed_s > self._seconds

    def play(self, seconds, at=None):
        """Returns the results of the goals in this time. `at` maps times to things to do then."""
        self._began_s, self._seconds, self._pending = self.link.now_s(), seconds, dict(at or {})
        results = []
        with pytest.raises(StoppedError):
            play_episodes(read_policy("turtlebot4").actor, self.env, 99, on_result=results.append)
        return results

    def touch(self):
        """Someone steps against the robot's side."""
        x, y, yaw = self.stand_in.true_pose
        leg = (x - 0.2 * np.sin(yaw), y + 0.2 * np.cos(yaw), 0.04)
        self.stand_in._simulator.set_scene(0, scene_of(ROOM, [leg]))

    def step_back(self):
        self.stand_in._simulator.set_scene(0, scene_of(ROOM))

    def bump(self):
        self.link.bumps += 1

    def send(self, place):
        self.goal_queue.offer(fixed_goal("a person", *self.stand_in.in_odometry(place)))


@pytest.mark.parametrize("contact", ["touch", "bump"])
@pytest.mark.parametrize(
    "goals", [{"drive.waypoints": [2, 0, 2, 2, 0, 2]}, {"drive.random_goal_m": 2.5}]
)
@pytest.mark.parametrize("mode", ["eval", "train"])
def test_after_a_contact_it_stands_until_a_person_sends_a_goal(contact, goals, mode):
    drive, travelled_m = Drive(mode=mode, **goals), []
    events = {2: getattr(drive, contact), 4: drive.step_back}
    events[4.5] = lambda: travelled_m.append(drive.stand_in.travelled_m)
    assert [result.outcome for result in drive.play(12, events)] == [Outcome.COLLISION]
    assert drive.stand_in.travelled_m == pytest.approx(travelled_m[0], abs=1e-6)
    assert "it touched something" in " ".join(drive.told)

    drive.send((-1, -1))
    assert drive.play(25)[0].outcome == Outcome.ARRIVAL  # The contact is over, and forgotten.


def test_a_bump_while_it_stands_at_a_waypoint_ends_the_round():
    drive = Drive(**{"drive.waypoints": [0.1, 0, 2, 0]})
    assert [result.outcome for result in drive.play(8, {1.0: drive.bump})] == [Outcome.COLLISION]
    assert drive.stand_in.travelled_m < 0.05


def test_a_drive_is_timed_by_the_clock_and_the_navigator_is_told_of_a_pause():
    times_s, elapsed_s = [], []
    for pause_s in (0, 2.5):
        drive = Drive(**{"drive.gap_s": 5})
        drive.send((2, 0))
        navigator = drive.env.navigator

        def noting(tracker, robots, steps, since_s, *rest):
            elapsed_s.append(since_s)
            track_step(tracker, robots, steps, since_s, *rest)

        navigator.perception._kernels = Kernels({track_step: noting})
        flow = {3: False, 3.5 + pause_s: True} if pause_s else {}
        events = {
            when: lambda drive=drive, flows=flows: setattr(drive.link, "scans_flow", flows)
            for when, flows in flow.items()
        }
        (result,) = drive.play(16, events)
        assert result.outcome == Outcome.ARRIVAL
        times_s.append(result.time_s)
    assert times_s[1] - times_s[0] == pytest.approx(2.5, abs=0.7)
    assert max(elapsed_s) == pytest.approx(2.7, abs=0.4)


@given(st.floats(-1, 1), st.floats(-4, 4), st.floats(0.01, 0.3), st.booleans())
def test_no_limit_is_exceeded_to_get_out_of_the_dead_band(linear, angular, limit_mps, reverses):
    settings = load_settings("", {"action.reverse": reverses, "action.max_angular_radps": 0.31})
    sent = VelocitySmoother(STICKY, settings).next(np.array([linear, angular]), 0.05, limit_mps)
    assert -min(limit_mps, 0.22) * reverses - 1e-9 <= sent[0] <= min(limit_mps, 0.22) + 1e-9
    assert abs(sent[1]) <= 0.31 + 1e-9


def test_a_limit_below_the_dead_band_holds_the_robot_and_says_why():
    smoother = VelocitySmoother(STICKY, load_settings())
    assert smoother.next(np.array([0.05, 0.0]), 0.05, 0.0)[0] == pytest.approx(0.088)
    assert not smoother.next(np.array([0.2, 0.5]), 0.05, 0.05).any()
    assert "cannot move so slowly" in smoother.too_slow(0.05)
    for key in ("max_speed", "action.max_linear_mps"):
        with pytest.raises(UserError, match="0.05 m/s.*cannot move so slowly"):
            VelocitySmoother(STICKY, load_settings("", {key: 0.05}))


def test_a_robot_that_was_carried_forgets_its_surroundings_and_one_that_was_not_keeps_them():
    drive, forgotten = Drive(), []
    navigator = drive.env.navigator
    forget = navigator.forget
    navigator.forget = lambda robots: (forgotten.extend(robots), forget(robots))
    drive.send((1.5, 0))
    drive.play(9)
    forgotten.clear()
    drive.send((-1.5, 0))
    (result,) = drive.play(10, {5: lambda: drive.stand_in.strike("carried")})
    assert (result.outcome, forgotten) == (Outcome.DROPPED, [])
    drive.send((0, 1))
    drive.play(2)
    assert forgotten == [0]
