"""How long a video file says that it is. FFmpeg plays what there is of a truncated one, and does not tell.

The stated duration would be no guide: trimmed and screen-recorded files often state more than they hold.
"""

import struct
from pathlib import Path
from typing import BinaryIO

_SEGMENT = b"\x18\x53\x80\x67"
_MOVIE_BOXES = (b"mdat", b"moov", b"moof")


def stated_size(path: Path, container: str) -> int:
    """Bytes by the headers of an MP4, Matroska or AVI file; 0 for other containers and for open-ended streams.

    `container` is FFmpeg's name for the format.
    """
    with path.open("rb") as file:
        if container.startswith("mov"):
            return _last_box_end(file)
        head = file.read(1024)
    if container == "avi":
        size = int.from_bytes(head[4:8], "little")
        return 0 if size == 2**32 - 1 else 8 + size
    if container.startswith("matroska") and _SEGMENT in head:
        at = head.index(_SEGMENT) + len(_SEGMENT)
        width = 9 - head[at].bit_length()  # leading zeros say how many more bytes the number has
        unknown = 2 ** (7 * width) - 1
        size = int.from_bytes(head[at : at + width]) & unknown
        return 0 if size == unknown else at + width + size
    return 0


def is_unfinished_gif(path: Path) -> bool:
    """A GIF states no size. Its last picture ends with a zero, and the file, nearly always, with a semicolon."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 256, 0))
        tail = file.read()
    return b"\0;" not in tail and not tail.endswith(b"\0")


def _last_box_end(file: BinaryIO) -> int:
    """Only boxes of the movie count, since phones append data of their own."""
    start = end = 0
    while len(header := file.read(16)) == 16:
        size, kind, long_size = struct.unpack(">I4sQ", header)
        size = long_size if size == 1 else size
        if not 8 <= size < 2**60:
            break
        start += size
        end = start if kind in _MOVIE_BOXES else end
        file.seek(min(start, file.seek(0, 2)))
    return end
