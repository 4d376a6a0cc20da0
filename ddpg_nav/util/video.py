"""Drawing video frames with Pillow, and writing them as GIF or MP4."""

import itertools
from collections.abc import Iterator
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.frames import from_local, to_local

if TYPE_CHECKING:
    from ddpg_nav.config.robot import Robot
    from ddpg_nav.env.snapshot import Snapshot

FRAMES_PER_S = 10
PANEL_PX = 400
_SHARPNESS = 2  # Drawn this much larger and then shrunk, since Pillow does not smooth edges.
_VIEW_M = 2.0  # From the robot to the edge of the policy's panel.
_LEAST_SIDE_M = 3.0  # A short drive is not blown up to fill the panel.
_MARGIN = 1.12  # A panel's side, over that of what it must show.
_CAPTION_SHIFT = 0.025  # The view is raised by this share of its side, to clear the caption.
WALL = "#4b5563"
PERSON = "#f2b544"
MOVER = "#e8912d"
ROBOT = "#2563eb"
GOAL = "#16a34a"
SCAN = "#dc2626"
TRACK = "#7c3aed"
_COURSE_S = 1.0  # A line shows how far a person or a track goes in this time.


class Panel:
    """A square picture of the floor from above, drawn in metres."""

    def __init__(self, centre: Array, side_m: float) -> None:
        self._side_px = PANEL_PX * _SHARPNESS
        self.image = Image.new("RGB", (self._side_px, self._side_px), "white")
        self.draw = ImageDraw.Draw(self.image)
        self._centre, self._px_per_m = centre, self._side_px / side_m

    @classmethod
    def around(cls, low: Array, high: Array) -> "Panel":
        """Return a panel that shows the rectangle between two corners, each (x, y)."""
        side_m = _MARGIN * max(*(high - low), _LEAST_SIDE_M)
        return cls((low + high) / 2 + (0, _CAPTION_SHIFT * side_m), side_m)

    def copy(self) -> "Panel":
        """Return a panel with the same view and a copy of the picture."""
        other = Panel(self._centre, self._side_px / self._px_per_m)
        other.image.paste(self.image)
        return other

    def pixels(self, points: Array) -> list[float]:
        """Turn points (n, 2) in metres into a flat list of pixel coordinates, for Pillow."""
        from_centre_px = (points - self._centre) * (1, -1) * self._px_per_m  # Rows run downwards.
        return (from_centre_px + self._side_px / 2).ravel().tolist()

    def disc(self, centre: Array, radius_m: float, colour: str, *, is_filled: bool = True) -> None:
        """Draw a circle, never too small to see."""
        x, y = self.pixels(centre)
        radius = max(radius_m * self._px_per_m, 2)
        box = x - radius, y - radius, x + radius, y + radius
        self.draw.ellipse(box, colour if is_filled else None, colour, 3)

    def robot(self, robot: "Robot", pose: Array) -> None:
        """Draw a robot's footprint and heading at a pose (x, y, yaw)."""
        corners = from_local(pose, robot.corners)
        if len(corners) > 2:
            self.draw.polygon(self.pixels(corners), ROBOT)
        else:
            self.disc(corners[0], robot.radius_m, ROBOT)
        nose = from_local(pose, np.array([[0, 0], [1.3 * robot.enclosing_radius_m, 0]]))
        self.line(nose, "black")

    def line(self, points: Array, colour: str, width_px: int = 3) -> None:
        """Draw a line through points (n, 2), if there are two."""
        if len(points) > 1:
            self.draw.line(self.pixels(points[:, :2]), colour, width_px)

    def step(self, robot: "Robot", step: "Snapshot", trail: Array, arrival_m: float) -> None:
        """Draw the goal, the plan, the people, the scan and the tracks, and then the robot."""
        if np.isfinite(step.goal).all():
            self.disc(step.goal, arrival_m, GOAL)
        self.line(step.plan, GOAL)
        for movers, colour, is_filled in ((step.people, PERSON, True), (step.tracks, TRACK, False)):
            for mover in movers:
                self.line(mover[:2] + np.outer((0, _COURSE_S), mover[2:4]), colour)
                self.disc(mover[:2], mover[4], colour, is_filled=is_filled)
        for point in step.points:
            self.disc(point, 0, SCAN)
        self.line(trail, ROBOT)
        self.robot(robot, step.pose)

    def caption(self, text: str) -> None:
        """Write a line of text across the top."""
        self.draw.rectangle((0, 0, self._side_px, 44), "white")
        self.draw.text((16, 8), text, "black", ImageFont.load_default(26))


