"""A robot drives again after a safety stop, whatever that left in its memory or its guard's."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import scene_of
from stand_in import FastLink, env_over

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import load_settings
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.robot.goals import fixed_goal
from ddpg_nav.sim.stand_in import StandIn
from ddpg_nav.util.frames import from_local

WALLS = [(2.5, 0), (-2.5, 0), (0, 2.5), (0, -2.5)]
CORRIDOR = [(0, 2, 0, 8, 0.1), (0, -2, 0, 8, 0.1)]


@pytest.mark.parametrize("jump_m", [1.95, -1.9])
def test_a_jump_that_puts_a_wall_through_the_body_does_not_hold_it(jump_m):
    robot, settings = load_robot("waffle_pi"), load_settings("", {"mode": "eval"})
    stand_in = StandIn(robot, "", scene_of(CORRIDOR), (0, 0, 0))
    link, pending = FastLink(stand_in, robot, settings), {}

    def on_tick():
        for when_s in [when_s for when_s in pending if link.now_s() >= when_s]:
            pending.pop(when_s)()
        return False

    def send():
        goal_queue.offer(fixed_goal("a person", *stand_in.in_odometry((1.0, 0))))

    def jump():
        pose = stand_in.odometry
        stand_in.odometry = np.append(from_local(pose, np.array([0, jump_m])), pose[2])

    env, goal_queue, _ = env_over(link, "waffle_pi", settings, on_tick)
    now_s = link.now_s()
    pending |= {now_s: send, now_s + 2.05: jump, now_s + 5: send}
    results = play_episodes(read_policy("waffle_pi").actor, env, 2)
    assert [result.outcome for result in results] == [Outcome.DROPPED, Outcome.ARRIVAL]
    assert results[1].time_s < 6  # It drives straight there.


@pytest.mark.parametrize("side", [1, -1])
def test_a_return_that_the_guard_remembers_behind_the_robot_does_not_hold_it(side):
    """The far walls are out of range, so the guard cannot tell that the return has gone."""
    robot, settings = load_robot("waffle_pi"), load_settings("", {"mode": "eval"})
    room = [(x, y, 0, 5 - 1.96 * abs(x), 5 - 1.96 * abs(y)) for x, y in WALLS]
    stand_in = StandIn(robot, "", scene_of(room), (0, 0, np.arctan2(1, side)))
    link, step, sent, stopped_s = FastLink(stand_in, robot, settings), stand_in.step, [], []

    def touched_at_a_rear_corner():
        odometry, scan = step()
        if scan and not stopped_s and stand_in.travelled_m > 0.3:
            scan = replace(scan, ranges=np.where(abs(np.arange(360) - 135) < 4, 0.19, scan.ranges))
        return odometry, scan

    def on_tick():
        if goal_queue.is_suspended:
            stopped_s.append(link.now_s())
        if not sent or (len(sent) == 1 and stopped_s and link.now_s() > stopped_s[0] + 2):
            sent.append(stand_in.in_odometry((-side, -1) if sent else (side, 1)))
            goal_queue.offer(
                fixed_goal("a person", *sent[-1], stand_in.odometry[2] - stand_in.true_pose[2])
            )
        return False

    stand_in.step = touched_at_a_rear_corner
    env, goal_queue, _ = env_over(link, "waffle_pi", settings, on_tick)
    results = play_episodes(read_policy("waffle_pi").actor, env, 2)
    assert [result.outcome for result in results] == [Outcome.COLLISION, Outcome.ARRIVAL]
    assert results[1].time_s < 20  # It sets off at once.
