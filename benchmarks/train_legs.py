"""Trains the network that tells legs from furniture, on scans of the built-in simulator alone.

Usage: python benchmarks/train_legs.py [OUT]
"""

import sys
from functools import cache

import numpy as np
import torch
from scenes import scene_of

from ddpg_nav.config.robot import Robot, load_robot
from ddpg_nav.config.settings import EpisodeSettings, RandomiseSettings, Split
from ddpg_nav.perception import legs
from ddpg_nav.perception.detections import DETECTION, detect
from ddpg_nav.perception.pooling import Pooling
from ddpg_nav.perception.range_image import BINS
from ddpg_nav.sim.simulator import BuiltinSimulator
from ddpg_nav.util.files import shipped
from ddpg_nav.util.frames import to_local
from ddpg_nav.worlds.catalogue import load_world
from ddpg_nav.worlds.episodes import Episodes
from ddpg_nav.worlds.scene import Scene

BEAMS = (220, 360, 360, 720, 1080)
SCENES = 21_000  # For each of those lidars.
EPOCHS = 20
_CLUTTER_EVERY = 3  # One scene in this many is a training world of `clutter`.
_OF_IT_M = 0.25  # A detection this near is of a person or a post, or lies between two posts.
_THIN_M = 0.03  # In radius.
_LEG_RADII_M = (0.045, 0.085)  # A pillar of this size cannot be told from someone's side.
_OWN_ROOM_M = 0.7  # No furniture is centred nearer to a person.


def _leg_pair(rng: np.random.Generator) -> list[tuple[complex, float]]:
    """Each leg is two discs, which makes it oval, as trousers are. Half of the people stand."""
    radius_m, stride_m = rng.uniform(0.05, 0.08), rng.uniform(-0.2, 0.2) * rng.choice([0.2, 1])
    foot = complex(stride_m, rng.uniform(0.075, 0.16))
    oval_m = rng.uniform(0, 0.035) * rng.integers(2)
    return [(side * foot + end * oval_m, radius_m) for side in (-1, 1) for end in (-1, 1)]


