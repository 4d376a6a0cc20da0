"""Runs `ddpg-nav` as a user would."""

import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def _run(*arguments: object) -> str:
    command = [sys.executable, "-m", "ddpg_nav", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout


def train(folder: Path, *arguments: object) -> dict:
    """Timed from the command's start to its end. A finished run is not repeated."""
    if not (timed := folder / "timed.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        began_s = time.monotonic()
        _run("train", "--out", folder, *arguments)
        wall_s = time.monotonic() - began_s
        steps = json.loads((folder / "summary.json").read_text())["phases"][0]["steps"]
        timed.write_text(json.dumps({"wall_s": wall_s, "steps": steps}))
    return json.loads(timed.read_text())


def evaluate(folder: Path, *arguments: object) -> dict:
    if not (folder / "summary.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        _run("eval", "--out", folder, *arguments)
    return json.loads((folder / "summary.json").read_text())


def evaluate_all(commands: list[tuple]) -> list[dict]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(lambda command: evaluate(*command), commands))
