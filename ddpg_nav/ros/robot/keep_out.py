"""Takes the masks of Nav2's keep-out filter, since the robot may leave the planner's path."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from nav_msgs.msg import OccupancyGrid
from rclpy.node import Node

from ddpg_nav.config.robot import Robot
from ddpg_nav.planner.costmap import resolution_for
from ddpg_nav.robot.backend import RobotBackend
from ddpg_nav.ros.graph import LATCHED, namespace_of, published, type_name
from ddpg_nav.util.errors import require_planning_libraries
from ddpg_nav.util.log import logger

# A robot with no keep-out filter needs no SciPy. Loading it at the first mask would stall the node.
with suppress(ImportError):
    from ddpg_nav.planner.static_map import Layer, StaticMap

_KEEP_OUT_FILTER = 0  # The `type` of its CostmapFilterInfo.
_LETHAL = 100  # A lower value only makes a cell dearer to the planner.
_LOOK_PERIOD_S = 1.0


class KeepOutMasks:
    """Finds every keep-out filter in the node's namespace, and gives its zones to the backend."""

    def __init__(self, node: Node, backend: RobotBackend, robot: Robot) -> None:
        self._node, self._backend, self._robot = node, backend, robot
        self._topics: set[str] = set()  # Those that it has subscribed to.
        self._masks: dict[str, Layer] = {}
        node.create_timer(_LOOK_PERIOD_S, self._look)
        self._look()

    def _look(self) -> None:
        from nav2_msgs.msg import CostmapFilterInfo

        for topic in published(self._node, type_name(CostmapFilterInfo)):
            if topic.rpartition("/")[0] in ("", namespace_of(self._node)):
                self._subscribe(CostmapFilterInfo, topic, self._on_filter)

    def _subscribe(self, kind: Any, topic: str, callback: Any) -> None:
        if topic not in self._topics:
            self._topics.add(topic)
            self._node.create_subscription(kind, topic, callback, LATCHED)

    def _on_filter(self, info: Any) -> None:
        if info.type == _KEEP_OUT_FILTER:
            topic = info.filter_mask_topic
            self._subscribe(OccupancyGrid, topic, partial(self._on_mask, topic))

    def _on_mask(self, topic: str, grid: OccupancyGrid) -> None:
        require_planning_libraries()
        info, corner = grid.info, grid.info.origin.position  # Nav2 ignores the origin's yaw.
        blocked = np.reshape(grid.data, (info.height, info.width)).T == _LETHAL
        self._masks[topic] = Layer(blocked, info.resolution, np.array([corner.x, corner.y, 0.0]))
        masks = list(self._masks.values())
        ends = [mask.origin[:2] + mask.resolution_m * np.array(mask.cells.shape) for mask in masks]
        low = np.min([mask.origin for mask in masks], axis=0)
        metres = np.ceil(np.max(ends, axis=0) - low[:2]).astype(int)
        no_walls = Layer(np.zeros(metres, bool), 1.0, low)
        self._backend.static_map = StaticMap(no_walls, masks, resolution_for(self._robot))
        logger.info(f"Keeping out of the zones on {topic}.")
