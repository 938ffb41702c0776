"""One TOML file of settings, with a section per tool, for the widgets, scripts and the command line."""

import os
import tomllib
from pathlib import Path
from typing import Any

from napari_spacetime.core.arguments import public
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.faults import as_path, reading
from napari_spacetime.registry import TOOLS, load_code
from napari_spacetime.settings.base import Settings
from napari_spacetime.settings.clip import ClipSettings
from napari_spacetime.settings.discovery import upgraded

SECTIONS: dict[str, type[Settings]] = {kind: load_code(tool.settings) for kind, tool in TOOLS.items()}
SECTIONS["clip"] = ClipSettings
_MAX_BYTES = 2**20
_KNOWN = ", ".join(f"[{name}]" for name in SECTIONS)


@public
def read_settings(path: str | os.PathLike[str], section: str) -> dict[str, Any]:
    """Read one section of a settings file.

    The whole file is checked, so that a misspelt section is never taken for an absent one.

    Parameters
    ----------
    path : str or path-like
        A TOML file.
    section : str
        A tool's kind of result, such as "grouping", or "clip".

    Returns
    -------
    dict
        Keywords for the tool. Empty if the file has no such section.

    Examples
    --------
    >>> _ = Path("settings.toml").write_text("[grouping]\\ngranularity = 0.7")
    >>> read_settings("settings.toml", "grouping")
    {'granularity': 0.7}
    """
    if section not in SECTIONS:
        raise SpacetimeError(f"There is no section {section!r} in settings files; the sections are {_KNOWN}.")
    sections = _read(file := as_path(path))
    if not sections:
        raise SpacetimeError(f"{file.name} holds no settings.")
    return sections.get(section, {})


@public
def write_settings(path: str | os.PathLike[str], *settings: Settings) -> Path:
    """Write settings to a file, and keep its other sections, its comments and its layout.

    Parameters
    ----------
    path : str or path-like
        A TOML file, new or not.
    *settings : Settings
        A model for each section to write. Settings that are unset are left out.

    Returns
    -------
    Path
        The file.

    Examples
    --------
    >>> read_settings(write_settings("settings.toml", ClipSettings(downscale=2)), "clip")["downscale"]
    2
    """
    import tomlkit

    from napari_spacetime.io.atomic import replacing_file

    file = as_path(path)
    try:
        known = _read(file) if file.exists() else {}
    except SpacetimeError as error:
        raise SpacetimeError(f"{str(error).rstrip('.')}; it was left as it is.") from error
    document = tomlkit.parse(file.read_text(encoding="utf-8-sig") if file.exists() else "")
    for model in settings:
        name = next((name for name, kind in SECTIONS.items() if isinstance(model, kind)), None)
        if name is None:
            raise SpacetimeError(f"Expected settings such as a result's .settings, not a {type(model).__name__}.")
        values = model.model_dump(mode="json", exclude_none=True)
        section = document.setdefault(name, tomlkit.table())
        for key in [key for key in section if key not in values]:
            line = tomlkit.dumps({key: tomlkit.item(section[key])})
            del section[key]
            if "#" in line:  # the setting goes, and what the user said about it stays
                for part in line.strip().splitlines():
                    section.add(tomlkit.comment(part))
        for key, value in values.items():  # a value that is the same stays as it was typed, such as "10 min"
            if key not in section or known.get(name, {}).get(key) != getattr(model, key):
                section[key] = value
    with replacing_file(file) as draft:
        draft.write_text(tomlkit.dumps(document), encoding="utf-8")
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
        values = upgraded(values) if name == "discovery" else values
        try:
            model = SECTIONS[name].parse(**values)
        except SpacetimeError as error:
            raise SpacetimeError(f"{file.name}, [{name}]: {error}") from None
        sections[name] = {key: getattr(model, key) for key in values}
    return sections
