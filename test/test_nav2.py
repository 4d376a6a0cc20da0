"""Nav2's own nodes around the stand-in, in real time. Each class shares one bring-up."""

import math
import time
from contextlib import ExitStack, contextmanager
from threading import Event, Thread

import numpy as np
import pytest
from helpers import wait_until
from PIL import Image
from rig import ROOM, action_client
from scenes import scene_of

from ddpg_nav.config.robot import load_robot
from ddpg_nav.sim.stand_in import StandIn

pytestmark = [pytest.mark.ros, pytest.mark.needs("nav2_bringup", "nav2_waypoint_follower")]
CORNERS = [(1.8, 1.8), (-1.8, 1.8), (-1.8, -1.8), (1.8, -1.8)]
OFF_THE_MAP = (2.95, 0)  # In a wall, so that the planner fails and the recoveries begin.
SUCCEEDED = 4  # As in GoalStatus.
INSIDE = ("--nav2", "--robot", "waffle_pi")


def nav2_stack():
    import nav2_stack  # It needs rclpy.

    return nav2_stack


def write_map(folder, name, cells):
    Image.fromarray(cells).save(folder / f"{name}.pgm")
    (folder / f"{name}.yaml").write_text(
        f"image: {name}.pgm\nresolution: 0.05\norigin: [-3.1, -3.1, 0]\n"
        "negate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
    )
    return folder / f"{name}.yaml"


def result_of(future, timeout_s=60):
    wait_until(future.done, timeout_s)
    return future.result()


class Site:
    """A Waffle Pi in a room, Nav2's servers, and `ddpg-nav eval` with the arguments `ours`."""

    def __init__(self, stack, folder, ours, wiring, changes=None, simulated=False):
        from geometry_msgs.msg import Twist, TwistStamped
        from nav2_msgs import action
        from std_srvs.srv import SetBool

        from ddpg_nav.ros.node import open_node

        nav2, robot, self.folder = nav2_stack(), load_robot("waffle_pi"), folder
        self.node = node = stack.enter_context(open_node("robot_base", local=True, logs=False))
        self.stand_in = StandIn(robot, "", scene_of(ROOM), (0, 0, 0))
        self.kind = TwistStamped if simulated else Twist
        self.base = nav2.LocalisedStandIn(node, self.stand_in, self.kind, simulated=simulated)
        self.teleop = node.create_publisher(self.kind, "cmd_vel", 10)
        self._emergency = node.create_client(SetBool, "emergency_stop")
        self._clients = {
            name: action_client(node, getattr(action, name.title().replace("_", "")), name)
            for name in ("navigate_to_pose", "navigate_through_poses", "follow_waypoints", "spin")
        }
        stop = Event()
        thread = Thread(target=self.base.run, args=[stop.is_set])
        thread.start()
        stack.callback(thread.join)
        stack.callback(stop.set)
        room = np.pad(np.full((100, 100), 254, np.uint8), 12)
        params = nav2.parameters(robot, write_map(folder, "room", room), with_us=True)
        for server, values in (changes or {}).items():
            params[server]["ros__parameters"] |= values
        params["/**"] = {"ros__parameters": {"enable_stamped_cmd_vel": simulated}}
        clock = ("-p", f"use_sim_time:={simulated}")
        self.processes = nav2.start(stack, folder, params, ours, wiring, clock)

    def log(self, name="ddpg_nav"):
        return (self.folder / f"{name}.log").read_text()

    def pose(self, point):
        from geometry_msgs.msg import PoseStamped

        from ddpg_nav.ros.messages import to_pose

        pose = PoseStamped(pose=to_pose((*point, 0)))
        pose.header.frame_id = "map"
        return pose

    def ask(self, name, **fields):
        client = self._clients[name]
        assert client.wait_for_server(30)
        handle = result_of(client.send_goal_async(client._action_type.Goal(**fields)))
        assert handle.accepted
        return handle

    def go_to(self, point):
        return self.ask("navigate_to_pose", pose=self.pose(point))

    def far_corners(self):
        return sorted(CORNERS, key=lambda corner: -math.dist(corner, self.stand_in.true_pose[:2]))

    def wait_until_driving(self):
        travelled_m = self.stand_in.travelled_m
        wait_until(lambda: self.stand_in.travelled_m > travelled_m + 0.3, 40)

    def emergency_stop(self, latched):
        assert self._emergency.wait_for_service(10)
        result_of(self._emergency.call_async(self._emergency.srv_type.Request(data=latched)))

    def take_over(self):
        from ddpg_nav.ros.messages import to_twist

        for command in [(-0.1, 0)] * 5 + [(0, 0)]:
            self.teleop.publish(to_twist(command))
            time.sleep(0.1)

    def assert_stays_still(self, seconds=4):
        # The smoother ramps down, whatever the collision monitor does meanwhile.
        from_s = self.stand_in.time_s + 0.5
        wait_until(lambda: self.stand_in.time_s > from_s)
        while self.stand_in.time_s < from_s + seconds:
            assert not self.stand_in.command.any(), self.log()
            time.sleep(0.01)

    def assert_obeys_a_person(self):
        handle = self.go_to(self.far_corners()[0])
        self.wait_until_driving()
        result_of(handle.cancel_goal_async())
        result_of(handle.get_result_async())
        wait_until(lambda: not self.stand_in.command.any())

    def assert_arrives(self, handle, point, timeout_s=60):
        assert result_of(handle.get_result_async(), timeout_s).status == SUCCEEDED, self.log()
        assert math.dist(self.stand_in.true_pose[:2], point) < 0.3


