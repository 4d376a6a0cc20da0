"""What only a TurtleBot 4 has: a bumper, and a controller whose buttons have jobs already."""

from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any

from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data

from ddpg_nav.config.settings import Settings
from ddpg_nav.robot.doctor.findings import DoctorCommand, Finding

_HAZARD_TOPIC = "hazard_detection"
_REPUBLISH_HAZARDS = (
    """sudo sed -i '/"hazard_detection"/s/#/ /' """
    "/opt/ros/jazzy/share/turtlebot4_bringup/config/republisher.yaml"
    " && sudo systemctl restart turtlebot4.service"
)
# This is what its own bring-up does with its controller's buttons.
_BUTTONS = {
    1: "works its emergency stop",
    4: "enables its teleoperation",
    5: "enables its fast teleoperation",
    6: "starts it following a wall",
    7: "starts it following a wall",
    10: "docks it",
}
_FREE_BUTTON = 2


def listen_for_bumps(node: Node, on_bump: Callable[[], None]) -> None:
    """Call `on_bump` each time the bumper is newly pressed, if its messages are installed."""
    if not find_spec("irobot_create_msgs"):
        return
    from irobot_create_msgs.msg import HazardDetection, HazardDetectionVector

    was_pressed = False

    def on_hazards(message: Any) -> None:
        nonlocal was_pressed
        is_pressed = any(hazard.type == HazardDetection.BUMP for hazard in message.detections)
        if is_pressed and not was_pressed:
            on_bump()
        was_pressed = is_pressed

    qos = qos_profile_sensor_data
    node.create_subscription(HazardDetectionVector, _HAZARD_TOPIC, on_hazards, qos)


def check_set_up(node: Node, settings: Settings, command: DoctorCommand) -> Iterator[Finding]:
    """Find what its stock set-up does to the bumper and to the dead man's switch."""
    if not find_spec("irobot_create_msgs"):
        text = "irobot_create_msgs is missing, so bumps would go unnoticed"
        install = "sudo apt install ros-$ROS_DISTRO-irobot-create-msgs"
        yield Finding("warning", text, "Install it.", install)
    hazards = node.resolve_topic_name(_HAZARD_TOPIC)
    if not node.count_publishers(hazards):
        text = f"nothing publishes {hazards}, so no bump would end a goal"
        fix = "On Jazzy, uncomment it in turtlebot4_bringup's republisher.yaml on the robot."
        yield Finding("warning", text, fix, _REPUBLISH_HAZARDS)
    if (button := settings.guard.deadman_button) in _BUTTONS:
        text = f"the dead man's button {button} also {_BUTTONS[button]}"
        fix = f"Set guard.deadman_button={_FREE_BUTTON}, which a TurtleBot 4 leaves free."
        changed = command.setting("guard.deadman_button", _FREE_BUTTON)
        yield Finding("warning", text, fix, str(changed))
