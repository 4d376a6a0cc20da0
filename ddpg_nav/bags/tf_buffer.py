"""The transforms in a bag."""

from array import array
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ddpg_nav.util.arrays import Array

BASE_FRAMES = ("base_link", "base_footprint")


def stamp_s(message: Any) -> float:
    """Return the stamp in a message's header."""
    return float(message.header.stamp.sec + message.header.stamp.nanosec * 1e-9)


@dataclass
class _Link:
    """The transforms from one frame to another."""

    topic: str
    values: "array[float]" = field(default_factory=lambda: array("d"))

    @property
    def rows(self) -> Array:
        """For each: its time in the bag, its stamp, its translation and its quaternion."""
        return np.frombuffer(self.values).reshape(-1, 9)


class TfBuffer:
    """Keeps every valid transform, and looks up poses through the tree that they form."""

    def __init__(self) -> None:
        self.links: dict[tuple[str, str], _Link] = {}  # By parent and child.
        self._parents: dict[str, str] = {}

    def add(self, topic: str, time_s: float, message: Any) -> None:
        """Take in a TFMessage. A frame on the robot's own topic hides one on the shared topic."""
        for each in message.transforms:
            child, parent = each.child_frame_id.lstrip("/"), each.header.frame_id.lstrip("/")
            shift, turn = each.transform.translation, each.transform.rotation
            values = (shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w)
            if not (np.isfinite(values).all() and any(values[3:])):
                continue
            self._parents[child], link = parent, self.links.get((parent, child))
            if not link or topic.count("/") > link.topic.count("/"):
                link = self.links[parent, child] = _Link(topic)
            if topic == link.topic:
                link.values.extend((time_s, stamp_s(each), *values))

    def pose(self, parent: str, child: str, time_s: float = np.inf) -> tuple[Array, bool] | None:
        """Return the child's x, y and yaw in the parent, and whether it is upside down."""
        parents_root, root_to_parent = self._from_root(parent.lstrip("/"), time_s)
        childs_root, root_to_child = self._from_root(child.lstrip("/"), time_s)
        if parents_root != childs_root:
            return None
        transform = np.linalg.inv(root_to_parent) @ root_to_child
        yaw = np.arctan2(transform[1, 0], transform[0, 0])
        return np.array([*transform[:2, 3], yaw]), bool(transform[2, 2] < 0)

    def _from_root(self, frame: str, time_s: float) -> tuple[str, Array]:
        transform = np.eye(4)
        for _ in self._parents:  # A tree with a loop still ends.
            if frame not in self._parents:
                break
            rows = self.links[self._parents[frame], frame].rows
            row = rows[max(int(np.searchsorted(rows[:, 0], time_s, "right")) - 1, 0)]
            step = np.eye(4)
            step[:3, :3], step[:3, 3] = Rotation.from_quat(row[5:]).as_matrix(), row[2:5]
            frame, transform = self._parents[frame], step @ transform
        return frame, transform
