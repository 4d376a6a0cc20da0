"""The guard's rules: what may be sent to the base, and why. Time is passed in."""

import math
from collections import deque
from enum import Enum
from typing import NamedTuple

import numpy as np

from ddpg_nav.config.limits import VelocityLimits, speed_capped
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import ActionSettings, Settings
from ddpg_nav.perception.pooling import Pooling
from ddpg_nav.perception.seen_ground import SeenGround
from ddpg_nav.planner.stop_check import StopCheck
from ddpg_nav.safety.consistency import CheckedMonitor
from ddpg_nav.safety.nav2_chain import Nav2Chain
from ddpg_nav.util.arrays import Array

TICK_S = 0.05
REQUEST_TIMEOUT_S = 0.3  # With one tick, this keeps the promise of zero within 0.5 s.
_ZEROS_FOR_S = 1.0  # Then it falls silent, and leaves the base to others.
_YIELD_FOR_S = 1.0
_RECOVERY_GAP_S = 0.3  # Nav2's recoveries send ten commands a second.
_JOYSTICK_TIMEOUT_S = 0.4
_IN_FLIGHT_S = 0.3  # Commands this recent may not yet show in the odometry.
_USUAL_RESPONSE_S = 0.3  # `guard.lookahead_s` covers this much of a base's delay and response time.
_DOUBT_LOOKAHEAD_S = 0.7  # Added while a disagreement is not yet a fault.
_DISAGREEMENT_HOLD_S = 1.0  # At least, and until the policy has asked for zero.
_IN_CHARGE_S = 3.0  # This long after its last request to move, the base may obey others.
_CLEAR_SHARE = 0.95  # Of the speed asked for. Below this the robot is slowed,
_BLOCKED_SHARE = 0.1  # and below this it is blocked.
# A way out needs this much room. It is more than the brake asks, so that the two never disagree.
_WAY_OUT_MARGIN_M = 0.08
_ONLY = np.zeros(1, int)  # The guard's robot, in a batch of one.


class State(str, Enum):
    """What the guard is doing, as `guard/state` names it."""

    IDLE = "idle"
    CLEAR = "clear"
    SLOWED = "slowed"
    BLOCKED = "blocked"
    WAITING = "waiting"  # For something that may come back soon.
    HELD = "held"  # By the dead man's switch or by Nav2, for as long as they like.
    DISAGREEMENT = "disagreement"  # Between commands, odometry and scans. The goal is dropped.
    TAKEN_OVER = "taken over"
    EMERGENCY = "emergency stop"


class Verdict(NamedTuple):
    """The guard's state, its reason in words, and the command in m/s and rad/s to send."""

    state: State
    reason: str = ""
    command: Array | None = None  # None: send nothing.


