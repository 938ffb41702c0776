import numpy as np
import pytest
from vispy.gloo import gl, glir

from napari_spacetime.actions import renderer
from napari_spacetime.actions.annotate import start_annotation


@pytest.mark.parametrize(
    ("name", "version", "is_kept"),
    [
        ("llvmpipe (LLVM 15.0.6, 256 bits)", "4.5 (Compatibility Profile) Mesa 22.3.6", True),
        ("llvmpipe", "4.6 (Compatibility Profile) Mesa 26.2.3", False),
        ("Apple M2", "2.1", False),
    ],
)
def test_shader_programs_are_kept_only_on_an_old_software_renderer(monkeypatch, name, version, is_kept):
    deleted = []

    def delete(program):
        deleted.append(program)

    monkeypatch.setattr(glir.GlirProgram, "delete", delete)
    monkeypatch.setattr(gl, "glGetParameter", {gl.GL_RENDERER: name, gl.GL_VERSION: version}.get)
    renderer._keep_programs.__wrapped__()
    glir.GlirProgram.delete("a program")
    assert deleted == ([] if is_kept else ["a program"])
    assert (glir.GlirProgram.delete is delete) != is_kept


def test_the_brush_leaves_nothing_on_a_canvas_without_layers(viewer):
    (layer,) = start_annotation(viewer, viewer.add_image(np.zeros((3, 40, 40))))
    layer.mode = "paint"
    viewer.layers.clear()
    brush = viewer.canvas.overlays["_brush_circle"]
    assert [visual.box.parent for visual in viewer.window._qt_viewer.canvas._viewer_overlay_to_visual[brush]] == [None]
