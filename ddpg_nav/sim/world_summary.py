"""One world, described and drawn as a robot meets it."""

import io
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ddpg_nav.config.limits import VelocityLimits
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import NO_FAULTS, Settings, Split
from ddpg_nav.perception.scan import Scan, returns
from ddpg_nav.sim.simulator import BuiltinSimulator
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.frames import from_local
from ddpg_nav.worlds.catalogue import FAMILIES, STAGES, floor_test, worlds_of
from ddpg_nav.worlds.episodes import Episode, Episodes
from ddpg_nav.worlds.grid_kernels import CELL_M
from ddpg_nav.worlds.people.paths import Scripted
from ddpg_nav.worlds.people.tracks import NOBODY, People, Tracks
from ddpg_nav.worlds.scene import Scene

if TYPE_CHECKING:
    from ddpg_nav.worlds.formats.nav2_map import Nav2Map

_FARTHEST_POSE_M = 1e7
_ANY_PERIOD_S = 0.1  # The simulator needs one, though it takes no step.
_DRAWN_S = 10.0  # Of the ways that people walk, with a dot for each of these steps.
_DOT_S = 0.2
_START_AREA_COLOUR = "#e3f3e6"
_WIDEST_PICTURE_CELLS = 2000  # A finer grid is thinned out, as the picture could not show it.


def true_scan(scene: Scene, robot: Robot, pose: Array, people: Tracks = NOBODY) -> Scan:
    """Return the scan at a pose, with no noise, and with moving obstacles where they start."""
    simulator = BuiltinSimulator(robot, NO_FAULTS, _ANY_PERIOD_S, 1)
    simulator.place(0, scene, pose, 0.0, 0, people)
    scan = simulator.readings().scan
    return replace(scan, ranges=np.asarray(scan.ranges)[0])


