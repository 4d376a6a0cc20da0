"""The long runs that other parts score, and how steadily they learn."""

from argparse import Namespace
from pathlib import Path

from commands import evaluate_all, train

from ddpg_nav.util.tables import read_rows

SEEDS = range(3)
STEPS = {"burger": 2_000_000, "waffle_pi": 2_000_000, "turtlebot4": 2_800_000, "courier": 2_800_000}
_LAST_POLICY = ("--set", "train.validations=1", "--set", "train.validation_episodes=100")
_DEFAULT_TASKS = {
    "clutter": ("--world", "clutter"),
    "crowd": ("--world", "crowd"),
    "rooms with walkers": ("--world", "rooms", "--people", 12, "--make-way", 1),
}
_CLUTTER = ("--world", "clutter")


def trained(options: Namespace, robot: str) -> list[Path]:
    """Train a robot's policy with each seed, unless that is done, and return the run folders."""
    runs = [options.out / f"{robot}-{seed}" for seed in SEEDS]
    for seed, run in zip(SEEDS, runs, strict=True):
        train(run, "--robot", robot, "--seed", seed, "--steps", STEPS[robot], *_LAST_POLICY)
    return runs


def training(options: Namespace) -> dict[str, list[dict]]:
    """The runs whose policies the other parts score, and from which the shipped ones are taken."""
    return {robot: [train(run) for run in trained(options, robot)] for robot in STEPS}


def default(options: Namespace) -> dict[str, list[dict]]:
    """`ddpg-nav train` as it comes: its time, and its policies on 500 episodes of each task."""
    train(options.out / "warm-up", "--steps", 3000)
    runs = [options.out / f"default-{seed}" for seed in SEEDS]
    timed = [train(run, "--seed", seed) for seed, run in zip(SEEDS, runs, strict=True)]
    found = {}
    for task, flags in _DEFAULT_TASKS.items():
        tests = [(run / task, "--policy", run, "--episodes", 500, *flags) for run in runs]
        found[task] = [one | score for one, score in zip(timed, evaluate_all(tests), strict=True)]
    return found


def stability(options: Namespace) -> list[list[float]]:
    """Validation success through each of 10 runs, which go on long after reaching the target."""
    checks = ("--set", "train.validations=3", "--set", "train.validation_episodes=128")
    curves = []
    for seed in range(10):
        run = options.out / f"stability-{seed}"
        train(run, *_CLUTTER, "--steps", 300_000, "--seed", seed, *checks)
        curves.append([float(row["success_rate"]) for row in read_rows(run / "validation.csv")])
    return curves
