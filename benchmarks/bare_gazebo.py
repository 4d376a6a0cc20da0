"""Gazebo alone, stepping our world and robot, with its lidar rendering."""

import multiprocessing
import tempfile
import time
import uuid
import xml.etree.ElementTree as ET
from contextlib import closing, contextmanager
from pathlib import Path

from ddpg_nav.ros.gazebo.installed import modern_gazebo
from ddpg_nav.ros.gazebo.models import ROBOT, WORLD
from ddpg_nav.ros.gazebo.modern import PHYSICS_STEP_S, starting_world
from ddpg_nav.ros.gazebo.services import Bindings
from ddpg_nav.ros.isolation import local_discovery, local_environment
from ddpg_nav.ros.processes import ChildProcess
from ddpg_nav.worlds.formats.sdf_output import scene_models
from ddpg_nav.worlds.formats.sdf_poses import planar_pose, set_pose

_PERIOD_S = 0.2


def _listen(partition, command, scanned) -> None:
    """In a process of its own, since blocking requests hang in one that subscribes."""
    with local_discovery():
        gazebo = Bindings(modern_gazebo().bindings, partition)
    gazebo.node.subscribe(
        gazebo.message_type("laserscan", "LaserScan"), "/scan", lambda _: scanned.release()
    )
    twist = gazebo.message_type("twist", "Twist")
    publisher = gazebo.node.advertise("/cmd_vel", twist)
    while True:
        publisher.publish(twist(linear={"x": command[0]}, angular={"z": command[1]}))
        time.sleep(1)


@contextmanager
def bare_gazebo(robot, scene, start, command):
    """Gives a function that steps one period, and waits for its scan."""
    partition, context = uuid.uuid4().hex, multiprocessing.get_context("spawn")
    scanned = context.Semaphore(0)
    listener = context.Process(target=_listen, args=(partition, command, scanned), daemon=True)
    with tempfile.TemporaryDirectory() as folder, local_discovery():
        root, path = ET.fromstring(starting_world(robot, _PERIOD_S, 0.2)), Path(folder, "world.sdf")
        root[0].append(scene_models(scene, "scene", path.parent)[0])
        set_pose(root.find(f"world/model[@name='{ROBOT}']"), planar_pose(*start))
        path.write_bytes(ET.tostring(root))
        environment = local_environment() | {"GZ_PARTITION": partition}
        server = ["gz", "sim", "-s", "--headless-rendering", str(path)]
        with closing(ChildProcess("Gazebo", server, environment)):
            listener.start()
            gazebo = Bindings(modern_gazebo().bindings, partition)

            def step() -> bool:
                request = {"pause": True, "multi_step": round(_PERIOD_S / PHYSICS_STEP_S)}
                return gazebo.request(WORLD, "control", request, 2) and scanned.acquire(timeout=2)

            try:
                if sum(step() for _ in range(40)) < 20:
                    raise RuntimeError("Gazebo sends no scans.")
                while scanned.acquire(timeout=0.5):
                    pass
                yield step
            finally:
                listener.kill()
