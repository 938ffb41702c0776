"""Decoded frames by number, for several threads, decoding each about once when they are read in order."""

import threading
from bisect import bisect_right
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
_CACHE_BYTES = 96 * 2**20
_CACHE_FRAMES = 256
"""Recent frames are kept, up to both limits. Filling new memory with a long video can cost more than decoding again,
and until it is closed, each cursor's decoder keeps as much memory as its frames ever had in the cache."""
_LEAST_FRAMES = 4
"""All that is kept of a long video until a reader looks back: in order, a large cache only adds a third to the time."""
_THREADED_PIXELS = 2**18
"""Smaller frames are decoded in less time than it takes to hand them to FFmpeg's threads."""
_SEEK_COST = 4
"""A seek takes about as long as decoding this many frames."""

Decoded = tuple[av.VideoFrame, Any]
"""A frame, and the lock to hold while converting it: PyAV changes a frame's colour tags as it does so."""


class _Cursor:
    """One open copy of the file, and the place that its decoder has reached."""

    def __init__(self, path: Path, index: Index) -> None:
        self.path, self.index = path, index
        self.container: Any = None
        self.stream: Any = None
        self.frames: Iterator[Any] = iter(())
        self.next: float = np.inf
        """The first frame that going on would give."""
        self.place = self.next
        """`next`, or the entry point to which a thread is about to take it."""
        self.last: Decoded | None = None
        self.idle = 0
        """The frames that other cursors have been asked for since this one was."""
        self.lock = threading.Lock()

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
        codec = self.stream.codec_context
        codec.thread_type = "AUTO"
        if codec.width * codec.height < _THREADED_PIXELS:
            codec.thread_count = 1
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
            self.container = self.stream = None  # the stream would keep the decoder

    __del__ = close


class Decoder:
    """A few cursors over one cache of recent frames, which also keeps those passed on the way.

    One thread at a time uses a cursor, so distant parts of the video are decoded side by side.
    """

    def __init__(self, path: Path, index: Index) -> None:
        self.path, self.index = path, index
        self._cursors = [_Cursor(path, index) for _ in range(_CURSORS)]
        self._cache: OrderedDict[int, Decoded] = OrderedDict()
        self._capacity, self._looks_back = 0, False
        self._entries: list[int] = index.entry_frames.tolist()
        self._lock = threading.Lock()

    def get(self, t: int) -> Decoded:
        """Frame `t`, and the lock to hold while converting it."""
        with self._lock:
            if decoded := self._cache.get(t):
                return decoded
            self._looks_back |= any(t < cursor.next <= t + self._capacity for cursor in self._cursors)
            entry = bisect_right(self._entries, t) - 1
            near = [c for c in self._cursors if self._entries[entry] - _SEEK_COST <= c.place <= t]
            cursor = max(near, key=lambda c: c.place) if near else self._cursors[0]
            self._cursors.append(self._cursors.pop(self._cursors.index(cursor)))
            if not near:
                cursor.place = self._entries[entry]
            self._close_idle(cursor)
        with cursor.lock:
            # Another thread may have taken the cursor past this frame meanwhile. The two would then take turns at it.
            if t < cursor.next <= t + self._capacity and t not in self._cache:
                self._looks_back = True
            try:
                return self._cache.get(t) or self._decode(cursor, entry, t)
            finally:
                cursor.place = cursor.next

    def _close_idle(self, busy: _Cursor) -> None:
        """Free the memory of the cursors that were not needed while the cache was refilled."""
        for cursor in self._cursors:
            cursor.idle = 0 if cursor is busy else cursor.idle + 1
            if cursor.idle > self._capacity and cursor.container is not None and cursor.lock.acquire(blocking=False):
                cursor.close()
                cursor.next = cursor.place = np.inf
                cursor.last = None
                cursor.lock.release()

    def _decode(self, cursor: _Cursor, entry: int, t: int) -> Decoded:
        try:
            if not self._entries[entry] - _SEEK_COST <= cursor.next <= t:
                cursor.start_at(entry)
            while not (decoded := self._advance(cursor, t)):
                if entry == 0:
                    raise EOFError
                entry -= 1  # marked as a key frame, but decoding cannot start there
                cursor.start_at(entry)
        except (av.FFmpegError, EOFError) as error:
            cursor.next = np.inf
            if isinstance(error, FileNotFoundError):
                raise
            raise SpacetimeError(f"{self.path.name} is damaged at or just before frame {t}.") from error
        return decoded

    def _advance(self, cursor: _Cursor, t: int) -> Decoded | None:
        """Decode up to frame `t`. Like a player, hold the last picture where a packet shows nothing new."""
        for frame in cursor.frames:
            number, before = int(self.index.frame_of[frame.pts]), cursor.last
            if number < cursor.next:
                continue
            if number > cursor.next and before is None:
                return None
            decoded = (frame, threading.Lock())
            for held in range(int(cursor.next), number):
                self._keep(held, before or decoded)
            self._keep(number, decoded)
            cursor.next, cursor.last = number + 1, decoded
            if number >= t:
                return decoded if number == t else before
        if cursor.last is not None:
            self._keep(t, cursor.last)
        return cursor.last

    def _keep(self, number: int, decoded: Decoded) -> None:
        with self._lock:
            if not self._capacity:
                size = sum(plane.buffer_size for plane in decoded[0].planes)
                self._capacity = int(np.clip(_CACHE_BYTES // size, _LEAST_FRAMES, _CACHE_FRAMES))
            self._cache[number] = decoded
            self._cache.move_to_end(number)
            pays = self._looks_back or self.index.frames <= self._capacity
            if len(self._cache) > (self._capacity if pays else _LEAST_FRAMES):
                self._cache.popitem(last=False)
