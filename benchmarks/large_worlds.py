"""Loading time and the cost of a step, in floor plans of growing size with the same rooms.

Usage: python benchmarks/large_worlds.py [SIDE_M]...
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium
import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

import ddpg_nav  # noqa: F401  # Registers the environment.

RESOLUTION_M = 0.05
ROBOTS, STEPS = 64, 2000


def write_building(folder: Path, side_m: float) -> Path:
    """Rooms of 5 m, each with four doors and a desk."""
    room = np.full((100, 100), 254, np.uint8)
    room[:2] = room[:, :2] = 0
    room[:2, 40:60] = room[40:60, :2] = 254
    room[20:35, 60:85] = 0
    pixels = np.pad(np.tile(room, (round(side_m / 5),) * 2), 2)
    Image.fromarray(pixels).save(folder / "map.png")
    (folder / "map.yaml").write_text(
        f"image: map.png\nresolution: {RESOLUTION_M}\norigin: [0, 0, 0]\n"
        "negate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
    )
    return folder / "map.yaml"


def measure(side_m: float) -> str:
    with TemporaryDirectory() as folder:
        building = write_building(Path(folder), side_m)
        began_s = time.perf_counter()
        envs = gymnasium.make_vec("ddpg_nav/Navigate-v0", ROBOTS, world=building)
        loading_s = time.perf_counter() - began_s
    envs.reset(seed=0)
    steps_s = []
    for _ in range(STEPS):
        began_s = time.perf_counter()
        envs.step(np.tile([-0.5, 0.5], (ROBOTS, 1)))  # Small circles, so that episodes last.
        steps_s.append((time.perf_counter() - began_s) / ROBOTS)
    return (
        f"{side_m:g} m, {(side_m / RESOLUTION_M) ** 2 / 1e6:.2f} megapixels: "
        f"loads in {loading_s:.1f} s; a robot's step takes {1e6 * np.median(steps_s):.1f} us, "
        f"or {1e6 * np.mean(steps_s):.1f} us with the resets"
    )


if __name__ == "__main__":
    threadpool_limits(1)
    measure(10)  # Imports and compiles.
    for side in map(float, sys.argv[1:] or (10, 100, 275)):
        print(measure(side), flush=True)
