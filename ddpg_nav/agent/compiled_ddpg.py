"""The update of `torch_ddpg.py` for the default networks, compiled, and run on a second core.

Read that file first. A test holds the two to the same result.
"""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from ddpg_nav.agent.agent import ACTION_SIZE, Agent, Batch, Weights, lr_share
from ddpg_nav.agent.mlp_kernels import (
    Activations,
    adam,
    backward,
    forward,
    inner_kernel,
    kernel,
    layer_of,
    make_activations,
    soft_update,
)
from ddpg_nav.config.settings import AgentSettings
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.threads import leave_a_core_to

# The rows of a network's array: its parameters, its target network's, Adam's two moments, and
# the gradients. A checkpoint holds all but the last, in this order.
ONLINE, TARGET, MEANS, SQUARES, GRADS = range(5)
_ACTOR, _CRITIC = range(2)  # The entries of `_State.adam_steps` and `_State.losses`.


class _State(NamedTuple):
    """All that an update changes, and the buffers that it works in."""

    actor: Array  # Shape (5, parameters).
    critics: Array  # Shape (1 or 2, 5, parameters).
    adam_steps: Array
    losses: Array
    actor_activations: Activations
    critic_activations: Activations
    scratch: Array  # For `backward`.
    critic_inputs: Array  # Shape (batch size, observation size + ACTION_SIZE).


class _Hyperparameters(NamedTuple):
    updates: int  # So far.
    actor_waits_until: int
    policy_delay: int
    actor_lr: float
    critic_lr: float
    tau: float
    saturation_penalty: float
    smoothness: tuple[float, float]  # Of the speed and of the turn.
    only_clones: bool


@inner_kernel
def _critic_inputs(inputs: Array, observations: Array, actions: Array) -> Array:
    """Fill `inputs` with the observations beside the clipped actions, and return it."""
    size = observations.shape[1]
    for i in range(len(inputs)):
        for j in range(size):
            inputs[i, j] = observations[i, j]
        for j in range(ACTION_SIZE):
            inputs[i, size + j] = min(max(actions[i, j], -1), 1)
    return inputs


@inner_kernel
def _update_critics(
    state: _State, hyper: _Hyperparameters, batch: Batch, noise: Array, td_errors: Array
) -> None:
    """Take a step on each critic's squared error against the Bellman target. Fill `td_errors`."""
    activations = state.critic_activations
    rows = len(noise)
    actions = np.tanh(
        forward(state.actor[TARGET], state.actor_activations, batch.next_observations)
    )
    inputs = _critic_inputs(state.critic_inputs, batch.next_observations, actions + noise)
    next_q = forward(state.critics[0, TARGET], activations, inputs).ravel()
    if len(state.critics) > 1:
        next_q = np.minimum(next_q, forward(state.critics[1, TARGET], activations, inputs).ravel())
    target_q = batch.returns + batch.discounts * next_q

    inputs = _critic_inputs(inputs, batch.observations, batch.actions)
    loss = 0.0
    state.adam_steps[_CRITIC] += 1
    step = state.adam_steps[_CRITIC]
    for index in range(len(state.critics)):
        critic = state.critics[index]
        errors = forward(critic[ONLINE], activations, inputs).ravel() - target_q
        for i in range(rows if index == 0 else 0):
            td_errors[i] = errors[i]
        weighted = errors.copy()
        for i in range(len(batch.importance)):
            weighted[i] *= batch.importance[i]
        loss += np.dot(weighted, errors) / rows
        grads = (weighted * np.float32(2 / rows)).reshape(rows, 1)
        # It is np.True_ because Numba would compile `backward` anew for each plain literal.
        backward(critic[ONLINE], activations, inputs, grads, state.scratch, critic[GRADS], np.True_)
        adam(critic[ONLINE], critic[GRADS], critic[MEANS], critic[SQUARES], hyper.critic_lr, step)
    state.losses[_CRITIC] = loss


