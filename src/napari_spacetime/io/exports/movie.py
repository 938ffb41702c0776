"""A result over its footage, as an MP4 that any player and slide program shows."""

import os
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from napari_spacetime.core.blocks import frame_ranges, map_blocks
from napari_spacetime.core.clip import Clip, read_frames
from napari_spacetime.core.progress import Progress
from napari_spacetime.io.atomic import replacing_file
from napari_spacetime.io.exports.earlier import MOVIE_COMMENT
from napari_spacetime.io.exports.frames import STAGE, footage
from napari_spacetime.io.showing import frame as framing
from napari_spacetime.io.showing.reports import Report, report_of

_SIDES = (720, 1920)  # the longer side of the picture is brought within these
_INCHES = 6  # that the longer side counts as, which sets the size of the type
_RATES = (10, 30)  # frames a second: a time-lapse plays at the first, and a high-speed recording at the second
_FASTEST_REAL = 61
_BLOCK = 4
_QUALITY = {"crf": "18", "preset": "veryfast"}


class _Lettering:
    """Draws a report's marks, the time stamp, the scale bar and the key. Those that never change are drawn once."""

    def __init__(self, report: Report, size: tuple[int, int]) -> None:
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure

        self.report, dots = report, max(size) / _INCHES
        self.size = (size[0] + 2 * round(framing.key_inches(report) * dots / 2), max(size[1], 2 * round(dots)))
        self.canvas: Any = FigureCanvasAgg(Figure(tuple(np.add(self.size, 0.01) / dots), dots, facecolor="none"))
        across, up = np.divide(size, self.size)
        self.axes = self.canvas.figure.add_axes((0, 1 - up, across, up))
        framing.prepare_axes(self.axes, report.result)
        rows = int(self.size[1] / dots / framing.LINE) - 1
        framing.draw_key(self.canvas.figure.add_axes((across, 0, 1 - across, 1)), report, rows)
        self.canvas.draw()
        self.fixed = self.canvas.copy_from_bbox(self.canvas.figure.bbox)

    def over(self, picture: np.ndarray, t: int) -> Image.Image:
        """The finished frame `t`."""
        result = self.report.result
        self.canvas.restore_region(self.fixed)
        marks = self.report.mark(self.axes, t)
        for artist in (*marks, framing.stamp(self.axes, framing.time_text(result.geometry, t, result.shape[0]))):
            self.axes.draw_artist(artist)
            artist.remove()
        lettering, frame = Image.fromarray(np.asarray(self.canvas.buffer_rgba())), Image.new("RGB", self.size)
        frame.paste(Image.fromarray(picture))
        frame.paste(lettering, mask=lettering)
        return frame


def _draw(
    report: Report, clip: Clip, limits: tuple[float, float], size: tuple[int, int], start: int, stop: int
) -> list:
    frames = enumerate(read_frames(clip.data, slice(start, stop)), start)
    return [(t, report.draw(t, framing.displayed(frame, limits, size))) for t, frame in frames]


def export_movie(result: Any, path: str | os.PathLike[str], clip: Any, progress: Progress) -> Path:
    """Write a result over its footage as H.264, with a scale bar, a time stamp and a key.

    It plays at the clip's own rate if that is 10 to 60 frames a second. A slower clip plays at 10, and a faster at 30.
    """
    import av
    import matplotlib

    report, source, fps = report_of(result), footage(result, clip), result.geometry.fps or 0
    size = framing.picture_size(result, int(np.clip(max(result.shape[1:]), *_SIDES)))
    rate = Fraction(_RATES[1] if fps > _FASTEST_REAL else max(fps, _RATES[0])).limit_denominator(1001)
    draw = partial(_draw, report, source, framing.display_range(source), size)
    ink = dict.fromkeys(("text.color", "axes.labelcolor", "ytick.color", "axes.edgecolor"), "white")
    with (
        replacing_file(path) as draft,
        av.open(str(draft), "w", format="mp4", options={"movflags": "faststart"}) as movie,
    ):
        with matplotlib.rc_context(framing.STYLE | ink):
            lettering = _Lettering(report, size)
        movie.metadata["comment"] = MOVIE_COMMENT
        stream = movie.add_stream("libx264", rate, _QUALITY)
        codec = stream.codec_context
        (codec.width, codec.height), codec.pix_fmt = lettering.size, "yuv420p"
        for block in map_blocks(draw, frame_ranges(result.shape[0], _BLOCK), progress, STAGE, local=True):
            for t, picture in block:
                movie.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(lettering.over(picture, t)), "rgb24")))
        movie.mux(stream.encode())
    return Path(path)
