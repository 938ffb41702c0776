"""The parts of the manual that come from the code. mkdocs calls `on_pre_build`, so a build brings them up to date."""

import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import griffe

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # mkdocs loads a hook by its path, not as a package

import napari_spacetime as st
from napari_spacetime import actions, evaluation, scenes
from napari_spacetime.core.progress import silent
from napari_spacetime.io.settings_file import SECTIONS
from napari_spacetime.settings.base import Settings
from scripts.pages import DOCS, fill, table


def settings_table(model: type[Settings]) -> str:
    """Name, label, default, range and help of each setting."""
    rows = []
    for name, field in model.model_fields.items():
        low, high, unit = (field.json_schema_extra[key] for key in ("low", "high", "unit"))
        allowed = "" if low is None else f"{low:g} to {high:g} {unit}"
        if get_origin(field.annotation) is Literal:
            allowed = ", ".join(f"`{choice!r}`" for choice in get_args(field.annotation))
        default = "unset" if field.default is None else f"`{field.default!r}`"
        rows.append((f"`{name}`", field.title, default, allowed, field.description))
    return table(["Keyword", "Label", "Default", "Range", "Meaning"], rows)


def _call(name: str, function: Any) -> str:
    """A signature without its annotations, which the docstring puts in words."""
    signature, empty = inspect.signature(function), inspect.Parameter.empty
    kept = [p.replace(annotation=empty) for p in signature.parameters.values() if p.name != "self"]
    text = str(signature.replace(parameters=kept, return_annotation=empty))
    return name + text.replace(repr(silent), "silent")


def _members(kind: type, package: griffe.Module) -> Iterator[tuple[str, str]]:
    """Public attributes and methods. Only a reading of the source finds the docstrings of attributes."""
    described = package[f"{kind.__module__}.{kind.__name__}".partition(".")[2]]
    members = described.members | described.inherited_members
    for name, member in sorted(members.items(), key=lambda item: item[1].is_function):
        if name.startswith("_") or name in ("kind", "to_record", "from_record"):
            continue
        text = " ".join(member.docstring.value.split()) if member.docstring else f"`{member.annotation or name}`"
        yield f"`{_call(name, getattr(kind, name)) if member.is_function else name}`", text


def names(module: Any, prefix: str, package: griffe.Module) -> str:
    """Each public function and class of `module` that has no home nearer the top."""
    parts = []
    things = {name: getattr(module, name) for name in module.__all__ if module is st or name not in st.__all__}
    for name, thing in sorted(things.items(), key=lambda item: inspect.isclass(item[1])):
        heading = f"### `{prefix}.{name}`"
        if inspect.isfunction(thing):
            parts += [heading, f"`{_call(name, thing)}`", inspect.getdoc(thing)]
        elif inspect.isclass(thing):
            members = list(_members(thing, package))
            parts += [heading, inspect.getdoc(thing), table(["Member", "Meaning"], members) if members else ""]
        elif isinstance(thing, tuple | int | float):
            parts += [heading, f"`{thing!r}`"]
    return "\n\n".join(filter(None, parts))


def on_pre_build(**_: Any) -> None:
    """Write the tables of settings, the Python reference and the list of scenes."""
    for section, model in SECTIONS.items():
        fill(DOCS / "settings.md", section, settings_table(model))
    package = griffe.load(st.__name__, search_paths=[Path(st.__file__).parents[1]])
    for prefix, module in {"st": st, "evaluation": evaluation, "actions": actions, "scenes": scenes}.items():
        fill(DOCS / "reference.md", prefix, names(module, prefix, package))
    rows = [(f"`{name}`", s.tool.capitalize(), s.frames, s.description) for name, s in scenes.SAMPLES.items()]
    fill(DOCS / "reference.md", "samples", table(["Name", "For", "Frames", "What happens"], rows))
