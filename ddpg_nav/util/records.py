"""Lets a loop that the simulator compiles run quickly in plain Python too, as it does on a robot.

Python reads a field of a NumPy record far more slowly than one of a dictionary. So such a
loop unpacks its arrays first. Compiled, it gets the arrays themselves, and nothing is copied.
"""

from typing import Any

from ddpg_nav.util.arrays import Array

Record = Any  # A record of an array, or a dictionary of its fields.
Rows = Any  # An array of one dimension, or a list of its records or numbers.


def unpacked(array: Array) -> Rows:
    """Return an array's numbers or records as a list. Change a record only to `pack` it again."""
    if names := array.dtype.names:
        return [dict(zip(names, row, strict=True)) for row in array.tolist()]
    return array.tolist()


def pack(array: Array, index: int, record: Record) -> None:
    """Write a record that was `unpacked` into an array of its kind."""
    array[index] = tuple(record.values())
