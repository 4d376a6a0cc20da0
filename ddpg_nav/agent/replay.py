"""The replay buffer, which sums n-step returns as it samples."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from ddpg_nav.agent.agent import ACTION_SIZE, Batch
from ddpg_nav.config.settings import AgentSettings
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError

MAX_BYTES = 16 * 2**30  # A larger buffer is more likely a slip of the finger than a plan.
NO_SUCCESSOR = -1  # In place of a row, where a step has no successor.
FAVOURED_WEIGHT = 20  # A slow simulator's steps are few, and would else be lost among the others.


def check_replay_size(capacity: int, observation_size: int) -> None:
    """Raise a `UserError` if this many steps would take too much memory."""
    step_bytes = 2 * observation_size * np.dtype(np.float32).itemsize
    if step_bytes * capacity > MAX_BYTES:
        raise UserError(
            f"agent.replay_size = {capacity} needs over {MAX_BYTES >> 30} GB with observations "
            f"of {observation_size} values. Lower it."
        )


class Replay:
    """A ring buffer of single steps, each linked to the next of its episode.

    The links let one buffer hold steps from any number of robots, and from several simulators.
    """

    def __init__(
        self,
        observation_size: int,
        settings: AgentSettings,
        store: Callable[[Array], Any] = np.asarray,
        mirror: tuple[Array, Array] | None = None,
        calm_of: Callable[[Any], Any] = lambda observations: 1 + 0 * observations[:, 0],
    ) -> None:
        """`store` moves an array to where the steps are kept, which may be a GPU.

        `mirror` is the order and the signs that swap left and right in an observation. With it,
        every other transition is sampled as its mirror image. `calm_of` gives the weight of the
        smoothness loss for each row of observations.
        """
        # If set, it adds to the reward of sampled rows, from their observations and actions.
        self.learned_reward: Callable[[Any, Any], Any] | None = None
        self.favoured = 0  # This many of the newest steps weigh `FAVOURED_WEIGHT` in a draw.
        self._calm_of = calm_of
        self._mirror = mirror and (store(mirror[0]), store(mirror[1]))
        self._settings = settings
        self._store = store
        self._capacity = capacity = settings.replay_size
        check_replay_size(capacity, observation_size)
        columns = {
            "observation": np.zeros((capacity, observation_size), np.float32),
            "action": np.zeros((capacity, ACTION_SIZE), np.float32),
            "reward": np.zeros(capacity, np.float32),
            "next_observation": np.zeros((capacity, observation_size), np.float32),
            "terminal": np.zeros(capacity, bool),
            "successor": np.zeros(capacity, np.int64),
        }
        self._dtypes = [column.dtype for column in columns.values()]
        self._columns = {name: store(column) for name, column in columns.items()}
        self._added = 0
        # By environment: each robot's last row, while its episode goes on.
        self._last_rows: dict[Hashable, Array] = {}

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    def break_episodes(self, env: Hashable = None) -> None:
        """Note that an environment's next steps do not follow from its last ones."""
        self._last_rows.pop(env, None)

    def add(
        self,
        observations: Array,
        actions: Array,
        rewards: Array,
        next_observations: Array,
        terminal: Array,
        ended: Array,
        broken: Array | None = None,
        env: Hashable = None,
    ) -> None:
        """Add one step of each robot, a row each. A timeout has `ended` but is not `terminal`.

        A `broken` step is left out, and no return is summed across the gap. `env` tells apart
        the environments that take turns.
        """
        valid = np.ones(len(rewards), bool) if broken is None else ~broken
        rows = np.where(valid, (self._added + valid.cumsum() - 1) % self._capacity, NO_SUCCESSOR)
        new = self._store(rows[valid])
        successors = np.full(len(rows), NO_SUCCESSOR)
        values = (observations, actions, rewards, next_observations, terminal, successors)
        for column, dtype, value in zip(self._columns.values(), self._dtypes, values, strict=True):
            kept = value if len(new) == len(rows) else value[valid]
            column[new] = self._store(np.asarray(kept, dtype))
        last_rows = self._last_rows.get(env)
        if last_rows is not None:  # Linked last, since another thread may be sampling.
            going_on = last_rows != NO_SUCCESSOR
            earlier, later = self._store(last_rows[going_on]), self._store(rows[going_on])
            self._columns["successor"][earlier] = later
        self._last_rows[env] = np.where(ended, NO_SUCCESSOR, rows)
        self._added += len(new)

    def sample(self, rng: np.random.Generator, batches: int = 1, size: int = 0) -> Batch:
        """Return `batches` minibatches of random transitions, of `size` or else `batch_size`."""
        size = size or self._settings.batch_size
        stored, favoured = len(self), min(self.favoured, len(self))
        rows = rng.integers(stored + (FAVOURED_WEIGHT - 1) * favoured, size=batches * size)
        if favoured:  # Each draw beyond the stored rows stands for one of the newest.
            newest = (self._added - 1 - rows % favoured) % self._capacity
            rows = np.where(rows < stored, rows, newest)
        return self.transitions(rows)

    def transitions(self, rows: Array) -> Batch:
        """Return the n-step transitions that begin at these rows, with scaled returns.

        Only operators and indexing are used, which arrays and tensors have alike. So a product
        with a mask stands in for `where`.
        """
        settings = self._settings
        columns = self._columns
        first = last = self._store(rows)
        returns = self._rewards(first)
        discounts = self._store(np.full(len(first), settings.gamma, np.float32))
        for _ in range(settings.n_step - 1):
            # Where the episode goes on, take one more step: add its reward, and discount again.
            following = columns["successor"][last]
            goes_on = following != NO_SUCCESSOR
            last = last + goes_on * (following - last)
            counted = goes_on * discounts
            returns += counted * self._rewards(last)
            discounts -= counted * (1 - settings.gamma)
        is_smoothed = settings.smoothness or settings.speed_smoothness
        with_following = len(first) if is_smoothed else 0  # Nothing else reads them.
        observations = columns["observation"][first]
        batch = Batch(
            observations,
            columns["action"][first],
            returns * settings.reward_scale,
            columns["next_observation"][last],
            discounts * ~columns["terminal"][last],
            columns["next_observation"][first[:with_following]],
            self._calm_of(observations[:with_following]),
        )
        if self._mirror:
            order, signs = self._mirror
            batch.actions[::2, 1] *= -1
            for seen in (batch.observations, batch.next_observations, batch.following_observations):
                seen[::2] = seen[::2][:, order] * signs
        return batch

    def _rewards(self, rows: Any) -> Any:
        columns = self._columns
        rewards = columns["reward"][rows]
        if self.learned_reward:
            rewards += self.learned_reward(columns["observation"][rows], columns["action"][rows])
        return rewards

    def state_dict(self) -> dict[str, Any]:
        """Return the stored steps as NumPy arrays, for a checkpoint."""
        on_host = {}
        for name, column in self._columns.items():
            used = column[: len(self)]
            on_host[name] = used if isinstance(used, np.ndarray) else used.cpu().numpy()
        # Any other step's next observation is its successor's own.
        on_host["next_observation"] = on_host["next_observation"][
            on_host["successor"] == NO_SUCCESSOR
        ]
        return on_host | {"added": self._added}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` returned. Episodes that were running do not go on."""
        self._added = state["added"]
        next_observations = state["observation"][state["successor"]]
        next_observations[state["successor"] == NO_SUCCESSOR] = state["next_observation"]
        state = state | {"next_observation": next_observations}
        for name, column in self._columns.items():
            column[: len(self)] = self._store(state[name])
        self._last_rows.clear()
