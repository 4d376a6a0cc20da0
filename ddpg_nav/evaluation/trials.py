"""Scores trials on a real robot by a simulator's rules, and keeps their results folder."""

import hashlib
import math
import shutil
from collections.abc import Mapping
from pathlib import Path

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.config.trials import Trial, load_trials
from ddpg_nav.env.episode import EpisodeResult
from ddpg_nav.env.reward import TERMS
from ddpg_nav.env.termination import Outcome, has_arrived, judge, time_limit_s
from ddpg_nav.evaluation.conditions import robot_identity
from ddpg_nav.evaluation.results import ResultsWriter
from ddpg_nav.navigator.goals import Goals
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.files import read_json
from ddpg_nav.util.frames import frame_origin, pose_in
from ddpg_nav.util.tables import read_rows

_STRIDE_M = 0.03  # The path is measured in strides, or a pose's jitter would add to it.
_EDITS = {  # What it means that a digest has changed.
    "robot_sha256": "another profile of this robot. Undo the edit, or start new trials",
    "trials_sha256": "other trials than its trials.yaml now has. Undo the edit, or start anew",
}


class TrialFrame:
    """The transform between odometry and the trials' frame, from one pose known in both."""

    def __init__(self, odometry: Array, pose: Array) -> None:
        self._trials_origin = frame_origin(odometry, pose)  # In the odometry frame.
        self._odometry_origin = frame_origin(pose, odometry)  # In the trials' frame.

    def pose(self, odometry: Array) -> Array:
        """Return a pose from odometry as x, y and yaw in the trials' frame."""
        return pose_in(self._trials_origin, odometry)

    def in_odometry(self, pose: Array) -> Array:
        """Return a pose in the trials' frame as x, y and yaw in the odometry frame."""
        return pose_in(self._odometry_origin, pose)


class TrialScorer:
    """Measures one trial and tells when it ends, whoever does the navigating."""

    def __init__(
        self, number: int, trial: Trial, settings: Settings, robot: Robot, start: Array
    ) -> None:
        self.outcome = Outcome.RUNNING
        self._number = number
        self._trial = trial
        self._tolerances = Goals.at(trial.goal, settings.episode.arrival_m).tolerances[0]
        self._limit_s = time_limit_s(trial.length_m, settings, robot)
        self._position = self._stride_start = start
        self._path_m = self._time_s = self._turn_radps = self._turn_changes_radps = 0.0
        self._clearance_m = math.inf

    def update(
        self, pose: Array, velocity: Array, clearance_m: float, turn_radps: float, time_s: float
    ) -> None:
        """Take in the robot's x, y and yaw in the trials' frame, and renew `outcome`.

        `velocity` is the odometry's, and `turn_radps` the command on the wire. `time_s` counts
        from the goal's sending.
        """
        self._position = position = pose[:2]
        self._time_s = time_s
        stride_m = math.dist(position, self._stride_start)
        if stride_m >= _STRIDE_M:
            self._path_m += stride_m
            self._stride_start = position
        self._clearance_m = min(self._clearance_m, clearance_m)
        self._turn_changes_radps += abs(turn_radps - self._turn_radps)
        self._turn_radps = turn_radps
        distance_m = math.dist(position, self._trial.goal[:2])
        error_rad = pose[2] - self._trial.goal_yaw_rad
        arrived = has_arrived(distance_m, error_rad, velocity, self._tolerances)
        outcome = judge(arrived, clearance_m, time_s >= self._limit_s)
        self.outcome = Outcome(int(outcome))

    def result(self, outcome: Outcome) -> EpisodeResult:
        """Return the trial's measures, with the outcome that the operator confirmed."""
        return EpisodeResult(
            self._number,
            self._trial.name,
            outcome,
            time_s=self._time_s,
            path_m=self._path_m + math.dist(self._position, self._stride_start),
            shortest_m=self._trial.length_m,
            clearance_m=0.0 if outcome == Outcome.COLLISION else self._clearance_m,
            goal_distance_m=math.dist(self._position, self._trial.goal[:2]),
            terms=dict.fromkeys(TERMS, 0.0),  # A trial has no reward.
            turn_accel_radps2=self._turn_changes_radps / max(self._time_s, 1e-3),
        )


class TrialLog:
    """The results folder of trials on a robot, from which interrupted trials can go on."""

    def __init__(self, settings: Settings, navigator: str, robot: Robot) -> None:
        """`navigator` names the policy or the action server that drives."""
        self.trials = load_trials(settings.trials)
        if settings.resume:
            self.writer = ResultsWriter(Path(settings.resume).expanduser())
        else:
            self.writer = ResultsWriter.in_new_folder(settings, prefix="real-")
            with self.writer.writing():
                shutil.copyfile(
                    Path(settings.trials).expanduser(), self.writer.folder / "trials.yaml"
                )
        about = {"policy": navigator, "world": Path(settings.trials).name, "sim": "none"}
        # Repeats are left out of the digest, since more of them change no earlier result.
        listed = "".join(each.model_dump_json(exclude_defaults=True) for each in self.trials.trials)
        kept = robot_identity(robot) | {
            "policy": navigator,
            "pose_topic": settings.trial.pose_topic,
            "max_speed": settings.max_speed,
            "arrival_m": settings.episode.arrival_m,
            "trials_sha256": hashlib.sha256(listed.encode()).hexdigest()[:16],
        }
        self.evaluation = self.writer.begin(about | kept)
        if settings.resume:
            self._read_earlier(kept)
        self.writer.write_summary()

    def _read_earlier(self, kept: Mapping[str, object]) -> None:
        """Take in the earlier results, unless they were measured with other values of `kept`."""
        folder = self.writer.folder
        if not (folder / "trials.yaml").is_file():
            raise UserError(f"{folder} holds no trials. Give the folder of the interrupted ones.")
        if load_trials(str(folder / "trials.yaml")).trials != self.trials.trials:
            raise UserError(f"{folder} was started with other trials: those of its trials.yaml.")
        earlier = read_json(folder / "summary.json")
        for key, value in kept.items():
            if earlier.get(key, value) != value:
                what = _EDITS.get(key, f"the {key} '{earlier[key]}'. Keep it")
                raise UserError(f"{folder} was started with {what}.")
        path = folder / "episodes.csv"
        if path.is_file():
            self.evaluation.results = [EpisodeResult.from_row(row) for row in read_rows(path)]
            with path.open("rb+") as file:  # A line that a crash cut short would spoil the next.
                file.truncate(file.read().rfind(b"\n") + 1)

    @property
    def next_number(self) -> int | None:
        """The number of the first trial that has no score yet, or None if all have one."""
        scored = {result.number for result in self.evaluation.scored}
        return min(set(range(self.trials.episodes)) - scored, default=None)

    def add(self, result: EpisodeResult, verdict: str) -> None:
        """Write a judged trial to disk at once, with the operator's verdict."""
        self.writer.add(result, verdict=verdict)
        self.writer.write_summary()
