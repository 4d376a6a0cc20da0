"""Puts an analysis in words and tables, for both the terminal and the page."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from ddpg_nav.bags.reading import STREAMS
from ddpg_nav.util.page import Section, shown


def _overview(found: dict[str, Any]) -> Section:
    motion = found["motion"]
    row = {
        "robot": found["robot"],
        "duration": shown(found["duration_s"], " s", 1),
        "scans": f"{found['scans']:,}",
        "path": shown(found["path_length_m"], " m"),
        "top speed": shown(motion["max_speed_mps"], " m/s"),
        "nearest return": shown(found["min_range_m"], " m", 3),
        "clearance": shown(motion["min_clearance_m"], " m"),
    }
    return Section("Overview", "", [row])


def _episodes(found: dict[str, Any]) -> Section:
    rows = [
        {
            "episode": str(each["episode"]),
            "at": shown(each["start_s"], " s", 1),
            "outcome": each["outcome"],
            "time": shown(each["time_s"], " s", 1),
            "path": shown(each["path_length_m"], " m"),
            "efficiency": shown(each["efficiency"], "%", 0, 100),
            "speed": shown(each["mean_speed_mps"], " m/s"),
            "turn accel.": shown(each["angular_accel_rms_radps2"], " rad/s²"),
            "clearance": shown(each["min_clearance_m"], " m"),
        }
        for each in found["episodes"]
    ]
    none = "None: there is no goal. --goal X Y gives one."
    if not found["topics"]["odom"]:
        none = "None without odometry."
    return Section("Episodes", _tally(row["outcome"] for row in rows) or none, rows)


def _tally(kinds: Iterable[str]) -> str:
    return ", ".join(f"{kind}: {count}" for kind, count in Counter(kinds).most_common())


def _when(span: dict[str, Any]) -> dict[str, str]:
    duration_s = span["end_s"] - span["start_s"]
    return {"at": shown(span["start_s"], " s", 1), "for": shown(duration_s, " s", 1)}


def _events(found: dict[str, Any]) -> Section:
    rows = [
        _when(each) | {"event": each["kind"], "detail": each["detail"]} for each in found["events"]
    ]
    return Section("Events", _tally(row["event"] for row in rows) or "None.", rows)


def _disagreements(found: dict[str, Any]) -> Section:
    if found["disagreements"] is None:
        return Section(
            "Disagreements", "Not checked: it takes odometry, and scans or commands.", []
        )
    rows = []
    for each in found["disagreements"]:
        why = each["why"].rpartition("the odd one out: ")[2]
        rows.append(_when(each) | {"odd one out": each["odd_one_out"], "why": why})
    *others, last = (STREAMS[role] for role in reversed(STREAMS) if found["topics"][role])
    text = f"{len(rows) or 'None'} between {', '.join(others)} and {last}."
    return Section("Disagreements", text, rows)


def _sensors(found: dict[str, Any]) -> Section:
    rows = [
        {
            "topic": found["topics"][role],
            "rate": shown(health["rate_hz"], " Hz", 1),
            "jitter": shown(health["jitter_s"], " ms", 0, 1000),
            "longest gap": shown(health["longest_gap_s"], " s"),
            "delay": shown(health["delay_s"], " ms", 0, 1000),
            "missing returns": shown(health.get("missing_share"), "%", 1, 100),
        }
        for role, health in found["sensors"].items()
        if health
    ]
    return Section("Sensors", "", rows)


def _replays(found: dict[str, Any]) -> Section:
    rows = []
    for each in found["replays"]:
        linear, angular = each["rms_difference"] or (None, None)
        spans = [f"{part['start_s']:.1f}-{part['end_s']:.1f} s" for part in each["partings"]]
        parts_at = ", ".join(spans[:3]) or ("-" if linear is None else "no point")
        if spans[3:]:
            parts_at += f" and {len(spans[3:])} more"
        rows.append(
            {
                "policy": each["policy"],
                "steps": f"{each['steps']:,}",
                "linear (RMS)": shown(linear, " m/s", 3),
                "angular (RMS)": shown(angular, " rad/s", 3),
                "they part at": parts_at,
            }
        )
    text = "How each policy's commands differ from the recorded ones."
    return Section("Policy replay", text, rows)


def _fit(found: dict[str, Any]) -> Section:
    fit = found["fit"]
    if not fit:
        text = f"This bag is too poor to fit: {found['why_no_fit']}."
        return Section("Gap to simulation", text, [])
    bands = {" m/s": fit["dead_band_mps"], " rad/s": fit["dead_band_radps"]}
    dead_band = [shown(value, unit, 3) for unit, value in bands.items() if value]
    row = {
        "delay": shown(fit["delay_s"], " ms", 0, 1000),
        "response time": shown(fit["time_constant_s"], " ms", 0, 1000),
        "linear gain": shown(fit["linear_gain"], "", 3),
        "angular gain": shown(fit["angular_gain"], "", 3),
        "dead band": ", ".join(dead_band) or "none seen",
        "motion explained": shown(fit["explained"], "%", 1, 100),
    }
    return Section("Gap to simulation", "", [row])


def sections(found: dict[str, Any]) -> list[Section]:
    """Return the sections that tell of an `Analysis.document`."""
    replays = [_replays(found)] if found["replays"] else []
    drive = [_overview(found), _episodes(found), _disagreements(found), _events(found)]
    return [*drive, *replays, _fit(found), _sensors(found)]
