import pytest
from vispy.gloo import gl, glir

from napari_spacetime.actions import renderer


@pytest.mark.parametrize(("name", "is_kept"), [("llvmpipe (LLVM 15.0.6, 256 bits)", True), ("Apple M2", False)])
def test_shader_programs_are_kept_only_on_the_software_renderer(monkeypatch, name, is_kept):
    deleted = []

    def delete(program):
        deleted.append(program)

    monkeypatch.setattr(glir.GlirProgram, "delete", delete)
    monkeypatch.setattr(gl, "glGetParameter", lambda _: name)
    renderer._keep_programs.__wrapped__()
    glir.GlirProgram.delete("a program")
    assert deleted == ([] if is_kept else ["a program"])
    assert (glir.GlirProgram.delete is delete) != is_kept
