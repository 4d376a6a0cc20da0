"""The one writer of a results folder, for simulators, robots and trials alike, and its reader."""

import errno
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from pydantic import BaseModel, NonNegativeInt

from ddpg_nav.config.files import OneOrMany
from ddpg_nav.config.settings import Settings
from ddpg_nav.env.episode import EpisodeResult
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.failures import Failure
from ddpg_nav.evaluation.scores import Score, barn_score, safety_figures
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.files import new_folder, read_json, reading, write_json
from ddpg_nav.util.log import logger
from ddpg_nav.util.provenance import write_versions
from ddpg_nav.util.tables import CsvLog, read_rows, table, write_rows

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def explaining_a_full_disk(folder: Path, way_on: Callable[[], str]) -> Iterator[None]:
    """Turn a write that found no room into a UserError, which ends with what `way_on` says."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        reason = os.strerror(error.errno)
        raise UserError(f"Cannot write in {folder}: {reason}. Make room. {way_on()}") from error


@dataclass
class Evaluation:
    """One policy's episodes in one world."""

    about: dict[str, Any]  # The first keys of its summary: the policy, the world and so on.
    results: list[EpisodeResult] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)  # The worst come first.

    @property
    def scored(self) -> list[EpisodeResult]:
        """The episodes that count, which are all but the dropped ones."""
        return [result for result in self.results if result.outcome != Outcome.DROPPED]

    def summary(self) -> dict[str, Any]:
        """Return its entry of `summary.json`."""
        scored = self.scored
        blank = dict.fromkeys(each.name for each in fields(Score)) | {"episodes": 0}
        summary = self.about | (asdict(Score.of(scored)) if scored else blank)
        if scored and scored[0].optimal_s:
            summary["barn_score"] = barn_score(scored)
        return summary | {"dropped": len(self.results) - len(scored)} | safety_figures(scored)

    def score_table(self) -> str:
        """Return its score as a table for a terminal."""
        if not self.scored:
            return "No episode was finished."
        labels = {key: self.about[key] for key in ("policy", "robot", "world") if key in self.about}
        return table([labels | Score.of(self.scored).as_text()])


class ResultsWriter:
    """Writes `episodes.csv` and `summary.json`. An episode is on disk as soon as it is added."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.evaluations: list[Evaluation] = []

    @classmethod
    def in_new_folder(cls, settings: Settings, prefix: str) -> "ResultsWriter":
        """Make the folder `settings.out`, or the next `runs/<prefix>NNN`, with `versions.json`."""
        folder = new_folder(settings.out, prefix)
        with explaining_a_full_disk(folder, lambda: "Then give the same command again."):
            write_versions(folder, settings)
        return cls(folder)

    def begin(self, about: Mapping[str, Any]) -> Evaluation:
        """Start the evaluation that the next episodes belong to. `about` must name its `policy`."""
        self.evaluations.append(Evaluation(dict(about)))
        return self.evaluations[-1]

    def add(self, result: EpisodeResult, **columns: object) -> None:
        """Append an episode to `episodes.csv`, with any further columns."""
        evaluation = self.evaluations[-1]
        path = self.folder / "episodes.csv"
        path.touch()
        size = path.stat().st_size
        with self.writing():
            try:
                with closing(CsvLog(path)) as log:
                    log.write(_row(evaluation, result) | columns)
            except OSError:
                os.truncate(path, size)  # A full disk may have taken half a row.
                raise
        evaluation.results.append(result)

    def sort_episodes(self) -> None:
        """Put each evaluation's episodes in order, since a batch finishes them out of order."""
        for evaluation in self.evaluations:
            evaluation.results.sort(key=lambda result: result.number)
        rows = [_row(each, result) for each in self.evaluations for result in each.results]
        with self.writing():
            write_rows(self.folder / "episodes.csv", rows)

    def write_summary(self) -> str:
        """Write `summary.json` and return its text. It is a list if there are several entries."""
        summaries = [evaluation.summary() for evaluation in self.evaluations]
        document = summaries if len(summaries) > 1 else summaries[0]
        with self.writing():
            return write_json(self.folder / "summary.json", document)

    def writing(self) -> AbstractContextManager[None]:
        """Return the context for writes to the folder, which explains a full disk."""
        return explaining_a_full_disk(self.folder, lambda: "episodes.csv holds what was finished.")


def _row(evaluation: Evaluation, result: EpisodeResult) -> dict[str, object]:
    return {"policy": evaluation.about["policy"]} | result.as_row()


class Summary(BaseModel):
    """What readers need of one policy and world in an evaluation's `summary.json`."""

    policy: str
    world: str
    sim: str
    episodes: NonNegativeInt
    seed: int | None = None
    robot: str = ""
    robot_sha256: str = ""
    among: str = ""
    incomplete_world: str | None = None


def is_finished(folder: Path) -> bool:
    """Tell whether a folder holds both files of a finished evaluation."""
    return (folder / "summary.json").is_file() and (folder / "episodes.csv").is_file()


def read_results(folder: Path) -> Iterator[tuple[Summary, list[EpisodeResult]]]:
    """Yield the summary of each policy in each world, with the episodes that count."""
    summaries = read_json(folder / "summary.json", OneOrMany[Summary])
    with reading(episodes_file := folder / "episodes.csv"):
        results = [EpisodeResult.from_row(row) for row in read_rows(episodes_file)]
    results = [result for result in results if result.outcome != Outcome.DROPPED]
    if len(results) < (counted := sum(summary.episodes for summary in summaries)):
        logger.warning(f"{episodes_file} has only {len(results)} of its {counted} episodes.")
    for summary in summaries:
        taken, results = results[: summary.episodes], results[summary.episodes :]
        if taken:
            yield summary, taken
