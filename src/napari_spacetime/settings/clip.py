"""Which part of a file the command line works on, and its calibration."""

from napari_spacetime.settings.base import Settings, setting


class ClipSettings(Settings):
    """Which part of a file the command line works on, and its calibration."""

    fps: float | None = setting(
        None,
        "Frame rate",
        "Replaces the file's own, or gives one to a file that has none.",
        unit="Hz",
        low=1e-9,
        high=1e9,
    )
    pixel_size: float | None = setting(
        None,
        "Pixel size",
        "Replaces the file's own, or gives one to a file that has none.",
        unit="µm",
        low=1e-9,
        high=1e12,
    )
    frames: tuple[int, int] | None = setting(
        None, "Frame range", "Only the frames from START up to but not including STOP, counted from 0."
    )
    crop: tuple[int, int, int, int] | None = setting(
        None, "Crop", "Only the rows from TOP up to BOTTOM and the columns from LEFT up to RIGHT."
    )
    downscale: int = setting(1, "Downscale", "Average squares of this many pixels a side first.", low=1, high=64)
    channel: int | str = setting(0, "Channel", "Its number, counted from 0, or its name.")
    plane: int | None = setting(None, "Plane", "The plane of a z-stack. The middle one when unset.", low=0, high=1e6)
    series: int | None = setting(
        None, "Series", "One position or well of a file that has several. Each in turn when unset.", low=0, high=1e6
    )
