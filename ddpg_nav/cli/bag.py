"""The command `ddpg-nav bag`."""

import json
import shlex
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from ddpg_nav.cli import options
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.files import new_folder
from ddpg_nav.util.log import logger

Topic = Annotated[str | None, Option(metavar="T", help="Which topic to take, where several fit.")]


def bag(
    path: Annotated[
        Path, Argument(metavar="BAG", help="A ROS 2 bag's folder, or a .db3, .mcap or .bag file.")
    ],
    policy: Annotated[
        list[str] | None, Option(metavar="P", help="A policy to replay, as in eval. Repeatable.")
    ] = None,
    robot: Annotated[
        str | None, Option(metavar="R", help="A robot's name or profile. Default: from the bag.")
    ] = None,
    goal: Annotated[
        tuple[float, float] | None, Option(metavar="X Y", help="In the odometry frame.")
    ] = None,
    out: Annotated[
        str | None, Option(metavar="DIR", help="Write the report, figures and steps here.")
    ] = None,
    video: Annotated[Path | None, Option(metavar="F", help="Film it: GIF or MP4.")] = None,
    assignments: options.Assignments = None,
    scan_topic: Annotated[
        str | None, Option(metavar="T", help="Which topic to take, or A,B for two lidars.")
    ] = None,
    odom_topic: Topic = None,
    cmd_vel_topic: Topic = None,
    as_json: options.Json = False,
) -> None:
    """Tell what a robot did, and why, from a rosbag. It needs no ROS."""
    from ddpg_nav.bags.analysis import Analysis
    from ddpg_nav.bags.reading import FARTHEST_M
    from ddpg_nav.bags.storage import is_inside
    from ddpg_nav.bags.summary import sections
    from ddpg_nav.util.page import as_text
    from ddpg_nav.util.video import check_video, write_video

    path, video = path.expanduser(), video and video.expanduser()
    if goal and not np.all(np.abs(goal) < FARTHEST_M):
        raise UserError("--goal needs two finite numbers, in metres.")
    if video:
        from ddpg_nav.bags.video import frames

        check_video(video)
    for target in [str(each) for each in (out, video) if each]:
        if is_inside(Path(target).expanduser(), path):
            raise UserError(
                f"{target} is inside the bag, which is never written to. Choose another place."
            )
    observation = options.settings_from("", assignments).parts.observation
    if observation and not policy:
        logger.warning("parts.observation has no effect: there is no --policy to replay.")
    folder = new_folder(out) if out else None
    analysis = Analysis(
        path,
        policy_names=policy or [],
        robot_name=robot,
        goal=np.array(goal) if goal else None,
        topics={"scan": scan_topic, "odom": odom_topic, "cmd_vel": cmd_vel_topic},
        observation=observation,
    )
    found = analysis.document
    summary = as_text(sections(found), found["warnings"])
    print(json.dumps(found, indent=2, allow_nan=False) if as_json else summary, flush=True)
    if folder:
        from ddpg_nav.bags.report import write_report

        write_report(analysis, folder)
        logger.info(f"The report is {folder / 'report.html'}")
        if analysis.fit:
            command = shlex.join(["ddpg-nav", "train", "--robot", str(folder / "robot.yaml")])
            logger.info(f"To train for this robot's response: {command}")
    if video:
        write_video(frames(analysis), video)
        logger.info(f"The video is {video}")
