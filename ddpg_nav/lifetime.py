"""Private. How every program of ours starts and ends."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Thread

from threadpoolctl import threadpool_limits

from ddpg_nav.common import RunError, UserError, say


def process_start() -> float:
    """When this process began, by `time.monotonic`. Loading Python counts against `--minutes`."""
    return time.monotonic() - time.process_time()  # So far it has done nothing but compute.


@contextmanager
def under_launch(launcher: int) -> Iterator[None]:
    """Ends with the `ros2 launch` of this process id, and takes an interrupt as a normal ending."""

    def interrupt(*_: object) -> None:
        # One Ctrl-C may come twice: from the terminal, and passed on by the launch.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    end_with(launcher)
    with suppress(KeyboardInterrupt):  # The launch would report status 130 as a crash.
        yield


def end_with(launcher: int) -> None:
    """Terminated or killed, `ros2 launch` leaves its nodes running, and a robot driving."""
    parent = os.getppid()  # Another than the launcher, under a launch prefix.

    def watch() -> None:
        with suppress(ProcessLookupError):
            while os.getppid() == parent:
                os.kill(launcher, 0)
                time.sleep(0.05)
        # Its pipes are broken now, and a write to them would cut the clean-up short.
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, 1)
        os.dup2(nowhere, 2)
        os.kill(os.getpid(), signal.SIGTERM)

    Thread(target=watch, daemon=True).start()


@contextmanager
def clean_ending() -> Iterator[None]:
    """Ends with one last line and a fitting status, and lets SIGTERM clean up as Ctrl-C does."""
    threadpool_limits(1)  # Our matrices are small, and idle threads would spin and starve Gazebo.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except (UserError, RunError, OSError) as error:
        say(f"Error: {error}")
        sys.exit(1 if isinstance(error, RunError) else 2)
    except ModuleNotFoundError as error:
        say(f"Error: {sys.executable} has no module {error.name}. See docs/install.md.")
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
