"""Sweeps, and the figures and tables of `plot`."""

import json
import math
import os
import shutil
import signal
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import QUICK, ROOT, rows, wait_until
from matplotlib.figure import Figure
from PIL import Image
from scipy import stats

from ddpg_nav.config.settings import Settings
from ddpg_nav.evaluation.comparison import compare
from ddpg_nav.experiments.plot import band
from ddpg_nav.experiments.sweep import new_plan, parse_grid, stored_plan
from ddpg_nav.experiments.tables import mean_and_margin
from ddpg_nav.policy.loading import read_policy

TINY = ("--world", "stage1", "--episodes", 4, "--set", "episode.max_steps=20", *QUICK)
GRID = ("--grid", "parts.reward=default,my_parts:keep_distance")


@pytest.fixture(autouse=True)
def _examples(_in_a_scratch_folder):
    shutil.copy(ROOT / "examples" / "my_parts.py", ".")


def times(arrivals, seconds=10.0):
    return {("w", k): seconds if arrived else math.nan for k, arrived in enumerate(arrivals)}


def test_pairing_finds_a_gain_that_two_overlapping_intervals_would_hide():
    found = compare([times(np.arange(100) < 50)], [times(np.arange(120) < 58, 12.0)])
    assert (found.episodes, found.wins, found.losses, found.extra_time_s) == (100, 8, 0, 2)
    assert 0 < found.interval[0] < found.success_gain == 0.08 < found.interval[1] < 0.15
    assert found.p_value == pytest.approx(stats.binomtest(0, 8).pvalue)


def test_one_lucky_seed_is_no_gain():
    usual, lucky = times(np.arange(500) < 250), times(np.ones(500))
    found = compare([usual] * 3, [usual, usual, lucky])
    assert (found.interval[0], found.p_value) == (0, None)


def test_margins_are_students():
    values = [0.9, 0.95, 0.7, 0.85, 0.99]
    mean, margin = mean_and_margin(values)
    assert (mean - margin, mean + margin) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )


def test_a_band_ends_where_the_shortest_run_does():
    for name, steps, outcome in (("a", 1000, "arrival"), ("b", 600, "timeout")):
        Path(name).mkdir()
        lines = "".join(f"{step},{outcome}\n" for step in range(steps + 1))
        Path(name, "episodes.csv").write_text(f"steps,outcome\n{lines}")
    x, mean, margin = band([Path("a"), Path("b")], "success", "steps")
    assert 550 < x[-1] < 600
    assert set(mean) == {0.5}
    np.testing.assert_allclose(margin, 12.7062 / 2, rtol=1e-4)


def test_a_grid_is_read_with_or_without_brackets():
    texts = ["a=1e-3,2", "b=[x, y]", "c=[64,64],[32]", "d=default,m:f"]
    expected = {"a": [0.001, 2], "b": ["x", "y"], "c": [[64, 64], [32]], "d": ["default", "m:f"]}
    assert parse_grid(texts) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--grid", "agent.tua=1,2"], "agent.tau"),
        (["--grid", "agent.tau=0.1,7"], "agent.tau = 7"),
        (["--grid", "parts.reward=default,absent:it"], "no module absent"),
        (["--grid", "agent.tau"], "key=a,b"),
        (["--seeds", 10**9], "at most 1,000"),
        (["--set", "real=true"], "no setting 'real'"),
        (["--resume", "."], "no sweep.json"),
    ],
)
def test_a_sweep_refuses_a_mistake_before_it_runs_anything(cli, arguments, message):
    done = cli("sweep", *arguments)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert not Path("runs").exists()


