"""Trains and scores each run of a sweep, side by side: as processes here, or on a Ray cluster."""

import contextlib
import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ddpg_nav.config.files import Flat
from ddpg_nav.config.settings import load_settings
from ddpg_nav.experiments.groups import TEST_FOLDER
from ddpg_nav.training.checkpoint import NAME
from ddpg_nav.util.errors import RunError, UserError
from ddpg_nav.util.files import atomic_write
from ddpg_nav.util.processes import clean_ending, end_with, python_module

_RETRIES = 5  # Of a job whose worker was lost.
_POLL_S = 0.1
_TEST_SUMMARY = f"{TEST_FOLDER}/summary.json"  # It marks a run as finished.


class Job(NamedTuple):
    """One run of a sweep: the settings that were given, and its folder."""

    given: Flat
    folder: Path

    @property
    def log(self) -> Path:
        """The file that takes the run's output."""
        return self.folder.with_suffix(".log")

    @property
    def is_finished(self) -> bool:
        """Whether it has been trained and scored."""
        return (self.folder / _TEST_SUMMARY).is_file()


def run_job(given: Flat, folder: Path) -> None:
    """Train a run, or go on with it, and then score it on test episodes."""
    from ddpg_nav.env.factory import choose_backend
    from ddpg_nav.evaluation.evaluate import evaluate_policies
    from ddpg_nav.training.train import train

    parts = {key: value for key, value in given.items() if key.startswith(("parts.", "curriculum"))}
    if (folder / NAME).is_file():
        training = parts | {"resume": str(folder)}
    elif (folder / "policy.npz").is_file():
        raise UserError(f"{folder} has a policy but no {NAME}. Move it away to run it again.")
    else:
        shutil.rmtree(folder, ignore_errors=True)  # It was stopped before it had saved anything.
        training = {"pretrain": False} | given | {"out": str(folder)}
    train(load_settings("", training), time.monotonic())

    shutil.rmtree(folder / TEST_FOLDER, ignore_errors=True)
    scoring = {"mode": "eval", "policy": str(folder), "seed": 0, "out": str(folder / TEST_FOLDER)}
    # Every run is scored by our reward, which the scores do not depend on anyway.
    scoring |= {"episodes": given["episodes"], "parts.reward": ""}
    scoring["robot"] = ""  # The policy holds the profile as it was, whatever its file says now.
    settings = load_settings(str(folder / "settings.yaml"), scoring)
    evaluate_policies(settings, choose_backend(settings))


def run_here(jobs: Sequence[Job], at_once: int) -> Generator[Job, None, None]:
    """Yield each job as it ends, well or not. If interrupted, let those that run save."""
    waiting = list(jobs)
    running: dict[subprocess.Popen[bytes], Job] = {}
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                job = waiting.pop(0)
                arguments = json.dumps(job.given), str(job.folder), str(os.getpid())
                with job.log.open("a") as log:
                    process = subprocess.Popen(
                        python_module("ddpg_nav.experiments.jobs", *arguments),
                        stdin=subprocess.DEVNULL,
                        stdout=log,
                        stderr=log,
                        start_new_session=True,
                    )
                running[process] = job
            time.sleep(_POLL_S)
            yield from (running.pop(each) for each in list(running) if each.poll() is not None)
    finally:
        for process in running:
            process.send_signal(signal.SIGINT)
        for process in running:
            process.wait()


def _own_modules() -> dict[str, bytes]:
    """Return the source files that have been imported from the current folder."""
    found = {}
    for name, module in list(sys.modules.items()):
        stem, file = name.replace(".", os.sep), getattr(module, "__dict__", {}).get("__file__")
        for relative in (f"{stem}.py", os.path.join(stem, "__init__.py")):
            ours = name.partition(".")[0] == "ddpg_nav"
            if not ours and file == os.path.abspath(relative):
                found[relative] = Path(relative).read_bytes()
    return found


def _on_worker(given: Flat, name: str, modules: dict[str, bytes]) -> tuple[str, dict[str, bytes]]:
    """Return the log, and the run's files but for its checkpoint. No disk needs to be shared."""
    with tempfile.TemporaryDirectory(prefix="ddpg_nav_") as scratch:
        os.chdir(scratch)
        sys.path.insert(0, scratch)  # Ray adds the sweep's own folder, which a node may also have.
        for relative, source in modules.items():
            Path(relative).parent.mkdir(parents=True, exist_ok=True)
            Path(relative).write_bytes(source)
        with (
            open("log", "w") as log,
            contextlib.redirect_stdout(log),
            contextlib.redirect_stderr(log),
        ):
            try:
                run_job(given, Path(name))
            except (UserError, RunError) as error:
                return f"Error: {error}\n", {}
        files = [file for file in Path(name).rglob("*.*") if file.name != NAME and file.is_file()]
        return Path("log").read_text(), {str(f.relative_to(name)): f.read_bytes() for f in files}


def run_on_ray(jobs: Sequence[Job], address: str) -> Generator[Job, None, None]:
    """Yield each job as it ends on the cluster, once its files are here."""
    if not find_spec("ray"):
        raise UserError("--ray needs Ray: pip install ray")
    modules = _own_modules()
    import ray

    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise UserError(
            f"No Ray cluster answers at {address}. Start one: ray start --head"
        ) from error
    # Each job gets a fresh process, so that nothing of one's code lingers into the next.
    task = ray.remote(max_calls=1, max_retries=_RETRIES)(_on_worker)
    try:
        running = {}
        for job in jobs:
            gpus = 0 if job.given.get("device", "cpu") == "cpu" else 1
            relative = str(Path(*job.folder.parts[-2:]))
            running[task.options(num_gpus=gpus).remote(job.given, relative, modules)] = job
        while running:
            for done in ray.wait(list(running), timeout=1)[0]:
                job = running.pop(done)
                try:
                    log, files = ray.get(done)
                except ray.exceptions.RayError as error:
                    log, files = f"Error: Ray could not run it: {error}\n", {}
                job.log.write_text(log, encoding="utf-8")
                for name in sorted(files, key=lambda name: name == _TEST_SUMMARY):  # It comes last.
                    (job.folder / name).parent.mkdir(parents=True, exist_ok=True)
                    with atomic_write(job.folder / name) as file:
                        file.write(files[name])
                yield job
    finally:
        ray.shutdown()


if __name__ == "__main__":
    end_with(int(sys.argv[3]))
    with clean_ending():
        run_job(json.loads(sys.argv[1]), Path(sys.argv[2]))
