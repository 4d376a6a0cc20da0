"""What both implementations of DDPG share: their interface, schedule and initial weights."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ddpg_nav.config.settings import AgentSettings
from ddpg_nav.util.arrays import Array

ACTION_SIZE = 2  # The linear and the angular velocity, each from -1 to 1.
_OUTPUT_INIT = 3e-3  # As in the DDPG paper, outputs start far from where tanh is flat.

Weights = dict[str, Array]
NO_ROWS = np.zeros(0, np.float32)


class Batch(NamedTuple):
    """Transitions of up to n steps, a row each: arrays, or tensors if the replay is in torch."""

    observations: Any
    actions: Any
    returns: Any  # The discounted sum of those steps' rewards.
    next_observations: Any  # After the last of them.
    discounts: Any  # On the value of the next observation; zero if that is terminal.
    following_observations: Any  # After the first of them, for the smoothness loss,
    calm: Any  # and that loss's weight, from 0 to 1. Without the loss, these two have no rows.
    # Each of the rest has rows only where its method is in use.
    importance: Any = NO_ROWS  # Prioritised replay's weight on the critic's loss.
    cloning: Any = NO_ROWS  # The weight of the cloning loss, which is 0 but for demonstrations.
    follows: Any = NO_ROWS  # For a recurrent actor: 1 if it is the step after the row before.


def lr_share(settings: AgentSettings, progress: float) -> float:
    """Return the share of the step sizes that is left at a point, from 0 to 1, in the budget."""
    return 1 - progress * (1 - settings.final_lr_share)


def _initial_weights(sizes: Sequence[int], layer_norm: bool, rng: np.random.Generator) -> Weights:
    """Return an MLP with these layer widths, under the names that a policy file gives them."""
    weights: Weights = {}
    for index, (size_in, size_out) in enumerate(pairwise(sizes)):
        hidden = index < len(sizes) - 2
        bound = size_in**-0.5 if hidden else _OUTPUT_INIT
        weights[f"weight{index}"] = rng.uniform(-bound, bound, (size_out, size_in))
        weights[f"bias{index}"] = rng.uniform(-bound, bound, size_out)
        if hidden and layer_norm:
            weights[f"norm_weight{index}"] = np.ones(size_out)
            weights[f"norm_bias{index}"] = np.zeros(size_out)
    return {name: value.astype(np.float32) for name, value in weights.items()}


class Agent(ABC):
    """An actor and one or two critics, with their target networks and optimisers."""

    state_size = 0  # Of a recurrent actor, whose state ends each observation that it is given.

    def __init__(self, observation_size: int, settings: AgentSettings, seed: int) -> None:
        self._settings = settings
        self._seed = seed
        self._actor_sizes = [observation_size, *settings.hidden, ACTION_SIZE]
        self._critic_sizes = [observation_size + ACTION_SIZE, *settings.hidden, 1]
        rng = np.random.default_rng(seed)
        self._initial_actor = _initial_weights(self._actor_sizes, settings.layer_norm, rng)
        self._initial_critics = [
            _initial_weights(self._critic_sizes, settings.layer_norm, rng)
            for _ in range(2 if settings.twin_critics else 1)
        ]
        self.progress = 0.0  # Through the training budget, from 0 to 1. The step sizes go by it.
        self.only_clones = False  # While true, the actor imitates and the critics rest.
        self.updates = 0
        self.actor_waits_until = 0  # Up to this many updates, only the critics learn.

    def store(self, values: Array) -> Any:
        """Return an array in the form that the replay buffer keeps for this agent."""
        return values

    def next_state(self, observations: Array) -> Array:
        """Return a recurrent actor's next state, of shape (rows, `state_size`)."""
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        """Return all that a checkpoint needs of the agent."""
        counts = {"updates": self.updates, "actor_waits_until": self.actor_waits_until}
        return counts | {"arrays": self._arrays()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` returned."""
        self._load_arrays(state["arrays"])
        self.updates = state["updates"]
        self.actor_waits_until = state["actor_waits_until"]

    @abstractmethod
    def update(self, batch: Batch) -> None:
        """Do one update for each `batch_size` rows."""

    @abstractmethod
    def act(self, observations: Array) -> Array:
        """Return actions of shape (rows, 2), from -1 to 1, with no exploration noise."""

    @abstractmethod
    def value(self, observations: Array, actions: Array) -> Array:
        """Return the first critic's Q-values, of shape (rows,), in the reward's own units."""

    @abstractmethod
    def losses(self) -> tuple[float, float]:
        """Return the critic's and the actor's latest loss; NaN before the first."""

    @abstractmethod
    def td_errors(self) -> Array:
        """Return the first critic's error for each row of the last `update`."""

    @abstractmethod
    def actor_weights(self) -> Weights:
        """Return a copy of the actor's weights, as a policy file holds them."""

    @abstractmethod
    def adopt_actor(self, weights: Weights) -> None:
        """Load a policy file's weights into the actor and its target network."""

    @abstractmethod
    def _arrays(self) -> Weights:
        """Return the networks and optimisers as named arrays, which checkpoints store."""

    @abstractmethod
    def _load_arrays(self, arrays: Weights) -> None: ...

    def _target_noise(self, rows: int) -> Array:
        """Return TD3's target policy smoothing for the next updates, of shape (rows, 2)."""
        settings = self._settings
        if not settings.target_noise:
            return np.zeros((rows, ACTION_SIZE), np.float32)
        rng = np.random.default_rng([self._seed, self.updates])  # A resumed run draws the same.
        noise = rng.normal(0, settings.target_noise, (rows, ACTION_SIZE))
        bound = settings.target_noise_clip
        return noise.clip(-bound, bound).astype(np.float32)
