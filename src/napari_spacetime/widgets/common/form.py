"""A form generated from a settings model."""

from collections.abc import Mapping
from typing import Any, Literal, get_args, get_origin

from magicgui.widgets import CheckBox, ComboBox, LineEdit, SpinBox
from pydantic.fields import FieldInfo
from qtpy.QtCore import Signal

from napari_spacetime.errors import SpacetimeError
from napari_spacetime.settings.base import Settings
from napari_spacetime.widgets.common.layout import Column, Fold, Form, show_row, tipped


def _text(number: float | None) -> str:
    return "" if number is None else repr(float(number)).removesuffix(".0")


class NumberEdit(LineEdit):
    """A number as typed, or none. Spin boxes round small values, clamp large ones in silence, and cannot be empty."""

    def __init__(self, title: str, placeholder: str = "", **options: Any) -> None:
        super().__init__(**options)
        self._title = title
        self.native.setPlaceholderText(placeholder)

    @property
    def number(self) -> float | None:
        """The number, or None if the box is empty."""
        text = self.value.strip()
        try:
            return float(text) if text else None
        except ValueError:
            raise SpacetimeError(f"{self._title} needs a number such as 2.5, not “{text}”.") from None

    @number.setter
    def number(self, value: float | None) -> None:
        self.value = _text(value)
        self.native.setCursorPosition(0)


def _extra(field: FieldInfo) -> dict[str, Any]:
    return field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}


def _control(field: FieldInfo) -> Any:
    low, high = _extra(field).get("low"), _extra(field).get("high")
    if field.annotation is bool:
        return CheckBox(text="")
    if get_origin(field.annotation) is Literal:
        return ComboBox(choices=get_args(field.annotation))
    if field.annotation is int and low is not None and high is not None:
        return SpinBox(min=int(low), max=int(high), value=field.default)
    return NumberEdit(field.title or "", "automatic" if field.default is None else f"{field.default:g}")


class SettingsForm(Column):
    """A control for each setting of `model`, with the advanced ones folded away and those of other methods hidden."""

    changed = Signal()

    def __init__(self, model: type[Settings], controls: Mapping[str, Any] | None = None) -> None:
        """`controls` are magicgui widgets that stand in for the generated ones."""
        super().__init__()
        self.model = model
        self.controls: dict[str, Any] = {}
        rows: dict[bool, dict[str, Any]] = {False: {}, True: {}}
        for name, field in model.model_fields.items():
            control = self.controls[name] = controls[name] if controls and name in controls else _control(field)
            extra = _extra(field)
            label = f"{field.title} ({extra['unit']})" if extra.get("unit") else str(field.title)
            rows[bool(extra.get("advanced"))][label] = tipped(control, field.description or "")
        self.basic, self.advanced = Form(rows[False]), Form(rows[True])
        self.more = Fold("More settings", self.advanced)
        self.add(self.basic, self.more)
        self.more.setVisible(bool(rows[True]))
        self._usual = model()
        """What an unset setting comes to with the choices that are made."""
        self.reset()
        for control in self.controls.values():
            control.changed.connect(self._on_change)

    def _on_change(self) -> None:
        self._follow_choices()
        self.changed.emit()

    def _is_used(self, name: str) -> bool:
        only = _extra(self.model.model_fields[name]).get("only", {})
        return all(self.controls[other].value == value for other, value in only.items())

    def _follow_choices(self) -> None:
        """Show the chosen method's settings, with its own values wherever the user has typed no other."""
        deciding = {name for field in self.model.model_fields.values() for name in _extra(field).get("only", ())}
        before, self._usual = self._usual, self.model(**{n: self.controls[n].value for n in deciding}).resolved()
        for name, control in self.controls.items():
            old, new = getattr(before, name), getattr(self._usual, name)
            if old != new and isinstance(control, NumberEdit) and control.value.strip() in ("", _text(old)):
                control.number = new
            if _extra(self.model.model_fields[name]).get("only"):
                show_row(control, self._is_used(name))

    def values(self) -> dict[str, Any]:
        """The settings that differ from their defaults, checked, as keywords for the tool."""
        given = {}
        for name in filter(self._is_used, self.controls):
            control, default = self.controls[name], self.model.model_fields[name].default
            value = control.number if isinstance(control, NumberEdit) else control.value
            if value not in (None, getattr(self._usual, name) if default is None else default):
                given[name] = value
        checked = self.model.parse(**given)
        return {name: getattr(checked, name) for name in given}

    def set_values(self, values: Mapping[str, Any]) -> None:
        """Show these settings, and leave the others as they are."""
        for name, control in self.controls.items():  # in the model's order, where a method comes before its settings
            if name in values and isinstance(control, NumberEdit):
                control.number = getattr(self._usual, name) if values[name] is None else values[name]
            elif name in values:
                control.value = values[name]
        self._follow_choices()

    def reset(self) -> None:
        """Show the defaults."""
        self.set_values({name: field.default for name, field in self.model.model_fields.items()})
