"""An uploaded image or document, decoded one page at a time."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace

from oarlock.errors import LimitError
from oarlock.pipeline.inputs.images import Decoding, decode_image
from oarlock.pipeline.inputs.items import Item, items_in
from oarlock.pipeline.inputs.page import Page
from oarlock.pipeline.inputs.sources import IN_MEMORY, Sample
from oarlock.serving.child_main import picklable
from oarlock.serving.children import ChildPool
from oarlock.serving.deadlines import Deadline
from oarlock.serving.screening import is_ordinary_image

_ALL_PAGES = (range(1, sys.maxsize),)


@dataclass(frozen=True)
class DecodeTask:
    """Runs in a child process. Each reply is a page, and how many pages follow it."""

    content: bytes
    decoding: Decoding
    most_pages: int

    @property
    def nbytes(self) -> int:
        return len(self.content)

    def replies(self) -> Iterator[tuple[Item, int]]:
        left = 1

        def within_limit(pages: list[Sample]) -> list[Sample]:
            nonlocal left
            if (left := len(pages)) > self.most_pages:
                raise LimitError(
                    f"{left:,} pages are more than --max-pages {self.most_pages}; "
                    "ask for some of them, as in /predict?pages=1-3"
                )
            return pages

        for item in items_in(io.BytesIO(self.content), IN_MEMORY, self.decoding, within_limit):
            if isinstance(item.content, list):
                item = replace(item, content=Page(decode_image(item.content[0], self.decoding)))
            elif isinstance(item.content, Exception):
                item = replace(item, content=picklable(item.content))
            left -= 1
            yield item, left

    def after(self, page: int) -> DecodeTask:
        spans = self.decoding.pages or _ALL_PAGES
        rest = tuple(range(max(span.start, page + 1), span.stop) for span in spans)
        return replace(self, decoding=replace(self.decoding, pages=rest))


class UploadedFile:
    """Successive pages may be asked for on different threads."""

    def __init__(self, task: DecodeTask, name: str | None, children: ChildPool) -> None:
        self.name = name
        self.pages_left = 1  # known once the first page is decoded
        self._task, self._children = task, children
        self._is_ordinary = is_ordinary_image(task.content)
        self._owner = object()  # not `self`, so that an idle process never keeps the file alive

    @property
    def content(self) -> bytes:
        return self._task.content

    def next_page(self, deadline: Deadline) -> Item:
        """A page's error is in its item. An error of the whole file is raised."""
        if self._is_ordinary:  # decoded by the caller, which saves copying its pixels
            self.pages_left = 0
            return Item(IN_MEMORY, [self.content])
        with self._children.borrow(self._owner, self._task, deadline) as child:
            reply: tuple[Item, int] = child.next_reply(self._owner, self._task, deadline)
            item, self.pages_left = reply
            if not self.pages_left:
                child.reset()
        self._task = self._task.after(item.sample.page or 0)
        return item

    def close(self) -> None:
        """Frees the file at once, though a stalled stream may still refer to this object."""
        self._task = replace(self._task, content=b"")
        self._children.release(self._owner)
