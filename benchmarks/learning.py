"""How soon, and how steadily, each learner gets there."""

import multiprocessing
import time
from argparse import Namespace
from pathlib import Path

import numpy as np
from commands import evaluate_all, train

import ddpg_nav
from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.backend import EnvConfig
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.evaluation.scores import Score
from ddpg_nav.sim.backend import BUILTIN
from ddpg_nav.util.tables import read_rows
from ddpg_nav.worlds.catalogue import checked_worlds

SEEDS, TARGET = range(3), 0.95
STEPS = {"burger": 2_000_000, "waffle_pi": 2_000_000, "turtlebot4": 2_800_000, "courier": 2_800_000}
_LAST_POLICY = ("--set", "train.validations=1", "--set", "train.validation_episodes=100")
_PEER_BUDGET_S = 200
_PEER_CHECKS_S = (5, 10, 15, 20, 30, 45, 60, 90, 130, _PEER_BUDGET_S)
# This gives the observation, reward and action of the Gymnasium environment, as the peers have.
_CLUTTER = ("--world", "clutter", "--set", "observation.motion_steps=4")


def sprint(options: Namespace) -> list[dict]:
    """A whole command in under 20 s, on each of 5 seeds."""
    train(options.out / "warm-up", "--steps", 3000, "--set", "train.validation_episodes=1")
    runs = [options.out / f"sprint-{seed}" for seed in range(5)]
    timed = [train(run, *_CLUTTER, "--minutes", 0.32, "--seed", k) for k, run in enumerate(runs)]
    scores = evaluate_all([(run / "test", "--policy", run, "--episodes", 1000) for run in runs])
    return [one | score for one, score in zip(timed, scores, strict=True)]


def trained(options: Namespace, robot: str) -> list[Path]:
    """Train a robot's policy with each seed, unless that is done, and return the run folders."""
    runs = [options.out / f"{robot}-{seed}" for seed in SEEDS]
    for seed, run in zip(SEEDS, runs, strict=True):
        train(run, "--robot", robot, "--seed", seed, "--steps", STEPS[robot], *_LAST_POLICY)
    return runs


def training(options: Namespace) -> dict[str, list[dict]]:
    """The runs whose policies the other parts score, and from which the shipped ones are taken."""
    return {robot: [train(run) for run in trained(options, robot)] for robot in STEPS}


def stability(options: Namespace) -> list[list[float]]:
    """Validation success through each of 10 runs, which go on long after reaching the target."""
    checks = ("--set", "train.validations=3", "--set", "train.validation_episodes=128")
    curves = []
    for seed in range(10):
        run = options.out / f"stability-{seed}"
        train(run, *_CLUTTER, "--steps", 300_000, "--seed", seed, *checks)
        curves.append([float(row["success_rate"]) for row in read_rows(run / "validation.csv")])
    return curves


def _model(algorithm: str, tuned: bool):
    """Tuned, it has all of our recipe that it has settings for, and our batched environment."""
    import gymnasium
    import stable_baselines3
    from stable_baselines3.common.noise import NormalActionNoise

    learner = getattr(stable_baselines3, algorithm)
    if not tuned:
        return learner("MlpPolicy", gymnasium.make("ddpg_nav/Navigate-v0", world="clutter"), seed=0)
    noise = NormalActionNoise(np.zeros(2), np.full(2, 0.2))
    recipe = {"learning_rate": 1.5e-3, "gamma": 0.985, "tau": 0.05, "n_steps": 8}
    recipe |= {"learning_starts": 2000, "buffer_size": 400_000, "action_noise": noise}
    envs = ddpg_nav.make_sb3_env(32, world="clutter")
    return learner("MlpPolicy", envs, policy_kwargs={"net_arch": [128, 128]}, seed=0, **recipe)


def _score(model, split: Split, episodes: int) -> Score:
    """With the planner's sub-goals, as our own policies get them."""
    settings, robot = load_settings("", {"world": "clutter"}), load_robot("burger")
    with BUILTIN.open(EnvConfig(settings, robot, checked_worlds(settings, robot))) as make_env:
        env = make_env(split, 64, 0)
        return Score.of(
            play_episodes(lambda o: model.predict(o, deterministic=True)[0], env, episodes)
        )


def _peer(algorithm: str, tuned: bool) -> dict:
    """Only learning is on its clock. It ends at the target, and its best is then tested."""
    import copy

    import torch
    from threadpoolctl import threadpool_limits

    model, spent_s, curve, best = _model(algorithm, tuned), 0.0, [], None
    torch.set_num_threads(1)
    threadpool_limits(1)
    for check_s in _PEER_CHECKS_S if tuned else _PEER_CHECKS_S[5::2]:
        until_s = time.monotonic() + check_s - spent_s
        model.learn(
            10**9, lambda *_, end=until_s: time.monotonic() < end, reset_num_timesteps=False
        )
        spent_s, rate = check_s, _score(model, Split.VALIDATION, 128).success_rate
        if rate >= max((point[1] for point in curve), default=0):
            best = copy.deepcopy(model.policy.state_dict())
        curve.append((spent_s, rate))
        if rate >= TARGET:
            break
    model.policy.load_state_dict(best)
    name = f"Stable-Baselines3 {algorithm}, {'tuned' if tuned else 'defaults'}"
    tested = _score(model, Split.TEST, 1000 if tuned else 200).as_dict()
    return {"name": name, "curve": curve, "steps": model.num_timesteps} | tested


def peers(_: Namespace) -> list[dict]:
    """Two at a time, each on one core, since a second thread does not speed them up."""
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        return pool.starmap(_peer, [(a, t) for t in (True, False) for a in ("DDPG", "TD3")], 1)
