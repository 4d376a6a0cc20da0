"""Judges whether a sensor's clouds show the floor where its profile says that it is."""

import math

import numpy as np

from ddpg_nav.config.robot import Lidar
from ddpg_nav.perception.clouds import FARTHEST_M, Cloud, floor_band_m, levelling, sample_of
from ddpg_nav.robot.doctor.findings import Finding

# The floor is fitted to the points within each of these heights of the last fit, in turn.
_WITHIN_M = (0.3, 0.15, 0.08, 0.04, 0.02, 0.02)
_SAMPLES = 10_000
# With a smaller share of the points than this, a plane is not the floor.
_LEAST_SHARE = 0.05
# The floor may be out by this share of the height within which a point is taken for it.
_ALLOWED_SHARE = 0.6


def judge_floor(cloud: Cloud, lidar: Lidar) -> Finding:
    """Fit a plane to the floor. If it is out, the floor would pass for a step or for a drop."""
    points = sample_of(np.asarray(cloud.points, float), _SAMPLES)
    x, y, z = levelling(lidar, points) @ points.T
    ranges_m, z = np.hypot(x, y), z + lidar.z_m
    terms, plane = np.column_stack([np.ones(len(x)), x, y]), np.zeros(3)
    for within_m in _WITHIN_M:
        on_floor = (np.abs(z - terms @ plane) < within_m) & (ranges_m < FARTHEST_M)
        if on_floor.sum() <= _LEAST_SHARE * len(x):
            text = "its clouds show next to no floor, so its height and its pitch are not checked"
            return Finding("unknown", text, "Stand the robot before 3 m of bare, level floor.")
        plane = np.linalg.lstsq(terms[on_floor], z[on_floor], rcond=None)[0]
    errors_m = np.abs(terms @ plane)[on_floor]
    if (errors_m < _ALLOWED_SHARE * floor_band_m(ranges_m[on_floor])).all():
        return Finding("ok", "its clouds show the floor where the profile has it")
    z_m, pitch_rad = lidar.z_m - plane[0], lidar.pitch_rad + math.atan(plane[1])
    return Finding(
        "problem",
        f"its clouds put the floor up to {errors_m.max():.2f} m out, and it leans by "
        f"{abs(math.degrees(plane[2])):.1f}° to the side",
        f"Mount it with no lean, and give it z_m: {z_m:.3f} and pitch_rad: {pitch_rad:.3f} "
        "in the profile.",
    )
