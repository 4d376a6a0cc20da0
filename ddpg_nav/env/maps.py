"""Reads the map that the setting `map` names, for a simulator or a robot to plan on."""

from dataclasses import replace
from pathlib import Path

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.planner.costmap import resolution_for
from ddpg_nav.planner.static_map import Layer, StaticMap
from ddpg_nav.util.errors import UserError
from ddpg_nav.worlds.formats.keep_out import read_mask, why_idle
from ddpg_nav.worlds.formats.nav2_map import FREE, OCCUPIED, read_map


def check_map(settings: Settings) -> None:
    """Refuse a map or a mask that cannot be read, and a mask that covers none of the floor."""
    _layers(settings)


def load_map(settings: Settings, robot: Robot) -> StaticMap:
    """Return the settings' map with their keep-out masks. All that is not free is a wall."""
    return StaticMap(*_layers(settings), resolution_for(robot))


def _layers(settings: Settings) -> tuple[Layer, list[Layer]]:
    grid = read_map(Path(settings.map).expanduser())
    if settings.real:  # AMCL, which gives the robot's pose, ignores the origin's yaw.
        grid = replace(grid, origin=grid.origin * (1, 1, 0))
    zones = []
    for name in settings.keep_out:
        mask = read_mask(name, grid)
        if cause := why_idle(mask, grid.is_free):
            raise UserError(f"The keep-out mask {name} does nothing in {settings.map}: {cause}")
        zones.append(Layer(mask.values == OCCUPIED, mask.resolution_m, mask.origin))
    return Layer(grid.values != FREE, grid.resolution_m, grid.origin), zones
