"""Robot profiles: footprint, limits, response and lidars."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from pydantic import Field, field_validator, model_validator

from ddpg_nav.config.files import Section, read_yaml, validate, write_yaml
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.files import shipped

DEFAULT_ROBOT = "burger"
SHIPPED_ROBOTS = ("burger", "waffle_pi", "turtlebot4", "courier", "jackal")
LIDAR_KEYS = ("lidar", "lidar_2", "lidar_3", "lidar_4")
SCAN_TOPICS = ("scan", "scan_2", "scan_3", "scan_4")  # Of those lidars.
CLOUD_TOPICS = ("points", "points_2", "points_3", "points_4")  # Of those that send clouds.
PROFILE_VERSION = 3  # Of the file format.
LARGEST_ANGLE_RAD = 6.4  # A full turn, rounded up. A larger angle was meant in degrees.
_STANDS_OUT_M = 0.05  # A lidar may stand this far out from the body, as one on a bracket does.
_ROUNDING_M2 = 1e-9  # A smaller cross product means that three corners lie in line.
_SLOW_WALK_MPS = 0.6
_USUAL_SPAN_M = 0.65  # The generated worlds are laid out for bodies up to this far across.
_ROUND_WITHIN_M = 0.11  # A body that reaches no farther than this beyond its sides is nearly round.
_WIDEST_MASK_M = 0.25  # In radius. The robot is blind to whatever is in a mask.


class Lidar(Section):
    """A lidar or a depth camera, and its pose in the base frame."""

    x_m: float = 0.0
    y_m: float = 0.0
    z_m: float = Field(gt=0, description="Height of the beams above the floor.")
    yaw_rad: float = 0.0
    beams: int = Field(ge=4, le=10_000)
    angle_min_rad: float = 0.0  # Where the view begins, counter-clockwise as seen from above.
    field_of_view_deg: float = Field(default=360.0, gt=0, le=360)
    range_min_m: float = Field(ge=0)
    range_max_m: float = Field(gt=0)
    blind_m: float = Field(
        default=0.0, ge=0, description="Widest blind zone of any lidar it ships with."
    )
    upside_down: bool = False  # It counts only where TF does not place the lidar.
    # The x, y and radius of each disc in which the lidar sees the robot's own parts.
    mask_m: list[float] = Field(default=[], max_length=300)
    # A sensor with several rows of beams sends a PointCloud2. The rest of the keys are for those.
    layers: int = Field(default=1, ge=1, le=10_000)
    lowest_deg: float = Field(default=0.0, gt=-90, lt=90)  # The elevations of its outermost rows.
    highest_deg: float = Field(default=0.0, gt=-90, lt=90)
    pitch_rad: float = Field(default=0.0, ge=-1.5, le=1.5)  # Downwards, as in a URDF.

    @field_validator("mask_m")
    @classmethod
    def _holds_discs(cls, mask_m: list[float]) -> list[float]:
        if len(mask_m) % 3 or not all(0 < radius <= _WIDEST_MASK_M for radius in mask_m[2::3]):
            raise ValueError(f"give x, y and a radius of up to {_WIDEST_MASK_M} m for each disc")
        return mask_m

    @model_validator(mode="after")
    def _has_a_range(self) -> "Lidar":
        if self.widest_blind_m >= self.range_max_m:
            raise ValueError("range_min_m and blind_m must be less than range_max_m")
        return self

    @model_validator(mode="after")
    def _has_layers_if_tilted(self) -> "Lidar":
        if self.is_cloud and self.lowest_deg >= self.highest_deg:
            raise ValueError("with several layers, give a lowest_deg and a greater highest_deg")
        if not self.is_cloud and (self.lowest_deg or self.highest_deg or self.pitch_rad):
            raise ValueError("lowest_deg, highest_deg and pitch_rad need layers, of 2 or more")
        return self

    @property
    def is_cloud(self) -> bool:
        """Whether it sends point clouds, and not scans."""
        return self.layers > 1

    @property
    def is_camera(self) -> bool:
        """Whether it sends clouds of less than half a turn, as a depth camera does."""
        return self.is_cloud and self.field_of_view_deg < 180

    @property
    def middle_rad(self) -> float:
        """The bearing of the middle of its view, from the robot's heading."""
        return self.yaw_rad + self.angle_min_rad + math.radians(self.field_of_view_deg) / 2

    @property
    def mount(self) -> tuple[float, float, float]:
        """Its pose in the base frame: x and y in metres, and yaw in radians."""
        return self.x_m, self.y_m, self.yaw_rad

    @property
    def widest_blind_m(self) -> float:
        """The range below which a return may be missing."""
        return max(self.blind_m, self.range_min_m)

    @property
    def angle_increment_rad(self) -> float:
        """The angle between neighbouring beams."""
        gaps = self.beams if self.field_of_view_deg == 360 else self.beams - 1
        return math.radians(self.field_of_view_deg) / gaps

    @property
    def mirrored_angle_min_rad(self) -> float:
        """Where the same view begins as seen from below, as an upside-down lidar's scans say."""
        if self.field_of_view_deg == 360:
            return self.angle_min_rad
        return -self.angle_min_rad - math.radians(self.field_of_view_deg)

    def faces(self, directions: Array) -> Array:
        """Tell which directions, as x + iy along the robot's axes, lie in its field of view."""
        if self.field_of_view_deg == 360:
            return np.ones(np.shape(directions), bool)
        half_rad = math.radians(self.field_of_view_deg) / 2
        middle_rad = self.middle_rad
        along = directions.real * math.cos(middle_rad) + directions.imag * math.sin(middle_rad)
        return along >= np.abs(directions) * math.cos(half_rad)

    def sees(self, points: Array, margin_m: float) -> Array:
        """Tell which points, as x + iy in metres, are in view and this far from the blind zone."""
        from_lidar = points - complex(self.x_m, self.y_m)
        return (np.abs(from_lidar) >= self.widest_blind_m + margin_m) & self.faces(from_lidar)


