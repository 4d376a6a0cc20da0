"""What trials on a robot talk to: the operator, and whichever navigator drives."""

import os
import queue
from contextlib import suppress
from threading import Thread
from typing import Any

from rclpy.action import ActionClient
from rclpy.node import Node
from std_msgs.msg import String

from ddpg_nav.robot.goals import GoalQueue, fixed_goal
from ddpg_nav.ros import messages
from ddpg_nav.ros.robot.actions import require_nav2_msgs
from ddpg_nav.ros.robot.sensors import Sensors
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.log import logger

ANSWER_TOPIC = "trial/answer"
START_TOPIC = "trial/start"
_STATUSES = {4: "it reports success", 5: "it was cancelled", 6: "it aborted"}  # GoalStatus's.


class Operator:
    """Takes answers as lines on standard input or, as under `ros2 launch`, from a topic."""

    def __init__(self, node: Node) -> None:
        self._answers: queue.Queue[str] = queue.Queue()
        # A script answers ahead. Reading `yes` without end would starve the policy.
        self._piped: queue.Queue[str] = queue.Queue(maxsize=1)
        node.create_subscription(String, ANSWER_TOPIC, lambda m: self._answers.put(m.data), 10)
        if not os.isatty(0):
            topic = node.resolve_topic_name(ANSWER_TOPIC)
            logger.info(f"There is no terminal. Answer with ok, touched or discard on {topic}.")
        Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        pending, answers = b"", self._answers if os.isatty(0) else self._piped
        # It reads unbuffered: a thread that holds sys.stdin's lock would abort Python's exit.
        with suppress(OSError):
            while read := os.read(0, 1024):
                *lines, pending = (pending + read).split(b"\n")
                for line in lines:
                    answers.put(line.decode(errors="replace"))

    def forget(self) -> None:
        """Drop earlier answers, since a stray key must not set a robot going."""
        while not self._answers.empty():
            self._answers.get()

    def answer(self) -> str | None:
        """Return the next answer in lower case, or None if there is none yet."""
        answers = self._piped if self._answers.empty() else self._answers
        return None if answers.empty() else answers.get().strip().lower()


class OwnNavigator:
    """Gives a trial's goals to our own policy, in this process."""

    def __init__(self, goal_queue: GoalQueue) -> None:
        self._goal_queue = goal_queue
        self._ending: str | None = None

    def ready(self) -> bool:
        """Tell whether it can take a goal."""
        return True

    def send(self, pose: Array, *, docks: bool) -> None:
        """Set out for an x, y and yaw in the odometry frame. The yaw matters only if it `docks`."""

        def on_end(arrived: bool, reason: str) -> None:
            self._ending = "it reports success" if arrived else reason

        goal, self._ending = fixed_goal("the trial", *(pose if docks else pose[:2])), None
        goal.on_end, goal.docks = on_end, docks
        self._goal_queue.offer(goal)

    def cancel(self) -> None:
        """Withdraw the goal."""
        if not self._ending:
            self._goal_queue.withdraw("the trial is over")

    def ending(self) -> str | None:
        """Say how the goal ended, once it has."""
        return self._ending


class ServerNavigator:
    """Sends a trial's goals to any `navigate_to_pose` action server."""

    def __init__(self, node: Node, action: str, sensors: Sensors) -> None:
        require_nav2_msgs("trial.server")
        from nav2_msgs.action import NavigateToPose

        self._type, self._sensors = NavigateToPose, sensors
        self._client = ActionClient(node, NavigateToPose, node.resolve_topic_name(action))
        self._handle: Any = None
        self._ending: str | None = "it has had no goal"
        self._unwanted = False

    def ready(self) -> bool:
        """Tell whether it can take a goal."""
        return bool(self._client.server_is_ready())

    def send(self, pose: Array, *, docks: bool) -> None:
        """Set out for an x, y and yaw in the odometry frame."""
        goal = self._type.Goal()
        goal.pose.header.frame_id, goal.pose.pose = self._sensors.odom_frame, messages.to_pose(pose)
        self._handle, self._ending, self._unwanted = None, None, False
        self._client.send_goal_async(goal).add_done_callback(self._on_reply)

    def _on_reply(self, reply: Any) -> None:
        if not reply.result().accepted:
            self._ending = "it refused the goal"
            return
        self._handle = reply.result()
        self._handle.get_result_async().add_done_callback(self._on_result)
        if self._unwanted:
            self.cancel()

    def _on_result(self, result: Any) -> None:
        self._ending = _STATUSES.get(result.result().status, "it ended")

    def cancel(self) -> None:
        """Withdraw the goal."""
        self._unwanted = True
        if self._handle and not self._ending:
            self._handle.cancel_goal_async()

    def ending(self) -> str | None:
        """Say how the goal ended, once it has."""
        return self._ending or (None if self.ready() else "its server has gone")
