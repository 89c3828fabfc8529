"""Progress bars on a terminal: of a job's pages, or of one page's regions."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich import progress

    from oarlock.pipeline.tasks.stages import Progress


def _bar(*columns: str, **settings: Any) -> progress.Progress:
    from rich import progress  # slow to import
    from rich.console import Console

    shown = (getattr(progress, f"{name}Column")() for name in columns)
    return progress.Progress(
        "{task.description}",
        *shown,
        console=Console(stderr=True),
        redirect_stdout=False,
        **settings,
    )


@contextmanager
def page_progress(is_shown: bool) -> Iterator[Progress]:
    if not (is_shown and sys.stderr.isatty()):
        yield lambda done, total: None
        return
    with _bar("Bar", "MofNComplete", "TimeRemaining") as bar:
        task = bar.add_task("", visible=False)
        yield lambda done, total: bar.update(task, total=total, completed=done, visible=total > 1)


@contextmanager
def region_progress(title: Callable[[], str]) -> Iterator[Progress]:
    """A bar goes when its page is read, so the page's text can be printed in its place."""
    bars: list[progress.Progress] = []

    def show(done: int, total: int) -> None:
        if done == total:
            showing.close()
            bars.clear()
        elif bars:
            bars[0].update(bars[0].task_ids[0], completed=done)
        elif sys.stderr.isatty():
            bar = _bar("Spinner", "Bar", "MofNComplete", "TimeElapsed", transient=True)
            bar.add_task(title(), total=total)
            bars.append(showing.enter_context(bar))

    with ExitStack() as showing:
        yield show
