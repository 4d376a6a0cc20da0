"""The evaluation loop, for every simulator and the robot."""

from collections.abc import Callable

import numpy as np

from ddpg_nav.common import Array
from ddpg_nav.task.navigation import Navigation, Result


def evaluate(
    act: Callable[[Array], Array],
    navigation: Navigation,
    episodes: int,
    watch: Callable[[list[Result]], None] = lambda finished: None,
    enough: Callable[[], bool] = lambda: False,
) -> list[Result]:
    """Play the next `episodes` with no exploration noise, and return them in order.

    `watch` is called before each step and after an episode's last, with the results so far.
    An episode that its simulator broke is played again. Once `enough` is true no more begin, but
    those under way are played out, since the long ones are the failures.
    """
    end = navigation.next_number + episodes
    navigation.begin()
    results: list[Result] = []
    playing = np.arange(navigation.count) < episodes
    while playing.any():
        watch(results)
        navigation.step(act(navigation.observations))
        if len(broken := np.flatnonzero(playing & navigation.broken)):
            navigation.begin_again(broken)
        ended = np.flatnonzero(playing & (navigation.outcome > 0))
        if len(ended):
            results += [navigation.result(index) for index in ended.tolist()]
            watch(results)
            wanted = 0 if enough() else max(end - navigation.next_number, 0)
            playing[ended[wanted:]] = False
            if wanted:
                navigation.begin(ended[:wanted])
    return sorted(results, key=lambda result: result.number)
