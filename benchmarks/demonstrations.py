"""What demonstrations are worth: for a sparse reward, and for a style of driving."""

import os
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from commands import evaluate, evaluate_all, train

from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.sim.backend import make_builtin_env
from ddpg_nav.util.tables import read_rows
from ddpg_nav.worlds.floor import Floor
from ddpg_nav.worlds.scene import BOTH, Scene, rectangle
from ddpg_nav.worlds.world import FixedEpisode, World

TARGET = 0.9
_RECORDING = ("--world", "clutter", "--episodes", 36, "--record")
_RECORDING_SEED = 1000  # Its worlds are none of those that policies are scored in.
_SPARSE = dict.fromkeys(("progress", "time", "proximity", "steering", "personal_space"), 0)
_SPARSE |= {"reverse": 0, "arrival": 10, "collision": -5}
_ROOM = [rectangle(0, side * 2.4, 0, 5, 0.1) for side in (-1, 1)]
_ROOM += [rectangle(side * 2.4, 0, 0, 0.1, 5) for side in (-1, 1)]


def _settings(**values: object) -> list[str]:
    return [f"--set={key.replace('__', '.')}={value}" for key, value in values.items()]


def _recorded(options: Namespace, driver: str) -> Path:
    os.environ["PYTHONPATH"] = os.pathsep.join(
        [str(Path(__file__).parent), os.getenv("PYTHONPATH", "")]
    )
    folder = options.out / "demonstrations" / driver.replace(":", "-")
    evaluate(folder, "--policy", driver, "--seed", _RECORDING_SEED, *_RECORDING)
    return folder / "bag"


def _train_all(runs: dict[Path, list]) -> None:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda run: train(run, "--world", "clutter", *runs[run]), runs))


def _lacks_ros() -> bool:
    if not find_spec("rclpy"):
        print("Skipped: recording a bag needs ROS.")
    return not find_spec("rclpy")


def sparse(options: Namespace) -> dict[str, list[dict]] | None:
    """The steps to 90% in `clutter`, with a reward for arrival and collision only."""
    if _lacks_ros():
        return None
    shared = _settings(**{f"reward__{key}": value for key, value in _SPARSE.items()})
    # Reversing is off for both, since random actions would else take the robot nowhere.
    shared += _settings(action__reverse="false", train__validation_episodes=128)
    demo = ["--demo", _recorded(options, "dwa")]
    cases = {
        "with demonstrations": [*demo, "--steps", 60_000, *_settings(train__validations=6)],
        "without": ["--steps", 300_000, *_settings(train__validations=10)],
    }
    found = {}
    for name, flags in cases.items():
        runs = {
            options.out / "sparse" / f"{name}-{k}": [*flags, *shared, "--seed", k] for k in range(5)
        }
        _train_all(runs)
        scores = evaluate_all([(run / "test", "--policy", run, "--episodes", 200) for run in runs])
        found[name] = [
            score | {"steps_to_target": _steps_to_target(run)}
            for run, score in zip(runs, scores, strict=True)
        ]
    return found


def _steps_to_target(run: Path) -> int | None:
    rows = read_rows(run / "validation.csv")
    reached = (int(row["steps"]) for row in rows if float(row["success_rate"]) >= TARGET)
    return next(reached, None)


def _even_choice(split: Split, number: int, rng: np.random.Generator) -> FixedEpisode:
    """A pillar or a short wall, exactly half way to the goal, which the robot roughly faces."""
    half_width_m = rng.uniform(0.1, 0.4)
    polygons, circles = list(_ROOM), np.zeros((0, 4))
    if number % 2:
        polygons.append(rectangle(0, 0, 0, 0.1, 2 * half_width_m))
    else:
        circles = np.array([[0, 0, half_width_m, BOTH]])
    floor = Floor(Scene([(corners, BOTH) for corners in polygons], circles), 0.14, walled=True)
    start = np.array([-rng.uniform(1.1, 1.8), 0, rng.uniform(-0.2, 0.2)])
    route = floor.route_to(np.array([rng.uniform(1.0, 1.8), 0]), 10.0)
    return FixedEpisode("even", floor, route, start)


def even_choices(run: Path | str, split: Split = Split.TEST, episodes: int = 200) -> dict:
    """Return the shares of even choices in which a policy arrives, and goes by each side."""
    policy = read_policy(run)
    settings, robot = policy.adopt(load_settings("", {"mode": "eval"}))
    world = World("even", lambda rng: _even_choice(split, 0, rng).floor, fixed_episode=_even_choice)
    env = make_builtin_env(EnvConfig(settings, robot, [world]), split, 50, 0)
    sides: dict[int, float] = {}

    def note_sides() -> None:
        for index in np.flatnonzero(env.ground_truth.pose[:, 0] > 0).tolist():
            sides.setdefault(env.backend.playing[index].number, env.ground_truth.pose[index, 1])

    results = play_episodes(policy.acting_on(env.navigator), env, episodes, on_step=note_sides)
    passed = np.array([sides.get(result.number, 0.0) for result in results])
    arrived = np.mean([result.outcome == Outcome.ARRIVAL for result in results])
    return {"left": (passed > 0).mean(), "right": (passed < 0).mean(), "arrived": arrived}


def style(options: Namespace) -> dict[str, list[dict]] | None:
    """Which side each policy takes in even choices, and how often it still arrives in `clutter`."""
    if _lacks_ros():
        return None
    found = {}
    for driver in ("Left", "Right"):
        flags = ["--demo", _recorded(options, f"one_sided:{driver}"), "--steps", 150_000]
        flags += _settings(
            imitation__method="gail", train__validations=2, train__validation_episodes=128
        )
        runs = {options.out / "style" / f"{driver}-{k}": [*flags, "--seed", k] for k in range(3)}
        _train_all(runs)
        scores = evaluate_all([(run / "test", "--policy", run, "--episodes", 300) for run in runs])
        found[driver] = [score | even_choices(run) for run, score in zip(runs, scores, strict=True)]
    return found
