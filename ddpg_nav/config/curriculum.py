"""A curriculum file: stages of training, each with settings of its own and a rule that ends it."""

from pathlib import Path
from typing import Any

from pydantic import Field

from ddpg_nav.config.files import (
    FORMAT_VERSION,
    Flat,
    Section,
    dotted,
    read_numbers,
    read_tree,
    validate,
)
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.files import check_format_version

MAX_STAGES = 50
# The settings, and whole sections of them, that leave the networks and the replay valid.
_STAGES_MAY_SET = (
    *("world", "keep_out", "max_speed", "episode", "reward", "randomise"),
    *("train.max_goal_m", "train.margin_m", "parts.world", "parts.reward"),
)
_RULES = ("until_steps", "until_success")


class Stage(Section):
    """One stage. It ends by whichever of its rules is met first, and with none it never does."""

    until_steps: int = Field(default=0, ge=0)  # Counted from the stage's start.
    until_success: float = Field(default=0.0, ge=0, le=1)
    settings: Any = Field(default_factory=dict)  # By dotted key.


def read_stages(name: str) -> list[Stage]:
    """Read a curriculum file. A world's file is looked for beside it first."""
    path = Path(name).expanduser()
    tree = read_tree(path)
    check_format_version(read_numbers(tree.pop("format_version", 1)), FORMAT_VERSION, path)
    listed = tree.pop("stages", None)
    is_listed = isinstance(listed, list) and all(isinstance(each, dict) for each in listed)
    if tree or not listed or not is_listed:
        raise UserError(
            f"{path} must hold only `stages:`, with a list such as "
            "`- {world: stage1, until_success: 0.8}`."
        )
    if len(listed) > MAX_STAGES:
        raise UserError(f"{path} has {len(listed)} stages, and the most is {MAX_STAGES}.")
    stages = [_stage(dotted(each), path, number) for number, each in enumerate(listed, 1)]
    for number, stage in enumerate(stages[:-1], 1):
        if not (stage.until_steps or stage.until_success):
            raise UserError(f"{path}: stage {number} never ends. Give it {' or '.join(_RULES)}.")
    return stages


def _stage(flat: Flat, path: Path, number: int) -> Stage:
    source = f"{path}, stage {number}"
    rules = {key: flat.pop(key) for key in _RULES if key in flat}
    for key in flat:
        if not {key, key.partition(".")[0]} & set(_STAGES_MAY_SET):
            raise UserError(
                f"{source}: a stage cannot set '{key}'. "
                f"It takes {', '.join([*_RULES, *_STAGES_MAY_SET])}."
            )
    for key in {"world", "keep_out"} & set(flat):
        names = flat[key] if isinstance(flat[key], list) else [flat[key]]
        flat[key] = [_beside(path, name) for name in names]
    if "parts.world" in flat:
        flat.setdefault("world", [flat["parts.world"]])
    return validate(Stage, rules, source).model_copy(update={"settings": flat})


def _beside(path: Path, name: Any) -> Any:
    is_beside = isinstance(name, str) and (path.parent / name).is_file()
    return str(path.parent / name) if is_beside else name