class Guard:
    """Decides what reaches the base, from the policy's requests and the sensors."""

    def __init__(self, robot: Robot, settings: Settings) -> None:
        self.monitor = CheckedMonitor(robot, settings.guard)
        self.emergency = False
        self._settings = settings
        self._limits = VelocityLimits.of(robot, ActionSettings(reverse=True))
        self._stop_check = StopCheck(robot)
        response = robot.response
        self._dead_band = response.dead_band
        slowness_s = max(response.delay_s + response.time_constant_s - _USUAL_RESPONSE_S, 0)
        self._lookahead_s = settings.guard.lookahead_s + slowness_s
        self._ground = None if robot.sees_all_round else SeenGround(robot, 1)
        self._pooling = Pooling(robot)
        self._resets = self.monitor.odometry.resets
        self._nav2 = Nav2Chain() if settings.nav2 else None
        self._recovery_s = -math.inf
        self._request = np.zeros(2)
        self._sent: deque[tuple[float, Array]] = deque(maxlen=50)
        self._request_s = self._pressed_s = self._other_s = self._takeover_s = -math.inf
        self._moved_s: float | None = None
        self._asked_to_move_s = -math.inf
        self._disagreed_s: float | None = None

    def on_request(self, command: Array, now_s: float) -> None:
        """Take in the command, in m/s and rad/s, that the policy wants."""
        self._request, self._request_s = command, now_s
        if command.any():
            self._asked_to_move_s = now_s

    def on_joystick(self, buttons: list[int], now_s: float) -> None:
        """Take in the buttons of a `joy` message, for the dead man's switch."""
        button = self._settings.guard.deadman_button
        self._pressed_s = now_s if 0 <= button < len(buttons) and buttons[button] else -math.inf

    def on_other_command(self, command: Array, now_s: float) -> None:
        """Take in a command that another node has published where the guard does."""
        if self._nav2:
            self._nav2.on_input(command, now_s)
            self._recovery_s = now_s
            return
        self._other_s = now_s
        if command.any():
            self._takeover_s = now_s

    def on_base_command(self, command: Array, now_s: float) -> None:
        """Inside Nav2, take in a command that has reached the base, whoever sent it."""
        assert self._nav2 is not None
        if not self._nav2.on_output(command, now_s):
            self._takeover_s = now_s

    def switch_is_released(self, now_s: float) -> bool:
        """Tell whether there is a dead man's switch, and nobody holds it."""
        has_switch = self._settings.guard.deadman_button >= 0
        return has_switch and now_s - self._pressed_s > _JOYSTICK_TIMEOUT_S

    def brake_as(self, robot: Robot) -> None:
        """Allow for this profile's braking from now on, in place of the robot's own."""
        self._stop_check = StopCheck(robot)

    def decide(self, now_s: float) -> Verdict:
        """Return the verdict for this tick. Call it at least once every `TICK_S`."""
        if self._moved_s is None:  # An earlier crash may have left the base moving.
            self._moved_s = now_s
        if self._ground and not self.monitor.trouble(now_s):
            self._update_ground(self._ground)
        state, reason, command = self._judge(now_s)
        # Nav2's smoother repeats our last command, so there a person who takes over needs our zero.
        yields = self._in_recovery(now_s) if self._nav2 else state == State.TAKEN_OVER
        if yields and state != State.EMERGENCY:
            self._moved_s = -math.inf  # A zero from us would fight whoever has the base.
        elif (command is not None and command.any()) or state == State.EMERGENCY:
            self._moved_s = now_s
        command = np.zeros(2) if command is None else command
        self._sent.append((now_s, command))
        in_charge = self._asked_to_move_s > max(now_s - _IN_CHARGE_S, self._other_s + _YIELD_FOR_S)
        at_base: Array | None = command
        if self._nav2:
            self._nav2.on_input(command, now_s)
            at_base = self._nav2.output(now_s)
        for check in self.monitor.checks:
            check.on_command(at_base if in_charge else None, now_s)
        return Verdict(state, reason, command if now_s - self._moved_s <= _ZEROS_FOR_S else None)

    def _in_recovery(self, now_s: float) -> bool:
        return now_s - self._recovery_s < _RECOVERY_GAP_S

    def _judge(self, now_s: float) -> Verdict:
        if self.emergency:
            return Verdict(State.EMERGENCY, "the emergency stop is latched")
        if now_s - self._takeover_s < _YIELD_FOR_S:
            return Verdict(State.TAKEN_OVER, "teleoperation has the base")
        if now_s - self._other_s < _YIELD_FOR_S:
            return Verdict(State.WAITING, "another node is sending zero on cmd_vel")
        if disagreement := self._disagreement(now_s):
            return Verdict(State.DISAGREEMENT, disagreement)
        if trouble := self.monitor.trouble(now_s):
            return Verdict(State.WAITING, trouble)
        if self._in_recovery(now_s):
            return Verdict(State.HELD, "Nav2 is sending commands of its own")
        if self.switch_is_released(now_s):
            return Verdict(State.HELD, "the dead man's switch is not pressed")
        if now_s - self._request_s > REQUEST_TIMEOUT_S:
            return Verdict(State.IDLE, "no commands from the policy")
        if not np.isfinite(self._request).all():
            return Verdict(State.BLOCKED, "the policy's command is not finite")
        wanted = speed_capped(self._limits.bound(self._request), self._settings.max_speed)
        if not wanted.any():
            return Verdict(State.IDLE)

        speed_mps = self._stop_check.footprint.speed_mps
        command = self._checked(wanted, now_s, self._ground)
        if (share := speed_mps(command) / speed_mps(wanted)) > _CLEAR_SHARE:
            return Verdict(State.CLEAR, "", command)
        state = State.SLOWED if share > _BLOCKED_SHARE else State.BLOCKED
        if self._ground:
            if_all_were_seen = self._checked(wanted, now_s, None)
            if speed_mps(command) < _CLEAR_SHARE * speed_mps(if_all_were_seen):
                return Verdict(state, "it has not seen the ground beside or behind it", command)
        reason = "an obstacle is near" if state == State.SLOWED else "an obstacle is in the way"
        return Verdict(state, reason, command)

    def _checked(self, command: Array, now_s: float, ground: SeenGround | None) -> Array:
        """Return what the stop check leaves of a command, by the guard's own sensor readings."""
        pose, obstacles, checks = self.monitor.pose, self.monitor.obstacles, self.monitor.checks
        doubt_s = _DOUBT_LOOKAHEAD_S if any(check.in_doubt for check in checks) else 0.0
        extra_s = max(doubt_s, *(check.possible_lateness_s for check in checks))
        returns = obstacles.points(pose)[None] @ (1, 1j)
        commands, unseen = obstacles.allows(command, pose)[None], returns[:, :0]
        if ground:
            creeps = ground.has_no_way_out(_ONLY, pose[None], returns, _WAY_OUT_MARGIN_M)
            commands, unseen = ground.restrict(commands, _ONLY, pose[None], creeps)
        (safe,) = self._stop_check(
            commands,
            self.monitor.odometry.velocity[None],
            self._in_flight(now_s)[None],
            returns,
            unseen,
            obstacles.margin_m(pose, self._settings.guard.margin_m),
            self._lookahead_s + extra_s,
        )
        # A base that ignores one of the two parts would leave the arc that was checked.
        followed = safe * (np.abs(safe) >= self._dead_band)
        return self._checked(followed, now_s, ground) if safe.all() and not followed.all() else safe

    def _update_ground(self, ground: SeenGround) -> None:
        monitor, poses = self.monitor, self.monitor.pose[None]
        if monitor.odometry.resets != self._resets:
            self._resets = monitor.odometry.resets
            ground.forget(_ONLY)
        if ground.wants_scan(_ONLY, poses)[0]:
            ground.add(_ONLY, self._pooling.images(monitor.readings().scan), poses)

    def _disagreement(self, now_s: float) -> str | None:
        """Say what disagrees, until the policy has had time to hear of it and has given up."""
        disagreement = self.monitor.disagreement()
        if disagreement is None:
            self._disagreed_s = None
            return None
        if self._ground:  # The robot may have been carried.
            self._ground.forget(_ONLY)
        if self._disagreed_s is None:
            self._disagreed_s = now_s
        gave_up = not self._request.any() or self._request_s < now_s - self._settings.drive.gap_s
        if now_s - self._disagreed_s > _DISAGREEMENT_HOLD_S and gave_up:
            for check in self.monitor.checks:
                check.reset()
            return None
        return disagreement

    def _in_flight(self, now_s: float) -> Array:
        """Return the metres and radians of the commands that may not yet show in the odometry."""
        travel, until_s = np.zeros(2), now_s
        for sent_s, command in reversed(self._sent):
            travel += command * (until_s - max(sent_s, now_s - _IN_FLIGHT_S))
            until_s = sent_s
            if sent_s <= now_s - _IN_FLIGHT_S:
                break
        return travel
