"""A robot drives again after its odometry has jumped, wherever that put the last scan."""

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
