"""Every setting, with its default and meaning. `docs/settings.md` is checked against these.

The defaults are those that a Burger trains with. `defaults.py` has what follows from the robot.
"""

from enum import IntEnum
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from ddpg_nav.config.files import (
    Flat,
    OneOrMany,
    Section,
    flatten,
    is_text,
    keys_of,
    nest,
    read_numbers,
    read_parameters,
    setting,
    validate,
    write_yaml,
)
from ddpg_nav.config.upgrade import SETTINGS_VERSION, upgrade_settings
from ddpg_nav.config.yaml_text import parse_yaml
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.files import shipped

PRESETS = ("sparse10", "dense360", "barn", "legacy")
# In a doorway, nothing can be learned from someone who does not make way.
TRAINING_DEFAULTS = {"episode.make_way": 1.0}
# On a real robot, exploration must be gentle, and episodes are slow.
ROBOT_TRAINING_DEFAULTS = {"noise.bound": 0.3, "ros.validation_episodes": 10}
NAV2_DEFAULTS = {"drive.patience_s": 10.0}  # Nav2's own controller calls for a recovery that soon.
DEFAULT_PERIOD_S = 0.2
DEFAULT_ARRIVAL_M = 0.2
MIN_PERIOD_S = 0.02  # Few lidars scan faster.
MAX_PERIOD_S = 1  # Many bases stop when commands are rarer.
_LEAST_RANDOM_GOAL_M = 0.6  # A smaller disc leaves no goal far enough away to drive to.
NOT_SAVED = {
    # These belong to one command.
    *("mode", "out", "resume", "video", "gui", "rviz", "namespace", "episodes", "replay", "trials"),
    "map",
    # A saved file must never set a robot going.
    *("real", "attach", "nav2", "dry_run", "record"),
}


class Split(IntEnum):
    """The kinds of episode. It is part of every seed, so they never share a world or a draw."""

    TRAIN = 1
    VALIDATION = 2
    TEST = 3


class ObservationSettings(Section):
    """What the policy sees. A policy file carries these."""

    sectors: int = setting(72, "Bearing sectors; each holds its nearest return.", ge=1, le=2048)
    field_of_view_deg: float = setting(360.0, "Angle that they span, centred ahead.", gt=0, le=360)
    history: int = setting(1, "Scans in an observation, newest first.", ge=1, le=16)
    motion_steps: int = setting(
        0, "For older policies: show what has moved in this many steps; 0 for none.", ge=0, le=50
    )
    tracks: bool = setting(
        True, "Track what moves, and show how dangerous that makes each candidate velocity."
    )
    footprint: bool = setting(
        True, "Go by the real body: sectors hold gaps to it, and the planner gives waypoints."
    )
    blind_spots: bool = setting(True, "Range sectors also show near returns that are now unseen.")
    memory: bool = setting(
        True, "Outside training, remember the returns and aim at a sub-goal on the way round them."
    )
    max_range_m: float = setting(3.5, "Farther returns read as this.", gt=0, le=100)
    ranges: Literal["reciprocal", "linear"] = setting("reciprocal", "How a range is encoded.")
    goal: Literal["sincos", "polar"] = setting("sincos", "How the goal's bearing is encoded.")
    velocity: bool = setting(True, "Include the velocity from odometry.")
    previous_action: bool = setting(True, "Include the last action.")


class ActionSettings(Section):
    """How actions become velocity commands. A policy file carries these."""

    period_s: float = setting(
        DEFAULT_PERIOD_S, "Time between commands.", ge=MIN_PERIOD_S, le=MAX_PERIOD_S
    )
    max_linear_mps: float = setting(0.0, "Cap below the robot's limit; 0 for none.", ge=0)
    max_angular_radps: float = setting(0.0, "Cap below the robot's limit; 0 for none.", ge=0)
    reverse: bool = setting(True, "Let the policy drive backwards.")
    reverse_mps: float = setting(
        0.0, "What a linear action of -1 then asks for; 0 for the robot's limit.", ge=0
    )
    ramp: bool = setting(True, "Keep the commands within the profile's accelerations.")
    brake: bool = setting(True, "The stop check: slow a command until the robot can stop in time.")


