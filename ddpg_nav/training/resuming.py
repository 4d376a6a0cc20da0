"""The settings of a resumed run. Each change, typed or in its files, is applied or refused."""

import shlex
from pathlib import Path
from typing import Any

from ddpg_nav.config.files import Flat, dotted, flatten
from ddpg_nav.config.robot import SHIPPED_ROBOTS, Robot, load_robot, read_robot
from ddpg_nav.config.settings import NOT_SAVED, Settings, load_settings
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.files import absolute_files
from ddpg_nav.util.log import logger
from ddpg_nav.worlds.catalogue import absolute

SETTINGS = "settings.yaml"
ROBOT = "robot.yaml"
# The settings, and whole sections of them, that leave what was learned valid.
_MAY_CHANGE = (
    "steps", "minutes", "mode", "resume", "gui", "rviz", "namespace", "episodes", "video",
    "train", "ros", "drive", "guard", "max_speed", "record",
)  # fmt: skip
_NOT_INHERITED = {"out": "", "train.live": False, "gui": False, "rviz": False, "record": False}


def with_absolute_files(given: Flat) -> Flat:
    """Return settings whose files have names that hold in any working folder."""
    given = dict(given)
    for key in {"world", "keep_out"} & set(given):
        given[key] = [absolute(name) for name in given[key]]
    for key in {"demo", "curriculum", "failures", "episode.people_table"} & set(given):
        given[key] = absolute_files(given[key])
    if given.get("robot") not in (None, *SHIPPED_ROBOTS):
        given["robot"] = absolute_files(given["robot"])
    return given


def edited_settings(folder: Path, settings: Settings) -> Flat:
    """Return the values in which a run's `settings.yaml` differs from these settings."""
    if not (folder / SETTINGS).is_file():
        return {}
    saved, expected = load_settings(str(folder / SETTINGS)), flatten(settings.model_dump())
    values = flatten(saved.model_dump(exclude=NOT_SAVED)) | saved.given()
    return {key: value for key, value in values.items() if value != expected[key]}


def differences(given: Flat, stored: Flat, robot: Robot) -> list[str]:
    """Return `key = value` for each of a run's `stored` settings that the `given` ones contradict.

    A value that the run worked out for itself, from one such as `auto`, contradicts nothing.
    """
    found = []
    for key, value in given.items():
        if key == "robot":
            if value not in SHIPPED_ROBOTS and Path(value).is_file():
                found += _profile_differences(read_robot(Path(value)), robot)
            elif value and value != stored[key]:
                found += _profile_differences(load_robot(value), robot)
        elif value != stored[key] and not _comes_to_the_same(key, value, stored):
            found.append(f"{key} = {stored[key]}")
    return found


def _comes_to_the_same(key: str, value: Any, stored: Flat) -> bool:
    if key == "policy":
        typed, first = ([Path(n).expanduser().resolve() for n in v] for v in (value, stored[key]))
        return typed == first
    if key == "pretrain":  # Neither of these runs has a first phase.
        return bool(value and (stored["policy"] or stored["sim"] == "builtin"))
    if key == "reward.progress_along":  # A robot has no path to measure along.
        return bool(stored["real"] or stored["attach"])
    return (key, value) in (("sim", "auto"), ("steps", 0), ("minutes", 0))


def _profile_differences(given: Robot, robot: Robot) -> list[str]:
    now, then = (dotted(each.model_dump(exclude={"name"})) for each in (given, robot))
    changed = [key for key in then | now if now.get(key) != then.get(key)]
    return [f"a robot with {key} = {then.get(key)}" for key in changed]


def resumed_settings(settings: Settings, checkpoint: dict[str, Any]) -> Settings:
    """Return a checkpoint's settings, with the edits in its folder and then what was typed."""
    folder = Path(settings.resume).expanduser()
    started = Settings.model_validate_json(checkpoint["settings"])
    stored, robot = flatten(started.model_dump()), Robot.model_validate_json(checkpoint["robot"])
    given = with_absolute_files(settings.given())
    _check_consent(settings, stored, checkpoint)
    if Path(given.pop("out", "") or folder).expanduser().resolve() != folder.resolve():
        raise UserError("--resume goes on in the run's own folder, so it takes no other --out.")

    edits = with_absolute_files(edited_settings(folder, started))
    profile = {"robot": str(folder / ROBOT)} if (folder / ROBOT).is_file() else {}
    fixed = _fixed_by_validation(checkpoint)
    changes: Flat = {}
    for asked, file in ((profile, folder / ROBOT), (edits, folder / SETTINGS), (given, None)):
        free = {k: v for k, v in asked.items() if k.partition(".")[0] in _MAY_CHANGE and k != fixed}
        if found := differences({k: v for k, v in asked.items() if k not in free}, stored, robot):
            edited = f" Undo the edit of {file}, or" if file else " Leave it as it was, or"
            new_robot = ["--robot", asked["robot"]] if asked.get("robot") else []
            raise UserError(
                f"{folder} was started with {found[0]}, and --resume cannot change that.{edited} "
                f"start a new run from it with {shlex.join(['--policy', str(folder), *new_robot])}"
            )
        changes |= free
    if started.curriculum:
        from ddpg_nav.training.curriculum import check_stages

        check_stages(started.curriculum, checkpoint["curriculum"])
    if edits:
        logger.info(f"{folder / SETTINGS} has been edited, in {', '.join(edits)}.")
    if settings.steps or settings.minutes:  # A new budget replaces the old one.
        changes["steps"] = settings.steps
        changes["minutes"] = settings.minutes and checkpoint["clock_s"] / 60 + settings.minutes
    return Settings().changed(stored | _NOT_INHERITED | changes)


def _fixed_by_validation(checkpoint: dict[str, Any]) -> str:
    """Name the setting that must stay once a phase has a score, for later ones to compare."""
    if not any(last.get("best") or last.get("inherited") for last in checkpoint["records"][-1:]):
        return ""
    return f"{'ros' if checkpoint['through_ros'] else 'train'}.validation_episodes"


def _check_consent(settings: Settings, stored: Flat, checkpoint: dict[str, Any]) -> None:
    """Refuse to set a robot going, or to run a user's code, unless this command asks for it."""
    given = settings.given()
    for flag in ("real", "attach"):
        if stored[flag] and not getattr(settings, flag):
            raise UserError(f"{settings.resume} learned on running topics. Add --{flag} to go on.")
    for key, value in stored.items():
        if key.startswith("parts.") and value and key not in given:
            raise UserError(
                f"{settings.resume} learned with code of its own, and a checkpoint never gets code "
                f"run. If you trust it, add --set {shlex.quote(f'{key}={value}')}"
            )
    stages = checkpoint.get("curriculum", {}).get("stages", [])
    staged = [key for stage in stages for key in stage["settings"]]
    if any(key.startswith("parts") for key in staged) and "curriculum" not in given:
        raise UserError(
            f"The curriculum of {settings.resume} names code, and a checkpoint never gets code "
            f"run. If you trust it, add --curriculum {shlex.quote(stored['curriculum'])}"
        )
