"""Tell from its first bytes what a file is, and explain the usual wrong ones."""

from __future__ import annotations

import codecs
import re
from typing import Literal

from oarlock.errors import ModelError
from oarlock.formats.files import File

Kind = Literal[
    "protobuf", "json", "lite", "split lite", "weights", "archive", "zip", "pickle", "lfs",
    "html", "onnx", "empty", "unknown",
]  # fmt: skip

# A ProgramDesc opens with its first block, whose index is 0.
_PROTOBUF = re.compile(rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f]\x08\x00")
# A small meta version, then a printable release name that ends within its 16 bytes or fills them.
_LITE = re.compile(rb"[\x00-\x3f]\x00([ -~]{1,15}\x00|[ -~]{16})")
# A count of blocks, then the first one's index, 0, and its parent's, -1.
_SPLIT_LITE = re.compile(rb"(?s)..\x00{10}\xff{4}")
_WEIGHTS = re.compile(rb"\x00{4}[\x00-\x08]\x00{7}")
# A ModelProto opens with its IR version, and one of its other fields follows.
_ONNX = re.compile(rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]")
_HTML = re.compile(r"<(!doctype|html|head|body|\?xml|error|!--)", re.IGNORECASE)

_EXPLANATIONS: dict[Kind, str] = {
    "empty": "is empty. Download or export it again.",
    "lfs": "is a Git LFS pointer, not the file it stands for. Run `git lfs pull` in its "
    "repository, or download the file itself.",
    "html": "is a web page, most likely an error page saved by a failed download. "
    "Download the file again from its direct link.",
    "pickle": "is a Python pickle, such as a training checkpoint (.pdparams), and pickles are "
    "never opened. Export an inference model with paddle.jit.save or your toolkit's export script.",
    "zip": "is a zip archive. Unpack it first; only tar archives are read in place.",
    "onnx": "is an ONNX model, which holds its own weights. Load it by itself.",
}


def kind_of(head: bytes) -> Kind:
    if not head:
        return "empty"
    if head[257:262] == b"ustar" or head.startswith((b"\x1f\x8b\x08", b"BZh", b"\xfd7zXZ\0")):
        return "archive"
    if _SPLIT_LITE.match(head):
        return "split lite"
    if _PROTOBUF.match(head):
        return "protobuf"
    if _WEIGHTS.match(head):
        return "weights"
    if re.match(rb"\x80[\x02-\x05]", head):
        return "pickle"
    if head.startswith(b"PK\x03\x04"):
        return "zip"
    if _ONNX.match(head):
        return "onnx"
    text = head_text(head)
    if text.startswith("{"):
        return "json"
    if text.startswith("version https://git-lfs"):
        return "lfs"
    if _HTML.match(text):
        return "html"
    return "lite" if _LITE.match(head) else "unknown"


def head_text(head: bytes) -> str:
    is_wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return head.decode("utf-16" if is_wide else "utf-8-sig", "replace").lstrip()


def quoted_start(data: bytes) -> str:
    """A file's first bytes for a message: as text if they are that, or else in hexadecimal."""
    start = data[:8].decode("latin-1")
    return f'"{start}"' if start.isascii() and start.isprintable() else data[:8].hex(" ")


def refuse_impostor(file: File) -> None:
    """Raise if the file is one of the things that people mistake for a model's file."""
    if explanation := _EXPLANATIONS.get(kind_of(file.head)):
        raise ModelError(f"{file.label} {explanation}")
