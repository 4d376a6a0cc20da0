"""An actor and a critic of one's own. Copy this file, and from its folder run:

ddpg-nav train --set parts.actor=my_networks:ConvActor --set parts.critic=my_networks:WideCritic
"""

import torch
from torch import nn

SECTORS = 72  # The default observation begins with these.


class ConvActor(nn.Module):
    """Reads the sectors with a convolution that wraps around the robot."""

    def __init__(self, observation_size):
        super().__init__()
        self.scan = nn.Sequential(
            nn.Conv1d(1, 8, 5, stride=2, padding=2, padding_mode="circular"),
            nn.ReLU(),
            nn.Flatten(),
        )
        features = 8 * SECTORS // 2 + observation_size - SECTORS
        self.head = nn.Sequential(
            nn.Linear(features, 128), nn.LayerNorm(128), nn.ReLU(), nn.Linear(128, 2)
        )

    def forward(self, observations):
        seen = self.scan(observations[:, None, :SECTORS])
        return self.head(torch.cat([seen, observations[:, SECTORS:]], dim=1))


class WideCritic(nn.Module):
    def __init__(self, observation_size):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(observation_size + 2, 512), nn.LayerNorm(512), nn.ReLU(), nn.Linear(512, 1)
        )

    def forward(self, observations, actions):
        return self.layers(torch.cat([observations, actions], dim=1))


class GruActor(nn.Module):
    """A recurrent actor. It is given its state and returns the next, and keeps none itself."""

    state_size = 32

    def __init__(self, observation_size):
        super().__init__()
        self.features = nn.Sequential(
            nn.Linear(observation_size, 128), nn.LayerNorm(128), nn.ReLU()
        )
        self.gru = nn.GRUCell(128, self.state_size)
        self.head = nn.Linear(128 + self.state_size, 2)

    def forward(self, observations, state):
        features = self.features(observations)
        state = self.gru(features, state)
        return self.head(torch.cat([features, state], dim=1)), state
