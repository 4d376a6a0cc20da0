"""Loops that are written twice, for NumPy and for Numba, give the same results."""

import numpy as np
import pytest
from helpers import example_body

from ddpg_nav.navigator.kernels import COMPILED_KERNELS
from ddpg_nav.perception.range_image import BINS, draw_discs
from ddpg_nav.perception.seen_ground import SeenGround
from ddpg_nav.perception.speckle import look_up
from ddpg_nav.util.kernels import NUMPY_KERNELS

BOTH = NUMPY_KERNELS, COMPILED_KERNELS
pytestmark = pytest.mark.parametrize("seed", range(5))


def random_points(rng, shape):
    return rng.uniform(0.3, 4, shape) * np.exp(1j * rng.uniform(-np.pi, np.pi, shape))


def test_discs_are_drawn_alike(seed):
    rng = np.random.default_rng(seed)
    discs = rng.integers(4, size=12), random_points(rng, 12), rng.uniform(0, 0.29, 12)
    images = np.full((2, 4, BINS), 9, np.float32)
    for kernels, each in zip(BOTH, images, strict=True):
        kernels[draw_discs](each, *discs)
    assert (images[0] < 9).any()
    np.testing.assert_allclose(*images, atol=1e-4)


def test_thin_things_are_looked_up_alike(seed):
    rng = np.random.default_rng(seed)
    shape = 3, 5, BINS
    images = np.where(rng.random(shape) < 0.2, rng.uniform(0.3, 4, shape), np.inf)
    asked = rng.integers(3, size=200), random_points(rng, (200, 5)), rng.uniform(0, 0.3, 200)
    is_seen = np.zeros((2, 200, 5), bool)
    for kernels, each in zip(BOTH, is_seen, strict=True):
        kernels[look_up](images.astype(np.float32), *asked, each)
    assert 0 < is_seen[0].mean() < 1
    np.testing.assert_array_equal(*is_seen)


def test_the_same_ground_is_known_behind_a_blind_side(seed):
    rng, robots = np.random.default_rng(seed), np.arange(20)
    grounds = [SeenGround(example_body("cart"), len(robots), kernels) for kernels in BOTH]
    poses = np.zeros((len(robots), 3))
    for _ in range(8):
        poses += rng.uniform((0, -0.1, -0.5), (0.4, 0.1, 0.5), poses.shape)
        images = rng.uniform(0.8, 4, (len(robots), BINS)).astype(np.float32)
        for ground in grounds:
            ground.add(robots, images, poses)
    poses += rng.uniform(-1, 1, poses.shape)
    rooms_m = [ground.room_behind_m(robots, poses) for ground in grounds]
    assert len(set(rooms_m[0])) > 1
    np.testing.assert_array_equal(*rooms_m)
