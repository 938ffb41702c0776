import av
import numpy as np
import pandas as pd
import pytest
import roifile
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as some
from matplotlib.figure import Figure
from matplotlib.path import Path as Polygon

import napari_spacetime as st
from napari_spacetime.cli import main
from napari_spacetime.core.geometry import Geometry
from napari_spacetime.io.exports import movie
from napari_spacetime.io.exports.rois import export_rois
from napari_spacetime.io.showing import charts
from napari_spacetime.io.showing.colours import ColourBar, label_colours
from napari_spacetime.io.showing.energy import energy_overlay
from tests.measuring.samples import fringe, noisy, shifted, texture, tissue, walkers

KNOWN = {"fps": 100, "pixel_size": 0.5}


@pytest.fixture(scope="module")
def maps():
    return st.rhythm(noisy(fringe(64)), **KNOWN)


@pytest.fixture(scope="module")
def flow():
    stack = shifted(texture(), np.outer(np.arange(4), [0, 2]))
    stack[:, :16] = stack[0, :16]  # a still bank, without which the flow would be drift
    return st.velocity(noisy(stack), steady=True, **KNOWN)


@pytest.fixture(scope="module")
def tracked():
    return st.measure(*walkers(), **KNOWN)


def test_each_comes_back_from_its_folder(tmp_path, maps, flow, tracked):
    beating = st.measure(tissue([10, 30], 45))
    again = [st.load(result.save(tmp_path / f"{n}.zarr")) for n, result in enumerate((maps, flow, tracked, beating))]
    np.testing.assert_array_equal(again[0].frequency, maps.frequency)
    for name in "field", "steadied", "drift", "mean_speed":
        np.testing.assert_array_equal(getattr(again[1], name), getattr(flow, name))
    for old, new in (tracked, again[2]), (beating, again[3]):
        np.testing.assert_array_equal(new.labels, old.labels)
        for name in "traces", "beats", "summary":
            pd.testing.assert_frame_equal(getattr(new, name), getattr(old, name))


def test_maps_and_fields_are_calibrated_float_tiffs(tmp_path, maps, flow):
    with tifffile.TiffFile(st.export(maps, tmp_path / "maps.tif")) as file:
        np.testing.assert_array_equal(file.asarray()[0], maps.frequency)
        assert file.imagej_metadata["Labels"][0] == "frequency (Hz)" and file.pages[0].resolution == (2, 2)
    for format in "tiff", "mean":
        planes = tifffile.imread(st.export(flow, tmp_path / "flow.tif", format)).reshape(-1, 3, 48, 64)
        np.testing.assert_allclose(np.nanmedian(planes, (0, 2, 3)), [0, 100, 100], atol=2)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(some.integers(0, 999), some.floats(0.1, 1), some.integers(1, 3))
def test_rois_enclose_exactly_their_pixels(tmp_path_factory, seed, share, downscale):
    mask = np.random.default_rng(seed).random((7, 9)) < share
    mask[3, 3] = True
    geometry = Geometry(origin=(4, 2, 5), downscale=downscale)
    (roi,) = roifile.roiread(export_rois(mask[None] * 12, tmp_path_factory.mktemp("rois") / "a.zip", geometry))
    centres = (np.argwhere(mask | True) + 0.5) * downscale + (2, 5)
    inside = sum(Polygon(path).contains_points(centres[:, ::-1]) * 1 for path in roi.coordinates(multi=True)) % 2
    assert (roi.name, roi.position) == ("label 12 frame 4", 5) and (inside.reshape(7, 9) == mask).all()