class EpisodeSettings(Section):
    """Where episodes start, where their goals lie, and when they end."""

    arrival_m: float = setting(
        DEFAULT_ARRIVAL_M, "Distance from the goal that counts as arrival.", gt=0
    )
    stop_at_goal: bool = setting(
        True,
        "Outside training, stop at the goal, back away and give up, as a real robot always does. "
        "Without it, passing the goal is arrival.",
    )
    docking: bool = setting(
        False, "Outside training, give each goal a heading: arrival is then within 5 cm and 3°."
    )
    min_goal_m: float = setting(1.0, "Shortest straight line from start to goal.", gt=0)
    max_goal_m: float = setting(10.0, "Longest path from start to goal.", gt=0, le=50)
    time_limit_s: float = setting(
        80.0, "Outside `clutter` and `crowd`, three times the path at top speed if longer.", gt=0
    )
    max_steps: int = setting(0, "A limit in steps that replaces the time limit; 0 for none.", ge=0)
    chain_goals: bool = setting(False, "In training, draw the next goal where the robot arrived.")
    start_region: list[float] = setting(
        [], "Rectangles to start in, each as x_min, y_min, x_max, y_max. Empty: anywhere."
    )
    goal_region: list[float] = setting([], "The same for goals.")
    people: int = setting(0, "Walkers to add to any world; `--people`.", ge=0, le=200)
    make_way: float = setting(
        0.5,
        "Share of them who avoid the robot; `--make-way`. Outside training it is 0.5.",
        ge=0,
        le=1,
    )
    localisation_error_m: float = setting(
        0.0, "With `map`, how far a simulated robot's pose on it is from the truth.", ge=0, le=1
    )

    @field_validator("start_region", "goal_region")
    @classmethod
    def _holds_rectangles(cls, region: list[float]) -> list[float]:
        lows = region[0::4] + region[1::4]
        highs = region[2::4] + region[3::4]
        if len(region) % 4 or any(low >= high for low, high in zip(lows, highs, strict=True)):
            raise ValueError("give x_min, y_min, x_max, y_max for each rectangle")
        return region

    @model_validator(mode="after")
    def _distances_rise(self) -> "EpisodeSettings":
        if not self.arrival_m < self.min_goal_m < self.max_goal_m:
            raise ValueError("arrival_m must be below min_goal_m, and that below max_goal_m")
        return self


class RewardSettings(Section):
    """The terms that add up to a step's reward."""

    progress: float = setting(7.11, "For each metre gained on the goal.")
    progress_along: Literal["path", "line"] = setting(
        "path", "Measure it along the shortest free path, or in a straight line."
    )
    arrival: float = setting(8.0, "On arrival.")
    collision: float = setting(-25.0, "On contact.")
    time: float = setting(-0.35, "For each second.")
    proximity: float = setting(-2.5, "For each second at zero clearance, fading with distance.")
    proximity_m: float = setting(0.15, "Clearance at which that has faded to nothing.", gt=0)
    proximity_s: float = setting(
        0.0, "It goes by the clearance this much later, if that goes on shrinking as fast.", ge=0
    )
    steering: float = setting(0.0, "Times the squared change in the angular action.")
    personal_space: float = setting(
        -1.2, "For each second at a person's edge, fading to nothing 0.5 m from it."
    )
    reverse: float = setting(-7.11, "For each metre that the robot is told to drive backwards.")
    braking: float = setting(-7.11, "For each metre of the body's motion that `action.brake` cuts.")


