"""Finds a world by its name, file or folder."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings, Split
from ddpg_nav.config.trials import Trial, Trials, load_trials
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.files import absolute_files, shipped
from ddpg_nav.util.log import logger
from ddpg_nav.util.user_code import names_code
from ddpg_nav.worlds.episodes import Episodes
from ddpg_nav.worlds.floor import Floor
from ddpg_nav.worlds.footprint_floor import FootprintFloor, floor_for
from ddpg_nav.worlds.formats.barn import barn_world, is_barn
from ddpg_nav.worlds.formats.people_table import read_table
from ddpg_nav.worlds.generators.clutter import clutter, crowd
from ddpg_nav.worlds.generators.corridors import corridors
from ddpg_nav.worlds.generators.driving_test import driving_test
from ddpg_nav.worlds.generators.narrows import can_leave_a_bay, narrow_world
from ddpg_nav.worlds.generators.own import own_generator
from ddpg_nav.worlds.generators.path import path_world
from ddpg_nav.worlds.generators.rooms import rooms
from ddpg_nav.worlds.people.circle_crossing import circle_crossing
from ddpg_nav.worlds.people.encounters import encounters
from ddpg_nav.worlds.people.plaza import plaza
from ddpg_nav.worlds.people.recorded import Recording, with_recording
from ddpg_nav.worlds.scene import Scene
from ddpg_nav.worlds.world import FixedEpisode, ReadLog, World

STAGES = ("stage1", "stage2", "stage3", "stage4")
FAMILIES = (
    *("clutter", "rooms", "crowd", "mixed", "door", "passage", "bay", "path", "empty"),
    *("busy", "plaza", "circle_crossing", "encounters", "driving_test", "everything"),
)
MIX = {"clutter": 0.3, "rooms": 0.1, "crowd": 0.6}  # Of episodes. Crowds take longest to learn.
MAX_SIDE_M = 600.0  # A larger world is most likely in millimetres.
SDF_SUFFIXES = (".sdf", ".world")

# How many of each family take their turns in `everything`, for a slow robot and a fast one.
_EVERYTHING_SLOW = {"crowd": 15, "clutter": 6, "rooms": 2, "busy": 1, "encounters": 1}
_EVERYTHING_FAST = {
    "encounters": 10,
    "plaza": 3,
    "circle_crossing": 2,
    "clutter": 6,
    "rooms": 1,
    "busy": 4,
    "door": 1,
    "passage": 2,
    "path": 2,
}
# The same for a robot that must mind its footprint, or what it cannot see.
_EVERYTHING_ANY_BODY = {"clutter": 9, "rooms": 2, "door": 4, "bay": 2, "busy": 1, "encounters": 2}
_AMONG_MOVERS_SLOW = {"crowd": 2}
_AMONG_MOVERS_FAST = {"plaza": 1}  # A large body loses many of these, and more would make it timid.
_FROM_THE_ROBOT = {"encounters": encounters, "driving_test": driving_test, "path": path_world}
_WITH_PEOPLE = ("busy", "encounters", "plaza", "circle_crossing")
_SLOWEST_FOR_FIXED_LIMIT_MPS = 0.2  # A slower robot could not cross `clutter` in the usual time.
_EMPTY_ROOM_M = (-10.0, -10.0, 10.0, 10.0)  # In its middle, no wall is within a policy's range.
_BUSY_ROOMS_SHARE = 0.7  # The rest of `busy` is `clutter`.
_BUSY_WALKERS_PER_M2 = (0.02, 0.12)
_WALL_BLUR_M = 0.1  # A mask's cells that are this near to a wall are only a map's copy of it.
_MOST_OFF_THE_FLOOR = 0.05  # A table with a larger share of its positions there is warned of.
_MAP_SUFFIXES = (".yaml", ".yml")
_TABLE_SUFFIXES = (".txt", ".csv", ".tsv")
_IMAGE_SUFFIXES = (".pgm", ".png", ".bmp")
# A trial's path is looked for up to this many times its straight distance, plus the margin.
_TRIAL_DETOUR = 4
_TRIAL_MARGIN_M = 15
_LONGEST_TRIAL_M = 100.0
_LONG_DETOUR = 1.5  # A path this many times the trial's own length is warned of.


def load_world(name: str, robot: Robot, keep_out: Sequence[str] = (), own: str = "") -> World:
    """Load a stage, a generated family, a BARN folder, an SDF file, a map or a table of people.

    `own` is the setting `parts.world`. That generator's worlds go by its name.
    """
    if own and name == own:
        generate = own_generator(name)
        return World(name, lambda rng: floor_for(generate(rng), robot, walled=False))
    if name in FAMILIES:
        return _family(name, robot)
    if name not in STAGES and is_barn(name):
        return barn_world(name, robot.half_width_m)
    path = shipped("worlds") / f"{name}.sdf" if name in STAGES else Path(name).expanduser()
    if not path.is_file() and names_code(name):
        raise UserError(f"No world '{name}'. If it is your generator, add --set parts.world={name}")
    if not path.is_file():
        raise UserError(
            f"No world '{name}'. Give an SDF file, a map's YAML file, a table of people, "
            f"or one of: {', '.join([*STAGES, *FAMILIES])}."
        )
    if path.suffix.lower() in _TABLE_SUFFIXES:
        recording = _recording(path)
        open_floor = Floor(recording.scene, robot.enclosing_radius_m)
        world = World(name, lambda _: open_floor, files=frozenset([path]))
        return with_recording(world, recording, robot.enclosing_radius_m)
    log = ReadLog(files={path})
    scene = _read(path, robot, keep_out, log)
    _check_size(scene, path)  # A mask may have made it larger.
    floor = floor_for(scene, robot, walled=scene.grid is not None)
    return World(
        name,
        lambda _: floor,
        warnings=list(dict.fromkeys(log.warnings)),
        incomplete=" ".join(dict.fromkeys(log.left_out)),
        files=frozenset(log.files),
        idle_masks=log.idle_masks,
    )


def load_worlds(
    names: Sequence[str],
    robot: Robot,
    keep_out: Sequence[str] = (),
    own: str = "",
    *,
    is_stage: bool = False,
) -> list[World]:
    """Load the worlds named, with a folder standing for each SDF file and map in it.

    Each mask must cover some floor in one of them. In a stage of a curriculum that has only
    generated worlds, the masks may be meant for other stages.
    """
    files: list[str] = []
    masks = [Path(mask).expanduser().resolve() for mask in keep_out]
    for name in names:
        folder = Path(name).expanduser()
        if name in (*STAGES, *FAMILIES) or not folder.is_dir() or is_barn(name):
            files.append(name)
            continue
        found = [f for f in folder.iterdir() if _is_world_file(f) and f.resolve() not in masks]
        # Text files beside other worlds are more likely notes than tables of people.
        found = found or [f for f in folder.iterdir() if _is_world_file(f, _TABLE_SUFFIXES)]
        if not found:
            raise UserError(
                f"The folder {folder} holds no .sdf, .world, .yaml or .txt file of a world."
            )
        files += sorted(map(str, found))
    worlds = [load_world(file, robot, keep_out, own) for file in files]
    idle = {world.name: world.idle_masks for world in worlds if world.idle_masks is not None}
    if keep_out and not idle and not is_stage:
        raise UserError(f"keep_out needs a map or an SDF file, and {files[0]} is neither.")
    for mask in keep_out:
        if idle and all(mask in causes for causes in idle.values()):
            name, causes = next(iter(idle.items()))
            raise UserError(f"The keep-out mask {mask} does nothing in {name}: {causes[mask]}")
    return worlds


def worlds_of(settings: Settings, robot: Robot) -> list[World]:
    """Load the worlds of the settings, with their masks and their recorded people."""
    own, is_stage = settings.parts.world, bool(settings.curriculum)
    worlds = load_worlds(settings.world, robot, settings.keep_out, own, is_stage=is_stage)
    if table := settings.episode.people_table:
        return [_with_table(world, Path(table).expanduser(), robot) for world in worlds]
    return worlds


def checked_worlds(settings: Settings, robot: Robot) -> list[World]:
    """Load the worlds of the settings, warn of their faults, and check that each has an episode."""
    worlds = worlds_of(settings, robot)
    if settings.trials:
        worlds = [_with_trials(world, load_trials(settings.trials), robot) for world in worlds]
    for world in worlds:
        for warning in world.warnings:
            logger.warning(f"{Path(world.name).name}: {warning}")
        Episodes([world], settings.episode, Split.TRAIN, settings.seed)[0]
    return worlds


def absolute(name: str) -> str:
    """Return a name for the same world that holds in any working folder."""
    # A generator's name stays. So does a mistyped word, whose error must quote what was typed.
    is_no_file = (names_code(name) or name.isidentifier()) and not Path(name).exists()
    return name if name in (*STAGES, *FAMILIES) or is_no_file else str(absolute_files(name))


def floor_test(scene: Scene) -> Callable[[Array], Array]:
    """Return a function that tells which points (n, 2), in metres, are on a scene's floor."""
    return scene.grid.is_free if scene.grid else Floor(scene, _WALL_BLUR_M).are_passable