@pytest.mark.slow
def test_a_killed_sweep_goes_on_and_ends_with_a_ranked_table_and_figures(cli, spawn):
    command = ("sweep", *GRID, "--seeds", 2, "--steps", 4096, "--out", "my sweep", *TINY)
    process = spawn("-m", "ddpg_nav", *command, "--jobs", 1)
    wait_until(Path("my sweep/002-my_parts_keep_distance/seed-0/checkpoint.npz").exists, 240)
    children = psutil.Process(process.pid).children()
    process.kill()
    process.wait()
    assert not psutil.wait_procs(children, 30)[1] or children[0].status() == psutil.STATUS_ZOMBIE
    first = Path("my sweep/001-default/seed-0/policy.npz")
    written_ns = first.stat().st_mtime_ns
    assert "another sweep" in cli(*command, "--set", "agent.tau=0.5").stderr

    done = cli("sweep", "--resume", "my sweep")
    assert done.returncode == 0, done.stderr
    assert first.stat().st_mtime_ns == written_ns
    ranked = rows("my sweep/results.csv")
    assert [(row["rank"], row["seeds"]) for row in ranked] == [("1", "2"), ("2", "2")]
    assert {row["name"] for row in ranked} == {"default", "parts.reward=my_parts:keep_distance"}
    assert "rank" in done.stdout

    for name, flags in (("f.svg", ["--against", "time"]), ("f.pdf", ["--metric", "validation"])):
        assert cli("plot", "my sweep", "--out", name, *flags).returncode == 0
    assert ET.parse("f.svg").getroot().tag.endswith("svg")
    assert Path("f.pdf").read_bytes().startswith(b"%PDF")
    assert r"my\_parts:keep\_distance" in Path("f.tex").read_text()
    assert rows("f.csv")[1]["paired_episodes"] == "4"


@pytest.mark.slow
def test_a_run_that_fails_is_named_and_the_others_are_kept(cli):
    Path("late.py").write_text("def it(s):\n    assert len(s.default) < 9\n    return s.default")
    done = cli(
        "sweep", "--grid", "parts.reward=late:it,default", "--seeds", 1, "--steps", 2560, *TINY
    )
    assert (done.returncode, "late.py, line 2" in done.stderr) == (1, True)
    assert Path("runs/sweep-001/002-default/seed-0/test/summary.json").exists()


@pytest.mark.slow
def test_a_sweep_on_ray_survives_a_lost_worker(spawn, tmp_path_factory):
    pytest.importorskip("ray")
    # This keeps Ray on loopback. The cluster runs elsewhere, so the user's file has to travel.
    local = os.environ | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    local |= {"RAY_AUTH_MODE": "disabled"}
    start = (
        "import ray, sys; "
        "c = ray.init(address='local', num_cpus=1, include_dashboard=False, object_store_memory=10**8); "
        "print('at', c.address_info['address'], flush=True); sys.stdin.read(); ray.shutdown()"
    )
    head = spawn("-c", start, env=local, stdin=-1, cwd=tmp_path_factory.mktemp("cluster"))
    try:
        address = next(line for line in head.stdout if line.startswith("at ")).split()[1]
        assert address.startswith("127.0.0.1:")
        own = ("--set", "parts.reward=my_parts:keep_distance", "--seeds", 1, "--steps", 6000)
        sweep = spawn("-m", "ddpg_nav", "sweep", "--ray", address, *own, *TINY, env=local)

        def worker():
            family = psutil.Process(head.pid).children(recursive=True)
            return next((p for p in family if "_on_worker" in " ".join(p.cmdline())), None)

        wait_until(worker, 120).send_signal(signal.SIGKILL)
        output = sweep.communicate(timeout=300)[0]
        assert sweep.returncode == 0, output
        assert float(rows("runs/sweep-001/001-default/seed-0/episodes.csv")[0]["reward_own"])
    finally:
        head.stdin.close()
        head.wait(60)


@pytest.fixture
def released():
    """A finished sweep of two runs, in a folder whose name needs quoting."""
    return Path(shutil.copytree(ROOT / "test/release/sweep", "my sweep"))


def test_grid_values_stay_as_typed_where_the_setting_is_text():
    grid = parse_grid(["ros.model=001,1.10,true,default", "agent.hidden=[8,8],default"])
    assert grid["agent.hidden"] == [[8, 8], "default"]
    points = new_plan(Settings(), {"ros.model": grid["ros.model"]}, 1).points
    assert list(points) == ["001-001", "002-1.10", "003-true", "004-default"]
    assert [given.get("ros.model") for given in points.values()] == ["001", "1.10", "true", None]


