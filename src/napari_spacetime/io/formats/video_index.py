"""Which packet of a video holds which frame, so that seeking is exact."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import av
import numpy as np

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.faults import cut_short
from napari_spacetime.io.formats.video_size import is_unfinished_gif, stated_size

NO_TIME = np.iinfo(np.int64).min
PACKET = np.dtype([(name, np.int64) for name in ("pos", "size", "pts", "dts", "key", "hidden")])

_TRIAL_PACKETS = 24
_TRIAL_PIXELS = 2**26
_ROUNDING = 0.015
"""The most by which rounded time stamps are taken to have changed the frame rate."""
_MILLISECOND = 1e-3
"""To which Matroska and FLV round their time stamps."""
# These may hold packets that show nothing, far into the stream, so they get the longer trial.
_IRREGULAR = ("mpeg4", "vp8", "vp9")


@dataclass(frozen=True)
class Index:
    """Packets are numbered in file order, and frames in the order in which they are shown."""

    packets: np.ndarray
    frame_of: np.ndarray
    """For each packet, its frame, or -1."""
    frames: int
    entry_packets: np.ndarray
    """Packets at which decoding can start, and the first frame that is sure to be right from each."""
    entry_frames: np.ndarray
    geometry: Geometry


def open_video(path: Path) -> tuple[Any, Any]:
    """PyAV's container, which the caller closes, and its main picture stream."""
    container = av.open(str(path.absolute()))
    stream = container.streams.best("video")
    if stream is None or stream.codec_context is None:  # type: ignore[redundant-expr]
        container.close()
        raise SpacetimeError(f"{path.name} holds no video that can be decoded.")
    return container, stream


def read_packets(container: Any, stream: Any) -> Iterator[Any]:
    """The stream's packets from the current position, without the empty ones."""
    return (packet for packet in container.demux(stream) if packet.size)


def decode_numbered(stream: Any, packets: Iterator[Any], first: int) -> Iterator[Any]:
    """Decode packets, numbering them from `first`. Each frame's `pts` is its packet's number.

    Timestamps themselves do not identify a frame: some containers have none, and others repeat or guess them.
    """
    started = False
    for number, packet in enumerate(packets, first):
        packet.pts = packet.dts = number
        try:
            frames = stream.codec_context.decode(packet)
        except av.InvalidDataError:
            if started:
                raise
            continue  # it refers to pictures from before the start
        started = started or bool(frames)
        yield from frames
    yield from stream.codec_context.decode(None)


def build_index(path: Path) -> Index:
    """List the packets, which takes no decoding, and check on the first few that timestamps give the frames' order.

    Where they do not, the whole video is decoded once to learn it.
    """
    container, stream = open_video(path)
    with container:
        packets = _list_packets(path, container, stream)
        codec, time_base, rates = stream.codec_context, stream.time_base, (stream.guessed_rate, stream.average_rate)
        trial = _TRIAL_PACKETS
        if codec.name in _IRREGULAR:
            trial = max(trial, _TRIAL_PIXELS // max(codec.width * codec.height, 1))
    shown = np.flatnonzero(packets["hidden"] == 0)
    # Where recordings were joined, the clock starts again.
    dts = packets["dts"]
    recording = np.cumsum(np.r_[False, (dts[1:] < dts[:-1]) & (dts[1:] != NO_TIME)])[: len(dts)]
    order = shown[np.lexsort((packets["pts"][shown], recording[shown]))]
    order = _confirmed(path, order, trial)
    if not len(order):
        raise SpacetimeError(f"{path.name} holds no frame that can be decoded.")
    frame_of = np.full(len(packets), -1)
    frame_of[order[::-1]] = np.arange(len(order))[::-1]
    keys = np.flatnonzero((packets["key"] == 1) & (frame_of > 0))
    keys = keys[np.argsort(frame_of[keys])]
    times = packets["pts"][order]
    geometry = _timing(times[np.lexsort((times, recording[order]))], time_base, rates)
    return Index(packets, frame_of, len(order), np.r_[0, keys], np.r_[0, frame_of[keys]], geometry)


def _list_packets(path: Path, container: Any, stream: Any) -> np.ndarray:
    size, stated = path.stat().st_size, stated_size(path, container.format.name)
    if size < 0.99 * stated:  # some writers miscount by a few bytes
        raise cut_short(path, f"it has {size:,} of {stated:,} bytes")
    rows, torn = array("q"), False
    for packet in read_packets(container, stream):
        times = (NO_TIME if time is None else time for time in (packet.pts, packet.dts))
        rows.extend((packet.pos or -1, packet.size, *times, packet.is_keyframe, packet.is_discard))
        torn = packet.is_corrupt
    torn = torn or (container.format.name == "gif" and is_unfinished_gif(path))
    if torn and not container.format.name.startswith("mpeg"):  # a broadcast stream may rightly end anywhere
        raise cut_short(path, "it ends in the middle of a frame")
    return np.frombuffer(rows, PACKET)


def _confirmed(path: Path, order: np.ndarray, trial: int) -> np.ndarray:
    """`order` if the first `trial` frames come out in it, and otherwise the order in which all frames come out."""
    container, stream = open_video(path)
    with container:
        # Only the order matters here, not the pictures.
        stream.codec_context.options = {"skip_loop_filter": "all", "skip_idct": "all"}
        stream.codec_context.thread_type = "AUTO"
        seen: list[int] = []
        for frame in decode_numbered(stream, read_packets(container, stream), 0):
            seen.append(frame.pts)
            if len(seen) == trial and np.array_equal(seen, order[:trial]):
                return order
    return np.array(seen, np.int64)


def _unrounded(seconds: np.ndarray, period: float) -> np.ndarray | None:
    """Stamps in whole milliseconds of frames that are under two apart, if they bear out the stated `period`.

    At 750 frames a second the steps are 1, 1 and 2 ms, which by themselves say 1,000 with a frame in four dropped.
    """
    steps = np.diff(seconds)
    usual = np.abs(steps - period) < 0.999 * _MILLISECOND
    stated, stretches = period * usual.sum(), 1 + np.count_nonzero(~usual)
    agree = abs(steps[usual].sum() - stated) < _MILLISECOND * stretches + _ROUNDING * stated
    if period < 2 * _MILLISECOND and 2 * usual.sum() > len(steps) and agree:
        return np.r_[0, np.cumsum(np.where(usual, period, steps))]
    return None


def _timing(times: np.ndarray, time_base: Any, stated: tuple[Any, ...]) -> Geometry:
    """The measured times, with the stated rate if that is the same but for their rounding."""
    rates, tick = [float(rate) for rate in stated if rate], float(time_base or 0)
    seconds = np.where(times == NO_TIME, np.nan, times * tick)
    if tick == _MILLISECOND and (rate := stated[-1]) and (even := _unrounded(seconds, 1 / float(rate))) is not None:
        seconds, tick = even, 0
    geometry = Geometry().with_times(seconds, resolution=tick)
    if not (fps := geometry.fps):
        return Geometry(rates[0] if rates else None)
    rounding = min(2 * tick * fps / len(times), _ROUNDING) + 1e-6
    return replace(geometry, fps=next((rate for rate in rates if abs(rate / fps - 1) < rounding), fps))
