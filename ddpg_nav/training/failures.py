"""Reads an evaluation's failures, and describes each by the settings of episodes that are like it.

In a generated world, those episodes have new scenes of its kind. In a fixed one, they are short
trips past the place where the robot failed. Their people are always drawn anew.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ddpg_nav.config.files import Flat, validate
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings, Split
from ddpg_nav.config.trials import load_trials
from ddpg_nav.env.episode import EpisodeResult
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.results import Summary, is_finished, read_results
from ddpg_nav.training.resuming import with_absolute_files
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.files import absolute_files, read_json, reading
from ddpg_nav.worlds.catalogue import checked_worlds
from ddpg_nav.worlds.episodes import Episode, Episodes
from ddpg_nav.worlds.world import World

_MOST_FAILURES = 100  # Of one world. Each takes a moment to rebuild.
_FAILED = (Outcome.COLLISION, Outcome.TIMEOUT)
# For a robot whose `scale` is 1, a trip begins this far before a failure, and ends as far after it.
_AROUND_M = 2.5
_SPREAD_M = 1.0  # Its start and its goal are moved by up to this, in x and in y.
_LONGEST_TRIP_M = 8.0


def read_failures(settings: Settings, robot: Robot, usual: list[World]) -> list[Flat]:
    """Return settings for each failure in the folder `failures`. `usual` are the run's worlds."""
    folder = Path(settings.failures)
    situations: list[Flat] = []
    for about, results in _evaluations(folder, settings.policy):
        if (name := about.robot or robot.name) != robot.name:
            raise UserError(f"{folder} is of the robot {name}, and this run trains {robot.name}.")
        if failed := [result for result in results if result.outcome in _FAILED]:
            try:
                with reading(folder / "versions.json"):
                    tested = _settings_of(folder, about, settings)
                situations += _situations(tested, failed[:_MOST_FAILURES], robot, usual)
            except UserError as error:
                raise UserError(f"Cannot practise the failures of {folder}. {error}") from error
    if not situations:
        raise UserError(f"No episode failed in {folder}. Evaluate more of them, or harder ones.")
    return situations


def _evaluations(folder: Path, policy: list[str]) -> list[tuple[Summary, list[EpisodeResult]]]:
    """Return the summary and the results in each world, of this policy or of the folder's only."""
    is_run = (folder / "settings.yaml").exists() and (folder / "policy.npz").exists()
    if is_run or not is_finished(folder):
        raise UserError(f"{folder} is not the folder of a finished `ddpg-nav eval`.")
    found = list(read_results(folder))
    if any(about.sim == "none" for about, _ in found):
        raise UserError(f"{folder} is of a real robot. Practice needs a simulated evaluation.")
    names = list(dict.fromkeys(about.policy for about, _ in found))
    ours = [name for name in names if absolute_files([name]) == absolute_files(policy)]
    if not ours and len(names) > 1:
        raise UserError(f"{folder} compares {', '.join(names)}. Give one of them as --policy.")
    return [(about, results) for about, results in found if about.policy in (ours or names)]


def _settings_of(folder: Path, about: Summary, run: Settings) -> Settings:
    """Return those of an evaluation's settings that its episodes go by. They never name code.

    A folder that does not hold them tells only of its walkers, and the run's stand in for the rest.
    """
    versions = folder / "versions.json"
    given = read_json(versions).get("settings") if versions.is_file() else None
    if given is None:
        given = run.given() | {"episode.people": 0}
        if walkers := re.search(r"(\d*).* (\d+)% make way", about.among):
            given |= {"episode.people": walkers[1] or 0, "episode.make_way": int(walkers[2]) / 100}
    world: str | None = about.world
    if world == given.get("trials"):
        world = given.get("world") or load_trials(about.world).world or given.get("map")
    keys = {k: v for k, v in given.items() if k.startswith(("episode.", "keep_out", "trials"))}
    keys |= {"mode": "eval", "world": world, "seed": about.seed, "parts.world": run.parts.world}
    return validate(Settings, keys, versions)


def _situations(
    tested: Settings, failed: list[EpisodeResult], robot: Robot, usual: list[World]
) -> Iterator[Flat]:
    """Yield the settings of episodes that are like each of these failures."""
    world = checked_worlds(tested, robot)[0]
    first_ways = [each.recorded[0] for each in usual if each.recorded and world.recorded]
    if any(np.array_equal(way, world.recorded[0]) for way in first_ways):
        raise UserError("Its recorded people are its test episodes, so train without them.")
    given = with_absolute_files(tested.given())
    like = {key: given[key] for key in given if key.startswith(("episode.", "keep_out", "world"))}
    episodes = Episodes([world], tested.episode, Split.TEST, tested.seed)
    for result in failed:
        if not world.files:  # The rows of a mixture name its parts.
            yield like | ({"world": [result.world]} if world.mixture else {})
            continue
        episode = episodes[result.number]
        if not np.isclose(episode.shortest_m, result.shortest_m, rtol=1e-4):
            raise UserError(
                f"Episode {result.number} is not what it was, so the world, the robot or the "
                "`episode` settings have changed. Evaluate again."
            )
        yield like | _past_the_place(episode, result, tested, robot.scale)


def _past_the_place(
    episode: Episode, result: EpisodeResult, tested: Settings, scale: float
) -> Flat:
    """Return the settings of short trips past the place where an episode of a fixed world ended.

    That place is taken to be on the shortest path, and as far from the goal as the robot was.
    """
    path = episode.route.path_from(episode.start)
    along_m = np.append(0, np.hypot(*np.diff(path, axis=0).T).cumsum())
    misfit_m = np.abs(np.hypot(*(path - path[-1]).T) - result.goal_distance_m)
    place = np.argmin(misfit_m + (along_m - result.path_m).clip(0))  # It got no farther than that.
    ends = np.searchsorted(along_m[:-1], along_m[place] + scale * _AROUND_M * np.array([-1, 1]))
    start, goal = np.tile(path[ends], 2) + scale * _SPREAD_M * np.array([-1, -1, 1, 1])

    # Walkers are placed around a trip, so it gets as many as there were around the place.
    apart_m = np.abs(episode.first_tracks().at(0.0)[:, :2] - path[place]).max(axis=1)
    near = max(int(np.count_nonzero(apart_m < scale * _LONGEST_TRIP_M)), 1)
    is_recorded = bool(episode.world.recorded)
    return {
        "episode.start_region": start.tolist(),
        "episode.goal_region": goal.tolist(),
        "episode.min_goal_m": min(tested.episode.min_goal_m, scale * _AROUND_M),
        "episode.max_goal_m": scale * _LONGEST_TRIP_M,
        "episode.people": near if is_recorded else min(near, tested.episode.people),
        "episode.make_way": 0.0 if is_recorded else tested.episode.make_way,
        "episode.people_table": "",
    }
