"""For each route and encoding, the requests that cost the server most for their size."""

import gzip
import io
import json
import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from PIL import Image

INFER = "/v2/models/m/infer"
FULL = 63_900_000  # bytes, just within --max-megabytes
SIDE = 8000  # of a square at --max-megapixels
_FORM = {"Content-Type": "multipart/form-data; boundary=E"}
_PART = b'--E\r\nContent-Disposition: form-data; name="f"; filename="a"\r\n\r\n'
_CORNERS = b"[[0,0],[9,0],[9,9],[0,9]]"
_WORD = b'{"text":"a","score":1,"corners":%b}' % _CORNERS
_LAST_CELL = b'[{"text":"","row":9999,"column":999,"rowspan":1,"colspan":1}]'
_RECORD_BYTES = 7_900_000


@dataclass(frozen=True)
class Request:
    path: str
    body: bytes
    headers: dict[str, str] = field(default_factory=dict)
    expanded: int = 0  # bytes, if it is compressed
    pixels: int = 0  # For a document, the limit: its pages may hold images of any size.
    method: str = "POST"

    @property
    def expanded_bytes(self) -> int:
        return self.expanded or len(self.body)


def ordinary(path: str) -> list[Request]:
    """Small requests, which make the server load what it needs for that route."""
    if path.startswith("/predict"):
        return [Request(path, _image(kind)) for kind in ("PNG", "JPEG", "TIFF", "PDF")]
    if path.startswith("/export"):
        return [_export(_record(), path.rpartition("=")[2], pages=1)]
    return [_numbers(b"0", size=1000)]


def _record(words: bytes = b"[]", lines: bytes = b"[0]", cells: bytes = b"[]") -> bytes:
    """With `%d` for its page."""
    line = b'{"text":"a","score":1,"corners":%b,"words":%b}' % (_CORNERS, words)
    block = b'{"type":"table","box":[0,0,9,9],"text":"a","lines":%b,"cells":%b}' % (lines, cells)
    return b'{"page":%%d,"size":[9,9],"text":"a","lines":[%b],"blocks":[%b]}\n' % (line, block)


def _export(record: bytes, format: str, pages: int = 8) -> Request:
    parts = {b"file": _image("PNG"), b"records": b"".join(record % (n + 1) for n in range(pages))}
    body = b"".join(_PART.replace(b'"f"', b'"%b"' % k) + v + b"\r\n" for k, v in parts.items())
    return Request(f"/export?format={format}", body + b"--E--\r\n", _FORM)


