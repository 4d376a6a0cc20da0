"""Gazebo's Python bindings, whose names carry a version before Jetty."""

import importlib
import shutil
from functools import cache
from importlib.util import find_spec
from typing import Any

_PACKAGES = (
    ("gz.transport", "gz.msgs"),
    ("gz.transport14", "gz.msgs11"),
    ("gz.transport13", "gz.msgs10"),
)


@cache
def _packages() -> tuple[str, str] | None:
    if not find_spec("gz"):
        return None
    return next((pair for pair in _PACKAGES if all(map(find_spec, pair))), None)


def why_unavailable() -> str | None:
    if not shutil.which("gz"):
        return "Gazebo is not installed (no `gz` on PATH)"
    if _packages() is None:
        return "this Python has no Gazebo bindings (gz.transport and gz.msgs)"
    return None


def _module(which: int, suffix: str = "") -> Any:
    packages = _packages()
    assert packages is not None
    return importlib.import_module(packages[which] + suffix)


def transport_node(partition: str) -> Any:
    transport = _module(0)
    options = transport.NodeOptions()
    options.partition = partition
    return transport.Node(options)


def message_type(file: str, name: str) -> Any:
    return getattr(_module(1, f".{file}_pb2"), name)
