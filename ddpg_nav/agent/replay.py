"""The replay buffer, which sums n-step returns as it samples."""

from typing import Any, NamedTuple

import numpy as np
import torch

from ddpg_nav.agent.networks import ACTION_SIZE
from ddpg_nav.common import Array, UserError
from ddpg_nav.config.settings import AgentSettings

MAX_BYTES = 16 * 2**30
_NONE = -1


class Batch(NamedTuple):
    observations: torch.Tensor
    actions: torch.Tensor
    returns: torch.Tensor  # Discounted rewards of up to n steps.
    later_observations: torch.Tensor
    discounts: torch.Tensor  # On the value of the later observation; zero after a true end.


class Replay:
    """A ring of single steps, each linked to the next of its episode.

    The links let one buffer hold steps from any number of robots, and from several simulators.
    """

    def __init__(self, observation_size: int, settings: AgentSettings) -> None:
        self._settings = settings
        self._capacity = capacity = settings.replay_size
        if 8 * observation_size * capacity > MAX_BYTES:
            raise UserError(
                f"agent.replay_size = {capacity} needs over {MAX_BYTES >> 30} GB with observations "
                f"of {observation_size} values. Lower it."
            )
        self._columns = {
            "observation": np.zeros((capacity, observation_size), np.float32),
            "action": np.zeros((capacity, ACTION_SIZE), np.float32),
            "reward": np.zeros(capacity, np.float32),
            "next_observation": np.zeros((capacity, observation_size), np.float32),
            "terminal": np.zeros(capacity, bool),
            "successor": np.zeros(capacity, np.int64),
        }
        self._added = 0
        self._open: Array | None = None  # Each robot's last row, while its episode goes on.

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    def break_episodes(self) -> None:
        """The next steps do not follow from the last ones."""
        self._open = None

    def add(
        self,
        observations: Array,
        actions: Array,
        rewards: Array,
        next_observations: Array,
        terminal: Array,
        ended: Array,
        broken: Array | None = None,
    ) -> None:
        """One step of each robot. A timeout has `ended` but is not `terminal`.

        A `broken` step is left out, and no return is summed across the gap.
        """
        sound = np.ones(len(rewards), bool) if broken is None else ~broken
        rows = np.where(sound, (self._added + sound.cumsum() - 1) % self._capacity, _NONE)
        new, unlinked = rows[sound], np.full(len(rows), _NONE)
        values = (observations, actions, rewards, next_observations, terminal, unlinked)
        for column, value in zip(self._columns.values(), values, strict=True):
            column[new] = value if len(new) == len(rows) else value[sound]
        if self._open is not None:  # Linked last, since another thread may be sampling.
            going_on = self._open != _NONE
            self._columns["successor"][self._open[going_on]] = rows[going_on]
        self._open = np.where(ended, _NONE, rows)
        self._added += len(new)

    def sample(self, rng: np.random.Generator) -> Batch:
        settings, columns = self._settings, self._columns
        first = last = rng.integers(len(self), size=settings.batch_size)
        returns = columns["reward"][first]
        discounts = np.full(len(first), settings.gamma, np.float32)
        for _ in range(settings.n_step - 1):
            following = columns["successor"][last]
            goes_on = following != _NONE
            last = np.where(goes_on, following, last)
            returns += goes_on * discounts * columns["reward"][last]
            discounts[goes_on] *= settings.gamma
        discounts[columns["terminal"][last]] = 0
        arrays = (
            columns["observation"].take(first, axis=0),
            columns["action"].take(first, axis=0),
            returns * settings.reward_scale,
            columns["next_observation"].take(last, axis=0),
            discounts,
        )
        return Batch(*map(torch.from_numpy, arrays))

    def state_dict(self) -> dict[str, Any]:
        used = {
            name: torch.from_numpy(column[: len(self)]) for name, column in self._columns.items()
        }
        return used | {"added": self._added}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._added = state["added"]
        for name, column in self._columns.items():
            column[: len(self)] = state[name].numpy()
        self.break_episodes()
