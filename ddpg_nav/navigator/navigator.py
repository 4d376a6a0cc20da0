"""The navigator: the one way from readings and a goal to a command.

Training, every simulator, the robot's node, `load_policy` and bag replay all drive through it.
"""

from functools import partial

import numpy as np

from ddpg_nav.config.limits import VelocityLimits, speed_capped
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.navigator.action import ramped, says_to_stand, to_commands
from ddpg_nav.navigator.approach import Approach, Situation, approach_m
from ddpg_nav.navigator.backing import Backing
from ddpg_nav.navigator.brake import Brake
from ddpg_nav.navigator.creeping import Creeping
from ddpg_nav.navigator.goals import Feedback, Goals, Lead, Status
from ddpg_nav.navigator.look_ahead import LookAhead, Scene
from ddpg_nav.navigator.observation import BOUND, ObservationBuilder, observation_size
from ddpg_nav.navigator.own_observation import View, own_observation
from ddpg_nav.navigator.progress import Progress
from ddpg_nav.navigator.routes import Routes
from ddpg_nav.perception.perception import Percept, Perception
from ddpg_nav.perception.range_image import BINS, points_in
from ddpg_nav.perception.scan import SensorReadings
from ddpg_nav.perception.track_report import seen_from
from ddpg_nav.perception.tracker import MOST_TRACKS
from ddpg_nav.planner.lattice import LatticePlanner
from ddpg_nav.planner.planner import Planner
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import pose_in, to_local, to_xy
from ddpg_nav.util.kernels import NUMPY_KERNELS, Kernels

# A robot forgets its surroundings if its pose moves this much farther than it can have driven.
_JUMP_M = 0.5
# Two steps that are more than this many periods apart have had a pause between them.
_PAUSE_PERIODS = 2.5
# A robot may follow a command this much later than a period and its profile's lag allow for.
_LATE_S = 0.3
# A robot keeps to this speed for its first few scans, which cannot tell a post from speckle.
_SETTING_OFF_MPS = 0.31


