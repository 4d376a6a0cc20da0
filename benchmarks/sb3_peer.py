"""Trains Stable-Baselines3 on `clutter`, as a command that can be timed beside `ddpg-nav train`.

python benchmarks/sb3_peer.py --steps N --out policy.npz

It gets our batched environment, and all of our recipe that it has settings for. The defaults are
the quickest of those tried on validation episodes. It validates nothing, and draws no curves.
"""

import argparse
from pathlib import Path

import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.noise import NormalActionNoise
from threadpoolctl import threadpool_limits

import ddpg_nav
from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import load_settings
from ddpg_nav.env.task import training_task
from ddpg_nav.policy.loading import write_policy
from ddpg_nav.policy.policy import Actor, Layout
from ddpg_nav.training.phase import caution


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--algorithm", choices=("DDPG", "TD3"), default="DDPG")
    parser.add_argument("--robots", type=int, default=64)
    parser.add_argument("--updates", type=int, default=4)
    parser.add_argument("--lr", type=float, default=5e-4)
    parser.add_argument("--config", default="", help="A preset or a file of settings.")
    options = parser.parse_args()
    torch.set_num_threads(1)  # A second thread does not speed these networks up.
    threadpool_limits(1)

    robot = load_robot("burger")
    given = load_settings(options.config, {"world": "clutter", "train.margin_m": 0.01})
    settings = training_task(given, robot)
    agent, ramp = settings.agent, settings.train.caution_ramp
    envs = ddpg_nav.make_sb3_env(options.robots, settings=settings.given())

    def ramp_caution(*_: object) -> bool:
        """Raise the costs of contact as our own training loop does."""
        if ramp:
            envs._env.caution = caution(
                model.num_timesteps / options.steps / ramp, model.num_timesteps
            )
        return True

    model = getattr(stable_baselines3, options.algorithm)(
        "MlpPolicy",
        envs,
        learning_rate=lambda budget_left: options.lr * max(budget_left, agent.final_lr_share),
        gamma=agent.gamma,
        tau=agent.tau,
        n_steps=agent.n_step,
        gradient_steps=options.updates,
        learning_starts=settings.noise.warmup_steps,
        buffer_size=agent.replay_size,
        action_noise=NormalActionNoise(np.zeros(2), np.full(2, 0.2)),
        policy_kwargs={"net_arch": agent.hidden},
        seed=options.seed,
    )
    model.learn(options.steps, ramp_caution)

    layers = [layer for layer in model.actor.mu if isinstance(layer, torch.nn.Linear)]
    weights = {
        f"{name}{index}": value.detach().numpy()
        for index, layer in enumerate(layers)
        for name, value in layer.named_parameters()
    }
    layout = Layout(robot=robot, observation=settings.observation, action=settings.action)
    write_policy(options.out, layout, Actor(weights))


if __name__ == "__main__":
    main()