@contextmanager
def emergency_stop(site):
    site.emergency_stop(True)
    yield "emergency stop"
    site.emergency_stop(False)


@contextmanager
def take_over(site):
    site.take_over()
    yield "teleoperation has the base"


@contextmanager
def lidar_fault(site, name, words):
    site.stand_in.strike(name)
    yield words
    site.stand_in.faults.clear()


@contextmanager
def odometry_jump(site):
    site.stand_in.odometry = site.stand_in.odometry + (3, 0, 0)
    yield "the odometry jumped"


@contextmanager
def contact(site):
    def touching(scan):
        for beam in range(132, 139):
            scan.ranges[beam] = 0.19
        return scan

    site.base.edit_scan = touching
    yield "touched something"
    site.base.edit_scan = lambda scan: scan


STOPS = {
    "emergency stop": emergency_stop,
    "take-over": take_over,
    "sensors stop": lambda site: lidar_fault(site, "silent-scans", "no scans"),
    "sensors disagree": lambda site: lidar_fault(site, "frozen-scans", "repeats the same ranges"),
    "odometry jump": odometry_jump,
    "contact": contact,
}


def assert_the_stop_holds(site, stop):
    """The cause ends as soon as the goal is dropped, so only the stop itself holds the robot."""
    waypoints = [site.pose(corner) for corner in site.far_corners() * 10]
    task = site.ask("follow_waypoints", poses=waypoints).get_result_async()
    site.wait_until_driving()
    told = len(site.log())
    with STOPS[stop](site) as words:
        wait_until(lambda: all(each in site.log()[told:] for each in (" the goal: ", words)), 20)
    site.assert_stays_still()
    assert task.done()
    assert task.result().status != SUCCEEDED
    site.assert_obeys_a_person()


@pytest.fixture(scope="class")
def site(request, tmp_path_factory):
    with ExitStack() as stack:
        yield Site(stack, tmp_path_factory.mktemp("nav2"), **request.cls.options(nav2_stack()))


