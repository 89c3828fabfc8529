"""Text that is safe to put in any format."""

from __future__ import annotations

import re

from oarlock.pipeline.postprocessing import Decoded

# Controls, and what XML or UTF-8 cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def on_one_line(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", " ".join(text.split()))


def failure_note(record: Decoded) -> str:
    subject = f"Page {record['page']}" if "page" in record else "This image"
    return f"{subject} could not be read: {record['error']}"
