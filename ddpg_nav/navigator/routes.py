"""The stage that leads a robot along a path: one that it is given, or one that it plans."""

from typing import TYPE_CHECKING

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.navigator.goals import Goals, Lead
from ddpg_nav.perception.perception import Percept
from ddpg_nav.planner.path_follower import DETOUR_M, STEP_M, PathFollower
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import require_planning_libraries
from ddpg_nav.util.frames import from_local, pose_in, to_local

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from ddpg_nav.planner.global_planner import GlobalPlanner
    from ddpg_nav.planner.static_map import StaticMap


class Routes:
    """Keeps each robot's place on its path. A robot with no path heads straight for its goal."""

    def __init__(self, robot: Robot, count: int, max_range_m: float, period_s: float) -> None:
        self.keeps_costmap = False
        self._robot, self._max_range_m, self._period_s = robot, max_range_m, period_s
        self._followers: dict[int, PathFollower] = {}  # Of the paths that were given, by robot.
        self._planners: list[GlobalPlanner] = []
        self._origins = np.zeros((count, 3))  # Of the map, in each robot's odometry frame.
        self._left_m = np.full(count, np.inf)

    def plan_on(
        self,
        static_map: "StaticMap | None",
        *,
        keep_costmap: bool,
        executor: "Executor | None" = None,
    ) -> None:
        """Plan each whole way from now on, if there is a map or what was seen is to be kept.

        A real robot cannot wait for a plan as a simulated one does, so it gives an `executor`.
        """
        self.keeps_costmap = keep_costmap
        self._planners = []
        if static_map or keep_costmap:
            require_planning_libraries()
            from ddpg_nav.planner.global_planner import GlobalPlanner

            arguments = self._robot, self._max_range_m, self._period_s, static_map, executor
            self._planners = [GlobalPlanner(*arguments) for _ in self._origins]

    def reset(self, robots: Array) -> None:
        """Make the robots of these indices ready for a new goal."""
        self._left_m[robots] = np.inf
        for index in robots.tolist():
            self._followers.pop(index, None)
            if self._planners:
                self._planners[index].reset()
        if not self.keeps_costmap:
            self.forget(robots)

    def forget(self, robots: Array) -> None:
        """Drop the obstacles that these robots have seen."""
        for index in robots.tolist() if self._planners else ():
            self._planners[index].forget()

    def plan(self, index: int) -> Array:
        """Return what is left of one robot's path or plan, as (n, 2) in the odometry frame."""
        if index in self._followers:
            return self._followers[index].ahead
        if not self._planners:
            return np.zeros((0, 2))
        return from_local(self._origins[index], self._planners[index].follower.ahead)

    def leads(self, goals: Goals, percept: Percept, robots: Array) -> dict[int, Lead]:
        """Take in one step of the robots of these indices. Return a lead for each with a path."""
        leads = dict(goals.leads)
        if goals.map_origins is not None:
            self._origins = goals.map_origins
        if not (goals.paths or self._planners):
            return leads
        clearing = percept.clearing
        for row, index in enumerate(robots.tolist()):
            pose, image = percept.pose[row], percept.range_image[row]
            if index in goals.paths:
                if index not in self._followers:
                    self._followers[index] = PathFollower(self._robot)
                follower = self._followers[index]
                follower.follow(goals.paths[index])
                leads[index] = self._lead(index, follower, follower.local_goal(pose, image))
                point = follower.close_goal(pose, percept.velocity[row], image)
                if point is not None:
                    leads[index] = leads[index]._replace(point=(float(point[0]), float(point[1])))
            elif self._planners:
                planner, origin = self._planners[index], self._origins[index]
                on_map, goal = pose_in(origin, pose), to_local(origin, goals.poses[index])
                planner.update(on_map, image, clearing[row], goal)
                point = from_local(origin, planner.follower.local_goal(on_map, image))
                leads[index] = self._lead(index, planner.follower, point)
        return leads

    def _lead(self, index: int, follower: PathFollower, point: Array) -> Lead:
        left_m = STEP_M * (len(follower.ahead) - 1)
        took_detour = bool(left_m > self._left_m[index] + DETOUR_M)
        self._left_m[index] = left_m
        flags = bool(follower.is_blocked), follower.has_jumped, took_detour
        if follower.aims_at_end:
            return Lead(None, 0.0, *flags)
        return Lead((float(point[0]), float(point[1])), left_m, *flags)
