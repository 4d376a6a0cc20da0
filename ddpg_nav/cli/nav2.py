"""`ddpg-nav nav2-params`."""

import json
import os
from typing import Annotated

from typer import Option

from ddpg_nav.util.errors import UserError
from ddpg_nav.util.files import shipped

_TREES_BY_AMENT = "$(find-pkg-share ddpg_nav)/behavior_trees"


def nav2_params(
    distro: Annotated[str, Option(metavar="D", help="Nav2's release. Default: $ROS_DISTRO.")] = "",
) -> None:
    """Print the lines for Nav2's parameters, with the full paths of the right behaviour trees."""
    distro = (distro or os.getenv("ROS_DISTRO", "")).lower()
    if distro != "humble" and distro < "jazzy":
        raise UserError("Source ROS, or give --distro: humble, jazzy, or a later release.")
    to_pose = "to_pose_humble.xml" if distro == "humble" else "to_pose.xml"
    suffix = {"humble": "_humble", "jazzy": ""}.get(distro, "_kilted")
    trees = {"to_pose.xml": to_pose, "through_poses.xml": f"through_poses{suffix}.xml"}
    text = (shipped("config") / "nav2_params.yaml").read_text()
    for stock, tree in trees.items():
        path = json.dumps(str(shipped("behavior_trees") / tree), ensure_ascii=False)
        text = text.replace(f"{_TREES_BY_AMENT}/{stock}", path)
    print(text[text.index("\nbt_navigator:") :].strip())
