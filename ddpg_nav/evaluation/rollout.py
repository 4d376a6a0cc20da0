"""The loop that plays episodes with no exploration noise, on every backend."""

from collections.abc import Callable

import numpy as np

from ddpg_nav.env.episode import EpisodeResult
from ddpg_nav.env.navigation_env import NavigationEnv
from ddpg_nav.util.arrays import Array


def play_episodes(
    act: Callable[[Array], Array],
    env: NavigationEnv,
    episodes: int,
    *,
    on_step: Callable[[], None] = lambda: None,
    on_command: Callable[[], None] = lambda: None,
    on_result: Callable[[EpisodeResult], None] = lambda result: None,
    enough: Callable[[], bool] = lambda: False,
) -> list[EpisodeResult]:
    """Play the environment's next `episodes`, and return their results in order.

    `act` maps observations to actions. `on_step` is called before each step and after an
    episode's last, `on_command` as `NavigationEnv.step` says, and `on_result` as each episode ends.
    An episode that its simulator broke is played again. Once `enough` is true no more begin, but
    those under way are played out, since the long ones are the failures.
    """
    end_number = env.next_number + episodes
    env.reset()
    results: list[EpisodeResult] = []
    playing = np.arange(env.count) < episodes
    while playing.any():
        on_step()
        env.step(act(env.observations), on_command)
        broken = np.flatnonzero(playing & env.broken)
        if len(broken):
            env.restart(broken)
        ended = np.flatnonzero(playing & (env.outcome > 0))
        if not len(ended):
            continue
        for index in ended.tolist():
            results.append(env.result(index))
            on_result(results[-1])
        on_step()
        left = 0 if enough() else max(end_number - env.next_number, 0)
        playing[ended[left:]] = False
        if left:
            env.reset(ended[:left])
    return sorted(results, key=lambda result: result.number)
