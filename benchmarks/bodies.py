"""Robots that the policy `any` never trained on, beside policies that were trained for them."""

from argparse import Namespace
from collections import Counter
from pathlib import Path

from commands import evaluate, evaluate_all, train
from learning import SEEDS
from stand_in import guarded_goals

from ddpg_nav.config.robot import SHIPPED_ROBOTS, load_robot
from ddpg_nav.config.settings import Split
from ddpg_nav.ros.gazebo.installed import modern_gazebo
from ddpg_nav.worlds.generators.narrows import can_leave_a_bay

ROOT = Path(__file__).resolve().parents[1]
# The cart was looked at while `any` was developed, and `corner_lidars` in a bay.
BODIES = ("burger", "turtlebot4", "jackal", "small_disc", "rear_axle", "corner_lidars", "cart")
TASKS = {
    "clutter": ("--world", "clutter", "--episodes", 500),
    "rooms": ("--world", "rooms", "--episodes", 500),
    "encounters": ("--world", "encounters", "--episodes", 540),
    "driving test": ("--world", "driving_test"),
    "door": ("--world", "door", "--episodes", 200),
    "bay": ("--world", "bay", "--episodes", 200),
    "docking": ("--world", "clutter", "--episodes", 100, "--set", "episode.docking=true"),
    "no brake": ("--world", "clutter", "--episodes", 200, "--set", "action.brake=false"),
}
_GAZEBO_EPISODES = 100
_STAND_IN_EPISODES = 40


def _profile(body: str) -> str | Path:
    return body if body in SHIPPED_ROBOTS else ROOT / "examples" / "bodies" / f"{body}.yaml"


def _trained(options: Namespace, body: str, seed: int, *flags: object) -> Path:
    run = options.out / "-".join(map(str, (body, seed, *flags)))
    train(run, "--robot", _profile(body), "--seed", seed, *flags)
    return run


def _row(options: Namespace, body: str, label: str, policies: list) -> dict:
    scores = {}
    for task, flags in TASKS.items():
        if task == "bay" and not can_leave_a_bay(load_robot(str(_profile(body)))):
            continue
        folder, flags = options.out / body / task, (*flags, "--robot", _profile(body))
        commands = [(folder / Path(each).name, "--policy", each, *flags) for each in policies]
        scores[task] = evaluate_all(commands)
    runs = [train(each) for each in policies if isinstance(each, Path)]
    return {"body": f"{body}, {label}", "runs": runs, "scores": scores}


def any_robot(options: Namespace) -> list[dict]:
    """Score the shipped policy `any` on each body."""
    return [_row(options, body, "by any", ["any"]) for body in BODIES]


def bodies(options: Namespace) -> list[dict]:
    """Train each body with three seeds, for a minute from `any` and from nothing, and score it."""
    starts = {"a minute from any": ("--policy", "any", "--minutes", 1), "from nothing": ()}
    return [
        _row(options, body, label, [_trained(options, body, seed, *flags) for seed in SEEDS])
        for body in BODIES
        for label, flags in starts.items()
    ]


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
