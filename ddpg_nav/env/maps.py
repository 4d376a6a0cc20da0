"""Reads the map that the setting `map` names, for a simulator or a robot to plan on."""

from pathlib import Path

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.planner.costmap import resolution_for
from ddpg_nav.planner.static_map import Layer, StaticMap
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.log import logger
from ddpg_nav.worlds.formats.nav2_map import FREE, OCCUPIED, read_map


def check_map(settings: Settings) -> None:
    """Refuse a map or a mask that cannot be read, and warn of the map's faults."""
    warnings: list[str] = []
    _layers(settings, warnings)
    if settings.real or settings.map not in settings.world:  # A world gives its own warnings.
        for warning in warnings:
            logger.warning(f"{settings.map}: {warning}")


def load_map(settings: Settings, robot: Robot) -> StaticMap:
    """Return the settings' map with their keep-out masks. All that is not free is a wall."""
    walls, masks = _layers(settings, [])
    return StaticMap(walls, masks, resolution_for(robot))


def _layers(settings: Settings, warnings: list[str]) -> tuple[Layer, list[Layer]]:
    for name in (settings.map, *settings.keep_out):
        if Path(name).suffix.lower() not in (".yaml", ".yml"):
            raise UserError(f"{name} is not a Nav2 map. Give the map's YAML file.")
    grid = read_map(Path(settings.map).expanduser(), warnings)
    if settings.real and grid.origin[2]:
        warnings.append(
            "Its origin has a yaw, which we apply and AMCL does not. With AMCL, set it to 0, or "
            "the robot will be in the wrong place on the map."
        )
    if not (grid.values == FREE).any():
        raise UserError(f"{settings.map} has no free cell. Check its negate, mode and thresholds.")
    masks = [read_map(Path(name).expanduser(), []) for name in settings.keep_out]
    zones = [Layer(mask.values == OCCUPIED, mask.resolution_m, mask.origin) for mask in masks]
    return Layer(grid.values != FREE, grid.resolution_m, grid.origin), zones
