import numpy as np
import pytest
import tifffile
from qtpy.QtCore import Qt

from napari_spacetime import actions
from napari_spacetime.widgets.common import ClipChooser, Panel

DATA = np.random.default_rng(0).integers(0, 4000, (2, 6, 5, 2, 8, 10), np.uint16)  # position, t, z, c, y, x


@pytest.fixture
def chooser(user):
    panel = user.open(Panel(user.viewer))
    panel.add(chooser := ClipChooser(user.viewer))
    return chooser


def type_in(qtbot, box, text):
    box.value = ""
    qtbot.keyClicks(box.native, text)
    qtbot.keyClick(box.native, Qt.Key.Key_Return)


def test_the_series_and_plane_on_screen_are_the_ones_analysed(viewer, chooser, tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        for position in DATA:
            file.write(position, metadata={"axes": "TZCYX"})
    layers = viewer.open(tmp_path / "a.ome.tif", plugin="napari-spacetime")
    assert [layer.visible for layer in layers] == [False, False, True, True]
    np.testing.assert_array_equal(chooser.source().clip.data, DATA[0, :, viewer.dims.current_step[1], 1])
    viewer.dims.set_current_step(1, 4)
    chooser.series.activated.emit(1)
    clip = chooser.source().clip
    assert (clip.series, clip.channel, clip.plane, chooser.layer.visible) == (1, 1, 4, True)
    np.testing.assert_array_equal(clip.channels["channel 0"].data, DATA[1, :, 4, 0])
    chooser.indices[1].value = 1
    assert viewer.dims.current_step[1] == 1
    chooser.projection.value = "max"
    np.testing.assert_array_equal(chooser.source().clip.data, DATA[1, :, :, 1].max(1))


def test_a_projection_of_any_layer(viewer, chooser):
    viewer.add_image(DATA[0, :, :, 0])
    chooser.projection.value = "mean"
    np.testing.assert_allclose(chooser.source().clip.data, DATA[0, :, :, 0].mean(1), rtol=1e-6)


def test_a_typed_calibration_reaches_the_scale_bar_and_the_table(viewer, chooser, currents, qtbot):
    layer = viewer.add_image(np.asarray(currents.stack))
    regions = actions.group_regions(viewer, layer)[0]
    drawn = viewer.add_labels(np.zeros(layer.data.shape[:3], np.uint8))
    before = actions.result_of(regions).regions
    type_in(qtbot, chooser.fps, "2 s")
    type_in(qtbot, chooser.pixel_size, "250 nm")
    for one in (layer, regions, drawn):
        assert (one.scale.tolist(), str(one.units[-1])) == ([1, 0.25, 0.25], "micrometer")
    after = actions.result_of(regions).regions
    np.testing.assert_allclose(after.speed, before.speed / 8)
    assert (after.speed_unit[0], chooser.typed) == ("µm/s", {"fps": 0.5, "pixel_size": 0.25})
    assert regions.features.speed.max() == after.speed.max()
    type_in(qtbot, chooser.fps, "fast")
    assert "not 'fast'" in chooser.summary.text()
