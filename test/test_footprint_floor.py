"""Where a body that is not round fits, and the worlds that are made to its size."""

import numpy as np
import pytest
from helpers import body, episodes, example_body, solids
from scenes import scene_of

from ddpg_nav.config.settings import Split
from ddpg_nav.util.errors import UserError
from ddpg_nav.worlds.catalogue import load_world
from ddpg_nav.worlds.footprint_floor import FootprintFloor

NAMES = ("cart", "rear_axle", "small_disc", "corner_lidars")
CART = example_body("cart")


def walled(*boxes):
    outer = [(0, 3, 0, 8, 0.1), (0, -3, 0, 8, 0.1), (4, 0, 0, 0.1, 6), (-4, 0, 0, 0.1, 6)]
    return scene_of([*outer, *boxes])


def with_door(width_m):
    length_m = 3 - width_m / 2
    return walled(*((0, side * (3 - length_m / 2), 0, 0.1, length_m) for side in (1, -1)))


@pytest.mark.parametrize("name", ["cart", "rear_axle"])
def test_the_body_fits_where_shapely_says_so(name):
    robot, rng = example_body(name), np.random.default_rng(0)
    scene = scene_of(
        [(0, 0, 0.4, 2, 0.1), (3, 3, 0, 0.1, 0.1), (-3, -3, 0, 0.1, 0.1)], [(1, -1, 0.1)]
    )
    floor, shapes = FootprintFloor(scene, robot), solids(scene)
    verdicts = []
    for pose in rng.uniform((-1.5, -1.5, -np.pi), (1.5, 1.5, np.pi), (150, 3)):
        outline = body(robot, pose)
        if outline.distance(shapes) > 0 or outline.buffer(-0.02).intersects(shapes):
            verdicts.append(floor.fits(pose))
            assert verdicts[-1] == (outline.distance(shapes) > 0)
    assert 30 < sum(verdicts) < len(verdicts) - 30


def test_the_body_does_not_fit_wholly_inside_something():
    floor = FootprintFloor(scene_of([(0, 0, 0.3, 3, 3)], [(4, 0, 1)]), CART)
    assert [floor.fits(np.array([x, 0.0])) for x in (0, 2.4, 4)] == [False, True, False]


@pytest.mark.parametrize(("width_m", "is_open"), [(0.7, True), (0.48, False)])
def test_a_door_is_open_to_a_body_that_fits_it_although_its_enclosing_disc_does_not(
    width_m, is_open
):
    assert 2 * CART.enclosing_radius_m > width_m
    route = FootprintFloor(with_door(width_m), CART, walled=True).route_to(np.array([2.0, 0]), 8)
    start = np.array([-2, 0, 1.0])
    assert route.leads_from(start) == is_open
    assert not is_open or route.length_from(start) == pytest.approx(4, abs=0.1)


def test_a_bend_that_is_wide_enough_but_too_sharp_is_closed_to_a_long_body():
    corner = walled((-2.2, 1.7, 0, 3.6, 2.6), (0, -1.7, 0, 8, 2.6), (2.2, 1.3, 0, 3.6, 3.4))
    start, goal = np.array([-3.0, 0, 0]), np.array([0.0, 2])
    for name, is_open in (("small_disc", True), ("rear_axle", False)):
        route = FootprintFloor(corner, example_body(name), walled=True).route_to(
            goal, 8, tight=True
        )
        assert route.leads_from(start) == is_open


def test_only_a_body_that_reverses_has_a_way_out_of_a_bay():
    bay = walled((3.25, 1.7, 0, 1.5, 2.6), (3.25, -1.7, 0, 1.5, 2.6))
    for reverse_mps in (0.3, 0.0):
        robot = CART.model_copy(update={"max_reverse_mps": reverse_mps})
        route = FootprintFloor(bay, robot, walled=True).route_to(np.zeros(2), 8, tight=True)
        assert route.leads_from(np.array([3.3, 0, 0])) == (reverse_mps > 0)
    with pytest.raises(UserError, match="neither turn in a bay nor reverse"):
        load_world("bay", robot)
    assert "bay" not in [world.name for world in load_world("everything", robot).mixture]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("world", ["clutter", "door", "passage", "bay"])
def test_every_start_is_free_and_has_a_way_to_its_goal(name, world):
    robot = example_body(name)
    drawn = episodes(world, robot, Split.VALIDATION)
    for episode in (drawn[number] for number in range(4)):
        assert body(robot, episode.start).distance(solids(episode.floor.scene)) > 0.05
        assert (episode.via or episode.route).leads_from(episode.start)
        assert (episode.via is not None) == (world == "bay" and not robot.sees_all_round)


def test_the_door_leaves_ten_centimetres_on_each_side():
    for name in NAMES:
        robot = example_body(name)
        *_, left, right = episodes("door", robot)[0].floor.scene.polygons
        one, other = (solids(type(scene_of())([each], np.zeros((0, 4)))) for each in (left, right))
        assert one.distance(other) == pytest.approx(2 * robot.half_width_m + 0.2)


def test_generated_worlds_grow_with_the_robot(burger):
    large = example_body("corner_lidars")
    small_m, large_m = (
        np.ptp(
            np.reshape(
                load_world("rooms", robot).floor(np.random.default_rng(0)).scene.bounds, (2, 2)
            ),
            axis=0,
        )
        for robot in (burger, large)
    )
    assert large.scale > 2
    np.testing.assert_allclose(large_m, large.scale * small_m)
