"""The results folder of trials on a robot, from which they can go on."""

import shutil
from pathlib import Path
from typing import Any

from ddpg_nav.common import UserError
from ddpg_nav.config.settings import Settings
from ddpg_nav.config.trials import load_trials
from ddpg_nav.provenance import write_versions
from ddpg_nav.reporting import CsvLog, new_folder, read_json, read_rows, write_json
from ddpg_nav.task.navigation import Result
from ddpg_nav.task.outcome import Outcome
from ddpg_nav.task.scores import Score, episode_row, result_from


class TrialLog:
    def __init__(self, settings: Settings, navigator: str) -> None:
        """`navigator` names the policy or the server. A trial is on disk once it is judged."""
        self.trials = load_trials(settings.trials)
        self._about = {"policy": navigator, "world": Path(settings.trials).name, "sim": "none"}
        self._about |= {"pose_topic": settings.trial.pose_topic}
        self._results: list[Result] = []
        if settings.resume:
            self.folder = Path(settings.resume).expanduser()
            self._read_earlier()
        else:
            self.folder = new_folder(settings.out, prefix="real-")
            shutil.copyfile(Path(settings.trials).expanduser(), self.folder / "trials.yaml")
            write_versions(self.folder, settings)
        self.summary = self._summarise()

    def _read_earlier(self) -> None:
        folder = self.folder
        if not (folder / "trials.yaml").is_file():
            raise UserError(f"{folder} holds no trials. Give the folder of the interrupted ones.")
        if load_trials(str(folder / "trials.yaml")).trials != self.trials.trials:
            raise UserError(f"{folder} was started with other trials: those of its trials.yaml.")
        earlier = read_json(folder / "summary.json")
        for key in ("policy", "pose_topic"):
            if earlier.get(key) != self._about[key]:
                raise UserError(
                    f"{folder} was started with the {key} '{earlier.get(key)}'. Keep it."
                )
        if (path := folder / "episodes.csv").is_file():
            self._results = [result_from(row) for row in read_rows(path)]
            with path.open("rb+") as file:  # A line that a crash cut short would spoil the next.
                file.truncate(file.read().rfind(b"\n") + 1)

    @property
    def scored(self) -> list[Result]:
        return [result for result in self._results if result.outcome != Outcome.DROPPED]

    @property
    def next_number(self) -> int | None:
        left = set(range(self.trials.episodes)) - {result.number for result in self.scored}
        return min(left, default=None)

    def add(self, result: Result, verdict: str) -> None:
        log = CsvLog(self.folder / "episodes.csv")
        log.write({"policy": self._about["policy"]} | episode_row(result) | {"verdict": verdict})
        log.close()
        self._results.append(result)
        self.summary = self._summarise()

    def _summarise(self) -> str:
        score: dict[str, Any] = Score.of(self.scored).as_dict() if self.scored else Score.blank()
        dropped = {"dropped": len(self._results) - len(self.scored)}
        return write_json(self.folder / "summary.json", self._about | score | dropped)