def policy_panel(robot: "Robot", step: "Snapshot") -> Panel:
    """Draw the observation's sectors and the sub-goal around a robot that faces up."""
    bearings_rad, goal = step.bearings_rad, to_local(step.pose, step.subgoal)
    panel = Panel.around(np.full(2, -_VIEW_M), np.full(2, _VIEW_M))
    facing_up = np.array([0, 0, np.pi / 2])
    half_rad = (bearings_rad[1] - bearings_rad[0]) / 2 if len(bearings_rad) > 1 else np.pi
    for bearing, range_m in zip(bearings_rad, step.sectors_m, strict=True):
        angles = bearing + np.linspace(-half_rad, half_rad, 5)
        arc = from_local(facing_up, min(range_m, _VIEW_M) * np.c_[np.cos(angles), np.sin(angles)])
        panel.draw.polygon(panel.pixels(np.vstack([(0, 0), arc])), "#e3ecfb", "#c5d5f2")
        if range_m < _VIEW_M:
            panel.line(arc, SCAN, 5)
    if np.isfinite(goal).all():
        in_view = from_local(facing_up, goal / max(np.hypot(*goal) / _VIEW_M, 1))
        panel.line(np.vstack([(0, 0), in_view]), GOAL)
        panel.disc(in_view, 0.08, GOAL)
    panel.robot(robot, facing_up)
    speeds = (
        "{:.2f} m/s   {:+.2f} rad/s".format(*step.velocity) if np.isfinite(step.velocity[0]) else ""
    )
    panel.caption(f"What the policy sees      {speeds}")
    return panel


def side_by_side(*panels: Panel) -> Array:
    """Join panels into one RGB frame, (height, width, 3)."""
    return np.hstack([np.asarray(panel.image.reduce(_SHARPNESS)) for panel in panels])


def check_video(path: Path) -> None:
    """Raise a `UserError` now if a video could not be written to this path later."""
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise UserError(f"The video {path} must end in .gif or .mp4.")
    if path.suffix.lower() == ".mp4" and not find_spec("imageio_ffmpeg"):
        raise UserError("MP4 needs imageio-ffmpeg: pip install imageio-ffmpeg. A GIF does not.")
    _check_replaceable(path)


def _check_replaceable(path: Path) -> None:
    """Refuse to film over any file but an earlier video of ours, which its frames' size tells."""
    if not path.exists() or not path.stat().st_size:
        return
    size = None
    with suppress(OSError):
        if path.suffix.lower() == ".gif":
            with Image.open(path) as image:
                size = image.size
        else:
            import imageio_ffmpeg

            with closing(imageio_ffmpeg.read_frames(str(path.absolute()))) as reader:
                size = next(reader)["size"]
    if size != (2 * PANEL_PX, PANEL_PX):
        raise UserError(f"{path} is not a video of ours, so it stays. Give --video another name.")


def write_video(frames: Iterator[Array], path: Path) -> None:
    """Write RGB frames as a GIF or an MP4, by the path's suffix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    first = next(frames)
    if path.suffix.lower() == ".gif":
        images = (
            Image.fromarray(frame).quantize(64, Image.Quantize.FASTOCTREE)
            for frame in itertools.chain([first], frames)
        )
        next(images).save(
            path, save_all=True, append_images=images, duration=1000 // FRAMES_PER_S, loop=0
        )
        return
    import imageio_ffmpeg

    height, width, _ = first.shape
    writer = imageio_ffmpeg.write_frames(str(path.absolute()), (width, height), fps=FRAMES_PER_S)
    for frame in itertools.chain([None, first], frames):  # None starts it.
        writer.send(frame)
    writer.close()
