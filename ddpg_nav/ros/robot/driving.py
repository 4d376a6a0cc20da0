"""Connects to a running robot, as a backend. It loads neither torch nor Numba."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np
from rclpy.node import Node

from ddpg_nav.config.limits import VelocityLimits
from ddpg_nav.config.robot import DEFAULT_ROBOT, SHIPPED_ROBOTS, Robot
from ddpg_nav.config.settings import NAV2_DEFAULTS, ROBOT_TRAINING_DEFAULTS, Settings
from ddpg_nav.env.navigation_env import NavigationEnv
from ddpg_nav.env.opening import EnvConfig, EnvFactory, MakeEnv
from ddpg_nav.perception.scan import Scan
from ddpg_nav.policy.drivers import open_driver
from ddpg_nav.policy.loading import default_policy
from ddpg_nav.robot.backend import RobotBackend, TruePeople
from ddpg_nav.robot.doctor.findings import DoctorCommand
from ddpg_nav.robot.goals import GoalQueue
from ddpg_nav.robot.identity import UNKNOWN_ROBOT, lidar_mismatches, narrower_view
from ddpg_nav.ros.cmd_vel import listeners, not_simulated
from ddpg_nav.ros.graph import NAMELESS, Reminder, namespace_of
from ddpg_nav.ros.journal import RosJournal
from ddpg_nav.ros.recorder import require_rosbags
from ddpg_nav.ros.robot import actions, goals, turtlebot4
from ddpg_nav.ros.robot.commander import CommanderServices
from ddpg_nav.ros.robot.link import GuardWatch, RosLink
from ddpg_nav.ros.robot.sensors import Sensors
from ddpg_nav.ros.robot.stand_in_truth import listen_for_truth
from ddpg_nav.ros.rviz import open_rviz, remaps_like
from ddpg_nav.safety.guard import TICK_S, State
from ddpg_nav.util.errors import StoppedError, UserError, require_planning_libraries
from ddpg_nav.util.log import logger
from ddpg_nav.util.processes import background_process

_STILL = np.zeros(2)
_PLANNER_MODULE = "ddpg_nav.planner.global_planner"


class Connection:
    """Listens to a robot's topics. Nothing can move the robot until `driving` is entered."""

    def __init__(self, node: Node, settings: Settings) -> None:
        self._node, self.sensors, self._watch = node, Sensors(node), GuardWatch(node)
        self.goal_queue = GoalQueue(settings.drive, settings.seed)
        self._prefix = goals.DRY_RUN_PREFIX if settings.dry_run else ""
        self._frames, self._people = goals.GoalFrames(self.sensors), TruePeople()
        listen_for_truth(node, self._frames, self._people)
        if not settings.nav2:
            goals.listen_for_goals(node, self._frames, self.goal_queue, self._prefix)
        actions.serve(node, self._frames, self.goal_queue, self._prefix, inside_nav2=settings.nav2)

    def with_policy(self, settings: Settings) -> Settings:
        """Wait for the robot, and return settings that name its policy or its profile."""
        stored = None
        if settings.robot and not settings.policy:
            settings = settings.changed({"policy": default_policy(settings.robot)})
        if settings.policy:
            stored = open_driver(settings.policy[0], settings.parts.observation)
            if (robot := stored.adopt(settings)[1]).lidar.is_cloud:  # No scan will come.
                self.sensors.use_profile(robot)
        self.sensors.wait_for_robot(lambda: False)
        found = self.sensors.recognised()
        if stored is None:
            return settings.changed({"policy": self.sensors.robot_name()})
        if (name := stored.trained_for) is None:
            return settings.changed({"robot": settings.robot or self.sensors.robot_name()})
        # Training takes the default robot unasked, so such a policy does not say which this is.
        if name == DEFAULT_ROBOT and not (found or settings.robot or settings.policy == [name]):
            raise UserError(UNKNOWN_ROBOT)
        if found and name in SHIPPED_ROBOTS and found[0] != name:
            mismatch = f"the policy is for a {name}, but going by {found[1]} this is a {found[0]}"
            if not settings.robot:
                raise UserError(f"Not driving: {mismatch}. If that is wrong, add --robot {name}.")
            logger.warning(f"{mismatch}.")
        return settings

    @contextmanager
    def driving(
        self, settings: Settings, robot: Robot, bag: Path, should_stop: Callable[[], bool]
    ) -> Iterator[NavigationEnv]:
        """Start the guard, wait until all is ready, and yield the robot's environment."""
        node, sensors, namespace = self._node, self.sensors, namespace_of(self._node)
        static_map = None
        if settings.nav2:  # It loads SciPy, which must not hold up a running robot.
            from ddpg_nav.ros.robot.keep_out import KeepOutMasks
        if settings.plans_on_map:
            from ddpg_nav.env.maps import load_map

            static_map = load_map(settings, robot)
        sensors.use_profile(robot)
        _check_lidars(sensors.wait_for_robot(should_stop), settings, robot)
        with ExitStack() as stack:
            planning = None
            if static_map or settings.drive.keep_costmap:
                planning = stack.enter_context(background_process(_PLANNER_MODULE))
            if settings.record:
                stack.enter_context(sensors.recording(bag))
            if settings.rviz:
                remaps = remaps_like(node, self._prefix + goals.TOPIC)
                open_rviz(stack, namespace, os.environ, remaps, "-f", sensors.odom_frame or "odom")
            link = RosLink(node, sensors, self._watch, settings, robot)
            stack.callback(self._answer_last_goal)
            stack.enter_context(closing(link))
            journal = RosJournal(
                node, namespace, sensors.odom_frame, settings, robot, sensors.on_message
            )
            self._wait_until_ready(link, should_stop, attach=settings.attach)
            self._announce(settings, robot)
            if not settings.nav2:
                CommanderServices(node, self._frames, self._prefix)  # Its timer keeps it alive.
            backend = RobotBackend(
                link,
                self.goal_queue,
                settings,
                robot,
                should_stop,
                static_map,
                self._frames.map_origin,
                self._people,
            )
            if settings.nav2:
                KeepOutMasks(node, backend, robot)  # Its timer keeps it alive.
            top_mps = VelocityLimits.of(robot, settings.action).linear_mps
            actions.listen_for_speed_limits(node, backend, top_mps)
            env = NavigationEnv(backend, settings, robot, journal, planning=planning)
            gc.freeze()  # Going through all that is loaded would hold up a command for 0.1 s.
            yield env

    def _wait_until_ready(
        self, link: RosLink, should_stop: Callable[[], bool], *, attach: bool
    ) -> None:
        reminder = Reminder()
        while True:
            if should_stop():
                raise StoppedError
            link.send(_STILL, link.now_s() + TICK_S)
            state, reason, _ = link.verdict()
            unheard = self._watch.status is None and state == State.HELD and "guard" in reason
            nameless = any(base.node_name == NAMELESS for base in listeners(self._node))
            reason_to_wait = (
                self.sensors.clock.trouble()
                or link.monitor.trouble(link.now_s())
                or ((unheard or state == State.WAITING) and reason)
                or (attach and nameless and "a base has yet to tell its name")
            )
            if not reason_to_wait:
                break
            reminder.tell(f"Not ready: {reason_to_wait}.")

    def _announce(self, settings: Settings, robot: Robot) -> None:
        """Say what was found, and where to send a goal."""
        if robot.name == "turtlebot4":
            for finding in turtlebot4.check_set_up(self._node, settings, DoctorCommand()):
                logger.warning(f"On this TurtleBot 4, {finding.text}. {finding.fix}")
        if settings.attach:
            unknown = not_simulated(self._node)
            if unknown:
                logger.info(
                    f"Found what may be a robot ({', '.join(unknown)}). To drive it, use real."
                )
            else:
                logger.info("Found a simulator." if listeners(self._node) else "Found no base yet.")
        if settings.dry_run:
            logger.info("Dry run: nothing is sent.")
            if not settings.nav2 and (others := goals.other_goal_listeners(self._node)):
                logger.warning(
                    f"{', '.join(others)} listens on {self._node.resolve_topic_name(goals.TOPIC)}, "
                    "and a goal there may move the robot. Use only the dry run's own topic."
                )
        elif settings.drive.guard == "none":
            logger.warning("There is no guard.")
        logger.info("Ready." if settings.trials else f"Ready. {self._how_to_send(settings)}")

    def _how_to_send(self, settings: Settings) -> str:
        topic, action, follow_path = (
            self._node.resolve_topic_name(self._prefix + name)
            for name in (goals.TOPIC, goals.ACTION, actions.NAV2_FOLLOW_PATH)
        )
        if settings.nav2:
            return f"Send Nav2 a goal. Its behaviour tree must send the path to {follow_path}."
        other_way = f"or {action}" if actions.available() else f"({action} needs nav2_msgs)"
        return f"Send a goal on {topic} {other_way}."

    def _answer_last_goal(self) -> None:
        """An action's client must not be left waiting."""
        self.goal_queue.suspend("ddpg_nav is stopping")
        goal, self.goal_queue.current = self.goal_queue.current, None
        if goal:
            goal.on_end(False, "ddpg_nav is stopping")
        for _ in range(20):
            self._node.executor.spin_once(0.005)