@inner_kernel
def _update_actor(state: _State, hyper: _Hyperparameters, batch: Batch) -> None:
    """Take a step along the deterministic policy gradient."""
    actor, critic = state.actor, state.critics[0]
    scratch = state.scratch
    observations = batch.observations
    rows, size = observations.shape
    both = np.concatenate((observations, batch.following_observations))
    pre_tanh = forward(actor[ONLINE], state.actor_activations, both)
    actions = np.tanh(pre_tanh)

    # Back through the critic, to the gradient of -Q with respect to the actions.
    activations = state.critic_activations
    inputs = _critic_inputs(state.critic_inputs, observations, actions)
    q = forward(critic[ONLINE], activations, inputs)
    q_weight = 0.0 if hyper.only_clones else 1.0
    grads = np.full((rows, 1), -q_weight / rows, np.float32)
    grads = backward(critic[ONLINE], activations, inputs, grads, scratch, critic[GRADS], np.False_)
    first_weight, _ = layer_of(critic[ONLINE], activations, 0)
    action_grads = np.zeros_like(actions)
    np.dot(grads, first_weight[:, size:].copy(), action_grads[:rows])
    loss = -q_weight * q.mean()

    # The smoothness loss, if there are following observations.
    for i in range(len(both) - rows):
        for k in range(ACTION_SIZE):
            change = actions[rows + i, k] - actions[i, k]
            weight = hyper.smoothness[k] * batch.calm[i] / rows
            action_grads[i, k] -= weight * np.sign(change)
            action_grads[rows + i, k] = weight * np.sign(change)
            loss += weight * abs(change)

    # The cloning loss and its Q-filter, if there are demonstrations.
    if len(batch.cloning):
        inputs = _critic_inputs(inputs, observations, batch.actions)
        demonstrated_q = forward(critic[ONLINE], activations, inputs)
        usual_error = np.sqrt(state.losses[_CRITIC] / len(state.critics))
        scale = 1.0 if hyper.only_clones else np.abs(q).mean()
        for i in range(rows):
            if hyper.only_clones or q[i, 0] - demonstrated_q[i, 0] < usual_error:
                weight = scale * batch.cloning[i] / rows
                for k in range(ACTION_SIZE):
                    error = actions[i, k] - batch.actions[i, k]
                    action_grads[i, k] += 2 * weight * error
                    loss += weight * error**2

    # Back through tanh, adding the saturation penalty, and then through the actor.
    penalty = hyper.saturation_penalty / (rows * ACTION_SIZE)
    grads = action_grads
    for i in range(len(both)):
        for k in range(ACTION_SIZE):
            pull = penalty * pre_tanh[i, k] if i < rows else 0.0
            grads[i, k] = grads[i, k] * (1 - actions[i, k] ** 2) + 2 * pull
            loss += pull * pre_tanh[i, k]
    activations = state.actor_activations
    backward(actor[ONLINE], activations, both, grads, scratch, actor[GRADS], np.True_)
    state.adam_steps[_ACTOR] += 1
    step = state.adam_steps[_ACTOR]
    adam(actor[ONLINE], actor[GRADS], actor[MEANS], actor[SQUARES], hyper.actor_lr, step)
    state.losses[_ACTOR] = loss


