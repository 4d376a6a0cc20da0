"""Every setting, with its default and meaning. `docs/settings.md` is checked against these.

A setting's docstring is its line there, and each `Need` is a condition for it to have an effect.
The defaults are those that a Burger trains with. `defaults.py` has what follows from the robot.
"""

from enum import IntEnum
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, field_validator, model_validator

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
    validate,
    write_yaml,
)
from ddpg_nav.config.needs import Need
from ddpg_nav.config.upgrade import SETTINGS_VERSION, upgrade_settings
from ddpg_nav.config.yaml_text import parse_yaml
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.files import shipped

PRESETS = ("sparse10", "dense360", "barn", "any", "legacy")
# Training meets all three kinds of walker: those who make way, notice late, or never notice.
TRAINING_DEFAULTS = {"episode.make_way": 0.3, "episode.notice_late": 0.3}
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


class _Described(Section):
    """A section whose settings are described by their docstrings."""

    model_config = ConfigDict(use_attribute_docstrings=True)


class ObservationSettings(_Described):
    """What the policy sees. A policy file carries these."""

    sectors: int = Field(default=72, ge=1, le=2048)
    """Bearing sectors; each holds its nearest return."""
    field_of_view_deg: float = Field(default=360.0, gt=0, le=360)
    """Angle that they span, centred ahead."""
    history: int = Field(default=1, ge=1, le=16)
    """Scans in an observation, newest first."""
    motion_steps: int = Field(default=0, ge=0, le=50)
    """For older policies: show what has moved in this many steps; 0 for none."""
    tracks: bool = True
    """Track what moves, and show how dangerous that makes each candidate velocity."""
    footprint: bool = True
    """Go by the real body: sectors hold gaps to it, and the planner gives waypoints."""
    blind_spots: bool = True
    """Range sectors also show near returns that are now unseen."""
    memory: bool = True
    """Outside training, remember the returns and aim at a sub-goal on the way round them."""
    max_range_m: float = Field(default=3.5, gt=0, le=100)
    """Farther returns read as this."""
    ranges: Annotated[Literal["reciprocal", "linear"], Need.RANGES] = "reciprocal"
    """How a range is encoded."""
    goal: Literal["sincos", "polar"] = "sincos"
    """How the goal's bearing is encoded."""
    velocity: bool = True
    """Include the velocity from odometry."""
    previous_action: bool = True
    """Include the last action."""
    body: bool = False
    """Include the robot's size, speeds and view, and train on many robots, as `any` does."""


class ActionSettings(_Described):
    """How actions become velocity commands. A policy file carries these."""

    period_s: float = Field(default=DEFAULT_PERIOD_S, ge=MIN_PERIOD_S, le=MAX_PERIOD_S)
    """Time between commands."""
    max_linear_mps: float = Field(default=0.0, ge=0)
    """Cap below the robot's limit; 0 for none."""
    max_angular_radps: float = Field(default=0.0, ge=0)
    """Cap below the robot's limit; 0 for none."""
    reverse: bool = True
    """Let the policy drive backwards."""
    reverse_mps: float = Field(default=0.0, ge=0)
    """What a linear action of -1 then asks for; 0 for the robot's limit."""
    ramp: bool = True
    """Keep the commands within the profile's accelerations."""
    brake: bool = True
    """The stop check: slow a command until the robot can stop in time."""


