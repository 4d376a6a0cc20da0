"""The checkpoint file: an `.npz` with a JSON `tree`, whose arrays lie beside it by number."""

import json
import shlex
from pathlib import Path
from typing import Any

import numpy as np

from ddpg_nav.config.files import dotted
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.config.upgrade import upgrade_checkpoint
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.files import atomic_write, check_format_version
from ddpg_nav.util.npz import reading_npz
from ddpg_nav.util.provenance import FOLDER_FORMAT_VERSION

NAME = "checkpoint.npz"
# Beside its arrays, every checkpoint holds values of these types.
_REQUIRED = {
    "through_ros": bool,
    "clock_s": int | float,
    "records": list,
    "kept_from": str,
    "learner.steps": int,
    "learner.next_episode": int,
    "learner.acts_at_random": bool,
}
_REQUIRED_OF_DDPG = {
    "learner.agent.updates": int,
    "learner.agent.actor_waits_until": int,
    "learner.replay.added": int,
}


def write_checkpoint(folder: Path, state: dict[str, Any]) -> None:
    """Save a tree of JSON values and NumPy arrays as a run's checkpoint."""
    arrays: list[Array] = []

    def set_aside(array: Array) -> dict[str, int]:
        arrays.append(array)
        return {"$array": len(arrays) - 1}

    tree = json.dumps(state | {"format_version": FOLDER_FORMAT_VERSION}, default=set_aside)
    with atomic_write(folder / NAME) as file:
        np.savez(file, *arrays, tree=np.array(tree))


def read_checkpoint(folder: Path) -> dict[str, Any]:
    """Return the tree that `write_checkpoint` saved, once it is known to be whole."""
    path = folder / NAME
    if not path.is_file():
        raise UserError(f"{folder} has no {NAME}. Give the folder of a training run.")
    policy = shlex.quote(str(folder / "policy.npz"))
    fix = f"Start a new run from the best policy with --policy {policy}"
    with reading_npz(path, "checkpoint", fix) as arrays:

        def put_back(branch: dict[str, Any]) -> Any:
            return arrays.pop(f"arr_{branch['$array']}") if "$array" in branch else branch

        checkpoint = json.loads(arrays.pop("tree").item(), object_hook=put_back)
        check_format_version(checkpoint["format_version"], FOLDER_FORMAT_VERSION, path)
        if arrays:
            raise ValueError(f"its tree has no place for {len(arrays)} of its arrays")
        checkpoint = upgrade_checkpoint(checkpoint)
        _check_values(checkpoint)
    return checkpoint


def _check_values(checkpoint: dict[str, Any]) -> None:
    """Raise now whatever resuming would raise, before it has changed the run's folder."""
    values = dotted(checkpoint)
    is_ours = not Settings.model_validate_json(checkpoint["settings"]).agent.uses_sb3
    for key, kind in (_REQUIRED | (_REQUIRED_OF_DDPG if is_ours else {})).items():
        if not isinstance(values[key], kind):  # type: ignore[arg-type]
            raise TypeError(f"{key} is of the wrong type")
    for key in ("best", "log_sizes"):
        if not isinstance(checkpoint[key], dict):
            raise TypeError(f"{key} is of the wrong type")
    if not all({"name", "began_s"} <= record.keys() for record in checkpoint["records"]):
        raise ValueError("the record of a phase is incomplete")
    Robot.model_validate_json(checkpoint["robot"])
    if is_ours:
        np.random.default_rng().bit_generator.state = checkpoint["learner"]["rng"]