class RandomiseSettings(Section):
    """Each episode of the built-in simulator draws every fault between none and these."""

    range_noise_m: float = setting(0.02, "Standard deviation of a range.", ge=0, le=1)
    dropout: float = setting(0.2, "Share of beams with no return.", ge=0, le=1)
    lost_run_deg: float = setting(10.0, "Longest run of beams that a scan loses.", ge=0, le=360)
    false_returns: float = setting(4.0, "Returns in mid-air in each scan.", ge=0, le=1000)
    mixed_pixels: float = setting(
        0.5, "Share of edges with a return between the two surfaces.", ge=0, le=1
    )
    sweep_s: float = setting(0.1, "Time of a revolution, by which a turn bends a scan.", ge=0, le=1)
    blind_zone: bool = setting(True, "Widen the blind zone up to the profile's `blind_m`.")
    scan_delay_s: float = setting(0.15, "Age of a scan.", ge=0, le=1)
    command_delay_s: float = setting(0.2, "Delay added to the profile's.", ge=0, le=1)
    time_constant_s: float = setting(0.1, "Lag of the wheels added to the profile's.", ge=0, le=5)
    gain: float = setting(0.1, "Relative error in speed and turn rate, either way.", ge=0, lt=1)
    odometry_drift: float = setting(
        0.01,
        "Relative error in distance, and a quarter of it in heading. Training only.",
        ge=0,
        lt=1,
    )

    def without_drift(self) -> "RandomiseSettings":
        """Return the faults for scoring. Drift moves the goal, which no policy can make up for."""
        return self.model_copy(update={"odometry_drift": 0.0})


NO_FAULTS = RandomiseSettings.model_validate(dict.fromkeys(RandomiseSettings.model_fields, 0))


class AgentSettings(Section):
    """The algorithm, with its networks, updates and replay buffer."""

    algorithm: Literal["ddpg", "td3", "sac", "ppo"] = setting(
        "ddpg", "`td3` turns on the TD3 switches below. The last two are Stable-Baselines3's."
    )
    hidden: OneOrMany[Annotated[int, Field(ge=1, le=4096)]] = setting(
        [192, 128], "Layer widths of actor and critic.", min_length=1, max_length=8
    )
    layer_norm: bool = setting(True, "Normalise each hidden layer.")
    actor_lr: float = setting(1.5e-3, "Adam's step size for the actor.", gt=0, le=1)
    critic_lr: float = setting(3e-3, "Adam's step size for the critic.", gt=0, le=1)
    final_lr_share: float = setting(0.02, "Both fall linearly to this share.", ge=0, le=1)
    gamma: float = setting(0.98, "Discount for each step.", gt=0, lt=1)
    tau: float = setting(0.05, "Share of a network blended into its target.", gt=0, le=1)
    n_step: int = setting(6, "Real rewards summed before bootstrapping.", ge=1, le=100)
    batch_size: int = setting(256, "Transitions in an update.", ge=1, le=65_536)
    replay_size: int = setting(400_000, "Transitions kept.", ge=5_000)
    priority: float = setting(
        0.0, "Prioritised replay's exponent on the TD error, usually 0.6; 0 for none.", ge=0, le=1
    )
    reward_scale: float = setting(1.0, "The learner multiplies rewards by this.", gt=0)
    saturation_penalty: float = setting(3e-3, "On the actor's squared output before tanh.", ge=0)
    smoothness: float = setting(
        0.9, "In the actor's loss, times the change in its turn from one step to the next.", ge=0
    )
    speed_smoothness: float = setting(0.1, "The same for the change in its speed.", ge=0)
    mirror: bool = setting(
        True, "Learn from half of the steps with left and right swapped. Needs our observation."
    )
    twin_critics: bool = setting(False, "TD3: bootstrap from the lower of two critics.")
    policy_delay: int = setting(1, "TD3: critic updates for each actor update.", ge=1)
    target_noise: float = setting(0.0, "TD3: noise on the target action.", ge=0)
    target_noise_clip: float = setting(0.5, "TD3: bound on that noise.", ge=0)
    critic_warmup: int = setting(
        2_000, "Updates that a loaded actor waits for a new critic or reward.", ge=0
    )

    @property
    def uses_sb3(self) -> bool:
        """Whether the algorithm is Stable-Baselines3's."""
        return self.algorithm in ("sac", "ppo")

    def with_td3_switches(self) -> "AgentSettings":
        """Return these settings with, for `td3`, the paper's value for each switch that is off."""
        if self.algorithm != "td3":
            return self
        switches = {
            "twin_critics": True,
            "policy_delay": max(self.policy_delay, 2),
            "target_noise": self.target_noise or 0.2,
        }
        return self.model_copy(update=switches)


