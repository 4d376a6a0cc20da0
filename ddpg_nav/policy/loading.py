"""The policy file: an `.npz` of weights, with a JSON `layout` and a `format_version`."""

import os
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ddpg_nav.config import any_robot
from ddpg_nav.config.defaults import robot_defaults
from ddpg_nav.config.files import Flat, flatten
from ddpg_nav.config.limits import VelocityLimits
from ddpg_nav.config.robot import SHIPPED_ROBOTS, Robot, load_robot
from ddpg_nav.config.settings import Settings, load_settings
from ddpg_nav.config.upgrade import POLICY_VERSION, upgrade_layout
from ddpg_nav.navigator.navigator import Navigator
from ddpg_nav.policy.policy import Actor, Layout, Policy
from ddpg_nav.policy.suitability import mismatch, mismatch_with_range
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.files import atomic_write, check_format_version, shipped
from ddpg_nav.util.npz import reading_npz

ANY = "any"  # The shipped policy for every robot that has none of its own.
SHIPPED_POLICIES = (*SHIPPED_ROBOTS, ANY)
_SERVED_BY_ANY = ("jackal",)  # No policy of its own drove it better.
ROBOTS_AT_ONCE = 64  # The batch in which an evaluation plays its episodes.
MAX_BYTES = 1_000_000_000  # Unpacked. The largest actor that the settings allow is half of it.


@dataclass(frozen=True)
class PolicyFile:
    """A policy file that has been read and checked."""

    path: Path
    layout: Layout
    actor: Actor
    observation: str = ""  # The user's own, as named by the user.
    robots_at_once = ROBOTS_AT_ONCE

    @property
    def is_for_a_range(self) -> bool:
        """Whether it was trained for a range of robots, as `any` was."""
        return self.layout.observation.body

    @property
    def trained_for(self) -> str | None:
        """The name of the robot that it was trained for, or None if that was a range of them."""
        return None if self.is_for_a_range else self.layout.robot.name

    def for_robot(self, robot: Robot) -> "PolicyFile":
        """Return a policy for a range of robots as an ordinary one for this robot alone.

        The robot's own inputs never change, so their weights go into the first layer's bias.
        Any other policy comes back as it is.
        """
        if not self.is_for_a_range:
            return self
        weights = self.actor.weights
        others, of_body = np.hsplit(weights["weight0"], [-any_robot.INPUTS])
        bias = weights["bias0"] + of_body @ any_robot.body_inputs(robot).astype(np.float32)
        shared = Settings(observation=self.layout.observation, action=self.layout.action)
        own = shared.changed(any_robot.task_settings(robot) | {"observation.body": False})
        layout = Layout(robot=robot, observation=own.observation, action=own.action)
        actor = Actor(weights | {"weight0": others.copy(), "bias0": bias})
        return replace(self, layout=layout, actor=actor)

    def acting_on(self, navigator: Navigator) -> Callable[[Array], Array]:
        """Return the function from observations (robots, size) to actions (robots, 2)."""
        return self.for_robot(navigator.robot).actor.acting_on(navigator)

    def serves(self, robot: Robot) -> bool:
        """Tell whether a robot is enough like the one that it was trained for."""
        return not self._mismatch(robot)

    def _mismatch(self, robot: Robot) -> str:
        if self.is_for_a_range:
            return mismatch_with_range(robot)
        return mismatch(self.layout.robot, robot, self.layout.observation.max_range_m)

    def is_for_another_robot(self, settings: Settings) -> bool:
        """Tell whether the settings name a robot that this policy does not serve."""
        return bool(settings.robot) and not self.serves(load_robot(settings.robot))

    def check_serves(self, robot: Robot, named: str) -> None:
        """Refuse a robot that it does not serve, and say how to train a policy for that."""
        if not (how := self._mismatch(robot)):
            return
        command = ["ddpg-nav", "train", "--policy", str(self.path), "--robot", named]
        if self.actor.is_own or self.layout.own_observation:  # These cannot be carried over.
            del command[2:4]
        why = f"{self.trained_for}, and {named} {how}"
        if self.is_for_a_range:
            why = f"a range of robots, and {named} is outside it: {how}"
        raise UserError(
            f"{self.path} was trained for {why}. Train one for it with: {shlex.join(command)}"
        )

    def adopt(self, settings: Settings, robot: Robot | None = None) -> tuple[Settings, Robot]:
        """Return the settings and robot to run this policy with. Refuse any that contradict it.

        With no `robot`, it is the one that the settings name, or else the policy's own.
        """
        trained_for = self.layout.robot
        robot = robot or (load_robot(settings.robot) if settings.robot else trained_for)
        self.check_serves(robot, settings.robot or robot.name)
        if self.is_for_a_range:
            return self.for_robot(robot).adopt(settings, robot)
        needed = flatten(self.layout.model_dump(include={"observation", "action"}))
        # With a blind side, the brake keeps turns off unseen ground.
        needed["action.brake"] |= not robot.sees_all_round
        # These two are stages of their own, before and after the actor, so they may be switched.
        for key in ("observation.memory", "action.brake"):
            needed[key] = settings.given().get(key, needed[key])
        if robot.max_reverse_mps != trained_for.max_reverse_mps:  # Actions keep their meaning.
            asked_mps = VelocityLimits.of(trained_for, self.layout.action).action_reverse_mps
            needed |= {"action.reverse": asked_mps > 0, "action.reverse_mps": asked_mps}
        own = self.observation if self.layout.own_observation else ""
        settings = self.impose(needed, settings).changed({"parts.observation": own})
        if self.layout.own_observation:
            self._check_own_observation(settings)
        return settings, robot

    def _check_own_observation(self, settings: Settings) -> None:
        layout = self.layout
        if not self.observation:
            assignment = shlex.quote(f"parts.observation={layout.own_observation}")
            raise UserError(
                f"{self.path} was trained with an observation of its own, and a file never gets "
                f"code run. If you trust it, add --set {assignment} (in Python, observation=...)."
            )
        if (size := Navigator(layout.robot, settings).size) != layout.own_observation_size:
            raise UserError(
                f"{self.observation} gives {size} values, and {self.path} was trained on "
                f"{layout.own_observation_size}."
            )

    def impose(self, needed: Flat, settings: Settings) -> Settings:
        """Return the settings with the `needed` values, unless the user gave others."""
        given = settings.given()
        for key, value in needed.items():
            if given.get(key, value) != value:
                raise UserError(
                    f"{self.path} was trained with {key} = {value}, not {given[key]}. "
                    "Drop that setting, or train a new policy."
                )
        return settings.changed(needed)


