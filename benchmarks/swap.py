"""Eight TurtleBot 4s on a circle of 2.5 m radius change sides, each by its own lidar.

python benchmarks/swap.py POLICY [RUNS] [test|validation]

Each starts within 5 cm and 0.1 rad of its place, facing the centre, and has noise and delays of
its own. One that has arrived stands there. Any contact between two fails the run.
"""

import sys

import numpy as np
from threadpoolctl import threadpool_limits

from ddpg_nav.config.settings import Settings, Split
from ddpg_nav.navigator.goals import Goals, Status
from ddpg_nav.navigator.navigator import Navigator
from ddpg_nav.policy.loading import PolicyFile, read_policy
from ddpg_nav.sim.backend import COMPILED_KERNELS
from ddpg_nav.sim.simulator import BuiltinSimulator
from ddpg_nav.worlds.scene import SEEN, Scene

ROBOTS = 8
CIRCLE_M = 2.5
LIMIT_S = 90.0
_JITTER = np.array([0.05, 0.05, 0.1])
_TICKS = 2  # In a control period. The others are seen where they were one tick earlier.


def run(policy: PolicyFile, rng: np.random.Generator) -> tuple[str, float]:
    """Return how one run ended, and after how many seconds."""
    settings, robot = policy.adopt(Settings())
    action = settings.action
    faults = settings.randomise.without_drift()
    simulator = BuiltinSimulator(robot, faults, action.period_s / _TICKS, ROBOTS)
    navigator = Navigator(robot, settings, ROBOTS, COMPILED_KERNELS)
    angles = np.arange(ROBOTS) * 2 * np.pi / ROBOTS
    goals = -CIRCLE_M * np.column_stack([np.cos(angles), np.sin(angles)])
    poses = np.column_stack([-goals, angles + np.pi]) + rng.uniform(-_JITTER, _JITTER, (ROBOTS, 3))

    def others(index: int) -> np.ndarray:
        discs = np.column_stack([poses[:, :2], np.tile([robot.radius_m, SEEN], (ROBOTS, 1))])
        return np.delete(discs, index, axis=0)

    for index, pose in enumerate(poses):
        simulator.place(index, Scene([], others(index)), pose, 0.0, int(rng.integers(2**62)))
    for step in range(1, round(LIMIT_S / action.period_s) + 1):
        observations = navigator.observe(simulator.readings(), Goals.at(goals))
        commands = navigator.command(policy.actor(observations))
        for _ in range(_TICKS):
            for index in range(ROBOTS):
                simulator.set_scene(index, Scene([], others(index)))
            simulator.drive(commands)
            poses = simulator.truth()[0]
            apart_m = np.linalg.norm(poses[:, None, :2] - poses[:, :2], axis=-1)
            if apart_m[np.triu_indices(ROBOTS, 1)].min() < 2 * robot.radius_m:
                return "contact", step * action.period_s
        if (navigator.status == Status.ARRIVED).all():
            return "arrival", step * action.period_s
    return "timeout", LIMIT_S


def main(name: str, runs: str = "100", split: str = "test") -> None:
    """Print how the runs ended, and how long it took until all had arrived."""
    threadpool_limits(1)
    policy = read_policy(name)
    seeds = ([Split[split.upper()], number] for number in range(int(runs)))
    ends, times_s = map(
        np.array, zip(*(run(policy, np.random.default_rng(seed)) for seed in seeds), strict=True)
    )
    print(", ".join(f"{end} {np.mean(ends == end):.0%}" for end in np.unique(ends)))
    if len(times_s := times_s[ends == "arrival"]):
        print(f"{np.median(times_s):.1f} s ({times_s.min():.1f}-{times_s.max():.1f})", end="; ")
        print(f"{np.sum(times_s <= 28) / len(ends):.0%} of the runs took 28 s or less")


if __name__ == "__main__":
    main(*sys.argv[1:])
