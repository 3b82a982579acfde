"""Reading and filling in ImageJ's dialogs. This runs in the macro worker process."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from pyfijimorph.bridge.jvm import get_java_class
from pyfijimorph.bridge.macros.prompts import Prompt, PromptKind, normalize_label


def fill_dialog(dialog: Any, answer_prompt: Callable[[Prompt], str]) -> None:
    """Set each field of a `GenericDialog`. A field's label is the text that precedes it."""
    label_counts: Counter[str] = Counter()

    def answer_field(prompt: Prompt) -> str:
        label_counts[key := normalize_label(prompt.label)] += 1
        return answer_prompt(prompt._replace(occurrence=label_counts[key]))

    _fill_fields(dialog, answer_field)


def _fill_fields(dialog: Any, answer_prompt: Callable[[Prompt], str]) -> None:
    label = ""
    title = str(dialog.getTitle()).strip()
    groups = set()
    numeric_fields = list(dialog.getNumericFields() or ())
    for component in dialog.getComponents():
        if (text := _get_label_text(component)) is not None:
            label = text
        for field in _iter_components(component):
            name = label.strip() or title
            if isinstance(field, get_java_class("java.awt.TextComponent")):
                _fill_text_field(field, name, field in numeric_fields, answer_prompt)
            elif isinstance(field, get_java_class("java.awt.Choice")):
                items = [str(field.getItem(i)) for i in range(field.getItemCount())]
                field.select(
                    answer_prompt(Prompt(name, "text", field.getSelectedItem(), choices=items))
                )
            elif isinstance(field, get_java_class("java.awt.Checkbox")):
                if (group := field.getCheckboxGroup()) is None:
                    state = str(int(field.getState()))
                    field.setState(
                        answer_prompt(Prompt(str(field.getLabel()), "yes or no", state)) == "1"
                    )
                elif group not in groups:
                    groups.add(group)
                    _select_radio_button(component, group, name, answer_prompt)


def get_window_text(window: Any) -> str:
    """Return the text of all labels in `window`, joined by spaces."""
    return " ".join(" ".join(filter(None, map(_get_label_text, _iter_components(window)))).split())


def _fill_text_field(
    field: Any, label: str, is_number: bool, answer_prompt: Callable[[Prompt], str]
) -> None:
    current_text = str(field.getText())
    kinds: dict[str, PromptKind] = {
        "folder": "folder",
        "file": "file",
    }  # component names set in patches
    kind = "number" if is_number else kinds.get(str(field.getName()), "text")
    has_default = kind == "text" or current_text.strip() not in ("", "NaN")
    new_text = answer_prompt(Prompt(label, kind, current_text if has_default else None))
    if new_text != current_text:  # an unedited number keeps its full precision
        field.setText(
            str(get_java_class("ij.IJ").addSeparator(new_text)) if kind == "folder" else new_text
        )


def _select_radio_button(
    panel: Any, group: Any, label: str, answer_prompt: Callable[[Prompt], str]
) -> None:
    buttons = {
        str(button.getLabel()): button
        for button in _iter_components(panel)
        if hasattr(button, "getCheckboxGroup")
    }
    selected = group.getSelectedCheckbox()
    default = str(selected.getLabel()) if selected else None
    group.setSelectedCheckbox(
        buttons[answer_prompt(Prompt(label, "text", default, choices=list(buttons)))]
    )


def _get_label_text(component: Any) -> str | None:
    if isinstance(
        component, get_java_class("java.awt.Label") | get_java_class("javax.swing.JLabel")
    ):
        return str(component.getText() or "")
    if isinstance(component, get_java_class("ij.gui.MultiLineLabel")):
        lines = get_java_class("ij.gui.MultiLineLabel").class_.getDeclaredField("lines")
        lines.setAccessible(True)
        return " ".join(map(str, lines.get(component)))
    return None


def _iter_components(component: Any) -> Iterator[Any]:
    """Yield `component` and all its descendants."""
    yield component
    if isinstance(component, get_java_class("java.awt.Container")):
        for child in component.getComponents():
            yield from _iter_components(child)
