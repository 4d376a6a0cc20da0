"""Fixtures, and the isolation that keeps every test on this machine."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from ddpg_nav.config.robot import load_robot
from ddpg_nav.ros.gazebo.installed import classic_gazebo, modern_gazebo
from ddpg_nav.ros.isolation import local_environment

MISSING = "Missing: "

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
threadpool_limits(1)

# No test's traffic may leave this machine, or meet that of another test process.
_worker = os.getenv("PYTEST_XDIST_WORKER")
_number = os.getppid() + int(_worker.removeprefix("gw")) if _worker else os.getpid()
_local = local_environment() | {"ROS_DOMAIN_ID": str(20 + _number % 60)}
os.environ.clear()
os.environ.update(_local)


def pytest_itemcollected(item):
    if any(map(item.get_closest_marker, ("ros", "gazebo", "needs", "bridge", "classic"))):
        item.add_marker("slow")


def _is_sourced(package):
    prefixes = filter(None, os.getenv("AMENT_PREFIX_PATH", "").split(os.pathsep))
    index = "share/ament_index/resource_index/packages"
    return any(Path(prefix, index, package).exists() for prefix in prefixes)


def pytest_runtest_setup(item):
    marked = item.get_closest_marker
    # Only a ROS installation has these, so even a strict run goes without them.
    packages = [package for mark in item.iter_markers("needs") for package in mark.args]
    lacking = [package for package in packages if not _is_sourced(package)]
    if marked("classic") and classic_gazebo().missing:
        lacking.append("Gazebo Classic with gazebo_ros")
    if marked("bridge") and not modern_gazebo().bridge:
        lacking.append("Gazebo through ros_gz_bridge")
    if lacking:
        pytest.skip(MISSING + ", ".join(lacking))

    lacking = ["Gazebo"] if marked("gazebo") and modern_gazebo().missing else []
    if (marked("ros") or marked("gazebo")) and not find_spec("rclpy"):
        lacking.append("rclpy")
    if lacking:
        end = pytest.fail if os.getenv("DDPG_NAV_TEST_STRICT") else pytest.skip
        end(MISSING + ", ".join(lacking))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_terminal_summary(terminalreporter):
    """End by naming each missing part, and how many tests were skipped for want of it."""
    yield
    skipped = terminalreporter.stats.get("skipped", [])
    reasons = [report.longrepr[-1].partition(MISSING)[2] for report in skipped]
    counts = Counter(part for reason in reasons if reason for part in reason.split(", "))
    for part, count in sorted(counts.items()):
        terminalreporter.line(f"{MISSING}{part} (tests skipped: {count})", yellow=True)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield
    for file in tmp_path.glob("*.py"):  # The next test may have its own of that name.
        sys.modules.pop(file.stem, None)


@pytest.fixture(scope="session")
def data():
    """Third-party worlds and bags, which are not part of the project."""
    if not os.getenv("DDPG_NAV_TEST_DATA"):
        pytest.skip("DDPG_NAV_TEST_DATA is not set")
    return Path(os.environ["DDPG_NAV_TEST_DATA"])


@pytest.fixture(scope="session")
def burger():
    return load_robot("burger")


@pytest.fixture
def cli(capfd, monkeypatch):
    """Runs `ddpg-nav` in this process, which saves loading Numba each time."""
    from ddpg_nav.cli.main import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["ddpg-nav", *map(str, arguments)])
        monkeypatch.setattr("time.process_time", lambda: 0.0)
        handler = signal.getsignal(signal.SIGTERM)
        with pytest.raises(SystemExit) as ending:
            main()
        signal.signal(signal.SIGTERM, handler)
        return subprocess.CompletedProcess(arguments, ending.value.code, *capfd.readouterr())

    return run


@pytest.fixture
def spawn():
    """Starts Python with these arguments, and ends whatever is still running at the end."""
    processes = []

    def start(*arguments, **options):
        command = [sys.executable, *map(str, arguments)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True} | options
        processes.append(subprocess.Popen(command, **options))
        return processes[-1]

    yield start
    # A node that is killed may leave a lock in DDS's shared memory, which hangs other tests.
    for process in reversed(processes):
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)
        process.kill()
        process.wait()
        if process.stdout:
            process.stdout.close()


@pytest.fixture
def told(cli):
    """What `ddpg-nav bag --json` tells of a bag."""

    def run(*arguments):
        done = cli("bag", *arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run