class TestInsideNav2:
    @staticmethod
    def options(nav2):
        return {"ours": INSIDE, "wiring": nav2.JAZZY}

    def test_a_goal_several_poses_and_waypoints_are_reached(self, site):
        site.assert_arrives(site.go_to((0.8, 0)), (0.8, 0))
        poses = [site.pose(point) for point in [(1.4, 0.3), (1.8, 1)]]
        site.assert_arrives(site.ask("navigate_through_poses", poses=poses), (1.8, 1))
        poses = [site.pose(point) for point in [(1.2, 1), (0.6, 0.6)]]
        site.assert_arrives(site.ask("follow_waypoints", poses=poses), (0.6, 0.6))

    @pytest.mark.parametrize("stop", STOPS)
    def test_the_waypoint_follower_lifts_no_safety_stop(self, site, stop):
        assert_the_stop_holds(site, stop)

    @pytest.mark.parametrize("stop", ["emergency stop", "take-over"])
    def test_a_safety_stop_ends_a_recovery_and_its_task(self, site, stop):
        task = site.go_to(OFF_THE_MAP).get_result_async()
        wait_until(lambda: site.stand_in.command[1] > 0.3, 30)
        with STOPS[stop](site):
            result_of(task, 5)
        site.assert_stays_still()

    def test_the_recoveries_begin_again_after_the_last(self, site):
        site.assert_arrives(site.go_to((0, 0)), (0, 0))  # There is room to back up.
        spins = site.log("behavior_server").count("Running spin")
        handle = site.go_to(OFF_THE_MAP)
        wait_until(lambda: site.log("behavior_server").count("Running spin") == spins + 2)
        result_of(handle.cancel_goal_async())
        result_of(handle.get_result_async())

    def test_the_doctor_knows_this_wiring(self, site, cli):
        found = cli("doctor", "--robot", "waffle_pi", "--seconds", 2, "--set", "nav2=true").stdout
        assert "velocity_smoother takes the guard's commands" in found
        for words in ("no behaviour tree", "Stop Nav2", "can publish"):
            assert words not in found, found


class TestInPlaceOfNav2sNavigator:
    @staticmethod
    def options(nav2):
        return {"ours": ("--real", "--robot", "waffle_pi"), "wiring": {"waypoint_follower": ()}}

    @pytest.mark.parametrize("stop", STOPS)
    def test_the_waypoint_follower_lifts_no_safety_stop(self, site, stop):
        assert_the_stop_holds(site, stop)

    def test_a_script_that_sends_its_next_goal_at_once_lifts_none(self, site):
        task = site.go_to(site.far_corners()[0]).get_result_async()
        site.wait_until_driving()
        with odometry_jump(site):
            result_of(task)
        for corner in CORNERS * 2:
            time.sleep(0.5)
            assert result_of(site.go_to(corner).get_result_async(), 5).status != SUCCEEDED
        site.assert_stays_still(2.5)
        site.assert_obeys_a_person()


class TestWiredAsHumble:
    """Jazzy's nodes with the topics of Humble's bring-up, and its smoother's limits."""

    @staticmethod
    def options(nav2):
        smoother = {"max_velocity": [0.26, 0.0, 1.0], "min_velocity": [-0.26, 0.0, -1.0]}
        ours = (*INSIDE, "--set", "guard.deadman_button=0")
        return {"ours": ours, "wiring": nav2.HUMBLE, "changes": {"velocity_smoother": smoother}}

    @pytest.fixture(autouse=True)
    def buttons(self, site):
        from sensor_msgs.msg import Joy

        buttons, joystick = [1], site.node.create_publisher(Joy, "joy", 10)
        timer = site.node.create_timer(0.05, lambda: joystick.publish(Joy(buttons=buttons)))
        yield buttons
        timer.cancel()

    def test_the_smoother_has_nothing_to_clamp(self, site):
        from rclpy.qos import qos_profile_sensor_data

        from ddpg_nav.ros.cmd_vel import command_of

        heard = {"guard/cmd_vel": [], "cmd_vel_nav": []}
        for topic, commands in heard.items():
            hear = lambda message, commands=commands: commands.append(command_of(message))  # noqa: E731
            site.node.create_subscription(site.kind, topic, hear, qos_profile_sensor_data)
        site.assert_arrives(site.go_to((-0.8, 0.3)), (-0.8, 0.3))
        asked, sent = (np.abs(commands).max(axis=0) for commands in heard.values())
        assert asked[1] > 1.2
        assert (sent <= (0.26 + 1e-9, 1.0 + 1e-9)).all()

    def test_a_recovery_right_after_a_drive_is_no_person(self, site):
        told = len(site.log())
        handle = site.go_to(site.far_corners()[0])
        site.wait_until_driving()
        handle.cancel_goal_async()
        spin = site.ask("spin", target_yaw=-2.0)  # As from a tree whose first recovery is a spin.
        assert result_of(spin.get_result_async()).status == SUCCEEDED
        assert "teleoperation" not in site.log()[told:]

    def test_releasing_the_dead_mans_switch_ends_a_recovery(self, site, buttons):
        task = site.ask("spin", target_yaw=6.0).get_result_async()
        wait_until(lambda: site.stand_in.command[1] > 0.3, 30)
        buttons[0] = 0
        assert result_of(task, 2).status != SUCCEEDED
        site.assert_stays_still(1)

    def test_the_waypoint_follower_lifts_no_take_over(self, site):
        assert_the_stop_holds(site, "take-over")


