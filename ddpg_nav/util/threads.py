"""Shares the robots of one kernel call among all the cores that the process may use."""

import inspect
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any
from weakref import WeakSet

_LEAST_ROWS = 16  # Fewer are done before another thread has woken.
_PARTS_A_CORE = 2  # So that a core that gets the easy rows can take more of them.
_other_work: WeakSet[Future[Any]] = WeakSet()


def usable_cores() -> int:
    """Return how many cores this process may use, which `taskset` can lower."""
    if hasattr(os, "sched_getaffinity"):  # macOS has none.
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def leave_a_core_to(work: Future[Any]) -> None:
    """Keep `in_threads` off one core until this work of another thread is done.

    A helper that shares a core is often put aside in the middle of its part, and holds up the rest.
    """
    _other_work.add(work)


def _free_cores() -> int:
    if multiprocessing.parent_process():  # The other workers have the other cores.
        return 1
    return usable_cores() - sum(not work.done() for work in list(_other_work))


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="kernel")


os.register_at_fork(after_in_child=_pool.cache_clear)  # A child has none of the threads.


def in_threads(kernel: Callable[..., None], *by_row: str) -> Callable[..., None]:
    """Return a function that calls `kernel` on parts of a batch, side by side.

    `by_row` names the arguments that have a row for each robot of the call. The kernel must release
    the GIL, and no row may depend on another. The result is then the same on any number of cores.
    """
    names = list(inspect.signature(kernel).parameters)
    positions = [names.index(name) for name in by_row]

    def call(*arguments: Any) -> None:
        rows = len(arguments[positions[0]])
        most_parts = rows // _LEAST_ROWS
        if most_parts < 2 or (cores := min(_free_cores(), most_parts)) < 2:
            kernel(*arguments)
            return
        count = min(_PARTS_A_CORE * cores, most_parts)
        edges = [rows * part // count for part in range(count + 1)]
        parts = iter(list(pairwise(edges)))

        def work() -> None:
            own = list(arguments)
            for first, end in parts:
                for position in positions:
                    own[position] = arguments[position][first:end]
                kernel(*own)

        helpers = [_pool().submit(work) for _ in range(cores - 1)]
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()

    return call