def _packed_pillars(rng: np.random.Generator) -> list[tuple[complex, float]]:
    """Pipes, rolls or fence posts that stand side by side. Any two of them look like legs."""
    radius_m = rng.uniform(*_LEG_RADII_M)
    steps = np.exp(0.25j * np.pi * rng.integers(-2, 3, rng.integers(3, 12)))
    cells = np.unique(steps.round().cumsum() - len(steps) // 3)
    return [(2 * radius_m * cell, radius_m) for cell in cells]


def _furniture(rng: np.random.Generator) -> list[tuple[complex, float]]:
    """A chair's or a table's legs, a pillar, many of them, or a huddle of things of any size."""
    kind = rng.integers(4)
    if kind == 3:
        return _packed_pillars(rng)
    if kind == 0:
        (length_m, width_m), radius_m = rng.uniform(0.15, 0.35, 2), rng.uniform(0.008, 0.03)
        return [(complex(x * length_m, y * width_m), radius_m) for x in (-1, 1) for y in (-1, 1)]
    count = 1 if kind == 1 else rng.integers(2, 4)
    places = rng.normal(0, 0.3, (count, 2)) @ (1, 1j)
    return list(zip(places, np.exp(rng.uniform(np.log(0.02), np.log(0.3), count)), strict=True))


def random_scene(rng: np.random.Generator) -> tuple[Scene, np.ndarray]:
    """Return a scene around the origin, and the places of its people."""

    def places(count: int) -> np.ndarray:
        return rng.uniform(0.6, 5.5, count) * np.exp(2j * np.pi * rng.random(count))

    def apart_from_people(count: int) -> np.ndarray:
        drawn = places(count)
        return drawn[np.abs(drawn[:, None] - people).min(axis=1, initial=9) > _OWN_ROOM_M]

    people, discs = places(rng.integers(6)), []
    for parts, centres in ((_leg_pair, people), (_furniture, apart_from_people(6))):
        for centre in centres:
            turn = np.exp(2j * np.pi * rng.random())
            discs += [(centre + turn * place, radius_m) for place, radius_m in parts(rng)]
    boxes = [
        (at.real, at.imag, rng.uniform(0, np.pi), *rng.uniform(0.2, (1.1, 0.7)) ** 2)
        for at in apart_from_people(5)
    ]
    walls = [(at.real, at.imag, np.angle(1j * at), 9, 0.1) for at in places(rng.integers(4)) * 1.3]
    scene = scene_of(boxes + walls, [(at.real, at.imag, radius_m) for at, radius_m in discs])
    return scene, people


@cache
def _clutter() -> Episodes:
    return Episodes(
        [load_world("clutter", load_robot("burger"))], EpisodeSettings(), Split.TRAIN, 0
    )


def examples(robot: Robot, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Return the inputs for all that the tracker detects in `count` scenes, and their labels."""
    simulator, pooling = BuiltinSimulator(robot, RandomiseSettings(), 0.2, 1), Pooling(robot)
    inputs, labels, found = [], [], np.zeros(BINS, DETECTION)
    for number in range(count):
        (scene, people), pose = random_scene(rng), np.zeros(3)
        if number % _CLUTTER_EVERY == 0:  # Its pillars and the ends of its walls are nobody.
            episode = _clutter()[int(rng.integers(2**31))]
            scene, pose, people = episode.floor.scene, episode.start, people[:0]
        discs, radii_m = to_local(pose, scene.circles) @ (1, 1j), scene.circles[:, 2]
        posts = discs[radii_m <= _THIN_M]
        is_lone = (np.abs(discs[:, None] - discs) < _OF_IT_M).sum(axis=1) == 1
        pillars = discs[is_lone & (_LEG_RADII_M[0] < radii_m) & (radii_m < _LEG_RADII_M[1])]
        simulator.place(0, scene, pose, 0.0, int(rng.integers(2**62)))
        scan = simulator.readings().scan
        centres = found[: detect(pooling.images(scan)[0], 7.0, found)]["centre"]
        centres = centres[np.abs(centres) < legs.FARTHEST_M]
        inputs.append(legs.cutouts(scan, robot.lidar, np.zeros(len(centres), int), centres))
        is_person, is_post, is_pillar = (
            np.abs(centres[:, None] - each).min(axis=1, initial=9) < _OF_IT_M
            for each in (people, posts, pillars)
        )
        labels.append(np.column_stack([is_person, is_post & ~is_person, is_person | is_pillar]))
    return [np.concatenate(inputs), np.concatenate(labels).astype(np.float32)]


def all_examples(count: int, seed: int) -> list[torch.Tensor]:
    """Return those of every lidar."""
    courier, rng = load_robot("courier"), np.random.default_rng(seed)
    lidars = [courier.lidar.model_copy(update={"beams": beams}) for beams in BEAMS]
    parts = [examples(courier.with_lidars([lidar]), count, rng) for lidar in lidars]
    return [torch.from_numpy(np.concatenate(each)) for each in zip(*parts, strict=True)]


def train(inputs: torch.Tensor, labels: torch.Tensor) -> torch.nn.Sequential:
    """Return a network that has been fitted to the examples."""
    torch.manual_seed(0)
    nn = torch.nn
    network = nn.Sequential(
        nn.Linear(inputs.shape[1], 96), nn.ReLU(), nn.Linear(96, 32), nn.ReLU(), nn.Linear(32, 3)
    )
    optimiser = torch.optim.AdamW(network.parameters(), 6e-3, weight_decay=0.03)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, EPOCHS)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(inputs)).split(512):
            odds = network(inputs[batch])
            optimiser.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(odds, labels[batch]).backward()
            optimiser.step()
        schedule.step()
    return network


if __name__ == "__main__":
    torch.set_num_threads(1)
    trained = train(*all_examples(SCENES, seed=0))
    weights = {
        f"{name}{index}": value.detach().numpy()
        for index, layer in enumerate(trained[::2])
        for name, value in layer.named_parameters()
    }
    np.savez(sys.argv[1] if sys.argv[1:] else shipped("models") / "legs.npz", **weights)
    held_out, labels = all_examples(SCENES // 10, seed=1)
    for kind, is_taken, is_one in zip(
        ("people", "posts", "legs"), (trained(held_out) > 0).T, labels.T > 0, strict=True
    ):
        found, wrong = (is_taken[rows].float().mean() for rows in (is_one, ~is_one))
        print(
            f"One scan finds {found:.1%} of the {kind}, and takes {wrong:.1%} of the rest for them."
        )
