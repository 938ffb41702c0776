"""The manual's tables of settings and samples. mkdocs calls `on_pre_build`, so a build brings them up to date."""

import sys
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # mkdocs loads a hook by its path, not as a package

from napari_spacetime import scenes
from napari_spacetime.grouping.pixels.network import FOLDER
from napari_spacetime.io.settings_file import SECTIONS
from napari_spacetime.settings.base import Settings
from scripts.pages import DOCS, fill, table


def settings_table(model: type[Settings]) -> str:
    """Name, label, default, range and help of each setting."""
    rows = []
    for name, field in model.model_fields.items():
        low, high, unit = (field.json_schema_extra[key] for key in ("low", "high", "unit"))
        allowed = "" if low is None else f"{low:g} {unit} or more" if high is None else f"{low:g} to {high:g} {unit}"
        if get_origin(field.annotation) is Literal:
            allowed = ", ".join(f"`{choice!r}`" for choice in get_args(field.annotation))
        default = "unset" if field.default is None else f"`{field.default!r}`"
        rows.append((f"`{name}`", field.title, default, allowed, field.description))
    return table(["Keyword", "Label", "Default", "Range", "Meaning"], rows)


def on_pre_build(**_: Any) -> None:
    """Write the tables of settings, the scores on the network's card, and the list of scenes."""
    for section, model in SECTIONS.items():
        fill(DOCS / "settings.md", section, settings_table(model))
    card = (FOLDER / "card.md").read_text("utf-8")
    fill(DOCS / "methods/grouping.md", "card", "\n\n".join(card.partition("## Scores")[2].strip().split("\n\n")[:2]))
    rows = [(f"`{name}`", s.tool.capitalize(), s.frames, s.description) for name, s in scenes.SAMPLES.items()]
    fill(DOCS / "reference.md", "samples", table(["Name", "For", "Frames", "What happens"], rows))