class EpisodeSettings(_Described):
    """Where episodes start, where their goals lie, and when they end."""

    arrival_m: float = Field(default=DEFAULT_ARRIVAL_M, gt=0)
    """Distance from the goal that counts as arrival."""
    stop_at_goal: bool = True
    """Outside training, stop at the goal, back away and give up, as a real robot always does.
    Without it, passing the goal is arrival."""
    docking: bool = False
    """Outside training, give each goal a heading: arrival is then within 5 cm and 3°."""
    min_goal_m: Annotated[float, Need.DRAWS] = Field(default=1.0, gt=0)
    """Shortest straight line from start to goal."""
    max_goal_m: Annotated[float, Need.DRAWS] = Field(default=10.0, gt=0, le=50)
    """Longest path from start to goal."""
    time_limit_s: float = Field(default=80.0, gt=0)
    """Outside `clutter` and `crowd`, three times the path at top speed if longer."""
    max_steps: int = Field(default=0, ge=0)
    """A limit in steps that replaces the time limit; 0 for none."""
    chain_goals: Annotated[bool, Need.TRAIN] = False
    """In training, draw the next goal where the robot arrived."""
    start_region: Annotated[list[float], Need.DRAWS] = Field(default=[])
    """Rectangles to start in, each as x_min, y_min, x_max, y_max. Empty: anywhere."""
    goal_region: Annotated[list[float], Need.DRAWS] = Field(default=[])
    """The same for goals."""
    people: Annotated[int, Need.SIM] = Field(default=0, ge=0, le=200)
    """Walkers to add to any world; `--people`."""
    make_way: Annotated[float, Need.SIM, Need.WALKERS] = Field(default=0.5, ge=0, le=1)
    """Share of them who avoid the robot; `--make-way`. Outside training it is 0.5."""
    notice_late: Annotated[float, Need.SIM, Need.WALKERS] = Field(default=0.0, ge=0, le=1)
    """Share of the others who notice the robot from 0.35 m. Outside training it is 0."""
    people_table: Annotated[str, Need.SIM] = Field(default="")
    """A table of recorded people, to walk in a map or an SDF world; `--people`."""
    localisation_error_m: Annotated[float, Need.MAP, Need.SIM] = Field(default=0.0, ge=0, le=1)
    """With `map`, how far a simulated robot's pose on it is from the truth."""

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


class RewardSettings(_Described):
    """The terms that add up to a step's reward."""

    progress: float = 7.11
    """For each metre gained on the goal."""
    progress_along: Literal["path", "line"] = "path"
    """Measure it along the shortest free path, or in a straight line."""
    arrival: float = 8.0
    """On arrival, at a via too."""
    collision: float = -25.0
    """On contact."""
    drove_into: float = -25.0
    """Added to that, if the robot drove into a person and was not walked into."""
    time: float = -0.35
    """For each second."""
    proximity: float = -2.5
    """For each second at zero clearance, fading with distance."""
    proximity_m: float = Field(default=0.15, gt=0)
    """Clearance at which that has faded to nothing."""
    proximity_s: float = Field(default=0.0, ge=0)
    """It goes by the clearance this much later, if that goes on shrinking as fast."""
    steering: float = 0.0
    """Times the squared change in the angular action."""
    personal_space: float = -1.2
    """For each second at a person's edge, fading to nothing 0.5 m from it."""
    reverse: float = -7.11
    """For each metre that the robot is told to drive backwards."""
    braking: float = -7.11
    """For each metre of the body's motion that `action.brake` cuts."""
    off_path: float = -8.0
    """For each second and each metre beside a path that the episode must keep to."""


class RandomiseSettings(_Described):
    """Each episode of the built-in simulator draws every fault between none and these."""

    range_noise_m: float = Field(default=0.02, ge=0, le=1)
    """Standard deviation of a range."""
    dropout: float = Field(default=0.2, ge=0, le=1)
    """Share of beams with no return."""
    lost_run_deg: float = Field(default=10.0, ge=0, le=360)
    """Longest run of beams that a scan loses."""
    false_returns: float = Field(default=4.0, ge=0, le=1000)
    """Returns in mid-air in each scan."""
    mixed_pixels: float = Field(default=0.5, ge=0, le=1)
    """Share of edges with a return between the two surfaces."""
    sweep_s: float = Field(default=0.1, ge=0, le=1)
    """Time of a revolution, by which a turn bends a scan."""
    blind_zone: bool = True
    """Widen the blind zone up to the profile's `blind_m`."""
    scan_delay_s: float = Field(default=0.15, ge=0, le=1)
    """Age of a scan."""
    command_delay_s: float = Field(default=0.2, ge=0, le=1)
    """Delay added to the profile's."""
    time_constant_s: float = Field(default=0.1, ge=0, le=5)
    """Lag of the wheels added to the profile's."""
    gain: float = Field(default=0.1, ge=0, lt=1)
    """Relative error in speed and turn rate, either way."""
    odometry_drift: Annotated[float, Need.TRAIN] = Field(default=0.01, ge=0, lt=1)
    """Relative error in distance, and a quarter of it in heading. Training only."""

    def without_drift(self) -> "RandomiseSettings":
        """Return the faults for scoring. Drift moves the goal, which no policy can make up for."""
        return self.model_copy(update={"odometry_drift": 0.0})


NO_FAULTS = RandomiseSettings.model_validate(dict.fromkeys(RandomiseSettings.model_fields, 0))


