"""What an observation shows of moving things, and of things that the lidar no longer sees."""

import numpy as np
import pytest
from helpers import navigator_of
from scenes import scene_of

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import NO_FAULTS
from ddpg_nav.navigator.goals import Goals
from ddpg_nav.sim.simulator import BuiltinSimulator
from ddpg_nav.worlds.scene import BOTH

WALLS = [(1.5, 0, 0, 0.1, 3.0), (0.0, 1.5, 0, 3.1, 0.1), (0.0, -1.5, 0, 3.1, 0.1)]
AHEAD = slice(6, 12)  # Of the sectors of motion.


def watch(robot, scene, command, steps, faults=NO_FAULTS, **settings):
    simulator = BuiltinSimulator(robot, faults, 0.2, 1)
    navigator = navigator_of(robot, memory=False, **{"motion_steps": 4} | settings)
    simulator.place(0, scene, np.zeros(3), 0.0, 4)
    for _ in range(steps):
        navigator.observe(simulator.readings(), Goals.at((1, 1)))
        simulator.drive(np.array([command]))
    return navigator, simulator, navigator.observe(simulator.readings(), Goals.at((1, 1)))[0]


def motion_seen(robot, movers, command, late_s=0.0):
    faults = NO_FAULTS.model_copy(update={"scan_delay_s": late_s})
    scene = scene_of(WALLS, [(-0.7, 0.6, 0.15)], movers)
    return watch(robot, scene, command, 4, faults)[2][72:108].reshape(2, 18)


@pytest.mark.parametrize("command", [(0, 0), (0.2, 0), (0.1, 1.5)])
def test_the_robots_own_motion_is_not_taken_for_that_of_things(burger, command):
    assert np.abs(motion_seen(burger, [], command, late_s=0.15)).max() < 0.1


@pytest.mark.parametrize("heading_deg", range(0, 360, 45))
@pytest.mark.parametrize("command", [(0, 0), (0.1, 0)])
def test_it_sees_which_way_a_thing_ahead_moves(burger, heading_deg, command):
    velocity = 0.17 * np.exp(1j * np.radians(heading_deg))
    start = 0.7 - 0.8 * velocity
    centre = start + 1j * velocity * 1000  # Of an orbit so wide that it is a line.
    mover = (start.real, start.imag, 0.15, BOTH, centre.real, centre.imag, 0.001)
    seen = motion_seen(burger, [mover], command)
    inwards, leftwards = seen[:, AHEAD].sum(axis=1)
    assert abs(np.angle(complex(-inwards, leftwards) / velocity, deg=True)) < 25
    assert 0.4 < np.hypot(inwards, leftwards) < 1.0
    seen[:, AHEAD] = 0
    assert np.abs(seen).max() < 0.05


@pytest.mark.parametrize(
    ("name", "post", "command", "steps"),
    [("burger", (0.3, 0.112), (0.1, 0), 17), ("jackal", (0.0, 0.45), (0, -0.5), 14)],
    ids=["too near", "behind"],
)
def test_a_post_that_the_lidar_has_lost_stays_where_it_is(name, post, command, steps):
    robot, scene = load_robot(name), scene_of([], [(*post, 0.01)])
    navigator, simulator, _ = watch(robot, scene, command, steps)
    assert np.isinf(simulator.readings().scan.ranges).all()
    x, y, yaw = simulator.truth()[0][0]
    true = complex(post[0] - x, post[1] - y) * np.exp(-1j * yaw)
    nearest = navigator.sectors_m[0].argmin()
    kept = navigator.sectors_m[0, nearest] * np.exp(1j * navigator.bearings_rad[nearest])
    assert abs(kept) == pytest.approx(abs(true), abs=0.02)
    assert abs(np.angle(kept / true, deg=True)) < 15

    assert watch(robot, scene, command, steps, blind_spots=False)[0].sectors_m.min() == 3.5
    navigator.reset()
    navigator.observe(simulator.readings(), Goals.at((1, 1)))
    assert navigator.sectors_m.min() == pytest.approx(
        abs(kept), abs=0.01
    )  # It is still there at the next goal.
    navigator.forget(np.array([0]))
    navigator.observe(simulator.readings(), Goals.at((1, 1)))
    assert navigator.sectors_m.min() == 3.5


def test_what_has_left_a_place_in_plain_sight_is_not_kept(burger):
    scene = scene_of([], [], [(0.25, 0, 0.05, BOTH, 0.25, 100, 0.002)])
    navigator, _, _ = watch(burger, scene, (0, 0), 10)
    assert navigator.sectors_m.min() == pytest.approx(0.6, abs=0.01)