def test_a_released_plan_still_matches_its_command(released):
    stored = stored_plan(released)
    settings = Settings().changed(stored.points["001-0.01"])
    assert new_plan(settings, parse_grid(["agent.tau=1e-2,0.050"]), 1) == stored


def test_the_command_that_finishes_a_sweep_can_be_pasted(cli, released):
    done = cli("sweep", "--out", released, *TINY)
    assert done.returncode == 2
    assert done.stderr.endswith("finish it: ddpg-nav sweep --resume 'my sweep'\n")


@pytest.mark.slow
def test_a_sweep_in_which_no_episode_ends_still_prints_its_table(cli):
    done = cli("sweep", "--seeds", 1, "--steps", 16, "--out", "001", *TINY)
    assert done.returncode == 0, done.stderr
    assert rows("001/001-default/seed-0/episodes.csv") == []
    assert done.stdout.startswith("rank")
    assert rows("001/results.csv")[0]["episodes"] == "4"


@pytest.mark.parametrize("content", ["{", "[7]", '{"format_version": 1}', "[" * 10**5], ids=len)
@pytest.mark.parametrize(
    "name", ["sweep.json", "001-0.01/seed-0/summary.json", "001-0.01/seed-0/test/summary.json"]
)
def test_a_damaged_json_file_gives_one_message(cli, released, name, content):
    (released / name).write_text(content)
    done = cli("sweep", "--resume", released) if name == "sweep.json" else cli("plot", released)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert f"{name} is damaged" in done.stderr


@pytest.mark.parametrize("content", [b"\xff\0\n\1\n", b"steps,outcome\nnan,arrival\n"])
@pytest.mark.parametrize("name", ["validation.csv", "episodes.csv", "test/episodes.csv"])
def test_a_damaged_csv_file_gives_one_message(cli, released, name, content):
    (released / "001-0.01/seed-0" / name).write_bytes(content)
    done = cli("plot", released)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert f"seed-0/{name} is damaged" in done.stderr


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("paper.pdf", "%PDF by Matplotlib"),
        ("paper.csv", "name,age\n"),
        ("paper.md", "| name | age |\n"),
        ("paper.tex", "\\begin{tabular}{lr}\n"),
    ],
)
def test_a_plot_never_replaces_a_file_of_the_users(cli, released, name, content):
    Path(name).write_text(content)
    done = cli("plot", released, "--out", "paper.pdf")
    assert (done.returncode, f"would overwrite {name}" in done.stderr) == (2, True)
    assert [file.read_text() for file in Path().glob("paper.*")] == [content]


@pytest.mark.parametrize("suffix", ["png", "pdf", "svg"])
def test_a_plot_replaces_its_earlier_output(cli, released, suffix):
    for _ in range(2):
        assert cli("plot", released, "--out", f"f.{suffix}").returncode == 0
    for table in ("f.csv", "f.md", "f.tex"):
        Path(table).unlink()
    assert cli("plot", released, "--out", f"f.{suffix}").returncode == 0


def test_tables_show_that_a_world_was_incomplete(cli, released):
    path = released / "002-0.05/seed-0/test/summary.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"incomplete_world": "Fetch it."}))
    for command in (("plot", path.parent), ("sweep", "--resume", released)):
        done = cli(*command)
        assert "clutter (builtin, incomplete)" in done.stdout
        assert "may be too high. Fetch it." in done.stderr
    places = [row["scored in"] for row in rows(released / "results.csv")]
    assert places == ["clutter (builtin)", "clutter (builtin, incomplete)"]


def test_flags_with_no_effect_get_a_warning(cli, released):
    done = cli("plot", released / "001-0.01/seed-0/test", "--metric", "return")
    assert (done.returncode, "--metric and --against have no effect" in done.stderr) == (0, True)
    done = cli("sweep", "--resume", released, "--jobs", 2, "--ray", "127.0.0.1:1")
    assert (done.returncode, "--jobs has no effect with --ray" in done.stderr) == (0, True)
    done = cli("sweep", "--steps", 9, "--grid", "steps=1,2", "--out", released)
    assert "given for steps has no effect" in done.stderr