class AgentSettings(_Described):
    """The algorithm, with its networks, updates and replay buffer."""

    algorithm: Literal["ddpg", "td3", "sac", "ppo"] = "ddpg"
    """`td3` turns on the TD3 switches below. The last two are Stable-Baselines3's."""
    hidden: OneOrMany[Annotated[int, Field(ge=1, le=4096)]] = Field(
        default=[192, 128], min_length=1, max_length=8
    )
    """Layer widths of actor and critic."""
    layer_norm: Annotated[bool, Need.DDPG] = True
    """Normalise each hidden layer."""
    actor_lr: float = Field(default=1.5e-3, gt=0, le=1)
    """Adam's step size for the actor."""
    critic_lr: Annotated[float, Need.DDPG] = Field(default=3e-3, gt=0, le=1)
    """Adam's step size for the critic."""
    final_lr_share: float = Field(default=0.02, ge=0, le=1)
    """Both fall linearly to this share."""
    gamma: float = Field(default=0.98, gt=0, lt=1)
    """Discount for each step."""
    tau: Annotated[float, Need.REPLAY] = Field(default=0.05, gt=0, le=1)
    """Share of a network blended into its target."""
    n_step: Annotated[int, Need.REPLAY] = Field(default=6, ge=1, le=100)
    """Real rewards summed before bootstrapping."""
    batch_size: int = Field(default=256, ge=1, le=65_536)
    """Transitions in an update."""
    replay_size: Annotated[int, Need.REPLAY] = Field(default=400_000, ge=5_000)
    """Transitions kept."""
    priority: float = Field(default=0.0, ge=0, le=1)
    """Prioritised replay's exponent on the TD error, usually 0.6; 0 for none."""
    reward_scale: Annotated[float, Need.DDPG] = Field(default=1.0, gt=0)
    """The learner multiplies rewards by this."""
    saturation_penalty: Annotated[float, Need.DDPG] = Field(default=3e-3, ge=0)
    """On the actor's squared output before tanh."""
    smoothness: Annotated[float, Need.DDPG] = Field(default=0.9, ge=0)
    """In the actor's loss, times the change in its turn from one step to the next."""
    speed_smoothness: Annotated[float, Need.DDPG] = Field(default=0.1, ge=0)
    """The same for the change in its speed."""
    mirror: Annotated[bool, Need.DDPG] = True
    """Learn from half of the steps with left and right swapped. Needs our observation."""
    twin_critics: Annotated[bool, Need.DDPG] = False
    """TD3: bootstrap from the lower of two critics."""
    policy_delay: Annotated[int, Need.DDPG] = Field(default=1, ge=1)
    """TD3: critic updates for each actor update."""
    target_noise: Annotated[float, Need.DDPG] = Field(default=0.0, ge=0)
    """TD3: noise on the target action."""
    target_noise_clip: Annotated[float, Need.TARGET_NOISE] = Field(default=0.5, ge=0)
    """TD3: bound on that noise."""
    critic_warmup: Annotated[int, Need.LOADED] = Field(default=2_000, ge=0)
    """Updates that a loaded actor waits for a new critic or reward."""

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


class ImitationSettings(_Described):
    """Learning from the bags in `demo`."""

    method: Literal["ddpg", "cloning", "gail"] = "ddpg"
    """What follows behaviour cloning: DDPG, nothing, or DDPG with a reward for style."""
    weight: float = Field(default=1.0, ge=0)
    """Scales the cloning loss in DDPG, and the reward for style."""
    topics: list[str] = Field(default=[])
    """The topics of scans, odometry and commands, for bags that have several."""

    @field_validator("topics")
    @classmethod
    def _names_three(cls, topics: list[str]) -> list[str]:
        if len(topics) not in (0, 3):
            raise ValueError("give three topics, as [/scan, /odom, /cmd_vel]")
        return topics


