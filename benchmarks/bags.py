"""Time and memory of `ddpg-nav bag` on long bags, with policy replay; or the fit's accuracy.

Usage: python benchmarks/bags.py [HOURS]... [--storage mcap|sqlite3]
       python benchmarks/bags.py --fit
       python benchmarks/bags.py --dead-band

A long bag has 10 Hz scans and commands, 30 Hz odometry, a goal a minute, and a camera. The camera's
messages are not valid images, so deserialising one would show as a warning.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from multiprocessing import Process
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from bag_writer import Drive, Record, goal, in_order, lively_legs, slow_legs, write_bag

from ddpg_nav.bags.analysis import Analysis

# A circle, at changing speed, that comes within 15 cm of each wall.
RADIUS_M = 1.8
CAMERA_HZ = 5
FRAME_BYTES = 10_000


def write(path: Path, hours: float, storage: str) -> None:
    """Write a bag of a drive that lasts this many hours."""
    seconds = round(hours * 3600)
    speeds = np.random.default_rng(0).uniform(0.05, 0.2, seconds // 2)
    drive = Drive(
        [(2, speed, speed / RADIUS_M) for speed in speeds],
        start=(0, -RADIUS_M, 0),
        delay_s=0.1,
        time_constant_s=0.1,
        scan_hz=10,
        odometry_hz=30,
    )
    goals = (goal(time_s, np.cos(time_s), np.sin(time_s)) for time_s in range(0, seconds, 60))
    camera = (
        Record(frame / CAMERA_HZ, "/camera/image_raw", "sensor_msgs/msg/Image", b"?" * FRAME_BYTES)
        for frame in range(seconds * CAMERA_HZ)
    )
    write_bag(path, in_order(drive, goals, camera), storage)


def measure(bag: Path, *options: str) -> str:
    """Analyse the bag in a new process, and return its time and memory as text."""
    command = [sys.executable, "-m", "ddpg_nav", "bag", str(bag), "--policy", "burger", "--json"]
    began_s = time.monotonic()
    with subprocess.Popen([*command, *options], stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    wall_s, found = time.monotonic() - began_s, json.loads(output)
    if trouble := status or found["warnings"] or found["disagreements"] or found["why_no_fit"]:
        sys.exit(f"The analysis went wrong: {trouble}")
    return (
        f"{found['scans']:,} scans, {found['replays'][0]['steps']:,} policy steps: "
        f"{wall_s:.1f} s wall, {usage.ru_utime + usage.ru_stime:.1f} s CPU, "
        f"{usage.ru_maxrss / 1024:.0f} MiB"
    )


def long_bag(hours: float, storage: str) -> None:
    """Write a long bag, and print what analysing it costs."""
    with TemporaryDirectory() as folder:
        bag = Path(folder, "bag")
        # In a process of its own, since a child's peak memory starts from its parent's.
        writer = Process(target=write, args=(bag, hours, storage))
        writer.start()
        writer.join()
        size_gb = sum(file.stat().st_size for file in bag.iterdir()) / 1e9
        print(f"{hours:g} h, {storage}, {size_gb:.2f} GB", flush=True)
        print(f"  --json        {measure(bag)}", flush=True)
        if hours <= 1:
            print(f"  --json --out  {measure(bag, '--out', f'{folder}/report')}", flush=True)


def fit_accuracy(count: int = 30) -> None:
    """Print the fit's errors on 40 s drives with 1 mm and 1 mrad of noise on each pose."""
    random, errors = np.random.default_rng(0), []
    for seed in range(count):
        delay_s, time_constant_s = random.integers(0, 200, 2) / 500
        gains, rate_hz = random.uniform(0.7, 1.2, 2), random.choice([10, 20, 30, 50])
        response = {"delay_s": delay_s, "time_constant_s": time_constant_s, "gains": gains}
        drive = Drive(lively_legs(25, seed), **response, noise_m=0.001, odometry_hz=rate_hz)
        with TemporaryDirectory() as folder:
            bag = write_bag(Path(folder, "bag"), in_order(drive.odometry(), drive.commands()))
            fit = Analysis(bag).document["fit"]
        gain_error = np.abs((fit["linear_gain"], fit["angular_gain"]) / gains - 1).max()
        times_s = fit["delay_s"] - delay_s, fit["time_constant_s"] - time_constant_s
        errors.append((*(1000 * np.abs(times_s)), 100 * gain_error))
    names = "delay (ms)", "response time (ms)", "gain (%)"
    for name, column in zip(names, np.transpose(errors), strict=True):
        print(f"Error of {name}: median {np.median(column):.1f}, worst {column.max():.1f}")


def dead_band_accuracy(count: int = 20) -> None:
    """Print what is fitted to 66 s drives with a dead band, and to the same ones with none."""
    random, found, invented = np.random.default_rng(0), [], 0
    for seed in range(count):
        delay_s, time_constant_s = random.integers(0, 100, 2) / 500
        response = {"delay_s": delay_s, "time_constant_s": time_constant_s, "noise_m": 0.001}
        dead_band = random.uniform((0.02, 0.1), (0.08, 0.4))
        for true in (dead_band, np.zeros(2)):
            drive = Drive(slow_legs(44, seed), **response, dead_band=true)
            with TemporaryDirectory() as folder:
                bag = write_bag(Path(folder, "bag"), in_order(drive.odometry(), drive.commands()))
                measured = Analysis(bag).fit.measured
            fitted = np.array([measured.get(f"dead_band_{unit}", 0) for unit in ("mps", "radps")])
            if true.any():
                found.append(np.where(fitted > 0, fitted - true, np.nan))
            else:
                invented += fitted.any()
    for unit, errors in zip(("m/s", "rad/s"), np.transpose(found), strict=True):
        span = f"{np.nanmin(errors):+.3f} to {np.nanmax(errors):+.3f} {unit}"
        print(f"Found in {np.isfinite(errors).sum()} of {count}, with errors of {span}")
    print(f"Found in {invented} of {count} drives that have none")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hours", nargs="*", type=float, default=[1, 10])
    parser.add_argument("--storage", choices=("mcap", "sqlite3"), default="mcap")
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--dead-band", action="store_true")
    arguments = parser.parse_args()
    if arguments.fit:
        fit_accuracy()
    elif arguments.dead_band:
        dead_band_accuracy()
    else:
        for hours in arguments.hours:
            long_bag(hours, arguments.storage)