def test_evaluations_share_one_table_in_which_names_stay_text(cli):
    name = "=a|b_$x^2$.npz"
    shutil.copy(read_policy("burger").path, name)
    assert cli("eval", "--policy", "dwa", "--episodes", 6, "--out", "one").returncode == 0
    shown = cli("eval", "--policy", name, "--policy", "dwa", "--episodes", 6, "--out", "two")
    assert "success gain" in shown.stdout
    assert cli("plot", "one", "two").returncode == 0
    _, other, same = rows("plot.csv")
    assert (other["name"], same["wins"], same["extra_time_s"]) == (f"'{name}", "0", "0")
    assert r"=a\|b\_\$x^2\$.npz" in Path("plot.md").read_text()
    assert r"=a\textbar{}b\_\$x\textasciicircum{}2\$.npz" in Path("plot.tex").read_text()
    assert "overwrite" in cli("plot", "one", "--out", "one/episodes.png").stderr
    assert "not the folder of a run" in cli("plot", ".").stderr


def test_any_episode_is_played_again_exactly_and_filmed(cli):
    where = ("--world", "crowd", "--set", "episode.max_steps=60")
    assert cli("eval", *where, "--episodes", 70, "--out", "all").returncode == 0
    assert cli("eval", *where, "--replay", 66, "--out", "one").returncode == 0
    assert rows("one/episodes.csv") == rows("all/episodes.csv")[66:67]
    assert Image.open("one/episode-66.gif").n_frames > 5


def test_snapshots_are_policies_and_a_run_records_its_code(cli):
    done = cli("train", "--steps", 5000, "--set", "train.snapshot_steps=2400", *QUICK)
    assert done.returncode == 0, done.stderr
    early, late = sorted(Path("runs/001/snapshots").iterdir())
    assert (early.name, late.name) == ("0000002400.npz", "0000004800.npz")
    assert np.any(
        read_policy(early).actor.weights["bias0"] != read_policy(late).actor.weights["bias0"]
    )
    assert len(json.loads(Path("runs/001/versions.json").read_text())["source_sha256"]) == 16


@pytest.fixture
def two_seeds(released):
    """One point of a sweep, whose two seeds arrived in all of their episodes, and in half."""
    point = released / "001-0.01"
    shutil.copytree(point / "seed-0", point / "seed-1")
    for seed, outcomes in enumerate((["arrival"] * 2, ["arrival", "timeout"])):
        path = point / f"seed-{seed}/test/episodes.csv"
        table = [row | {"outcome": outcomes[k % 2]} for k, row in enumerate(rows(path)[:2])]
        path.write_text(
            "".join(",".join(line) + "\n" for line in [table[0], *map(dict.values, table)])
        )
    return point


def test_one_point_is_plotted_with_its_label_and_columns_and_no_interval_passes_100(cli, two_seeds):
    for _ in range(2):  # The second time, it must know the tables for its own.
        done = cli("plot", two_seeds, "--label", "50% $ours", "--columns", "success, seeds")
        assert done.returncode == 0, done.stderr
    assert Path("plot.md").read_text().splitlines()[::2] == [
        "| name | success % | seeds |",
        r"| 50% \$ours | 75.0 (0.0-100.0) | 2 |",
    ]
    (row,) = rows("plot.csv")
    assert (row["success_rate_low"], row["success_rate_high"]) == ("0", "1")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--label", "one"), "in this order: agent.tau=0.01; default"),
        (("--columns", "sucess"), "any of: "),
    ],
)
def test_a_wrong_label_or_column_is_refused(cli, released, flags, message):
    done = cli("plot", released, *flags)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_the_legend_lies_outside_the_axes_and_within_the_figure(cli, released, monkeypatch):
    drawn = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: drawn.append(figure))
    assert cli("plot", released, "--label", "long " * 60, "--label", "short").returncode == 0
    (figure,) = drawn
    figure.draw_without_rendering()
    legend = figure.legends[0].get_window_extent()
    assert not legend.overlaps(figure.axes[0].get_tightbbox())
    assert all(figure.bbox.contains(*corner) for corner in legend.corners())