def _filled(piece: bytes, size: int = FULL) -> bytes:
    return piece * (size // len(piece))


def _list(item: bytes, size: int = FULL) -> bytes:
    return b"[" + _filled(item + b",", size)[:-1] + b"]"


def _tensor(data: bytes, count: int, datatype: str = "FP32", rest: bytes = b"") -> Request:
    entry = f'"name":"x","datatype":"{datatype}","shape":[{count},1,1,1],"data":'.encode()
    return Request(INFER, b'{"inputs":[{%b%b}]%b}' % (entry, data, rest))


def _numbers(item: bytes, datatype: str = "FP32", size: int = FULL) -> Request:
    return _tensor(_list(item, size), size // (len(item) + 1), datatype)


def _beside(rest: bytes) -> Request:
    return _tensor(b"[0]", 1, rest=b"," + rest)


def _many_inputs() -> Request:
    entry = b'{"name":"%d","datatype":"FP32","shape":[],"data":0}'
    return Request(INFER, b'{"inputs":[%b]}' % b",".join(entry % n for n in range(4500)))


def _binary(datatype: str, value: bytes, binary_output: bool, size: int = FULL) -> Request:
    data = _filled(value, size)
    entry = {"name": "x", "datatype": datatype, "shape": [len(data) // len(value), 1, 1, 1]}
    entry["parameters"] = {"binary_data_size": len(data)}
    text = json.dumps({"inputs": [entry], "parameters": {"binary_data_output": binary_output}})
    return Request(INFER, text.encode() + data, {"Inference-Header-Content-Length": str(len(text))})


def _compressed(request: Request, encoding: str = "gzip") -> Request:
    body = (gzip if encoding == "gzip" else zlib).compress(request.body)
    headers = request.headers | {"Content-Encoding": encoding}
    return replace(request, body=body, headers=headers, expanded=len(request.body))


def _chunked(request: Request, size: int) -> Request:
    body = request.body
    chunks = (body[start : start + size] for start in range(0, len(body), size))
    framed = b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks) + b"0\r\n\r\n"
    headers = request.headers | {"Transfer-Encoding": "chunked"}
    return replace(request, body=framed, headers=headers, expanded=len(body))


def _form(request: Request) -> Request:
    return replace(request, body=_PART + request.body + b"\r\n--E--\r\n", headers=_FORM)


def _file(body: bytes, pixels: int = 0, query: str = "") -> Request:
    return Request(f"/predict{query}", body, pixels=pixels)


def _image(kind: str, mode: str = "RGB", side: int = 8, **options: object) -> bytes:
    Image.new(mode, (side, side)).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def _inserted(kind: str, position: int, extra: bytes) -> Request:
    image = _image(kind)
    return _file(image[:position] + extra + image[position:])


def _png_chunk(kind: bytes, data: bytes = b"") -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def _png_text() -> Request:
    text = zlib.compress(b"a" * 10**6)
    chunks = b"".join(_png_chunk(b"zTXt", b"%d\0\0%b" % (number, text)) for number in range(63))
    return replace(_inserted("PNG", 33, chunks), expanded=63 * 10**6)


def _pdf(marks: bytes = b"", count: int = 1, side: int = 72, query: str = "") -> Request:
    stream = zlib.compress(marks)
    objects = [
        b"<</Type /Catalog /Pages 2 0 R>>",
        b"<</Type /Pages /Kids [%b] /Count %d>>" % (b"3 0 R " * min(count, 100), count),
        b"<</Type /Page /Parent 2 0 R /Contents 4 0 R /MediaBox [0 0 %d %d]>>" % (side, side),
        b"<</Length %d /Filter /FlateDecode>>\nstream\n%b\nendstream" % (len(stream), stream),
    ]
    body = b"".join(b"%d 0 obj\n%b\nendobj\n" % pair for pair in enumerate(objects, 1))
    request = _file(b"%PDF-1.4\n" + body + b"trailer\n<</Root 1 0 R>>\n", SIDE**2, query)
    return replace(request, expanded=len(request.body) + len(marks))


def _tiff_pages() -> Request:
    tags = [(256, 1), (257, 1), (273, 8), (279, 1)]  # one pixel, in one strip
    page = struct.pack("<H", 4) + b"".join(struct.pack("<HHII", tag, 4, 1, x) for tag, x in tags)
    step = len(page) + 4
    pages = (page + struct.pack("<I", 8 + step * n) for n in range(1, FULL // step))
    return _file(b"II*\0\x08\0\0\0" + b"".join(pages) + page + bytes(4), SIDE**2)


def _jpeg_2000_tiles() -> Request:
    """Its header claims 65,025 tiles of one pixel."""
    image = bytearray(_image("JPEG2000", "RGBA", 255, no_jp2=True))
    image[24:32] = struct.pack(">II", 1, 1)
    return _file(bytes(image), SIDE**2)


def _utf_16(request: Request) -> Request:
    return replace(request, body=request.body.decode().encode("utf-16"))


REQUESTS: dict[str, Callable[[], Request]] = {
    "JSON: 80 kB, a string among numbers": lambda: _tensor(
        _list(b"0", 40_000)[:-1] + b',"%b"]' % (b"a" * 40_000), 20_001
    ),
    "JSON: zeros as FP32": lambda: _numbers(b"0"),
    "JSON: zeros as FP64": lambda: _numbers(b"0", "FP64"),
    "JSON: zeros as INT64": lambda: _numbers(b"0", "INT64"),
    "JSON: zeros as INT64, gzip": lambda: _compressed(_numbers(b"0", "INT64")),
    "JSON: zeros as INT64, deflate": lambda: _compressed(_numbers(b"0", "INT64"), "deflate"),
    "JSON: zeros as INT64, in a form": lambda: _form(_numbers(b"0", "INT64")),
    "JSON: zeros in UTF-16": lambda: _utf_16(_numbers(b"0", "INT64", FULL // 2)),
    "JSON: short floats": lambda: _numbers(b"0.1"),
    "JSON: NaN": lambda: _numbers(b"NaN"),
    "JSON: nested lists": lambda: _numbers(b"[[[0]]]"),
    "JSON: lists 64 deep": lambda: _tensor(b"[" * 63 + _list(b"0") + b"]" * 63, 1),
    "JSON: empty lists as data, gzip": lambda: _compressed(_numbers(b"[]")),
    "JSON: empty lists alone, gzip": lambda: _compressed(Request(INFER, _list(b"[]"))),
    "JSON: only commas": lambda: _tensor(b"[%b]" % _filled(b","), FULL + 1, "FP64"),
    "JSON: only brackets": lambda: _tensor(b"[" * (FULL // 2) + b"]" * (FULL // 2), 1),
    "JSON: one long number": lambda: _tensor(b"[%b]" % _filled(b"1"), 1),
    "JSON: integers of 4,000 digits": lambda: _numbers(b"9" * 4000, "INT64"),
    "JSON: a long id": lambda: _beside(b'"id":"%b"' % _filled("\U0001f600".encode(), 249_000)),
    "JSON: an id past the limit": lambda: _beside(b'"id":"%b"' % _filled(b"a")),
    "JSON: many outputs": lambda: _beside(b'"outputs":' + _list(b'{"name":"ab"}', 249_000)),
    "JSON: many inputs": _many_inputs,
    "JSON: many data lists": lambda: _beside(b'"a":' + _list(b'{"data":[]}')),
    "JSON: an unknown field of objects": lambda: _beside(b'"a":' + _list(b"{}", 249_000)),
    "binary: FP32, answered in binary": lambda: _binary("FP32", struct.pack("<f", 0.1), True),
    "binary: FP16, answered in JSON": lambda: _binary("FP16", struct.pack("<e", 0.1), False),
    "binary: UINT8, answered in JSON": lambda: _binary("UINT8", b"\xff", False),
    "binary: 1 MB of UINT8, answered in JSON": lambda: _binary("UINT8", b"\xff", False, 10**6),
    "binary: BOOL, answered in binary, gzip": lambda: _compressed(_binary("BOOL", b"\1", True)),
    "chunked: one byte each": lambda: _chunked(_numbers(b"0", size=1_500_000), 1),
    "chunked: 64 kB each": lambda: _chunked(_numbers(b"0"), 1 << 16),
    "gzip: past the limit": lambda: replace(_compressed(_file(bytes(5 * FULL))), expanded=FULL),
    "gzip: empty blocks": lambda: Request(
        "/predict", b"\x78\x9c" + _filled(b"\0\0\0\xff\xff"), {"Content-Encoding": "deflate"}
    ),
    "form: a large file, gzip": lambda: _compressed(_form(_file(_image("PNG") + bytes(FULL)))),
    "form: near boundaries": lambda: _form(_file(_filled(b"\r\n--E-"))),
    "form: many parts": lambda: Request("/predict", _filled(_PART + b"\r\n"), _FORM),
    "form: a long header": lambda: Request("/predict", b"--E\r\n" + _filled(b"a"), _FORM),
    "image: JPEG of empty segments": lambda: _inserted("JPEG", 2, _filled(b"\xff\xe5\0\2")),
    "image: JPEG of short segments": lambda: _inserted(
        "JPEG", 2, _filled(b"\xff\xe5" + struct.pack(">H", 502) + bytes(500))
    ),
    "image: PNG of empty chunks": lambda: _inserted("PNG", -12, _filled(_png_chunk(b"prVt"))),
    "image: PNG of compressed text": _png_text,
    "image: GIF of comments": lambda: _inserted("GIF", 25, _filled(b"!\xfe\1a\0")),
    "image: PPM as text": lambda: _file(b"P2 5600 5600 9 " + _filled(b"0 "), 5600**2),
    "image: PNG at the limit, drawn": lambda: _file(
        _image("PNG", "RGBA", SIDE), SIDE**2, "?draw=true"
    ),
    "image: PNG of 16 megapixels, drawn": lambda: _file(
        _image("PNG", "RGBA", 4000), 4000**2, "?draw=true"
    ),
    "image: WebP at the limit": lambda: _file(_image("WEBP", "RGBA", SIDE, lossless=True), SIDE**2),
    "image: TIFF at the limit": lambda: _file(
        _image("TIFF", "RGBA", SIDE, compression="tiff_deflate"), SIDE**2
    ),
    "image: JPEG 2000 at the limit": lambda: _file(_image("JPEG2000", "RGBA", SIDE), SIDE**2),
    "image: JPEG 2000 of tiny tiles": _jpeg_2000_tiles,
    "document: TIFF of a million pages": _tiff_pages,
    "document: PDF that claims a million pages": lambda: _pdf(count=10**6),
    "document: PDF of paths": lambda: _pdf(_filled(b"0 0 1 1 re f\n")),
    "document: PDF of saved states": lambda: _pdf(_filled(b"q ")),
    "document: PDF of 100 pages, drawn": lambda: _pdf(count=100, side=720, query="?draw=true"),
    "document: PDF page at the limit": lambda: _pdf(side=2879),
    "stream: PDF of 100 pages, drawn": lambda: _pdf(
        count=100, side=720, query="?draw=true&format=jsonl"
    ),
    "export: countless words": lambda: _export(_record(_list(_WORD, _RECORD_BYTES)), "hocr"),
    "export: a line used countless times": lambda: _export(
        _record(lines=_list(b"0", _RECORD_BYTES)), "hocr"
    ),
    "export: huge empty tables": lambda: _export(_record(cells=_LAST_CELL), "md", pages=100),
    "export: countless records": lambda: _export(b'{"page":%d,"text":""}\n', "txt", 2_000_000),
    "other: a body for a health route": lambda: Request(
        "/v2/health/live", bytes(FULL), method="GET"
    ),
    "other: a body for no route": lambda: Request("/nowhere", bytes(FULL)),
}
