"""How every program of ours starts and ends."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

from ddpg_nav.common import RunError, UserError, say


def process_start() -> float:
    """When this process began, by `time.monotonic`. Loading Python counts against `--minutes`."""
    return time.monotonic() - time.process_time()  # So far it has done nothing but compute.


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
