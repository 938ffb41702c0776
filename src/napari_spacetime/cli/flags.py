"""Flags made from the settings models."""

import argparse
from typing import Any, Literal, get_args, get_origin

from napari_spacetime.io.settings_file import SECTIONS, read_settings

UNSET = "auto"
_PARTS = {"frames": ("START", "STOP"), "crop": ("TOP", "BOTTOM", "LEFT", "RIGHT")}


def add_flags(parser: argparse.ArgumentParser, section: str, title: str) -> None:
    """A flag per setting. Values stay text, so that the model alone checks them, and absent flags leave no trace."""
    group = parser.add_argument_group(title)
    for name, field in SECTIONS[section].model_fields.items():
        extra: Any = field.json_schema_extra
        kinds = (field.annotation, *get_args(field.annotation))
        choices = next((get_args(kind) for kind in kinds if get_origin(kind) is Literal), None)
        options: dict[str, Any]
        if bool in kinds:
            options = {"action": argparse.BooleanOptionalAction}
        elif choices:
            options = {"choices": choices}
        elif name in _PARTS:
            options = {"nargs": len(_PARTS[name]), "metavar": _PARTS[name]}
        else:
            options = {"metavar": "VALUE" if float in kinds else name.upper() if str in kinds else "N"}
        facts = [f"in {extra['unit']}"] if extra["unit"] else []
        facts += [f"{extra['low']:g} to {extra['high']:g}"] if (extra["high"] or 1e6) < 1e6 else []
        facts += [] if field.default is None else [f"default: {field.default}"]
        text = f"{field.title}. {field.description}" + (f" ({'; '.join(facts)})" if facts else "")
        flag = "--" + name.replace("_", "-")
        group.add_argument(flag, dest=name, default=argparse.SUPPRESS, help=text.replace("%", "%%"), **options)


def read_flags(arguments: argparse.Namespace, section: str) -> dict[str, Any]:
    """The settings that were given, checked: a settings file's, then the flags. "auto" unsets one of the file's."""
    model, saved = SECTIONS[section], read_settings(arguments.settings, section) if arguments.settings else {}
    given = saved | {name: value for name, value in vars(arguments).items() if name in model.model_fields}
    given = {name: value for name, value in given.items() if value != UNSET}
    checked = model.parse(**given)
    return {name: getattr(checked, name) for name in given}