def without_people(world: World) -> World:
    """Return a mixture without its families that have people, and any other world as it is."""
    mixture = tuple(part for part in world.mixture if part.name not in _WITH_PEOPLE)
    name = f"{world.name} without people"
    return World(name, mixture[0].floor, mixture=mixture) if mixture else world


def _family(name: str, robot: Robot) -> World:
    if name == "everything":
        return _everything(robot)
    if name in _FROM_THE_ROBOT:
        return _FROM_THE_ROBOT[name](robot)
    if name in ("door", "passage", "bay"):
        return narrow_world(name, robot)
    if name in ("plaza", "circle_crossing"):
        return (plaza if name == "plaza" else circle_crossing)(robot.enclosing_radius_m)
    is_usual = robot.scale == 1 and robot.max_linear_mps >= _SLOWEST_FOR_FIXED_LIMIT_MPS
    return World(
        name,
        lambda rng: floor_for(
            _generate(name, rng, robot).enlarged(robot.scale), robot, walled=True
        ),
        fixed_time_limit=name in ("clutter", "crowd") and is_usual,
        scale=robot.scale,
        walkers_per_m2=_BUSY_WALKERS_PER_M2 if name == "busy" else None,
        own_walkers="busy's walkers" if name == "busy" else "",
    )


def _everything(robot: Robot) -> World:
    """Mix the worlds in which this robot learns all that it can win, with each spread evenly."""
    is_fast = robot.keeps_pace_with_people
    if robot.is_like_a_turtlebot:
        counts = _EVERYTHING_FAST if is_fast else _EVERYTHING_SLOW
    else:
        counts = _EVERYTHING_ANY_BODY | (_AMONG_MOVERS_FAST if is_fast else _AMONG_MOVERS_SLOW)
        if not can_leave_a_bay(robot):
            del counts["bay"]
    worlds = {name: _family(name, robot) for name in counts}
    turns = sorted((k / count, name) for name, count in counts.items() for k in range(count))
    mixture = tuple(worlds[name] for _, name in turns)
    return World("everything", mixture[0].floor, mixture=mixture, own_walkers="its walkers")


