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
    """Each setting's keyword with its default, its label, and its help. A value out of range is told its range."""
    rows = []
    for name, field in model.model_fields.items():
        keyword = f"`{name}`" if field.default is None else f"`{name}={field.default!r}`"
        unit, meaning = field.json_schema_extra["unit"], field.description
        if get_origin(field.annotation) is Literal:
            meaning += f" One of {', '.join(f'`{choice}`' for choice in get_args(field.annotation))}."
        rows.append((f"**{field.title}**{f' ({unit})' if unit else ''} {keyword}", meaning))
    return table(["Setting", "Meaning"], rows)


def on_pre_build(**_: Any) -> None:
    """Write the tables of settings, the scores on the network's card, and the list of scenes."""
    for section, model in SECTIONS.items():
        fill(DOCS / "settings.md", section, settings_table(model))
    card = (FOLDER / "card.md").read_text("utf-8")
    fill(DOCS / "methods/grouping.md", "card", "\n\n".join(card.partition("## Scores")[2].strip().split("\n\n")[:2]))
    rows = [(f"`{name}`", s.description) for name, s in scenes.SAMPLES.items()]
    fill(DOCS / "reference.md", "samples", table(["Name", "What happens"], rows))