class Navigator:
    """Drives a batch of robots to their goals. A real robot is a batch of one.

    A step has two calls, with the actor between them:

        observations = navigator.observe(readings, goals)  # Perception, the path, the planner.
        commands = navigator.command(actor(observations))  # Look-ahead, arrival, stop check.

    `status` then tells of each robot whether it is driving, has arrived or is stuck. Call `reset`
    for each new goal. Every array has a row for each robot.
    """

    # These three are what the last `observe` went by. The readings show any keep-out zones.
    readings: SensorReadings
    goals: Goals
    elapsed_s: float

    def __init__(
        self, robot: Robot, settings: Settings, count: int = 1, kernels: Kernels = NUMPY_KERNELS
    ) -> None:
        seeing, period_s = settings.observation, settings.action.period_s
        self.robot, self.settings, self.count = robot, settings, count
        self.limits = VelocityLimits.of(robot, settings.action)
        self.perception = Perception(seeing, robot, count, kernels, period_s)
        self.routes = Routes(robot, count, seeing.max_range_m, period_s)
        self.planner: Planner | None = None
        # A robot that can turn wherever it drives needs no plan for its heading.
        if seeing.memory and seeing.footprint and not robot.is_like_a_turtlebot:
            ground = self.perception.seen_ground
            self.planner = LatticePlanner(robot, seeing.max_range_m, count, kernels, ground)
        elif seeing.memory:
            self.planner = Planner(robot, seeing.max_range_m, count, kernels)
        self._builder = ObservationBuilder(seeing, robot, count)
        self._own = own_observation(settings.parts.observation)
        self._progress = Progress(count, period_s)
        self._approaches: dict[int, Approach] = {}  # By robot, for those that are near their goals.
        self._approach_m = approach_m(robot, self.limits, period_s)
        self._backing = Backing(robot, count, period_s)
        self._creeping = Creeping(robot, count, period_s)
        recovers = settings.stops_at_goal and settings.drive.creep
        self._may_creep = recovers and seeing.memory and robot.is_like_a_turtlebot
        self._brake = Brake(robot, count, period_s, kernels)
        self._look_ahead = LookAhead(robot, self.limits, count, period_s)
        self._still = np.full((count, BINS), np.inf, np.float32)  # The last `Percept`'s.
        self._scans = np.zeros(count, int)  # Taken in since each one's last reset or jump.

        self.bearings_rad = self.perception.pooling.bearings_rad  # Of the sectors.
        self.size = observation_size(seeing)
        if self._own:
            self.size = self._own.size_for(self.bearings_rad, self.size)
        self.status = np.zeros(count, int)
        self.left_m = np.zeros(count)  # To the goal, which on a path is along that.
        self.steps = np.zeros(count, int)  # Observations since each one got its goal.
        self.awaits_action = np.zeros(count, bool)  # It has been observed since the last command.
        self.leads: dict[int, Lead] = {}  # By robot, for those that are on a path.
        self.subgoals = np.zeros((count, 2))  # With no planner, these are the goals.
        self._aims = np.zeros(count, complex)  # The same as x + iy, in each robot's own frame.
        self.previous_action = np.zeros((count, 2), np.float32)
        self.commands = np.zeros((count, 2))  # The last ones, in m/s and rad/s.
        self.braked_mps = np.zeros(count)  # How much of the body's motion the stop check cut.
        self.speed_limits_mps = np.full(count, self.limits.linear_mps)  # Lower near a slow zone.
        # These six are as in the last `Percept`.
        self.poses = np.zeros((count, 3))
        self.velocities = np.zeros((count, 2))
        self.surroundings = np.full((count, BINS), np.inf, np.float32)
        self.sectors_m = np.zeros((count, seeing.sectors), np.float32)
        self.tracks = np.zeros((count, MOST_TRACKS, 5))
        self._heeded = np.zeros_like(self.tracks)
        self.people = seen_from(self.poses, self._heeded)  # Whom each robot must mind.

    def reset(self, robots: Array | None = None) -> None:
        """Make the robots of these indices, or all, ready for a new goal after any wait."""
        robots = np.arange(self.count) if robots is None else robots
        self._scans[robots] = 0
        self._drop_goals(robots)

    def _drop_goals(self, robots: Array) -> None:
        self.steps[robots] = self.previous_action[robots] = 0
        self.status[robots] = Status.DRIVING
        self._backing.reset(robots)
        self._creeping.reset(robots)
        self._look_ahead.reset(robots)
        self._progress.reset(robots)
        self.routes.reset(robots)
        for index in robots.tolist():
            self._approaches.pop(index, None)

    def forget(self, robots: Array) -> None:
        """Drop what these robots know of their surroundings, which otherwise outlasts a goal."""
        self.perception.forget(robots)
        self.routes.forget(robots)

    def observe(
        self,
        readings: SensorReadings,
        goals: Goals,
        robots: Array | None = None,
        elapsed_s: float = 0.0,
    ) -> Array:
        """Take in one step, and return observations for the robots of these indices, or for all.

        `readings` and `goals` are of the whole batch. `elapsed_s` is the time since the last step,
        and matters only if that is much more than a period.
        """
        robots = np.arange(self.count) if robots is None else robots
        if (static_map := goals.static_map) and goals.map_origins is not None:
            on_map = pose_in(goals.map_origins, readings.pose)
            reach_m = self.settings.observation.max_range_m
            readings = static_map.with_keep_out(readings, on_map, self.robot.lidar, reach_m)
        self.readings, self.goals, self.elapsed_s = readings, goals, elapsed_s
        if len(robots) < self.count:
            readings = readings.of(robots)

        if goals.is_new.any():
            self._drop_goals(robots[goals.is_new[robots]])
        pause_s = elapsed_s if elapsed_s > _PAUSE_PERIODS * self.settings.action.period_s else 0.0
        percept = self._perceive(readings, robots, pause_s)
        leads = self._with_speed_limits(self.routes.leads(goals, percept, robots))
        self.leads = {index: each for index, each in self.leads.items() if index not in robots}
        self.leads |= leads
        waypoints = self._plan(percept, leads, robots)
        self._check_progress(leads, robots)
        observations = self._observations(percept, waypoints, robots, pause_s)
        self.steps[robots] += 1
        self._scans[robots] += 1
        self.awaits_action[robots] = True
        return observations

    def command(self, actions: Array) -> Array:
        """Turn actions (robots, 2), from -1 to 1, into commands (robots, 2), in m/s and rad/s."""
        self.previous_action[:] = actions = np.clip(actions, -1, 1)
        commands = to_commands(self.limits, actions)
        creeps = self._creeping.is_on & self.awaits_action & ~says_to_stand(commands)
        for index in np.flatnonzero(creeps).tolist():
            commands[index] = self.limits.bound(self._creep(index))
        if self.settings.looks_ahead and len(robots := np.flatnonzero(self.awaits_action)):
            commands[robots] = self._look_ahead(self._scene(commands[robots], robots), robots)
        # Neither the final approach nor a recovery looks out for obstacles by itself.
        is_checked = self.settings.action.brake | self._backing.is_recent | creeps
        for index, approach in self._approaches.items():
            by_actor = speed_capped(commands[index], approach.top_mps)
            commands[index] = by_actor if approach.command is None else approach.command
            is_within = self.left_m[index] < self.goals.arrival_m  # No actor has trained there.
            is_checked[index] |= is_within or approach.command is not None
        for index in np.flatnonzero(self._backing.is_on).tolist():
            check = partial(self._checked, robots=index)
            away = self._backing.command(self.surroundings[index], check)
            commands[index] = self.limits.bound(away)

        commands = self._limited(commands)
        self.braked_mps = np.zeros(self.count)
        if len(robots := np.flatnonzero(is_checked & self.awaits_action)):
            slowed = self._checked(commands[robots], robots)
            self.braked_mps[robots] = self._brake.footprint.speed_mps(commands[robots] - slowed)
            commands[robots] = slowed
            commands = self._limited(commands)
        self.commands = commands
        self._brake.note_sent(commands)
        self.awaits_action[:] = False
        return commands.copy()

    @property
    def feedback(self) -> Feedback:
        """What whoever sent the goals should know, as the last commands are driven."""
        return Feedback(self.left_m, self._brake.turns_unseen)

    def tracks_of(self, index: int) -> Array:
        """Return the rows of `tracks` that one robot uses, with shape (n, 5)."""
        return self.tracks[index, self.tracks[index, :, 4] > 0]

    def _perceive(self, readings: SensorReadings, robots: Array, pause_s: float) -> Percept:
        # Between two goals it may have been carried, and at any time the odometry may jump.
        driving_s = max(pause_s, _PAUSE_PERIODS * self.settings.action.period_s)
        driven_m = self.robot.max_linear_mps * driving_s * (self._scans[robots] > 0)
        moved_m = np.hypot(*(readings.pose - self.poses[robots])[:, :2].T)
        if len(jumped := robots[moved_m > driven_m + _JUMP_M]):
            self.forget(jumped)
            self._scans[jumped] = 0
        scans, is_held_up = self._scans[robots], self._progress.held_up_s[robots] > 0
        percept = self.perception.update(readings, robots, scans, is_held_up, pause_s)
        self.poses[robots], self.velocities[robots] = percept.pose, percept.velocity
        self.surroundings[robots], self.sectors_m[robots] = percept.surroundings, percept.sectors_m
        self.tracks[robots], self._still[robots] = percept.tracks, percept.range_image
        self._heeded[robots] = percept.heeded
        self.people = seen_from(self.poses, self._heeded)
        # A new goal may come while the robot is moving, and in a pause it may have stopped.
        if (restarts := (scans == 0) | bool(pause_s)).any():
            self.commands[robots[restarts]] = self.limits.bound(percept.velocity[restarts])
            self._brake.restart(robots[restarts], self.commands[robots[restarts]])
        return percept

    def _with_speed_limits(self, leads: dict[int, Lead]) -> dict[int, Lead]:
        """Set `speed_limits_mps`. The leads carry them too, so that a replay needs no mask."""
        goals, top_mps = self.goals, self.limits.linear_mps
        late_s = self.settings.action.period_s + self.robot.response.lag_s + _LATE_S
        for index, lead in leads.items():
            if goals.static_map and goals.map_origins is not None:
                on_map = to_local(goals.map_origins[index], self.poses[index])
                limit_mps = goals.static_map.speed_limit_mps(on_map, self.robot, late_s)
                leads[index] = lead._replace(speed_limit_mps=min(limit_mps, top_mps))
            self.speed_limits_mps[index] = leads[index].speed_limit_mps or top_mps
        return leads

    def _plan(self, percept: Percept, leads: dict[int, Lead], robots: Array) -> Array | None:
        """Set the sub-goals, and return the lattice planner's waypoints if that is the planner."""
        targets = self.goals.poses.copy()
        for index, lead in leads.items():
            if lead.point:
                targets[index] = *lead.point, np.nan
            if self.planner and lead.has_jumped:
                self.planner.drop_plans(index)
        places = targets[robots, :2]
        first = (self.steps[robots] == 0) | (self._scans[robots] == 0)
        waypoints = None
        if self.planner:
            unblocked = [index for index, lead in leads.items() if not lead.is_blocked]
            self.planner.keep_to_paths(unblocked)
        if isinstance(self.planner, LatticePlanner):
            headings = np.where(self.goals.docks[robots], targets[robots, 2], np.nan)
            waypoints = self.planner.waypoints(percept, places, headings, robots, first)
            places = waypoints[:, -1, :2]
        elif self.planner:
            places = self.planner.subgoals(percept, places, robots, first)
        self.subgoals[robots] = places
        self._aims[robots] = to_local(percept.pose, places) @ (1, 1j)
        return waypoints

    def _observations(
        self, percept: Percept, waypoints: Array | None, robots: Array, pause_s: float
    ) -> Array:
        subgoals = to_xy(self._aims[robots])
        previous_action = self.previous_action[robots]
        first = (self._scans[robots] == 0) | bool(pause_s)
        ours = self._builder.build(percept, subgoals, waypoints, previous_action, robots, first)
        if not self._own:
            return ours
        view = View(
            default=ours,
            sectors_m=percept.sectors_m,
            bearings_rad=self.bearings_rad,
            goal=subgoals,
            velocity=percept.velocity,
            previous_action=previous_action,
        )
        return self._own(view).clip(-BOUND, BOUND)

    def _check_progress(self, leads: dict[int, Lead], robots: Array) -> None:
        """Set `left_m` and `status`, and begin or end the final approach and the recoveries."""
        goals, progress = self.goals, self._progress
        self.left_m[robots] = np.hypot(*(goals.poses - self.poses)[robots, :2].T)
        for index, lead in leads.items():
            self.left_m[index] = max(self.left_m[index], lead.left_m)
            if lead.took_detour:  # The new way may lead back over old ground.
                progress.reset(np.array([index]))
        is_near = self.left_m < goals.tolerances[:, 0] + self._approach_m
        is_near &= goals.stops | self.settings.stops_at_goal
        errors = np.column_stack([self.left_m, np.full(self.count, np.inf)])
        for index, approach in self._approaches.items():
            errors[index, 1] = approach.turn_left_rad
        progress.update(robots, self.poses[robots], self.velocities[robots], errors[robots])
        is_stuck = progress.stalled_s[robots] > self.settings.drive.patience_s
        self.status[robots] = np.where(is_stuck, int(Status.STUCK), int(Status.DRIVING))

        self._approaches = {
            index: each for index, each in self._approaches.items() if is_near[index]
        }
        for index in robots[is_near[robots]].tolist():
            self._approach(index)
        if self.settings.stops_at_goal:
            self._back_away(robots)
        if self._may_creep:
            stalled_s, yaws_rad = progress.stalled_s[robots], self.poses[robots, 2]
            around = self._aims[robots], self.surroundings[robots], self.people[robots]
            self._creeping.update(robots, stalled_s, yaws_rad, *around)

    def _approach(self, index: int) -> None:
        settings, progress = self.settings, self._progress
        if index not in self._approaches:
            self._approaches[index] = Approach(self.robot, self.limits, settings)
        lead = self.leads.get(index)
        self._approaches[index].update(
            Situation(
                self.poses[index],
                self.velocities[index],
                self.commands[index],
                points_in(self.surroundings[index]),
                self.goals.poses[index],
                self.goals.tolerances[index],
                self.goals.docks[index],
                self.goals.stops[index],
                lead.left_m if lead else 0.0,
                progress.stalled_s[index],
                progress.standing_s[index],
            )
        )
        if self._approaches[index].has_arrived:
            self.status[index] = Status.ARRIVED
            progress.reset(np.array([index]))  # Waiting here is no stall, should the goal move.

    def _back_away(self, robots: Array) -> None:
        may_stand = np.zeros(self.count, bool)
        may_stand[[index for index, each in self._approaches.items() if each.may_stand]] = True
        standing_s, first = self._progress.standing_s, self.steps[robots] == 0
        around = self.surroundings[robots]
        self._backing.update(robots, around, standing_s[robots], first, may_stand[robots])
        standing_s[self._backing.is_on] = 0  # Afterwards, the actor gets a whole try again.

    def _creep(self, index: int) -> Array:
        motion = self.poses[index, 2], self.commands[index, 1]
        return self._creeping.command(index, self.surroundings[index], self._aims[index], *motion)

    def _scene(self, proposals: Array, robots: Array) -> Scene:
        aims = self._aims[robots]
        way = self.poses[robots, 2], aims, np.maximum(self.left_m[robots], np.abs(aims))
        is_held_up = self._progress.held_up_s[robots] > 0
        around = is_held_up, self._still[robots], self.people[robots]
        return Scene(proposals, self.commands[robots], *way, *around)

    def _checked(self, commands: Array, robots: Array | int) -> Array:
        """Return the commands as the stop check leaves them. Each is for the robot of its row."""
        robots = np.broadcast_to(robots, len(commands))
        motion = self.poses[robots], self.velocities[robots]
        around = self.surroundings[robots], self.people[robots]
        ground = self.perception.seen_ground
        return self.limits.bound(self._brake(commands, robots, *motion, *around, ground))

    def _limited(self, commands: Array) -> Array:
        """Slow the commands along their arcs to any speed limits, and then ramp them."""
        may_miss_a_post = self.settings.action.brake & ~self.perception.speckle.is_ready
        top_mps = np.where(may_miss_a_post, _SETTING_OFF_MPS, np.inf)
        commands = speed_capped(commands, np.minimum(top_mps, self.speed_limits_mps)[:, None])
        if not self.settings.action.ramp:
            return commands
        return ramped(self.robot, self.commands, commands, self.settings.action.period_s)
