"""Reads results folders, and groups the runs that differ only in their seed."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from ddpg_nav.config.defaults import robot_defaults
from ddpg_nav.config.files import Flat, flatten
from ddpg_nav.config.robot import read_robot
from ddpg_nav.config.settings import Settings, load_settings
from ddpg_nav.env.episode import EpisodeResult
from ddpg_nav.evaluation.conditions import robot_identity
from ddpg_nav.evaluation.results import Summary, is_finished, read_results
from ddpg_nav.evaluation.scores import Score
from ddpg_nav.training.phase import PhaseRecord
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.files import check_format_version, read_json, reading
from ddpg_nav.util.log import logger
from ddpg_nav.util.provenance import FOLDER_FORMAT_VERSION

TEST_FOLDER = "test"  # Within a run: the evaluation that a sweep gave it.
_INCIDENTAL = {
    *("seed", "train.checkpoint_s", "train.snapshot_steps", "train.tensorboard", "train.live")
}


@dataclass
class Group:
    """Training runs with the same settings, or one policy's evaluation."""

    label: str
    scored_in: str = ""  # The world and simulator.
    robot: str = ""
    robot_sha256: str = ""
    among: str = ""  # The walkers.
    validated_with: str = ""  # The robot, the worlds and the walkers.
    incomplete: str = ""  # What that world lacked, if anything, and how to get it.
    runs: list[Path] = field(default_factory=list)
    validations: list[Score] = field(default_factory=list)
    tests: list[list[EpisodeResult]] = field(default_factory=list)

    @property
    def merit(self) -> float:
        """The mean merit of its runs in validation, by which a sweep ranks it."""
        scores = self.validations
        return sum(score.merit for score in scores) / len(scores) if scores else -math.inf

    @property
    def conditions(self) -> tuple[str, str, str]:
        """What two groups must share to be paired."""
        return self.scored_in, self.robot_sha256, self.among

    def add_test(self, summary: Summary, results: list[EpisodeResult]) -> None:
        """Add an evaluation. One incomplete world marks the whole group."""
        self.tests.append(results)
        self.among = self.among or summary.among
        self.incomplete = self.incomplete or summary.incomplete_world or ""
        details = ["robot" if summary.sim == "none" else summary.sim]
        if summary.seed:
            details.append(f"seed {summary.seed}")
        if self.incomplete:
            details.append("incomplete")
        self.scored_in = f"{Path(summary.world).name} ({', '.join(details)})"


def _folders(path: Path) -> Iterator[Path]:
    if (path / "sweep.json").is_file():
        yield from sorted(file.parent for file in path.glob("*/seed-*/versions.json"))
    elif (path / "versions.json").is_file():
        yield path
    elif seeds := sorted(path.glob("seed-*/versions.json")):
        yield from (file.parent for file in seeds)
    else:
        raise UserError(
            f"{path} is not the folder of a run, a sweep, one of its points or an evaluation."
        )


def _evaluations(folder: Path) -> Iterator[tuple[Summary, list[EpisodeResult]]]:
    """Yield what `read_results` does, if the folder holds a finished evaluation."""
    if is_finished(folder):
        yield from read_results(folder)
    elif (folder / "episodes.csv").is_file():
        logger.warning(f"{folder} is left out: its evaluation is running, or was cut short.")


def _add_validation(group: Group, run: Path) -> None:
    """Add the last phase's validation of the policy that a run kept, if it has one yet."""
    if not (path := run / "summary.json").is_file():
        return
    summary = read_json(path)
    with reading(path):
        for record in TypeAdapter(list[PhaseRecord]).validate_python(summary["phases"][-1:]):
            is_kept = summary["kept_from"] == record.name
            if score := (record.best if is_kept else record.inherited or record.best):
                group.validations.append(TypeAdapter(Score).validate_python(score))
            group.validated_with = record.measured_in or group.validated_with
            if record.ended_by == "time" and load_settings(str(run / "settings.yaml")).steps:
                logger.warning(f"A time limit cut {run} short, at {record.steps:,} steps.")


def _shown(value: object) -> str:
    if isinstance(value, list):
        return "+".join(map(_shown, value))
    return Path(value).name if isinstance(value, str) else str(value)


def _label(flat: Flat, varied: list[str], usual: Flat) -> str:
    """Name a group by those of the `varied` settings in which it is unusual."""
    changed = [key for key in varied if flat[key] != usual[key] and key != "agent.algorithm"]
    parts = [f"{key}={_shown(flat[key])}" for key in changed]
    if "agent.algorithm" in varied:
        parts.insert(0, flat["agent.algorithm"].upper())
    return ", ".join(parts) or "default"


def _training_groups(runs: list[Path]) -> list[Group]:
    by_settings: dict[str, list[Path]] = defaultdict(list)
    flats: dict[str, Flat] = {}
    for run in runs:
        flat = flatten(load_settings(str(run / "settings.yaml")).model_dump())
        flat = {key: value for key, value in flat.items() if key not in _INCIDENTAL}
        flat["profile"] = read_robot(run / "robot.yaml")
        by_settings[repr(flat)].append(run)
        flats[repr(flat)] = flat
    defaults = flatten(Settings().model_dump()) | {"robot": "burger"}
    varied = [key for key in defaults if len({repr(flat.get(key)) for flat in flats.values()}) > 1]
    groups: list[Group] = []
    for key, members in by_settings.items():
        usual = defaults | robot_defaults(flats[key]["profile"])
        group = Group(_label(flats[key], varied, usual), runs=members)
        group.robot, group.robot_sha256 = robot_identity(flats[key]["profile"]).values()
        if any(group.label == other.label for other in groups):
            group.label += f" ({members[0]})"
        for run in members:
            _add_validation(group, run)
            if first_test := next(_evaluations(run / TEST_FOLDER), None):
                group.add_test(*first_test)
        groups.append(group)
    return groups


def read_groups(paths: Sequence[Path]) -> list[Group]:
    """Return the groups in the order given, with training runs first."""
    found = {f.resolve(): f for path in paths for f in _folders(path.expanduser())}.values()
    for folder in found:
        path = folder / "versions.json"
        check_format_version(read_json(path).get("format_version"), FOLDER_FORMAT_VERSION, path)
    groups = _training_groups([f for f in found if (f / "settings.yaml").is_file()])
    for folder in (f for f in found if not (f / "settings.yaml").is_file()):
        for summary, results in _evaluations(folder):
            group = Group(summary.policy, robot=summary.robot, robot_sha256=summary.robot_sha256)
            group.add_test(summary, results)
            groups.append(group)
    if not groups:
        raise UserError(f"{', '.join(map(str, paths))} holds no results yet.")
    profiles = {(group.robot, group.robot_sha256) for group in groups}
    for group in groups:
        if sum(name == group.robot for name, _ in profiles) > 1:  # They share only their name.
            group.robot += f" ({group.robot_sha256[:4]})"
    return groups
