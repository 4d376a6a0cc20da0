"""How long a run trains and validates, where the user did not say.

A budget is in steps, so that a busy machine trains the same policy as a quiet one. Each is about
what two quiet cores do in five minutes, or in twelve through ROS.
"""

from ddpg_nav.config.files import Flat
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings

_STEPS_WITHOUT_TRACKS = 4_000_000
_FAST_ROBOT_STEPS = 2_200_000
_SLOW_ROBOT_STEPS = 1_100_000  # This takes two minutes, and more gain it next to nothing.
_SLOW_ROBOT_VALIDATIONS = 2  # Each takes a twentieth of so short a run.
_FOOTPRINT_STEPS = 950_000
# Own networks, SAC, PPO and the presets' wide networks learn at a third of the speed or less.
_SLOW_LEARNER_STEPS = 1_100_000
_WIDE_UNITS = 500  # In all the hidden layers of a network.
_ROS_STEPS = 6_000  # After a first phase in the built-in simulator.
_ROS_EPISODES = 100  # It takes a hundred to show a gain of ten points.
_CLASSIC_SHARE = 0.3  # Gazebo Classic has one robot, and so gets this share of those two.
_RUNNING_TOPICS_MINUTES = 12.0  # A robot, or a simulator that is not ours, sets its own pace.
_MOST_ROS_EPISODES = 300  # A time budget through ROS plays this many, if it has the time.
_STEPS_A_VALIDATION_EPISODE = 800  # An episode has about 80 steps, so validation takes a tenth.
_EPISODES_A_VALIDATION = 100  # A budget for fewer than twice this has only one validation.
_FEWEST_EPISODES = 32


def default_steps(settings: Settings, robot: Robot) -> int:
    """Return the steps that a run needs in the built-in simulator."""
    if settings.observation.footprint:
        return _FOOTPRINT_STEPS
    if settings.observation.tracks and not robot.keeps_pace_with_people:
        return _SLOW_ROBOT_STEPS
    agent, parts = settings.agent, settings.parts
    if agent.uses_sb3 or parts.actor or parts.critic or sum(agent.hidden) >= _WIDE_UNITS:
        return _SLOW_LEARNER_STEPS
    return _FAST_ROBOT_STEPS if settings.observation.tracks else _STEPS_WITHOUT_TRACKS


def default_budget(settings: Settings, robot: Robot, *, over_ros: bool) -> Flat:
    """Return the budget of a run that was given none, and the validations that go with it."""
    steps = default_steps(settings, robot)
    if settings.on_running_topics:
        budget: Flat = {"minutes": _RUNNING_TOPICS_MINUTES}
        suited: Flat = {"ros.validation_episodes": _MOST_ROS_EPISODES}
    elif over_ros:
        share = _CLASSIC_SHARE if settings.sim == "classic" else 1
        # A run with no first phase has that phase's time too, and a fast robot has short episodes.
        budget = {"steps": round(share * _ROS_STEPS) * (1 if settings.pretrain else 3)}
        episodes = round(share * _ROS_EPISODES) * (2 if robot.keeps_pace_with_people else 1)
        suited = {"ros.validations": 1, "ros.validation_episodes": episodes}
        if settings.observation.footprint:
            suited["ros.pretrain_steps"] = steps
    else:
        budget = {"steps": steps}
        suited = (
            {"train.validations": _SLOW_ROBOT_VALIDATIONS} if steps == _SLOW_ROBOT_STEPS else {}
        )
    given = settings.given()
    return budget | {key: value for key, value in suited.items() if key not in given}


def validation_within(settings: Settings, *, over_ros: bool) -> Flat:
    """Return the validations that suit the budget that a user gave, unless they chose those too."""
    train = settings.train
    if over_ros:
        is_chosen = "validation_episodes" in settings.ros.model_fields_set
        is_timed = settings.minutes and not settings.steps
        return {"ros.validation_episodes": _MOST_ROS_EPISODES} if is_timed and not is_chosen else {}
    if not settings.steps or {"validations", "validation_episodes"} & train.model_fields_set:
        return {}
    episodes = max(settings.steps // _STEPS_A_VALIDATION_EPISODE, _FEWEST_EPISODES)
    validations = min(max(episodes // _EPISODES_A_VALIDATION, 1), train.validations)
    return {
        "train.validations": validations,
        "train.validation_episodes": min(episodes // validations, train.validation_episodes),
    }
