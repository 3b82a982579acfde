"""Progress bars. Any code may open one, and the running job decides whether they are shown."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")

_current_display: ContextVar["Progress | None"] = ContextVar("progress_display", default=None)


@contextmanager
def show_progress(enabled: bool) -> Iterator[None]:
    """Draw progress bars on stderr in this context, if `enabled`."""
    if not enabled or _current_display.get():
        yield
        return
    from rich import progress
    from rich.console import Console

    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn("{task.completed}/{task.total}"),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
    )
    token = _current_display.set(display)
    try:
        yield
    finally:
        display.stop()
        _current_display.reset(token)


@contextmanager
def open_progress_bar(label: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Show a bar and yield a function that advances it. With no `total` it is indeterminate."""
    if not (display := _current_display.get()):
        yield lambda: None
        return
    task = display.add_task(label, total=total)
    display.start()
    try:
        yield lambda: display.advance(task)
    finally:
        display.remove_task(task)
        if not display.tasks:  # stop redirecting stdout and stderr between bars
            display.stop()


def track_progress(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Yield `items` while advancing a bar. `total` is used only if `items` has no length."""
    with open_progress_bar(label, len(items) if isinstance(items, Sized) else total) as advance:
        for item in items:
            yield item
            advance()