@kernel
def _update(state: _State, hyper: _Hyperparameters, batches: Batch, noise: Array) -> Array:
    """Do one update for each minibatch in `batches`, and return each row's TD error."""
    size = len(state.critic_inputs)
    td_errors = np.zeros(len(noise), np.float32)
    for done in range(len(noise) // size):
        rows = slice(done * size, (done + 1) * size)
        batch = Batch(
            batches.observations[rows],
            batches.actions[rows],
            batches.returns[rows],
            batches.next_observations[rows],
            batches.discounts[rows],
            batches.following_observations[rows],
            batches.calm[rows],
            batches.importance[rows],
            batches.cloning[rows],
            batches.follows[rows],
        )
        if not hyper.only_clones:
            _update_critics(state, hyper, batch, noise[rows], td_errors[rows])
        updates = hyper.updates + done + 1
        if updates % hyper.policy_delay:
            continue
        if updates > hyper.actor_waits_until:
            _update_actor(state, hyper, batch)
        soft_update(state.actor[TARGET], state.actor[ONLINE], hyper.tau)
        for index in range(len(state.critics)):
            soft_update(state.critics[index, TARGET], state.critics[index, ONLINE], hyper.tau)
    return td_errors


def _network(weights: Weights) -> Array:
    """Return a network's array, with these weights as both the online and the target ones."""
    params = np.concatenate([value.ravel() for value in weights.values()])
    network = np.zeros((GRADS + 1, len(params)), np.float32)
    network[ONLINE] = network[TARGET] = params
    return network


class CompiledDdpg(Agent):
    """DDPG whose `update` returns at once, and runs in a thread of its own.

    Acting uses the weights from before the running update, so that a seed repeats.
    """

    def __init__(self, observation_size: int, settings: AgentSettings, seed: int) -> None:
        super().__init__(observation_size, settings, seed)
        import scipy.linalg.cython_blas  # noqa: F401  # The kernels' BLAS, loaded to be limited.

        threadpool_limits(1)
        rows = settings.batch_size
        actor_activations = make_activations(self._actor_sizes, settings.layer_norm, 2 * rows)
        self._state = _State(
            actor=_network(self._initial_actor),
            critics=np.stack([_network(critic) for critic in self._initial_critics]),
            adam_steps=np.zeros(2, np.int64),
            losses=np.full(2, np.nan),
            actor_activations=actor_activations,
            critic_activations=make_activations(self._critic_sizes, settings.layer_norm, rows),
            scratch=np.zeros_like(actor_activations.outputs),
            critic_inputs=np.zeros((rows, self._critic_sizes[0]), np.float32),
        )
        self._worker = ThreadPoolExecutor(1)
        self._running: Future[Array] | None = None
        # An update of no rows compiles it now, rather than while a robot drives.
        observations = np.zeros((0, observation_size), np.float32)
        actions = np.zeros((0, ACTION_SIZE), np.float32)
        scalars = np.zeros(0, np.float32)
        self.update(
            Batch(observations, actions, scalars, observations, scalars, observations, scalars)
        )
        self._wait()

    def update(self, batch: Batch) -> None:
        """Wait for the last update, and start one for each `batch_size` rows."""
        settings = self._settings
        noise = self._target_noise(len(batch.returns))
        hyper = _Hyperparameters(
            updates=self.updates,
            actor_waits_until=self.actor_waits_until,
            policy_delay=settings.policy_delay,
            actor_lr=lr_share(settings, self.progress) * settings.actor_lr,
            critic_lr=lr_share(settings, self.progress) * settings.critic_lr,
            tau=settings.tau,
            saturation_penalty=settings.saturation_penalty,
            smoothness=(settings.speed_smoothness, settings.smoothness),
            only_clones=self.only_clones,
        )
        self._copy_for_acting()
        self._running = self._worker.submit(_update, self._state, hyper, batch, noise)
        leave_a_core_to(self._running)
        self.updates += len(noise) // settings.batch_size

    def act(self, observations: Array) -> Array:
        """Return the actions of the actor as it was before the running update."""
        rows = len(observations)
        activations = make_activations(self._actor_sizes, self._settings.layer_norm, rows)
        return np.tanh(forward(self._actor, activations, observations))

    def value(self, observations: Array, actions: Array) -> Array:
        """Return the Q-values of the first critic as it was before the running update."""
        rows = len(observations)
        activations = make_activations(self._critic_sizes, self._settings.layer_norm, rows)
        inputs = np.concatenate([observations, actions], axis=1, dtype=np.float32)
        return forward(self._critic, activations, inputs)[:, 0] / self._settings.reward_scale

    def losses(self) -> tuple[float, float]:
        """Return the critic's and the actor's loss, without waiting for the running update."""
        return float(self._state.losses[_CRITIC]), float(self._state.losses[_ACTOR])

    def td_errors(self) -> Array:
        """Wait for the running update, and return the first critic's error for each of its rows."""
        assert self._running is not None
        return self._running.result()

    def actor_weights(self) -> Weights:
        """Wait for the running update, and return a copy of the actor's weights by name."""
        params = self._wait().actor[ONLINE].copy()
        weights = {}
        for name, initial in self._initial_actor.items():
            weights[name] = params[: initial.size].reshape(initial.shape)
            params = params[initial.size :]
        return weights

    def adopt_actor(self, weights: Weights) -> None:
        """Load a policy file's weights into the actor and its target network."""
        adopted = _network({name: weights[name] for name in self._initial_actor})
        self._wait().actor[[ONLINE, TARGET]] = adopted[ONLINE]
        self._copy_for_acting()

    def _wait(self) -> _State:
        """Return the state once no update is changing it."""
        if self._running:
            self._running.result()
        return self._state

    def _copy_for_acting(self) -> None:
        state = self._wait()
        self._actor = state.actor[ONLINE].copy()
        self._critic = state.critics[0, ONLINE].copy()

    def _arrays(self) -> Weights:
        state = self._wait()
        networks = {"actor": state.actor[:GRADS], "critics": state.critics[:, :GRADS]}
        return networks | {"steps": state.adam_steps}

    def _load_arrays(self, arrays: Weights) -> None:
        for name, view in self._arrays().items():
            view[:] = arrays[name]
        self._copy_for_acting()
