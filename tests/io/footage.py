"""Small videos whose frames can be told apart."""

from fractions import Fraction

import av
import numpy as np


def moving_picture(frames=40, height=48, width=64):
    """A smooth colour texture that moves a pixel a frame."""
    t, y, x, c = np.ogrid[:frames, :height, :width, :3]
    return (127 + 70 * np.sin((x + t) / 7 + c) + 50 * np.cos((y - t) / (5 + c))).astype(np.uint8)


def write_video(path, frames, codec="libx264", pixels="yuv420p", source="rgb24", rate=25, times=None, **more):
    """`times` are in milliseconds. `options` go to the encoder and `container` to the muxer; `turn` is in degrees."""
    with av.open(str(path), "w", options=more.get("container", {})) as file:
        file.metadata.update(more.get("metadata", {}))
        stream = file.add_stream(codec, rate, more.get("options", {}))
        encoder = stream.codec_context
        encoder.pix_fmt = pixels
        encoder.height, encoder.width = np.shape(frames[0][0] if source == "pal8" else frames[0])[:2]
        if times is not None:
            encoder.time_base = Fraction(1, 1000)
        if "turn" in more:
            stream.set_display_rotation(more["turn"], hflip=more.get("mirror", False))
        for t, picture in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(picture, format=source)
            frame.pts = t if times is None else times[t]
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def play(path):
    """Every frame, decoded from the start in one go."""
    with av.open(str(path)) as file:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)])
