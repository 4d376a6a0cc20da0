"""Long deliveries in real buildings: with a true map, a wrong one or none, and among people."""

from argparse import Namespace
from pathlib import Path

import numpy as np
from commands import evaluate_all
from PIL import Image
from scipy import ndimage

from ddpg_nav.planner.grid_search import cheapest_path
from ddpg_nav.worlds.formats.nav2_map import FREE, read_map

ROOT = Path(__file__).resolve().parents[1]
MAPS = {
    "Willow": "maps/willow/willow-2010-02-18-0.10.yaml",
    "MIT basement": "maps/mit_basement/basement_fixed.map.yaml",
    "depot": "maps/nav2_depot/depot.yaml",
}
_CART = ROOT / "examples" / "bodies" / "cart.npz"
# Each driver has its flags, and the cases that it meets. One shows what a map is worth.
_DRIVERS = {
    "turtlebot4": (("--policy", "turtlebot4"), ("true map", "people", "wrong map", "no map")),
    "mppi": (("--policy", "mppi", "--robot", "turtlebot4"), ("true map", "people")),
    "cart": (("--policy", _CART), ("true map", "wrong map")),
}
TRIPS = "--episodes", 200, "--set", "episode.min_goal_m=20", "--set", "episode.max_goal_m=50"
_FLOOR_PER_BOX_M2 = 25.0
_BOX_M = (0.3, 0.6)
_ROOMY_M = 0.4  # The way round the closed corridor has this much room on each side.
_WIDEST_CORRIDOR_M = 3.5
_BARRIER_M = 0.3
_SAMPLED_TRIPS = 30


def _barrier(free: np.ndarray, cell_m: float, rng: np.random.Generator) -> np.ndarray:
    """A wall across the corridor that most shortest paths take, of those that have a way round."""
    room_m = ndimage.distance_transform_edt(free) * cell_m
    regions, _ = ndimage.label(room_m > _ROOMY_M)
    roomy = regions == np.bincount(regions[regions > 0]).argmax()
    ends = rng.choice(np.argwhere(roomy), (_SAMPLED_TRIPS, 2))
    paths = [cheapest_path(1 + 1 / np.maximum(room_m, cell_m), roomy, *pair) for pair in ends]
    traffic = np.zeros(free.shape)
    for path in paths:
        traffic[tuple(path.T)] += 1
    traffic = ndimage.uniform_filter(traffic, round(1 / cell_m))
    places = [
        (path[k], path[k + 4] - path[k - 4]) for path in paths for k in range(4, len(path) - 4, 8)
    ]
    for cell, way in sorted(places, key=lambda place: -traffic[tuple(place[0])]):
        way = way / np.hypot(*way)
        along_m = cell_m * (np.tensordot(way, np.indices(free.shape), 1) - way @ cell)
        bars, _ = ndimage.label(free & (np.abs(along_m) < _BARRIER_M / 2))
        bar = bars == bars[tuple(cell)]
        if bar.sum() * cell_m**2 > _WIDEST_CORRIDOR_M * _BARRIER_M:
            continue
        regions, _ = ndimage.label(roomy & ~bar)
        if np.bincount(regions[regions > 0]).max() > 0.95 * roomy.sum():
            return bar
    raise ValueError("The map has no corridor with a way round it.")


def changed_building(file: Path, folder: Path) -> Path:
    """Write the building as its map does not know it: with boxes, and with a corridor closed."""
    grid, rng = read_map(file), np.random.default_rng(0)
    free, cell_m = grid.values == FREE, grid.resolution_m
    changed = free & ~_barrier(free, cell_m, rng)
    boxes = round(free.sum() * cell_m**2 / _FLOOR_PER_BOX_M2)
    for i, j in rng.choice(np.argwhere(free), boxes):
        length, width = np.rint(rng.uniform(*_BOX_M, 2) / cell_m).astype(int)
        changed[i : i + length, j : j + width] = False
    folder.mkdir(parents=True, exist_ok=True)
    Image.fromarray(changed.T[::-1] * np.uint8(254)).save(folder / "changed.png")
    (folder / "changed.yaml").write_text(
        f"image: changed.png\nresolution: {cell_m}\norigin: {grid.origin.tolist()}\n"
        "negate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
    )
    return folder / "changed.yaml"


def deliveries(options: Namespace) -> list[dict] | None:
    """Each policy makes 200 deliveries of 20 to 50 m in each building."""
    if not options.data:
        print("Skipped: it needs --data.")
        return None
    rows, commands = [], []
    for building, name in MAPS.items():
        file, folder = options.data / name, options.out / "deliveries" / building
        wrong = "--world", changed_building(file, folder), "--map", file
        cases = {
            "true map": ("--map", file),
            "people": ("--map", file, "--people", 12),
            "wrong map": (*wrong, "--set", "episode.localisation_error_m=0.1"),
            "no map": ("--world", file),
        }
        for driver, (flags, its_cases) in _DRIVERS.items():
            for case in its_cases:
                rows.append({"navigator": driver, "label": f"{building}, {case}"})
                commands.append((folder / f"{driver}, {case}", *flags, *cases[case], *TRIPS))
    return [score | row for row, score in zip(rows, evaluate_all(commands), strict=True)]
