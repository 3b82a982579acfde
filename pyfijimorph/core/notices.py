"""Messages for the user, which any code may emit and the running job collects."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_current_notices: ContextVar[list[str] | None] = ContextVar("notices", default=None)
_message_handler: ContextVar[Callable[[str], object] | None] = ContextVar(
    "message_handler", default=None
)


def add_notice(text: str) -> None:
    """Record `text` once, to be stored with the results. Outside a job it is discarded."""
    if (notices := _current_notices.get()) is not None and text not in notices:
        notices.append(text)


def get_notices() -> list[str]:
    """Return a copy of the notices of the innermost `collect_notices` context."""
    return list(_current_notices.get() or ())


def show_message(text: str) -> None:
    """Pass `text` immediately to the handler set by `route_messages`, if any."""
    if handler := _message_handler.get():
        handler(text)


@contextmanager
def collect_notices() -> Iterator[list[str]]:
    """Yield the list that receives notices in this context, hiding them from enclosing ones."""
    token = _current_notices.set(notices := list[str]())
    try:
        yield notices
    finally:
        _current_notices.reset(token)


@contextmanager
def route_messages(handler: Callable[[str], object] | None) -> Iterator[None]:
    """Send `show_message` text to `handler` in this context. None keeps the current handler."""
    token = _message_handler.set(handler or _message_handler.get())
    try:
        yield
    finally:
        _message_handler.reset(token)
