"""ORCA (van den Berg et al., 2011) as a peer, on the same tracks and sub-goals as our policies.

python benchmarks/orca_peer.py [ROUNDS] [EPISODES] [WORLD]...

That searches for its parameters on validation episodes, and prints each `Tuning` that did better.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import Settings, Split, load_settings
from ddpg_nav.env.navigation_env import NavigationEnv
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.evaluation.scores import Score
from ddpg_nav.navigator.action import to_actions
from ddpg_nav.perception.tracker import MOVING_S, body_radius_m
from ddpg_nav.sim.backend import BUILTIN
from ddpg_nav.util.arrays import Array
from ddpg_nav.worlds.catalogue import checked_worlds
from ddpg_nav.worlds.people.orca import OrcaParameters, Rvo

SETTINGS = {
    "robot": "courier",
    "observation.sectors": 72,
    "observation.tracks": True,
    "observation.motion_steps": 0,
    "action.ramp": True,
    "action.reverse": True,
}
_TUNED_ON = ("circle_crossing", "plaza", "busy")
_NEAR_M = 1.5  # Returns within this are static obstacles,
_EXPLAINED_M = 0.45  # unless they are this near to a track.


class Tuning(NamedTuple):
    """The peer's parameters."""

    horizon_s: float = 2.5
    margin_m: float = 0.25  # Around what moves.
    static_margin_m: float = 0.04
    lead_s: float = 0.2  # It plans from where everybody will be by then.
    responsibility: float = 1.5  # ORCA does half of the avoiding. This many times that is done.
    turn_gain: float = 2.5  # In rad/s, for each radian between its heading and ORCA's velocity.


# From 60 rounds of `main` on `circle_crossing` and `plaza`, and 40 on those and `busy`.
IN_THE_OPEN = Tuning(2.1, 0.25, 0.024, 0.36, 1.5, 4.0)
AMONG_WALLS = Tuning(1.4, 0.32, 0.026, 0.21, 1.1, 2.8)


def acting_in(env: NavigationEnv, tuning: Tuning) -> Callable[[Array], Array]:
    """Return a function that gives actions (robots, 2) from the env's tracks and sectors."""
    robot, navigator = env.robot, env.navigator
    tracker, top_mps = navigator.perception.tracker, env.limits.linear_mps
    rvo = Rvo(OrcaParameters(env.period_s, 10, 48, tuning.horizon_s, tuning.horizon_s, 0))

    def command(index: int) -> tuple[float, float]:
        x, y, yaw = env.navigator.readings.pose[index]
        heading = np.exp(1j * yaw)
        own = env.navigator.readings.velocity[index, 0] * heading
        tracks = tracker.tracks[index, : tracker.counts[index]]
        tracks = tracks[(tracks["still_s"] < MOVING_S) | tracks["is_person"]]
        places = tracks["position"] + tracker.delay_s[index] * tracks["velocity"] - complex(x, y)
        radii_m = np.array([body_radius_m(track) for track in tracks])
        points = navigator.sectors_m[index] * np.exp(1j * navigator.bearings_rad) * heading
        explained = (np.abs(points[:, None] - places) < _EXPLAINED_M).any(axis=1)
        points = points[(np.abs(points) < _NEAR_M) & ~explained]

        velocities = np.concatenate([[own], tracks["velocity"], 0 * points])
        positions = np.concatenate([[0], places, points]) + tuning.lead_s * velocities
        radii = [robot.enclosing_radius_m, *(radii_m + tuning.margin_m)]
        radii += [tuning.static_margin_m] * len(points)
        way = complex(*navigator.subgoals[index]) - complex(x, y)
        wanted = top_mps * way / max(abs(way), top_mps / 2)
        ((vx, vy),) = rvo.velocities(
            [(float(radius_m), top_mps) for radius_m in radii],
            positions.view(float).reshape(-1, 2).tolist(),
            velocities.view(float).reshape(-1, 2).tolist(),
            [[wanted.real, wanted.imag]],
        )
        chosen = (wanted + tuning.responsibility * (complex(vx, vy) - wanted)) / heading
        return chosen.real, tuning.turn_gain * float(np.angle(chosen))

    def act(_: Array) -> Array:
        commands = np.zeros((env.count, 2))
        for index in np.flatnonzero(env.outcome == 0):
            commands[index] = command(index)
        return to_actions(env.limits, commands)

    return act


def _score(tuning: Tuning, settings: Settings, episodes: int) -> Score:
    robot = load_robot(settings.robot)
    with BUILTIN.open(EnvConfig(settings, robot, checked_worlds(settings, robot))) as make_env:
        env = make_env(Split.VALIDATION, min(episodes, 32), 0)
        return Score.of(play_episodes(acting_in(env, tuning), env, episodes))


def main(rounds: str = "40", episodes: str = "120", *worlds: str) -> None:
    """Change some parameters of the best so far in each round."""
    threadpool_limits(1)
    given = {"world": list(worlds or _TUNED_ON), "episode.max_steps": 200}
    settings = load_settings("", SETTINGS | given)
    rng, best, merit = np.random.default_rng(0), Tuning(), -np.inf
    for done in range(int(rounds)):
        factors = np.exp(rng.normal(0, 0.5, len(best)) * (rng.random(len(best)) < 0.4 * bool(done)))
        tried = Tuning(*(float(f"{value:.2g}") for value in best * factors))
        if (found := _score(tried, settings, int(episodes))).merit > merit:
            best, merit = tried, found.merit
            print(done, found.success_rate, found.collision_rate, best, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
