"""Resetting ImageJ to its start-up state, without the seconds that a restart takes.

ImageJ and its plugins keep their settings, and each command's last parameters, in static
fields.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

from pyfijimorph.bridge.jars import list_class_names
from pyfijimorph.bridge.jvm import get_java_class
from pyfijimorph.bridge.macros.plugin_classes import watch_plugin_classes

# These hold the menus and the application itself, and no settings.
_EXCLUDED_CLASSES = ("ij.Menus", "ij.ImageJ", "ij.util.ThreadUtil", "ij.plugin.MacAdapter")
# A plugin's static field may hold an instance of these, or of a plugin class, and mutate it.
_MUTABLE_CLASSES = (
    *("java.util.concurrent.atomic.", "java.util.Random", "java.lang.StringBu"),
    "ij.measure.",
)
_MAX_DEPTH = 3


class Snapshot:
    """The initial static fields of the classes in ImageJ's `jar` and in `plugin_directory`."""

    def __init__(self, jar: Path, plugin_directory: Path) -> None:
        import jpype

        self._field_values: list[tuple[Any, Any, Any]] = []  # (field, instance or None, value)
        self._container_contents: list[tuple[Any, Any]] = []
        self._loader = get_java_class("ij.IJ").getClassLoader()  # the snapshot must include it
        for class_name in list_class_names(jar):
            is_top_level = class_name.startswith("ij.") and "$" not in class_name
            if is_top_level and not class_name.startswith(_EXCLUDED_CLASSES):
                with suppress(jpype.JException):  # a class for another platform
                    for field in _list_fields(self._load_class(class_name), is_static=True):
                        self._record_field(field, None, depth=0)
        self._pending_class_names = watch_plugin_classes(plugin_directory, self._record_plugin)

    def _load_class(self, name: str) -> Any:
        return get_java_class("java.lang.Class").forName(name, False, self._loader)

    def _record_plugin(self, java_class: Any) -> None:
        import jpype

        with suppress(jpype.JException):  # the type of a field is missing
            for field in _list_fields(java_class, is_static=True):
                self._record_field(field, None, _MAX_DEPTH)

    def _record_default_values(self) -> None:
        """Record the fields of the plugin classes that have no static initializer."""
        import jpype

        while class_name := self._pending_class_names.poll():
            with suppress(jpype.JException):
                for field in _list_fields(self._load_class(class_name), is_static=True):
                    if not _is_final(field):
                        array_class = get_java_class("java.lang.reflect.Array")
                        default = array_class.get(array_class.newInstance(field.getType(), 1), 0)
                        self._field_values.append((field, None, default))

    def _record_field(self, field: Any, instance: Any, depth: int) -> None:
        """Record the value of `field`, and the state of the objects up to `depth` levels below."""
        import jpype

        value = field.get(instance)
        if not _is_final(field):
            self._field_values.append((field, instance, value))
        if isinstance(value, get_java_class("java.util.Map")):
            self._container_contents.append(
                (value, get_java_class("java.util.LinkedHashMap")(value))
            )
        elif isinstance(value, get_java_class("java.util.Collection")):
            self._container_contents.append((value, get_java_class("java.util.ArrayList")(value)))
        elif isinstance(value, jpype.JArray):
            if depth or not _is_final(field):  # ImageJ's final arrays are constants
                self._container_contents.append((value, value.clone()))
        elif depth and hasattr(value, "getClass") and _is_mutable_state(value, field):
            java_class = value.getClass()
            while java_class:
                for member in _list_fields(java_class, is_static=False):
                    self._record_field(member, value, depth - 1)
                java_class = java_class.getSuperclass()

    def restore(self) -> None:
        """Close all windows, restore the fields, and reset the Results table."""
        import jpype

        close_windows()
        self._record_default_values()
        for field, instance, value in self._field_values:
            with suppress(jpype.JException):  # its class failed to initialize
                field.set(instance, value)
        for container, contents in self._container_contents:
            with suppress(jpype.JException):  # a read-only view
                _restore_container(container, contents)
        get_java_class("ij.plugin.filter.Analyzer").setResultsTable(
            get_java_class("ij.measure.ResultsTable")()
        )


def _restore_container(container: Any, contents: Any) -> None:
    """Copy `contents` back into the Java map, collection or array `container`."""
    if isinstance(container, get_java_class("java.util.Map")):
        if not contents.equals(container):
            container.clear()
            container.putAll(contents)
    elif isinstance(container, get_java_class("java.util.Collection")):
        if not contents.equals(get_java_class("java.util.ArrayList")(container)):
            container.clear()
            container.addAll(contents)
    else:
        get_java_class("java.lang.System").arraycopy(contents, 0, container, 0, len(contents))


def _list_fields(java_class: Any, *, is_static: bool) -> list[Any]:
    """Return the accessible static or instance fields of `java_class`, except for constants."""
    return [
        field
        for field in java_class.getDeclaredFields()
        if get_java_class("java.lang.reflect.Modifier").isStatic(field.getModifiers()) == is_static
        and not (_is_final(field) and field.getType().isPrimitive())
        and field.trySetAccessible()
    ]


def _is_final(field: Any) -> bool:
    return bool(get_java_class("java.lang.reflect.Modifier").isFinal(field.getModifiers()))


def _is_mutable_state(value: Any, field: Any) -> bool:
    """Return whether `value` is one of `_MUTABLE_CLASSES`, or from the same jar as `field`."""
    value_class = value.getClass()
    source = value_class.getProtectionDomain().getCodeSource()
    return str(value_class.getName()).startswith(_MUTABLE_CLASSES) or (
        source is not None
        and source == field.getDeclaringClass().getProtectionDomain().getCodeSource()
        and not isinstance(value, get_java_class("java.awt.Component"))
    )


def close_windows() -> int:
    """Close every window but ImageJ's main one; return the count of non-image windows found."""
    main_window = get_java_class("ij.IJ").getInstance()
    for image_id in get_java_class("ij.WindowManager").getIDList() or ():
        if image := get_java_class("ij.WindowManager").getImage(image_id):
            image.changes = False
            image.close()
    windows = [
        window
        for window in get_java_class("java.awt.Window").getWindows()
        if window.isDisplayable()
    ]
    for window in windows:
        if window != main_window:
            window.dispose()
    return len(windows)