def _check_size(scene: Scene, path: Path) -> None:
    x_min, y_min, x_max, y_max = scene.bounds
    if not max(x_max - x_min, y_max - y_min) <= MAX_SIDE_M:
        raise UserError(f"{path} is over {MAX_SIDE_M:.0f} m across. Its lengths must be in metres.")


def _is_world_file(path: Path, suffixes: Sequence[str] = (*SDF_SUFFIXES, *_MAP_SUFFIXES)) -> bool:
    """Hidden files are not: macOS leaves a `._a.sdf` beside `a.sdf`, and editors leave locks."""
    has_suffix = path.suffix.lower() in suffixes
    return has_suffix and not path.name.startswith(".") and not path.is_dir()


def _generate(family: str, rng: np.random.Generator, robot: Robot) -> Scene:
    if family == "mixed":
        family = rng.choice(list(MIX), p=list(MIX.values()))
    if family == "busy":
        family = "rooms" if rng.random() < _BUSY_ROOMS_SHARE else "clutter"
    if family == "crowd":
        return crowd(rng, robot.max_linear_mps)
    if family == "empty":
        return corridors([_EMPTY_ROOM_M], 1 + 0j)
    return rooms(rng) if family == "rooms" else clutter(rng)


def _read(path: Path, robot: Robot, keep_out: Sequence[str], log: ReadLog) -> Scene:
    # Imported here because they are slow to load, and generated worlds do without them.
    from ddpg_nav.worlds.formats.map_shapes import map_scene, with_keep_out
    from ddpg_nav.worlds.formats.masks import read_keep_out, why_idle
    from ddpg_nav.worlds.formats.nav2_map import read_map
    from ddpg_nav.worlds.formats.sdf_file import read_world
    from ddpg_nav.worlds.formats.sdf_shapes import slice_world

    if path.suffix.lower() in _IMAGE_SUFFIXES:
        raise UserError(f"{path} is an image. Give the map's YAML file, which names it.")
    if path.suffix.lower() == ".vsp":
        raise UserError(f"{path} holds splines in pixels. Give the recording as a table in metres.")
    if path.suffix.lower() in _MAP_SUFFIXES:
        grid = read_map(path)
        log.files.add(grid.image)
        scene = map_scene(grid, path)
    else:
        scene = slice_world(read_world(path, log), robot, path, log)
    _check_size(scene, path)
    if not keep_out:
        return scene
    is_floor = floor_test(scene)
    for name in keep_out:
        mask = read_keep_out(name, scene.grid)
        log.files.add(mask.image)
        if cause := why_idle(mask, is_floor):
            log.idle_masks[name] = cause
        else:
            scene = with_keep_out(scene, mask, Path(name))
    return scene