def _check_lidars(scans: list[Scan], settings: Settings, robot: Robot) -> None:
    layout = settings.observation
    for index, (scan, lidar) in enumerate(zip(scans, robot.lidars, strict=True)):
        if narrower := narrower_view(scan, lidar):  # What it cannot see would pass for free.
            raise UserError(
                f"Not driving on this profile: {robot.about_lidar(index, narrower)}. "
                "Write one with `ddpg-nav doctor --out my.yaml`, and train with --robot my.yaml."
            )
        for mismatch in lidar_mismatches(scan, lidar, layout.max_range_m, layout.sectors):
            text = f"this is not the lidar that the policy was trained on: {mismatch}."
            logger.warning(robot.about_lidar(index, text))


def _check_settings(settings: Settings) -> None:
    """Find mistakes before any wait for the robot."""
    if settings.mode == "train" and (settings.drive.guard == "none" or settings.dry_run):
        raise UserError("Learning on a robot needs the guard on, and cannot be a dry run.")
    if settings.nav2:
        _check_nav2(settings)
    if len(settings.policy) > 1:
        raise UserError("A robot drives one policy at a time. Give --policy once.")
    if settings.video or settings.replay >= 0:
        raise UserError("For a video of a robot's run, record it and use `ddpg-nav bag --video`.")
    if settings.record:
        require_rosbags()
    if settings.plans_on_map or settings.drive.keep_costmap:
        require_planning_libraries()
    if settings.plans_on_map:
        from ddpg_nav.env.maps import check_map

        check_map(settings)
    if settings.drive.guard == "none" and settings.guard.deadman_button >= 0:
        raise UserError("The dead man's switch is the guard's. Drop drive.guard=none.")