class NoiseSettings(_Described):
    """Exploration noise, which training adds to the actions."""

    kind: Annotated[Literal["gaussian", "ou"], Need.DDPG] = "gaussian"
    """`ou` is Ornstein-Uhlenbeck."""
    warmup_steps: Annotated[int, Need.REPLAY] = Field(default=2_000, ge=0)
    """Steps of random actions before learning."""
    start: Annotated[float, Need.DDPG] = Field(default=0.35, ge=0)
    """Standard deviation at first; actions span -1 to 1."""
    floor: Annotated[float, Need.DDPG] = Field(default=0.12, ge=0)
    """Where its decay ends."""
    half_life_steps: Annotated[int, Need.DDPG] = Field(default=500_000, ge=1)
    """Steps in which it halves."""
    calmest_share: Annotated[float, Need.DDPG] = Field(default=0.1, ge=0, le=1)
    """Episodes use from this share of it to all."""
    bound: Annotated[float, Need.DDPG] = Field(default=2.0, gt=0)
    """Largest change to an action. On a robot the default is 0.3."""
    ou_theta: Annotated[float, Need.OU] = Field(default=0.15, gt=0, le=1)
    """Pull towards zero in each step, for `ou`."""

    @model_validator(mode="after")
    def _decays(self) -> "NoiseSettings":
        if self.floor > self.start:
            raise ValueError("floor must not be above start")
        return self


class TrainSettings(_Described):
    """The training loop. Through ROS, the `ros` section sets robots, updates and validations."""

    robots: Annotated[int, Need.BATCH] = Field(default=128, ge=1, le=4096)
    """Robots stepping together in the built-in simulator."""
    workers: Annotated[int, Need.BATCH, Need.DDPG] = Field(default=1, ge=1, le=256)
    """Processes that each step that many robots. With more than one, this process only learns."""
    updates_per_step: Annotated[int, Need.BATCH, Need.REPLAY] = Field(default=2, ge=1)
    """Updates each time one such batch of robots steps."""
    margin_m: Annotated[float, Need.BATCH] = Field(default=0.01, ge=0, le=1)
    """The built-in simulator trains a body this much larger, so that it keeps its distance."""
    max_goal_m: float = Field(default=6.0, gt=0, le=50)
    """Longest path of a training episode, where no region is set."""
    memory: bool = True
    """Learn with `observation.memory` on too, or it rushes at sub-goals as if to arrive."""
    caution_ramp: float = Field(default=0.6, ge=0, le=1)
    """Share of the budget, or 100,000 steps if more, in which the costs of contact rise."""
    snapshot_steps: int = Field(default=0, ge=0)
    """Keep the policy every so many steps; 0 for never."""
    validations: Annotated[int, Need.BATCH] = Field(default=2, ge=1, le=1000)
    """Validations, spread evenly over the budget."""
    validation_episodes: Annotated[int, Need.BATCH] = Field(default=500, ge=1, le=10_000)
    """Episodes in each."""
    checkpoint_s: float = Field(default=30.0, gt=0)
    """Time between checkpoints."""
    tensorboard: bool = False
    """Also write TensorBoard events."""
    live: bool = False
    """Show the robots and the curves in Rerun's viewer; `--live`."""


class PartsSettings(_Described):
    """Your own code, each as `module:name`. Empty: ours."""

    reward: str = ""
    """A function from a batch of steps to their rewards."""
    observation: str = ""
    """A function from a batch of views to observations."""
    actor: Annotated[str, Need.TRAIN] = ""
    """A torch module's class, from observations to actions before tanh."""
    critic: Annotated[str, Need.TRAIN] = ""
    """A torch module's class, from observations and actions to values."""
    world: Annotated[str, Need.OWN_WORLD] = ""
    """A function from a random generator to the obstacles of a world."""


class RosSettings(_Described):
    """Learning through ROS topics, where robots are few and steps are dear."""

    instances: Annotated[int, Need.ROS_SIM] = Field(default=1, ge=1, le=16)
    """Simulators that run side by side."""
    robots: Annotated[int, Need.STARTED] = Field(default=0, ge=0, le=32)
    """Robots in each modern Gazebo, at most. 0: 8, or 1 if the run is watched."""
    load_kg: Annotated[float, Need.STARTED] = Field(default=0.0, ge=0)
    """A load on the simulated robot, which slows its response. No policy is told."""
    model: Annotated[str, Need.ATTACHED] = ""
    """With `attach`, the robot's name in Gazebo. Empty: the profile's."""
    pretrain_steps: Annotated[int, Need.TRAIN, Need.PRETRAINING] = Field(default=1_100_000, ge=1)
    """Budget of the built-in first phase."""
    updates_per_step: Annotated[int, Need.TRAIN] = Field(default=4, ge=1)
    """Updates each time a simulator or a robot steps."""
    validations: Annotated[int, Need.TRAIN] = Field(default=2, ge=1, le=1000)
    """Validations. The default budget has 1."""
    validation_episodes: Annotated[int, Need.TRAIN] = Field(default=20, ge=1, le=10_000)
    """Episodes in each. The default budget has 30 to 200, and `minutes` 300."""
    real_time_factor: Annotated[float, Need.ROS_SIM] = Field(default=0.0, ge=0)
    """Cap on a simulator's pace; 0 for none."""
    timeout_s: Annotated[float, Need.ROS_SIM] = Field(default=60.0, gt=0)
    """How long a simulator may stay silent."""


