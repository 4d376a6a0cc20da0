"""The stand-in robot as a ROS node, in real time. Its sensor topics are best effort."""

import math
import time
from threading import Event, Thread

import numpy as np
from geometry_msgs.msg import Twist, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import LaserScan
from stand_in import STEP_S

from ddpg_nav.ros import messages


class StandInNode:
    def __init__(self, node, stand_in, base=Twist, scan_topic="scan"):
        self.node, self.stand_in = node, stand_in
        self.heard = []  # Each command on the wire, with the time that it came.
        self.edit_scan = self.edit_odometry = lambda message: message  # None drops it.
        self.frame = "rplidar_link" if stand_in.lidar.stamp == "skewed" else "base_scan"
        self._scans = node.create_publisher(LaserScan, scan_topic, qos_profile_sensor_data)
        self._odometry = node.create_publisher(Odometry, "odom", qos_profile_sensor_data)
        if base:
            self.start_base(base)
        self._stop, self._thread = Event(), Thread(target=self._run)
        self._thread.start()

    def start_base(self, kind):
        def on_command(message):
            self.stand_in.command = messages.from_twist(
                message.twist if kind is TwistStamped else message
            )
            self.heard.append((time.monotonic(), self.stand_in.command))

        self.node.create_subscription(kind, "cmd_vel", on_command, 10)

    def _run(self):
        due_s = time.monotonic()
        while not self._stop.is_set():
            self.node.executor.spin_once(max(due_s - time.monotonic(), 0))
            if time.monotonic() < due_s:
                continue
            due_s = max(due_s + STEP_S, time.monotonic() - 4 * STEP_S)
            odometry, scan = self.stand_in.step()
            if odometry and (
                message := self.edit_odometry(
                    messages.to_odometry(*odometry, self.stand_in.time_s, "odom")
                )
            ):
                self._odometry.publish(message)
            if scan and (message := self.edit_scan(messages.to_laser_scan(scan, scan.stamp))):
                message.header.frame_id = self.frame
                self._scans.publish(message)

    @property
    def moving(self):
        return bool(np.any(self.stand_in.command))

    def seconds_to_last_motion(self, since_s):
        """From `since_s` to the zero after which nothing else came."""
        heard = list(self.heard)
        last = max(index for index, (_, command) in enumerate(heard) if command.any())
        return heard[last + 1][0] - since_s if last + 1 < len(heard) else math.inf

    def close(self):
        self._stop.set()
        self._thread.join()
