"""How our programs start, take signals and end."""

import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from threading import Event, Thread

from threadpoolctl import threadpool_limits

from ddpg_nav.util.errors import RunError, UserError
from ddpg_nav.util.log import logger

_WATCH_EVERY_S = 0.05  # A robot drives on for this long after its launch has been killed.
_BACKGROUND_NICENESS = 10  # On a busy computer, commands and the guard then come first.


def python_module(module: str, *arguments: str) -> list[str]:
    """Return the command that runs one of our modules, from this very copy of the package."""
    root = str(Path(__file__).resolve().parents[2])
    run = (
        f"import runpy, sys; sys.path[0] = {root!r}; runpy.run_module({module!r}, {{}}, '__main__')"
    )
    return [sys.executable, "-c", run, *arguments]


def process_start() -> float:
    """Return when this process began, by `time.monotonic`, so that `--minutes` counts loading."""
    return time.monotonic() - time.process_time()  # So far it has done nothing but compute.


@contextmanager
def under_launch(launcher: int) -> Iterator[None]:
    """End with the `ros2 launch` of this process id, and take an interrupt as a normal ending."""

    def interrupt(*_: object) -> None:
        # One Ctrl-C may come twice: from the terminal, and passed on by the launch.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    end_with(launcher)
    with suppress(KeyboardInterrupt):  # The launch would report status 130 as a crash.
        yield


def end_with(launcher: int) -> None:
    """Send this process SIGTERM once the process of that id has gone.

    When `ros2 launch` is terminated or killed it leaves its nodes running, and a robot driving.
    """
    parent = os.getppid()  # Another than the launcher, under a launch prefix.

    def watch() -> None:
        with suppress(ProcessLookupError):
            while os.getppid() == parent:
                os.kill(launcher, 0)
                time.sleep(_WATCH_EVERY_S)
        # Its pipes are broken now, and a write to them would cut the clean-up short.
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, 1)  # Standard output.
        os.dup2(nowhere, 2)  # Standard error.
        os.kill(os.getpid(), signal.SIGTERM)

    Thread(target=watch, daemon=True).start()


@contextmanager
def background_process(module: str) -> Iterator[Executor]:
    """Yield an executor with one process, which has imported a module and ends with this one.

    A thread would not do, since SciPy keeps Python's lock while it searches.
    """
    context = multiprocessing.get_context("spawn")  # A fork would copy ROS's threads badly.
    with ProcessPoolExecutor(1, context, _prepare, (module, os.getpid())) as executor:
        executor.submit(int).result()
        yield executor


def _prepare(module: str, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which ends it.
    end_with(parent)
    os.nice(_BACKGROUND_NICENESS)
    import_module(module)


@contextmanager
def clean_ending() -> Iterator[None]:
    """End with one last line and a fitting status, and let SIGTERM clean up as Ctrl-C does."""
    threadpool_limits(1)  # Our matrices are small, and idle threads would spin and starve Gazebo.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except (UserError, RunError) as error:
        logger.error(f"{error}")
        sys.exit(1 if isinstance(error, RunError) else 2)
    except OSError as error:
        cause = error.strerror or error
        logger.error(f"Cannot use {error.filename}: {cause}." if error.filename else f"{cause}")
        sys.exit(2)
    except ModuleNotFoundError as error:
        logger.error(f"{sys.executable} has no module {error.name}. See docs/install.md.")
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


@contextmanager
def signals_set(stop: Event) -> Iterator[None]:
    """Make SIGINT, SIGTERM and SIGHUP set `stop` for a while, and interrupt nothing."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