class DriveSettings(_Described):
    """Driving a real robot. Those from `patience_s` to `look_ahead` hold in scores too."""

    waypoints: Annotated[list[float], Need.DRIVING] = Field(default=[])
    """Goals to visit in turn, as x, y, x, y and so on."""
    waypoint_frame: Annotated[Literal["start", "odom"], Need.WAYPOINTS] = "start"
    """`start` is where the robot stood at first, with x ahead."""
    random_goal_m: Annotated[float, Need.DRIVING] = Field(default=0.0, ge=0)
    """Draw goals within this of the start; 0 for none."""
    final_heading: Annotated[bool, Need.DRIVING] = True
    """On arrival, turn to the heading of a goal that has one."""
    patience_s: float = Field(default=40.0, gt=0)
    """Give up after this long without coming nearer or reaching new ground."""
    last_stretch: bool = True
    """Drive straight to a goal that the policy has stalled beside."""
    creep: bool = True
    """Outside training, creep through a tight place where the actor has stalled."""
    look_ahead: bool = True
    """Outside training, correct the actor's command while someone walks near."""
    keep_costmap: Annotated[bool, Need.DRIVING] = False
    """Keep the obstacles that it has seen from goal to goal, and plan around them all."""
    gap_s: Annotated[float, Need.DRIVING] = Field(default=3.0, gt=0)
    """Drop the goal after being held up for this long."""
    cmd_vel_type: Annotated[Literal["auto", "twist", "twist_stamped"], Need.BASE] = "auto"
    """`auto` follows what the base subscribes to."""
    guard: Annotated[Literal["auto", "remote", "none"], Need.DRIVING] = "auto"
    """`auto` starts one unless one is running; `remote` waits for one on the robot."""

    @model_validator(mode="after")
    def _goals_make_sense(self) -> "DriveSettings":
        if len(self.waypoints) % 2:
            raise ValueError("waypoints needs an x and a y for each goal")
        if 0 < self.random_goal_m < _LEAST_RANDOM_GOAL_M:
            raise ValueError(f"random_goal_m must be at least {_LEAST_RANDOM_GOAL_M}")
        return self


class TrialSettings(_Described):
    """Trials on a real robot."""

    pose_topic: str = ""
    """Score by this topic's pose, in the trials' frame. Empty: odometry."""
    server: str = ""
    """An action such as `navigate_to_pose` that drives instead of a policy."""


class GuardSettings(_Described):
    """The guard, which stands between the policy and a real base."""

    margin_m: float = Field(default=0.035, ge=0.02, le=0.25)
    """Gap that it keeps around the footprint."""
    lookahead_s: Annotated[float, Need.GUARD] = Field(default=0.8, ge=0.3, le=2)
    """Free path, in time, that it wants beyond braking. It covers all delays."""
    sensor_timeout_s: float = Field(default=0.6, gt=0, le=5)
    """Stop when scans or odometry are older."""
    deadman_button: Annotated[int, Need.GUARD] = Field(default=-1, ge=-1)
    """Move only while this `joy` button is held; -1 for none."""


