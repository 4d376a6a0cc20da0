"""Four robots that are no TurtleBot, each trained with the default settings."""

from argparse import Namespace
from collections import Counter
from pathlib import Path

from commands import evaluate, evaluate_all, train
from learning import SEEDS
from stand_in import guarded_goals

from ddpg_nav.config.settings import Split
from ddpg_nav.ros.gazebo.installed import modern_gazebo

ROOT = Path(__file__).resolve().parents[1]
BODIES = ("cart", "rear_axle", "small_disc", "corner_lidars")
TASKS = {
    "clutter": ("--world", "clutter", "--episodes", 500),
    "rooms": ("--world", "rooms", "--episodes", 500),
    "door": ("--world", "door", "--episodes", 200),
    "bay": ("--world", "bay", "--episodes", 200),
    "docking": ("--world", "clutter", "--episodes", 100, "--set", "episode.docking=true"),
    "no brake": ("--world", "clutter", "--episodes", 200, "--set", "action.brake=false"),
}
_GAZEBO_EPISODES = 100
_STAND_IN_EPISODES = 40


def _trained(options: Namespace, body: str, seed: int) -> Path:
    run = options.out / f"{body}-{seed}"
    train(run, "--robot", ROOT / "examples" / "bodies" / f"{body}.yaml", "--seed", seed)
    return run


def bodies(options: Namespace) -> list[dict]:
    """Train each body with three seeds, one run at a time, and score them on each task."""
    rows = []
    for body in BODIES:
        runs = [_trained(options, body, seed) for seed in SEEDS]
        scores = {
            task: evaluate_all([(run / task, "--policy", run, *flags) for run in runs])
            for task, flags in TASKS.items()
        }
        rows.append({"body": body, "runs": [train(run) for run in runs], "scores": scores})
    return rows


def cart(options: Namespace) -> dict[str, dict]:
    """Take the cart's first seed through the door and out of the bay, as near to real as we can."""
    run, found = _trained(options, "cart", 0), {}
    for world in ("door", "bay"):
        if not modern_gazebo().missing:
            flags = "--world", world, "--episodes", _GAZEBO_EPISODES, "--sim", "gazebo"
            found[f"{world}, Gazebo"] = evaluate(run / f"gazebo-{world}", "--policy", run, *flags)
        for frame in ("map", "odom"):
            tally: Counter[str] = Counter()
            numbers = range(_STAND_IN_EPISODES)
            drives = guarded_goals(str(run), "", numbers, Split.TEST, world, frame == "map")
            for result, link, _ in drives:
                tally[result.outcome.name.lower()] += 1
                tally["true contact"] += bool(link.stand_in.least_clearance_m == 0)
            found[f"{world}, stand-in, goals in {frame}"] = dict(tally)
    return found
