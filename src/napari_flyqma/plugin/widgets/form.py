"""A magicgui form for any settings class, with its titles, tooltips and bounds."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, get_args, get_origin

from magicgui.widgets import CheckBox, ComboBox, LineEdit, Select
from pydantic.fields import FieldInfo
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractItemView, QFormLayout, QLabel, QWidget

from napari_flyqma.model.errors import FlyqmaError
from napari_flyqma.model.settings import Settings
from napari_flyqma.plugin.widgets.parts import Text, ignore_wheel, tooltip
from napari_flyqma.plugin.worker import guarded

# The settings that name channels, which are chosen and not typed.
_CHANNEL_LISTS = ("ring", "sources", "yes_no")
_CHANNEL = ("gate",)
_LIST_HEIGHT = 72


class SettingsForm(QWidget):
    """`apply` gets the settings whenever the user changes one and all are sound. `widgets` are by field."""

    def __init__(
        self, settings: Settings, apply: Callable[[Any], object], *, leave_out: Collection[str] = ()
    ) -> None:
        super().__init__()
        self.settings, self._apply = settings, apply
        self._fields = {
            name: field for name, field in type(settings).model_fields.items() if name not in leave_out
        }
        self._channels: tuple[str, ...] = ()
        self._filling = False
        layout = QFormLayout(self)
        layout.setContentsMargins(6, 0, 0, 4)
        layout.setVerticalSpacing(4)
        layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        self.widgets: dict[str, Any] = {name: self._make(name, field) for name, field in self._fields.items()}
        for name, field in self._fields.items():
            label = QLabel(field.title or name)
            for part in (label, self.widgets[name].native):
                part.setToolTip(tooltip(field.description or ""))
            layout.addRow(label, self.widgets[name].native)
        self.error = Text(role="problem")
        layout.addRow(self.error)
        self._fill()

    def display(self, settings: Settings, channels: Sequence[str] = ()) -> None:
        """Show settings, unless they are those last shown: the user may be halfway through changing them."""
        if (settings, tuple(channels)) != (self.settings, self._channels):
            self.settings, self._channels = settings, tuple(channels)
            self._fill()

    def _make(self, name: str, field: FieldInfo) -> Any:
        widget: Any
        if name in _CHANNEL_LISTS:
            widget = Select(choices=lambda _: self._choices(name))
            widget.native.setSelectionMode(QAbstractItemView.SelectionMode.MultiSelection)
            widget.native.setFixedHeight(_LIST_HEIGHT)
        elif name in _CHANNEL:
            widget = ComboBox(choices=lambda _: [("none", ""), *self._choices(name)])
        elif get_origin(field.annotation) is Literal:
            widget = ComboBox(choices=list(get_args(field.annotation)))
        elif field.annotation is bool:
            widget = CheckBox(text="")
        else:
            widget = LineEdit()
            widget.native.setPlaceholderText("automatic" if field.default is None else "")
            widget.native.editingFinished.connect(guarded(self._submit))
        if not isinstance(widget, LineEdit):
            widget.changed.connect(guarded(self._submit))
            widget.native.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        if isinstance(widget, ComboBox) and not isinstance(widget, Select):
            ignore_wheel(widget.native)
        widget.native.setMinimumWidth(60)
        return widget

    def _choices(self, name: str) -> list[tuple[str, str]]:
        """List the channels, and any that the setting spells in another way."""
        value = getattr(self.settings, name) or ()
        names = dict.fromkeys([*self._channels, *([value] if isinstance(value, str) else value)])
        return [(each, each) for each in names]

    def _fill(self) -> None:
        self._filling = True
        try:
            for name, widget in self.widgets.items():
                value = getattr(self.settings, name)
                if name in (*_CHANNEL_LISTS, *_CHANNEL):
                    widget.reset_choices()
                    value = list(value) if name in _CHANNEL_LISTS else value or ""
                widget.value = _as_text(value) if isinstance(widget, LineEdit) else value
        finally:
            self._filling = False
        self.error.say("")

    def _submit(self) -> None:
        if self._filling:
            return
        try:
            settings = self.settings.replace(**{name: self._value(name) for name in self.widgets})
            if settings != self.settings:
                self._apply(settings)
                self.settings = settings
        except FlyqmaError as error:
            self.error.say(str(error))
        else:
            self.error.say("")

    def _value(self, name: str) -> Any:
        widget, field = self.widgets[name], self._fields[name]
        if not isinstance(widget, LineEdit):
            return widget.value or None if name in _CHANNEL else widget.value
        text = str(widget.value).strip()
        if text == _as_text(getattr(self.settings, name)):
            return getattr(self.settings, name)
        if not text:
            return field.default
        kind = str(field.annotation)
        if "float" in kind:
            text = re.sub(r"(?<=\d),(?=\d)", ".", text)  # a decimal comma
        if get_origin(field.annotation) is tuple:
            return [part.strip() for part in re.split("," if "[str" in kind else r"[,;\s]+", text)]
        return text


def _as_text(value: Any) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_as_text, value))
    return "" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
