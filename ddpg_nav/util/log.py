"""The package's logger. It writes to standard error, or to the ROS logger while a node is open."""

import logging
import sys


class _StderrHandler(logging.Handler):
    """Writes plain lines to whatever `sys.stderr` is now, since a progress bar may replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        level = "" if record.levelno < logging.WARNING else f"{record.levelname.title()}: "
        print(level + record.getMessage(), file=sys.stderr, flush=True)


logger = logging.getLogger("ddpg_nav")
logger.setLevel(logging.INFO)
logger.addHandler(_StderrHandler())
logger.propagate = False
