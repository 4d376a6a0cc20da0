"""Reads a bag's file from its start, with no index, for as far as it is whole.

`rosbags` needs the index at a file's end, which a power loss leaves unwritten.
"""

import bz2
import io
import sqlite3
import struct
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import lz4.frame
import zstandard

_MAX_RECORD_BYTES = 2**30
_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"zstd": lambda: zstandard.ZstdDecompressor().decompressobj(),
    b"lz4": lz4.frame.LZ4FrameDecompressor,
    b"bz2": bz2.BZ2Decompressor,
}


class Message(NamedTuple):
    topic: str
    kind: str
    time_ns: int
    data: bytes


def _unpacked(data: bytes, compression: bytes) -> BinaryIO:
    """Streaming decompressors give what they can of a chunk that is cut short."""
    if compression in _DECOMPRESSORS:
        data = _DECOMPRESSORS[compression]().decompress(data)
    return io.BytesIO(data)


def _sized(stream: BinaryIO) -> bytes:
    return stream.read(min(struct.unpack("<I", stream.read(4))[0], _MAX_RECORD_BYTES))


def salvage_mcap(path: Path) -> Iterator[Message]:
    schemas: dict[int, str] = {}
    channels: dict[int, tuple[str, str]] = {}

    def records(stream: BinaryIO) -> Iterator[Message]:
        while len(head := stream.read(9)) == 9 and head[0]:  # Zeros were never written.
            opcode, size = struct.unpack("<BQ", head)
            content = stream.read(min(size, _MAX_RECORD_BYTES))
            body = io.BytesIO(content)
            if opcode == 6:  # A chunk
                body.seek(28)
                compression = _sized(body)
                yield from records(_unpacked(body.read()[8:], compression))
            elif len(content) < size:
                return
            elif opcode == 3:
                (schema,) = struct.unpack("<H", body.read(2))
                schemas[schema] = _sized(body).decode()
            elif opcode == 4:
                channel, schema = struct.unpack("<HH", body.read(4))
                channels[channel] = _sized(body).decode(), schemas.get(schema, "")
            elif opcode == 5:
                channel, _, time_ns = struct.unpack_from("<HIQ", content)
                yield Message(*channels[channel], time_ns, content[22:])

    with path.open("rb") as file:
        if file.read(8).startswith(b"\x89MCAP"):
            yield from records(file)


def salvage_ros1(path: Path) -> Iterator[Message]:
    connections: dict[bytes, tuple[str, str]] = {}

    def fields(header: bytes) -> dict[bytes, bytes]:
        stream, found = io.BytesIO(header), {}
        while stream.tell() < len(header):
            name, _, value = _sized(stream).partition(b"=")
            found[name] = value
        return found

    def records(stream: BinaryIO) -> Iterator[Message]:
        while len(head := stream.read(4)) == 4:
            header = fields(stream.read(min(struct.unpack("<I", head)[0], _MAX_RECORD_BYTES)))
            (size,), opcode = struct.unpack("<I", stream.read(4)), header[b"op"][0]
            # The chunk that was being written still has a size of zero.
            content = stream.read(min(size or (opcode == 5) * _MAX_RECORD_BYTES, _MAX_RECORD_BYTES))
            if opcode == 5:
                yield from records(_unpacked(content, header[b"compression"]))
            elif len(content) < size:
                return
            elif opcode == 7:
                kind = fields(content)[b"type"].decode().replace("/", "/msg/")
                connections[header[b"conn"]] = header[b"topic"].decode(), kind
            elif opcode == 2:
                seconds, nanoseconds = struct.unpack("<II", header[b"time"])
                yield Message(*connections[header[b"conn"]], seconds * 10**9 + nanoseconds, content)

    with path.open("rb") as file:
        if file.read(13) == b"#ROSBAG V2.0\n":
            yield from records(file)


def salvage_sqlite(path: Path) -> Iterator[Message]:
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as database:
        database.execute("PRAGMA writable_schema = ON")  # Also accepts a file shorter than it says.
        topics = {row[0]: row[1:] for row in database.execute("SELECT id, name, type FROM topics")}
        rows = database.execute("SELECT topic_id, timestamp, data FROM messages ORDER BY id")
        for topic, time_ns, data in rows:
            yield Message(topics[topic][0], topics[topic][1], time_ns, data)
