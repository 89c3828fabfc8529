"""One font for any script. It has a single, empty glyph, and says which character each code is."""

from __future__ import annotations

import io
from functools import cache

import pikepdf
from pikepdf import Dictionary, Name

from oarlock.pipeline.extras import require

# In the font's size.
ADVANCE, DESCENT = 0.5, 0.2
_EM, _NAME = 1000, "OarlockInvisible"
_ASCENT, _DESCENT = round(_EM * (1 - DESCENT)), -round(_EM * DESCENT)
_MAPPINGS_PER_BLOCK = 100  # the most that the format allows


class InvisibleFont:
    def __init__(self, file: pikepdf.Pdf) -> None:
        self.file, self._codes = file, dict[str, int]()
        self.dictionary = file.make_indirect(Dictionary(Type=Name.Font))

    def encode(self, text: str) -> str:
        """As a string in a content stream."""
        codes = (self._codes.setdefault(character, len(self._codes) + 1) for character in text)
        return f"<{''.join(f'{code:04x}' for code in codes)}>"

    def finish(self) -> None:
        """Fills in the dictionary, once all the text is encoded."""
        if not self._codes:
            return
        stream, name = self.file.make_stream, Name(f"/{_NAME}")
        descriptor = Dictionary(
            Type=Name.FontDescriptor,
            FontName=name,
            Flags=5,  # fixed pitch, symbolic
            FontBBox=[0, _DESCENT, round(_EM * ADVANCE), _ASCENT],
            ItalicAngle=0,
            Ascent=_ASCENT,
            Descent=_DESCENT,
            CapHeight=_ASCENT,
            StemV=80,
            FontFile2=stream(_true_type(), Length1=len(_true_type())),
        )
        glyphs = Dictionary(
            Type=Name.Font,
            Subtype=Name.CIDFontType2,
            BaseFont=name,
            CIDSystemInfo=Dictionary(Registry="Adobe", Ordering="Identity", Supplement=0),
            FontDescriptor=self.file.make_indirect(descriptor),
            DW=round(_EM * ADVANCE),
            CIDToGIDMap=stream(b"\0\0" + b"\0\1" * len(self._codes)),
        )
        font = self.dictionary
        font.Subtype, font.BaseFont, font.Encoding = Name.Type0, name, Name("/Identity-H")
        font.DescendantFonts = [self.file.make_indirect(glyphs)]
        font.ToUnicode = stream(self._to_unicode().encode())

    def _to_unicode(self) -> str:
        pairs = [
            f"<{code:04x}> <{character.encode('utf-16-be', 'replace').hex()}>"
            for character, code in self._codes.items()
        ]
        lines = [
            "/CIDInit /ProcSet findresource begin 12 dict begin begincmap",
            "/CIDSystemInfo << /Registry (Adobe) /Ordering (UCS) /Supplement 0 >> def",
            "/CMapName /Adobe-Identity-UCS def /CMapType 2 def",
            "1 begincodespacerange <0000> <ffff> endcodespacerange",
        ]
        for start in range(0, len(pairs), _MAPPINGS_PER_BLOCK):
            block = pairs[start : start + _MAPPINGS_PER_BLOCK]
            lines += [f"{len(block)} beginbfchar", *block, "endbfchar"]
        return "\n".join([*lines, "endcmap CMapName currentdict /CMap defineresource pop end end"])


@cache
def _true_type() -> bytes:
    builder = require("fontTools.fontBuilder", "writing a PDF", "fonttools").FontBuilder(_EM)
    pen = require("fontTools.pens.ttGlyphPen", "writing a PDF", "fonttools").TTGlyphPen(None)
    advance = round(_EM * ADVANCE)
    # An outline with no area. PDFium ignores a word whose glyphs have no extent.
    pen.moveTo((0, _DESCENT))
    pen.lineTo((advance, _ASCENT))
    pen.closePath()
    names, glyph = [".notdef", "blank"], pen.glyph()
    builder.setupGlyphOrder(names)
    builder.setupCharacterMap({})
    builder.setupGlyf(dict.fromkeys(names, glyph))
    builder.setupHorizontalMetrics(dict.fromkeys(names, (advance, 0)))
    builder.setupHorizontalHeader(ascent=_ASCENT, descent=_DESCENT)
    builder.setupNameTable({"familyName": _NAME, "styleName": "Regular"})
    builder.setupPost()
    builder.updateHead(created=0x80000000, modified=0x80000000)  # so that every run gives the same
    builder.font.recalcTimestamp = False
    builder.save(buffer := io.BytesIO())
    return buffer.getvalue()
