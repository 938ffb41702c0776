"""What a result says, in a row of the summary and in a few lines."""

from collections import Counter
from typing import Any


def summary_row(result: Any) -> dict[str, Any]:
    """The columns of summary.csv that describe the result."""
    row = dict(zip(("frames", "height", "width"), result.shape, strict=True)) | {"fps": result.geometry.fps}
    row["message"] = " ".join(warnings(result))
    if result.kind == "grouping":
        row["regions"] = len(result.regions)
        shares = result.regions.groupby("kind", observed=True)["voxels"].sum() / result.regions["voxels"].sum()
        row |= {f"{kind}_share": round(float(shares.get(kind, 0)), 4) for kind in _kinds()}
    if result.kind == "discovery":
        row |= {"objects": len(result.objects), "events": len(result.events), "violations": len(result.violations)}
    return row


def headline(result: Any) -> str:
    """What was found."""
    if result.kind == "grouping":
        kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(result.regions["kind"]).most_common())
        return f"{counted(len(result.regions), 'region')} ({kinds})"
    if result.kind == "discovery":
        return f"{counted(len(result.objects), 'object')}, {counted(len(result.events), 'event')}"
    return f"6 channels of {counted(result.shape[0], 'frame')}"


def warnings(result: Any) -> list[str]:
    """Where a discovery's assumptions do not hold, and the defaults that it adapted."""
    return [*result.violations["message"], *result.notes] if result.kind == "discovery" else []


def counted(number: int, thing: str) -> str:
    """Such as "1 region" and "2 regions"."""
    return f"{number} {thing}{'' if number == 1 else 's'}"


def _kinds() -> tuple[str, ...]:
    from napari_spacetime.grouping import KINDS

    return tuple(KINDS)