class ImitationSettings(Section):
    """Learning from the bags in `demo`."""

    method: Literal["ddpg", "cloning", "gail"] = setting(
        "ddpg", "What follows behaviour cloning: DDPG, nothing, or DDPG with a reward for style."
    )
    weight: float = setting(1.0, "Scales the cloning loss in DDPG, and the reward for style.", ge=0)
    topics: list[str] = setting(
        [], "The topics of scans, odometry and commands, for bags that have several."
    )

    @field_validator("topics")
    @classmethod
    def _names_three(cls, topics: list[str]) -> list[str]:
        if len(topics) not in (0, 3):
            raise ValueError("give three topics, as [/scan, /odom, /cmd_vel]")
        return topics


class NoiseSettings(Section):
    """Exploration noise, which training adds to the actions."""

    kind: Literal["gaussian", "ou"] = setting("gaussian", "`ou` is Ornstein-Uhlenbeck.")
    warmup_steps: int = setting(2_000, "Steps of random actions before learning.", ge=0)
    start: float = setting(0.35, "Standard deviation at first; actions span -1 to 1.", ge=0)
    floor: float = setting(0.12, "Where its decay ends.", ge=0)
    half_life_steps: int = setting(500_000, "Steps in which it halves.", ge=1)
    calmest_share: float = setting(0.1, "Episodes use from this share of it to all.", ge=0, le=1)
    bound: float = setting(2.0, "Largest change to an action. On a robot the default is 0.3.", gt=0)
    ou_theta: float = setting(0.15, "Pull towards zero in each step, for `ou`.", gt=0, le=1)

    @model_validator(mode="after")
    def _decays(self) -> "NoiseSettings":
        if self.floor > self.start:
            raise ValueError("floor must not be above start")
        return self


class TrainSettings(Section):
    """The training loop. Through ROS, the `ros` section sets robots, updates and validations."""

    robots: int = setting(128, "Robots stepping together in the built-in simulator.", ge=1, le=4096)
    updates_per_step: int = setting(2, "Updates each time the batch of robots steps.", ge=1)
    margin_m: float = setting(
        0.01,
        "The built-in simulator trains a body this much larger, so that it keeps its distance.",
        ge=0,
        le=1,
    )
    max_goal_m: float = setting(
        6.0, "Longest path of a training episode, where no region is set.", gt=0, le=50
    )
    memory: bool = setting(
        True, "Learn with `observation.memory` on too, or it rushes at sub-goals as if to arrive."
    )
    caution_ramp: float = setting(
        0.6,
        "Share of the budget, or 100,000 steps if more, in which the costs of contact rise.",
        ge=0,
        le=1,
    )
    snapshot_steps: int = setting(0, "Keep the policy every so many steps; 0 for never.", ge=0)
    validations: int = setting(2, "Validations, spread evenly over the budget.", ge=1, le=1000)
    validation_episodes: int = setting(500, "Episodes in each.", ge=1, le=10_000)
    checkpoint_s: float = setting(30.0, "Time between checkpoints.", gt=0)
    tensorboard: bool = setting(False, "Also write TensorBoard events.")
    live: bool = setting(False, "Show the robots and the curves in Rerun's viewer; `--live`.")


class PartsSettings(Section):
    """Your own code, each as `module:name`. Empty: ours."""

    reward: str = setting("", "A function from a batch of steps to their rewards.")
    observation: str = setting("", "A function from a batch of views to observations.")
    actor: str = setting("", "A torch module's class, from observations to actions before tanh.")
    critic: str = setting("", "A torch module's class, from observations and actions to values.")
    world: str = setting("", "A function from a random generator to the obstacles of a world.")


