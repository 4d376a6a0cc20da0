"""Reads a robot's footprint and limits from a Nav2 parameter file."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ddpg_nav.config.files import read_numbers
from ddpg_nav.config.yaml_text import parse_yaml
from ddpg_nav.description.draft import Draft, UnsupportedBaseError
from ddpg_nav.description.outline import LARGEST_M
from ddpg_nav.description.parameters import ParameterFile, Parameters
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError

# The parameters that give each limit, by a part of the controller plugin's name.
_CONTROLLER_LIMITS = {
    "DWB": {
        "max_linear_mps": ["max_vel_x", "max_speed_xy"],
        "max_reverse_mps": ["min_vel_x"],
        "max_angular_radps": ["max_vel_theta"],
        "linear_accel_mps2": ["acc_lim_x"],
        "linear_decel_mps2": ["decel_lim_x"],
        "angular_accel_radps2": ["acc_lim_theta"],
        "angular_decel_radps2": ["decel_lim_theta"],
    },
    "MPPI": {
        "max_linear_mps": ["vx_max"],
        "max_reverse_mps": ["vx_min"],
        "max_angular_radps": ["wz_max"],
        "linear_accel_mps2": ["ax_max"],
        "linear_decel_mps2": ["ax_min"],
        "angular_accel_radps2": ["az_max"],
    },
    "RegulatedPurePursuit": {
        "max_linear_mps": ["desired_linear_vel", "max_linear_vel"],
        "max_reverse_mps": ["min_linear_vel"],
        "max_angular_radps": ["max_angular_vel", "min_angular_vel"],
        "linear_accel_mps2": ["max_linear_accel"],
        "linear_decel_mps2": ["max_linear_decel"],
        "angular_accel_radps2": ["max_angular_accel"],
        "angular_decel_radps2": ["max_angular_decel"],
    },
    "Graceful": {"max_linear_mps": ["v_linear_max"], "max_angular_radps": ["v_angular_max"]},
}
# The profile's keys for the x and the yaw of each of the velocity smoother's lists.
_SMOOTHER_LIMITS = {
    "max_velocity": ("max_linear_mps", "max_angular_radps"),
    "min_velocity": ("max_reverse_mps", "max_angular_radps"),
    "max_accel": ("linear_accel_mps2", "angular_accel_radps2"),
    "max_decel": ("linear_decel_mps2", "angular_decel_radps2"),
}
_SMOOTHER_DECEL = (2.5, 3.2)  # Its default, in m/s² and rad/s².
# The profile's dead bands, each with DWB's least speed, which only hints at it.
_DEAD_BANDS = {
    "response.dead_band_mps": "min_speed_xy",
    "response.dead_band_radps": "min_speed_theta",
}
_CIRCLE_RAD = np.linspace(0, 2 * np.pi, 128, endpoint=False)


class Nav2Footprint(NamedTuple):
    """A costmap's footprint, or points around its radius, as (n, 2) in metres in `frame`."""

    points: Array
    frame: str
    source: str


