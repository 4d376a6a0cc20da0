"""How soon a whole command learns `clutter`: ours, and a tuned Stable-Baselines3's."""

import subprocess
import sys
import time
from argparse import Namespace
from pathlib import Path

from commands import evaluate_all, train

from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.evaluation.scores import Score
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.sim.backend import make_builtin_env
from ddpg_nav.worlds.catalogue import checked_worlds

TARGET = 0.97
_SEEDS = range(10)
_BUDGETS = (10_000, 14_000, 20_000, 28_000, 40_000, 56_000, 80_000, 112_000, 160_000)
_VALIDATION_SEED = 7  # So that these are not the episodes that our run has validated on.


def _warm_up(options: Namespace) -> None:
    train(options.out / "warm-up", "--steps", 3000)


def sprint(options: Namespace) -> list[dict]:
    """A whole command in under 10 s, on each of 10 seeds."""
    _warm_up(options)
    runs = [options.out / f"sprint-{seed}" for seed in _SEEDS]
    flags = "--world", "clutter", "--minutes", 0.16
    timed = [train(run, *flags, "--seed", seed) for seed, run in enumerate(runs)]
    scores = evaluate_all([(run / "test", "--policy", run, "--episodes", 1000) for run in runs])
    return [one | score for one, score in zip(timed, scores, strict=True)]


def _ours(folder: Path, steps: int, seed: int) -> float:
    return train(folder, "--world", "clutter", "--steps", steps, "--seed", seed)["wall_s"]


def _peer(folder: Path, steps: int, seed: int) -> float:
    folder.mkdir(parents=True, exist_ok=True)
    flags = ["--steps", steps, "--seed", seed, "--out", folder / "policy.npz"]
    began_s = time.monotonic()
    script = Path(__file__).with_name("sb3_peer.py")
    subprocess.run([sys.executable, script, *map(str, flags)], check=True)
    return time.monotonic() - began_s


def validated(path: Path) -> float:
    """Return a policy's success rate in 256 validation episodes."""
    policy = read_policy(path)
    settings, robot = policy.adopt(load_settings("", {"mode": "eval"}))
    config = EnvConfig(settings, robot, checked_worlds(settings, robot))
    env = make_builtin_env(config, Split.VALIDATION, 128, _VALIDATION_SEED)
    return Score.of(play_episodes(policy.acting_on(env.navigator), env, 256)).success_rate


def peers(options: Namespace) -> dict[str, list[dict]]:
    """Each seed is trained afresh on ever larger budgets, until it validates at the target."""
    _warm_up(options)
    commands = {"ours": _ours, "Stable-Baselines3": _peer}
    found: dict[str, list[dict]] = {name: [] for name in commands}
    for seed in _SEEDS:
        for name, command in commands.items():  # By turns, in case the machine's speed changes.
            curve = []
            for steps in _BUDGETS:
                folder = options.out / "peers" / f"{name}-{seed}-{steps}"
                curve.append((command(folder, steps, seed), validated(folder / "policy.npz")))
                if curve[-1][1] >= TARGET:
                    break
            policy = str(folder / "policy.npz")
            found[name].append(
                {"curve": curve, "wall_s": curve[-1][0], "steps": steps, "file": policy}
            )
    runs = [run for each in found.values() for run in each]
    tests = [
        (Path(run["file"]).with_name("test"), "--policy", run["file"], "--episodes", 500)
        for run in runs
    ]
    for run, score in zip(runs, evaluate_all(tests), strict=True):
        run |= score
    return found
