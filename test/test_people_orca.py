"""ORCA, by its guarantees and beside RVO2, its authors' library."""

import numpy as np
import pytest

from ddpg_nav.worlds.people.orca import OrcaParameters, Rvo

PARAMETERS = OrcaParameters(0.2, 4.0, 8, 2.0, 0.5, 0.0)
BODY = (0.3, 1.2)
ROOM = [[-4.0, -4.0], [-4.0, 4.0], [4.0, 4.0], [4.0, -4.0]]
PILLAR = [[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]]


def test_a_walker_slows_so_as_to_reach_a_wall_no_sooner_than_the_horizon():
    chosen = Rvo(PARAMETERS, [ROOM]).velocities([BODY], [[3.5, 0]], [[1, 0.5]], [[1, 0.5]])
    assert chosen[0] == pytest.approx([0.2 / 0.5, 0.5])


def test_two_walkers_share_the_avoiding_unless_one_takes_no_notice():
    state = [BODY] * 2, [[0, 0], [2, 0]], np.zeros((2, 2)), [[1, 0], [-1, 0]]
    share_mps = (2 - 0.6) / 2.0 / 2
    rvo = Rvo(PARAMETERS)
    assert rvo.velocities(*state)[:, 0] == pytest.approx([share_mps, -share_mps])
    assert rvo.velocities(*state, np.array([1, 2]))[:, 0] == pytest.approx([1, -share_mps])


def crossings(obstacles, count):
    """Each step of walkers who cross a room: their state, and the velocities that they choose."""
    rvo, rng = Rvo(PARAMETERS, obstacles), np.random.default_rng(0)
    angles = 2 * np.pi * (np.arange(count) + rng.uniform(0, 0.3, count)) / count
    positions = 3 * np.column_stack([np.cos(angles), np.sin(angles)])
    velocities = np.zeros_like(positions)
    for step in range(600):
        if step % 30 == 0:
            goals = rng.uniform(-5, 5, (count, 2))
        preferred = np.clip(goals - positions, -1, 1)
        chosen = rvo.velocities([BODY] * count, positions, velocities, preferred)
        yield positions, velocities, preferred, chosen
        positions, velocities = positions + PARAMETERS.step_s * chosen, chosen


def test_walkers_keep_moving_and_stay_clear_of_walls_and_each_other():
    positions, _, _, chosen = map(np.array, zip(*crossings([ROOM, PILLAR], 6), strict=True))
    apart_m = np.linalg.norm(positions[:, :, None] - positions[:, None], axis=-1) + np.eye(6)
    assert apart_m.min() > 0.5  # They brush where no velocity is safe from everybody.
    assert np.abs(positions).max() <= 3.7 + 1e-6
    assert np.linalg.norm((np.abs(positions) - 0.5).clip(0), axis=-1).min() >= 0.3 - 1e-6
    speeds_mps = np.linalg.norm(chosen, axis=-1)
    assert speeds_mps.max() <= BODY[1] + 1e-6
    assert speeds_mps.mean() > 0.5


# At a corner the two may pick different half-planes, since RVO2 leaves some to the next edge.
@pytest.mark.parametrize(("obstacles", "alike"), [([], 0.999), ([ROOM, PILLAR], 0.99)])
def test_it_chooses_the_velocities_that_rvo2_does(obstacles, alike):
    theirs = pytest.importorskip("pyrvo").RVOSimulator(*PARAMETERS[:5], *BODY)
    for outline in obstacles:
        theirs.add_obstacle(outline)
    theirs.process_obstacles()
    agents = [theirs.add_agent((0.0, 0.0)) for _ in range(20)]
    errors_mps = []
    for positions, velocities, preferred, chosen in crossings(obstacles, len(agents)):
        for agent in agents:
            theirs.set_agent_position(agent, positions[agent].tolist())
            theirs.set_agent_velocity(agent, velocities[agent].tolist())
            theirs.set_agent_pref_velocity(agent, preferred[agent].tolist())
        theirs.do_step()
        expected = [theirs.get_agent_velocity(agent).to_tuple() for agent in agents]
        errors_mps += np.linalg.norm(chosen - expected, axis=1).tolist()
    assert np.mean(np.array(errors_mps) < 1e-3) >= alike
