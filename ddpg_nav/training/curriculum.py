"""Takes a run through the stages of a curriculum. Validation keeps to the run's own settings."""

from collections import deque
from pathlib import Path
from statistics import fmean
from typing import Any

from ddpg_nav.config.curriculum import Stage, read_stages
from ddpg_nav.config.files import validate
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings, Split
from ddpg_nav.env.navigation_env import NavigationEnv
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.env.termination import Outcome
from ddpg_nav.sim.backend import make_builtin_env
from ddpg_nav.training.learner import TrainingEpisode
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.log import logger
from ddpg_nav.worlds.catalogue import absolute, checked_worlds

# `until_success` goes by this many episodes for each robot. With fewer, the quick arrivals would
# be counted before the timeouts that began with them.
_EPISODES_A_ROBOT = 3
_FEWEST_EPISODES = 100


class Curriculum:
    """The stages of a run, and how far it has come. After the last, it has its own settings."""

    def __init__(
        self, settings: Settings, robot: Robot, stages: list[Stage], began_at: list[int]
    ) -> None:
        """`began_at` holds the step at which each stage so far began."""
        self._stages = stages
        self._began_at = began_at
        self._configs = [
            _config(settings, robot, stage, number)
            for number, stage in enumerate([*stages, Stage()], 1)
        ]
        robots = settings.train.robots * settings.train.workers
        episodes = max(_EPISODES_A_ROBOT * robots, _FEWEST_EPISODES)
        self._arrivals: deque[bool] = deque(maxlen=episodes)

    @property
    def stage(self) -> int:
        """The number of the present stage, from 1."""
        return len(self._began_at)

    def make_env(self, split: Split, count: int, seed: int) -> NavigationEnv:
        """Return the present stage's environment, in the built-in simulator."""
        return make_builtin_env(self._configs[self.stage - 1], split, count, seed)

    def advances(self, episodes: list[TrainingEpisode], steps: int) -> bool:
        """Take in the episodes that just ended, and go on to the next stage if this one is done."""
        if self.stage > len(self._stages):
            return False
        stage, arrivals = self._stages[self.stage - 1], self._arrivals
        arrivals.extend(episode.result.outcome == Outcome.ARRIVAL for episode in episodes)
        by_steps = 0 < stage.until_steps <= steps - self._began_at[-1]
        is_known = bool(episodes) and len(arrivals) == arrivals.maxlen
        if not (by_steps or (is_known and 0 < stage.until_success <= fmean(arrivals))):
            return False
        reason = "by its steps" if by_steps else f"with {fmean(arrivals):.0%} success"
        following = "the run's own settings" if self.stage == len(self._stages) else "the next"
        logger.info(f"Stage {self.stage} ended at {steps:,} steps, {reason}. On to {following}.")
        self._began_at.append(steps)
        arrivals.clear()
        return True

    def report(self) -> list[dict[str, Any]]:
        """Return each stage that has begun, for `summary.json`. Warn if some have not."""
        if self.stage < len(self._stages):
            logger.warning(f"The run has come only to stage {self.stage} of {len(self._stages)}.")
        stages = [*self._stages, Stage()]
        return [
            {"began_at_steps": steps} | stage.model_dump()
            for steps, stage in zip(self._began_at, stages, strict=False)
        ]

    def state_dict(self) -> dict[str, Any]:
        """Return what `open_curriculum` needs to go on, even if the file has gone."""
        stages = [stage.model_dump() for stage in self._stages]
        return {"stages": stages, "began_at": self._began_at}


def open_curriculum(
    settings: Settings, robot: Robot, checkpoint: dict[str, Any] | None
) -> Curriculum:
    """Read a new run's curriculum, or take a resumed one's from its checkpoint."""
    if not checkpoint:
        return Curriculum(settings, robot, _read(settings.curriculum), [0])
    state = checkpoint["curriculum"]
    stages = [Stage.model_construct(**stage) for stage in state["stages"]]
    return Curriculum(settings, robot, stages, state["began_at"])


def check_stages(name: str, state: dict[str, Any]) -> None:
    """Refuse to go on from a checkpoint's `state` if the curriculum's file has other stages now."""
    if Path(name).is_file() and [stage.model_dump() for stage in _read(name)] != state["stages"]:
        raise UserError(
            f"{name} has been edited, and --resume cannot change the stages of a run. Start a new "
            "run from this one with --policy, or move the file away to go on with the old stages."
        )


def _read(name: str) -> list[Stage]:
    stages = read_stages(name)
    for stage in stages:
        for key in {"world", "keep_out"} & set(stage.settings):
            stage.settings[key] = [absolute(str(world)) for world in stage.settings[key]]
    return stages


def _config(settings: Settings, robot: Robot, stage: Stage, number: int) -> EnvConfig:
    """Return a stage's settings and worlds, so that a mistake in a late one shows at once."""
    source = f"{settings.curriculum}, stage {number}"
    staged = validate(Settings, settings.given() | stage.settings, source)
    try:
        config = EnvConfig(staged, robot, checked_worlds(staged, robot))
        make_builtin_env(config, Split.TRAIN, 1, settings.seed)  # It tries a reward of the user's.
    except UserError as error:
        raise UserError(f"{source}: {error}") from error
    return config
