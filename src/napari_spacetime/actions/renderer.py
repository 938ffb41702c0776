"""Ways round two crashes in Mesa's software renderer, which draws napari on virtual displays and remote desktops.

With llvmpipe 22.3, deleting a shader program, as napari does when a layer is removed, can end the process at a later
draw. It takes no plugin to cause it, but results come and go as layers, so users of this one would meet it often.
So can drawing the box that napari 0.10's brush leaves on the canvas, once the last layer has gone.
Mesa 26.2 does not crash. The releases between have not been tried, and are treated as 22.3 is.
"""

import re
import sys
from functools import cache
from typing import Any

from napari.components import ViewerModel

_FIRST_SAFE_MESA = (26, 2)


def guard_renderer(viewer: ViewerModel) -> None:
    """Keep the few kilobytes of each shader program, on that renderer only, and draw the brush without its box."""
    if "vispy.gloo.glir" in sys.modules:  # otherwise nothing is drawn
        _keep_programs()
        if "_brush_circle" in viewer.canvas.overlays:
            viewer.canvas.overlays["_brush_circle"].box = False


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
