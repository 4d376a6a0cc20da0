"""Opens RViz on a run's topics."""

import shutil
from collections.abc import Mapping
from contextlib import ExitStack, closing

from ddpg_nav.common import say, shipped
from ddpg_nav.ros.processes import Child


def open_rviz(
    stack: ExitStack, namespace: str, environment: Mapping[str, str], *options: str
) -> None:
    """It ends when `stack` closes. The user may close it sooner without ending the run."""
    if not shutil.which("rviz2"):
        say("Warning: rviz2 is not installed, so the run goes on without it.")
        return
    command = ["rviz2", "-d", str(shipped("config") / "ddpg_nav.rviz"), *options]
    command += ["--ros-args", "-r", f"__ns:={namespace or '/'}"]
    command += ["-r", "/tf:=tf", "-r", "/tf_static:=tf_static"]
    stack.enter_context(closing(Child("RViz", command, environment)))