def _recording(path: Path) -> Recording:
    recording = Recording(read_table(path))
    _check_size(recording.scene, path)
    return recording


def _with_table(world: World, path: Path, robot: Robot) -> World:
    """The same world, with a table's people in it and their trips for its episodes."""
    if not path.is_file():
        raise UserError(f"No table of people '{path}'. Give --people a file, or a whole number.")
    if not world.files or world.recorded:
        raise UserError(f"Recorded people need a map or an SDF file, and {world.name} is neither.")
    world = with_recording(world, _recording(path), robot.enclosing_radius_m)
    is_floor = floor_test(world.floor(np.random.default_rng(0)).scene)
    if (share := 1 - is_floor(np.concatenate(world.recorded)).mean()) > _MOST_OFF_THE_FLOOR:
        world.warnings.append(
            f"{share:.0%} of the positions in {path.name} are off its floor. Check that both have "
            "one frame, with `ddpg-nav world --png`."
        )
    return replace(world, files=world.files | {path})


def _with_trials(world: World, trials: Trials, robot: Robot) -> World:
    """The same world, with the trials for its episodes."""
    floor = world.floor(np.random.default_rng(0))
    if world.fixed_episode or world.floor(np.random.default_rng(1)) is not floor:
        raise UserError(
            f"Trials need one fixed world, and {world.name} is many. Give a stage, an SDF file or "
            "a map, with --world or as `world:` in the trials file."
        )
    floor = FootprintFloor(floor.scene, robot, walled=floor.scene.grid is not None)
    by_name = {trial.name: _trial_episode(floor, trial, world.name) for trial in trials.trials}
    return replace(
        world,
        fixed_episode=lambda split, number, rng: by_name[trials.numbered(number).name],
        episodes=trials.episodes,
    )


def _trial_episode(floor: FootprintFloor, trial: Trial, world: str) -> FixedEpisode:
    start, goal = np.array(trial.start), np.array(trial.goal)
    for kind, point in (("start", start), ("goal", goal)):
        if not floor.fits(point):
            raise UserError(
                f"The {kind} of the trial '{trial.name}' is outside {world}, or too near an "
                "obstacle for the robot. See where it fits: "
                f"ddpg-nav world {shlex.quote(world)} --png world.png"
            )
    reach_m = _TRIAL_DETOUR * np.hypot(*(goal[:2] - start[:2])) + _TRIAL_MARGIN_M
    route = floor.route_to(goal[:2], min(reach_m, _LONGEST_TRIAL_M), tight=True)
    route = replace(route, goal_yaw_rad=trial.goal_yaw_rad)
    if not route.leads_from(start):
        raise UserError(f"In {world}, the trial '{trial.name}' has no path to its goal.")
    path_m = route.length_from(start)
    if path_m > _LONG_DETOUR * trial.length_m:
        logger.warning(
            f"The trial '{trial.name}' is timed for {trial.length_m:.1f} m, but its path is "
            f"longer. To allow for that here and on a robot, give it `shortest_m: {path_m:.1f}`."
        )
    return FixedEpisode(trial.name, floor, route, start, timed_path_m=trial.length_m)
