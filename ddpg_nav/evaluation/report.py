"""Writes an evaluation's `report.html`: the verdict, the figures, and the failures."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from ddpg_nav.config.robot import Robot
from ddpg_nav.env.episode import DROVE_INTO, WALKED_INTO, EpisodeResult
from ddpg_nav.evaluation.comparison import Comparison, arrival_times, compare
from ddpg_nav.evaluation.results import Evaluation, ResultsWriter
from ddpg_nav.evaluation.scores import known, wilson_interval
from ddpg_nav.util.page import Interval, Section, shown, write_page

Drivers = dict[str, Evaluation]  # Those that played one world, by the names that the page shows.
_SIGNIFICANT = 0.05
_NOTABLE_SHARE = 0.05  # Of the time. The verdict passes over a smaller difference.
_KINDS = {
    "arrival": "arrived",
    DROVE_INTO: "drove into a person",
    WALKED_INTO: "was walked into",
    "collision": "touched something",
    "timeout": "gave up or ran out of time",
}
_INTERVALS = "Bars and brackets are 95% intervals. Time is the mean over the arrivals."
_CONTACTS = "An episode ends at its first contact. It is the robot's own unless it was walked into."
_CAUSES = "Fixed rules name the likely cause of each failure. Play it to check."


def write_report(writer: ResultsWriter, robot: Robot) -> None:
    """Write the page of all the evaluations that have a scored episode, if any has."""
    worlds: dict[str, Drivers] = {}
    for each in (each for each in writer.evaluations if each.scored):
        drivers, name = worlds.setdefault(each.about["world"], {}), Path(each.about["policy"]).name
        drivers[f"{name} ({len(drivers) + 1})" if name in drivers else name] = each
    verdicts, sections, warnings = [], [], []
    for world, drivers in worlds.items():
        where = f" in {Path(world).name}" if len(worlds) > 1 else ""
        verdicts.append(Section(f"Verdict{where}", "\n\n".join(_verdict(drivers)), [], "verdict"))
        sections.append(Section(f"Comparison{where}", _INTERVALS, list(_comparison(drivers))))
        safety = {name: _safety(each) for name, each in drivers.items()}
        sections.append(Section(f"Safety{where}", _CONTACTS, _by_column("figure", safety, "-")))
        causes = {name: Counter(f.cause for f in each.failures) for name, each in drivers.items()}
        if rows := _by_column("cause", causes, "0"):
            sections.append(
                Section(f"Causes{where}", _CAUSES, sorted(rows, key=lambda row: [*row.values()]))
            )
        if lacks := next(iter(drivers.values())).about.get("incomplete_world"):
            warnings.append(f"{world} is incomplete, so its scores may be too high. {lacks}")
    data = _failures(worlds, robot)
    if data["clips"]:
        sections.append(Section("Where things went wrong", "", [], "maps"))
        sections.append(Section("The worst episodes", "", [], "player"))
    if worlds:
        title = f"Evaluation: {robot.name}, {', '.join(Path(world).name for world in worlds)}"
        with writer.writing():
            write_page(
                writer.folder / "report.html", title, verdicts + sections, warnings, [], data
            )


def _paired(baseline: Evaluation, other: Evaluation) -> tuple[Comparison, Comparison]:
    """Compare two drivers on arriving, and on causing no contact."""
    sides = baseline.scored, other.scored
    harmless = ([{("", r.number): math.nan if r.is_own_contact else 0 for r in s}] for s in sides)
    arrivals, contacts = compare(*([arrival_times(side)] for side in sides)), compare(*harmless)
    assert arrivals is not None
    assert contacts is not None
    return arrivals, contacts


def _kind(result: EpisodeResult) -> str:
    return result.person_contact or result.outcome.name.lower()


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def _lead(ours: Evaluation, other: Evaluation) -> str:
    """Say what sets one driver apart from another. A difference that may be chance is not one."""
    arrivals, contacts = _paired(other, ours)
    clear, unclear = [], []
    for topic, each, better, worse in (
        ("arrivals", arrivals, "arrived more often", "arrived less often"),
        ("contacts caused", contacts, "caused fewer contacts", "caused more contacts"),
    ):
        if (each.p_value or 0.0) < _SIGNIFICANT:
            clear.append(better if each.success_gain > 0 else worse)
        else:
            unclear.append(topic)
    parts = clear + [f"showed no clear difference in {' or '.join(unclear)}"] * bool(unclear)
    extra_s = round(arrivals.extra_time_s or 0.0, 1)
    pace = f" Where both arrived, it was {abs(extra_s)} s {'slower' if extra_s > 0 else 'quicker'}."
    is_notable = abs(extra_s) > _NOTABLE_SHARE * (ours.summary()["time_s"] or 0.0)
    return f"{_listed(parts)}.{pace * is_notable}"


def _verdict(drivers: Drivers) -> Iterator[str]:
    """Yield the verdict's paragraphs. The first one is its headline."""
    (first, ours), *others = drivers.items()
    if others:
        yield "\n".join(f"Against {name}, {first} {_lead(ours, other)}" for name, other in others)
    for name, each in drivers.items():
        counts = Counter(map(_kind, each.scored))
        told = [f"{text} in {counts[kind]}" for kind, text in _KINDS.items() if counts[kind]]
        yield f"Of {counts.total()} episode{'s' * (counts.total() > 1)}, {name} {_listed(told)}."
    about = ours.about
    if about["sim"] == "none":
        dropped = f"Goals that were dropped, and do not count: {ours.summary()['dropped']}."
        yield f"This was measured on a robot or a stand-in, by its own sensors. {dropped}"
    else:
        among = f", among {about['among']}" if "among" in about else ""
        yield f"These are simulated test episodes ({about['sim']}, seed {about['seed']}){among}."


