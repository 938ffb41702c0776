"""Reading and writing the file of a model, whether it comes from Teach or from Label by example."""

import os
from pathlib import Path

from napari_spacetime.core.arguments import public
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.grouping.model.file import from_text, to_text
from napari_spacetime.grouping.model.model import Model
from napari_spacetime.io.atomic import replacing_file
from napari_spacetime.io.faults import as_path, reading

_MAX_BYTES = 128 * 2**20


@public
def save_examples(examples: Model, path: str | os.PathLike[str]) -> Path:
    """Write a model's file, as `Model.save` does, and return its path.

    Parameters
    ----------
    examples
        From `Annotation.examples` or `teach`.
    path
        The file.

    Returns
    -------
    pathlib.Path

    Examples
    --------
    >>> scene = scenes.make("nuclei", size=0.2, frames=6)
    >>> model = st.teach(scene.clip, st.Annotation.from_labels(scene.truth - 1, checked=[3]))
    >>> save_examples(model, "nuclei.json").name
    'nuclei.json'
    """
    text, file = to_text(examples), as_path(path)
    with replacing_file(file) as temporary:
        temporary.write_text(text, encoding="utf-8")
    return file


@public
def load_examples(path: str | os.PathLike[str]) -> Model:
    """Read a model's file, for `group` or `Annotation.label_by_example`.

    Parameters
    ----------
    path
        The file.

    Returns
    -------
    Model

    Examples
    --------
    >>> scene = scenes.make("nuclei", size=0.2, frames=6)
    >>> model = st.teach(scene.clip, st.Annotation.from_labels(scene.truth - 1, checked=[3]))
    >>> load_examples(save_examples(model, "nuclei.json"))
    <Model of things, from 1 frame>
    """
    file = as_path(path)
    with reading(file):
        if file.stat().st_size > _MAX_BYTES:
            raise SpacetimeError(f"{file.name} is over 128 MiB, which no model is.")
        return from_text(file.read_text(encoding="utf-8-sig"), file.name)
