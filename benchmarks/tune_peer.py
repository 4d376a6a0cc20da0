"""Tunes `predictive` or `dwa` on validation episodes, by an evolution strategy.

python benchmarks/tune_peer.py PEER [--rounds N] [--seed N]

It starts from the peer's `Tuning`. Each round plays fresh episodes twice, with the parameters
changed at random and then the opposite way, and steps towards whatever did better.
"""

import argparse
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.episode import DROVE_INTO, EpisodeResult
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.peers import dwa, predictive
from ddpg_nav.policy.drivers import OtherPolicy, open_driver
from ddpg_nav.sim.backend import BUILTIN
from ddpg_nav.worlds.catalogue import checked_worlds

_BODIES = Path(__file__).resolve().parents[1] / "examples" / "bodies"
_ROOMS = {"world": "rooms", "episode.people": 10}
# Each task has its settings, its episodes in a round, and how many of them share one change.
TASKS = {
    "predictive": [
        ({"robot": "courier", "world": "circle_crossing"}, 40, 1),
        ({"robot": "courier", "world": "plaza"}, 32, 1),
        ({"robot": "courier", "world": "encounters"}, 63, 1),
        ({"robot": "courier", **_ROOMS}, 48, 1),
        ({"robot": "courier", **_ROOMS, "episode.make_way": 1}, 20, 1),
        ({"robot": "courier", "world": "clutter"}, 24, 1),
        ({"robot": "turtlebot4", "world": "crowd"}, 32, 1),
        ({"robot": str(_BODIES / "corner_lidars.yaml"), "world": "clutter"}, 16, 1),
    ],
    "dwa": [({"robot": "burger", "world": "mixed"}, 96, 12)],  # Its tables are slow to make.
}
_TUNINGS = {"predictive": predictive.Tuning, "dwa": dwa.Tuning}
_LIMIT_S = 45  # A longer trip counts as a failure, which saves much time.
_SPREAD = 0.4  # Of the logarithm of each parameter.
_STEP_SIZES = (10.0, 5.0)  # In the first round and in the last.


def utility(result: EpisodeResult) -> float:
    """Arrival counts most. Then come contacts, the robot's own above all, time and steering."""
    arrival = (result.outcome == Outcome.ARRIVAL) * (1 - 0.4 * result.time_s / _LIMIT_S)
    contact = 0.2 * (result.outcome == Outcome.COLLISION)
    contact += 0.3 * (result.person_contact == DROVE_INTO)
    return arrival - contact - 0.06 * result.turn_accel_radps2


def play(peer: str, task: dict, parameters: np.ndarray, seed: int) -> np.ndarray:
    """Return the utility of one episode for each row of `parameters`."""
    usual = open_driver(peer)
    settings, robot = usual.adopt(load_settings("", task))
    (world,) = checked_worlds(settings, robot)
    limit = {"episode.max_steps": round(_LIMIT_S / settings.action.period_s)}
    settings = settings.changed(dict(world.rules_in(Split.TEST)) | limit)
    tunings = (_TUNINGS[peer](*row) for row in parameters.tolist())
    driver = OtherPolicy(peer, lambda robot: usual.make(robot, next(tunings)), len(parameters))
    with BUILTIN.open(EnvConfig(settings, robot, [world])) as make_env:
        env = make_env(Split.VALIDATION, len(parameters), seed)
        results = play_episodes(driver.acting_on(env.navigator), env, env.count)
    return np.array([utility(result) for result in results])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=TASKS)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1, help="Of the first round's episodes.")
    options = parser.parse_args()
    threadpool_limits(1)
    rng, best = np.random.default_rng(options.seed), np.array(_TUNINGS[options.peer]())
    for seed, step_size in enumerate(np.linspace(*_STEP_SIZES, options.rounds), options.seed):
        slopes, means = [], []
        for task, episodes, sharing in TASKS[options.peer]:
            changes = rng.normal(size=(episodes // sharing, len(best))).repeat(sharing, axis=0)
            up, down = (
                play(options.peer, task, best * np.exp(sign * _SPREAD * changes), seed)
                for sign in (1, -1)
            )
            slopes.append(changes * (up - down)[:, None] / 2)
            means.append(round(float(np.mean([up, down])), 2))
        best *= np.exp(step_size * np.vstack(slopes).mean(axis=0))
        rounded = _TUNINGS[options.peer](*(float(f"{value:.2g}") for value in best))
        print(seed, means, rounded, flush=True)


if __name__ == "__main__":
    main()
