"""Learns from demonstrations: by behaviour cloning, and then by DDPG with them in every batch."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ddpg_nav.agent.agent import NO_ROWS, Batch
from ddpg_nav.agent.replay import Replay
from ddpg_nav.bags.demonstrations import Demonstrations, read_demonstrations
from ddpg_nav.config.limits import VelocityLimits
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.navigator.action import to_commands
from ddpg_nav.navigator.observation import block_sizes
from ddpg_nav.policy.policy import Actor
from ddpg_nav.training.learner import Learner
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.log import logger

if TYPE_CHECKING:
    from ddpg_nav.agent.discriminator import Discriminator


_CLONING_UPDATES = 1500  # At least. Longer demonstrations get more,
_CLONING_EPOCHS = 40  # so that each step is seen this often.
_CLONING_NOISE = 0.1  # Its standard deviation, on each value of an observation.
_CRITIC_WARMUP = 200  # Updates that the cloned actor waits for its critic.
_DEMONSTRATED_SHARE = 0.25  # Of each batch.
_AGREEING_SHARE = 0.15  # Commands agree if both parts are within this share of their limits.
_CORRECTION_WEIGHT = 4.0  # A correction is drawn this many times as often as another step.
_CLONING_WEIGHT = 0.5  # Of the loss, beside Q, where `imitation.weight` is 1.
_STYLE_REWARD = 1.0  # For each second, likewise.


class DemoLearner(Learner):
    """A `Learner` with a second replay buffer, of demonstrations, which never forgets."""

    def __init__(self, settings: Settings, robot: Robot) -> None:
        super().__init__(settings, robot)
        self._demonstrated_rows = int(_DEMONSTRATED_SHARE * settings.agent.batch_size)
        if not self._demonstrated_rows:
            raise UserError("With demonstrations, agent.batch_size must be at least 4.")
        self.needs_experience = settings.imitation.method != "cloning"
        self._limits = VelocityLimits.of(robot, settings.action)
        # The velocity and the previous action end our observation.
        blocks = block_sizes(settings.observation)
        own_motion = blocks["velocity"] + blocks["previous_action"]
        if settings.parts.observation:  # Where those are in a user's is not known.
            own_motion = 0
        self._outside = self.layout.observation_size - own_motion  # The values before those.
        self._discriminator: Discriminator | None = None
        if settings.imitation.method == "gail":
            from ddpg_nav.agent import discriminator  # torch is slow to load.

            self._discriminator = discriminator.Discriminator(self._outside, settings.seed)
            self.replay.learned_reward = self._style_reward
        if not settings.resume:  # A checkpoint holds them, so the bags may be gone.
            demonstrations, bags = read_demonstrations(settings, robot)
            self._report: dict[str, Any] = {"bags": bags}
            self._keep(demonstrations)

    def _keep(self, demonstrations: Demonstrations) -> None:
        self._demonstrations = demonstrations
        room = self._settings.agent.model_copy(update={"replay_size": len(demonstrations.ended)})
        size = self.layout.observation_size
        self._demo_replay = Replay(size, room, np.asarray, self._mirror, self._calm_of)
        self._demo_replay.learned_reward = self.replay.learned_reward
        for row in range(len(demonstrations.ended)):
            *step, is_held_out, _ = (column[row : row + 1] for column in demonstrations)
            self._demo_replay.add(*step, broken=is_held_out)  # type: ignore[misc, arg-type]
        is_correction = demonstrations.is_correction[~demonstrations.is_held_out]
        weights = np.where(is_correction, _CORRECTION_WEIGHT, 1.0)
        self._cumulative_chances = weights.cumsum() / weights.sum()

    def _demonstrated(self, count: int) -> Batch:
        chances = self._cumulative_chances
        return self._demo_replay.transitions(
            chances.searchsorted(self._rng.uniform(0, chances[-1], count))
        )

    def pretrain(self) -> None:
        """Clone the demonstrator's behaviour, unless DDPG is to go on from a policy."""
        agent, size = self.agent, self._settings.agent.batch_size
        if self._settings.policy and self.needs_experience:
            return  # A few corrections would wipe out all else that it knows.
        agent.only_clones = True
        agent.actor_waits_until = 0
        updates = max(_CLONING_UPDATES, _CLONING_EPOCHS * len(self._demo_replay) // size)
        for update in range(updates):
            agent.progress = update / updates
            batch = self._demonstrated(size)
            observations = self._perturbed(batch.observations)
            agent.update(
                batch._replace(
                    observations=observations,
                    following_observations=observations[:0],
                    calm=NO_ROWS,
                    cloning=np.ones(size, np.float32),
                )
            )
        agent.only_clones = False
        agent.actor_waits_until = agent.updates + _CRITIC_WARMUP
        self.acts_at_random = False
        self.first_actor = self.first_actor or (self.actor(), "behaviour cloning")
        self._report["cloned"] = self._agreement("The cloned policy", self.actor())

    def _perturbed(self, observations: Array) -> Array:
        """Return observations that cannot be learned by heart, nor answered by going on as before.

        A driver's next command is usually its last. An actor that has learned only that never
        starts to move, so half of the rows get another row's velocity and previous action.
        """
        noise = self._rng.standard_normal(observations.shape, np.float32)
        perturbed = observations + np.float32(_CLONING_NOISE) * noise
        perturbed[::2, self._outside :] = perturbed[::-2, self._outside :]
        return perturbed

    def _sample(self, batches: int) -> Batch:
        size, count = self._settings.agent.batch_size, self._demonstrated_rows
        own = self.replay.sample(self._rng, batches, size - count)
        demonstrated = self._demonstrated(batches * count)
        if self._discriminator:
            self._train_discriminator(self._discriminator, demonstrated, own)
        weight = _CLONING_WEIGHT * self._settings.imitation.weight * size / count
        own = own._replace(cloning=np.zeros_like(own.returns))
        demonstrated = demonstrated._replace(cloning=np.full_like(demonstrated.returns, weight))
        if len(own.importance):
            demonstrated = demonstrated._replace(importance=np.ones_like(demonstrated.returns))
        return Batch._make(
            _joined(*columns, batches) for columns in zip(own, demonstrated, strict=True)
        )

    def _train_discriminator(
        self, discriminator: "Discriminator", demonstrated: Batch, own: Batch
    ) -> None:
        """Its verdict must not rest on the exploration noise, so both sides get some."""
        noise = self._rng.normal(0, self.noise_level / 2, demonstrated.actions.shape)
        noisy_actions = np.clip(demonstrated.actions + noise, -1, 1)
        discriminator.update(
            (demonstrated.observations[:, : self._outside], noisy_actions),
            (own.observations[:, : self._outside], own.actions),
        )

    def _style_reward(self, observations: Array, actions: Array) -> Array:
        assert self._discriminator is not None
        settings = self._settings
        scale = _STYLE_REWARD * settings.imitation.weight * settings.action.period_s
        return scale * self._discriminator.reward(observations[:, : self._outside], actions)

    def _agreement(self, name: str, actor: Actor) -> dict[str, Any] | None:
        """Compare an actor's commands with the demonstrator's on the held-out steps, and log it."""
        steps = self._demonstrations
        if not steps.is_held_out.any():
            return None
        commands = to_commands(self._limits, steps.actions)
        wanted = commands[steps.is_held_out]
        given = to_commands(self._limits, actor(steps.observations[steps.is_held_out]))
        constant = commands[~steps.is_held_out].mean(axis=0)
        limits = self._limits
        tolerance = _AGREEING_SHARE * np.array([limits.linear_mps, limits.angular_radps])

        def scores(errors: Array) -> dict[str, Any]:
            return {
                "agreement": float((np.abs(errors) <= tolerance).all(axis=1).mean()),
                "rms_difference": np.sqrt(np.mean(errors**2, axis=0)).tolist(),
            }

        def text(score: dict[str, Any]) -> str:
            linear_mps, angular_radps = score["rms_difference"]
            return f"{score['agreement']:.0%} (RMS {linear_mps:.3f} m/s, {angular_radps:.2f} rad/s)"

        found, baseline = scores(given - wanted), scores(constant - wanted)
        held_out_s = len(wanted) * self._settings.action.period_s
        logger.info(
            f"{name} agrees with {held_out_s:.0f} s of held-out driving in {text(found)}. "
            f"One constant command would in {text(baseline)}."
        )
        return {"held_out_s": held_out_s} | found | {"of_a_constant_command": baseline}

    def report(self, kept: Actor) -> dict[str, Any]:
        """Return what was used of each bag, and how well the policies agree with the rest."""
        if self.needs_experience:
            self._report["kept"] = self._agreement("The kept policy", kept)
        return {"demonstrations": self._report}

    def state_dict(self) -> dict[str, Any]:
        """Return all that a checkpoint needs to go on from here."""
        state = {"demonstrations": self._demonstrations._asdict(), "report": self._report}
        if self._discriminator:
            state["discriminator"] = self._discriminator.state_dict()
        return super().state_dict() | state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go back to a state that `state_dict` gave."""
        super().load_state_dict(state)
        self._keep(Demonstrations(**state["demonstrations"]))
        self._report = state["report"]
        if self._discriminator:
            self._discriminator.load_state_dict(state["discriminator"])


def _joined(own: Array, demonstrated: Array, batches: int) -> Array:
    """Return a column of minibatches that each hold our own rows, and then demonstrated ones."""
    if not len(own):
        return own
    parts = [column.reshape(batches, -1, *column.shape[1:]) for column in (own, demonstrated)]
    return np.concatenate(parts, axis=1).reshape(-1, *own.shape[1:])
