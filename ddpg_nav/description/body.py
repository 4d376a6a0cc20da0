"""Takes a profile's height, mass and wheels from a URDF, and finds the profile's frame in it."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ddpg_nav.description.controllers import read_controllers, wheel_limit_radps
from ddpg_nav.description.draft import Draft
from ddpg_nav.description.lidars import UrdfLidar, lidars_of
from ddpg_nav.description.outline import LARGEST_M
from ddpg_nav.description.urdf import Shape, Urdf
from ddpg_nav.description.wheels import Wheel, axle_origin, driven_wheels, separation_m
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError

_AT_THE_AXLE_M = 0.001
_NOTABLE_M = 0.02  # A smaller difference in a position is not worth a warning.
_NOTABLE_SHARE = 0.15  # Likewise for a wheel's size, which calibration changes a little.


@dataclass(frozen=True)
class Body:
    """What a URDF says of a robot, beyond the values of its profile."""

    urdf: Urdf
    origin: Array  # The floor below the middle of the axle, in the frame of the base link.
    wheels: list[Wheel]
    wheel_limit_radps: float  # Of the wheels' joints, or infinity.
    is_differential: bool  # Whether a plugin or a controller says so.
    lidars: list[UrdfLidar]

    @property
    def shapes(self) -> list[Shape]:
        """The URDF's shapes, in the profile's frame."""
        return [shape._replace(points=shape.points - self.origin) for shape in self.urdf.shapes]


def read_body(urdf: Urdf, controllers_file: Path | None, namespace: str, draft: Draft) -> Body:
    """Add a URDF's height, mass, wheels and limits. It refuses another kind of base."""
    controllers = read_controllers(urdf, controllers_file, namespace, draft)
    wheels = driven_wheels(urdf, controllers.wheel_joints)
    declared = draft.values.get("wheel_radius_m")
    origin = axle_origin(urdf, wheels, declared.value if declared else 0.0)
    if wheels:
        _add_wheels(draft, wheels, origin)
    else:
        draft.warnings.append(
            f"The URDF has no driven wheels, so the axle is taken to be at {urdf.base_link}."
        )
    if accel_mps2 := controllers.wheel_accel_mps2:
        source = "the wheel acceleration of the URDF's drive plugin"
        for key in ("linear_accel_mps2", "linear_decel_mps2", "reverse_decel_mps2"):
            draft.limit(key, accel_mps2, source)
        if track := draft.values.get("wheel_separation_m"):
            for key in ("angular_accel_radps2", "angular_decel_radps2"):
                draft.limit(key, 2 * accel_mps2 / track.value, source)
    if urdf.mass_kg > 0:
        draft.add("mass_kg", urdf.mass_kg, "the sum over the URDF's links")
    limit_radps = wheel_limit_radps(urdf, [wheel.joint for wheel in wheels])
    body = Body(urdf, origin, wheels, limit_radps, bool(controllers.wheel_joints), lidars_of(urdf))
    if body.shapes:
        _check_size(body.shapes)
        top = max(body.shapes, key=lambda shape: shape.points[:, 2].max())
        source = f"the top of the URDF's link {top.link}"
        draft.add("height_m", top.points[:, 2].max(), source, guessed=bool(urdf.left_out))
    for reason, links in urdf.left_out.items():
        draft.warnings.append(
            f"The shape of {', '.join(dict.fromkeys(links))} is left out: {reason}."
        )
    return body


def add_base_frame(draft: Draft, body: Body, odometry_child: str) -> None:
    """Say where the base link is, if a frame that the odometry may name is not at the axle."""
    urdf = body.urdf
    frames = [urdf.base_link, odometry_child or "base_link"]
    links = filter(None, map(urdf.link_of_frame, frames))
    offsets_m = {link: math.dist(urdf.poses[link][:2, 3], body.origin[:2]) for link in links}
    link = max(offsets_m, key=offsets_m.__getitem__)
    if offsets_m[link] < _AT_THE_AXLE_M:
        return
    place = {"name": urdf.base_link, "x_m": -body.origin[0], "y_m": -body.origin[1]}
    for key, value in place.items():
        draft.add(f"base_frame.{key}", value, "the URDF's base link, from the middle of the axle")
    if offsets_m[link] > _NOTABLE_M:
        draft.warnings.append(
            f"{link} is {offsets_m[link]:.3f} m from the middle of the axle, and base_frame in the "
            "profile allows for that. If the odometry's position goes round a circle while the "
            "robot turns on the spot, as a lidar's or a camera's does, also set "
            "base_frame.tracked_by_odometry to true."
        )


def _add_wheels(draft: Draft, wheels: list[Wheel], origin: Array) -> None:
    links = ", ".join(wheel.link for wheel in wheels)
    measured = {
        "wheel_separation_m": separation_m(wheels),
        "wheel_radius_m": wheels[0].centre[2] - origin[2],
    }
    for key, length_m in measured.items():
        if length_m <= 0:
            continue
        declared = draft.values.get(key)
        if declared and not math.isclose(declared.value, length_m, rel_tol=_NOTABLE_SHARE):
            draft.warnings.append(
                f"{key} is {declared.value:g} by {declared.source}, but {length_m:.3f} by "
                "the wheels' links. Check which is right."
            )
            if key == "wheel_separation_m" and declared.value > length_m:
                del draft.values[key]  # A skid-steer base declares a wider one, for its slip.
        draft.add(key, length_m, f"the URDF's links {links}")


def _check_size(shapes: list[Shape]) -> None:
    for shape in shapes:
        if (reach_m := np.abs(shape.points).max()) > LARGEST_M:
            raise UserError(
                f"the shape of {shape.link} reaches {reach_m:.0f} m from the axle. Lengths are in "
                'metres, so a mesh in millimetres needs scale="0.001 0.001 0.001"'
            )
