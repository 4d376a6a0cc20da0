"""Trains the networks of `perception/legs.py`, on scans of the built-in simulator alone.

Usage: python benchmarks/train_legs.py legs|bodies [OUT]
"""

import sys
from collections.abc import Callable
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
from ddpg_nav.util.frames import to_local, to_xy
from ddpg_nav.worlds.catalogue import load_world
from ddpg_nav.worlds.episodes import Episodes
from ddpg_nav.worlds.scene import Scene

BEAMS = (220, 360, 360, 720, 1080)
SCENES = {"legs": 21_000, "bodies": 12_000}  # For each of those lidars.
EPOCHS = 20
_CLUTTER_EVERY = 3  # One scene in this many is a training world of `clutter`.
_OF_IT_M = 0.25  # A detection this near is of a person or a post, or lies between two posts.
_THIN_M = 0.03  # In radius.
_LEG_RADII_M = (0.045, 0.085)  # A pillar of this size cannot be told from someone's side.
_BODY_M = 0.35  # A detection this near to the middle of a walker is theirs.
_APART_M = 0.55  # No two walkers are nearer to each other.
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


def _walker(rng: np.random.Generator) -> list[tuple[complex, float]]:
    """Two legs at any point of a stride or, for a high lidar or another robot, one disc."""
    if rng.random() < 0.15:
        return [(0j, rng.uniform(0.1, 0.35))]
    stride_m = 0.25 * np.sin(rng.uniform(0, 2 * np.pi)) * rng.random() ** 0.3
    radius_m, foot = rng.uniform(0.05, 0.08), complex(stride_m, rng.uniform(0.07, 0.14))
    oval_m = rng.uniform(0, 0.035) * rng.integers(2)
    return [(side * foot + end * oval_m, radius_m) for side in (-1, 1) for end in (-1, 1)]


def crowded_scene(rng: np.random.Generator) -> tuple[Scene, np.ndarray]:
    """Return a scene of walkers, of whom some are beside others or a wall, and their places."""

    def turns(count: int) -> np.ndarray:
        return np.exp(2j * np.pi * rng.random(count))

    people = rng.uniform(0.5, 7, count := rng.integers(3, 11)) * turns(count)
    people = np.append(people, people[::2] + rng.uniform(_APART_M, 1.1) * turns(count)[::2])
    has_room = ~np.triu(np.abs(people[:, None] - people) < _APART_M, 1).any(axis=0)
    people = people[has_room & (np.abs(people) > 0.45)]
    walls = [(at.real, at.imag, np.angle(1j * at), 20, 0.1) for at in 7.5 * 1j ** np.arange(4)]
    walls = walls[: rng.integers(5)]
    for place, side in zip(people, turns(rng.integers(4)), strict=False):
        length_m = rng.uniform(0.5, 6)
        at = place + side * complex(rng.uniform(0.33, 0.8), rng.uniform(-0.6, 0.6) * length_m)
        others = (np.append(people, 0) - at) / side
        if ((np.abs(others.real) > 0.3) | (np.abs(others.imag) > length_m / 2 + 0.25)).all():
            walls.append((at.real, at.imag, np.angle(1j * side), length_m, 0.1))
    parts = zip(people, turns(len(people)), strict=True)
    discs = [(at + turn * part, size) for at, turn in parts for part, size in _walker(rng)]
    return scene_of(walls, [(at.real, at.imag, radius_m) for at, radius_m in discs]), people


@cache
def _clutter() -> Episodes:
    return Episodes(
        [load_world("clutter", load_robot("burger"))], EpisodeSettings(), Split.TRAIN, 0
    )


Look = Callable[[Scene, np.ndarray], tuple[np.ndarray, np.ndarray]]


