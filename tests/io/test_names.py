"""The small rules by which paths, names, axes and units are read."""

from pathlib import Path

from napari_spacetime.io.faults import as_path, name_some
from napari_spacetime.io.formats.axes import guess_axes
from napari_spacetime.io.formats.grid import PictureSeries, Place
from napari_spacetime.io.formats.names import arrange
from napari_spacetime.io.formats.stack import calibration
from napari_spacetime.io.suffixes import clip_name, is_pattern


def test_paths_and_their_names():
    assert as_path("~/cells.tif") == Path.home() / "cells.tif"
    assert name_some("abcde") == "a, b, c and 2 more"
    assert (is_pattern(Path("run/img_*_GFP.tif")), is_pattern(Path("run/img_1_GFP.tif"))) == (True, False)
    assert (clip_name(Path("well.ome.tif")), clip_name(Path("run/img_*_GFP.tif"))) == ("well", "run_img_GFP")


def test_names_give_frames_channels_and_strays():
    found = arrange(["t1_ch1.tif", "t1_ch2.tif", "t2_ch1.tif", "t2_ch2.tif", "dark.tif"], "run")
    assert (found.channels, found.strays, found.names[Place(t=2, c=0)]) == (("ch1", "ch2"), ("dark.tif",), "t2_ch1.tif")


def test_a_time_point_counts_if_it_has_all_its_pictures():
    assert PictureSeries({Place(t=n // 2, c=n % 2): f"page {n}" for n in range(5)}, 0).frames == [0, 1]


def test_a_shape_gives_axes():
    assert (guess_axes((100, 64, 64, 3)), guess_axes((100, 2, 64, 64))) == ("tyxs", "tcyx")


def test_lengths_take_the_unit_of_the_width():
    geometry = calibration(("50", "ms"), (500, "nm"), (0.25, "µm"))
    assert (geometry.fps, geometry.pixel_size) == (20.0, (0.5, 0.25))
