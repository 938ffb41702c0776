"""Decoded frames by number, for several threads, decoding each about once when they are read in order."""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import av
import numpy as np

from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.formats.video_index import NO_TIME, Index, decode_numbered, open_video, read_packets

_CURSORS = 3
_CACHE_BYTES = 256 * 2**20
_CACHE_FRAMES = 256
_WHOLE_VIDEO_BYTES = 512 * 2**20
"""A video whose decoded frames fit in this is kept whole, so that a tool's second pass decodes nothing."""
_SEEK_COST = 4
"""A seek takes about as long as decoding this many frames."""

Decoded = tuple[av.VideoFrame, Any]
"""A frame, and the lock to hold while converting it: PyAV changes a frame's colour tags as it does so."""


class _Cursor:
    """One open copy of the file, and the place that its decoder has reached."""

    def __init__(self, path: Path, index: Index) -> None:
        self.path, self.index = path, index
        self.container: Any = None
        self.frames: Iterator[Any] = iter(())
        self.next: float = np.inf
        """The first frame that going on would give."""
        self.last: Decoded | None = None

    def start_at(self, entry: int) -> None:
        """Make the decoder go on from an entry point."""
        self.next, self.last = np.inf, None
        target = int(self.index.entry_packets[entry])
        packets = self._seek(entry) if target else None
        if packets is None:
            packets = self._reopen()
            for _ in range(target):
                next(packets)
        self.frames = decode_numbered(self.stream, packets, target)
        self.next = int(self.index.entry_frames[entry])

    def _reopen(self) -> Iterator[Any]:
        self.close()
        self.container, self.stream = open_video(self.path)
        self.stream.thread_type = "AUTO"
        return read_packets(self.container, self.stream)

    def _seek(self, entry: int) -> Iterator[Any] | None:
        """Packets from the entry's on, or None. Containers seek only roughly, so the packet is found by its place."""
        if self.container is None:
            # The first packet may bring what all others need, such as a palette.
            first = islice(self._reopen(), 1)
            list(decode_numbered(self.stream, first, 0))
        table = self.index.packets
        wanted = table[self.index.entry_packets[entry]]
        # An edit list may play the same bytes twice.
        repeated = np.count_nonzero(table["pos"] == wanted["pos"]) > 1
        earlier = table[self.index.entry_packets[max(entry - 2, 0)]]
        for time in (wanted["pts"], wanted["dts"], earlier["dts"]):
            if time == NO_TIME:
                continue
            try:
                self.container.seek(int(time), stream=self.stream)
            except av.FFmpegError:
                break
            packets = read_packets(self.container, self.stream)
            for packet in packets:
                place = packet.pos or -1
                if (place, packet.size) == (wanted["pos"], wanted["size"]) and (
                    not repeated or packet.pts == wanted["pts"]
                ):
                    return chain([packet], packets)
                if place > wanted["pos"]:
                    break
        return None

    def close(self) -> None:
        """Release the file and the decoder's threads."""
        self.frames = iter(())
        if self.container is not None:
            self.container.close()
            self.container = None

    __del__ = close


class Decoder:
    """A few cursors over one cache of recent frames, which also keeps those passed on the way."""

    def __init__(self, path: Path, index: Index) -> None:
        self.path, self.index = path, index
        self._cursors = [_Cursor(path, index) for _ in range(_CURSORS)]
        self._cache: OrderedDict[int, Decoded] = OrderedDict()
        self._capacity = 0
        self._lock = threading.Lock()

    def get(self, t: int) -> Decoded:
        """Frame `t`.

        Parameters
        ----------
        t : int
            The frame's number.

        Returns
        -------
        frame, lock
            Hold the lock while converting the frame.
        """
        with self._lock:
            if t not in self._cache:
                self._decode(t)
            return self._cache[t]

    def _decode(self, t: int) -> None:
        entry = int(np.searchsorted(self.index.entry_frames, t, "right")) - 1
        near = [c for c in self._cursors if self.index.entry_frames[entry] - _SEEK_COST <= c.next <= t]
        cursor = max(near, key=lambda c: c.next) if near else self._cursors[0]
        self._cursors.append(self._cursors.pop(self._cursors.index(cursor)))
        try:
            if not near:
                cursor.start_at(entry)
            while not self._advance(cursor, t):
                if entry == 0:
                    raise EOFError
                entry -= 1  # marked as a key frame, but decoding cannot start there
                cursor.start_at(entry)
        except (av.FFmpegError, EOFError) as error:
            cursor.next = np.inf
            if isinstance(error, FileNotFoundError):
                raise
            raise SpacetimeError(f"{self.path.name} is damaged at or just before frame {t}.") from error

    def _advance(self, cursor: _Cursor, t: int) -> bool:
        """Decode up to frame `t`. Like a player, hold the last picture where a packet shows nothing new."""
        for frame in cursor.frames:
            number = int(self.index.frame_of[frame.pts])
            if number < cursor.next:
                continue
            if number > cursor.next and cursor.last is None:
                return False
            decoded = (frame, threading.Lock())
            for held in range(int(cursor.next), number):
                self._keep(held, cursor.last or decoded, t)
            self._keep(number, decoded, t)
            cursor.next, cursor.last = number + 1, decoded
            if number >= t:
                return True
        if cursor.last is not None:
            self._keep(t, cursor.last, t)
        return cursor.last is not None

    def _keep(self, number: int, decoded: Decoded, wanted: int) -> None:
        if not self._capacity:
            size = sum(plane.buffer_size for plane in decoded[0].planes)
            self._capacity = int(np.clip(_CACHE_BYTES // size, 4, _CACHE_FRAMES))
            if self.index.frames * size <= _WHOLE_VIDEO_BYTES:
                self._capacity = self.index.frames
        self._cache[number] = decoded
        self._cache.move_to_end(number)
        if len(self._cache) > self._capacity:
            del self._cache[next(old for old in self._cache if old != wanted)]
