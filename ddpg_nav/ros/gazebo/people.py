"""Shows people to Gazebo's lidar, as cylinders that are put in place before each step.

They are not solid, so a robot passes through them. The rule of the built-in simulator judges that.
"""

import itertools
import xml.etree.ElementTree as ET
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ddpg_nav.util.arrays import Array
from ddpg_nav.worlds.formats.sdf_output import element, painted
from ddpg_nav.worlds.formats.sdf_poses import planar_pose
from ddpg_nav.worlds.people.tracks import HIP_HEIGHT_M, Tracks, seen_discs

_TALL_M = 1.75
_AMBER = (0.95, 0.71, 0.27, 1)
_PUT_AWAY = planar_pose(0, 0, 0)
_PUT_AWAY[2, 3] = -10.0  # Under the floor.


class _Cylinder(NamedTuple):
    radius_m: float
    low_m: float
    high_m: float


class PeopleModels:
    """Keeps track of the cylinders in Gazebo. None is removed, since later people can use it."""

    def __init__(self, lidar_height_m: float, *, with_collisions: bool = False) -> None:
        """Classic's lidar sees only collisions, and modern Gazebo's only visuals."""
        self._layers = ((0.0, HIP_HEIGHT_M), (HIP_HEIGHT_M, max(_TALL_M, lidar_height_m + 0.1)))
        self._with_collisions = with_collisions
        self._names: dict[_Cylinder, list[str]] = defaultdict(list)
        self._shown: set[str] = set()
        self._numbers = itertools.count()

    def arrange(self, people: Tracks, time_s: float) -> tuple[list[ET.Element], dict[str, Array]]:
        """Return the models to spawn, and the 4 by 4 poses to give others, to show this moment."""
        unused = {cylinder: iter(list(names)) for cylinder, names in self._names.items()}
        new_models, poses, shown = [], {}, set()
        for cylinder, x, y in self._cylinders(people, time_s):
            if name := next(unused.get(cylinder, iter(())), ""):
                poses[name] = planar_pose(x, y, 0)
            else:
                name = f"person_part_{next(self._numbers)}"
                self._names[cylinder].append(name)
                new_models.append(self._model(name, cylinder, x, y))
            shown.add(name)
        poses |= dict.fromkeys(self._shown - shown, _PUT_AWAY)
        self._shown = shown
        return new_models, poses

    def _cylinders(self, people: Tracks, time_s: float) -> Iterator[tuple[_Cylinder, float, float]]:
        for low_m, high_m in self._layers:
            for x, y, radius_m in seen_discs(people, time_s, low_m).reshape(-1, 3).tolist():
                if radius_m:  # In whole centimetres, so that there are few kinds.
                    yield _Cylinder(max(round(radius_m, 2), 0.01), low_m, high_m), x, y

    def _model(self, name: str, cylinder: _Cylinder, x: float, y: float) -> ET.Element:
        radius_m, low_m, high_m = cylinder
        shape = {
            "@name": "cylinder",
            "pose": (0, 0, (low_m + high_m) / 2, 0, 0, 0),
            "geometry": {"cylinder": {"radius": radius_m, "length": high_m - low_m}},
        }
        link = {"@name": "body", "visual": painted(shape, _AMBER)}
        if self._with_collisions:
            link["collision"] = shape | {
                "surface": {"contact": {"collide_without_contact": "true"}}
            }
        pose = (x, y, 0, 0, 0, 0)
        return element("model", {"@name": name, "static": "true", "pose": pose, "link": link})
