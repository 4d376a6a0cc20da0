"""A sweep: a run for each seed and each point of a grid of settings, then a ranked table."""

import itertools
import math
import re
import shlex
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from ddpg_nav.config.defaults import default_steps
from ddpg_nav.config.files import Flat, flatten
from ddpg_nav.config.robot import read_robot
from ddpg_nav.config.settings import Settings, load_settings, parse_assignment
from ddpg_nav.config.upgrade import SWEEP_VERSION, upgrade_sweep_point
from ddpg_nav.env.task import with_barn_preset
from ddpg_nav.experiments.jobs import Job, run_here, run_on_ray
from ddpg_nav.experiments.plot import plot_results
from ddpg_nav.training.new_run import new_run
from ddpg_nav.training.resuming import ROBOT, SETTINGS, differences, with_absolute_files
from ddpg_nav.training.train import check_training
from ddpg_nav.util.errors import RunError, UserError
from ddpg_nav.util.files import (
    check_format_version,
    folder_lock,
    new_folder,
    read_json,
    reading,
    write_json,
)
from ddpg_nav.util.log import logger
from ddpg_nav.util.threads import usable_cores

MAX_RUNS = 1000
DEFAULT_SEEDS = 3
DEFAULT_TEST_EPISODES = 200
_NAME_LENGTH = 40  # Of a point's values, in the name of its folder.
_NOT_IN_A_SWEEP = ("seed", "out", "resume", "real", "attach", "video", "mode", "map", "train.live")


class Plan(BaseModel):
    """What `sweep.json` holds: the seeds, and each point's settings by the name of its folder."""

    format_version: int = SWEEP_VERSION
    seeds: list[Annotated[int, Field(ge=0)]] = Field(min_length=1)
    points: dict[Annotated[str, Field(pattern=r"^[^./][^/]*$")], Flat] = Field(min_length=1)


def parse_grid(texts: Sequence[str]) -> dict[str, list[Any]]:
    """Read each `key=a,b,c` or `key=[a, b, c]`, with values as `--set` reads them."""
    grid = {}
    for text in texts:
        key, equals, values = text.partition("=")
        if not equals or not values.strip(" []"):
            raise UserError(f"--grid '{text}' is not key=a,b. For example: agent.tau=0.01,0.05")
        key, listed = parse_assignment(f"{key}=[{values}]")
        if key in grid:
            raise UserError(f"--grid names {key} twice. Give all its values at once.")
        grid[key] = listed[0] if len(listed) == 1 and isinstance(listed[0], list) else listed
    return grid


def new_plan(settings: Settings, grid: dict[str, list[Any]], seeds: int) -> Plan:
    """Plan a run for each seed and point. The value `default` leaves a setting as it is."""
    _check_size(seeds * math.prod(map(len, grid.values())))
    for key in _NOT_IN_A_SWEEP:
        if key in grid or (key != "seed" and key in settings.given()):
            raise UserError(f"A sweep takes no setting '{key}'. See docs/research.md.")
    for key, tried in grid.items():
        if key in settings.given() and "default" not in tried:
            logger.warning(f"The value given for {key} has no effect, since --grid replaces it.")
    combinations = list(itertools.product(*grid.values()))
    chosen = _at_each_point(settings, grid)
    points: dict[str, Flat] = {}
    budgets: dict[str, int] = {}  # Of the points that were given none.
    for values, bare in zip(combinations, chosen, strict=True):
        point, robot, _ = new_run(bare, compared_with=chosen)
        # The ranking goes by validation, so a small budget must not shorten that.
        usual = {"episodes": DEFAULT_TEST_EPISODES, "train.validations": point.train.validations}
        given = usual | with_absolute_files(point.given())
        if given in points.values():
            continue
        name = "-".join(re.sub(r"[^\w.]+", "_", str(value)).strip("_") for value in values)
        name = f"{len(points) + 1:03d}-{name[:_NAME_LENGTH] or 'default'}"
        points[name] = given
        if bare.sim in ("auto", "builtin") and not (point.steps or point.minutes):
            budgets[name] = default_steps(robot)
    for name in budgets:  # Points compare fairly only on equal budgets.
        points[name]["steps"] = min(budgets.values())
    return Plan(seeds=list(range(settings.seed, settings.seed + seeds)), points=points)


def _at_each_point(settings: Settings, grid: dict[str, list[Any]]) -> list[Settings]:
    return [
        settings.changed({k: v for k, v in zip(grid, values, strict=True) if v != "default"})
        for values in itertools.product(*grid.values())
    ]