class Settings(_Described):
    """All the settings of one run: those of its command, and then the sections."""

    mode: Literal["train", "eval"] = "train"
    """What the node does."""
    world: Annotated[OneOrMany[str], Need.SIM] = Field(
        default_factory=lambda given: ["clutter" if given.get("mode") == "eval" else "everything"],
        description="Names, files or folders. The default is any `parts.world`. Otherwise it is "
        "`clutter` to evaluate.",
        min_length=1,
    )
    map: Annotated[str, Need.EVAL, Need.POLICY] = ""
    """A Nav2 map's YAML file, for an evaluation or a robot to plan on."""
    keep_out: OneOrMany[str] = Field(default=[])
    """Nav2 keep-out masks, for worlds that are files and for `map`."""
    speed_mask: Annotated[OneOrMany[str], Need.POLICY, Need.MAP] = Field(default=[])
    """Nav2 speed masks, which are obeyed with `map`."""
    robot: str = ""
    """A profile's name or file. Empty: the policy's, else `burger`."""
    sim: Literal["auto", "builtin", "gazebo", "classic"] = "auto"
    """`auto` is `builtin`, but for the node Gazebo where it is installed."""
    real: bool = False
    """Drive a real robot."""
    attach: bool = False
    """Use a simulator that is already running, and nothing else."""
    nav2: Annotated[bool, Need.REAL] = False
    """With `real`, be Nav2's controller, and follow its paths."""
    dry_run: Annotated[bool, Need.TOPICS] = False
    """With `real`, show the commands and send none."""
    max_speed: float = Field(default=0.0, ge=0)
    """A cap in m/s, on a robot or in a simulator; 0 for none."""
    record: bool = False
    """Record the ROS topics in a bag, in the results' folder."""
    policy: OneOrMany[str] = Field(default=[])
    """Policies to evaluate, or one to go on training."""
    demo: Annotated[OneOrMany[str], Need.TRAIN] = Field(default=[])
    """Bags of demonstrations to learn from."""
    failures: Annotated[str, Need.TRAIN] = ""
    """An evaluation's folder. Training practises what failed there."""
    curriculum: Annotated[str, Need.TRAIN] = ""
    """A YAML file of the stages that training goes through."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """Seeds learning, and picks the test episodes."""
    steps: Annotated[int, Need.TRAIN, Need.STEPS] = Field(default=0, ge=0)
    """Budget in steps, over all robots. With `minutes` it has no default."""
    minutes: Annotated[float, Need.TRAIN, Need.STEPS] = Field(default=0.0, ge=0)
    """Training budget in wall time; 0 for none."""
    device: Annotated[str, Need.TRAIN] = Field(default="cpu", pattern=r"^(cpu|cuda(:\d+)?)$")
    """Where the networks and the replay live: cpu, cuda or cuda:N."""
    pretrain: Annotated[bool, Need.TRAIN, Need.PRETRAINING] = True
    """The node learns in the built-in simulator first."""
    episodes: Annotated[int, Need.EVAL, Need.EPISODES] = Field(default=100, ge=1, le=100_000)
    """Episodes to evaluate."""
    replay: int = Field(default=-1, ge=-1, lt=10**9)
    """Evaluate and film only the episode of this number; -1 for all."""
    trials: str = ""
    """A trials file, whose starts and goals an evaluation plays."""
    out: str = ""
    """Folder for the results. Empty: the next `runs/NNN`."""
    resume: str = ""
    """A run folder to go on from."""
    video: Annotated[str, Need.EVAL] = ""
    """A GIF or MP4 file for the first episodes of an evaluation."""
    gui: Annotated[bool, Need.STARTED] = False
    """Open Gazebo's window."""
    rviz: Annotated[bool, Need.POLICY, Need.ROS] = False
    """Open RViz."""
    namespace: Annotated[str, Need.ROS] = ""
    """ROS namespace. A simulated run keeps to `sim` below it."""

    observation: ObservationSettings = ObservationSettings()
    action: ActionSettings = ActionSettings()
    episode: EpisodeSettings = EpisodeSettings()
    reward: RewardSettings = RewardSettings()
    randomise: Annotated[RandomiseSettings, Need.FAULTS] = RandomiseSettings()
    agent: Annotated[AgentSettings, Need.TRAIN] = AgentSettings()
    imitation: Annotated[ImitationSettings, Need.TRAIN, Need.DEMO] = ImitationSettings()
    noise: Annotated[NoiseSettings, Need.TRAIN] = NoiseSettings()
    train: Annotated[TrainSettings, Need.TRAIN] = TrainSettings()
    parts: PartsSettings = PartsSettings()
    ros: Annotated[RosSettings, Need.ROS] = RosSettings()
    drive: DriveSettings = DriveSettings()
    trial: Annotated[TrialSettings, Need.EVAL, Need.TRIALS] = TrialSettings()
    guard: Annotated[GuardSettings, Need.ROBOT] = GuardSettings()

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
        if self.real and (self.keep_out or self.speed_mask) and not self.plans_on_map:
            raise ValueError(
                "a robot obeys keep_out and speed_mask only in an evaluation with a map"
            )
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
    def looks_ahead(self) -> bool:
        """Whether the look-ahead acts. It serves only an actor that is told of the tracks too."""
        return self.drive.look_ahead and self.observation.tracks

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
        changes["drive.look_ahead"] = False  # The actor must learn to dodge, to propose well.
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
