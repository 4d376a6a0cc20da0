"""Reads a robot's footprint and limits from a Nav2 parameter file."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ddpg_nav.config.files import read_numbers
from ddpg_nav.config.yaml_text import parse_yaml
from ddpg_nav.description.draft import Draft, UnsupportedBaseError
from ddpg_nav.description.outline import LARGEST_M
from ddpg_nav.description.parameters import Parameter, ParameterFile
from ddpg_nav.description.urdf import Urdf
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.worlds.formats.sdf_poses import transformed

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
_SMOOTHER_DECEL = Parameter([-2.5, 0, -3.2], "velocity_smoother's default max_decel")
# The profile's dead bands, each with DWB's least speed, which only hints at it.
_DEAD_BANDS = {
    "response.dead_band_mps": "min_speed_xy",
    "response.dead_band_radps": "min_speed_theta",
}
_CIRCLE_RAD = np.linspace(0, 2 * np.pi, 128, endpoint=False)


class Nav2Footprint(NamedTuple):
    """A costmap's footprint, or points around its radius, as (n, 2) in the profile's frame."""

    points: Array
    frame: str  # In which Nav2 has it.
    source: str


class Nav2Params:
    """What a Nav2 parameter file says of the robot."""

    def __init__(self, path: Path, namespace: str) -> None:
        file = ParameterFile(path, namespace)
        server, self._smoother = file.of("controller_server"), file.of("velocity_smoother")
        self._costmaps = file.of("local_costmap"), file.of("global_costmap")
        if not any((server, self._smoother, *self._costmaps)):
            raise UserError(
                f"{path} has no ros__parameters for controller_server, velocity_smoother or a "
                "costmap. Give the params_file of your Nav2 launch."
            )
        names = server["controller_plugins"].names
        # The default behaviour tree asks for FollowPath. Any others are for docking and the like.
        controller = names[0] if names and "FollowPath" not in names else "FollowPath"
        self._server, self._groups = server, (controller, f"{controller}.primary_controller")
        # A file often keeps an earlier controller's parameters. Unknown ones borrow these names.
        plugins = str([each.value for each in self._named("plugin", "primary_controller")])
        self._kinds = [kind for kind in _CONTROLLER_LIMITS if kind in plugins]
        self._kinds = self._kinds or list(_CONTROLLER_LIMITS)

    def check_kind(self) -> None:
        """Raise a `UserError` if Nav2 drives the base sideways, or like a car."""
        for model, source in self._named("motion_model"):
            for word, kind in (("omni", "holonomic"), ("ackermann", "car-like")):
                if word in str(model).lower():
                    raise UnsupportedBaseError(kind, f"{source} is {model}")
        for sideways in self._named("max_vel_y"):
            if sideways.number:
                raise UnsupportedBaseError("holonomic", f"{sideways.source} is not zero")
        # MPPI's own files give a sideways speed to every base, so its motion model decides.
        speeds = self._smoother["max_velocity"]
        if speeds.twist[1] and not self._named("motion_model"):
            raise UnsupportedBaseError("holonomic", f"{speeds.source} has a sideways speed")

    def footprint(self, urdf: Urdf | None) -> Nav2Footprint | None:
        """Return the footprint of the local costmap, or else that of the global one."""
        for costmap in self._costmaps:
            given = costmap["footprint"]
            points = _corners(given)
            if not len(points) and (given := costmap["robot_radius"]).value:
                if not 0 < (radius_m := given.number or 0) <= LARGEST_M:
                    raise UserError(
                        f"{given.source} must be more than 0, and up to {LARGEST_M:g} m."
                    )
                points = radius_m * np.column_stack([np.cos(_CIRCLE_RAD), np.sin(_CIRCLE_RAD)])
            if len(points):
                frame = str(costmap["robot_base_frame"].value or "base_link")
                pose = urdf.pose_of_frame(frame) if urdf else np.eye(4)
                points = transformed(np.pad(points, ((0, 0), (0, 1))), pose)[:, :2]
                return Nav2Footprint(points, frame, given.source)
        return None

    def add_limits(self, draft: Draft) -> None:
        """Lower the base's own limits, which the draft has by now, to those that Nav2 keeps to.

        Nav2 may ask for more than a base can do, so a limit that only Nav2 gives is a guess.
        """
        nav2 = Draft()
        for key, names in (row for kind in self._kinds for row in _CONTROLLER_LIMITS[kind].items()):
            for each in self._named(*names):
                # Nav2's recoveries back up, even where its controller only drives forwards.
                if key != "max_reverse_mps" or (each.number or 0) < 0:
                    nav2.limit(key, each.number, each.source)
        if "max_angular_radps" not in nav2.values:
            for each in self._named("rotate_to_heading_angular_vel"):
                nav2.limit("max_angular_radps", each.number, each.source)
        smoother = dict(self._smoother)
        if smoother.keys() & _SMOOTHER_LIMITS:
            smoother.setdefault("max_decel", _SMOOTHER_DECEL)
        for name in filter(smoother.get, _SMOOTHER_LIMITS):
            for key, value in zip(_SMOOTHER_LIMITS[name], smoother[name].twist[::2], strict=True):
                nav2.limit(key, value, smoother[name].source)
        if braking := nav2.values.get("linear_decel_mps2"):  # Nav2 has one for both directions.
            nav2.values["reverse_decel_mps2"] = braking
        for key, (value, source, _) in nav2.values.items():
            guessed = key not in draft.values or draft.values[key].guessed
            doubt = ", which the base may not reach" if guessed else ""
            draft.limit(key, value, source + doubt, guessed=guessed)
        self._add_dead_bands(draft)

    def _add_dead_bands(self, draft: Draft) -> None:
        critics = self._named("VelocityDeadbandCritic.deadband_velocities")
        for each in (self._smoother["deadband_velocity"], *critics):
            for key, value in zip(_DEAD_BANDS, each.twist[::2], strict=True):
                if value:
                    draft.add(key, abs(value), each.source)
        for key, name in _DEAD_BANDS.items():
            for each in self._named(name):
                if (each.number or 0) > 0 and "DWB" in self._kinds:
                    draft.guess(key, each.number, each.source)

    def _named(self, *names: str) -> list[Parameter]:
        """Return those of the controller's parameters that are set, also behind a rotation shim."""
        keys = [f"{group}.{name}" for group in self._groups for name in names]
        return [self._server[key] for key in keys if key in self._server]


def _corners(footprint: Parameter) -> Array:
    """Nav2 takes the footprint as text that holds a list, and an empty list for none."""
    value = footprint.value
    try:
        listed = parse_yaml(value.encode()) if isinstance(value, str) else value
        corners = np.array(read_numbers(listed or []), float)
    except (ValueError, TypeError):
        corners = np.array([np.nan])
    is_polygon = corners.shape[1:] == (2,) and len(corners) > 2
    if corners.size and not (is_polygon and (np.abs(corners) <= LARGEST_M).all()):
        raise UserError(
            f"{footprint.source} must list three corners or more, in metres, "
            'as in "[[0.3, 0.2], [0.3, -0.2], [-0.3, 0.0]]".'
        )
    return corners
