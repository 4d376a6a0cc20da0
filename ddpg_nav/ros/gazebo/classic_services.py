"""Pauses any Gazebo Classic and moves its models, through `gazebo_ros`."""

from typing import Any

from gazebo_msgs.msg import EntityState
from gazebo_msgs.srv import GetModelList, SetEntityState
from std_srvs.srv import Empty

from ddpg_nav.ros import messages
from ddpg_nav.ros.gazebo.models import pose_fields
from ddpg_nav.ros.simulation.handle import REPLY_S, SimulatorError, SimulatorHandle
from ddpg_nav.util.arrays import Array


class ClassicPauseControl:
    """The PauseControl of Gazebo Classic, whose services' names start with `prefix`."""

    def __init__(self, handle: SimulatorHandle, prefix: str) -> None:
        self._handle = handle
        self._pause = handle.client(Empty, f"{prefix}/pause_physics")
        self._resume = handle.client(Empty, f"{prefix}/unpause_physics")
        self._list = handle.client(GetModelList, f"{prefix}/get_model_list")
        self._pausing: Any = None

    def resume(self) -> None:
        """Ask to run. Waiting for the reply would hold up other simulators; a scan will tell."""
        self._resume.remove_pending_request(self._resume.call_async(Empty.Request()))

    def pause(self) -> None:
        """Ask for a pause, without waiting for the reply."""
        self._pausing = self._pause.call_async(Empty.Request())

    def paused_at(self) -> float | None:
        """Wait for the pause, and return the simulated time in seconds if that is known."""
        handle = self._handle
        paused = handle.reply_to(self._pause, self._pausing)
        if not (paused or handle.call(self._pause, Empty.Request())):
            raise SimulatorError(f"{handle.name} does not answer on {self._pause.srv_name}.")
        if not self._list.service_is_ready():
            return None
        reply = handle.call(self._list, GetModelList.Request())  # For the time in its header.
        return messages.stamp_s(reply) if reply else None


class ClassicPoses:
    """Moves models through a SetEntityState service."""

    def __init__(self, handle: SimulatorHandle, service: str) -> None:
        self._handle = handle
        self._client = handle.client(SetEntityState, service)

    def move(
        self, name: str, transform: Array, turn_radps: float = 0.0, limit_s: float = REPLY_S
    ) -> bool:
        """Give a model a pose of shape (4, 4) and a turn rate, and return whether Gazebo agreed."""
        state = EntityState(name=name, pose=messages.pose_of(pose_fields(transform)))
        state.twist = messages.to_twist((0, turn_radps))
        reply = self._handle.call(self._client, SetEntityState.Request(state=state), limit_s)
        return bool(reply and reply.success)
