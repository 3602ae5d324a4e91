"""Writes trace files from docs/reference/trace-format.md alone, with what no recorder would put in them."""

import struct
import zlib
from pathlib import Path

EVENT, ENTRY, EXIT = 0, 2, 4
INT32, STRING = 0x14, 0x68
BLOCK_SIZE = 128 << 10


def number(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + number(value >> 7)


def signed(value):
    return number(2 * value if value >= 0 else -2 * value - 1)


def fields(*values):
    """Numbers as they are, and text or bytes with the size in front."""
    values = [each.encode() if isinstance(each, str) else each for each in values]
    return b"".join(
        number(each) if isinstance(each, int) else number(len(each)) + each for each in values
    )


def entry(kind, *values):
    return fields(kind, fields(*values))


def clock(time):
    return entry(1, time, 0)


def thread(pid, tid):
    return entry(2, 0, pid, tid, "thread")


def gap(pid):
    return entry(4, 0, 1, pid, "test")


def process(pid, command):
    return entry(6, pid, command)


def argument(name, kind, value_names=""):
    return fields(name, kind, 0, 0, value_names)


def site(index, name, kind=EVENT, template="", *arguments, flags=0, component="app"):
    """Entries and exits are those of the span app.work."""
    tracepoint = (component, name, index, kind, 3, "", "" if kind == EVENT else "work", "", "")
    place = ("/bin/app", "", "app.c", 1)
    return entry(3, index, *tracepoint, *place, template, *arguments, flags, "", 0)


def hit(index, *values, after=10):
    """It comes that many ns after the last, on the latest thread, and its arguments are whole."""
    packed = [signed(each) if isinstance(each, int) else fields(each) for each in values]
    return fields(32 + index, after, 0, 0, b"\0" + b"".join(packed) if values else b"")


def times(since=0, runnable=0, blocked=0):
    """What to add to those of the latest thread."""
    return entry(14, 0, since, runnable, blocked)


def wait(after, cause, duration, call="", detail="", waker=(0, 0, "")):
    """It ends that many ns after the last hit, on the latest thread, and has no stack."""
    texts = "".join(f"{text}\0" for text in (call, detail, "")).encode()
    start, rest = fields(after, 0, cause, 0, duration, 0, 1, 0), fields(0, 0, *waker, 0, 0, "", 0, 0, 0, 0)
    return fields(16, start + texts + rest)


SUMMARY = entry(9, 0, 0, 0, 0, 0)


def checked(header):
    return header + struct.pack("<I", zlib.crc32(header))


def chunk_header(sequence, size, frame_size, checksum):
    return checked(b"\xf5TNC" + struct.pack("<IIII", sequence, size, frame_size, checksum))


def chunk(sequence, entries, zeros=0, claimed_size=None):
    """The frame is not compressed, apart from that many zeros at its end."""
    pieces = [entries[at : at + BLOCK_SIZE] for at in range(0, len(entries), BLOCK_SIZE)]
    blocks = [(len(piece) << 3, piece) for piece in pieces]
    blocks += [(min(left, BLOCK_SIZE) << 3 | 2, b"\0") for left in range(zeros, 0, -BLOCK_SIZE)]
    frame = b"\x28\xb5\x2f\xfd\x00\x38" + b"".join(
        (header | (count == len(blocks))).to_bytes(3, "little") + content
        for count, (header, content) in enumerate(blocks, 1)
    )
    size = claimed_size or len(entries) + zeros
    return chunk_header(sequence, size, len(frame), zlib.crc32(frame)) + frame


FILE_HEADER = checked(b"\x89TNOTE\r\n" + struct.pack("<HH", 1, 1))


def trace(*entries):
    return FILE_HEADER + chunk(0, b"".join(entries) + SUMMARY)


def save(content, name="t.tn"):
    Path(name).write_bytes(content)
    return name