def write_policy(path: Path, layout: Layout, actor: Actor) -> None:
    """Save an actor's weights with the layout that gives them their meaning."""
    header = {
        "format_version": np.array(POLICY_VERSION),
        "layout": np.array(layout.model_dump_json()),
    }
    with atomic_write(path) as file:
        np.savez(file, **header, **actor.weights)  # type: ignore[arg-type]


def read_policy(name: str | os.PathLike[str], observation: str = "") -> PolicyFile:
    """Read a policy file, a run folder's policy, or a shipped policy by its name."""
    if name in _SERVED_BY_ANY:
        return read_policy(ANY).for_robot(load_robot(str(name)))
    path = Path(name).expanduser()
    if name in SHIPPED_POLICIES:
        path = shipped("policies") / f"{name}.npz"
    elif path.is_dir():
        path = path / "policy.npz"
    if not path.is_file():
        raise UserError(
            f"No policy at {path}. Give a policy file, a run folder, or one of: "
            f"{', '.join(SHIPPED_POLICIES)}."
        )
    with reading_npz(path, "policy", "Copy or train it again.", MAX_BYTES) as arrays:
        version = arrays.pop("format_version").item()
        check_format_version(version, POLICY_VERSION, path)
        layout = Layout.model_validate_json(upgrade_layout(arrays.pop("layout").item(), version))
        if "onnx" not in arrays:
            arrays = {key: array.astype(np.float32) for key, array in arrays.items()}
        actor = Actor(arrays)
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("some of its weights are not finite")
        if actor(np.ones((1, layout.observation_size), np.float32)).shape != (1, 2):
            raise ValueError("its weights do not give a velocity")
    return PolicyFile(path, layout, actor, observation)


def load_policy(
    policy: str | os.PathLike[str],
    *,
    observation: str = "",
    settings: Mapping[str, Any] | None = None,
) -> Policy:
    """Load a policy file, a run folder's best policy, or a shipped policy by its robot's name.

    One that was trained with an observation of your own needs it named, as `module:name`.
    `settings` has dotted keys, such as `episode.arrival_m` or `robot`.
    """
    stored = read_policy(policy, observation)
    chosen, robot = stored.adopt(load_settings("", flatten(settings or {})))
    navigator = Navigator(robot, chosen)
    return Policy(navigator, stored.acting_on(navigator))


def make_policy(
    act: Callable[[Array], Array],
    *,
    robot: str | os.PathLike[str] = "",
    config: str | os.PathLike[str] = "",
    settings: Mapping[str, Any] | None = None,
) -> Policy:
    """Make a policy of an agent that learned in the Gymnasium environment of these arguments.

    `act` turns one observation into one action.
    """
    chosen = load_settings(str(config), flatten(settings or {}))
    profile = load_robot(str(robot) or chosen.robot)
    navigator = Navigator(profile, chosen.with_defaults(robot_defaults(profile)))
    return Policy(navigator, lambda batch: np.reshape(act(batch[0]), (1, 2)))


def default_policy(robot: str) -> str:
    """Name the shipped policy for a robot: that of the shipped robot that it is, or else `any`."""
    profile = load_robot(robot)
    is_shipped = profile.name in SHIPPED_ROBOTS and read_policy(profile.name).serves(profile)
    return profile.name if is_shipped else ANY
