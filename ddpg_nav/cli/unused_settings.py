"""Warns of settings that were given where they have no effect, by the needs that each declares.

The backend is the one that `env/factory.py` picks. A test trains and evaluates with every setting
that is called unused, and checks that nothing changes.
"""

from collections.abc import Collection

from ddpg_nav.config.defaults import robot_defaults
from ddpg_nav.config.files import Flat, flatten, keys_of
from ddpg_nav.config.needs import Need
from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import TRAINING_DEFAULTS, Settings
from ddpg_nav.config.upgrade import STORED_UNUSED
from ddpg_nav.env.factory import Kind, backend_kind
from ddpg_nav.util.log import logger

_WITH_WALKERS = {"busy", "encounters", "everything"}
_NOT_IN_A_CHECKPOINT = ("dry_run", "nav2", "episodes", "video")
# These commands read a few settings or sections, and no others.
_READ_BY_COMMAND = {
    "world": ("robot", "seed", "keep_out", "speed_mask", "episode", "parts.world"),
    "robot": ("namespace",),
    "bag": ("parts.observation",),
    "doctor": ("robot", "namespace", "nav2", "observation", "guard", "drive.cmd_vel_type"),
    "guard": ("robot", "namespace", "attach", "nav2", "max_speed", "guard", "drive.cmd_vel_type"),
}


def _needs_met(settings: Settings, on: Kind, modes: Collection[str]) -> dict[Need, object]:
    """Tell whether a run meets each need. `on` holds every backend that it may use."""
    has_first_phase = "train" in modes and settings.pretrain and not settings.policy
    pretrains = has_first_phase and on & Kind.ROS_SIMULATORS
    on_robot = on in (Kind.ROBOT, Kind.SERVER)
    return {
        Need.TOPICS: settings.on_running_topics,
        Need.REAL: settings.real,
        Need.TRAIN: "train" in modes,
        Need.EVAL: "eval" in modes,
        Need.POLICY: on != Kind.SERVER,
        Need.MAP: settings.plans_on_map,
        Need.EPISODES: settings.replay < 0 and not (on_robot and settings.trials),
        Need.STARTED: on & Kind.STARTED_WITH_ROS,
        Need.ROS: on & Kind.ROS,
        Need.ATTACHED: on & Kind.ATTACHED,
        Need.ROS_SIM: on & Kind.ROS_SIMULATORS,
        Need.PRETRAINING: pretrains,
        Need.BATCH: pretrains or on & Kind.BUILTIN,
        Need.FAULTS: pretrains or on & (Kind.BUILTIN | Kind.BUILTIN_NODE),
        Need.SIM: not on_robot,
        Need.WALKERS: settings.episode.people or _WITH_WALKERS & set(settings.world),
        Need.DRAWS: not (on_robot or settings.trials),
        Need.TRIALS: on_robot and settings.trials,
        Need.BASE: on & (Kind.ROBOT | Kind.ATTACHED),
        Need.DRIVING: on & Kind.ROBOT,
        Need.ROBOT: on_robot,
        Need.GUARD: on & Kind.ROBOT and settings.drive.guard != "none" and not settings.dry_run,
        Need.WAYPOINTS: on & Kind.ROBOT and settings.drive.waypoints,
        Need.RANGES: not settings.observation.footprint,
        Need.DEMO: settings.demo,
        Need.STEPS: not settings.demo or settings.imitation.method != "cloning",
        Need.DDPG: not settings.agent.uses_sb3,
        Need.REPLAY: settings.agent.algorithm != "ppo",
        Need.OWN_WORLD: settings.parts.world in settings.world,
        Need.LOADED: settings.policy,
        Need.TARGET_NOISE: settings.agent.with_td3_switches().target_noise,
        Need.OU: settings.noise.kind == "ou",
    }


def warn_of_unused_in_run(settings: Settings, *, has_node: bool) -> None:
    """Warn of the settings that a training run or an evaluation will not use."""
    if settings.mode == "train" and settings.resume:  # Its checkpoint decides all else.
        keys = [key for key in _changed_keys(settings, {}) if key in _NOT_IN_A_CHECKPOINT]
    else:
        usual = TRAINING_DEFAULTS | robot_defaults(load_robot(settings.robot))
        keys = _changed_keys(settings, usual)
    kind = backend_kind(settings, over_ros=has_node)
    _warn_of_unmet(keys, _needs_met(settings, kind, [settings.mode]))


def warn_of_unused_in_command(command: str, settings: Settings, typed: Collection[str]) -> None:
    """Warn of the `typed` keys that another command will not use.

    A settings file may serve several commands, so of its keys only `dry_run` is warned of.
    """
    keys = [key for key in _changed_keys(settings, {}) if key in typed or key == "dry_run"]
    if command == "sweep":  # Its grid may name any simulator.
        any_simulator = Kind.BUILTIN | Kind.STARTED_WITH_ROS
        _warn_of_unmet(keys, _needs_met(settings, any_simulator, ["train", "eval"]))
    elif read := _READ_BY_COMMAND.get(command):
        unused = [key for key in keys if key not in read and key.partition(".")[0] not in read]
        _warn(unused, f"`ddpg-nav {command}` reads only {', '.join(read)}")


def _changed_keys(settings: Settings, usual: Flat) -> list[str]:
    """Return the given keys whose values are neither their defaults nor the `usual` ones."""
    # Only the node has a first phase by default, and going without one needs nothing.
    defaults = flatten(Settings(mode=settings.mode, pretrain=False).model_dump())
    given, unchosen = settings.given(), (defaults, usual, STORED_UNUSED)
    return [key for key in given if given[key] not in [each.get(key) for each in unchosen]]


def _warn_of_unmet(keys: list[str], is_met: dict[Need, object]) -> None:
    """Warn of each key once, for the first of its own and its section's needs that is not met."""
    fields, sections = keys_of(Settings), Settings.model_fields
    needs = {key: fields[key].metadata + sections[key.partition(".")[0]].metadata for key in keys}
    for need in Need:
        unused = [key for key in keys if need in needs[key] and not is_met[need]]
        _warn(unused, need.value)
        keys = [key for key in keys if key not in unused]


def _warn(keys: list[str], reason: str) -> None:
    if keys:
        verb = "has" if len(keys) == 1 else "have"
        logger.warning(f"{', '.join(keys)} {verb} no effect: {reason}.")