def test_a_movie_shows_every_frame_and_replaces_only_its_like(tmp_path, tracked, monkeypatch):
    monkeypatch.setattr(movie, "_SIDES", (256, 256))
    for _ in range(2):
        path = st.export(tracked, tmp_path / "tracks.mp4", clip=walkers()[0])
    with av.open(str(path)) as file:
        frames = [frame.to_ndarray(format="rgb24").astype(int) for frame in file.decode(video=0)]
    assert len(frames) == 12 and frames[-1][45, 4 * 43].min() > 200 > frames[0][45, 4 * 43].max()
    outline = np.abs(frames[-1][120:180, 50:110] - label_colours(900)).max(2) < 70
    assert outline.sum() > 30
    (tmp_path / "footage.mp4").write_bytes(b"a recording")
    with pytest.raises(st.SpacetimeError, match="export under another name"):
        st.export(tracked, tmp_path / "footage.mp4", clip=walkers()[0])
    with pytest.raises(st.SpacetimeError, match="pass its frames"):
        st.export(tracked, tmp_path / "other.mp4")


def test_a_figure_has_its_scale_time_and_key(tmp_path, maps):
    text = st.export(maps, tmp_path / "maps.svg", clip=fringe(64), frame=25).read_text("utf-8")
    assert all(words in text for words in ("5 µm", "0.25 s", "frequency (Hz)", "% of the field"))
    for _ in range(2):  # the first is no footage, and may be replaced
        assert st.export(maps, tmp_path / "maps.png", clip=fringe(64)).read_bytes()[1:4] == b"PNG"
    truth = st.Annotation.from_labels(walkers()[1], classes={5: r"$\bad{ <b>", 900: "_cell"})
    text = st.export(truth, tmp_path / "truth.svg", clip=walkers()[0]).read_text("utf-8")
    assert r"$\bad{ &lt;b&gt;" in text and "_cell" in text


def test_the_energy_overlay_is_clear_but_for_what_moves():
    stack = shifted(texture(), np.outer(np.arange(9), [0, 1]))
    stack[:, 16:32], stack[:, 32:] = texture()[16:32], 500
    picture = energy_overlay(st.oriented_energy(noisy(stack)))[4]
    assert picture[24:, :, 3].max() < 10 and np.median(picture[:10], (0, 1)) == pytest.approx(
        [255, 30, 30, 175], abs=35
    )


def test_batches_give_a_row_for_each_clip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in "clips", "masks":
        (tmp_path / folder).mkdir()
    for name, period in ("slow", 12.5), ("quick", 5):
        np.save(f"clips/{name}.npy", noisy(fringe(48, period, shape=(8, 48))))
    assert main(["rhythm", "clips", "-o", "out", "--fps", "100", "-q"]) == 0
    summary = pd.read_csv("out/summary.csv")
    assert summary["frequency_median"].round().tolist() == [20, 8] and (summary["beating_share"] == 0.5).all()
    assert all((tmp_path / f"out/slow.rhythm{ending}").exists() for ending in (".tif", ".csv", "-figure.png"))

    def areas(columns):
        tifffile.imwrite("masks/slow.tif", np.tile(np.arange(48) < columns, (8, 1)).astype(np.uint16))
        assert main(["measure", "clips/slow.npy", "-o", "out", "--labels", "masks/{name}.tif", "--export", "rois"]) == 0
        return set(pd.read_csv("out/slow.measurement-traces.csv")["area"])

    assert (areas(2), areas(3), areas(0)) == ({16}, {24}, set())
    assert pd.read_csv("out/summary.csv")["width"].tolist() == [48] * 3


def test_each_bar_of_a_histogram_spans_its_bin_and_is_as_tall_as_its_share():
    axes, bar = Figure().add_subplot(), ColourBar("frequency (Hz)", "turbo", 0, 6)
    charts.histogram(axes, np.array([1.0, 2, 4]), np.array([0.1, 0.25]), bar)
    (bars,) = axes.collections
    np.testing.assert_allclose(
        [path.get_extents().extents for path in bars.get_paths()], [[1, 0, 2, 10], [2, 0, 4, 25]]
    )
    np.testing.assert_allclose(bars.get_facecolor(), bar.colours(np.array([1.5, 3])) / 255)
    assert axes.get_ylim() == pytest.approx((0, 26.25))
