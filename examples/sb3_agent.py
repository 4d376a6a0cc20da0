"""Trains with Stable-Baselines3, then drives through our node and guard. From this file's folder:

python sb3_agent.py 30000
ddpg-nav eval --policy sb3_agent:Sb3Policy --world stage1
ddpg-nav eval --policy sb3_agent:Sb3Policy --real
"""

import sys

import gymnasium
import torch
from stable_baselines3 import PPO

import ddpg_nav

TASK = {"robot": "burger", "settings": {"observation.sectors": 12}}
FILE = "sb3_agent.zip"


class Sb3Policy:
    def __init__(self):
        model = PPO.load(FILE, device="cpu")
        policy = ddpg_nav.make_policy(
            lambda seen: model.predict(seen, deterministic=True)[0], **TASK
        )
        self.period, self.reset, self.command = policy.period, policy.reset, policy.command


if __name__ == "__main__":
    torch.set_num_threads(1)
    env = gymnasium.make("ddpg_nav/Navigate-v0", world="stage1", **TASK)
    model = PPO("MlpPolicy", env, learning_rate=2e-3, n_steps=512, gamma=0.95, seed=0, device="cpu")
    model.learn(int(sys.argv[1])).save(FILE)
