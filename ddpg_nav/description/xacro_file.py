"""Reads a URDF file, through the xacro library if it has macros."""

import json
import math
import os
import re
import resource
import subprocess
import sys
import time
import xml.etree.ElementTree as ET
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import xacro
from xacro import substitution_args

from ddpg_nav.description.packages import PACKAGE_URI, find_package, why_missing
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.log import logger
from ddpg_nav.worlds.formats.xml_file import parse_xml, read_xml, standard_xml

_XACRO_SYNTAX = re.compile(r"<xacro:|\$[({]")  # A file named `.urdf` may have it too.
_PROCESSOR_S = 5  # A real robot's file takes less than one.
_MEMORY_BYTES = 4 * 2**30


def read_urdf(path: Path, arguments: Mapping[str, str]) -> ET.Element:
    """Return the root element of a URDF or xacro file, with its macros expanded."""
    root = read_xml(path)
    if not _XACRO_SYNTAX.search(standard_xml(path)):
        return root
    # Macros and expressions are a program, which only the end of its process is sure to stop.
    command = [sys.executable, "-m", __name__, str(path), json.dumps(dict(arguments))]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # Each would count against the memory.
    done = subprocess.run(command, env=environment, capture_output=True, check=False)
    if done.returncode < 0:
        raise UserError(
            f"Cannot expand {path} in {_PROCESSOR_S} s. Look for a macro that calls itself or a "
            "huge power. If it is only large, give the URDF that `xacro` makes of it."
        )
    said = done.stderr.decode(errors="replace").strip()
    if done.returncode:
        raise UserError(said.rpartition("\n")[2])
    if said:
        logger.warning(said)
    return parse_xml(done.stdout, path)


def _print_expanded(path: Path, arguments: Mapping[str, str]) -> None:
    limit_s = math.ceil(time.process_time()) + _PROCESSOR_S
    resource.setrlimit(resource.RLIMIT_CPU, (limit_s, limit_s))
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    try:
        sys.stdout.buffer.write(_expand(path, arguments).encode())
    except Exception as error:  # An expression in a macro can raise anything.
        sys.exit(f"Cannot expand {xacro.filestack[-1]}: {_cause(error, path)}.")


def _expand(path: Path, arguments: Mapping[str, str]) -> str:
    strict_parse = xacro.parse

    def parse(text: str | None, filename: str) -> Any:
        """Take the encodings and slips that we take in any other XML file."""
        is_file = text is None and Path(filename).is_file()
        return strict_parse(standard_xml(Path(filename)) if is_file else text, filename)

    @cache
    def find(package: str) -> str:
        """Leave a missing package as a URI, since we may need none of its files."""
        return str(find_package(package, path) or f"package://{package}")

    # xacro has no hooks for these, and its own `$(find)` needs a ROS installation.
    with (
        patch.object(xacro, "parse", parse),
        patch.object(substitution_args, "_eval_find", find),
        patch.dict(substitution_args._eval_dict, find=find),
    ):
        return xacro.process_file(str(path.absolute()), mappings=dict(arguments)).toxml()


def _cause(error: Exception, path: Path) -> str:
    text = " ".join(str(error).split())
    if PACKAGE_URI.search(text):
        return why_missing(text, path)
    if argument := re.search(r"Undefined substitution argument (\w+)", text):
        return f"the argument {argument[1]} has no default. Add --xacro-arg {argument[1]}:=VALUE"
    return text.rstrip(".") or type(error).__name__


if __name__ == "__main__":
    _print_expanded(Path(sys.argv[1]), json.loads(sys.argv[2]))
