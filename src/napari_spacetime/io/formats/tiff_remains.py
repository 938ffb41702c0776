"""What is left of a TIFF whose end is missing, because its run was stopped or its copy was not finished."""

import struct
from contextlib import suppress
from pathlib import Path
from typing import Any

import tifffile

_DESCRIPTION = 270


def note(path: Path) -> str:
    """What the user is told of such a file."""
    return f"{path.name} is cut short, so only its whole frames are read; if it is a copy, copy it again."


def is_whole(page: Any) -> bool:
    """Tell whether all of a page's pixels are in its file."""
    starts, lengths = page.dataoffsets, page.databytecounts
    ends = [start + length for start, length in zip(starts, lengths, strict=False)]
    return len(starts) == len(lengths) and 0 < max(ends, default=0) <= page.parent.filehandle.size


def has_lost_description(file: tifffile.TiffFile) -> bool:
    """Tell whether the text that names the axes was cut off. OME puts it last, and tifffile then drops it silently."""
    handle, layout = file.filehandle, file.tiff
    handle.seek(file.pages.first.offset)
    (count,) = struct.unpack(layout.tagnoformat, handle.read(layout.tagnosize))
    codes = [struct.unpack_from(f"{file.byteorder}H", handle.read(layout.tagsize))[0] for _ in range(count)]
    return _DESCRIPTION in codes and _DESCRIPTION not in file.pages.first.tags


def remaining_pages(file: tifffile.TiffFile, stated: int) -> list[Any] | None:
    """Find the pictures that a file still holds whole, from its first on. None if nothing is missing.

    `stated` is how many pictures its description promises, or 0.
    """
    first, ends_well = file.pages.first, _ends_well(file)
    adjoining = _adjoining_pictures(file) if stated else 0
    if len(file.pages) == 1 and adjoining:  # such a file needs no other page, so only the count can tell
        uncounted = file.is_shaped and adjoining > stated  # tifffile corrects its count when it closes the file
        ends_well = ends_well and adjoining >= stated and not uncounted
    if ends_well:
        return None
    if adjoining > 1:
        return [first, *(_adjoining_page(first, number) for number in range(1, adjoining))]
    pages = []
    with suppress(tifffile.TiffFileError, struct.error, IndexError):  # the cut runs through a page's directory
        for page in file.pages:
            if not is_whole(page):
                break
            pages.append(page)
            if not page.is_virtual and _following(file, page.offset) is None:
                break
    return pages


def sound_size(pages: list[Any]) -> int:
    """The bytes up to the end of `remaining_pages`. tifffile fails if it is shown a page that is only partly there."""
    last = pages[-1]
    listed = pages[0] if last.is_virtual else last
    size, following = last.parent.filehandle.size, _following(last.parent, listed.offset) or 0
    return following if max(last.dataoffsets) < following < size else size


def _following(file: tifffile.TiffFile, offset: int) -> int | None:
    """Where the page after the one at `offset` starts: 0 if it is the last, and None if it is not all there."""
    handle, layout = file.filehandle, file.tiff
    if offset + layout.tagnosize > handle.size:
        return None
    handle.seek(offset)
    (count,) = struct.unpack(layout.tagnoformat, handle.read(layout.tagnosize))
    pointer = offset + layout.tagnosize + count * layout.tagsize
    if pointer + layout.offsetsize > handle.size:
        return None
    handle.seek(pointer)
    return int(struct.unpack(layout.offsetformat, handle.read(layout.offsetsize))[0])


def _ends_well(file: tifffile.TiffFile) -> bool:
    """Each page points to the next and the last to none. In a cut page, tifffile takes any bytes for the pointer."""
    offset: int | None = file.pages.first.offset
    # Old ScanImage files outgrow their pointers, and tifffile works out where their pages are.
    is_worked_out = file.is_scanimage and not file.is_bigtiff and file.filehandle.size >= 2**31
    for _ in range(0 if is_worked_out else len(file.pages) + 1):
        offset = offset and _following(file, offset)
    try:
        return offset is not None and is_whole(file.pages[-1])
    except (tifffile.TiffFileError, struct.error):
        return False


def _adjoining_pictures(file: tifffile.TiffFile) -> int:
    """ImageJ and tifffile write all pictures in one piece after the first page, and the other pages only at the end."""
    first = file.pages.first
    if not (first.is_final and first.offset < first.dataoffsets[0]):
        return 0
    start = first.dataoffsets[0]
    others = (file.filehandle.size, _following(file, first.offset) or 0, *(tag.valueoffset for tag in first.tags))
    return min((place - start for place in others if place > start), default=0) // first.nbytes


def _adjoining_page(first: Any, number: int) -> Any:
    starts = tuple(start + number * first.nbytes for start in first.dataoffsets)
    return tifffile.TiffFrame(
        first.parent, number, keyframe=first, dataoffsets=starts, databytecounts=first.databytecounts
    )
