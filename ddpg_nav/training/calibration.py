"""Measures how a slow simulator's robot responds, and gives the built-in simulator that response.

Gazebo makes too few steps to teach a new response by themselves: a few minutes hold only some
dozens of collisions. They are plenty to fit the response, and the built-in simulator then adds
many steps to each of Gazebo's, as in Dyna (Sutton, 1991).
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ddpg_nav.bags.fit import PoorBagError, fit_response
from ddpg_nav.bags.timeline import Drive, Trajectory
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import RandomiseSettings, Split
from ddpg_nav.env.navigation_env import NavigationEnv
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.sim.backend import make_builtin_env
from ddpg_nav.training.learner import Learner, TrainingEpisode
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.log import logger

MEASURED_S = 60.0  # Of driving, summed over the robots.
_ADDED_STEPS = 2  # Of all the built-in robots, for each step of each slow one.
_REST_S = 10.0  # Between episodes, in which the model of the robot comes to a halt too.
_LAG_TOLERANCE_S = 0.1  # A fit may be this far off,
_GAIN_TOLERANCE = 0.05  # and this far.


class Calibration:
    """Follows a phase's training steps, and adds built-in ones if its robot is not as known."""

    def __init__(self, config: EnvConfig, learner: Learner) -> None:
        self.steps = 0  # Those that it has added.
        self._config = config
        self._learner = learner
        self._steps_to_measure = round(MEASURED_S / config.settings.action.period_s)
        # By robot, for each of its steps: whether it began an episode, its command, and its pose.
        self._measured: defaultdict[int, list[Array]] = defaultdict(list)
        self._experience: Iterator[list[TrainingEpisode]] | None = None

    def after_step(self, env: NavigationEnv, phase_steps: int) -> None:
        """Measure the step that `env` has just made, or add the built-in robots' steps to it."""
        if self._experience:
            steps_before = self._learner.steps
            for _ in range(_ADDED_STEPS * env.count):
                next(self._experience)
                self._learner.learn(self._config.settings.train.updates_per_step)
            self.steps += self._learner.steps - steps_before
            self._learner.steps = steps_before  # Budgets and logs count the phase's own steps.
        elif self._steps_to_measure > 0:
            rows = np.column_stack([env.steps == 1, env.navigator.commands, env.ground_truth.pose])
            for index in np.flatnonzero(~env.void).tolist():
                self._measured[index].append(rows[index])
                self._steps_to_measure -= 1
            if self._steps_to_measure <= 0:
                self._calibrate()
        self._learner.replay.favoured = phase_steps + self.steps

    def _drive(self) -> Drive:
        """Return all the episodes as one robot's drive, with a rest and a teleport before each."""
        rows = np.concatenate(list(self._measured.values()))
        begins, commands, poses = rows[:, 0] > 0, rows[:, 1:3], rows[:, 3:]
        poses[:, 2] = np.unwrap(poses[:, 2])
        period_s = self._config.settings.action.period_s
        ends_s = np.cumsum(period_s + _REST_S * begins)
        unused = np.zeros(len(rows))  # The fit goes by the poses alone.
        track = Trajectory(ends_s, poses, unused, begins, begins, unused)

        firsts = np.flatnonzero(begins)
        sent_s = np.insert(ends_s - period_s, firsts, ends_s[firsts] - period_s - _REST_S)
        return Drive(track, sent_s, np.insert(commands, firsts, 0, axis=0))

    def _calibrate(self) -> None:
        settings, robot = self._config.settings, self._config.robot
        try:
            fitted = fit_response(self._drive(), robot).robot
        except PoorBagError as error:
            logger.info(f"The robot's response could not be measured: {error}.")
            return
        if _is_covered(fitted, robot, settings.randomise):
            logger.info("The robot responds as the first phase had it.")
            return
        response = fitted.response
        logger.info(
            "The robot does not respond as its profile says. It has accelerations of "
            f"{fitted.linear_accel_mps2:g} m/s² and {fitted.angular_accel_radps2:g} rad/s², gains "
            f"of {response.linear_gain:.2f} and {response.angular_gain:.2f}, and a lag of "
            f"{response.delay_s + response.time_constant_s:.2f} s. "
            f"{settings.train.robots} built-in robots like it now drive too."
        )
        env = make_builtin_env(
            self._config, Split.TRAIN, settings.train.robots, settings.seed, body=fitted
        )
        self._experience = self._learner.experience(env)


def _is_covered(fitted: Robot, profile: Robot, faults: RandomiseSettings) -> bool:
    """Tell whether training on `profile` with these faults has met a robot like `fitted`."""
    longest_s = _lags_s(profile) + faults.command_delay_s + faults.time_constant_s
    gain_errors = np.abs(_gains(fitted) / _gains(profile) - 1)
    is_prompt = (_lags_s(fitted) < longest_s + _LAG_TOLERANCE_S).all()
    return bool(is_prompt and (gain_errors < faults.gain + _GAIN_TOLERANCE).all())


def _lags_s(robot: Robot) -> Array:
    """Return how long the robot trails a command for its top speed, and one for its top turn.

    A fit can hardly tell a delay from a slow rise, but it knows their sum well.
    """
    top_speeds = np.array([robot.max_linear_mps, robot.max_angular_radps])
    rise_s = top_speeds / (robot.linear_accel_mps2, robot.angular_accel_radps2)
    return robot.response.delay_s + robot.response.time_constant_s + rise_s / 2


def _gains(robot: Robot) -> Array:
    return np.array([robot.response.linear_gain, robot.response.angular_gain])