def leg_examples(number: int, look: Look, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Return the inputs for one scene's detections, and whether each is a person, post or leg."""
    (scene, people), pose = random_scene(rng), np.zeros(3)
    if number % _CLUTTER_EVERY == 0:  # Its pillars and the ends of its walls are nobody.
        episode = _clutter()[int(rng.integers(2**31))]
        scene, pose, people = episode.floor.scene, episode.start, people[:0]
    discs, radii_m = to_local(pose, scene.circles) @ (1, 1j), scene.circles[:, 2]
    posts = discs[radii_m <= _THIN_M]
    is_lone = (np.abs(discs[:, None] - discs) < _OF_IT_M).sum(axis=1) == 1
    pillars = discs[is_lone & (_LEG_RADII_M[0] < radii_m) & (radii_m < _LEG_RADII_M[1])]
    centres, inputs = look(scene, pose)
    is_person, is_post, is_pillar = (
        np.abs(centres[:, None] - each).min(axis=1, initial=9) < _OF_IT_M
        for each in (people, posts, pillars)
    )
    labels = np.column_stack([is_person, is_post & ~is_person, is_person | is_pillar])
    is_near = np.abs(centres) < legs.FARTHEST_M
    return inputs[is_near], labels[is_near]


def body_examples(number: int, look: Look, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Return the inputs for one scene's walkers, and their middles along and across the ray."""
    scene, people = crowded_scene(rng)
    centres, inputs = look(scene, np.zeros(3))
    to_body = people[np.abs(centres[:, None] - people).argmin(axis=1)] - centres
    is_theirs = np.abs(to_body) < _BODY_M
    labels = to_xy(to_body * np.exp(-1j * np.angle(centres))) / legs.BODY_UNIT_M
    return inputs[is_theirs], labels[is_theirs]


def examples(network: str, robot: Robot, count: int, rng: np.random.Generator) -> list[tuple]:
    """Return the inputs and labels of each of `count` scenes, as this robot's lidar sees them."""
    simulator, pooling = BuiltinSimulator(robot, RandomiseSettings(), 0.2, 1), Pooling(robot)
    found = np.zeros(BINS, DETECTION)

    def look(scene: Scene, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        simulator.place(0, scene, pose, 0.0, int(rng.integers(2**62)))
        scan = simulator.readings().scan
        centres = found[: detect(pooling.images(scan)[0], 7.0, found)]["centre"]
        return centres, legs.cutouts(scan, robot.lidar, np.zeros(len(centres), int), centres)

    of_scene = leg_examples if network == "legs" else body_examples
    return [of_scene(number, look, rng) for number in range(count)]


def all_examples(network: str, count: int, seed: int) -> list[torch.Tensor]:
    """Return those of every lidar."""
    courier, rng = load_robot("courier"), np.random.default_rng(seed)
    lidars = [courier.lidar.model_copy(update={"beams": beams}) for beams in BEAMS]
    robots = [courier.with_lidars([lidar]) for lidar in lidars]
    parts = [part for robot in robots for part in examples(network, robot, count, rng)]
    return [torch.from_numpy(np.concatenate(each)).float() for each in zip(*parts, strict=True)]


def gaussian_loss(outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Return the negative log likelihood. The last output is the log of the standard deviation."""
    squares, log_noise = ((outputs[:, :2] - labels) ** 2).sum(dim=1), outputs[:, 2]
    return (squares * torch.exp(-2 * log_noise) / 2 + 2 * log_noise).mean()


def train(inputs: torch.Tensor, labels: torch.Tensor, loss: Callable) -> torch.nn.Sequential:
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
            optimiser.zero_grad()
            loss(network(inputs[batch]), labels[batch]).backward()
            optimiser.step()
        schedule.step()
    return network


def report(network: str, outputs: torch.Tensor, labels: torch.Tensor) -> None:
    """Print how well a network does on examples that it has not seen."""
    if network == "bodies":
        errors = (labels, outputs[:, :2] - labels)
        before_m, after_m = (legs.BODY_UNIT_M * each.norm(dim=1).median() for each in errors)
        print(f"The median error of a middle falls from {before_m:.3f} to {after_m:.3f} m.")
        return
    kinds = "people", "posts", "legs"
    for kind, is_taken, is_one in zip(kinds, outputs.T > 0, labels.T > 0, strict=True):
        found, wrong = (is_taken[rows].float().mean() for rows in (is_one, ~is_one))
        print(f"One scan finds {found:.1%} of the {kind}, and mistakes {wrong:.1%} of the rest.")


if __name__ == "__main__":
    torch.set_num_threads(1)
    name, *out = sys.argv[1:]
    its_loss = torch.nn.BCEWithLogitsLoss() if name == "legs" else gaussian_loss
    trained = train(*all_examples(name, SCENES[name], seed=0), its_loss)
    weights = {
        f"{kind}{index}": value.detach().numpy()
        for index, layer in enumerate(trained[::2])
        for kind, value in layer.named_parameters()
    }
    np.savez(out[0] if out else shipped("models") / f"{name}.npz", **weights)
    held_out, truth = all_examples(name, SCENES[name] // 10, seed=1)
    report(name, trained(held_out).detach(), truth)