class RosSettings(Section):
    """Learning through ROS topics, where robots are few and steps are dear."""

    instances: int = setting(1, "Simulators that run side by side.", ge=1, le=16)
    robots: int = setting(
        0, "Robots in each modern Gazebo, at most. 0: 8, or 1 if the run is watched.", ge=0, le=32
    )
    load_kg: float = setting(
        0.0, "A load on the simulated robot, which slows its response. No policy is told.", ge=0
    )
    model: str = setting("", "With `attach`, the robot's name in Gazebo. Empty: the profile's.")
    pretrain_steps: int = setting(1_500_000, "Budget of the built-in first phase.", ge=1)
    updates_per_step: int = setting(4, "Updates each time a simulator or a robot steps.", ge=1)
    validations: int = setting(2, "Validations. The default budget has 1.", ge=1, le=1000)
    validation_episodes: int = setting(
        20,
        "Episodes in each. The default budget has 30 to 200, and `minutes` 300.",
        ge=1,
        le=10_000,
    )
    real_time_factor: float = setting(0.0, "Cap on a simulator's pace; 0 for none.", ge=0)
    timeout_s: float = setting(60.0, "How long a simulator may stay silent.", gt=0)


class DriveSettings(Section):
    """Driving a real robot. `patience_s` and `last_stretch` hold in a simulator's scores too."""

    waypoints: list[float] = setting([], "Goals to visit in turn, as x, y, x, y and so on.")
    waypoint_frame: Literal["start", "odom"] = setting(
        "start", "`start` is where the robot stood at first, with x ahead."
    )
    random_goal_m: float = setting(0.0, "Draw goals within this of the start; 0 for none.", ge=0)
    final_heading: bool = setting(True, "On arrival, turn to the heading of a goal that has one.")
    patience_s: float = setting(
        40.0,
        "Give up after this long without coming nearer or reaching new ground.",
        gt=0,
    )
    last_stretch: bool = setting(
        True, "Drive straight to a goal that the policy has stalled beside."
    )
    keep_costmap: bool = setting(
        False, "Keep the obstacles that it has seen from goal to goal, and plan around them all."
    )
    gap_s: float = setting(3.0, "Drop the goal after being held up for this long.", gt=0)
    cmd_vel_type: Literal["auto", "twist", "twist_stamped"] = setting(
        "auto", "`auto` follows what the base subscribes to."
    )
    guard: Literal["auto", "remote", "none"] = setting(
        "auto", "`auto` starts one unless one is running; `remote` waits for one on the robot."
    )

    @model_validator(mode="after")
    def _goals_make_sense(self) -> "DriveSettings":
        if len(self.waypoints) % 2:
            raise ValueError("waypoints needs an x and a y for each goal")
        if 0 < self.random_goal_m < _LEAST_RANDOM_GOAL_M:
            raise ValueError(f"random_goal_m must be at least {_LEAST_RANDOM_GOAL_M}")
        return self


class TrialSettings(Section):
    """Trials on a real robot."""

    pose_topic: str = setting(
        "", "Score by this topic's pose, in the trials' frame. Empty: odometry."
    )
    server: str = setting(
        "", "An action such as `navigate_to_pose` that drives instead of a policy."
    )


class GuardSettings(Section):
    """The guard, which stands between the policy and a real base."""

    margin_m: float = setting(0.035, "Gap that it keeps around the footprint.", ge=0.02, le=0.25)
    lookahead_s: float = setting(
        0.8, "Free path, in time, that it wants beyond braking. It covers all delays.", ge=0.3, le=2
    )
    sensor_timeout_s: float = setting(0.6, "Stop when scans or odometry are older.", gt=0, le=5)
    deadman_button: int = setting(
        -1, "Move only while this `joy` button is held; -1 for none.", ge=-1
    )


