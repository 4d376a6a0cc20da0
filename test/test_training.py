import json
import os
import pty
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, rows, wait_until
from PIL import Image

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.opening import EnvConfig, EnvFactory
from ddpg_nav.evaluation.comparison import chance_of_gain
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.evaluation.scores import Score
from ddpg_nav.navigator.observation import block_sizes
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.policy.policy import Actor
from ddpg_nav.sim.backend import make_builtin_env
from ddpg_nav.training.budget import with_budget
from ddpg_nav.training.checkpoint import read_checkpoint
from ddpg_nav.training.phase import Phase, PhaseRecord, plan_phases
from ddpg_nav.training.validation import BestPolicy, HeldOutValidation, OnlineValidation
from ddpg_nav.worlds.catalogue import checked_worlds


def weights(folder):
    return np.concatenate([value.ravel() for value in read_policy(folder).actor.weights.values()])


def latest_weights(folder):
    """The actor as the last update left it, whichever policy was kept."""
    return read_checkpoint(Path(folder))["learner"]["agent"]["arrays"]["actor"][0]


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def score(success, collisions, spl=None):
    spl = 0.8 * success if spl is None else spl
    return Score(100, success, (0, 1), collisions, 1 - success - collisions, spl, 9, 0.1, 1)


@pytest.fixture
def ok(cli):
    """Runs a command that must succeed."""

    def run(*arguments):
        done = cli(*arguments)
        assert done.returncode == 0, done.stderr
        return done

    return run


