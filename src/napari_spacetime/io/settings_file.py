"""One TOML file of settings, with a section per tool, for the widgets, scripts and the command line."""

import os
import tomllib
from pathlib import Path
from typing import Any

import tomli_w

from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.faults import reading
from napari_spacetime.registry import TOOLS, load_code
from napari_spacetime.settings.base import Settings
from napari_spacetime.settings.clip import ClipSettings

SECTIONS: dict[str, type[Settings]] = {kind: load_code(tool.settings) for kind, tool in TOOLS.items()}
SECTIONS["clip"] = ClipSettings
_MAX_BYTES = 2**20
_KNOWN = ", ".join(f"[{name}]" for name in SECTIONS)


def read_settings(path: str | os.PathLike[str], section: str) -> dict[str, Any]:
    """The keywords in one section of a settings file: "energy", "grouping", "discovery" or "clip".

    The whole file is checked, so that a misspelt section is never taken for an absent one.
    """
    if section not in SECTIONS:
        raise SpacetimeError(f"There is no section {section!r} in settings files; the sections are {_KNOWN}.")
    sections = _read(file := Path(path).expanduser())
    if not sections:
        raise SpacetimeError(f"{file.name} holds no settings.")
    return sections.get(section, {})


def write_settings(path: str | os.PathLike[str], *settings: Settings) -> Path:
    """Write each model's section, and keep the file's other sections. Settings that are unset are left out."""
    from napari_spacetime.io.atomic import replacing_file

    file = Path(path).expanduser()
    try:
        sections = _read(file) if file.exists() else {}
    except SpacetimeError as error:
        raise SpacetimeError(f"{str(error).rstrip('.')}; it was left as it is.") from error
    for model in settings:
        name = next(name for name, kind in SECTIONS.items() if isinstance(model, kind))
        sections[name] = model.model_dump(exclude_none=True)
    with replacing_file(file) as draft:
        draft.write_text(tomli_w.dumps(sections), encoding="utf-8")
    return file


def _read(file: Path) -> dict[str, dict[str, Any]]:
    with reading(file):
        if file.is_dir() or file.stat().st_size > _MAX_BYTES:
            raise SpacetimeError(f"{file.name} is not a settings file, which is TOML text of under 1 MiB.")
        try:
            text = file.read_text(encoding="utf-8-sig")
            found = tomllib.loads(text)
        except UnicodeError:
            raise SpacetimeError(f"{file.name} is not UTF-8 text; save it as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            raise SpacetimeError(f"{file.name} is not valid TOML: {error}.") from None
    sections = {}
    for name, values in found.items():
        if name not in SECTIONS or not isinstance(values, dict):
            raise SpacetimeError(f"In {file.name}, {name!r} is not a section; settings go under {_KNOWN}.")
        try:
            model = SECTIONS[name].parse(**values)
        except SpacetimeError as error:
            raise SpacetimeError(f"{file.name}, [{name}]: {error}") from None
        sections[name] = {key: getattr(model, key) for key in values}
    return sections
