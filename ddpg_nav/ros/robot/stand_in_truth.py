"""What a stand-in tells the robot's node, and no real robot could: its map pose and its people."""

from contextlib import suppress

import numpy as np
from pydantic import BaseModel, FiniteFloat, ValidationError
from rclpy.node import Node
from std_msgs.msg import String

from ddpg_nav.robot.backend import TruePeople
from ddpg_nav.ros.robot.goals import GoalFrames
from ddpg_nav.util.frames import pose_in

TOPIC = "ddpg_nav/truth"
QUEUE = 50
_Triple = tuple[FiniteFloat, FiniteFloat, FiniteFloat]


class Truth(BaseModel):
    """The JSON of one message. All is in the odometry frame."""

    map_origin: _Triple | None  # The pose of `map`, if the stand-in's world is a Nav2 map.
    people: list[tuple[float, float, float, float, float]] | None  # As `Tracks.at` gives them.
    encounters: list[_Triple]  # Of `people_kernel.encounter`, for each step since the last message.


def listen_for_truth(node: Node, frames: GoalFrames, people: TruePeople) -> None:
    """Keep `people` up to date, and place `map` for as long as TF has none."""

    def on_truth(message: String) -> None:
        with suppress(ValidationError):
            truth, monitor = Truth.model_validate_json(message.data), frames.sensors.monitor
            if truth.map_origin and monitor and monitor.odometry.newest:
                frames.fix_map(pose_in(np.array(truth.map_origin), monitor.pose))
            if truth.people is not None:
                people.states = np.reshape(truth.people, (-1, 5))
                people.encounters.extend(truth.encounters)

    node.create_subscription(String, TOPIC, on_truth, QUEUE)
