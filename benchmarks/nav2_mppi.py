"""Gives our controller and MPPI the same deliveries inside an installed Nav2, in real time.

python benchmarks/nav2_mppi.py MAP [--trials N] [--people N...] [--jobs N] [--out DIR]

Each trial has processes and a ROS domain of its own. One that is already in DIR is not run again.
"""

import argparse
import json
import math
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from threading import Event, Thread

import nav2_stack
import numpy as np
import psutil
from action_msgs.msg import GoalStatus
from mppi_trips import ARRIVED_M, PEOPLE, ROBOT, SAMPLE_S, as_nav2_reads, manners, spread, trip
from nav2_msgs.action import NavigateToPose
from rclpy.action import ActionClient

from ddpg_nav.config.settings import Split
from ddpg_nav.ros import messages
from ddpg_nav.ros.isolation import local_environment
from ddpg_nav.ros.node import open_node

CONTROLLERS = ("ours", "MPPI")
_FIRST_DOMAIN = 30
_STARTS = 3  # On a busy machine Nav2's bring-up may hang, before there is anything to measure.
_DID_NOT_START = 3  # The exit status for that.


@contextmanager
def delivery(
    map_file: Path, controller: str, people: int, number: int, folder: Path, split=Split.TEST
) -> Iterator:
    """Bring up one trial, and yield its episode, its robot's node and the processes."""
    episode, stand_in = trip(map_file, people, number, split)
    with_us = controller == "ours"
    with ExitStack() as stack:
        node = stack.enter_context(open_node("robot_base", local=True))
        base, stop = nav2_stack.LocalisedStandIn(node, stand_in), Event()
        thread = Thread(target=base.run, args=[stop.is_set])
        thread.start()
        stack.callback(thread.join)
        stack.callback(stop.set)
        params = nav2_stack.parameters(stand_in.robot, map_file, with_us=with_us)
        ours = ("--nav2", "--policy", ROBOT) if with_us else ()
        processes = nav2_stack.start(stack, folder, params, ours)
        nav2_stack.favour_controllers(processes)
        yield episode, base, processes


def _cpu_s(process: psutil.Process | None) -> float:
    family = [process, *process.children()] if process else []
    return sum(sum(member.cpu_times()[:2]) for member in family)


def play(map_file: Path, controller: str, people: int, number: int, folder: Path) -> dict:
    """Make one delivery, and return its measures. Contact is judged by the true pose."""
    with delivery(map_file, controller, people, number, folder) as (episode, base, processes):
        stand_in, goal = base.stand_in, NavigateToPose.Goal()
        goal.pose.header.frame_id = "map"
        goal.pose.pose = messages.to_pose(np.append(episode.route.goal, 0.0))
        client = ActionClient(base.node, NavigateToPose, "navigate_to_pose")
        client.wait_for_server()
        time.sleep(2)  # For the costmaps to fill.
        watched = [processes["controller_server"], processes.get("ddpg_nav")]
        cpu_before_s = np.array([_cpu_s(process) for process in watched])
        reply = client.send_goal_async(goal)
        began_s, began_on_robot_s = time.monotonic(), stand_in.time_s
        limit_s = 3 * episode.shortest_m / stand_in.robot.max_linear_mps
        commands, touched_s, result = [], [], None
        while not (result and result.done()) and time.monotonic() - began_s < limit_s:
            time.sleep(SAMPLE_S - (time.monotonic() - began_s) % SAMPLE_S)
            commands.append(stand_in.command)
            if stand_in.least_clearance_m <= 0:
                touched_s.append(time.monotonic())
                stand_in.least_clearance_m = math.inf
            if reply.done() and not result:
                result = reply.result().get_result_async()
        time_s = time.monotonic() - began_s
        cpu = (np.array([_cpu_s(process) for process in watched]) - cpu_before_s) / time_s
        succeeded = (
            result and result.done() and result.result().status == GoalStatus.STATUS_SUCCEEDED
        )
        is_near = math.dist(stand_in.true_pose[:2], episode.route.goal) < ARRIVED_M
        return manners(commands, touched_s) | {
            "arrived": bool(succeeded and is_near),
            "drove_into": base.drove_into,
            "time_s": time_s,
            "shortest_m": episode.shortest_m,
            "cpu": cpu.tolist(),  # Shares of a core: controller_server, and our two processes.
            "real_time_factor": (stand_in.time_s - began_on_robot_s) / time_s,
        }


def _trial(
    options: argparse.Namespace, index: int, number: int, people: int, controller: str
) -> dict:
    folder = options.out / f"{controller}-{people}-{number}"
    if not (folder / "result.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        command = [sys.executable, __file__, options.map, "--out", folder]
        command += ["--one", controller, str(people), str(number)]
        domain = {"ROS_DOMAIN_ID": str(_FIRST_DOMAIN + index % 60)}
        for _ in range(_STARTS):
            done = subprocess.run(command, env=local_environment() | domain)
            if done.returncode != _DID_NOT_START:
                break
        done.check_returncode()
    result = json.loads((folder / "result.json").read_text())
    return result | {"controller": controller, "people": people, "number": number}


def print_table(results: list[dict]) -> None:
    """Print a row for each controller. Times are of the trials in which both arrived."""
    print("| People | Controller | Arrived | With no contact | Contacts | Drove into | Time, s "
          "| Steering, rad/s² | Acceleration, m/s² | controller_server, % | Ours, % |")  # fmt: skip
    for people, controller in product(sorted({each["people"] for each in results}), CONTROLLERS):
        both = [result for result in results if result["people"] == people]
        failed = {result["number"] for result in both if not result["arrived"]}
        own = [result for result in both if result["controller"] == controller]
        contacts = [result["contacts"] for result in own]
        arrived = np.array([result["arrived"] for result in own])
        cells = [
            people,
            controller,
            f"{arrived.sum()} of {len(own)}",
            (arrived & (np.array(contacts) == 0)).sum(),
            sum(contacts),
            sum(result["drove_into"] for result in own),
            spread([result["time_s"] for result in own if result["number"] not in failed], 0),
            *(spread([result["accelerations"][axis] for result in own], 2) for axis in (1, 0)),
            *(spread([100 * result["cpu"][part] for result in own], 0) for part in (0, 1)),
        ]
        print("|", " | ".join(map(str, cells)), "|")
    print("Least real-time factor:", min(result["real_time_factor"] for result in results))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("map", type=Path, help="A Nav2 map's YAML file.")
    parser.add_argument("--trials", type=int, default=20, help="For each row of the table.")
    parser.add_argument("--people", type=int, nargs="+", default=PEOPLE, help="A row for each.")
    parser.add_argument("--jobs", type=int, default=1, help="Trials that run at once.")
    parser.add_argument("--out", type=Path, default=Path("runs/nav2"))
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        controller, people, number = options.one
        map_file = as_nav2_reads(options.map, options.out)
        try:
            result = play(map_file, controller, int(people), int(number), options.out)
        except TimeoutError:
            sys.exit(_DID_NOT_START)
        (options.out / "result.json").write_text(json.dumps(result))
        return
    trials = enumerate(product(range(options.trials), options.people, CONTROLLERS))
    with ThreadPoolExecutor(options.jobs) as pool:
        print_table(list(pool.map(lambda trial: _trial(options, trial[0], *trial[1]), trials)))


if __name__ == "__main__":
    main()
