"""Which format a path stands for, decided without opening it. Nothing heavy is imported here."""

import os
import re
from pathlib import Path

from napari_spacetime.core.arguments import public

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".gif", ".mpg", ".mpeg", ".mts", ".wmv")
"""The endings of the video files that `open_clip` reads."""
TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".lsm", ".stk")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", ".webp", ".jp2", ".tif", ".tiff")

CLIP_FORMATS = (
    dict.fromkeys((*VIDEO_SUFFIXES, ".ts", ".m2ts", ".flv", ".3gp", ".ogv", ".mxf", ".y4m"), "video")
    | dict.fromkeys(TIFF_SUFFIXES, "tiff")
    | {".npy": "npy", ".nd2": "nd2", ".czi": "czi", ".lif": "lif"}
    | dict.fromkeys((".h5", ".hdf5", ".nwb", ".mat", ".ims"), "hdf5")
)
"""The module of `io.formats` for each suffix of a file that can hold a whole clip."""
_FORMATS = dict.fromkeys(PICTURE_SUFFIXES, "pictures") | CLIP_FORMATS


def is_pattern(path: Path) -> bool:
    """Tell a pattern for some of a folder's pictures, such as "run/img_*_GFP.tif", from the name of a file."""
    return bool(re.search(r"[*?]", path.name)) and not os.path.lexists(path)


def format_of(path: Path) -> str | None:
    """Find the module of `io.formats` that opens a path."""
    if is_pattern(path):
        return "pictures"
    if not path.is_dir():
        return _FORMATS.get(path.suffix.lower())
    is_zarr = any((path / name).exists() for name in ("zarr.json", ".zgroup", ".zarray"))
    return "ome_zarr" if is_zarr else "pictures"


@public
def can_open(path: str | os.PathLike[str]) -> bool:
    """Tell whether a path is of a kind that `open_clip` reads.

    Parameters
    ----------
    path : path

    Returns
    -------
    bool

    Examples
    --------
    >>> np.save("cells.npy", np.zeros((20, 48, 64)))
    >>> can_open("cells.npy"), can_open("missing.npy")
    (True, False)
    """
    path = Path(path)
    if is_pattern(path):
        return any(path.parent.glob(path.name))
    if path.is_dir() and format_of(path) == "pictures":
        files = [*path.iterdir(), *path.glob("Full resolution/*")]  # where NDTiff 2 keeps them
        return any(file.suffix.lower() in PICTURE_SUFFIXES + TIFF_SUFFIXES for file in files)
    return path.exists() and format_of(path) is not None


def clip_name(path: Path) -> str:
    """Name a clip after its file, without the format's suffixes, or after its folder and pattern."""
    name = (path.name if format_of(path) == "pictures" and path.is_dir() else path.stem).removesuffix(".ome")
    if is_pattern(path):
        name = re.sub(r"(\[.*?\]|[*?_])+", "_", f"{path.parent.name}_{name}").strip("_")
    return name or "clip"
