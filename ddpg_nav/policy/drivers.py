"""Whatever `--policy` names: a policy file, a classical peer, or a user's object."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ddpg_nav.config.robot import Robot, load_robot
from ddpg_nav.config.settings import MAX_PERIOD_S, MIN_PERIOD_S, Settings
from ddpg_nav.navigator.action import to_actions
from ddpg_nav.navigator.goals import Goals
from ddpg_nav.navigator.navigator import Navigator
from ddpg_nav.peers.dwa import Dwa
from ddpg_nav.peers.peer import Peer, scan_of
from ddpg_nav.policy.loading import ROBOTS_AT_ONCE, PolicyFile, read_policy
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.log import logger
from ddpg_nav.util.user_code import find, names_code, their_faults

PEERS = ("dwa", "mppi", "predictive")
_REHEARSED_STEPS = 5  # By then, every critic of `mppi` has acted.


class CheckedPolicy(Peer):
    """Wraps any object with `period`, `reset` and `command`, and shows its faults as its own."""

    def __init__(self, name: str, policy: Any) -> None:
        self._what = f"The policy {name}"
        self._policy = policy
        for needed in ("period", "reset", "command"):
            with their_faults(self._what):
                found = hasattr(policy, needed)
            if not found:
                raise UserError(
                    f"{self._what} has no `{needed}`. It needs period, reset and command."
                )
        period = policy.period
        is_number = isinstance(period, int | float | np.number)
        if not (is_number and MIN_PERIOD_S <= period <= MAX_PERIOD_S):
            raise UserError(
                f"{self._what} has period = {period!r}. "
                f"Give {MIN_PERIOD_S} to {MAX_PERIOD_S} seconds."
            )
        self.period = float(period)

    def reset(self) -> None:
        """Tell the policy that it has a new goal."""
        with their_faults(self._what):
            self._policy.reset()

    def command(self, navigator: Navigator, index: int) -> Array:
        """Call the policy as `Policy.command` is called, with copies of its inputs."""
        scan, readings = scan_of(navigator, index), navigator.readings
        inputs = readings.pose, readings.velocity, navigator.subgoals
        plain = (tuple(map(float, each[index])) for each in inputs)
        with their_faults(self._what):
            returned = self._policy.command(replace(scan, ranges=np.array(scan.ranges)), *plain)
        try:
            linear, angular = np.asarray_chkfinite(returned, float).tolist()
            return np.array([linear, angular], float)
        except (TypeError, ValueError) as error:
            raise UserError(
                f"{self._what} returned {returned!r}. Return two finite numbers: m/s and rad/s."
            ) from error


@dataclass(frozen=True)
class OtherPolicy:
    """A peer or a user's policy, with the members of a `PolicyFile` that driving needs."""

    name: str
    make: Callable[[Robot], Any]
    robots_at_once: int  # One for a user's, whose instances may be heavy or share state.
    trained_for = None

    def adopt(self, settings: Settings, robot: Robot | None = None) -> tuple[Settings, Robot]:
        """Return the settings and robot to run it with, which have its own period."""
        robot = robot or load_robot(settings.robot)
        policy = self.policy(robot)
        defaults = {"observation.tracks": False} | policy.defaults(robot)
        needed = {"observation.motion_steps": 0, "action.period_s": policy.period}
        return settings.with_defaults(defaults).changed(needed), robot

    def policy(self, robot: Robot) -> Peer:
        """Return an instance that drives one robot."""
        with their_faults(f"The policy {self.name}"):
            made = self.make(robot)
        return made if isinstance(made, Peer) else CheckedPolicy(self.name, made)

    def acting_on(self, navigator: Navigator) -> Callable[[Array], Array]:
        """Return a function that gives actions (robots, 2) from what the navigator has taken in."""
        policies = [self.policy(navigator.robot) for _ in range(navigator.count)]

        def act(_: Array) -> Array:
            commands = np.zeros((navigator.count, 2))
            for index in np.flatnonzero(navigator.awaits_action).tolist():
                if navigator.steps[index] == 1:  # It has a new goal.
                    policies[index].reset()
                commands[index] = policies[index].command(navigator, index)
            return to_actions(navigator.limits, commands)

        return act


Driver = PolicyFile | OtherPolicy


def open_driver(name: str, observation: str = "") -> Driver:
    """Open what `--policy` names. `observation` is a user's own, if the file needs one."""
    if name in PEERS:
        return OtherPolicy(name, _peer_class(name), ROBOTS_AT_ONCE)
    if not names_code(name) or Path(name).exists():
        return read_policy(name, observation)
    found = find(name, "--policy")
    if inspect.isclass(found):
        return OtherPolicy(name, lambda _: found(), 1)
    return OtherPolicy(name, lambda _: found, 1)


def _peer_class(name: str) -> Callable[[Robot], Peer]:
    if name == "dwa":
        return Dwa
    if not find_spec("numba"):
        raise UserError(f"--policy {name} needs Numba, which is not found: pip install numba")
    from ddpg_nav.peers.mppi import Mppi
    from ddpg_nav.peers.predictive import Predictive

    peer_class = Mppi if name == "mppi" else Predictive
    # A rehearsal on an empty floor compiles its kernels. Later, the wait would drop a goal.
    navigator = Navigator(load_robot("courier"), Settings())
    navigator.goals, navigator.subgoals[0] = Goals.at((9, 0)), (8, 0)
    peer = peer_class(navigator.robot)
    for _ in range(_REHEARSED_STEPS):
        navigator.velocities[0] = peer.command(navigator, 0)
    return peer_class


def load_driver(name: str, settings: Settings) -> tuple[Driver, Settings, Robot]:
    """Open what `--policy` names, and return it with the settings and robot that it runs with."""
    driver = open_driver(name, settings.parts.observation)
    settings, robot = driver.adopt(settings)
    if isinstance(driver, PolicyFile):
        logger.info(f"Loaded {driver.path}, a policy for {driver.trained_for or 'many robots'}")
    else:
        logger.info(f"Loaded {driver.name}")
    return driver, settings, robot
