"""Time until ready, scan-to-command time and peak memory of `ddpg-nav eval --real`.

It drives the stand-in robot to random goals, in real time and over real topics. Commands go out
once a period, so a scan's wait for the next one is not counted: all work on it is. No sample is
dropped for being slow.

Usage: python benchmarks/latency.py [SECONDS] [ROBOT:LIDAR]...
"""

import json
import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

RIGS = ("burger:lds01", "burger:lds02", "turtlebot4:rplidar")
_DRIVE = "--drive"


def clocks_s() -> np.ndarray:
    """Wall time, and this thread's CPU time, which a busy machine sways less."""
    return np.array([time.monotonic(), time.thread_time()])


def drive(samples_file: str, *arguments: str) -> None:
    """The real command, with a clock on each scan's callback and on the way to each command."""
    from ddpg_nav.cli.main import main
    from ddpg_nav.ros.robot.link import RosLink
    from ddpg_nav.ros.robot.sensors import Sensors

    on_scan, send = Sensors._on_scan, RosLink.send
    samples, scan_s, woke_s = [], np.zeros(2), clocks_s()
    last_command = np.zeros(2)

    def timed_scan(sensors: Sensors, index: int, message: object) -> None:
        nonlocal scan_s
        began_s = clocks_s()
        on_scan(sensors, index, message)
        scan_s = clocks_s() - began_s

    def timed_send(link: RosLink, command: np.ndarray, until_s: float) -> None:
        nonlocal woke_s
        began_s = time.monotonic()
        send(link, command, until_s)
        if until_s <= began_s and command.any():  # A new command, not one that is being held.
            wall_s, cpu_s = clocks_s() - woke_s + scan_s
            is_repeat = np.array_equal(command, last_command)
            samples.append((wall_s, cpu_s, woke_s[0] - scan_s[0], began_s, is_repeat))
        last_command[:] = command
        woke_s = clocks_s()

    Sensors._on_scan, RosLink.send, sys.argv[1:] = timed_scan, timed_send, arguments
    try:
        main()
    finally:
        Path(samples_file).write_text(json.dumps(samples))


def peak_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def spread(seconds: np.ndarray) -> str:
    median, high, most = 1e3 * np.percentile(seconds, [50, 99, 100])
    return f"median {median:.2f} ms, 99th percentile {high:.2f} ms, longest {most:.2f} ms"


def bare_command_s(
    robot: str, episodes: int = 10, profile: str = "", world: str = "rooms"
) -> np.ndarray:
    """Times of `policy.command` alone, as it drives through a world with the planner at work."""
    from ddpg_nav.config.settings import Split, load_settings
    from ddpg_nav.env.opening import EnvConfig
    from ddpg_nav.evaluation.rollout import play_episodes
    from ddpg_nav.policy.drivers import OtherPolicy
    from ddpg_nav.policy.loading import load_policy
    from ddpg_nav.sim.backend import BUILTIN
    from ddpg_nav.worlds.catalogue import checked_worlds

    policy, times_s = load_policy(robot, settings={"robot": profile or robot}), []

    def timed(*arguments: Any, command: Any = policy.command) -> tuple[float, float]:
        began_s = time.perf_counter()
        velocities = command(*arguments)
        times_s.append(time.perf_counter() - began_s)
        return velocities

    policy.command, driver = timed, OtherPolicy(robot, lambda _: policy, 1)
    settings, body = driver.adopt(load_settings("", {"world": world, "robot": profile or robot}))
    with BUILTIN.open(EnvConfig(settings, body, checked_worlds(settings, body))) as make_env:
        env = make_env(Split.VALIDATION, 1, 0)
        play_episodes(driver.acting_on(env.navigator), env, episodes)
    return np.array(times_s)


def measure(robot: str, lidar: str, seconds: float, folder: str) -> None:
    import psutil
    from helpers import episodes, wait_until
    from stand_in import StandIn
    from stand_in_node import StandInNode

    from ddpg_nav.config.robot import load_robot
    from ddpg_nav.ros.isolation import local_environment
    from ddpg_nav.ros.node import open_node

    profile, namespace = load_robot(robot), f"/latency_{os.getpid()}"
    episode = episodes("clutter", profile)[0]
    stand_in = StandIn(profile, lidar, episode.floor.scene, episode.start)
    stand_in.step()  # It compiles.
    log, samples_file = Path(folder, "log.txt"), Path(folder, "samples.json")
    command = [sys.executable, __file__, _DRIVE, samples_file, "eval", "--real", "--robot", robot]
    command += ["--out", f"{folder}/run", "--set", "drive.random_goal_m=3"]
    command += ["--set", f"namespace={namespace}"]
    with (
        open_node("robot_base", local=True, namespace=namespace) as node,
        closing(StandInNode(node, stand_in)) as base,
        log.open("w") as file,
    ):
        began_s = time.monotonic()
        process = subprocess.Popen(command, stdout=file, stderr=file, env=local_environment())
        try:
            wait_until(lambda: "Ready." in log.read_text() or process.poll() is not None)
            ready_s = time.monotonic() - began_s
            if process.poll() is not None:
                sys.exit(log.read_text())
            time.sleep(seconds)
            guard = psutil.Process(process.pid).children()[0]
            policy_mb, guard_mb = peak_mb(process.pid), peak_mb(guard.pid)
        finally:
            process.terminate()
            process.wait()

    samples = json.loads(samples_file.read_text())
    wall_s, cpu_s, origin_s, sending_s, repeats = np.transpose(samples)
    # The guard repeats itself, so a command has arrived when the base hears something new. One
    # that the guard holds back thus counts for as long as it is held. A repeat brings nothing new.
    heard_s, heard = map(np.array, zip(*base.heard, strict=True))
    news_s = heard_s[1:][np.diff(heard, axis=0).any(axis=1)]
    arrived_s = []
    for sent_s, is_repeat in zip(sending_s, repeats, strict=True):
        arrivals_s = heard_s if is_repeat else news_s
        later_s = arrivals_s[arrivals_s > sent_s]
        arrived_s.append(later_s[0] if len(later_s) else max(heard_s[-1], sent_s))
    print(
        f"{robot} with {lidar}: ready in {ready_s:.1f} s\n"
        f"  peak memory: policy {policy_mb:.0f} MB, guard {guard_mb:.0f} MB\n"
        f"  policy.command alone: {spread(bare_command_s(robot))}\n"
        f"  scan to command ({len(wall_s)} commands): {spread(wall_s)}\n"
        f"  of which CPU time: {spread(cpu_s)}\n"
        f"  and on through the guard to the base: {spread(arrived_s - origin_s)}\n"
        f"  of which from the command to the base: {spread(arrived_s - sending_s)}",
        flush=True,
    )


if __name__ == "__main__":
    if sys.argv[1:2] == [_DRIVE]:
        drive(*sys.argv[2:])
    for rig in sys.argv[2:] or RIGS:
        with TemporaryDirectory() as scratch:
            measure(*rig.split(":"), float(sys.argv[1]) if sys.argv[1:] else 120, scratch)