def _check_nav2(settings: Settings) -> None:
    drive = settings.drive
    if settings.mode == "train" or settings.attach:
        raise UserError("nav2 goes with eval and real, in a simulator too.")
    if settings.map or settings.trials or drive.waypoints or drive.random_goal_m:
        raise UserError(
            "Inside Nav2, the goals and paths are Nav2's. "
            "Drop map, trials, drive.waypoints and drive.random_goal_m."
        )
    actions.require_nav2_msgs("nav2")


def robot_factory(node: Node, settings: Settings) -> EnvFactory:
    """Return the backend of the robot on the node's topics. It starts to listen at once."""
    training = settings.mode == "train"
    _check_settings(settings)
    if settings.attach:
        logger.info(
            "It drives to the goals that you send. For episodes, name the running world's file."
        )
    connection = Connection(node, settings)

    def complete(settings: Settings) -> Settings:
        if training:
            # With no map there is no path to measure progress along.
            needed = {"reward.progress_along": "line"}
            settings = settings.changed(ROBOT_TRAINING_DEFAULTS | settings.given() | needed)
        if settings.nav2:
            settings = settings.changed(NAV2_DEFAULTS | settings.given())
        return connection.with_policy(settings)

    @contextmanager
    def open_robot(config: EnvConfig) -> Iterator[MakeEnv]:
        settings = config.settings.for_training() if training else config.settings
        if training and not settings.drive.random_goal_m:
            logger.info(
                "It learns from the goals that you send. drive.random_goal_m lets it draw its own."
            )
        with connection.driving(settings, config.robot, config.bag, config.should_stop) as env:
            yield lambda split, count, seed: env

    return EnvFactory("robot", "auto", open_robot, real_time=True, complete=complete)
