"""Settings of `group`."""

from typing import Literal

from napari_spacetime.settings.base import Settings, setting


class GroupingSettings(Settings):
    """Settings of `group`."""

    granularity: float = setting(
        0.5, "Granularity", "Raise it for more, smaller regions.", low=0, high=1, advanced=False
    )
    preset: Literal["auto", "paper"] = setting("auto", "Preset", "'paper' gives the published settings.")
    space_bandwidth: float | None = setting(None, "Space bandwidth", "Mean-shift reach.", unit="px", low=1, high=128)
    time_bandwidth: float | None = setting(None, "Time bandwidth", "Mean-shift reach.", unit="frames", low=1, high=64)
    range_bandwidth: float | None = setting(None, "Range bandwidth", "Mean-shift reach.", low=0.001, high=2)
    merge_threshold: float | None = setting(None, "Merging threshold", "Joins modes.", low=0, high=2)
    min_size: float = setting(40.0, "Smallest region", "Smaller ones are merged.", unit="px a frame", low=0, high=1e6)
