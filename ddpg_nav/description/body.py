"""Takes a profile's height, mass and wheels from a URDF, and finds the profile's frame in it."""

import math
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np

from ddpg_nav.description import wheels
from ddpg_nav.description.controllers import add_wheel_acceleration, read_controllers
from ddpg_nav.description.draft import Draft
from ddpg_nav.description.lidars import lidars_of
from ddpg_nav.description.outline import LARGEST_M
from ddpg_nav.description.urdf import Urdf
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError

_AT_THE_AXLE_M = 0.001
_NOTABLE_M = 0.02  # A smaller difference in a position is not worth a warning.
_NOTABLE_SHARE = 0.15  # Likewise for a wheel's size, which calibration changes a little.


class Body(Urdf):
    """A URDF in the profile's frame, which starts on the floor below the middle of the axle."""

    def __init__(
        self, root: ET.Element, file: Path, controllers: Path | None, namespace: str, draft: Draft
    ) -> None:
        """Add its height, mass, wheels and limits to the draft. It refuses another kind of base."""
        super().__init__(root, file)
        joints = read_controllers(self, controllers, namespace, draft)
        self.is_differential = bool(joints)  # By the word of a plugin or a controller.
        self.wheels = wheels.driven_wheels(self, joints)
        self.wheel_limit_radps = wheels.wheel_limit_radps(self, self.wheels)
        declared = draft.values.get("wheel_radius_m")
        origin = wheels.axle_origin(self, self.wheels, declared.value if declared else 0.0)
        if self.wheels:
            _add_wheels(draft, self.wheels, origin)
        else:
            draft.warn(
                f"The URDF has no driven wheels, so the axle is taken to be at {self.base_link}."
            )
        self.move_origin(origin)
        self.lidars = lidars_of(self)
        add_wheel_acceleration(self, draft)
        if self.mass_kg > 0:
            draft.add("mass_kg", self.mass_kg, "the sum over the URDF's links")
        for shape in self.shapes:
            if (reach_m := np.abs(shape.points).max()) > LARGEST_M:
                raise UserError(
                    f"the shape of {shape.link} reaches {reach_m:.0f} m from the axle. Lengths are "
                    'in metres, so a mesh in millimetres needs scale="0.001 0.001 0.001"'
                )
        if top := max(self.shapes, key=lambda shape: shape.points[:, 2].max(), default=None):
            source = f"the top of the URDF's link {top.link}"
            draft.add("height_m", top.points[:, 2].max(), source, guessed=bool(self.left_out))
        for reason, links in self.left_out.items():
            draft.warn(f"The shape of {', '.join(dict.fromkeys(links))} is left out: {reason}.")


def add_base_frame(draft: Draft, body: Body, odometry_child: str) -> None:
    """Say where the base link is, if a frame that the odometry may name is not at the axle."""
    links = filter(None, map(body.link_of_frame, [body.base_link, odometry_child or "base_link"]))
    offsets_m = {link: math.hypot(*body.poses[link][:2, 3]) for link in links}
    link = max(offsets_m, key=offsets_m.__getitem__)
    if offsets_m[link] < _AT_THE_AXLE_M:
        return
    x_m, y_m = body.poses[body.base_link][:2, 3]
    place = {"name": body.base_link, "x_m": x_m, "y_m": y_m}
    draft.add_section("base_frame", place, "the URDF's base link, from the middle of the axle")
    if offsets_m[link] > _NOTABLE_M:
        draft.warn(
            f"{link} is {offsets_m[link]:.3f} m from the middle of the axle, and base_frame in the "
            "profile allows for that. If the odometry's position goes round a circle while the "
            "robot turns on the spot, as a lidar's or a camera's does, also set "
            "base_frame.tracked_by_odometry to true."
        )


def _add_wheels(draft: Draft, driven: list[wheels.Wheel], origin: Array) -> None:
    links = ", ".join(wheel.link for wheel in driven)
    measured = {
        "wheel_separation_m": wheels.separation_m(driven),
        "wheel_radius_m": driven[0].centre[2] - origin[2],
    }
    for key, length_m in measured.items():
        if length_m <= 0:
            continue
        declared = draft.values.get(key)
        if declared and not math.isclose(declared.value, length_m, rel_tol=_NOTABLE_SHARE):
            draft.warn(
                f"{key} is {declared.value:g} by {declared.source}, but {length_m:.3f} by "
                "the wheels' links. Check which is right."
            )
            if key == "wheel_separation_m" and declared.value > length_m:
                del draft.values[key]  # A skid-steer base declares a wider one, for its slip.
        draft.add(key, length_m, f"the URDF's links {links}")
