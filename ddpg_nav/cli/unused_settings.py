"""Warns of settings that were given where they have no effect, and says why.

The backend is the one that `env/factory.py` picks. A test trains and evaluates with every setting
that these rules call unused, and checks that nothing changes.
"""

from collections.abc import Collection

from ddpg_nav.config.defaults import robot_defaults
from ddpg_nav.config.files import Flat, flatten
from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import TRAINING_DEFAULTS, Settings
from ddpg_nav.env.factory import Kind, backend_kind
from ddpg_nav.util.log import logger

_Rule = tuple[str, object, str]
_NOT_IN_A_CHECKPOINT = ("dry_run", "nav2", "episodes", "video")
# These commands read a few settings or sections, and no others.
_READ_BY_COMMAND = {
    "world": "robot seed keep_out episode parts.world",
    "robot": "namespace",
    "bag": "parts.observation",
    "doctor": "robot namespace nav2 observation guard drive.cmd_vel_type",
    "guard": "robot namespace attach nav2 max_speed guard drive.cmd_vel_type",
}


def _rules(settings: Settings, on: Kind, trains: bool, evaluates: bool) -> list[_Rule]:
    """Return rows of keys or sections, whether they have an effect, and else why not.

    `on` holds every backend that the run may use. A key's first failing row gives its reason.
    """
    pretrains = trains and settings.pretrain and not settings.policy
    pretrains = pretrains and bool(on & Kind.ROS_SIMULATORS)
    batched = on & Kind.BUILTIN or pretrains
    on_robot = on & (Kind.ROBOT | Kind.SERVER)
    ros_learning = "ros.updates_per_step ros.validations ros.validation_episodes"
    learning = "steps minutes device pretrain agent noise train parts.actor parts.critic"
    learning += " demo imitation curriculum"
    algorithm = settings.agent.algorithm
    ours_alone = (
        "noise.kind noise.start noise.floor noise.half_life_steps noise.calmest_share noise.bound "
        "agent.layer_norm agent.critic_lr agent.reward_scale agent.saturation_penalty "
        "agent.smoothness agent.speed_smoothness agent.mirror agent.twin_critics "
        "agent.policy_delay agent.target_noise"
    )
    off_policy = "agent.tau agent.n_step agent.replay_size noise.warmup_steps"
    drawing = "episode.min_goal_m episode.max_goal_m episode.start_region episode.goal_region"
    not_only_driving = ("cmd_vel_type", "patience_s", "last_stretch")
    driving = " ".join(
        f"drive.{name}" for name, _ in settings.drive if name not in not_only_driving
    )
    has_guard = on & Kind.ROBOT and settings.drive.guard != "none" and not settings.dry_run
    has_walkers = settings.episode.people or {"busy", "everything"} & set(settings.world)
    # fmt: off
    return [
        ("dry_run", settings.on_running_topics,
         "only a run with real holds back its commands, so the simulated robot will move"),
        ("nav2", settings.real,
         "only a run with real can be Nav2's controller"),
        (f"{learning} {ros_learning} ros.pretrain_steps episode.chain_goals "
         "randomise.odometry_drift", trains,
         "an evaluation does not learn, has no odometry drift, and its length is set by episodes"),
        ("episodes video trial", evaluates,
         "training runs for its steps or minutes, and plays no test episodes"),
        ("map", evaluates,
         "a policy learns without a map, and can then drive with one"),
        ("map", on != Kind.SERVER,
         "the action server does the planning"),
        ("episode.localisation_error_m", settings.plans_on_map and on != on_robot,
         "only a simulated evaluation with a map has a localiser of ours"),
        ("episodes", settings.replay < 0,
         "replay plays one episode"),
        ("episodes", not (on_robot and settings.trials),
         "on a robot, the trials file's repeats set the number"),
        ("gui", on & Kind.STARTED_WITH_ROS,  # The built-in node has its own warning.
         "only a Gazebo that this run starts has a window to open"),
        (f"rviz namespace {ros_learning}", on & Kind.ROS,
         "the built-in simulator runs here without ROS"),
        ("rviz", on != Kind.SERVER,
         "the action server does the driving"),
        ("ros.model", on & Kind.ATTACHED,
         "only episodes in a running simulator look for a model, with attach and a world's file"),
        ("ros.robots ros.load_kg", on & Kind.STARTED_WITH_ROS,
         "this run starts no simulator behind ROS topics"),
        ("ros.instances ros.real_time_factor ros.timeout_s", on & Kind.ROS_SIMULATORS,
         "this run steps no simulator through ROS"),
        ("pretrain", pretrains or not settings.pretrain,
         "only a new policy that will learn in a simulator through ROS has a first phase"),
        ("ros.pretrain_steps", pretrains,
         "this run has no first phase in the built-in simulator"),
        ("train.robots train.updates_per_step train.validations train.validation_episodes "
         "train.margin_m", batched,
         "learning through ROS goes by the ros section"),
        ("randomise", batched or on & Kind.BUILTIN_NODE,
         "only the built-in simulator adds faults"),
        (f"world episode.people episode.make_way {drawing}", on != on_robot,
         "a robot drives where it stands, to the goals that it is given"),
        ("episode.make_way", has_walkers,
         "it is a share of episode.people, which is 0"),
        (drawing, not settings.trials,
         "trials bring their own starts and goals"),
        ("trial", on_robot and settings.trials,
         "that section is for trials on a robot, with real and a trials file"),
        ("drive.cmd_vel_type", on & (Kind.ROBOT | Kind.ATTACHED),
         "this run sends no command to a base that was already running"),
        (driving, on & Kind.ROBOT,
         "the drive section is for a policy that drives a robot, with real"),
        ("guard", on_robot,
         "simulated episodes run without the guard"),
        ("guard.lookahead_s guard.deadman_button", has_guard,
         "this run has no guard"),
        ("drive.waypoint_frame", settings.drive.waypoints,
         "there are no drive.waypoints"),
        ("observation.ranges", not settings.observation.footprint,
         "with observation.footprint, the sectors hold gaps to the body"),
        ("imitation", settings.demo,
         "there is no demo"),
        ("steps minutes", not settings.demo or settings.imitation.method != "cloning",
         "behaviour cloning alone takes no steps"),
        (ours_alone, not settings.agent.uses_sb3,
         f"Stable-Baselines3's {algorithm} has no such setting"),
        (f"{off_policy} train.updates_per_step", algorithm != "ppo",
         "ppo has no replay buffer"),
        ("parts.world", settings.parts.world in settings.world,
         "world does not name it"),
        ("agent.critic_warmup", settings.policy,
         "only an actor that is loaded with policy waits for its critic"),
        ("agent.target_noise_clip", settings.agent.with_td3_switches().target_noise,
         "agent.target_noise is 0"),
        ("noise.ou_theta", settings.noise.kind == "ou",
         "noise.kind is not ou"),
    ]
    # fmt: on


