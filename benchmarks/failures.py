"""Whether three minutes of `train --failures` cure a kind of failure, and cost nothing elsewhere.

Usage: python benchmarks/failures.py FOLDER burger|courier|cart [SEED]...

The failures are those of seed 0's test episodes. The policies are then scored on those of seed 1.
The control trains as long without `--failures`. Runs that are finished in FOLDER are not repeated.
"""

import sys
from pathlib import Path
from typing import NamedTuple

from commands import evaluate, train

from ddpg_nav.util.tables import table

_CART = Path(__file__).resolve().parents[1] / "examples" / "bodies" / "cart.npz"
_EPISODES = 400  # Where it fails. Each other world has half as many.


class Case(NamedTuple):
    policy: str  # With none, a Burger first learns for a minute in the usual world.
    usual: str
    fails_in: str
    steps: int  # What two quiet cores make in three minutes.
    elsewhere: tuple[str, ...]


CASES = {
    "burger": Case("", "clutter", "crowd", 1_080_000, ("clutter", "rooms")),
    "courier": Case("courier", "everything", "crowd", 1_080_000, ("clutter", "circle_crossing")),
    "cart": Case(str(_CART), "everything", "stage4", 450_000, ("clutter", "rooms")),
}


def trained(folder: Path, case: Case, seeds: list[int]) -> dict[str, object]:
    """Return the first policy, and for each seed one that practised and a control."""
    first = case.policy or folder / "first"
    if not case.policy:
        train(folder / "first", "--world", case.usual, "--steps", case.steps // 3)
    failures = folder / "failures"
    evaluate(failures, "--policy", first, "--world", case.fails_in, "--episodes", _EPISODES // 2)
    policies: dict[str, object] = {"before": first}
    further = "--policy", first, "--world", case.usual, "--steps", case.steps
    for seed in seeds:
        for name, flags in (("practice", ("--failures", failures)), ("control", ())):
            policies[f"{name}-{seed}"] = run = folder / f"{name}-{seed}"
            train(run, *further, "--seed", seed, *flags)
    return policies


def failures_of(policy: object, folder: Path, case: Case) -> dict[str, str]:
    """Return how many fresh test episodes a policy fails in each world."""
    found = {}
    for world in (case.fails_in, *case.elsewhere):
        episodes = _EPISODES if world == case.fails_in else _EPISODES // 2
        flags = "--policy", policy, "--world", world, "--episodes", episodes, "--seed", 1
        score = evaluate(folder / world, *flags)
        found[world] = f"{round(episodes * (1 - score['success_rate']))} of {episodes}"
    return found


if __name__ == "__main__":
    out, chosen = Path(sys.argv[1], sys.argv[2]), CASES[sys.argv[2]]
    runs = trained(out, chosen, list(map(int, sys.argv[3:])) or [0])
    rows = [{"policy": k} | failures_of(v, out / "tests" / k, chosen) for k, v in runs.items()]
    print(table(rows))