class TestWithAKeepOutFilter:
    """The planner is not told of the zone, so its path leads straight through."""

    @staticmethod
    def options(nav2):
        return {"ours": INSIDE, "wiring": nav2.JAZZY}

    def test_the_robot_keeps_out_of_the_filters_zone(self, site):
        from nav2_msgs.msg import CostmapFilterInfo

        from ddpg_nav.ros.graph import LATCHED

        nav2, folder = nav2_stack(), site.folder
        cells = np.full((124, 124), 254, np.uint8)
        cells[57:67, 78:86] = 0  # From x = 0.8 to 1.2 m, and within 0.25 m of y = 0.
        mask = write_map(folder, "mask", cells)
        track = []
        site.node.create_timer(0.1, lambda: track.append(site.stand_in.true_pose[:2].copy()))
        filters = site.node.create_publisher(CostmapFilterInfo, "keepout_filter_info", LATCHED)
        filters.publish(CostmapFilterInfo(type=0, filter_mask_topic="/zones", multiplier=1.0))
        servers = {
            "map_server": (f"yaml_filename:={mask}", "topic_name:=zones"),
            "lifecycle_manager": ("autostart:=true", "node_names:=[zone_map_server]"),
        }
        with ExitStack() as stack:
            for name, values in servers.items():
                command = [nav2.program(name), "--ros-args", "-r", f"__node:=zone_{name}"]
                command += [word for value in values for word in ("-p", value)]
                stack.enter_context(nav2.running(folder, f"zone_{name}", *command))
            wait_until(lambda: "Keeping out of the zones on /zones" in site.log())
        site.assert_arrives(site.go_to((2.1, 0)), (2.1, 0))
        assert not (np.abs(np.array(track) - (1, 0)) < (0.2, 0.25)).all(axis=1).any()


class TestOnASimulatedClock:
    @staticmethod
    def options(nav2):
        return {"ours": INSIDE, "wiring": nav2.JAZZY, "simulated": True}

    def test_a_slow_simulator_trips_no_timeout(self, site):
        site.base.real_time_factor = 0.25
        site.assert_arrives(site.go_to((0.7, 0)), (0.7, 0), 120)
        site.base.real_time_factor = 1.0
        assert "arriving" not in site.log().partition("Ready.")[2]

    def test_the_smoother_times_out_when_both_of_our_processes_freeze(self, site):
        site.go_to(site.far_corners()[0])
        site.wait_until_driving()
        ours = [site.processes["ddpg_nav"], *site.processes["ddpg_nav"].children()]
        for process in ours:
            process.suspend()
        frozen_s = site.stand_in.time_s
        try:
            wait_until(lambda: not site.stand_in.command.any())
            assert site.stand_in.time_s - frozen_s < 1.8  # It waits for 1 s, and then brakes.
        finally:
            for process in ours:
                process.resume()
