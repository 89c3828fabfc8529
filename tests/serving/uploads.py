"""Files and forms to send to a server."""

import base64
import io
import zlib

from PIL import Image

from pipeline import pages

FORM = {"Content-Type": "multipart/form-data; boundary=EDGE"}


def png(*texts, size=pages.SIZE):
    pages.drawn(pages.stacked(*texts), size).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def pdf(*texts):
    return pages.pdf(*(text and pages.pdf_page(pages.stacked(text)) for text in texts))


def form(*parts):
    """Each part is what follows `form-data;` in its head, and its content."""
    heads = [f"--EDGE\r\nContent-Disposition: form-data; {head}\r\n\r\n" for head, _ in parts]
    body = b"".join(head.encode() + part[1] + b"\r\n" for head, part in zip(heads, parts))
    return body + b"--EDGE--\r\n"


def image_in(url, kind="png"):
    head, _, data = url.partition(",")
    assert head == f"data:image/{kind};base64"
    return Image.open(io.BytesIO(base64.b64decode(data)))


def pdf_of(marks):
    """A page whose content is compressed."""
    stream = zlib.compress(marks).hex() + ">"
    length = f"/Length {len(stream)}".encode()
    plain = pages.pdf(("/MediaBox [0 0 360 360]", stream))
    return plain.replace(length, length + b" /Filter [/ASCIIHexDecode /FlateDecode]")


def slow_pdf(*texts):
    """A page for each text. One for None takes PDFium minutes to draw."""
    large = "/MediaBox [0 0 3000 3000]", "0 0 m 3000 9 l 9 3000 l f\n" * 20_000
    return pages.pdf(*(pages.pdf_page(pages.stacked(text)) if text else large for text in texts))


def signed(data):
    """With a signature's dictionary, though no valid signature."""
    import pikepdf

    with pikepdf.open(io.BytesIO(data)) as file:
        value = pikepdf.Dictionary(ByteRange=[0, 1, 2, 3], Contents="")
        field = pikepdf.Dictionary(FT=pikepdf.Name.Sig, T="seal", V=value)
        file.Root.AcroForm = pikepdf.Dictionary(Fields=[file.make_indirect(field)])
        file.save(saved := io.BytesIO())
    return saved.getvalue()


def text_of_pdf(data):
    import pypdfium2

    with pypdfium2.PdfDocument(data) as file:
        return [page.get_textpage().get_text_range().strip() for page in file]
