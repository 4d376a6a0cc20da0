"""Upgrades what earlier releases stored: a key that a file lacks gets the value that they used.

When a default changes, raise the versions here, and add the value that it had.
"""

import json
from typing import Any

from ddpg_nav.config.files import Flat, dotted, nest, read_numbers
from ddpg_nav.util.files import check_format_version

POLICY_VERSION = 3
SETTINGS_VERSION = 2
SWEEP_VERSION = 2
# These settings came with version 2. With these values, each has no effect.
_NEW_IN_VERSION_2: Flat = {
    "episode.stop_at_goal": False,
    "episode.notice_late": 0.0,
    "reward.drove_into": 0.0,
    "reward.off_path": 0.0,
    "randomise.lost_run_deg": 0.0,
    "randomise.false_returns": 0.0,
    "randomise.mixed_pixels": 0.0,
    "randomise.sweep_s": 0.0,
}
# Every run of version 1 stored this, even one with no first phase, so it shows no user's choice.
STORED_UNUSED: Flat = {"ros.pretrain_steps": 1_500_000}
# What a setting was in version 1, wherever a file did not name it.
_VERSION_1: Flat = _NEW_IN_VERSION_2 | {
    "observation.sectors": 36,
    "observation.motion_steps": 4,
    "observation.tracks": False,
    "observation.footprint": False,
    "observation.max_range_m": 3.5,
    "action.period_s": 0.2,
    "action.max_angular_radps": 0.0,
    "action.reverse": False,
    "action.ramp": False,
    "action.brake": False,
    "episode.make_way": 0.5,
    "reward.progress": 3.0,
    "reward.arrival": 2.0,
    "reward.collision": -5.0,
    "reward.time": -0.1,
    "reward.proximity": -0.6,
    "reward.proximity_m": 0.12,
    "reward.proximity_s": 0.0,
    "reward.steering": -0.1,
    "reward.personal_space": 0.0,
    "reward.reverse": 0.0,
    "reward.braking": 0.0,
    "randomise.odometry_drift": 0.02,
    "agent.hidden": [128, 128],
    "agent.gamma": 0.985,
    "agent.n_step": 8,
    "agent.smoothness": 0.0,
    "agent.speed_smoothness": 0.0,
    "agent.mirror": False,
    "noise.start": 0.3,
    "noise.floor": 0.15,
    "noise.half_life_steps": 1_000_000,
    "train.updates_per_step": 2,
    "train.memory": False,
    "train.caution_ramp": 0.0,
    "train.validations": 4,
    "train.validation_episodes": 500,
    **STORED_UNUSED,
}
_LAYOUT = ("observation.", "action.")


def upgrade_settings(keys: Flat, source: object) -> Flat:
    """Return the settings of a file, without its `format_version`. A file with none is today's."""
    keys = dict(keys)
    version = read_numbers(keys.pop("format_version", SETTINGS_VERSION))
    check_format_version(version, SETTINGS_VERSION, source)
    # Only a file that names the older observation went by the values above, as a run's own does.
    # Any other left the rest to the defaults of the day.
    if version == SETTINGS_VERSION or "observation.motion_steps" not in keys:
        return keys
    if read_numbers(keys.get("observation.tracks")) is True:
        return _NEW_IN_VERSION_2 | keys
    return _VERSION_1 | keys


def upgrade_checkpoint(tree: dict[str, Any]) -> dict[str, Any]:
    """Return a checkpoint's tree. Its settings name every one that its release had."""
    settings = json.dumps(nest(_VERSION_1 | dotted(json.loads(tree["settings"]))))
    return {"inherited_merits": []} | tree | {"settings": settings}


def upgrade_layout(layout: str, version: int) -> str:
    """Return a policy's layout. It names all of the observation and action that its release had."""
    keys = {k: v for k, v in _VERSION_1.items() if k.startswith(_LAYOUT)}
    keys |= dotted(json.loads(layout))
    # The stop check was not yet on for all. Only the textbook presets, which stay without it,
    # left the blind spots out.
    if version < POLICY_VERSION and keys.get("observation.blind_spots"):
        keys["action.brake"] = True
    return json.dumps(nest(keys))


def upgrade_sweep_point(keys: Flat, version: int) -> Flat:
    """Return the settings of a point in a sweep's plan."""
    if version == SWEEP_VERSION:
        return keys
    brought = (*_LAYOUT, "agent.hidden") if keys.get("policy") else ()  # The policy has these.
    lacking = {key: value for key, value in _VERSION_1.items() if not key.startswith(brought)}
    return {"world": ["mixed"]} | lacking | keys
