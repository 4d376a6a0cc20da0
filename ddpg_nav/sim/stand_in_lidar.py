"""The stand-in's lidar: a TurtleBot's real model with its quirks, or the profile's own."""

import math
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ddpg_nav.config.robot import Robot, load_robot
from ddpg_nav.perception.footprint import Footprint
from ddpg_nav.perception.scan import Scan
from ddpg_nav.sim.lidar_faults import add_false_returns, mix_edges
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import wrap

STEP_S = 0.025  # The stand-in and its lidars are stepped this often.

_FINE_BEAMS = 2880
_FARTHEST_M = 99.0
# The perfect lidar of the simulator, from whose beams the stand-in's are picked.
TRUE_LIDAR = {
    "beams": _FINE_BEAMS,
    "range_min_m": 0.0,
    "range_max_m": _FARTHEST_M,
    "angle_min_rad": 0.0,
    "field_of_view_deg": 360.0,
    "layers": 1,
}
_NOISE_M = 0.008  # Or this share of the range, if that is more.
_NOISE_SHARE = 0.01
_OTHER_CLOCK_S = 96 * 86400  # As in a public bag of a TurtleBot 4.
_KEPT_SCANS = 400  # Late scans are drawn from these.
_SEEDS = 2**62
_POST_RADIUS_M = 0.003
_POST_BEARING_RAD = 2.36  # Either side, from the lidar.


class LidarModel(NamedTuple):
    """The rate, the beams and the quirks of one model of lidar. Pairs are ranges of values."""

    rate_hz: tuple[float, float]
    beams: tuple[int, int]
    sees_m: tuple[float, float]
    declares_m: tuple[float, float]
    missing: float  # What it sends for no return.
    dropout: float
    stamp: str  # "capture", "sending", or "other clock".
    angle_min: float = 0.0
    trims_ends: bool = False  # Whether it leaves out the missing returns at both ends.
    span_rad: float = 2 * math.pi  # The beams times the angle between two of them.


LIDARS = {
    "lds01": LidarModel((4.7, 5.1), (360, 360), (0.12, 3.5), (0.12, 3.5), 0.0, 0.06, "capture"),
    "lds02": LidarModel(
        (10, 11.5), (198, 260), (0.16, 8), (0, 100), np.nan, 0.15, "sending", trims_ends=True
    ),
    "rplidar": LidarModel(
        (7, 8), (720, 720), (0.15, 12), (0.15, 12), np.inf, 0.15, "other clock", -3.1241
    ),
}
_STOCK_LIDARS = {"burger": "lds01", "waffle_pi": "lds01", "turtlebot4": "rplidar"}


def _model_of(robot: Robot) -> LidarModel:
    """Return a TurtleBot's real lidar, unless its profile has been given another."""
    lidar = robot.lidar
    if robot.name in _STOCK_LIDARS:
        stock = load_robot(robot.name).lidar
        scan_keys = ("beams", "angle_min_rad", "field_of_view_deg", "range_min_m", "range_max_m")
        if all(getattr(lidar, key) == getattr(stock, key) for key in scan_keys):
            return LIDARS[_STOCK_LIDARS[robot.name]]
    ranges_m = lidar.range_min_m, lidar.range_max_m
    return LidarModel(
        rate_hz=(9.5, 10.5) if robot.max_linear_mps < 1 else (19, 21),
        beams=(lidar.beams, lidar.beams),
        sees_m=ranges_m,
        declares_m=ranges_m,
        missing=np.inf,
        dropout=0.02,
        stamp="capture",
        angle_min=lidar.mirrored_angle_min_rad if lidar.upside_down else lidar.angle_min_rad,
        span_rad=lidar.beams * lidar.angle_increment_rad,
    )


