"""Robots with point clouds: past what a lidar misses, against a 2D twin, and the time it takes.

Usage: python benchmarks/clouds.py hazards|twins|times [gazebo|builtin] [EPISODES] [test|validation]
"""

import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from latency import bare_command_s, spread
from threadpoolctl import threadpool_limits

from ddpg_nav.config.robot import Lidar, Robot, load_robot
from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.episode import EpisodeResult
from ddpg_nav.env.factory import choose_backend
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.perception.clouds import Cloud, CloudToScan, tilt_of
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.worlds.catalogue import load_world
from ddpg_nav.worlds.world import FixedEpisode, World

EXAMPLES = Path(__file__).parent.parent / "examples" / "clouds"
CAMERA, RINGS = str(EXAMPLES / "camera.yaml"), str(EXAMPLES / "rings.yaml")
HAZARDS = str(EXAMPLES / "hazards.sdf")
_BEYOND_THE_EDGE_M = 3.0
_DRIVE_S = 26.0


def hazards_world(robot: Robot) -> World:
    """Each drive passes the table, the step and the pit. Its next goal is then beyond the edge."""
    world = load_world(HAZARDS, robot)
    floor = world.floor(np.random.default_rng(0))

    def episode(split: Split, number: int, rng: np.random.Generator) -> FixedEpisode:
        start, goal = (
            rng.uniform((-0.3, -0.6, -1), (0.3, 0.6, 1)),
            rng.uniform((9.2, -0.6), (9.6, 0.6)),
        )
        via = floor.route_to(goal, 20.0)
        beyond = replace(via, goal=goal + (_BEYOND_THE_EDGE_M, 0))
        return FixedEpisode("hazards", floor, beyond, start, time_limit_s=_DRIVE_S, via=via)

    return replace(world, fixed_episode=episode)


def play(
    profile: str,
    world: Callable[[Robot], World],
    sim: str,
    count: int,
    split: Split,
    over_ros: bool = False,
) -> list[EpisodeResult]:
    """Return the results of the courier's policy on a robot of this profile.

    In `hazards_world` it has arrived if it passed its first goal, and then touched nothing.
    """
    stored = read_policy("courier")
    settings, robot = stored.adopt(
        load_settings("", {"mode": "eval", "robot": profile, "sim": sim})
    )
    config = EnvConfig(settings, robot, [world(robot)], robots=count)
    with choose_backend(settings, over_ros=over_ros).open(config) as make_env:
        env, passed = make_env(split, min(count, 50), 0), set()

        def act(observations: np.ndarray) -> np.ndarray:
            for index in np.flatnonzero(env.navigator.awaits_action):
                if env.navigator.goals.is_new[index]:
                    passed.add(env.backend.playing[index].number)
            return stored.actor(observations)

        return [
            replace(each, outcome=Outcome.ARRIVAL)
            if each.number in passed and each.outcome == Outcome.TIMEOUT
            else each
            for each in play_episodes(act, env, count)
        ]


def hazards(sim: str, count: int, split: Split) -> None:
    for profile, drives in ((CAMERA, count), ("courier", max(count // 5, 1))):
        results = play(profile, hazards_world, sim, drives, split)
        failed = [
            (each.number, each.outcome.name) for each in results if each.outcome != Outcome.ARRIVAL
        ]
        print(
            f"{Path(profile).stem}: {drives - len(failed)} of {drives}, nearest approach "
            f"{min(each.clearance_m for each in results):.3f} m, failed: {failed}",
            flush=True,
        )


def twins(sim: str, count: int, split: Split) -> None:
    for profile in (RINGS, "courier"):
        results = play(profile, lambda robot: load_world("clutter", robot), sim, count, split)
        print(Path(profile).stem, dict(Counter(each.outcome.name for each in results)), flush=True)


def room_cloud(lidar: Lidar, columns: int, rows: int, seed: int = 0) -> Cloud:
    """Return a noisy cloud of a floor, of walls 3 m away, and of a table top and a step ahead."""
    half_rad, rng = np.radians(lidar.field_of_view_deg) / 2, np.random.default_rng(seed)
    low_rad, high_rad = np.radians([lidar.lowest_deg, lidar.highest_deg])
    yaws, ups = np.meshgrid(
        np.linspace(-half_rad, half_rad, columns), np.linspace(low_rad, high_rad, rows)
    )
    rays = np.stack([np.cos(yaws), np.sin(yaws), np.tan(ups)], axis=-1).reshape(-1, 3)
    x, y, z = tilt_of(lidar) @ rays.T
    lengths = 3 / np.maximum(np.abs(x), np.abs(y))
    for height_m, near_m, far_m in ((0, -9, 9), (0.05, 1.2, 1.8), (0.75, 0.7, 1.5)):
        along = (height_m - lidar.z_m) / z
        hits = (along > 0) & (along * x > near_m) & (along * x < far_m)
        lengths = np.where(hits, np.minimum(along, lengths), lengths)
    lengths *= rng.normal(1, 0.003, len(lengths))
    return Cloud((rays * lengths[:, None]).astype(np.float32))


def times(*_: object) -> None:
    for profile, columns, rows in ((CAMERA, 640, 480), (RINGS, 2400, 128)):
        robot = load_robot(profile)
        to_scan, times_s = CloudToScan(robot, len(robot.lidars) - 1), []
        cloud = room_cloud(robot.lidars[-1], columns, rows)
        for _ in range(300):
            began_s = time.perf_counter()
            to_scan(cloud)
            times_s.append(time.perf_counter() - began_s)
        print(f"{robot.name}, {columns * rows:,} points: {spread(np.array(times_s))}")
    for profile, world in (("courier", "rooms"), ("courier", "encounters"), (CAMERA, HAZARDS)):
        times_s = bare_command_s("courier", 30, profile, world)
        about = f"{Path(profile).stem} in {Path(world).stem}, {len(times_s)} calls"
        print(f"policy.command, {about}: {spread(times_s)}")


if __name__ == "__main__":
    threadpool_limits(1)
    part, simulator, episodes, kind = [
        *sys.argv[1:],
        *("gazebo", "50", "test")[len(sys.argv) - 2 :],
    ]
    {"hazards": hazards, "twins": twins, "times": times}[part](
        simulator, int(episodes), Split[kind.upper()]
    )