def resumed_plan(
    folder: Path, settings: Settings, grid: dict[str, list[Any]], seeds: int | None
) -> Plan:
    """Return a sweep's plan, with any further seeds. Other settings may only repeat its own."""
    plan = stored_plan(folder)
    points = [flatten(Settings().changed(p).model_dump()) for p in plan.points.values()]
    for asked in _at_each_point(settings, grid):
        typed = with_absolute_files(asked.given())
        typed.pop("seed", None)
        fits = [typed.items() <= point.items() for point in points]
        is_reseeded = "seed" in settings.given() and settings.seed != plan.seeds[0]
        if is_reseeded or not (any(fits) if grid else all(fits)):
            raise UserError(
                f"{folder} was started with other settings, and --resume cannot change them. "
                "Drop those that differ, or start a new sweep."
            )
    if seeds and seeds > len(plan.seeds):
        _check_size(seeds * len(points))
        plan.seeds = list(range(plan.seeds[0], plan.seeds[0] + seeds))
    return plan


def _check_size(runs: int) -> None:
    if runs > MAX_RUNS:
        raise UserError(f"That is {runs:,} runs, and a sweep holds at most {MAX_RUNS:,}.")


def stored_plan(folder: Path) -> Plan:
    """Read the plan of a sweep that was begun in this folder."""
    path = folder / "sweep.json"
    if not path.is_file():
        raise UserError(f"{folder} has no sweep.json. Give the folder of a sweep.")
    stored = read_json(path)
    check_format_version(stored.get("format_version"), SWEEP_VERSION, path)
    with reading(path):
        plan = Plan.model_validate(stored)
        points = {}
        for name, given in plan.points.items():
            point = with_barn_preset(Settings().changed(given))
            keys = point.given() | {"episodes": point.episodes}
            points[name] = upgrade_sweep_point(keys, plan.format_version)
    return Plan(seeds=plan.seeds, points=points)


def run_sweep(plan: Plan, out: str, at_once: int | None, ray_address: str) -> None:
    """Run a plan and print its table. In a folder that holds the same plan, go on from there."""
    if at_once and ray_address:
        logger.warning("--jobs has no effect with --ray: the cluster's size sets how many run.")
    for given in plan.points.values():
        check_training(Settings().changed(given))
    folder = Path(out).expanduser()
    if not (out and (folder / "sweep.json").is_file()):
        folder = new_folder(out, prefix="sweep-")
    elif stored_plan(folder).points != plan.points:
        raise UserError(
            f"{folder} holds another sweep. Choose a new --out, or finish it: "
            + _resume_command(folder, ray_address)
        )
    with closing(folder_lock(folder)):
        jobs = [
            Job(given | {"seed": seed}, folder / name / f"seed-{seed}")
            for seed in plan.seeds
            for name, given in plan.points.items()
        ]
        for job in jobs:
            _check_as_planned(job)
        write_json(folder / "sweep.json", plan.model_dump())
        failed = _run(jobs, folder, at_once or usable_cores(), ray_address)
        if len(failed) < len(jobs):
            plot_results([folder], folder / "results.png", ranked=True)
    if failed:
        _, found, error = failed[0].log.read_text(errors="replace").rpartition("Error: ")
        reason = error.strip() if found else "it was killed, or crashed"
        raise RunError(f"{len(failed)} of {len(jobs)} runs failed. In {failed[0].log}: {reason}")


def _check_as_planned(job: Job) -> None:
    """Refuse to mix runs from before and after an edit of the plan, a profile or a run's files."""
    if not all((job.folder / name).is_file() for name in (SETTINGS, ROBOT)):
        return
    started = load_settings(str(job.folder / SETTINGS)).given()
    planned = with_absolute_files(Settings().changed(job.given).given())
    saved = {key: value for key, value in planned.items() if key in started}
    if found := differences(saved, started, read_robot(job.folder / ROBOT)):
        raise UserError(
            f"{job.folder} has {found[0]}, which the sweep's plan or its robot's profile no longer "
            "agrees with. Undo the edit, or start a new sweep."
        )


def _resume_command(folder: Path, ray_address: str) -> str:
    on_ray = ["--ray", ray_address] if ray_address else []
    return shlex.join(["ddpg-nav", "sweep", "--resume", str(folder), *on_ray])


def _run(jobs: list[Job], folder: Path, at_once: int, ray_address: str) -> list[Job]:
    """Run the jobs that are not finished, and return those that failed."""
    left = [job for job in jobs if not job.is_finished]
    for job in left:
        job.folder.parent.mkdir(exist_ok=True)
    where = f"on Ray at {ray_address}" if ray_address else f"{at_once} at a time"
    logger.info(f"Sweeping into {folder}: {len(left)} of {len(jobs)} runs to do, {where}.")
    ended = run_on_ray(left, ray_address) if ray_address and left else run_here(left, at_once)
    try:
        with closing(ended):
            for count, job in enumerate(ended, len(jobs) - len(left) + 1):
                state = "done" if job.is_finished else f"FAILED, see {job.log}"
                logger.info(f"{count} of {len(jobs)}: {job.folder.relative_to(folder)} {state}")
    except KeyboardInterrupt:
        logger.info(f"Stopped. Go on with: {_resume_command(folder, ray_address)}")
        raise
    return [job for job in left if not job.is_finished]
