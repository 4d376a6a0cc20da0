"""Planar poses (x, y, yaw) and points. Leading dimensions broadcast."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ddpg_nav.util.arrays import Array


def wrap(angle_rad: ArrayLike) -> Array:
    """Return the same angles, from -π up to π."""
    return (np.asarray(angle_rad) + np.pi) % (2 * np.pi) - np.pi


def to_local(pose: Array, points: Array) -> Array:
    """Return points (..., 2) as they are seen from `pose` (..., 3)."""
    cos, sin = np.cos(pose[..., 2]), np.sin(pose[..., 2])
    x, y = points[..., 0] - pose[..., 0], points[..., 1] - pose[..., 1]
    return np.stack([cos * x + sin * y, cos * y - sin * x], axis=-1)


def from_local(pose: Array, points: Array) -> Array:
    """Return points (..., 2) seen from `pose` (..., 3), in the frame that the pose is given in."""
    cos, sin = np.cos(pose[..., 2]), np.sin(pose[..., 2])
    x, y = points[..., 0], points[..., 1]
    return np.stack([pose[..., 0] + cos * x - sin * y, pose[..., 1] + sin * x + cos * y], axis=-1)


def frame_origin(pose: Array, pose_in_frame: Array) -> Array:
    """Return the pose (..., 3) of another frame's origin, from a robot's pose in both frames."""
    position = from_local(pose, to_local(pose_in_frame, np.zeros(2)))
    return np.concatenate([position, pose[..., 2:] - pose_in_frame[..., 2:]], axis=-1)


def pose_in(origin: Array, pose: Array) -> Array:
    """Return a pose (..., 3) in the frame whose origin is at the pose `origin`."""
    return np.concatenate([to_local(origin, pose), pose[..., 2:] - origin[..., 2:]], axis=-1)


def yaw_of(x: float, y: float, z: float, w: float) -> float:
    """Return the heading of a quaternion, in radians."""
    return math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)


def path_length_m(path: Array) -> float:
    """Return the length of a path of shape (n, 2)."""
    return float(np.hypot(*np.diff(path, axis=0).T).sum())


def to_xy(points: complex | Array) -> Array:
    """Return points that are complex numbers x + iy as an array of shape (..., 2)."""
    numbers = np.asarray(points)
    return np.stack([numbers.real, numbers.imag], axis=-1)
