"""Fills in the values that no source gave."""

import math

import numpy as np

from ddpg_nav.description.draft import Draft

_LINEAR_MPS = 0.5
_ANGULAR_RADPS = 1.0
# Both are low, since a guess of the braking follows them.
_LINEAR_ACCEL_MPS2 = 1.0
_ANGULAR_ACCEL_RADPS2 = 2.0
_LIDAR_HEIGHT_M = 0.2
_ABOVE_LIDAR_M = 0.05
_DENSITY_KG_PER_M3 = 300.0  # Of the box around the robot.
_SEPARATION_SHARE = 0.8  # Of the body's width.
_WHEEL_SHARE = 0.2  # A wheel's radius, over the separation.
_SCAN = {
    "beams": 360,
    "angle_min_rad": -math.pi,
    "field_of_view_deg": 360,
    "range_min_m": 0.15,
    "range_max_m": 8.0,
}


def guess_lidar(draft: Draft, key: str) -> None:
    """Add what the lidar with this key still lacks."""
    height = draft.values.get("height_m")
    z_m = min(_LIDAR_HEIGHT_M, height.value) if height else _LIDAR_HEIGHT_M
    draft.guess(f"{key}.z_m", z_m, "a usual height")
    place = dict.fromkeys(("x_m", "y_m", "yaw_rad"), 0.0)
    draft.add_section(key, place, "above the middle of the axle, facing ahead", guessed=True)
    draft.add_section(key, _SCAN, "a usual small lidar", guessed=True)


def guess_body(draft: Draft) -> None:
    """Add what the body still lacks. It has a footprint and a lidar by now."""
    if "radius_m" in draft.values:
        length_m = width_m = 2 * draft["radius_m"]
    else:
        x_m, y_m = np.reshape(draft["footprint_m"], (-1, 2)).T
        length_m, width_m = np.ptp(x_m), 2 * min(abs(y_m.min()), abs(y_m.max())) or np.ptp(y_m)
    lidar_m = max(draft[key] for key in draft.values if key.endswith(".z_m"))
    if "height_m" in draft.values and draft["height_m"] < lidar_m:
        del draft.values["height_m"]  # The URDF has no shape for the lidar or its mast.
    draft.guess("height_m", lidar_m + _ABOVE_LIDAR_M, "a little above the lidar")
    mass_kg = _DENSITY_KG_PER_M3 * length_m * width_m * draft["height_m"]
    draft.guess("mass_kg", float(f"{mass_kg:.2g}"), "by the body's size")
    draft.guess("wheel_separation_m", _SEPARATION_SHARE * width_m, "by the body's width")
    radius_m = min(_WHEEL_SHARE * draft["wheel_separation_m"], draft["height_m"] / 2)
    draft.guess("wheel_radius_m", radius_m, "by the body's size")


def guess_limits(draft: Draft, wheel_limit_radps: float) -> None:
    """Add the limits that are missing. `wheel_limit_radps` is the wheel joints', or infinity."""
    wheel_limit_mps = wheel_limit_radps * draft["wheel_radius_m"]
    half_track_m = draft["wheel_separation_m"] / 2
    by_joints = "the velocity limit of the URDF's wheel joints"
    if wheel_limit_mps < _LINEAR_MPS:  # A higher one is often there just to have one.
        draft.guess("max_linear_mps", wheel_limit_mps, by_joints)
    draft.guess("max_linear_mps", _LINEAR_MPS, "a cautious speed")
    draft.guess("max_reverse_mps", 0.0, "no source says that it reverses")
    forwards = draft.values["max_linear_mps"]
    draft.limit(
        "max_reverse_mps", forwards.value, "no faster than forwards", guessed=forwards.guessed
    )
    angular_radps = min(_ANGULAR_RADPS, wheel_limit_mps / half_track_m)
    draft.guess("max_angular_radps", angular_radps, "a cautious speed")
    draft.guess("linear_accel_mps2", _LINEAR_ACCEL_MPS2, "a gentle start")
    draft.guess("angular_accel_radps2", _ANGULAR_ACCEL_RADPS2, "a gentle start")
    for key in ("linear_decel_mps2", "angular_decel_radps2"):
        draft.guess(key, draft[key.replace("decel", "accel")], "as it accelerates")

    both_mps = draft["max_linear_mps"] + draft["max_angular_radps"] * half_track_m
    if round(wheel_limit_mps, 4) < draft["max_linear_mps"]:
        # Few drivers enforce a joint's limit, so it is often left at some example's value.
        draft.warn(
            f"The URDF limits the wheel joints to {wheel_limit_mps:.2f} m/s, which is below the "
            "top speed, so that limit is passed over. If the base enforces it, lower max_wheel_mps."
        )
    elif wheel_limit_mps < both_mps:
        draft.add("max_wheel_mps", wheel_limit_mps, by_joints)
    draft.add("max_wheel_mps", both_mps, "enough for both top speeds at once")