class Settings(Section):
    """All the settings of one run: those of its command, and then the sections."""

    mode: Literal["train", "eval"] = setting("train", "What the node does.")
    world: OneOrMany[str] = Field(
        default_factory=lambda given: ["clutter" if given.get("mode") == "eval" else "everything"],
        description="Names, files or folders. The default is any `parts.world`. Otherwise it is "
        "`clutter` to evaluate, and `mixed` to train through ROS.",
        min_length=1,
    )
    map: str = setting("", "A Nav2 map's YAML file, for an evaluation or a robot to plan on.")
    keep_out: OneOrMany[str] = setting(
        [], "Nav2 keep-out masks, for worlds that are files and for `map`."
    )
    robot: str = setting("", "A profile's name or file. Empty: the policy's, else `burger`.")
    sim: Literal["auto", "builtin", "gazebo", "classic"] = setting(
        "auto", "`auto` is `builtin`, but for the node Gazebo where it is installed."
    )
    real: bool = setting(False, "Drive a real robot.")
    attach: bool = setting(False, "Use a simulator that is already running, and nothing else.")
    nav2: bool = setting(False, "With `real`, be Nav2's controller, and follow its paths.")
    dry_run: bool = setting(False, "With `real`, show the commands and send none.")
    max_speed: float = setting(0.0, "A cap in m/s, on a robot or in a simulator; 0 for none.", ge=0)
    record: bool = setting(False, "Record the ROS topics in a bag, in the results' folder.")
    policy: OneOrMany[str] = setting([], "Policies to evaluate, or one to go on training.")
    demo: OneOrMany[str] = setting([], "Bags of demonstrations to learn from.")
    curriculum: str = setting("", "A YAML file of the stages that training goes through.")
    seed: int = setting(0, "Seeds learning, and picks the test episodes.", ge=0, lt=2**63)
    steps: int = setting(
        0, "Budget in steps, over all robots. With `minutes` it has no default.", ge=0
    )
    minutes: float = setting(0.0, "Training budget in wall time; 0 for none.", ge=0)
    device: str = setting(
        "cpu",
        "Where the networks and the replay live: cpu, cuda or cuda:N.",
        pattern=r"^(cpu|cuda(:\d+)?)$",
    )
    pretrain: bool = setting(True, "The node learns in the built-in simulator first.")
    episodes: int = setting(100, "Episodes to evaluate.", ge=1, le=100_000)
    replay: int = setting(
        -1, "Evaluate and film only the episode of this number; -1 for all.", ge=-1, lt=10**9
    )
    trials: str = setting("", "A trials file, whose starts and goals an evaluation plays.")
    out: str = setting("", "Folder for the results. Empty: the next `runs/NNN`.")
    resume: str = setting("", "A run folder to go on from.")
    video: str = setting("", "A GIF or MP4 file for the first episodes of an evaluation.")
    gui: bool = setting(False, "Open Gazebo's window.")
    rviz: bool = setting(False, "Open RViz.")
    namespace: str = setting("", "ROS namespace. A simulated run keeps to `sim` below it.")

    observation: ObservationSettings = ObservationSettings()
    action: ActionSettings = ActionSettings()
    episode: EpisodeSettings = EpisodeSettings()
    reward: RewardSettings = RewardSettings()
    randomise: RandomiseSettings = RandomiseSettings()
    agent: AgentSettings = AgentSettings()
    imitation: ImitationSettings = ImitationSettings()
    noise: NoiseSettings = NoiseSettings()
    train: TrainSettings = TrainSettings()
    parts: PartsSettings = PartsSettings()
    ros: RosSettings = RosSettings()
    drive: DriveSettings = DriveSettings()
    trial: TrialSettings = TrialSettings()
    guard: GuardSettings = GuardSettings()

    @model_validator(mode="before")
    @classmethod
    def _own_world_by_default(cls, values: Any) -> Any:
        parts = values.get("parts") if isinstance(values, dict) else None
        own = parts.get("world") if isinstance(parts, dict) else None
        return {"world": own} | values if own else values

    @model_validator(mode="after")
    def _one_place_to_drive(self) -> "Settings":
        if self.real and self.attach:
            raise ValueError("give real or attach, not both")
        if self.on_running_topics and self.sim != "auto":
            raise ValueError("real and attach start no simulator, so they take no sim")
        if self.real and self.keep_out and not self.plans_on_map:
            raise ValueError("a robot obeys keep_out only in an evaluation with a map")
        return self

    @property
    def on_running_topics(self) -> bool:
        """Whether the run joins a robot or simulator that is already running."""
        return self.real or self.attach

    @property
    def stops_at_goal(self) -> bool:
        """Whether the navigator stops at the goal, backs away when wedged, and gives up."""
        return self.real or self.episode.stop_at_goal

    @property
    def plans_on_map(self) -> bool:
        """Whether the run has a map, and uses it. Training has none."""
        return bool(self.map) and self.mode == "eval"

    def given(self) -> Flat:
        """Return the settings that were set, rather than left at their defaults, by dotted key."""
        return flatten(self.model_dump(exclude_unset=True))

    def changed(self, changes: Flat) -> "Settings":
        """Return a checked copy with these dotted keys changed."""
        return validate(Settings, self.given() | changes, "settings")

    def with_defaults(self, defaults: Flat) -> "Settings":
        """Return a checked copy with these values for the dotted keys that were not given."""
        return self.changed(defaults | self.given())

    def for_training(self) -> "Settings":
        """Return the settings of training episodes, whose goals are as near as sub-goals are."""
        episode = self.episode
        changes: Flat = {"observation.memory": self.observation.memory and self.train.memory}
        # The actor drives neither of these, so a simulated episode ends before them.
        changes |= {"episode.docking": False, "episode.stop_at_goal": False}
        has_regions = episode.start_region or episode.goal_region
        if episode.min_goal_m < self.train.max_goal_m < episode.max_goal_m and not has_regions:
            changes["episode.max_goal_m"] = self.train.max_goal_m
        return self.changed(changes)


