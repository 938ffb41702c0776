"""A way round a crash in Mesa's software renderer, which draws napari on virtual displays and remote desktops.

With llvmpipe 22.3, deleting a shader program, as napari does when a layer is removed, can end the process at a later
draw. It takes no plugin to cause it, but results come and go as layers, so users of this one would meet it often.
Mesa 26.2 does not crash. The releases between have not been tried, and are treated as 22.3 is.
"""

import re
import sys
from functools import cache
from typing import Any

_FIRST_SAFE_MESA = (26, 2)


def guard_renderer() -> None:
    """Keep the few kilobytes of each shader program instead of deleting it, on that renderer only."""
    if "vispy.gloo.glir" in sys.modules:  # otherwise nothing is drawn
        _keep_programs()


def _may_crash(renderer: str, version: str) -> bool:
    mesa = re.search(r"Mesa (\d+)\.(\d+)", version)
    return "llvmpipe" in renderer and (mesa is None or (int(mesa[1]), int(mesa[2])) < _FIRST_SAFE_MESA)


@cache
def _keep_programs() -> None:
    from vispy.gloo import gl, glir

    delete = glir.GlirProgram.delete

    def delete_where_safe(program: Any) -> None:
        # The renderer can be asked only while a canvas draws, as now. Any other gets vispy's own method back.
        if not _may_crash(gl.glGetParameter(gl.GL_RENDERER), gl.glGetParameter(gl.GL_VERSION)):
            glir.GlirProgram.delete = delete
            delete(program)

    glir.GlirProgram.delete = delete_where_safe
