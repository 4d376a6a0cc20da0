"""A bag that has been read for one robot. Episodes, events, steps and figures all start from it."""

from collections.abc import Mapping
from pathlib import Path

from ddpg_nav.bags.reading import POSE, VELOCITY, Bag
from ddpg_nav.bags.scans import merged, placed_scans, read_scans
from ddpg_nav.bags.timeline import Timeline
from ddpg_nav.config.robot import DEFAULT_ROBOT, LIDAR_KEYS, Robot, load_robot
from ddpg_nav.perception.base_frame import odometry_of_axle
from ddpg_nav.perception.clouds import CloudToScan
from ddpg_nav.robot.identity import recognise
from ddpg_nav.util.errors import UserError


class Recording(Timeline):
    """A timeline with its robot, the scans of each of its `lidars`, and those merged as `scans`."""

    def __init__(
        self,
        path: Path,
        topics: Mapping[str, str | None],
        robot: Robot | None,
        assumed: Robot | None = None,
    ) -> None:
        """With no `robot`, it is the one that the bag is from, or else the `assumed` one."""
        self.path, bag = path, Bag(path, topics)
        self.recorded_robot = _recorded_robot(bag)
        self.robot = robot or self.recorded_robot or assumed or load_robot(DEFAULT_ROBOT)
        if not (robot or self.recorded_robot):
            bag.warnings.append(
                f"The bag does not say which robot it is from; assuming {self.robot.name}. "
                "--robot names it."
            )
        for index, lidar in enumerate(self.robot.lidars):
            if lidar.is_cloud:
                bag.read_clouds(index, CloudToScan(self.robot, index))
        asked, taken = bag.asked_lidars[0].lstrip("/"), bag.lidar_topics[0].lstrip("/")
        if asked and asked != taken:  # It has clouds, and the profile's lidar sends scans.
            raise bag.not_in_bag("scan", bag.asked_lidars[0])
        if all(entry.get("world", "real") == "real" for _, entry in bag.journal):
            rows = bag.odometry  # That of a simulated episode is at the axle already.
            rows[:, POSE], rows[:, VELOCITY] = odometry_of_axle(
                rows[:, POSE], rows[:, VELOCITY], self.robot.base_frame
            )
        super().__init__(bag)
        per_lidar = zip(_lidar_topics(bag, self.robot), self.robot.per_lidar(), strict=False)
        self.lidars = [read_scans(self, topic, one) for topic, one in per_lidar]
        self.scans = merged(self.lidars, self.track, self.robot)
        if len(self.lidars) > 1:  # The other topics were used after all.
            bag.warnings[:] = [text for text in bag.warnings if "--scan-topic chooses" not in text]


def _recorded_robot(bag: Bag) -> Robot | None:
    """Return the robot that a bag is from, if its journal or its scans tell."""
    for _, entry in bag.journal:
        if entry["event"] == "begin":
            return entry["robot"]
    topic, names = bag.lidar_topics[0], [name.rpartition("/")[2] for name in bag.topic_names]
    scans = placed_scans(bag, topic, None)
    found = recognise(bag.scan_frames[topic], names, scans[0], "") if scans else None
    return load_robot(found[0]) if found else None


def _lidar_topics(bag: Bag, robot: Robot) -> list[str]:
    """Return the topics of the robot's lidars, up to the first further one that the bag lacks."""
    if len(bag.asked_lidars) > len(robot.lidars):
        raise UserError(
            f"--scan-topic names {len(bag.asked_lidars)} topics, and a {robot.name} has "
            f"{len(robot.lidars)} lidar(s). Give its profile with --robot."
        )
    topics = bag.lidar_topics[: len(robot.lidars)]
    for index, topic in enumerate(topics[1:], 1):
        if topic in topics[:index]:
            raise UserError(f"Two lidars cannot both be on {topic}. Give --scan-topic A,B.")
        if not bag.scans[topic]:
            if index < len(bag.asked_lidars):
                raise bag.not_in_bag("scan", topic)
            bag.warnings.append(
                f"The bag has no {topic}, so what {LIDAR_KEYS[index]} saw is left out. "
                "--scan-topic A,B names each lidar's topic."
            )
            return topics[:index]
    return topics