def with_room_for(size, *arguments):
    """Runs a command whose files cannot grow beyond `size` bytes, and returns its one error."""
    done = subprocess.run(
        [sys.executable, "-B", "-m", "ddpg_nav", *map(str, arguments)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2, done.stderr
    assert "Traceback" not in done.stderr
    (error,) = (line for line in done.stderr.splitlines() if line.startswith(("Error", "Warning")))
    return error


def pasted(command):
    """The arguments that a real shell gives `ddpg-nav` for this line."""
    script = f"ddpg-nav() {{ printf '%s\\0' \"$@\"; }}; {command}"
    return subprocess.check_output(["bash", "-c", script], text=True).split("\0")[:-1]


@pytest.mark.slow
def test_it_learns_clutter_and_leaves_a_whole_run_folder(cli):
    trained = cli(
        "train",
        "--steps",
        100_000,
        "--world",
        "clutter",
        "--set",
        "train.validations=2",
        "--set",
        "train.validation_episodes=64",
    )
    assert trained.returncode == 0
    assert "\r" not in trained.stderr
    assert json.loads(cli("eval", "--policy", "runs/001", "--json").stdout)["success_rate"] >= 0.85
    folder = Path("runs/001")
    summary = json.loads((folder / "summary.json").read_text())["phases"][0]
    assert len(rows(folder / "episodes.csv")) == summary["episodes"] > 500
    assert json.loads((folder / "versions.json").read_text())["format_version"] == 1
    assert Image.open(folder / "curves.png").width > 1000


@pytest.mark.slow
def test_a_fresh_run_learns_to_avoid_people_that_it_would_hit_if_it_ignored_them(ok):
    """`plaza` has no walls, and its people cross at random, so no fixed detour gets past them."""
    ok("train", "--robot", "courier", "--world", "plaza", "--steps", 150_000, "--seed", 0, *QUICK)
    policy = read_policy("runs/001")
    settings, robot = policy.adopt(
        load_settings("", {"mode": "eval", "world": "plaza", "drive.look_ahead": False})
    )
    config = EnvConfig(settings, robot, checked_worlds(settings, robot))
    sizes = block_sizes(settings.observation)

    def ignoring_people(observations):
        """The same actor on an empty floor. The stop check still sees everyone."""
        observations = observations.copy()
        observations[:, : sizes["sectors"] + sizes["danger"]] = 0
        return policy.actor(observations)

    learned, blind = (
        Score.of(play_episodes(act, make_builtin_env(config, Split.TEST, 100, 0), 200))
        for act in (policy.actor, ignoring_people)
    )
    assert learned.success_rate > max(0.6, blind.success_rate + 0.25)
    assert learned.collision_rate < blind.collision_rate - 0.25


@pytest.mark.slow
def test_a_short_time_budget_goes_on_learning_and_not_on_validation(cli):
    many = ("--set", "train.validations=50", "--set", "train.validation_episodes=10000")
    assert cli("train", "--policy", "burger", "--minutes", 0.4, *many).returncode == 0
    inherited, learned = rows(Path("runs/001/validation.csv"))
    assert inherited["episodes"] == learned["episodes"]
    assert 64 <= int(learned["episodes"]) < 10_000


def test_a_timed_ros_phase_spends_under_half_of_its_time_beginning_validations():
    span_s = 0.6 * 60 * 12
    phase = Phase(load_settings(), EnvFactory("Gazebo", "gazebo", None), np.inf, span_s)
    plan = HeldOutValidation(phase, PhaseRecord("Gazebo", 0), BestPolicy(print), None, None, None)
    assert plan.validations >= 1
    assert (plan.validations + 1) * plan.within_s < span_s / 2  # One is of the inherited policy.


@pytest.mark.parametrize("sim", ["gazebo", "classic", "builtin"])
def test_no_clock_ends_either_phase_of_a_default_run_through_ros(sim):
    settings = load_settings("", {"sim": sim})
    settings = with_budget(settings, load_robot("burger"), settings, over_ros=True)
    first, second = plan_phases(settings, EnvFactory(sim, sim, None))
    assert first.deadline_s == second.deadline_s == np.inf > first.steps > second.steps > 1000


@pytest.mark.parametrize(("budget", "of"), [((), "1,100,000"), (("--steps", 90_000), "90,000")])
def test_a_run_that_its_time_limit_cuts_short_says_so(ok, budget, of):
    said = ok("train", "--minutes", 0.001, *budget, "--out", "run", *QUICK).stderr
    assert "time limit cut the builtin phase short, at 128 steps: 0% of the " + of in said
    assert json.loads(Path("run/summary.json").read_text())["phases"][0]["ended_by"] == "time"
    assert "cut" not in ok("train", "--resume", "run", "--steps", 256).stderr
    assert json.loads(Path("run/summary.json").read_text())["phases"][0]["ended_by"] == "steps"


def test_the_figures_of_a_run_say_what_they_were_measured_among(ok):
    done = ok("train", "--steps", 128, "--set", "episode.max_steps=5", "--out", "run", *QUICK)
    among = "burger in everything, among its walkers, of whom 30% make way"
    among += " and 21% notice the robot late"
    assert among in done.stdout
    assert any(among in line for line in done.stderr.splitlines() if "validation at" in line)
    assert json.loads(Path("run/summary.json").read_text())["phases"][0]["measured_in"] == among
    assert rows("run/validation.csv")[0]["measured_in"] == among
    assert among in ok("plot", "run").stdout


def test_the_same_seed_and_steps_give_the_same_policy_also_from_the_runs_own_settings(ok):
    run = ("--seed", 3, "--world", "stage3", "--set", "agent.target_noise=0.1", *QUICK)
    ok("train", "--steps", 4000, *run)
    ok("train", "--config", "runs/001/settings.yaml")
    ok("train", "--config", "runs/001/settings.yaml", "--seed", 4)
    ok("train", "--steps", 128, *run, "--out", "untrained")
    assert not np.allclose(weights("runs/001"), weights("untrained"), atol=1e-3)
    assert np.array_equal(weights("runs/001"), weights("runs/002"))
    assert not np.array_equal(weights("runs/001"), weights("runs/003"))


def test_a_run_never_overwrites_another(cli):
    cli("train", "--steps", 100, "--out", "my run", *QUICK)
    before = Path("my run/checkpoint.npz").read_bytes()
    again = cli("train", "--steps", 100, "--out", "my run", *QUICK)
    assert (again.returncode, "--resume" in again.stderr) == (2, True)
    assert Path("my run/checkpoint.npz").read_bytes() == before


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_goes_on_from_its_checkpoint(cli, spawn, ending):
    process = spawn(
        "-m", "ddpg_nav", "train", "--steps", 10**8, "--set", "train.checkpoint_s=0.5", *QUICK
    )
    folder = Path("runs/001")
    wait_until(
        lambda: (
            (folder / "policy.npz").exists() and read_checkpoint(folder)["learner"]["steps"] > 6000
        )
    )
    assert "Another run is using" in cli("train", "--resume", folder).stderr
    process.send_signal(ending)
    assert process.wait(60) == (130 if ending == signal.SIGINT else -9)
    before = read_checkpoint(folder)["learner"]
    assert len(rows(folder / "episodes.csv")) >= read_checkpoint(folder)["records"][0]["episodes"]
    assert cli("plot", folder).returncode == 0

    assert cli("train", "--resume", folder, "--steps", before["steps"] + 640).returncode == 0
    after = read_checkpoint(folder)["learner"]
    assert after["steps"] == after["replay"]["added"] == before["steps"] + 640
    assert after["agent"]["arrays"]["steps"][1] == before["agent"]["updates"] + 10
    assert np.array_equal(after["replay"]["reward"][:6000], before["replay"]["reward"][:6000])
    numbers = [row["episode"] for row in rows(folder / "episodes.csv")]
    assert len(numbers) == len(set(numbers)) == read_checkpoint(folder)["records"][0]["episodes"]


def test_resume_refuses_other_settings_and_a_damaged_checkpoint(cli, ok):
    ok("train", "--steps", 3000, *QUICK)
    refused = cli("train", "--resume", "runs/001", "--set", "agent.tau=0.5")
    assert (refused.returncode, "agent.tau = 0.05" in refused.stderr) == (2, True)
    path = Path("runs/001/checkpoint.npz")
    damaged = bytearray(path.read_bytes())
    damaged[len(damaged) // 2] ^= 0xFF
    path.write_bytes(damaged)
    refused = cli("train", "--resume", "runs/001")
    assert (refused.returncode, "damaged" in refused.stderr) == (2, True)


def test_a_resume_on_a_full_disk_gives_one_message_and_changes_no_file(ok):
    ok("train", "--steps", 3000, "--out", "run", *QUICK)
    with Path("run/learning.csv").open("a") as log:
        log.write("builtin,3200,9")  # As a kill after the checkpoint leaves it.
    before = contents("run")
    for size in (0, 20_000):
        assert "same command" in with_room_for(size, "train", "--resume", "run", "--steps", 4000)
        assert contents("run") == before
    ok("train", "--resume", "run", "--steps", 4000)
    assert "3200,9b" not in Path("run/learning.csv").read_text()


def test_a_run_that_cannot_start_on_a_full_disk_can_be_started_again(ok):
    command = ("train", "--steps", 2560, *QUICK, "--out")
    ok(*command, "compiled")
    assert "same command" in with_room_for(1000, *command, "run")
    ok(*command, "run")


def test_a_disk_that_fills_while_training_leaves_a_run_that_goes_on(ok):
    ok("train", "--steps", 3000, "--out", "short", *QUICK)
    size = Path("short/checkpoint.npz").stat().st_size
    error = with_room_for(size, "train", "--steps", 6000, "--out", "my run", *QUICK)
    assert np.isfinite(weights("my run")).all()
    ok(*pasted(error.partition("Go on with: ")[2]))
    assert read_checkpoint(Path("my run"))["learner"]["steps"] >= 6000


def test_an_evaluation_on_a_full_disk_keeps_whole_episodes(ok):
    ok("eval", "--episodes", 30, "--out", "all")
    assert "Cannot write in e" in with_room_for(2000, "eval", "--episodes", 30, "--out", "e")
    kept = rows("e/episodes.csv")
    assert 5 < len(kept) < 30
    assert all(row in rows("all/episodes.csv") for row in kept)
    assert set(contents("e")) == {"episodes.csv", "versions.json"}


def test_a_killed_evaluation_has_its_finished_episodes_on_disk(cli, spawn):
    Path("killer.py").write_text(
        "import os\n"
        "class Killer:\n"
        "    period, goals = 0.2, 0\n"
        "    def reset(self): self.goals += 1\n"
        "    def command(self, scan, pose, velocity, goal):\n"
        "        if self.goals > 3: os.kill(os.getpid(), 9)\n"
        "        return 0.2, 0\n"
    )
    process = spawn("-m", "ddpg_nav", "eval", "--policy", "killer:Killer", "--out", "e")
    assert process.wait(200) == -signal.SIGKILL
    assert [row["episode"] for row in rows("e/episodes.csv")] == ["0", "1", "2"]
    plotted = cli("plot", "e")  # The quick episodes of a batch end first, so these are no score.
    assert plotted.returncode == 2
    assert "was cut short" in plotted.stderr


@pytest.mark.parametrize("folder", ["my run", 'it\'s "$HOME"; *', "dwa"])
def test_the_commands_that_a_run_suggests_can_be_pasted(cli, ok, monkeypatch, folder):
    with monkeypatch.context() as patch:
        patch.setattr("ddpg_nav.training.trainer.Trainer._log_step", lambda it, *_: it.stop.set())
        stopped = cli("train", "--steps", 256, "--out", folder, *QUICK)
    assert stopped.returncode == 130
    ok(*pasted(stopped.stderr.partition("Go on with: ")[2]))
    assert read_checkpoint(Path(folder))["records"][0]["steps"] == 256
    tried = ok(*pasted(stopped.stdout.partition("Try: ")[2]), "--episodes", 1)
    assert f"Loaded {folder}/policy.npz" in tried.stderr


@pytest.mark.parametrize(
    ("start", "steps", "setting"),
    [(("--policy", "burger"), 4000, "agent.critic_warmup"), ((), 1000, "noise.warmup_steps")],
)
def test_a_budget_within_the_warm_up_says_why_it_cannot_learn(ok, start, steps, setting):
    said = ok("train", *start, "--steps", steps, *QUICK).stderr
    assert "will not learn anything" in said
    assert setting in said
    unlearned = latest_weights("runs/001")
    assert (
        "within the warm-up" in ok("train", "--resume", "runs/001", "--steps", steps + 200).stderr
    )
    assert np.array_equal(latest_weights("runs/001"), unlearned)

    said = ok("train", *start, "--steps", steps, "--set", f"{setting}=10", *QUICK).stderr
    assert "warm-up" not in said
    assert not np.array_equal(latest_weights("runs/002"), unlearned)


def test_a_run_whose_time_is_spent_before_it_starts_is_still_validated(ok):
    assert "within the warm-up" in ok("train", "--minutes", 0.001, *QUICK).stderr
    assert len(rows("runs/001/validation.csv")) == 1


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        (score(0.1, 0.9), score(0, 0)),
        (score(0.01, 0.99), score(0, 0)),
        (score(0.6, 0.4), score(0.5, 0)),
        (score(0.9, 0), score(0.9, 0.1)),
        (score(0, 0), score(0, 0.5)),
        (score(1, 0, spl=0.9), score(1, 0, spl=0.8)),
    ],
)
def test_more_arrivals_win_and_the_rest_decides_only_between_near_rates(better, worse):
    assert better.merit > worse.merit


def test_a_later_phase_must_beat_what_it_inherited_on_its_own_backend():
    best, first, second = BestPolicy(print), PhaseRecord("builtin", 0), PhaseRecord("gazebo", 0)
    for actor, success in (("early", 0.5), ("peak", 0.9), ("late", 0.7)):
        best.consider(actor, score(success, 0.1), first, [])
    best.note_inherited(score(0.6, 0.1), second, [1] * 60 + [0] * 40)
    best.consider("worse", score(0.5, 0), second, [1] * 50 + [0] * 50)
    best.consider("lucky", score(0.7, 0.3), second, [0] * 30 + [1] * 70)  # 40 wins, 30 losses.
    assert (best.actor, best.kept_from) == ("peak", "builtin")
    best.consider("refined", score(0.7, 0.3), second, [1] * 70 + [0] * 30)  # 10 wins, no loss.
    assert (best.actor, best.kept_from) == ("refined", "gazebo")


@pytest.mark.parametrize(
    ("wins", "losses", "exact"), [(2, 0, 1 / 4), (6, 0, 1 / 64), (9, 1, 11 / 1024), (0, 0, 1)]
)
def test_the_chance_of_a_gain_is_that_of_as_many_heads(wins, losses, exact):
    before, after = [0] * wins + [1] * (losses + 20), [1] * wins + [0] * losses + [1] * 20
    assert chance_of_gain(before, after) == pytest.approx(exact, rel=0.1, abs=0.006)


@pytest.mark.parametrize(
    ("kept", "new", "pairs", "is_replaced"),
    [("idle", "good", 10, True), ("idle", "good", 3, False), ("good", "good", 10, False)],
)
def test_on_a_robot_only_paired_evidence_replaces_the_policy(kept, new, pairs, is_replaced):
    policy = read_policy("burger")
    good = policy.actor.weights
    actors = {"good": good, "idle": {name: 0 * value for name, value in good.items()}}
    given = {"world": "stage1", "episode.max_goal_m": 1.5, "episode.max_steps": 70}
    given |= {"pretrain": False, "ros.validation_episodes": pairs}
    settings, robot = policy.adopt(load_settings("", given))
    config = EnvConfig(settings, robot, checked_worlds(settings, robot))
    env = make_builtin_env(config, Split.TRAIN, 1, 0)  # Like a robot, it never repeats a goal.
    (phase,) = plan_phases(settings, EnvFactory("robot", "auto", None, real_time=True))
    best, record = BestPolicy(print, Actor(actors[kept]), "start"), PhaseRecord("robot", 0)
    actor = Actor(actors[new])
    OnlineValidation(phase, record, best, lambda *_: env).run(actor)
    assert record.inherited["episodes"] == record.best["episodes"] == pairs
    assert (best.actor is actor, best.kept_from == "robot") == (is_replaced, is_replaced)


def test_the_best_policy_is_kept_over_a_resume(ok, monkeypatch):
    scores = iter([score(0.1, 0.9), score(0, 0), score(0.2, 0.8)])
    monkeypatch.setattr(Score, "of", lambda _: next(scores))
    ok("train", "--steps", 2560, "--out", "run", *QUICK)
    first = weights("run")
    ok("train", "--resume", "run", "--steps", 2816)
    assert np.array_equal(weights("run"), first)
    assert not np.array_equal(latest_weights("run"), first)
    ok("train", "--resume", "run", "--steps", 3072)
    assert np.array_equal(weights("run"), latest_weights("run"))


def test_a_loaded_actor_waits_for_a_new_critic_and_a_worse_policy_is_not_kept(ok):
    ok("train", "--policy", "burger", "--steps", 4000, *QUICK)
    assert read_checkpoint(Path("runs/001"))["learner"]["agent"]["updates"] > 0
    assert np.array_equal(latest_weights("runs/001"), weights("burger"))
    # The two penalties would pull the actor back to something that drives.
    changes = "critic_warmup=0", "actor_lr=0.5", "smoothness=0", "saturation_penalty=0"
    wreck = [word for change in changes for word in ("--set", f"agent.{change}")]
    wrecked = ok("train", "--policy", "burger", "--steps", 4000, *wreck, *QUICK)
    assert not np.allclose(latest_weights("runs/002"), weights("burger"), atol=0.1)
    inherited, learned = (float(row["success_rate"]) for row in rows("runs/002/validation.csv"))
    assert inherited > learned
    assert "and so does not replace, the one that was kept" in wrecked.stderr
    assert "from the starting policy" in wrecked.stdout
    assert np.array_equal(weights("runs/002"), weights("burger"))


def test_a_run_folder_brings_its_critic_unless_the_reward_changed(ok):
    ok("train", "--steps", 3000, *QUICK)
    onward = ("train", "--policy", "runs/001", "--steps", 128, *QUICK)
    assert "actor waits" not in ok(*onward).stderr
    assert "actor waits" in ok(*onward, "--set", "reward.time=0").stderr
    first, kept, fresh = (read_checkpoint(Path(f"runs/00{n}"))["learner"] for n in (1, 2, 3))
    assert kept["agent"]["updates"] > first["agent"]["updates"] > fresh["agent"]["updates"]
    assert kept["replay"]["added"] == first["replay"]["added"] + 128
    assert fresh["replay"]["added"] == 128


def test_cuda_is_refused_with_the_reason_where_there_is_none(cli, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    done = cli("train", "--steps", 3000, "--set", "device=cuda", *QUICK)
    assert (done.returncode, "finds 0 CUDA devices" in done.stderr) == (2, True)
    assert not Path("runs").exists()


def test_cuda_learns_on_the_gpu(ok):
    import torch

    if not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    ok("train", "--steps", 128, "--set", "device=cuda", *QUICK)
    untrained = weights("runs/001")
    ok("train", "--steps", 3000, "--set", "device=cuda", *QUICK)
    assert torch.cuda.max_memory_allocated() > 0
    assert not np.allclose(weights("runs/002"), untrained, atol=1e-3)


def test_tensorboard_gets_the_validations(ok):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    ok("train", "--steps", 640, "--set", "train.tensorboard=true", *QUICK)
    assert (
        EventAccumulator("runs/001/tensorboard").Reload().Scalars("validation/success_rate")[0].step
        == 640
    )


def test_a_terminal_gets_a_bar_with_success_and_time_left(spawn):
    ours, theirs = pty.openpty()
    terminal = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    spawn("-m", "ddpg_nav", "train", "--steps", 10**7, stderr=theirs, env=terminal)
    os.close(theirs)
    shown = b""
    while b" left" not in shown:
        shown += os.read(ours, 4096)
    os.close(ours)
    assert b"success" in shown
    assert b"\r\x1b[2K" in shown


def test_policies_are_compared_on_the_same_episodes(cli):
    cli("train", "--steps", 64, "--out", "=poor", *QUICK)
    compared = cli(
        "eval", "--policy", "burger", "--policy", "=poor", "--episodes", 70, "--json", "--out", "e"
    )
    good, poor = json.loads(compared.stdout)
    assert good["success_rate"] > 0.9 > 0.3 > poor["success_rate"]
    assert poor["success_rate"] + poor["collision_rate"] + poor["timeout_rate"] == pytest.approx(1)
    log = rows("e/episodes.csv")
    assert [row["shortest_m"] for row in log[:70]] == [row["shortest_m"] for row in log[70:]]
    assert log[-1]["policy"] == "'=poor"
    assert Image.open("e/trajectories-2.png").height > 500


def test_an_episode_is_the_same_in_a_batch_of_any_size(ok):
    ok("eval", "--episodes", 3, "--out", "few")
    ok("eval", "--episodes", 30, "--out", "many")
    few, many = (
        [float(row["path_m"]) for row in rows(f"{n}/episodes.csv")] for n in ("few", "many")
    )
    assert (len(few), len(many), len(set(few))) == (3, 30, 3)
    assert few == pytest.approx(many[:3], abs=1e-3)


def test_max_speed_slows_a_simulated_robot(ok):
    def top_mps(folder):
        log = rows(f"{folder}/episodes.csv")
        return max(float(row["path_m"]) / float(row["time_s"]) for row in log)

    for command in (("eval", "--episodes", 4), ("train", "--steps", 2560, *QUICK)):
        flags = (*command, "--policy", "burger", "--set", "episode.max_steps=15")
        ok(*flags, "--out", f"{command[0]} free")
        ok(*flags, "--out", f"{command[0]} capped", "--max-speed", 0.05)
        assert 0.02 < top_mps(f"{command[0]} capped") < 0.056  # The wheels' gain errs by 10%.
        assert top_mps(f"{command[0]} free") > 0.1


def test_videos_are_filmed_and_replace_earlier_videos(ok):
    import imageio_ffmpeg

    for name in ("a film.gif", "a film.mp4"):
        command = ("eval", "--world", "stage4", "--episodes", 1, "--video", name)
        ok(*command, "--set", "episode.max_steps=4")
        short = Path(name).stat().st_size
        ok(*command)
        assert Path(name).stat().st_size > short
    assert Image.open("a film.gif").n_frames > 5
    assert imageio_ffmpeg.count_frames_and_secs("a film.mp4")[0] > 5


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        (("--world", "map.yaml", "--video", "map.gif"), "map.gif"),
        (("--video", "notes.mp4"), "notes.mp4"),
        (("--video", "link.gif"), "link.gif"),
        (("--policy", "burger", "--policy", "dwa", "--video", "run.gif"), "run-2.gif"),
    ],
)
def test_a_video_replaces_no_input_and_no_other_file(cli, flags, name):
    Image.fromarray(np.pad(np.full((80, 80), 254, np.uint8), 2)).save("map.gif")
    Path("map.yaml").write_text(
        "{image: map.gif, resolution: 0.05, origin: [0, 0, 0], negate: 0, "
        "occupied_thresh: 0.65, free_thresh: 0.196}"
    )
    for notes in ("notes.mp4", "run-2.gif"):
        Path(notes).write_text("mine")
    Path("link.gif").symlink_to("map.yaml")
    before = contents(".")
    done = cli("eval", "--episodes", 1, *flags)
    assert (done.returncode, name in done.stderr.splitlines()[-1]) == (2, True), done.stderr
    assert contents(".") == before
