"""Every command that needs no ROS, from a wheel installed with its declared dependencies alone.

It needs a package index, so pytest collects it only when it is named, as by `make test-wheel`.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import trimesh
from bag_writer import Drive, write_bag
from helpers import QUICK, ROOT
from PIL import Image

# Small enough to run as plain Python, which saves each fresh installation a minute of compiling.
TINY_RUN = [*QUICK, "--world", "stage1", "--steps", "120"]
for assignment in (
    "agent.hidden=[4]",
    "agent.batch_size=4",
    "noise.warmup_steps=100",
    "train.robots=2",
    "train.validation_episodes=1",
    "episode.max_steps=10",
):
    TINY_RUN += ["--set", assignment]


def run(*command, status=0):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}
    done = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        env=environment | {"NUMBA_DISABLE_JIT": "1"},
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


@pytest.fixture(scope="module")
def ddpg_nav(tmp_path_factory):
    """The installed command."""
    folder = tmp_path_factory.mktemp("wheel")
    junk = shutil.ignore_patterns(".*", "runs", "build", "install", "log", "*.egg-info")
    source = shutil.copytree(ROOT, folder / "source", ignore=junk)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, source)
    shutil.rmtree(source)
    (wheel,) = folder.glob("*.whl")
    run(sys.executable, "-m", "venv", folder / "venv")
    constraints = ROOT / "constraints.txt"
    run(folder / "venv/bin/pip", "install", "--no-compile", "--constraint", constraints, wheel)
    return folder / "venv/bin/ddpg-nav"


def test_train_eval_and_plot(ddpg_nav):
    run(ddpg_nav, "train", *TINY_RUN, "--out", "run")
    assert Path("run/curves.png").is_file()
    arguments = "--policy run --world stage1 --episodes 1 --set episode.max_steps=5 --video a.gif"
    assert json.loads(run(ddpg_nav, "eval", *arguments.split(), "--json").stdout)["episodes"] == 1
    run(ddpg_nav, "plot", "run", "--out", "plot.png")
    assert Path("a.gif").is_file()
    assert "class Player" in Path("runs/eval-001/report.html").read_text()
    assert Path("plot.png").is_file()


def test_sweep(ddpg_nav):
    run(ddpg_nav, "sweep", *TINY_RUN, "--seeds", 1, "--episodes", 1, "--out", "sweep")
    assert Path("sweep/results.csv").is_file()


def test_world_reads_maps_and_meshes(ddpg_nav):
    Image.new("L", (60, 60), 254).save("map.pgm")
    Path("map.yaml").write_text(
        "image: map.pgm\nresolution: 0.05\norigin: [0, 0, 0]\nnegate: 0\n"
        "occupied_thresh: 0.65\nfree_thresh: 0.196\n"
    )
    run(ddpg_nav, "world", "map.yaml", "--png", "map.png", "--sdf", "map.sdf")
    assert Path("map.png").is_file()
    assert Path("map.sdf").is_file()

    models = ""
    for x, suffix in enumerate(("dae", "obj", "stl")):
        trimesh.creation.box().export(f"box.{suffix}")
        geometry = f"<geometry><mesh><uri>box.{suffix}</uri></mesh></geometry>"
        link = f"<link name='l'><collision name='c'>{geometry}</collision></link>"
        pose = f"<pose>{2 * x} {2 * x} 0.4 0 0 0</pose>"
        models += f"<model name='{suffix}'><static>1</static>{pose}{link}</model>"
    Path("boxes.sdf").write_text(f"<sdf version='1.6'><world name='w'>{models}</world></sdf>")
    done = run(ddpg_nav, "world", "boxes.sdf")
    assert "box." not in done.stdout + done.stderr  # A mesh is named only if it is left out.


@pytest.mark.parametrize(
    ("name", "storage", "compression"),
    [("bag", "sqlite3", None), ("bag", "mcap", "STORAGE"), ("old.bag", "sqlite3", "LZ4")],
)
def test_bag(ddpg_nav, name, storage, compression):
    write_bag(name, Drive([(3, 0.1, 0)]), storage, compression)
    run(ddpg_nav, "bag", name, "--policy", "burger", "--goal", 1, 0, "--out", "report")
    assert Path("report/report.html").is_file()


def test_robot_reads_xacro_with_no_ros(ddpg_nav):
    example = ROOT / "examples" / "own_robot"
    sources = [
        "--urdf",
        example / "rover.urdf.xacro",
        "--nav2-params",
        example / "nav2_params.yaml",
    ]
    run(ddpg_nav, "robot", *sources, "--out", "rover.yaml", "--png", "rover.png")
    assert "wheel_separation_m: 0.28 " in Path("rover.yaml").read_text()
    assert Path("rover.png").is_file()
    assert "needs ROS 2" in run(ddpg_nav, "robot", "--real", "--out", "real.yaml", status=2).stderr


def test_doctor(ddpg_nav):
    said = run(ddpg_nav, "doctor").stdout
    for finding in ("installed for training", "installed for bags", "the shipped policies load"):
        assert finding in said


def test_commands_name_what_they_lack(ddpg_nav):
    assert "pip install onnx" in run(ddpg_nav, "export", status=2).stderr
    for command in ("guard", "stand-in"):
        assert "--robot" in run(ddpg_nav, command, "--help").stdout
        assert "needs ROS 2" in run(ddpg_nav, command, status=2).stderr


def test_export_with_its_extra(ddpg_nav):
    """It comes last, since it adds to the installation."""
    run(ddpg_nav.with_name("pip"), "install", "--no-compile", "onnx")
    run(ddpg_nav, "export")
    assert Path("policy.onnx").is_file()
