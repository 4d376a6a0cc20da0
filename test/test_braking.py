"""Braking has limits of its own, in the ramp, the simulator and the guard."""

import numpy as np
import pytest
from bag_writer import Drive, in_order, write_bag
from helpers import example_body
from scenes import scene_of
from stand_in import FastLink
from test_surroundings import ROOM

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import load_settings
from ddpg_nav.navigator.action import ramped
from ddpg_nav.safety.guard import State
from ddpg_nav.sim.simulator import velocities_for
from ddpg_nav.sim.stand_in import StandIn

HALL = [(8, 0, 0, 0.1, 6), (-8, 0, 0, 0.1, 6), (0, 3, 0, 16, 0.1), (0, -3, 0, 16, 0.1)]


def cart(**limits):
    return example_body("cart").model_copy(update=limits)


def linked(robot, pose=(0, 0, 0)):
    return FastLink(StandIn(robot, "", scene_of(HALL), pose), robot, load_settings())


@pytest.mark.parametrize(
    ("last", "command", "reached"),
    [
        ((0.1, 0), (1, 0), (0.15, 0)),
        ((0.8, 0), (0, 0), (0.4, 0)),
        ((-0.3, 0), (0, 0), (-0.1, 0)),
        ((0.2, 0), (-0.3, 0), (-0.025, 0)),  # It brakes for 0.1 s, and speeds up for 0.1 s.
        ((-0.1, 0), (1, 0), (0.025, 0)),
        ((0, -1.5), (0, 0), (0, -0.3)),
        ((0, 0.6), (0, -1.5), (0, -0.3)),
    ],
)
def test_the_ramp_and_the_simulator_brake_by_the_decelerations(last, command, reached):
    decels = {"linear_decel_mps2": 2.0, "reverse_decel_mps2": 1.0, "angular_decel_radps2": 6.0}
    robot = cart(linear_accel_mps2=0.25, **decels)
    assert ramped(robot, np.array(last), np.array(command), 0.2) == pytest.approx(reached)
    commands = np.array([last] * 400 + [command] * 20, float)
    assert velocities_for(robot, commands, 0.01)[-1] == pytest.approx(reached, abs=1e-6)


def test_a_profile_without_decelerations_brakes_as_it_speeds_up():
    assert ramped(cart(), np.array([0.1, 0]), np.array([-0.3, 0]), 0.2) == pytest.approx((-0.1, 0))


def test_a_safety_stop_does_not_coast_at_the_gentle_acceleration():
    link = linked(cart(linear_accel_mps2=0.25, linear_decel_mps2=2.5))
    link.hold((1, 0), 5)
    before_m, link.guard.emergency = link.stand_in.travelled_m, True
    assert link.stand_in.velocity[0] > 0.9
    link.hold((1, 0), 5)
    assert link.stand_in.travelled_m - before_m < 0.5  # At 0.25 m/s² it would be 2 m.
    assert State.DISAGREEMENT not in link.states


@pytest.mark.parametrize("decel_mps2", [0.1, 0.25])
def test_with_weak_braking_the_guard_stops_it_before_a_wall(decel_mps2):
    link = linked(cart(linear_accel_mps2=2.0, linear_decel_mps2=decel_mps2), (-2, 0, 0))
    link.hold((1, 0), 22)
    assert 0 < link.stand_in.least_clearance_m < 0.5
    assert State.DISAGREEMENT not in link.states


def test_with_weak_braking_the_guard_allows_for_a_slide_out_of_a_turn():
    robot, rng = cart(linear_decel_mps2=0.25, angular_decel_radps2=1.0), np.random.default_rng(2)
    posts = [(x, y, 0.5, 0.1, 0.1) for x in (-2, 1.6) for y in (-1.5, 0, 1.5)]
    stand_in = StandIn(robot, "", scene_of([*ROOM, *posts]), (0, 0, 2), 2)
    link = FastLink(stand_in, robot, load_settings())
    link.hold((1, 0), 1)
    for _ in range(12):
        link.hold(rng.uniform((-0.3, -1.2), (1.5, 1.2)), 1.6)
    assert (stand_in.least_clearance_m > 0, stand_in.travelled_m > 4) == (True, True)


@pytest.mark.parametrize("decel_mps2", [0.0, 0.15, 2.0])
def test_the_fit_of_a_bag_finds_the_braking(told, burger, decel_mps2):
    true = burger.model_copy(update={"linear_accel_mps2": 0.4, "linear_decel_mps2": decel_mps2})
    legs = [(2, 0.2, 0), (2, 0, 0), (2, 0.1, 0), (1, 0.2, 0), (2, 0.05, 0)] * 3
    commands = np.vstack([[command] * 100 * seconds for seconds, *command in legs])
    motion = Drive([(0.01, *velocity) for velocity in velocities_for(true, commands, 0.01)])
    told(write_bag("bag", in_order(motion.odometry(), Drive(legs).commands())), "--out", "out")
    fitted = load_robot("out/robot.yaml")
    assert fitted.linear_accel_mps2 == pytest.approx(0.4, rel=0.2)
    assert fitted.linear_decel_mps2 == pytest.approx(decel_mps2, rel=0.3)
