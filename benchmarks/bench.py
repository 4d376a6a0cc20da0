"""Runs ddpg_nav beside its peers, and writes one table and one plot.

python benchmarks/bench.py [PART]... [--out DIR] [--data DIR] [--house MAP]

Results go to a folder in DIR that is named for the commit and for a digest of the source, and a
part that is already there is not run again. Parts that lack their data or Gazebo say so.
"""

import argparse
import hashlib
import json
import os
import platform
import subprocess
from pathlib import Path

import arrivals
import bodies
import deliveries
import demonstrations
import learning
import people
import speeds
import sprints
from bench_report import write_report
from threadpoolctl import threadpool_limits

ROOT = Path(__file__).resolve().parents[1]
_MEASURED = (
    "ddpg_nav/**/*.py",
    "benchmarks/*.py",
    "config/*.yaml",
    "examples/bodies/*",
    "policies/*",
    "worlds/**/*.sdf",
)
PARTS = {
    "simulator": speeds.simulator,
    "updates": speeds.updates,
    "gazebo": speeds.gazebo,
    "sprint": sprints.sprint,
    "peers": sprints.peers,
    "default": learning.default,
    "training": learning.training,
    "stability": learning.stability,
    "navigation": arrivals.navigation,
    "people": people.people,
    "any": bodies.any_robot,
    "bodies": bodies.bodies,
    "cart": bodies.cart,
    "deliveries": deliveries.deliveries,
    "sparse": demonstrations.sparse,
    "style": demonstrations.style,
    "furniture": arrivals.furniture,
    "barn": arrivals.barn,
    "barn_gazebo": arrivals.barn_gazebo,
}


def version() -> str:
    """Name the code under test by its commit, and by a digest that also sees uncommitted edits."""
    digest = hashlib.sha256()
    for file in sorted(file for pattern in _MEASURED for file in ROOT.glob(pattern)):
        digest.update(file.read_bytes())
    commit = "no-commit"
    if (ROOT / ".git").exists():
        command = ["git", "rev-parse", "--short", "HEAD"]
        commit = subprocess.check_output(command, cwd=ROOT, text=True).strip()
    return f"{commit}-{digest.hexdigest()[:8]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"Default: {' '.join(PARTS)}")
    parser.add_argument("--out", type=Path, default=Path("runs/bench"))
    parser.add_argument("--data", type=Path, default=os.getenv("DDPG_NAV_TEST_DATA"))
    parser.add_argument("--house", type=Path, help="A Nav2 map of a house.")
    parser.add_argument("--barn", type=Path, help="A BARN folder.")
    parser.add_argument("--gazebo-episodes", type=int, default=500)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    threadpool_limits(1)
    options.out /= version()
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.parts or PARTS:
        if not (path := options.out / f"{name}.json").exists():
            print(f"Running {name}", flush=True)
            if (found := PARTS[name](options)) is not None:
                path.write_text(json.dumps(found, indent=1))
    results = {file.stem: json.loads(file.read_text()) for file in options.out.glob("*.json")}
    models = [
        line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line
    ]
    cpu = models[0].partition(": ")[2] if models else platform.machine()
    write_report(results, f"{os.cpu_count()} cores of {cpu}", options.out)


if __name__ == "__main__":
    main()