def _comparison(drivers: Drivers) -> Iterator[dict[str, str]]:
    first, baseline = next(iter(drivers.items()))
    for name, each in drivers.items():
        found, count = each.summary(), len(each.scored)
        planners = ["local"] * found["planner"] + ["global"] * ("map" in found)
        own = sum(result.is_own_contact for result in each.scored)
        row = {
            "driver": name,
            "stop check": "yes" if found["stop_check"] else "no",
            "planner": " and ".join(planners) or "none",
            "arrived": Interval(found["success_rate"], *found["success_interval"]),
            "caused a contact": Interval(own / count, *wilson_interval(own, count)),
            "time": shown(found["time_s"], " s", 1),
            "steering": shown(found["turn_accel_radps2"], " rad/s²"),
        }
        if len(drivers) > 1:
            gain = _paired(baseline, each)[0].as_text()["success gain (95% CI)"]
            row[f"arrivals against {first}, in points"] = "" if each is baseline else gain
        yield row


def _safety(evaluation: Evaluation) -> dict[str, str]:
    found, count = evaluation.summary(), len(evaluation.scored)
    km, gaps_m = found["distance_km"], known(evaluation.scored, "moving_gap_m")

    def per_km(rate: float) -> str:
        """An episode has at most one contact, so the interval is that of their share."""
        low, high = wilson_interval(round(rate * count), count)
        scale = count / km if km else math.nan
        return f"{rate * scale:,.1f} ({low * scale:,.1f} to {high * scale:,.1f})" if km else "-"

    figures = {
        "Distance driven": shown(km, " km", 3),
        "Contacts per km": per_km(found["collision_rate"]),
    }
    if gaps_m:
        drove, walked = found["drove_into_rate"], found["walked_into_rate"]
        figures |= {
            "… in which it drove into a person": per_km(drove),
            "… in which it was walked into": per_km(walked),
            "… with anything else": per_km(abs(found["collision_rate"] - drove - walked)),
            "Least gap to a person while moving": shown(min(gaps_m), " m"),
            "… in the median episode": shown(median(gaps_m), " m"),
        }
    figures["Top speed at a contact of its own"] = shown(found["contact_mps"], " m/s")
    figures["Largest error at rest"] = shown(found["rest_error_m"], " m", 3)
    if found["rest_error_rad"] is not None:
        figures["… in heading"] = shown(math.degrees(found["rest_error_rad"]), "°", 1)
    return figures | {"Commands that the stop check cut": shown(found["cut_share"], "%", 1, 100)}


def _by_column(heading: str, columns: dict[str, Any], blank: str) -> list[dict[str, str]]:
    """Return the rows of a table that has a column for each of these mappings."""
    heading += " "  # No driver's name can now be the same.
    keys = dict.fromkeys(key for column in columns.values() for key in column)
    return [
        {heading: key} | {name: str(each.get(key, blank)) for name, each in columns.items()}
        for key in keys
    ]


def _failures(worlds: dict[str, Drivers], robot: Robot) -> dict[str, Any]:
    """Return the data of the page's maps and player. Only scenes that are played are drawn."""
    named = [item for drivers in worlds.values() for item in drivers.items()]
    failures = [(name, each.about["world"], one) for name, each in named for one in each.failures]
    scenes: dict[Any, dict[str, Any]] = {}
    clips: list[dict[str, Any]] = []
    for name, world, failure in sorted(failures, key=lambda item: not item[2].steps):
        result, scene = failure.result, failure.scene
        key = world, scene and hash(scene.shapes.tobytes())  # Each driver generates its own copy.
        if failure.steps and key not in scenes:
            parts = ("polygons", "circles", "bounds") if scene else ()
            scenes[key] = {part: getattr(scene, part) for part in parts} | {"marks": []}
        about: dict[str, Any] = {
            "driver": name,
            "title": f"{Path(result.world).name}, episode {result.number}",
            "kind": _kind(result),
            "cause": failure.cause,
            "contact_mps": result.contact_mps,
        }
        if key in scenes:
            clip = len(clips) if failure.steps else None
            scenes[key]["marks"].append(about | {"place": failure.place, "clip": clip})
        if failure.steps:
            about |= {"scene": list(scenes).index(key), "clock_s": failure.clock_s}
            # As a list they are not rounded, which would put them out of step.
            about["movers"] = scene and scene.movers.tolist()
            about |= failure.seen._asdict() if failure.seen else {}
            clips.append(about | {"steps": [step.for_page() for step in failure.steps]})
    return {"body": (robot.corners, robot.radius_m), "scenes": [*scenes.values()], "clips": clips}