class WorldSummary:
    """What `ddpg-nav world` prints and draws. A generated world is its seed's first in `eval`."""

    def __init__(
        self, name: str, settings: Settings, robot: Robot, pose: tuple[float, ...] | None
    ) -> None:
        """`pose` is where to take a scan. A world with no room for the robot is only warned of."""
        if name not in (*STAGES, *FAMILIES) and Path(name).expanduser().is_dir():
            raise UserError(f"{name} is a folder. Give one world's file.")
        if pose and not np.all(np.abs(pose) < _FARTHEST_POSE_M):
            raise UserError("--scan needs three finite numbers: x and y in metres, yaw in radians.")
        (world,) = worlds_of(settings.changed({"world": [name]}), robot)
        self.world = world
        self._settings = settings
        self._robot = robot
        self._warnings = list(world.warnings)
        self._episode: Episode | None = None
        people: People | None = None
        try:
            self._episode = Episodes([world], settings.episode, Split.TEST, settings.seed)[0]
            self.floor, people = self._episode.floor, self._episode.people
        except UserError as error:
            self.floor = world.floor(np.random.default_rng(settings.seed))
            self._warnings.append(str(error))
        if self.floor.scene.paths and not (settings.episode.people or world.recorded):
            people = Scripted(self.floor.scene.paths, 0.0)  # Where they start, as moving obstacles.
        self._people = people
        self._first_tracks = self._tracks_at(0.0)
        self._speed_masks = self._read_speed_masks() if settings.speed_mask else []
        self._pose = np.array(pose or ())
        self._scan = (
            true_scan(self.floor.scene, robot, self._pose, self._first_tracks) if pose else None
        )

    def _read_speed_masks(self) -> list["Nav2Map"]:
        from ddpg_nav.worlds.formats.masks import read_speed_mask

        if not self.world.files:
            raise UserError(f"A speed mask is of one fixed world, and {self.world.name} is many.")
        limits = VelocityLimits.of(self._robot, self._settings.action)
        arguments = self.floor.scene.grid, floor_test(self.floor.scene), limits.linear_mps
        return [read_speed_mask(name, *arguments) for name in self._settings.speed_mask]

    def _speed_limits_mps(self) -> list[float]:
        """Return the lowest limit of the speed masks, and the highest."""
        limits = np.concatenate([mask.values[mask.values < np.inf] for mask in self._speed_masks])
        return [round(float(limit), 3) for limit in (limits.min(), limits.max())]

    def _tracks_at(self, time_s: float) -> Tracks:
        """Return the people's tracks if the robot stays at its start."""
        robot = np.append(self._episode.start[:2] if self._episode else (0, 0), (0.0, 0.0))
        return self._people.tracks(time_s, time_s + _DOT_S, robot) if self._people else NOBODY

    def as_dict(self) -> dict[str, Any]:
        """Return the summary as the document that `--json` prints."""
        scene = self.floor.scene
        orbits = scene.movers[:, [0, 1, 4, 5, 6]]  # One obstacle may be two circles.
        document = {
            "bounds": [round(bound, 4) for bound in scene.bounds],
            "start_area_m2": round(int(self.floor.spots.sum()) * CELL_M**2, 2),
            "moving_obstacles": len(np.unique(orbits, axis=0)),
            "warnings": self._warnings,
        }
        if self._people:
            document["people"] = len(self._first_tracks.at(0.0))
        if self.world.episodes:
            document["episodes"] = self.world.episodes
        if self.world.incomplete:
            document["incomplete_world"] = self.world.incomplete
        if scene.floor_height_m:
            document["floor_height_m"] = scene.floor_height_m
        if scene.grid:
            document["cells"] = scene.grid.counts()
        if self._speed_masks:
            document["speed_limits_mps"] = self._speed_limits_mps()
        if self._scan:
            ranges = np.asarray(self._scan.ranges).tolist()
            document["ranges"] = [round(r, 4) if r < np.inf else None for r in ranges]
        return document

    def as_text(self) -> str:
        """Return the summary as lines for a terminal."""
        found = self.as_dict()
        x_min, y_min, x_max, y_max = found["bounds"]
        lines = [
            f"{self.world.name}: {x_max - x_min:.1f} by {y_max - y_min:.1f} m, "
            f"x from {x_min:.2f} to {x_max:.2f}, y from {y_min:.2f} to {y_max:.2f}",
            f"A {self._robot.name} can start on {found['start_area_m2']:,.1f} square metres of it.",
        ]
        if "floor_height_m" in found:
            lines.append(f"Its floor is at z = {found['floor_height_m']:g} m.")
        if found["moving_obstacles"]:
            lines.append(f"Moving obstacles: {found['moving_obstacles']}")
        if "people" in found:
            lines.append(f"People, and discs of scripted things, at the start: {found['people']}")
        if "episodes" in found:
            lines.append(f"Episodes in an evaluation: {found['episodes']}")
        if "cells" in found:
            lines.append("Cells: " + ", ".join(f"{n:,} {k}" for k, n in found["cells"].items()))
        if "speed_limits_mps" in found:
            lines.append("Speed limits: {:.2f} to {:.2f} m/s".format(*found["speed_limits_mps"]))
        if "ranges" in found:
            lines.append("Ranges: " + " ".join(f"{r or np.inf:.3f}" for r in found["ranges"]))
        lines += [f"Warning: {warning}" for warning in self._warnings]
        if self.world.incomplete:
            lines.append("The world is incomplete, so scores in it may be too high.")
        return "\n".join(lines)

    def draw(self, path: Path) -> None:
        """Write a PNG of the obstacles, the room to start, the zones, the regions and the scan."""
        from matplotlib.collections import LineCollection
        from matplotlib.colors import ListedColormap
        from matplotlib.figure import Figure
        from matplotlib.patches import Patch, Rectangle

        from ddpg_nav.util.video import GOAL, MOVER, PERSON, ROBOT, SCAN, WALL
        from ddpg_nav.worlds.drawing import UNSEEN, draw_people, draw_scene, draw_speed_masks
        from ddpg_nav.worlds.formats.own_files import BLANK_STAMP, write_stamped

        floor, scene = self.floor, self.floor.scene
        low, high = np.reshape(scene.bounds, (2, 2))
        shape = np.clip((high - low) / max(high - low), 0.3, 1)
        figure = Figure(
            figsize=(max(9 * shape[0] + 1, 7.5), 9 * shape[1] + 1.4), layout="constrained"
        )
        axes = figure.add_subplot(xlabel="x (m)", ylabel="y (m)")
        stride = max(floor.spots.shape) // _WIDEST_PICTURE_CELLS + 1
        left, bottom = floor.origin - CELL_M / 2
        size = CELL_M * np.array(floor.spots.shape)
        axes.imshow(
            floor.spots[::stride, ::stride].T,
            ListedColormap(["white", _START_AREA_COLOUR]),
            vmin=0,
            vmax=1,
            origin="lower",
            extent=(left, left + size[0], bottom, bottom + size[1]),
        )
        draw_scene(axes, scene)
        if self._speed_masks:
            draw_speed_masks(axes, self._speed_masks, self._robot.max_linear_mps)
        keys = {
            "seen and solid": WALL,
            "solid, unseen by the lidar": UNSEEN,
            "room to start": _START_AREA_COLOUR,
        }
        if len(scene.movers):
            keys["moving"] = MOVER
        if self._people:
            keys[f"people, and their next {_DRAWN_S:g} s"] = PERSON
            trails = [self._tracks_at(at_s).at(at_s) for at_s in np.arange(0, _DRAWN_S, _DOT_S)]
            draw_people(axes, trails[0], trails)
        legend: list[Any] = [Patch(color=colour, label=label) for label, colour in keys.items()]
        if ways := self.world.recorded:
            lines = LineCollection(ways, color=PERSON, lw=0.4, zorder=1, label="all recorded ways")
            legend.append(axes.add_collection(lines))
        if self._episode and self._episode.name:
            legend += axes.plot(*self._episode.start[:2], "s", color=ROBOT, label="start")
            legend += axes.plot(*self._episode.route.goal, "*", color=GOAL, ms=12, label="goal")
        for name, colour in (("start_region", ROBOT), ("goal_region", GOAL)):
            region = np.reshape(getattr(self._settings.episode, name), (-1, 2, 2))
            for corner, opposite in region:
                axes.add_patch(Rectangle(corner, *(opposite - corner), fill=False, color=colour))
            if len(region):
                legend.append(Patch(fill=False, color=colour, label=name))
        if self._scan:
            points = from_local(self._pose, returns(self._scan, self._robot.lidar))
            legend += axes.plot(*points.T, ".", color=SCAN, markersize=3, label="scan")
            axes.plot(*self._pose[:2], "o", color=ROBOT)
        axes.set_title(f"{Path(self.world.name).name}, for a {self._robot.name}", parse_math=False)
        figure.legend(handles=legend, loc="outside lower center", ncols=4, frameon=False)
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=110, metadata={"Software": "ddpg_nav"})
        write_stamped(path, png.getvalue() + BLANK_STAMP)  # Viewers ignore what follows the image.