class StandInLidar:
    """Turns the simulator's perfect ranges into what a real lidar would send, and when."""

    def __init__(self, robot: Robot, name: str, delay_s: float, rng: np.random.Generator) -> None:
        """`name` is one of `LIDARS`, or empty for the profile's own. Scans come `delay_s` late."""
        if robot.lidar.is_cloud:  # It makes the scan that a cloud is turned into, which is upright.
            upright = robot.lidar.model_copy(update={"upside_down": False})
            name, robot = "", robot.model_copy(update={"name": "", "lidar": upright})
        self.model = LIDARS[name] if name else _model_of(robot)
        self._robot = robot
        self._rng = rng
        self._delay_s = delay_s
        self._next_s = 0.0  # When it takes its next scan.
        # Each scan goes with the time at which it is due, or was sent.
        self._in_transit: deque[tuple[float, Scan]] = deque()
        self._sent: deque[tuple[float, Scan]] = deque(maxlen=_KEPT_SCANS)

    def step(
        self,
        now_s: float,
        true_ranges: Array,
        turn_radps: float,
        faults: Mapping[str, float],
        off_plane: Callable[[Scan], Array],
    ) -> Scan | None:
        """Take a scan if it is time to, and return the one that it sends now, if any.

        `off_plane` gives what a sensor that sends clouds sees beside its scan.
        """
        if now_s >= self._next_s:
            period_s = 1 / self._rng.uniform(*self.model.rate_hz)
            self._next_s = max(self._next_s, now_s - STEP_S) + period_s
            leads_s = {"capture": 0, "sending": self._delay_s, "other clock": _OTHER_CLOCK_S}
            stamp_s = now_s + leads_s[self.model.stamp] - faults.get("lidar-clock", 0)
            scan = replace(self._measure(true_ranges, turn_radps, faults), stamp=stamp_s)
            if (lidar := self._robot.lidar).is_cloud:
                scan = replace(scan, mount=lidar.mount, off_plane=off_plane(scan))
            self._in_transit.append((now_s + self._delay_s, scan))
        if not self._in_transit or self._in_transit[0][0] > now_s:
            return None
        return self._send(self._in_transit.popleft()[1], now_s, faults)

    def _send(self, scan: Scan, now_s: float, faults: Mapping[str, float]) -> Scan | None:
        """Return what the faults make of a scan that is due."""
        if "silent-scans" in faults:
            return None
        if self._sent and "frozen-scans" in faults:
            return replace(self._sent[-1][1], stamp=scan.stamp)
        self._sent.append((now_s, scan))
        if "late-scans" not in faults:
            return scan
        due_s = now_s - faults["late-scans"]
        if self._sent[0][0] > due_s:
            return None
        # It is measured afresh, since two scans that are really late never repeat each other.
        late = min(self._sent, key=lambda sent: abs(sent[0] - due_s))[1]
        ranges = np.asarray(late.ranges) * self._rng.normal(1, 1e-4, np.size(late.ranges))
        return replace(late, ranges=ranges, stamp=(scan.stamp or 0) - faults["late-scans"])

    def _measure(self, true_ranges: Array, turn_radps: float, faults: Mapping[str, float]) -> Scan:
        """Return a scan, with no stamp, from the ranges of `TRUE_LIDAR`."""
        model, rng = self.model, self._rng
        beams = rng.integers(model.beams[0], model.beams[1] + 1)
        increment = model.span_rad / beams
        angle_min = model.angle_min + model.trims_ends * rng.uniform(0, increment)
        bearings = angle_min + increment * np.arange(beams)
        if "upside-down" in faults or self._robot.lidar.upside_down:
            bearings = -bearings
        looks_at = bearings
        if "skewed-scans" in faults:  # The first beam was taken a whole period before the last.
            looks_at = bearings + turn_radps / model.rate_hz[0] * np.linspace(-1, 0, beams)
        fine = np.rint(looks_at * _FINE_BEAMS / (2 * np.pi)).astype(int)
        ranges = true_ranges[fine % _FINE_BEAMS].clip(max=_FARTHEST_M)
        if "mixed-pixels" in faults:
            mix_edges(ranges, int(rng.integers(_SEEDS)), faults["mixed-pixels"])
        if "speckle" in faults:
            add_false_returns(ranges, int(rng.integers(_SEEDS)), faults["speckle"], *model.sees_m)
        if "posts" in faults:
            self._add_posts(ranges, bearings, increment, faults["posts"])
        ranges = ranges + rng.normal(0, np.maximum(_NOISE_M, _NOISE_SHARE * ranges))

        lost = (ranges < model.sees_m[0]) | (ranges > model.sees_m[1])
        lost |= rng.random(beams) < model.dropout * 0.7
        burst = rng.integers(beams) + np.arange(round(beams * model.dropout * rng.uniform(0, 0.6)))
        lost[burst % beams] = True
        if model.trims_ends:
            ranges[rng.random(beams) < 0.002] = rng.uniform(8, 51)  # False returns.
        ranges[lost] = model.missing
        if model.trims_ends and not lost.all():
            first, last = np.flatnonzero(~lost)[[0, -1]]
            ranges, angle_min = ranges[first : last + 1], angle_min + first * increment
        range_max_m = 0.0 if "no-range-max" in faults else model.declares_m[1]
        return Scan(ranges, angle_min, increment, model.declares_m[0], range_max_m)

    def _add_posts(self, ranges: Array, bearings: Array, increment: float, inside_m: float) -> None:
        """Cut the ranges short at two posts behind. A negative `inside_m` puts them outside."""
        lidar, along_m = self._robot.lidar, np.arange(0.001, 2, 0.001)
        for bearing in (_POST_BEARING_RAD, -_POST_BEARING_RAD):
            ray = np.outer(along_m, (np.cos(bearing), np.sin(bearing))) + lidar.mount[:2]
            range_m = along_m[np.argmax(Footprint(self._robot).gaps(ray) >= -inside_m)]
            off_rad = np.abs(wrap(bearings + lidar.yaw_rad - bearing))
            ranges[off_rad <= max(_POST_RADIUS_M / range_m, increment / 2)] = range_m
