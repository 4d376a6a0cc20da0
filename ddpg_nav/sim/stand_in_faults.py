"""The faults that the stand-in can be given, so that people can rehearse them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ddpg_nav.util.errors import UserError

MUX_S = 2.0  # How long the joystick wins.


class Fault(NamedTuple):
    """What a fault does, its size unless one is given, and whether it waits for a drive."""

    meaning: str
    size: float = 1.0
    mid_drive: bool = True


FAULTS = {
    "silent-scans": Fault("No more scans come."),
    "frozen-scans": Fault("The same ranges come again and again, freshly stamped."),
    "late-scans": Fault("Scans come punctually, but are this many seconds old.", 1.0),
    "frozen-odometry": Fault("The same pose comes again and again, freshly stamped."),
    "repeated-odometry": Fault("One odometry message is repeated, stamp and all."),
    "late-odometry": Fault("Poses are this many seconds old, and freshly stamped.", 2.0),
    "noisy-odometry": Fault("Positions are out by up to this many metres.", 5.0),
    "huge-odometry": Fault("The position's y is this.", 1e30),
    "scaled-odometry": Fault("Odometry counts this many times the true distance.", 2.0),
    "spinning-wheels": Fault("The wheels turn, and the robot stays where it is."),
    "carried": Fault("Someone carries it this many metres back along its path.", 0.5),
    "mux": Fault(f"For {MUX_S:g} s a joystick drives, at this share of the top speed.", -0.3),
    "dropped-commands": Fault("The base ignores every command."),
    "dead-band": Fault("It ignores less than these m/s, or 4 times that in rad/s.", 0.05, False),
    "posts": Fault("The lidar sees two 6 mm posts, this far inside the footprint.", 0.017, False),
    "upside-down": Fault("The lidar is upside down, and no TF says so.", mid_drive=False),
    "no-range-max": Fault("The scans' range_max is 0.", mid_drive=False),
    "skewed-scans": Fault("A sweep takes a whole period, so turning bends it.", mid_drive=False),
    "speckle": Fault("Each scan has this many false returns, as in sunlight.", 4.0, False),
    "mixed-pixels": Fault("This share of the edges has a return between surfaces.", 0.5, False),
    "lidar-clock": Fault("The lidar's clock is this many seconds behind.", 1.0, False),
    "base-clock": Fault(
        "Its clock is this many seconds ahead, and it drops TwistStamped over 0.5 s old.",
        3.0,
        False,
    ),
    "tf-odometry": Fault("Odometry comes only as TF.", mid_drive=False),
    "point-cloud": Fault("The lidar sends a PointCloud2 and no scan.", mid_drive=False),
}


def parse_faults(texts: Sequence[str]) -> dict[str, float]:
    """Return the size of each fault that is given as `name` or `name=size`."""
    faults = {}
    for text in texts:
        name, _, size = text.partition("=")
        if name not in FAULTS:
            raise UserError(f"No fault '{name}'. Give one of: {', '.join(FAULTS)}.")
        try:
            faults[name] = float(size or FAULTS[name].size)
        except ValueError:
            faults[name] = math.nan
        if not math.isfinite(faults[name]):
            raise UserError(f"The size in '{text}' must be a finite number.")
    return faults