class Nav2Params:
    """What a Nav2 parameter file says of the robot."""

    def __init__(self, path: Path, namespace: str) -> None:
        file = ParameterFile(path, namespace)
        self._server, self._smoother = file.of("controller_server"), file.of("velocity_smoother")
        self._costmaps = file.of("local_costmap"), file.of("global_costmap")
        if not any(node.values for node in (self._server, self._smoother, *self._costmaps)):
            raise UserError(
                f"{path} has no ros__parameters for controller_server, velocity_smoother or a "
                "costmap. Give the params_file of your Nav2 launch."
            )
        names = self._server.names("controller_plugins")
        # The default behaviour tree asks for FollowPath. Any others are for docking and the like.
        self._controller = names[0] if names and "FollowPath" not in names else "FollowPath"

    def check_kind(self) -> None:
        """Raise a `UserError` if Nav2 drives the base sideways, or like a car."""
        server, smoother = self._server, self._smoother
        for name in self._named("motion_model"):
            for word, kind in (("omni", "holonomic"), ("ackermann", "car-like")):
                if word in server.text(name).lower():
                    raise UnsupportedBaseError(
                        kind, f"{server.source(name)} is {server.text(name)}"
                    )
        for name in self._named("max_vel_y"):
            if server.number(name):
                raise UnsupportedBaseError("holonomic", f"{server.source(name)} is not zero")
        # MPPI's own files give a sideways speed to every base, so its motion model decides.
        sideways_mps = (smoother.twist("max_velocity") or [0, 0, 0])[1]
        if sideways_mps and not self._named("motion_model"):
            evidence = f"{smoother.source('max_velocity')} has a sideways speed"
            raise UnsupportedBaseError("holonomic", evidence)

    def footprint(self) -> Nav2Footprint | None:
        """Return the footprint of the local costmap, or else that of the global one."""
        for costmap in self._costmaps:
            frame = costmap.text("robot_base_frame") or "base_link"
            if len(corners := _corners(costmap)):
                return Nav2Footprint(corners, frame, costmap.source("footprint"))
            if costmap.text("robot_radius"):
                radius_m, source = (
                    costmap.number("robot_radius") or 0,
                    costmap.source("robot_radius"),
                )
                if not 0 < radius_m <= LARGEST_M:
                    raise UserError(f"{source} must be more than 0, and up to {LARGEST_M:g} m.")
                circle = radius_m * np.column_stack([np.cos(_CIRCLE_RAD), np.sin(_CIRCLE_RAD)])
                return Nav2Footprint(circle, frame, source)
        return None

    def add_limits(self, draft: Draft) -> None:
        """Lower the base's own limits, which the draft has by now, to those that Nav2 keeps to.

        Nav2 may ask for more than a base can do, so a limit that only Nav2 gives is a guess.
        """
        nav2 = Draft()
        self._add_controller(nav2)
        self._add_smoother(nav2)
        if braking := nav2.values.get("linear_decel_mps2"):  # Nav2 has one for both directions.
            nav2.values["reverse_decel_mps2"] = braking
        for key, (value, source, _) in nav2.values.items():
            guessed = not draft.is_known(key)
            draft.limit(
                key, value, source + guessed * ", which the base may not reach", guessed=guessed
            )
        self._add_dead_bands(draft)

    def _add_controller(self, draft: Draft) -> None:
        tables = [limits for word, limits in _CONTROLLER_LIMITS.items() if self._runs(word)]
        for key, parameters in (row for limits in tables for row in limits.items()):
            for name in self._named(*parameters):
                value = self._server.number(name) or 0
                # Nav2's recoveries back up, even where its controller only drives forwards.
                if value < 0 or key != "max_reverse_mps":
                    draft.limit(key, value, self._server.source(name))
        if "max_angular_radps" not in draft.values:
            for name in self._named("rotate_to_heading_angular_vel"):
                draft.limit(
                    "max_angular_radps", self._server.number(name), self._server.source(name)
                )

    def _add_smoother(self, draft: Draft) -> None:
        smoother = self._smoother
        for name, keys in _SMOOTHER_LIMITS.items():
            for key, value in zip(keys, (smoother.twist(name) or [])[::2], strict=False):
                draft.limit(key, value, smoother.source(name))
        if smoother.values.keys() & _SMOOTHER_LIMITS and "max_decel" not in smoother.values:
            for key, value in zip(_SMOOTHER_LIMITS["max_decel"], _SMOOTHER_DECEL, strict=True):
                draft.limit(key, value, "velocity_smoother's default max_decel")

    def _add_dead_bands(self, draft: Draft) -> None:
        critics = self._named("VelocityDeadbandCritic.deadband_velocities")
        lists = [(self._smoother, "deadband_velocity"), *((self._server, name) for name in critics)]
        for node, name in lists:
            for key, value in zip(_DEAD_BANDS, (node.twist(name) or [])[::2], strict=False):
                if value:
                    draft.add(key, abs(value), node.source(name))
        for key, parameter in _DEAD_BANDS.items():
            for name in self._named(parameter):
                if (value := self._server.number(name) or 0) > 0 and self._runs("DWB"):
                    draft.guess(key, value, self._server.source(name))

    def _named(self, *parameters: str) -> list[str]:
        """Return in full the controller's parameters that are set, also behind a rotation shim."""
        groups = (self._controller, f"{self._controller}.primary_controller")
        names = [f"{group}.{parameter}" for group in groups for parameter in parameters]
        return [name for name in names if name in self._server.values]

    def _runs(self, controller: str) -> bool:
        """Tell whether a controller's parameters count. A file often keeps an earlier one's."""
        plugins = " ".join(map(self._server.text, self._named("plugin", "primary_controller")))
        # Other controllers mostly borrow the names of these.
        return controller in plugins or not any(word in plugins for word in _CONTROLLER_LIMITS)


def _corners(costmap: Parameters) -> Array:
    """Nav2 takes the footprint as text that holds a list, and an empty list for none."""
    value = costmap.values.get("footprint") or []
    try:
        listed = parse_yaml(value.encode()) if isinstance(value, str) else value
        corners = np.array(read_numbers(listed or []), float)
    except (ValueError, TypeError):
        corners = np.array([np.nan])
    is_polygon = corners.shape[1:] == (2,) and len(corners) > 2
    if corners.size and not (is_polygon and (np.abs(corners) <= LARGEST_M).all()):
        raise UserError(
            f"{costmap.source('footprint')} must list three corners or more, in metres, "
            'as in "[[0.3, 0.2], [0.3, -0.2], [-0.3, 0.0]]".'
        )
    return corners