def parse_assignment(text: str) -> tuple[str, Any]:
    """Split `key=value`, and read the value as YAML. The value of a text setting stays text."""
    key, equals, typed = text.partition("=")
    if not equals:
        raise UserError(f"'{text}' is not key=value. For example: agent.tau=0.01")
    key, typed = key.strip().removesuffix(":"), typed.strip()
    field = keys_of(Settings).get(key)
    holds_text = field is not None and is_text(field.annotation)
    if holds_text and typed and not typed.startswith(("[", "'", '"')):
        return key, typed
    try:
        value = parse_yaml(typed.encode(errors="surrogateescape"))
    except UserError as error:
        raise UserError(
            f"Cannot read the value of {key}: {error} Write lists as [1, 2], and quote odd text."
        ) from error
    return key, value if holds_text else read_numbers(value)


def load_settings(config: str = "", overrides: Flat | None = None) -> Settings:
    """Return the defaults, overridden by a preset or YAML file, and then by dotted keys."""
    path = shipped("config") / f"{config}.yaml" if config in PRESETS else Path(config).expanduser()
    if config and not path.is_file():
        raise UserError(
            f"No settings file '{config}'. Give a YAML file, or one of {', '.join(PRESETS)}."
        )
    overrides = overrides or {}
    namespace = str(overrides.get("namespace", "")).strip("/") or None
    keys = upgrade_settings(read_parameters(path, namespace), path) if config else {}
    return validate(Settings, keys, path).changed(overrides)


def save_settings(settings: Settings, path: Path) -> None:
    """Write a file that serves both as `--config` and as a ROS parameter file."""
    flat = flatten(settings.model_dump(exclude=NOT_SAVED))
    typed = {key: value for key, value in flat.items() if value != []}  # ROS cannot type [].
    parameters = {"format_version": SETTINGS_VERSION} | nest(typed)
    write_yaml(path, {"/**": {"ros__parameters": parameters}})
