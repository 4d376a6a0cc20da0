"""Sensor faults at top speed, and healthy drives, on the stand-in behind the real guard.

Usage: python benchmarks/faults.py faults|healthy [RUNS] [test|validation]
"""

import logging
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from drills import MID_DRIVE_FAULTS, fault_drill, healthy_drill
from threadpoolctl import threadpool_limits

from ddpg_nav.config.settings import Split
from ddpg_nav.util.log import logger

_FIRST_DRILL = 1008  # The check has been corrected by earlier ones, so they test nothing.


def faults(pool: ProcessPoolExecutor, runs: int, split: Split) -> None:
    """Print a row of a Markdown table for each fault."""
    print("| Fault | Stopped after, s | In time | Named | Dropped | Contacts | False arrivals |")
    for fault, (limit_s, words) in MID_DRIVE_FAULTS.items():
        numbers = range(_FIRST_DRILL, _FIRST_DRILL + runs)
        drills = list(pool.map(partial(fault_drill, fault, split=split), numbers))
        times_s = np.array([drill.stopped_after_s for drill in drills])
        counts = [
            np.sum(times_s <= limit_s),
            sum(any(each in drill.message for each in words) for drill in drills),
            sum(drill.dropped for drill in drills),
            sum(drill.contact for drill in drills),
            sum(drill.false_arrival for drill in drills),
        ]
        spread = f"{np.median(times_s):.1f} ({times_s.min():.1f}-{times_s.max():.1f})"
        print(f"| `{fault}` | {spread} | {' | '.join(map(str, counts))} |", flush=True)


def healthy(pool: ProcessPoolExecutor, runs: int, split: Split) -> None:
    """Print every false stop, and how the drives ended."""
    numbers = range(_FIRST_DRILL, _FIRST_DRILL + runs)
    drills = list(pool.map(partial(healthy_drill, split=split), numbers))
    for number, drill in zip(numbers, drills, strict=True):
        if drill.false_stop:
            print(f"False stop in {number}, {drill.about}: {drill.false_stop}")
    print(f"{sum(bool(drill.false_stop) for drill in drills)} false stops in {runs} drives")
    print(dict(Counter(drill.outcome.name.lower() for drill in drills)))
    print(f"{sum(drill.doubt_share > 0 for drill in drills)} were ever in doubt")


if __name__ == "__main__":
    threadpool_limits(1)
    logger.handlers[:] = [logging.NullHandler()]
    run, default_runs = {"faults": (faults, 20), "healthy": (healthy, 504)}[sys.argv[1]]
    with ProcessPoolExecutor() as workers:
        run(
            workers,
            int(sys.argv[2]) if len(sys.argv) > 2 else default_runs,
            Split[sys.argv[3].upper()] if len(sys.argv) > 3 else Split.TEST,
        )
