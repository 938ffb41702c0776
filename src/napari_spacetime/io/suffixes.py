"""Which format a path stands for, decided without opening it. Nothing heavy is imported here."""

import os
from pathlib import Path

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".gif", ".mpg", ".mpeg", ".mts", ".wmv")
TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".lsm", ".stk")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", ".webp", ".jp2", ".tif", ".tiff")

EXPORT_FORMATS = {"tiff": ".tif", "png": "", "coco": ".json", "csv": ".csv", "cutouts": ""}
"""Each format's suffix. Those without one are folders."""
EXPORTS_OF = {
    "energy": ("tiff",),
    "grouping": ("tiff", "png", "coco", "csv"),
    "discovery": ("tiff", "png", "coco", "csv", "cutouts"),
    "annotation": ("tiff", "png", "coco", "csv"),
}

_FORMATS = (
    dict.fromkeys(PICTURE_SUFFIXES, "pictures")
    | dict.fromkeys(TIFF_SUFFIXES, "tiff")
    | dict.fromkeys((*VIDEO_SUFFIXES, ".ts", ".m2ts", ".flv", ".3gp", ".ogv", ".mxf", ".y4m"), "video")
    | {".npy": "npy"}
)


def format_of(path: Path) -> str | None:
    """The module of `io.formats` that opens `path`."""
    if not path.is_dir():
        return _FORMATS.get(path.suffix.lower())
    is_zarr = any((path / name).exists() for name in ("zarr.json", ".zgroup", ".zarray"))
    return "ome_zarr" if is_zarr else "pictures"


def can_open(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is of a kind that `open_clip` reads."""
    path = Path(path)
    if path.is_dir() and format_of(path) == "pictures":
        return any(file.suffix.lower() in PICTURE_SUFFIXES for file in path.iterdir())
    return path.exists() and format_of(path) is not None


def clip_name(path: Path) -> str:
    """The name without the format's suffixes."""
    name = path.name if format_of(path) == "pictures" and path.is_dir() else path.stem
    return name.removesuffix(".ome") or "clip"
