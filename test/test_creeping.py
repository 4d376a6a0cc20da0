"""Creeping, which takes over from an actor that has stalled at a tight place."""

import numpy as np
import people
import pytest
from meetings import COURIER
from scenes import scene_of

from ddpg_nav.config.settings import NO_FAULTS, Settings, Split
from ddpg_nav.navigator.action import to_actions
from ddpg_nav.navigator.creeping import Creeping
from ddpg_nav.navigator.goals import Goals
from ddpg_nav.navigator.navigator import Navigator
from ddpg_nav.perception.range_image import BINS
from ddpg_nav.sim.simulator import BuiltinSimulator

ROOM = [(0, 3, 0, 8, 0.1), (0, -3, 0, 8, 0.1), (4, 0, 0, 0.1, 6), (-4, 0, 0, 0.1, 6)]
DOOR = [(0.7, side * 1.68, 0, 0.1, 2.64) for side in (-1, 1)]  # It leaves 6 cm on each side.


def drive(boxes, command, **changes):
    """Returns how far along x a robot gets in 20 s, whose actor always asks for this command."""
    navigator = Navigator(COURIER, Settings().changed({"mode": "eval"} | changes))
    simulator = BuiltinSimulator(COURIER, NO_FAULTS, 0.2, 1)
    simulator.place(0, scene_of(boxes), np.array([0, 0.1, 0]), 0.0, 0)
    for _ in range(100):
        navigator.observe(simulator.readings(), Goals.at((3, 0)))
        sent = navigator.command(to_actions(navigator.limits, np.array([command])))
        simulator.drive(sent)
        assert sent[0, 0] <= 0.3
        assert simulator.truth()[1][0] > 0
    return simulator.truth()[0][0, 0]


def test_it_takes_an_actor_that_only_spins_through_a_door_and_no_farther():
    assert 0.75 < drive([*ROOM, *DOOR], (0, 0.2)) < 1.3


@pytest.mark.parametrize(
    ("boxes", "command", "changes"),
    [([], (0, 0.2), {}), (DOOR, (0, 0), {}), (DOOR, (0, 0.2), {"drive.creep": False})],
    ids=["on open floor", "told to stand", "turned off"],
)
def test_otherwise_the_robot_stays_where_it_is(boxes, command, changes):
    assert drive([*ROOM, *boxes], command, **changes) == pytest.approx(0, abs=0.01)


def test_it_waits_while_something_moves_near():
    creeping, walls = Creeping(COURIER, 2, 0.2), np.full((2, BINS), 0.8, np.float32)
    movers = np.array([[(2, 1j, 0.3)], [(4, 1j, 0.3)]])
    creeping.update(np.arange(2), np.full(2, 5.0), np.zeros(2), np.ones(2, complex), walls, movers)
    assert creeping.is_on.tolist() == [False, True]


def test_with_it_the_courier_passes_more_tight_places():
    alone, helped = (
        people.score("courier", {"world": "clutter", "drive.creep": on}, Split.VALIDATION, 400)
        for on in (False, True)
    )
    assert helped["success_rate"] > alone["success_rate"] + 0.01
