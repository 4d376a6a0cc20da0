"""Reads the map that the setting `map` names, for a simulator or a robot to plan on."""

from dataclasses import replace
from pathlib import Path

from ddpg_nav.config.limits import VelocityLimits
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.planner.costmap import resolution_for
from ddpg_nav.planner.static_map import Layer, StaticMap
from ddpg_nav.util.errors import UserError
from ddpg_nav.worlds.formats.masks import read_keep_out, read_speed_mask, why_idle
from ddpg_nav.worlds.formats.nav2_map import FREE, OCCUPIED, read_map


def check_map(settings: Settings) -> None:
    """Refuse a map or a mask that cannot be read, and a mask that covers none of the floor."""
    _layers(settings, top_mps=1.0)


def load_map(settings: Settings, robot: Robot) -> StaticMap:
    """Return the settings' map with their masks. All that is not free is a wall."""
    walls, zones, paces = _layers(settings, VelocityLimits.of(robot, settings.action).linear_mps)
    for name, pace in zip(settings.speed_mask, paces, strict=True):
        if (limit_mps := 1 / pace.cells.max()) < robot.response.dead_band_mps:
            raise UserError(
                f"The speed mask {name} has a limit of {limit_mps:.2g} m/s, and the base cannot "
                f"move so slowly, since its dead band is {robot.response.dead_band_mps:g} m/s."
            )
    return StaticMap(walls, zones, resolution_for(robot), paces)


def _layers(settings: Settings, top_mps: float) -> tuple[Layer, list[Layer], list[Layer]]:
    grid = read_map(Path(settings.map).expanduser())
    if settings.real:  # AMCL, which gives the robot's pose, ignores the origin's yaw.
        grid = replace(grid, origin=grid.origin * (1, 1, 0))
    zones, paces = [], []
    for name in settings.keep_out:
        mask = read_keep_out(name, grid)
        if cause := why_idle(mask, grid.is_free):
            raise UserError(f"The keep-out mask {name} does nothing in {settings.map}: {cause}")
        zones.append(Layer(mask.values == OCCUPIED, mask.resolution_m, mask.origin))
    for name in settings.speed_mask:
        mask = read_speed_mask(name, grid, grid.is_free, top_mps)
        paces.append(Layer(1 / mask.values, mask.resolution_m, mask.origin))
    return Layer(grid.values != FREE, grid.resolution_m, grid.origin), zones, paces
