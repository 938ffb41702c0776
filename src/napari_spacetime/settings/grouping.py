"""Settings of `group`."""

from functools import partial
from typing import Literal, Self

from pydantic import model_validator

from napari_spacetime.settings.base import Settings, setting

_PRESETS = {
    "auto": {"min_size": 10.0},
    "paper": {
        "space_bandwidth": 32.0,
        "time_bandwidth": 10.0,
        "range_bandwidth": 0.12,
        "merge_threshold": 0.05,
        "min_size": 40.0,
    },
}
"""Under 'auto', the smallest thing is a little under the area of a disc 4 pixels across."""
_PAPER = {"preset": "paper"}
_mean_shift_setting = partial(setting, None, advanced=False, only=_PAPER)


class GroupingSettings(Settings):
    """Settings of `group`."""

    preset: Literal["auto", "paper"] = setting(
        "auto",
        "Method",
        "'auto' finds cells, animals and flows, and needs no tuning. 'paper' is the mean shift of Derpanis and Wildes "
        "(2009), which alone uses the bandwidths, the merging threshold and the grid spacing.",
        advanced=False,
    )
    granularity: float = setting(
        0.5,
        "Granularity",
        "How different two neighbours must be to stay apart. Raise it for more, smaller regions.",
        low=0,
        high=1,
        advanced=False,
    )
    count: int | None = setting(
        None,
        "Number of animals",
        "How many animals there are, if you know. The 'paper' method does not use it.",
        low=1,
        high=1e6,
        advanced=False,
        only={"preset": "auto"},
    )
    space_bandwidth: float | None = _mean_shift_setting(
        "Space bandwidth",
        "How far mean shift looks across the frame. Raise it to smooth over more, at a cost in time. "
        "When unset it is 32.",
        unit="px",
        low=1,
        high=64,
    )
    time_bandwidth: float | None = _mean_shift_setting(
        "Time bandwidth",
        "How far mean shift looks in time. Raise it to smooth over more, at a cost in time. When unset it is 10.",
        unit="frames",
        low=1,
        high=32,
    )
    range_bandwidth: float | None = _mean_shift_setting(
        "Range bandwidth",
        "How far the energies of two places may differ and still be averaged; each energy runs from 0 to 1. "
        "Raise it for fewer regions. When unset it is 0.12.",
        low=0.001,
        high=2,
    )
    merge_threshold: float | None = _mean_shift_setting(
        "Merging threshold",
        "Neighbours join if their averaged energies differ by less than this along their border. The paper also uses "
        "0.1, which gives fewer regions. When unset it is 0.05.",
        low=0,
        high=2,
    )
    min_size: float | None = setting(
        None,
        "Smallest region",
        "Things and regions with fewer pixels join their surroundings. When unset it is 10, or the paper's 40.",
        unit="px a frame",
        low=0,
        high=1e6,
    )
    binning: int | None = setting(
        None,
        "Binning",
        "Side of the squares of pixels that are averaged first, for speed. Results keep the clip's size. When unset, "
        "'auto' bins large frames as far as they lose no detail; 1 turns that off.",
        unit="px",
        low=1,
        high=16,
    )
    cell_size: int = setting(
        4,
        "Grid spacing",
        "Pixels are averaged in squares of this side, over half as many frames, before they are grouped. It is not the "
        "size of your cells. 1 is every pixel, and very slow.",
        unit="px",
        low=1,
        high=16,
        only=_PAPER,
    )

    @model_validator(mode="after")
    def _check_cell(self) -> Self:
        if self.preset == "auto" and self.cell_size != type(self).model_fields["cell_size"].default:
            raise ValueError("Only the 'paper' preset can change cell_size; downscale the clip for a coarser grid.")
        return self

    def for_bins(self, binning: int) -> Self:
        """These settings for a clip whose pixels are squares of `binning` of the original's."""
        width, area = self.space_bandwidth, self.min_size
        return self.model_copy(
            update={"space_bandwidth": width and width / binning, "min_size": area and area / binning**2}
        )

    def resolved(self) -> Self:
        """These settings with the preset's value for each that is unset."""
        return self.model_copy(update={k: v for k, v in _PRESETS[self.preset].items() if getattr(self, k) is None})
