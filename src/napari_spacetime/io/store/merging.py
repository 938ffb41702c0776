"""What a save does to the results that are in its folder already.

One rule: a stored result goes only for a newer version of itself. That is one that was loaded from it or saved as it
or, if a tool can make it again, a new run of that tool on the same frames and the same masks.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from napari_spacetime.core.provenance import Provenance
from napari_spacetime.errors import SpacetimeError

Entry = dict[str, Any]
"""A result as the manifest lists it."""


class OtherClipError(SpacetimeError):
    """The folder holds the results of other footage."""


def match_entries(folder: Path, old: list[Entry], new: list[Entry], earlier: Sequence[set[str]]) -> dict[int, int]:
    """The index in `old` of what each result replaces, by its index in `new`. A folder of other footage is refused.

    `earlier` has, for each new result, the stored revisions that it descends from.
    """
    matches: dict[int, int] = {}

    def unmatched() -> list[int]:
        return [i for i in range(len(old)) if i not in matches.values()]

    for number, revisions in enumerate(earlier):
        if own := [i for i in unmatched() if old[i]["revision"] in revisions]:
            matches[number] = own[0]
    verdicts = {_same_footage(one, other) for one in new for other in old}
    if not matches and False in verdicts and True not in verdicts:
        names = {Path(source.path).name for entry in old if (source := _source(entry)) and source.path}
        raise OtherClipError(
            f"{folder.name} holds the results of other footage{f' ({min(names)})' if names else ''}; "
            "save under another name, or pass overwrite=True to delete them."
        )
    for number, entry in enumerate(new):
        reruns = [n for n, other in enumerate(new) if n not in matches and _same_run(entry, other)]
        outdated = [i for i in unmatched() if not old[i]["edited"] and _same_run(entry, old[i])]
        if number not in matches and 0 < len(outdated) <= len(reruns):  # of more, there is no telling which is meant
            matches[number] = outdated[0]
    return matches


def merged(old: list[Entry], new: list[Entry], matches: dict[int, int]) -> list[Entry]:
    """The folder's results after the save. Updates take the places of the old; otherwise the newest come first."""
    if len(matches) == len(new):
        updates = dict(zip(sorted(matches.values()), new, strict=True))
        return [updates.get(i, entry) for i, entry in enumerate(old)]
    return [*new, *(entry for i, entry in enumerate(old) if i not in matches.values())]


def _source(entry: Entry) -> Provenance | None:
    source = entry["geometry"].get("source")
    return source and Provenance(**source)


def _same_footage(one: Entry, other: Entry) -> bool | None:
    """None if nothing tells. Where the sources do not, whole frames of two sizes are taken for two clips."""
    ours = _source(one)
    if ours and (verdict := ours.same_footage(_source(other))) is not None:
        return verdict
    sizes = {tuple(entry["shape"][1:]) for entry in (one, other) if entry["shape"] and _place(entry) == [0, 0, 0, 1]}
    return False if len(sizes) == 2 else None


def _place(entry: Entry) -> list[int]:
    return [*entry["geometry"]["origin"], entry["geometry"]["downscale"]]


def _same_run(one: Entry, other: Entry) -> bool:
    """Whether both are of one kind and cover the same pixels of the same channel and plane, with the same masks."""
    images = {source.image for source in map(_source, (one, other)) if source}
    alike = (one["kind"], one["shape"], _place(one)) == (other["kind"], other["shape"], _place(other))
    alike = alike and one.get("masks") == other.get("masks")
    return alike and len(images) < 2 and _same_footage(one, other) is not False