def warn_of_unused_in_run(settings: Settings, *, has_node: bool) -> None:
    """Warn of the settings that a training run or an evaluation will not use."""
    trains = settings.mode == "train"
    if trains and settings.resume:  # Its checkpoint decides all else, and refuses other values.
        keys = [key for key in _changed_keys(settings, {}) if key in _NOT_IN_A_CHECKPOINT]
    else:
        usual = TRAINING_DEFAULTS | robot_defaults(load_robot(settings.robot))
        keys = _changed_keys(settings, usual)
        if trains and settings.given().get("pretrain"):  # `ddpg-nav train` has it off by default.
            keys.append("pretrain")
    kind = backend_kind(settings, over_ros=has_node)
    _apply(_rules(settings, kind, trains, not trains), keys)


def warn_of_unused_in_command(command: str, settings: Settings, typed: Collection[str]) -> None:
    """Warn of the `typed` keys that another command will not use.

    A settings file may serve several commands, so of its keys only `dry_run` is warned of.
    """
    keys = [key for key in _changed_keys(settings, {}) if key in typed or key == "dry_run"]
    if command == "sweep":  # Its grid may name any simulator.
        _apply(_rules(settings, Kind.BUILTIN | Kind.STARTED_WITH_ROS, True, True), keys)
    elif read := _READ_BY_COMMAND.get(command):
        unused = [key for key in keys if not _is_among(key, read)]
        _warn(unused, f"`ddpg-nav {command}` reads only {', '.join(read.split())}")


def _changed_keys(settings: Settings, usual: Flat) -> list[str]:
    """Return the given keys whose values are neither their defaults nor the `usual` ones."""
    defaults = flatten(Settings(mode=settings.mode).model_dump())
    given = settings.given()
    return [key for key in given if given[key] not in (defaults[key], usual.get(key))]


def _is_among(key: str, names: str) -> bool:
    return not {key, key.partition(".")[0]}.isdisjoint(names.split())


def _apply(rules: list[_Rule], keys: list[str]) -> None:
    for names, has_effect, reason in rules:
        unused = [] if has_effect else [key for key in keys if _is_among(key, names)]
        _warn(unused, reason)
        keys = [key for key in keys if key not in unused]


def _warn(keys: list[str], reason: str) -> None:
    if keys:
        verb = "has" if len(keys) == 1 else "have"
        logger.warning(f"{', '.join(keys)} {verb} no effect: {reason}.")
