"""The benchmark's table and plot, from whichever parts have run."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sprints import TARGET

# Like stands beside like. Each has its offset from the world's tick, and its colour.
_BARS = {
    "ours with the planner": (-0.3, "tab:blue"),
    "DWA with the planner": (-0.12, "tab:orange"),
    "ours alone": (0.12, "lightskyblue"),
    "DWA alone": (0.3, "navajowhite"),
}


def _spread(values, form: str = ".1f", scale: float = 1) -> str:
    """The median, and the range."""
    low, middle, high = (f"{scale * v:{form}}" for v in np.percentile(values, [0, 50, 100]))
    return middle if low == high else f"{middle} ({low}-{high})"


def _scores(found: list[dict]) -> str:
    def of(key: str, form: str = ".1f", scale: float = 100) -> str:
        return _spread([score[key] for score in found], form, scale)

    text = f"success {of('success_rate')}%, collisions {of('collision_rate')}%, "
    text += f"SPL {of('spl', '.2f', 1)}, steering {of('turn_accel_radps2', '.2f', 1)} rad/s²"
    text += f", score {of('barn_score', '.4f', 1)}" if "barn_score" in found[0] else ""
    return f"{text}; {len(found)} x {found[0]['episodes']} episodes"


def _manners(found: list[dict]) -> str:
    """The figures that the people part adds to `_scores`."""
    columns = {
        "time_s": ("time {} s", ".1f", 1),
        "linear_accel_mps2": ("acceleration {} m/s²", ".2f", 1),
        "oscillation_rate": ("oscillated {}%", ".1f", 100),
        "drove_into_rate": ("drove into {}%", ".1f", 100),
        "personal_space_s": ("within 0.5 m {} s", ".1f", 1),
    }
    return "".join(
        "; " + text.format(_spread([score[key] for score in found], form, scale))
        for key, (text, form, scale) in columns.items()
        if all(score.get(key) is not None for score in found)
    )


def _took(runs: list[dict]) -> str:
    seconds = _spread([run["wall_s"] for run in runs])
    return f"{seconds} s, {_spread([run['steps'] for run in runs], ',.0f')} steps"


def _by_world(results: dict) -> dict[str, dict[str, list[dict]]]:
    grouped = defaultdict(lambda: defaultdict(list))
    for score in results.get("navigation", []):
        grouped[score["label"]][score["navigator"]].append(score)
    return grouped


def _rows(results: dict) -> Iterator[tuple[str, str, str]]:
    for world, navigators in _by_world(results).items():
        yield from ((world, name, _scores(found)) for name, found in navigators.items())
    if tallies := results.get("furniture"):
        yield "furniture, in ir-sim", "ours", "; ".join(map(str, tallies))
    for score in results.get("barn", []) + results.get("barn_gazebo", []):
        yield f"BARN, {score['sim']}", score["policy"], _scores([score])
    for row in results.get("people", []):
        yield row["task"], row["driver"], _scores(row["scores"]) + _manners(row["scores"])
    for row in results.get("any", []) + results.get("bodies", []):
        if row["runs"]:
            yield "training", row["body"], _took(row["runs"])
        for task, found in row["scores"].items():
            yield task, row["body"], _scores(found) + _manners(found)
    for task, tally in results.get("cart", {}).items():
        yield task, "cart", _scores([tally]) if "spl" in tally else str(tally)
    for row in results.get("deliveries", []):
        yield row["label"], row["navigator"], _scores([row])
    for name, found in results.get("sparse", {}).items():
        steps = ", ".join(str(score["steps_to_target"]) for score in found)
        yield "sparse reward", name, f"steps to 90%: {steps}; {_scores(found)}"
    for driver, found in results.get("style", {}).items():
        shares = (
            f"{key} {_spread([score[key] for score in found], scale=100)}%"
            for key in ("left", "right", "arrived")
        )
        yield "style", driver, f"even choices: {', '.join(shares)}; clutter: {_scores(found)}"
    for robot, runs in results.get("training", {}).items():
        yield "training", robot, _took(runs)
    for task, runs in results.get("default", {}).items():
        yield task, "the default training", f"{_took(runs)}: {_scores(runs)}"
    if runs := results.get("sprint"):
        yield "sprint", "ours", f"{_took(runs)}: {_scores(runs)}"
    for name, runs in results.get("peers", {}).items():
        reached = sum(run["curve"][-1][1] >= TARGET for run in runs)
        yield f"to {TARGET:.0%}", name, f"{reached} seeds got there; {_took(runs)}: {_scores(runs)}"
    if curves := results.get("stability"):
        for index, rates in enumerate(np.transpose(curves), 1):
            yield "stability", f"validation {index} of 10 seeds", f"{_spread(rates, scale=100)}%"
    for part, unit in (("simulator", "steps"), ("updates", "updates"), ("gazebo", "steps")):
        for name, rates in results.get(part, {}).items():
            text = f"{_spread(rates, ',.0f')} {unit} a second"
            for ours in ("ours", "ours, one robot", "ours, 256 robots"):
                if ours in results[part] and not name.startswith("our"):
                    ratio = np.median(results[part][ours]) / np.median(rates)
                    text += f"; {ours}: {ratio:,.2f} times that"
            yield part, name, text


def write_report(results: dict, hardware: str, folder: Path) -> None:
    lines = [f"On {hardware}. Median (range).", "", "| Test | Who | Result |", "|---|---|---|"]
    lines += [f"| {' | '.join(row)} |" for row in _rows(results)]
    (folder / "bench.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
    print("\n".join(lines))

    figure = Figure(figsize=(12, 4.2), layout="constrained")
    arriving, learning = figure.subplots(1, 2, width_ratios=(3, 2))
    worlds = _by_world(results)
    for name, (offset, colour) in _BARS.items() if worlds else ():
        rates = [np.median([s["success_rate"] for s in found[name]]) for found in worlds.values()]
        places = np.arange(len(worlds)) + offset
        arriving.bar(places, 100 * np.array(rates), 0.18, color=colour, label=name)
    arriving.set_xticks(range(len(worlds)), [name.replace("_", "\n") for name in worlds])
    arriving.set(
        title="Arrivals in the same 200 test episodes", ylabel="Success (%)", ylim=(0, 102)
    )
    if runs := results.get("sprint"):
        points = [(run["wall_s"], 100 * run["success_rate"]) for run in runs]
        learning.plot(
            *np.transpose(points), "*", markersize=12, label="ours: whole command, tested"
        )
    for index, (name, runs) in enumerate(results.get("peers", {}).items(), 1):
        for seed, run in enumerate(runs):
            points = (np.array(run["curve"]) * (1, 100)).T
            learning.plot(*points, ".-", color=f"C{index}", label="" if seed else name)
    learning.axhline(100 * TARGET, color="grey", linestyle=":")
    learning.set(
        title="Learning clutter", xlabel="Seconds", xscale="log", xlim=(2, 100), ylim=(0, 102)
    )
    ticks_s = [2, 5, 10, 20, 50, 100]
    learning.set_xticks(ticks_s, map(str, ticks_s))
    learning.minorticks_off()
    for axes in (arriving, learning):
        axes.set_visible(bool(axes.get_legend_handles_labels()[0]))  # Its parts may not have run.
        if axes.get_visible():
            axes.legend(
                fontsize=9, loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=2, frameon=False
            )
    figure.savefig(folder / "bench.png", dpi=100)
    print(f"Wrote {folder / 'bench.md'} and {folder / 'bench.png'}")
