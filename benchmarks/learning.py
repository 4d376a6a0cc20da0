"""The long runs that other parts score, and how steadily they learn."""

from argparse import Namespace
from pathlib import Path

from commands import train

from ddpg_nav.util.tables import read_rows

SEEDS = range(3)
STEPS = {"burger": 2_000_000, "waffle_pi": 2_000_000, "turtlebot4": 2_800_000, "courier": 2_800_000}
_LAST_POLICY = ("--set", "train.validations=1", "--set", "train.validation_episodes=100")
# This gives the observation, reward and action of the Gymnasium environment.
_CLUTTER = ("--world", "clutter", "--set", "observation.motion_steps=4")


def trained(options: Namespace, robot: str) -> list[Path]:
    """Train a robot's policy with each seed, unless that is done, and return the run folders."""
    runs = [options.out / f"{robot}-{seed}" for seed in SEEDS]
    for seed, run in zip(SEEDS, runs, strict=True):
        train(run, "--robot", robot, "--seed", seed, "--steps", STEPS[robot], *_LAST_POLICY)
    return runs


def training(options: Namespace) -> dict[str, list[dict]]:
    """The runs whose policies the other parts score, and from which the shipped ones are taken."""
    return {robot: [train(run) for run in trained(options, robot)] for robot in STEPS}


def stability(options: Namespace) -> list[list[float]]:
    """Validation success through each of 10 runs, which go on long after reaching the target."""
    checks = ("--set", "train.validations=3", "--set", "train.validation_episodes=128")
    curves = []
    for seed in range(10):
        run = options.out / f"stability-{seed}"
        train(run, *_CLUTTER, "--steps", 300_000, "--seed", seed, *checks)
        curves.append([float(row["success_rate"]) for row in read_rows(run / "validation.csv")])
    return curves