class BaseFrame(Section):
    """A TF frame on the robot, and its place from the middle of the axle. Its x points ahead."""

    name: str = Field(min_length=1)
    x_m: float = Field(default=0.0, ge=-10, le=10)
    y_m: float = Field(default=0.0, ge=-10, le=10)
    tracked_by_odometry: bool = False  # As by a lidar or a camera. Wheels track the axle.


class Response(Section):
    """How the base follows a command. Randomisation varies it around these values."""

    delay_s: float = Field(default=0.0, ge=0, le=1)
    time_constant_s: float = Field(default=0.0, ge=0, le=5)
    linear_gain: float = Field(default=1.0, gt=0, le=2)
    angular_gain: float = Field(default=1.0, gt=0, le=2)
    dead_band_mps: float = Field(default=0.0, ge=0, le=1)  # The base ignores slower commands.
    dead_band_radps: float = Field(default=0.0, ge=0, le=2)

    @property
    def lag_s(self) -> float:
        """How far the wheels run behind the commands, by the delay and the time constant."""
        return self.delay_s + self.time_constant_s

    @property
    def dead_band(self) -> Array:
        """The m/s and rad/s below which the base ignores a command."""
        return np.array([self.dead_band_mps, self.dead_band_radps])


class Robot(Section):
    """A differential-drive robot. Its body is `footprint_m`, grown by `radius_m`."""

    name: str
    footprint_m: list[float] = Field(default=[0.0, 0.0], max_length=128)
    radius_m: float = Field(default=0.0, ge=0, le=5)
    height_m: float = Field(gt=0)
    mass_kg: float = Field(gt=0)
    wheel_radius_m: float = Field(gt=0)
    wheel_separation_m: float = Field(gt=0)
    max_linear_mps: float = Field(gt=0, le=20)
    max_reverse_mps: float = Field(ge=0, le=20)
    max_angular_radps: float = Field(gt=0, le=20)
    max_wheel_mps: float = Field(gt=0)
    linear_accel_mps2: float = Field(gt=0)
    angular_accel_radps2: float = Field(gt=0)
    # The hardest braking. With 0 it brakes as it accelerates, and in reverse as it does forwards.
    linear_decel_mps2: float = Field(default=0.0, ge=0)
    reverse_decel_mps2: float = Field(default=0.0, ge=0)
    angular_decel_radps2: float = Field(default=0.0, ge=0)
    response: Response = Response()
    base_frame: BaseFrame | None = None  # With none, the odometry's child frame is at the axle.
    lidar: Lidar
    lidar_2: Lidar | None = None
    lidar_3: Lidar | None = None
    lidar_4: Lidar | None = None

    @model_validator(mode="after")
    def _skips_no_lidar(self) -> "Robot":
        for key in LIDAR_KEYS[: len(self.lidars)]:
            if getattr(self, key) is None:
                raise ValueError(f"{key} is missing. Number the lidars without a gap")
        return self

    @model_validator(mode="after")
    def _has_a_body(self) -> "Robot":
        if self.footprint_m == [0.0, 0.0] and self.radius_m > 0:
            return self
        if len(self.footprint_m) < 6 or len(self.footprint_m) % 2:
            raise ValueError("give radius_m, or footprint_m as x, y of three corners or more")
        corners = self.corners
        edges = np.roll(corners, -1, axis=0) - corners
        to_corner = corners[None] - corners[:, None]
        left = edges[:, :1] * to_corner[..., 1] - edges[:, 1:] * to_corner[..., 0]
        # `left[edge, corner]` is positive where the corner lies to the left of the edge.
        is_concave = left.min() < -_ROUNDING_M2
        is_degenerate = left.max(axis=1).min() < _ROUNDING_M2
        if is_concave or is_degenerate:
            raise ValueError("footprint_m must list each corner of a convex shape once, in order")
        return self

    def contradictions(self) -> Iterator[str]:
        """Yield each way in which its values cannot all be true of one robot.

        It is no validator, because a policy or a run that was stored with such a robot must open.
        """
        y_m = self.corners[:, 1]
        side_m = min(y_m.max(), -y_m.min()) + self.radius_m
        if self.wheel_separation_m / 2 > side_m + min(_STANDS_OUT_M, side_m / 4):
            yield f"wheel_separation_m = {self.wheel_separation_m:g} puts a wheel outside the body"
        if self._beyond_body_m(0, 0) > _STANDS_OUT_M:
            yield "footprint_m does not hold (0, 0), which is the middle of the axle"
        if self.wheel_radius_m > max(self.height_m, self.span_m):
            yield f"wheel_radius_m is {self.wheel_radius_m:g}, which is larger than the body"
        if self.response.dead_band_mps >= min(self.max_linear_mps, self.max_wheel_mps):
            yield "response.dead_band_mps is as high as its top speed, so it could never drive"
        if self.response.dead_band_radps >= self.max_angular_radps:
            yield "response.dead_band_radps is as high as max_angular_radps, so it could never turn"
        for key, lidar in zip(LIDAR_KEYS, self.lidars, strict=False):
            if (beyond_m := self._beyond_body_m(lidar.x_m, lidar.y_m)) > _STANDS_OUT_M:
                yield f"{key}.x_m and {key}.y_m put the lidar {beyond_m:.2f} m outside the body"
            if lidar.z_m > self.height_m + _STANDS_OUT_M:
                yield f"{key}.z_m is {lidar.z_m:g}, which is above height_m"
            if lidar.range_max_m < -beyond_m:
                yield f"{key}.range_max_m is {lidar.range_max_m:g}, which ends inside the body"
            if max(abs(lidar.yaw_rad), abs(lidar.angle_min_rad)) > LARGEST_ANGLE_RAD:
                yield f"{key}.yaw_rad or {key}.angle_min_rad is beyond a full turn. Give radians"
            if lidar.field_of_view_deg < LARGEST_ANGLE_RAD:
                yield f"{key}.field_of_view_deg is only {lidar.field_of_view_deg:g}. Give degrees"

    def _beyond_body_m(self, x_m: float, y_m: float) -> float:
        """Return how far a point is outside the body, which is negative inside it."""
        angles_rad = np.radians(np.arange(360))
        # A convex body is as far from a point as it falls short of it in the worst direction.
        short_m = ((x_m, y_m) - self.corners) @ [np.cos(angles_rad), np.sin(angles_rad)]
        return float(short_m.min(axis=0).max() - self.radius_m)

    @property
    def corners(self) -> Array:
        """The footprint's corners in metres, (corners, 2), counter-clockwise. A disc has one."""
        corners = np.reshape(self.footprint_m, (-1, 2))
        x, y = corners.T
        clockwise = np.sum(x * np.roll(y, -1) - y * np.roll(x, -1)) < 0
        return corners[::-1].copy() if clockwise else corners

    @property
    def lidars(self) -> list[Lidar]:
        """Every lidar, in the order of `LIDAR_KEYS`."""
        return [lidar for key in LIDAR_KEYS if (lidar := getattr(self, key))]

    @property
    def scan_topics(self) -> tuple[str, ...]:
        """The topic of each lidar, before any remapping."""
        kinds = [CLOUD_TOPICS if lidar.is_cloud else SCAN_TOPICS for lidar in self.lidars]
        return tuple(topics[index] for index, topics in enumerate(kinds))

    @property
    def has_clouds(self) -> bool:
        """Whether some sensor sees above and below the first lidar's plane."""
        return any(lidar.is_cloud for lidar in self.lidars)

    def with_lidars(self, lidars: Sequence[Lidar]) -> "Robot":
        """Return the same robot with these lidars in place of its own."""
        given = dict(zip(LIDAR_KEYS, lidars, strict=False))
        return self.model_copy(update=dict.fromkeys(LIDAR_KEYS) | given)

    def per_lidar(self) -> list["Robot"]:
        """Return the robot once for each lidar, with only that one."""
        return [self.with_lidars([lidar]) for lidar in self.lidars]

    def about_lidar(self, index: int, text: str) -> str:
        """Return a message about one lidar, which begins with its name if there are several."""
        return f"{LIDAR_KEYS[index]} on {self.scan_topics[index]}: {text}" if self.lidar_2 else text

    @property
    def sees_all_round(self) -> bool:
        """Whether some lidar faces in each direction."""
        if len(self.lidars) == 1:
            return self.lidar.field_of_view_deg == 360
        # They lie between whole degrees, where two views that only just meet have their edges.
        directions = np.exp(1j * np.radians(np.arange(360) + 0.5))
        return bool(np.any([lidar.faces(directions) for lidar in self.lidars], axis=0).all())

    def braking(self, velocities: Array) -> Array:
        """Return the hardest braking, in m/s² and rad/s², from velocities of shape (..., 2)."""
        forwards = self.linear_decel_mps2 or self.linear_accel_mps2
        backwards = self.reverse_decel_mps2 or forwards
        turning = self.angular_decel_radps2 or self.angular_accel_radps2
        return np.where(np.less(velocities, 0), (backwards, turning), (forwards, turning))

    def stopping_s(self, velocities: Array) -> Array:
        """Return the time that it takes to brake to rest from velocities of shape (..., 2)."""
        return np.max(np.abs(velocities) / self.braking(velocities), axis=-1)

    @property
    def keeps_pace_with_people(self) -> bool:
        """Whether it is fast enough to dodge a walker who ignores it."""
        return self.max_linear_mps > _SLOW_WALK_MPS

    @property
    def half_width_m(self) -> float:
        """How far the body reaches to either side of the base frame."""
        return float(np.abs(self.corners[:, 1]).max() + self.radius_m)

    @property
    def enclosing_radius_m(self) -> float:
        """The radius of the circle around the base frame that holds the whole body."""
        return float(np.hypot(*self.corners.T).max() + self.radius_m)

    @property
    def nose_m(self) -> float:
        """How far the body reaches ahead of the base frame."""
        return float(self.corners[:, 0].max() + self.radius_m)

    @property
    def tail_m(self) -> float:
        """How far the body reaches behind the base frame."""
        return float(self.radius_m - self.corners[:, 0].min())

    @property
    def span_m(self) -> float:
        """The longest distance across the body."""
        apart = self.corners[:, None] - self.corners
        return float(np.linalg.norm(apart, axis=-1).max() + 2 * self.radius_m)

    @property
    def scale(self) -> float:
        """The factor by which worlds, ranges and grids grow for this body. It is at least 1."""
        return max(self.span_m / _USUAL_SPAN_M, 1.0)

    @property
    def is_compact(self) -> bool:
        """Whether it is small and round enough to be taken for its enclosing disc."""
        return self.scale == 1 and self.enclosing_radius_m - self.half_width_m < _ROUND_WITHIN_M

    @property
    def is_like_a_turtlebot(self) -> bool:
        """Whether it is compact and sees all round, so that it can turn wherever it drives."""
        return self.is_compact and self.sees_all_round


def load_robot(name: str) -> Robot:
    """Load a shipped profile by name, or a profile's YAML file. No name gives the default."""
    name = name or DEFAULT_ROBOT
    path = shipped("config") / f"{name}.yaml" if name in SHIPPED_ROBOTS else Path(name).expanduser()
    if not path.is_file():
        raise UserError(f"No robot '{name}'. Give {', '.join(SHIPPED_ROBOTS)} or a YAML file.")
    robot = read_robot(path)
    if contradiction := next(robot.contradictions(), None):
        raise UserError(f"{path} contradicts itself: {contradiction}.")
    return robot


def read_robot(path: Path) -> Robot:
    """Read a profile's file as it is, as for a stored run, even if it contradicts itself."""
    keys = read_yaml(path, newest=PROFILE_VERSION)
    return validate(Robot, {"name": path.stem} | keys, path)


def save_robot(robot: Robot, path: Path) -> None:
    """Write a profile that `load_robot` reads."""
    write_yaml(path, {"format_version": PROFILE_VERSION} | robot.model_dump(exclude_none=True))
