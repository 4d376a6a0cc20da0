"""Proportional prioritised replay (Schaul et al., 2016)."""

from typing import Any

import numpy as np

from ddpg_nav.agent.agent import Agent, Batch
from ddpg_nav.agent.replay import Replay

_LEAST_ERROR = 1e-3  # Added to each TD error, so that every step may be drawn again.
_FIRST_CORRECTION = 0.4  # The paper's beta, which rises to 1 over the training budget.


class PrioritisedReplay(Replay):
    """Draws a step more often the larger its last TD error was, and weights it less for that."""

    def __init__(self, agent: Agent, *arguments: Any, **options: Any) -> None:
        """Each sample must go to `agent` before the next is drawn. The rest is as for `Replay`."""
        super().__init__(*arguments, **options)
        self._agent = agent
        self._priorities = np.zeros(self._capacity)
        self._largest = 1.0  # A new step gets this, so that it is soon seen once.
        self._drawn = np.zeros((0, 0), int)  # The last sample's rows, by minibatch.

    def add(self, *columns: Any, **options: Any) -> None:
        """Add one step of each robot, as `Replay.add` does."""
        first = self._added
        super().add(*columns, **options)
        self._priorities[np.arange(first, self._added) % self._capacity] = self._largest

    def sample(self, rng: np.random.Generator, batches: int = 1, size: int = 0) -> Batch:
        """Return minibatches that are drawn by priority, with their importance weights."""
        self._take_td_errors()
        priorities = self._priorities[: len(self)]
        totals = priorities.cumsum()
        shape = batches, size or self._settings.batch_size
        self._drawn = totals.searchsorted(rng.uniform(0, totals[-1], shape))
        correction = _FIRST_CORRECTION + (1 - _FIRST_CORRECTION) * self._agent.progress
        importance = priorities[self._drawn] ** -correction
        importance /= importance.mean()  # The critic's step size then means what it did.
        batch = self.transitions(self._drawn.ravel())
        return batch._replace(importance=importance.ravel().astype(np.float32))

    def _take_td_errors(self) -> None:
        batches, size = self._drawn.shape
        if not batches:
            return
        # Any demonstrations come after our rows in each minibatch.
        errors = self._agent.td_errors().reshape(batches, -1)[:, :size]
        # A critic that has diverged is reported when the actor is next read.
        errors = np.nan_to_num(np.abs(errors))
        priorities = (errors + _LEAST_ERROR) ** self._settings.priority
        self._priorities[self._drawn] = priorities
        self._largest = max(self._largest, float(priorities.max()))

    def state_dict(self) -> dict[str, Any]:
        """Return the stored steps and their priorities, for a checkpoint."""
        return super().state_dict() | {"priority": self._priorities[: len(self)]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` returned."""
        super().load_state_dict(state)
        self._priorities[: len(self)] = state["priority"]
        self._largest = float(self._priorities.max(initial=1.0))
