"""Handling the events that the patched classes emit. This runs in the macro worker process."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from pyfijimorph.bridge.fiji_errors import describe_exception, describe_missing_class
from pyfijimorph.bridge.jvm import get_java_class
from pyfijimorph.bridge.macros import dialogs, error_messages, extraction
from pyfijimorph.bridge.macros.extraction import MAX_PICTURES, RenderedImage
from pyfijimorph.bridge.macros.prompts import Prompt, PromptResponder, UnansweredPromptError
from pyfijimorph.bridge.macros.text import MacroText
from pyfijimorph.core.errors import PyfijimorphError, SetupError, StepError

_EVENTS_HANDLED_AFTER_STOP = ("log", "before_rois_cleared", "exception", "image_shown")


@dataclass
class _OpenedImage:
    """An input image that the macro has opened, and its ROIs so far."""

    rendered: RenderedImage | None  # None after the first MAX_PICTURES images
    rois: list[Any] = field(default_factory=list)


class MacroListener:
    """Answers the prompts of one macro run, and collects its log, ROIs and first error.

    Args:
        text: The macro.
        responder: Supplies the answers to prompts.
        images: The path of each input image, by name.
        fiji: Fiji's directory, or None for plain ImageJ.
        is_step: Whether the macro is a recipe step, which must run to its end and has no pictures.

    Attributes:
        opened_files: The resolved path of each image file that was shown.
        open_input_image: If set, it is called at the first pause with no image open, where a
            person would open one.
    """

    def __init__(
        self,
        text: MacroText,
        responder: PromptResponder,
        images: Mapping[str, Path],
        fiji: str | None,
        *,
        is_step: bool,
    ) -> None:
        self._text = text
        self._responder = responder
        self._fiji = fiji
        self._is_step = is_step
        self._image_names_by_path = {str(path): name for name, path in images.items()}
        self.interpreter = get_java_class("ij.macro.Interpreter")()
        self.failure: PyfijimorphError | None = None
        self.has_ended = False
        self.opened_files: list[Path] = []
        self.open_input_image: Callable[[], object] | None = None
        self.log: list[str] = []
        self.messages: list[str] = []
        self.rois: dict[str, tuple[bytes | None, int]] = {}  # (zip file, count) by image
        self.pictures: dict[str, dict[str, bytes]] = {}
        self._current: tuple[str, _OpenedImage] | None = None
        self._previous_roi_ids: set[int] = set()
        self._pending_call = ""  # the macro function that causes the next dialog

    def handle_event(self, event: str, arguments: Any) -> str | bool | None:
        """Handle `event`, and return the reply for Java. False cancels the macro."""
        try:
            if (self.failure or self.has_ended) and event not in _EVENTS_HANDLED_AFTER_STOP:
                return self._stop_macro()
            return self._HANDLERS[event](self, *arguments)
        except PyfijimorphError as error:
            self.failure = self.failure or error
            return self._stop_macro()

    @property
    def line(self) -> int:
        """The current line of the user's file, even while a macro that it called runs."""
        try:
            return int(self.interpreter.getLineNumber())
        except Exception:  # it hasn't started
            return 0

    def create_error(
        self, cause: str, line: int | None = None, error_type: type[PyfijimorphError] = StepError
    ) -> PyfijimorphError:
        """Return the error for `cause` in `line`, which defaults to the current line."""
        cause = " ".join(cause.split()).rstrip(".")
        location = f" in line {line_number}" if (line_number := line or self.line) else ""
        return error_type(f"The macro failed{location}: {cause[:400]}.")

    def create_java_error(self, trace: str, cause: str) -> PyfijimorphError:
        """Return the error for a Java stack `trace`: a `SetupError` if a class is missing."""
        error_type = SetupError if describe_missing_class(trace) else StepError
        return self.create_error(cause, error_type=error_type)

    def finalize_image(self) -> None:
        """Assign to the current image the ROIs created since it was opened."""
        if not self._current:
            return
        self._collect_manager_rois(get_java_class("ij.plugin.frame.RoiManager").getInstance())
        name, opened_image = self._current
        self._current = None
        rois = opened_image.rois
        self._previous_roi_ids |= set(
            map(get_java_class("java.lang.System").identityHashCode, rois)
        )
        if rois or name not in self.rois:
            self.rois[name] = (extraction.encode_roi_zip(rois) if rois else None, len(rois))
            if opened_image.rendered:
                self.pictures[name] = opened_image.rendered.render_files(rois)

    def collect_image_rois(self, image: Any) -> None:
        """Use the overlay or the selection of `image` if the ROI Manager had no ROIs."""
        if image and self._current and not (opened_image := self._current[1]).rois:
            overlay = image.getOverlay()
            roi = image.getRoi()
            opened_image.rois = list(overlay.toArray()) if overlay else [roi] if roi else []

    def _stop_macro(self) -> bool:
        """Mark the interpreter as done, since commands swallow the cancellation exception."""
        done_field = get_java_class("ij.macro.Interpreter").class_.getDeclaredField("done")
        done_field.setAccessible(True)
        for interpreter in filter(None, (self.interpreter, self.interpreter.getInstance())):
            done_field.setBoolean(interpreter, True)
        return False

    def _answer_prompt(self, prompt: Prompt) -> str:
        return self._responder.answer_prompt(prompt._replace(line=self.line))

    def _on_generic_dialog(self, dialog: Any) -> None:
        dialogs.fill_dialog(dialog, self._answer_prompt)

    def _on_directory_dialog(self, title: str) -> str:
        return self._answer_prompt(Prompt(str(title), "folder")).rstrip("/\\")

    def _on_open_dialog(self, title: str, _: object) -> str:
        return self._answer_prompt(Prompt(str(title), "file"))

    def _on_save_dialog(self, title: str, name: str | None) -> str:
        return self._answer_prompt(
            Prompt(f"{title} {name or ''}", "file to save", name and str(name))
        )

    def _on_before_get_boolean(self) -> None:
        self._pending_call = "getBoolean"

    def _on_yes_no_dialog(self, dialog: Any) -> str:
        # Without getBoolean, this is ImageJ asking whether to save changes.
        default = None if self._pending_call == "getBoolean" else "no"
        self._pending_call = ""
        return self._answer_prompt(Prompt(dialogs.get_window_text(dialog), "yes or no", default))

    def _on_pause(self, dialog: Any) -> None:
        self._answer_prompt(
            Prompt(dialogs.get_window_text(dialog), "pause", alias=str(dialog.getTitle()))
        )
        if self.open_input_image and not get_java_class("ij.WindowManager").getImageCount():
            self.open_input_image()
            self.open_input_image = None

    def _on_modal_window(self, dialog: Any) -> None:
        raise UnansweredPromptError(
            f"In line {self.line} a plugin opens the custom dialog '{dialog.getTitle()}', which "
            f"--answer can't fill in: {dialogs.get_window_text(dialog)[:200]}"
        )

    def _on_before_exit(self) -> None:
        self._pending_call = "exit"

    def _on_message(self, _title: str, message: str) -> None:
        text = " ".join(str(message).split())
        self.log.append(text)
        if self._pending_call != "exit":
            self.messages.append(f"In line {self.line} it showed the message: {text}")
        elif self._is_step or self._text.is_conditional_exit(self.line):
            raise self.create_error(f'it stopped, saying "{text}"')

    def _on_quit(self) -> bool:
        self.has_ended = True
        return self._stop_macro()

    def _on_script(self, code: str) -> bool | None:
        is_exit = re.fullmatch(r"\s*(java\.lang\.)?System\.exit\(0\);?\s*", str(code))
        return self._on_quit() if is_exit else None

    def _on_download(self, jar: str) -> None:
        raise self.create_error(
            f"it needs a script language that this ImageJ lacks ({Path(str(jar)).stem})"
        )

    def _on_error(self, message: str | None, interpreter: Any = None) -> None:
        text = str(message or "")
        if text.endswith("Macro canceled"):
            return
        cause, *location = re.split(r" in line (\d+)", text, maxsplit=1)
        # Prefer the message's line number: the interpreter has advanced past that line.
        line = int(location[0]) if location and interpreter == self.interpreter else self.line
        if command := re.search(r'Unrecognized command: "(.*?)"', cause):
            reason = error_messages.describe_missing_command(command[1], self._fiji)
            raise SetupError(f"The macro failed in line {line}: {reason}.")
        source_lines = location[1].strip().splitlines()[-1:] if location else []
        raise self.create_error(
            error_messages.add_hint(": ".join([cause.rstrip("."), *source_lines]), self._text), line
        )

    def _on_exception(self, error: Any) -> None:
        if error.getMessage() != "Macro canceled" and not (self.failure or self.has_ended):
            trace = str(error.stacktrace())
            raise self.create_java_error(trace, describe_exception(trace) or str(error))

    def _on_log(self, text: str | None) -> None:
        if text is not None and not re.fullmatch(r"\\(Clear|Close|Heading:.*)", str(text)):
            self.log.append(re.sub(r"^\\Update\d*:", "", str(text)))

    def _collect_manager_rois(self, manager: Any) -> None:
        if manager and self._current:
            get_identity = get_java_class("java.lang.System").identityHashCode
            new_rois = [
                roi
                for roi in manager.getRoisAsArray()
                if get_identity(roi) not in self._previous_roi_ids
            ]
            self._current[1].rois = new_rois or self._current[1].rois

    def _on_image_shown(self, image: Any) -> None:
        if not (file_info := image.getOriginalFileInfo()) or not file_info.fileName:
            return
        path = Path(str(file_info.directory or ""), str(file_info.fileName)).resolve()
        if path not in self.opened_files[-1:]:
            self.opened_files.append(path)
        name = self._image_names_by_path.get(str(path))
        if name and image.getProcessor() and not (self._current and self._current[0] == name):
            self.finalize_image()
            self._responder.repeat_counts.clear()
            is_within_limit = name in self.pictures or len(self.pictures) < MAX_PICTURES
            needs_picture = is_within_limit and not self._is_step
            rendered = RenderedImage.from_image_plus(image) if needs_picture else None
            self._current = (name, _OpenedImage(rendered))

    # By the event names in `patches`.
    _HANDLERS: ClassVar[dict[str, Callable[..., str | bool | None]]] = {
        "before_rois_cleared": _collect_manager_rois,
        "before_exit": _on_before_exit,
        "before_get_boolean": _on_before_get_boolean,
        "directory_dialog": _on_directory_dialog,
        "download": _on_download,
        "error": _on_error,
        "exception": _on_exception,
        "generic_dialog": _on_generic_dialog,
        "image_shown": _on_image_shown,
        "log": _on_log,
        "message": _on_message,
        "modal_window": _on_modal_window,
        "open_dialog": _on_open_dialog,
        "pause": _on_pause,
        "quit": _on_quit,
        "save_dialog": _on_save_dialog,
        "script": _on_script,
        "yes_no_dialog": _on_yes_no_dialog,
    }
