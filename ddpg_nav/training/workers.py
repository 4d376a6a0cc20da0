"""Steps the robots of a training run in several processes, while the run's own process learns."""

import gc
import multiprocessing
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NamedTuple

import numpy as np

from ddpg_nav.env.episode import EpisodeResult
from ddpg_nav.env.navigation_env import NavigationEnv, StepResult
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import RunError, UserError

_EPISODES_APART = 10**8  # The workers' episode numbers begin this far from each other.


class _Robots(NamedTuple):
    """What the learner reads of an environment between two steps, with a row for each robot."""

    observations: Array
    steps: Array
    has_new_goal: Array
    at_via: Array


class _Report(NamedTuple):
    """What a worker sends back of one step."""

    step: StepResult
    stepped: _Robots
    results: dict[int, EpisodeResult]  # By robot, for those that ended.
    restarted: _Robots  # Once those have begun their next episodes.
    next_number: int


class Workers:
    """Stands for one large `NavigationEnv`, whose robots are shared evenly among processes.

    They all take each step together, so a seed gives the same policy on any number of cores.
    """

    def __init__(
        self,
        make_env: Callable[[], NavigationEnv],
        workers: int,
        count: int,
        meanwhile: Callable[[], None],
    ) -> None:
        """Each worker calls `make_env` for `count` robots. `meanwhile` runs here as they step."""
        self.count = workers * count
        self.caution = 1.0
        self.next_number = 0
        self.void = self.broken = np.zeros(self.count, bool)  # The built-in simulator has neither.
        self._make_env, self._workers, self._each = make_env, workers, count
        self._meanwhile = meanwhile
        self._pipes: list[Connection] = []
        self._reports: list[_Report] = []

    def reset(self, robots: Array) -> None:
        """Go on to the next episodes of the robots that have ended. The first call starts all."""
        if self._reports:  # The workers have begun those episodes already.
            self._take([report.restarted for report in self._reports])
            self.next_number = max(report.next_number for report in self._reports) % _EPISODES_APART
            return
        for worker in range(self._workers):
            ours, theirs = multiprocessing.Pipe()
            self._pipes.append(ours)
            arguments = theirs, self.next_number + worker * _EPISODES_APART
            # A fork brings the worlds, the compiled kernels and any code of the user's.
            multiprocessing.get_context("fork").Process(target=self._work, args=arguments).start()
            theirs.close()
        self._take(self._received())

    def step(self, actions: Array) -> StepResult:
        """Drive for one control period."""
        with suppress(ConnectionError):  # `_received` tells of a worker that has gone.
            for pipe, part in zip(self._pipes, np.split(actions, self._workers), strict=True):
                pipe.send((part, self.caution))
        self._meanwhile()
        self._reports = self._received()
        self._take([report.stepped for report in self._reports])
        steps = [report.step for report in self._reports]
        return StepResult(*map(np.concatenate, zip(*steps, strict=True)))

    def result(self, index: int) -> EpisodeResult:
        """Return the measures of an episode that ended in the last step."""
        worker, robot = divmod(index, self._each)
        return self._reports[worker].results[robot]

    def close(self) -> None:
        """Let the workers end, which they also do if this process is killed."""
        for pipe in self._pipes:
            pipe.close()

    def _take(self, parts: list[_Robots]) -> None:
        joined = map(np.concatenate, zip(*parts, strict=True))
        self.observations, self.steps, self.has_new_goal, self.at_via = joined

    def _received(self) -> list:
        try:
            messages = [pipe.recv() for pipe in self._pipes]
        except (EOFError, ConnectionError) as error:
            raise RunError("A worker has ended. If memory ran out, lower train.workers.") from error
        for message in messages:
            if isinstance(message, Exception):
                raise message
        return messages

    def _work(self, pipe: Connection, first_number: int) -> None:
        """Serve one environment in a forked process, until the run closes its end of the pipe."""
        gc.freeze()  # The run's objects, such as tensors on a GPU, must not be freed here.
        self.close()
        with suppress(EOFError, ConnectionError):
            try:
                _serve(self._make_env(), pipe, first_number)
            except (UserError, RunError) as error:
                pipe.send(error)


def _serve(env: NavigationEnv, pipe: Connection, first_number: int) -> None:
    def robots() -> _Robots:
        return _Robots(env.observations, env.steps.copy(), env.has_new_goal, env.at_via)

    env.next_number = first_number
    env.reset()
    pipe.send(robots())
    while True:
        actions, env.caution = pipe.recv()
        step, stepped = env.step(actions), robots()
        ended = np.flatnonzero(step.terminated | step.truncated)
        results = {index: env.result(index) for index in ended.tolist()}
        if len(ended):
            env.reset(ended)
        pipe.send(_Report(step, stepped, results, robots(), env.next_number))
